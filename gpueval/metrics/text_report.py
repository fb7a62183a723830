"""The table of precision, recall and F1 per class."""

from typing import Any, Literal, overload

from gpueval.backends import HOST
from gpueval.checks import require_count, warn
from gpueval.inputs.labels import label_list
from gpueval.metrics.class_ratios import PRECISION, RECALL, f_ratio, several_ratios
from gpueval.specs.calling import LABELS, compute, presented
from gpueval.summaries.source import Summaries
from gpueval.typing import ArrayLike, ZeroDivision

_HEADINGS = ("precision", "recall", "f1-score", "support")


def _lines(summaries: Summaries, labels: Any, target_names: Any, zero_division: Any) -> tuple[list[Any], list[Any]]:
    """The (name, values) of each class, and of each average. Accuracy has no precision or recall."""
    classes, multilabel = list(summaries.confusion().classes), summaries.task.kind == "multilabel"
    listing = classes if labels is None else label_list("labels", labels)
    names = [str(label) for label in listing] if target_names is None else list(target_names)
    if len(names) != len(listing):
        message = f"target_names has {len(names)} names, but there are {len(listing)} classes."
        if labels is None:
            raise ValueError(f"{message} Pass labels to say which they name.")
        warn(message, UserWarning)

    def scores(average: str | None) -> tuple[Any, ...]:
        ratios = [(of, zero_division) for of in (PRECISION, RECALL, f_ratio(1))]
        return presented(HOST, several_ratios(summaries, ratios, average, labels, None))

    columns = [column.tolist() for column in scores(None)]
    support = sum(columns[3])
    averages = [
        (f"{average} avg", (*scores(average)[:3], support))
        for average in ("micro", "macro", "weighted", "samples")[: 3 + multilabel]
    ]
    if not multilabel and set(classes) <= set(listing):
        averages[0] = ("accuracy", (None, None, *averages[0][1][2:]))
    return list(zip(names, zip(*columns, strict=True), strict=False)), averages


def _as_text(per_class: list[Any], averages: list[Any], digits: int) -> str:
    width = max(digits, *(len(name) for name, _ in per_class + averages))

    def line(name: str, cells: Any) -> str:
        return name.rjust(width) + " " + "".join(" " + cell.rjust(9) for cell in cells) + "\n"

    def section(lines: list[Any]) -> str:
        return "".join(
            line(name, ["" if score is None else f"{score:.{digits}f}" for score in scores] + [str(support)])
            for name, (*scores, support) in lines
        )

    return "\n".join([line("", _HEADINGS), section(per_class), section(averages)])


@overload
def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = ...,
    target_names: ArrayLike | None = ...,
    sample_weight: ArrayLike | None = ...,
    digits: int = ...,
    output_dict: Literal[False] = ...,
    zero_division: ZeroDivision = ...,
) -> str: ...
@overload
def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = ...,
    target_names: ArrayLike | None = ...,
    sample_weight: ArrayLike | None = ...,
    digits: int = ...,
    output_dict: Literal[True],
    zero_division: ZeroDivision = ...,
) -> dict[str, Any]: ...
def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
) -> str | dict[str, Any]:
    """Precision, recall, F1 and support for each class and averaged, as text or with `output_dict` as a dict.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        labels: The classes to take, in order. By default, averages take those that have some weight in `y_true` or
            `y_pred`.
        target_names: What to call each class.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        digits: The decimals in the text.
        output_dict: Whether to give a dict rather than text.
        zero_division: The value of 0/0: "warn" for 0 with a warning, 0, 1, or NaN, which averages leave out.

    Returns:
        The table as text; or a dict from each line's name to its "precision", "recall", "f1-score" and "support", in
        which "accuracy" is a float.

    Examples:
        >>> classification_report(["a", "a", "b"], ["a", "b", "b"], output_dict=True)["a"]["recall"]
        0.5
    """
    require_count("digits", digits, 0)
    options = {"labels": labels, "target_names": target_names, "zero_division": zero_division}
    per_class, averages = compute(_lines, LABELS, y_true, y_pred, sample_weight, **options)
    if not output_dict:
        return _as_text(per_class, averages, digits)
    return {
        name: values[2] if values[0] is None else dict(zip(_HEADINGS, map(float, values), strict=True))
        for name, values in per_class + averages
    }
