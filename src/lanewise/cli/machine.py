"""The commands on this machine's setup: `info` and `cache clear`."""

from __future__ import annotations

import platform
from collections.abc import Iterator

import llvmlite.binding as llvm
import numpy as np
import typer

import lanewise as lw
from lanewise.explain.summary import counted, printable, size
from lanewise.runtime import disk_cache, threads
from lanewise.runtime.gpu import KINDS
from lanewise.targets.cpu import isa, native


def info() -> None:
    """Show the CPU, the devices, the threads and the cache."""
    python = f"Python {platform.python_version()}, NumPy {np.__version__}, LLVM {native.VERSION}"
    choices = f"{isa.host().machine.name} (of {', '.join(isa.available())})"
    rows = [
        ("lanewise", f"{lw.__version__} ({python})"),
        ("cpu", f"{platform.machine()} {llvm.get_host_cpu_name()}, using {choices}"),
        ("threads", f"{lw.get_num_threads()} (of {counted(threads.usable_cpus(), 'usable CPU')})"),
        *_gpus(),
        ("cache", _cache()),
    ]
    for name, value in rows:
        typer.echo(printable(f"{name:9} {value}"))


def _gpus() -> Iterator[tuple[str, str]]:
    from lanewise.runtime.gpu import devices  # which no other command should pay for

    for kind in KINDS:
        try:
            names = devices.hardware(kind)
        except lw.DeviceError as error:
            yield kind, f"none: {error}"
        else:
            yield from ((f"{kind}:{k}" if k else kind, name) for k, name in enumerate(names))


def _cache() -> str:
    try:
        disk_cache.check()
    except OSError as error:
        return f"not in use: {error}"
    return f"{disk_cache.directory()}: {_amount([*disk_cache.entries().values()])}"


def _amount(sizes: list[int]) -> str:
    return f"{counted(len(sizes), 'kernel')}, {size(sum(sizes))}"


def clear() -> None:
    """Delete every compiled kernel. Programs that are running are not disturbed."""
    entries = disk_cache.entries()
    for path in entries:
        path.unlink(missing_ok=True)
    typer.echo(printable(f"removed {_amount([*entries.values()])} from {disk_cache.directory()}"))
