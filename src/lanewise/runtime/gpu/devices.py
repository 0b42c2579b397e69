"""Opens each GPU on its first use, and loads kernels on it."""

from __future__ import annotations

import atexit
import hashlib
import importlib
import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from lanewise.errors import DeviceError, DTypeError
from lanewise.runtime import disk_cache, kernel_cache
from lanewise.runtime.buffers import Array
from lanewise.runtime.counters import totals
from lanewise.runtime.device_array import DeviceArray, reach
from lanewise.runtime.gpu import KINDS, OPEN
from lanewise.runtime.gpu.pool import Allocator
from lanewise.runtime.module import Kernel
from lanewise.targets.gpu import printer
from lanewise.targets.gpu.driver import Driver
from lanewise.targets.gpu.requirements import FLOAT64

_started: dict[str, int] = {}  # the process that started each kind's driver
_opening = threading.RLock()


def _backend(kind: str) -> Any:
    if _started.get(kind, os.getpid()) != os.getpid():
        raise _forked(kind)
    try:
        return importlib.import_module(f"lanewise.targets.gpu.{kind}")
    except ImportError as error:
        advice = f"run `pip install lanewise[{kind}]`"
        raise DeviceError(f"{kind} needs {KINDS[kind]}; {advice} ({error})") from None


def _forked(kind: str) -> DeviceError:
    return DeviceError(
        f"{kind} was started before this process was forked, and its driver does not survive "
        "that; start processes by multiprocessing's 'spawn' method"
    )


def hardware(kind: str) -> list[str]:
    """What each device of a kind is. If there is none, the error says why."""
    found = list(_backend(kind).hardware())
    _started[kind] = os.getpid()
    return found


def get(name: str) -> Device:
    """The GPU that has this canonical name."""
    if name not in OPEN:
        kind, _, number = name.partition(":")
        try:
            present = hardware(kind)
        except DeviceError as error:
            raise DeviceError(f"there is no device '{name}': {error}") from None
        if int(number or 0) >= len(present):
            listed = "; ".join(f"{kind}:{k} is {each}" for k, each in enumerate(present))
            raise DeviceError(f"there is no device '{name}': {listed}")
        with _opening:
            if name not in OPEN:
                OPEN[name] = Device(name, _backend(kind).Driver(int(number or 0)))
    return OPEN[name]


@dataclass(eq=False)
class Loaded:
    """A kernel on a device, for as long as this object lives."""

    handle: Any


class Device:
    def __init__(self, name: str, driver: Driver) -> None:
        self.name, self.driver, self.machine = name, driver, driver.machine
        self.pool = Allocator(self)
        self._process, self._lock = os.getpid(), threading.RLock()
        self._loaded: WeakValueDictionary[str, Loaded] = WeakValueDictionary()
        self._recent: deque[Loaded] = deque(maxlen=512)
        atexit.register(self._drain)
        if not driver.keeps_subnormals:
            message = f"{driver.hardware} flushes float32 subnormals to zero, which the CPU keeps"
            warnings.warn(message, stacklevel=2)

    @contextmanager
    def using(self) -> Iterator[Driver]:
        """Threads take turns at a device, which only queues their work."""
        if os.getpid() != self._process:
            raise _forked(self.name)
        with self._lock, self.driver.current():
            yield self.driver

    def finish(self) -> None:
        with self.using() as driver:
            driver.finish()

    def _drain(self) -> None:
        """A driver that is still compiling or running queued work crashes as the process ends."""
        if os.getpid() == self._process:
            with suppress(DeviceError), self.driver.current():  # a daemon may hold the lock
                self.driver.finish()

    def require(self, dtype: np.dtype[Any]) -> None:
        if dtype == np.float64 and FLOAT64 in self.machine.lacks:
            raise DTypeError(
                f"{self.name} ({self.driver.hardware}) has no float64; convert to float32 first"
            )

    def upload(self, source: Array) -> DeviceArray:
        """A copy of a host array with the same strides."""
        before, size = reach(source.shape, source.strides, source.itemsize)
        with self.using():
            array = DeviceArray(
                self.pool.take(size), before, source.dtype, source.shape, source.strides
            )
            array.upload(source)
        return array

    def load(self, kernel: Kernel) -> Loaded:
        """Its code: from this process, from disk, or from the compiler. The source is the key."""
        source, name = kernel.code.decode(), printer.entry_point(kernel.name)
        if kernel_cache.DEBUG:
            print(source, file=sys.stderr)
        key = hashlib.sha256(f"{self.driver.version}\n{source}".encode()).hexdigest()
        loaded = self._loaded.get(key)
        if loaded is None and (binary := disk_cache.read(key)) is not None:
            with suppress(DeviceError), self.using() as driver:  # it may refuse its own old work
                loaded = Loaded(driver.load(binary, name))
        totals.cache_hits += loaded is not None
        if loaded is None:
            with self.using() as driver:
                handle, binary = driver.compile(source, name)
            totals.compiles += 1
            disk_cache.write(key, binary)
            loaded = Loaded(handle)
        self._loaded[key] = loaded
        self._recent.append(loaded)
        return loaded
