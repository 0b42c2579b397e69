"""Random calls of `.lw`, against pandas' own methods."""

import os
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.api.indexers import BaseIndexer, FixedForwardWindowIndexer

import lanewise as lw
import lanewise.pandas

EVERY_CASE = bool(os.environ.get("EVERY_CASE"))
DTYPES = ["float64", "Int64", "datetime64[ns, UTC]"]
DTYPES += ["int64", "Float64", "float32", "Float32", "UInt8", "int16", "m8[s]", "bool"] * EVERY_CASE
INTERPOLATIONS = ["linear", *["lower", "midpoint", "nearest", "higher"] * EVERY_CASE]
SEEDS = range(150 if EVERY_CASE else 12)
ROWS = 150
MONTHS = pd.period_range("2020-01", "2021-03", freq="M")


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def column(rng, dtype):
    dtype, numbers = pd.api.types.pandas_dtype(dtype), rng.integers(0, 40, ROWS)
    scale = {"f": 0.37, "M": 3**36}.get(dtype.kind, 1)
    values = pd.Series(numbers * scale).astype(dtype)
    can_lack = dtype.kind in "fmM" or not isinstance(dtype, np.dtype)
    return values.mask(rng.random(ROWS) < pick(rng, 0, 0.2, 0.2)) if can_lack else values


def table(rng, dtypes=DTYPES):
    """A Series or a DataFrame, at irregular times that may repeat."""
    dtype = pick(rng, *dtypes)
    others = [pick(rng, dtype, *dtypes) for _ in range(pick(rng, 0, 2, 2))]
    others = [
        x for x in others if (x[0] in "dm") == (dtype[0] in "dm") and "bool" not in (x, dtype)
    ]
    frame = pd.DataFrame({f"c{k}": column(rng, own) for k, own in enumerate([dtype, *others])})
    seconds = np.cumsum(rng.choice([0, 1, 2, 90], ROWS, p=[0.1, 0.5, 0.37, 0.03]))
    frame.index = pd.to_datetime(seconds, unit="s").rename("time")
    frame.attrs["unit"] = "mm"
    return frame if rng.random() < 0.6 else frame["c0"]


def agree(call, source, *, may_decline=False):
    with warnings.catch_warnings(action="ignore"):
        try:
            want = call(source)
        except (TypeError, ValueError, NotImplementedError, pd.errors.DataError) as error:
            with pytest.raises(type(error)):
                call(source.lw)
            return
        before, got = lw.counters()["fallbacks"], call(source.lw)
    assert may_decline or lw.counters()["fallbacks"] == before
    assert type(got) is type(want) or {type(got), type(want)} == {float, np.float64}  # Bottleneck's
    if isinstance(want, pd.Series | pd.DataFrame):
        same = pd.testing.assert_frame_equal if want.ndim == 2 else pd.testing.assert_series_equal
        same(got, want, check_exact=True)
        assert got.attrs == want.attrs
    else:
        assert got == want if pd.notna(want) else pd.isna(got)


def statistic(rng, *points):
    if rng.random() < 0.5:
        return lambda x, **options: x.median(**options)
    q, interpolation = pick(rng, 0.3, 1, *points), pick(rng, *INTERPOLATIONS)
    return lambda x, **options: x.quantile(q, interpolation=interpolation, **options)


