"""What the tables of a report hold, and in which order and notation."""

import re
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import f1_score

import gpueval
from gpueval import UndefinedMetricWarning, evaluate
from tests.report.test_showing import Page

dd, pl = pytest.importorskip("dask.dataframe"), pytest.importorskip("polars")
on_dask = pytest.importorskip("gpueval.integrations.dask")
AGES = ["young", "middle", "old"]
BY = ["old", "young", "middle", "old", None, "young", "old", "middle"]
Y, SCORE = [1, 0, 1, 1, 0, 0, 0, 0], [0.9, 0.2, 0.4, 0.7, 0.1, 0.6, 0.3, 0.5]


def table(report, title):
    """The header and the rows of a printed table."""
    (text,) = [part for part in str(report).split("\n\n") if part.splitlines()[0] == title]
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()[1:]]


def streamed(y_true, y_pred, *, task, metrics, by=None, sample_weight=None):
    evaluator = gpueval.Evaluator(metrics, task=task)
    evaluator.update(y_true, y_pred, groups=by, sample_weight=sample_weight)
    return evaluator.report()


def distributed(y_true, y_pred, *, by=None, sample_weight=None, **options):
    given = {"y_true": y_true, "y_pred": y_pred, "by": by, "sample_weight": sample_weight}
    frame = dd.from_pandas(pd.DataFrame({name: x for name, x in given.items() if x is not None}), npartitions=2)
    return on_dask.evaluate(**{name: frame[name] for name in frame.columns}, **options)


every_route = pytest.mark.parametrize("route", [evaluate, streamed, distributed])


@pytest.mark.parametrize("route", [evaluate, distributed])
def test_many_classes_show_the_worst_and_the_commonest_confusions(route):
    rng = np.random.default_rng(0)
    y_true = rng.integers(0, 100, 20_000)
    y_pred = np.where(rng.random(20_000) < y_true / 110, (y_true + rng.integers(1, 3, 20_000)) % 100, y_true)
    report = route(y_true, y_pred, task="multiclass")
    f1 = f1_score(y_true, y_pred, average=None)
    assert [float(row[3]) for row in table(report, "Worst classes")[1:21]] == np.sort(f1)[:20].round(4).tolist()
    wrong = Counter((str(a), str(b)) for a, b in zip(y_true, y_pred, strict=True) if a != b)
    rows = table(report, "Commonest confusions")[1:]
    assert [int(row[2]) for row in rows] == [wrong[row[0], row[1]] for row in rows] == sorted(wrong.values())[:-21:-1]
    assert float(rows[0][3]) == pytest.approx(int(rows[0][2]) / np.sum(y_true == int(rows[0][0])), abs=1e-4)
    assert Page(report._repr_html_()).charts


@every_route
@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
@pytest.mark.filterwarnings("ignore::gpueval.UndefinedMetricWarning")
def test_groups_show_their_positives_in_the_order_of_their_categories(route, metric):
    by, weight = pd.Series(pd.Categorical(BY, AGES, ordered=True)), [2, 1, 5, 1, 1, 1, 1, 1]
    report = route(Y, SCORE, task="binary", metrics=[metric], by=by, sample_weight=weight)
    assert [row[:3] for row in table(report, "By group")] == [
        ["group", "weight", "positives"],
        ["young", "2", "0"],
        ["middle", "6", "5"],
        ["old", "4", "3"],
        ["(missing)", "1", "0"],
    ]
    assert list(report.groups) == [*AGES, None]
    assert report.groups["old"][metric] == 1


@pytest.mark.parametrize(
    ("by", "order"),
    [
        (pd.Categorical(BY, AGES, ordered=True), AGES),
        (pd.DataFrame({"age": pd.Categorical(BY, AGES, ordered=True)}), AGES),
        (pl.Series(BY, dtype=pl.Enum(AGES)), AGES),
        (pa.array(pd.Categorical(BY, AGES, ordered=True)), AGES),
        (pd.Categorical(BY, AGES), sorted(AGES)),
    ],
)
def test_each_librarys_order_is_kept(by, order):
    assert list(evaluate(Y, SCORE, task="binary", metrics=["accuracy"], by=by).groups) == [*order, None]


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, lambda columns: pl.from_pandas(pd.DataFrame(columns))])
def test_several_columns_each_keep_their_order(frame):
    by = frame({"side": list("baaaabbb"), "age": pd.Categorical(BY, AGES, ordered=True)})
    by = by.cast({"age": pl.Enum(AGES)}) if isinstance(by, pl.DataFrame) else by
    groups = evaluate(Y, SCORE, task="binary", metrics=["accuracy"], by=by).groups
    assert list(groups) == [*(("a", age) for age in [*AGES, None]), *(("b", age) for age in AGES)]


def test_each_ordered_group_has_its_own_interval():
    rng = np.random.default_rng(0)
    y_true, by = rng.integers(0, 2, 300), pd.Categorical(rng.choice(AGES, 300), AGES, ordered=True)
    y_score, options = rng.random(300) / 2 + y_true * by.codes / 8, {"task": "binary", "confidence": 0.9}
    report = evaluate(y_true, y_score, metrics=["roc_auc"], by=by, **options)
    for age in AGES:
        alone = evaluate(y_true[by == age], y_score[by == age], metrics=["roc_auc"], **options)
        assert report.groups[age].intervals == alone.intervals


@every_route
def test_warnings_are_on_the_page_whatever_the_filters(route):
    by = pd.Series(["<b>"] * 4 + ["<i>"] * 4)
    with pytest.warns(UndefinedMetricWarning) as raised:
        route(Y, SCORE, task="binary", metrics=["roc_auc"], by=by)
    with warnings.catch_warnings(action="ignore"):
        report = route(Y, SCORE, task="binary", metrics=["roc_auc"], by=by)
    assert report.warnings == [str(warning.message) for warning in raised]
    page = Page(report._repr_html_())
    assert "<i>" in report.warnings[0]
    assert report.warnings[0] in page.words
    assert not page.tags & {"b", "i"}
    assert route(Y, SCORE, task="binary", metrics=["roc_auc"]).warnings == []


@pytest.mark.parametrize("scale", [1e-30, 1e-8, 1e-4, 1, 1e7, 1e13, 1e30])
def test_a_table_has_one_notation_and_hides_no_small_number(scale):
    y_true = np.arange(8.0) * scale
    report = evaluate(y_true, y_true + np.array(SCORE) * scale, task="regression", metrics=["mse", "mae", "rmse", "r2"])
    cells = dict(table(report, "Metrics")[1:])
    assert len({"e" in cell for cell in cells.values()}) == 1
    assert {key: float(cell.replace(",", "")) for key, cell in cells.items()} == pytest.approx(
        dict(report), rel=5e-3, abs=0
    )
