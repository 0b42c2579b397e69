"""Prints a kernel as an LLVM module: control flow becomes branches, and variables become phis.

The output goes straight to code generation. LLVM's optimiser would double the compile time and
has nothing left to find, since the builder has already shared, hoisted and vectorised. Only a
serial kernel asks for it: that is a user's loop, with flags, checks and branches to fold.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.ir.kernel import Block, Function, Instruction, Watch, walk
from lanewise.targets.cpu.checkpoints import Checkpoints
from lanewise.targets.cpu.instructions import InstructionPrinter
from lanewise.targets.cpu.isa import Isa
from lanewise.targets.cpu.syntax import type_name

ENTRY_POINT = "kernel"
NEEDS_OPTIMISER = "; optimise"  # as a module's first line

# Touching the stack at once keeps LLVM from making the frame later. There, the loop that probes a
# large frame would overwrite r11 without asking whether it holds a value.
_FRAME = ["  %frame = alloca i8", "  store volatile i8 0, ptr %frame"]
_RARELY = ', !prof !{!"branch_weights", i32 1, i32 2000}'
# Keeps a test of `a & b` whole. That the two seldom hold together says nothing of either.
_UNSPLIT = ", !unpredictable !{}"
_WATCH = "ptr %watch"


class _Edge(NamedTuple):
    """A jump out of the block `label`, and the variables' values as it is taken."""

    label: str
    variables: dict[int, str]


