"""Runs a function of named tensors on labelled arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import xarray as xr

from lanewise.errors import ArgumentError, DTypeError, NamingError
from lanewise.tensor.interop import meaning
from lanewise.xarray import chunks, objects
from lanewise.xarray.blocks import lazily
from lanewise.xarray.calls import PartialCall
from lanewise.xarray.objects import Labelled


def apply(function: Callable[..., Any], arguments: Sequence[Any], keep_attrs: bool) -> Any:
    labelled = [item for item in arguments if isinstance(item, xr.DataArray | xr.Dataset)]
    with objects.refusals("apply"):
        if not callable(function):
            raise DTypeError(f"expected a function, not {type(function).__name__}")
        coords, names = _shared_coords(labelled), _shared_variables(labelled)
        meaning.require_same_labels([*coords.coords.values(), *arguments], broadcasts=False)
    sizes = {dim: size for item in labelled for dim, size in item.sizes.items()}
    first = labelled[0]

    results = {}
    for name in names:
        own = [_variable(item, name) for item in arguments]
        try:
            results[name] = _call(function, own)
        except Exception as error:
            if name is not None:
                error.add_note(f"It was raised for the variable {name!r}.")
            raise
        attrs = own[0].attrs if keep_attrs else {}
        for variable in results[name][0]:
            variable.attrs = attrs

    def labelled_result(position: int) -> Labelled:
        variables = {name: parts[position] for name, (parts, _) in results.items()}
        shapes = {dim: size for part in variables.values() for dim, size in part.sizes.items()}
        lost = [dim for dim, size in sizes.items() if shapes.get(dim) != size]
        kept = objects.coords_without(coords, lost)
        kept = kept.drop_vars([dim for dim in shapes if dim in kept.coords and not kept[dim].ndim])
        if names == [None]:
            name = first.name if all(item.name == first.name for item in labelled) else None
            return xr.DataArray(variables[None], kept.coords, name=name)
        like = first if isinstance(first, xr.Dataset) else xr.Dataset()
        return objects.assemble(like, variables, kept, keep_attrs)

    with objects.refusals("apply"):
        forms = {(len(parts), is_tuple) for parts, is_tuple in results.values()} or {(1, False)}
        if len(forms) > 1:
            raise ArgumentError("the function must return as many tensors for every variable")
        count, is_tuple = forms.pop()
        return tuple(map(labelled_result, range(count))) if is_tuple else labelled_result(0)


def _shared_coords(labelled: Sequence[Labelled]) -> xr.Dataset:
    """All the coordinates. Scalars may differ, as two bands' do, and are then dropped."""
    xr.align(*labelled, join="exact", copy=False)
    shared = xr.Dataset()
    for item in labelled:
        own = item.coords.to_dataset()
        known = [
            name for name in own.coords if name in shared and shared[name].ndim >= own[name].ndim
        ]
        shared = shared.assign_coords(own.drop_vars(known).coords)
    for name, variable in dict(shared.variables).items():
        rivals = [item.coords.variables[name] for item in labelled if name in item.coords]
        rivals = [rival for rival in rivals if bool(rival.ndim) == bool(variable.ndim)]
        if not all(rival.broadcast_equals(rivals[0]) for rival in rivals[1:]):
            if variable.ndim:
                raise ArgumentError(f"the arguments have different coordinates {name!r}")
            shared = shared.drop_vars([name])
    return shared


def _shared_variables(labelled: Sequence[Labelled]) -> list[Hashable]:
    """The names of the Datasets' variables, or None alone if there is no Dataset."""
    each = [list(item.data_vars) for item in labelled if isinstance(item, xr.Dataset)]
    for names in each:
        if set(names) != set(each[0]):
            raise NamingError(f"the Datasets have different variables: {each[0]} and {names}")
    return each[0] if each else [None]


def _variable(item: Any, name: Hashable) -> Any:
    if isinstance(item, xr.Dataset):
        return item.variables[name]
    return item.variable if isinstance(item, xr.DataArray) else item


def _call(function: Callable[..., Any], arguments: Sequence[Any]) -> tuple[list[xr.Variable], bool]:
    """The results, and whether they came as a tuple."""
    call = PartialCall.of(function, arguments)
    variables = [item for item in arguments if isinstance(item, xr.Variable)]
    arrays = list(map(objects.data_of, variables))
    if any(map(chunks.is_lazy, arrays)):
        results, is_tuple = lazily(call, arrays)
        return [chunks.like(result, variables) for result in results], is_tuple
    tensors, is_tuple = call.on_arrays(arrays)
    return [xr.Variable(tensor.names, tensor.numpy()) for tensor in tensors], is_tuple
