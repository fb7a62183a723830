import importlib
import sys

import pytest
import torch
from torch.utils.data import DistributedSampler

from gpueval import Evaluator
from gpueval.integrations.torch import EvalSampler, padding_mask


@pytest.mark.parametrize("ranks", [1, 2, 4, 7])
@pytest.mark.parametrize("n", [1, 2, 5, 8, 13])
def test_every_row_is_kept_exactly_once(n, ranks):
    shards = [EvalSampler(range(n), ranks, rank) for rank in range(ranks)]
    assert sorted(row for shard in shards for row in shard) == list(range(n))
    assert all(len(shard) == len(list(shard)) == padding_mask(shard).sum() for shard in shards)
    for shuffle in (False, True):
        padded = [DistributedSampler(range(n), ranks, rank, shuffle=shuffle) for rank in range(ranks)]
        kept = torch.cat([torch.tensor(list(shard))[padding_mask(shard)] for shard in padded])
        assert sorted(kept.tolist()) == list(range(n))


def test_five_rows_on_four_ranks():
    y_pred, whole = torch.tensor([0, 1, 1, 1, 1]), Evaluator(["accuracy"], task="binary")
    for rank in range(4):
        sampler = DistributedSampler(y_pred, 4, rank, shuffle=False)
        whole.update([1, 1], y_pred[list(sampler)], mask=padding_mask(sampler))
    assert whole.compute() == {"accuracy": 0.8}


def test_a_single_process_takes_every_row():
    assert list(EvalSampler(range(3))) == [0, 1, 2]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: EvalSampler(iter([1])), "length"),
        (lambda: EvalSampler([1], rank=0), "both"),
        (lambda: EvalSampler([1], 2, 2), "num_replicas"),
        (lambda: padding_mask([0, 1]), "DistributedSampler"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize(
    ("integration", "missing", "advice"),
    [
        ("torch", "torch", "torch"),
        ("lightning", "lightning.fabric.utilities.distributed", "lightning"),
        ("transformers", "accelerate.state", r"transformers\[torch\]"),
        ("dask", "dask", r"gpueval\[dask\]"),
    ],
)
def test_a_missing_library_says_what_to_install(monkeypatch, integration, missing, advice):
    for name in (integration, "padding"):  # Lightning's callback imports the second.
        monkeypatch.delitem(sys.modules, f"gpueval.integrations.{name}", raising=False)
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match=f"pip install '{advice}"):
        importlib.import_module(f"gpueval.integrations.{integration}")
