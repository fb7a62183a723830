"""What stands in for `gpueval.backends.cuda.driver`."""

import contextlib
import ctypes
import os
import re
import sys
from functools import cache
from types import SimpleNamespace

import array_api_compat
import numpy as np

from gpueval.backends.cuda.sources import BLOCK
from gpueval.backends.interop import numpy_to_torch, to_numpy
from tests.backends.cuda.emulator import arrays, compilers
from tests.backends.cuda.emulator.arrays import DEVICE, DeviceArray, Namespace, counts

_DTYPES = {"long long int": "i8", "long long unsigned int": "u8", "unsigned int": "u4", "double": "f8"}


class Kernel:
    def __init__(self, source, name):
        self.source, self.name, self.library = source, name, compilers.load_kernel(source, name)
        self.library.describe_kernel.restype = ctypes.c_char_p
        sizes = (ctypes.c_long * 32)()
        types = re.search(r"Parameters = \{(.*)\}", self.library.describe_kernel(sizes).decode())[1].split(", ")
        self.parameters = list(zip(types, sizes, strict=False))

    def pack(self, arguments):
        """Each argument's bytes, as CuPy would pass it. CuPy does not check them against the signature; this does."""
        packed = []
        for argument, (c_type, size) in zip(arguments, self.parameters, strict=True):
            wrong = f"{self.name} takes {c_type}, and was given {argument!r}"
            if c_type == "Args":
                assert isinstance(argument, np.ndarray) and (argument.size, argument.nbytes) == (1, size), wrong
                assert size <= 4096, "a GPU takes at most 4 KiB of arguments"
            elif not c_type.endswith("*"):
                assert (c_type, type(argument)) in (("long long int", int), ("double", float)), wrong
                argument = np.array(argument, _DTYPES[c_type])
            elif argument is None:
                argument = np.array(0, np.uint64)
            else:
                assert isinstance(argument, DeviceArray) and argument.flags.c_contiguous, wrong
                assert argument.dtype == _DTYPES[c_type.removeprefix("const ").removesuffix("*")], wrong
                argument = np.array(argument.data.ptr, np.uint64)
            packed.append(argument)
        return packed


@cache
def compile_kernel(source, name):
    return Kernel(source, name)


class HostDriver:
    """Kernels run at once, so streams are only names: `orders` lists which was made to wait for which."""

    xp, device, number = Namespace(), DEVICE, 0
    most_blocks = 3  # so that a few thousand rows make every block loop
    backwards = bool(os.environ.get("GPUEVAL_TEST_BACKWARDS"))

    def __init__(self):
        self.current_stream, self.orders, self.graph = SimpleNamespace(ptr=0), [], None

    def __enter__(self):
        arrays.blocks.depth += 1
        return self

    def __exit__(self, *error):
        arrays.blocks.depth -= 1

    def kernel(self, source, name):
        return compile_kernel(source, name)

    def launch(self, kernel, blocks, arguments):
        assert type(blocks) is int and 0 < blocks < 2**31
        packed = kernel.pack(arguments)
        arrays.require_block("A launch")
        counts["launches"] += 1

        def run():
            pointers = (ctypes.c_void_p * len(packed))(*(value.__array_interface__["data"][0] for value in packed))
            finished = compilers.scheduler().launch(kernel.library.run_thread, blocks, BLOCK, pointers, self.backwards)
            assert finished, f"threads of {kernel.name} wait at a barrier or a shuffle that others never reach"

        if self.graph is None:
            run()
        else:
            self.graph.append(run)

    @contextlib.contextmanager
    def capture(self):
        """Record launches instead of running them, and give the function that replays them."""
        self.graph = graph = []
        try:
            yield lambda: [run() for run in graph]
        finally:
            self.graph = None

    def is_capturing(self):
        return self.graph is not None

    def sort(self, keys):
        assert keys.ndim == 1 and keys.flags.c_contiguous and keys.dtype.kind in "iu"
        keys.memory.sort()

    def argsort(self, keys):
        return keys.argsort(kind="stable")

    def stream(self):
        return self.current_stream

    def order(self, first, then):
        self.orders.append((first.ptr, then.ptr))

    def wait_for_device(self):
        counts["read_backs"] += 1
        self.orders.append("device")

    def upload(self, host):
        assert host.dtype.kind in "biufcV" and host.dtype.isnative, f"Unsupported dtype {host.dtype}"
        return self.xp.asarray(host)

    def download(self, x):
        return x.get()

    def borrow(self, x):
        return x if isinstance(x, DeviceArray) else None

    def hand_back(self, x):
        return x if isinstance(x, DeviceArray) else self.upload(x)


class HostTorchDriver(HostDriver):
    """Takes CPU tensors for CUDA ones, so that the caller's arrays are not the backend's."""

    def borrow(self, x):
        return DeviceArray(to_numpy(x)) if array_api_compat.is_torch_array(x) else super().borrow(x)

    def hand_back(self, x):
        return numpy_to_torch(x.memory if isinstance(x, DeviceArray) else x, sys.modules["torch"].device("cpu"))
