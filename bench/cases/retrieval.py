"""Retrieval metrics, beside what a team would write by hand. The peers break ties arbitrarily, and check nothing."""

from functools import partial

import numpy as np

from bench.case import Case, Contenders
from gpueval import metrics


def _matrix(n: int, width: int, dtype: type, relevant: int, levels: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Graded float32 relevances, and scores that favour the relevant items."""
    random, gain = np.random.default_rng(0), np.zeros((n, width), np.float32)
    gain[np.arange(n)[:, None], random.integers(0, width, (n, relevant))] = random.integers(1, 4, (n, relevant))
    score = random.standard_normal((n, width), np.float32) + gain
    return gain, (score if levels is None else (score * levels / 8).round()).astype(dtype)


def ndcg(
    n: int = 2000,
    width: int = 20_000,
    k: int = 10,
    dtype: type = np.float32,
    relevant: int = 20,
    levels: int | None = None,
) -> Contenders:
    import torch

    gain, score = map(torch.from_numpy, _matrix(n, width, dtype, relevant, levels))

    def by_hand() -> float:
        discount = 1 / torch.log2(torch.arange(k) + 2.0)
        found = gain.gather(1, score.topk(k).indices) @ discount
        return (found / (gain.topk(k).values @ discount)).mean().item()

    return {"gpueval": partial(metrics.ndcg_at_k, gain, score, k=k), "torch.topk": by_hand}


def _rows(n: int, queries: int, dtype: type, levels: int | None) -> tuple[np.ndarray, ...]:
    random = np.random.default_rng(0)
    relevant = (random.random(n) < 0.05).astype(np.int64)
    score = random.standard_normal(n) + relevant
    return (
        relevant,
        (score if levels is None else (score * levels / 8).round()).astype(dtype),
        random.integers(0, queries, n),
    )


def flat(
    name: str, n: int = 2_000_000, queries: int = 20_000, dtype: type = np.float32, levels: int | None = None
) -> Contenders:
    import polars as pl

    y, score, query = _rows(n, queries, dtype, levels)
    frame, hit = pl.DataFrame({"y": y, "score": score, "query": query}), pl.col("y") > 0
    in_order = pl.col("y").sort_by("score", descending=True)
    by_hand = {
        "mrr": {
            "polars, counting": 1 / (pl.col("score") >= pl.col("score").filter(hit).max()).sum(),
            "polars, sorting": 1 / (in_order.arg_max() + 1),
        },
        "recall@10": {"polars": pl.col("y").top_k_by("score", 10).sum() / pl.col("y").sum()},
    }

    def mean(value: pl.Expr) -> float:
        return frame.group_by("query").agg(value=value, counts=hit.any()).filter("counts")["value"].mean()

    ours = metrics.mean_reciprocal_rank if name == "mrr" else partial(metrics.recall_at_k, k=10)
    peers = {peer: partial(mean, value) for peer, value in by_hand[name].items()}
    return {"gpueval": partial(ours, y, score, groups=query), **peers}


_MATRICES = {
    "k = 1": {"k": 1},
    "k = 100": {"k": 100},
    "k = 1,000": {"k": 1000},
    "float64": {"dtype": np.float64},
    "float16": {"dtype": np.float16},
    "tied scores": {"levels": 8},
    "all scores tied": {"levels": 0},
    "most items relevant": {"relevant": 20_000},
    "200,000 x 100": {"n": 200_000, "width": 100, "relevant": 5},
    "200,000 x 20": {"n": 200_000, "width": 20, "relevant": 5},
    "256 x 1,000": {"n": 256, "width": 1000},
    "32 x 100": {"n": 32, "width": 100, "relevant": 5},
}
_ROWS = {
    "float32": {},
    "float64": {"dtype": np.float64},
    "tied scores": {"levels": 8},
    "1,000 rows": {"n": 1000, "queries": 10},
}
CASES = [
    Case("NDCG@10 of 2,000 x 20,000", ndcg, 1, agree=True),
    Case("MRR of 2e6 shuffled rows in 2e4 queries", partial(flat, "mrr"), 1, agree=True),
    *(Case(f"retrieval, NDCG, {kind}", partial(ndcg, **options), suite="wide") for kind, options in _MATRICES.items()),
    *(
        Case(f"retrieval, flat {name}, {kind}", partial(flat, name, **options), suite="wide")
        for name in ("mrr", "recall@10")
        for kind, options in _ROWS.items()
    ),
]
