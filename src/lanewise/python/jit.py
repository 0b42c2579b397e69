"""`jit`."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar, overload

from lanewise.errors import DTypeError
from lanewise.python import bytecode
from lanewise.python.arguments import USUAL, Adoption, hold_foreign, scale_of
from lanewise.python.objects import package_of
from lanewise.python.regions import Declined, Region
from lanewise.python.running import Invocation, fall_back, first_frames
from lanewise.python.script import Stop
from lanewise.python.shortcuts import Shortcut
from lanewise.tensor.api import surface  # noqa: F401  (reading asks which methods Tensor has)
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.compiled import Compiled, FunctionLike
from lanewise.tracing.tensor_base import active_trace

Result = TypeVar("Result")

# Reading costs milliseconds, so a function that keeps needing it runs plain in most calls.
_FREE_READINGS, _CALLS_PER_READING = 64, 16
_MAX_PLAIN = 256
_FIRST_SHORTCUT = 64  # calls. Writing one takes as long as it saves in so many.


class _Caller:
    """Chooses how each call runs: by one region, by several, or plain."""

    def __init__(self, function: Callable[..., Any], *, strict: bool) -> None:
        self._function, self._strict = function, strict
        self._name = getattr(function, "__name__", type(function).__name__)
        self._package = package_of(function)
        self._inline = Compiled(function, self._name, Tensor, is_operator=False).call
        self._first = Region(first_frames(function, (), {}), self._name, self._package)
        self._regions: dict[Hashable, Region] = {}
        self._plain: dict[Hashable, Stop] = {}  # why compiling does not pay, by `scale_of`
        self._shortcut: Shortcut | None = None
        self._calls = self._readings = self._long_ways = 0

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_adopted: bool = False) -> Any:
        if active_trace.get() is not None:  # `grad`, say, which sees arrays as tensors
            return self._inline(args, kwargs)
        for item in (*args, *kwargs.values()) if kwargs else args:
            if type(item) not in USUAL and not is_adopted and hold_foreign(item):
                return self._call_adopted(args, kwargs)
        values, self._calls = (self._function, args, kwargs), self._calls + 1
        if (shortcut := self._shortcut) and (made := shortcut(values)) is not None:
            return made
        if self._plain and (stop := self._plain.get(scale_of(args, kwargs))):
            return self._run_plain(args, kwargs, stop)
        try:
            results = self._first.replay(values) or self._read(values)
        except Declined as declined:
            stop, is_lasting = declined.stop, declined.is_lasting
        else:
            made = results[0].build(values, results)
            if results[0].stop is None:
                self._long_ways = count = self._long_ways + 1
                if count >= _FIRST_SHORTCUT and count.bit_count() == 1 and made is not None:
                    self._shortcut = self._first.shortcut(values) or shortcut
                return made
            results = results[:2]  # the frames alone decide how long its arrays live
            return self._finish(made, results, args, kwargs)
        result = self._run_plain(args, kwargs, stop)
        if is_lasting:
            self._stay_plain(args, kwargs, stop.reason)
        return result

    def _call_adopted(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        adoption = Adoption()
        args, kwargs = tuple(map(adoption.of, args)), {k: adoption.of(x) for k, x in kwargs.items()}
        try:
            return self.call(args, kwargs, is_adopted=True)
        finally:
            adoption.give_back()

    def _read(self, values: tuple[Any, ...]) -> Any:
        if not bytecode.IS_READABLE:
            raise Declined("this version of Python has other instructions")
        if self._readings > _FREE_READINGS + self._calls // _CALLS_PER_READING and self._is_free:
            raise Declined("its calls all differ")
        self._readings += 1
        return self._first.run(values)

    @property
    def _is_free(self) -> bool:
        """Whether it may run plain to save time. Only a region gives arrays a tensor's methods."""
        regions = self._first, *self._regions.values()
        return not (self._strict or any(region.extends_arrays for region in regions))

    def _finish(self, frames: Any, results: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        call = Invocation(self._regions, self._name, self._package, self._strict, self._is_free)
        try:
            result = call.finish(frames, results)
        except Exception:
            if call.may_raise:  # no guard tells the sizes of a mistake from those of a valid call
                for region in (self._first, *self._regions.values()):
                    region.readings = ()
            raise
        if call.balance < 0 and self._is_free:
            self._stay_plain(args, kwargs, call.first_reason)
        return result

    def _stay_plain(self, args: tuple[Any, ...], kwargs: dict[str, Any], reason: str) -> None:
        if len(self._plain) >= _MAX_PLAIN:
            self._plain.clear()
        if self._is_free:
            self._plain[scale_of(args, kwargs)] = Stop(reason)

    def _run_plain(self, args: Any, kwargs: Any, stop: Stop) -> Any:
        run = partial(self._function, *args, **kwargs)
        return fall_back(self._name, stop, "", run, strict=self._strict)


class Jitted(FunctionLike):
    """What `jit` returns. It pickles as its function, and is compiled again where it arrives."""

    def __init__(self, function: Callable[..., Any], strict: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        name = getattr(function, "__name__", type(function).__name__)
        self._call, self._strict = _Caller(function, strict=strict).call, strict

        def source() -> Callable[..., Any]:
            return function

        source.__module__ = self.__module__
        source.__qualname__ = f"{getattr(function, '__qualname__', name)}._source"
        self._source = source

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"jit({self._source()!r})"

    def __getstate__(self) -> tuple[Callable[..., Any], bool, bool]:
        """As a decorator, this has taken the name by which pickle would look for the function.

        `_source` can still be found by name, and cloudpickle can send it by value.
        """
        is_decorator = _holder_of(self._source) is not None
        return self._source if is_decorator else self._source(), is_decorator, self._strict

    def __setstate__(self, state: tuple[Callable[..., Any], bool, bool]) -> None:
        sent, is_source, strict = state
        if is_source and (holder := _holder_of(sent)) is not None:
            vars(self).update(vars(holder))  # and so share its programs
        else:
            Jitted.__init__(self, sent() if is_source else sent, strict)


def _holder_of(source: Callable[..., Any]) -> Any:
    """The `Jitted` that holds `source`, if that is where the name of `source` leads."""
    found: Any = sys.modules.get(source.__module__)
    for name in source.__qualname__.split(".")[:-1]:
        found = getattr(found, name, None)
    return found if getattr(found, "_source", None) is source else None


@overload
def jit(function: Callable[..., Result], *, strict: bool = False) -> Callable[..., Result]: ...
@overload
def jit(*, strict: bool = False) -> Callable[[Callable[..., Result]], Callable[..., Result]]: ...
def jit(function: Any = ..., *, strict: bool = False) -> Any:
    """Compile a function of NumPy's arrays or of tensors. It still gives the function's answer.

    Array operations fuse, and loops and branches run natively. What has no translation runs in
    Python between compiled regions, and counts as a fallback; `strict` refuses it instead, with an
    `UnsupportedError`. The result can be pickled if the function can.
    """
    if function is ...:
        return partial(jit, strict=strict)
    if not callable(function):
        raise DTypeError(f"jit: expected a function, not {type(function).__name__}")
    return Jitted(function, strict)
