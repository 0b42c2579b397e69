"""Importing this module adds `.lw` to pandas' `Series` and `DataFrame`.

Its methods take the arguments of pandas' own, and give what those give.
"""

import pandas as pd

from lanewise.pandas.accessor import Accessor

pd.api.extensions.register_series_accessor("lw")(Accessor)
pd.api.extensions.register_dataframe_accessor("lw")(Accessor)

__all__: list[str] = []
