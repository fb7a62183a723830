"""The best known 95% interval for some cases, written apart from the library, as a yardstick for its widths."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import beta, binomtest, norm, rankdata, t

from bench.coverage.populations import Drawn

Method = Callable[[Drawn], tuple[float, float]]
Z, WAYS, TAILS = norm.ppf(0.975), np.array([-1, 1]), [0.025, 0.975]
OF_CELLS = {
    "f1": lambda tn, fp, fn, tp: 2 * tp / (2 * tp + fp + fn),
    "mcc": lambda tn, fp, fn, tp: (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
    "balanced_accuracy": lambda tn, fp, fn, tp: (tp / (tp + fn) + tn / (tn + fp)) / 2,
}


def _wilson(successes: np.ndarray) -> tuple[float, float]:
    return binomtest(int(successes.sum()), len(successes)).proportion_ci(method="wilson")


def wilson(metric: str) -> Method:
    def method(x: Drawn) -> tuple[float, float]:
        trials = {"accuracy": slice(None), "recall": x.y_true == 1, "precision": x.a == 1}[metric]
        return _wilson((x.y_true == x.a)[trials])

    return method


def dirichlet(metric: str) -> Method:
    def method(x: Drawn) -> tuple[float, float]:
        cells = np.random.default_rng(0).dirichlet(np.bincount(2 * x.y_true + x.a, minlength=4) + 0.5, 2000)
        return np.quantile(OF_CELLS[metric](*cells.T), TAILS)

    return method


def bootstrap_less_bias(x: Drawn) -> tuple[float, float]:
    """Of macro F1."""

    def f1(y_true: np.ndarray, y_pred: np.ndarray) -> float:
        both = np.bincount(np.concatenate([y_true, y_pred]))
        return (2 * np.bincount(y_true, y_true == y_pred, len(both))[both > 0] / both[both > 0]).mean()

    n = len(x.a)
    drawn = np.array([f1(x.y_true[rows], x.a[rows]) for rows in np.random.default_rng(0).integers(n, size=(200, n))])
    return np.quantile(drawn, TAILS, method="weibull") - 2 * (drawn.mean() - f1(x.y_true, x.a))


def _placements(y_true: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    below = [rankdata(score)[y_true == label] - rankdata(score[y_true == label]) for label in (1, 0)]
    return below[0] / len(below[1]), 1 - below[1] / len(below[0])


def delong_and_newcombe(x: Drawn) -> tuple[float, float]:
    positives, negatives = _placements(x.y_true, x.a)
    auc, m, n = positives.mean(), len(positives), len(negatives)

    def excess(v: float) -> float:
        variance = v * (1 - v) * (1 + ((m + n) / 2 - 1) * ((1 - v) / (2 - v) + v / (1 + v))) / (m * n)
        return (v - auc) ** 2 - Z * Z * variance

    inside = np.clip(auc, 1e-9, 1 - 1e-9)
    ends = [auc if auc == end else brentq(excess, inside, end) for end in (0, 1)]
    if 0 < auc < 1:
        std_error = np.sqrt(positives.var(ddof=1) / m + negatives.var(ddof=1) / n)
        ends += [*expit(logit(auc) + WAYS * Z * std_error / (auc * (1 - auc)))]
    return min(ends), max(ends)


def delong_welch(x: Drawn) -> tuple[float, float]:
    changes = [a - b for a, b in zip(_placements(x.y_true, x.a), _placements(x.y_true, x.b), strict=True)]
    parts, sizes = np.array([(each.var(ddof=1) / len(each), len(each)) for each in changes]).T
    df = parts.sum() ** 2 / (parts**2 / (sizes - 1)).sum() if parts.any() else 1
    return np.clip(changes[0].mean() + WAYS * t.ppf(0.975, df) * np.sqrt(parts.sum()), -1, 1)


def boyd(x: Drawn) -> tuple[float, float]:
    """Of average precision. It has no logit at a perfect score, where Wilson's interval stands in."""
    places = np.flatnonzero(x.y_true[np.argsort(-x.a)]) + 1
    m, value = len(places), (np.arange(1, len(places) + 1) / places).mean()
    return _wilson(np.ones(m)) if value == 1 else expit(logit(value) + WAYS * Z / np.sqrt(m * value * (1 - value)))


def korn_graubard(x: Drawn) -> tuple[float, float]:
    """Of accuracy, with clusters of one size."""
    right, clusters, n = x.y_true == x.a, x.options["clusters"], len(x.a)
    means, share = np.bincount(clusters, right) / np.bincount(clusters), right.mean()
    variance = means.var(ddof=1) / len(means)
    trials = min(share * (1 - share) / variance, n) if variance > 1e-20 else n
    trials *= (t.ppf(0.975, n - 1) / t.ppf(0.975, len(means) - 1)) ** 2
    hits, misses = share * trials, (1 - share) * trials
    return beta.ppf(0.025, hits, misses + 1) if hits else 0.0, beta.ppf(0.975, hits + 1, misses) if misses else 1.0
