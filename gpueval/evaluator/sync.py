"""One collective over `torch.distributed`, the same on every rank whatever it holds."""

import os
import sys
from collections.abc import Callable
from typing import Any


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


def gathered(sync: Any, local_state: Callable[[], Any]) -> list[Any]:
    """Every rank's state, in rank order. A rank that fails sends its error instead, so that all raise together."""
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
    try:
        sent = local_state()
    except Exception as error:
        sent = str(error) or repr(error)
    received = [None] * world_size(sync)
    with sys.modules["torch"].inference_mode(False):  # in which gloo has failed in some versions of torch
        distributed.all_gather_object(received, sent, group=None if sync is True else sync)
    for rank, state in enumerate(received):
        if isinstance(state, str):
            raise ValueError(f"On rank {rank}: {state}")
    return received
