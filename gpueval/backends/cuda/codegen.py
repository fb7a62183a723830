"""Write a traced row program as the C++ that kernels/rows.cuh describes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.cuda.tracer import LookupTable, Requirement, Tracer, loaded
from gpueval.backends.cuda.values import (
    BOOL,
    ROWS,
    ColumnConstants,
    Pick,
    Reduction,
    Untraceable,
    Value,
    c_type,
    convert,
    stored_type,
)
from gpueval.backends.rows import ROW_ARRAYS, Rows
from gpueval.checks import MASK, WEIGHT

FIELDS = Rows._fields[:ROW_ARRAYS]
_EACH_COLUMN = ["#pragma unroll 4", "for (i64 column = lane; column < args.width; column += LANES) {"]


class Form(NamedTuple):
    """All that a trace depends on, of a batch."""

    arrays: tuple[tuple[np.dtype, tuple[int, ...]] | None, ...]  # per field: the dtype, and the shape of one row
    table: LookupTable | None
    ignore: int | None
    names: tuple[str, str]
    axes: int
    lanes: int
    by_column: bool  # does each thread keep to one column, which `load` is given?

    @property
    def loops(self) -> bool:
        """Does a row have columns to loop over?"""
        return not self.by_column and any(array and array[1] not in ((), (1,)) for array in self.arrays)

    @property
    def unroll(self) -> int:
        return 1 if self.loops else 4


class Statement(NamedTuple):
    """C++ that hands results to the sink, with a `{}` for each value."""

    code: str
    values: tuple[Value, ...]


def stand_ins(xp: Tracer, form: Form) -> tuple[Rows, Value | None]:
    """The rows that a program sees, as `portable.blocks.load_block` gives them; and whether a row is present."""
    values: list[Any] = []
    for field, array in zip(FIELDS, form.arrays, strict=True):
        if array is None:
            values.append(None)
            continue
        code = f"row.{field}"
        if _is_pointer(form, array[1]):
            code = f"*(const {stored_type(array[0])}*)({code} + column * args.{field}_step)"
        values.append(loaded(array[0], (ROWS, *array[1]), code))
    y_true, y_pred, weight, mask, group, cells = values
    conditions: list[Any] = [] if mask is None else [convert(mask, BOOL)]
    if numeric_mask := mask is not None and mask.dtype != BOOL:
        xp.require("mask", MASK, mask)
    if form.ignore is not None:
        conditions.append((y_true if y_true.dtype.kind == "i" else xp.wide(y_true)) != form.ignore)
    if weight is not None:
        weight = xp.wide(weight)
        conditions.append(weight != 0)
        xp.require("sample_weight", WEIGHT, weight)
    present = None
    for condition in conditions:
        present = condition if present is None else xp.logical_and(present, condition)
    if numeric_mask:  # a row that is absent for another reason must still get as far as this check
        present = xp.logical_or(present, xp.logical_not(xp.requirements[0].passes))
    if present is not None and present.ndim != 1:
        raise Untraceable("a mask, a weight or an ignored label per column")
    return Rows(y_true, y_pred, weight, None, group, cells, None, 1, form.table, form.names), present


def _is_pointer(form: Form, row_shape: tuple[int, ...]) -> bool:
    return not form.by_column and row_shape not in ((), (1,))


class Writer:
    """Writes one program. Afterwards `constants` holds the values of its parameters, in the order of `Args`."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self.constants: list[Value] = []
        self.declarations: list[str] = []
        self.count = 0

    def program(
        self, present: Value | None, requirements: list[Requirement], statements: list[Statement], outputs: int
    ) -> str:
        present_lines: list[str] = []
        present_name = "true" if present is None else self._emit(present, {}, present_lines)
        run_lines = self._run(requirements, statements)
        return "\n".join(
            [
                f"constexpr int LANES = {self.form.lanes}, UNROLL = {self.form.unroll};",
                *self.declarations,
                *self._args(outputs),
                *self._load(),
                "INLINE bool present(const Args& args, const Row& row) {",
                *_indented([*present_lines, f"return {present_name};"]),
                "}",
                "template <class Fault, class Sink>",
                "INLINE void run(const Args& args, const Row& row, Fault& fault, Sink& sink) {",
                *_indented(run_lines),
                "}",
            ]
        )

    def _fields(self) -> list[tuple[str, np.dtype, tuple[int, ...]]]:
        return [(field, *array) for field, array in zip(FIELDS, self.form.arrays, strict=True) if array]

    def _args(self, outputs: int) -> list[str]:
        """Eight bytes each, in the order that `launch.Launch` packs them."""
        fields, axes = [field for field, _, _ in self._fields()], range(self.form.axes)
        lines = [f"const char* {field};" for field in fields + ["table"] * bool(self.form.table)]
        lines += [f"char* output{number};" for number in range(outputs)]
        lines += [f"i64 rows, width, table_size, table_step, shape[{len(axes)}];"]
        lines += [f"i64 {field}_strides[{len(axes)}], {field}_step;" for field in fields]
        for number, constant in enumerate(self.constants):
            lines.append(f"{'i64' if constant.dtype == BOOL else c_type(constant.dtype)} constant{number};")
        return ["struct Args {", *_indented(lines), "};"]

    def _load(self) -> list[str]:
        members, lines = [], ["Row row;"]
        for axis in range(self.form.axes - 1, 0, -1):
            lines += [f"const i64 at{axis} = (u64)at0 % args.shape[{axis}];", f"at0 = (u64)at0 / args.shape[{axis}];"]
        for field, dtype, row_shape in self._fields():
            offsets = [f"at{axis} * args.{field}_strides[{axis}]" for axis in range(self.form.axes)]
            address = " + ".join([f"args.{field}", *offsets])
            if _is_pointer(self.form, row_shape):
                members.append(f"const char* {field};")
                lines.append(f"row.{field} = {address};")
            else:
                address += f" + column * args.{field}_step" if row_shape else ""
                members.append(f"{stored_type(dtype)} {field};")
                lines.append(f"row.{field} = *(const {stored_type(dtype)}*)({address});")
        if self.form.by_column:
            members.append("i64 column;")
            lines.append("row.column = column;")
        start = "INLINE Row load(const Args& args, i64 at0, i64 column) {"
        return ["struct Row {", *_indented(members), "};", start, *_indented([*lines, "return row;"]), "}"]

    def _in_loop(self, value: Value) -> bool:
        return value.varies and not self.form.by_column

    def _run(self, requirements: list[Requirement], statements: list[Statement]) -> list[str]:
        """Stage by stage: the values that a row has one of, then one loop for all its checks and reductions."""
        roots = [value for r in requirements for value in (r.passes, r.value)]
        values = _in_order([*roots, *(value for statement in statements for value in statement.values)])
        if self.form.by_column and any(isinstance(value, (Pick, Reduction)) for value in values):
            raise Untraceable("totals per column of terms that mix columns")
        names: dict[int, str] = {}
        lines = ["const int lane = threadIdx.x % LANES;", "bool good = true;"]
        lines += ["const i64 column = row.column;"] if self.form.by_column else []
        for stage in range(max((value.stage for value in values), default=0) + 1):
            for value in values:
                if value.stage == stage and not self._in_loop(value):
                    self._emit(value, names, lines)
            body: list[str] = []
            inner, after = dict(names), []
            for number, (_, _, passes, checked) in enumerate(requirements):
                if passes.stage == stage:
                    scope, into = (inner, body) if self._in_loop(passes) else (names, lines)
                    test, shown = self._emit(passes, scope, into), self._emit(checked, scope, into)
                    into.append(f"if (!{test}) good = fault.fail({number}, (double){shown});")
            for value in values:
                if isinstance(value, Reduction) and value.stage == stage + 1:
                    names[id(value)] = name = self._new_name()
                    added = value.code.format(self._emit(value.operands[0], inner, body))
                    lines.append(f"{value.held_as} {name} = {value.start};")
                    body.append(f"{name} = {value.reducer}::of({name}, {added});")
                    after.append(f"{name} = reduce<LANES, {value.reducer}>({name});")
            lines += [*_EACH_COLUMN, *_indented(body), "}", *after] if body else []
        return [*lines, "if (!good) return;", *self._hand_over(statements, names)]

    def _hand_over(self, statements: list[Statement], names: dict[int, str]) -> list[str]:
        once: list[str] = []
        body: list[str] = []
        for code, values in statements:
            looped = any(map(self._in_loop, values))
            line = code.format(*[self._emit(value, names, body) for value in values])
            (body if looped else once).append(line if looped else f"if (lane == 0) {line}")
        return once + ([*_EACH_COLUMN, *_indented(body), "}"] if body else [])

    def _new_name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def _emit(self, value: Value, names: dict[int, str], lines: list[str]) -> str:
        """The name of `value`, after adding to `lines` whatever defines it and is not among `names` yet."""
        if id(value) in names:
            return names[id(value)]
        if value.constant is not None:
            name = f"args.constant{len(self.constants)}"
            self.constants.append(value)
        elif isinstance(value, ColumnConstants):
            if not any(array and array[1] == value.shape[-1:] for array in self.form.arrays):
                raise Untraceable("constants for other columns than the rows have")
            table = self._new_name()
            self.declarations.append(f"__device__ const u64 {table}[] = {{{', '.join(map(hex, value.words))}}};")
            name = f"({c_type(value.dtype)}){value.code.format(f'{table}[column]')}"
        elif isinstance(value, Pick):
            source, column = value.operands
            name, inner = self._new_name(), list[str]()
            inner.append(f"const i64 column = clamp_index({self._emit(column, names, lines)}, args.width);")
            inner.append(f"{name} = {self._emit(source, dict(names), inner)};")
            lines += [f"{c_type(value.dtype)} {name};", "{", *_indented(inner), "}"]
        else:
            code = value.code.format(*[self._emit(operand, names, lines) for operand in value.operands])
            if value.code == "{}" and value.operands[0].constant is None:  # only another shape
                name = code
            else:
                name = self._new_name()
                lines.append(f"const {c_type(value.dtype)} {name} = {code};")
        names[id(value)] = name
        return name


def _in_order(roots: Sequence[Value]) -> list[Value]:
    """Every value that `roots` depend on, each after its operands."""
    found: dict[int, Value] = {}

    def visit(value: Value) -> None:
        if id(value) not in found:
            for operand in value.operands:
                visit(operand)
            found[id(value)] = value

    for root in roots:
        visit(root)
    return list(found.values())


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
