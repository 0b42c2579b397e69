"""Turns a schedule into a module: its guards, loops and branches into the runner's code."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from lanewise.compiler.lower.instructions import ONE, ZERO
from lanewise.compiler.lower.launcher import Launcher
from lanewise.compiler.lower.memory import plan_memory
from lanewise.compiler.lower.places import Places
from lanewise.compiler.lower.registers import Registers
from lanewise.compiler.lower.steps import (
    BySizeClass,
    Fork,
    Launches,
    Read,
    Repeat,
    Schedule,
    Step,
    Swap,
    flattened,
)
from lanewise.errors import ShapeError
from lanewise.ir.dtypes import bool_
from lanewise.ir.fingerprint import Parameter, fingerprint
from lanewise.ir.in_place import Visibility
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import late_symbols
from lanewise.ir.sizes import Size, Sym
from lanewise.runtime import module as plain
from lanewise.runtime.module import Header, Layout, Links, Module, Op, Register
from lanewise.targets.target import Target

_MAX_ELEMENTS = 1 << 62  # only a broadcast has more, and a kernel's counters would wrap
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
        self._code, self._has_guards = registers.running, bool(guards)
        self._last_repair = 0  # where a run that has failed goes on; each leads to the one before
        self._undos: list[Register] = []  # whether each provisional write is still to be taken back
        self._has_committed = False
        self._parities: dict[Swap, Register] = {}  # negative while its buffer is at home
        self._clearings: dict[int, Register] = {}
        self.symbols: dict[Sym, Register] = {}  # the late ones

        registers.binding.set(Header.OWNER, 0)
        self._unfit = registers.site(plain.Unfit())
        self._check_domains()  # first, since the guards of such sizes may wrap
        for guard in guards:
            self._require(guard)
        self._places = Places(schedule, registers, on_gpu=target.gpu is not None)
        self._launcher = Launcher(registers, self._places, target)
        self.sites = self._launcher.sites

    def module(self, derivations: Sequence[plain.Derivation] = ()) -> Module:
        schedule, registers, launcher = self.schedule, self._registers, self._launcher
        binding, running = registers.binding, registers.running
        self._block(schedule.steps, is_outermost=True)
        outputs = self._places.outputs()
        measured = registers.each([x.symbol for x in schedule.steps if isinstance(x, Read)])
        undo = self._last_repair or len(running)
        running += Op.LEAVE, ZERO, ZERO
        running += Op.JUMP, registers.constant(-1), -len(running)  # for the frame's next step
        words = registers.add(launcher.top, ONE, Header.CASE_WORDS * launcher.picks_late)
        binding += Op.LEAVE, words, launcher.cycles

        kernels, choices = launcher.finish()
        links = len(binding) + len(running)
        tail = array("q", [Op.GO_TO, 0, Op.ASK, self._unfit])
        tail.extend([0] * (len(kernels) + 2 * len(choices)))
        code = binding.linked(links) + running.linked(len(running)) + tail.tobytes()
        steps = [*flattened(schedule.steps)]
        used = {buffer.whole for step in steps for buffer in step.buffers}
        written = {
            b.whole for s in steps if isinstance(s, Launches | BySizeClass) for b in s.written
        }
        return Module(
            code=code if steps or outputs or self._has_guards else b"",
            links=links,
            undo=len(binding) + undo,
            registers=registers.count,
            cases=launcher.frames,
            blocks=self._places.blocks,
            examples=tuple(parameter.hint for parameter in self._parameters),
            inputs=len(schedule.inputs),
            used=tuple(slot for slot, buffer in enumerate(schedule.arrays) if buffer in used),
            written=tuple(slot for slot, buffer in enumerate(schedule.inputs) if buffer in written),
            outputs=outputs,
            late_outputs=frozenset(self._places.late_outputs),
            measured=measured,
            clearings=self._clearings,
            kernels=kernels,
            choices=choices,
            derivations=tuple(derivations),
            sites=tuple(registers.sites),
            repeats=any(isinstance(step, Repeat) for step in steps),
            is_tentative=schedule.is_tentative,
        )

    def _require(self, guard: Size) -> None:
        """A size class that fails an early guard goes on to the next one."""
        register = self._registers.of(guard)
        code = self._registers.code_for(register)
        code.link(2, lambda: Links.UNFIT if code is self._code else 0)
        code += Op.JUMP, register, 0

    def _check_domains(self) -> None:
        registers = self._registers
        shapes = [shape for shape in self.schedule.domains if not late_symbols(*shape)]
        fault = plain.Fault(ShapeError, "the tensors have too many elements to loop over", ())
        site = registers.site(plain.Refuse(fault))
        for volume in dict.fromkeys(registers.volume(shape, _MAX_ELEMENTS) for shape in shapes):
            with registers.binding.unless_negative(registers.add(volume, ONE, -_MAX_ELEMENTS)):
                registers.binding += Op.ASK, site

    def _block(self, steps: Sequence[Step], *, is_outermost: bool = False) -> None:
        for step in steps:
            if not isinstance(step, Launches):
                self._places.reserve_late(step.buffers)
            if is_outermost and _writes_for_good(step):
                self._commit()
            match step:
                case Launches(visibility=Visibility.UNDO):
                    self._undos.append(self._repair_by(step))
                    self._code.set(self._undos[-1], 0)
                case Launches(only_clears=True) if is_outermost and self._starts_output(step):
                    self._clearing(step)
                case Launches():
                    self._launches(step)
                case BySizeClass():
                    self._launcher.pick(step)
                case Repeat():
                    self._repeat(step)
                case Fork():
                    self._fork(step)
                case Swap():
                    self._swap(step)
                case Read():
                    self._load(self._define(step.symbol), step.source)
                    self._require_late(step.symbol)
                    if is_outermost:
                        self._places.allocate_outputs()

    def _launches(self, step: Launches) -> None:
        if step.has_rounds:
            self._poll()
        if step.fallback:
            self._places.reserve_late(step.shared)
            self.sites[step].append(self._registers.ask(self._on_host(step)))
        else:
            self._launcher.launch(step)

    def _starts_output(self, step: Launches) -> bool:
        buffer = step.written[0].whole
        users = (
            x for x in flattened(self.schedule.steps) if any(b.whole is buffer for b in x.buffers)
        )
        return buffer in self.schedule.outputs and next(users) is step

    def _clearing(self, step: Launches) -> None:
        position = [*self.schedule.outputs].index(step.written[0].whole)
        is_due = self._clearings[position] = self._registers.new()
        self._registers.binding.set(is_due, 0)
        with self._code.unless_negative(is_due), self._registers.block():
            self._launches(step)

    def _on_host(self, step: Launches) -> plain.OnHost:
        """The CPU's module has the temporaries that only these launches use."""
        each, host = self._registers.each, Target(self._target.cpu)
        wholes = dict.fromkeys(buffer.whole for buffer in step.buffers)
        own = Launches(step.launches, [], [])
        schedule = plan_memory(Schedule(self.schedule.scope, [own], step.shared), host)
        offsets = [buffer.offset for buffer in step.buffers]
        numbers = [
            (x.arguments, x.items, x.cycles, x.scratch_bytes, x.faults) for x in step.launches
        ]
        parameters = fingerprint(([*wholes], offsets, numbers)).parameters
        written = {buffer.whole for buffer in step.written}
        buffers = tuple(
            (self._places.of(b), Layout(b.dtype, each(b.shape), each(b.strides)), b in written)
            for b in step.shared
        )
        module = Assembler(schedule, host, parameters, []).module()
        return plain.OnHost(module, each(parameters), buffers, step.fallback, step.is_deaf)

    # Late symbols

    def _define(self, symbol: Sym) -> Register:
        self._launcher.add_cycles(self._registers.constant(_LONG), ONE)
        self.symbols[symbol] = self._registers.define(symbol)
        return self.symbols[symbol]

    def _require_late(self, symbol: Sym) -> None:
        for guard in self.schedule.scope.guards_on(symbol):
            if all(map(self._registers.has, late_symbols(guard))):
                self._require(guard)

    def _load(self, result: Register, source: Buffer) -> None:
        place = self._places.of(source)
        if self._target.gpu is None:
            self._code += Op.LOAD, result, *place, source.dtype is bool_
        else:
            self._registers.ask(plain.DeviceLoad(result, place, source.dtype))

    # Branches and loops

    def _jump_unless(self, predicate: Buffer) -> Callable[[], None]:
        truth = self._registers.new(late=True)
        self._load(truth, predicate)
        return self._code.jump(self._registers.add(truth, ONE, -1))

    def _fork(self, fork: Fork) -> None:
        to_otherwise = self._jump_unless(fork.predicate)
        with self._registers.block():
            self._block(fork.then)
        to_end = self._code.jump(self._registers.constant(-1))
        to_otherwise()
        with self._registers.block():
            self._block(fork.otherwise)
        to_end()

    def _poll(self) -> None:
        if self._target.gpu is None:
            self._code.append(Op.POLL)
        else:
            self._registers.ask(plain.DevicePoll())

    def _repeat(self, loop: Repeat) -> None:
        registers, code = self._registers, self._code
        last = None if loop.count is None else registers.of(loop.count - 1)
        with ExitStack() as blocks:
            for swap in loop.swaps:
                blocks.enter_context(self._alternating(swap))
            blocks.enter_context(registers.block())
            index, exits = self._define(loop.index), []
            code.set(index, 0)
            start = len(code)
            self._poll()
            if last is not None:
                exits.append(code.jump(registers.add(last, index, -1)))
            if loop.proceeds is not None:
                self._block(loop.test)
                exits.append(self._jump_unless(loop.proceeds))
            self._require_late(loop.index)
            self._block(loop.body)
            code.add(index, ONE, index)
            code += Op.JUMP, registers.constant(-1), start - len(code)
            for land in exits:
                land()

    @contextmanager
    def _alternating(self, swap: Swap) -> Iterator[None]:
        """For a loop in which two buffers change places. It ends with the contents at home."""
        is_seen = swap.copy.visibility is Visibility.FINAL
        parity = self._repair_by(swap.copy) if is_seen else self._registers.new()
        self._code.set(self._parities.setdefault(swap, parity), -1)
        addresses = {buffer: (self._registers.new(), ZERO) for buffer in swap.buffers}
        for buffer, (address, _) in addresses.items():
            self._code.add(address, *self._places.of(buffer))
        with self._places.moved(addresses):
            yield
        with self._code.unless_negative(parity), self._registers.block():
            self._launches(swap.copy)
        self._code.set(parity, -1)

    def _swap(self, swap: Swap) -> None:
        (a, _), (b, _) = map(self._places.of, swap.buffers)
        held, parity = self._registers.new(), self._parities[swap]
        for target, source in ((held, a), (a, b), (b, held)):
            self._code.add(target, source)
        self._code += Op.MULTIPLY_ADD, parity, parity, ONE, -1, self._registers.constant(-1)

    # Failure

    def _repair_by(self, step: Launches) -> Register:
        """A register that has a failed run launch this step, while it is not negative.

        The code lies here, where the step's registers have their values, and is jumped over.
        """
        registers, code, is_due = self._registers, self._code, self._registers.new()
        registers.binding.set(is_due, -1)
        with code.unless_negative(always := registers.constant(-1)):
            earlier, self._last_repair = self._last_repair, len(code)
            with code.unless_negative(is_due), registers.block():
                self._launches(step)
            code += (Op.JUMP, always, earlier - len(code)) if earlier else (Op.LEAVE, ZERO, ZERO)
        return is_due

    def _commit(self) -> None:
        """Once a write is final, so are those before it, as they would be in Python."""
        if not self._has_committed and self._target.gpu is None:
            self._code.append(Op.LISTEN)
        self._has_committed = True
        for is_due in self._undos:
            self._code.set(is_due, -1)
        self._undos.clear()


def _writes_for_good(step: Step) -> bool:
    inner = (each for each in flattened([step]) if isinstance(each, Launches))
    return any(each.visibility is Visibility.FINAL for each in inner)
