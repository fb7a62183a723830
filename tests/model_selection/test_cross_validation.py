import math
import subprocess
import sys
from collections import Counter
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import sklearn
from sklearn import model_selection as sk
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import gpueval
from gpueval import model_selection as ms
from tests.placements import every_library

RNG = np.random.default_rng(0)
Y = np.sort(RNG.integers(0, 3, 60))
X = RNG.normal(size=(60, 3)) + Y[:, None]
TARGET, WEIGHTS, GROUPS = X.sum(axis=1) + RNG.normal(size=60), RNG.random(60), RNG.integers(0, 9, 60)
NAMES = np.array(["ant", "bee", "cat"])[Y]


class Column:
    """Predicts a column of X, in any library."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.fitted_on = (X, y)

    def predict(self, X):
        return X[:, self.column]


class Prior:
    """A classifier that declares nothing."""

    def fit(self, X, y):
        self.shares = np.unique(y, return_counts=True)[1] / len(y)

    def predict_proba(self, X):
        return np.tile(self.shares, (len(X), 1))


def assert_same_scores(*arguments, **options):
    got, expected = (module.cross_validate(*arguments, **options) for module in (ms, sk))
    assert list(got) == list(expected)
    for key in got.keys() - {"fit_time", "score_time"}:
        np.testing.assert_allclose(got[key], expected[key], rtol=1e-9)
    assert (got["fit_time"] > 0).all() and (got["score_time"] > 0).all()


@pytest.mark.parametrize(
    ("estimator", "data", "options"),
    [
        (GaussianNB(), (X, Y), {}),
        (GaussianNB(), (X.tolist(), NAMES.tolist()), {"scoring": ["f1_macro", "neg_log_loss", "roc_auc_ovr"]}),
        (RidgeClassifier(), (X, Y > 0), {"scoring": {"a": "roc_auc", "b": "recall"}, "return_train_score": True}),
        (Ridge(), (scipy.sparse.coo_array(X), TARGET), {"scoring": "neg_mean_absolute_error", "cv": 3}),
        (Ridge(), (X, Y), {"params": {"sample_weight": WEIGHTS.tolist()}}),
        (
            Ridge(),
            (X, np.c_[TARGET, Y]),
            {"scoring": make_scorer(mean_squared_error), "cv": sk.ShuffleSplit(3, random_state=0)},
        ),
        (Ridge(), (X, TARGET), {"scoring": lambda model, X, y: {"c": model.coef_[0], "n": len(y)}}),
        (Ridge(), (X, TARGET), {"cv": sk.GroupKFold(3), "groups": GROUPS}),
        (Ridge(), (X, TARGET), {"cv": [(Y > 0, Y == 0), ([1, 2, 30, -1], [4, 5, 6])]}),
        (SVC(kernel="precomputed"), (X @ X.T, Y), {"return_train_score": True}),
        (KMeans(2, random_state=0), (X,), {"cv": 2}),
        (DecisionTreeClassifier(random_state=0), (X, np.c_[Y > 0, TARGET > 3]), {"scoring": "f1_micro"}),
        (make_pipeline(StandardScaler(), GaussianNB()), (pd.DataFrame(X, index=GROUPS), pd.Series(NAMES)), {}),
    ],
)
def test_scores_are_scikit_learns(estimator, data, options):
    assert_same_scores(estimator, *data, **options)


@every_library
def test_the_data_stays_in_its_library(place, monkeypatch):
    on = place(monkeypatch)
    x, y = X.astype("float32"), TARGET.astype("float32")
    cv, model = ms.KFold(3, shuffle=True, random_state=0), Column()
    result = ms.cross_validate(model, on(x), on(y), cv=cv, scoring="mae", return_estimator=True, return_indices=True)
    errors = abs(x[:, 0].astype(float) - y)
    np.testing.assert_allclose(result["test_score"], [-errors[test].mean() for _, test in cv.split(x)], rtol=1e-9)
    for fitted, train in zip(result["estimator"], result["indices"]["train"], strict=True):
        assert [type(part) for part in fitted.fitted_on] == [type(on(x))] * 2
        np.testing.assert_array_equal(on.host(fitted.fitted_on[1]), y[on.host(train)])
    assert not hasattr(model, "fitted_on")
    for each in cv, list(cv.split(x)):
        predictions = ms.cross_val_predict(model, on(x), y, cv=each)
        assert type(predictions) is type(on(x))
        np.testing.assert_array_equal(on.host(predictions), x[:, 0])


def test_metrics_share_one_prediction_for_each_method():
    class Counting(GaussianNB):
        calls: ClassVar = Counter()

        def predict(self, X):
            self.calls["predict"] += 1
            return super().predict(X)

        def predict_proba(self, X):
            self.calls["predict_proba"] += 1
            return super().predict_proba(X)

    scoring = ["accuracy", "f1", gpueval.metric("fbeta", beta=2), "roc_auc", "log_loss", gpueval.scorer("gini")]
    result = ms.cross_validate(Counting(), X, Y > 0, scoring=scoring, cv=4)
    assert Counting.calls == {"predict": 4, "predict_proba": 4}
    np.testing.assert_allclose(result["test_gini"], 2 * result["test_roc_auc"] - 1)
    assert "test_fbeta" in result


def test_undeclared_classes_are_those_of_the_training_set():
    def scores(y, scoring, test):
        return ms.cross_val_score(Prior(), X, y, cv=[(range(60), test)], scoring=scoring, error_score="raise").tolist()

    assert scores(Y > 0, "gini", [0, 59]) == [0]
    assert scores(NAMES, "log_loss", [58, 59]) == pytest.approx([math.log((Y == 2).mean())])


def test_what_was_learnt_before_does_not_leak_in():
    class Remembering(Column):
        seen = 0

        def get_params(self, deep):
            return {"column": self.column}

        def fit(self, X, y):
            self.seen += len(X)

    model = Remembering(2)
    model.fit(X, Y)
    fitted = ms.cross_validate(model, X, Y, scoring="mse", return_estimator=True)["estimator"]
    assert [(each.seen, each.column) for each in fitted] == [(48, 2)] * 5
    assert_same_scores(LogisticRegression(warm_start=True, tol=0.1).fit(X, Y), X, Y)


def test_a_number_of_folds_stratifies_classifiers_and_keeps_groups_whole():
    def tests(estimator, y, **options):
        found = ms.cross_validate(estimator, X, y, cv=3, scoring=lambda *_: 0, return_indices=True, **options)
        return [test.tolist() for test in found["indices"]["test"]]

    for estimator, y, groups, kind in [
        (Prior(), Y, None, ms.StratifiedKFold),
        (Prior(), TARGET, None, ms.KFold),
        (Column(), Y, None, ms.KFold),
        (Prior(), Y, GROUPS, ms.StratifiedGroupKFold),
        (Ridge(), Y, GROUPS, ms.GroupKFold),
    ]:
        assert tests(estimator, y, groups=groups) == [test.tolist() for _, test in kind(3).split(X, y, groups)]


class Fragile(Column):
    def fit(self, X, y):
        if y[0] == self.column:
            raise RuntimeError("no good")


def test_failures():
    y = np.arange(60)
    with pytest.warns(UserWarning, match="(?s)4 of 5 splits failed.*no good"):
        scores = ms.cross_val_score(Fragile(), X, y, scoring="mse", error_score=7)
    assert scores[0] < 0 and scores[1:].tolist() == [7] * 4
    with pytest.warns(UserWarning, match="(?s)5 of 5 splits failed.*predict_proba"):
        result = ms.cross_validate(Column(), X, y, scoring=["mse", "log_loss"])
    assert np.isnan(result["test_log_loss"]).all() and np.isfinite(result["test_mse"]).all()
    with pytest.raises(RuntimeError, match="no good"):
        ms.cross_val_score(Fragile(), X, y, scoring="mse", error_score="raise")
    with pytest.raises(ValueError, match=r"(?s)All 5 splits failed.*no good"):
        ms.cross_val_score(Fragile(), X, y * 0, scoring="mse")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": Ridge}, "not the class"),
        ({"estimator": len}, "fit method"),
        ({"estimator": Column()}, "no score method"),
        ({"y": Y[1:]}, "X has 60 rows, but y has 59"),
        ({"scoring": "acuracy"}, "accuracy"),
        ({"scoring": gpueval.metrics.r2_score}, "not the function"),
        ({"scoring": []}, "at least one"),
        ({"scoring": ["r2", "r2"]}, "its own name"),
        ({"scoring": lambda *_: [1, 2]}, "one number"),
        ({"cv": "five"}, "cv must be"),
        ({"cv": iter([])}, "no splits"),
        ({"cv": [([0, 1], [60])]}, "test set of cv contains row 60"),
        ({"error_score": "nan"}, "error_score"),
        ({"params": [1]}, "params must be"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        ms.cross_validate(**{"estimator": Ridge(), "X": X, "y": Y} | options)


def test_metadata_routing_reaches_the_splitter_the_fit_and_the_score():
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight="fitting").set_score_request(sample_weight="scoring")
        params = {"fitting": WEIGHTS, "scoring": 1 - WEIGHTS, "groups": GROUPS}
        assert_same_scores(model, X, TARGET, cv=ms.GroupKFold(3), params=params, return_train_score=True)


def test_jobs_keep_their_order_and_scikit_learns_settings():
    model = make_pipeline(StandardScaler(), FunctionTransformer(lambda frame: frame[["b"]]), Ridge())
    with sklearn.config_context(transform_output="pandas"):
        assert_same_scores(model, pd.DataFrame(X, columns=[*"abc"]), TARGET, scoring=["r2"], n_jobs=2)


@pytest.mark.parametrize("function", [ms.cross_val_score, ms.cross_val_predict])
def test_the_progress_bar(function, capsys):
    function(Ridge(), X, TARGET)
    assert capsys.readouterr() == ("", "")
    function(Ridge(), X, TARGET, cv=ms.LeaveOneGroupOut(), groups=np.arange(60) % 9, progress=True)
    assert "9/9" in capsys.readouterr().err


def test_scikit_learn_is_not_needed():
    script = """
