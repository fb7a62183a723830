"""One collective over `torch.distributed`, the same on every rank whatever it holds."""

import sys
from collections.abc import Callable
from typing import Any


def world_size(sync: Any) -> int:
    """How many processes `sync` spans."""
    distributed = sys.modules.get("torch.distributed")
    if sync is False or distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return 1
    return distributed.get_world_size(None if sync is None or sync is True else sync)


def gathered(sync: Any, local_state: Callable[[], Any]) -> list[Any]:
    """Every rank's state, in rank order. A rank that fails sends its error instead, so that all raise together."""
    if sync is None:
        raise ValueError(
            "This job has several processes. Pass sync=True to combine them (every rank must then call compute), "
            "or sync=False for this rank's rows alone."
        )
    try:
        sent = local_state()
    except Exception as error:
        sent = str(error) or repr(error)
    received = [None] * world_size(sync)
    sys.modules["torch.distributed"].all_gather_object(received, sent, group=None if sync is True else sync)
    for rank, state in enumerate(received):
        if isinstance(state, str):
            raise ValueError(f"On rank {rank}: {state}")
    return received
