"""A report's tables, as text that the terminal and the page each lay out."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpueval.plot.formatting import mass, plain
from gpueval.report.contents import Contents
from gpueval.report.convert import element_names
from gpueval.report.findings import MOST_SHOWN, Findings, worst_classes
from gpueval.report.notation import Cell, between, number, written
from gpueval.stats.results import Comparison, Interval, split_caveat

_MOST_MATRIX = 12  # classes, beyond which a confusion matrix is only drawn
_COLUMNS = {"multiclass": "classes", "multilabel": "labels", "regression": "outputs"}


@dataclass
class Table:
    """The first `labels` columns name the rows, and the rest hold numbers."""

    title: str
    header: list[str]
    cells: Sequence[Sequence[Cell]]
    note: str = ""
    labels: int = 1

    @cached_property
    def rows(self) -> list[list[str]]:
        return written(self.cells)


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else "n/a" if math.isnan(value) else f"{value:.3f}"


def _of(title: str, name: Any) -> str:
    return title if name is None else f"{title}: {plain(name)}"


def headline(contents: Contents) -> str:
    task, parts = contents.task, [f"{contents.task.kind.capitalize()} task"]
    if task.kind == "ranking":  # Its rows may be items.
        parts += [] if contents.weighted else [f"{mass(contents.size)} quer{'y' if contents.size == 1 else 'ies'}"]
    elif contents.rows is not None or not contents.weighted:
        count = contents.size if contents.rows is None else contents.rows
        parts.append(f"{mass(count)} row{'s' * (count != 1)}")
    if contents.weighted:
        parts.append(f"total weight {mass(contents.size)}")
    details = contents.first.details
    if task.kind == "binary":
        share = "" if contents.positives is None else f" ({100 * contents.positives / contents.size:.3g}%)"
        parts.append(f"positive class {plain(contents.classes[1])}{share}")
    elif task.width > 1:
        parts.append(f"{task.width:,} {_COLUMNS[task.kind]}")
    if task.kind in ("binary", "multilabel") and contents.thresholds and {"matrix", "classes"} & details.keys():
        parts.append(_thresholds(contents.thresholds))
    return ", ".join(parts)


def _thresholds(by_model: dict[Any, Any]) -> str:
    if any(isinstance(threshold, tuple) for threshold in by_model.values()):
        return "a threshold for each label"
    if len(values := set(by_model.values())) == 1:
        return f"threshold {values.pop():g}"
    return "thresholds " + " and ".join(f"{threshold:g} for {plain(name)}" for name, threshold in by_model.items())


def metrics(contents: Contents) -> list[Table]:
    interval = f"{100 * contents.level:g}% interval" if contents.level and contents.first.intervals else None
    header, rows = ["metric"], []
    for name in contents.models:
        header += ["value" if name is None else plain(name), *([interval] if interval else [])]
    is_tested = any(one.comparisons for one in contents.models.values())
    differences = {} if is_tested else contents.differences()
    header += [f"{plain(name)} - {header[1]}" for name in differences]
    for key in contents.scalars:
        row: list[Cell] = [plain(key)]
        for one in contents.models.values():
            row.append(number(one.values[key]))
            if interval:
                row.append(_interval_cell(one.intervals.get(key)))
        rows.append(row + [number(found[key], True) if key in found else "" for found in differences.values()])
    note = _by_method(item for one in contents.models.values() for item in one.intervals.items())
    return [Table("Metrics", header, rows, note)] if rows else []


def _by_method(results: Iterable[tuple[str, Interval | Comparison]]) -> str:
    """Which method gave each metric's results, and which of them cannot be trusted."""
    keys: dict[str, dict[str, None]] = {}
    caveats: dict[str, dict[str, None]] = {}
    for key, result in results:
        method, caveat = split_caveat(result.method)
        keys.setdefault(method, {})[plain(key)] = None
        if caveat:
            caveats.setdefault(caveat, {})[plain(key)] = None
    methods = "; ".join(f"{method} for {', '.join(names)}" for method, names in keys.items())
    doubts = [f"* Unreliable for {', '.join(names)}: {caveat}." for caveat, names in caveats.items()]
    return " ".join([f"Methods: {methods}.", *doubts]) if keys else ""


def _interval_cell(result: Interval | Comparison | None) -> Cell:
    if result is None:
        return ""
    return between(result.low, result.high, isinstance(result, Comparison), mark="" if result.reliable else "*")


def _test_cells(findings: Findings, key: str) -> list[Cell]:
    if (test := findings.comparisons.get(key)) is None:
        return ["", "", ""]
    return [_interval_cell(test), p_value(test.p_value), "n/a" if math.isnan(test.p_value) else findings.verdicts[key]]


def comparisons(contents: Contents) -> list[Table]:
    baseline, tables = next(iter(contents.models)), []
    for name, one in contents.models.items():
        if one.comparisons and contents.level:
            header = ["metric", "difference", f"{100 * contents.level:g}% interval", "p", "verdict"]
            rows = [
                [plain(key), number(test.difference, True), *_test_cells(one, key)]
                for key, test in one.comparisons.items()
            ]
            note = f"Paired tests on the same rows. The verdicts allow for all {contents.n_tests:,} tests in the report"
            note += ", by Holm's method; the p-values and the intervals do not."
            if any(test.method == "bootstrap" for test in one.comparisons.values()):
                note += f" The bootstrap's p-values cannot go below {2 / (contents.n_resamples + 1):.1g}."
            note += f" {_by_method(one.comparisons.items())}"
            tables.append(Table(f"{plain(name)} minus {plain(baseline)}", header, rows, note))
    return tables


def _group_label(name: Any) -> str:
    if isinstance(name, tuple):
        return ", ".join(map(_group_label, name))
    return "(missing)" if name is None else plain(name)


