"""Keep `torch.compile` out of gpueval, without importing torch and without wrapping any function.

Dynamo enters a function in two ways. It inlines those that a compiled frame calls, unless they have the attribute that
`torch.compiler.disable` sets. And it compiles each new Python frame, unless the frame's code is marked to be skipped
along with all that it calls. The mark needs torch, so it is made at once, or else as Dynamo is being imported.
"""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType

_PACKAGE = str(Path(__file__).parent)
_unmarked: list[CodeType] = []


def never_compile(*public: object) -> None:
    """Make these functions, and the methods of these classes, run as they are under `torch.compile`."""
    for function in (function for each in public for function in _functions_of(each)):
        if function.__code__.co_filename.startswith(_PACKAGE):  # Other code may be shared with other packages.
            vars(function).update(_torchdynamo_disable=True, _torchdynamo_disable_msg="gpueval runs outside graphs")
            _unmarked.append(function.__code__)
    if "torch._dynamo" in sys.modules:
        _mark()


def _functions_of(value: object) -> Iterator[FunctionType]:
    bases = value.__mro__ if inspect.isclass(value) else ()
    members = [member for base in bases for member in vars(base).values()] or [value]
    for member in members:
        if isinstance(function := member.fget if isinstance(member, property) else member, FunctionType):
            yield function


def _mark() -> None:
    frames = getattr(getattr(sys.modules.get("torch._C"), "_dynamo", None), "eval_frame", None)
    if frames and hasattr(frames, "set_code_exec_strategy"):  # from torch 2.7
        skip = frames._FrameAction.SKIP
        while _unmarked:
            frames.set_code_exec_strategy(_unmarked.pop(), frames._FrameExecStrategy(skip, skip))


class _DynamoWatcher:
    """A finder that finds nothing. It is only told which modules are being imported."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if _unmarked and name.startswith("torch._dynamo"):
            _mark()


sys.meta_path.insert(0, _DynamoWatcher())
