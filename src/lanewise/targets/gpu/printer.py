"""Prints a kernel as C, in either dialect. No name or text of the user's appears.

A kernel takes a block of memory for each pointer argument, and then one struct of 64-bit words:
the number of the launch's first group, and for each argument its value or its offset in bytes.
"""

from __future__ import annotations

from lanewise.errors import CompilerBugError
from lanewise.ir.dtypes import UNSIGNED
from lanewise.ir.kernel import COMPARISONS, UNIFORM, Block, Function, Instruction, Machine
from lanewise.targets.gpu import expressions, requirements
from lanewise.targets.gpu.dialects import Dialect
from lanewise.targets.gpu.expressions import memory_type, type_name


def entry_point(name: str) -> str:
    return f"lanewise_{name}"


def has_words_in_memory(kernel: Function, machine: Machine) -> bool:
    """Whether the struct is too large to pass, so that it comes in a block of its own."""
    blocks = sum(argument.type.pointer for argument in kernel.arguments)
    return 8 * (blocks + 1 + len(kernel.arguments)) > machine.argument_bytes


def print_kernel(kernel: Function, dialect: Dialect, machine: Machine) -> str:
    printer, features = _Printer(dialect), requirements.features(kernel)
    in_global = dialect.qualifiers["global"]
    parameters = []
    for position, argument in enumerate(kernel.arguments, 1):
        word = f"words.at[{position}]"
        if argument.type.pointer:
            parameters.append(f"{in_global}u8 *block{position}")
            printer.define_pointer(argument, "global", f"block{position} + {word}")
        else:
            printer.define(argument, word)
    printer.print_block(kernel.entry)
    if has_words_in_memory(kernel, machine):
        parameters.append(f"{in_global}const Words *stored")
        printer.arrays.append("  const Words words = *stored;")
    else:
        parameters.append("const Words words")
    return "\n".join([
        *(line for feature, line in dialect.extensions.items() if feature in features),
        dialect.preamble,
        expressions.type_definitions(dialect, requirements.FLOAT64 in features),
        f"typedef struct {{ i64 at[{1 + len(kernel.arguments)}]; }} Words;",
        *printer.tables,
        dialect.entry.format(kernel.group_size),
        f"{entry_point(kernel.name)}({', '.join(parameters)}) {{",
        *printer.arrays,
        *printer.lines,
        "}\n",
    ])  # fmt: skip


