"""Train a model on real data, report on it, and then time the evaluation of ten million scores."""

import time
from importlib.util import find_spec

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpueval
from gpueval.backends import locate
from gpueval.model_selection import StratifiedKFold, cross_val_predict


def report_on_real_data() -> None:
    tumours = load_breast_cancer()
    X, diagnosis = tumours.data[:, :10], tumours.target_names[tumours.target]  # the ten mean measurements
    models = {"naive Bayes": GaussianNB(), "logistic": make_pipeline(StandardScaler(), LogisticRegression())}
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = {  # the columns are in the order of the labels: benign, malignant
        name: cross_val_predict(model, X, diagnosis, cv=folds, method="predict_proba")[:, 1]
        for name, model in models.items()
    }
    texture = np.where(X[:, 1] < np.median(X[:, 1]), "even texture", "varied texture")
    report = gpueval.evaluate(
        diagnosis, scores, task="binary", pos_label="malignant", by=texture, confidence=0.95, random_state=0
    )
    print(f"Two models of the Wisconsin breast cancer data, on held-out rows.\n\n{report}\n")
    report.save("report.html", title="Breast cancer diagnosis: two models, on held-out rows")
    print("Saved report.html, which also has the charts and the gains tables.\n")


def array_library():
    """CuPy if it is installed and finds a GPU, otherwise NumPy."""
    if find_spec("cupy"):
        import cupy

        if cupy.is_available():
            return cupy
    return np


def time_many_scores(n: int = 10_000_000) -> None:
    xp = array_library()
    # CuPy's own generator needs cuRAND, which the CUDA extras leave out.
    y_score, noise = xp.asarray(np.random.default_rng(0).random((2, n), dtype=np.float32))
    y_true = noise < y_score
    gpueval.evaluate(y_true[:1000], y_score[:1000], task="binary")  # a GPU compiles its kernels on the first call
    start = time.perf_counter()
    report = gpueval.evaluate(y_true, y_score, task="binary")
    seconds = time.perf_counter() - start
    print(
        f"{len(report)} metrics, the curves and the gains table of {n:,} scores took {seconds * 1000:.0f} ms "
        f"on the {locate(y_score).name} backend. The AUC is {report['roc_auc']:.4f}."
    )


if __name__ == "__main__":
    report_on_real_data()
    time_many_scores()
