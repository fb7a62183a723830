"""Trace step terms into the C++ that kernels/steps.cu describes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpueval.backends.cuda.expressions import Expressions, Names
from gpueval.backends.cuda.tracer import Tracer
from gpueval.backends.cuda.values import FLOAT64, ROWS, Value, lift
from gpueval.backends.keys import Layout
from gpueval.backends.ordered import Mass, Steps, StepTerm

_STEP = "struct Step { Key key; i64 slot, number; double tp, fp, tp_before, fp_before; };"
_ARGS = "const double *besides, *marks; double* table; i64 slots, marks_in_row, table_stride;"


class TracedTerms(NamedTuple):
    source: str
    constants: bytes  # the end of `Args`
    besides: list[np.ndarray]  # the vectors, with a value for each segment, that the terms read


def trace(
    layout: Layout, sums: Sequence[StepTerm], maxima: Sequence[StepTerm], kept: Sequence[StepTerm]
) -> TracedTerms:
    """The terms' numbers become parameters, so that the same formulas on other rows compile nothing."""
    xp, writer, besides = Tracer(), Expressions(), list[np.ndarray]()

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
    names, lines = Names(), list[str]()
    for place, value in zip(places, values, strict=True):
        name = writer.emit(value, names, lines)
        lines.append(f"{place} = {name};")
    members = " ".join(writer.constant_members())
    visit = "INLINE void visit(const Args& args, const Step& step, double* terms) {"
    return TracedTerms(
        "\n".join([definitions, _STEP, f"struct Args {{ {_ARGS} {members} }};", visit, *lines, "}"]),
        writer.packed_constants(),
        besides,
    )
