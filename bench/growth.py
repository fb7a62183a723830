"""Time and peak extra memory per row at 1e7 and 1e8 rows: `python -m bench.growth`."""

import time
import tracemalloc
from collections import deque

import numpy as np

import gpueval
from bench import data
from gpueval import metrics as m
from gpueval.model_selection import StratifiedKFold


def stream(y: np.ndarray, score: np.ndarray) -> dict:
    evaluator = gpueval.Evaluator(["roc_auc", "f1", "log_loss"], task="binary")
    for start in range(0, len(y), 10**5):
        evaluator.update(y[start : start + 10**5], score[start : start + 10**5])
    return evaluator.compute()


FEATURES = {
    "`roc_auc_score`": m.roc_auc_score,
    "`roc_auc_score`, weighted": lambda y, score: m.roc_auc_score(y, score, sample_weight=score[::-1]),
    "`roc_curve`": m.roc_curve,
    "`confusion_matrix`": lambda y, score: m.confusion_matrix(y, y[::-1]),
    "`r2_score`": m.r2_score,
    "`Evaluator` of AUC, F1 and log loss": stream,
    "`evaluate`, default binary report": lambda y, score: gpueval.evaluate(y, score, task="binary"),
    "shuffled stratified 10-fold": lambda y, score: deque(StratifiedKFold(10, shuffle=True).split(y, y), 0),
}


def per_row(feature, y: np.ndarray, score: np.ndarray) -> tuple[float, float]:
    """Nanoseconds, and bytes allocated at the peak."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        feature(y, score)
        seconds.append(time.perf_counter() - start)
    tracemalloc.start()
    feature(y, score)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return sorted(seconds)[1] * 1e9 / len(y), peak / len(y)


def main() -> None:
    y, score = data.binary(10**8)
    print("| Feature | ns a row, 1e7 | 1e8 | Bytes a row, 1e7 | 1e8 |\n| --- | --- | --- | --- | --- |")
    for name, feature in FEATURES.items():
        times, sizes = zip(*(per_row(feature, y[:n], score[:n]) for n in (10**7, 10**8)), strict=True)
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in (*times, *sizes))} |", flush=True)


if __name__ == "__main__":
    main()
