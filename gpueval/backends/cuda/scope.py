"""Make a GPU current, choose the stream and the allocator for its work, and order that with other streams."""

import threading
from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any, Self

import cupy
from cupy.cuda import runtime

from gpueval.backends.caller import OnCupyStream
from gpueval.backends.cuda import streams
from gpueval.backends.cuda.streams import Stream
from gpueval.backends.rows import Array


class Block:
    """A `with scope:` block that made its GPU current. Blocks for the same GPU inside it only add to `depth`."""

    def __init__(self, scope: "Scope", outer: "list[Block]") -> None:
        self.scope, self.depth, self.previous = scope, 1, scope.number
        self.cupy_stream = cupy.cuda.get_current_stream(scope.number)  # The caller's, as is the allocator.
        self.cupy_allocator: Any = outer[0].cupy_allocator if outer else cupy.cuda.get_allocator()
        self.contexts: tuple[AbstractContextManager[None], ...] = ()
        self.followed: dict[int, Stream] = {}  # Other streams of the caller's, which must wait for the block's work.
        self.borrowed: list[Array] = []  # Arrays of those streams, whose memory must not be reused until they wait.
        self.exported: list[Array] = []  # JAX's arrays, whose memory must not be reused until the work is done.


class _Open(threading.local):
    def __init__(self) -> None:
        self.blocks: list[Block] = []


_open = _Open()


def current_block() -> Block:
    return _open.blocks[-1]


class Scope:
    """`with scope:` makes one GPU current. When blocks for one GPU nest, the outermost decides the stream.

    An array of another library is ready on that library's current stream, so the block and that stream wait for each
    other.
    """

    is_torchs = False  # Are the stream and the allocator torch's, rather than CuPy's current ones?

    def __init__(self, number: int) -> None:
        self.number, self.device = number, cupy.cuda.Device(number)

    def __enter__(self) -> Self:
        blocks = _open.blocks
        if blocks and blocks[-1].scope.number == self.number:
            blocks[-1].depth += 1
            return self
        block = Block(self, blocks)
        block.previous = self._select_gpu()
        if blocks or self.is_torchs:  # Otherwise CuPy is as the caller left it.
            stream, allocator = self._caller_contexts(block)
            is_selected = stream.ptr == block.cupy_stream.ptr
            block.contexts = (allocator,) if is_selected else (OnCupyStream(stream), allocator)
            for context in block.contexts:
                context.__enter__()
        blocks.append(block)
        return self

    def __exit__(self, *error: object) -> None:
        block = _open.blocks[-1]
        if block.depth > 1:
            block.depth -= 1
            return
        try:
            if block.followed or block.exported or streams.is_holding():
                self._finish(block)
        finally:
            _open.blocks.pop()
            for context in block.contexts:
                context.__exit__(None, None, None)
            if block.previous != self.number:
                self._return_to_gpu(block.previous)

    def _select_gpu(self) -> int:
        """Make this GPU current, and return the one that was."""
        if (previous := runtime.getDevice()) != self.number:
            runtime.setDevice(self.number)
        return previous

    def _return_to_gpu(self, previous: int) -> None:
        runtime.setDevice(previous)

    def is_current(self) -> bool:
        """Is this thread inside a `with` block for this GPU? Asking costs less than opening another."""
        blocks = _open.blocks
        return bool(blocks) and blocks[-1].scope.number == self.number

    def _caller_contexts(self, block: Block) -> tuple[Stream, AbstractContextManager[None]]:
        """What selects the stream and the allocator of the caller's library."""
        return block.cupy_stream, cupy.cuda.using_allocator(block.cupy_allocator)

    def _finish(self, block: Block) -> None:
        stream = self.stream()
        for theirs in block.followed.values():
            self.order(stream, theirs)
        if block.exported:
            outermost = next(other for other in _open.blocks if other.scope.number == self.number)
            if outermost is block:
                streams.hold(block.exported, stream)
            else:
                outermost.exported += block.exported
        streams.release_held(stream)

    # Streams

    def stream(self) -> Stream:
        return cupy.cuda.get_current_stream(self.number)

    def stream_identity(self) -> Hashable:
        return streams.identity(cupy.cuda.get_current_stream(self.number))

    def shared_stream(self) -> Stream:
        """The current stream, or what stands for it in other threads."""
        return streams.for_any_thread(self.stream())

    def release_batches(self) -> None:
        """Wait for the kernels that still read JAX's arrays, and let those go."""
        streams.release_held(self.stream(), wait=True)

    def is_capturing(self) -> bool:
        if self.is_current():
            return streams.is_capturing(self.stream())
        with self:
            return self.is_capturing()

    def order(self, first: Stream, then: Stream) -> None:
        """Make the stream `then` wait for the work that is now on `first`. A capture cannot wait for outside work."""
        with self:
            if not any(map(streams.is_capturing, (first, then, self.stream()))):
                then.wait_event(streams.mark(first))

    def wait_for_device(self) -> None:
        self._refuse_in_capture("Reading a result on the host")
        self.device.synchronize()

    def _follow(self, theirs: Stream) -> bool:
        """Order the block's work after `theirs` now, and before it when the block ends. False if it is the block's."""
        ours = self.stream()
        if theirs.ptr == ours.ptr:
            return False
        if streams.is_capturing(theirs) and not streams.is_capturing(ours):
            raise ValueError(
                "One library's stream is being captured in a CUDA graph, but the work goes on another's. "
                "Pass the predictions in the library that captures, or make its stream current in both."
            )
        self.order(theirs, ours)
        current_block().followed[theirs.ptr] = theirs
        return True

    def _refuse_in_capture(self, action: str, advice: str = "") -> None:
        if streams.is_capturing(self.stream()):
            raise ValueError(f"{action} cannot be captured in a CUDA graph. {advice}".strip())
