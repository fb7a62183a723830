"""One `LocalCluster` of two worker processes, on loopback."""

import gc
import os
import pickle
import platform
import resource
import signal
import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gpueval

pytest.importorskip("distributed")

import cloudpickle
import dask
import dask.dataframe as dd
from dask.sizeof import sizeof
from distributed import Client, LocalCluster

from gpueval.integrations.dask import allocator, evaluate, shuffle
from gpueval.integrations.dask.parts import Parts, _futures
from gpueval.summaries.ranges import ranking
from tests.integrations.dask_cases import CASES, assert_same_report, chunked, in_small_ranges


@pytest.fixture(scope="module")
def client():
    """Dask sets variables such as OMP_NUM_THREADS in this process too, so they are put back."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small(monkeypatch, client):
    in_small_ranges(monkeypatch)
    monkeypatch.setattr(shuffle, "FAN_OUT", 4)


def held_keys(client):
    return {key for keys in client.has_what().values() for key in keys}


def large():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400_000)
    return {"y_true": y, "y_pred": rng.random(len(y), np.float32) ** (2 - y).astype(np.float32), "task": "binary"}


@pytest.mark.filterwarnings("ignore::gpueval.UndefinedMetricWarning")
@pytest.mark.parametrize("name", ["text", "by text, weighted", "options", "multiclass labels", "regression"])
def test_the_report_is_the_single_machines(name):
    report = evaluate(**chunked(CASES[name]))
    assert_same_report(pickle.loads(pickle.dumps(report)), gpueval.evaluate(**CASES[name]))


def test_persisted_arrays_and_frames():
    options = CASES["by integers"]
    (held,) = dask.persist(chunked(options))
    assert_same_report(evaluate(**held), gpueval.evaluate(**options))
    table = dd.from_pandas(pd.DataFrame({name: options[name] for name in ("y_true", "y_pred", "by")}), 3).persist()
    assert_same_report(evaluate(table.y_true, table.y_pred, by=table.by, task="binary"), gpueval.evaluate(**options))


def test_columns_stay_together_through_a_join(tmp_path):
    options = CASES["binary"]
    for name in ("y_true", "y_pred"):
        table = pd.DataFrame({"id": range(600), name: options[name], "unused": 0.0}).sample(
            frac=1, random_state=ord(name[-1])
        )
        dd.from_pandas(table.reset_index(drop=True), 4).to_parquet(tmp_path / name)
    table = dd.read_parquet(tmp_path / "y_true").merge(dd.read_parquet(tmp_path / "y_pred"), on="id", broadcast=False)
    assert_same_report(evaluate(table.y_true, table.y_pred, task="binary"), gpueval.evaluate(**options))


def test_a_bad_value_is_raised_on_the_client():
    with pytest.raises(ValueError, match="y_pred contains NaN"):
        evaluate(**chunked(CASES["binary"] | {"y_pred": np.append(np.zeros(599), np.nan)}))


def test_the_client_gets_little_and_the_cluster_keeps_nothing(client, monkeypatch):
    monkeypatch.setattr(shuffle, "MOST_BLOCK", 1 << 20)
    gc.collect()  # an earlier test's traceback may still hold tasks, which would finish during this one
    before = held_keys(client)
    compute, received, sent = Parts.compute, [], []

    def measured(parts):
        sent.extend(len(cloudpickle.dumps(parts.graph[key])) for key in parts.keys if "steps" in key[0])
        received.append(len(cloudpickle.dumps(result := compute(parts))))
        return result

    monkeypatch.setattr(Parts, "compute", measured)
    options = large()
    report = evaluate(**chunked(options, 100_000))
    assert_same_report(report, gpueval.evaluate(**options))
    assert sum(received) < options["y_pred"].nbytes / 8
    assert 0 < max(sent) < 50_000
    deadline = time.monotonic() + 10
    while held_keys(client) - before:
        assert time.monotonic() < deadline, client.has_what()
        time.sleep(0.02)


def test_the_pieces_of_the_shuffle_can_go_as_soon_as_they_are_ranked(monkeypatch):
    compute, wanted = Parts.compute, []

    def noting(parts):
        if "totals" in parts.keys[0][0]:
            wanted.extend(held.key[0].split("-")[1] for reference in _futures.get() if (held := reference()))
        return compute(parts)

    monkeypatch.setattr(Parts, "compute", noting)
    evaluate(**chunked(large(), 100_000), metrics=["roc_auc"])
    assert "rank" in wanted and not {"piece", "merge"} & set(wanted)


def test_ranges_tell_dask_their_size(monkeypatch):
    monkeypatch.setattr(shuffle, "MOST_BLOCK", 1 << 20)
    start, sizes = ranking.Ranged.__init__, []

    def measuring(ordered, ranges, whole):
        sizes.append(sum(ranges.parts.map("size", sizeof).compute()))
        start(ordered, ranges, whole)

    monkeypatch.setattr(ranking.Ranged, "__init__", measuring)
    evaluate(**chunked(large(), 100_000), metrics=["roc_auc"])
    assert sizes == [pytest.approx(4 * 400_000, rel=0.01)]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="about glibc's allocator")
def test_a_task_reuses_memory_and_then_restores_the_workers_setting(client):
    def before_during_and_after():
        def page_faults():
            start = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
            for _ in range(20):
                [np.ones(1 << 17) for _ in range(16)]
            return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - start

        before = page_faults()
        with allocator.reusing_memory():
            during = page_faults()
        return before, during, page_faults()

    before, during, after = client.submit(before_during_and_after).result()
    assert during < min(before, after) / 4


@pytest.mark.parametrize("moment", ["piece", "steps"])
def test_a_killed_worker_changes_nothing(client, monkeypatch, moment):
    """It dies while it holds sorted runs, or ranked ranges."""
    monkeypatch.setattr(shuffle, "MOST_BLOCK", 1 << 20)
    client.wait_for_workers(2)
    derived, killed = Parts.derived, []

    def killing(parts, name, calls):
        if name == moment and not killed:
            held = client.has_what()
            victim = max(held, key=lambda worker: sum("gpueval" in str(key) for key in held[worker]))
            killed.append([key for key in held[victim] if "gpueval" in str(key)])
            os.kill(client.run(os.getpid, workers=[victim])[victim], signal.SIGKILL)
        return derived(parts, name, calls)

    monkeypatch.setattr(Parts, "derived", killing)
    options = large()
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "100MB"}):
        assert_same_report(evaluate(**chunked(options, 50_000)), gpueval.evaluate(**options))
    assert killed[0]


def test_a_failed_evaluation_leaves_nothing_on_the_workers(client):
    before, options = held_keys(client), large()
    options["y_pred"] = {"good": options["y_pred"], "bad": options["y_pred"] * np.nan}
    with pytest.raises(ValueError, match="NaN") as caught:
        evaluate(**chunked(options, 100_000))
    deadline = time.monotonic() + 10
    while held_keys(client) - before:
        assert time.monotonic() < deadline, client.has_what()
        time.sleep(0.02)
    assert caught.tb
