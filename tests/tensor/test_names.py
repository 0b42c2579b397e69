"""That names move the data as they move themselves, and the rules of the less regular operators."""

import copy
import pickle

import numpy as np
import pytest

import lanewise as lw
from tests.support import assert_same, kernels_built, tensor_jit

CUBE = np.random.default_rng(0).permutation(27).reshape(3, 3, 3).astype(np.float32)


def named(array, names):
    return lw.tensor(array, names=[None if name == "_" else name for name in names])


def zeros(names, dtype=np.float32):
    return named(np.zeros((3,) * len(names), dtype), names)


def spelled(tensor):
    return "".join(name or "_" for name in tensor.names)


@pytest.fixture(params=["eager", "jit"])
def run(request):
    return lambda function, *args: (lw.jit(function) if request.param == "jit" else function)(*args)


def test_operands_align_by_name_where_every_size_would_fit(run):
    def function(x, y):
        written = lw.zeros_like(x).copy_(y)
        return x - y, lw.where(y > 9, x, y), y.expand_as(x), written, y.align_as(x) + 0 * x

    x, y = named(CUBE, "TYX"), named(CUBE[0], "XT")
    other = np.broadcast_to(CUBE[0].T[:, None], CUBE.shape)
    wanted = CUBE - other, np.where(other > 9, CUBE, other), other, other, other
    for got, want in zip(run(function, x, y), wanted, strict=True):
        assert_same(got.align_to("T", "Y", "X"), want)


def test_joining_aligns_by_name(run):
    x, y = named(CUBE[0], "AB"), named(CUBE[1].T, "BA")
    joined, stacked = run(lambda x, y: (lw.cat([x, y], "B"), lw.stack([x, y], "S")), x, y)
    assert (spelled(joined), spelled(stacked)) == ("AB", "SAB")
    assert_same(joined, np.concatenate(CUBE[:2], 1))
    assert_same(stacked, CUBE[:2])


def test_a_where_mask_aligns_to_the_input(run):
    def function(x, plane, line):
        return (
            x.nanmedian("T", where=plane).values,
            lw.nanmedian(where=line, input=x, dim=("X", "T")).values,
            x.nanquantile(0, ("T", "Y"), True, where=plane),
            x.nanmode("T", where=line).values,
        )

    plane, line = np.eye(3, dtype=bool)[[1, 2, 0]], np.array([False, False, True])
    got = run(function, named(CUBE, "TYX"), named(plane, "XT"), named(line, "T"))
    chosen = np.where(plane.T[:, None], CUBE, np.nan)
    wanted = (
        np.nanmax(chosen, 0),
        np.median(CUBE[2], 1),
        np.nanmin(chosen, (0, 1), keepdims=True),
        CUBE[2],
    )
    assert list(map(spelled, got)) == ["YX", "Y", "TYX", "YX"]
    for result, want in zip(got, wanted):
        assert_same(result, want)


def test_indices_and_sources_align_to_the_input(run):
    def function(x, index, labels, source):
        y = x.clone()
        y[:, [2, 0, 1]] = x.T
        return x.gather("C", index), x.gather("C", labels), x.index_add("C", labels, source), y

    x, index = CUBE[0], np.array([[2, 0, 1], [1, 1, 0]])
    got = run(function, named(x, "NC"), named(index, "KN"), named(index[0], "N"), named(x, "KN"))
    added = x.copy()
    added[:, index[0]] += x.T
    wanted = (
        np.take_along_axis(x, index.T, 1),
        x[range(3), index[0]][:, None],
        added,
        x[:, [1, 2, 0]],
    )
    for result, want in zip(got, wanted):
        assert spelled(result) == "NC"
        assert_same(result, want)


def test_a_mask_aligns_to_the_dims_that_it_covers():
    x, mask = named(CUBE, "TYX"), CUBE[0] > 12
    assert_same(x[:, named(mask.T, "XY")], CUBE[:, mask])
    x[:, named(mask.T, "XY")] = -1
    assert_same(x, np.where(mask, np.float32(-1), CUBE))


