"""What a program takes: its parameters, the types of its inputs, and its dynamic dims."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lanewise.errors import ArgumentError, DTypeError, FormatError, ShapeError
from lanewise.ir import dtypes, sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.sizes import Shape, Size, Sym
from lanewise.programs import expressions, limits, structure
from lanewise.programs.expressions import evaluate
from lanewise.programs.fields import field, named

DTYPES = {dtype.name: dtype for dtype in dtypes.ALL}


class Dim(NamedTuple):
    """The range of a dynamic dim, and its size in the example that the model was imported with."""

    min: int
    max: int | None
    example: int


class TensorType(NamedTuple):
    """A size that is not fixed is a dim's name, or an expression such as "2 * length"."""

    dtype: DType
    shape: tuple[int | str, ...]


class SavedType(NamedTuple):
    dtype: DType
    shape: list[Any]  # expressions

    @classmethod
    def of(cls, entry: Any) -> SavedType:
        return cls(named(DTYPES, field(entry, "dtype", str), "dtype"), field(entry, "shape", list))

    def shape_for(self, dims: Mapping[str, Size]) -> Shape:
        shape = tuple([evaluate(size, dims) for size in self.shape])
        if not all(type(size) in (int, Sym) for size in shape):
            raise FormatError("a size is not an integer")
        return shape

    def public(self) -> TensorType:
        shown = (size if type(size) is int else expressions.show(size) for size in self.shape)
        return TensorType(self.dtype, tuple(shown))


class _Source(NamedTuple):
    """The size of an input that gives a dim away, since it is `slope * dim + offset`."""

    input: str
    position: int
    slope: int
    offset: int


