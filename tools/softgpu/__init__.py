"""A CUDA device in software, on which the real CuPy, NVRTC and CUDA torch run. README.md is its manual."""

from tools.softgpu.costs import Cost, cost_of, not_executing
from tools.softgpu.loading import obstacle, start

__all__ = ["Cost", "cost_of", "not_executing", "obstacle", "start"]
