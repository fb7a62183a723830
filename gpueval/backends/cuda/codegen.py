"""Write a traced row program as the C++ that kernels/rows.cuh describes."""

from typing import NamedTuple

import numpy as np

from gpueval.backends.cuda.expressions import Expressions, Names, braced, in_order
from gpueval.backends.cuda.layout import Form
from gpueval.backends.cuda.tracer import Requirement, Tracer, loaded
from gpueval.backends.cuda.values import ROWS, Pick, Reduction, Untraceable, Value, stored_type
from gpueval.backends.portable.blocks import presence
from gpueval.backends.rows import ROW_ARRAYS, Rows
from gpueval.checks import WEIGHT

FIELDS = Rows._fields[:ROW_ARRAYS]


class Statement(NamedTuple):
    """C++ that hands results to the sink, with a `{}` for each value."""

    code: str
    values: tuple[Value, ...]


def stand_ins(xp: Tracer, form: Form) -> tuple[Rows, Value | None]:
    """The rows that a program sees, as `portable.blocks.load_block` gives them; and whether a row is present."""

    def stand_in(field: str, dtype: np.dtype, row_shape: tuple[int, ...]) -> Value:
        code = _column_load(field, dtype) if _is_pointer(form, row_shape) else f"row.{field}"
        return loaded(dtype, (ROWS, *row_shape), code)

    values = [array and stand_in(field, *array) for field, array in zip(FIELDS, form.arrays, strict=True)]
    y_true, y_pred, weight, mask, group, cells = values
    present = presence(xp, mask=mask, weight=weight, y_true=y_true, ignore=form.ignore)
    for requirement in xp.requirements:  # A row with a bad mask must get as far as the check that reports it.
        present = xp.logical_or(present, xp.logical_not(requirement.passes))
    if weight is not None:
        weight = xp.wide(weight)
        xp.require("sample_weight", WEIGHT, weight)
    if present is not None and present.ndim != 1:
        raise Untraceable("a mask, a weight or an ignored label per column")
    return Rows(y_true, y_pred, weight, None, group, cells, None, 1, form.table, form.names), present


def _column_load(field: str, dtype: np.dtype) -> str:
    return f"*(const {stored_type(dtype)}*)(row.{field} + column * args.{field}_step)"


def _is_pointer(form: Form, row_shape: tuple[int, ...]) -> bool:
    return not form.by_column and row_shape not in ((), (1,))