@pytest.mark.parametrize("seed", SEEDS)
def test_whole_columns(seed):
    rng = np.random.default_rng(seed)
    source, reduce = table(rng), statistic(rng, [0.25, 0.5])
    is_bool = "bool" in set(map(str, np.atleast_1d(source.dtypes)))
    agree(reduce, source, may_decline=is_bool)
    agree(lambda x: x.median(skipna=False), source)
    if source.ndim == 2:
        agree(lambda x: reduce(x, axis=1), source, may_decline=True)
        agree(lambda x: x.median(axis=None), source, may_decline=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_ranks(seed):
    rng = np.random.default_rng(seed)
    source = table(rng, DTYPES if EVERY_CASE else ["float64", "Int64"])
    if source.ndim == 1 and rng.random() < 0.5:
        categories = rng.permutation(source.dropna().unique())
        source = source.astype(pd.CategoricalDtype(categories, ordered=rng.random() < 0.5))
    options = {
        "method": pick(rng, "average", "dense", *["min", "max", "first"] * EVERY_CASE),
        "na_option": pick(rng, "keep", "top", "bottom"),
        "ascending": pick(rng, True, True, not EVERY_CASE),
        "pct": pick(rng, True, False),
    }
    agree(lambda x: x.rank(**options), source)
    if EVERY_CASE and source.ndim == 2:
        agree(lambda x: x.rank(axis=1, **options), source, may_decline=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_and_periods(seed):
    rng = np.random.default_rng(seed)
    source, reduce = table(rng), statistic(rng, [0.25, 0.5])
    numbers = rng.zipf(1.5, ROWS) % 20
    gappy = np.where(numbers == 3, np.nan, numbers)
    categories = pd.Categorical(gappy, np.arange(25.0)[::-1])
    keys = (
        numbers,
        gappy,
        numbers.astype(str),
        categories,
        [gappy, numbers % 2],
        pd.Grouper(freq="min"),
    )
    by = pick(rng, *keys)
    options = {key: rng.random() < 0.7 for key in ("sort", "dropna", "observed", "as_index")}
    options["as_index"] |= source.ndim == 1
    agree(lambda x: reduce(x.groupby(by, **options)), source)
    agree(lambda x: x.groupby(by, **options).median(skipna=False), source)
    periods = pick(rng, {}, {"closed": "right", "label": "right"}, {"offset": "7s"})
    shuffled = source.iloc[rng.permutation(ROWS)]
    agree(lambda x: reduce(x.resample("20s", **periods)), pick(rng, source, shuffled))


@pytest.mark.parametrize("seed", SEEDS)
def test_windows(seed):
    rng = np.random.default_rng(seed)
    source, reduce = table(rng), statistic(rng, 0)
    source = source.iloc[:: pick(rng, 1, 1, -1)]
    options = {
        "window": pick(rng, "5s", "3min", 1, 6, 2 * ROWS),
        "min_periods": pick(rng, None, 0, 1, 3),
        "center": pick(rng, True, False),
        "closed": pick(rng, None, "left", "both", "neither"),
    }
    options["step"] = None if isinstance(options["window"], str) else pick(rng, None, None, 9)
    agree(lambda x: reduce(x.rolling(**options)), source)
    agree(lambda x: reduce(x.groupby(np.arange(ROWS) % 3).rolling(**options)), source)
    agree(lambda x: reduce(x.expanding(2)), source)


class Anywhere(BaseIndexer):
    def get_window_bounds(self, num_values, min_periods, center, closed, step):
        return np.sort(np.random.default_rng(0).integers(0, num_values + 1, (2, num_values)), 0)


def test_windows_of_many_tiles_and_any_bounds(each_isa, set_threads):
    set_threads(2)
    rng = np.random.default_rng(0)
    gaps = np.repeat(rng.choice([1, 300, 5000, 10**6], 12), 5000)
    values = np.where(rng.random(len(gaps)) < 0.01, np.inf, rng.standard_normal(len(gaps)))
    series = pd.Series(values, pd.to_datetime(np.cumsum(gaps), unit="ms"))
    agree(lambda x: x.rolling("10s").median(), series)
    agree(lambda x: x.rolling(FixedForwardWindowIndexer(window_size=40)).median(), series)
    agree(lambda x: x.rolling(Anywhere()).median(), series.iloc[:200])


def test_columns_are_chosen_as_in_pandas():
    frame = pd.DataFrame({"site": list("abab"), "rain": [1.0, 2, 4, 8], "wind": [1.0, 1, 3, 5]})
    frame["time"] = pd.date_range("2020", periods=4, freq="12h")
    agree(lambda x: x.groupby("site")["rain"].median(), frame)
    agree(lambda x: x.groupby("wind", as_index=False).rain.quantile([0.3]), frame)
    agree(lambda x: x.resample("D", on="time")[["rain", "wind"]].median(), frame)
    agree(lambda x: x.resample("D", on="time").median(numeric_only=True), frame)
    agree(lambda x: x.rolling("1D", on="time").wind.median(), frame)
    agree(lambda x: x.median(numeric_only=True), frame)
    agree(lambda x: x.resample("Y").median(), pd.Series(np.arange(15.0), MONTHS))
    with pytest.raises(AttributeError, match="'mean' is neither"):
        frame.lw.groupby("site").mean()


@pytest.mark.parametrize(
    ("call", "source"),
    [
        (lambda x: x.rank(), pd.Series(["b", "a"])),
        (lambda x: x.median(), pd.Series([1, 2], dtype=object)),
        (lambda x: x.quantile([0.5]), pd.Series([], dtype=float)),
        (lambda x: x.groupby([0, 0]).median(), pd.Series([1, 2], dtype="Sparse[float]")),
        (lambda x: x.resample("D").median(), pd.Series(1.0, MONTHS)),
    ],
)
def test_what_has_no_kernel_is_left_to_pandas_and_counted(call, source):
    before = lw.counters()["fallbacks"]
    agree(call, source, may_decline=True)
    assert lw.counters()["fallbacks"] == before + 1


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.quantile(50),
        lambda x: x.median(axis=1),
        lambda x: x.rank(na_option="middle"),
        lambda x: x.groupby([0, 1]).quantile([0.5, 2]),
        lambda x: x.rolling(2).quantile(-1),
    ],
)
def test_mistakes_raise_the_errors_of_pandas(call):
    series = pd.Series([1.0, 2.0])
    with pytest.raises(ValueError) as own:
        call(series)
    with pytest.raises(ValueError) as ours:
        call(series.lw)
    assert str(ours.value) == str(own.value)
