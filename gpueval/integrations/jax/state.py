"""The `MetricState`."""

from __future__ import annotations

import json
import zlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

from gpueval.backends import HOST, locate
from gpueval.evaluator import Evaluator
from gpueval.inputs.arrays import numbers
from gpueval.inputs.headings import headings_of
from gpueval.inputs.reader import read
from gpueval.integrations.jax.stores import Batch, Leaves, Store, store_for
from gpueval.integrations.jax.tracing import NO_FAULT, Axes, TracedBackend, require_no_fault
from gpueval.integrations.jax.words import from_words, host_from_words, host_to_words, to_words
from gpueval.summaries.supplied import supplied_rows
from gpueval.typing import ArrayLike, Result

Arguments = list[jax.Array | dict[str, jax.Array] | None]  # those of `update`, in order
_ARGUMENTS = ("y_true", "y_pred", "sample_weight", "mask")
_UNTRACEABLE = (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError)


class _Setup:
    """An empty evaluator, and a store for each of its streams. Equal setups share a compiled program."""

    def __init__(self, evaluator: Evaluator) -> None:
        if evaluator.window:
            raise ValueError("A MetricState cannot have a window. For recent steps, start again from an empty one.")
        if evaluator.task == "ranking":
            raise ValueError(f"A MetricState cannot rank each query's items, as {next(iter(evaluator.metrics))} needs.")
        self.evaluator = blank = evaluator._like()
        self.metrics = blank._local().metrics
        if grouped := [metric.name for metric in blank.metrics.values() if metric.spec.needs_groups]:
            raise ValueError(f"{grouped[0]} needs groups, which a MetricState cannot hold. Use an Evaluator.")
        self.stores: dict[str, Store] = {}
        for key, stream in blank._local().rows.streams.items():
            if (store := store_for(stream)) is None:
                name = self.readers_of(key)[0]
                needs = "capacity= or bins=" if self.metrics.metrics[name].spec.error_bound else "capacity="
                raise ValueError(f"A MetricState has a fixed size, so for {name} the evaluator needs {needs}.")
            self.stores[key] = store
        config = json.dumps([blank._config(), self.metrics.task.width, blank.capacity], sort_keys=True)
        self.checksum = zlib.crc32(config.encode())
        self.key = config, tuple(blank.metrics), blank._expected, tuple(self.metrics.plan.recipes.values()), blank.sync

    def readers_of(self, key: str) -> list[str]:
        """The metrics that read a stream."""
        return [name for name in self.metrics.metrics if key in self.metrics.plan_of(name).recipes]

    def refuse_untraceable(self, key: str, batch: Batch) -> None:
        """Name the metric, among those that share a stream, whose program JAX cannot trace."""
        for name in self.readers_of(key):
            try:
                batch.run(self.metrics.plan_of(name).recipes[key])
            except _UNTRACEABLE as error:
                raise ValueError(
                    f"JAX cannot trace {name}, which branches on values or gives them to NumPy. Use an Evaluator."
                ) from error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Setup) and self.key == other.key

    def __hash__(self) -> int:
        return self.checksum

    def __reduce__(self) -> tuple[type, tuple[Evaluator]]:
        return _Setup, (self.evaluator,)

    def __repr__(self) -> str:
        return repr(self.evaluator)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class MetricState:
    """An evaluator's rows as a pytree of 32-bit arrays, whose shapes never change. Make one with `empty`.

    Examples:
        >>> state = MetricState.empty(Evaluator(["accuracy"], task="binary", from_logits=True))
        >>> step = jax.jit(lambda state, y, logits: state.update(y, logits))
        >>> step(state, jnp.array([0, 1]), jnp.array([-2.0, -0.5])).compute()
        {'accuracy': 0.5}
    """

    _setup: _Setup = field(metadata={"static": True})
    _header: jax.Array  # the setup's checksum, the number of rows, and the number of batches that had weights
    _fault: jax.Array
    _stores: dict[str, Leaves]

    @classmethod
    def empty(cls, evaluator: Evaluator) -> MetricState:
        """A state with no rows.

        Args:
            evaluator: Gives the metrics and their settings; its rows are not used. Ranking metrics need its `bins`
                or `capacity`, and a regression with several outputs its `num_classes`.

        Returns:
            The state. Those of one evaluator have the same tree structure, so a new epoch compiles nothing.
        """
        if not isinstance(evaluator, Evaluator):
            raise ValueError(f"A MetricState is made from a gpueval.Evaluator; got {type(evaluator).__name__}.")
        return jax.tree.map(jnp.array, cls._on_host(_Setup(evaluator)))

    @classmethod
    def _on_host(cls, setup: _Setup) -> MetricState:
        stores = {key: store.empty() for key, store in setup.stores.items()}
        return cls(setup, host_to_words(np.array([setup.checksum, 0, 0])), NO_FAULT, stores)

    def update(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        means: Mapping[str, float | ArrayLike] | None = None,
        axis_name: Hashable | Sequence[Hashable] = None,
    ) -> MetricState:
        """Add a batch. This is a pure function, with no gradient. Bad values are raised by `compute`.

        Args:
            y_true: As for `Evaluator.update`, in a JAX or NumPy array.
            y_pred: The scores, values or predicted labels.
            sample_weight: Each row's weight.
            mask: True for the rows to keep; or, in the shape of `y_true`, for the labels or outputs to keep.
            means: A value for each of the evaluator's `means`: a scalar, which counts once for each row, or one a row.
            axis_name: The mapped axes along which the rows are divided. Under `shard_map` they are found from the
                batch, unless `check_vma` is off. `pmap` and a `vmap` over rows need them too.

        Returns:
            The new state, which holds the rows of every device along those axes.
        """
        values = {k: _as_array(f"means[{k!r}]", x) for k, x in means.items()} if isinstance(means, Mapping) else means
        arrays = [*map(_as_array, _ARGUMENTS, (y_true, y_pred, sample_weight, mask)), values]
        axes = _axes_of_rows(self._header, arrays, axis_name)
        with jax.enable_x64(True), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return _updated(self, arrays, axes)

    def _added(self, arrays: Arguments, axes: Axes) -> MetricState:
        setup, backend = self._setup, TracedBackend()
        self._require_layout()
        y_true, y_pred, weight, mask, means = lax.stop_gradient(arrays)
        y_pred = lax.optimization_barrier(y_pred)  # XLA would compute it anew for each use, with other rounding.
        found = read(backend, setup.evaluator._expected, y_true, {"y_pred": y_pred}, weight, mask=mask)
        if not found:
            return self
        task, metrics = found[0].task, setup.metrics
        metrics.require_fit(found[0])
        if task.width != metrics.task.width and not (task.hard and task.kind == "multiclass"):
            raise ValueError(f"y_pred has {task.width} columns, so the evaluator needs num_classes={task.width}.")
        rows, names = found[0].rows, setup.evaluator.means
        supplied = supplied_rows(backend, metrics.task, rows, names, means) if names or means else {}
        header, (block, present), stores = from_words(self._header), backend.block(rows), {}
        for key, store in setup.stores.items():
            own = backend.block(supplied[key])[0] if key in supplied else block
            batch = Batch(backend, own, present, task.hard, axes, header[1])
            try:
                stores[key] = store.added(self._stores[key], batch)
            except _UNTRACEABLE:
                setup.refuse_untraceable(key, batch)
                raise
        header += jnp.stack([0.0, lax.psum(jnp.sum(present, dtype=jnp.float64), axes), float(weight is not None)])
        return MetricState(setup, to_words(header), backend.ops.first_fault(self._fault, axes), stores)

    def _require_layout(self) -> None:
        layouts = ([(x.shape, x.dtype) for x in jax.tree.leaves(state)] for state in (self, self._on_host(self._setup)))
        if next(layouts) != next(layouts):
            raise ValueError(
                "The arrays of this MetricState have changed shape or dtype. If states were stacked, as by vmap or "
                "pmap, take one with jax.tree.map(lambda x: x[i], state)."
            )

    def to_evaluator(self) -> Evaluator:
        """The rows in an evaluator, for `report`, `merge` and `state_dict`. This waits for the device.

        Returns:
            A new evaluator, with the settings of the one that the state was made from.
        """
        leaves, setup = jax.tree.leaves(self), self._setup
        backend = locate(*leaves)
        self._require_layout()
        state = jax.tree.map(np.array, self)
        checksum, rows, weighted = host_from_words(state._header)
        if checksum != setup.checksum:
            raise ValueError(
                "The arrays of this MetricState are another evaluator's, or were summed or averaged. "
                "To combine devices, give update an axis_name."
            )
        require_no_fault(state._fault)
        spans_processes = not all(getattr(leaf, "is_fully_addressable", True) for leaf in leaves)
        evaluator = setup.evaluator._like(**{"sync": False} if spans_processes else {})
        accumulation = evaluator._local().rows
        arrays = accumulation.export() | {"weighted": np.array(weighted > 0)}
        for key, store in setup.stores.items() if rows else ():
            arrays |= {f"{key}.{name}": x for name, x in store.exported(state._stores[key], int(rows)).items()}
        accumulation.absorb(arrays)
        accumulation.sort_on(backend)
        return evaluator

    def compute(self, *, prefix: str = "", flat: bool = False) -> dict[str, Result]:
        """What `Evaluator.compute` gives for these rows. Call it outside any transformation.

        Args:
            prefix: What to put before each key, such as "val_".
            flat: Whether to give Python floats alone, for JSON and loggers.

        Returns:
            A float for each metric, or an array for one that has several values.
        """
        return self.to_evaluator().compute(prefix=prefix, flat=flat)

    def __repr__(self) -> str:
        return f"MetricState({self._setup!r})"


