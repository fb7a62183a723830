"""Cross-validated scores."""

import time
import traceback
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

import numpy as np

from gpueval.backends import Array
from gpueval.checks import warn
from gpueval.model_selection.estimators import clone, require_estimator
from gpueval.model_selection.experiment import Dataset, Params, Runner, choose_cv, route
from gpueval.model_selection.scoring import SINGLE, Scoring, as_number, named_scorers, one_scorer, pending_scores
from gpueval.model_selection.splitter import Split
from gpueval.typing import ArrayLike, Estimator, Splits

_FAILED = object()


@dataclass
class Outcome:
    """What one split gave. `scores` holds the keys of the result, such as "test_f1", less any that failed."""

    fit_time: float = 0.0
    score_time: float = 0.0
    scores: dict[str, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    estimator: Any = None
    split: Split | None = None


@dataclass
class Trial:
    """Fit a copy of an estimator on a split, and score it."""

    estimator: Any
    data: Dataset
    scorers: Mapping[str, Any]
    fit_params: Params
    score_params: Mapping[str, Params]
    raises: bool = True
    scores_train: bool = False
    keeps_estimator: bool = False
    keeps_split: bool = False

    def __call__(self, split: Split) -> Outcome:
        (train, test), estimator = split, clone(self.estimator)
        outcome = Outcome(
            estimator=estimator if self.keeps_estimator else None, split=split if self.keeps_split else None
        )
        start = time.perf_counter()
        self._attempt(lambda: self.data.fit(estimator, train, self.fit_params), outcome)
        outcome.fit_time = time.perf_counter() - start
        if not outcome.errors:
            self._score("test", estimator, test, train, outcome)
            outcome.score_time = time.perf_counter() - start - outcome.fit_time
            if self.scores_train:
                self._score("train", estimator, train, train, outcome)
        return outcome

    def _attempt(self, call: Any, outcome: Outcome) -> Any:
        try:
            return call()
        except Exception:
            if self.raises:
                raise
            outcome.errors.append(traceback.format_exc())
            return _FAILED

    def _score(self, side: str, estimator: Any, rows: Array, train: Array, outcome: Outcome) -> None:
        params = {name: self.data.cut_params(each, rows) for name, each in self.score_params.items()}
        classes = self.data.classes_learnt(estimator, train)
        for name, call in pending_scores(
            self.scorers, estimator, classes, *self.data.cut(estimator, rows, train), params
        ):
            if (score := self._attempt(call, outcome)) is not _FAILED:
                scores = score if name == SINGLE and isinstance(score, Mapping) else {name: score}
                outcome.scores |= {f"{side}_{key}": as_number(key, value) for key, value in scores.items()}


def cross_validate(
    estimator: Estimator,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    scoring: Scoring | Collection[Scoring] | Mapping[str, Scoring] | None = None,
    cv: Splits | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Params | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | Literal["raise"] = np.nan,
    progress: bool = False,
) -> dict[str, Any]:
    """Fit a copy of `estimator` on each training set, and score it on the test set.

    Args:
        estimator: Any object with `fit` and the method that the metric needs. It is never fitted itself.
        X: An array of any library, a list, a frame or a sparse matrix. Its rows are cut where they are.
        y: The targets.
        groups: Each row's group, for `cv`.
        scoring: A metric's name, a metric, or a callable of `(estimator, X, y)` or `(y_true, y_pred)`; or a list or a
            dict of them, whose metrics share one prediction for each split. Losses are negated, but a callable's
            value is kept as it is. By default, the estimator's `score`.
        cv: A splitter, (train, test) pairs, or a number of folds (5 by default). A number means unshuffled folds that
            are stratified for a classifier, and that keep any `groups` whole.
        n_jobs: How many splits to run at once with joblib; -1 for one on each core.
        verbose: If not zero, as `progress`.
        params: Keyword arguments for `fit`. Those with an entry for every row are cut to the training rows.
        pre_dispatch: How many splits may be made ahead of the jobs.
        return_train_score: Also score the training rows.
        return_estimator: Also return the fitted copies, as "estimator".
        return_indices: Also return the splits, as "indices": a dict of "train" and "test".
        error_score: The score of a split that fails, with a warning; or "raise". It is an error if every split fails.
        progress: Show a progress bar.

    Returns:
        NumPy arrays with a value for each split: "fit_time", "score_time", and "test_score" or each "test_<name>".

    Examples:
        >>> class Mean:
        ...     def fit(self, X, y):
        ...         self.mean = y.mean()
        ...     def predict(self, X):
        ...         return np.full(len(X), self.mean)
        >>> y = np.array([1.0, 2.0, 3.0, 4.0])
        >>> cross_validate(Mean(), y[:, None], y, cv=2, scoring=["mae", "mse"])["test_mse"]
        array([-4.25, -4.25])
    """
    require_estimator("estimator", estimator)
    if error_score != "raise" and not isinstance(error_score, Real):
        raise ValueError(f'error_score must be a number or "raise"; got {error_score!r}.')
    data, scorers = Dataset.of(X, y), named_scorers(scoring, estimator)
    cv = choose_cv(cv, [estimator], y, groups)
    routed = route(cv, [estimator], scorers, groups, params)
    trial = Trial(
        estimator,
        data,
        scorers,
        routed.fit[0],
        routed.score,
        raises=error_score == "raise",
        scores_train=return_train_score,
        keeps_estimator=return_estimator,
        keeps_split=return_indices,
    )
    outcomes = Runner(n_jobs, pre_dispatch, progress or verbose > 0).run(trial, cv, data, routed.split)
    _report_failures(outcomes, error_score)

    result: dict[str, Any] = {
        "fit_time": np.array([outcome.fit_time for outcome in outcomes]),
        "score_time": np.array([outcome.score_time for outcome in outcomes]),
    }
    if return_estimator:
        result["estimator"] = [outcome.estimator for outcome in outcomes]
    if return_indices:
        train, test = zip(*(outcome.split for outcome in outcomes if outcome.split), strict=True)
        result["indices"] = {"train": train, "test": test}
    sides = ("test", "train") if return_train_score else ("test",)
    keys = [f"{side}_{name}" for name in scorers for side in sides]
    found = dict.fromkeys(key for outcome in outcomes for key in outcome.scores)
    missing = np.nan if error_score == "raise" else error_score
    for key in keys if found.keys() <= set(keys) else found:  # a callable may name its own scores
        result[key] = np.array([outcome.scores.get(key, missing) for outcome in outcomes], np.float64)
    return result


def _report_failures(outcomes: list[Outcome], error_score: Any) -> None:
    if not (failed := [outcome for outcome in outcomes if outcome.errors]):
        return
    first = f"The first error was:\n{failed[0].errors[0]}"
    if not any(outcome.scores for outcome in outcomes):
        raise ValueError(f"All {len(outcomes)} splits failed. {first}")
    warn(f"{len(failed)} of {len(outcomes)} splits failed to fit or score, and get {error_score}. {first}", UserWarning)


def cross_val_score(
    estimator: Estimator,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    scoring: Scoring | None = None,
    cv: Splits | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Params | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | Literal["raise"] = np.nan,
    progress: bool = False,
) -> np.ndarray:
    """The test score of each split, for a single metric.

    Args:
        estimator: Any object with `fit` and the method that is needed. It is never fitted itself.
        X: An array of any library, a list, a frame or a sparse matrix. Its rows are cut where they are.
        y: The targets.
        groups: Each row's group, for `cv`.
        scoring: A metric's name, a metric, or a callable `(estimator, X, y)`. Losses are negated. By default, the
            estimator's `score`.
        cv: A splitter, (train, test) pairs, or a number of folds (5 by default). A number means unshuffled folds that
            are stratified for a classifier, and that keep any `groups` whole.
        n_jobs: How many splits to run at once with joblib; -1 for one on each core.
        verbose: If not zero, as `progress`.
        params: Keyword arguments for `fit`. Those with an entry for every row are cut to the training rows.
        pre_dispatch: How many splits may be made ahead of the jobs.
        error_score: The score of a split that fails, with a warning; or "raise". It is an error if every split fails.
        progress: Show a progress bar.

    Returns:
        A NumPy array with a score for each split.

    Examples:
        >>> class Zero:
        ...     def fit(self, X, y): ...
        ...     def predict(self, X):
        ...         return [0] * len(X)
        >>> cross_val_score(Zero(), [[1], [2], [3], [4]], [0, 0, 0, 1], cv=2, scoring="accuracy")
        array([1. , 0.5])
    """
    require_estimator("estimator", estimator)
    return cross_validate(
        estimator,
        X,
        y,
        groups=groups,
        scoring={"only": one_scorer(scoring, estimator)},
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        error_score=error_score,
        progress=progress,
    )["test_only"]
