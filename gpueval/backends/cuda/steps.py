"""Trace step terms into the C++ that kernels/steps.cu describes."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpueval.backends.cuda.codegen import Form, Writer
from gpueval.backends.cuda.tracer import Tracer
from gpueval.backends.cuda.values import FLOAT64, ROWS, Value, c_type, lift
from gpueval.backends.keys import Layout
from gpueval.backends.ordered import Mass, Steps, StepTerm

_STEP = "struct Step { Key key; i64 slot, number; double tp, fp, tp_before, fp_before; };"
_ARGS = "const double *besides, *marks; double* table; i64 slots, marks_in_row, table_stride;"
_NO_ROWS = Form((), None, None, ("", ""), 1, 1, False)


class TracedTerms(NamedTuple):
    source: str
    constants: bytes  # the end of `Args`
    besides: list[np.ndarray]  # the vectors, with a value for each segment, that the terms read


def trace(
    layout: Layout, sums: Sequence[StepTerm], maxima: Sequence[StepTerm], kept: Sequence[StepTerm]
) -> TracedTerms:
    """The terms' numbers become parameters, so that the same formulas on other rows compile nothing."""
    xp, writer, besides = Tracer(), Writer(_NO_ROWS), list[np.ndarray]()

    def beside(value: Mass) -> Value | float:
        if not np.ndim(value):
            return float(value)
        besides.append(np.asarray(value, np.float64))
        return Value(FLOAT64, (ROWS,), f"args.besides[{len(besides) - 1} * args.slots + step.slot]")

    score = layout.decode(xp, Value(layout.key, (ROWS,), "step.key"))
    steps = Steps._make([score, *(Value(FLOAT64, (ROWS,), f"step.{name}") for name in Steps._fields[1:5]), beside])
    values = [lift(term(xp, steps), FLOAT64) for term in (*sums, *maxima, *kept)]
    places = [f"terms[{number}]" for number in range(len(sums) + len(maxima))]
    definitions = f"constexpr int SUMS = {len(sums)}, TERMS = {len(places)};"
    places += [f"args.table[{row} * args.table_stride + step.number]" for row in range(len(kept))]
    names, lines = dict[int | str, str](), list[str]()
    for place, value in zip(places, values, strict=True):
        name = writer._emit(value, names, lines)
        lines.append(f"{place} = {name};")
    types = ["i64" if value.dtype.kind == "b" else c_type(value.dtype) for value in writer.constants]
    members = " ".join(f"{name} constant{number};" for number, name in enumerate(types))
    visit = "INLINE void visit(const Args& args, const Step& step, double* terms) {"
    formats = "".join({"double": "d", "u64": "Q"}.get(name, "q") for name in types)
    return TracedTerms(
        "\n".join([definitions, _STEP, f"struct Args {{ {_ARGS} {members} }};", visit, *lines, "}"]),
        struct.pack(formats, *(value.constant for value in writer.constants)),
        besides,
    )
