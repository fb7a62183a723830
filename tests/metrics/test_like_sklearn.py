"""Every function of `sklearn.metrics`, against the installed one. The deliberate differences are tested elsewhere."""

import inspect

import numpy as np
import pytest
import scipy.sparse
import sklearn.calibration
import sklearn.metrics

from gpueval import metrics
from tests.metrics.differential import Draw, assert_same, check, draws
from tests.placements import Placement

SHARED = [
    name
    for name in sklearn.metrics.__all__
    if getattr(getattr(sklearn.metrics, name), "__module__", "").endswith(
        ("_classification", "_ranking", "_regression")
    )
]


@pytest.mark.parametrize("name", SHARED)
def test_signature(name):
    def described(function):
        return [(p.name, p.kind, repr(p.default)) for p in inspect.signature(function).parameters.values()]

    theirs = [entry for entry in described(getattr(sklearn.metrics, name)) if entry[2] != "'deprecated'"]
    if name.endswith(("log_loss", "log_loss_score")):  # optional there only for the sake of its deprecated name
        theirs[1] = (*theirs[1][:2], repr(inspect.Parameter.empty))
    if name in ("roc_auc_score", "log_loss"):
        theirs.append(("pos_label", inspect.Parameter.KEYWORD_ONLY, "None"))
    assert described(getattr(metrics, name)) == theirs


def label_pair(draw, multilabel=True):
    if multilabel and draw.one_of(True, False, False):
        return draw.indicator(3), draw.indicator(3), np.arange(4)
    classes = draw.classes(6)
    k = draw.one_of(2, 2, 3, 5)
    return draw.labels(classes[:k]), draw.labels(classes[:k]), classes[: k + 1]


def some_labels(draw, classes):
    return draw.one_of(None, draw.random.permutation(classes)[: draw.one_of(1, 2, 9)].tolist())


def with_mass(y_true, y_pred, weights):
    """The classes that our averages take: those of rows with some weight. None if there are none."""
    rows = np.stack([y_true, y_pred])[:, slice(None) if weights is None else weights > 0]
    return (np.unique(rows) if y_true.ndim == 1 else np.flatnonzero(rows.any(axis=(0, 1)))).tolist() or None


RATIOS = ["precision_score", "recall_score", "f1_score", "fbeta_score", "jaccard_score"]


@pytest.mark.parametrize("name", [*RATIOS, "precision_recall_fscore_support"])
def test_class_ratios(on, name):
    for draw in draws(on, name):
        y_true, y_pred, classes = label_pair(draw)
        options = {"average": draw.one_of("binary", "micro", "macro", "weighted", "samples", None)}
        options["zero_division"] = draw.one_of("warn", 0, 1, *[np.nan] * (name != "jaccard_score"))
        options["pos_label"] = classes[draw.one_of(0, 1, 2)].item() if options["average"] == "binary" else 1
        if "beta" in inspect.signature(getattr(metrics, name)).parameters:
            options["beta"] = draw.one_of(0, 0.5, 2, np.inf)
            if options["beta"] in (0, np.inf) and options["zero_division"] == "warn":
                options["zero_division"] = 0  # it warns by the rule for F1, and we by that for precision or recall
        weights, labels = draw.weights(zeros=options["average"] != "binary"), some_labels(draw, classes)
        averaged = labels is None and options["average"] in ("micro", "macro", "weighted")
        theirs = {"labels": with_mass(y_true, y_pred, weights)} if averaged else {}
        draw.compared += check(
            on, name, y_true, y_pred, labels=labels, sample_weight=weights, their_options=theirs, **options
        )


LABEL_OPTIONS = {
    "accuracy_score": {"normalize": (True, False)},
    "zero_one_loss": {"normalize": (True, False)},
    "hamming_loss": {},
    "balanced_accuracy_score": {"adjusted": (False,)},
    "matthews_corrcoef": {},
    "confusion_matrix": {"labels": (), "normalize": (None, "true", "pred", "all")},
    "multilabel_confusion_matrix": {"labels": (), "samplewise": (False, True)},
    "cohen_kappa_score": {
        "labels": (),
        "weights": (None, "linear", "quadratic"),
        "replace_undefined_by": (np.nan, 0.0),
    },
    "classification_report": {"labels": (), "output_dict": (True,), "zero_division": ("warn", 1, np.nan)},
}


