"""Peak memory a rank for an exact AUC, with the same rows divided among 1, 2 and 4 gloo processes on loopback.

    python -m bench.rank_memory [--rows N] [--kinds KIND ...] [--ranks N ...]

Memory is the greatest resident size of any rank, less its size before the first batch. It needs Linux.
"""

import argparse
import os
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from torch import distributed, multiprocessing

import gpueval

BATCH = 100_000
KINDS = ["distinct", "tied", "weighted", "grouped"]


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def add_batch(evaluator: gpueval.Evaluator, kind: str, number: int) -> None:
    random = np.random.default_rng(number)
    draws, scores, extra = random.random((3, BATCH), np.float32)
    if kind == "tied":  # Nine rows in ten have one score.
        scores[extra < 0.9] = 0.5
    weight, groups = extra if kind == "weighted" else None, random.integers(0, 10_000, BATCH)
    evaluator.update(draws < scores, scores, sample_weight=weight, groups=groups if kind == "grouped" else None)


def run_rank(rank: int, size: int, kind: str, rows: int, folder: str) -> None:
    distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=size)
    gpueval.set_num_threads(1)
    evaluator = gpueval.Evaluator(["group_auc" if kind == "grouped" else "roc_auc"], task="binary", sync=True)
    add_batch(evaluator, kind, 0)
    evaluator.compute(reset=True)  # This loads the code that will run.
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    start = megabytes("VmRSS")
    for number in range(rank, rows // BATCH, size):
        add_batch(evaluator, kind, number)
    held = megabytes("VmRSS") - start
    distributed.barrier()
    began = time.perf_counter()
    (value,) = evaluator.compute().values()
    seconds, peaks = time.perf_counter() - began, [None] * size
    distributed.all_gather_object(peaks, megabytes("VmHWM") - start)
    if not rank:
        print(f"| {kind} | {size} | {held:.0f} MB | {max(peaks):.0f} MB | {seconds:.2f} s | {value:.12f} |", flush=True)
    distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=float, default=4e7)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--ranks", nargs="+", type=int, default=[1, 2, 4])
    options = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    print("| Scores | Ranks | Before compute | Peak | Time of compute | Result |" + "\n|" + " --- |" * 6, flush=True)
    for kind in options.kinds:
        for size in options.ranks:
            with tempfile.TemporaryDirectory() as folder:
                arguments = (size, kind, int(options.rows), folder)
                multiprocessing.start_processes(run_rank, arguments, size, start_method="fork")


if __name__ == "__main__":
    main()
