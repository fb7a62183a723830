"""Shard an evaluation set over the ranks of a job, so that every row counts exactly once."""

from collections.abc import Iterator, Sized

from gpueval.checks import require_count
from gpueval.compiling import never_compile
from gpueval.integrations.extras import installed

with installed("torch"):
    import torch
    from torch import distributed
    from torch.utils.data import DistributedSampler

__all__ = ["EvalSampler", "padding_mask"]


class EvalSampler(DistributedSampler):
    """Every `num_replicas`-th row from `rank` on, with no padding. Ranks may therefore take unequal steps.

    The defaults are those of the process group at the time of use, so it can be built before the group is. Being a
    `DistributedSampler`, it is not sharded again by Lightning.

    Args:
        dataset: The evaluation set, which must have a length.
        num_replicas: The number of ranks.
        rank: This process's rank.

    Examples:
        >>> [list(EvalSampler(range(5), num_replicas=2, rank=rank)) for rank in (0, 1)]
        [[0, 2, 4], [1, 3]]
    """

    shuffle, drop_last, seed, epoch = False, False, 0, 0

    def __init__(self, dataset: Sized, num_replicas: int | None = None, rank: int | None = None) -> None:
        if not isinstance(dataset, Sized):
            raise ValueError(f"dataset must have a length; got {type(dataset).__name__}.")
        if (num_replicas is None) != (rank is None):
            raise ValueError("Pass both num_replicas and rank, or neither.")
        self.dataset, self._shard = dataset, None
        if rank is not None:
            self._shard = require_count("rank", rank, 0), require_count("num_replicas", num_replicas, rank + 1)

    def _place(self) -> tuple[int, int]:
        if self._shard is None and distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return self._shard or (0, 1)

    @property
    def rank(self) -> int:
        return self._place()[0]

    @property
    def num_replicas(self) -> int:
        return self._place()[1]

    @property
    def total_size(self) -> int:
        return len(self.dataset)

    @property
    def num_samples(self) -> int:
        return len(range(self.rank, self.total_size, self.num_replicas))

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.rank, self.total_size, self.num_replicas))


def padding_mask(sampler: DistributedSampler) -> torch.Tensor:
    """One boolean for each index that this rank's `sampler` yields: false where it repeats a row, as padding.

    Split it by the batch size and pass the pieces as `mask=`, where every rank must take equal steps (FSDP).

    Args:
        sampler: The sampler that pads.

    Returns:
        A boolean vector on the CPU, as long as the sampler.

    Examples:
        >>> padding_mask(DistributedSampler(range(5), num_replicas=2, rank=1))
        tensor([ True,  True, False])
    """
    if not isinstance(sampler, DistributedSampler):
        raise ValueError(f"sampler must be a DistributedSampler; got {type(sampler).__name__}.")
    # Padding is appended after any shuffle, and the list is then dealt out in turn.
    return torch.arange(len(sampler), device="cpu") * sampler.num_replicas + sampler.rank < len(sampler.dataset)


never_compile(EvalSampler, padding_mask)
