"""Turns a schedule into a module: its kernels into object code, and its steps into the runner's."""

from __future__ import annotations

import functools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lanewise.compiler.lower.memory import plan_memory
from lanewise.compiler.lower.registers import ONE, ZERO, Registers
from lanewise.compiler.lower.steps import (
    Fork,
    Launches,
    Pick,
    Read,
    Repeat,
    Schedule,
    Step,
    flattened,
)
from lanewise.errors import CompilerBugError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import bool_
from lanewise.ir.fingerprint import Parameter, fingerprint
from lanewise.ir.in_place import Visibility
from lanewise.ir.kernel import Function
from lanewise.ir.launch import Argument, Buffer, Launch
from lanewise.ir.primitives import Check
from lanewise.ir.scope import late_symbols
from lanewise.ir.sizes import Size, Sym
from lanewise.runtime import kernel_cache
from lanewise.runtime import module as plain
from lanewise.runtime.cache_keys import key_of
from lanewise.runtime.module import Block, Frame, Kernel, Layout, Links, Module, Op, Place, Register
from lanewise.runtime.records import ALIGNMENT, MAX_ARGUMENTS
from lanewise.targets.target import Target

_MAX_ELEMENTS = 1 << 62  # only a broadcast has more, and a kernel's counters would wrap
_MAX_BYTES = 1 << 48  # no allocator has them, and a sum of such sizes cannot wrap
_LONG = 1 << 32  # the cycles that a run counts as if only its data can tell


