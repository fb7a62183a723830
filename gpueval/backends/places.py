"""The places of a query's ranked list, and the sums over them that retrieval metrics are made of.

Tied items may come in any order, so what a place holds is a mean over those orders. `Backend.rank_rows`
gives a table with a row for each query: its number of items, its number of relevant ones, and then each sum.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, get_args

from gpueval.backends.rows import Array
from gpueval.checks import LARGEST, Check
from gpueval.once import once

Count = Literal["size", "relevant"]
COUNTS = get_args(Count)
FIRST_SUM = len(COUNTS)
RELEVANCE = Check("relevance must be finite and not negative", 0, LARGEST)

# Which list is summed over: the items by score; the same, with only the first relevant one counted as such, which
# needs no sort; or the items by their own relevance. Terms of "first" may read `relevant`, and those of "ideal" `gain`.
Order = Literal["scores", "first", "ideal"]


class Place:
    """Places, as float64 values that broadcast together. A subclass may work each one out when it is first read."""

    rank: Array  # counted from 1
    tied: Array  # how many items share the score of this place
    earlier: Array  # how many of the tie's places come before this one
    tie_gain: Array  # the relevances of the tie, added up
    tie_relevant: Array  # how many of its items are relevant
    relevant_above: Array  # how many relevant items score higher

    def __init__(self, **known: Array) -> None:
        self.__dict__.update(known)

    @once
    def gain(self) -> Array:
        """The mean relevance of the item here."""
        return self.tie_gain / self.tied

    @once
    def relevant(self) -> Array:
        """The chance that the item here is relevant."""
        return self.tie_relevant / self.tied

    def found(self, xp: Any) -> Array:
        """The mean number of relevant items up to and including this place, given that the item here is one."""
        others = (self.tie_relevant - 1.0) / xp.where(self.tied > 1.0, self.tied - 1.0, 1.0)
        return self.relevant_above + 1.0 + self.earlier * others


class PlaceSum(NamedTuple):
    """The sum of `term(xp, place)` over a query's first `k` places, or over all of them.

    The term is written as row programs are. It must be 0 where there is no gain, because such places may be skipped.
    """

    term: Callable[[Any, Place], Array]
    k: int | None
    order: Order = "scores"

    def at(self, xp: Any, place: Place, depth: int) -> Array:
        """The term at places that go down to the rank `depth`."""
        value = self.term(xp, place)
        return value if self.k is None or self.k >= depth else xp.where(place.rank <= float(self.k), value, 0.0)


def depths(sums: Sequence[PlaceSum], longest: int) -> dict[Order, int]:
    """How many places of each order the sums need, where no list is longer than `longest`."""
    found: dict[Order, int] = {}
    for _, k, order in sums:
        found[order] = max(found.get(order, 0), min(k or longest, longest))
    return found