class Writer(Expressions):
    """Writes one row program."""

    def __init__(self, form: Form) -> None:
        super().__init__(form.width)
        self.form = form

    def program(
        self, present: Value | None, requirements: list[Requirement], statements: list[Statement], outputs: int
    ) -> str:
        present_lines: list[str] = []
        present_name = "true" if present is None else self.emit(present, {}, present_lines)
        run_lines = self._run(requirements, statements)
        return "\n".join(
            [
                f"constexpr int LANES = {self.form.lanes}, UNROLL = {self.form.unroll};",
                f"constexpr bool CONTIGUOUS = {str(self.form.contiguous).lower()};",
                *self.declarations,
                *self._args(outputs),
                *self._load(),
                *self._load_neighbours(),
                *braced(
                    "INLINE bool present(const Args& args, const Row& row)", [*present_lines, f"return {present_name};"]
                ),
                "template <class Fault, class Sink>",
                *braced("INLINE void run(const Args& args, const Row& row, Fault& fault, Sink& sink)", run_lines),
            ]
        )

    def _fields(self) -> list[tuple[str, np.dtype, tuple[int, ...]]]:
        return [(field, *array) for field, array in zip(FIELDS, self.form.arrays, strict=True) if array]

    def _args(self, outputs: int) -> list[str]:
        """Eight bytes each, in the order that `launch.Launch` and `layout.Layout` pack them."""
        fields, axes = [field for field, _, _ in self._fields()], range(self.form.axes)
        lines = [f"const char* {field};" for field in fields + ["table"] * bool(self.form.table)]
        lines += [f"char* output{number};" for number in range(outputs)]
        lines += [f"i64 rows, width, table_size, table_step, shape[{len(axes)}];"]
        lines += [f"i64 {field}_strides[{len(axes)}], {field}_step;" for field in fields]
        return braced("struct Args", lines + self.constant_members(), ";")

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
        heading = "INLINE Row load(const Args& args, i64 at0, i64 column)"
        return braced("struct Row", members, ";") + braced(heading, [*lines, "return row;"])

    def _load_neighbours(self) -> list[str]:
        lines = []
        for field, dtype, _ in self._fields() if self.form.contiguous and not self.form.loops else ():
            stored = stored_type(dtype)
            lines += [
                f"{stored} {field}[UNROLL];",
                f"load_run((const {stored}*)args.{field}, first, args.rows, {field});",
            ]
            lines += ["#pragma unroll", f"for (int i = 0; i < UNROLL; i++) rows[i].{field} = {field}[i];"]
        return braced("INLINE void load_neighbours(const Args& args, i64 first, Row (&rows)[UNROLL])", lines)

    def _in_loop(self, value: Value) -> bool:
        return value.varies and not self.form.by_column

    def _run(self, requirements: list[Requirement], statements: list[Statement]) -> list[str]:
        """Stage by stage: the values that a row has one of, then one loop for all its checks and reductions."""
        results = [value for statement in statements for value in statement.values]
        values = in_order([*(requirement.passes for requirement in requirements), *results])
        if self.form.by_column and any(isinstance(value, (Pick, Reduction)) for value in values):
            raise Untraceable("totals per column of terms that mix columns")
        names: Names = {}
        lines = ["const int lane = threadIdx.x % LANES;", "bool good = true;"]
        lines += ["const i64 column = row.column;"] if self.form.by_column else []
        last_stage = max((value.stage for value in values), default=0)
        for stage in range(last_stage + 1):
            due = [value for value in values if value.stage == stage]
            if stage == last_stage and not any(map(self._in_loop, due + results)):
                lines.append("if (lane != 0) return;")  # no loop is left, so one thread finishes the row
            for value in due:
                if not self._in_loop(value):
                    self.emit(value, names, lines)
            checks = {number: check for number, check in enumerate(requirements) if check.passes.stage == stage}
            looped = {number: check for number, check in checks.items() if self._in_loop(check.passes)}
            lines += self._checks({number: checks[number] for number in checks if number not in looped}, names)
            reductions = [value for value in values if isinstance(value, Reduction) and value.stage == stage + 1]
            if looped or reductions:
                lines += self._column_loop(looped, reductions, names)
        return [*lines, "if (!good) return;", *self._hand_over(statements, names)]

    def _checks(self, checks: dict[int, Requirement], names: Names) -> list[str]:
        lines: list[str] = []
        for number, (_, _, passes, checked) in checks.items():
            test, failing = self.emit(passes, names, lines), list[str]()
            failing.append(f"good = fault.fail({number}, (double){self.emit(checked, dict(names), failing)});")
            lines += braced(f"if (!{test})", failing)
        return lines

    def _column_loop(self, checks: dict[int, Requirement], reductions: list[Reduction], names: Names) -> list[str]:
        """One pass over the columns. It notes only whether a check failed; a second pass then finds which."""
        passed, inner, body = self.new_name(), self._in_chunk(names), list[str]()
        before, after = [f"bool {passed} = true;"], []
        for check in checks.values():
            body.append(f"{passed} &= {self.emit(check.passes, inner, body)};")
        for reduction in reductions:
            source, *parameters = reduction.operands
            names[id(reduction)] = name = self.new_name()
            start = reduction.code.format(*[self.emit(parameter, names, before) for parameter in parameters])
            before.append(f"{reduction.struct} {name} = {{{start}}};")
            body.append(f"{name}.add(chunk, place, {self.emit(source, inner, body)});")
            after.append(f"{name}.finish<LANES>();")
        if checks:
            again = self._each_column(self._checks(checks, self._in_chunk(names)), unrolled=False)
            after += braced(f"if (!{passed})", again)
        return [*before, *self._each_column(body, unrolled=True), *after]

    def _chunked(self) -> tuple[str, np.dtype]:
        """The array that loops load in chunks. Any other is read a value at a time."""
        with_columns = {field: dtype for field, dtype, shape in self._fields() if _is_pointer(self.form, shape)}
        field = "y_pred" if "y_pred" in with_columns else next(iter(with_columns))
        return field, with_columns[field]

    def _in_chunk(self, names: Names) -> Names:
        return {**names, _column_load(*self._chunked()): "chunk.bits[place]"}

    def _each_column(self, body: list[str], *, unrolled: bool) -> list[str]:
        field, dtype = self._chunked()
        call = f"each_column<{stored_type(dtype)}, LANES, CONTIGUOUS, {str(unrolled).lower()}>"
        heading = f"{call}(row.{field}, args.{field}_step, args.width, [&](const auto& chunk, int place)"
        return braced(heading, ["const int column = chunk.column(place);", *body], ");")

    def _hand_over(self, statements: list[Statement], names: Names) -> list[str]:
        once: list[str] = []
        body: list[str] = []
        for code, values in statements:
            looped = any(map(self._in_loop, values))
            line = code.format(*[self.emit(value, names, body) for value in values])
            (body if looped else once).append(line if looped else f"if (lane == 0) {line}")
        # Neighbouring threads take neighbouring columns here, so that what they store lies side by side.
        loop = braced("for (int column = lane; column < args.width; column += LANES)", body)
        return once + (["#pragma unroll 4", *loop] if body else [])
