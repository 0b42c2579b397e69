"""`tensor[key]`, and assignment to it.

As in PyTorch, integers, slices, None and `...` first make a view. Lists, integer tensors and masks
then pick elements from that view, by NumPy's rules.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.errors import BoundsError, DTypeError
from lanewise.ir.dtypes import bool_, int64
from lanewise.ops.dims import positions
from lanewise.ops.writing import Pick
from lanewise.tensor import names
from lanewise.tensor.api.annotations import TensorLike
from lanewise.tensor.api.apply import explaining
from lanewise.tensor.api.internal import internal
from lanewise.tensor.api.selection import as_size, masked_select, true_indices
from lanewise.tensor.interop import meaning
from lanewise.tensor.tensor import Tensor, as_tensor, asarray
from lanewise.tracing import trace
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import active_trace, is_array, is_foreign_array, traced

_subscript = internal("subscript", "indexing")
_take = internal("take_at", "indexing")
_put = internal("put_at", "indexing", in_place=True)

_BASIC = frozenset([int, type(None), type(...), Symbolic])
_BOUNDS = frozenset([int, type(None), Symbolic])
_ALL = slice(None)


def _is_basic(items: tuple[Any, ...]) -> bool:
    """Whether the view can take these items as they are."""
    for item in items:
        if type(item) is slice:
            if not _BOUNDS.issuperset((type(item.start), type(item.stop), type(item.step))):
                return False
        elif type(item) not in _BASIC:
            return False
    return True


def _items(tensor: Tensor, key: Any) -> tuple[Any, ...]:
    if not isinstance(key, dict):
        return key if isinstance(key, tuple) else (key,)
    with explaining("indexing", {"input": tensor}):
        dims = positions(names.find_each(tuple(key), tensor.names), tensor.ndim)
        if len(dims) < len(key):
            raise BoundsError("a 0-d tensor has no dim to index")
        by_dim = dict(zip(dims, map(_as_index, key.values())))
        if any(_width(item) != 1 or item is ... for item in by_dim.values()):
            raise DTypeError("each value of a dict must index exactly one dim")
    return tuple(by_dim.get(dim, _ALL) for dim in range(tensor.ndim))


def _as_index(item: Any) -> Any:
    """A list or an array as a tensor. Anything else is for the view to take or refuse."""
    if names.is_sequence(item):
        index = asarray(item)
        return index if index.numel() else index.to(int64)
    if isinstance(item, slice):
        parts = item.start, item.stop, item.step
        return slice(*(as_size(x, "a slice") if isinstance(x, Tensor) else x for x in parts))
    item = asarray(item) if is_foreign_array(item) else item
    return int(item) if _is_position(item) and active_trace.get() is None else item


def _is_position(item: Any) -> bool:
    return isinstance(item, Tensor) and not item.ndim and item.dtype.is_integer


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype is bool_


def _width(item: Any) -> int:
    """How many dims an item of a key indexes."""
    return item.ndim if _is_mask(item) else int(item is not None and item is not ...)


def _separate(tensor: Tensor, key: Sequence[Any]) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that the basic items make, and the other items by the first dim that they index."""
    items = list(map(_as_index, key))
    spare = tensor.ndim - sum(map(_width, items))
    basic: list[Any] = []
    found: dict[int, Tensor] = {}
    dim = 0
    for item in items:
        if not isinstance(item, Tensor):
            basic.append(item)
            dim += spare if item is ... else int(item is None or isinstance(item, slice))
        else:
            item, width = _beside(tensor, item), _width(item)
            basic += [_ALL] * width or [None]
            found[dim] = item if width else item.unsqueeze(0)
            dim += max(width, 1)
    is_whole = spare >= 0 and all(item is _ALL for item in basic)
    view = tensor if is_whole else _subscript(tensor, tuple(basic))
    return view, {d: _fitted(view, d, x) if _is_mask(x) else x for d, x in found.items()}


def _beside(tensor: Tensor, item: Any) -> Any:
    """Indices and values may come from the host, whatever the device of the tensor."""
    if tensor.device == "cpu" or not is_array(item) or not getattr(item, "ndim", 1):
        return item
    item = as_tensor(item)
    return item.to(tensor.device) if item.device == "cpu" else item


