"""Data and plain references for the tests of sorting and mode."""

import os
from itertools import product

import numpy as np
import pytest

from lanewise.targets.cpu import isa
from tests.support import ALL, FLOATS, edge_values, fenced, sample, using_isa

WIDTHS = ["uint8", "float16", "float32", "int64"]
KINDS = [
    "random", "edges", "labels", "many labels", "constant", "ascending", "descending",
    "nearly ascending", "skewed", "outlier", "close", "sawtooth", "top of range",
]  # fmt: skip


def line(rng, kind, length, dtype):
    """One slice of a kind of data."""
    dtype = np.dtype(dtype)
    data = sample(rng, length, dtype, edges=0.02)
    match kind:
        case "edges":
            data = rng.choice(edge_values(dtype), length)
        case "labels" | "many labels":
            data = rng.integers(-2, 5 if kind == "labels" else 1000, length).astype(dtype)
        case "constant":
            data[:] = data[:1]
        case "ascending" | "descending" | "nearly ascending":
            data = data[np.argsort(ranks(data))[:: -1 if kind == "descending" else 1]]
            data = np.roll(data, -1) if kind == "nearly ascending" else data
        case "skewed":
            data = data[np.minimum(rng.zipf(1.5, length), length) - 1]
        case "outlier":
            data = np.where(np.arange(length) == length // 3, data, rng.integers(0, 9, length) > 4)
        case "close" if dtype.itemsize > 1:  # clusters whose members differ in the last bits only
            bits = rng.choice(data[: 1 + length // 9], length).view(f"u{dtype.itemsize}")
            data = (bits ^ rng.integers(0, 16, length, bits.dtype)).view(dtype)
        case "sawtooth":
            data = np.resize(data[: 1 + length // 9], length)
        case "top of range" if dtype.kind in "iu":
            data = np.iinfo(dtype).max - rng.integers(0, 3, length, dtype)
    return data.astype(dtype)


def lines(rng, rows, length, dtype, kinds=KINDS):
    """Rows of each kind in turn. A kind keeps to neighbouring rows, which share a vector."""
    distinct = min(rows, 2 * len(kinds))
    made = [line(rng, kinds[k * len(kinds) // distinct], length, dtype) for k in range(distinct)]
    return np.stack(made)[np.arange(rows) * distinct // rows]


def placed(rng, data, transposed=False):
    """The data against a guard page, with its rows contiguous or else its columns."""
    side = rng.choice(["start", "end"])
    return fenced(data.T, side).T if transposed else fenced(data, side)


def cases(dtype, shape):
    """Arrays of every kind, for (rows, lengths, whether the columns are contiguous)."""
    rng = np.random.default_rng(0)
    rows, lengths, transposed = shape
    for length in lengths:
        for first in range(0, len(KINDS), rows):
            data = lines(rng, rows, length, dtype, KINDS[first : first + rows])
            yield rng, placed(rng, data, transposed)


def ranks(x):
    """Integers in the order of the elements: NaNs are equal and last, and -0 equals +0."""
    with np.errstate(invalid="ignore"):
        exact = x.astype(np.float64) if x.dtype in FLOATS else x
    return np.unique(exact, return_inverse=True)[1].reshape(x.shape)


def stable_order(x, descending=False):
    return np.argsort(-ranks(x) if descending else ranks(x), axis=-1, kind="stable")


def modes(x, present=None):
    """The index and count of the mode of each row. They are 0 for a row with nothing present."""
    found = np.zeros((2, len(x)), np.int64)
    for number, row in enumerate(ranks(x)):
        kept = np.arange(len(row)) if present is None else np.flatnonzero(present[number])
        if len(kept):
            distinct, counts = np.unique(row[kept], return_counts=True)
            found[:, number] = kept[row[kept] == distinct[counts.argmax()]][-1], counts.max()
    return found


def assert_same_bits(got, want):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_array_equal(*(a.view(f"u{a.itemsize}") for a in (got, want)))


def matrix(*shapes):
    """Parametrise over (isa_name, dtype, shape): all dtypes under the best ISA, and every width
    under the others. A run takes every seventh case, and `make order` takes them all.
    """
    best, *others = isa.available()
    pairs = [*product([best], ALL), *product(others, map(np.dtype, WIDTHS))]
    cases = [
        (*pair, shape)
        for i, pair in enumerate(pairs)
        for j, shape in enumerate(shapes)
        if os.environ.get("EVERY_CASE") or (i + 3 * j) % 7 == 0
    ]
    return pytest.mark.parametrize(("isa_name", "dtype", "shape"), cases, ids=str)


def under(isa_name):
    return using_isa(isa.available()[isa_name])
