"""Writes and aliasing: under `jit` they give the eager result."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import as_tensors, assert_same, counting, tensor_jit
from tests.support.control import native


def reads_before_and_after(a, b):
    before = a * 1
    a += b
    return before, a * 1


def writes_through_a_view(a, b):
    row, column = a[1], a[:, 2]
    row *= 10
    column += b[0]
    return row, column, a.sum(0)


def swaps(a, b):
    kept = a + 0
    a[...] = b
    b[...] = kept
    return ()


def shifts(a, b):
    a[1:] = a[:-1]
    a[:, ::2] += a[:, 1::2]
    return (a.T,)


def transposes_and_reverses(a, b):
    a += a.T
    b[...] = b[::-1, ::-1]
    return ()


def subtracts_its_own_parts(a, b):
    a -= a[0]
    b -= b.sum(1, keepdims=True) if isinstance(b, np.ndarray) else b.sum(1, True)
    return ()


def writes_to_a_temporary(a, b):
    first, second = a + b, a + b
    flat = first.reshape(-1)
    flat[3::5] = 0
    return first, second, flat, first[1:]


def writes_then_restores(a, b):
    kept = a * 1
    a[0] = 7
    seen = a * 1
    a[...] = kept
    return kept, seen


def sharing(arrays):
    return [[np.shares_memory(a, b) for a in arrays] for b in arrays]


PROGRAMS = [
    reads_before_and_after, writes_through_a_view, swaps, shifts, transposes_and_reverses,
    subtracts_its_own_parts, writes_to_a_temporary, writes_then_restores,
]  # fmt: skip
ARGUMENTS = {
    "apart": lambda m: (m[0], m[1]),
    "interleaved": lambda m: (m.reshape(len(m[0]), -1)[:, ::2], m.reshape(len(m[0]), -1)[:, 1::2]),
    "the same": lambda m: (m[0], m[0]),
    "overlapping": lambda m: (m[0], m[0].T),
}


@pytest.mark.falls_back
@pytest.mark.parametrize("arguments", ARGUMENTS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_programs_do_what_numpy_does(program, arguments):
    compiled = lw.jit(program, strict=arguments != "overlapping")
    for size, run in [(4, program), (4, compiled), (300, compiled)]:
        original = np.arange(2 * size * size).reshape(2, size, size)
        ours, theirs = original.copy(), original.copy()
        wanted = program(*ARGUMENTS[arguments](theirs))
        results = run(*map(lw.asarray, ARGUMENTS[arguments](ours)))
        assert_same(ours, theirs)
        for got, want in zip(results, wanted, strict=True):
            assert_same(got, want)
        assert sharing([ours, *map(np.asarray, results)]) == sharing([theirs, *wanted])


@pytest.mark.falls_back
def test_overlap_among_many_written_arguments():
    @lw.jit
    def bump(written, read):
        for x in written:
            x += read

    rng, memory = np.random.default_rng(0), np.zeros(40)
    for step in (1, 3, -3):
        for _ in range(40):
            views = [memory[k::step][:2] for k in rng.choice(range(4, 36), 5, replace=False)]
            with counting() as grown:
                bump(*as_tensors((views[1:], views[0])))
            overlaps = any(np.shares_memory(a, b) for k, a in enumerate(views) for b in views[:k])
            assert grown["fallbacks"] == overlaps


@pytest.mark.falls_back
def test_overlap_is_checked_in_every_call():
    def add_twice(a, b):
        a += b > 1
        a += b > 1

    function, ours, theirs = lw.jit(add_twice), np.arange(8.0), np.arange(8.0)
    for other in lambda m: m[4:], lambda m: m[1:5], lambda m: m[:4].view(np.int64), lambda m: m[4:]:
        ours[:] = theirs[:] = [2, 1, 2, 0, 2, 1, 2, 0]
        with counting() as grown:
            function(*as_tensors((ours[:4], other(ours))))
        add_twice(theirs[:4], other(theirs))
        assert_same(ours, theirs)
        assert grown["fallbacks"] == np.shares_memory(ours[:4], other(ours))


def test_a_read_only_view_of_another_argument_stays_read_only():
    array = np.zeros(3)
    frozen = array.view()
    frozen.flags.writeable = False
    with pytest.raises(lw.WriteError):
        tensor_jit(lambda a, b: (b.add_(1), a.add_(1)))(array, frozen)
    assert not array.any()


@pytest.mark.falls_back
def test_a_captured_tensor_can_be_written():
    count = lw.zeros(2)
    step = lw.jit(lambda x: count.add_(x) * 1)
    with native():
        assert [step(lw.ones(2)).tolist() for _ in range(3)] == [[1, 1], [2, 2], [3, 3]]
    assert step(count[::-1]).tolist() == count.tolist() == [6, 6]


def test_a_captured_array_can_be_written():
    array = np.zeros(2)
    for function in (lambda x: lw.asarray(array).add_(x), lambda x: lw.add(x, array, out=array)):
        tensor_jit(function)(np.ones(2))
    assert tensor_jit(lambda x: x.add_(1) + array)(array).tolist() == [6, 6]
    assert array.tolist() == [3, 3]


def test_writes_through_windows_and_broadcasts_are_refused():
    array = np.zeros(5)
    for view in (lambda x: x.unfold(0, 2, 1), lambda x: x.expand(2, 5)):
        for run in (lambda f: f, tensor_jit):
            with pytest.raises(lw.WriteError, match="share"):
                run(lambda x, view=view: view(x).add_(1))(lw.asarray(array))
    assert not array.any()


@pytest.mark.falls_back
def test_a_change_of_shape_in_place_reaches_the_argument():
    x = lw.asarray(np.zeros((1, 3)))
    assert tensor_jit(lambda x: x.squeeze_(0).add_(1))(x) is x
    assert x.tolist() == [1, 1, 1]

    def reshapes_one(a, b):
        return a.unsqueeze_(0).ndim, b.ndim

    assert lw.jit(reshapes_one)(x, x) == (2, 2)
    assert x.shape == (1, 3)


@pytest.mark.parametrize("length", [4, 400_000])
def test_a_late_fault_leaves_every_argument_unchanged(length):
    @tensor_jit
    def function(a, b, index):
        a += 1
        b.index_fill_(0, index, 5)
        return a // b

    a, b = np.zeros(length, int), np.ones(length, int)
    with pytest.raises(lw.BoundsError, match=f"size {length}"):
        function(a, b, np.array([0, length]))
    b[-1] = 0
    with pytest.raises(lw.ZeroDivisorError):
        function(a, b, np.array([0, 1]))
    assert not a.any()
    assert b.sum() == length - 1
    function(a, b, np.array([0, -1]))
    assert (a.all(), b.sum()) == (True, length + 8)
