"""The arithmetic on scores gives the host's results on the device."""

import numpy as np
import pytest

from gpueval.backends import Rows
from gpueval.summaries.scores import reaches
from tests.backends.cuda.compare import assert_same_map, assert_same_totals


@pytest.mark.parametrize("columns", [1, 3, 70, 5000])
def test_each_column_has_its_own_threshold(cuda, columns):
    rng = np.random.default_rng(columns)
    thresholds = (*rng.random(columns - 1).round(1).tolist(), -np.inf)
    rows = Rows(rng.random((9, columns)).round(1).astype(np.float32))

    def decisions(xp, rows):
        return (reaches(xp, rows.y_true, thresholds),)

    assert_same_map(cuda, decisions, rows)
    assert_same_totals(cuda, ("sum",), (columns,), lambda xp, rows: ([xp.wide(*decisions(xp, rows))], None), rows)
