"""Groups beside Polars, and the pandas door beside pandas, on 1.5 million float64."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import lanewise.numpy as lnp
import lanewise.pandas  # noqa: F401
from benchmarks.harness import Row, race, report

LENGTH = 1_500_000


def _medians(name: str, labels: np.ndarray, values: np.ndarray) -> Row:
    """Finding the groups is timed too. Polars is spared sorting them."""
    frame = pl.DataFrame({"label": labels, "value": values})

    def by_polars() -> pl.DataFrame:
        return frame.group_by("label").agg(pl.col("value").median())

    def check(result: np.ndarray) -> None:
        np.testing.assert_allclose(result, by_polars().sort("label")["value"], atol=1e-15)

    return race(name, lambda: lnp.groupby(labels).median(values), {"Polars": by_polars}, check)


def _groups() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    values, few, many = (
        rng.standard_normal(LENGTH),
        *rng.integers([[70], [200_000]], size=(2, LENGTH)),
    )
    yield _medians("median of 70 groups", few, values)
    yield _medians("of 200,000 groups", many, values)
    yield _medians("of groups with Zipf's sizes", rng.zipf(1.3, LENGTH) % 200_000, values)
    yield _medians("of 70 groups with float labels", few / 3, values)
    yield _medians("of 200,000 groups with scattered labels", many * 1_000_003, values)


def _with_pandas(name: str, work: Callable[[Any], Any], source: Any) -> Row:
    def check(result: pd.Series) -> None:
        pd.testing.assert_series_equal(result, work(source), check_exact=True)

    return race(name, lambda: work(source.lw), {"pandas": partial(work, source)}, check)


def _door() -> Iterator[Row]:
    """A row arrives about once a second."""
    rng = np.random.default_rng(0)
    times = pd.to_datetime(np.cumsum(rng.exponential(1e9, LENGTH)).astype(np.int64))
    series = pd.Series(rng.standard_normal(LENGTH), times)
    frame = pd.DataFrame({"site": rng.integers(0, 200_000, LENGTH), "value": series})
    yield _with_pandas('`rolling("1h").median()`', lambda x: x.rolling("1h").median(), series)
    yield _with_pandas('`rolling("1min").median()`', lambda x: x.rolling("1min").median(), series)
    yield _with_pandas("`rolling(15).median()`", lambda x: x.rolling(15).median(), series)
    yield _with_pandas('`resample("1h").median()`', lambda x: x.resample("1h").median(), series)
    yield _with_pandas("`groupby().median()`", lambda x: x.groupby("site").value.median(), frame)
    yield _with_pandas("`rank()`", lambda x: x.rank(), series)


def main() -> None:
    report("Groups", _groups())
    report("pandas", _door())
