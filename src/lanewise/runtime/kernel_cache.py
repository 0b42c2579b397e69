"""Gives a kernel its machine code: from this process, from disk, or from the compiler."""

from __future__ import annotations

import hashlib
import os
import sys
from collections import deque
from weakref import WeakValueDictionary

from lanewise.ir.kernel import Function, format_function
from lanewise.runtime import disk_cache
from lanewise.runtime.counters import totals
from lanewise.runtime.module import Kernel
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module

DEBUG = os.environ.get("LANEWISE_DEBUG", "") not in ("", "0")

# Code stays mapped while a program uses it, and the latest kernels stay a while longer.
_loaded: WeakValueDictionary[str, native.Library] = WeakValueDictionary()
_recent: deque[native.Library] = deque(maxlen=512)
_permanent: set[native.Library] = set()


def compile_kernel(function: Function, target: isa.Isa) -> Kernel:
    if DEBUG:
        print(format_function(function), file=sys.stderr)
    kernel, is_new = _find_or_compile(function, target, optimise=True)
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


def load_routine(routine: Function) -> native.Library:
    """For the runtime's own few functions, which are not worth the 20 ms of optimising them."""
    return link(_find_or_compile(routine, isa.host(), optimise=False)[0])


def routine_address(routine: Function) -> int:
    """As `load_routine`, for code that stays mapped for good."""
    _permanent.add(library := load_routine(routine))
    return library.address


def _find_or_compile(function: Function, target: isa.Isa, *, optimise: bool) -> tuple[Kernel, bool]:
    """The key is the generated code itself, so no change to Lanewise can meet a stale entry."""
    source = print_module(function, target)
    key = hashlib.sha256(f"{native.VERSION} {target} {optimise}\n{source}".encode()).hexdigest()
    with native.LOCK:
        library = _loaded.get(key)
        code = saved = disk_cache.read(key) if library is None else library.code
        if code is None:
            code = native.object_code(source, target, optimise=optimise)
            disk_cache.write(key, code)
    return Kernel(function.name, key, code), saved is None
