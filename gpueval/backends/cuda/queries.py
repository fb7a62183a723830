"""Sums over each query's places in one launch of kernels/queries.cu, which nothing waits for."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, get_args

import numpy as np

from gpueval.backends.cuda.expressions import Expressions, Names, braced
from gpueval.backends.cuda.launch import packed
from gpueval.backends.cuda.sources import BLOCK, assemble
from gpueval.backends.cuda.tracer import Tracer
from gpueval.backends.cuda.values import FLOAT64, ROWS, Value, lift, stored_type
from gpueval.backends.places import FIRST_SUM, Order, Place, PlaceSum, depths
from gpueval.backends.rows import Rows

if TYPE_CHECKING:
    from gpueval.backends.cuda.backend import CudaBackend

_ORDERS = get_args(Order)
_FIELDS = ("rank", "tied", "earlier", "tie_gain", "tie_relevant", "relevant_above")
_NARROW_FLOATS = "struct float32 { u32 bits; }; struct float16 { u16 bits; }; struct bfloat16 { u16 bits; };"
_ENTRY_BYTES = 16
_SUSPECTS = 3
_MOST_SCRATCH_BYTES = 1 << 28  # Fewer blocks run where each needs much.
_ENDLESS = 2**62


def _stored(dtype: np.dtype) -> str:
    """Narrow floats each have a type of their own, since the kernel chooses its functions by type."""
    return stored_type(dtype) if dtype.kind in "biu" or dtype == FLOAT64 else dtype.name


@lru_cache(maxsize=256)
def _source(
    sums: tuple[PlaceSum, ...], score: np.dtype, gain: np.dtype, flag: np.dtype | None, ignores: bool, sparse: bool
) -> tuple[str, bytes]:
    """The kernel's text, and its constants. Each k is one of those, so another k compiles nothing."""
    xp, writer, lines = Tracer(), Expressions(), list[str]()
    place = Place(**{name: Value(FLOAT64, (ROWS,), f"place.{name}") for name in _FIELDS})
    values = [lift(one.at(xp, place, _ENDLESS), FLOAT64) for one in sums]
    for number, (one, value) in enumerate(zip(sums, values, strict=True)):
        own: list[str] = []
        name = writer.emit(value, Names(), own)
        lines += braced(
            f"if constexpr (ORDER == {one.order.upper()})", [*own, f"sums[{FIRST_SUM + number}] += {name};"]
        )
    facts = {"MASKED": flag is not None, "IGNORES": ignores, "SPARSE": sparse, "FLOAT_SCORES": score.kind in "fV"}
    facts["CHECKS_MASK"] = flag is not None and flag.kind != "b"
    needs = ", ".join(str(int(any(one.order == order for one in sums))) for order in _ORDERS)
    generated = [
        _NARROW_FLOATS,
        f"typedef {_stored(score)} Score; typedef {_stored(gain)} Gain; typedef {_stored(flag or gain)} Flag;",
        *(f"constexpr bool {name} = {int(fact)};" for name, fact in facts.items()),
        f"enum {{ {', '.join(_ORDERS).upper()} }}; constexpr int NEEDS[] = {{{needs}}}, SUMS = {len(sums)};",
        f"struct Args {{ i64 unused; {' '.join(writer.constant_members())} }};",
        f"struct Place {{ double {', '.join(_FIELDS)}; }};",
        *braced("template <int ORDER> INLINE void visit(const Args& args, const Place& place, double* sums)", lines),
    ]
    return assemble("\n".join(generated), "queries.cu"), bytes(8) + writer.packed_constants()


def rank_rows(backend: CudaBackend, rows: Rows, sums: tuple[PlaceSum, ...]) -> Rows:
    driver, xp, (n, width) = backend.driver, backend.xp, rows.y_pred.shape
    if driver.is_capturing():
        raise ValueError("Ranking each query's items allocates memory, so it cannot be captured in a CUDA graph.")
    score, gain, mask, starts, columns = rows.y_pred, rows.y_true, rows.cells, None, None
    ignored = rows.ignore
    if sparse := hasattr(gain, "indptr"):
        starts, columns = (backend.asarray(x.astype(np.int64)) for x in (gain.indptr, gain.indices))
        gain = backend.asarray(gain.data)[None, :]
    source, constants = _source(
        sums, score.dtype, gain.dtype, getattr(mask, "dtype", None), ignored is not None, sparse
    )

    depth = depths(sums, width)
    deepest = max(depth.get("scores", 1), depth.get("ideal", 1))
    slots = max(BLOCK, 2 * deepest) if width > max(BLOCK, 2 * deepest) else 0
    room = max(slots, deepest * -(-width // slots)) if slots else width
    each_block = room * _ENTRY_BYTES + sparse * width * gain.itemsize
    blocks = max(min(n, driver.most_blocks, _MOST_SCRATCH_BYTES // each_block), 1)
    entries = xp.empty(blocks * room * _ENTRY_BYTES, dtype=np.uint8)
    dense = xp.empty(blocks * width, dtype=gain.dtype) if sparse else None
    table = xp.empty((n, FIRST_SUM + len(sums) + _SUSPECTS), dtype=np.float64)

    words = [word for x in (score, gain, mask) for word in ((0, 0, 0) if x is None else (x, *x.strides))]
    words += [starts, columns, n, width, ignored, *(depth.get(x, 0) for x in _ORDERS)]
    words += [slots, room, entries, dense, table]
    call = np.void(packed(words) + constants)
    driver.launch(driver.kernel(source, "rank_rows"), blocks, (call,))
    return Rows(table, None, rows.weight, rows.mask, rows.group, names=rows.names)
