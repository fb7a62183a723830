"""Seeded inputs for the benchmarks."""

import numpy as np


def binary(
    n: int, dtype: type = np.float32, *, logits: bool = False, rate: float = 0.3
) -> tuple[np.ndarray, np.ndarray]:
    """int64 labels, and the scores of a model with an AUC near 0.8."""
    random = np.random.default_rng(0)
    y = (random.random(n) < rate).astype(np.int64)
    y[:2] = 0, 1
    score = random.standard_normal(n) + 1.2 * y - 0.8
    return y, (score if logits else 1 / (1 + np.exp(-score))).astype(dtype)


def labels(n: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """True and predicted int64 labels that agree about 70% of the time."""
    random = np.random.default_rng(0)
    y = random.integers(0, classes, n)
    return y, np.where(random.random(n) < 0.7, y, random.integers(0, classes, n))


def class_scores(n: int, classes: int, dtype: type = np.float32) -> tuple[np.ndarray, np.ndarray]:
    """int64 labels in which every class occurs, and a probability for each class."""
    random = np.random.default_rng(0)
    y, odds = random.permutation(np.arange(n) % classes), np.exp(random.standard_normal((n, classes)))
    odds[np.arange(n), y] *= 4
    return y, (odds / odds.sum(axis=1, keepdims=True)).astype(dtype)


def values(n: int, dtype: type = np.float32) -> tuple[np.ndarray, np.ndarray]:
    """Positive targets and predictions."""
    random = np.random.default_rng(0)
    y = random.gamma(3, 2, n) + 0.1
    return y.astype(dtype), (y * np.exp(0.2 * random.standard_normal(n))).astype(dtype)


def weights(n: int) -> np.ndarray:
    return np.random.default_rng(1).random(n) + 0.1


def size(n: float) -> str:
    return f"{n:.0e}".replace("e+0", "e")
