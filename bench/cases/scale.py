"""Exact AUC on a Dask cluster of two worker processes with 3 GB each."""

import atexit
import math
from functools import cache, partial

import numpy as np

import gpueval
from bench.case import Case, Contenders

CHUNK = 10**7
OPTIONS = {"task": "binary", "metrics": ["roc_auc"]}


@cache
def client():
    from distributed import Client, LocalCluster

    gpueval.set_num_threads(gpueval.get_num_threads())  # Dask is about to set OMP_NUM_THREADS=1 in this process
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="3GB", **loopback)
    started = Client(cluster)
    atexit.register(lambda: (started.close(), cluster.close()))
    return started


def chunk(block_id: tuple[int, int]) -> np.ndarray:
    """Float32 probabilities, and draws that make the labels follow them."""
    return np.random.default_rng(block_id).random((2, CHUNK), np.float32).T


def generated(n: int):
    """Lazy labels and scores. One task makes both, as one would read them from a file."""
    import dask.array as da

    draws = da.map_blocks(chunk, chunks=((CHUNK,) * (n // CHUNK), (2,)), meta=np.empty((0, 0), np.float32))
    return draws[:, 0] < draws[:, 1], draws[:, 1]


def on_cluster(y_true, y_score) -> float:
    from gpueval.integrations.dask import evaluate

    return evaluate(y_true, y_score, **OPTIONS)["roc_auc"]


def against_memory(in_memory) -> Contenders:
    import dask

    client()
    held = dask.persist(*generated(10**8))
    return {"gpueval": partial(on_cluster, *held), "in memory": partial(in_memory, *dask.compute(*held))}


def growth() -> Contenders:
    client()
    on_cluster(*generated(2 * CHUNK))  # the workers import gpueval
    return {"gpueval": partial(on_cluster, *generated(10**9)), "1e8 rows": partial(on_cluster, *generated(10**8))}


def report(y_true, y_score) -> float:
    return gpueval.evaluate(y_true, y_score, **OPTIONS)["roc_auc"]


CASES = [
    Case("Dask AUC, 1e8, beside evaluate", partial(against_memory, report), goal=1 / 3, suite="scale", agree=True),
    Case(
        "Dask AUC, 1e8, beside roc_auc_score",
        partial(against_memory, gpueval.metrics.roc_auc_score),
        suite="scale",
        agree=True,
    ),
    Case(
        "Dask AUC, 1e9 generated, beside n log n",
        growth,
        goal=1e8 * math.log(1e8) / (1e9 * math.log(1e9)),
        suite="scale",
        agree=True,
    ),
]
