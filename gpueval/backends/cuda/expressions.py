"""Write traced values as C++ statements."""

import struct
from collections.abc import Iterable, Sequence

from gpueval.backends.cuda.values import BOOL, ColumnConstants, Pick, Untraceable, Value, c_type

# The C++ name of each value in scope, by its `id`; and of each load that has been made already, by its code.
Names = dict[int | str, str]

# A kernel's parameters may have to fit in 4 KB, so any constants after these are written into its text.
_MOST_PARAMETERS = 256


class Expressions:
    """The statements of one kernel, whose rows have `columns` columns. They read their constants from `args`."""

    def __init__(self, columns: int = 1) -> None:
        self.columns = columns
        self.constants: list[Value] = []
        self.declarations: list[str] = []  # What must come before the kernel's functions.
        self._names_made = 0

    def new_name(self) -> str:
        self._names_made += 1
        return f"v{self._names_made}"

    def emit(self, value: Value, names: Names, lines: list[str]) -> str:
        """The name of `value`, after adding to `lines` whatever defines it and is not among `names` yet."""
        if id(value) in names:
            return names[id(value)]
        if value.constant is not None and len(self.constants) == _MOST_PARAMETERS:
            bits = hex(int.from_bytes(_packed(value), "little")) + "ULL"
            name = f"from_bits({bits})" if value.dtype.kind == "f" else f"({_member_type(value)}){bits}"
        elif value.constant is not None:
            name = f"args.constant{len(self.constants)}"
            self.constants.append(value)
        elif isinstance(value, ColumnConstants):
            if len(value.words) != self.columns:
                raise Untraceable("constants for other columns than the rows have")
            table = self.new_name()
            self.declarations.append(f"__device__ const u64 {table}[] = {{{', '.join(map(hex, value.words))}}};")
            name = f"({c_type(value.dtype)}){value.code.format(f'{table}[column]')}"
        elif isinstance(value, Pick):
            source, column = value.operands
            name, inner = self.new_name(), list[str]()
            inner.append(f"const i64 column = clamp_index({self.emit(column, names, lines)}, args.width);")
            inner.append(f"{name} = {self.emit(source, dict(names), inner)};")
            lines += [f"{c_type(value.dtype)} {name};", *braced("", inner)]
        else:
            code = value.code.format(*[self.emit(operand, names, lines) for operand in value.operands])
            code = names.get(code, code)
            if value.code == "{}" and value.operands[0].constant is None:  # It differs only in its shape.
                name = code
            else:
                name = self.new_name()
                lines.append(f"const {c_type(value.dtype)} {name} = {code};")
        names[id(value)] = name
        return name

    def constant_members(self) -> list[str]:
        """The members of `Args` that hold the constants, eight bytes each."""
        return [f"{_member_type(value)} constant{number};" for number, value in enumerate(self.constants)]

    def packed_constants(self) -> bytes:
        return b"".join(map(_packed, self.constants))


def _member_type(constant: Value) -> str:
    return "i64" if constant.dtype == BOOL else c_type(constant.dtype)


def _packed(constant: Value) -> bytes:
    return struct.pack({"double": "d", "u64": "Q", "i64": "q"}[_member_type(constant)], constant.constant)


def in_order(roots: Sequence[Value]) -> list[Value]:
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


def braced(heading: str, lines: Iterable[str], after: str = "") -> list[str]:
    return [f"{heading} {{".lstrip(), *[f"  {line}" for line in lines], "}" + after]
