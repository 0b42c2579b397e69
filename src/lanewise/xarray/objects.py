"""Takes a `DataArray` or a `Dataset` apart into variables, and puts one together again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from lanewise.errors import ArgumentError, DTypeError, LanewiseError, NamingError
from lanewise.tensor.interop import meaning

Labelled: TypeAlias = Any  # a DataArray or a Dataset
Dims: TypeAlias = Hashable | Iterable[Hashable] | EllipsisType | None
Variables: TypeAlias = dict[Hashable, xr.Variable]


@contextmanager
def refusals(subject: str) -> Iterator[None]:
    """Name `subject` in Lanewise's errors, and turn xarray's into those."""
    try:
        yield
    except LanewiseError as error:
        prefix = f"{subject}: "
        raise type(error)(prefix + str(error).replace(prefix, "", 1)) from None
    except TypeError as error:
        raise DTypeError(f"{subject}: {error}") from error
    except KeyError as error:
        raise NamingError(f"{subject}: {error.args[0]}") from error
    except (NameError, ValueError) as error:
        raise ArgumentError(f"{subject}: {error}") from error


def variables_of(source: Labelled) -> Variables:
    if isinstance(source, xr.DataArray):
        return {source.name: source.variable}
    return {name: source.variables[name] for name in source.data_vars}


def map_variables(
    source: Labelled, function: Callable[[Hashable, xr.Variable], xr.Variable | None]
) -> Variables:
    """The results of `function` that are not None. Errors say which variable is at fault."""
    results = {}
    for name, variable in variables_of(source).items():
        if isinstance(source, xr.DataArray):
            results[name] = function(name, variable)
        else:
            with refusals(f"variable {name!r}"):
                results[name] = function(name, variable)
    return {name: result for name, result in results.items() if result is not None}


def data_of(variable: xr.Variable) -> Any:
    """A NumPy array, or a Dask array of those. Any other would lose its mask, units or device."""
    data = variable.data
    block = data._meta if hasattr(data, "__dask_graph__") else data
    if meaning.has_own_arithmetic(block.__class__) or not isinstance(block, np.ndarray):
        raise DTypeError(f"the data must be NumPy or Dask arrays, not {type(block).__name__}")
    return data


def listed(dim: Dims, source: Labelled) -> tuple[Hashable, ...]:
    """One dim, several, or for None and `...` all."""
    if dim is None or dim is ...:
        return tuple(source.dims)
    dims = tuple(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else (dim,)
    for name in dims:
        if name not in source.dims:
            raise NamingError(f"no dim is named {name!r} among {tuple(source.dims)}")
        if dims.count(name) > 1:
            raise NamingError(f"the dim {name!r} is given twice")
    return dims


def positive(number: Any, key: str) -> int:
    if isinstance(number, bool) or not isinstance(number, int | np.integer):
        raise DTypeError(f"{key} must be an integer, not {number!r}")
    if number < 1:
        raise ArgumentError(f"{key} must be at least 1, not {number}")
    return int(number)


def widths(windows: Mapping[Hashable, Any]) -> dict[Hashable, int]:
    if not windows:
        raise ArgumentError("give a window along at least one dim")
    return {dim: positive(width, f"the window along {dim!r}") for dim, width in windows.items()}


def require_windows(windows: Collection[Hashable], **settings: Any) -> None:
    """A setting that is given by dim must be for dims that have a window."""
    for key, setting in settings.items():
        for dim in setting if isinstance(setting, Mapping) else ():
            if dim not in windows:
                raise NamingError(f"{key} has {dim!r}, along which there is no window")


def coords_without(source: Labelled, dims: Collection[Hashable]) -> xr.Dataset:
    """The coordinates that have none of `dims`, with their indexes."""
    coords: xr.Dataset = source.coords.to_dataset()
    return coords.drop_dims([dim for dim in dims if dim in coords.dims])


def keeps_attrs(keep_attrs: bool | None) -> bool:
    return bool(xr.get_options()["keep_attrs"] if keep_attrs is None else keep_attrs)


def without_attrs(variable: xr.Variable) -> xr.Variable:
    bare = variable.copy(deep=False)
    bare.attrs = {}
    return bare


def assemble(
    like: Labelled, variables: Variables, coords: xr.Dataset, keep_attrs: bool
) -> Labelled:
    """An object of the type and name of `like`. A coordinate replaces a variable of its name."""
    if isinstance(like, xr.DataArray):
        attrs = like.attrs if keep_attrs else {}
        return xr.DataArray(variables[like.name], coords.coords, name=like.name, attrs=attrs)
    kept = {name: variable for name, variable in variables.items() if name not in coords.coords}
    return xr.Dataset(kept, coords.coords, like.attrs if keep_attrs else {})
