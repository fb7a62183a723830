"""Correlations, against SciPy and torchmetrics."""

from functools import partial

import numpy as np

from bench import data
from bench.case import Case, Contenders
from gpueval import metrics as m


def correlation(name: str, n: int, dtype: type) -> Contenders:
    import scipy.stats
    import torch
    import torchmetrics.functional

    y, p = data.values(n, dtype)
    function, in_scipy = f"{name}_corrcoef", getattr(scipy.stats, f"{name}r", None)
    return {
        "gpueval": partial(getattr(m, function), y, p),
        "torchmetrics": partial(getattr(torchmetrics.functional, function), torch.from_numpy(p), torch.from_numpy(y)),
        **({"SciPy": lambda: in_scipy(y, p).statistic} if in_scipy else {}),
    }


def case(name: str, n: int, dtype: type, goal: float) -> Case:
    title = f"{name.title()} correlation, {data.size(n)} {dtype.__name__}"
    return Case(title, partial(correlation, name, n, dtype), goal, agree=True)


CASES = [
    *(case(name, 10**7, dtype, 3) for name in ("pearson", "spearman") for dtype in (np.float32, np.float64)),
    *(case(name, n, np.float32, 1) for name in ("pearson", "spearman", "concordance") for n in (10**2, 10**4)),
]
