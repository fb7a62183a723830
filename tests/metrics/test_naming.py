import pickle

import numpy as np
import pytest
import sklearn.metrics
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV, cross_validate
from sklearn.neighbors import KNeighborsClassifier

import gpueval


@pytest.mark.parametrize(
    ("name", "table_name", "options"),
    [
        ("f1_macro", "f1", {"average": "macro"}),
        ("iou_per_class", "jaccard", {"average": None}),
        ("top5_accuracy", "top_k_accuracy", {"k": 5}),
        ("roc_auc_ovo_weighted", "roc_auc", {"multi_class": "ovo", "average": "weighted"}),
        ("rmse", "root_mean_squared_error", {}),
    ],
)
def test_names(name, table_name, options):
    assert (gpueval.metric(name).spec.name, gpueval.metric(name).options) == (table_name, options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("rocauc", {}, "nearest are: roc_auc"),
        ("f1_score", {}, "nearest are: f1"),
        ("mse_macro", {}, "No metric is named"),
        ("fbeta", {}, "needs the option beta"),
        ("f1", {"beta": 2}, "no option 'beta'"),
        ("f1_macro", {"average": "micro"}, "already means"),
    ],
)
def test_bad_names_and_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        gpueval.metric(name, **options)


def fitted(model, classes):
    X, y = make_classification(150, n_informative=5, n_classes=classes, flip_y=0.3, random_state=0)
    return model.fit(X, y), X, y


BOTH = ["accuracy", "f1_macro", "neg_log_loss", "neg_brier_score", "matthews_corrcoef"]


@pytest.mark.parametrize("model", [LogisticRegression(), KNeighborsClassifier()])
@pytest.mark.parametrize(
    ("classes", "name"),
    [(2, name) for name in [*BOTH, "roc_auc", "average_precision", "f1"]]
    + [(3, name) for name in [*BOTH, "roc_auc_ovr", "roc_auc_ovo_weighted"]],
)
def test_scorers_equal_scikit_learns(model, classes, name):
    arguments = fitted(model, classes)
    scorer = pickle.loads(pickle.dumps(gpueval.scorer(name)))
    assert scorer(*arguments) == pytest.approx(sklearn.metrics.get_scorer(name)(*arguments))


@pytest.mark.parametrize("model", [LogisticRegression(), KNeighborsClassifier()])
@pytest.mark.parametrize("positive", ["g", "h"])
def test_a_scorer_takes_the_positive_labels_column(model, positive):
    _, X, y = fitted(model, 2)
    y = np.array(["g", "h"])[y]
    probability = model.fit(X, y).predict_proba(X)[:, "gh".index(positive)]
    found = gpueval.scorer("average_precision", pos_label=positive)(model, X, y)
    assert found == pytest.approx(sklearn.metrics.average_precision_score(y == positive, probability))
    found = gpueval.scorer("log_loss", pos_label=positive)(model, X, y)
    assert found == pytest.approx(-sklearn.metrics.log_loss(y == positive, probability))


@pytest.mark.parametrize("name", ["f1", "recall", "jaccard", "average_precision", "roc_auc", "neg_brier_score"])
def test_scorers_of_the_labels_1_and_2_equal_scikit_learns(name):
    model, X, y = fitted(LogisticRegression(), 2)
    arguments = model.fit(X, y + 1), X, y + 1
    assert gpueval.scorer(name)(*arguments) == pytest.approx(sklearn.metrics.get_scorer(name)(*arguments))
    with pytest.raises(ValueError, match="pos_label"):
        gpueval.scorer("specificity")(*arguments)


def test_a_multilabel_scorer():
    X, y = make_multilabel_classification(80, random_state=0)
    arguments = KNeighborsClassifier().fit(X, y), X, y
    assert gpueval.scorer("roc_auc")(*arguments) == pytest.approx(sklearn.metrics.get_scorer("roc_auc")(*arguments))
    probabilities = np.stack(arguments[0].predict_proba(X), axis=1)[..., 1]
    assert gpueval.scorer("log_loss")(*arguments) == pytest.approx(
        -sklearn.metrics.log_loss(y.ravel(), probabilities.ravel())
    )


def test_a_search_minimises_a_loss():
    _, X, y = fitted(Ridge(), 2)
    absolute = gpueval.mean_metric(lambda xp, y_true, y_pred: xp.abs(y_true - y_pred), greater_is_better=False)
    searches = [
        GridSearchCV(Ridge(), {"alpha": [1, 1e6]}, scoring=scoring).fit(X, y, sample_weight=y + 1.0)
        for scoring in (gpueval.scorer("mae"), gpueval.scorer(absolute), "neg_mean_absolute_error")
    ]
    assert [search.best_score_ for search in searches] == pytest.approx([searches[2].best_score_] * 3)


def test_routed_weights_reach_a_scorer():
    _, X, y = fitted(Ridge(), 2)
    with sklearn.config_context(enable_metadata_routing=True):
        theirs = sklearn.metrics.get_scorer("r2").set_score_request(sample_weight=True)
        model, scoring = Ridge().set_fit_request(sample_weight=False), {"ours": gpueval.scorer("r2"), "theirs": theirs}
        scores = cross_validate(model, X, y, scoring=scoring, params={"sample_weight": y + 1.0})
    assert scores["test_ours"] == pytest.approx(scores["test_theirs"])


def test_what_cannot_score():
    for name in ("confusion_matrix", "f1_per_class", "neg_accuracy"):
        with pytest.raises(ValueError, match=r"cannot score|not a loss"):
            gpueval.scorer(name)
    with pytest.raises(ValueError, match="needs groups"):
        gpueval.scorer("group_auc")


def test_a_class_that_the_estimator_never_saw_has_probability_zero():
    y, model = np.array([0, 1, 0, 1, 0, 2]), DummyClassifier()
    scores = gpueval.model_selection.cross_val_score(model, y[:, None], y, scoring="neg_log_loss", cv=KFold(3))
    assert scores[-1] == pytest.approx((np.log(0.5) + np.log(2.0**-52)) / 2)


def test_a_multiclass_gini_scorer():
    arguments = fitted(LogisticRegression(), 3)
    expected = 2 * sklearn.metrics.get_scorer("roc_auc_ovr")(*arguments) - 1
    assert gpueval.scorer("gini_macro")(*arguments) == pytest.approx(expected)


@pytest.mark.parametrize("positive", ["g", "h"])
def test_a_scorer_tunes_a_threshold(positive):
    _, X, y = fitted(LogisticRegression(), 2)
    y, theirs = np.array(["g", "h"])[y], sklearn.metrics.make_scorer(sklearn.metrics.f1_score, pos_label=positive)
    ours, theirs = (
        TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring, thresholds=9, cv=2).fit(X, y)
        for scoring in (gpueval.scorer("f1", pos_label=positive), theirs)
    )
    assert (ours.best_threshold_, ours.best_score_) == pytest.approx((theirs.best_threshold_, theirs.best_score_))
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()
