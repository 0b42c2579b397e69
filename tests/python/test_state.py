"""Whatever a function reads, a later call sees it as it is then."""

import collections
import dataclasses
import enum
import functools
import gc
import math
import threading
import types
import weakref

import numpy as np
import pytest

import lanewise as lw
from tests.support.agreement import outcome

X = np.array([1.0, 2.0, 3.0])
SURROUNDINGS = """
K, W, ITEMS, TABLE = 2.0, np.ones(3), [1.0, 2.0], {"k": 2.0, (0, 1): 3.0}
config = types.ModuleType("config"); config.k = 2.0
def helper(x, k=2.0, *, shift=0.0): return x * k + shift
def doubled(f): return functools.wraps(f)(lambda x: K * f(x))
decorated, partial = doubled(helper), functools.partial(helper, k=3.0)
inner = lw.jit(lambda x: x * K)
gradient = lw.grad(lambda x: (x * x * K).sum())
class Base:
    k = 2.0
    def __init__(self): self.w = np.ones(3)
    def __call__(self, x): return x * self.k
    def apply(self, x): return x * self.k
    @property
    def p(self): return K
    @classmethod
    def of_class(cls, x): return x * cls.k
    @staticmethod
    def alone(x): return x * K
    @lw.jit
    def jitted(self, x=1.0): return x * K
    @functools.cached_property
    def cached(self): return K
class Child(Base):
    def apply(self, x): return super().apply(x) + 1
class Dynamic:
    def __getattr__(self, name): return K
class Mode(enum.Enum):
    FAST = 1
    @property
    def k(self): return K
class Pair(collections.namedtuple("Pair", "a b")):
    def __add__(self, other): return self.a * other.a * K
    def __len__(self): return int(K)
@dataclasses.dataclass(frozen=True)
class Vector:
    v: object
    def __mul__(self, k): return Vector(self.v * k * K)
    __rmul__ = __mul__
    def __getitem__(self, k): return self.v[k] * K
obj, child, dynamic = Base(), Child(), Dynamic()
"""
COMPILED = {
    "x * K": "K = 3.0; K = 2; K = True; K = np.float32(2); K = W; del K",
    "x * W.sum()": "W[0] = 5; W = np.arange(2); W.shape = (2, 1)",
    "x * ITEMS[-1] + len(ITEMS)": "ITEMS[1] = 5.0; ITEMS.append(7.0); ITEMS.clear()",
    "x * sum(ITEMS)": "ITEMS[1] = 5.0; ITEMS.pop()",
    "x * TABLE.get('j', 1.0) * TABLE[0, 1]": "TABLE['j'] = 4.0; TABLE[0, 1] = 5.0",
    "(x, TABLE['k'])[0]": "del TABLE['k']",
    "(x, obj.w, K)[0]": "del K; del obj.w",
    "x * config.k": "config.k = 3.0; config = obj",
    "abs(-x)": "abs = np.square; del abs",
    "helper(x)": "helper.__defaults__ = (5.0,); helper.__kwdefaults__['shift'] = 1.0; helper = abs",
    "decorated(x)": "K = 3.0; helper.__code__ = (lambda x, k, *, shift: x - k).__code__",
    "partial(x)": "partial.keywords['k'] = 4.0",
    "inner(x)": "K = 3.0",
    "gradient(x)": "K = 3.0",
    "lw.grad(lambda y: (y * obj.k).sum())(x)": "obj.k = 3.0",
    "lw.cond(x.sum() > 0, lambda: x * K, lambda: x - 1)": "K = 3.0",
    "obj.apply(x)": "Base.k = 3.0; obj.k = 4.0; obj.apply = abs; obj = child",
    "obj(x)": "Base.__call__ = lambda self, x: -x; obj.__class__ = Child",
    "x * obj.p": "K = 3.0; Base.p = property(lambda self: 7.0); Base.p = 8.0",
    "obj.of_class(obj.alone(x))": "Base.k = K = 3.0",
    "obj.jitted(x) + Base().jitted(x)": "K = 3.0",
    "Base().apply(x) * Base().p": "Base.k = K = 3; Base.__init__ = lambda s: setattr(s, 'k', 9.0)",
    "child.apply(x) + Child().apply(x)": "Base.apply = lambda self, x: -x",
    "x * getattr(obj, 'gain', 1.0)": "obj.gain = 3.0; del obj.gain",
    "x * hasattr(Base(), 'gain')": "Base.gain = 1",
    "x * Mode.FAST.k * Mode.FAST.value": "K = 3.0",
    "(2.0 * Vector(x) * 3.0)[1:]": "K = 3.0",
}
FALLING_BACK = {
    "x * dynamic.k": "K = 3.0",
    "x * obj.cached": "K = 3.0; del obj.cached",
    "Pair._make([x, 1.0]) + Pair(x, 2.0)": "K = 3.0",
    "x * len(PAIR)": "K = 3.0",
    "x * next(ticket)": "pass; pass",
    "x * (1 if obj else 2)": "Base.__len__ = lambda self: 0",
}


