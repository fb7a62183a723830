"""States of format version 2 open, and go on. Never rewrite their file: it stands for users' checkpoints."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from gpueval import Evaluator, mean_over_groups
from tests.evaluator.test_streaming import evaluator, streamable
from tests.metrics.examples import WIDTHS, data

SAVED = Path(__file__).with_name("saved_states_v2.pickle")
RETRIEVAL = ["precision@2", "recall@2", "hit_rate@2", "ndcg@2", "mrr", "map"]


def of_every_metric(task, grouped, keys):
    y_true, scores, _, weight, groups = data(task)
    metrics = {key: metric for key, metric in streamable(task, grouped=grouped).items() if not keys or key in keys}
    more = {"groups": groups.astype(str), "sample_weight": weight} if grouped else {}
    return evaluator(task, metrics), {"y_true": y_true, "y_pred": scores, **more}


def stream(name, keys=()):
    """An empty evaluator and its rows. The saved state is of the first 45, and of the metrics `keys`."""
    if name.split()[0] in WIDTHS:
        return of_every_metric(name.split()[0], name.endswith("grouped"), keys)
    y_true, scores, _, _, groups = data("binary")
    rows, (relevance, ranked) = {"y_true": y_true, "y_pred": scores}, data("multilabel")[:2]
    metrics, options, rows = {
        "curves": (["roc_curve", "calibration_curve", "best_threshold"], {}, rows),
        "bins": (["roc_auc"], {"bins": 64}, rows),
        "window": (["roc_auc", "f1"], {"window": 2}, rows),
        "means": (["f1"], {"means": ["loss"]}, rows),
        "confidence": (["roc_auc", "f1", "log_loss", "ece"], {"confidence": 0.9}, rows),
        "over groups": ([mean_over_groups("accuracy")], {}, rows | {"groups": groups}),
        "flat queries": (RETRIEVAL, {"task": "ranking"}, rows | {"groups": groups}),
        "queries": (RETRIEVAL, {"task": "ranking"}, {"y_true": relevance, "y_pred": ranked}),
    }[name]
    return Evaluator(metrics, **{"task": "binary"} | options), rows


def update(evaluator, rows, span):
    means = dict.fromkeys(evaluator.means, rows["y_pred"][span]) or None
    evaluator.update(**{name: x[span] for name, x in rows.items()}, means=means)


STATES = pickle.loads(SAVED.read_bytes())


@pytest.mark.parametrize("name", STATES)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_saved_state_goes_on_as_a_fresh_stream_does(name):
    (loaded, rows), (fresh, _) = (stream(name, STATES[name]["config"]["metrics"]) for _ in range(2))
    assert STATES[name]["version"] == 2
    loaded.load_state_dict(STATES[name])
    update(fresh, rows, slice(45))
    for each in (loaded, fresh):
        update(each, rows, slice(45, None))
    assert loaded.count == fresh.count == 90
    assert loaded.compute(flat=True) == pytest.approx(fresh.compute(flat=True), rel=1e-9, nan_ok=True)
    if name == "curves":
        np.testing.assert_array_equal(loaded.compute()["roc_curve"], fresh.compute()["roc_curve"])
    for key, interval in fresh.report().intervals.items() if fresh.confidence else ():
        assert loaded.report().intervals[key][:4] == pytest.approx(interval[:4], rel=1e-9)
