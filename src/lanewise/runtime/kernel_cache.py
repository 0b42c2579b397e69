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
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module

DEBUG = os.environ.get("LANEWISE_DEBUG", "") not in ("", "0")

# Code stays mapped while a program uses it, and the latest kernels stay a while longer.
_loaded: WeakValueDictionary[str, native.Library] = WeakValueDictionary()
_recent: deque[native.Library] = deque(maxlen=512)
_permanent: set[native.Library] = set()


def load(kernel: Function) -> native.Library:
    if DEBUG:
        print(format_function(kernel), file=sys.stderr)
    library, is_new = _find_or_compile(kernel, optimise=True)
    totals.compiles += is_new
    totals.cache_hits += not is_new
    return library


def load_routine(routine: Function) -> native.Library:
    """For the runtime's own few functions, which are not worth the 20 ms of optimising them."""
    return _find_or_compile(routine, optimise=False)[0]


def routine_address(routine: Function) -> int:
    """As `load_routine`, for code that stays mapped for good."""
    _permanent.add(library := load_routine(routine))
    return library.address


def _find_or_compile(function: Function, *, optimise: bool) -> tuple[native.Library, bool]:
    """The key is the generated code itself, so no change to Lanewise can meet a stale entry."""
    target = isa.host()
    source = print_module(function, target)
    key = hashlib.sha256(f"{native.VERSION} {target} {optimise}\n{source}".encode()).hexdigest()
    with native.LOCK:
        if (library := _loaded.get(key)) is not None:
            return library, False
        code = saved = disk_cache.read(key)
        if code is None:
            code = native.object_code(source, target, optimise=optimise)
            disk_cache.write(key, code)
        library = _loaded[key] = native.Library(code, target)
        _recent.append(library)
    return library, saved is None