class _FunctionPrinter(InstructionPrinter):
    def __init__(
        self, isa: Isa, declarations: dict[str, str], callees: list[Function], checks: Checkpoints
    ) -> None:
        super().__init__(isa, declarations)
        self.callees, self.checks = callees, checks
        self.label: str | None = "entry"  # None after a jump, where nothing is reachable
        self.variables: dict[int, str] = {}
        self.exits: list[tuple[str, list[_Edge]]] = []  # of the enclosing loops
        self.allowance, self.is_serial = _WATCH, False

    def print_function(self, function: Function, header: str) -> str:
        for argument in function.arguments:
            self.names[argument.number] = self.fresh("%a")
        if function.is_serial:
            self.allocas.append("  %allowance = alloca i64")
            self.allowance, self.is_serial = "ptr %allowance", True
        self.copy_word(_WATCH, self.allowance)
        self.print_block(function.entry)
        self.copy_word(self.allowance, _WATCH)
        if self.label and self.isa.is_x86 and any(i.op == "stream" for i in walk(function.entry)):
            self.intrinsic("x86.sse.sfence", "void")  # other threads will read what it stored
        ending = ["  ret i64 0"] if self.label else []
        ending += ["stop:", "  ret i64 0"] * (function in self.checks.stoppable)
        signature = f"define {header}({self.arguments(function, *function.arguments)}) #0 {{"
        return "\n".join([signature, "entry:", *_FRAME, *self.allocas, *self.lines, *ending, "}"])

    def copy_word(self, source: str, target: str) -> None:
        if source != target and self.label:
            self.lines.append(f"  store i64 {self.define(f'load i64, {source}')}, {target}")

    def arguments(self, function: Function, *values: Instruction) -> str:
        return ", ".join(
            [*map(self.typed, values), *[_WATCH] * (function in self.checks.stoppable)]
        )

    def print_block(self, block: Block) -> None:
        for instruction in block.instructions:
            if self.label:
                self.print(instruction)

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def leave(self, branch: str, changed: list[Instruction]) -> list[_Edge]:
        """End the current block, if it is reachable."""
        if not self.label:
            return []
        self.lines.append(f"  br {branch}")
        edge = _Edge(self.label, {cell.number: self.variables[cell.number] for cell in changed})
        self.label = None
        return [edge]

    def phi(self, cell: Instruction, edges: list[_Edge]) -> str:
        sources = ", ".join(f"[{edge.variables[cell.number]}, %{edge.label}]" for edge in edges)
        return f"phi {type_name(cell.type)} {sources}"

    def join(self, label: str, edges: list[_Edge], changed: list[Instruction]) -> None:
        if edges:
            self.start(label)
            for cell in changed:
                self.variables[cell.number] = self.define(self.phi(cell, edges))

    def changed_by(self, owner: Instruction) -> list[Instruction]:
        """The variables from outside that a loop or branch writes."""
        writes = (i.args[0] for body in owner.bodies for i in walk(body) if i.op == "write")
        depth = owner.bodies[0].depth
        return list({cell.number: cell for cell in writes if cell.block.depth < depth}.values())

    def print_var(self, i: Instruction) -> str:
        self.variables[i.number] = self.ref(i.args[0])
        return ""

    def print_read(self, i: Instruction) -> str:
        return self.variables[i.args[0].number]

    def print_write(self, i: Instruction) -> str:
        self.variables[i.args[0].number] = self.ref(i.args[1])
        return ""

    def print_if(self, i: Instruction) -> str:
        changed = self.changed_by(i)
        labels, end = (
            [self.fresh(name) for name in ("then", "else")[: len(i.bodies)]],
            self.fresh("end"),
        )
        taken, skipped, *_ = *labels, end
        weights = _RARELY if i.attr == "rare" else ""
        if weights and self.is_serial and i.args[0].op == "and":
            weights += _UNSPLIT
        branch = f"{self.typed(i.args[0])}, label %{taken}, label %{skipped}{weights}"
        (before,) = self.leave(branch, changed)
        edges = [before] * (skipped == end)
        for label, body in zip(labels, i.bodies):
            self.start(label)
            self.variables.update(before.variables)
            self.print_block(body)
            edges += self.leave(f"label %{end}", changed)
        self.join(end, edges, changed)
        return ""

    def pay(self, price: int | str) -> None:
        """A checkpoint: take from the thread's allowance, and ask the runtime once it is spent."""
        spent, paid = self.fresh("spent"), self.fresh("paid")
        left = self.define(f"sub i64 {self.define(f'load i64, {self.allowance}')}, {price}")
        self.lines.append(f"  store i64 {left}, {self.allowance}")
        is_spent = self.define(f"icmp slt i64 {left}, 0")
        self.leave(f"i1 {is_spent}, label %{spent}, label %{paid}{_RARELY}", [])
        self.start(spent)
        field = self.define(f"getelementptr i64, {_WATCH}, i64 {Watch.ATTEND}")
        answer = self.define(f"call i64 {self.define(f'load ptr, ptr {field}')}({_WATCH}) cold")
        self.copy_word(_WATCH, self.allowance)
        self.leave(f"i1 {self.define(f'icmp ne i64 {answer}, 0')}, label %stop, label %{paid}", [])
        self.start(paid)

    @contextmanager
    def head(self, label: str, entries: list[_Edge], cells: list[Instruction]) -> Iterator[None]:
        """The top of a loop. Add the jumps back to `entries` within the block."""
        self.start(label)
        phis = [(cell, self.fresh()) for cell in cells]
        place = len(self.lines)
        self.variables.update((cell.number, name) for cell, name in phis)
        yield
        self.lines[place:place] = [f"  {name} = {self.phi(cell, entries)}" for cell, name in phis]

    def repeat(
        self, loop: Instruction, stop: str, head: str, end: str, cells: list[Instruction]
    ) -> list[_Edge]:
        """Jump to `head` if the loop has more rounds before `stop`, and else to `end`."""
        if loop.op == "forever" or not self.label:
            return self.leave(f"label %{head}", cells)
        more = self.define(f"icmp slt i64 {self.variables[loop.number]}, {stop}")
        return self.leave(f"i1 {more}, label %{head}, label %{end}", cells)

    def print_for(self, i: Instruction) -> str:
        """A loop tested at its foot. `forever` is the same without a counter."""
        changed, (body,) = self.changed_by(i), i.bodies
        cells, stop = changed, ""
        if is_counted := i.op == "for":
            cells, stop = [*changed, i], self.ref(i.args[1])
            self.variables[i.number] = self.ref(i.args[0])
        head, end = self.fresh("loop"), self.fresh("done")
        entries = self.repeat(i, stop, head, end, cells)
        exits = entries * is_counted
        self.exits.append((end, exits))
        with self.head(head, entries, cells):
            is_stretched = body in self.checks.stretches
            self.print_stretch(i, cells) if is_stretched else self.print_round(i)
            pays = body in self.checks.prices and not is_stretched
            onward = self.fresh("again") if pays else head
            edges = self.repeat(i, stop, onward, end, cells)
            exits += edges * is_counted
            if pays and edges:
                self.start(onward)
                self.pay(self.checks.prices[body])
                edges = self.leave(f"label %{head}", cells)
            entries += edges
        self.exits.pop()
        self.join(end, exits, changed)
        return ""

    def print_round(self, loop: Instruction) -> None:
        index = self.names[loop.number] = self.variables.get(loop.number, "")
        self.print_block(loop.bodies[0])
        if self.label and loop.op == "for":
            step = self.ref(loop.args[2])
            index = self.define(f"add nsw i64 {index}, {step}")
            # LLVM rewrites only innermost loops, but would spend a tenth of its time on the others.
            if not self.is_serial and any(i.op in ("for", "forever") for i in walk(loop.bodies[0])):
                index = self.define(f"freeze i64 {index}")
            self.variables[loop.number] = index

    def print_stretch(self, loop: Instruction, cells: list[Instruction]) -> None:
        """Many rounds for one payment, as a loop of their own."""
        first, step, (body,) = self.variables[loop.number], loop.args[2].attr, loop.bodies
        rest = self.define(f"sub i64 {self.ref(loop.args[1])}, {first}")
        longest = str(self.checks.stretches[body] * step)
        span = self.intrinsic("umin.i64", "i64", ("i64", rest), ("i64", longest))
        self.pay(self.define(f"mul i64 {span}, {-(-self.checks.prices[body] // step)}"))
        stop = self.define(f"add nsw i64 {first}, {span}")
        head, end = self.fresh("stretch"), self.fresh("done")
        entries = self.leave(f"label %{head}", cells)
        with self.head(head, entries, cells):
            self.print_round(loop)
            entries += self.repeat(loop, stop, head, end, cells)
        self.join(end, entries[1:], cells)

    print_forever = print_for

    def print_break(self, i: Instruction) -> str:
        end, exits = self.exits[-1]
        assert self.label
        exits.append(_Edge(self.label, dict(self.variables)))
        self.leave(f"label %{end}", [])
        return ""

    def print_return(self, i: Instruction) -> str:
        self.lines.append(f"  ret {self.typed(i.args[0])}")
        self.label = None
        return ""

    def print_invoke(self, i: Instruction) -> str:
        if i.attr not in self.callees:
            self.callees.append(i.attr)
        arguments = self.arguments(i.attr, *i.args)
        result = self.define(f"call i64 @f{self.callees.index(i.attr)}({arguments})")
        if i.attr in self.checks.stoppable:
            self.pay(0)  # if it was stopped, what it left must not be used
        return result


def print_module(kernel: Function, isa: Isa) -> str:
    """The kernel and the functions that it invokes. No name or text of the user's appears."""
    declarations: dict[str, str] = {}
    functions, bodies, checks = [kernel], [], Checkpoints(kernel)
    for position, function in enumerate(functions):  # grows as callees are found
        header = f"internal i64 @f{position}" if position else f"i64 @{ENTRY_POINT}"
        printer = _FunctionPrinter(isa, declarations, functions, checks)
        bodies.append(printer.print_function(function, header))
    width = 8 * isa.machine.vector_bytes
    # Windows has a probing routine of its own, and there LLVM would take this for another's name.
    probe = "" if "windows" in isa.triple else '"probe-stack"="inline-asm" '
    attributes = (
        f'nounwind "tune-cpu"="{isa.tune}" {probe}'
        f'"prefer-vector-width"="{width}" "min-legal-vector-width"="{width}"'
    )
    parts = [f'target triple = "{isa.triple}"', *bodies, *declarations.values()]
    if kernel.is_serial:
        parts, attributes = [NEEDS_OPTIMISER, *parts], f'{attributes} "no-builtins"'
    return "\n".join([*parts, f"attributes #0 = {{ {attributes} }}", ""])
