"""Jobs of several gloo processes on loopback, whose ranks each store the outcomes of some scenarios."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

from torch import distributed

LOOPBACK = "lo" if sys.platform == "linux" else "lo0"


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except ValueError as error:
        return error


def raised(outcome, words):
    return isinstance(outcome, ValueError) and words in str(outcome)


def _as_rank(run, rank, size, folder):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
    os.environ.update(MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME=LOOPBACK)
    distributed.init_process_group(
        "gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=size, timeout=timedelta(seconds=60)
    )
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(run(rank)))


def run_ranks(run, size):
    """A job's main program. `run(rank)` gives the outcomes by name. Libraries are imported once, before the fork."""
    context, folder = multiprocessing.get_context("fork"), Path(sys.argv[1])
    processes = [context.Process(target=_as_rank, args=(run, rank, size, folder)) for rank in range(size)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(180)
        process.kill()
    sys.exit(any(process.exitcode != 0 for process in processes))


def outcomes_of(job, folder):
    """Run the module `job`, and give each scenario's outcome on every rank."""
    done = subprocess.run(
        [sys.executable, "-m", job.__name__, str(folder)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    stored = [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(job.RANKS)]
    return {name: [results[name] for results in stored] for name in stored[0]}
