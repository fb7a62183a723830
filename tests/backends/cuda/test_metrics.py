"""The public metrics on enough rows for every block to loop."""

import numpy as np
import pytest

from gpueval import metrics

RNG = np.random.default_rng(0)
N = 4001
BINARY, SCORES = RNG.integers(0, 2, N), RNG.random(N).round(3).astype(np.float32)
CLASSES, PROBABILITIES = RNG.integers(0, 5, N), RNG.dirichlet(np.ones(5), N)
TARGETS, WEIGHTS = RNG.normal(size=(2, N, 3)).astype(np.float32), RNG.integers(0, 4, N) / 4

CALLS = {
    "confusion_matrix": (CLASSES, PROBABILITIES.argmax(axis=1), {}),
    "f1_score": (CLASSES, PROBABILITIES.argmax(axis=1), {"average": "macro"}),
    "roc_auc_score": (BINARY, SCORES, {}),
    "roc_curve": (BINARY, SCORES, {}),
    "average_precision_score": (BINARY, SCORES, {}),
    "log_loss": (CLASSES, PROBABILITIES, {}),
    "mean_squared_error": (*TARGETS[:, :, 0], {}),
    "r2_score": (*TARGETS, {"multioutput": "raw_values"}),
}


@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("name", CALLS)
def test_a_metric_agrees_with_numpy(cuda, name, weight):
    function, (y_true, y_pred, options) = getattr(metrics, name), CALLS[name]
    found = function(cuda(y_true), cuda(y_pred), sample_weight=cuda(weight), **options)
    found = [cuda.host(part) for part in found] if isinstance(found, tuple) else cuda.host(found)
    np.testing.assert_allclose(found, function(y_true, y_pred, sample_weight=weight, **options), rtol=1e-11)
