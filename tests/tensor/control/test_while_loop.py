"""`while_loop`, against Python's `while`."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import assert_same, counting, readings, tensor_jit
from tests.support.control import both_ways, native


def count_to(end, step, *carried):
    """`for i in range(end): carried = step(i, *carried)`"""

    def body(i, *rest):
        return i + 1, *(step(i, *rest) or ())

    return lw.while_loop(lambda i, *_: i < end, body, (0, *carried))[1:]


@both_ways
def test_the_data_decides_the_number_of_rounds(way):
    @way
    def collatz(start):
        def step(n, rounds):
            return lw.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), rounds + 1

        return lw.while_loop(lambda n, _: n != 1, step, (start, 0))[1]

    with native():
        found = [collatz(lw.asarray(n)) for n in (1, 6, 27)] + [collatz(97)]
    assert found == [0, 8, 111, 118] and {type(n) for n in found} == {int}


@both_ways
def test_numbers_keep_pythons_arithmetic(way):
    def step(i, t, x, is_odd):
        before = i
        i += 1
        return i, t + before / 3, x * t + i, is_odd ^ True

    def run(loop, x):
        return loop(lambda i, t, *_: (i < 5) & (t < 100), step, (0, 0.1, x, False))

    def in_python(cond_fn, body_fn, carried):
        while cond_fn(*carried):
            carried = body_fn(*carried)
        return carried

    x = lw.asarray(1.5)
    with native():
        got, want = way(lambda x: run(lw.while_loop, x))(x), run(in_python, x)
    assert got[:2] == want[:2] and got[3] is want[3] is True
    assert_same(got[2], want[2])


@both_ways
def test_a_number_may_become_a_tensor_and_a_dim_may_get_a_name(way):
    x = lw.arange(6.0).view(3, 2).rename("time", "place")
    with native():
        sums = way(lambda x: count_to(3, lambda i, a, b: (a + x[i], b + x[i]), 0, lw.zeros(2)))(x)
    assert [(each.names, each.tolist()) for each in sums] == [(("place",), [6, 9])] * 2


@both_ways
def test_carries_nest_and_arrays_are_tensors(way):
    def step(state, label):
        return {"b": [state["b"][0] * 2], "a": state["a"].flip(0), "w": state["w"]}, label

    w = lw.ones(2)
    run = way(lambda state: lw.while_loop(lambda s, _: s["b"][0].sum() < 9, step, [state, "same"]))
    with native():
        state, label = run({"a": np.arange(3)[::-1], "b": [np.ones(2)], "w": w})
    assert (state["a"].tolist(), state["b"][0].tolist(), label) == ([0, 1, 2], [8, 8], "same")
    assert state["w"] is w


@both_ways
def test_no_rounds(way):
    run = way(lambda x, n: count_to(n, lambda i, x: (x * 2,), x)[0])
    with native():
        assert run(lw.ones(2), 0).tolist() == [1, 1]
        assert lw.while_loop(lambda x: False, lambda x: (x + 1,), (lw.ones(1),))[0].item() == 1


def test_one_program_serves_any_number_of_rounds():
    run = lw.jit(lambda x, n: count_to(n, lambda i, x: (x + i,), x)[0])
    with readings() as read:
        for length, n in [(6, 3), (5, 0), (30, 1000)]:
            assert run(lw.zeros(length), n).tolist() == [n * (n - 1) / 2] * length
    assert read.call_count == 1


@both_ways
def test_nested_loops_fill_a_table_in_place(way):
    @way
    def fill(table):
        def row(i):
            def cell(j):
                table[i + 1, j + 1] = table[i, j + 1] + table[i + 1][j]

            count_to(i + 1, cell)

        count_to(table.shape[0] - 1, row)

    got, want = np.ones((5, 10))[:, ::-2], np.ones((5, 5))
    for i in range(4):
        for j in range(i + 1):
            want[i + 1, j + 1] = want[i, j + 1] + want[i + 1][j]
    with native():
        fill(lw.asarray(got))
    assert_same(got, want)


@both_ways
def test_a_carried_int_bounds_slices(way):
    @way
    def solve(lower, b):
        def step(i, x):
            x[i] = (b[i] - (lower[i, :i] * x[:i]).sum()) / lower[i, i]
            return (x,)

        return count_to(b.shape[0], step, lw.zeros_like(b))[0]

    rng = np.random.default_rng(0)
    for n in (2, 7):
        lower, b = np.tril(rng.random((n, n))) + np.eye(n), rng.random(n)
        with native():
            got = solve(lw.asarray(lower), lw.asarray(b))
        np.testing.assert_allclose(got, np.linalg.solve(lower, b), rtol=1e-12)


@both_ways
def test_an_empty_slice_of_a_dim_of_size_1_is_not_written(way):
    def run(x):
        def step(i):
            x[:, 1:2][:, i:] += 1

        count_to(3, step)

    x = lw.zeros(2, 3)
    with native():
        way(run)(x)
    assert x.tolist() == [[0, 1, 0]] * 2


@both_ways
def test_windows_of_one_length(way):
    run = way(lambda x: count_to(4, lambda i, s: (s + x[2 * i : 2 * i + 3],), lw.zeros(3))[0])
    with native():
        assert run(lw.arange(9.0)).tolist() == [12, 16, 20]


@both_ways
def test_a_failure_leaves_what_python_would(way):
    @way
    def run(out, seen, divisors):
        seen[0] = 1

        def step(i, out):
            seen[1] += 1
            out[i] = 12 // divisors[i]
            seen[2] += 1
            return (out,)

        count_to(4, step, out)
        seen[3] = 1

    out, seen = lw.zeros(4, dtype=lw.int64), lw.zeros(4)
    with pytest.raises(ZeroDivisionError), native():
        run(out, seen, lw.asarray([1, 2, 0, 4]))
    assert (out.tolist(), seen.tolist()) == ([12, 6, 0, 0], [1, 3, 2, 0])


@both_ways
def test_a_failure_does_so_beside_a_late_guard_too(way):
    def run(out, a, b):
        def step(i):
            out[i] = (a[: i + 1] // b[: i + 1]).sum()

        count_to(3, step)

    out = lw.zeros(3, dtype=lw.int64)
    with pytest.raises(ZeroDivisionError):
        way(run)(out, lw.asarray([4, 4, 4]), lw.asarray([1, 2, 0]))
    assert out.tolist() == [4, 6, 0]


def swap(i, a, b):
    b[1:-1] = a[:-2] + a[2:]
    return b, a


def test_two_buffers_of_the_functions_own_take_turns_natively():
    want = np.arange(6.0), np.zeros(6)
    for i in range(5):
        want = swap(i, *want)
    with native():
        got = tensor_jit(lambda x: count_to(5, swap, x.clone(), lw.zeros_like(x)))(np.arange(6.0))
    assert_same(got[0], want[0]), assert_same(got[1], want[1])


def reads_a_spent_buffer(loop, a, b):
    own = a * 1
    loop(3, swap, own, b * 1)
    b[...] = own


def carries_a_view_of_what_it_writes(loop, a, b):
    def step(i, first):
        a[...] += 1
        b[i] = first.sum()
        return (a[i : i + 2],)

    loop(3, step, a[:2])


def writes_and_replaces(loop, a, b):
    def step(i, x):
        x += 1
        return (x * 2,)

    b[...] = loop(3, step, a)[0]


@pytest.mark.falls_back
@both_ways
@pytest.mark.parametrize(
    "program",
    [
        lambda loop, a, b: loop(3, swap, a, b),
        reads_a_spent_buffer,
        carries_a_view_of_what_it_writes,
        writes_and_replaces,
    ],
)
def test_carries_that_share_written_memory_keep_pythons_meaning(way, program):
    def in_python(end, step, *carried):
        for i in range(end):
            carried = step(i, *carried)
        return carried

    got, want = ([np.arange(6.0), np.ones(6)] for _ in range(2))
    program(in_python, *want)
    with counting() as grown:
        way(lambda a, b: program(count_to, a, b) and None)(*map(lw.asarray, got))
    assert_same(got, want)
    assert grown["fallbacks"]


@pytest.mark.falls_back
@both_ways
def test_sizes_that_differ_between_rounds(way):
    @way
    def clip(x):
        def step(kept, _):
            return kept[kept < kept.mean() + 5], kept.shape[0]

        return lw.while_loop(lambda kept, n: kept.shape[0] != n, step, (x, -1))[0]

    assert clip(lw.asarray([1.0, 2, 3, 20, 100])).tolist() == [1, 2, 3]


@both_ways
def test_a_mask_in_each_round(way):
    run = way(lambda x: count_to(4, lambda i, s: (s + x[x > i].sum(),), 0.0)[0])
    with native():
        assert run(lw.asarray([1.0, 2, 3])).item() == 6 + 5 + 3


@both_ways
def test_random_numbers_are_drawn_in_each_round(way):
    def draws(loop):
        generator = lw.Generator(1)
        return loop(generator), lw.rand(2, generator=generator)

    def compiled(g):
        return count_to(3, lambda i, s: (s * 2 + lw.rand(2, generator=g),), lw.zeros(2))[0]

    def in_python(g):
        a, b, c = (lw.rand(2, generator=g) for _ in range(3))
        return (a * 2 + b) * 2 + c

    with native():
        assert_same(draws(way(compiled)), draws(in_python))


def test_python_may_need_the_data():
    def run(x):
        return lw.while_loop(lambda x: x > 1 and x < 99, lambda x: (x / 2,), (x,))[0]

    with counting() as grown:
        assert run(lw.asarray(5.0)).item() == 0.625
    assert grown["fallbacks"] == 1
    assert lw.jit(run)(lw.asarray(5.0)).item() == 0.625


def test_python_never_sees_old_data_of_what_the_loop_writes():
    total = lw.ones(())

    def step(i):
        total.add_(total.item())

    lw.jit(lambda: count_to(3, step))()
    assert total.item() == 8


@both_ways
@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda x: (x.double(),), lw.DTypeError, r"carry 0 is float32\[a=3\], and becomes float64"),
        (lambda x: (x[1:],), lw.ShapeError, r"becomes float32\[a=2\]"),
        (lambda x: (x.rename("b"),), lw.NamingError, r"becomes float32\[b=3\]"),
        (lambda x: (x, x), lw.DTypeError, "a tuple of 1, and becomes a tuple of 2"),
        (lambda x: (None,), lw.DTypeError, "only tensors and numbers can change"),
        (lambda x: x, lw.DTypeError, "the result of body_fn must be a tuple"),
    ],
)
def test_a_carry_keeps_its_type(way, body, error, message):
    with pytest.raises(error, match=message):
        way(lambda x: lw.while_loop(lambda x: x.sum() < 0, body, (x,)))(lw.ones(3, names=("a",)))
