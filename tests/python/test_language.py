"""Python's statements and built-in functions keep their meaning."""

import collections
import contextlib
import dataclasses
import enum
import functools
import itertools
import math
import operator
import types
import warnings
import weakref

import numpy as np
import pytest

import lanewise as lw
from tests.support.agreement import assert_agrees

A, B = np.array([3.0, -1.0, 4.0, 1.0, -5.0, 9.0]), np.array([-2.0, -7.0, -1.0, -8.0, -2.0, -8.0])
COMPILED, FALLING_BACK = [], []
compiled, falls_back = COMPILED.append, FALLING_BACK.append
Point = collections.namedtuple("Point", "x y")
Level = enum.IntEnum("Level", "LOW HIGH")


@compiled
def for_else(a):
    for i in range(len(a)):
        if a[i] > 3:
            break
    else:
        return -1, i
    return a[i], i


@compiled
def while_else(a):
    i = 0
    while (i := i + 1) < len(a):
        if a[i] > 3:
            break
    else:
        i = -1
    return i


@compiled
def endless_while(a):
    i = 0
    while True:
        if a[i] < -4:
            return i
        i += 1


@compiled
def previous_is_unbound_at_first(a):
    total = 0.0
    for i, x in enumerate(a):
        if i:
            total += x - previous  # noqa: F821
        previous = x  # noqa: F841
    return total


@compiled
def spreads(a):
    def inner(x, /, *rest, k=1, **more):
        return x * k + rest[0] + more["j"], rest[1:], more

    first, *middle, last = a[0], a[1], a[2], a[3]
    return inner(a, *middle, **{"k": last, "j": first})


@compiled
def comprehensions(a):
    scaled = {k: a * k for k in (1, 2)}
    return [x + k for k, x in scaled.items() if k > 1], {k % 2 for k in range(4)}


@compiled
def folds_generators(a):
    n = len(a)
    return (
        sum(a[i] * a[n - 1 - i] for i in range(n)),
        sum((x for x in a if x > 0), 0.5),
        max(abs(x - y) for x, y in itertools.pairwise(a)),
        min(a[i] + a[j] for i in range(n) for j in range(n)),
        any(x > 8 for x in a),
        all(x < 0 for x in a),
    )


@compiled
def folds_arrays(a):
    return sum(a), max(a), min(a), any(a > 8), all(a), sum(range(len(a))), 4.0 in a


@compiled
def own_generator(a):
    def pairs(x):
        yield x[0], x[1]
        yield x[2], x[3]

    return [p * q for p, q in pairs(a)]


@compiled
def product_of_ranges(a):
    out = np.zeros((len(a), len(a) - 1))
    for i, j in itertools.product(range(len(a)), range(1, len(a))):
        out[i, j - 1] = a[i] - a[j]
    for i, j in np.ndindex(out.shape):
        out[i, j] += i * j
    return out


@compiled
def strict_zip(a):
    total = 0
    for x, y in zip(a, a[::-1], strict=True):
        total += x * y
    return total


@compiled
def looks_up_a_tuple(a):
    steps, total = (2, -1, 5), 0
    for i in range(len(a)):
        total += steps[i % 3] * [0.5, 2.0][int(a[i] > 0)]
    return total


