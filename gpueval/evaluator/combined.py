"""Every rank's rows as one tally, whose summaries are made by collectives when a formula first asks for them."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import HOST, Rows
from gpueval.backends.numpy.sorting import distinct
from gpueval.evaluator.exchange import RankingOverRanks
from gpueval.evaluator.names import restored_name, stored_name
from gpueval.evaluator.state import require_same
from gpueval.evaluator.sync import Ranks
from gpueval.evaluator.tally import Tally
from gpueval.summaries.counts import CountRecipe, GroupCounts
from gpueval.summaries.histogram import Histogram, grid_edges
from gpueval.summaries.moments import GroupTotals
from gpueval.summaries.query_stream import QueryStream, items_at
from gpueval.summaries.ranking import Columns, Ranking
from gpueval.summaries.score_stream import ScoreStream
from gpueval.summaries.table_stream import TableStream
from gpueval.typing import Label

_MIXER = 0x4F1BBCDCBFA53E0B  # It spreads ids over the ranks even if all are multiples of the number of ranks.


class _Header(NamedTuple):
    """What ranks tell each other before any summary moves."""

    config: dict[str, Any]
    rows: int
    width: int
    weighted: bool
    grouped: bool
    headings: list[Any] | None
    group_names: list[Any]
    group_columns: list[Any]


class _StreamOverRanks:
    """Stands for the `local` streams of all ranks. `shared` turns this rank's group ids into those that all use."""

    def __init__(self, ranks: Ranks, local: Any, rows: int, shared: Callable[[np.ndarray], np.ndarray]) -> None:
        self.ranks, self.local, self.recipe, self.rows, self.shared = ranks, local, local.recipe, rows, shared

    def count(self) -> int:
        return self.rows

    def group_keys(self) -> np.ndarray:
        return distinct(*self.ranks.gathered(self.shared(self.local.group_keys())))


class _TablesOverRanks(_StreamOverRanks):
    local: TableStream

    def table(self) -> np.ndarray:
        if isinstance(self.recipe, CountRecipe):
            return self.ranks.summed(self.local.table())
        return self.recipe.merge(self.ranks.gathered(self.local.table()))  # Spreads and maxima do not add up.

    def by_group(self) -> GroupCounts | GroupTotals:
        own: Any = self.local.by_group()
        parts = map(own._make, self.ranks.gathered(own._replace(group=self.shared(own.group))))
        return reduce(lambda whole, part: whole.merged(self.recipe, part), parts, self.recipe.no_groups())


class _QueriesOverRanks(_TablesOverRanks):
    local: QueryStream

    def table(self) -> np.ndarray:
        """A query's flat rows may be on several ranks, so they first go to one, which a hash of its id chooses."""
        ranks, items = self.ranks, self.local.items()
        items = items._replace(group=self.shared(items.group))
        home = (items.group * _MIXER >> 32) % ranks.size
        arrived = ranks.exchanged([items_at(items, np.flatnonzero(home == rank))[:5] for rank in range(ranks.size)])
        return self.recipe.merge(ranks.gathered(self.local.table_with([Rows(*arrays) for arrays in arrived])))


class _ScoresOverRanks(_StreamOverRanks):
    local: ScoreStream

    def ranking(self, classes: Sequence[Label], integer_mass: bool, keys: np.ndarray | None = None) -> Ranking:
        task, own = self.local.task, self.local.ranking(classes, integer_mass)

        def on_host(j: Columns) -> Rows:
            rows = own.rows(j)
            rows = Rows._make(own.backend.to_host(x) if hasattr(x, "shape") else x for x in rows)
            if rows.group is None:
                return rows
            group = self.shared(rows.group)
            return rows._replace(group=group if keys is None else keys.searchsorted(group))

        ranking = partial(Ranking, HOST, task=task, classes=classes, integer_mass=integer_mass)
        if self.local.bins and keys is None:
            return ranking(self._summed_bins(on_host, self.local.bins))
        return RankingOverRanks(self.ranks, ranking(on_host, n_groups=None if keys is None else len(keys)), self.rows)

    def _summed_bins(self, column: Callable[[Columns], Rows], bins: int) -> Callable[[Any], Rows]:
        """Each column's rows, from the sum of the ranks' histograms."""
        recipe, edges = Histogram(self.local.task, bins), grid_edges(self.local.task, bins)
        table = [
            np.bincount(edges.searchsorted(rows.y_pred) * 2 + rows.y_true, rows.weight, 2 * bins)
            for rows in map(column, range(recipe.task.columns))
        ]
        return recipe.pieces(self.ranks.summed(np.array(table)), edges).__getitem__


_OVER_RANKS = {TableStream: _TablesOverRanks, QueryStream: _QueriesOverRanks, ScoreStream: _ScoresOverRanks}


def combined(ranks: Ranks, local: Tally, config: dict[str, Any]) -> Tally:
    """The rows of all ranks, for reading inside `with ranks:`. `local` is left as it is."""
    rows, names, columns = local.rows, list(local.groups.named), local.groups.columns
    headings = local.headings and [*map(stored_name, local.headings)]
    own = _Header(
        config, local.count(), local.metrics.task.width, rows.weighted, bool(rows.grouped), headings,
        [*map(stored_name, names)], [*map(stored_name, columns)],
    )  # fmt: skip
    headers = [*map(_Header._make, ranks.gathered(own))]
    for header in headers:
        require_same(headers[0].config, header.config)
    # Ranks may list their metrics in different orders, but all must ask for summaries in the same one.
    metrics = {key: local.setup.metrics[key] for key in headers[0].config["metrics"]}
    whole = local.setup._replace(metrics=metrics).empty(headers[0].width)
    for header in [header for header in headers if header.rows]:
        if header.headings:
            whole.headings = whole.headings or [*map(restored_name, header.headings)]
            require_same({"columns": whole.headings}, {"columns": [*map(restored_name, header.headings)]})
        whole.widen(header.width)
        whole.rows.require_alike(header.grouped)
        whole.rows.weighted, whole.rows.grouped = whole.rows.weighted or header.weighted, header.grouped
        theirs = ([*map(restored_name, x)] for x in (header.group_names, header.group_columns))
        whole.groups.adopted(np.empty(0, np.int64), *theirs)
    source = rows if own.rows else whole.rows.blank()  # A rank with no rows may not have learnt their width.
    count, shared = sum(header.rows for header in headers), partial(whole.groups.adopted, names=names, columns=columns)
    streams: Any = {key: _OVER_RANKS[type(x)](ranks, x, count, shared) for key, x in source.streams.items()}
    whole.rows.tables, whole.rows.scores = ({key: streams[key] for key in x} for x in (source.tables, source.scores))
    whole.rows.streams = streams
    whole.rows.backend = rows.backend
    return whole
