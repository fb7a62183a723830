"""The gains table: the ranking cut into bins of equal mass."""

from typing import Any

import numpy as np

from gpueval.backends import Array
from gpueval.backends.ordered import ROUNDING, Marks, Ordered, Steps, StepTerm
from gpueval.checks import require_count, warn
from gpueval.inputs.task import BINARY
from gpueval.specs.spec import declare
from gpueval.summaries.scores import sigmoid
from gpueval.summaries.source import Summaries

_MOST_BINS = 1_000_000


def _shown(xp: Any, score: Array, from_logits: bool) -> tuple[Array, Array]:
    """Scores as the table shows them; and the same with 0 for an infinite one, which would spoil a running sum."""
    score = sigmoid(xp, score) if from_logits else score
    return score, score if from_logits else xp.where(xp.isinf(score), 0.0, score)


def _score_times_mass(from_logits: bool) -> StepTerm:
    def term(xp: Any, steps: Steps) -> Array:
        return _shown(xp, steps.score, from_logits)[1] * ((steps.tp + steps.fp) - (steps.tp_before + steps.fp_before))

    return term


def _bins(ordered: Ordered, edges: np.ndarray, from_logits: bool, also: Marks) -> tuple[np.ndarray, Steps]:
    """Each bin's positive mass, sum of finite scores, greatest score and least score; and the steps that were read."""
    nudge = ROUNDING * edges[-1]  # so that a step that ends on an edge, up to rounding, belongs to one bin only
    tops, bottoms = edges[:-1] + nudge, edges[1:] - nudge
    marks = np.sort(np.concatenate([tops, bottoms, edges[1:-1], [ordered.positives + ordered.negatives]]))
    steps, running = ordered.cut(also._replace(total=marks[marks > 0]), _score_times_mass(from_logits))
    through, before = steps.tp + steps.fp, steps.tp_before + steps.fp_before
    score, finite = _shown(np, steps.score, from_logits)
    at_edge, at_top, at_bottom = (
        through.searchsorted(mass).clip(max=len(score) - 1) for mass in (edges, tops, bottoms)
    )
    beyond = (through[at_edge] - edges).clip(0)  # the part of the step that falls past the edge
    share = np.where(beyond > 0, beyond / (through - before)[at_edge], 0)
    positives = steps.tp[at_edge] - (steps.tp - steps.tp_before)[at_edge] * share
    total = running[at_edge] - beyond * finite[at_edge]
    positives[0] = total[0] = 0
    return np.stack([np.diff(positives), np.diff(total), score[at_top], score[at_bottom]]), steps


@declare("gains_table", "scores", BINARY, None, result="curve")
def gains(summaries: Summaries, bins: int = 10) -> dict[str, np.ndarray]:
    """Empty for no rows, on which a stream tries its formulas."""
    require_count("bins", bins, most=_MOST_BINS)
    ordered = summaries.ranking().only
    return gains_and_steps(summaries, Marks(), bins)[0] if ordered.positives + ordered.negatives else {}


def gains_and_steps(summaries: Summaries, also: Marks, bins: int = 10) -> tuple[dict[str, np.ndarray], Steps]:
    """The table; and from the same pass, steps that include those at the marks of tp and fp in `also`."""
    ordered = summaries.ranking().only
    p, n = np.float64(ordered.positives), np.float64(ordered.negatives)
    if not (p and n):
        warn("Only one class occurs, so some columns of the gains table are undefined, and are given as NaN.")
    edges = (p + n) * np.arange(bins + 1) / bins
    (positives, total, greatest, least), steps = _bins(ordered, edges, summaries.task.from_logits, also)
    count, found = np.diff(edges), positives.cumsum()
    infinite = np.where(np.isinf(greatest), greatest, 0) + np.where(np.isinf(least), least, 0)
    table = {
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
    return table, steps
