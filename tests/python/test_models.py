"""The Python that models of tensors are written in compiles, also inside a gradient."""

import abc
import dataclasses
import enum
import functools
import itertools
import typing

import numpy as np
import pytest

import lanewise as lw
from lanewise.tracing import tree
from tests.support import readings


@dataclasses.dataclass(frozen=True)
class Pair:
    first: object
    second: object = 2.0

    def __add__(self, other):
        if not isinstance(other, Pair | tuple):
            return NotImplemented
        return Pair(self.first + other[0], self.second + other[1])

    def __rmul__(self, factor):
        return Pair(factor * self.first, factor * self.second)

    def __getitem__(self, position):
        return (self.first, self.second)[position]

    def __len__(self):
        return 2

    def __iter__(self):
        return iter([self.first, self.second])


class Layer(abc.ABC):
    def __init__(self):
        super().__init__()
        self.shift = 1

    def forward(self, x):
        return x + self.shift

    @abc.abstractmethod
    def name(self): ...


class Scaled(Layer):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, x):
        return super().forward(x) * (lambda: self.scale)()

    def name(self): ...


class State(typing.NamedTuple):
    level: object
    step: object = 1

    def advanced(self):
        return self._replace(level=self.level + self.step)


Mode = enum.Enum("Mode", "TRAIN TEST")
WEIGHTS = {"b": lw.asarray([1.0, 2]), "a": lw.asarray([3.0, 5])}
PAIR, LAYER, FROZEN, RATES = Pair(WEIGHTS["a"]), Scaled(3), {"a"}, {Mode.TRAIN: 0.5}


def accumulated(x):
    total = PAIR
    total += Pair(x)
    return total


IDIOMS = {
    "iter": lambda x: x * next(iter(WEIGHTS.values())) + next(iter(()), 4),
    "filter": lambda x: [x * k for k in filter(None, [0, 2, 3])],
    "chain": lambda x: [*itertools.islice(itertools.chain([x], WEIGHTS.values()), 1, None)],
    "accumulate": lambda x: [*itertools.accumulate([x, x, x], lw.mul)],
    "partial": lambda x: [*map(functools.partial(lw.add, x, alpha=2), WEIGHTS.values())],
    "sorted": lambda x: [x * w for _, w in sorted(WEIGHTS.items())],
    "sorted by key": lambda x: sorted([x[:1], x, x[:0]], key=len, reverse=True),
    "containers": lambda x: (WEIGHTS | {"a": x}, "a" in FROZEN, x * RATES[Mode.TRAIN]),
    "operators": lambda x: 2 * (PAIR + Pair(x)),
    "in place": accumulated,
    "sequence": lambda x: x * sum(PAIR) * len(PAIR),
    "super": lambda x: LAYER.forward(x) + Scaled(x).forward(x),
    "vars": lambda x: x * vars(LAYER)["scale"],
    "replace": lambda x: dataclasses.replace(PAIR, second=x + 1),
    "fields": lambda x: [x * getattr(PAIR, field.name) for field in dataclasses.fields(PAIR)],
    "named tuple": lambda x: State(x).advanced()._asdict(),
    "generator": lambda x: x * lw.rand(2, generator=lw.Generator(5)),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_it_compiles(name):
    compiled = lw.jit(IDIOMS[name], strict=True)
    for x in lw.asarray([1.0, 4]), lw.asarray([-2.0, 8]):
        got, want = (tree.map_leaves(repr, function(x)) for function in (compiled, IDIOMS[name]))
        assert type(got) is type(want) and got == want


def test_it_compiles_inside_a_gradient():
    gradient = lw.grad(lambda w: IDIOMS["super"](IDIOMS["operators"](w)[0]).sum())
    x = lw.asarray([1.0, 4])
    assert lw.jit(gradient, strict=True)(x).tolist() == gradient(x).tolist()


def test_a_change_to_a_base_class_or_a_set_is_seen(monkeypatch):
    frozen = set()
    compiled = lw.jit(lambda x: LAYER.forward(x) * ("a" in frozen), strict=True)
    assert compiled(np.ones(1)).tolist() == [0]
    frozen.add("a")
    assert compiled(np.ones(1)).tolist() == [6]
    monkeypatch.setattr(Layer, "forward", lambda self, x: -x)
    assert compiled(np.ones(1)).tolist() == [-3]


def test_an_operator_that_is_not_implemented_raises():
    with pytest.raises(TypeError, match="unsupported operand"):
        lw.jit(lambda: PAIR + 1)()


def test_another_generator_reuses_the_program():
    draw = lw.jit(lambda generator: lw.rand(2, generator=generator), strict=True)
    with readings() as read:
        for seed in range(3):
            want = lw.rand(2, generator=lw.Generator(seed))
            assert draw(lw.Generator(seed)).tolist() == want.tolist()
    assert read.call_count == 1


def test_strict_reports_a_mistake_as_the_function_does():
    with pytest.raises(lw.ShapeError):
        lw.jit(lambda a, b: a + b, strict=True)(lw.ones(2), lw.ones(3))
    with pytest.raises(ValueError, match="could not be broadcast"):
        lw.jit(lambda a, b: a + b, strict=True)(np.ones(2), np.ones(3))


def test_a_mistake_leaves_later_calls_compiled():
    add = lw.jit(lambda a, b: a + b, strict=True)
    with pytest.raises(lw.ShapeError):
        add(lw.ones(2), lw.ones(3))
    assert add(lw.ones(3), lw.ones(3)).tolist() == [2] * 3
