"""A user's term may hold NumPy constants, on any backend and whether or not it can be traced."""

import numpy as np
import pytest

import gpueval

COSTS = np.array([1.0, 2.5, 0.25])
FLAGS, STEPS = np.array([True, False, True]), np.array([[1, -1, 0]], np.int8)
RNG = np.random.default_rng(0)
BATCHES = {
    "regression": (RNG.normal(size=(40, 3)), RNG.normal(size=(40, 3))),
    "multiclass": (RNG.integers(0, 3, 40), RNG.dirichlet(np.ones(3), 40)),
}

TRACED = {
    "on the right": ("regression", lambda xp, y, p: xp.abs(y - p) * COSTS),
    "on the left": ("regression", lambda xp, y, p: COSTS[::-1] / (1 + (COSTS - p) ** 2)),
    "scalars": ("regression", lambda xp, y, p: np.float32(0.5) * y + np.array(2.0) * p + np.int64(3) + COSTS[:1]),
    "in functions": ("regression", lambda xp, y, p: xp.where(FLAGS, xp.maximum(y, COSTS), xp.log(COSTS[STEPS]))),
    "converted": ("regression", lambda xp, y, p: (y > xp.asarray(COSTS)) | (p > COSTS)),
    "in a reduction": ("multiclass", lambda xp, y, p: xp.sum(p * COSTS, axis=-1) / COSTS.sum()),
    "NumPy's functions": ("regression", lambda xp, y, p: np.abs(y) ** np.sqrt(COSTS) + np.maximum(p, COSTS)),
}
UNFUSED = {
    "after a sort": ("multiclass", lambda xp, y, p: xp.sum(COSTS * xp.sort(p, axis=-1) - COSTS, axis=-1)),
    "taken": ("multiclass", lambda xp, y, p: xp.take(COSTS, y) * p[:, 0]),
    "indexed": ("multiclass", lambda xp, y, p: COSTS[y] * p[:, 0]),
    "indexed alone": ("multiclass", lambda xp, y, p: COSTS[y]),
    "as an index": ("multiclass", lambda xp, y, p: xp.max(xp.take(p, np.array([2, 0]), axis=1), axis=-1)),
    "in a product": ("multiclass", lambda xp, y, p: xp.matmul(p, COSTS) + p @ COSTS + COSTS @ p.T),
    "reduced": ("regression", lambda xp, y, p: xp.clip(y, min=-COSTS, max=COSTS) / xp.sum(COSTS)),
}


def evaluator(task, term):
    metric = gpueval.mean_metric(term, greater_is_better=False)
    return gpueval.Evaluator({"own": metric}, task=task, num_classes=3)


@pytest.mark.parametrize("name", TRACED | UNFUSED)
def test_a_numpy_constant_means_what_it_means_in_numpy(on, name):
    task, term = (TRACED | UNFUSED)[name]
    stream = evaluator(task, term)
    stream.update(*map(on, BATCHES[task]))
    assert stream.compute()["own"] == pytest.approx(term(np, *BATCHES[task]).mean(), rel=1e-12)


@pytest.mark.parametrize("name", TRACED)
def test_a_traced_constant_costs_no_upload_and_no_wait(on_cupy, cost_of, name):
    task, term = TRACED[name]
    stream, batch = evaluator(task, term), list(map(on_cupy, BATCHES[task]))
    stream.update(*batch)
    cost = cost_of(lambda: stream.update(*batch))
    assert (cost.launches, cost.waits, cost.bytes_uploaded) == (1, 0, 0)
