"""Writes saved programs as docs/models.md describes them, with none of Lanewise's own code."""

import hashlib
import json
from pathlib import Path

import numpy as np

VERSION_1 = Path(__file__).parents[1] / "programs" / "version1.lw"
VERSION_2 = VERSION_1.with_name("version2.lw")
ROWS = {"dim": "rows"}


def take_apart(contents):
    """The header, the graph and the weights' bytes."""
    end = 8 + int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8:end])
    return header, json.loads(header["__metadata__"]["graph"]), contents[end:]


def put_together(header, graph, data, version="1"):
    """A file with a correct checksum, whatever it holds."""
    metadata = {"format": "lanewise", "version": version, "checksum": "0" * 64}
    metadata["graph"] = graph if isinstance(graph, str) else json.dumps(graph)
    weights = {name: entry for name, entry in header.items() if name != "__metadata__"}
    text = json.dumps({"__metadata__": metadata, **weights}, separators=(",", ":")).encode()
    contents = len(text).to_bytes(8, "little") + text + data
    return contents.replace(b"0" * 64, hashlib.sha256(contents).hexdigest().encode(), 1)


def floats(*shape):
    return {"dtype": "float32", "shape": list(shape)}


def node(operator, *results, **arguments):
    return {"operator": operator, "arguments": arguments, "results": list(results), "origin": ""}


def dense_layers(weights):
    """The parts of a file for `x = tanh(x @ weight.T)`, with each weight in turn."""
    header, nodes, x, position = {}, [], {"input": "x"}, 0
    for k, weight in enumerate(weights):
        span = [position, position := position + weight.nbytes]
        header[f"w{k}"] = {"dtype": "F32", "shape": list(weight.shape), "data_offsets": span}
        result = floats(ROWS, len(weight))
        nodes.append(node("linear", result, input=x, weight={"weight": f"w{k}"}, bias=None))
        nodes.append(node("tanh", result, input={"result": 2 * k}))
        x = {"result": 2 * k + 1}
    graph = {
        "name": "layers",
        "dims": {"rows": {"min": 0, "max": 100, "example": 3}},
        "inputs": {"x": floats(ROWS, weights[0].shape[1])},
        "conditions": [],
        "positional": {"x": {"input": "x"}},
        "keyword": {},
        "nodes": nodes,
        "outputs": {"y": {"value": x, **result}},
        "returns": {"output": "y"},
    }
    return header, graph, b"".join(weight.tobytes() for weight in weights)


def controlled(loops):
    """The parts of a file with a scan, a branch, a size from data and, if it `loops`, a loop."""

    def result(number):
        return {"result": number}

    def body(nodes, *numbers):
        return {"body": {"nodes": nodes, "results": [*map(result, numbers)]}}

    header, graph, data = dense_layers([random_floats(4, 6)])
    row, rows, truth = floats(4), floats(ROWS, 4), {"dtype": "bool", "shape": []}
    total = body([node("add", row, input=result(0), other=result(1), alpha=None)], 2, 2)
    negated = body([node("neg", rows, input=result(0))], 1)
    once = body([node("logical_not", truth, input=result(1))], 0, 2)
    start = {"carried": [result(2)], "sequences": [result(1)], "operands": [], "reverse": False}
    bodies = {"then": negated, "otherwise": body([], 0)}
    graph["nodes"] += [
        node("zeros", row, size=[4], dtype=None),
        node("scan", row, rows, **start, body=total),
        node("any", truth, input=result(3), dim=None, keepdim=False),
        node("cond", rows, predicate=result(5), operands=[result(4)], **bodies),
        node("count_nonzero", {"dtype": "int64", "shape": []}, input=result(3), dim=None),
        node("measure", input=result(7), is_count=True, example=2) | {"dim": "u0"},
        node(
            "narrow",
            floats(ROWS, {"dim": "u0"}),
            input=result(6),
            dim=1,
            start=0,
            length={"dim": "u0"},
        ),
    ]
    loop = node("while_loop", row, truth, carried=[result(3), result(5)], operands=[], body=once)
    graph["nodes"] += [loop] * loops
    graph["outputs"]["y"] = {"value": result(8), **floats(ROWS, {"dim": "u0"})}
    return header, graph, data


def dense_reference(weights, x):
    for weight in weights:
        x = np.tanh(x.astype(np.float64) @ weight.T)
    return x


def random_floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32) / np.float32(8)
