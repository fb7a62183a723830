"""Run two kernel tests with a fault planted in the kernels' text: `python -m tests.backends.cuda.planted NAME`."""

import sys
from typing import NamedTuple

import pytest

from gpueval.backends.cuda import sources
from tests.backends.cuda import test_accumulators, test_ranking
from tests.placements import CudaOnHost


class Fault(NamedTuple):
    file: str
    right: str
    wrong: str
    sanitizer: str
    symptom: str


_BARRIER = "__syncthreads();  // every run is in the histogram"
FAULTS = {
    "ties are not counted": Fault("ranking.cu", "if (change[j] == 1)", "if (false)", "", "twice_wins"),
    "no barrier": Fault("count.cu", _BARRIER, "", "", "Not equal"),
    "divergent barrier": Fault("count.cu", _BARRIER, "if (threadIdx.x) __syncthreads();", "", "others never reach"),
    "read past the end": Fault("ranking.cu", "i + 1 < n ?", "i < n ?", "address", "heap-buffer-overflow"),
    "plain shared add": Fault(
        "count.cu", "atomicAdd(histogram +", "[](Mass* at, Mass by) { *at += by; }(histogram +", "thread", "data race"
    ),
}


def plant(fault, monkeypatch):
    read = sources.read_kernel_file
    assert read(fault.file).count(fault.right) == 1
    monkeypatch.setattr(sources, "read_kernel_file", lambda name: read(name).replace(fault.right, fault.wrong))


if __name__ == "__main__":
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in sys.argv[1:]:
            plant(FAULTS[name], monkeypatch)
        test_accumulators.test_counts_in_shared_and_global_memory(CudaOnHost(monkeypatch), 100, weighted=False)
        test_ranking.test_rank(CudaOnHost(monkeypatch), "short ties")