@partial(jax.jit, static_argnums=2)
def _updated(state: MetricState, arrays: Arguments, axes: Axes) -> MetricState:
    """Explicit sharding would want a layout named for every scatter, so the compiler is left to choose them."""
    added = partial(MetricState._added, axes=axes)
    meshes = [jax.typeof(x).sharding.mesh for x in jax.tree.leaves((arrays, state))]
    if mesh := next((mesh for mesh in meshes if mesh.explicit_axes), None):
        replicated = NamedSharding(mesh, PartitionSpec())
        added = jax.sharding.auto_axes(added, axes=mesh.explicit_axes, out_sharding=replicated)
    return added(state, arrays)


def _as_array(name: str, x: float | ArrayLike | None) -> jax.Array | np.ndarray | None:
    if isinstance(x, jax.Array) or (x is None and name in _ARGUMENTS[2:]):
        return x
    if headings_of(x):
        raise ValueError(f"{name} has named columns, which a MetricState cannot match by name. Pass an array.")
    return numbers(HOST, name, x)


def _varying(x: jax.Array) -> frozenset[Hashable]:
    """The axes of a `shard_map` along which devices may hold different values of `x`."""
    return jax.typeof(x).manual_axis_type.varying


def _axes_of_rows(state: jax.Array, arrays: Arguments, axis_name: Hashable | Sequence[Hashable]) -> Axes:
    """The axes to combine rows along: those in which the batch varies, but for any that have a state a device."""
    mapped = jax.sharding.get_abstract_mesh().manual_axes
    if mapped and not _varying(lax.axis_index(mapped[0])):  # Nothing is known to vary, so `check_vma` is off.
        if axis_name is None:
            raise ValueError(
                "Under pmap, or shard_map with check_vma=False, update needs axis_name: the axes along which the "
                "rows are divided, or () for a separate state on each device."
            )
    elif axis_name is None:
        divided = frozenset().union(*map(_varying, jax.tree.leaves(arrays))) - _varying(state)
        return tuple(axis for axis in mapped if axis in divided)
    return tuple(axis_name) if isinstance(axis_name, (tuple, list)) else (axis_name,)