import sys
from gpueval.model_selection import cross_val_score
assert not {"scipy", "tqdm", "joblib"} & set(sys.modules)
class Zero:
    def fit(self, X, y): ...
    def predict(self, X): return [0] * len(X)
assert cross_val_score(Zero(), [1, 2, 3, 4], [0, 0, 0, 1], cv=2, scoring="accuracy", n_jobs=2).tolist() == [1, 0.5]
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.filterwarnings("ignore:Number of classes", "ignore:These classes")
@pytest.mark.parametrize(
    ("estimator", "data", "method", "cv"),
    [
        (GaussianNB(), (X, NAMES), "predict", None),
        (GaussianNB(), (X, NAMES), "predict_proba", None),
        (GaussianNB(), (X, NAMES), "predict_proba", ms.PredefinedSplit(Y)),
        (GaussianNB(), (X, Y), "predict_log_proba", ms.PredefinedSplit(Y)),
        (RidgeClassifier(), (X, Y > 0), "decision_function", None),
        (RidgeClassifier(), (X, np.c_[Y > 0, TARGET > 3] * 1), "decision_function", None),
        (DecisionTreeClassifier(random_state=0), (X, np.c_[Y, Y]), "predict_proba", ms.PredefinedSplit(Y)),
        (Ridge(), (pd.DataFrame(X), np.c_[TARGET, Y]), "predict", ms.KFold(shuffle=True, random_state=0)),
        (SVC(kernel="precomputed"), (X @ X.T, Y), "predict", None),
    ],
)
def test_predictions_are_scikit_learns(estimator, data, method, cv):
    got, expected = (module.cross_val_predict(estimator, *data, method=method, cv=cv) for module in (ms, sk))
    assert type(got) is type(expected)
    np.testing.assert_array_equal(got, expected)


