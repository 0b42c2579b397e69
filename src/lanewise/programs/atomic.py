"""Writes a file so that a reader, or a crash, never finds half of it.

The contents go to a draft, which is then renamed. On Linux the draft has no name until it is
complete, so a process that is killed leaves nothing. Elsewhere a later write removes what it left.
"""

from __future__ import annotations

import os
import shutil
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lanewise.errors import ArgumentError

_OPEN_FILES = Path("/proc/self/fd")
_DAY = 24 * 60 * 60


def check_replaceable(path: Path) -> None:
    """Renaming a file over a device or a pipe would destroy that."""
    if path.exists() and not path.is_file():
        raise ArgumentError(f"cannot write {path}: it is not a regular file")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Whatever happens, `path` holds either what it did before or all that the block writes."""
    check_replaceable(path)
    path = Path(os.path.realpath(path))
    prefix = f".lanewise-{zlib.crc32(os.fsencode(path.name)):08x}"
    draft = path.with_name(f"{prefix}{os.urandom(8).hex()}.tmp")
    try:
        _remove_abandoned(path.parent, prefix)
        unnamed = _unnamed_file(path.parent)
        with unnamed or draft.open("xb") as file:
            with suppress(OSError):  # not every file system has locks
                _lock(file)
            if path.exists():
                shutil.copymode(path, _OPEN_FILES / str(file.fileno()) if unnamed else draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed:  # only with a `dir_fd`, here unused, does Python follow the link
                os.link(_OPEN_FILES / str(file.fileno()), draft, src_dir_fd=file.fileno())
            if sys.platform == "win32":  # which renames no open file
                file.close()
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _unnamed_file(folder: Path) -> BinaryIO | None:
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.exists():
        with suppress(OSError):  # not every file system has them
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _lock(file: BinaryIO) -> None:
    """Raises if a writer has it. Windows needs no lock, since it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """A writer's lock comes before its first byte, but may not be seen from another machine.

    So the drafts of other files, and empty ones, are left for a day.
    """
    for draft in folder.glob(".lanewise-*.tmp"):
        with suppress(OSError):
            status = draft.lstat()
            is_ours = draft.name.startswith(prefix) and status.st_size > 0
            if stat.S_ISREG(status.st_mode) and (is_ours or status.st_mtime < time.time() - _DAY):
                with draft.open("r+b") as file:
                    _lock(file)
                draft.unlink()