@pytest.mark.parametrize("name", LABEL_OPTIONS)
def test_other_metrics_of_labels(on, name):
    for draw in draws(on, name):
        y_true, y_pred, classes = label_pair(draw)
        options = {
            option: draw.one_of(*values) if values else some_labels(draw, classes)
            for option, values in LABEL_OPTIONS[name].items()
        }
        weights = draw.weights()
        if name == "classification_report" and options["labels"] is None:
            massless = with_mass(y_true, y_pred, weights) != with_mass(y_true, y_pred, None) or y_true.ndim == 2
            options["labels"] = (
                (np.unique([y_true, y_pred]) if y_true.ndim == 1 else classes[:3]).tolist() if massless else None
            )
        if "y1" not in inspect.signature(getattr(metrics, name)).parameters or len({*y_true.flat, *y_pred.flat}) > 1:
            single = y_true.ndim == 1 and len({*y_true, *y_pred}) == 1
            if not (single and name in ("balanced_accuracy_score", "matthews_corrcoef")):  # a stray warning there
                draw.compared += check(on, name, y_true, y_pred, sample_weight=weights, **options)


def test_adjusted_balanced_accuracy_and_likelihood_ratios(on):
    for draw in draws(on, "ratios"):
        draw.n += 2
        classes = draw.classes(2)
        y_true, y_pred, weights = draw.labels(classes, every=True), draw.labels(classes), draw.weights(zeros=False)
        draw.compared += check(on, "balanced_accuracy_score", y_true, y_pred, sample_weight=weights, adjusted=True)
        fill, labels = draw.one_of(np.nan, 1.0, {"LR+": 9.0, "LR-": 0.5}), draw.one_of(None, classes[::-1].tolist())
        options = {"labels": labels, "replace_undefined_by": fill, "sample_weight": weights}
        draw.compared += check(on, "class_likelihood_ratios", y_true, y_pred, **options)


def test_report_text(on):
    y_true, y_pred = np.array([0, 1, 2, 2, 1, 0, 2]), np.array([0, 2, 2, 1, 1, 0, 2])
    check(on, "classification_report", y_true, y_pred, target_names=["a", "a very long name", "c"], digits=3)
    check(on, "classification_report", y_true, y_pred, labels=[2, 0], sample_weight=np.arange(1, 8) / 2)
    check(on, "classification_report", np.eye(3, dtype=int)[y_true], np.eye(3, dtype=int)[y_pred])
    check(on, "classification_report", y_true, y_pred, target_names=["too few"])


