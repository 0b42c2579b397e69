"""Writes the instructions that run kernels and pick size classes, and compiles those kernels."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from lanewise.compiler.lower.instructions import ONE, ZERO
from lanewise.compiler.lower.places import Places
from lanewise.compiler.lower.registers import Registers
from lanewise.compiler.lower.steps import BySizeClass, Launches, Step
from lanewise.errors import CompilerBugError
from lanewise.ir.kernel import Function
from lanewise.ir.launch import Buffer, Launch
from lanewise.runtime import kernel_cache
from lanewise.runtime import module as plain
from lanewise.runtime.cache_keys import key_of
from lanewise.runtime.module import Arena, Choice, Fault, Header, Kernel, Links, Op, Register
from lanewise.runtime.records import ALIGNMENT, MAX_ARGUMENTS
from lanewise.targets.target import Target


class Launcher:
    """Binding leaves the run's estimate in `cycles`, and the end of its frames in `top`."""

    def __init__(self, registers: Registers, places: Places, target: Target) -> None:
        self._registers, self._places, self._target = registers, places, target
        self._kernels: dict[Function, int] = {}
        self._choices: dict[str, tuple[int, Choice]] = {}
        self._frames: dict[Any, Register] = {}  # of the size classes that binding picks
        self.picks_late = False  # whether a run picks some, each in the frame at `top`
        self.sites: defaultdict[Step, list[int]] = defaultdict(list)
        self.cycles, self.top = registers.new(), registers.new()
        registers.binding.set(self.cycles, 0)
        registers.binding.set(self.top, 0)
        self._first_frame = len(registers.binding) - 2  # the word that holds that 0

    @property
    def frames(self) -> int:
        return len(self._frames) + self.picks_late

    def finish(self) -> tuple[tuple[Kernel, ...], tuple[Choice, ...]]:
        """The frames of size classes follow the module's own, which now has all its registers."""
        self._registers.binding[self._first_frame] = self._registers.count
        choices = tuple(choice for _, choice in self._choices.values())
        return tuple(map(self._compile, self._kernels)), choices

    def _compile(self, function: Function) -> Kernel:
        if self._target.gpu is None:
            return kernel_cache.compile_kernel(function, self._target.cpu)
        from lanewise.targets.gpu import dialects, printer  # only a GPU's process pays for them

        gpu, dialect = self._target.gpu, getattr(dialects, self._target.dialect.upper())
        source = printer.print_kernel(function, dialect, gpu).encode()
        in_memory = printer.has_words_in_memory(function, gpu)
        return Kernel(function.name, "", source, function.group_size, in_memory)

    def add_cycles(self, items: Register, cycles: Register) -> None:
        if not self._registers.is_late(items, cycles):
            self._registers.binding += Op.MULTIPLY_ADD, self.cycles, items, cycles, 1, self.cycles

    def pick(self, pick: BySizeClass) -> None:
        """Steps that differ only in their buffers share the frame that one choice has left."""
        registers, digest = self._registers, pick.fingerprint.digest
        if digest not in self._choices:
            choice = Choice(key_of(self._target, digest), pick.task)
            self._choices[digest] = len(self._choices), choice
        site, number = registers.site(plain.Site()), self._choices[digest][0]
        self.sites[pick].append(site)
        buffers = self._places.operands(pick.buffers)
        count, *numbers = self._places.operands(pick.fingerprint.parameters)
        numbers, last = [count + 1, *numbers, Header.THREADS, ZERO], registers.of(pick.elements - 1)
        code, key = registers.code_for(last, *numbers[1:]), (digest, *numbers)

        def choose() -> None:
            code.link(3, lambda: Links.KERNELS + len(self._kernels) + 2 * number)
            code.extend((Op.ENTER, site, self.top, 0, Header.PARAMETERS, *numbers))

        if code is registers.binding and key not in self._frames:
            self._frames[key] = registers.new()
            code.add(self._frames[key], self.top)
            with code.unless_negative(last):
                choose()
                code.add(self.top, Header.WORDS, self.top)
                self.add_cycles(Header.CYCLES, ONE)
        with registers.running.unless_negative(last):
            if code is registers.running:
                self.picks_late = True
                choose()
            frame, first = self._frames.get(key, self.top), Header.PARAMETERS + numbers[0]
            registers.running += Op.ENTER, site, frame, 0, first, *buffers

    def launch(self, step: Launches) -> None:
        for number, launch in enumerate(step.launches):
            if len(launch.arguments) > MAX_ARGUMENTS:
                raise CompilerBugError(f"{launch.kernel.name} has too many arguments")
            self._places.reserve_late(launch.buffers)
            kernel = self._kernels.setdefault(launch.kernel, len(self._kernels))
            launched = plain.Launched(number, self._faults(launch), kernel)
            write = self._on_cpu if self._target.gpu is None else self._on_gpu
            self.sites[step].append(write(launch, launched, is_deaf=step.is_deaf))

    def _faults(self, launch: Launch) -> tuple[Fault, ...]:
        each = (lambda x: tuple(range(len(x)))) if launch.notes else self._registers.each
        return tuple(Fault(x.error, x.message, each(x.numbers)) for x in launch.faults)

    def _on_cpu(self, launch: Launch, launched: plain.Launched, *, is_deaf: bool) -> int:
        registers, code = self._registers, self._registers.running
        notes = self._places.of(launch.notes) if launch.notes else None
        site = registers.site(replace(launched, notes=notes))
        items, cycles, room = registers.each([launch.items, launch.cycles, launch.scratch_bytes])
        arguments, scratch = self._places.operands(launch.arguments), ZERO
        self.add_cycles(items, cycles)
        if room != ZERO:
            scratch, room = registers.new(), registers.round_up(room, ALIGNMENT)
            code += Op.RESERVE, scratch, room, items, Arena.SCRATCH
        code.link(2, lambda: Links.KERNELS + launched.kernel)
        code += Op.LAUNCH, site, 0, is_deaf, items, cycles, scratch, room, *arguments
        return site

    def _on_gpu(self, launch: Launch, launched: plain.Launched, *, is_deaf: bool) -> int:
        site = plain.DeviceLaunch(
            **vars(launched),
            groups=self._registers.of(launch.items),
            arguments=tuple((self._places.of(x), isinstance(x, Buffer)) for x in launch.arguments),
            status=self._places.of(launch.status) if launch.status else None,
            is_deaf=is_deaf,
        )
        return self._registers.ask(site)
