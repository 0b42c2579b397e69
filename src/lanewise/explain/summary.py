"""Totals and wording that the text and the page share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanewise.explain.sources import Line
from lanewise.explain.steps import Fallback, GraphBreak, Kernel, Operation, Step

_FEW_STEPS = 8  # which are their own summary
_MAX_OPERATORS = 8  # in a heading
_MAX_OTHERS = 3
_NOTHING_RAN = (
    "No kernel ran. The call only took views, had nothing to compute, or used no Lanewise on "
    'this thread. A PyTorch model needs torch.compile(model, backend="lanewise").'
)


def _scaled(amount: float, units: Sequence[str]) -> str:
    for unit in units[:-1]:
        if amount < 999.5:
            return f"{amount:.3g} {unit}"
        amount /= 1000
    return f"{amount:,.0f} {units[-1]}" if amount >= 100 else f"{amount:.3g} {units[-1]}"


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e6, ("us", "ms", "s"))


def size(count: float) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Names are the user's, and must not start a new line, reorder text or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def elsewhere(operation: Operation, kernel: Kernel) -> str:
    """An operator can be cut in several, and a cheap one is computed again rather than stored."""
    others = [str(number) for number in operation.kernels if number != kernel.number]
    if len(others) > _MAX_OTHERS:
        return f"also in {len(others)} other kernels"
    return f"also in kernel{'s' * (len(others) > 1)} {', '.join(others)}" if others else ""


def operators(kernel: Kernel) -> str:
    """Each name once, as in "mul x2, add"."""
    names = [f"{name} x{n}" if n > 1 else name for name, n in Counter(kernel.operators).items()]
    rest = [f"and {len(names) - _MAX_OPERATORS} more"] * (len(names) > _MAX_OPERATORS)
    return ", ".join(names[:_MAX_OPERATORS] + rest)


def heading(step: Kernel | Fallback) -> tuple[str, str]:
    if isinstance(step, Fallback):
        return "fallback", step.name
    return "fallback" if step.fallback else step.name, operators(step)


def line_of(step: Step) -> Line:
    return step.operations[-1].line if isinstance(step, Kernel) else step.line


def traffic(kernel: Kernel) -> str:
    rate = (kernel.bytes_read + kernel.bytes_written) / max(kernel.seconds, 1e-9)
    return f"reads {size(kernel.bytes_read)}, writes {size(kernel.bytes_written)}, {size(rate)}/s"


def launches(kernel: Kernel) -> str:
    return ", ".join(
        f"{code.name} {duration(seconds)}" for code, seconds in kernel.launches.items()
    )


def moved(steps: Iterable[Step]) -> str:
    """Empty without a kernel, since what a fallback moves is not known."""
    counts = [s.bytes_read + s.bytes_written for s in steps if isinstance(s, Kernel)]
    return size(sum(counts)) if counts else ""


class AlikeSteps(NamedTuple):
    """Steps that do the same thing, as the layers of a model do."""

    name: str
    operators: str
    steps: list[Kernel | Fallback]

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)


@dataclass
class Summary:
    title: str
    hardware: str
    steps: list[Step]

    def __post_init__(self) -> None:
        self.kernels = [step for step in self.steps if isinstance(step, Kernel)]
        self.timed = [step for step in self.steps if not isinstance(step, GraphBreak)]
        self.fallbacks = [x for x in self.timed if isinstance(x, Fallback) or x.fallback]
        self.graph_breaks = [step for step in self.steps if isinstance(step, GraphBreak)]
        self.seconds = sum(step.seconds for step in self.timed)

    def share(self, seconds: float) -> float:
        return seconds / self.seconds if self.seconds else 0.0

    @property
    def is_short(self) -> bool:
        return len(self.timed) <= _FEW_STEPS

    def totals(self) -> str:
        if not self.steps:
            return _NOTHING_RAN
        counts = [counted(len(self.kernels), "kernel")]
        for steps, noun in ((self.fallbacks, "fallback"), (self.graph_breaks, "graph break")):
            counts += [counted(len(steps), noun)] if steps else []
        cost = " and ".join(filter(None, [duration(self.seconds), moved(self.steps)]))
        return f"{', '.join(counts)}: {cost} on {self.hardware}"

    def time_of(self, step: Kernel | Fallback) -> str:
        calls = f" in {step.calls:,} calls" if step.calls > 1 else ""
        return f"{duration(step.seconds)}{calls} ({self.share(step.seconds):.0%})"

    def kinds(self) -> list[AlikeSteps]:
        """The slowest first."""
        kinds: dict[tuple[str, str], AlikeSteps] = {}
        for step in self.timed:
            key = heading(step)
            kinds.setdefault(key, AlikeSteps(*key, [])).steps.append(step)
        return sorted(kinds.values(), key=lambda kind: -kind.seconds)
