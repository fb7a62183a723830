"""Values that a loop supplies beside its predictions, such as its loss. Each takes `y_pred`'s place in the rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpueval.backends import Array, Backend, Rows
from gpueval.checks import NOT_NAN, listed
from gpueval.inputs.arrays import numbers
from gpueval.inputs.shapes import over_rows
from gpueval.inputs.task import Task
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries


def supplied_value(xp: Any, reading: Reading, name: str) -> Array:
    xp.require(f"means[{name!r}]", NOT_NAN, reading.raw_pred)
    value, cells = xp.wide(reading.raw_pred), reading.cells
    if cells is None:
        return value
    return xp.where(xp.max(xp.wide(cells), axis=-1) > 0, xp.max(xp.where(cells, value, -xp.inf), axis=-1), 0.0)


def supplied_mean(summaries: Summaries, _name: str) -> Any:
    return summaries.moments(Term(supplied_value, (_name,), per_row=True))[0].overall


def supplied_key(name: str) -> str:
    """Its summary's key in a plan, which may hold no full stop."""
    return f"mean_{name.encode().hex()}"


def supplied_rows(backend: Backend, task: Task, rows: Rows, names: Sequence[str], means: Any) -> dict[str, Rows]:
    """The rows of each of `update`'s `means`, by its summary's key. They are present where the batch's rows are."""
    if not isinstance(means, Mapping) or means.keys() != set(names):
        if not names:
            raise ValueError("update was given means, but the Evaluator names none. Make it with means=[...].")
        given = listed(list(means)) if isinstance(means, Mapping) and means else repr(means)
        raise ValueError(f"means must be a mapping with a value for each of {listed(names)}; got {given}.")
    if task.kind == "ranking":  # A mean is over a matrix's queries, or over flat rows, whose queries are no breakdown.
        rows = rows._replace(group=None) if rows.y_true.ndim == 1 else rows._replace(cells=None, ignore=None)
    found, has_cells = {}, rows.cells is not None or task.ignored_cell is not None
    for name in names:
        values = numbers(backend, argument := f"means[{name!r}]", means[name])
        if values.ndim:
            values = over_rows(backend, argument, values, rows.shape)
        else:
            values = backend.xp.broadcast_to(values, rows.shape)
        if has_cells:  # A row is present if any of its cells is.
            values = backend.xp.broadcast_to(values[..., None], rows.y_true.shape)
        y_true = rows.y_true if has_cells or rows.ignore is not None else values
        found[supplied_key(name)] = rows._replace(y_true=y_true, y_pred=values)
    return found
