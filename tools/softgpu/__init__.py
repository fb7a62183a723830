"""A CUDA device in software, on which the real CuPy, NVRTC and CUDA torch run. README.md is its manual."""

from tools.softgpu.costs import Cost, cost_of, not_executing
from tools.softgpu.inspection import has_context, parameter_sizes
from tools.softgpu.loading import obstacle, start

__all__ = ["Cost", "cost_of", "has_context", "not_executing", "obstacle", "parameter_sizes", "start"]
