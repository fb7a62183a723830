"""Splitters, samplers and cross-validation, against scikit-learn."""

from collections import deque
from functools import partial
from itertools import islice

import numpy as np

from bench.case import Case
from gpueval import model_selection as ours

SHUFFLED = {"shuffle": True, "random_state": 0}

# name: (class, options, whether it takes groups)
SPLITTERS = {
    "KFold": ("KFold", {"n_splits": 10}, False),
    "KFold, shuffled": ("KFold", {"n_splits": 10, **SHUFFLED}, False),
    "StratifiedKFold": ("StratifiedKFold", {"n_splits": 10}, False),
    "StratifiedKFold, shuffled": ("StratifiedKFold", {"n_splits": 10, **SHUFFLED}, False),
    "GroupKFold": ("GroupKFold", {"n_splits": 10}, True),
    "GroupKFold, shuffled": ("GroupKFold", {"n_splits": 10, **SHUFFLED}, True),
    "StratifiedGroupKFold": ("StratifiedGroupKFold", {"n_splits": 3}, True),
    "RepeatedKFold": ("RepeatedKFold", {"random_state": 0}, False),
    "RepeatedStratifiedKFold": ("RepeatedStratifiedKFold", {"random_state": 0}, False),
    "ShuffleSplit": ("ShuffleSplit", {"random_state": 0}, False),
    "StratifiedShuffleSplit": ("StratifiedShuffleSplit", {"random_state": 0}, False),
    "GroupShuffleSplit": ("GroupShuffleSplit", {"random_state": 0}, True),
    "LeaveOneOut": ("LeaveOneOut", {}, False),
    "LeavePOut": ("LeavePOut", {"p": 2}, False),
    "LeaveOneGroupOut": ("LeaveOneGroupOut", {}, True),
    "LeavePGroupsOut": ("LeavePGroupsOut", {"n_groups": 2}, True),
    "TimeSeriesSplit": ("TimeSeriesSplit", {"n_splits": 10}, False),
    "PredefinedSplit": ("PredefinedSplit", {}, False),
}


def labels(n, kind="binary"):
    rng = np.random.default_rng(0)
    if kind == "many classes":
        return rng.permutation(n) % min(n // 20, 100_000)
    y = (rng.random(n) < (0.001 if kind == "0.1% positives" and n > 10_000 else 0.3)).astype(np.int64)
    if kind in ("strings", "pandas categories", "polars strings"):
        y = np.array(["ham", "spam"])[y]
    return HOLDERS.get(kind, np.asarray)(y)


def _pandas(y, dtype=None):
    import pandas

    return pandas.Series(y, dtype=dtype)


def _polars(y):
    import polars

    return polars.Series(y)


def _torch(y):
    import torch

    return torch.from_numpy(y)


def _jax(y):
    import jax.numpy

    return jax.numpy.asarray(y)


HOLDERS = {
    "sorted": np.sort,
    "sparse values": lambda y: y * 10**12 - 7,
    "float64": lambda y: y.astype(np.float64),
    "strided": lambda y: np.repeat(y, 2)[::2],
    "list": np.ndarray.tolist,
    "pandas": _pandas,
    "pandas categories": partial(_pandas, dtype="category"),
    "polars strings": _polars,
    "torch": _torch,
    "jax": _jax,
}
KINDS = [*HOLDERS, "strings", "0.1% positives", "many classes"]


def both(call):
    """`call(module)` for each library's model_selection."""
    from sklearn import model_selection as theirs

    return {"gpueval": partial(call, ours), "scikit-learn": partial(call, theirs)}


def splitting(name, n, kind="binary"):
    class_name, options, grouped = SPLITTERS[name]
    X, y, rng = np.empty((n, 1), np.float32), labels(n, kind), np.random.default_rng(1)
    groups = rng.integers(0, min(n // 10, 10_000), n) if grouped else None
    most = 50 if n < 10**7 else 2 if "ShuffleSplit" in name else 10  # leave-one-out would never end
    if class_name == "PredefinedSplit":
        options = {"test_fold": rng.integers(0, 10, n)}
    return both(lambda module: deque(islice(getattr(module, class_name)(**options).split(X, y, groups), most), 0))


def holdout(n, kind="binary", stratified=True):
    X, y = np.ones((n, 1), np.float32), labels(n, kind)
    return both(lambda module: module.train_test_split(X, y, stratify=y if stratified else None, random_state=0))


def few_of_many():
    from sklearn.utils.random import sample_without_replacement

    return {
        "gpueval": lambda: ours.sample_indices(10**9, 1000, random_state=0),
        "scikit-learn": lambda: sample_without_replacement(10**9, 1000, random_state=0),
    }


def sampling(n, replace, by):
    from sklearn.utils import resample

    x, size = np.ones(n, np.float32), n if replace else n // 10
    stratify = labels(n) if by == "stratified" else None
    weights = np.random.default_rng(0).random(n) if by == "weighted" else None
    options = {"replace": replace, "stratify": stratify, "random_state": 0}
    contenders = {"gpueval": lambda: ours.sample(x, size=size, weights=weights, **options)}
    if weights is None or replace:
        return contenders | {"scikit-learn": lambda: resample(x, n_samples=size, sample_weight=weights, **options)}
    return contenders | {"numpy": lambda: x[np.random.default_rng(0).choice(n, size, False, weights / weights.sum())]}


def validating(n, function, **options):
    from sklearn.naive_bayes import GaussianNB

    y = labels(n)
    X = np.random.default_rng(1).normal(size=(n, 2)) + y[:, None]
    return both(lambda module: getattr(module, function)(GaussianNB(), X, y, **options))


def _cases():
    for name in SPLITTERS:
        yield Case(f"{name}, 1e7", partial(splitting, name, 10**7), 6 if name == "StratifiedKFold, shuffled" else 2)
        yield Case(f"{name}, 1e3", partial(splitting, name, 10**3), 1)
        yield Case(f"{name}, 1e5", partial(splitting, name, 10**5), 1, suite="wide")
    yield Case("train_test_split, stratified, 1e7", partial(holdout, 10**7), 6)
    yield Case("train_test_split, stratified, 1e3", partial(holdout, 10**3), 1)
    yield Case("train_test_split, 1e7", partial(holdout, 10**7, stratified=False), 2)
    yield Case("train_test_split, 1e3", partial(holdout, 10**3, stratified=False), 1)
    yield Case("sample_indices, 1,000 of 1e9", few_of_many, 1)
    for power in 3, 5, 7:
        n, wide = 10**power, partial(Case, goal=1, suite="wide")
        for kind in KINDS:
            if power < 7 or kind != "many classes":  # scikit-learn's loop over the classes would take minutes
                build = partial(splitting, "StratifiedKFold, shuffled", n, kind)
                yield wide(f"StratifiedKFold, shuffled, {kind}, 1e{power}", build)
            yield wide(f"train_test_split, stratified, {kind}, 1e{power}", partial(holdout, n, kind))
        for by in "plain", "stratified", "weighted":
            yield wide(f"sample, {by}, 1e{power}", partial(sampling, n, False, by))
            yield wide(f"sample, {by}, with replacement, 1e{power}", partial(sampling, n, True, by))
        scoring = ["accuracy", "f1", "roc_auc", "neg_log_loss"]
        yield wide(f"cross_validate, 1e{power}", partial(validating, n, "cross_validate", scoring=scoring))
        yield wide(f"cross_val_predict, 1e{power}", partial(validating, n, "cross_val_predict", method="predict_proba"))


CASES = list(_cases())