def test_an_addend_aligns_to_the_product():
    a, b, rows = CUBE[0], CUBE[1], CUBE[2, 0]
    got = lw.addmm(named(rows, "N"), named(a, "NC"), named(b, "CO"))
    assert_same(got, a @ b + rows[:, None])


def indices(names):
    return zeros(names, np.int64)


@pytest.mark.parametrize(
    "function, want",
    [
        (lambda x: x[[0, 1]], "ABC"), (lambda x: x[:, indices("K")], "AKC"),
        (lambda x: x[:, indices("_K")], "A_KC"), (lambda x: x[indices("K"), :, indices("_")], "KB"),
        (lambda x: x[lw.tensor(0), :, [0, 1]], "BC"), (lambda x: x[:, lw.tensor(0)], "AC"),
        (lambda x: x[:, [0], [0]], "A_"), (lambda x: x[None, ..., 0], "_AB"),
        (lambda x: x[x > 0], "_"), (lambda x: x[:, x[0, :, 0] > 0], "ABC"),
        (lambda x: x[0, 0][x[0, 0] > 0], "C"), (lambda x: x.nonzero(), "__"),
        (lambda x: x.diagonal(0, "A", "C"), "B_"), (lambda x: x.movedim("A", "C"), "BCA"),
        (lambda x: x.repeat(1, 1, 2, 1), "_ABC"), (lambda x: x.roll(1), "ABC"),
        (lambda x: x.repeat_interleave(2), "_"), (lambda x: x.repeat_interleave(2, "B"), "ABC"),
        (lambda x: x.unbind("B")[0], "AC"), (lambda x: x.unfold("B", 2, 1), "ABC_"),
        (lambda x: lw.stack([x, x], 1), "A_BC"), (lambda x: lw.stack([x, x], "C"), "AB_C"),
        (lambda x: lw.one_hot(x.long(), 2), "ABC_"), (lambda x: x.reshape(3, 9), "A_"),
        (lambda x: x[:, :1].flatten("A", "B"), "_C"), (lambda x: x.flatten("B", "B"), "ABC"),
        (lambda x: x.flatten(dims=["A", "B"], out_dim="F"), "FC"),
        (lambda x: x.unflatten("B", [("P", 3), 1]), "AP_C"),
        (lambda x: x.view_as(zeros("_BD").rename(D=None)), "ABC"),
        (lambda x: x.rename(None).reshape_as(x), "ABC"),
        (lambda x: x.mode().values, "AB"), (lambda x: x.kthvalue(1).indices, "AB"),
        (lambda x: x.median(("C", 0)).indices, "B"), (lambda x: x.var(("A", "B")), "C"),
        (lambda x: x.quantile(zeros("_"), "B"), "_AC"),
        (lambda x: x.quantile(zeros("Q"), 2), "QAB"),
        (lambda x: x.quantile([0.1, 0.9], "B"), "_AC"), (lambda x: x.quantile(zeros("Q")), "Q"),
        (lambda x: x.quantile(zeros("_"), "A", keepdim=True), "_ABC"),
        (lambda x: x.layer_norm(3, zeros("C"), zeros("_")), "ABC"),
        (lambda x: lw.linear(x, zeros("OC"), zeros("O")), "ABO"),
        (lambda x: zeros("P").outer(zeros("Q")), "PQ"),
        (lambda x: lw.einsum("abc,cd,d->dba", x, zeros("Z_"), zeros("D")), "DBA"),
        (lambda x: lw.einsum("aab->ab", x), "_C"),
    ],
)  # fmt: skip
def test_names_of_results(function, want):
    assert spelled(function(zeros("ABC"))) == want


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: x.sum("Tim"), r"among \('time', 'y'\); did you mean 'time'\?"),
        (lambda x: x.rename(None).sum("y"), "none has a name"),
        (lambda x: x + zeros("Z"), r"'y' and 'Z'.*float32\[time=3, y=3\].*float32\[Z=3\]"),
        (lambda x: x.rename(tyme="t"), r"rename: .*did you mean 'time'.*\[time=3, y=3\]"),
        (lambda x: x.nanmedian("y", where=zeros("Z", bool)), r"where: bool\[Z=3\]"),
        (lambda x: x.gather("y", indices("ZW")), "'time' and 'Z'"),
        (lambda x: x[indices("y")], "two dims named 'y'"),
        (lambda x: x.quantile(zeros("y"), "time"), "two dims named 'y'"),
        (lambda x: x.view_as(x.T), "would be paired"),
        (lambda x: x.align_to("y"), "'time' has no place"),
        (lambda x: x.align_to(None, ...), "None cannot"),
        (lambda x: x.rename("a", "b", "c", ...), "3 names"),
        (lambda x: x.rename(1, 2), "non-empty string"),
        (lambda x: lw.neg(x, out=x.T.clone()), "exactly the result's names"),
    ],
)
def test_errors_teach(run, function, message):
    with pytest.raises(lw.NamingError, match=message):
        run(function, lw.zeros(3, 3, names=("time", "y")))


