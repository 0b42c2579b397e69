"""Properties of every operator in the table, whichever those are."""

import itertools
import re
from unittest import mock

import numpy as np
import pytest

import lanewise as lw
from lanewise.ops import TABLE
from lanewise.ops.kinds import Kind
from lanewise.ops.table import Naming
from lanewise.tracing.tensor_base import traced
from lanewise.tracing.trace import Trace, trace

SIZES = {"A": 2, "B": 3, "C": 5}
PUBLIC = [name for name, operator in TABLE.items() if operator.public]


def dim_parameters(name):
    return [key for key, kinds in TABLE[name].kinds.items() if {Kind.DIM, Kind.DIMS} & set(kinds)]


def test_every_operator_has_the_parameters_that_its_naming_reads():
    assert all(set(op.along_dim) <= op.kinds.keys() for op in TABLE.values())
    for name in PUBLIC:  # the doors give the others no names
        operator, parameters = TABLE[name], TABLE[name].signature.parameters
        if operator.naming in (Naming.KEEPS, Naming.REMOVES, Naming.FOLLOWS):
            assert next(iter(parameters)) == "input", name
        assert operator.naming is not Naming.REMOVES or "dim" in parameters, name


def test_whatever_sounds_like_a_dim_is_declared_as_one():
    for name, operator in TABLE.items():
        for key in operator.signature.parameters:
            if re.fullmatch(r"(\w+_)?(dim(s|ension|\d)?|ax[ie]s\d?)", key):
                assert key in dim_parameters(name), (name, key)


def candidates(key, kinds, x):
    """Values to try for a required parameter that is not a dim."""
    if Kind.VALUES in kinds:
        return [[x, x]]
    if Kind.VALUE in kinds or Kind.OPERAND in kinds:
        scalar, vector = x.new_zeros(()), x.new_zeros(SIZES["B"])
        tensors = [x, x.long(), x.bool(), vector.long(), vector, scalar]
        return {"input": tensors[:3], "q": [scalar]}.get(key, tensors)
    return [(1, 1), 1, (SIZES["C"],)] if Kind.SHAPE in kinds else [1]


def call_somehow(name, x, fixed):
    """The results for the first of the candidate arguments that the operator accepts."""
    required = {
        key: candidates(key, TABLE[name].kinds[key], x)
        for key, parameter in TABLE[name].signature.parameters.items()
        if key not in fixed and (parameter.default is parameter.empty or key in ("src", "min"))
    }
    for values in itertools.product(*required.values()):
        try:
            returned = getattr(lw, name)(**dict(zip(required, values)), **fixed)
        except lw.LanewiseError:
            continue
        return returned if isinstance(returned, tuple) else (returned,)
    pytest.fail(f"{name} accepts none of the candidate arguments with {fixed}")


def while_tracing(check):
    """Run `check` on a traced tensor. Nothing is compiled."""
    x = lw.asarray(np.zeros([*SIZES.values()], np.float32), names=[*SIZES])
    recording = Trace("check")
    trace(recording, lambda: check(traced(lw.Tensor, recording.argument(x))))


@pytest.mark.parametrize("name", [name for name in PUBLIC if dim_parameters(name)])
def test_a_name_works_wherever_a_dim_does(name):
    keys, operator = dim_parameters(name), TABLE[name]
    by_name = {"dims": ("B", "C", "A")} if name == "permute" else dict(zip(keys, "BC"))
    by_position = {"dims": (1, 2, 0)} if name == "permute" else dict(zip(keys, (1, 2)))

    def check(x):
        seen = []
        for dims in by_position, by_name:
            with mock.patch.object(operator, "definition", wraps=operator.definition) as spy:
                results = call_somehow(name, x, dims)
            last = next(call for call in reversed(spy.call_args_list) if not call.args)
            seen.append(([last.kwargs[key] for key in keys], [(y.shape, y.names) for y in results]))
        assert seen[0] == seen[1]
        for result in results:
            assert result.size("A") == SIZES["A"]
            assert len(keys) > 1 or result.size("C") == SIZES["C"]
            assert operator.naming is not Naming.REMOVES or result.names == ("A", "C")
            assert operator.naming is not Naming.KEEPS or result.names == x.names

    while_tracing(check)


@pytest.mark.parametrize(
    "name", [n for n in PUBLIC if TABLE[n].naming is Naming.UNIFIES and not dim_parameters(n)]
)
def test_elementwise_operands_align_by_name(name):
    parameters = TABLE[name].signature.parameters
    second = [key for key in parameters if key in ("other", "exponent", "mask", "min")][:1]

    def check(x):
        other = x.amax("B").T
        for dtype in (lw.float32, lw.int64, lw.bool):
            try:
                results = call_somehow(name, x.to(dtype), dict.fromkeys(second, other.to(dtype)))
            except pytest.fail.Exception:
                continue
            assert all((y.shape, y.names) == (x.shape, x.names) for y in results)
            return
        pytest.fail(f"{name} accepts no dtype")

    while_tracing(check)
