import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from gpueval import Evaluator

pytest.importorskip("transformers")
pytest.importorskip("lightning")

import transformers

from gpueval.integrations.transformers import compute_metrics
from tests.integrations.modules import classifier, hugging_face_trainer, logits_of, sentences

MODES = pytest.mark.parametrize(
    "mode", [{}, {"batch_eval_metrics": True}, {"eval_do_concat_batches": False}], ids=["whole", "batched", "listed"]
)


@MODES
@pytest.mark.parametrize("tuples", [False, True])
def test_a_binary_classifier_with_two_logits(tmp_path, mode, tuples):
    model, rows = classifier(output_hidden_states=tuples), sentences(18)
    function = compute_metrics(Evaluator(["roc_auc", "accuracy"], task="binary", from_logits=True))
    trainer = hugging_face_trainer(model, function, tmp_path, **mode)
    trainer.evaluate(rows[:6])
    results, logits, y = trainer.evaluate(rows), logits_of(model, rows), np.arange(18) % 2
    assert results["eval_roc_auc"] == pytest.approx(sk.roc_auc_score(y, logits[:, 1] - logits[:, 0]))
    assert results["eval_accuracy"] == sk.accuracy_score(y, logits.argmax(1))


def test_training_keeps_the_best_model_and_stores_plain_numbers(tmp_path):
    model, rows = classifier(3), sentences(12, 3)
    evaluator = Evaluator(["f1_macro", "recall_per_class"], task="multiclass", num_classes=3, from_logits=True)
    options = {"eval_strategy": "no", "save_strategy": "epoch", "metric_for_best_model": "f1_macro"}
    trainer = hugging_face_trainer(model, compute_metrics(evaluator), tmp_path, num_train_epochs=2, **options)
    trainer.train_dataset = trainer.eval_dataset = rows
    trainer.args.eval_strategy = transformers.IntervalStrategy.EPOCH
    trainer.train()
    history = [entry for entry in trainer.state.log_history if "eval_f1_macro" in entry]
    assert trainer.state.best_metric == max(entry["eval_f1_macro"] for entry in history)
    recalls = sk.recall_score(np.arange(12) % 3, logits_of(model.eval(), rows).argmax(1), average=None)
    assert [history[-1][f"eval_recall_per_class_{j}"] for j in range(3)] == recalls.tolist()
    assert evaluator.count == 0


def padded(rows):
    def column(name, fill):
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row[name]) for row in rows], True, fill)

    return {"input_ids": column("input_ids", 0), "labels": column("labels", -100)}


@MODES
def test_a_causal_model_with_ragged_and_ignored_labels(tmp_path, mode):
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=6, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    model, rng = transformers.GPT2LMHeadModel(config).eval(), np.random.default_rng(0)
    texts = [rng.integers(1, 6, 3 + i).tolist() for i in range(10)]
    rows = [{"input_ids": text, "labels": [-100, -100, *text[2:]]} for text in texts]
    evaluator = Evaluator(["accuracy", "perplexity"], task="multiclass", num_classes=6, from_logits=True)
    trainer = hugging_face_trainer(model, compute_metrics(evaluator, shift=True), tmp_path, padded, **mode)
    results, batch = trainer.evaluate(rows), padded(rows)
    with torch.no_grad():
        output = model(**batch)
    right = (output.logits[:, :-1].argmax(-1) == batch["labels"][:, 1:]).sum().item()
    assert results["eval_perplexity"] == pytest.approx(output.loss.exp().item(), rel=1e-5)
    assert results["eval_accuracy"] == right / sum(len(text) - 2 for text in texts)


def test_an_interrupted_evaluation_does_not_leak_into_the_next(tmp_path):
    class Interrupt(transformers.TrainerCallback):
        steps = 0

        def on_prediction_step(self, *args, **kwargs):
            self.steps += 1
            if self.steps == 3:
                raise MemoryError

    function = compute_metrics(Evaluator(["confusion_matrix"], task="binary", from_logits=True))
    trainer = hugging_face_trainer(classifier(), function, tmp_path, batch_eval_metrics=True)
    trainer.add_callback(Interrupt())
    with pytest.raises(MemoryError):
        trainer.evaluate(sentences(18))
    assert sum(value for key, value in trainer.evaluate(sentences(18)).items() if "confusion" in key) == 18


def test_a_regression_keeps_real_targets_of_minus_100():
    function = compute_metrics(Evaluator(["mae"], task="regression"))
    assert function(transformers.EvalPrediction(np.array([[-100.0], [0.0]]), np.array([-100.0, 4]))) == {"mae": 2}
    y_true, y_pred = np.array([[-100.0, 1], [1, -100]]), np.array([[-97.0, 4], [4, -100]])
    assert function(transformers.EvalPrediction(y_pred, y_true)) == {"mae": 3}


def test_a_failure_leaves_no_rows_behind():
    function, y = compute_metrics(Evaluator(["accuracy"], task="binary")), np.array([1])
    function(transformers.EvalPrediction(1 - y, y), compute_result=False)
    with pytest.raises(ValueError, match="2 kinds of label"):
        function(transformers.EvalPrediction((y, y), (y, y)))
    assert function(transformers.EvalPrediction(y, y)) == {"accuracy": 1}
    with pytest.raises(ValueError, match="axis of tokens"):
        compute_metrics(Evaluator(["accuracy"], task="binary"), shift=True)(transformers.EvalPrediction(y, y))


@pytest.mark.parametrize("option", [{"window": 2}, {"means": ["loss"]}])
def test_what_the_trainer_cannot_feed_is_refused(option):
    with pytest.raises(ValueError, match="window and means"):
        compute_metrics(Evaluator("accuracy", task="binary", **option))