class _Printer:
    """Has a method `print_<op>` for each instruction."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.tables: list[str] = []
        self.arrays: list[str] = []  # OpenCL wants shared ones in the outermost scope
        self.lines: list[str] = []
        self._names: dict[int, str] = {}
        self._spaces: dict[int, str] = {}  # of each pointer
        self._depth = 1

    def ref(self, value: Instruction) -> str:
        if value.op == "const":
            return expressions.literal(value.attr, value.type.dtype, self.dialect)
        return self._names.setdefault(value.number, f"v{len(self._names)}")

    def refs(self, i: Instruction) -> list[str]:
        return [self.ref(arg) for arg in i.args]

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    def define(self, i: Instruction, text: str) -> None:
        self.line(f"{type_name(i.type.dtype)} {self.ref(i)} = {text};")

    def define_pointer(self, i: Instruction, space: str, text: str) -> None:
        self._spaces[i.number] = space
        pointer = f"{self.dialect.qualifiers[space]}{memory_type(i.type.dtype)} *"
        self.line(f"{pointer}{self.ref(i)} = ({pointer})({text});")

    def print_block(self, block: Block) -> None:
        for i in block.instructions:
            if i.op in UNIFORM or i.op in COMPARISONS:
                printer = self.print_arithmetic
            else:
                printer = getattr(self, f"print_{i.op}", self.refuse)
            (printer if i.type.lanes <= 1 else self.refuse)(i)

    def print_bodies(self, i: Instruction, header: str) -> None:
        for position, body in enumerate(i.bodies):
            self.line("} else {" if position else f"{header} {{")
            self._depth += 1
            self.print_block(body)
            self._depth -= 1
        self.line("}")

    def refuse(self, i: Instruction) -> None:
        raise CompilerBugError(f"a GPU has no {i.op} of {i.type}")

    def print_arithmetic(self, i: Instruction) -> None:
        dtype = i.args[0].type.dtype
        self.define(i, expressions.arithmetic(i.op, dtype, self.refs(i), self.dialect))

    def print_high_product(self, i: Instruction) -> None:
        self.define(i, f"{self.dialect.functions[i.op]}({', '.join(self.refs(i))})")

    def print_select(self, i: Instruction) -> None:
        self.define(i, "{} ? {} : {}".format(*self.refs(i)))

    def print_convert(self, i: Instruction) -> None:
        (source,) = i.args
        self.define(i, expressions.convert(self.ref(source), source.type.dtype, i.type.dtype))

    def print_bitcast(self, i: Instruction) -> None:
        value, source = self.ref(i.args[0]), i.args[0].type.dtype
        self.define(i, expressions.bitcast(value, source, i.type.dtype, self.dialect))

    def print_var(self, i: Instruction) -> None:
        self.define(i, self.ref(i.args[0]))

    print_read = print_var

    def print_write(self, i: Instruction) -> None:
        self.line("{} = {};".format(*self.refs(i)))

    def print_if(self, i: Instruction) -> None:
        self.print_bodies(i, f"if ({self.ref(i.args[0])})")

    def print_for(self, i: Instruction) -> None:
        (start, stop, step), name = self.refs(i), self.ref(i)
        self.print_bodies(i, f"for (i64 {name} = {start}; {name} < {stop}; {name} += {step})")

    def print_forever(self, i: Instruction) -> None:
        self.print_bodies(i, "for (;;)")

    def print_break(self, i: Instruction) -> None:
        self.line("break;")

    def print_return(self, i: Instruction) -> None:
        self.line("return;")

    def print_group_number(self, i: Instruction) -> None:
        self.define(i, f"words.at[0] + {self.dialect.group}")

    def print_thread_number(self, i: Instruction) -> None:
        self.define(i, self.dialect.thread)

    def print_barrier(self, i: Instruction) -> None:
        self.line(f"{self.dialect.barrier};")

    def _array(self, i: Instruction, space: str, count: int) -> str:
        self._spaces[i.number] = space
        return (
            f"{self.dialect.declarators[space]}{memory_type(i.type.dtype)} {self.ref(i)}[{count}]"
        )

    def print_local(self, i: Instruction) -> None:
        self.arrays.append(f"  {self._array(i, 'private', i.attr)};")

    def print_shared(self, i: Instruction) -> None:
        self.arrays.append(f"  {self._array(i, 'shared', i.attr)};")

    def print_table(self, i: Instruction) -> None:
        numbers = ", ".join(expressions.literal(x, i.type.dtype, self.dialect) for x in i.attr)
        self.tables.append(f"{self._array(i, 'constant', len(i.attr))} = {{{numbers}}};")

    def print_offset(self, i: Instruction) -> None:
        self.define_pointer(i, self._spaces[i.args[0].number], " + ".join(self.refs(i)))

    print_retype = print_offset

    def print_load(self, i: Instruction) -> None:
        self.define(i, f"*{self.ref(i.args[0])}")

    def print_store(self, i: Instruction) -> None:
        self.line("*{} = {};".format(*self.refs(i)))

    def print_atomic(self, i: Instruction) -> None:
        """CUDA has most 64-bit atomics only for unsigned operands, where the sign is no matter."""
        (pointer, *operands), dtype, action = self.refs(i), i.type.dtype, i.attr
        if not dtype.is_integer or dtype.bits < 32:
            self.refuse(i)
        if action == "load":
            action, operands = "add", ["0"]
        element = type_name(dtype if action in ("min", "max") else UNSIGNED[dtype.bits])
        space = self.dialect.qualifiers[self._spaces[i.args[0].number]]
        name = self.dialect.atomic_prefixes[dtype.bits] + self.dialect.atomics[action]
        args = [f"({space}{element} *){pointer}", *(f"({element}){x}" for x in operands)]
        self.define(i, f"{name}({', '.join(args)})")
