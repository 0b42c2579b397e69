"""Tells of long work on standard error. Quick work prints nothing."""

from __future__ import annotations

import shutil
import sys
import threading
import time

import typer

from lanewise.explain.summary import counted, printable
from lanewise.runtime.counters import totals

_TERMINAL_SECONDS, _LOG_SECONDS = 0.5, 10.0  # between reports
_BAR = 20  # characters


class Progress:
    """A terminal gets one line that is redrawn and in the end erased, and a log gets many.

    A thread does the printing, since most of the time goes to single calls that report nothing.
    """

    def __init__(self, stage: str) -> None:
        self.stage = stage
        self._bar, self._drawn = "", 0
        self._start, self._compiles = time.monotonic(), totals.compiles
        self._is_terminal, self._is_over = sys.stderr.isatty(), threading.Event()
        self._printer = threading.Thread(target=self._print, daemon=True)

    def __enter__(self) -> Progress:
        self._printer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_over.set()
        self._printer.join()
        if self._drawn:
            self._draw("")

    def advance(self, done: int, total: int) -> None:
        self._bar = f" [{'#' * (_BAR * done // total):-<{_BAR}}] {done}/{total}"

    @property
    def compiled(self) -> str:
        return f"{counted(totals.compiles - self._compiles, 'kernel')} compiled"

    def _print(self) -> None:
        while not self._is_over.wait(_TERMINAL_SECONDS if self._is_terminal else _LOG_SECONDS):
            line = f"{printable(self.stage)}{self._bar}: {time.monotonic() - self._start:.0f} s"
            line += f", {self.compiled}" * (totals.compiles > self._compiles)
            if self._is_terminal:
                self._draw(line[: shutil.get_terminal_size().columns - 1])
            else:
                typer.echo(line, err=True)

    def _draw(self, line: str) -> None:
        typer.echo(f"\r{line:{self._drawn}}\r", nl=False, err=True)
        self._drawn = len(line)
