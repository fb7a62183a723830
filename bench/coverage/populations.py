"""Populations to draw samples from. `draw(random, n)` gives the arguments of `compare`, for two models."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri, stdtrit


class Drawn(NamedTuple):
    y_true: np.ndarray
    a: np.ndarray
    b: np.ndarray
    options: dict[str, Any]


Population = Callable[[np.random.Generator, int], Drawn]


def _noise(random: np.random.Generator, *shape: int, alike: float = 0.7) -> np.ndarray:
    """Two models' standard normal noise, with this correlation."""
    return alike**0.5 * random.normal(size=shape) + (1 - alike) ** 0.5 * random.normal(size=(2, *shape))


def _labels(n: int, rate: float) -> np.ndarray:
    return (np.arange(n) < round(n * rate)).astype(np.int64)


def labels(rate: float, recall: float, specificity: float, recall_b: float | None = None) -> Population:
    """Predicted labels. The number of positives is fixed, so that every sample has some."""

    def draw(random: np.random.Generator, n: int) -> Drawn:
        y_true = _labels(n, rate)
        right = [np.where(y_true, x, specificity) for x in (recall, recall_b or recall)]
        a, b = np.where(_noise(random, n) < ndtri(right), y_true, 1 - y_true)
        return Drawn(y_true, a, b, {})

    return draw


def classes(k: int, right: float, skew: float = 0.0, right_b: float | None = None) -> Population:
    """Class j has a share in proportion to (j + 1) ** -skew. Wrong predictions fall evenly on the others."""
    shares = np.arange(1, k + 1) ** -float(skew)

    def draw(random: np.random.Generator, n: int) -> Drawn:
        y_true = random.choice(k, n, p=shares / shares.sum())
        is_right = _noise(random, n) < ndtri([[right], [right_b or right]])
        a, b = np.where(is_right, y_true, (y_true + random.integers(1, k, (2, n))) % k)
        return Drawn(y_true, a, b, {"task": "multiclass"})

    return draw


def scores(rate: float, auc: float, spread: float = 1.0, auc_b: float | None = None) -> Population:
    """Binormal scores, of which the positives' are `spread` times as spread."""
    gaps = ndtri([[auc], [auc_b or auc]]) * np.hypot(1, spread)

    def draw(random: np.random.Generator, n: int) -> Drawn:
        y_true, noise = _labels(n, rate), _noise(random, n)
        return Drawn(y_true, *np.where(y_true, gaps + spread * noise, noise), {"raw_scores": True})

    return draw


def probabilities(centre: float, sharpness: float, slope: float = 1.0, shift: float = 0.0) -> Population:
    """Both models are calibrated, but for the `slope` and the `shift` of their logits. The second is the blunter."""

    def draw(random: np.random.Generator, n: int) -> Drawn:
        truth = expit(logit := centre + sharpness * random.normal(size=n))
        blunt = np.where(logit > centre, *halves)
        a, b = (expit(slope * x + shift) for x in (logit, np.log(blunt / (1 - blunt))))
        return Drawn((random.random(n) < truth).astype(np.int64), a, b, {"task": "binary"})

    grid = expit(centre + sharpness * ndtri((np.arange(20_000) + 0.5) / 20_000))
    halves = grid[10_000:].mean(), grid[:10_000].mean()
    return draw


def class_scores(k: int, gap: float, multilabel: bool = False) -> Population:
    def draw(random: np.random.Generator, n: int) -> Drawn:
        if multilabel:  # a row's labels go together, and so do their errors
            y_true = (random.normal(size=(n, 1)) + random.normal(size=(n, k)) > 1.2).astype(np.int64)
            logits = gap * (y_true - 0.5) + (_noise(random, n, k) + _noise(random, n, 1)) / 2**0.5
        else:
            y_true = random.permutation(n) % k
            logits = gap * np.eye(k)[y_true] + _noise(random, n, k)
        return Drawn(y_true, *(gap * logits), {"from_logits": True})

    return draw


def values(errors: str = "normal", size: float = 0.5, size_b: float | None = None) -> Population:
    shape = {
        "normal": lambda x: x,
        "lognormal": np.exp,
        "laplace": lambda x: -np.sign(x) * np.log(2 * ndtr(-np.abs(x))),
        "student": lambda x: stdtrit(5, ndtr(x)),
    }[errors]

    def draw(random: np.random.Generator, n: int) -> Drawn:
        signal = random.normal(size=n)
        return Drawn(
            signal, *(signal + np.array([[size], [size_b or size]]) * shape(_noise(random, n))), {"task": "regression"}
        )

    return draw


def queries(items: int, gap: float) -> Population:
    """A tenth of the items are relevant, and some queries are harder than others."""

    def draw(random: np.random.Generator, n: int) -> Drawn:
        relevant = (random.random((n, items)) < 0.1).astype(np.int64)
        found = relevant * random.normal(gap, 1, (n, 1)) + _noise(random, n, items)
        return Drawn(relevant, *found, {"task": "ranking"})

    return draw


def clustered(population: Population, size: int, copies: float) -> Population:
    """Clusters of `size` rows, each of which is a copy of its cluster's first with the chance `copies`."""

    def draw(random: np.random.Generator, n: int) -> Drawn:
        *arrays, options = population(random, n)
        cluster, order = np.arange(n) // size, random.permutation(n)
        rows = order[np.where(random.random(n) < copies, cluster * size, np.arange(n))]
        return Drawn(*(x[rows] for x in arrays), options | {"clusters": cluster})

    return draw


def weighted(population: Population, spread: float = 0.0, negatives: float = 1.0) -> Population:
    """Lognormal sampling weights, times a weight for the negatives."""

    def draw(random: np.random.Generator, n: int) -> Drawn:
        drawn = population(random, n)
        weight = np.exp(spread * random.normal(size=n)) * (
            np.where(drawn.y_true, 1, negatives) if negatives != 1 else 1
        )
        return drawn._replace(options=drawn.options | {"sample_weight": weight, "weight_type": "sampling"})

    return draw
