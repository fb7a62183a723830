"""Carry a thread's current GPU and streams to the threads that work for it."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")
_DONE: Any = object()


class OnCupyStream:
    """As `with stream:`, after which CuPy 14.1 and 14.2 would forget a stream that the caller had chosen with `use`."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        self.previous = sys.modules["cupy"].cuda.get_current_stream()
        self.stream.__enter__()

    def __exit__(self, *error: object) -> None:
        self.stream.__exit__(*error)
        self.previous.use()


class CallerContext:
    """What CuPy, torch and JAX have as current in the thread that makes this. In another process it selects nothing.

    Making it waits for the thread's side streams, and so does the end of each piece of work. Another process, or a
    thread with a default stream of its own, could not otherwise read what they wrote.
    """

    def __init__(self) -> None:
        self._selections: list[Callable[[], AbstractContextManager[Any]]] = []
        if cupy := sys.modules.get("cupy"):
            with suppress(cupy.cuda.runtime.CUDARuntimeError):  # CuPy can be imported where there is no GPU.
                self._note_cupy(cupy.cuda)
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            self._note_torch(torch.cuda)
        if (jax := sys.modules.get("jax")) and jax.config.jax_default_device is not None:
            self._selections.append(partial(jax.default_device, jax.config.jax_default_device))
        self.call(lambda: None)

    def _note_cupy(self, cuda: Any) -> None:
        for gpu in range(cuda.runtime.getDeviceCount()):
            if (stream := cuda.get_current_stream(gpu)).ptr:
                self._selections += [partial(_on_gpu, cuda, gpu), partial(_finishing, stream, OnCupyStream)]
        self._selections.append(partial(_on_gpu, cuda, cuda.runtime.getDevice()))

    def _note_torch(self, cuda: Any) -> None:
        for gpu in range(cuda.device_count()):
            if (stream := cuda.current_stream(gpu)).cuda_stream:
                self._selections.append(partial(_finishing, stream, cuda.stream))
        # It comes first too, since only torch goes back to a new thread's GPU without making a context there.
        on_current_gpu = partial(cuda.device, cuda.current_device())
        self._selections = [on_current_gpu, *self._selections, on_current_gpu]

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with ExitStack() as stack:
            for select in self._selections:
                stack.enter_context(select())
            return function(*arguments)

    def iterate(self, items: Iterable[Result]) -> Iterator[Result]:
        """The items, each made in this context, whichever thread asks for it."""
        iterator = iter(items)
        while (item := self.call(next, iterator, _DONE)) is not _DONE:
            yield item

    def __getstate__(self) -> dict[str, Any]:
        return {"_selections": []}


def _on_gpu(cuda: Any, gpu: int) -> AbstractContextManager[Any]:
    """Selecting a GPU makes a context of hundreds of megabytes there, even if it is the current one already."""
    return nullcontext() if cuda.runtime.getDevice() == gpu else cuda.Device(gpu)


@contextmanager
def _finishing(stream: Any, select: Callable[[Any], AbstractContextManager[Any]]) -> Iterator[None]:
    with select(stream):
        yield
        stream.synchronize()
