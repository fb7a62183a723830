"""What kind of prediction is evaluated, and how its numbers are to be read."""

import math
import struct
from bisect import bisect_right
from typing import Any, NamedTuple, get_args

from gpueval.backends.places import PlaceSum
from gpueval.typing import TaskKind

ALL_TASKS: tuple[str, ...] = get_args(TaskKind)
BINARY, MULTICLASS, MULTILABEL, REGRESSION, RANKING = ((kind,) for kind in ALL_TASKS)
SINGLE_LABEL = BINARY + MULTICLASS
CLASSIFICATION = SINGLE_LABEL + MULTILABEL
TASKS = CLASSIFICATION + REGRESSION  # those that have one observation in each row that is passed


class Task(NamedTuple):
    """It is hashable and holds no rows, so it can be part of a row program.

    Scores are probabilities, unless they are `from_logits` or `raw_scores`.
    """

    kind: str
    width: int = 2  # the number of classes, labels or outputs
    from_logits: bool = False
    threshold: float | tuple[float, ...] | None = 0.5  # one for each label if a tuple; raw scores have no default
    hard: bool = False  # is `y_pred` predicted labels, rather than scores?
    first: int = 0  # the lowest label
    ignored_cell: int | None = None  # a value of `y_true` that masks its own column alone
    raw_scores: bool = False
    observed: bool = False  # were the classes found in the data, so that others may exist?
    sums: tuple[PlaceSum, ...] = ()  # of a ranking task: what each query's items are reduced to
    order: tuple[Any, ...] = ()  # the classes from lowest to highest, if the labels are ordered categories
    outputs: tuple[Any, ...] = ()  # the names of a regression's columns, if a frame gave any

    @property
    def columns(self) -> int:
        """How many scores or values each row has."""
        return 1 if self.kind == "binary" else self.width

    @property
    def threshold_on_scale(self) -> float | tuple[float, ...]:
        """What a score must reach to be positive. With logits too, `threshold` itself is a probability."""
        assert self.threshold is not None
        if not self.from_logits:
            return self.threshold
        return tuple(map(logit, self.threshold)) if isinstance(self.threshold, tuple) else logit(self.threshold)


def logit(p: float) -> float:
    return math.log(p / (1 - p)) if 0 < p < 1 else (p - 0.5) * math.inf


def threshold_for_logit(score: float) -> float:
    """The greatest probability that, as `threshold`, makes this logit positive. Its sigmoid can round above that."""

    def with_bits(bits: int) -> float:
        return struct.unpack("d", struct.pack("q", bits))[0]

    from_zero_to_one = range((1023 << 52) + 1)  # The bits of these floats ascend as their values do.
    return with_bits(bisect_right(from_zero_to_one, score, key=lambda bits: logit(with_bits(bits))) - 1)
