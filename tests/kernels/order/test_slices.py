"""Keys and slices, through a kernel that writes each slice's keys and decodes them again."""

from dataclasses import dataclass

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir import lang
from lanewise.ir.primitives import Algorithm
from lanewise.kernels import choice
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import keys
from lanewise.kernels.order.slices import Slices
from lanewise.ops import TABLE
from lanewise.ops.order.common import along_slices
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dims, Value
from lanewise.tensor.api.derive import derive
from tests.support import ALL, FLOATS, assert_same, edge_values, fenced, sample


@dataclass(frozen=True, eq=False)
class Keys(Algorithm):
    way: str


def write_keys(task):
    slices, way = Slices(task), task.algorithm.way
    across, along = (8, 1) if way.startswith("across") else (1, 8)
    with kernel("keys", task.machine) as frame, slices.walk(frame, across) as row:

        def step(position, elements, mask):
            key = keys.encode(elements.values)
            row.store(0, key, position, mask)
            row.store(1, keys.decode(key, slices.dtype), position, mask)

        length = frame.size(slices.length)
        if way.endswith("scan"):
            row.scan(step, along)
        elif way.endswith("spans"):
            for span in (lang.const(0), length // 3), (length // 3, length):
                row.scan(step, along, span)
        else:
            with lang.loop(0, length, along) as position:
                mask = lang.first_lanes(length - position, along) if along > 1 else None
                step(position, row.load(position, along, mask), mask)
    return [frame.launch(slices.items(across), 1)]


def slice_keys(input: "Value", dim: "Dims", way: "str") -> "tuple[Value, Value]":
    length = 1
    for d in dim:
        length *= input.shape[d]
    results = [(keys.key_dtype(input.dtype), length), (input.dtype, length)]
    return tuple(along_slices(Keys(dim, way), input, results))


@pytest.fixture(scope="module")
def keys_of():
    choice.ON_CPU[Keys] = write_keys
    yield derive(lw.Tensor, operator(Naming.KEEPS)(slice_keys))
    del TABLE["slice_keys"], choice.ON_CPU[Keys]


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_keys_order_as_a_sort_does(keys_of, dtype):
    x = np.concatenate([edge_values(dtype), sample(np.random.default_rng(0), 50, dtype)])
    key, decoded = map(np.asarray, keys_of(x, (0,), "scan"))
    exact = x.astype(np.float64) if dtype in FLOATS else x
    assert_same(*(np.unique(a, return_inverse=True)[1] for a in (key, exact)))
    assert_same(decoded, np.where(exact == 0, 0, exact).astype(dtype))


@pytest.mark.parametrize("way", ["load", "scan", "spans", "across load", "across scan"])
@pytest.mark.parametrize("dims", [(0,), (2,), (0, 2), (0, 1, 2)], ids=str)
def test_positions_count_through_the_dims_in_c_order(keys_of, way, dims):
    x = fenced(np.arange(3 * 11 * 13, dtype=np.int32).reshape(3, 11, 13), "end").transpose(1, 0, 2)
    moved = np.moveaxis(x, dims, range(len(dims)))
    want = moved.reshape(-1, *[1] * (len(dims) - 1), *moved.shape[len(dims) :])
    assert_same(keys_of(x, dims, way)[0], np.moveaxis(want, range(len(dims)), dims))
