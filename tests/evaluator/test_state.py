"""Saved state: it loads anywhere and in later releases, and anything else is refused."""

import copy
import enum
import io
import json
import pickle
import types
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpueval
from gpueval import Evaluator
from tests.evaluator.test_streaming import assert_equal_to_functions, evaluator, streamable
from tests.metrics.examples import WIDTHS, data

SAVED = Path(__file__).with_name("saved_state_v1.json")


def test_a_checkpoint_keeps_the_rows(on):
    before, after = Evaluator("accuracy", task="binary"), Evaluator("accuracy", task="binary")
    before.update(on([0, 0, 0]), on([1, 1, 1]))
    after.update([0], [0])
    state = before.state_dict()
    after.load_state_dict(state)
    after.update(on([1]), on([1]))
    assert after.compute() == {"accuracy": 0.25}
    after.load_state_dict(state)
    assert (after.compute(), before.count) == ({"accuracy": 0}, 3)


def test_counts_pass_2_to_the_32(on):
    counted = Evaluator(["confusion_matrix", "average_precision", "log_loss"], task="binary")
    counted.update(on([1]), on([0.5]))
    for _ in range(32):
        counted.merge(counted)
    counted.update(on([1]), on([0.5]))
    assert on.host(counted.compute()["confusion_matrix"])[1, 1] == counted.count == 4_294_967_297


def test_auc_is_exact_past_2_to_the_53_pairs():
    ranked = Evaluator("roc_auc", task="binary")
    ranked.update([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.3])
    for _ in range(28):
        ranked.merge(ranked)
    ranked.update([1, 0], [0.15, 0.25])
    n = 2**28
    assert ranked.compute()["roc_auc"] == (5 * n * n + 4 * n) / (2.0 * (2 * n + 1) * (2 * n + 1))


def test_named_groups_merge_by_name():
    first, second = (Evaluator("group_auc", task="binary") for _ in range(2))
    first.update([0, 1, 0], [0.1, 0.5, 0.7], groups=["ann", "bo", None])
    second.update([1, 0, 1], [0.8, 0.9, 0.2], groups=[None, "bo", "ann"])
    assert first.merge(second).compute() == {"group_auc": pytest.approx(2 / 3)}


def arrays_of(state):
    return state["parts"][0]["arrays"]


def spoil(change):
    def spoiled(state):
        state = copy.deepcopy(state)
        change(state)
        return state

    return spoiled


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"weight": np.ones(2)}, "not the state"),
        (lambda state: None, "not the state"),
        (lambda state: state | {"version": 3}, "format version 3"),
        (spoil(lambda state: state.pop("parts")), "damaged"),
        (spoil(lambda state: arrays_of(state).pop("scores.score")), "damaged"),
        (spoil(lambda state: arrays_of(state)["confusion.table"].update(data=[bytes(32)])), "damaged"),
        (spoil(lambda state: arrays_of(state).update({"scores.label": [1]})), "damaged"),
        (lambda state: Evaluator(["f1", "roc_auc"], task="binary", threshold=0.2).state_dict(), "differ in threshold"),
        (lambda state: Evaluator(["f1"], task="binary").state_dict(), "differ in metrics"),
    ],
)
def test_other_states_are_refused(change, message):
    kept = Evaluator(["f1", "roc_auc"], task="binary")
    kept.update([0, 1, 1], [0.3, 0.2, 0.9])
    before = kept.compute()
    with pytest.raises(ValueError, match=message):
        kept.load_state_dict(change(kept.state_dict()))
    assert kept.compute() == before


def test_options_are_part_of_the_configuration():
    def costed(costs):
        return Evaluator([gpueval.metric("misclassification_cost", cost_matrix=costs), "f1"], task="binary")

    with pytest.raises(ValueError, match="differ in metrics"):
        costed([[0, 1], [2, 0]]).merge(costed([[0, 1], [3, 0]]))
    assert costed([[0, 1], [2, 0]]).merge(costed(np.array([[0.0, 1], [2, 0]]))).count == 0


@pytest.mark.parametrize("task", WIDTHS)
def test_terms_of_your_own_are_told_apart(task):
    def powered(power):
        def term(xp, y_true, y_pred):
            return (xp.pick(y_pred, y_true) if task == "multiclass" else xp.abs(y_true - y_pred)) ** power

        made = evaluator(task, gpueval.mean_metric(term, greater_is_better=False))
        made.update(*data(task)[:2])
        return made

    assert powered(2).merge(powered(2)).count == 180
    with pytest.raises(ValueError, match="differ in metrics"):
        powered(2).merge(powered(3))


def test_the_order_of_the_metrics_does_not_matter():
    first, second = Evaluator(["mae", "mse"], task="regression"), Evaluator(["mse", "mae"], task="regression")
    second.update([0], [3])
    assert pickle.loads(pickle.dumps(first.merge(second))).compute() == {"mae": 3, "mse": 9}


