"""Arguments for both kinds of `evaluate`, and the comparison of their reports."""

import dask.array as da
import ml_dtypes
import numpy as np

from gpueval import mean_metric, metric
from gpueval.integrations.dask import shuffle

N = 600
_rng = np.random.default_rng(0)
_y, _classes = (_rng.random(N) < 0.3).astype(np.int64), np.sort(_rng.integers(0, 4, N))
_logit, _matrix = _rng.normal(size=N) + _y, _rng.normal(size=(N, 4))
_p, _weight = (1 / (1 + np.exp(-_logit))).astype(np.float32), _rng.random(N) * (np.arange(N) >= 200)
_by, _names = _rng.integers(0, 5, N) * 1000, np.array(["cat", "ant", "dog", "bee"])
_extremes = _rng.choice(np.array([-np.inf, -1e38, -0.0, 0.0, 1e-40, 2e-40, 1, np.inf], np.float32), N)
_RANKING = ["roc_auc", "gini", "average_precision", "ks"]


def _binary(y_pred=_p, y_true=_y, **options):
    return {"y_true": y_true, "y_pred": y_pred, "task": "binary", **options}


CASES = {
    "binary": _binary(),
    "logits": _binary(_logit.round(1), from_logits=True, threshold=0.7),
    "bfloat16": _binary(_p.astype(ml_dtypes.bfloat16), _y == 1),
    "extremes": _binary(_extremes, metrics=_RANKING),
    "huge integer scores": _binary(2**60 + _by + _y, metrics=_RANKING),
    "one score": _binary(np.full(N, 0.5)),
    "one class": _binary(y_true=np.ones(N)),
    "text": _binary(y_true=np.where(np.sort(_y), "bad", "good"), pos_label="bad"),
    "float labels": _binary(np.where(np.arange(N) < 300, 1.0, _p), _y * 1.0, pos_label=0),
    "predicted labels": _binary(np.where(np.arange(N) > 590, 1, -1), -np.ones(N, int)),
    "weighted": _binary(sample_weight=_weight),
    "weightless rows are absent": _binary(
        np.where(_weight > 0, _p, np.nan), np.where(_weight > 0, _y, 7), sample_weight=_weight, by=np.arange(N) // 100
    ),
    "by integers": _binary(by=_by),
    "by text, weighted": _binary(_p.round(1), by=np.where(_by > 0, _names[_classes], None), sample_weight=_weight),
    "by floats": _binary(by=np.where(np.arange(N) < 500, _by / 8, np.nan), metrics=["roc_auc"]),
    "by days": _binary(by=_classes.astype("M8[D]").astype("M8[ns]"), metrics=["accuracy"]),
    "group auc": _binary(groups=np.arange(N) % 70, by=_classes, metrics=["group_auc", "roc_auc"]),
    "options": _binary(
        by=_classes,
        metrics={
            "partial": metric("roc_auc", max_fpr=0.2),
            "tpr": metric("tpr_at_fpr", fpr=0.1),
            "ece": metric("ece", strategy="quantile", n_bins=3),
            "own": mean_metric(lambda xp, y_true, y_pred: xp.abs(y_true - y_pred) ** 3, greater_is_better=False),
        },
    ),
    "models": _binary({"old": _p.round(1), "new": _p}),
    "multiclass logits": {"y_true": _classes, "y_pred": _matrix, "task": "multiclass", "from_logits": True},
    "multiclass text": {
        "y_true": _names[_classes],
        "y_pred": _matrix,
        "task": "multiclass",
        "labels": _names.tolist(),
        "raw_scores": True,
        "by": _y,
        "metrics": ["roc_auc_weighted", "average_precision_micro", "top2_accuracy", "confusion_matrix"],
    },
    "multiclass labels": {"y_true": _classes * 10, "y_pred": _by // 100, "task": "multiclass"},
    "multilabel": {"y_true": _matrix[::-1] > 0, "y_pred": _matrix, "task": "multilabel", "from_logits": True},
    "regression": {"y_true": _logit + 1e6, "y_pred": _y + 1e6, "task": "regression", "by": _classes},
    "outputs": {
        "y_true": _matrix[:, :2],
        "y_pred": _matrix[:, 2:],
        "task": "regression",
        "sample_weight": _weight,
        "metrics": ["r2", "d2_absolute_error", "median_absolute_error"],
    },
}


def in_small_ranges(monkeypatch):
    monkeypatch.setattr(shuffle, "LEAST_RANGE", 16)
    monkeypatch.setattr(shuffle, "MOST_BLOCK", 64)


def chunked(options, rows=(0, 1, 199, 0, 250, 150)):
    """The arrays as Dask arrays, with some empty chunks, and with columns in chunks of their own."""

    def one(x):
        if isinstance(x, dict) and all(isinstance(item, np.ndarray) for item in x.values()):
            return chunked(x, rows)
        return da.from_array(x, chunks=(rows, 3)[: x.ndim]) if isinstance(x, np.ndarray) else x

    return {name: one(x) for name, x in options.items()}


def _assert_close(found, expected, path):
    if isinstance(expected, dict):
        assert list(found) == list(expected), path
        for key in expected:
            _assert_close(found[key], expected[key], (*path, key))
    elif isinstance(expected, (list, tuple)):
        assert len(found) == len(expected), path
        for place, pair in enumerate(zip(found, expected, strict=True)):
            _assert_close(*pair, (*path, place))
    elif isinstance(expected, (float, np.ndarray)):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=str(path))
    else:
        assert found == expected, path


def assert_same_report(found, expected):
    """The numbers and the charts' data agree; unweighted counts and binary AUC do so bit for bit."""
    _assert_close(found.to_dict(), expected.to_dict(), ())
    ours, theirs = found._contents, expected._contents
    assert (ours.classes, ours.rows, ours.task) == (theirs.classes, theirs.rows, theirs.task)
    for name, findings in theirs.models.items():
        _assert_close(ours.models[name].details, findings.details, (name,))
    if not theirs.weighted and theirs.task.kind == "binary":
        for key in {"roc_auc", "gini", "ks", "accuracy", "f1", "mcc"} & set(expected):
            np.testing.assert_equal(found[key], expected[key])
