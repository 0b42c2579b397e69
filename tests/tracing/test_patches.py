"""A write to part of a tensor is one patch on its storage, however the part was reached."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir.control import primitives_of
from lanewise.ir.primitives import Embed, Scatter
from lanewise.tracing.trace import Trace, trace
from tests.support import assert_same, tensor_jit

WRITES = [
    "x[1:][0] = v",
    "x.T[0] = 7",
    "x[::-1][1:, ::2][:, None][1:3] = 7",
    "x[2:, 1:].T[::-2][1] += 7",
    "x[1:, 2:].diagonal()[..., 1:].T[::-1] *= 7",
    "x[i] = v",
    "x[i, 1:, ::2] = 7",
    "x[i][1:][:, 2] = 7",
    "x[i][j] = v[1]",
    "x[1:][i].T[j][::2] += 7",
    "x[:, ::-1][:, j][:3] = 7",
    "x[1:, :, 2:][rows] = 7",
    "x.T[1:][rows, 2] = v[:2, :5]",
    "x[i][rows] = v[:2]",
    "x[None][0, :, 1][rows, j] = 7",
]


def arguments():
    x = np.arange(0.5, 5 * 6 * 7).reshape(5, 6, 7)
    return {"x": x, "v": -x[0], "i": np.array(2), "j": np.array(-3), "rows": np.array([3, 0])}


def as_function(line):
    namespace = {}
    exec(f"def write(x, v, i, j, rows): {line}", namespace)
    return lambda values: namespace["write"](**values)


@pytest.mark.parametrize("line", WRITES)
def test_a_write_through_views_is_one_patch(line):
    got, want = arguments(), arguments()
    tensor_jit(as_function(line))(got)
    if "diagonal" in line:
        want["x"][2, 3], want["x"][3, 4] = 7 * want["x"][2, 3], 7 * want["x"][3, 4]
        want["x"][4, 5] *= 7
    else:
        as_function(line)(want | {"i": 2, "j": -3})
    assert_same(got["x"], want["x"])

    tensors = {name: lw.asarray(array) for name, array in arguments().items()}
    graph = trace(Trace("write"), lambda: as_function(line)(tensors)).graph
    (target,) = graph.writes
    *_, patch = (x for x in primitives_of(graph.nodes) if isinstance(x.op, Embed | Scatter))
    assert patch.outputs[0].shape == target.shape
    assert patch.inputs[-1].numel() == (got["x"] != arguments()["x"]).sum()


def test_a_run_of_writes_and_reads_traces_in_linear_time():
    def nodes(count):
        def record():
            rest = lw.asarray(np.zeros(500)).clone()
            for _ in range(count):
                rest[1] = rest[0] + 1
                rest = rest[1:]

        return len(list(primitives_of(trace(Trace("run"), record).graph.nodes)))

    assert nodes(200) <= 10.5 * nodes(20)


def test_one_window_can_be_written():
    def write(x):
        x.unfold(0, 3, 1)[2] = 1
        x.expand(4, -1)[1, :1] = 2

    x = np.zeros(6)
    tensor_jit(write)(x)
    assert x.tolist() == [2, 0, 1, 1, 1, 0]
