"""What the ranks of `gloo_job` saw."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

pytest.importorskip("lightning")
pytest.importorskip("transformers")

from gpueval import evaluate
from tests.integrations import gloo_job, modules
from tests.integrations.processes import outcomes_of, raised


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return outcomes_of(gloo_job, tmp_path_factory.mktemp("gloo"))


def test_ranks_with_no_data_get_the_whole_result(ranks):
    assert ranks["empty_ranks"] == [{"roc_auc": 0.75}] * 3
    assert ranks["outputs_unknown_to_an_empty_rank"] == [{"mse": 6.25}] * 3


def test_uneven_steps_and_weights_on_some_ranks_only(ranks):
    y, logits, weight = gloo_job.uneven_rows()
    weight[:10] = 1
    local = gloo_job.Evaluator(["roc_auc_ovr"], task="multiclass", num_classes=3, from_logits=True)
    local.update(y, logits, sample_weight=weight)
    expected = {
        **local.compute(),
        "f1_macro": sk.f1_score(y, logits.argmax(1), average="macro", sample_weight=weight),
        "log_loss": sk.log_loss(y, softmax(logits, axis=1), sample_weight=weight),
        "confusion_matrix": sk.confusion_matrix(y, logits.argmax(1), sample_weight=weight),
    }
    for results in ranks["uneven_steps"]:
        for key, value in expected.items():
            np.testing.assert_allclose(results[key], value, rtol=1e-12)
            np.testing.assert_array_equal(results[key], ranks["uneven_steps"][0][key])


def test_every_rank_gets_the_intervals_of_all_the_rows(ranks):
    y, logits, _ = gloo_job.uneven_rows()
    options = {"task": "binary", "metrics": gloo_job.WITH_INTERVALS, "from_logits": True, "confidence": 0.95}
    report = evaluate(y == 1, logits[:, 0], by=logits[:, 1] > 0, **options)
    for overall, of_group in ranks["intervals"]:
        for key in report:
            assert overall[key][:4] == pytest.approx(report.intervals[key][:4], rel=1e-8)
            assert of_group[key][:4] == pytest.approx(report.groups[True].intervals[key][:4], rel=1e-8)


def test_bad_input_on_one_rank_is_raised_on_all_until_a_reset(ranks):
    for first, second in ranks["bad_input_then_reset"]:
        assert raised(first, "On rank 1: y_pred contains NaN")
        assert second == {"roc_auc": 1.0}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("no_rows_anywhere", "no rows"),
        ("different_configurations", "differ in threshold"),
        ("after_the_group", "no torch.distributed group"),
        ("lightning_hidden_padding", "EvalSampler"),
    ],
)
def test_every_rank_raises(ranks, name, words):
    assert all(raised(outcome, words) for outcome in ranks[name]), ranks[name]


def test_compute_repeats_and_leaves_local_state_alone(ranks):
    assert ranks["repeated_compute"] == [([1, 1, 0.75], count) for count in (1, 1, 2)]


def test_a_subgroup_combines_its_members_and_refuses_an_outsider(ranks):
    first, outsider, last = ranks["subgroup"]
    assert first == last == {"accuracy": 0.5}
    assert raised(outsider, "that this rank is in")


def test_unset_sync_asks_and_false_stays_local(ranks):
    for rank, (unset, local) in enumerate(ranks["unset_and_local"]):
        assert raised(unset, "sync=True")
        assert local == {"accuracy": float(rank == 0)}


def test_groups_are_matched_by_name(ranks):
    assert ranks["groups_named_per_rank"] == [{"group_auc": 0.5}] * 3


def test_padding_is_not_counted(ranks):
    for rank, results in enumerate(ranks["padded_shards"]):
        assert results == {"unpadded": 0.75, "masked": 0.75, "naive": 4 / 6, "early": list(range(rank, 7, 3))}


def assert_scored(outcome, name, n, seed=0):
    (logged, results), (logits, y) = outcome, modules.scored(n, seed).tensors
    assert results[name.format("roc_auc")] == pytest.approx(sk.roc_auc_score(y, logits), rel=1e-12)
    assert logged[name.format("roc_auc")] == np.float32(results[name.format("roc_auc")])
    np.testing.assert_array_equal(results[name.format("confusion_matrix")], sk.confusion_matrix(y, logits >= 0))


def test_lightning_counts_each_row_once(ranks):
    for outcome in ranks["lightning_padded"]:
        for index, n in enumerate([16, 13, 12, 17]):
            assert_scored(outcome, f"val_{{}}/dataloader_idx_{index}", n, index)
    for outcome in [*ranks["lightning_unpadded"], ranks["lightning_on_one_rank"][0]]:
        assert_scored(outcome, "test_{}", 13)


def test_the_hugging_face_trainer_counts_each_row_once(ranks):
    logits, y = modules.logits_of(modules.classifier(), modules.sentences(29)), np.arange(29) % 2
    for processes, results in [run for runs in ranks["hugging_face"] for run in runs]:
        assert processes == 3
        assert results["eval_roc_auc"] == pytest.approx(sk.roc_auc_score(y, logits[:, 1] - logits[:, 0]))
        counts = [results[f"eval_confusion_matrix_{i}_{j}"] for i in (0, 1) for j in (0, 1)]
        assert counts == sk.confusion_matrix(y, logits.argmax(1)).ravel().tolist()
