"""Three gloo processes on loopback, which split the flat rows of the same queries. The last has no rows."""

import multiprocessing
import sys

import numpy as np
from torch import distributed

from gpueval import Evaluator
from tests.retrieval.oracles import shuffled
from tests.retrieval.test_routes import GAIN, NAMES, SCORE, WEIGHT, expected

RANKS = 3


def run(rank, store):
    distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    flat, matrices = (Evaluator(NAMES, task="ranking", sync=True) for _ in range(2))
    gain, score, query = shuffled(GAIN, SCORE)
    if rank < 2:
        own = slice(rank, None, 2)
        names = np.array([f"user {i}" for i in query[own]])  # Each rank gives them ids of its own.
        for rows in (slice(3), slice(3, None)):
            flat.update(gain[own][rows], score[own][rows], groups=names[rows], sample_weight=WEIGHT[query[own][rows]])
        matrices.update(GAIN[own], SCORE[own])
    results = flat.compute(), matrices.compute()
    distributed.destroy_process_group()
    assert results == (expected(None, WEIGHT), expected()), results


if __name__ == "__main__":
    processes = [multiprocessing.get_context("fork").Process(target=run, args=(x, sys.argv[1])) for x in range(RANKS)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
