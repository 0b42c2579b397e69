"""Builds the kernel of a `SerialGroup`: what would be the runner's steps become its statements."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from lanewise.compiler.fusion.fuse import ControlGroup, Fusion
from lanewise.compiler.fusion.groups import Group, LoopGroup
from lanewise.compiler.fusion.small_loops import SerialGroup, as_statement, defined_by, nested
from lanewise.compiler.lower.ranges import ranges_of
from lanewise.compiler.lower.steps import Launches, Purpose
from lanewise.errors import GuardFailed
from lanewise.ir import lang, sizes
from lanewise.ir.control import Loop, Measure
from lanewise.ir.in_place import Visibility
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Buffer
from lanewise.ir.primitives import Check
from lanewise.ir.scope import late_symbols
from lanewise.ir.sizes import Sym
from lanewise.kernels.loops import serial
from lanewise.kernels.loops.serial import SerialFrame

_UNFIT = Check(GuardFailed, "")  # type: ignore[arg-type]


def serial_step(group: SerialGroup, fusion: Fusion, machine: Machine) -> Launches:
    inner = [*nested(group.members, fusion)]
    writes = [
        (buffer.whole, each.visibility)
        for each, own in inner
        if isinstance(each, LoopGroup)
        for buffer in each.live_body(own.needed).written
    ]
    written = dict.fromkeys(buffer for buffer, _ in writes)
    final = {buffer for buffer, visibility in writes if visibility is Visibility.FINAL}
    outside = {buffer.whole for buffer in fusion.memory.values()}
    used = [own.memory[value].whole for each, own in inner for value in each.sources]
    held = [x for x in dict.fromkeys([*used, *written]) if _is_single(x) and x not in final]
    has_rounds = any(isinstance(each.nodes[0].op, Loop) for each, _ in inner)

    with lang.function("loop" if has_rounds else "serial", machine) as function:
        frame = SerialFrame(function, held)
        for buffer in filter(outside.__contains__, held):
            frame.fetch(buffer)
        _Statements(frame, {x for each, _ in inner for x in defined_by(each)}).block(
            group.members, fusion
        )
        for buffer in held:
            if buffer in outside and buffer in written:
                frame.put_back(buffer)
    launch = frame.finish()
    return Launches(
        [launch],
        launch.buffers,
        [buffer for buffer in launch.buffers if buffer in written],
        visibility=Visibility.FINAL if final else Visibility.PRIVATE,
        has_rounds=has_rounds,
        purpose=Purpose(group, fusion),
    )


def _is_single(buffer: Buffer) -> bool:
    return sizes.identical(sizes.product(buffer.shape), 1)


class _Statements:
    """`own` are the late symbols that the kernel defines."""

    def __init__(self, frame: SerialFrame, own: set[Sym]) -> None:
        self._frame, self._own = frame, own

    def block(self, groups: Sequence[Group], fusion: Fusion) -> None:
        for group in map(as_statement, groups):
            if isinstance(group, LoopGroup):
                serial.emit(group.live_body(fusion.needed), self._frame)
                continue
            assert isinstance(group, ControlGroup)
            op = group.nodes[0].op
            if isinstance(op, Measure):
                self._frame.define(op.size, self._load(group.operands[0]))
                self._require(op.size, fusion)
            elif isinstance(op, Loop):
                self._loop(group, op)
            else:
                with lang.when(self._load(group.operands[-1])):
                    self._body(group.bodies["then"])
                with lang.otherwise():
                    self._body(group.bodies["otherwise"])

    def _body(self, body: Fusion) -> None:
        self.block(body.groups, body)

    def _load(self, buffer: Buffer) -> Val:
        return self._frame.pointer(buffer)[0]

    def _loop(self, group: ControlGroup, op: Loop) -> None:
        ranges = ranges_of(op, group.bodies["body"])
        if ranges is None:
            self._rounds(group, op)
            return
        worst = functools.reduce(operator.or_, map(self._frame.size, ranges.margins), lang.const(0))
        with lang.when(worst < 0, rare=True):
            self._rounds(group, op)
        with lang.otherwise(), self._frame.assuming(ranges.settled):
            self._rounds(group, op)

    def _rounds(self, group: ControlGroup, op: Loop) -> None:
        if group.proceeds is None:
            assert op.count is not None
            with lang.loop(0, self._frame.size(op.count)) as index:
                self._round(group, op, index)
            return
        # Tested right after the round that has decided it, LLVM can jump straight out.
        count = None if op.count is None else self._frame.size(op.count)
        done = Var(lang.const(0))
        with lang.when(self._goes_on(group, done.value, count)), lang.forever():
            self._round(group, op, done.value)
            done.value += 1
            lang.break_if(~self._goes_on(group, done.value, count))

    def _round(self, group: ControlGroup, op: Loop, index: Val) -> None:
        self._frame.define(op.index, index)
        self._require(op.index, group.bodies["body"])
        self._body(group.bodies["body"])

    def _goes_on(self, group: ControlGroup, done: Val, count: Val | None) -> Val:
        assert group.proceeds is not None
        self._body(group.bodies["condition"])
        proceeds = self._load(group.proceeds)
        return proceeds if count is None else proceeds & (done < count)

    def _require(self, symbol: Sym, fusion: Fusion) -> None:
        """Check the late guards that were waiting for this symbol alone."""
        known = {x for x, value in self._frame.symbols.items() if value.block.is_open}
        for guard in fusion.scope.guards_on(symbol):
            if late_symbols(guard) & self._own <= known:
                self._frame.fail_if(self._frame.size(guard) < 0, _UNFIT)
