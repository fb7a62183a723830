import inspect
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn import model_selection as sk
from sklearn.linear_model import RidgeClassifier

from gpueval import model_selection as ms
from tests.placements import every_library

pytestmark = pytest.mark.filterwarnings("ignore:These classes", "ignore:The least populated")

UNSHUFFLED = [
    ("KFold", {"n_splits": 4}),
    ("StratifiedKFold", {"n_splits": 3}),
    ("GroupKFold", {"n_splits": 3}),
    ("StratifiedGroupKFold", {"n_splits": 3}),
    ("LeaveOneOut", {}),
    ("LeavePOut", {"p": 2}),
    ("LeaveOneGroupOut", {}),
    ("LeavePGroupsOut", {"n_groups": 2}),
    ("TimeSeriesSplit", {"n_splits": 3}),
    ("TimeSeriesSplit", {"n_splits": 2, "max_train_size": 4, "test_size": 3, "gap": 2}),
    ("TimeSeriesSplit", {"n_splits": 4, "max_train_size": 7}),
    ("PredefinedSplit", {}),
]
SHUFFLED_FOLDS = ["KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold"]
RANDOM = [
    *((name, {"n_splits": 3, "shuffle": True, "random_state": 0}) for name in SHUFFLED_FOLDS),
    *((f"Repeated{name}", {"n_splits": 3, "n_repeats": 2, "random_state": 0}) for name in SHUFFLED_FOLDS[:2]),
    *(
        (f"{kind}ShuffleSplit", {"n_splits": 3, "test_size": 0.3, "random_state": 0})
        for kind in ("", "Stratified", "Group")
    ),
]
NAMES = sorted({name for name, _ in UNSHUFFLED + RANDOM})


def problem(seed, n, n_classes=3, n_groups=6):
    rng = np.random.default_rng(seed)
    y, groups = (rng.random(n) ** 2 * n_classes).astype(int), rng.integers(0, n_groups, n)
    groups[:n_groups] = range(n_groups)
    return rng.normal(size=(n, 2)), rng.permutation(n_classes)[y] * 3 - 2, groups * 10


def make(module, name, options, n):
    return getattr(module, name)(**({"test_fold": np.arange(n) % 4 * 3 - 1} if name == "PredefinedSplit" else options))


def splits(cv, X, y, groups, host=np.asarray):
    groups = groups if "Group" in type(cv).__name__ else None
    found = [(host(train).tolist(), host(test).tolist()) for train, test in cv.split(X, y, groups)]
    assert len(found) == cv.get_n_splits(X, y, groups)
    return found


@pytest.mark.parametrize("name", [*NAMES, "train_test_split", "cross_validate", "cross_val_score", "cross_val_predict"])
def test_signatures_are_scikit_learns(name):
    def described(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, repr(p.default)) for p in found if p.name != "progress"]

    assert len(NAMES) == 15
    assert described(ms) == described(sk)


@pytest.mark.parametrize(("name", "options"), UNSHUFFLED)
def test_unshuffled_splits_are_scikit_learns(on, name, options):
    for n in (13, 18) if name == "LeavePOut" else (13, 40, 131):
        data = problem(n, n)
        got = splits(make(ms, name, options, n), *map(on, data), on.host)
        assert got == splits(make(sk, name, options, n), *data)


@pytest.mark.parametrize("name", SHUFFLED_FOLDS[1:])
def test_ties_fall_as_in_scikit_learn(name):
    for seed in range(60):
        k, n_classes = [2, 3, 5, 9, 12][seed % 5], [1, 2, 3, 10][seed % 4]
        data = problem(seed, 70, n_classes, n_groups=k + seed % 13)
        expected, got = (splits(getattr(module, name)(k), *data) for module in (sk, ms))
        assert all(test for _, test in got)
        assert got == expected or not all(test for _, test in expected)


def test_no_fold_is_left_empty(on):
    table = np.array([[0, 3, 2], [0, 0, 5], [2, 0, 2], [0, 0, 5], [3, 6, 0]])
    groups, y = np.divmod(np.repeat(np.arange(15), table.ravel()), 3)
    found = splits(ms.StratifiedGroupKFold(5), on(y), on(y), on(groups), on.host)
    assert sorted(np.unique(groups[test]).tolist() for _, test in found) == [[0], [1], [2], [3], [4]]


@pytest.mark.parametrize(("name", "options"), RANDOM)
def test_random_splits_keep_their_promises(on, name, options):
    for n in 17, 150:
        X, y, groups = problem(n, n, n_classes=11 if n > 100 else 2)
        found = splits(make(ms, name, options, n), on(X), on(y), on(groups), on.host)
        for train, test in found:
            assert train and test and sorted(train + test) == list(range(n))
            assert "Group" not in name or not set(groups[train]) & set(groups[test])
            if "Stratified" in name and "Group" not in name:
                share = 1 / 3 if "KFold" in name else len(test) / n
                assert all(abs((y[test] == c).sum() - (y == c).sum() * share) < 1 for c in set(y))
        if "KFold" in name:
            assert sorted(row for _, test in found[-3:] for row in test) == list(range(n))
            assert "Group" in name or np.ptp([len(test) for _, test in found]) <= 1
        assert found == splits(make(ms, name, options, n), X, y, groups)


