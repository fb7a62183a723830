"""The gains table: the ranking cut into bins of equal mass."""

from typing import Any

import numpy as np

from gpueval.backends.ordered import Ordered, Steps
from gpueval.checks import require_count, warn
from gpueval.summaries.scores import sigmoid
from gpueval.summaries.source import Summaries

_MOST_BINS = 1_000_000
_NUDGE = 1e-12  # of the total mass: a step that ends on an edge, up to rounding, belongs to one bin only


def _cut(ordered: Ordered, edges: np.ndarray, from_logits: bool) -> np.ndarray:
    """Each bin's positive mass, sum of finite scores, greatest score and least score."""
    backend, nudge = ordered.backend, _NUDGE * edges[-1]

    def within(xp: Any, steps: Steps) -> np.ndarray:
        through, before = steps.tp + steps.fp, steps.tp_before + steps.fp_before
        score = sigmoid(xp, steps.score) if from_logits else steps.score
        finite = score if xp.isfinite(score[0]) and xp.isfinite(score[-1]) else xp.where(xp.isinf(score), 0.0, score)
        low, high = float(before[0]), float(through[-1])
        place = min(int(edges.searchsorted(low, "right")), len(edges) - 1) - 1
        if edges[place] + nudge < low and high < edges[place + 1] - nudge:  # most runs lie within one bin
            part = np.repeat([[0.0], [0.0], [-np.inf], [-np.inf]], len(edges) - 1, axis=1)
            totals = [steps.tp[-1] - steps.tp_before[0], xp.sum(finite * (through - before)), score[0], -score[-1]]
            part[:, place] = backend.to_host(xp.stack(totals))
            return part

        def step_at(mass: np.ndarray) -> Any:
            return xp.clip(xp.searchsorted(through, backend.asarray(np.clip(mass, low, high))), 0, score.shape[0] - 1)

        def read(index: Any, *columns: Any) -> np.ndarray:
            return backend.to_host(xp.stack([xp.take(column, index) for column in columns]))

        running = backend.cumulative(finite * (through - before))
        end, start, tp, tp_before, total, value = read(
            step_at(edges), through, before, steps.tp, steps.tp_before, running, finite
        )
        beyond = end - np.clip(edges, low, high)  # the part of the step that falls past the edge
        positives = tp - (tp - tp_before) * np.where(beyond > 0, beyond / (end - start), 0)
        shared = (edges[:-1] + nudge < high) & (edges[1:] - nudge > low)
        greatest, least = (read(step_at(mass), score)[0] for mass in (edges[:-1] + nudge, edges[1:] - nudge))
        extremes = np.where(shared, [greatest, -least], -np.inf)
        return np.stack([np.diff(positives), np.diff(total - beyond * value), *extremes])

    parts = np.array(ordered.map(within))
    return np.concatenate([parts[:, :2].sum(axis=0), parts[:, 2:].max(axis=0) * [[1], [-1]]])


def gains(summaries: Summaries, bins: int = 10) -> dict[str, np.ndarray]:
    require_count("bins", bins, most=_MOST_BINS)
    ordered = summaries.ranking().only
    p, n = np.float64(ordered.positives), np.float64(ordered.negatives)
    if not (p and n):
        warn("Only one class occurs, so some columns of the gains table are undefined, and are given as NaN.")
    edges = (p + n) * np.arange(bins + 1) / bins
    positives, total, greatest, least = _cut(ordered, edges, summaries.task.from_logits)
    count, found = np.diff(edges), positives.cumsum()
    infinite = np.where(np.isinf(greatest), greatest, 0) + np.where(np.isinf(least), least, 0)
    return {
        "min_score": least,
        "max_score": greatest,
        "mean_score": np.clip(total / count + infinite, least, greatest),
        "count": count,
        "positives": positives,
        "event_rate": positives / count,
        "lift": positives / count * (p + n) / p,
        "cumulative_gain": found / p,
        "cumulative_lift": found / edges[1:] * (p + n) / p,
        "ks": np.abs(found / p - (edges[1:] - found) / (n or np.nan)),
    }