@pytest.mark.parametrize("expression", COMPILED | FALLING_BACK)
def test_a_change_is_seen(expression):
    modules = collections, dataclasses, enum, functools, types
    scope = {"np": np, "lw": lw, "__name__": __name__} | {x.__name__: x for x in modules}
    exec(f"{SURROUNDINGS}PAIR = Pair(1, 2)", scope)
    plain = eval(f"lambda x: {expression}", scope)
    jitted = lw.jit(plain, strict=expression in COMPILED)
    for step, change in enumerate(["pass", *(COMPILED | FALLING_BACK)[expression].split("; ")]):
        exec(change, scope)
        want = outcome(plain, [X], [scope.update(ticket=iter([step]))])
        got = outcome(jitted, [X], [scope.update(ticket=iter([step]))])
        assert got == want, change


def test_a_patched_module_is_seen(monkeypatch):
    jitted = lw.jit(lambda x: np.sqrt(x * x) * math.e, strict=True)
    jitted(X)
    monkeypatch.setattr(math, "e", 2.0)
    assert jitted(X).tolist() == [2, 4, 6]
    monkeypatch.setattr(np, "sqrt", np.negative)
    assert jitted(X).tolist() == [-2, -8, -18]


def test_effects_happen_once_in_each_call():
    log, count = [], 0

    def noted(x, state):
        nonlocal count
        count += 1
        log.append(x.sum())
        state.total += x.max()
        return x * count

    jitted, state = lw.jit(noted), types.SimpleNamespace(total=0)
    assert [jitted(X, state)[0] for _ in range(3)] == [1, 2, 3]
    assert (log, state.total) == ([6, 6, 6], 9)


def test_updating_a_held_array_in_place_compiles():
    def descend(model, moments, layers, steps):
        for _ in range(steps):
            moments["w"] *= 0.5
            model.w -= moments["w"]
            layers[0] += model.w

    model, moments, layers = types.SimpleNamespace(w=X.copy()), {"w": X.copy()}, [X * 0]
    lw.jit(descend, strict=True)(model, moments, layers, 3)
    assert layers[0].tolist() == (X * 0.875).tolist()


def stops_in_the_middle(x, extra):
    y = x * 2
    repr(extra)
    return y + x


def loops(x, extra):
    for i in range(len(x)):
        x[i] += x[x > i].sum()


def differentiates(x, extra):
    return lw.grad(lambda y: (y * x).sum())(x)


def fails(x, extra):
    try:
        return x[x.astype(int) * 9]
    except IndexError:
        return None


@pytest.mark.parametrize("function", [stops_in_the_middle, loops, differentiates, fails])
def test_no_argument_is_kept(function):
    jitted, arguments = lw.jit(function), [X.copy(), threading.Event()]
    references = [*map(weakref.ref, arguments)]
    jitted(*arguments)
    arguments.clear()
    gc.collect()
    assert all(reference() is None for reference in references)


def test_threads_share_a_function():
    def shifted(x, k):
        y = x + k
        return sorted([k, 0], key=abs), y * 2

    jitted, start, results = lw.jit(shifted), threading.Barrier(4), {}

    def work(k):
        start.wait()
        results[k] = [jitted(X[: k % 2 + 2], k)[1][0] for _ in range(20)]

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {k: [2 + 2 * k] * 20 for k in range(4)}


def test_a_warm_call_tells_apart_floats_that_compare_alike_or_not_at_all():
    def function(a, x):
        return a / x

    a, compiled = np.ones(3), lw.jit(function, strict=True)
    with np.errstate(all="ignore"):
        for x in [0.0, -0.0, float("nan"), 2, 2.0, float("inf"), 5e-324] * 2:
            np.testing.assert_array_equal(compiled(a, x), function(a, x))
