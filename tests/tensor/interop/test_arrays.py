"""Arrays as users hold them."""

import array as packed
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import torch

import lanewise as lw
import lanewise.numpy as lnp
from lanewise.tensor.interop import dlpack
from tests.support import ALL, BFLOAT16, assert_same, run_python, sample

CLEAN = np.arange(35 * 18, dtype=np.float32).reshape(35, 18)


class Subclass(np.ndarray):
    pass


class Lazy:
    """Makes its array on demand, as a Dask array or an HDF5 dataset does."""

    def __array__(self, dtype=None, copy=None):
        return CLEAN.copy()


def field(*dtypes):
    records = np.zeros(CLEAN.shape, list(zip("abc", dtypes)))
    records["b"] = CLEAN
    return records["b"]


def misaligned():
    array = np.zeros(CLEAN.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(CLEAN.shape)
    array[...] = CLEAN
    return array


def mapped(folder, mode):
    np.save(folder / "clean.npy", CLEAN)
    return np.load(folder / "clean.npy", mmap_mode=mode)


WRITABLE = {
    "fortran": lambda _: np.asfortranarray(CLEAN),
    "reversed": lambda _: CLEAN[::-1, ::-1].copy()[::-1, ::-1],
    "aligned field": lambda _: field("i4", "f4"),
    "field at an odd offset": lambda _: field("u1", "f4", "3u1"),
    "misaligned": lambda _: misaligned(),
    "subclass": lambda _: CLEAN.copy().view(Subclass),
    "memory map": lambda folder: mapped(folder, "r+"),
    "torch": lambda _: torch.tensor(CLEAN.T).t(),
}
READ_ONLY = {
    "packed field": lambda _: field("u1", "f4"),
    "big-endian": lambda _: CLEAN.astype(">f4"),
    "big-endian packed field": lambda _: field("u1", ">f4")[::-1][::-1],
    "read-only map": lambda folder: mapped(folder, "r"),
    "bytes": lambda _: np.frombuffer(CLEAN.tobytes(), np.float32).reshape(CLEAN.shape),
    "made on demand": lambda _: Lazy(),
}


@pytest.mark.falls_back
@pytest.mark.parametrize("kind", WRITABLE | READ_ONLY)
def test_any_array_gives_the_clean_answer(kind, tmp_path):
    held = (WRITABLE | READ_ONLY)[kind](tmp_path)
    assert_same(lw.asarray(held) * 2, CLEAN * 2)
    assert_same(lw.sum(held, 0), CLEAN.sum(0))
    jit = lw.jit(strict=kind != "made on demand")
    assert_same(jit(lambda x: lw.asarray(x)[1:].amax(1))(held), CLEAN[1:].max(1))
    assert_same(jit(lambda: lw.mul(held, 2) + lw.ones(1) * held)(), CLEAN * 3)


@pytest.mark.parametrize("kind", WRITABLE)
def test_writes_reach_the_array(kind, tmp_path):
    held = WRITABLE[kind](tmp_path)
    lw.asarray(held, copy=False).add_(1)
    lw.jit(lambda x: x.add_(1))(held)
    lw.add(held, 1, out=held)
    assert_same(held, CLEAN + 3)


@pytest.mark.falls_back
@pytest.mark.parametrize("kind", READ_ONLY)
def test_writes_that_would_be_lost_are_refused(kind, tmp_path):
    held = READ_ONLY[kind](tmp_path)
    for write in (
        lambda: lw.asarray(held).add_(1),
        lambda: lw.asarray(held)[1:].t().zero_(),
        lambda: lw.add(CLEAN, 1, out=held),
        lambda: lw.jit(lambda x: lw.asarray(x)[0].add_(1))(held),
        lambda: lw.jit(lambda x: x.add_(1))(held if kind != "made on demand" else lw.asarray(held)),
    ):
        with pytest.raises(lw.WriteError):
            write()
    assert_same(np.asarray(held).astype(np.float32), CLEAN)
    assert_same(lw.asarray(held, copy=True).add_(1), CLEAN + 1)


def test_buffers_are_shared():
    held = packed.array("h", [1, 2])
    lw.asarray(held).add_(1)
    assert held.tolist() == [2, 3]


def test_copy_false_raises_rather_than_copy():
    mixed = pd.DataFrame({"a": [1], "b": [0.5]})
    for data, dtype in [(CLEAN.astype(">f4"), None), (CLEAN, np.int8), ([1], None), (mixed, None)]:
        with pytest.raises(lw.ArgumentError, match="copy"):
            lw.asarray(data, dtype=dtype, copy=False)


def test_changing_an_arrays_shape_leaves_its_tensor_alone():
    array = np.arange(6)
    x = lw.asarray(array)
    array.shape = (2, 3)
    x.numpy().shape = (3, 2)
    assert (x + 0).tolist() == list(range(6))


MASKED = np.ma.array([1.0, 2.0], mask=[False, True])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (MASKED, "MaskedArray"),
        (np.ma.masked, "masked"),
        (np.ones(2, complex), "complex128"),
        (np.ones(2, object), "object"),
        (np.ones(2, "M8[ns]"), "datetime64"),
        (np.ones(2, "U1"), "U1"),
        (np.ones(2, "V2"), "V2"),
        (np.ones(2, [("a", "f4")]), "'a'"),
        (np.timedelta64(5, "ns"), "timedelta64"),
        (np.complex64(1), "complex64"),
        (torch.ones(2, dtype=torch.complex64), "complex64"),
        (torch.ones(2, dtype=torch.float8_e5m2), "float8_e5m2"),
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2).to_sparse(), "strided"),
        (torch.ones(2, device="meta"), "meta"),
        (torch.ones(2, dtype=torch.complex64).conj().imag, "resolve_neg"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_what_cannot_be_read_is_refused_by_name(data, words):
    x = lw.ones(2)
    for use in (
        lambda: lw.asarray(data),
        lambda: x + data,
        lambda: lw.jit(lambda y: x + y)(data),
        lambda: lw.jit(lambda y: y + data)(x),
    ):
        with pytest.raises(lw.DTypeError, match=words):
            use()


@pytest.mark.falls_back
@pytest.mark.parametrize(
    ("data", "dtype", "want"),
    [
        ([[1, 2.5], (True, 4)], None, np.float32([[1, 2.5], [1, 4]])),
        ([1, True], None, np.int64([1, 1])),
        (range(3), None, np.arange(3, dtype=np.int64)),
        (True, None, np.True_),
        ([[], []], None, np.zeros((2, 0), np.float32)),
        ([np.ones(2), np.ones(2)], None, np.ones((2, 2))),
        (np.float64(0.1), None, np.float64(0.1)),
        ([0.1], lw.float64, np.array([0.1])),
        ([2**64 - 1, 0], lw.uint64, np.uint64([2**64 - 1, 0])),
        ([2**62 + 1, 1.5], lw.int64, np.int64([2**62 + 1, 1])),
        ([10**30], lw.float64, np.array([1e30])),
        ([1e300], None, np.float32([np.inf])),
        ([0.5, 0], lw.bool, np.array([True, False])),
        ([1.5], "bfloat16", np.array([1.5], BFLOAT16)),
    ],
)
def test_lists_and_numbers(data, dtype, want):
    assert_same(lw.asarray(data, dtype=dtype), want)
    has_arrays = isinstance(data, list) and isinstance(data[0], np.ndarray)
    compiled = lw.jit(lambda: lw.asarray(data, dtype=dtype), strict=not has_arrays)
    assert_same(compiled(), want)


@pytest.mark.parametrize(
    ("data", "dtype", "error"),
    [
        ([[1], [2, 3]], None, lw.ShapeError),
        ([2**63, -1], None, lw.ScalarOverflowError),
        ([2**64], None, lw.ScalarOverflowError),
        ([256], lw.uint8, lw.ScalarOverflowError),
        ([np.nan], lw.int32, lw.ScalarOverflowError),
        ([np.float64(np.nan)], lw.int32, lw.ScalarOverflowError),
        ([1, None], lw.int32, lw.DTypeError),
        (["1"], lw.float32, lw.DTypeError),
        ([[MASKED]], None, lw.DTypeError),
        (None, None, lw.DTypeError),
        ({"a": 1}, None, lw.DTypeError),
    ],
)
def test_bad_lists(data, dtype, error):
    with pytest.raises(error):
        lw.asarray(data, dtype=dtype)


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_dlpack_shares_memory_both_ways(dtype):
    array = sample(np.random.default_rng(0), (5, 6), dtype)[:, ::2].T
    theirs = torch.from_dlpack(lw.asarray(array))
    assert str(theirs.dtype) == f"torch.{dtype}"
    assert theirs.tolist() == array.tolist()
    back = np.asarray(lw.asarray(theirs))
    assert_same(back, array)
    assert np.shares_memory(back, array)


def test_pytorch_gets_a_copy_of_what_would_crash_it(tmp_path):
    for array in (CLEAN[::-1], mapped(tmp_path, "r")):
        assert_same(torch.from_dlpack(lw.asarray(array)).add_(1), array + 1)
        with pytest.raises(BufferError):
            lw.asarray(array).__dlpack__(copy=False)
    assert CLEAN[0, 0] == 0


def test_a_view_keeps_its_memory_alive_and_nothing_else_does():
    gc.disable()
    try:
        array = np.arange(100.0)
        owner = weakref.ref(array)
        view, total = lw.jit(lambda x: (x[5:], x.sum()))(array)
        view = view[::2]
        del array
        assert owner() is not None
        assert (view[0].item(), total.item()) == (5, 4950)
        del view
        assert owner() is None
    finally:
        gc.enable()


def test_pickling_keeps_names_and_dtype():
    x = lw.asarray(CLEAN, names=("y", "x")).bfloat16().t()
    y = pickle.loads(pickle.dumps(x))
    assert y.names == ("x", "y")
    assert_same(y, x)


def test_an_exported_copy_says_so():
    def is_copied(array, **options):
        capsule = lw.asarray(array).__dlpack__(max_version=(1, 0), **options)
        return dlpack._flags_of(capsule).value == 2

    assert is_copied(CLEAN, copy=True) and is_copied(CLEAN[::-1]) and not is_copied(CLEAN)
    capsule = CLEAN.__dlpack__(max_version=(1, 0), copy=True)
    assert dlpack._flags_of(capsule).value == 2  # NumPy agrees on where the flag is


def test_a_producers_copy_refuses_writes():
    class Copying:
        def __dlpack__(self, **options):
            return CLEAN.__dlpack__(**options | {"copy": True})

    with pytest.raises(lw.WriteError):
        lw.asarray(Copying()).add_(1)


def test_managed_memory_is_read_after_its_queued_work():
    class Managed:
        """As in CuPy, only a request for the CPU waits."""

        array = np.zeros(3)

        def __dlpack_device__(self):
            return 13, 0

        def __dlpack__(self, *, dl_device=None, **options):
            if dl_device == (1, 0):
                self.array[:] = 1
            capsule = self.array.__dlpack__(**options)
            dlpack.label_of(capsule).device[:] = self.__dlpack_device__()
            return capsule

    assert lw.sum(Managed()).item() == 3
    lw.asarray(Managed()).add_(1)
    assert Managed.array.tolist() == [2, 2, 2]


def test_a_sharded_jax_array_is_gathered():
    code = """
    import jax, numpy as np, pytest
    import lanewise as lw, lanewise.numpy as lnp

    mesh = jax.sharding.Mesh(jax.devices("cpu"), "x")
    a = jax.device_put(np.arange(4.0), jax.NamedSharding(mesh, jax.sharding.PartitionSpec("x")))
    print(len(a.devices()), (lw.ones(4) + a).tolist(), lnp.median(a))
    with pytest.raises(lw.WriteError):
        lw.asarray(a).add_(1)
    """
    assert run_python(code, JAX_NUM_CPU_DEVICES=2).strip() == "2 [1.0, 2.0, 3.0, 4.0] 1.5"


def test_numpys_strings_are_strings():
    y, x, lower, hazen, wrap = np.array(["y", "x", "lower", "hazen", "wrap"])
    named = lw.asarray(CLEAN, names=(y, x), dtype=np.str_("float64"), device=np.str_("cpu"))
    assert named.quantile(0.5, x, interpolation=lower)[{y: 0}].item() == 8
    assert lw.einsum(np.str_("ij->"), named).item() == CLEAN.sum()
    assert lw.jit(lambda a, dim: a.sum(dim))(named, y).names == ("x",)
    assert lnp.percentile([1.0, 2.0], 50, method=hazen) == 1.5
    assert lnp.median_filter([1, 5, 2], 3, mode=wrap).tolist() == [2, 2, 2]
    assert lnp.median(named, axis=y).names == ("x",)
    with pytest.raises(lw.DTypeError):
        lw.add(named, np.str_("1"))


def test_a_repeated_call_tells_apart_arrays_that_kernels_cannot_address():
    values = np.arange(6, dtype=np.float32)
    records = np.zeros(6, [("value", np.float32), ("flag", np.uint8)])
    records["value"] = values
    for array in [values, values.astype(">f4"), records["value"]] * 2:
        np.testing.assert_array_equal(lw.add(array, other=array), 2 * values)


def test_a_result_outlives_a_change_to_the_shape_of_its_argument():
    for _ in range(2):
        array = np.arange(6.0)
        result = lw.flatten(array)
        array.resize((2, 3), refcheck=False)
        assert result.numpy().shape == result.shape == (6,)
