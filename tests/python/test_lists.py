"""Lists, dicts and objects that a loop changes, and arrays that go round its variables."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import counting
from tests.support.agreement import assert_agrees

A = np.linspace(-1, 2, 5)
COMPILED, FALLING_BACK = [], []
compiled, falls_back = COMPILED.append, FALLING_BACK.append


@compiled
def history(a, n):
    totals, numbers = [7], []
    for i in range(n):
        a = a * 0.5 + i
        totals.append(a.sum())
        numbers.append(i * 2)
    return totals, numbers, np.array(totals), np.mean(numbers)


@compiled
def path_ends_in_the_state(a, n):
    path = [a]
    for _ in range(n):
        a = np.cos(a)
        path.append(a)
    a += 1
    return path, a, np.stack(path)


@compiled
def copies_of_what_is_written(a, n):
    frames = []
    for _ in range(n):
        a *= 0.99
        frames.append(a.copy())
    return np.array(frames)


@compiled
def comprehension(a, n):
    return np.asarray([np.abs(a - k).max() for k in range(n)], np.float32)


@compiled
def short_list_that_is_looked_into(a, n):
    parts = [np.cos(a * k) + np.sin(a * k) for k in range(30)]
    return parts[3] + sum(parts)


@falls_back
def the_same_array_each_time(a, n):
    frames = []
    for _ in range(n):
        a *= 0.99
        frames.append(a)
    return frames


@falls_back
def written_a_round_later(a, n):
    frames, before = [], a
    for _ in range(n):
        before *= 0.5
        before, a = a, a + 1
        frames.append(a)
    return np.array(frames)


@compiled
def only_some_rounds(a, n):
    kept = []
    for i in range(n):
        if a[i % 5] > 0:
            kept.append(a[i % 5])
    return kept


@compiled
def some_rounds_while_a_number_changes_type(a, n):
    kept, level = [], 0
    for i in range(n):
        level = level / 2 + a[i % 5]
        if level > 1:
            kept.append((i, level))
    return kept, level


@compiled
def some_of_a_few_rounds(a, n):
    return [i for i in range(3) if a[i] * n > -2]


@compiled
def none_in_a_short_call(a, n):
    found = [i for i in range(n) for j in range(i) if i * j > 50 and (i + j) % 3]
    return np.array(found), len(found)


@compiled
def until_it_settles(a, n):
    changes, path, t = [], [a], 0.0
    while t < n:
        t += 1.5
        a = a * 0.9
        path.append(a)
        changes.append(np.abs(a).max())
        if a[0] > -1e-2:
            break
    a += 1
    return path, changes, a


@compiled
def snapshots(a, n):
    frames = []
    for i in range(n):
        a *= 0.99
        if i % 7 == 0:
            frames.append(a.copy())
    return frames, np.array(frames)


@compiled
def pairs(a, n):
    tuples, lists = [], []
    for i in range(n):
        tuples.append((i, a[i % 5]))
        lists.append([i > 3, i * 0.5])
    return tuples, lists, np.array(tuples), np.array(lists)


@falls_back
def kept_on_one_way(a, n):
    frames = []
    for _ in range(n):
        a += 1
        b = a * 2
        frames.append(b)
        a = a + 1 if a[0] > 40 else b
    return frames


@falls_back
def the_same_list_each_time(a, n):
    rows = []
    for i in range(n):
        row = [i, 2]
        rows.append(row)
        row[1] = 5
    return rows


@compiled
def items_of_a_dict(a, n):
    state, other = {"w": a, "m": np.zeros_like(a), "steps": 0}, [1.0, a + 1]
    for _ in range(n):
        state["m"] = 0.5 * state["m"] + state["w"]
        state["w"] -= 0.1 * state["m"]
        state["last"] = state["w"].sum()
        if state["last"] > 0:
            state["steps"] += 1
        else:
            other[-1] = other[1] * other[0]
            other[0] = -other[0]
    return state, other


class Average:
    def __init__(self, first):
        self.total, self.count = first * 1, 1

    def add(self, x):
        self.total, self.count = self.total + x, self.count + 1


@compiled
def fields_of_its_own_object(a, n):
    average = Average(a)
    for i in range(n):
        average.add(a * i)
    return average.total / average.count


@falls_back
def written_on_one_way_and_replaced_on_the_other(a, n):
    box = [a]
    for i in range(n):
        if a[i % 5] > 0:
            box[0] += 1
        else:
            box[0] = box[0] * 0.5
    return box


@falls_back
def read_while_it_grows(a, n):
    steps = [a[0]]
    alias = steps
    for _ in range(n):
        steps.append(alias[-1] + len(alias))
    return steps


@falls_back
def used_as_a_list(a, n):
    totals = [a.sum() * k for k in range(n)]
    facts = totals is None, isinstance(totals, list), type(totals), not totals, len(totals)
    totals.append(None)
    return facts, totals


@falls_back
def among_others(a, n):
    first, second = [a[0] + k for k in range(n)], [a[1] * k for k in range(n)]
    return np.array([first, second]), a[0] * np.cumsum(first), first == second, f"{second}"


@compiled
def two_buffers_of_the_callers(a, n):
    old, new = a[:2], a[2:4]
    for i in range(n):
        new[:] = 0.5 * old[::-1] + i
        old, new = new, old
    return old, i


@compiled
def three_buffers_of_which_one_is_the_callers(a, n):
    before, after = a.copy(), np.zeros_like(a)
    for _ in range(n):
        after[1:] = 0.5 * (a[:-1] + before[1:])
        before, a, after = a, after, before
    return a


@falls_back
def three_buffers_of_which_a_list_holds_one(a, n):
    u, v, w = a + 1, a + 2, a + 3
    box = [u]
    for i in range(n):
        w[:] = i
        u, v, w = v, w, u
    return box


@falls_back
def three_buffers_that_rotate_in_some_rounds(a, n):
    u, v, w = a * 2, a, a + 3
    for i in range(n):
        if i % 2:
            continue
        w[:] = i
        u, v, w = v, w, u
    return u[0]


@pytest.mark.parametrize("function", COMPILED + FALLING_BACK)
def test_it_agrees_with_python(function):
    assert_agrees(function, (A, 100), (A, 71), (A, 72), (A, 2), (A, 1), strict=function in COMPILED)


def test_a_history_of_any_length_takes_one_program():
    jitted = lw.jit(lambda a, n: np.array([a * k for k in range(n)]), strict=True)
    jitted(A.copy(), 100)
    with counting() as grown:
        assert jitted(A.copy(), 5000).shape == (5000, 5)
    assert not grown["compiles"]


def test_a_list_that_outgrows_its_room_needs_no_new_program():
    jitted = lw.jit(lambda a: [x for x in a if x > 0], strict=True)
    jitted(A)
    a = np.random.default_rng(0).normal(size=100_000)
    with counting() as grown:
        assert jitted(a) == [*a[a > 0]]
    assert not grown["compiles"]
