"""What ranking asks of a GPU. The software device counts it exactly, and it must not grow with classes or groups."""

import numpy as np
import pytest

import gpueval
from gpueval import metrics as m

N = 120_000
pytestmark = pytest.mark.filterwarnings("ignore::gpueval.UndefinedMetricWarning")


@pytest.fixture
def warm_cost(cost_of):
    def measure(work):
        work()
        return cost_of(work)

    return measure


@pytest.fixture
def binary(on_cupy):
    """int64 labels, float32 scores and float64 weights."""
    random = np.random.default_rng(0)
    return on_cupy(random.integers(0, 2, N)), on_cupy(random.random(N, np.float32)), on_cupy(random.random(N))


def assert_within(cost, waits, launches, bytes_moved=np.inf, scratch_bytes=np.inf):
    """The bytes are for one row, to the nearest byte."""
    assert cost.waits <= waits and cost.launches <= launches
    assert round(cost.bytes_moved / N) <= bytes_moved and round(cost.scratch_bytes / N) <= scratch_bytes


def test_binary_metrics(warm_cost, binary):
    y, score, weight = binary
    assert_within(warm_cost(lambda: m.roc_auc_score(y, score)), 1, 3, 25, 8)
    assert_within(warm_cost(lambda: m.average_precision_score(y, score)), 2, 6, 50, 10)
    assert_within(warm_cost(lambda: m.roc_auc_score(y, score, sample_weight=weight)), 3, 8, 100, 28)


def test_a_long_sort_is_not_spent_on_labels_that_must_be_read_again(binary, on_cupy, monkeypatch):
    (y, score, _), driver, sorted_ = binary, on_cupy.backend.driver, []
    sort = driver.sort
    monkeypatch.setattr(driver, "sort", lambda keys: sorted_.append(keys.size) or sort(keys))
    monkeypatch.setattr("gpueval.backends.cuda.keys._LONG_SORT", 1000)
    assert m.roc_auc_score(2 * y[:1000] - 1, score[:1000]) == m.roc_auc_score(y[:1000].get(), score[:1000].get())
    assert sorted_ == [1000]


def test_evaluate(warm_cost, binary):
    y, score, _ = binary
    assert_within(warm_cost(lambda: gpueval.evaluate(y, score, task="binary")), 10, 25, scratch_bytes=20)


def test_a_first_evaluate_has_few_kernels_to_compile(cost_of, binary, on_cupy, monkeypatch):
    (y, score, _), driver, kernels = binary, on_cupy.backend.driver, []
    launch = driver.launch
    monkeypatch.setattr(driver, "launch", lambda kernel, *rest: kernels.append(kernel) or launch(kernel, *rest))
    cost = cost_of(lambda: gpueval.evaluate(y[:2000], score[:2000], task="binary"))
    assert cost.launches == len(kernels) + 1  # the sort, which comes compiled, is CuPy's only part
    assert len(set(kernels)) <= 10
    first = set(kernels)
    gpueval.evaluate(y[:777], score[:777], task="binary")
    assert set(kernels) == first


def test_paired_delong(warm_cost, binary):
    y, score, weight = binary
    other = weight.astype(np.float32)
    assert_within(
        warm_cost(lambda: gpueval.compare("roc_auc", y, score, other, method="delong")), 6, 20, scratch_bytes=64
    )


def test_group_auc(warm_cost, binary, on_cupy):
    y, score, _ = binary
    costs = []
    for n_groups in (5, 5000):
        groups = on_cupy(np.arange(N) % n_groups)
        costs.append(warm_cost(lambda groups=groups: m.group_auc_score(y, score, groups=groups)))
        assert_within(costs[-1], 5, 12, scratch_bytes=32)
    assert (costs[0].waits, costs[0].launches) == (costs[1].waits, costs[1].launches)


def classes_and_labels(on, k, dtype):
    random = np.random.default_rng(0)
    classes, odds = np.arange(300) % k, random.random((300, k))
    return on(classes), on(random.integers(0, 2, (300, k))), on(odds / odds.sum(axis=1, keepdims=True), dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("call", "waits", "launches"),
    [
        pytest.param(lambda y, _, p: m.roc_auc_score(y, p, multi_class="ovr"), 4, 12, id="ovr"),
        pytest.param(lambda y, _, p: m.roc_auc_score(y, p, multi_class="ovo"), 6, 20, id="ovo"),
        pytest.param(lambda _, y, p: m.average_precision_score(y, p), 4, 12, id="labels"),
        pytest.param(lambda _, y, p: m.average_precision_score(y, p, average="micro"), 4, 12, id="micro"),
        pytest.param(lambda _, y, p: m.median_absolute_error(y, p), 4, 12, id="median"),
    ],
)
def test_functions_of_many_columns(warm_cost, on_cupy, call, waits, launches, dtype):
    batches = [classes_and_labels(on_cupy, k, dtype) for k in (3, 100)]
    few, many = (warm_cost(lambda batch=batch: call(*batch)) for batch in batches)
    assert (few.waits, few.launches) == (many.waits, many.launches)
    assert_within(many, waits, launches)


@pytest.mark.parametrize(
    ("metric", "task", "state"),
    [
        ("roc_auc", "multiclass", "logged"),
        ("roc_auc", "multiclass", "logits"),
        ("roc_auc", "multiclass", "mixed"),
        ("roc_auc_ovo", "multiclass", "logged"),
        ("roc_auc_ovo", "multiclass", "mixed"),
        ("average_precision", "multilabel", "logged"),
        ("average_precision", "multilabel", "binned"),
    ],
)
def test_compute(cost_of, on_cupy, metric, task, state):
    def cost(k):
        classes, labels, scores = classes_and_labels(on_cupy, k, "float32")
        y = classes if task == "multiclass" else labels
        options = {"num_classes": k, "from_logits": state == "logits", "bins": 64 if state == "binned" else None}
        evaluator = gpueval.Evaluator(metric, task=task, **options)
        evaluator.update(y, scores)
        if state == "mixed":  # rows that were loaded, and two logs
            evaluator.load_state_dict(evaluator.state_dict())
            evaluator.update(y, scores.astype(np.float64))
        evaluator.compute()
        evaluator.update(y, scores)
        return cost_of(evaluator.compute)

    few, many = cost(3), cost(100)
    assert (few.waits, few.launches) == (many.waits, many.launches)
    assert_within(many, 6, 40 if state == "mixed" else 20 if "ovo" in metric else 12)


def test_state_dict(warm_cost, on_cupy):
    def cost(k):
        classes, _, scores = classes_and_labels(on_cupy, k, "float32")
        evaluator = gpueval.Evaluator("roc_auc", task="multiclass", num_classes=k)
        evaluator.update(classes, scores)
        return warm_cost(evaluator.state_dict)

    few, many = cost(3), cost(100)
    assert (few.waits, few.launches) == (many.waits, many.launches)