@compiled
def recursion(a):
    def total(x):
        return x[0] if len(x) == 1 else total(x[: len(x) // 2]) + total(x[len(x) // 2 :])

    return total(a)


@compiled
def nonlocal_counter(a):
    count = 0

    def tick():
        nonlocal count
        count += 1
        return count

    return a * tick() + tick(), count


@compiled
def records(a):
    point = Point(a + 1, a.max())
    x, y = point
    return point._replace(x=x * y), functools.reduce(operator.add, [a, x])


@compiled
def quiet(a):
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(a) / 0


@compiled
def untriggered_handlers(a):
    try:
        assert a.min() < 0, "all are positive"
        if not np.isfinite(a).all():
            raise ValueError(f"{a} is not finite")
        a += 1
    except ValueError:
        return None
    finally:
        a *= 2
    return a


@compiled
def mathematics(a):
    x, k = abs(float(a[0])), abs(int(a[1]))
    return math.log(x, 2), k**10, x**k, divmod(-x, k), True + (x > 2), -k // 2


@compiled
def keys(a):
    return max((a[0], a[1], a[2]), key=abs), min([], default=a[0]), max(a[0], a[1], key=None)


@compiled
def may_find_nothing(a):
    best, place = 0.0, None
    for i, x in enumerate(a):
        if x > best:
            best, place = x, i
    if place is None:
        return None
    return a[place] + isinstance(place, int) + sum(a[i] for i in range(place))


@compiled
def ways_that_cannot_join(a):
    if a.sum() < 0:
        return a
    return ("long", a[a > 0]) if a[0] > 0 else np.zeros(2)


@compiled
def a_loop_that_may_not_run(a):
    while a.max() > 1:
        a = a / 2
    return a


@compiled
def an_enum_is_no_weak_number(a):
    return a.astype(np.int8) * Level.HIGH, a[Level.HIGH], np.ones(Level.HIGH)


@compiled
def compares_objects(a):
    return a + (COMPILED is FALLING_BACK) + (len is len) + (a is A)


@falls_back
def uses_none_as_a_number(a):
    found = 1 if a[0] > 0 else None
    return a + found


@falls_back
def an_iterator_holds_an_array(a):
    b = a * 1
    sums = map(np.sum, [b])
    c = b if a[0] > 0 else a * 2
    c += 1
    return list(sums)


@falls_back
def warns_from_its_own_line(a):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.warn("here", stacklevel=1)
    return caught[0].filename, caught[0].lineno


@falls_back
def a_deleted_array_is_freed(a):
    b = a + 1
    reference = weakref.ref(b)
    del b
    return reference() is None


@falls_back
def matches(a):
    match a.ndim, Point(a[0], 1):
        case 1, Point(x=x, y=1) if x > 0:
            return a * x
        case _:
            return -a


@falls_back
def reads_its_locals(a):
    b, c = a + 1, 2
    return sorted(locals()), eval("b * c")


@falls_back
def iterators_are_used_up(a):
    results = []
    for iterator in reversed(a), zip(a, a, strict=False), enumerate(a), (x for x in a), iter(a):
        for _ in iterator:
            break
        results += [len(list(iterator)), len(list(iterator))]
    return results


@falls_back
def a_reversed_range_is_used_up(a):
    backwards = reversed(range(3))
    return [*backwards], [*backwards]


@falls_back
def a_list_changes_under_its_loop(a):
    items, seen = [1, 2, 3], []
    for item in reversed(items):
        items[0] = 7
        seen.append(item)
    return seen


@falls_back
def holds_itself(a):
    items = [a + 1]
    items.append(items)
    return items[1] is items, items[0]


@falls_back
def closure_sees_a_later_value(a):
    b = a + 1
    get = functools.cache(lambda: b)
    b = a + 2
    return get()


@falls_back
def suppressed(a):
    with contextlib.suppress(IndexError):
        a[0] = 7
        a[int(a[0])] = 1
        a[1] = 7
    return a


@falls_back
def writes_before_an_error(a):
    for i in range(len(a) + 1):
        a[i] = i


@falls_back
def an_unused_index_fails(a):
    a[a.astype(int)]
    return a


@falls_back
def stop_iteration(a):
    return [a + next(iter(()))]


@falls_back
def raises_for_floats(a):
    with np.errstate(invalid="raise"):
        return np.sqrt(a + 5)


@falls_back
def views_outlive_a_region(a):
    b = a + 1
    head, same, spread = b[:2], b, np.broadcast_to(b, (2, 6))
    np.random.default_rng(0).shuffle(head)
    head += 1
    return b, head, same, spread


@falls_back
def appends_in_a_loop(a):
    kept = []
    for x in a:
        if x > 0:
            kept.append(x)
    return np.array(kept)


@pytest.mark.parametrize("function", COMPILED + FALLING_BACK, ids=lambda x: x.__name__)
def test_a_function_agrees(function):
    assert_agrees(function, [A], [B], [A[::-1]], strict=function in COMPILED)


class Scaler:
    def scaled(self, x):
        return x * 2


class Shifter(Scaler):
    def scaled(self, x):
        for _ in map(print, []):
            pass
        match x:
            case [_]:
                return None
        return super().scaled(x) + 1


def test_super_works_in_the_rest_of_a_frame():
    assert_agrees(Shifter().scaled, [A])


NUMBERS = [0, -1, 7, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), 2**70, True]
NUMBERS += [0.0, -0.0, -2.5, 1e308, math.inf, math.nan]
OPERATIONS = "a + b; a * b; a / b; a // b; a % b; a < b; a == b; a ** (b % 3); max(a, b); -a & 5"
OPERATIONS += "; a << (b % 70); round(a); int(a); math.sqrt(a); a ** 0.5; math.copysign(1, a * b)"


@pytest.mark.parametrize("operation", OPERATIONS.split("; "))
@pytest.mark.parametrize("operands", ["p, q", "x.item(), y.item()"])
def test_python_numbers_keep_their_meaning(operation, operands):
    scope = {"math": math}
    exec(f"def function(p, q, x, y):\n a, b = {operands}\n return {operation}", scope)
    pairs = zip(NUMBERS * 2, NUMBERS[1:] + NUMBERS[::-1], strict=False)
    calls = [(p, q, np.array(p), np.array(q)) for p, q in pairs]
    assert_agrees(scope["function"], *calls, strict=False)


def test_an_int_outgrows_a_word():
    def factorial(n):
        product = 1
        for k in range(2, n):
            product *= k
        return product

    assert_agrees(factorial, [10], [30], [11])


class Tagged(np.ndarray):
    def sum(self, *args, **kwargs):
        return "its own"


@dataclasses.dataclass
class Node:
    links: list
    unset: int = dataclasses.field(init=False)


def read_only(array):
    array.flags.writeable = False
    return array


ARGUMENTS = {
    "subclass": lambda: A.copy().view(Tagged),
    "masked": lambda: np.ma.masked_less(A, 0, copy=True),
    "big-endian": lambda: A.astype(">f8"),
    "unaligned": lambda: np.frombuffer(bytearray(b"\0" + A.tobytes()), offset=1),
    "read-only": lambda: read_only(A.copy()),
    "broadcast": lambda: np.broadcast_to(A.copy(), (2, 6)),
    "complex": lambda: A * 1j,
    "objects": lambda: A.astype(object),
    "durations": lambda: A.astype("m8[s]"),
    "empty": lambda: A[:0].copy(),
    "0-d": lambda: np.array(2.0),
    "scalar": lambda: np.float32(2),
    "list": A.tolist,
}


def doubles_in_place(a):
    a *= 2
    return a, a[...], np.sum(a)


@pytest.mark.parametrize("kind", ARGUMENTS)
@pytest.mark.parametrize("function", [lambda a: (a + a, a[::-1], a.sum()), doubles_in_place])
def test_any_array_keeps_its_meaning(function, kind):
    assert_agrees(function, [A], lambda: [ARGUMENTS[kind]()], [A])


@pytest.mark.parametrize("library", ["xarray", "pandas", "astropy.units"])
def test_another_librarys_array_keeps_its_meaning(library):
    module = pytest.importorskip(library)
    make = getattr(module, "DataArray", None) or getattr(module, "Series", None)
    data = make(A) if make else A * module.m

    def function(a, b):
        return np.abs(a * np.exp(b)) / a.std()

    got, want = lw.jit(function)(data, B), function(data, B)
    assert type(got) is type(want)
    np.testing.assert_allclose(np.asarray(got), np.asarray(want), rtol=1e-12)


def test_any_object_is_an_argument():
    nodes = [Node([]) for _ in range(9)]
    for node in nodes:
        node.links += nodes
    assert lw.jit(lambda node, a: a * len(node.links))(nodes[0], A).tolist() == (A * 9).tolist()


@pytest.mark.parametrize("second", [lambda a: a, lambda a: a[:], lambda a: a[::-1]])
def test_arguments_may_overlap(second):
    def function(a, b):
        a += 1
        b[0] = a[-1] * 2
        return a is b, b, a + b

    assert_agrees(function, [A, B], lambda: [a := A.copy(), second(a)], [A, B])


def test_containers_change_as_they_would():
    def function(items, table, record):
        items[0], items[1] = items[1], items[0] + 1
        table["new"] = table.pop("old")[1:]
        record.x = items
        return items

    assert_agrees(function, *[[[A, B], {"old": A}, types.SimpleNamespace()]] * 2)


def test_containers_of_pytorchs_tensors_change_as_they_would():
    torch = pytest.importorskip("torch")

    def step(state, log, same):
        state["w"] = state["w"] * 2
        log.append(state["kept"] is same)
        del state["old"]

    kept = torch.ones(2)
    state, log = {"old": 1, "w": torch.ones(2), "kept": kept}, [kept]
    lw.jit(step)(state, log, same=kept)
    assert [*state] == ["w", "kept"] and state["w"].tolist() == [2, 2]
    assert state["kept"] is log[0] is kept and log[1]


def test_results_are_fresh_in_each_call():
    jitted = lw.jit(lambda: (np.array([1.0, 2.0]), np.hanning(3), [0]), strict=True)
    for part in jitted():
        part[0] = 9
    assert [part[0] for part in jitted()] == [1, 0, 0]


def test_a_generator_function_stays_lazy():
    def halves(a):
        yield a / 2
        yield a / 2

    a = A.copy()
    items = lw.jit(halves)(a)
    first = next(items)
    a *= 2
    assert (first[0], next(items)[0]) == (1.5, 3)


def test_a_function_needs_no_source():
    scope = {"np": np}
    exec("def f(a):\n for i in range(1, len(a)): a[i] += a[i - 1]\n return np.abs(a)", scope)
    assert_agrees(scope["f"], [A], strict=True)
    assert_agrees(eval("lambda a: a.std()"), [A], strict=True)


def test_a_notebook_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell()
    cells = [
        "import lanewise as lw, numpy as np\nk = 2",
        "@lw.jit(strict=True)\ndef f(a):\n while a.sum() < 9: a = a * k\n return a\nf(np.ones(2))",
        "k = 3\nf(np.ones(2)).tolist()",
    ]
    results = [shell.run_cell(cell).result for cell in cells]
    shell.cleanup()
    assert results[-1] == [9, 9]


def test_errstate_as_a_decorator():
    def ratio(a):
        return a / (a - a)

    assert_agrees(np.errstate(all="ignore")(ratio), (np.arange(3.0),), strict=True)
    assert_agrees(np.errstate(divide="raise")(ratio), (np.arange(3.0),))


def test_numpy_functions_that_call_the_users():
    def function(a):
        spread = np.apply_along_axis(lambda row, by: row.max() - by * row.min(), 0, a, by=2)
        pairs = np.apply_along_axis(lambda row: row[:2, None] * row, -2, a)
        return spread, pairs, np.fromfunction(lambda i, j: i - 2 * j, a.shape[1:], dtype=int)

    assert_agrees(function, (np.arange(60.0).reshape(3, 4, 5) % 7,), strict=True)
