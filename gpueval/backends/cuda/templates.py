"""The three kernels that row programs are fused into, and how a program's results reach each."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpueval.backends.cuda.codegen import Statement
from gpueval.backends.cuda.tracer import Tracer
from gpueval.backends.cuda.values import FLOAT32, FLOAT64, INT64, ROWS, Untraceable, Value, convert, lift, stored_type
from gpueval.backends.totals import empty_totals, slots

Output = tuple[np.dtype, tuple[int, ...]]  # The dtype of an array that the kernel fills, and the shape of one row.


class Fused(NamedTuple):
    """What a template needs in order to take a program's results."""

    statements: list[Statement]
    definitions: str = ""  # The constants and types that the template's file expects.
    outputs: tuple[Output, ...] = ()
    cell_bytes: int = 0  # The size of one cell of a histogram in shared memory.


class Template:
    file: ClassVar[str]
    kernel: ClassVar[str]
    takes_neighbours: ClassVar[bool] = False  # May a thread take neighbouring rows, and so load them together?

    @property
    def by_column(self) -> bool:
        return False

    def fuse(self, result: Any, present: Value | None) -> Fused:
        """Take the traced program's `result`, whose type each template declares. `present` is None if all rows are."""
        raise NotImplementedError


@dataclass(frozen=True)
class Count(Template):
    file, kernel, takes_neighbours = "count.cu", "count", True

    def fuse(self, result: list[tuple[Value, Value | None]], present: Value | None) -> Fused:
        weighted = any(weight is not None for _, weight in result)
        statements = []
        for pair, (cell, weight) in enumerate(result):
            values = (convert(cell, INT64),) if weight is None else (convert(cell, INT64), lift(weight, FLOAT64))
            statements.append(Statement(f"sink.add({pair}, {{}}, {1 if weight is None else '{}'});", values))
        definitions = f"constexpr int PAIRS = {max(len(result), 1)};\n"
        definitions += f"typedef {'double' if weighted else 'u32'} Mass;"
        return Fused(statements, definitions, cell_bytes=8 if weighted else 4)


@dataclass(frozen=True)
class Total(Template):
    file, kernel, takes_neighbours = "totals.cu", "totals", True
    kinds: tuple[str, ...]
    shape: tuple[int, ...]

    @property
    def by_column(self) -> bool:
        return bool(self.shape)

    def fuse(self, result: tuple[list[Value], Value | None], present: Value | None) -> Fused:
        terms, weight = result
        if len(terms) != len(self.kinds) or any(term.shape != (ROWS, *self.shape) for term in terms):
            raise Untraceable("terms that do not match the totals")
        values = [lift(value, FLOAT64) for value in [*terms, *([] if weight is None else [weight])]]
        mass = "1.0" if weight is None else f"{{{len(terms)}}}"
        counted = f"{mass} > 0" if weight is not None and weight.varies else "true"
        row = [mass, "0.0"]  # This is the table of totals for one row. The sink fills in the number of rows.
        for number, kind in enumerate(self.kinds):
            term = f"{{{number}}}"
            sums = {"sum": [f"{term} * {mass}"], "squares": [f"{term} * {term} * {mass}"]}
            row += (sums | {"max": [term], "spread": [term, "0.0", "0.0"], "covariance": ["0.0"]})[kind]
        merges = ", ".join(f"{kind.title()}At<{slot}>" for kind, slot in slots(self.kinds))
        definitions = f"constexpr int SLOTS = {len(empty_totals(self.kinds))}, WEIGHTED = {int(weight is not None)};\n"
        add = f"sink.add({counted}, " + "{{{{" + ", ".join(row) + "}}}});"
        return Fused([Statement(add, tuple(values))], f"{definitions}#define TERMS {merges}")


@dataclass(frozen=True)
class Write(Template):
    file, kernel = "write.cu", "write_rows"
    flag_present: bool = False  # If rows can be absent, add a last output that is true for the others.

    def fuse(self, result: tuple[Value, ...], present: Value | None) -> Fused:
        values = [*result, *([present] if self.flag_present and present is not None else [])]
        statements = []
        for number, value in enumerate(values):
            if value.shape[0] is not ROWS or value.ndim > 2 or ROWS in value.shape[1:]:
                raise Untraceable("a result that is not one per row")
            stored, place = stored_type(value.dtype), "sink.row * args.width + column" if value.varies else "sink.row"
            code = f"(({stored}*)args.output{number})[{place}] = ({stored}){{}};"
            statements.append(Statement(code, (Tracer().bits(value) if value.dtype == FLOAT32 else value,)))
        return Fused(statements, outputs=tuple((value.dtype, value.shape[1:]) for value in values))
