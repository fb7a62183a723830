import numpy as np
import pytest

from bench.case import Case
from bench.cases import wide
from bench.runner import measure


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(0.5, 0.6), (0.5, np.nan), (np.eye(2), np.ones((2, 2))), (np.ones(2), 1.0), ({"a": 1, "b": 2}, [1, 3])],
)
def test_a_benchmark_fails_when_results_disagree(ours, theirs):
    assert measure(Case("same", lambda: {"gpueval": lambda: ours, "peer": lambda: ours}, agree=True), 1e-4)["ratio"] > 0
    with pytest.raises(AssertionError, match="differs: peer gives"):
        measure(Case("differs", lambda: {"gpueval": lambda: ours, "peer": lambda: theirs}, agree=True), 1e-4)


def test_the_wide_sweep_runs():
    cases = [case for case in wide.CASES if "NumPy" in case.name and "1e3" in case.name]
    assert len(cases) >= 9
    assert all(measure(case, 1e-4)["ratio"] > 0 for case in cases)