def saved(name):
    """The state of the first 45 rows of the example data. Never rewrite the file: it stands for users' checkpoints."""
    state = json.loads(SAVED.read_text())[name]
    arrays = {key: np.array(values, dtype).reshape(shape) for key, (dtype, shape, values) in state["arrays"].items()}
    return state | {"arrays": arrays}


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("grouped", [False, True])
def test_version_1_states_load(on, task, grouped):
    y_true, scores, labels, _, groups = data(task)
    state = saved(f"{task} grouped" if grouped else task)
    metrics = {key: streamable(task, grouped=grouped)[key] for key in state["config"]["metrics"]}
    loaded = evaluator(task, metrics)
    loaded.load_state_dict(state)
    loaded.update(on(y_true[45:]), on(scores[45:]), groups=groups[45:].astype(str) if grouped else None)
    assert_equal_to_functions(on, loaded.compute(), task, metrics, (y_true, scores, labels, None, groups))


def test_a_version_1_histogram_loads():
    loaded, fresh = (Evaluator("roc_auc", task="binary", bins=64) for _ in range(2))
    loaded.load_state_dict(saved("bins"))
    y_true, scores = data("binary")[:2]
    loaded.update(y_true[45:], scores[45:])
    fresh.update(y_true, scores)
    assert loaded.compute() == fresh.compute()


def cubic_error(xp, y_true, y_pred):
    """The pickle of version 1 names this function."""
    return xp.abs(y_true - y_pred) ** 3


def test_a_version_1_pickle_opens():
    """It holds the rows [0, 1, 1], [0.5, 0.45, 0.25] in the groups a, b, a. Never rewrite the file."""
    loaded = pickle.loads(SAVED.with_name("saved_evaluator_v1.pickle").read_bytes())
    loaded.update([0], [0.0], groups=["b"])
    expected = {"f2": 0.5, "dice": 0.5, "auc": 0.5, "ece": 0.2, "own": (0.5**3 + 0.55**3 + 0.75**3) / 4}
    assert loaded.compute() == pickle.loads(pickle.dumps(loaded)).compute() == pytest.approx(expected)
    assert [group["dice"] for group in loaded.report().groups.values()] == [0, 1]


def test_a_version_1_scorer_opens():
    """A fitted search is pickled with its scorer. These are of MAE, and of F2 with pos_label=0."""
    error, f2 = pickle.loads(SAVED.with_name("saved_scorer_v1.pickle").read_bytes())
    model = types.SimpleNamespace(predict=lambda X: [0, 1, 1, 1])
    assert (error(model, None, [0, 0, 1, 1]), f2(model, None, [0, 0, 1, 1])) == pytest.approx((-0.25, 5 / 9))


class Colour(enum.Enum):
    RED = "red"


NAMES = [
    *("text", b"", b"\xff", None, 2**70, 0.5, ("a", 1), Colour.RED, Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=7)),
    *(date(2020, 2, 29), datetime(2020, 1, 2, 3, tzinfo=UTC), time(3, 4), timedelta(-1, 2, 3), Path("a/b")),
    *((date(2020, 1, 1), Decimal(2), ("x", None)), np.datetime64(1, "ns"), np.timedelta64(1, "ns"), np.str_("np")),
    *(pd.Timestamp(1, tz="Europe/Paris"), pd.Period("2020Q2"), pd.Interval(0, 0.5), pd.Timedelta(days=1)),
]


def through_torch(state):
    torch = pytest.importorskip("torch")
    torch.save({"evaluator": state}, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))["evaluator"]


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("window", [None, 2])
def test_torch_loads_a_state_with_its_defaults(task, window):
    rows, metrics = data(task), streamable(task, grouped=False)
    source, loaded = (evaluator(task, metrics, window=window) for _ in range(2))
    loaded.load_state_dict(through_torch(source.state_dict()))
    source.update(*rows[:2])
    loaded.load_state_dict(through_torch(source.state_dict()))
    np.testing.assert_equal(loaded.compute(), source.compute())


@pytest.mark.parametrize("name", NAMES, ids=repr)
def test_torch_loads_any_group_name_and_heading(name):
    groups, frame = np.empty(1, object), pd.DataFrame([[1.0, 2.0]], columns=pd.Index([name, "z"], tupleize_cols=False))
    groups[0] = name
    source, loaded = (Evaluator(gpueval.metric("mae", multioutput="raw_values"), task="regression") for _ in range(2))
    source.update(frame * 0, frame, groups=groups)
    loaded.load_state_dict(through_torch(source.state_dict()))
    assert list(loaded.report().groups) == list(source.report().groups)
    loaded.update(frame.iloc[:, ::-1] * 0, frame.iloc[:, ::-1] * 3, groups=groups)
    assert [group["mae"].tolist() for group in loaded.report().groups.values()] == [[2, 4]]


def test_a_version_1_state_is_saved_again_for_torch():
    state, metrics = saved("binary grouped"), streamable("binary", grouped=True)
    first, second = (evaluator("binary", {key: metrics[key] for key in state["config"]["metrics"]}) for _ in range(2))
    first.load_state_dict(state)
    second.load_state_dict(through_torch(first.state_dict()))
    assert second.count == 45
    state["arrays"]["confusion.table"].fill(7)
    with pytest.raises(ValueError, match="damaged"):
        first.load_state_dict(state)
