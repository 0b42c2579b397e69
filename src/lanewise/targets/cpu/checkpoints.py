"""Decides where a kernel looks up from its work, so that any kernel can be stopped.

A kernel has an allowance of instructions. Loops that may be long pay from it, and when it is spent
the kernel calls the runtime, which grants another or tells it to return. See `runtime.interrupts`.

The loop around pays for a loop that is known to be short, and for the first round of any other. A
tight innermost loop runs in stretches and pays between them, so that its own code gains nothing.
"""

from __future__ import annotations

import math

from lanewise.ir.kernel import Block, Function, Instruction, walk

# In instructions.
_SHORT = 1 << 18  # the most that runs between two payments
_STRETCH = 1 << 16  # so long that the mispredicted branch at its end does not show
_HEAVY = 1 << 8  # a round this long does not notice a payment

_LONG = ("for", "forever", "invoke")
_BRIEF_ROUNDS, _BRIEF = 16, 1 << 13  # guesses, for a loop that is declared brief


class Checkpoints:
    """Those of one kernel, and of the functions that it invokes."""

    def __init__(self, kernel: Function) -> None:
        self.prices: dict[Block, int] = {}  # of one round, for the body of each loop that pays
        self.stretches: dict[Block, int] = {}  # in rounds, where it does not pay for each
        self.stoppable: set[Function] = set()
        self._costs: dict[Function, int] = {}
        # A serial kernel's loop may well leave early, and has its allowance in a register.
        self._loose = (*_LONG, "break", "return") if kernel.is_serial else _LONG
        if kernel.is_kernel:
            self._function_cost(kernel)
            self.stoppable.add(kernel)

    def _function_cost(self, function: Function) -> int:
        if function not in self._costs:
            self._costs[function] = self._cost(function.entry)
            if self._pays(function.entry):
                self.stoppable.add(function)
        return self._costs[function]

    def _pays(self, block: Block) -> bool:
        return any(
            i.attr in self.stoppable if i.op == "invoke" else self.prices.keys() & i.bodies
            for i in walk(block)
        )

    def _cost(self, block: Block) -> int:
        """What running a block leaves unpaid."""
        total = len(block.instructions)
        for i in block.instructions:
            if i.op == "invoke":
                total += self._function_cost(i.attr)
            elif i.op == "if":
                total += max(map(self._cost, i.bodies))
            elif i.bodies:
                total += self._loop_cost(i)
        return total

    def _loop_cost(self, loop: Instruction) -> int:
        (body,) = loop.bodies
        price = 1 + self._cost(body)
        if loop.attr == "brief":
            return min(price * int(min(_most_rounds(loop), _BRIEF_ROUNDS)), price + _BRIEF)
        if (total := price * _most_rounds(loop)) <= _SHORT:
            return int(total)
        self.prices[body] = price
        is_counted = loop.op == "for" and loop.args[2].op == "const"
        if is_counted and price < _HEAVY and not any(i.op in self._loose for i in walk(body)):
            self.stretches[body] = _STRETCH // price
            return 0
        return price


def _most_rounds(loop: Instruction) -> float:
    if loop.op == "forever":
        return math.inf
    start, stop, step = loop.args
    span = max(_most_between(start, stop), 0)
    return math.ceil(span / step.attr) if span < math.inf and step.op == "const" else span


def _most_between(start: Instruction, stop: Instruction) -> float:
    """A bound on `stop - start`, for the ways in which loops are cut into blocks and tails."""
    if start is stop:
        return 0
    found = [_most(stop) - start.attr if start.op == "const" else math.inf]
    if stop.op == "min":
        found += [_most_between(start, limit) for limit in stop.args]
    elif stop.op == "add":
        found += [_most(b) for a, b in (stop.args, stop.args[::-1]) if a is start]
    elif stop.op == "sub" and _is_remainder(stop.args[1]):
        found.append(_most_between(start, stop.args[0]))
    if start.op == "sub" and start.args[0] is stop:
        found.append(_most(start.args[1]))
    return min(found)


def _is_remainder(value: Instruction) -> bool:
    return value.op == "and" and value.args[1].op == "const" and value.args[1].attr >= 0


def _most(value: Instruction) -> float:
    if value.op == "const":
        return int(value.attr)
    if value.op in ("popcount", "leading_zeros", "trailing_zeros"):
        return value.type.dtype.bits
    if value.op == "min":
        return min(map(_most, value.args))
    if value.op == "select":
        return max(map(_most, value.args[1:]))
    return _most(value.args[1]) if _is_remainder(value) else math.inf
