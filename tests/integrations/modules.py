"""Small models and data for the trainers."""

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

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
