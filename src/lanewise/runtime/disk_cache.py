"""Object code on disk, shared by the user's processes. Any failure here only costs a compile."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import platformdirs

# Entries spread over 256 folders by their key, so a write only has to look at one small folder
# to hold the whole cache under 256 MiB.
SHARD_BYTES = 1 << 20
_ENTRY = re.compile(r"[0-9a-f]{64}|tmp\w{8}")  # or what a killed writer has left
_is_required = ContextVar("is_required", default=False)


def directory() -> Path:
    try:
        root = os.environ.get("LANEWISE_CACHE_DIR") or platformdirs.user_cache_dir("lanewise")
        return Path(root).expanduser() / "kernels"
    except RuntimeError as error:  # containers often run as a user who has no home
        raise FileNotFoundError(error) from error


def _folder() -> Path:
    folder = directory()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_private(folder.stat(), folder)
    return folder


def _entry(key: str) -> Path:
    return _folder() / key[:2] / key


def _require_private(status: os.stat_result, path: Path) -> None:
    """Code gets executed, so nobody else may be able to write it."""
    if sys.platform != "win32" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError(f"other users can write to {path}")


def _seal(key: str, code: bytes) -> bytes:
    """Damaged object code can link and then crash, so an entry starts with this digest."""
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    try:
        path = _entry(key)
        with path.open("rb") as file:
            _require_private(os.fstat(file.fileno()), path)  # the folder may have been swapped
            data = file.read()
    except OSError:
        return None
    seal, code = data[:32], data[32:]
    if seal != _seal(key, code):
        return None
    with suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return code


def write(key: str, code: bytes) -> None:
    data = _seal(key, code) + code
    if len(data) > SHARD_BYTES:
        return
    try:
        path = _entry(key)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        _evict(path.parent, SHARD_BYTES - len(data))
        # Readers see the whole entry or none. What a killed writer leaves is evicted in its turn.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(data)
        os.replace(file.name, path)
    except OSError as error:
        if _is_required.get():
            raise OSError(f"cannot write to the kernel cache: {error}") from None
        import logging  # which takes a noticeable part of a process's start

        logging.getLogger("lanewise.cache").info("a kernel was not saved for later runs: %s", error)


def _evict(shard: Path, room: int) -> None:
    entries = []
    for path in shard.iterdir():
        with suppress(FileNotFoundError):  # another process may be evicting too
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            path.unlink(missing_ok=True)


@contextmanager
def required() -> Iterator[None]:
    """For work whose only purpose is to fill the cache: a failure to write is raised."""
    token = _is_required.set(True)
    try:
        yield
    finally:
        _is_required.reset(token)


def check() -> None:
    """Raise the OSError that keeps the cache from being used, if there is one."""
    _folder()


def entries() -> dict[Path, int]:
    """The size of each file that the cache has written, and of no other."""
    found = {}
    for path in directory().glob("[0-9a-f][0-9a-f]/*"):
        if _ENTRY.fullmatch(path.name) and not path.parent.is_symlink():
            with suppress(FileNotFoundError):
                found[path] = path.lstat().st_size
    return found
