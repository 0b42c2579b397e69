"""The methods that give dims names, and that order, merge and split dims by name."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, overload

from lanewise.errors import ArgumentError, DTypeError, NamingError, ShapeError
from lanewise.ops.dims import position
from lanewise.tensor.api.annotations import TensorLike
from lanewise.tensor.api.apply import explaining
from lanewise.tensor.api.internal import internal
from lanewise.tensor.names import checked, find, find_each, is_sequence
from lanewise.tensor.tensor import Tensor, as_tensor, rename_in_place, renamed
from lanewise.tracing.tensor_base import Names

_arrange = internal("arrange")
_flatten = internal("flatten")
_unflatten = internal("unflatten")


def _around_ellipsis(given: Sequence[Any]) -> tuple[Names, Names] | None:
    """What comes before and after the ellipsis, if there is one. PyTorch also spells it "..."."""
    places = [
        k for k, name in enumerate(given) if name is ... or (type(name) is str and name == "...")
    ]
    if len(places) > 1:
        raise NamingError("there can be only one ellipsis")
    return (tuple(given[: places[0]]), tuple(given[places[0] + 1 :])) if places else None


def _completed(given: Sequence[Any], old: Names) -> Names:
    """A name for each dim. An ellipsis stands for the names that it spans."""
    if (ends := _around_ellipsis(given)) is not None:
        head, tail = ends
        given = (*head, *old[len(head) : max(len(old) - len(tail), 0)], *tail)
    return checked(given, len(old))


def _replaced(old: Names, given: Sequence[Any], changes: dict[str, str | None]) -> Names:
    if given and changes:
        raise NamingError("give either all the names in order, or old=new keywords")
    if len(given) == 1 and given[0] is None:
        return (None,) * len(old)
    if not changes:
        return _completed(given, old)
    new = {find(name, old): replacement for name, replacement in changes.items()}
    return checked([new.get(dim, name) for dim, name in enumerate(old)], len(old))


def rename(self: Tensor, /, *names: str | EllipsisType | None, **changes: str | None) -> Tensor:
    """Return a view with other names: all of them in order, `old=new` keywords, or None for none.

    One `...` among the names keeps those that it spans.
    """
    with explaining("rename", {"input": self}):
        return renamed(self, _replaced(self.names, names, changes))


def rename_(self: Tensor, /, *names: str | EllipsisType | None, **changes: str | None) -> Tensor:
    """The in-place form of `rename`. It returns the tensor itself."""
    with explaining("rename_", {"input": self}):
        rename_in_place(self, _replaced(self.names, names, changes))
    return self


def refine_names(self: Tensor, *names: str | EllipsisType | None) -> Tensor:
    """Return a view in which unnamed dims have these names. Named dims must have them already.

    One `...` among the names keeps those that it spans.
    """
    with explaining("refine_names", {"input": self}):
        refined = _completed(names, self.names)
        for old, new in zip(self.names, refined):
            if old is not None and old != new:
                raise NamingError(f"cannot refine {old!r} to {new!r}; use rename to change a name")
        return renamed(self, refined)


def _ordered(name: str, tensor: Tensor, order: Sequence[Any], *, verbatim: bool = False) -> Tensor:
    with explaining(name, {"input": tensor}):
        own, ends = tensor.names, None if verbatim else _around_ellipsis(order)
        head, tail = (tuple(order), ()) if ends is None else ends
        listed = checked(head + tail, len(head + tail))
        rest = [dim for dim, label in enumerate(own) if label is None or label not in listed]
        if ends is None and rest:
            missing = repr(own[rest[0]]) if own[rest[0]] else f"unnamed dim {rest[0]}"
            raise NamingError(f"{missing} has no place in {listed}; list it, or use an ellipsis")
        if ends is not None and None in listed:
            raise NamingError("None cannot be used together with an ellipsis")
    found = [own.index(label) if label and label in own else None for label in listed]
    view = _arrange(tensor, (*found[: len(head)], *rest, *found[len(head) :]))
    return renamed(view, (*head, *(own[dim] for dim in rest), *tail))


def align_to(self: Tensor, *names: str | EllipsisType | None) -> Tensor:
    """Return a view with the dims in this order, and a dim of size 1 for each name that is new.

    Every dim must be listed, unless `...` stands for the rest, in their order.
    """
    return _ordered("align_to", self, names)


def align_as(self: Tensor, other: Tensor) -> Tensor:
    """Return `align_to(*other.names)`."""
    if not isinstance(other, Tensor):
        raise DTypeError(f"align_as: other must be a Tensor, not {type(other).__name__}")
    return _ordered("align_as", self, other.names, verbatim=True)


@overload
def flatten(
    input: TensorLike, start_dim: int | str = 0, end_dim: int | str = -1, out_dim: str | None = None
) -> Tensor: ...
@overload
def flatten(input: TensorLike, dims: Sequence[int | str], out_dim: str | None = None) -> Tensor: ...
def flatten(input: TensorLike, *args: Any, **kwargs: Any) -> Tensor:
    """Merge dims into one, named `out_dim`: those from start to end, or a list of adjacent ones.

    The result is a view if possible, and otherwise a copy.
    """
    tensor = as_tensor(input)
    own = tensor.names
    with explaining("flatten", {"input": tensor}):
        is_listed = is_sequence(args[0]) if args else "dims" in kwargs
        try:
            read = _listed_run if is_listed else _bounded_run
            start, end, label = read(own, *args, **kwargs)
        except TypeError as error:
            if isinstance(error, DTypeError):
                raise
            raise DTypeError("takes (start_dim, end_dim, out_dim) or (dims, out_dim)") from None
        if start > end:
            raise ArgumentError(f"start_dim {start} comes after end_dim {end}")
        if label is None and start == end and own:
            label = own[start]
        merged = (*own[:start], label, *own[end + 1 :])
        checked(merged, len(merged))
    return renamed(_flatten(tensor, start, end), merged)


def _bounded_run(
    own: Names, start_dim: Any = 0, end_dim: Any = -1, out_dim: Any = None
) -> tuple[int, int, Any]:
    start, end = (position(find(dim, own), len(own)) for dim in (start_dim, end_dim))
    return start, end, out_dim


def _listed_run(own: Names, dims: Any, out_dim: Any = None) -> tuple[int, int, Any]:
    run = [position(dim, len(own)) for dim in find_each(dims, own)]
    if not run or run != list(range(run[0], run[-1] + 1)):
        raise NamingError(f"dims {dims} must be adjacent and in order; use align_to first")
    return run[0], run[-1], out_dim


def unflatten(
    input: TensorLike, dim: int | str, sizes: Sequence[int | tuple[str | None, int]]
) -> Tensor:
    """Return a view with one dim split into several, each a size or a (name, size) pair.

    One size may be -1.
    """
    tensor = as_tensor(input)
    own = tensor.names
    with explaining("unflatten", {"input": tensor}):
        place = position(find(dim, own), len(own))
        if not is_sequence(sizes):
            raise DTypeError(f"sizes must be a tuple or list, not {sizes!r}")
        parts: list[Any] = [part if is_sequence(part) else (None, part) for part in sizes]
        if any(len(part) != 2 for part in parts):
            raise ShapeError(f"each of sizes must be a size or a (name, size) pair: {sizes}")
        split = (*own[:place], *(label for label, _ in parts), *own[place + 1 :])
        checked(split, len(split))
    return renamed(_unflatten(tensor, place, tuple(size for _, size in parts)), split)
