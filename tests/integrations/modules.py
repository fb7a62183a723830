"""Small models and data for the trainers."""

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from gpueval import Evaluator

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def scored(n, seed=0):
    """Logits that tell something of their labels."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return TensorDataset(torch.tensor(rng.normal(size=n) + y, dtype=torch.float32), torch.tensor(y))


def loader(n, seed=0, **options):
    return DataLoader(scored(n, seed), **{"batch_size": 4, **options})


class Passing(lightning.LightningModule):
    """Its logits are its inputs, times the sign listed for the epoch."""

    def __init__(self, evaluator, signs=(1,)):
        super().__init__()
        self.evaluator, self.signs, self.unused = evaluator, signs, torch.nn.Parameter(torch.zeros(()))

    def training_step(self, batch):
        return self.unused**2

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.evaluator.update(batch[1], batch[0] * self.signs[self.current_epoch % len(self.signs)])

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Training(Passing):
    """It makes its own evaluators, and gives the mean of its inputs as its loss."""

    def __init__(self, window=None):
        super().__init__(Evaluator("roc_auc", task="binary", from_logits=True))
        self.train_evaluator = Evaluator("roc_auc", task="binary", from_logits=True, means=["loss"], window=window)

    def training_step(self, batch):
        self.train_evaluator.update(batch[1], batch[0], means={"loss": batch[0].mean()})
        return super().training_step(batch)


class Failing(Training):
    """It raises in one step, before or after it has updated its evaluator."""

    def __init__(self, step, after_update):
        super().__init__()
        self.step, self.after_update = step, after_update

    def training_step(self, batch):
        if self.global_step != self.step:
            return super().training_step(batch)
        if self.after_update:
            super().training_step(batch)
        raise OSError("The disk is gone.")


class Resumable:
    """A loader that goes on from where a checkpoint left it."""

    def __init__(self, batches):
        self.batches, self.done, self.skipped = list(batches), 0, 0

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        self.done, self.skipped = self.skipped % len(self), 0
        for batch in self.batches[self.done :]:
            self.done += 1
            yield batch

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.skipped = state["done"]


class Recording(lightning.pytorch.loggers.Logger):
    name, version = "recording", 0

    def __init__(self):
        self.rows = []

    def log_metrics(self, metrics, step=None):
        self.rows.append((step, dict(metrics)))

    def log_hyperparams(self, *args, **kwargs):
        pass


def classifier(num_labels=2, **config):
    from transformers import BertConfig, BertForSequenceClassification

    torch.manual_seed(0)
    sizes = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return BertForSequenceClassification(
        BertConfig(**sizes, intermediate_size=8, num_labels=num_labels, initializer_range=0.5, **config)
    ).eval()


def sentences(n, num_labels=2):
    ids = np.random.default_rng(0).integers(1, 20, (n, 5))
    return [{"input_ids": row.tolist(), "labels": i % num_labels} for i, row in enumerate(ids)]


def logits_of(model, rows):
    with torch.no_grad():
        return model(torch.tensor([row["input_ids"] for row in rows])).logits.double().numpy()


def hugging_face_trainer(model, function, folder, collator=None, **options):
    from transformers import Trainer, TrainingArguments

    options = {"per_device_eval_batch_size": 4, "use_cpu": True, "report_to": [], "disable_tqdm": True, **options}
    return Trainer(model, TrainingArguments(str(folder), **options), data_collator=collator, compute_metrics=function)