def _fitted(view: Tensor, first: int, mask: Tensor) -> Tensor:
    """An unnamed mask with the shape and order of the dims that it covers."""
    covered = slice(first, first + mask.ndim)
    with explaining("indexing", {"input": view, "mask": mask}):
        if all(mask.names) and set(mask.names) == set(view.names[covered]):
            mask = mask.permute(names.find_each(view.names[covered], mask.names))
        names.unify([view.names, mask.names + (None,) * (view.ndim - covered.stop)])
        if mask.shape != view.shape[covered]:
            raise BoundsError(f"the mask does not match the shape of the dims from {first} on")
    return mask.rename(None) if mask.has_names() else mask


def _integer_indices(found: dict[int, Tensor]) -> tuple[tuple[int, ...], list[Tensor]]:
    indices: dict[int, Tensor] = {}
    for first, item in found.items():
        parts = true_indices(item, "indexing by a mask").unbind(1) if _is_mask(item) else [item]
        indices.update(enumerate(parts, first))
    return tuple(indices), list(indices.values())


def _lone_mask(found: dict[int, Tensor]) -> tuple[int, Tensor] | None:
    pair = next(iter(found.items()))
    return pair if len(found) == 1 and _is_mask(pair[1]) else None


def _picked(view: Tensor, found: dict[int, Tensor]) -> Tensor:
    """While tracing, the view at positions that are 0-d tensors."""
    with explaining("indexing", {"input": view}):
        alias_of = trace.current().alias_of
        pick = Pick(tuple(found), [alias_of(index).read() for index in found.values()])
        return traced(Tensor, alias_of(view).picked(pick))


def getitem(self: Tensor, key: Any, /) -> Tensor:
    """Index by integers, slices, None, `...`, lists, integer tensors, masks, or a dict of those."""
    items = key if type(key) is tuple else _items(self, key)
    if _is_basic(items):
        return _subscript(self, items)
    view, found = _separate(self, items)
    if not found:
        return view[...] if view is self else view
    if all(map(_is_position, found.values())):
        return _picked(view, found)
    if (lone := _lone_mask(found)) is not None and lone[1].ndim == view.ndim:
        chosen = masked_select(view, lone[1])
        return chosen.rename(*view.names) if view.ndim == 1 else chosen
    return _take(view, *_integer_indices(found))


def setitem(self: Tensor, key: Any, value: Any, /) -> None:
    """Write a number, or a tensor that broadcasts, to the elements that `self[key]` reads."""
    _assign(self, _items(self, key), value, accumulate=False)


def _assign(tensor: Tensor, items: tuple[Any, ...], value: Any, *, accumulate: bool) -> None:
    if names.is_sequence(value):
        value = asarray(value, dtype=tensor.dtype)
    view, found = (_subscript(tensor, items), {}) if _is_basic(items) else _separate(tensor, items)
    if not found:
        (view[...] if view is tensor else view).copy_(value)
        return
    meaning.require_same_labels([*items, value], broadcasts=False)
    if (lone := _lone_mask(found)) and not accumulate and not getattr(value, "ndim", 0):
        first, mask = lone  # this needs no count
        view.masked_fill_(mask[(..., *[None] * (view.ndim - first - mask.ndim))], value)
    else:
        _put(view, *_integer_indices(found), _beside(view, value), accumulate)


def index_put_(
    self: Tensor,
    indices: Sequence[TensorLike],
    values: TensorLike | float,
    accumulate: bool = False,
) -> Tensor:
    """The in-place form of `index_put`. It returns the tensor itself."""
    if not isinstance(indices, tuple | list) or not indices or not all(map(is_array, indices)):
        raise DTypeError("index_put: indices must be a tuple or list of one or more tensors")
    meaning.require_same_labels([*indices, values], broadcasts=False)
    _assign(self, tuple(map(as_tensor, indices)), values, accumulate=accumulate)
    return self


def index_put(
    input: TensorLike,
    indices: Sequence[TensorLike],
    values: TensorLike | float,
    accumulate: bool = False,
) -> Tensor:
    """Return `input` with `values` written, or added, to `input[indices]`.

    Where indices meet, the last value wins, or they are added in order.
    """
    if names.is_sequence(indices):
        meaning.require_same_labels([input, *indices], broadcasts=False)
    return index_put_(as_tensor(input).clone(), indices, values, accumulate)
