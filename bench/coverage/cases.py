"""The cases: small samples, rare classes, scores near perfect, many classes, weights and clusters."""

import gpueval
from bench.coverage.grids import GRIDS
from bench.coverage.populations import (
    class_scores,
    classes,
    clustered,
    labels,
    probabilities,
    queries,
    scores,
    values,
    weighted,
)
from bench.coverage.simulation import Case

COUNTS = [
    *(
        Case(f"accuracy {p}, n={n}", "accuracy", labels(0.5, p, p), n, truth=p, quick=n == 100)
        for p, n in [(0.95, 30), (0.99, 100), (0.995, 35), (0.7, 200)]
    ),
    *(
        Case(f"recall {p} of {m}", "recall", labels(m / 500, p, 0.9), 500, truth=p, quick=m == 20)
        for p, m in [(0.8, 5), (0.95, 20), (0.98, 50), (0.97, 6)]
    ),
    Case("precision .97, 50/500", "precision", labels(0.1, 0.9, 0.997), 500),
    *(
        Case(f"{name}, recall {p}, {m}/500", name, labels(m / 500, p, q), 500, quick=m == 20)
        for name in ("f1", "mcc", "balanced_accuracy", "cohen_kappa")
        for p, q, m in [(0.96, 0.998, 20), (0.88, 0.98, 10), (0.5, 0.95, 5), (0.99, 0.99, 250), (0.7, 0.8, 150)]
    ),
]
CLASSES = [
    Case(
        f"{name}, {k} classes at {p}, skew {skew}, n={n}",
        name,
        classes(k, p, skew),
        n,
        quick=(k, name) == (100, "f1_macro"),
    )
    for name in ("f1_macro", "precision_macro", "balanced_accuracy", "mcc")
    for k, p, skew, n in [
        (3, 0.97, 0, 40),
        (5, 0.8, 2, 150),
        (10, 0.99, 0, 200),
        (30, 0.7, 1, 600),
        (100, 0.8, 0, 500),
        (100, 0.95, 0, 500),
        (1000, 0.8, 0, 10_000),
    ]
]
RANKING = [
    *(
        Case(
            f"AUC {auc}, {m}/{n}, spread {spread}",
            "roc_auc",
            scores(m / n, auc, spread),
            n,
            truth=auc,
            quick=auc == 0.99,
        )
        for auc, m, n, spread in [
            (0.7, 5, 100, 1),
            (0.95, 20, 500, 1),
            (0.99, 10, 100, 1),
            (0.999, 15, 30, 1),
            (0.8, 20, 500, 2.5),
            (0.8, 8, 200, 2.5),
            (0.93, 20, 500, 3),
            (0.75, 200, 400, 1),
        ]
    ),
    *(
        Case(f"AP at AUC {auc}, {m}/{n}", "average_precision", scores(m / n, auc), n, quick=auc == 0.99)
        for auc, m, n in [
            (0.99, 5, 500),
            (0.7, 5, 500),
            (0.8, 20, 1000),
            (0.95, 20, 500),
            (0.999, 15, 30),
            (0.8, 300, 1000),
            (0.9, 490, 500),
            (0.55, 30, 300),
        ]
    ),
    *(
        Case(
            f"KS at AUC {auc}, {m}/{n}",
            "ks",
            scores(m / n, auc),
            n,
            truth=0.0 if auc == 0.5 else None,
            quick=auc == 0.95,
        )
        for auc, m, n in [(0.5, 10, 500), (0.95, 10, 500), (0.99, 10, 500), (0.5, 500, 1000), (0.75, 500, 1000)]
    ),
    *(
        Case(f"{name}, {k} classes, gap {gap}, n={n}", name, class_scores(k, gap), n)
        for name in ("roc_auc", "log_loss", "top2_accuracy", "brier")
        for k, gap, n in [(3, 1, 60), (4, 3.5, 100), (20, 2, 200)]
    ),
    *(
        Case(f"multilabel {name}, {k} labels, gap {gap}, n={n}", name, class_scores(k, gap, multilabel=True), n)
        for name in ("roc_auc", "f1_macro", "f1_micro", "hamming_loss", "f1_samples", "log_loss")
        for k, gap, n in [(4, 5, 60), (30, 2, 40)]
    ),
]
MEANS = [
    *(
        Case(
            f"{name}, logits {centre}+-{sharpness}, slope {slope}, shift {shift}, n={n}",
            name,
            probabilities(centre, sharpness, slope, shift),
            n,
            truth=0.0 if (name, slope, shift) == ("ece", 1, 0) else None,
            quick=(name, n) == ("ece", 30),
        )
        for name in ("ece", "log_loss", "brier")
        for centre, sharpness, slope, shift, n in [
            (0, 1.5, 1, 0, 30),
            (-4, 1, 1, 0, 100),
            (0, 1.5, 1, 0, 300),
            (0, 1.5, 1, 0, 5000),
            (0, 1.5, 1.5, 0, 500),
            (0, 6, 1, 0, 100),
            (-3, 1, 1, -1.5, 100),
            (0, 1, 1, 1, 200),
        ]
    ),
    *(
        Case(
            f"{name}, {errors} errors, n={n}",
            name,
            values(errors),
            n,
            quick=(name, n) == ("rmse", 100) and errors != "laplace",
        )
        for name in ("rmse", "mae", "r2", "explained_variance", "median_absolute_error")
        for errors, n in [
            ("normal", 15),
            ("normal", 30),
            ("normal", 100),
            ("normal", 500),
            ("laplace", 100),
            ("lognormal", 100),
            ("lognormal", 500),
        ]
    ),
]
_EACH_FAMILY = [
    ("accuracy", labels(0.5, 0.95, 0.95)),
    ("recall", labels(0.2, 0.9, 0.9)),
    ("f1", labels(0.2, 0.95, 0.99)),
    ("f1_macro", classes(5, 0.9)),
    ("roc_auc", scores(0.3, 0.95)),
    ("average_precision", scores(0.3, 0.9)),
    ("ks", scores(0.3, 0.9)),
    ("ece", probabilities(0, 1.5, 1.5)),
    ("log_loss", probabilities(0, 1.5)),
    ("mae", values()),
    ("median_absolute_error", values()),
]
DESIGNS = [
    Case(
        "accuracy, 10 clusters of near copies", "accuracy", clustered(labels(0.5, 0.95, 0.95), 20, 0.7), 200, truth=0.95
    ),
    Case("accuracy, 3 clusters", "accuracy", clustered(labels(0.5, 0.8, 0.8), 30, 0.4), 90, truth=0.8, quick=True),
    *(
        Case(f"{name}, {m} clusters", name, clustered(x, 200 // m, 0.4), 200)
        for name, x in _EACH_FAMILY
        for m in (10, 50)
    ),
    *(Case(f"{name}, lognormal weights", name, weighted(x, 1.0), 200) for name, x in _EACH_FAMILY),
    *(
        Case(f"{name}, negatives weigh 20", name, weighted(x, negatives=20), 200)
        for name, x in _EACH_FAMILY
        if name not in ("f1_macro", "mae", "median_absolute_error")
    ),
]
BOOTSTRAPPED = [
    Case("TPR at FPR .1, 20/200", gpueval.metric("tpr_at_fpr", fpr=0.1), scores(0.1, 0.97), 200),
    Case("partial AUC, 20/200", gpueval.metric("roc_auc", max_fpr=0.2), scores(0.1, 0.97), 200),
    Case("macro AP, 20 classes, n=200", "average_precision", class_scores(20, 2), 200),
    Case("D2 of absolute errors, n=50", "d2_absolute_error", values(), 50),
]
_EQUAL = [
    *((f"AUC, {m} positives", "roc_auc", scores(m / 100, 0.8), 100) for m in (3, 5, 30)),
    ("AUC .99, 10 positives", "roc_auc", scores(0.1, 0.99), 100),
    *(
        (f"{name}, {m}/200", name, scores(m / 200, 0.8), 200)
        for name in ("average_precision", "ks")
        for m in (5, 20, 100)
    ),
    *(
        (f"{name}, {m}/200", name, labels(m / 200, 0.8, 0.95), 200)
        for name in ("accuracy", "recall", "precision", "f1", "mcc")
        for m in (6, 60)
    ),
    *((f"f1_macro, {k} classes", "f1_macro", classes(k, 0.8), 500) for k in (5, 100)),
    *((f"{name}, 4 classes", name, class_scores(4, 2), 60) for name in ("roc_auc", "log_loss")),
    *((f"ECE, n={n}", "ece", probabilities(0, 1.5), n) for n in (50, 1000)),
    *((f"{name}, n={n}", name, values(), n) for name in ("rmse", "r2", "median_absolute_error") for n in (15, 300)),
    *(
        (f"{name}, 10 clusters", name, clustered(x, 20, 0.4), 200)
        for name, x in _EACH_FAMILY
        if name not in ("ece", "log_loss")
    ),
]
DIFFERENCES = [
    *(
        Case(
            f"equal {title}",
            *rest,
            paired=True,
            truth=0.0,
            quick=title in ("AUC, 3 positives", "ks, 100/200", "ECE, n=1000", "f1, 6/200"),
        )
        for title, *rest in _EQUAL
    ),
    *(
        Case(f"AUC {a} less {b}, {m} positives", "roc_auc", scores(m / 100, a, 1, b), 100, paired=True)
        for a, b, m in [(0.85, 0.75, 3), (0.85, 0.75, 5), (0.99, 0.95, 10)]
    ),
    *(
        Case(f"{name} at AUC .9 less .8, 20/200", name, scores(0.1, 0.9, 1, 0.8), 200, paired=True)
        for name in ("average_precision", "ks")
    ),
    *(
        Case(f"{name} at recall .98 less .9, 20/200", name, labels(0.1, 0.98, 0.99, 0.9), 200, paired=True)
        for name in ("recall", "f1")
    ),
    Case("f1_macro .9 less .7, 100 classes", "f1_macro", classes(100, 0.9, 0, 0.7), 500, paired=True),
    Case("ECE of sharp less blunt, n=300", "ece", probabilities(0, 1.5, 1.5), 300, paired=True),
    *(
        Case(f"{name} of .5 less .7, n=40", name, values("normal", 0.5, 0.7), 40, paired=True)
        for name in ("rmse", "r2", "median_absolute_error")
    ),
]
OTHERS = [
    *(
        Case(f"{name}, gap {gap}, {n} queries", name, queries(30, gap), n)
        for name in ("ndcg@10", "mrr", "hit_rate@5", "recall@10")
        for gap, n in [(1, 25), (4, 50)]
    ),
    *(
        Case(f"{name}, errors of {size}, n={n}", name, values("normal", size), n)
        for name in ("pearson", "concordance", "spearman")
        for size, n in [(0.5, 20), (2, 50), (0.1, 200)]
    ),
    Case("NPV, 20/100", "npv", labels(0.2, 0.9, 0.9), 100),
    *(Case(f"top-class ECE, n={n}", "ece", class_scores(4, 2), n, truth=0.0) for n in (50, 1000)),
    Case("ECE by quantiles, n=300", gpueval.metric("ece", strategy="quantile"), probabilities(0, 1.5), 300, truth=0.0),
    Case(
        "odds ratio, 20/200",
        gpueval.metric_of_counts(lambda tp, fp, fn, tn: tp * tn / (fp * fn), greater_is_better=True),
        labels(0.1, 0.8, 0.9),
        200,
    ),
    Case(
        "relative error, n=30",
        gpueval.metric_of_means(
            lambda error, size: error / size,
            [lambda xp, y, p: xp.abs(y - p), lambda xp, y, p: xp.abs(y)],
            greater_is_better=False,
        ),
        values(),
        30,
    ),
]
CASES = {
    "counts": COUNTS,
    "classes": CLASSES,
    "ranking": RANKING,
    "means": MEANS,
    "designs": DESIGNS,
    "bootstrapped": BOOTSTRAPPED,
    "others": OTHERS,
    "differences": DIFFERENCES,
    "grids": GRIDS,
}
