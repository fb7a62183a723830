"""The passes over the rows. `portable` defines them; `numpy` and `cuda` override some for speed."""

from gpueval.backends.locate import HOST, locate
from gpueval.backends.portable.backend import Backend
from gpueval.backends.rows import Array, Rows

__all__ = ["HOST", "Array", "Backend", "Rows", "locate"]