class Interface:
    def __init__(self, graph: dict[str, Any]) -> None:
        self.dims = {name: _dim(entry) for name, entry in field(graph, "dims", dict).items()}
        self.example = {name: dim.example for name, dim in self.dims.items()}
        self.inputs = {name: SavedType.of(x) for name, x in field(graph, "inputs", dict).items()}
        self._conditions = field(graph, "conditions", list)
        for saved in self.inputs.values():
            limits.check_shape([*map(sizes.hint, saved.shape_for(self.example))])
        self._sources = self._find_sources()
        self._read_parameters(field(graph, "positional", dict), field(graph, "keyword", dict))

    def _find_sources(self) -> dict[str, _Source]:
        sources: dict[str, _Source] = {}
        for name, saved in self.inputs.items():
            for position, size in enumerate(saved.shape):
                if len(used := expressions.dims_in(size)) == 1 and not used & sources.keys():
                    (dim,) = used
                    at_0, at_1, at_2 = (evaluate(size, {dim: n}) for n in range(3))
                    if type(at_0) is int and at_2 - at_1 == at_1 - at_0 > 0:
                        sources[dim] = _Source(name, position, at_1 - at_0, at_0)
        if hidden := self.dims.keys() - sources.keys():
            raise FormatError(f"no input's shape shows the dim {min(hidden)!r}")
        return sources

    def _read_parameters(self, positional: dict[str, Any], keyword: dict[str, Any]) -> None:
        self._parameters = positional | keyword
        self._required: list[str] = []
        found = []
        for name, tree in self._parameters.items():
            for tag, contents in structure.leaves(tree):
                if tag == "input":
                    named(self.inputs, contents, "input")
                    found.append(contents)
                    self._required += [name] * (name not in self._required[-1:])
                elif tag != "special" or evaluate({tag: contents}, {}) is None:
                    raise FormatError(f"a parameter cannot hold a {tag!r}")
        if sorted(found) != sorted(self.inputs) or positional.keys() & keyword.keys():
            raise FormatError("each input must be in the parameters exactly once")
        # Keywords were given in any order, so only a lone one can be told by its position.
        self._order = list(positional) or self._required * (len(self._required) == 1)

    def flatten(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The inputs of a call, by name."""
        if len(args) > len(self._order):
            raise DTypeError(f"got {len(args)} arguments by position; it takes {self._usage()}")
        given = dict(zip(self._order, args))
        for name in kwargs:
            if name in given or name not in self._parameters:
                problem = "is given twice" if name in given else "is not a parameter"
                raise DTypeError(f"{name} {problem}; it takes {self._usage()}")
        given |= kwargs
        if missing := [name for name in self._required if name not in given]:
            raise DTypeError(f"{', '.join(missing)} must be given; it takes {self._usage()}")
        found: dict[str, Any] = {}
        for name, argument in given.items():
            structure.match(self._parameters[name], argument, name, found)
        return found

    def _usage(self) -> str:
        keywords = [name for name in self._parameters if name not in self._order]
        return f"({', '.join([*self._order, *['*'] * bool(keywords), *keywords])})"

    def bind(self, types: Mapping[str, tuple[DType, Shape]]) -> dict[str, Size]:
        """Check the inputs, and return the dims. On symbolic sizes, the checks become guards."""
        for name, saved in self.inputs.items():
            dtype, shape = types[name]
            if dtype is not saved.dtype:
                raise DTypeError(f"{name} must have dtype {saved.dtype}, not {dtype}")
            if len(shape) != len(saved.shape):
                raise self._misfit(name, shape)
        dims: dict[str, Size] = {}
        for dim, (name, position, slope, offset) in self._sources.items():
            shape = types[name][1]
            dims[dim] = (shape[position] - offset) // slope
            if not _holds(self.dims[dim], dims[dim]):
                raise self._misfit(name, shape, f": {dim} must be {_range(self.dims[dim])}")
        for name, saved in self.inputs.items():
            if types[name][1] != saved.shape_for(dims):
                others = set().union(*map(expressions.dims_in, saved.shape))
                others = {dim for dim in others if self._sources[dim].input != name}
                raise self._misfit(name, types[name][1], self._values(others, dims))
        for condition in self._conditions:
            if not evaluate(condition, dims):
                raise ShapeError(
                    f"the model was imported for sizes with {expressions.show(condition)}"
                    + self._values(expressions.dims_in(condition), dims)
                    + ". At other sizes it takes another path: import it with such an example too"
                )
        return dims

    def check_size(self, name: str, size: int) -> None:
        if name not in self.dims:
            raise ArgumentError(f"there is no dynamic dim {name!r}, only {list(self.dims)}")
        if not _holds(self.dims[name], operator.index(size)):
            raise ShapeError(f"{name} must be {_range(self.dims[name])}, not {size}")

    def shapes_for(self, given: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
        for name, size in given.items():
            self.check_size(name, size)
        dims = self.example | {name: int(size) for name, size in given.items()}
        shapes = {name: tuple(map(int, x.shape_for(dims))) for name, x in self.inputs.items()}
        self.bind({name: (x.dtype, shapes[name]) for name, x in self.inputs.items()})
        return shapes

    def _misfit(self, name: str, shape: Shape, detail: str = "") -> ShapeError:
        wanted = str(self.inputs[name].public().shape).replace("'", "")
        return ShapeError(f"{name} must have shape {wanted}, not {sizes.show(shape)}{detail}")

    def _values(self, names: set[str], dims: Mapping[str, Size]) -> str:
        parts = [f"{dim} is {dims[dim]} in {self._sources[dim].input}" for dim in sorted(names)]
        return f"; {', and '.join(parts)}" if parts else ""


def _holds(dim: Dim, size: Size) -> bool:
    return dim.min <= size <= (limits.ELEMENTS if dim.max is None else dim.max)


def _range(dim: Dim) -> str:
    return f"at least {dim.min}" if dim.max is None else f"from {dim.min} to {dim.max}"


def _dim(entry: Any) -> Dim:
    high = None if field(entry, "max", object) is None else field(entry, "max", int)
    dim = Dim(field(entry, "min", int), high, field(entry, "example", int))
    if (
        not 0
        <= dim.min
        <= dim.example
        <= (dim.example if high is None else high)
        <= limits.ELEMENTS
    ):
        raise FormatError(f"{dim} is not a range of sizes that holds its example")
    return dim
