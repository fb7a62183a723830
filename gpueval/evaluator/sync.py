"""Collectives over `torch.distributed`, in which all ranks raise or finish together."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from gpueval.evaluator.messages import decoded, encoded


def _torch_distributed() -> Any:
    """The module, if it has a process group."""
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def _processes_without_a_group() -> int:
    """The size of a JAX job, or of a `torchrun` job whose group is not yet made or already destroyed."""
    jax = sys.modules.get("jax")
    if jax and jax.distributed.is_initialized():
        return jax.process_count()
    return int(os.environ.get("WORLD_SIZE") or 1)


def world_size(sync: Any) -> int:
    """How many processes `sync` spans."""
    if sync is False:
        return 1
    distributed = _torch_distributed()
    if sync is None or sync is True:
        return distributed.get_world_size() if distributed else _processes_without_a_group()
    if not (distributed and isinstance(sync, distributed.ProcessGroup)):  # `new_group` gives outsiders a number
        raise ValueError(f"sync must be True, False or a live process group that this rank is in; got {sync!r}.")
    return distributed.get_world_size(sync)


class Ranks:
    """The processes of `sync`. Inside `with ranks:`, all must call the same collectives in the same order.

    Each collective begins with the same exchange of one number, and so does the end of the block. A rank that has
    failed joins whichever comes next, to send its error in place of the number.
    """

    def __init__(self, sync: Any) -> None:
        if sync is None:
            raise ValueError(
                "This job has several processes. Pass sync=True to combine them (every rank must then call compute), "
                "or sync=False for this rank's rows alone."
            )
        if not (distributed := _torch_distributed()):
            raise ValueError(
                "This job has several processes, but no torch.distributed group for sync=True to use. "
                "Initialise one; or pass sync=False, and merge the evaluators yourself."
            )
        self.distributed, self.torch = distributed, sys.modules["torch"]
        self.group = distributed.group.WORLD if sync is True else sync
        self.rank, self.size = distributed.get_rank(self.group), distributed.get_world_size(self.group)
        self.is_open = True  # Can the other ranks still be expected at a collective?
        # NCCL takes only tensors on this rank's GPU, which is the current one unless the group was given another.
        kinds = [pair.partition(":")[0] for pair in distributed.get_backend_config(self.group).split(",")]
        wanted = "cpu" if "cpu" in kinds else self.group.bound_device_id or kinds[0]
        self.device = self.torch.empty(0, device=wanted).device  # By number, since a backend makes its own GPU current.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self._sizes(0)
        elif self.is_open and isinstance(error, Exception):
            self._sizes(0, error)

    def _run(self, collective: Callable[..., None], *arrays: np.ndarray, check: bool = True) -> np.ndarray:
        """Give `collective` the arrays as tensors on the group's device, and return the first as it leaves it.

        With `check`, the ranks first learn whether all have come this far, and have found room for their tensors.
        """
        with self.torch.inference_mode(False):  # Gloo has failed in that mode in some versions of torch.
            tensors = [self.torch.from_numpy(array).to(self.device) for array in arrays]
            if check:
                self._sizes(0)
            self.is_open = False
            collective(*tensors, group=self.group)
            self.is_open = True
            return tensors[0].cpu().numpy()

    def _of_each(self, own: np.ndarray, length: int, *, check: bool) -> np.ndarray:
        """A row from each rank, padded to `length`."""

        def gather(rows: Any, row: Any, group: Any) -> None:
            self.distributed.all_gather(list(rows), row, group)

        rows = np.empty((self.size, length), own.dtype)
        return self._run(gather, rows, np.pad(own, (0, length - len(own))), check=check)

    def _sizes(self, size: int, error: Exception | None = None) -> np.ndarray:
        """Each rank's `size`; or, if any rank has failed, its error."""
        text = None if error is None else str(error) or repr(error)
        message = np.concatenate(encoded(text))
        sizes = self._of_each(np.array([size if error is None else -len(message)], np.int64), 1, check=False)[:, 0]
        if sizes.min() >= 0:
            return sizes
        texts, self.is_open = [*map(decoded, self._of_each(message, -sizes.min(), check=False))], False
        if error is not None and (texts.count(text) == self.size or not isinstance(error, ValueError)):
            raise error
        rank = int(np.argmax(sizes < 0))
        raise ValueError(f"On rank {rank}: {texts[rank]}") from error

    def gathered(self, value: Any) -> list[Any]:
        """Every rank's value, in rank order."""
        data = np.concatenate(encoded(value))
        return [*map(decoded, self._of_each(data, self._sizes(len(data)).max(), check=True))]

    def summed(self, table: np.ndarray) -> np.ndarray:
        """The sum of every rank's table."""
        return self._run(self.distributed.all_reduce, np.array(table, np.float64, order="C"))

    def exchanged(self, values: Sequence[Any]) -> list[Any]:
        """Send each rank its value, and return those that came."""
        messages = [*map(encoded, values)]
        sent = np.array([sum(map(len, message)) for message in messages], np.int64)
        coming = self._run(self.distributed.all_to_all_single, np.empty_like(sent), sent)
        splits = {"output_split_sizes": coming.tolist(), "input_split_sizes": sent.tolist()}
        data, room = np.concatenate([x for message in messages for x in message]), np.empty(coming.sum(), np.uint8)
        received = self._run(partial(self.distributed.all_to_all_single, **splits), room, data)
        return [*map(decoded, np.split(received, coming.cumsum()[:-1]))]
