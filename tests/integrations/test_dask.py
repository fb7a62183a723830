"""Dask's answers are the single machine's. Most cases run in this process; `test_dask_cluster` has real workers."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import gpueval
from gpueval import metric

pytest.importorskip("dask")

import dask
import dask.array as da
import dask.dataframe as dd

from gpueval.integrations.dask import evaluate, ranges, shuffle
from gpueval.summaries.ranges import runs
from tests.integrations.dask_cases import CASES, assert_same_report, chunked, in_small_ranges


@pytest.fixture(autouse=True)
def in_this_thread(monkeypatch):
    in_small_ranges(monkeypatch)
    with dask.config.set(scheduler="sync"):
        yield


@pytest.mark.filterwarnings("ignore::gpueval.UndefinedMetricWarning")
@pytest.mark.parametrize("name", CASES)
def test_the_report_is_the_single_machines(name):
    assert_same_report(evaluate(**chunked(CASES[name])), gpueval.evaluate(**CASES[name]))


@pytest.mark.parametrize("name", ["binary", "weighted", "by integers", "multiclass logits", "regression"])
def test_chunks_on_a_gpu(name, on_cupy):
    options = chunked(CASES[name])
    for key, x in options.items():
        if isinstance(x, da.Array):
            options[key] = x.map_blocks(on_cupy, meta=on_cupy(x._meta))
    assert_same_report(evaluate(**options), gpueval.evaluate(**CASES[name]))


@pytest.mark.parametrize("seed", range(12))
def test_any_partitioning_and_any_number_of_stages_is_exact(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(shuffle, "FAN_OUT", 2 + seed % 3)
    n = 1500
    y, by = rng.integers(0, 2, n), rng.integers(0, 3, n)
    score = np.where(rng.random(n) < rng.random(), 0.0, rng.normal(size=n).round(seed % 4))
    score = np.sort(score) if seed % 2 else score
    chunks = tuple(np.diff([0, *np.sort(rng.integers(0, n, 5)), n]).tolist())
    columns = {name: da.from_array(x, chunks=(chunks,)) for name, x in {"y_true": y, "y_pred": score, "by": by}.items()}
    report = evaluate(**columns, task="binary", metrics=["roc_auc", "average_precision"])
    assert report["roc_auc"] == gpueval.metrics.roc_auc_score(y, score)
    assert report["average_precision"] == pytest.approx(sk.average_precision_score(y, score), rel=1e-12)
    for group in range(3):
        expected = sk.roc_auc_score(y[by == group], score[by == group])
        assert report.groups[group]["roc_auc"] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("kind", ["distinct", "sorted", "one score", "weighted", "one group"])
def test_no_task_holds_more_than_a_share_of_the_scores(kind, monkeypatch):
    rng, n, held = np.random.default_rng(0), 80_000, []
    y, score = rng.integers(0, 2, n), rng.random(n)
    score = np.sort(score) if kind == "sorted" else score if kind == "distinct" else np.where(score < 0.6, 0.8, score)
    extra = {"weighted": {"sample_weight": rng.random(n)}, "one group": {"by": rng.random(n) < 0.01}}.get(kind, {})

    def counted(pieces):
        stretches = [stretch for run in pieces for stretch in run.stretches]
        held.append(sum(len(stretch.key) for stretch in stretches))
        return stretches

    monkeypatch.setattr(ranges, "stretches_of", counted)
    monkeypatch.setattr(runs, "stretches_of", counted)
    monkeypatch.setattr(shuffle, "FAN_OUT", 3)
    monkeypatch.setattr(shuffle, "MOST_BLOCK", 2000)
    options = {"y_true": y, "y_pred": score, "task": "binary", "metrics": ["roc_auc"], **extra}
    assert_same_report(evaluate(**chunked(options, 5000)), gpueval.evaluate(**options))
    assert 0 < max(held) < n / 4


def test_pairs_past_64_bits_are_counted_exactly():
    mass = np.array([3.0e10 + 1, 7.0e10 + 3])
    run = runs.Run([runs.Stretch(positive, np.array([0.0, 1.0]), mass) for positive in (False, True)])
    (totals,) = ranges.ranked_range(np.empty(0), True, [run]).totals()
    assert totals.twice_wins == (10**11 + 4) ** 2


def test_bins_give_the_evaluators_values_and_bounds():
    options = CASES["by integers"] | {"metrics": ["roc_auc", "average_precision", "ks", "f1"]}
    for by in (None, options["by"]):
        evaluator = gpueval.Evaluator(options["metrics"], task="binary", bins=64)
        evaluator.update(options["y_true"], options["y_pred"], groups=by)
        report = evaluate(**chunked(options | {"by": by}), bins=64)
        assert_same_report(report, evaluator.report())
        assert 0 < abs(report["roc_auc"] - gpueval.evaluate(**options)["roc_auc"]) <= report["roc_auc_error"]


def test_unknown_chunk_sizes():
    y, score = (CASES["binary"][name] for name in ("y_true", "y_pred"))
    columns = [da.from_array(x, chunks)[da.from_array(score > 0.4, chunks)] for x, chunks in [(y, 90), (score, 250)]]
    assert np.isnan(columns[0].shape[0])
    assert_same_report(
        evaluate(*columns, task="binary"), gpueval.evaluate(y[score > 0.4], score[score > 0.4], task="binary")
    )


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 600
    country = pd.Series(rng.choice(["FR", "DE", None], n)).where(np.arange(n) > 150)
    label = np.sort(rng.choice(["bad", "good"], n))
    columns = {"label": label, "score": rng.random(n), "country": country, "kind": pd.Categorical(label)}
    return pd.DataFrame(columns | {f"unused{j}": rng.random(n) for j in range(8)})


@pytest.mark.parametrize("label", ["label", "kind"])
def test_columns_of_parquet_files(frame, tmp_path, label):
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    options = {"task": "binary", "pos_label": "bad"}
    expected = gpueval.evaluate(frame[label], frame.score, by=frame.country, **options)
    one, other = dd.read_parquet(tmp_path), dd.read_parquet(tmp_path, columns=["score", "unused0"], filters=None)
    for score in (one.score, other.score, one.score.values, da.from_array(frame.score.to_numpy(), 77)):
        assert_same_report(evaluate(one[label], score, by=one.country, **options), expected)


def test_columns_stay_together_through_a_filter_and_a_random_order(frame):
    table = dd.from_pandas(frame, npartitions=6).map_partitions(lambda part: part.sample(frac=1))
    table, kept = table[table.country == "FR"], frame[frame.country == "FR"]
    options = {"task": "binary", "pos_label": "good"}
    assert_same_report(
        evaluate(table.label, table.score, **options), gpueval.evaluate(kept.label, kept.score, **options)
    )


def test_a_frames_headings_name_the_classes(frame):
    wide = frame.assign(good=frame.score, bad=1 - frame.score)
    table = dd.from_pandas(wide, npartitions=4)
    report = evaluate(table.label, table[["good", "bad"]], task="multiclass")
    assert_same_report(report, gpueval.evaluate(wide.label, wide[["good", "bad"]], task="multiclass"))


def changed(name, key, value):
    options = dict(CASES[name])
    options[key] = options[key].astype(np.result_type(options[key], np.min_scalar_type(value)))
    options[key][-3] = value
    return options


@pytest.mark.parametrize(
    "options",
    [
        changed("binary", "y_pred", np.nan),
        changed("binary", "y_pred", 1.5),
        changed("binary", "y_true", 2),
        changed("binary", "y_true", 0.25),
        changed("binary", "y_true", np.nan),
        changed("weighted", "sample_weight", -1.0),
        changed("regression", "y_true", np.inf),
        changed("multilabel", "y_true", 3),
        CASES["text"] | {"pos_label": None},
        CASES["text"] | {"pos_label": "ugly"},
        CASES["binary"] | {"sample_weight": np.zeros(600)},
        CASES["binary"] | {"metrics": ["group_auc"]},
        CASES["binary"] | {"threshold": 2},
        CASES["multiclass logits"] | {"labels": [0, 1]},
        CASES["binary"] | {"y_true": np.arange(600) % 2 + 1.0, "y_pred": np.ones(600), "pos_label": 2},
    ],
)
def test_bad_input_raises_the_usual_error(options):
    with pytest.raises(ValueError) as usual:
        gpueval.evaluate(**options)
    with pytest.raises(ValueError) as distributed:
        evaluate(**chunked(options))
    assert str(distributed.value) == str(usual.value)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("binary", {"confidence": 0.95, "method": "bootstrap"}, "method cannot be distributed"),
        ("binary", {"clusters": da.zeros(600)}, "clusters cannot be distributed"),
        ("multiclass logits", {"metrics": ["roc_auc_ovo"]}, "'ovo' cannot be distributed"),
        ("multilabel", {"metrics": [metric("roc_auc", average="samples")]}, "'samples' cannot be distributed"),
        ("regression", {"bins": 16}, "median_absolute_error has no error bound"),
        ("binary", {"by": np.zeros(600)}, "by must be a Dask"),
        ("binary", {"y_pred": da.zeros(599)}, "y_true has 600 rows, but y_pred has 599"),
        ("binary", {"y_pred": da.zeros((600, 2, 2))}, "y_pred must have one or two axes"),
        ("binary", {"y_true": da.zeros(0), "y_pred": da.zeros(0)}, "y_true is empty"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(name, options, words):
    with pytest.raises(ValueError, match=words):
        evaluate(**chunked(CASES[name]) | options)


def test_unknown_options_are_errors_and_defaults_are_not():
    with pytest.raises(TypeError, match="weights"):
        evaluate(**chunked(CASES["binary"]), weights=None)
    assert evaluate(**chunked(CASES["binary"]), confidence=None, n_resamples=1000).size == 600


def never(block):
    raise AssertionError("The collection was computed.")


@pytest.mark.parametrize("kind", ["array", "column"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: gpueval.metrics.roc_auc_score(y, x),
        lambda x, y: gpueval.metrics.f1_score(x, y),
        lambda x, y: gpueval.metrics.mean_squared_error(y, y, sample_weight=x),
        lambda x, y: gpueval.metrics.group_auc_score(y, y, groups=x),
        lambda x, y: gpueval.evaluate(y, {"model": x}, task="binary"),
        lambda x, y: gpueval.evaluate(y, y, task="binary", by=x),
        lambda x, y: gpueval.confidence_interval("roc_auc", y, x),
        lambda x, y: gpueval.Evaluator(["mse"], task="regression").update(y, x),
    ],
)
def test_ordinary_functions_never_gather_a_collection(kind, call):
    array = da.zeros(4, chunks=2).map_blocks(never, meta=np.empty(0))
    with pytest.raises(ValueError, match=r"integrations\.dask\.evaluate"):
        call(array if kind == "array" else dd.from_dask_array(array), [0, 1, 0, 1])