@pytest.mark.parametrize("name", ["accuracy_score", "hamming_loss", "multilabel_confusion_matrix", *RATIOS[:3]])
@pytest.mark.parametrize("sparse", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
def test_sparse_indicators(name, sparse):
    for draw in (Draw(name, seed) for seed in range(12)):
        y_true, y_pred = draw.indicator(4), draw.indicator(4)
        options = {"sample_weight": draw.weights()}
        if name in RATIOS:
            options |= {"average": draw.one_of("micro", "samples", None), "labels": draw.one_of(None, [3, 1])}
            options["zero_division"] = 1
        expected = getattr(sklearn.metrics, name)(y_true, y_pred, **options)
        found = getattr(metrics, name)(sparse(y_true), draw.one_of(sparse(y_pred), y_pred), **options)
        assert_same(Placement(None), found, expected)


def test_a_sparse_matrix_too_large_to_densify():
    y = scipy.sparse.eye_array(300_000, format="csr")
    assert metrics.f1_score(y, y, average="samples") == metrics.f1_score(y, y, average="macro") == 1


def both_classes(draw, classes):
    draw.n += len(classes)
    return draw.labels(classes, every=True), draw.weights(zeros=False)


@pytest.mark.parametrize("name", ["roc_curve", "precision_recall_curve", "det_curve", "confusion_matrix_at_thresholds"])
def test_curves(on, name):
    for draw in draws(on, name):
        classes = draw.classes(2)
        y_true, weights = both_classes(draw, classes)
        options = {} if name.startswith("confusion") else {"drop_intermediate": draw.one_of(True, False)}
        pos_label = draw.one_of(None, *classes.tolist())
        draw.compared += check(on, name, y_true, draw.scores(), pos_label=pos_label, sample_weight=weights, **options)


def test_roc_curve_of_one_class_or_many(on):
    for draw in draws(on, "roc"):
        y_true = draw.labels(np.arange(draw.one_of(1, 2, 4)))
        draw.compared += check(
            on, "roc_curve", y_true, draw.scores(), pos_label=draw.one_of(None, 0, 1), sample_weight=draw.weights()
        )


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
def test_areas(on, name):
    for draw in draws(on, name):
        options = {"average": draw.one_of("macro", "weighted", "micro", None)}
        kind, k = draw.one_of("binary", "multiclass", "multilabel"), draw.one_of(3, 4)
        classes = draw.classes(2 if kind == "binary" else k)
        y_true, weights = both_classes(draw, classes)
        y_score = draw.scores() if kind == "binary" else draw.distribution(k)
        if kind == "multilabel":
            y_true = y_true[:, None] == classes
            options["average"] = draw.one_of(options["average"], "samples")
        if name == "average_precision_score":
            options["pos_label"] = draw.one_of(*classes.tolist()) if kind == "binary" else 1
        else:
            options |= {"max_fpr": draw.one_of(None, None, 0.3, 1), "multi_class": draw.one_of("raise", "ovr", "ovo")}
            weights = None if options["multi_class"] == "ovo" else weights
        draw.compared += check(on, name, y_true, y_score, sample_weight=weights, **options)


@pytest.mark.parametrize("name", ["log_loss", "brier_score_loss", "d2_log_loss_score", "d2_brier_score"])
def test_probabilities(on, name):
    for draw in draws(on, name):
        k = draw.one_of(None, None, 2, 4)
        classes = draw.classes(k or 2)
        y_true, weights = both_classes(draw, classes)
        options = {"labels": draw.one_of(None, classes.tolist())} if k or "log" in name else {}
        if name == "log_loss":
            options["normalize"] = draw.one_of(True, False)
        if "brier" in name and not k:
            options["pos_label"] = draw.one_of(None, *classes.tolist())
        if name == "brier_score_loss":
            options["scale_by_half"] = draw.one_of("auto", True, False)
        if k == 4 and draw.one_of(True, False):
            y_true, options = (y_true[:, None] == classes).astype(int), {}
        y_proba = draw.distribution(k) if k else draw.probabilities()
        draw.compared += check(on, name, y_true, y_proba, sample_weight=weights, **options)


@pytest.mark.parametrize("name", ["hinge_loss", "top_k_accuracy_score"])
def test_margins(on, name):
    for draw in draws(on, name):
        classes = draw.classes(draw.one_of(2, 4))
        y_true, weights = both_classes(draw, classes)
        y_score = draw.random.normal(size=(draw.n, 4)) if len(classes) > 2 else draw.scores()
        options = {} if name == "hinge_loss" else {"k": draw.one_of(1, 2, 4), "normalize": draw.one_of(True, False)}
        draw.compared += check(
            on, name, y_true, y_score, labels=draw.one_of(None, classes.tolist()), sample_weight=weights, **options
        )


@pytest.mark.parametrize(
    "name", ["label_ranking_average_precision_score", "label_ranking_loss", "coverage_error", "dcg_score", "ndcg_score"]
)
def test_label_ranking(on, name):
    for draw in draws(on, name):
        k, options = draw.one_of(2, 5, 40), {}
        y_true = draw.indicator(k)
        if "dcg" in name:
            y_true, options = y_true * draw.random.integers(1, 4, y_true.shape), {"k": draw.one_of(None, 1, 3)}
            options |= {"log_base": draw.one_of(2, 10)} if name == "dcg_score" else {}
        draw.compared += check(on, name, y_true, draw.scores(k), sample_weight=draw.weights(), **options)


@pytest.mark.parametrize(
    "name", [name for name in SHARED if "_regression" in getattr(sklearn.metrics, name).__module__]
)
def test_regression(on, name):
    accepted = inspect.signature(getattr(metrics, name)).parameters
    positive = any(word in name for word in ("log", "deviance", "tweedie"))
    for draw in draws(on, name):
        columns = draw.one_of((), (), (1,), *[(3,)] * ("multioutput" in accepted))
        y_true, y_pred = (
            draw.random.normal(9 if positive else draw.one_of(0, 9), 1, (draw.n, *columns)) for _ in range(2)
        )
        y_true = y_true.astype(draw.one_of(np.float32, np.float64))
        weights, ways = draw.weights(zeros=False), ["uniform_average", "raw_values"]
        ways += ["variance_weighted"] * name.startswith(("r2", "explained")) + [[1, 0, 2.5]] * (columns == (3,))
        options = {
            "sample_weight": weights,
            "multioutput": draw.one_of(*ways),
            "force_finite": True if draw.n == 1 else draw.one_of(True, False),
            "alpha": draw.one_of(0, 0.3, 0.5, 1),
            "power": draw.one_of(-1, 0, 1, 1.5, 2, 3),
        }
        if draw.n == 1 and name.startswith(("d2", "r2", "explained")):  # there, one row skips checks, or is rounded
            y_true, y_pred, options = abs(y_true.ravel()[:1]), abs(y_pred.ravel()[:1]), {}
        draw.compared += check(
            on, name, y_true, y_pred, **{option: value for option, value in options.items() if option in accepted}
        )


@pytest.mark.parametrize(
    ("name", "y_true", "options"),
    [
        ("mean_squared_error", [1.0, 2], {"multioutput": [1, 2]}),
        ("mean_squared_error", [[1.0, 2]], {"multioutput": [1, 2, 3]}),
        ("mean_absolute_error", [[1.0, 2]], {"multioutput": "variance_weighted"}),
        ("max_error", [[1.0, 2]], {}),
        ("mean_poisson_deviance", [[1.0, 2]], {}),
        ("mean_tweedie_deviance", [1.0, 2], {"power": 0.5}),
        ("mean_tweedie_deviance", [-1.0, 2], {"power": 1.5}),
        ("d2_tweedie_score", [0.0, 2], {"power": 2}),
        ("mean_gamma_deviance", [0.0, 2], {}),
        ("root_mean_squared_log_error", [-2.0, 2], {}),
    ],
)
def test_regressions_that_both_refuse(on, name, y_true, options):
    assert check(on, name, np.array(y_true), np.ones_like(y_true), **options) == 0


@pytest.mark.parametrize("name", ["r2_score", "explained_variance_score"])
@pytest.mark.parametrize("force_finite", [True, False])
def test_constant_targets(on, name, force_finite):
    y_true, y_pred = np.array([[2.0, 2, 1], [2, 2, 3]]), np.array([[2.0, 1, 1], [2, 4, 2]])
    with np.errstate(all="ignore"):
        check(on, name, y_true, y_pred, multioutput="raw_values", force_finite=force_finite)
        check(on, name, y_true[:, :2], y_pred[:, :2], multioutput="variance_weighted", force_finite=force_finite)


def test_auc(on):
    for draw in draws(on, "auc"):
        x = draw.scores()
        draw.compared += check(on, "auc", draw.one_of(x, np.sort(x), np.sort(x)[::-1]), draw.scores())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("accuracy_score", {}),
        ("fbeta_score", {"beta": 2, "pos_label": 0, "zero_division": 0}),
        ("jaccard_score", {"average": None, "zero_division": 0}),
        ("matthews_corrcoef", {}),
        ("cohen_kappa_score", {"weights": "linear"}),
        ("confusion_matrix", {"normalize": "true"}),
        ("precision_recall_fscore_support", {"zero_division": 0}),
    ],
)
def test_metric_at_thresholds(on, name, options):
    for draw in (Draw(name, seed) for seed in range(3)):
        draw.n = 25
        (y_true, weights), y_score = both_classes(draw, np.arange(2)), draw.scores().astype(float)
        arguments = {"metric_params": options}
        expected = sklearn.metrics.metric_at_thresholds(
            y_true, y_score, getattr(sklearn.metrics, name), sample_weight=weights, **arguments
        )
        found = metrics.metric_at_thresholds(
            on(y_true), on(y_score), getattr(metrics, name), sample_weight=on(weights), **arguments
        )
        assert_same(on, found, expected)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_curve(on, strategy):
    for draw in draws(on, strategy):
        y_true, y_score = draw.labels(np.arange(2)), draw.probabilities().astype(float)
        options = {"n_bins": draw.one_of(1, 4, 10 if strategy == "uniform" else 8), "strategy": strategy}
        expected = sklearn.calibration.calibration_curve(y_true, y_score, **options)
        draw.compared += assert_same(on, metrics.calibration_curve(on(y_true), on(y_score), **options), expected)
