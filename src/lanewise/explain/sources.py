"""The user's source lines."""

from __future__ import annotations

import linecache
import re
from pathlib import PureWindowsPath
from typing import NamedTuple

_ORIGIN = re.compile(r"(.*?):(\d{1,9})(?: in (.*))?", re.DOTALL)


class Line(NamedTuple):
    """Where an operator was called. What is not known is empty."""

    file: str = ""
    number: int = 0
    module: str = ""  # of a PyTorch model, such as "encoder.layer.0"
    text: str = ""

    @property
    def place(self) -> str:
        """Short, as in "model.py:7 in encoder.layer.0"."""
        name = PureWindowsPath(self.file).name  # which knows both kinds of slash
        return " in ".join(filter(None, [name and f"{name}:{self.number}", self.module]))


def line_at(origin: str) -> Line:
    """`origin` is "file:number", which " in module" may follow, or else only a module."""
    if not (found := _ORIGIN.fullmatch(origin)):
        return Line(module=str(origin))
    file, number = found[1], int(found[2])
    return Line(file, number, found[3] or "", linecache.getline(file, number).strip())
