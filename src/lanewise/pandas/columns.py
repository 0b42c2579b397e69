"""Statistics of whole columns and rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from lanewise.numpy import tables
from lanewise.numpy.missing import Data
from lanewise.pandas import blocks, private
from lanewise.pandas.blocks import decline_if
from lanewise.pandas.private import Block, Table
from lanewise.runtime.buffers import Array

_RANKS = {"average": "average", "min": "min", "max": "max", "first": "ordinal", "dense": "dense"}


def chosen(table: Table, axis: Any, numeric_only: bool) -> tuple[Table, bool]:
    """The columns that count, and whether the statistic runs along rows."""
    blocks.require_flags(numeric_only)
    is_along_rows = axis in (1, "columns") and table.ndim == 2
    decline_if(not is_along_rows and axis not in (0, "index", "rows"))
    if numeric_only:
        decline_if(table.ndim == 1 and not pd.api.types.is_numeric_dtype(table.dtype))
        table = private.numeric_columns(table) if table.ndim == 2 else table
    decline_if(table.empty)
    return table, is_along_rows


def _matrix(frame: Table) -> Any:
    """All the columns in one dtype."""
    dtypes = {getattr(own, "numpy_dtype", own) for own in frame.dtypes}
    decline_if(not all(map(blocks.is_real, dtypes)))
    decline_if(len(dtypes) > 1 and any(own.kind == "b" for own in dtypes))
    if _is_plain(frame):
        return frame.to_numpy()
    return frame.to_numpy(np.result_type(*dtypes, 1.0), na_value=np.nan)


def _is_plain(frame: Table) -> bool:
    return all(isinstance(own, np.dtype) for own in frame.dtypes)


def median(table: Table, is_along_rows: bool, skipna: bool) -> Any:
    """pandas' own median of a single row shows what type a result has."""
    if is_along_rows:
        found = tables.median(Data(_matrix(table).T), skipna)
        like = table.iloc[:1].median(axis=1, skipna=skipna)
        return table._constructor_sliced(found, table.index).astype(like.dtype).__finalize__(like)

    def of_block(block: Block) -> Block:
        return blocks.like(block, tables.median(blocks.data_of(block), skipna))

    return private.map_blocks(table, of_block).__finalize__(table).median(skipna=skipna)


def median_of_all(frame: Table, skipna: bool) -> Any:
    found = tables.median(Data(_matrix(frame).ravel("K")), skipna).reshape(1)
    column = found if _is_plain(frame) else blocks.nullable(found, np.isnan(found))
    return pd.DataFrame({0: column}).median(axis=None, skipna=skipna)


def _quantile_dtype(block: Block, data: Any, found: Array) -> Any:
    """Where some are missing, pandas keeps the dtype if that loses nothing, or only rounds."""
    own = data.values.dtype
    if own.kind == "f":
        is_lacking = data.mask is not None if blocks.is_nullable(block) else np.isnan(block.min())
        return own if is_lacking else found.dtype
    return own if data.mask is not None and (found == np.round(found)).all() else found.dtype


def quantile(table: Table, q: Array, interpolation: str) -> Any:
    def of_block(block: Block) -> Block:
        data: Any = blocks.data_of(block)
        is_whole = data.values.dtype.kind != "f"
        decline_if(block.dtype.kind == "b")
        decline_if(is_whole and data.mask is not None and data.mask.all(0).any())
        found = tables.quantile(data, q.reshape(-1), interpolation)
        return blocks.like(block, found, _quantile_dtype(block, data, found))

    result = private.map_blocks(table, of_block)
    result.index = pd.Index(q.reshape(-1))
    if table.ndim == 2:
        result = result.__finalize__(table, method="quantile")
    return result if q.ndim else result.iloc[0]


def _rankable(block: Block) -> Block:
    """Categories rank in their own order if they have one, and else by their values."""
    if not isinstance(block, pd.Categorical):
        return block
    places = block.codes
    if not block.ordered:
        decline_if(not len(block.categories))
        places = block.categories.to_series().rank().to_numpy()[places]
    return np.where(block.codes < 0, np.nan, places)


def rank(
    table: Table, is_along_rows: bool, method: str, na_option: str, ascending: bool, pct: bool
) -> Table:
    blocks.require_flags(ascending, pct)
    decline_if(method not in _RANKS or na_option not in ("keep", "top", "bottom"))
    settings = _RANKS[method], na_option, bool(ascending), bool(pct)

    def of_block(block: Block) -> Block:
        data = blocks.data_of(_rankable(block) if table.ndim == 1 else block)
        ranks = tables.rank(data, *settings)
        if table.ndim == 2 or not blocks.is_nullable(block):
            return blocks.shaped_like(block, ranks)
        return blocks.like(block, ranks, None if method == "average" or pct else np.uint64)

    if is_along_rows:
        ranks = tables.rank(Data(_matrix(table).T), *settings).T
        result = table._constructor(ranks, table.index, table.columns, copy=False)
    else:
        result = private.map_blocks(table, of_block)
        result.index = table.index
    return result.__finalize__(table, method="rank")