@pytest.mark.parametrize("call", [lambda x, n: x.sum(n), lambda x, n: x.narrow(0, n, 1)])
def test_a_tensor_is_not_taken_for_a_number(call):
    with pytest.raises(lw.DTypeError, match="integer"):
        call(zeros("A"), lw.tensor(0))


def test_any_string_is_a_name():
    x = lw.zeros(2, 3, names=("time of day", "λ")).rename(**{"λ": "self"}).rename(self="...!")
    assert x.sum("time of day").names == ("...!",)


def test_renaming_in_place_reaches_the_caller(run):
    x, out = zeros("AB"), zeros("__")
    view = x[0]
    assert run(lambda x, out: lw.neg(x.rename_(A="N"), out=out), x, out) is out
    assert (spelled(x), spelled(out), spelled(view)) == ("NB", "NB", "B")
    x.names = None
    assert out.has_names() and not x.has_names()


def test_a_renamed_view_shares_memory(run):
    x = zeros("AB")
    run(lambda x: x.rename("P", "Q").align_to("Q", "R", "P")[0].fill_(1), x)
    assert x.sum("A").tolist() == [3, 0, 0]


def test_names_cost_nothing_under_jit():
    def by_name(x, mean):
        centred = (x.refine_names("T", "Y", "X") - mean.rename("T")).align_to("X", ...)
        return centred.flatten(("T", "Y"), "P").amax("P")

    def by_position(x, mean):
        return (x - mean[:, None, None]).permute(2, 0, 1).flatten(1).amax(1)

    counts = []
    for function in by_name, by_position:
        with kernels_built() as kernels:
            result = tensor_jit(function)(CUBE, CUBE[0, 0].copy())
        assert_same(result, (CUBE - CUBE[0, 0][:, None, None]).max((0, 1)))
        counts.append(len(kernels))
    assert counts == [1, 1]


def test_repr_shows_names_with_sizes():
    assert repr(named([[1, 2]], "N_")) == "Tensor([[1, 2]], int64[N=1, 2])"
    assert repr(lw.tensor(0.5, dtype=lw.bfloat16)) == "Tensor(0.5, bfloat16[])"
    seen = []
    lw.grad(lambda x: seen.append(repr(x)) or x.sum())(zeros("N"))
    assert seen == ["Tensor(traced float32[N=3])"]


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_keep_names(protocol):
    for x in named(CUBE, "A_C")[::-1].mT, named(CUBE, "ABC").bfloat16(), zeros("A").expand(2, 3):
        restored = pickle.loads(pickle.dumps(x, protocol))
        assert restored.names == x.names
        assert_same(restored, x)


def test_copies_keep_names():
    x = named(CUBE, "A_C")
    shallow, deep = copy.copy(x), copy.deepcopy(x)
    assert shallow.names == deep.names == x.names
    deep.zero_()
    assert_same(x, CUBE)
    assert np.shares_memory(x, shallow)
