"""The `Report`, and the step from summaries to one."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.inputs.arrays import is_missing
from gpueval.inputs.groups import Orders
from gpueval.inputs.labels import as_objects, plain_label, plain_labels
from gpueval.report import convert, page, text
from gpueval.report.contents import Contents, Grouping
from gpueval.report.findings import Findings, Summarised, by_group, mass_of, overall, positives_of
from gpueval.specs.naming import resolve
from gpueval.stats.results import Comparison, Interval
from gpueval.typing import Result

if TYPE_CHECKING:
    import pandas


@dataclass(repr=False, eq=False)
class Report(Mapping[str, Result]):
    """What `evaluate` found: a mapping from each metric's key to its value, or to `{model: value}` for named models.

    It prints as tables, shows as a page in a notebook, and holds no rows.

    Examples:
        >>> from gpueval import evaluate
        >>> models = {"old": [0.1, 0.6, 0.4, 0.9], "new": [0.1, 0.4, 0.6, 0.9]}
        >>> report = evaluate([0, 0, 1, 1], models, task="binary", metrics=["roc_auc"])
        >>> report["roc_auc"], report.differences
        ({'old': 0.75, 'new': 1.0}, {'new': {'roc_auc': 0.25}})
    """

    _contents: Contents
    _hand_back: Callable[[np.ndarray], Any] = field(default=np.asarray)

    def _per_model(self, read: Callable[[Findings], Any]) -> Any:
        found = {name: read(findings) for name, findings in self._contents.models.items()}
        return found.get(None, found)

    def _key(self, key: str) -> str:
        """The key itself, or that of the same metric under its other name: "rmse" for "root_mean_squared_error"."""
        if key in self._contents.keys:
            return key
        try:
            return self._contents.aliases[repr(resolve(key))]
        except (ValueError, KeyError):
            raise KeyError(f"The report has no {key!r}; it has: {', '.join(self)}.") from None

    def __getitem__(self, key: str) -> Result:
        key = self._key(key)
        return self._per_model(lambda one: self._presented(one.values[key]))

    def _presented(self, value: Any) -> Any:
        return self._hand_back(value) if isinstance(value, np.ndarray) else value

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents.keys)

    def __len__(self) -> int:
        return len(self._contents.keys)

    @property
    def size(self) -> float:
        """The number of rows, or their total weight."""
        return self._contents.size

    @property
    def warnings(self) -> list[str]:
        """What gpueval warned of while it made the report. The page shows them too."""
        return list(dict.fromkeys(self._contents.warnings))

    @property
    def models(self) -> dict[Any, "Report"]:
        """Each named model's own report."""
        named = [name for name in self._contents.models if name is not None]
        return {name: Report(self._contents.of_model(name), self._hand_back) for name in named}

    @cached_property
    def groups(self) -> Mapping[Any, "Report"]:
        """Each group's own report, made when it is asked for. Missing values are the group None."""
        return _Groups(self) if self._contents.grouping else {}

    @property
    def intervals(self) -> dict[str, Any]:
        """Each metric's `Interval`, or `{model: Interval}`. Empty unless `confidence` was given."""
        keys: dict[str, Interval] = self._contents.first.intervals
        return {key: self._per_model(lambda one, key=key: one.intervals[key]) for key in keys}  # type: ignore[misc]

    @property
    def differences(self) -> dict[Any, dict[str, float]]:
        """For each model after the first, its value minus the first's, for each metric that is one number."""
        return self._contents.differences()

    @property
    def comparisons(self) -> dict[Any, dict[str, Comparison]]:
        """The `differences`, each with its interval and paired test. Empty unless `confidence` was given."""
        return {name: dict(one.comparisons) for name, one in self._contents.models.items() if one.comparisons}

    @property
    def verdicts(self) -> dict[Any, dict[str, str]]:
        """For each of the `comparisons`, "better", "worse" or "unclear"; "higher" or "lower" where neither is better.

        By Holm's method, the chance of any wrong verdict in the whole report, groups included, is at most 1 minus
        `confidence`.
        """
        return {name: dict(one.verdicts) for name, one in self._contents.models.items() if one.verdicts}

    @property
    def gains(self) -> Any:
        """The columns of `gains_table` by decile, or `{model: columns}`; None unless a binary metric ranks."""
        if "gains" not in self._contents.first.details:
            return None
        return self._per_model(lambda one: {name: self._presented(x) for name, x in one.details["gains"].items()})

    def to_dict(self) -> dict[str, Any]:
        """Plain Python values: "metrics", and the other parts that the report has, such as "intervals" and "groups".

        Returns:
            A dict that JSON can hold, but for the names of groups that are not text or numbers.
        """
        return convert.to_dict(self._contents)

    def to_pandas(self) -> "pandas.DataFrame":
        """A frame with a row for each model, group and metric. The rows of all groups together come first.

        Returns:
            The frame, with the columns "metric" and "value", and others where the report has them.
        """
        return convert.to_pandas(self._contents)

    def save(self, path: str | os.PathLike[str], *, title: str = "Evaluation report") -> None:
        """Write one self-contained HTML page, with the tables and the charts. It needs the `plot` extra.

        Args:
            path: The file to write, which ends in ".html".
            title: The page's heading.
        """
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"path must end in .html; got {os.fspath(path)!r}. For other formats, use to_pandas().")
        Path(path).write_bytes(page.document(self._contents, title).encode(errors="backslashreplace"))

    def __repr__(self) -> str:
        return text.render(self._contents)

    def _repr_html_(self) -> str:
        return page.fragment(self._contents)

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, (self._contents,)  # without its device, so that it loads anywhere


