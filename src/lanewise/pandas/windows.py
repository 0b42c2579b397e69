"""What `.lw.rolling` and `.lw.expanding` return."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.numpy import tables
from lanewise.pandas import blocks, private
from lanewise.pandas.blocks import decline_if, or_by_pandas
from lanewise.pandas.private import Table
from lanewise.pandas.selecting import Selecting
from lanewise.runtime.buffers import Array


class Rolling(Selecting):
    def _quantile(self, name: str, q: Any, interpolation: str, numeric_only: bool) -> Table:
        point, window = blocks.points(q, interpolation), self._source
        decline_if(point.ndim or window.method != "single" or window.win_type is not None)

        def of_column(column: Array, starts: Array, ends: Array, least: int) -> Array:
            bounds = (np.asarray(own, np.int64) for own in (starts, ends))
            settings = int(least), float(point), interpolation
            return tables.quantile_of_windows(column, *bounds, *settings)

        return private.over_windows(window, name, numeric_only, of_column, tables.window_starts)

    @or_by_pandas
    def median(
        self, numeric_only: bool = False, engine: str | None = None, engine_kwargs: Any = None
    ) -> Table:
        """Return each window's median, as pandas' `Rolling.median` does."""
        decline_if(engine is not None)
        return self._quantile("median", 0.5, "midpoint", numeric_only)

    @or_by_pandas
    def quantile(
        self, q: float, interpolation: str = "linear", numeric_only: bool = False
    ) -> Table:
        """Return a quantile of each window, as pandas' `Rolling.quantile` does."""
        return self._quantile("quantile", q, interpolation, numeric_only)
