"""Every operator of the table gives on the device what it gives on the CPU.

A family of operators is one compiled function here, so that it takes few kernels. With EVERY_CASE=1
all internal operators join, and each runs by itself too, along each dim, and so does its gradient.
"""

import itertools
import os
import warnings
from collections import defaultdict

import numpy as np
import pytest

import lanewise as lw
from lanewise.explain.trials import calls
from lanewise.ops import TABLE
from lanewise.tracing import tree
from tests.support import by_tracing
from tests.support.devices import on

pytestmark = pytest.mark.usefixtures("unoptimised")

SIDE = 14
ORDER_STATISTICS = ("order", "windows")  # these have tests of their own
FAMILIES = defaultdict(list)
for _name, _operator in TABLE.items():
    if "grid" not in _operator.signature.parameters:  # convolutions and pools call those
        FAMILIES[_operator.definition.__module__.split(".")[2]].append(_name)
EXACT = [
    "comparison", "rounding", "special", "activations", "arithmetic", "bitwise", "blends",
    "exponential", "powers", "trigonometric", "checks", "views", "creation", "detaching",
    "concatenation", "padding", "writing", "sampling", "indexing", "extremes", "compaction",
]  # fmt: skip
INTERNAL = ["convolution", "max_pool", "attention", "scatter_reduce", "search_sorted", "randint"]
EVERY_CASE = bool(os.environ.get("EVERY_CASE"))


def found_by_tracing(names):
    """A valid call of each operator, found without compiling any."""
    found = {}
    next(calls("add", SIDE))  # makes the operands

    def search():
        found.update(next(calls(name, SIDE)) for name in names)
        raise LookupError

    with pytest.raises(LookupError):
        by_tracing(search)()
    return found


def as_function(found):
    """A function of some tensors that makes all of these calls, and the tensors."""
    leaves = []
    tree.flatten([call.keywords for call in found.values()], leaves)
    tensors = {id(x): x for x in leaves if isinstance(x, lw.Tensor)}

    def function(*given):
        own = dict(zip(tensors, given))
        return {
            label: call.func(**tree.map_leaves(lambda x: own.get(id(x), x), call.keywords))
            for label, call in found.items()
            if "empty" not in label
        }

    return function, list(tensors.values())


def compare(got, want, is_exact):
    for label in want:
        pairs = [], []
        assert tree.flatten(got[label], pairs[0]) == tree.flatten(want[label], pairs[1])
        for ours, theirs in zip(*pairs):
            if theirs is None:
                continue
            assert (ours.names, ours.dtype) == (theirs.names, theirs.dtype), label
            if is_exact or not theirs.is_floating_point():
                assert np.array_equal(ours, theirs, equal_nan=True), label
            else:
                scale = np.abs(np.asarray(theirs)).max(initial=1)
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=4e-6 * scale, err_msg=label)


@pytest.mark.parametrize(
    "families",
    [EXACT[:10], EXACT[10:], [f for f in FAMILIES if f not in (*EXACT, *ORDER_STATISTICS)]],
    ids=["elementwise", "moving", "adding"],
)
def test_every_operator(device, families):
    names = [name for family in families for name in FAMILIES[family]]
    names = [name for name in names if EVERY_CASE or TABLE[name].public or name in INTERNAL]
    function, tensors = as_function(found_by_tracing(names))
    function = by_tracing(function)
    compare(function(*on(device, tensors)), function(*tensors), families[0] in EXACT)


@pytest.mark.parametrize("name", sorted(itertools.chain(*FAMILIES.values())) * EVERY_CASE)
def test_an_operator_alone_and_its_gradient(any_device, name):
    family = next(family for family, names in FAMILIES.items() if name in names)
    may_fall_back = family in ORDER_STATISTICS and not TABLE[name].public
    for label, call in calls(name, 40):
        function, tensors = as_function({label: call})
        before = lw.counters()["fallbacks"]
        with warnings.catch_warnings(action="ignore" if may_fall_back else "error"):
            compare(function(*on(any_device, tensors)), function(*tensors), family in EXACT)
        assert lw.counters()["fallbacks"] == before or may_fall_back

        def loss(*given, function=function):
            leaves = []
            tree.flatten(function(*given), leaves)
            floats = [x.rename(None) for x in leaves if x is not None and x.is_floating_point()]
            return sum((x * x * x).sum() for x in floats)  # a norm would make squares constant

        floats = tuple(k for k, x in enumerate(tensors) if x.is_floating_point())
        try:
            want = lw.grad(loss, floats)(*tensors)
        except lw.LanewiseError:
            continue
        got = lw.grad(loss, floats)(*on(any_device, tensors))
        compare({label: got}, {label: want}, is_exact=False)
