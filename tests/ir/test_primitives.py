"""What a graph holds means the same in another process."""

import dataclasses
import enum
import operator
import sys

import pytest

import lanewise as lw
from lanewise.compiler.passes.decompose import decompose
from lanewise.explain import coverage
from lanewise.ir.dtypes import DType
from lanewise.ir.graph import Graph
from lanewise.ir.scope import Real
from lanewise.ir.sizes import Sym
from lanewise.ops import TABLE
from lanewise.targets.cpu import isa
from lanewise.targets.target import Target


def is_plain(item):
    if item is None or isinstance(item, int | float | str | bytes | Sym | Real | DType | enum.Enum):
        return True
    if isinstance(item, Graph):
        return all(is_plain(node.op) for node in decompose(item, Target(isa.host())).nodes)
    if isinstance(item, tuple):
        return all(map(is_plain, item))
    if hasattr(item, "__qualname__"):
        is_named = "<" not in item.__qualname__
        return (
            is_named
            and operator.attrgetter(item.__qualname__)(sys.modules[item.__module__]) is item
        )
    is_frozen = dataclasses.is_dataclass(item) and item.__dataclass_params__.frozen
    return is_frozen and is_plain(tuple(vars(item).values()))


def test_what_counts_as_plain():
    assert is_plain((1, "a", (lw.float32, is_plain)))
    assert not any(map(is_plain, [[1], lambda: 0, (object(),)]))


@pytest.mark.parametrize("name", sorted(TABLE))
def test_the_fields_of_primitives_are_plain_data(name, monkeypatch):
    graphs = []
    monkeypatch.setattr(
        coverage, "decompose", lambda *x: graphs.append(decompose(*x)) or graphs[-1]
    )
    coverage.coverage(name, "cpu")
    assert graphs
    assert not [node.op for graph in graphs for node in graph.nodes if not is_plain(node.op)]
