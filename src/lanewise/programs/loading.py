"""`load`. It imports little, so that a file is read while the rest of Lanewise is imported."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from lanewise import namespace
from lanewise.errors import FormatError, LanewiseError
from lanewise.programs import archive

if TYPE_CHECKING:
    from lanewise.programs.program import Program


def _start_runtime() -> None:
    namespace.load("lanewise.programs.program")
    namespace.load("lanewise.runtime.cache_keys").key_of()  # the first reads all the source


def load(path: str | os.PathLike[str]) -> Program:
    """Read a file that `Program.save` wrote. It needs no PyTorch.

    A file that is damaged, invalid or from a newer Lanewise is a `FormatError`. The program keeps
    its own copy, so the file may be changed or deleted afterwards.
    """
    with Path(path).open("rb") as file:
        try:
            with archive.reading(file, os.fstat(file.fileno()).st_size, _start_runtime) as contents:
                from lanewise.programs.program import Program

                return Program(contents)
        except LanewiseError as error:
            raise FormatError(f"cannot load {os.fspath(path)}: {error}") from error.__cause__
