"""Cross-validated predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpueval.backends import Array, locate
from gpueval.checks import listed, warn
from gpueval.inputs.arrays import is_device_array, numbers
from gpueval.inputs.labels import label_list, positions
from gpueval.inputs.tables import columns_of, count_rows, join_rows, take_rows
from gpueval.model_selection.estimators import clone, require_estimator
from gpueval.model_selection.experiment import Dataset, Params, Runner, choose_cv, classes_in, route
from gpueval.model_selection.splitter import Split
from gpueval.typing import ArrayLike, Estimator, Splits

_BY_CLASS = ("predict_proba", "predict_log_proba", "decision_function")


@dataclass
class _Predictor:
    estimator: Any
    data: Dataset
    params: Params
    method: str

    def __call__(self, split: Split) -> tuple[Array, Any, Any]:
        """The test rows, their predictions, and the classes that the columns stand for, if any."""
        (train, test), estimator = split, clone(self.estimator)
        self.data.fit(estimator, train, self.params)
        predictions = getattr(estimator, self.method)(self.data.cut(estimator, test, train)[0])
        return test, predictions, self.data.classes_learnt(estimator, train) if self.method in _BY_CLASS else None


def cross_val_predict(
    estimator: Estimator,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    cv: Splits | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Params | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
    progress: bool = False,
) -> Any:
    """Each row's prediction from the copy of `estimator` that was not fitted on it.

    Score columns follow the ascending classes of all of `y`. A class that a training set lacks gets probability 0 there
    (or the least float, for other scores), and is named in a warning.

    Args:
        estimator: Any object with `fit` and the method that is needed. It is never fitted itself.
        X: An array of any library, a list, a frame or a sparse matrix. Its rows are cut where they are.
        y: The targets.
        groups: Each row's group, for `cv`.
        cv: A splitter, (train, test) pairs, or a number of folds (5 by default). A number means unshuffled folds that
            are stratified for a classifier, and that keep any `groups` whole. It must test every row exactly once.
        n_jobs: How many splits to run at once with joblib; -1 for one on each core.
        verbose: If not zero, as `progress`.
        params: Keyword arguments for `fit`. Those with an entry for every row are cut to the training rows.
        pre_dispatch: How many splits may be made ahead of the jobs.
        method: The estimator's method to call, such as "predict_proba".
        progress: Show a progress bar.

    Returns:
        The predictions in the order of the rows, in the estimator's own library.

    Examples:
        >>> class Mean:
        ...     def fit(self, X, y):
        ...         self.mean = y.mean()
        ...     def predict(self, X):
        ...         return np.full(len(X), self.mean)
        >>> y = np.array([1.0, 2.0, 3.0, 4.0])
        >>> cross_val_predict(Mean(), y[:, None], y, cv=2)
        array([3.5, 3.5, 1.5, 1.5])
    """
    require_estimator("estimator", estimator)
    if not isinstance(method, str) or not hasattr(estimator, method):
        raise ValueError(f"method must name a method of {type(estimator).__name__}; got {method!r}.")
    data, cv = Dataset.of(X, y), choose_cv(cv, [estimator], y, groups)
    routed = route(cv, [estimator], {}, groups, params)
    runner = Runner(n_jobs, pre_dispatch, progress or verbose > 0)
    tests, parts, classes = zip(
        *runner.run(_Predictor(estimator, data, routed.fit[0], method), cv, data, routed.split), strict=True
    )
    places = _places(tests, data.n)

    def in_row_order(pieces: Any) -> Any:
        if (count := count_rows(method, joined := join_rows(pieces))) != data.n:
            raise ValueError(f"{method} gave {count} predictions for {data.n} rows.")
        return take_rows(joined, places)

    if method not in _BY_CLASS or y is None:
        return in_row_order(parts)
    targets = columns_of("y", y)
    if len(targets) == 1:
        return in_row_order(_aligned(parts, classes, targets[0], method))
    if not isinstance(parts[0], list):  # multilabel, with a column for each label
        return in_row_order(parts)
    return [
        in_row_order(_aligned([part[i] for part in parts], [each and each[i] for each in classes], target, method))
        for i, target in enumerate(targets)
    ]


def _places(tests: tuple[Array, ...], n: int) -> Array:
    """Where each row is among the joined test sets."""
    with locate(*tests) as backend:
        rows = backend.xp.concat([backend.asarray(test) for test in tests])
        places = backend.argsort(rows)
        if rows.shape[0] != n or not backend.xp.all(backend.take(rows, places) == backend.ranges([0], [n])):
            raise ValueError("cross_val_predict needs a cv that tests every row exactly once.")
        return backend.hand_back(places)


def _aligned(parts: Any, fitted_classes: Any, y: Any, method: str) -> list[Any]:
    """Each split's scores, with one column for each class of `y`."""
    if any(classes is None for classes in fitted_classes) or (wanted := classes_in(y)) is None:
        return parts
    lacked, aligned = set(), []
    for scores, classes in zip(parts, fitted_classes, strict=True):
        classes = label_list("classes_", _on_host(classes))
        columns = positions(wanted.tolist(), classes)
        lacked.update(np.flatnonzero(columns < 0).tolist())
        in_order = np.array_equal(columns, np.arange(len(classes)))
        aligned.append(scores if in_order else _rearranged(scores, columns, len(classes), method))
    if lacked:
        warn(f"These classes of y get no row in some training sets: {listed(wanted[sorted(lacked)])}.", UserWarning)
    return aligned


def _on_host(classes: Any) -> Any:
    with locate(classes) as backend:
        return backend.to_host(backend.asarray(classes)) if is_device_array(classes) else classes


def _rearranged(scores: Any, columns: np.ndarray, n_fitted: int, method: str) -> Array:
    with locate(scores) as backend:
        xp, scores = backend.xp, numbers(backend, method, scores)
        if scores.ndim != 2 or scores.shape[1] != n_fitted:
            raise ValueError(
                f"A training set has {n_fitted} of the {len(columns)} classes, and the output of {method}, of shape "
                f"{tuple(scores.shape)}, is not a column for each. Use stratified folds."
            )
        fill = 0 if method == "predict_proba" else xp.finfo(scores.dtype).min
        padded = xp.concat([scores, xp.full_like(scores[:, :1], fill)], axis=1)
        return backend.hand_back(xp.take(padded, backend.asarray(columns % (n_fitted + 1)), axis=1))
