"""Ask the software device what CuPy cannot."""

import ctypes
from functools import cache
from itertools import count, takewhile

from tools.softgpu.loading import start


@cache
def parameter_sizes(function: int) -> list[int]:
    """The bytes in each parameter of the loaded kernel that has this address."""
    return [*takewhile(bool, (start().softgpu_parameter_size(ctypes.c_void_p(function), at) for at in count()))]


def has_context(gpu: int) -> bool:
    """Has this process made a context on that device? On a GPU each takes hundreds of megabytes."""
    flags, active = ctypes.c_uint(), ctypes.c_int()
    start().cuDevicePrimaryCtxGetState(gpu, ctypes.byref(flags), ctypes.byref(active))
    return bool(active.value)