def test_sparse_predictions():
    cv = ms.KFold(shuffle=True, random_state=0)
    got = ms.cross_val_predict(OneHotEncoder(), Y[:, None], method="transform", cv=cv)
    np.testing.assert_array_equal(got.toarray(), np.eye(3)[Y])


def test_columns_follow_the_classes_of_all_of_y(on):
    class Backwards(Prior):
        def fit(self, X, y):
            super().fit(X, y)
            self.classes_ = sorted(set(y), reverse=True)

        def predict_proba(self, X):
            return on(super().predict_proba(X)[:, ::-1])

    for model in Prior(), Backwards():
        with pytest.warns(UserWarning, match="no row in some training sets: 'b'"):
            got = ms.cross_val_predict(
                model, range(5), list("abcac"), cv=ms.PredefinedSplit([0, 0, 1, 1, 0]), method="predict_proba"
            )
        np.testing.assert_allclose(on.host(got)[1:3], [[0.5, 0, 0.5], [1 / 3] * 3])


def test_impossible_predictions():
    for cv in ms.ShuffleSplit(), ms.TimeSeriesSplit(), [(range(30), range(30, 60))] * 2:
        with pytest.raises(ValueError, match="every row exactly once"):
            ms.cross_val_predict(Ridge(), X, Y, cv=cv)
    with pytest.raises(ValueError, match="method must name"):
        ms.cross_val_predict(Ridge(), X, Y, method="predict_proba")
    with pytest.raises(ValueError, match="2 of the 3 classes"):
        ms.cross_val_predict(RidgeClassifier(), X, Y, method="decision_function", cv=ms.PredefinedSplit(Y))


