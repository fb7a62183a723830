"""The loop that all cross-validation shares: choose the splits, cut the data, and run a job on each split."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import Array, locate
from gpueval.backends.caller import CallerContext
from gpueval.checks import BadValue
from gpueval.inputs.labels import encode_classes, read_labels
from gpueval.inputs.tables import columns_of, has_rows, row_numbers, shared_row_count, take_rows, take_square
from gpueval.model_selection.estimators import is_classifier, is_pairwise
from gpueval.model_selection.group_kfold import GroupKFold, StratifiedGroupKFold
from gpueval.model_selection.kfold import KFold, StratifiedKFold
from gpueval.model_selection.splitter import Split, Splitter

Params = Mapping[str, Any]


class Dataset(NamedTuple):
    X: Any
    y: Any
    n: int

    @classmethod
    def of(cls, X: Any, y: Any) -> "Dataset":
        if X is None:
            raise ValueError("X must be given.")
        return cls(X, y, shared_row_count({"X": X, "y": y}))

    def cut(self, estimator: Any, rows: Array, train: Array) -> tuple[Any, Any]:
        """X and y at `rows`, for an estimator that is fitted on the rows `train`."""
        X = take_square(self.X, rows, train) if is_pairwise(estimator) else take_rows(self.X, rows)
        return X, take_rows(self.y, rows)

    def cut_params(self, params: Params, rows: Array) -> dict[str, Any]:
        """Keyword arguments for some rows: those with an entry for every row are cut, and the others passed whole."""
        return {name: take_rows(x, rows) if has_rows(x, self.n) else x for name, x in params.items()}

    def fit(self, estimator: Any, train: Array, params: Params) -> None:
        X, y = self.cut(estimator, train, train)
        estimator.fit(*((X,) if y is None else (X, y)), **self.cut_params(params, train))

    def classes_learnt(self, estimator: Any, train: Array) -> Any:
        """What a fitted estimator's scores are for: its `classes_`, or else the classes that it was shown."""
        if hasattr(estimator, "classes_") or not is_classifier(estimator):
            return getattr(estimator, "classes_", None)
        return classes_in(take_rows(self.y, train))


class Routed(NamedTuple):
    """The keyword arguments for `split`, for each estimator's `fit`, and for each scorer by its name."""

    split: Params
    fit: list[Params]
    score: Mapping[str, Params]


def route(cv: Any, estimators: list[Any], scorers: Mapping[str, Any], groups: Any, params: Params | None) -> Routed:
    """`params` go to `fit`, unless the user has turned on scikit-learn's metadata routing, which then decides."""
    params = {} if params is None else params
    if not isinstance(params, Mapping):
        raise ValueError(f"params must be a mapping of keyword arguments for fit; got {type(params).__name__}.")
    split = {} if groups is None else {"groups": groups}
    if not (params and "sklearn" in sys.modules and sys.modules["sklearn"].get_config()["enable_metadata_routing"]):
        return Routed(split, [params] * len(estimators), {})
    from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

    router = MetadataRouter(owner="cross-validation")
    for method, consumers in ("split", [cv]), ("fit", estimators), ("score", scorers.values()):
        named = {f"{method}{place}": consumer for place, consumer in enumerate(consumers)}
        router.add(method_mapping=MethodMapping().add(caller="fit", callee=method), **named)
    routed = process_routing(router, "fit", **params)
    return Routed(
        split | routed["split0"]["split"],
        [dict(routed[f"fit{place}"]["fit"]) for place in range(len(estimators))],
        {name: dict(routed[f"score{place}"]["score"]) for place, name in enumerate(scorers)},
    )


def classes_in(y: Any) -> np.ndarray | None:
    """The ascending classes of `y`; None unless it is one column of class labels."""
    if y is None or len(columns_of("y", y)) > 1:
        return None
    with locate(y) as backend:
        try:
            return encode_classes(backend, "y", read_labels(backend, "y", y)).classes
        except BadValue:
            return None


def choose_cv(cv: Any, estimators: list[Any], y: Any, groups: Any) -> Any:
    """A splitter or a list of splits. A number of folds stratifies for a classifier, and keeps any groups whole."""
    if cv is None or isinstance(cv, Integral):
        stratified = any(map(is_classifier, estimators)) and classes_in(y) is not None
        kinds = (KFold, StratifiedKFold) if groups is None else (GroupKFold, StratifiedGroupKFold)
        return kinds[stratified](5 if cv is None else int(cv))
    if isinstance(cv, (str, type)) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(f"cv must be a number of folds, a splitter, or (train, test) pairs; got {cv!r}.")
    return cv


def splits_of(cv: Any, data: Dataset, params: Params) -> Iterator[Split]:
    """Each split as int64 row numbers beside X. Those from elsewhere are checked."""
    if isinstance(cv, Splitter):
        yield from cv.split(data.X, data.y, **params)
        return
    backend, count = locate(data.X), 0
    for train, test in cv.split(data.X, data.y, **params) if hasattr(cv, "split") else cv:
        with backend:
            train = backend.hand_back(row_numbers(backend, "A training set of cv", train, data.n))
            test = backend.hand_back(row_numbers(backend, "A test set of cv", test, data.n))
        count += 1
        yield train, test
    if not count:
        raise ValueError("cv gave no splits. If it is a generator, it may have been used already.")


class Runner(NamedTuple):
    """How to run the jobs."""

    n_jobs: int | None
    pre_dispatch: int | str
    progress: bool

    def run(self, job: Callable[[Split], Any], cv: Any, data: Dataset, params: Params) -> list[Any]:
        """`job` of each split, in order. Splits are made as they are needed."""
        splits = splits_of(cv, data, params)
        results = map(job, splits) if self.n_jobs in (None, 1) else self._in_parallel(job, splits, data)
        if not self.progress:
            return list(results)
        from tqdm.auto import tqdm

        total = len(cv) if hasattr(cv, "__len__") else None
        if hasattr(cv, "get_n_splits"):
            total = cv.get_n_splits(data.X, data.y, **params)
        return list(tqdm(results, total=total, unit="split"))

    def _in_parallel(self, job: Callable[[Split], Any], splits: Iterator[Split], data: Dataset) -> Iterator[Any]:
        if "sklearn" in sys.modules:  # its subclass carries the user's set_config to the workers
            from sklearn.utils.parallel import Parallel, delayed
        else:
            from joblib import Parallel, delayed

        # Another process would need its own copy of device data.
        prefer = None if locate(data.X, data.y).place == "host" else "threads"
        parallel = Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch, prefer=prefer, return_as="generator")
        caller = CallerContext()  # joblib also asks for the later splits in threads of its own.
        return parallel(delayed(caller.call)(job, split) for split in caller.iterate(splits))
