"""Whether one estimator is better than another, over the same splits."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpueval.checks import require_number, require_option
from gpueval.model_selection.estimators import require_estimator
from gpueval.model_selection.experiment import Dataset, Params, Runner, choose_cv, route
from gpueval.model_selection.scoring import Scoring, one_scorer
from gpueval.model_selection.splitter import Split
from gpueval.model_selection.validation import Trial
from gpueval.stats.paired import one_sided, quotient, two_sided_level
from gpueval.stats.results import Comparison
from gpueval.typing import Alternative, ArrayLike, Estimator, Splits

_METHOD = "nadeau-bengio"


@dataclass
class _Duel:
    a: Trial
    b: Trial

    def __call__(self, split: Split) -> tuple[float, int, int]:
        (a,), (b,) = self.a(split).scores.values(), self.b(split).scores.values()
        return a - b, split[0].shape[0], split[1].shape[0]


def compare_estimators(
    a: Estimator,
    b: Estimator,
    X: ArrayLike,
    y: ArrayLike,
    *,
    cv: Splits,
    scoring: Scoring,
    groups: ArrayLike | None = None,
    level: float = 0.95,
    alternative: Alternative = "two-sided",
    method: Literal["auto", "nadeau-bengio"] = "auto",
    params: Params | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Comparison:
    """The mean score of `a` minus that of `b` over the same splits, with Nadeau and Bengio's corrected t-test.

    Training sets overlap, so the splits' scores are not independent and a plain paired t-test is overconfident. Here
    the variance of the mean of J differences is their sample variance times (1/J + test rows / training rows).
    Repeated folds test the same rows again, so J counts only the splits that it takes to test each row once.

    Args:
        a: Any object with `fit` and the method that is needed. It is never fitted itself.
        b: Another.
        X: An array of any library, a list, a frame or a sparse matrix. Its rows are cut where they are.
        y: The targets.
        cv: A splitter, (train, test) pairs, or a number of folds. A number means unshuffled folds that are stratified
            for a classifier, and that keep any `groups` whole.
        scoring: A metric's name, a metric, or a callable `(estimator, X, y)`. Losses are negated.
        groups: Each row's group, for `cv`.
        level: The confidence of the interval.
        alternative: What the test looks for: "two-sided" for any difference, "greater" for a's score above b's, or
            "less". A one-sided test's interval is open on that side.
        method: "auto", or "nadeau-bengio" to count every split in J, which raises false alarms with repeated folds.
        params: Keyword arguments for `fit`. Those with an entry for every row are cut to the training rows.
        n_jobs: How many splits to run at once with joblib; -1 for one on each core.
        progress: Show a progress bar.

    Returns:
        The mean difference, which favours `a` if it is positive, with its interval and test. Equal scores on every
        split give a difference of 0 and a p-value of 1.

    Examples:
        >>> class Constant:
        ...     def __init__(self, value):
        ...         self.value = value
        ...     def fit(self, X, y): ...
        ...     def predict(self, X):
        ...         return np.full(len(X), self.value)
        >>> y = np.arange(20.0) % 7
        >>> result = compare_estimators(Constant(3), Constant(9), y[:, None], y, cv=5, scoring="mae")
        >>> round(result.difference, 2), result.p_value < 0.05
        (4.5, True)
    """
    require_estimator("a", a)
    require_estimator("b", b)
    if not 0 < require_number("level", level, 0, 1) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1; got {level!r}.")
    require_option("method", method, ("auto", _METHOD))
    level = two_sided_level(level, alternative)
    if scoring is None:
        raise ValueError("scoring must be given, as the estimators' own score methods may measure different things.")
    data, scorers = Dataset.of(X, y), {"compared": one_scorer(scoring, a)}
    cv = choose_cv(cv, [a, b], y, groups)
    routed = route(cv, [a, b], scorers, groups, params)
    duel = _Duel(*(Trial(each, data, scorers, fit, routed.score) for each, fit in zip((a, b), routed.fit, strict=True)))
    differences, n_train, n_test = np.array(Runner(n_jobs, "2*n_jobs", progress).run(duel, cv, data, routed.split)).T
    if len(differences) < 2:
        raise ValueError("cv must give at least 2 splits, for the differences to have a variance.")
    splits = len(differences) if method == _METHOD else min(len(differences), data.n / float(n_test.mean()))
    found = _corrected_t_test(differences, 1 / splits + float(n_test.sum() / n_train.sum()), level)
    return one_sided(found, alternative, math.inf)


def _corrected_t_test(differences: np.ndarray, factor: float, level: float) -> Comparison:
    from scipy.special import stdtr, stdtrit

    if not np.isfinite(differences).all():  # the metric has said why
        return Comparison(math.nan, math.nan, math.nan, math.nan, math.nan, _METHOD)
    count, shifted = len(differences), differences - differences[0]  # so that a constant has exactly no variance
    mean = float(differences[0] + shifted.mean())
    error = math.sqrt(shifted.var(ddof=1) * factor)
    statistic = quotient(mean, error)
    margin = float(stdtrit(count - 1, (1 + level) / 2)) * error
    p_value = 2 * float(stdtr(count - 1, -abs(statistic)))
    return Comparison(mean, mean - margin, mean + margin, statistic, p_value, _METHOD)
