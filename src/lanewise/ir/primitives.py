"""The few operations that every operator decomposes into, and that the compiler understands.

Their fields are plain data, which means the same in every process: numbers, symbols, strings,
dtypes, enums, tuples, frozen dataclasses, and classes and functions that can be imported by name.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

from lanewise.errors import LanewiseError
from lanewise.ir import sizes
from lanewise.ir.dtypes import ALL, DType
from lanewise.ir.reducers import Reducer
from lanewise.ir.scope import Number, Real
from lanewise.ir.sizes import Shape, Size, Sym


def structure(item: Any) -> Any:
    """A hashable form in which equal means interchangeable, and comparing records no guard."""
    if isinstance(item, tuple):
        return tuple(map(structure, item))
    if isinstance(item, Sym | Real):
        return Sym, id(item)
    return (float, item.hex()) if isinstance(item, float) else item


def is_symbolic(item: Any) -> bool:
    """Whether a number, or any in a tuple, is known only at run time."""
    return any(map(is_symbolic, item)) if isinstance(item, tuple) else isinstance(item, Sym | Real)


@dataclass(frozen=True, eq=False)
class Primitive:
    def is_fixed(self) -> bool:
        """Whether it does the same in every call."""
        return not is_symbolic(tuple(vars(self).values()))

    def bodies(self) -> dict[str, Any]:
        """The graphs that it holds: see `ir.control`."""
        return {}

    def key(self) -> tuple[Any, ...]:
        return type(self), *(structure(getattr(self, f.name)) for f in fields(self))

    def map_sizes(self, function: Callable[[Size], Size]) -> Self:
        def visit(item: Any) -> Any:
            if isinstance(item, tuple):
                return getattr(item, "_make", tuple)(map(visit, item))
            return function(item) if isinstance(item, Sym) else item

        return replace(self, **{f.name: visit(getattr(self, f.name)) for f in fields(self)})

    def __str__(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True, eq=False)
class Input(Primitive):
    """An array that the caller supplies. A frozen one holds the same elements in every call."""

    frozen: bool = False

    def is_fixed(self) -> bool:
        return self.frozen


@dataclass(frozen=True, eq=False)
class Scalar(Primitive):
    """A 0-d value. A literal is compiled in; a symbolic number is an int64 or a float64."""

    number: Number

    def __str__(self) -> str:
        return f"scalar[{self.number!r}]"


@dataclass(frozen=True, eq=False)
class Iota(Primitive):
    """0, 1, 2, ... in an integer dtype."""


@dataclass(frozen=True, eq=False)
class Pointwise(Primitive):
    """`function(*elements, *parameters)` in the kernel language. Inputs broadcast."""

    function: Callable[..., Any]
    parameters: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return self.function.__name__


@dataclass(frozen=True, eq=False)
class Reinterpret(Pointwise):
    """A bit cast to a dtype of equal width. Unlike other `Pointwise` results, it is a view."""


@dataclass(frozen=True, eq=False)
class Copy(Primitive):
    """The same elements, as a tensor of their own."""


@dataclass(frozen=True, eq=False)
class View(Primitive):
    """An affine change of index. Slices, transposes, broadcasts and windows are all this.

    Input dim d is read at `starts[d] + sum(step * index[k] for k, step in steps[d])`.
    """

    starts: Shape
    steps: tuple[tuple[tuple[int, Size], ...], ...]
    origins: tuple[int | None, ...]  # for each output dim, the input dim that it continues

    def source_index(self, index: Shape) -> Shape:
        return tuple(
            start + sizes.dot((index[k] for k, _ in terms), (step for _, step in terms))
            for start, terms in zip(self.starts, self.steps)
        )

    def then(self, second: View) -> View:
        """The one view that shows what `second` shows of this one."""
        steps = []
        for terms in self.steps:
            total: dict[int, Size] = {}
            for k, step in terms:
                for j, inner in second.steps[k]:
                    total[j] = total.get(j, 0) + step * inner
            steps.append(tuple((j, s) for j, s in total.items() if not sizes.identical(s, 0)))
        origins = tuple(None if k is None else self.origins[k] for k in second.origins)
        return View(self.source_index(second.starts), tuple(steps), origins)

    def strides(self, source: Shape) -> Shape:
        result: list[Size] = [0] * len(self.origins)
        for stride, terms in zip(source, self.steps):
            for k, step in terms:
                result[k] = result[k] + stride * step
        return tuple(result)


@dataclass(frozen=True, eq=False)
class Detach(View):
    """A view of everything, through which no gradient flows."""


@dataclass(frozen=True, eq=False)
class Reshape(Primitive):
    """The same elements in C order, with another shape."""


@dataclass(frozen=True, eq=False)
class Border(Primitive):
    """Extends the input past its edges with its own elements, by `before` at each dim's start.

    For a b c: "replicate" a a|a b c, "reflect" c b|a b c, "symmetric" b a|a b c,
    "circular" b c|a b c.
    """

    mode: str
    before: tuple[Size | None, ...]  # None for a dim that is left alone


@dataclass(frozen=True, eq=False)
class Embed(Primitive):
    """(base, patch): base, with patch[i] at `starts + steps * i` wherever that is inside it."""

    starts: Shape
    steps: Shape


@dataclass(frozen=True, eq=False)
class Concat(Primitive):
    """Its inputs, end to end along `dim`."""

    dim: int


@dataclass(frozen=True, eq=False)
class Gather(Primitive):
    """(source, *indices): source, read at one index along each of `dims`, and in place elsewhere.

    The indices have the result's shape, and must be in range.
    """

    dims: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Scatter(Primitive):
    """(base, *indices, patch): base, with patch written to where a `Gather` would read.

    Elements that meet arrive in C order: the last one stays, or they are combined one by one.
    """

    dims: tuple[int, ...]
    combine: Callable[..., Any] | None = None  # of two elements, in the kernel language


@dataclass(frozen=True, eq=False)
class Reduce(Primitive):
    """Combines its inputs over `dims`, which stay with size 1."""

    reducer: Reducer
    dims: tuple[int, ...]

    def __str__(self) -> str:
        return f"reduce[{self.reducer}]"


@dataclass(frozen=True, eq=False)
class Fold(Primitive):
    """One output of a `Reduce` over so few elements that it is spelled out where it is read."""

    reducer: Reducer
    dims: tuple[int, ...]
    position: int

    def __str__(self) -> str:
        return f"fold[{self.reducer}]"


@dataclass(frozen=True, eq=False)
class Check(Primitive):
    """Fails the call if any element of a mask is set, before any input has been written.

    A check of late sizes has `margins`, and passes if none of those is negative. Later work may
    count on it to stay inside its memory. That of an index which may count from the end has two:
    the index, and how many elements follow it.
    """

    error: type[LanewiseError]
    message: str  # a %-format for `numbers`
    numbers: Shape = ()
    margins: Shape = ()


@dataclass(frozen=True, eq=False)
class Algorithm(Primitive):
    """Work along `dims` that is no loop nest. Its inputs fuse into its loads.

    `ir.algorithms` has the kinds, and `kernels.choice` gives each its kernel.
    """

    dims: tuple[int, ...]
    # Inputs that are read so often that they had better be stored.
    rereads: tuple[int, ...] = field(default=(), kw_only=True)

    dtypes: ClassVar[Sequence[DType]] = ALL  # of the first input
    row_dim: ClassVar[int | None] = None  # the result's fastest dim, if it can take an epilogue

    def __str__(self) -> str:
        return re.sub("(?<=.)([A-Z])", r"_\1", type(self).__name__).lower()