def _key(name: Any) -> Any:
    return None if is_missing(name) else plain_label(name)


class _Groups(Mapping[Any, Report]):
    def __init__(self, report: Report) -> None:
        self.contents, self.hand_back = report._contents, report._hand_back
        self.names: np.ndarray = report._contents.grouping.names  # type: ignore[union-attr]

    @cached_property
    def places(self) -> dict[Any, int]:
        return {name: place for place, name in enumerate(plain_labels(self.names))}

    def __getitem__(self, name: Any) -> Report:
        place = self.places[tuple(map(_key, name)) if isinstance(name, tuple) else _key(name)]
        return Report(self.contents.of_group(place), self.hand_back)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<the reports of {len(self):,} groups>"


def contents_of(
    summarised: Mapping[Any, Summarised],
    rows: int,
    groups: Sequence[Any] | np.ndarray | None = None,
    orders: Orders = (),
) -> Contents:
    """`summarised` has each model by its name, or a lone one under None. Call it inside `with backend:`.

    `groups` names the groups of `grouped`. An array is taken to be sorted by value, and a list is not.
    """
    chosen, summaries, grouped = next(iter(summarised.values()))
    positives = positives_of(chosen.plan)
    models = {name: overall(model) for name, model in summarised.items()}
    contents = Contents(
        task=chosen.task,
        thresholds={name: x.metrics.task.threshold for name, x in summarised.items() if not x.metrics.task.hard},
        classes=list(chosen.classes),
        rows=rows,
        size=float(mass_of(chosen.plan, summaries)),
        weighted=not summaries.integer_mass,
        better={key: metric.greater_is_better for key, metric in chosen.metrics.items()},
        aliases={repr(replace(metric, pos_label=None)): key for key, metric in chosen.metrics.items()},
        own_order={key for key, metric in chosen.metrics.items() if metric.options.get("labels") is not None},
        models=models,
        positives=None if positives is None else float(positives(summaries)),
    )
    if groups is not None and grouped is not None:
        names = groups if isinstance(groups, np.ndarray) else as_objects(groups)
        values = {name: by_group(model, names) for name, model in summarised.items()}
        grouping = Grouping(names, np.asarray(grouped.apply(partial(mass_of, chosen.plan)), np.float64), values)
        grouping.positives = None if positives is None else np.asarray(grouped.apply(positives), np.float64)
        in_order = isinstance(groups, np.ndarray) and not any(orders)
        contents.grouping = grouping if in_order else grouping.sorted(orders)
    return contents