def shown_groups(contents: Contents) -> list[tuple[str, Contents]]:
    if not (grouping := contents.grouping):
        return []
    names = [(grouping.name(place), place) for place in grouping.shown]
    return [(_group_label(name), contents.of_group(place)) for name, place in names]


def _counts(group: Contents) -> list[str]:
    return [mass(count) for count in (group.size, group.positives) if count is not None]


def groups(contents: Contents) -> list[Table]:
    """Every metric by group; then the first metric by group with its intervals, or with the paired differences."""
    if not (shown := shown_groups(contents)) or not (keys := shown[0][1].scalars):
        return []
    total, named = len(contents.grouping.names), None not in contents.models  # type: ignore[union-attr]
    note = f"The {MOST_SHOWN} largest of {total:,} groups; to_pandas() has them all." if total > MOST_SHOWN else ""
    size = "weight" if contents.weighted else "queries" if contents.task.kind == "ranking" else "rows"
    counts = [size] if shown[0][1].positives is None else [size, "positives"]
    rows = [
        [label, *([plain(name)] if named else []), *_counts(group), *(number(one.values[key]) for key in keys)]
        for label, group in shown
        for name, one in group.models.items()
    ]
    tables = [Table("By group", ["group", *["model"] * named, *counts, *map(plain, keys)], rows, note, 1 + named)]
    key, (baseline, *others) = keys[0], contents.models
    interval = [f"{100 * contents.level:g}% interval"] if contents.level else []
    for name in others:
        rows = [
            [label, mass(group.size), number(group.differences()[name][key], True)]
            + (_test_cells(group.models[name], key) if interval else [])
            for label, group in shown
        ]
        header = ["group", size, "difference", *(interval and [*interval, "p", "verdict"])]
        note = _by_method((key, test) for _, x in shown if (test := x.models[name].comparisons.get(key)))
        tables.append(Table(f"{plain(key)} by group: {plain(name)} minus {plain(baseline)}", header, rows, note))
    if interval and not others:
        found = [(label, group.first) for label, group in shown if key in group.first.intervals]
        rows = [[label, number(one.values[key]), _interval_cell(one.intervals[key])] for label, one in found]
        note = _by_method((key, one.intervals[key]) for _, one in found)
        tables += [Table(f"{plain(key)} by group", ["group", "value", *interval], rows, note)] if rows else []
    return tables


def arrays(contents: Contents) -> list[Table]:
    """The metrics that are not one number."""
    tables, header = [], ["", *("value" if name is None else plain(name) for name in contents.models)]
    for key in contents.keys:
        is_matrix = key == "confusion_matrix" and len(contents.classes) <= _MOST_MATRIX
        if key not in contents.scalars and not (is_matrix and "matrix" in contents.first.details):  # `details` has it
            columns = [np.ravel(one.values[key]) for one in contents.models.values()]
            show, size = number if columns[0].dtype.kind == "f" else mass, len(columns[0])
            names = element_names(replace(contents, classes=contents.class_names), key, MOST_SHOWN)
            rows = [[plain(name), *(show(column[i]) for column in columns)] for i, name in enumerate(names)]
            tables.append(Table(plain(key), header, rows, f"The first {MOST_SHOWN} of {size:,}." * (size > MOST_SHOWN)))
    return tables


def _by_class(contents: Contents, name: Any) -> Table:
    classes, columns = contents.class_names, contents.models[name].details["classes"]
    *ratios, support = columns.values()
    title, shown, note = "By class", list(range(len(classes))), ""
    if len(classes) > MOST_SHOWN:
        shown = worst_classes(columns["f1"], support).tolist()
        title, note = "Worst classes", f"The {len(shown)} with the lowest F1, of {len(classes):,}."
    rows = [[plain(classes[j]), *(number(x[j]) for x in ratios), mass(support[j])] for j in shown]
    return Table(_of(title, name), ["class", *columns], rows, note)


def details(contents: Contents) -> list[Table]:
    tables, classes = [], contents.classes
    rows: list[list[Cell]]
    for name, one in contents.models.items():
        if "matrix" in one.details and len(classes) <= _MOST_MATRIX:
            rows = [[plain(label), *map(mass, row)] for label, row in zip(classes, one.details["matrix"], strict=True)]
            tables.append(Table(_of("Confusion matrix", name), ["true \\ predicted", *map(plain, classes)], rows))
        if "classes" in one.details:
            tables.append(_by_class(contents, name))
        if len((found := one.details.get("confusions", {})).get("mass", ())):
            header = ["true", "predicted", "weight" if contents.weighted else "rows", "share of the true class"]
            rows = [
                [plain(classes[true]), plain(classes[predicted]), mass(size), number(share)]
                for true, predicted, size, share in zip(*found.values(), strict=True)
            ]
            tables.append(Table(_of("Commonest confusions", name), header, rows, labels=2))
    if quantiles := contents.first.details.get("errors"):
        header = ["share of rows", *("error at most" if name is None else plain(name) for name in contents.models)]
        rows = [
            [f"{share:.0%}", *(number(one.details["errors"][share]) for one in contents.models.values())]
            for share in quantiles
        ]
        tables.append(Table("Absolute errors", header, rows))
    return tables


def gains(contents: Contents) -> list[Table]:
    tables = []
    for name, one in contents.models.items():
        if columns := one.details.get("gains"):
            shown = [
                [(mass if key in ("count", "positives") else number)(x) for x in column]
                for key, column in columns.items()
            ]
            rows = [[str(decile), *cells] for decile, cells in enumerate(zip(*shown, strict=True), 1)]
            header = ["decile", *(key.replace("_", " ") for key in columns)]
            tables.append(Table(_of("Gains table", name), header, rows, "Best scores first. Ties are shared pro rata."))
    return tables
