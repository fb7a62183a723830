"""The arithmetic that row programs do on scores: thresholds, the top classes, softmax and losses from logits."""

from types import ModuleType

from gpueval.backends import Array
from gpueval.backends.portable.ops import Ops
from gpueval.checks import LARGEST, NOT_NAN, Check
from gpueval.once import once

_TOP_LOGIT = Check("each row's greatest logit must be finite", -LARGEST, LARGEST)


def sigmoid(xp: Ops | ModuleType, logit: Array) -> Array:
    return 1.0 / (1.0 + xp.exp(-logit))


def reaches(xp: Ops, score: Array, threshold: float | tuple[float, ...]) -> Array:
    """Is each score, which is not NaN, at least the threshold? A tuple holds one threshold for each column.

    The threshold is not rounded to the scores' dtype.
    """
    if isinstance(threshold, tuple):
        threshold = xp.asarray(threshold, dtype=xp.float64, device=xp.device)
    return xp.wide(score) >= threshold


def _loss_at(xp: Ops, log_odds_against: Array) -> Array:
    """Minus the log of a probability, from the float64 log of the odds against it. Tiny losses keep their precision."""
    return xp.clip(log_odds_against, 0.0, None) + xp.log1p(xp.exp(-xp.abs(log_odds_against)))


def binary_logit_loss(xp: Ops, logit: Array, y_true: Array) -> Array:
    """Minus the log of the probability that each logit gives to its float64 label, which is 0 or 1."""
    return _loss_at(xp, xp.wide(logit) * (1.0 - 2.0 * y_true))


class ClassScores:
    """A block of rows with a score for each class. Each view is checked and computed once."""

    def __init__(self, xp: Ops, name: str, scores: Array, width: int) -> None:
        self.xp, self.name, self.scores, self.width = xp, name, scores, width

    def classes_ahead(self, label: Array) -> Array:
        """How many classes come before the class `label`. Among equal scores the lower class comes first."""
        xp = self.xp
        xp.require(self.name, NOT_NAN, self.scores)
        score = xp.comparable(self.scores)
        own = xp.pick(score, label)[:, None]
        ahead = (score > own) | ((score == own) & (xp.columns(score) < label[:, None]))
        return xp.sum(xp.astype(ahead, xp.int32), axis=-1)

    @once
    def _shifted(self) -> Array:
        """The logits less their row's greatest."""
        logits = self.xp.wide(self.scores)
        top = self.xp.max(logits, axis=-1)
        self.xp.require(self.name, _TOP_LOGIT, top)
        return logits - top[:, None]

    def logit_loss(self, label: Array) -> Array:
        """Minus the log of the softmax at the class `label`.

        The other classes are summed apart from that one, so that a confident row's loss is as precise as their sum.
        """
        xp = self.xp
        own, (offset, others) = xp.wide(xp.pick(self.scores, label)), xp.exp_sum(self.scores, label)
        xp.require(self.name, _TOP_LOGIT, xp.maximum(own, offset))
        return _loss_at(xp, (offset - own) + xp.log(others))

    @once
    def _odds(self) -> tuple[Array, Array]:
        """Each class's odds to the top class, and their sum."""
        odds = self.xp.exp(self._shifted)
        return odds, self.xp.sum(odds, axis=-1)

    @once
    def softmax(self) -> Array:
        return self._odds[0] / self._odds[1][:, None]

    @once
    def top_softmax(self) -> Array:
        return 1.0 / self._odds[1]

    @once
    def log_softmax(self) -> Array:
        """The log of the softmax, in float64 and accurate enough to rank by.

        The classes below the top are summed apart from it, so that confident rows stay distinct. That sum is taken in
        integers, so that rows with the same logits tie whatever the order of their columns.
        """
        xp, shifted = self.xp, self._shifted
        is_top = shifted == 0.0
        others = xp.where(is_top, -xp.inf, shifted)
        second = xp.max(others, axis=-1)
        second = xp.where(second > -xp.inf, second, 0.0)
        unit = 2.0 ** (62 - self.width.bit_length())
        total = xp.sum(xp.astype(xp.exp(others - second[:, None]) * unit, xp.int64), axis=-1)
        tops = xp.sum(xp.astype(is_top, xp.int64), axis=-1)
        return shifted - xp.log1p(xp.wide(total) / unit * xp.exp(second) + xp.wide(tops - 1))[:, None]
