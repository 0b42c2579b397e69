"""PyTorch's named-tensor rules, as version 2.10 behaved, and Lanewise's extensions of them.

In a case, "lw.f" is a function and anything else a method of the first input. {"input": i} stands
for an input, "..." for an ellipsis, and a list for a tuple.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw

CASES = json.loads(Path(__file__).with_name("named_cases.json").read_text(encoding="utf-8"))


def decode(value, inputs):
    if isinstance(value, dict):
        return inputs[value["input"]]
    if isinstance(value, list):
        return tuple(decode(item, inputs) for item in value)
    return ... if value == "..." else value


@pytest.mark.parametrize("jitted", [False, True], ids=["eager", "jit"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["op"])
def test_case(case, jitted):
    op, expect = case["op"], case["expect"]

    def call(*inputs):
        function = getattr(lw, op[3:]) if op.startswith("lw.") else getattr(inputs[0], op)
        kwargs = {key: decode(value, inputs) for key, value in case["kwargs"].items()}
        return function(*decode(case["args"], inputs), **kwargs)

    inputs = [
        lw.asarray(np.zeros(spec["shape"], spec.get("dtype", "float32")), names=spec["names"])
        for spec in case["inputs"]
    ]
    function = lw.jit(call) if jitted else call
    if "error" in expect:
        with pytest.raises(lw.LanewiseError):
            function(*inputs)
        assert [list(x.names) for x in inputs] == [spec["names"] for spec in case["inputs"]]
    else:
        results = function(*inputs) if "outputs" in expect else [function(*inputs)]
        wanted = [(expect["shape"], expect["names"])] * expect.get("outputs", 1)
        assert [(list(x.shape), list(x.names)) for x in results] == wanted
