"""Find, and leave out, the rows that a Lightning loader repeats to give every rank as many."""

from typing import Any, NamedTuple

from lightning.fabric.utilities.distributed import DistributedSamplerWrapper
from torch.utils.data import BatchSampler, DistributedSampler

from gpueval.backends.rows import ROW_ARRAYS, Array, Rows
from gpueval.integrations.torch import padding_mask

_PAD_AT_THE_END = (DistributedSampler.__iter__, DistributedSamplerWrapper.__iter__)
_ADVICE = "Give the loader sampler=gpueval.integrations.torch.EvalSampler(dataset), which does not pad."


class Padded(NamedTuple):
    """The batch whose last sample is a repeat. A rank never has more than one such sample."""

    batch_idx: int
    samples: int

    def without_repeat(self, rows: Rows) -> Rows:
        if self.samples not in (1, rows.shape[0]):
            raise ValueError(
                f"The last of this batch's {self.samples} samples is padding, but y_true has {rows.shape[0]} rows. "
                f"Keep the batch as the first axis. Or: {_ADVICE}"
            )
        arrays: tuple[Array, ...] = rows[:ROW_ARRAYS]
        kept = [None if x is None else x[: self.samples - 1, ...] for x in arrays]
        return Rows._make((*kept, *rows[ROW_ARRAYS:]))


def padded_batch(loader: Any, in_sequence: bool) -> Padded | None:
    batches: Any = getattr(loader, "batch_sampler", None)
    candidates = (batches, getattr(batches, "sampler", None), getattr(loader, "sampler", None))
    sampler = next((each for each in candidates if isinstance(each, DistributedSampler)), None)
    if sampler is None or sampler.total_size <= len(sampler.dataset):
        return None
    plain_batches = batches is None or (type(batches).__iter__ is BatchSampler.__iter__ and batches.sampler is sampler)
    in_order = in_sequence and getattr(loader, "in_order", True)
    if not (plain_batches and in_order and type(sampler).__iter__ in _PAD_AT_THE_END):
        raise ValueError(f"A DistributedSampler repeats rows, and this loader hides which. {_ADVICE}")
    if padding_mask(sampler).all():
        return None
    batch_idx, before = divmod(len(sampler) - 1, 1 if batches is None else batches.batch_size)
    return Padded(batch_idx, before + 1)
