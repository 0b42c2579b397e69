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


def load(kernel: Function) -> native.Library:
    """The key is the generated code itself, so no change to Lanewise can meet a stale entry."""
    target = isa.host()
    source = print_module(kernel, target)
    key = hashlib.sha256(f"{native.VERSION} {target}\n{source}".encode()).hexdigest()
    if DEBUG:
        print(format_function(kernel), file=sys.stderr)
    with native.LOCK:
        library = _loaded.get(key)
        code = disk_cache.read(key) if library is None else None
        if library is None and code is None:
            code = native.object_code(source, target)
            disk_cache.write(key, code)
            totals.compiles += 1
        else:
            totals.cache_hits += 1
        if library is None:
            assert code is not None
            library = _loaded[key] = native.Library(code, target)
            _recent.append(library)
    return library
