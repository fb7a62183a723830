"""The proof that the kernel tests can fail: each fault that is planted in a kernel's text is caught."""

from typing import NamedTuple

import pytest

from gpueval.backends.cuda.backend import CudaBackend
from gpueval.backends.cuda.sources import read_kernel_file
from tests import device
from tests.backends.cuda import test_accumulators, test_ranking
from tests.placements import CupyNoPool

pytestmark = device.software_required


class Fault(NamedTuple):
    file: str
    right: str
    wrong: str
    symptom: str


RACE = "a race on byte"
COUNT_BARRIER = "__syncthreads();  // every run is in the histogram"
PLAIN_ADD = "[](Mass* at, Mass by) { *at += by; }(histogram +"
FAULTS = {
    "ties are not counted": Fault("ranking.cu", "if (change[j] == 1)", "if (false)", "twice_wins"),
    "read past the end": Fault("ranking.cu", "i + 1 < n ?", "i < n ?", "outside every allocation"),
    "no barrier": Fault("count.cu", COUNT_BARRIER, "", RACE),
    "divergent barrier": Fault("count.cu", COUNT_BARRIER, "if (threadIdx.x) __syncthreads();", RACE),
    "plain shared add": Fault("count.cu", "atomicAdd(histogram +", PLAIN_ADD, RACE),
    "a member that is not packed": Fault("steps.cuh", "i64 n, share;", "i64 n, share, more;", "sizes"),
    "a parameter that is not passed": Fault("ranking.cu", "u64* tallies)", "u64* tallies, i64 more)", "sizes"),
    "a scan with no barrier": Fault("steps.cuh", "__syncthreads();\n  Run before", "Run before", RACE),
}


class Planted(CupyNoPool):
    """A backend of its own, so that no cache gives a faulty kernel to another test."""

    backend = None

    def __init__(self, monkeypatch, right="", wrong=""):
        from gpueval.backends.cuda.driver import Driver

        class Planting(Driver):
            def kernel(self, source, name):
                return super().kernel(source.replace(right, wrong), name)

        super().__init__(monkeypatch)
        self.backend = CudaBackend(Planting(0))


def run_kernel_tests(on):
    test_accumulators.test_counts_in_shared_and_global_memory(on, 100, weighted=False)
    test_ranking.test_rank(on, "short ties")


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(monkeypatch, capfd, name):
    from cupy.cuda.runtime import CUDARuntimeError

    fault = FAULTS[name]
    assert read_kernel_file(fault.file).count(fault.right) == 1
    with pytest.raises((AssertionError, CUDARuntimeError)) as raised:
        run_kernel_tests(Planted(monkeypatch, fault.right, fault.wrong))
    assert fault.symptom in str(raised.value) + capfd.readouterr().err


def test_with_no_planted_fault_nothing_is_caught(monkeypatch, capfd):
    run_kernel_tests(Planted(monkeypatch))
    assert not capfd.readouterr().err
