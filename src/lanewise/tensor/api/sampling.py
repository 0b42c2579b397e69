"""Random tensors. A generator's state is tensors, so every call of a program moves it on."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.errors import ArgumentError, DTypeError, TracingError
from lanewise.ir.dtypes import uint64
from lanewise.tensor.api.annotations import DTypeLike, TensorLike
from lanewise.tensor.api.internal import internal
from lanewise.tensor.names import is_sequence
from lanewise.tensor.tensor import Tensor, as_tensor, asarray
from lanewise.tracing import trace
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.tensor_base import active_trace

_rand, _randn, _randint = internal("rand"), internal("randn"), internal("randint")


def _checked_seed(seed: Any) -> Any:
    if not hasattr(seed, "__index__") or isinstance(seed, float):
        raise DTypeError(f"a seed must be an integer, not {seed!r}")
    if not 0 <= seed < 2**64:
        raise ArgumentError(f"a seed must be from 0 to 2**64 - 1, not {seed}")
    return seed


@dataclass(init=False, eq=False, repr=False)
class Generator:
    """A stream of random numbers. Without a seed, the operating system supplies one.

    A seed gives the same numbers eagerly and under `jit`, on any number of threads. They are not
    PyTorch's. A jitted function may close over a generator or take it as an argument, and draws
    new numbers in every call. Threads that share one take turns. One that is pickled, or
    inherited by a fork, draws the same numbers as the original: give each process its own seed.
    """

    _key: Tensor
    _drawn: Tensor

    def __init__(self, seed: int | None = None) -> None:
        if seed is None:
            if active_trace.get() is not None:
                raise TracingError("make a Generator without a seed outside the traced function")
            seed = int.from_bytes(os.urandom(8))
        self._key = asarray(int(_checked_seed(seed)), dtype=uint64)
        self._drawn = asarray(0, dtype=uint64)

    def manual_seed(self, seed: int) -> Generator:
        """Start again from a seed, and return this generator."""
        self._key.fill_(_checked_seed(seed))
        self._drawn.zero_()
        return self


_DEFAULT = Generator()


def manual_seed(seed: int) -> Generator:
    """Seed the generator that is used by default, and return it."""
    return _DEFAULT.manual_seed(seed)


def _record_draw(
    operator: Callable[..., Tensor], key: Tensor, drawn: Tensor, /, *args: Any, **kwargs: Any
) -> Tensor:
    result = operator(key, drawn, *args, **kwargs)
    trace.current().alias_of(drawn).storage.is_exclusive = True
    drawn.add_(result.numel())
    return result


# One program draws and advances, so a call that is refused leaves the stream where it was.
_drawing = Compiled(_record_draw, "rand", Tensor, is_operator=True)


def _draw(
    operator: Callable[..., Tensor], generator: Generator | None, *args: Any, **kwargs: Any
) -> Tensor:
    source = _DEFAULT if generator is None else generator
    if not isinstance(source, Generator):
        raise DTypeError(f"generator must be a lanewise.Generator, not {type(source).__name__}")
    result: Tensor = _drawing.call((operator, source._key, source._drawn, *args), kwargs)
    return result


def _shape(spread: tuple[Any, ...], size: Any) -> Any:
    if size is None:
        return spread[0] if len(spread) == 1 else spread
    if spread:
        raise DTypeError("give the size either by position or by keyword")
    return size


def rand(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    names: Sequence[str | None] | None = None,
    device: str | None = None,
) -> Tensor:
    """Return numbers that are uniform in [0, 1), float32 by default."""
    return _draw(_rand, generator, _shape(sizes, size), dtype=dtype, names=names, device=device)


def randn(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    names: Sequence[str | None] | None = None,
    device: str | None = None,
) -> Tensor:
    """Return normal numbers with mean 0 and variance 1, float32 by default."""
    return _draw(_randn, generator, _shape(sizes, size), dtype=dtype, names=names, device=device)


def rand_like(
    input: TensorLike,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """Return `rand` with the shape and names of `input`, and by default its dtype."""
    return _like(rand, as_tensor(input), generator, dtype, device)


def randn_like(
    input: TensorLike,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """Return `randn` with the shape and names of `input`, and by default its dtype."""
    return _like(randn, as_tensor(input), generator, dtype, device)


def _like(
    function: Callable[..., Tensor], x: Tensor, generator: Any, dtype: Any, device: Any
) -> Tensor:
    dtype = x.dtype if dtype is None else dtype
    device = x.device if device is None else device
    return function(x.shape, generator=generator, dtype=dtype, names=x.names, device=device)


def randint(
    low: int = 0,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    names: Sequence[str | None] | None = None,
    device: str | None = None,
) -> Tensor:
    """Return integers that are uniform in range(low, high), int64 by default.

    As in PyTorch, `randint(high, size)` starts from 0.
    """
    given = [argument for argument in (low, high, size) if argument is not None]
    if len(given) < 2 or not is_sequence(given[-1]):
        raise DTypeError("randint: takes (high, size) or (low, high, size), where size is a tuple")
    return _draw(_randint, generator, *[0, *given][-3:], dtype=dtype, names=names, device=device)


def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    names: Sequence[str | None] | None = None,
    device: str | None = None,
) -> Tensor:
    """Return range(n) in a random order, as int64."""
    return randint(-(2**63), 2**63, (n,), generator=generator, names=names, device=device).argsort()