class Assembler:
    """`guards` must not be negative. They are checked when the module is bound."""

    def __init__(
        self,
        schedule: Schedule,
        target: Target,
        parameters: Sequence[Parameter],
        guards: list[Size],
    ) -> None:
        self.schedule, self._target, self._parameters = schedule, target, parameters
        self._registers = registers = Registers(parameters, len(schedule.arrays))
        self._places: dict[Buffer, Place] = {
            buffer: (registers.first_array + slot, ZERO)
            for slot, buffer in enumerate(schedule.arrays)
        }
        self._kernels: dict[Function, int] = {}
        self._choices: dict[str, tuple[int, plain.Choice]] = {}
        self._links: list[tuple[list[int], int, int, Callable[[], int]]] = []
        self._frames: dict[Any, Register] = {}  # of the size classes that binding picks
        self._late_blocks: dict[Buffer, int] = {}
        self._late_outputs: dict[int, Layout] = {}
        self._undos: list[tuple[Register, Launches]] = []
        self._late_choices: list[Pick] = []
        self.sites: defaultdict[Step, list[int]] = defaultdict(list)
        self.symbols: dict[Sym, Register] = {}  # the late ones

        registers.binding += Op.MULTIPLY_ADD, Frame.OWNER, ONE, ONE, 0, ZERO
        self._unfit = registers.site(plain.Unfit())
        for guard in guards:
            self._require(guard)
        self._check_domains()
        self._cycles, self._top = registers.new(), registers.new()
        self._set(registers.binding, self._cycles, 0)
        self._set(registers.binding, self._top, 0)
        self._first_frame = len(registers.binding) - 2
        self._has_guards = bool(guards)

    def module(self, derivations: Sequence[plain.Derivation] = ()) -> Module:
        schedule, registers = self.schedule, self._registers
        running = registers.running
        self._reserve_arena()
        self._block(schedule.steps, is_outermost=True)
        outputs = [self._output(position) for position in range(len(schedule.outputs))]
        running += Op.LEAVE, ZERO, ZERO
        running += Op.JUMP, registers.constant(-1), -len(running)  # for the frame's next step
        undo = len(running)
        for is_due, step in reversed(self._undos):
            with self._unless_negative(running, is_due), registers.block():
                self._launches(step)
        running += Op.LEAVE, ZERO, ZERO

        words = registers.add(self._top, ONE, Frame.CASE_WORDS * bool(self._late_choices))
        registers.binding += Op.LEAVE, words, self._cycles
        registers.binding[self._first_frame] = registers.count
        links = len(registers.binding) + len(running)
        for code, start, position, find in self._links:
            code[position] = links + find() - start - (code is running) * len(registers.binding)
        tail = [
            Op.GO_TO,
            0,
            Op.ASK,
            self._unfit,
            *[0] * (len(self._kernels) + 2 * len(self._choices)),
        ]
        is_idle = not (schedule.steps or outputs or self._has_guards)
        steps = [*flattened(schedule.steps)]
        used = {buffer.whole for step in steps for buffer in step.buffers}
        written = {b.whole for s in steps if isinstance(s, Launches | Pick) for b in s.written}
        return Module(
            code=b"" if is_idle else array("q", [*registers.binding, *running, *tail]).tobytes(),
            links=links,
            undo=len(registers.binding) + undo,
            registers=registers.count,
            cases=len(self._frames) + bool(self._late_choices),
            blocks=2 * Block.LATE + max(self._late_blocks.values(), default=-1) + 1,
            examples=tuple(parameter.hint for parameter in self._parameters),
            inputs=len(schedule.inputs),
            used=tuple(slot for slot, buffer in enumerate(schedule.arrays) if buffer in used),
            written=tuple(slot for slot, buffer in enumerate(schedule.inputs) if buffer in written),
            outputs=tuple(outputs),
            late_outputs=frozenset(self._late_outputs),
            kernels=tuple(map(self._compile, self._kernels)),
            choices=tuple(choice for _, choice in self._choices.values()),
            derivations=tuple(derivations),
            sites=tuple(registers.sites),
            is_tentative=schedule.is_tentative,
        )

    def _compile(self, function: Function) -> Kernel:
        if self._target.gpu is None:
            return kernel_cache.compile_kernel(function, self._target.cpu)
        from lanewise.targets.gpu import dialects, printer  # only a GPU's process pays for them

        gpu, dialect = self._target.gpu, getattr(dialects, self._target.dialect.upper())
        source = printer.print_kernel(function, dialect, gpu).encode()
        in_memory = printer.has_words_in_memory(function, gpu)
        return Kernel(function.name, "", source, function.group_size, in_memory)

    # Jumps and links

    def _set(self, code: list[int], register: Register, number: int) -> None:
        code += Op.MULTIPLY_ADD, register, ONE, ONE, number, ZERO

    def _link(self, code: list[int], operand: int, find: Callable[[], int]) -> None:
        """An operand of the next instruction is the distance to `Module.links + find()`."""
        self._links.append((code, len(code), len(code) + operand, find))

    def _choice_link(self, number: int) -> int:
        return Links.KERNELS + len(self._kernels) + 2 * number

    def _jump(self, code: list[int], condition: Register) -> Callable[[], None]:
        """Jump, if a register is negative, to where the code ends when the result is called."""
        start = len(code)
        code += Op.JUMP, condition, 0
        return lambda: code.__setitem__(start + 2, len(code) - start)

    @contextmanager
    def _unless_negative(self, code: list[int], condition: Register) -> Iterator[None]:
        land = self._jump(code, condition)
        yield
        land()

    def _require(self, guard: Size) -> None:
        register = self._registers.of(guard)
        code = self._registers.code_for(register)
        self._link(code, 2, lambda: Links.UNFIT if code is self._registers.running else 0)
        code += Op.JUMP, register, 0

    def _check_domains(self) -> None:
        registers = self._registers
        shapes = [shape for shape in self.schedule.domains if not late_symbols(*shape)]
        fault = plain.Fault(ShapeError, "the tensors have too many elements to loop over", ())
        site = registers.site(plain.Refuse(fault))
        for volume in dict.fromkeys(registers.volume(shape, _MAX_ELEMENTS) for shape in shapes):
            excess = registers.add(volume, ONE, -_MAX_ELEMENTS)
            with self._unless_negative(registers.binding, excess):
                registers.binding += Op.ASK, site

    # Memory

    def _bytes(self, buffer: Buffer) -> Register:
        return self._registers.volume((*buffer.shape, buffer.dtype.itemsize), _MAX_BYTES)

    def _is_late(self, buffer: Buffer) -> bool:
        return not late_symbols(*buffer.shape).issubset(self._given)

    @functools.cached_property
    def _given(self) -> frozenset[Sym]:
        return late_symbols(*self._parameters)

    def _reserve(self, blocks: list[tuple[Register, Register, int]]) -> None:
        """For each block: its address, its bytes and its number."""
        code = self._registers.running
        if self._target.gpu is None:
            for address, size, number in blocks:
                code += Op.RESERVE, address, size, ONE, number
        elif blocks:
            code += Op.ASK, self._registers.site(plain.DeviceReserve((*(x[:2] for x in blocks),)))

    def _reserve_arena(self) -> None:
        """On the CPU one block holds the regions. A GPU limits the size of a block."""
        registers, arena, total = self._registers, self._registers.new(), ZERO
        blocks, late = [], 0
        for region in self.schedule.regions:
            if self._is_late(region[0]):
                self._late_blocks.update(dict.fromkeys(region, late))
                late += 1
                continue
            size = functools.reduce(registers.maximum, dict.fromkeys(map(self._bytes, region)))
            if self._target.gpu is None:
                place, total = (
                    (arena, total),
                    registers.add(total, registers.round_up(size, ALIGNMENT)),
                )
                blocks = [(arena, total, Block.ARENA)]
            else:
                place = registers.new(), ZERO
                blocks.append((place[0], size, Block.ARENA))
            self._places.update(dict.fromkeys(region, place))
        self._reserve(blocks)
        self._late_addresses = [registers.new() for _ in range(late)]

    def _reserve_late(self, buffers: list[Buffer]) -> None:
        """A buffer of a late size gets its memory before the first step that uses it."""
        for buffer in buffers:
            if buffer.whole not in self._places:
                number = self._late_blocks[buffer.whole]
                address = self._late_addresses[number]
                self._reserve([(address, self._bytes(buffer.whole), Block.LATE + number)])
                self._places[buffer.whole] = address, ZERO

    def _place(self, argument: Argument) -> Place:
        if not isinstance(argument, Buffer):
            return self._registers.of(argument), ZERO
        base, start = self._places[argument.whole]
        offset = self._registers.of(argument.offset)
        return base, self._registers.add(start, offset, argument.dtype.itemsize)

    def _places_of(self, arguments: Sequence[Argument]) -> list[int]:
        """The operands that end an instruction."""
        return [len(arguments), *(register for x in arguments for register in self._place(x))]

    def _output(self, position: int) -> Layout:
        if position in self._late_outputs:
            return self._late_outputs[position]
        buffer, (shape, strides) = self._outputs[position]
        return Layout(buffer.dtype, self._registers.each(shape), self._registers.each(strides))

    @functools.cached_property
    def _outputs(self) -> list[tuple[Buffer, tuple[sizes.Shape, sizes.Shape]]]:
        return [*self.schedule.outputs.items()]

    # Steps

    def _block(self, steps: Sequence[Step], *, is_outermost: bool = False) -> None:
        reads = [step for step in steps if isinstance(step, Read)] if is_outermost else []
        for step in steps:
            if not isinstance(step, Launches):
                self._reserve_late(step.buffers)
            match step:
                case Launches(visibility=Visibility.UNDO):
                    self._arm(step)
                case Launches():
                    self._launches(step)
                case Pick():
                    self._pick(step)
                case Repeat():
                    self._repeat(step)
                case Fork():
                    self._fork(step)
                case Read():
                    self._load(self._define(step.symbol), step.source)
                    self._require_late(step.symbol)
            if step in reads:
                self._allocate_outputs()
            if reads and step is reads[-1]:
                report = plain.Report(self._registers.each([read.symbol for read in reads]))
                self._registers.running += Op.ASK, self._registers.site(report)

    def _define(self, symbol: Sym) -> Register:
        self._add_cycles(self._registers.constant(_LONG), ONE)
        self.symbols[symbol] = self._registers.define(symbol)
        return self.symbols[symbol]

    def _require_late(self, symbol: Sym) -> None:
        for guard in self.schedule.scope.late_guards:
            if isinstance(guard, Sym) and symbol in guard.late and self._registers.has(guard):
                self._require(guard)

    def _allocate_outputs(self) -> None:
        for position, (_, (shape, _)) in enumerate(self._outputs):
            late = late_symbols(*shape)
            if late and position not in self._late_outputs and all(map(self._registers.has, late)):
                self._late_outputs[position] = self._output(position)
                self._registers.running += Op.ASK, self._registers.site(plain.Allocate(position))

    def _load(self, result: Register, source: Buffer) -> None:
        place, code = self._place(source), self._registers.running
        if self._target.gpu is None:
            code += Op.LOAD, result, *place, source.dtype is bool_
        else:
            code += Op.ASK, self._registers.site(plain.DeviceLoad(result, place, source.dtype))

    def _jump_unless(self, predicate: Buffer) -> Callable[[], None]:
        truth = self._registers.new(late=True)
        self._load(truth, predicate)
        return self._jump(self._registers.running, self._registers.add(truth, ONE, -1))

    def _fork(self, fork: Fork) -> None:
        registers = self._registers
        to_otherwise = self._jump_unless(fork.predicate)
        with registers.block():
            self._block(fork.then)
        to_end = self._jump(registers.running, registers.constant(-1))
        to_otherwise()
        with registers.block():
            self._block(fork.otherwise)
        to_end()

    def _repeat(self, loop: Repeat) -> None:
        registers, code = self._registers, self._registers.running
        last = None if loop.count is None else registers.of(loop.count - 1)
        self._commit_before(loop)
        with registers.block():
            index, exits = self._define(loop.index), []
            self._set(code, index, 0)
            start = len(code)
            code += [Op.POLL] * (self._target.gpu is None)  # a GPU's rounds pass through Python
            if last is not None:
                exits.append(self._jump(code, registers.add(last, index, -1)))
            if loop.proceeds is not None:
                self._block(loop.test)
                exits.append(self._jump_unless(loop.proceeds))
            self._require_late(loop.index)
            self._block(loop.body)
            always = registers.constant(-1)
            code += Op.MULTIPLY_ADD, index, ONE, ONE, 1, index
            code += Op.JUMP, always, start - len(code)
            for land in exits:
                land()

    def _commit_before(self, loop: Step) -> None:
        """If a loop that writes the caller's memory fails, Python leaves earlier writes too."""
        inner = (step for step in flattened([loop]) if isinstance(step, Launches))
        if any(step.visibility is Visibility.FINAL for step in inner):
            for is_due, _ in self._undos:
                self._set(self._registers.running, is_due, -1)

    def _arm(self, undo: Launches) -> None:
        is_due = self._registers.new()
        self._set(self._registers.binding, is_due, -1)
        self._set(self._registers.running, is_due, 0)
        self._undos.append((is_due, undo))

    def _add_cycles(self, items: Register, cycles: Register) -> None:
        if not self._registers.is_late(items, cycles):
            self._registers.binding += Op.MULTIPLY_ADD, self._cycles, items, cycles, 1, self._cycles

    def _pick(self, pick: Pick) -> None:
        """Steps that differ only in their buffers share the frame that one choice has left."""
        registers, digest = self._registers, pick.fingerprint.digest
        if digest not in self._choices:
            choice = plain.Choice(key_of(self._target, digest), pick.task)
            self._choices[digest] = len(self._choices), choice
        site, number = registers.site(plain.Site()), self._choices[digest][0]
        self.sites[pick].append(site)
        parameters, buffers = pick.fingerprint.parameters, self._places_of(pick.buffers)
        numbers, last = self._places_of(parameters), registers.of(pick.elements - 1)
        numbers = [numbers[0] + 1, *numbers[1:], Frame.THREADS, ZERO]
        code, key = registers.code_for(last, *numbers[1:]), (digest, *numbers)

        def choose() -> None:
            self._link(code, 3, lambda: self._choice_link(number))
            code.extend((Op.ENTER, site, self._top, 0, Frame.PARAMETERS, *numbers))

        if code is registers.binding and key not in self._frames:
            self._frames[key] = registers.new()
            code += Op.MULTIPLY_ADD, self._frames[key], self._top, ONE, 1, ZERO
            with self._unless_negative(code, last):
                choose()
                code += Op.MULTIPLY_ADD, self._top, Frame.WORDS, ONE, 1, self._top
                self._add_cycles(Frame.CYCLES, ONE)
        with self._unless_negative(registers.running, last):
            if code is registers.running:
                self._late_choices.append(pick)
                choose()
            frame, first = self._frames.get(key, self._top), Frame.PARAMETERS + numbers[0]
            registers.running += Op.ENTER, site, frame, 0, first, *buffers

    def _launches(self, step: Launches) -> None:
        registers = self._registers
        if step.fallback:
            self._reserve_late(step.shared)
            site = registers.site(self._on_host(step))
            registers.running += Op.ASK, site
            self.sites[step].append(site)
            return
        is_deaf = step.visibility in (Visibility.FINAL, Visibility.UNDO) and not step.has_rounds
        if step.has_rounds:
            self._commit_before(step)
            registers.running += [Op.POLL]
        for number, launch in enumerate(step.launches):
            if len(launch.arguments) > MAX_ARGUMENTS:
                raise CompilerBugError(f"{launch.kernel.name} has too many arguments")
            self._reserve_late(launch.buffers)
            kernel = self._kernels.setdefault(launch.kernel, len(self._kernels))
            faults = tuple(
                plain.Fault(check.error, check.message, self._numbers_of(check, launch))
                for check in launch.faults
            )
            if self._target.gpu is None:
                notes = self._place(launch.notes) if launch.notes else None
                site = registers.site(plain.Launched(number, faults, kernel, notes=notes))
                self._launch(launch, site, kernel, is_deaf)
            else:
                places = tuple((self._place(x), isinstance(x, Buffer)) for x in launch.arguments)
                groups, status = (
                    registers.of(launch.items),
                    self._place(launch.status) if launch.status else None,
                )
                site = registers.site(
                    plain.DeviceLaunch(number, faults, kernel, groups, places, status)
                )
                registers.running += Op.ASK, site
            self.sites[step].append(site)

    def _numbers_of(self, check: Check, launch: Launch) -> tuple[int, ...]:
        if launch.notes:
            return tuple(range(len(check.numbers)))
        return self._registers.each(check.numbers)

    def _launch(self, launch: Launch, site: int, kernel: int, is_deaf: bool) -> None:
        registers, code = self._registers, self._registers.running
        items, cycles, room = registers.each([launch.items, launch.cycles, launch.scratch_bytes])
        arguments, scratch = self._places_of(launch.arguments), ZERO
        self._add_cycles(items, cycles)
        if room != ZERO:
            scratch, room = registers.new(), registers.round_up(room, ALIGNMENT)
            code += Op.RESERVE, scratch, room, items, Block.SCRATCH
        self._link(code, 2, lambda: Links.KERNELS + kernel)
        code += Op.LAUNCH, site, 0, is_deaf, items, cycles, scratch, room, *arguments

    def _on_host(self, step: Launches) -> plain.OnHost:
        """The CPU's module has the temporaries that only these launches use."""
        registers, host = self._registers, Target(self._target.cpu)
        wholes = dict.fromkeys(buffer.whole for buffer in step.buffers)
        shared, own = step.shared, Launches(step.launches, [], [])
        schedule = plan_memory(Schedule(self.schedule.scope, [own], shared), host)
        offsets = [buffer.offset for buffer in step.buffers]
        numbers = [
            (x.arguments, x.items, x.cycles, x.scratch_bytes, x.faults) for x in step.launches
        ]
        parameters = fingerprint(([*wholes], offsets, numbers)).parameters
        written = {buffer.whole for buffer in step.written}
        buffers = tuple(
            (
                self._place(b),
                Layout(b.dtype, *map(registers.each, (b.shape, b.strides))),
                b in written,
            )
            for b in shared
        )
        module = Assembler(schedule, host, parameters, []).module()
        return plain.OnHost(module, registers.each(parameters), buffers, step.fallback)
