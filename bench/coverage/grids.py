"""Grids around the hard cases, most with an established method whose widths they are held against."""

from itertools import product

from bench.coverage import established
from bench.coverage.populations import classes, clustered, labels, probabilities, scores, values
from bench.coverage.simulation import Case

_POSITIVES = [(5, 100), (10, 100), (10, 500), (20, 500), (50, 500), (15, 30)]
GRIDS = [
    *(
        Case(f"accuracy {p}, n={n}", "accuracy", labels(0.5, p, p), n, truth=p, beside=established.wilson("accuracy"))
        for p, n in product((0.9, 0.95, 0.99), (10, 30, 100, 300))
    ),
    *(
        Case(f"{name}, recall {p}, {m}/500", name, labels(m / 500, p, 0.997), 500, beside=established.wilson(name))
        for name, p, m in product(("recall", "precision"), (0.8, 0.98), (3, 5, 20, 50))
    ),
    *(
        Case(
            f"{name}, recall {p}, specificity {q}, {m}/500",
            name,
            labels(m / 500, p, q),
            500,
            beside=established.dirichlet(name),
        )
        for name, (p, q), m in product(
            established.OF_CELLS, [(0.8, 0.99), (0.9, 0.96), (0.96, 0.998), (0.99, 0.9995)], (5, 10, 20, 50)
        )
    ),
    *(
        Case(
            f"f1_macro, {k} classes at {p}, skew {skew}, n={n}",
            "f1_macro",
            classes(k, p, skew),
            n,
            beside=established.bootstrap_less_bias,
        )
        for (k, n), p, skew in product([(10, 100), (30, 300), (100, 500), (200, 2000)], (0.5, 0.8, 0.95), (0, 1))
    ),
    *(
        Case(f"{name}, {k} classes at {p}, skew 1, n={n}", name, classes(k, p, 1), n)
        for name, (k, n), p in product(
            ("precision_macro", "recall_macro", "balanced_accuracy", "iou"), [(15, 80), (100, 500)], (0.5, 0.8, 0.95)
        )
    ),
    *(
        Case(f"f1_macro {p} less {q}, 100 classes, skew 1", "f1_macro", classes(100, p, 1, q), 500, paired=True)
        for p, q in [(0.8, 0.8), (0.9, 0.7), (0.95, 0.5)]
    ),
    *(
        Case(
            f"AUC {auc}, {m}/{n}, spread {spread}",
            "roc_auc",
            scores(m / n, auc, spread),
            n,
            truth=auc,
            beside=established.delong_and_newcombe,
        )
        for auc, (m, n), spread in product((0.7, 0.8, 0.9, 0.95, 0.99), [(3, 100), *_POSITIVES], (1, 2.5))
    ),
    *(
        Case(f"AP at AUC {auc}, {m}/{n}", "average_precision", scores(m / n, auc), n, beside=established.boyd)
        for auc, (m, n) in product((0.7, 0.9, 0.99, 0.999), [(5, 500), *_POSITIVES])
    ),
    *(
        Case(f"KS at AUC {auc}, {m}/{n}", "ks", scores(m / n, auc), n, truth=0.0 if auc == 0.5 else None)
        for auc, (m, n) in product((0.5, 0.8, 0.99, 0.999), _POSITIVES)
    ),
    *(
        Case(
            f"ECE, logits {centre}+-{sharpness}, slope {slope}, n={n}",
            "ece",
            probabilities(centre, sharpness, slope),
            n,
            truth=0.0 if slope == 1 else None,
        )
        for (centre, sharpness), slope, n in product([(0, 1), (0, 3), (-3, 1)], (0.5, 1, 2), (30, 100, 1000))
    ),
    *(
        Case(f"{name}, {errors} errors, n={n}", name, values(errors), n)
        for name, errors, n in product(
            ("rmse", "mae", "r2"), ("normal", "laplace", "student", "lognormal"), (20, 50, 200)
        )
    ),
    *(
        Case(
            f"accuracy {p}, {m} clusters, copies {copies}",
            "accuracy",
            clustered(labels(0.5, p, p), 20, copies),
            20 * m,
            truth=p,
            beside=established.korn_graubard,
        )
        for p, m, copies in product((0.8, 0.95), (3, 5, 10, 30), (0.1, 0.3))
    ),
    *(
        Case(
            f"AUC {a} less {b}, {m}/{n}",
            "roc_auc",
            scores(m / n, a, 1, b),
            n,
            paired=True,
            truth=a - b,
            beside=established.delong_welch,
        )
        for (a, b), (m, n) in product(
            [(0.8, 0.8), (0.85, 0.75), (0.9, 0.7), (0.95, 0.9), (0.99, 0.95)], [(3, 100), *_POSITIVES]
        )
    ),
]
