"""A ranking task's flat rows. They are shuffled so that each task has whole queries, and no task has them all."""

from functools import partial

import numpy as np

from gpueval.backends import HOST, Rows
from gpueval.inputs.labels import Encoded
from gpueval.inputs.predictions import Predictions
from gpueval.integrations.dask.partitions import Partition, Partitions
from gpueval.integrations.dask.parts import Parts
from gpueval.integrations.dask.summarising import Summariser
from gpueval.integrations.dask.survey import backend_of, weighted_rows
from gpueval.summaries.queries import as_items, by_query, checked_items
from gpueval.summaries.query_stream import QueryStream, items_at, to_host
from gpueval.summaries.ranking import joined
from gpueval.summaries.table_stream import State

_MOST_SHARES = 64  # The shuffle takes this many tasks for each partition.

Share = tuple[Rows, np.ndarray | None]  # some items, and their groups of "by"


def states_of_queries(partitions: Partitions, summariser: Summariser) -> Parts:
    count = min(len(partitions.cuts), _MOST_SHARES)
    cut = partitions.map("cut-queries", partial(_shares, summariser, count))
    shares = cut.picked("share", [range(count)] * len(cut.keys))
    state = partial(_state, summariser)
    return shares.derived("rank-queries", [(state, shares.keys[place::count]) for place in range(count)])


def _shares(summariser: Summariser, count: int, partition: Partition) -> list[Share | None]:
    with backend_of(partition) as backend:
        if not len(partition["y_true"]) or ((kept := weighted_rows(backend, partition)) is not None and not len(kept)):
            return [None] * count
        rows, codes = summariser.read(backend, partition)
        items = to_host(backend, as_items(backend.map(checked_items, rows._replace(group=codes["groups"]))))
        by = backend.to_host(codes["by"]) if "by" in codes else None
    share = items.group % count
    indices = np.split(HOST.argsort(share), np.bincount(share, minlength=count).cumsum()[:-1])
    return [(items_at(items, index), None if by is None else by[index]) if len(index) else None for index in indices]


def _state(summariser: Summariser, shares: list[Share | None]) -> State:
    accumulation, task = summariser.accumulated([]), summariser.plan.task
    if present := [share for share in shares if share]:
        items, by = joined(HOST, [items for items, _ in present]), [by for _, by in present if by is not None]
        keys = {"groups": Encoded(*HOST.factorize(items.group))}
        keys |= {"by": Encoded(np.concatenate(by), summariser.keys["by"])} if by else {}
        queries = by_query(Predictions(HOST, task, (), items).with_keys(keys), task)
        for stream in accumulation.tables.values():
            assert isinstance(stream, QueryStream)
            stream.stage_queries(HOST, queries.rows._replace(group=queries.keys["by"].codes if by else None))()
    return accumulation.export()
