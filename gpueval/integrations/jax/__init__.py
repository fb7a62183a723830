"""An evaluator's state as a pytree, for loops that JAX compiles."""

from gpueval.compiling import never_compile
from gpueval.integrations.extras import installed

with installed("jax>=0.10"):
    from gpueval.integrations.jax.state import MetricState

__all__ = ["MetricState"]

never_compile(MetricState)
