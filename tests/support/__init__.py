"""What the tests share: data, comparisons, and ways to watch the compiler."""

import ctypes
import mmap
import os
import subprocess
import sys
import textwrap
import uuid
from contextlib import contextmanager
from unittest import mock

import ml_dtypes
import numpy as np

import lanewise as lw
from lanewise.ir import dtypes
from lanewise.python.regions import Region
from lanewise.runtime import cache_keys, kernel_cache
from lanewise.targets.cpu import isa
from lanewise.tracing import cache, tree
from lanewise.tracing.compiled import Compiled

ALL = [dtype.dtype for dtype in dtypes.ALL]
FLOATS = [dtype.dtype for dtype in dtypes.FLOATS]
INTEGERS = [dtype.dtype for dtype in dtypes.ALL if dtype.is_integer]
NUMERIC = INTEGERS + FLOATS
BFLOAT16 = lw.bfloat16.dtype


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype == np.bool_:
        return np.array([False, True])
    if dtype in FLOATS:
        info = ml_dtypes.finfo(dtype)
        sizes = [0, 1, 0.1, 2.5, 7, info.max, info.tiny, info.smallest_subnormal, np.inf, np.nan]
        sizes = np.array(sizes, np.float64)
        return np.concatenate([sizes, -sizes]).astype(dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, info.max, info.max - 1, info.max // 2, info.min, info.min + 1]
    return np.array(values + [-1, -2, -7] * (info.min < 0), dtype)


def sample(rng, shape, dtype, edges=0.0):
    """Random data over the dtype's range, with a fraction `edges` of edge values."""
    dtype = np.dtype(dtype)
    if dtype in FLOATS:
        data = np.asarray(rng.standard_normal(shape) * 10).astype(dtype)
    elif dtype == np.bool_:
        data = np.asarray(rng.random(shape) < 0.5)
    else:
        info = np.iinfo(dtype)
        data = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
        data = np.asarray(data >> rng.integers(0, info.bits, shape, dtype))
    chosen = np.asarray(rng.random(shape) < edges)
    data[chosen] = rng.choice(edge_values(dtype), chosen.sum())
    return data


def assert_same(got, want):
    """Equal dtype, shape and bits. Any NaN equals any other."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype in FLOATS:
        with np.errstate(invalid="ignore"):
            got, want = got.astype(np.float64), want.astype(np.float64)
        numbers = ~np.isnan(want)
        np.testing.assert_array_equal(got, want)
        got, want = np.signbit(got[numbers]), np.signbit(want[numbers])
    np.testing.assert_array_equal(got, want)


def to_torch(array):
    import torch

    return torch.from_dlpack(lw.asarray(array, copy=True))


def from_torch(tensor):
    return np.asarray(lw.asarray(tensor.detach()))


@contextmanager
def counting():
    """Yields a dict that afterwards holds how much each counter grew."""
    before, grown = lw.counters(), {}
    yield grown
    grown.update({name: count - before[name] for name, count in lw.counters().items()})


def as_tensors(item):
    """With tensors in place of the arrays in it, which share their memory."""
    return tree.map_leaves(lambda x: lw.asarray(x) if isinstance(x, np.ndarray) else x, item)


def tensor_jit(function):
    """`jit` for tests of operators and kernels: arrays arrive as tensors, and all must compile."""
    compiled = lw.jit(function, strict=True)
    return lambda *args, **kwargs: compiled(*as_tensors(args), **as_tensors(kwargs))


def by_tracing(function):
    """Compiled by running it on stand-ins, for calls that are built in ways `jit` cannot read."""
    compiled = Compiled(function, "check", lw.Tensor, is_operator=False)
    return lambda *args: compiled.call(args, {})


def readings():
    """Yields a mock whose `call_count` is how often `jit` has had to read a region."""
    return mock.patch.object(Region, "run", autospec=True, side_effect=Region.run)


def forget_programs():
    for calls in cache.EVERY:
        calls.clear()
    version = uuid.uuid4().hex
    cache_keys._version = lambda: version  # which hides the cached modules too


@contextmanager
def using_isa(target):
    if target == isa.host():
        yield
        return
    forget_programs()
    try:
        with mock.patch.object(isa, "host", lambda: target):
            yield
    finally:
        forget_programs()


@contextmanager
def kernels_built():
    """Yields a list that collects the kernels of every program that gets compiled."""
    forget_programs()
    kernels, load = [], kernel_cache.compile_kernel

    def record(kernel, target):
        kernels.append(kernel)
        return load(kernel, target)

    with mock.patch.object(kernel_cache, "compile_kernel", record):
        yield kernels


def fenced(array, side):
    """A C-order copy that touches an inaccessible page at its "start" or its "end"."""
    if os.name != "posix":
        return array.copy()
    page = mmap.PAGESIZE
    room = -(-max(array.nbytes, 1) // page) * page
    memory = mmap.mmap(-1, room + 2 * page)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for address in (start, start + page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), ctypes.c_size_t(page), 0) == 0
    offset = page + (room - array.nbytes if side == "end" else 0)
    copy = np.ndarray(array.shape, array.dtype, memory, offset)
    copy[...] = array
    return copy


def laid_out(rng, array):
    """The same elements, with dims in a random order in memory, some reversed or spaced out."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, -1, 2], array.ndim)
    room = [array.shape[d] * abs(steps[d]) for d in order]
    memory = fenced(np.zeros(room, array.dtype), rng.choice(["start", "end"]))
    view = memory.transpose(np.argsort(order))[(..., *(slice(None, None, s) for s in steps))]
    view[...] = array
    return view


def run_python(code, **environment):
    """Run code in a new process, and return what it prints."""
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout
