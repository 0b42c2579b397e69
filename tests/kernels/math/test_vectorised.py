"""No elementwise operator calls a library or works lane by lane on AVX-512 or AVX2."""

import contextlib
import functools
import re

import pytest

import lanewise as lw
from lanewise.compiler.passes.decompose import decompose
from lanewise.ir import dtypes, lang
from lanewise.ir.graph import Graph
from lanewise.ir.kernel import walk
from lanewise.ir.primitives import Pointwise
from lanewise.kernels.math import basic, casts, division
from lanewise.ops import TABLE, primitives
from lanewise.ops.kinds import Kind
from lanewise.ops.table import Naming
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from lanewise.targets.target import Target

TRIPLE = "x86_64-unknown-linux-gnu"  # only compiled, so any host will do
TARGETS = {
    "avx512": isa.Isa(isa.AVX512, TRIPLE, "skylake-avx512", ()),
    "avx2": isa.Isa(isa.AVX2, TRIPLE, "haswell", ()),
}
OPTIONS = {
    "div": [{"rounding_mode": "trunc"}],
    "round": [{"decimals": 2}],
    "gelu": [{"approximate": "tanh"}],
    "clamp": [{"min": 0, "max": 1}],
    "pow": [{"exponent": k} for k in (2, 3, 0.5, -0.5, -1, -2)],
    "add": [{"alpha": 2}],
}
# A call, a move between one lane and a scalar, or scalar arithmetic that could only be a lane's.
ONE_LANE = re.compile(
    r"^\s+(call|i?div|vpextr|vpinsr|vextractps|vinsertps|vpgather|vgather"
    r"|v(add|sub|mul|div|sqrt|min|max|round|rndscale|f\w+|cvt\w*)s[sd]|vcvtt?s[sd]2)\w*\s.*$",
    re.MULTILINE,
)


def traced(name, dtype, options):
    """The elementwise functions that an operator uses on a dtype, with their operands' dtypes."""
    operator, graph = TABLE[name], Graph()
    with graph.recording():
        operands = {
            key: primitives.add_input(lw.bool if key in ("condition", "mask") else dtype, (), ())
            for key, parameter in operator.signature.parameters.items()
            if parameter.default is parameter.empty
        }
        operator(**operands | options)
    return {
        (node.op.function, tuple(x.dtype for x in node.inputs), node.op.parameters)
        for node in decompose(graph, Target(isa.host())).nodes
        if isinstance(node.op, Pointwise)
    }


@functools.cache
def functions():
    found = {(casts.cast, (a,), (b,)) for a in dtypes.ALL for b in dtypes.ALL if a is not b}
    for name, operator in TABLE.items():
        required = [p for p in operator.signature.parameters.values() if p.default is p.empty]
        takes_elements = all(
            operator.kinds[p.name][0] in (Kind.VALUE, Kind.OPERAND) for p in required
        )
        if operator.naming is Naming.UNIFIES and takes_elements:
            own = set()
            for options in [{}, *OPTIONS.get(name, ())]:
                for dtype in dtypes.ALL:
                    with contextlib.suppress(lw.DTypeError, lw.ArgumentError):
                        own |= traced(name, dtype, options)
            assert own, f"{name} takes no dtype"
            found |= own
    return sorted(found, key=lambda entry: (entry[0].__name__, repr(entry[1:])))


def lane_work(entries, target):
    """The signs of lane-by-lane work in a kernel that applies each function to whole vectors."""
    with lang.function("whole", target.machine) as kernel:
        memory = lang.pointer_argument(lw.uint8)
        for position, (function, operands, parameters) in enumerate(entries):
            places = [memory + 1024 * position + 256 * k for k in range(4)]
            lanes = target.machine.vector_bytes // max(x.itemsize for x in operands)
            xs = [place.cast(dtype).load(lanes) for place, dtype in zip(places, operands)]
            result = function(*xs, *parameters)
            places[3].cast(result.dtype).store(result)
    staged = [i.op for i in walk(kernel.entry) if i.op in ("local", "lane", "call")]
    text = native.assembly(print_module(kernel, target), target)
    return staged + [match[0].strip() for match in ONE_LANE.finditer(text)]


def divides_long_integers(function, operands, parameters):
    return function.__module__ == division.__name__ and operands[0] in (lw.int64, lw.uint64)


@pytest.mark.parametrize("target", TARGETS)
def test_every_elementwise_function_is_vectorised(target):
    entries = [entry for entry in functions() if not divides_long_integers(*entry)]
    assert len(entries) > 400
    faults = {}
    for start in range(0, len(entries), 16):
        if lane_work(group := entries[start : start + 16], TARGETS[target]):
            for entry in group:
                if found := lane_work([entry], TARGETS[target]):
                    faults[f"{entry[0].__name__}{entry[1:]}"] = found[0]
    assert not faults, "\n".join(f"{name}: {sign}" for name, sign in faults.items())


@pytest.mark.parametrize("target", TARGETS)
def test_lane_by_lane_work_is_noticed(target):
    assert lane_work([(division.fmod, (lw.int64, lw.int64), ())], TARGETS[target])
    assert lane_work([(lambda a, b: a // b, (lw.int32, lw.int32), ())], TARGETS[target])
    assert not lane_work([(basic.add, (lw.int32, lw.int32), ())], TARGETS[target])
