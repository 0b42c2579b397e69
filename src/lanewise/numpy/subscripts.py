"""`array[key]` on stand-ins, and assignment to it, by NumPy's rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.errors import BoundsError, DTypeError, ShapeError, UnsupportedError
from lanewise.ir.dtypes import DType, bool_, int64, uint64
from lanewise.ir.primitives import structure
from lanewise.numpy.operands import (
    NumpyValue,
    as_array,
    as_result,
    destination,
    is_array,
    note_selection,
    selection_of,
    tensor_of,
    unveiled,
)
from lanewise.numpy.promotion import fitted, is_weak
from lanewise.ops.writing import Pick
from lanewise.tensor.api.internal import internal
from lanewise.tensor.api.selection import as_size, true_indices
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.symbolic import Symbolic

_subscript = internal("subscript", "indexing")
_take = internal("take_at", "indexing")
_put = internal("put_at", "indexing", in_place=True)
_stack = internal("stack")
_ALL = slice(None)


def integer(item: Any) -> Any:
    """`operator.index(item)`, which is symbolic if it can differ between calls."""
    item = unveiled(item)
    if isinstance(item, Tensor):
        if item.ndim or not item.dtype.is_integer:
            raise DTypeError("only an integer can be an index or a size")
        return as_size(fitted(item, int64) if item.dtype is uint64 else item, "an index")
    if not isinstance(item, int | np.integer):
        raise DTypeError(f"a {item.__class__.__name__} is no integer")
    return item if isinstance(item, Symbolic) else int(item)


def _parsed(item: Any) -> Any:
    """None, `...`, an integer, a slice of integers, or a tensor that has dims."""
    if item is None or item is ...:
        return item
    if type(item) is slice:
        parts = item.start, item.stop, item.step
        return slice(*(None if part is None else integer(part) for part in parts))
    if isinstance(item, list | tuple | range):
        index = tensor_of(item)
        item = index.to(int64) if index.numel() == 0 else index
    item = unveiled(item)
    if isinstance(item, Tensor) and item.ndim:
        return item
    if isinstance(item, bool | np.bool_) or (isinstance(item, Tensor) and item.dtype is bool_):
        raise UnsupportedError("a single bool as an index is not translated")
    return integer(item)


def _width(item: Any) -> int:
    if isinstance(item, Tensor) and item.dtype is bool_:
        return item.ndim
    return int(item is not None and item is not ...)


@dataclass
class Key:
    """What a key picks: a view, and indices or masks for a run of its dims, from `first` on."""

    view: Tensor
    indices: list[Tensor]
    first: int = 0
    is_element: bool = False  # nothing but an integer for each dim

    @classmethod
    def of(cls, tensor: Tensor, key: Any) -> Key:
        items = [_parsed(item) for item in (key if isinstance(key, tuple) else [key])]
        indices = [item for item in items if isinstance(item, Tensor)]
        picks = [k for k, x in enumerate(items) if isinstance(x, int | Tensor)]
        if not indices:
            is_element = len(picks) == len(items) == tensor.ndim
            return cls(_subscript(tensor, tuple(items)), [], is_element=is_element)
        basic: list[Any] = []
        dims: list[int] = []
        dim, spare = 0, tensor.ndim - sum(map(_width, items))
        for item in items:
            if isinstance(item, Tensor):
                basic += [_ALL] * _width(item)
                dims += range(dim, dim := dim + _width(item))
            else:
                basic.append(item)
                dim += spare if item is ... else int(not isinstance(item, int))
        view = _subscript(tensor, tuple(basic))
        if picks[-1] - picks[0] < len(picks):
            return cls(view, indices, dims[0])
        # Indices that stand apart, integers included, put their dims in front.
        return cls(view.permute([*dims, *(d for d in range(view.ndim) if d not in dims)]), indices)

    def _checked(self, mask: Tensor, first: int) -> Tensor:
        if mask.shape != self.view.shape[first : first + mask.ndim]:
            raise BoundsError("a mask does not match the dims that it indexes")
        return mask

    def lone_mask(self) -> Tensor | None:
        mask, *others = self.indices
        return self._checked(mask, self.first) if mask.dtype is bool_ and not others else None

    def points(self) -> tuple[tuple[int, ...], list[Tensor]]:
        """The indexed dims, and integer indices for them."""
        found: list[Tensor] = []
        for index in self.indices:
            if index.dtype is bool_:
                mask = self._checked(index, self.first + len(found))
                found += true_indices(mask, "indexing by a mask").unbind(1)
            else:
                found.append(index)
        return tuple(range(self.first, self.first + len(found))), found


def getitem(array: NumpyValue, key: Any) -> Any:
    picked = Key.of(array.tensor, key)
    view = picked.view
    if picked.is_element:
        return as_result(view)
    if not picked.indices:
        parts = key if isinstance(key, tuple) else [key]
        if not is_array(array) or any(map(is_array, parts)):  # a 0-d array makes a fancy index
            return as_array(view.clone())
        return as_array(view, is_read_only=array.is_read_only)
    mask = picked.lone_mask()
    is_whole = mask is not None and mask.ndim == view.ndim
    result = as_array(view.masked_select(mask) if is_whole else _take(view, *picked.points()))  # type: ignore[arg-type]
    if mask is not None and picked.first == 0:
        note_selection(result, view.clone(), mask.clone())
    return result


def assigned(value: Any, dtype: DType) -> Tensor:
    """The right side of an assignment. A scalar that a signed dtype cannot hold makes it fail."""
    is_scalar = isinstance(value, NumpyValue | np.generic) and not is_array(value)
    if is_scalar and dtype.kind == "int":
        return fitted(tensor_of(value), dtype)
    if isinstance(value, list | tuple) and dtype.kind == "int" and not all(map(is_weak, value)):
        return _stack([assigned(part, dtype) for part in value])
    return tensor_of(value, dtype)


def _write_masked(picked: Key, mask: Tensor, value: Any) -> bool:
    """Write as a `where`, if that is possible without counting the mask."""
    view, selection = picked.view, selection_of(value)
    after = view.ndim - picked.first - mask.ndim
    if selection is not None and picked.first == 0 and selection.source.ndim == view.ndim:
        count = true_count(mask)
        if selection.mask.ndim != mask.ndim or not is_same_size(count, value.tensor.shape[0]):
            return False
        patch = selection.source.to(view.dtype)
    elif tensor_of(value).ndim <= after:
        patch = assigned(value, view.dtype)
        patch = patch.expand(view.shape[view.ndim - after :]) if patch.ndim else patch
    else:
        return False
    view.copy_(patch.where(mask[(..., *[None] * after)], view))
    return True


def true_count(mask: Tensor) -> int:
    return as_size(mask.count_nonzero(), "indexing by a mask", is_count=True)


def is_same_size(a: Any, b: Any) -> bool:
    """Without a guard. The counts of masks are the same size only if the masks are equal."""
    return type(a) is type(b) is Symbolic and a.number is b.number


def setitem(array: NumpyValue, key: Any, value: Any) -> None:
    picked = Key.of(destination(array), key)
    view = picked.view
    mask = picked.lone_mask() if picked.indices else None
    if mask is not None and _write_masked(picked, mask, value):
        return
    if is_array(value) and not picked.indices and _place(value.tensor) == _place(view):
        return  # the end of `array[key] += ...`
    patch = assigned(value, view.dtype)
    most = 0 if picked.is_element else 1 if mask is not None and mask.ndim == view.ndim else 64
    if patch.ndim > most or (isinstance(value, list | tuple) and patch.ndim > view.ndim):
        raise ShapeError("the value has more dims than what it is assigned to")
    if picked.indices:
        _put(view, *picked.points(), patch)
    else:
        view.copy_(patch)


def _place(tensor: Tensor) -> Any:
    """Equal for two tensors only if they show the same elements in the same way."""
    steps = [
        step if isinstance(step, Pick) else (step.node.op.key(), structure(step.shape))
        for step in tensor._alias.path
    ]
    return tensor._alias.storage, steps
