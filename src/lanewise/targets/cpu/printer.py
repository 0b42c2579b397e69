"""Prints a kernel as an LLVM module: control flow becomes branches, and variables become phis.

The output goes straight to code generation. LLVM's optimiser would double the compile time and
has nothing left to find, since the builder has already shared, hoisted and vectorised.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir.kernel import Block, Function, Instruction, walk
from lanewise.targets.cpu.instructions import InstructionPrinter
from lanewise.targets.cpu.isa import Isa
from lanewise.targets.cpu.syntax import type_name

ENTRY_POINT = "kernel"

# Touching the stack at once keeps LLVM from making the frame later. There, the loop that probes a
# large frame would overwrite r11 without asking whether it holds a value.
_FRAME = ["  %frame = alloca i8", "  store volatile i8 0, ptr %frame"]


class _Edge(NamedTuple):
    """A jump out of the block `label`, and the variables' values as it is taken."""

    label: str
    variables: dict[int, str]


class _FunctionPrinter(InstructionPrinter):
    def __init__(self, isa: Isa, declarations: dict[str, str], callees: list[Function]) -> None:
        super().__init__(isa, declarations)
        self.callees = callees
        self.label: str | None = "entry"  # None after a jump, where nothing is reachable
        self.variables: dict[int, str] = {}
        self.exits: list[tuple[str, list[_Edge]]] = []  # of the enclosing loops

    def print_function(self, function: Function, header: str) -> str:
        for argument in function.arguments:
            self.names[argument.number] = self.fresh("%a")
        self.print_block(function.entry)
        ending = ["  ret i64 0"] if self.label else []
        signature = f"define {header}({self.typed(*function.arguments)}) #0 {{"
        return "\n".join([signature, "entry:", *_FRAME, *self.allocas, *self.lines, *ending, "}"])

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
        taken, skipped, end = self.fresh("then"), self.fresh("else"), self.fresh("end")
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if i.attr == "rare" else ""
        branch = f"{self.typed(i.args[0])}, label %{taken}, label %{skipped}{weights}"
        (before,) = self.leave(branch, changed)
        edges = []
        for position, label in enumerate((taken, skipped)):
            self.start(label)
            self.variables.update(before.variables)
            if position < len(i.bodies):
                self.print_block(i.bodies[position])
            edges += self.leave(f"label %{end}", changed)
        self.join(end, edges, changed)
        return ""

    def print_for(self, i: Instruction) -> str:
        """A loop tested at its foot. `forever` is the same without a counter."""
        changed = self.changed_by(i)
        head, end = self.fresh("loop"), self.fresh("done")
        counter = [i] if i.op == "for" else []
        exits: list[_Edge] = []

        def repeat(position: str) -> list[_Edge]:
            if not counter:
                return self.leave(f"label %{head}", changed)
            self.variables[i.number] = position
            more = self.define(f"icmp slt i64 {position}, {self.ref(i.args[1])}")
            edges = self.leave(f"i1 {more}, label %{head}, label %{end}", changed + counter)
            exits.extend(edges)
            return edges

        entries = repeat(self.ref(i.args[0]) if counter else "")
        self.start(head)
        phis = [(cell, self.fresh()) for cell in changed + counter]
        place = len(self.lines)
        self.variables.update((cell.number, name) for cell, name in phis)
        index = self.names[i.number] = self.variables.get(i.number, "")
        self.exits.append((end, exits))
        self.print_block(i.bodies[0])
        self.exits.pop()
        if self.label and counter:
            index = self.define(f"add nsw i64 {index}, {self.ref(i.args[2])}")
        entries += repeat(index) if self.label else []
        self.lines[place:place] = [f"  {name} = {self.phi(cell, entries)}" for cell, name in phis]
        self.join(end, exits, changed)
        return ""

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
        return self.define(f"call i64 @f{self.callees.index(i.attr)}({self.typed(*i.args)})")


def print_module(kernel: Function, isa: Isa) -> str:
    """The kernel and the functions that it invokes. No name or text of the user's appears."""
    declarations: dict[str, str] = {}
    functions, bodies = [kernel], []
    for position, function in enumerate(functions):  # grows as callees are found
        header = f"internal i64 @f{position}" if position else f"i64 @{ENTRY_POINT}"
        printer = _FunctionPrinter(isa, declarations, functions)
        bodies.append(printer.print_function(function, header))
    width = 8 * isa.machine.vector_bytes
    # Windows has a probing routine of its own, and there LLVM would take this for another's name.
    probe = "" if "windows" in isa.triple else '"probe-stack"="inline-asm" '
    attributes = (
        f'nounwind "tune-cpu"="{isa.tune}" {probe}'
        f'"prefer-vector-width"="{width}" "min-legal-vector-width"="{width}"'
    )
    parts = [f'target triple = "{isa.triple}"', *bodies, *declarations.values()]
    return "\n".join([*parts, f"attributes #0 = {{ {attributes} }}", ""])