@pytest.mark.parametrize(("name", "options"), [UNSHUFFLED[i] for i in (0, 1, 2, 4, 6, 8, 11)])
def test_splits_that_take_several_threads(name, options):
    X, y, groups = problem(0, 1_200_000, n_groups=15)
    groups = groups if "Group" in name else None
    got, expected = (next(make(module, name, options, len(y)).split(X, y, groups)) for module in (ms, sk))
    assert all(map(np.array_equal, got, expected))


@pytest.mark.parametrize("k", [128, 129, 300])
def test_more_folds_than_a_byte_holds(k):
    y = np.arange(600) % 2
    for cv in (
        ms.KFold(k, shuffle=True),
        ms.StratifiedKFold(k),
        ms.GroupKFold(k),
        ms.PredefinedSplit(np.arange(600) % k),
    ):
        tests = [test for _, test in splits(cv, y, y, np.arange(600))]
        assert len(tests) == k and all(tests) and sorted(np.concatenate(tests)) == list(range(600))


@every_library
@pytest.mark.parametrize(("name", "options"), UNSHUFFLED[:-3] + UNSHUFFLED[-1:] + RANDOM[4:])
def test_indices_come_back_beside_x(place, monkeypatch, name, options):
    on, (X, y, groups) = place(monkeypatch), problem(0, 20)
    cv, grouped = make(ms, name, options, 20), "Group" in name
    beside = on.backend.hand_back(np.arange(3))
    for rows in next(cv.split(on(X, "float32"), y.astype(str), groups.tolist() if grouped else None)):
        assert (type(rows), rows.dtype) == (type(beside), beside.dtype)
    assert type(next(cv.split(X, on(y), on(groups) if grouped else None))[0]) is np.ndarray


@pytest.mark.parametrize(("name", "options"), UNSHUFFLED[:4] + RANDOM)
def test_data_as_users_hold_it(name, options):
    pl = pytest.importorskip("polars")
    X, y, groups = problem(0, 30)
    cv, text = make(ms, name, options, 30), np.char.add("c", (y + 2).astype(str))
    expected = splits(cv, X, y, groups)
    for data in (
        (X.tolist(), text.tolist(), groups.tolist()),
        (pd.DataFrame(X, index=range(30, 0, -1)), pd.Series(text, dtype="category"), pd.Series(groups.astype(str))),
        (pl.DataFrame(X), pl.Series(text), pl.Series(groups)),
        (scipy.sparse.coo_array(X), y.astype("float32")[:, None], groups / 7),
    ):
        assert splits(pickle.loads(pickle.dumps(cv)), *data) == expected


def test_splits_are_made_one_at_a_time():
    X = np.zeros(100_000)
    for cv in ms.LeavePOut(3), ms.ShuffleSplit(10**9), ms.RepeatedKFold(n_repeats=10**9), ms.KFold(10**5):
        next(cv.split(X))
        tracemalloc.start()
        next(cv.split(X))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * X.nbytes


