"""The user's source lines."""

from __future__ import annotations

import linecache
import re
import sys
from pathlib import PureWindowsPath
from typing import NamedTuple

_ORIGIN = re.compile(r"(.*?):(\d{1,9})(?: in (.*))?", re.DOTALL)
_LIBRARIES = {"contextlib", "dask", "lanewise", "numpy", "torch", "xarray"}


class Line(NamedTuple):
    """Where an operator was called. What is not known is empty."""

    file: str = ""
    number: int = 0
    module: str = ""  # of a PyTorch model, such as "encoder.layer.0"
    text: str = ""

    @property
    def place(self) -> str:
        """Short, as in "model.py:7 in encoder.layer.0"."""
        if not self.file:
            return self.module and f"module {self.module}"
        name = PureWindowsPath(self.file).name  # which knows both kinds of slash
        return " in ".join(filter(None, [f"{name}:{self.number}", self.module]))


def line_at(origin: str) -> Line:
    """`origin` is "file:number", which " in module" may follow, or else only a module.

    A tab and the line's text may come last. Only without them is the file read.
    """
    place, has_text, text = origin.partition("\t")
    if not (found := _ORIGIN.fullmatch(place)):
        return Line(module=place)
    file, number = found[1], int(found[2])
    text = text if has_text else linecache.getline(file, number)
    return Line(file, number, found[3] or "", text.strip())


def calling_line() -> str:
    """The innermost of the user's lines in the call that is being explained, if there is one."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") != "lanewise.explain.explanation":
        package, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        is_generated = not package or file.startswith("<eval_with_key>")  # by PyTorch
        if not is_generated and package.partition(".")[0] not in _LIBRARIES:
            return f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return ""
