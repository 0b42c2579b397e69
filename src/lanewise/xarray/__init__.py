"""Importing this module adds `.lw` to xarray's `DataArray` and `Dataset`.

Its methods give what xarray's own give. On Dask-backed data they stay lazy.
"""

import xarray as xr

from lanewise.xarray.accessor import Accessor

xr.register_dataarray_accessor("lw")(Accessor)
xr.register_dataset_accessor("lw")(Accessor)

__all__: list[str] = []
