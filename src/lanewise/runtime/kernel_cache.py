"""Gives a kernel its machine code: from this process, from disk, or from the compiler."""

from __future__ import annotations

import hashlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias
from weakref import WeakValueDictionary

from lanewise.ir.kernel import Function, Machine, format_function
from lanewise.runtime import disk_cache
from lanewise.runtime.cache_keys import key_of
from lanewise.runtime.counters import totals
from lanewise.runtime.module import Kernel
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module

Routine: TypeAlias = Callable[[Machine], Function]

DEBUG = os.environ.get("LANEWISE_DEBUG", "") not in ("", "0")

# Code stays mapped while a program uses it, and the latest kernels stay a while longer.
_loaded: WeakValueDictionary[str, native.Library] = WeakValueDictionary()
_recent: deque[native.Library] = deque(maxlen=512)
_routines: dict[str, native.Library] = {}


def compile_kernel(function: Function, target: isa.Isa) -> Kernel:
    if DEBUG:
        print(format_function(function), file=sys.stderr)
    kernel, is_new = _find_or_compile(function, target)
    totals.compiles += is_new
    totals.cache_hits += not is_new
    return kernel


def link(kernel: Kernel) -> native.Library:
    with native.LOCK:
        library = _loaded.get(kernel.key)
        if library is None:
            library = _loaded[kernel.key] = native.Library(kernel.code, isa.host())
            _recent.append(library)
    return library


def routine_address(build: Routine, *, optimise: bool = False) -> int:
    """For the runtime's own few functions, which stay mapped, and are seldom worth optimising.

    They are found by name, because building one takes far longer than loading it.
    """
    target, key = isa.host(), _routine_key(build, optimise)
    if key not in _routines:
        if (code := disk_cache.read(key)) is None:
            source = print_module(build(target.machine), target)
            code = native.object_code(source, target, optimise=optimise)
            disk_cache.write(key, code)
        _routines.setdefault(key, native.Library(code, target))
    return _routines[key].address


def _routine_key(build: Routine, optimise: bool = False) -> str:
    return key_of(isa.host(), build.__module__, build.__qualname__, optimise)


def _is_compiled(key: str) -> bool:
    return key in _routines or disk_cache.read(key) is not None


@contextmanager
def compiling_beside(routines: Iterable[Routine]) -> Iterator[None]:
    """Compile those that no cache has on another thread, during the block.

    LLVM releases the GIL, so each thread runs Python while the other generates code.
    """
    missing = [build for build in routines if not _is_compiled(_routine_key(build))]

    def compile_missing() -> None:
        with suppress(Exception):  # whoever needs the routine tries again, and meets the error
            for build in missing:
                routine_address(build)

    thread = threading.Thread(target=compile_missing)
    if missing:
        with suppress(RuntimeError):  # no thread can start while Python exits
            thread.start()
    try:
        yield
    finally:
        if thread.is_alive():
            thread.join()


def _find_or_compile(function: Function, target: isa.Isa) -> tuple[Kernel, bool]:
    """The key is the generated code itself, so no change to Lanewise can meet a stale entry."""
    source = print_module(function, target)
    key = hashlib.sha256(f"{native.VERSION} {target}\n{source}".encode()).hexdigest()
    with native.LOCK:
        library = _loaded.get(key)
        code = saved = disk_cache.read(key) if library is None else library.code
        if code is None:
            code = native.object_code(source, target)
            disk_cache.write(key, code)
    return Kernel(function.name, key, code), saved is None
