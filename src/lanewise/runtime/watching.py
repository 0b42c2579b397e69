"""Lets `explain` see what a call runs, whichever door it came in by."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from lanewise.runtime.plan import Plan


class Watcher(Protocol):
    def note_run(self, plan: Plan, arrays: list[Any], max_threads: int) -> None:
        """A plan is about to run on these inputs, outputs and derived values."""

    def fall_back(self, name: str, origin: str, run: Callable[[], Any], *, is_pure: bool) -> Any:
        """Return `run()`, which another library does. If it is pure, it may run many times."""

    def note_break(self, reason: str, origin: str) -> None:
        """A tracer ended its graph here, and Python takes over."""

    def has_made(self, address: int) -> bool:
        """Whether the memory that starts here is a result of the call that is being watched."""

    def preserve(self, key: Any, save: Callable[[], Callable[[], None]]) -> None:
        """Something may be about to change. `save()` returns what puts it back in the end."""


watching: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher | None) -> Iterator[None]:
    token = watching.set(watcher)
    try:
        yield
    finally:
        watching.reset(token)
