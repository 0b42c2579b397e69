"""Totals and wording that the text and the page share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanewise.explain.steps import Fallback, GraphBreak, Kernel, Step

_FEW_STEPS = 8  # which are their own summary
_MAX_OPERATORS = 8  # in a heading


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


def operators(kernel: Kernel) -> str:
    """Each name once, as in "mul x2, add"."""
    names = [f"{name} x{n}" if n > 1 else name for name, n in Counter(kernel.operators).items()]
    rest = [f"and {len(names) - _MAX_OPERATORS} more"] * (len(names) > _MAX_OPERATORS)
    return ", ".join(names[:_MAX_OPERATORS] + rest)


def traffic(kernel: Kernel) -> str:
    rate = (kernel.bytes_read + kernel.bytes_written) / max(kernel.seconds, 1e-9)
    return f"reads {size(kernel.bytes_read)}, writes {size(kernel.bytes_written)}, {size(rate)}/s"


def launches(kernel: Kernel) -> str:
    return ", ".join(
        f"{code.name} {duration(seconds)}" for code, seconds in kernel.launches.items()
    )


def moved(steps: Iterable[Step]) -> int:
    return sum(s.bytes_read + s.bytes_written for s in steps if isinstance(s, Kernel))


class Kind(NamedTuple):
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
        self.fallbacks = [step for step in self.steps if isinstance(step, Fallback)]
        self.graph_breaks = [step for step in self.steps if isinstance(step, GraphBreak)]
        self.timed: list[Kernel | Fallback] = [*self.kernels, *self.fallbacks]
        self.seconds = sum(step.seconds for step in self.timed)

    def share(self, seconds: float) -> float:
        return seconds / self.seconds if self.seconds else 0.0

    def kinds(self) -> list[Kind]:
        """The slowest first."""
        kinds: dict[tuple[str, str], Kind] = {}
        for step in self.timed if len(self.timed) > _FEW_STEPS else ():
            key = (
                (step.name, operators(step))
                if isinstance(step, Kernel)
                else ("fallback", step.name)
            )
            kinds.setdefault(key, Kind(*key, [])).steps.append(step)
        return sorted(kinds.values(), key=lambda kind: -kind.seconds)


NOTHING_RAN = (
    "No kernel ran. The call only took views, had nothing to compute, or did not go through "
    'Lanewise. A PyTorch model needs torch.compile(model, backend="lanewise").'
)
