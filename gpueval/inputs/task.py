"""What kind of prediction is evaluated, and how its numbers are to be read."""

from typing import Literal, NamedTuple, get_args

TaskKind = Literal["binary", "multiclass", "multilabel", "regression"]
TASKS: tuple[str, ...] = get_args(TaskKind)


class Task(NamedTuple):
    """It is hashable and holds no data, so it can be part of a row program."""

    kind: str
    width: int = 2  # the classes, labels or outputs
    from_logits: bool = False
    threshold: float = 0.5
    hard: bool = False  # is `y_pred` labels even when its dtype is a float?
    first: int = 0  # the lowest label
    ignored_cell: int | None = None  # a value of `y_true` that masks its own column alone

    @property
    def columns(self) -> int:
        """How many scores or values each row has."""
        return 1 if self.kind == "binary" else self.width
