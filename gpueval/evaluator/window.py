"""Which batches an evaluator holds: all of them in one tally, or the latest few in a tally each."""

from collections import deque
from collections.abc import Iterable

from gpueval.evaluator.tally import Part, Tally


class AllBatches:
    def __init__(self, empty: Tally) -> None:
        self.tallies = deque([empty])

    def whole(self) -> Tally:
        """One tally of every batch that is held."""
        self.tallies[0].require_sound()
        return self.tallies[0]

    def restart(self, parts: Iterable[Part] = ()) -> None:
        """Hold what other tallies exported, and nothing else. Parts that do not fit are refused before any change."""
        if parts := list(parts):
            self.tallies[0].blank().restart(parts)
        self.tallies[0].restart(parts)


class Window(AllBatches):
    """An update appends a tally of its own batch, which pushes out the oldest. Nothing is ever subtracted, so no
    rounding builds up, and a bad value leaves with its batch.
    """

    def __init__(self, empty: Tally, length: int) -> None:
        self.tallies = deque([empty], length)

    def whole(self) -> Tally:
        latest = self.tallies[-1]
        whole = latest.blank()
        if latest.rows.grouped is not None and latest.rows.has_small_tables_alone:
            for tally in self.tallies:
                tally.require_sound()
            whole.rows.absorb_tables([tally.rows for tally in self.tallies if tally.rows.grouped is not None])
            whole.headings = latest.headings
        else:
            for tally in self.tallies:
                whole.absorb(tally.export())
        whole.rows.sort_on(latest.rows.backend)
        return whole

    def restart(self, parts: Iterable[Part] = ()) -> None:
        tallies = deque([self.tallies[-1].blank()], self.tallies.maxlen)
        for part in parts:
            tallies.append(tallies[-1].following())
            tallies[-1].absorb(part)
        self.tallies = tallies
