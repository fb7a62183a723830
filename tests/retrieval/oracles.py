"""Retrieval metrics by trec_eval, and by trying every order of the tied items."""

import itertools
import math

import numpy as np
import pytest

from gpueval import metrics as m

FUNCTIONS = {
    "precision": m.precision_at_k,
    "recall": m.recall_at_k,
    "hit_rate": m.hit_rate_at_k,
    "ndcg": m.ndcg_at_k,
    "mrr": m.mean_reciprocal_rank,
    "map": m.mean_average_precision,
}


def by_trec_eval(queries, k):
    """Each metric of each query, which is (whole relevances, distinct scores). Its MRR has no k."""
    pytrec_eval = pytest.importorskip("pytrec_eval")
    names = {"precision": "P", "recall": "recall", "hit_rate": "success", "ndcg": "ndcg_cut", "map": "map_cut"}
    qrels = {str(q): {str(i): int(x) for i, x in enumerate(gain)} for q, (gain, _) in enumerate(queries)}
    run = {str(q): {str(i): float(x) for i, x in enumerate(score)} for q, (_, score) in enumerate(queries)}
    found = pytrec_eval.RelevanceEvaluator(qrels, {"recip_rank", *(f"{x}.{k}" for x in names.values())}).evaluate(run)
    keys = {name: f"{theirs}_{k}" for name, theirs in names.items()} | {"mrr": "recip_rank"}
    return {name: np.array([found[q][key] for q in qrels]) for name, key in keys.items()}


def _in_one_order(gains, k):
    k = k or len(gains)
    ranks, relevant = [i + 1 for i, gain in enumerate(gains[:k]) if gain > 0], sum(gain > 0 for gain in gains)

    def dcg(gains):
        return sum(gain / math.log2(i + 2) for i, gain in enumerate(gains[:k]))

    if not ranks:
        return [0.0] * 6
    precisions = sum((i + 1) / rank for i, rank in enumerate(ranks))
    ndcg = dcg(gains) / dcg(sorted(gains, reverse=True))
    return [len(ranks) / k, len(ranks) / relevant, 1.0, ndcg, 1 / ranks[0], precisions / relevant]


def _tie_orders(gains):
    """Every distinct arrangement, all of which are equally likely. Most gains are 0, so only the others are placed."""
    others = [gain for gain in gains if gain]
    placings = (dict(zip(at, others, strict=True)) for at in itertools.permutations(range(len(gains)), len(others)))
    return list({tuple(placed.get(i, 0) for i in range(len(gains))) for placed in placings})


def by_enumeration(queries, k):
    values = []
    for gain, score in queries:
        ties, seen = [], 0
        for level in sorted(set(score.tolist()), reverse=True):
            gains = gain[score == level].tolist()
            ties.append(_tie_orders(gains) if k is None or seen < k else [tuple(gains)])
            seen += len(gains)
        orders = [[*itertools.chain(*parts)] for parts in itertools.product(*ties)]
        values.append(np.mean([_in_one_order(order, k) for order in orders], axis=0))
    return dict(zip(FUNCTIONS, np.array(values).T, strict=True))


def mean_of(values, queries, weight=None, empty="skip"):
    counts = np.array([gain.any() if empty == "skip" else len(gain) > 0 for gain, _ in queries])
    return np.average(values, weights=counts * (1.0 if weight is None else weight))


def matrix(seed, n, width, relevant=3, levels=None):
    """Graded relevances, with none in the first query; and scores that favour them, which tie given `levels`."""
    random, gain = np.random.default_rng(seed), np.zeros((n, width), np.int64)
    for row in gain[1:]:
        row[random.integers(0, width, relevant)] = random.integers(1, 4, relevant)
    score = (random.random((n, width)) + (gain > 0) * random.random((n, width))).clip(None, 1 - 1e-9)
    if levels:
        return gain, np.floor(score * levels) - 2
    return gain, (score + random.random((n, width)) * 0.01).argsort(axis=1).argsort(axis=1) - 5.0


def queries_of(gain, score, mask=None):
    mask = np.ones(gain.shape, bool) if mask is None else mask
    return [(g[kept], s[kept]) for g, s, kept in zip(gain, score, mask, strict=True)]


def shuffled(gain, score, mask=None, seed=0):
    """The kept cells as flat rows in any order: relevance, score, and the row of the matrix."""
    query, item = np.nonzero(np.ones(gain.shape) if mask is None else mask)
    order = np.random.default_rng(seed).permutation(len(query))
    return gain[query, item][order], score[query, item][order], query[order]
