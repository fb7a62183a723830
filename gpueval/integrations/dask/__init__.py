"""`gpueval.evaluate` for Dask arrays and dataframe columns."""

from gpueval.compiling import never_compile
from gpueval.integrations.extras import installed

with installed("gpueval[dask]"):
    import dask  # noqa: F401

from gpueval.integrations.dask.evaluation import evaluate

__all__ = ["evaluate"]
never_compile(evaluate)