def test_a_class_too_small_for_every_fold_is_named(on):
    y = ["a"] * 18 + ["b"] * 2
    with pytest.warns(UserWarning, match="no row in some test folds: 'b'"):
        next(ms.StratifiedKFold(3).split(on(range(20)), y))
    with pytest.warns(UserWarning, match="no row in some test folds: 'b'"):
        next(ms.StratifiedGroupKFold(2).split(on(range(20)), y, np.arange(20) // 2))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        next(ms.StratifiedKFold(2).split(on(range(20)), y))


def test_ignored_groups_are_pointed_out():
    with pytest.warns(UserWarning, match="KFold ignores groups"):
        ms.KFold().split(range(9), groups=range(9))


@pytest.mark.parametrize(
    "sizes",
    [{}, {"test_size": 0.33}, {"train_size": 0.33}, {"test_size": 4, "train_size": 0.5}, {"train_size": 3}],
)
def test_unshuffled_train_test_split_is_scikit_learns(on, sizes):
    parts = ms.train_test_split(on(range(23)), shuffle=False, **sizes)
    assert [on.host(part).tolist() for part in parts] == sk.train_test_split(range(23), shuffle=False, **sizes)


def test_fractions_that_add_up_to_one_are_not_refused():
    assert list(map(len, ms.train_test_split(range(100), train_size=0.93, test_size=0.07))) == [93, 7]


SIX, PAIRS = list(range(6)), [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ms.KFold(1), "n_splits must be"),
        (lambda: ms.KFold(2.0), "n_splits must be"),
        (lambda: ms.KFold(shuffle="yes"), "shuffle must be"),
        (lambda: ms.KFold(random_state=0), "without shuffle"),
        (lambda: ms.KFold(7).split(SIX), "at least 7 rows, but there are 6"),
        (lambda: ms.KFold(2).split([]), "there are 0"),
        (lambda: ms.KFold(2).split(None), "X must be given"),
        (lambda: ms.KFold(2).split("text"), "X must be an array"),
        (lambda: ms.KFold(2).split(SIX, [0, 1]), "X has 6 rows, but y has 2"),
        (lambda: ms.StratifiedKFold(2).split(SIX), "needs y"),
        (lambda: ms.StratifiedKFold(3).split(SIX, PAIRS), "largest class"),
        (lambda: ms.StratifiedKFold(2).split(SIX, np.linspace(0, 1, 6)), "not a class label"),
        (lambda: ms.StratifiedKFold(2).split(SIX, [*"aabb", None, "a"]), "y contains NaN or a missing"),
        (lambda: ms.StratifiedKFold(2).split(SIX, np.ones((6, 2))), "one value per row"),
        (lambda: ms.GroupKFold(2).split(SIX), "needs groups"),
        (lambda: ms.GroupKFold(4).split(SIX, groups=PAIRS), "at least 4 groups"),
        (lambda: ms.GroupKFold(2).split(SIX, groups=[0, 1, 2, 3, 4, np.nan]), "groups contains NaN"),
        (lambda: ms.StratifiedGroupKFold(4).split(SIX, [0] * 6, PAIRS), "at least 4 groups"),
        (lambda: ms.StratifiedGroupKFold(2).split(None, np.arange(40_000) // 2, np.arange(40_000)), "limit"),
        (lambda: ms.LeaveOneOut().split([1]), "at least 2 rows"),
        (lambda: ms.LeavePOut(0), "p must be"),
        (lambda: ms.LeavePGroupsOut(3).split(SIX, groups=PAIRS), "at least 4 groups"),
        (lambda: ms.LeaveOneGroupOut().get_n_splits(), "needs groups"),
        (lambda: ms.TimeSeriesSplit(6).split(SIX), "leave none"),
        (lambda: ms.TimeSeriesSplit(2, gap=2).split(SIX), "leave none"),
        (lambda: ms.TimeSeriesSplit(gap=-1), "gap must be"),
        (lambda: ms.PredefinedSplit([0, 0]), "one side"),
        (lambda: ms.PredefinedSplit([0, 0.5]), "test_fold contains 0.5"),
        (lambda: ms.PredefinedSplit([0, 1]).split(SIX), "test_fold has 2 rows, but X has 6"),
        (lambda: ms.RepeatedKFold(n_repeats=0), "n_repeats must be"),
        (lambda: ms.ShuffleSplit(test_size=6).split(SIX), "training set empty"),
        (lambda: ms.ShuffleSplit(train_size=6).split(SIX), "test set empty"),
        (lambda: ms.ShuffleSplit(test_size=1.0).split(SIX), "test_size must be"),
        (lambda: ms.ShuffleSplit(test_size=0.6, train_size=0.6).split(SIX), "more than 1"),
        (lambda: ms.GroupShuffleSplit(test_size=2, train_size=2).split(SIX, groups=PAIRS), "4 groups, but there are 3"),
        (lambda: ms.train_test_split(), "at least one array"),
        (lambda: ms.train_test_split(SIX, stratify=[0, 1]), "stratify has 2"),
        (lambda: ms.train_test_split(SIX, stratify=PAIRS, shuffle=False), "needs shuffle"),
    ],
)
def test_impossible_requests(call, message):
    with pytest.raises(ValueError, match=message):
        list(call())


def test_repr():
    assert repr(ms.RepeatedKFold(n_splits=3)) == "RepeatedKFold(n_splits=3, n_repeats=10, random_state=None)"
    assert repr(ms.LeaveOneOut()) == "LeaveOneOut()"


def search(cv, **options):
    return sk.GridSearchCV(RidgeClassifier(), {"alpha": [1, 30]}, cv=cv, error_score="raise", **options)


@pytest.mark.parametrize(
    ("name", "options"), [each for each in UNSHUFFLED[:-3] + UNSHUFFLED[-1:] + RANDOM[4:] if "LeaveP" not in each[0]]
)
def test_inside_grid_search(name, options):
    X, y, groups = problem(1, 16, n_classes=2, n_groups=4)
    cv, params = make(ms, name, options, 16), {"groups": groups} if "Group" in name else {}
    expected = search([tuple(map(np.array, split)) for split in splits(cv, X, y, groups)]).fit(X, y)
    got = search(cv).fit(pd.DataFrame(X), pd.Series(y), **params)
    np.testing.assert_array_equal(got.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


def test_groups_are_routed_inside_a_parallel_nested_search():
    X, y, groups = problem(1, 60, n_classes=2, n_groups=9)

    def scores(module, name):
        inner, outer = (module.GroupKFold(3).set_split_request(groups=name) for _ in range(2))
        return sk.cross_val_score(search(inner), X, y, cv=outer, params={name: groups}, n_jobs=2, error_score="raise")

    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_array_equal(scores(ms, "site"), scores(sk, "site"))
        got, expected = (search(module.LeavePGroupsOut(8), n_jobs=2).fit(X, y, groups=groups) for module in (ms, sk))
        assert got.best_score_ == expected.best_score_
        with pytest.raises(TypeError, match="not routed"):
            search(ms.KFold()).fit(X, y, groups=groups)
