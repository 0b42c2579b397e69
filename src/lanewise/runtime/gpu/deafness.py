"""Makes Ctrl-C wait while a GPU's run writes the caller's arrays, which Python does in steps."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Deafness:
    """Only the main thread has handlers, and only one written in Python can raise."""

    def __init__(self) -> None:
        self._handler: Any = None
        self._missed: list[tuple[Any, ...]] = []

    def begin(self) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        if self._handler is None and is_main and callable(signal.getsignal(signal.SIGINT)):
            self._handler = signal.signal(signal.SIGINT, lambda *call: self._missed.append(call))

    def end(self) -> None:
        handler, self._handler = self._handler, None
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
            while self._missed:
                handler(*self._missed.pop())

    @contextmanager
    def ending(self, *, begins: bool) -> Iterator[None]:
        try:
            if begins:
                self.begin()
            yield
        finally:
            self.end()