@pytest.mark.parametrize(
    ("cv", "ratio", "splits"),
    [
        (ms.RepeatedKFold(random_state=0), 1 / 4, 5),
        (ms.ShuffleSplit(7, train_size=20, test_size=9, random_state=0), 9 / 20, len(X) / 9),
    ],
)
@pytest.mark.parametrize("method", ["auto", "nadeau-bengio"])
def test_the_corrected_t_test(on, cv, ratio, splits, method):
    errors = abs(X - TARGET[:, None])
    gains = np.array([(errors[test, 1] - errors[test, 0]).mean() for _, test in cv.split(X)])
    error = math.sqrt((1 / (splits if method == "auto" else len(gains)) + ratio) * gains.var(ddof=1))
    t = scipy.stats.t(len(gains) - 1, gains.mean(), error)
    duel = partial(ms.compare_estimators, Column(0), Column(1), on(X), on(TARGET), cv=cv, scoring="mae", method=method)
    result, greater = duel(level=0.9), duel(alternative="greater")
    assert (greater.low, greater.high, greater.p_value) == pytest.approx((t.ppf(0.05), math.inf, t.cdf(0)))
    expected = gains.mean(), *t.interval(0.9), gains.mean() / error, 2 * min(t.cdf(0), t.sf(0))
    np.testing.assert_allclose(result[:5], expected, rtol=1e-9)
    assert result.method == "nadeau-bengio"


def test_identical_models_tie_even_on_unseeded_or_one_shot_splits():
    for cv in ms.KFold(shuffle=True), ms.ShuffleSplit().split(X):
        assert ms.compare_estimators(Ridge(), Ridge(), X, TARGET, cv=cv, scoring="r2")[:5] == (0, 0, 0, 0, 1)


def test_a_constant_difference_is_certain():
    result = ms.compare_estimators(Column(0), Column(1), X, Y, cv=3, scoring=lambda model, X, y: model.column / 10)
    assert result[:5] == (-0.1, -0.1, -0.1, -math.inf, 0)


def test_impossible_comparisons():
    for options, message in [
        ({"cv": ms.ShuffleSplit(1)}, "at least 2 splits"),
        ({"scoring": None}, "scoring must be given"),
        ({"scoring": ["r2", "mse"]}, "single metric"),
        ({"level": 1}, "level"),
    ]:
        with pytest.raises(ValueError, match=message):
            ms.compare_estimators(Ridge(), Ridge(), X, Y, **{"cv": 3, "scoring": "r2"} | options)


def test_magic_end_to_end(reference_data):
    frame = pd.read_csv(reference_data / "magic04.csv")
    features, y, model = frame.drop(columns="class"), frame["class"], LinearDiscriminantAnalysis()
    cv = ms.StratifiedKFold(10, shuffle=True, random_state=0)
    assert {tuple(y[test].value_counts()) for _, test in cv.split(features, y)} <= {(1233, 669), (1234, 668)}
    assert_same_scores(model, features, y, cv=cv, scoring=["accuracy", "roc_auc"])
