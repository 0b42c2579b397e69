"""Fuzzes the loader with files that are changed at random and then given a correct checksum.

    python -m checks.mutated_programs [FILES] [FIRST_SEED]

A file must be refused with a `FormatError`, or else load, and then run or raise a Lanewise error.
"""

import copy
import math
import random
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise.programs import vocabulary
from tests.support.saved_programs import (
    ROWS,
    VERSION_1,
    VERSION_2,
    controlled,
    dense_layers,
    put_together,
    random_floats,
    take_apart,
)

_NUMBERS = [0, 1, -1, 2, 3, -2, 7, 64, 2**31, 2**40, 2**63, -(2**63), 10**30, 0.5, -0.0, 1e308]
_ODDITIES = [
    *_NUMBERS, None, True, False, "", "float16", "bool", "\ud800", "%s\n", [], [[]], {}, math.nan,
    math.inf, {"special": "nan"}, {"dim": "nothing"}, {"ellipsis": None}, {"result": 0},
    {"slice": [None, None, -1]}, {"dtype": "int8"}, {"state": "count"}, {"state": "keys_0"},
]  # fmt: skip
_FUNCTIONS = ["add", "sub", "mul", "floordiv", "mod", "pow", "truediv", "max", "lt", "and"]
_LARGEST_RUN = 10**6  # elements


def _places(item):
    for key in range(len(item)) if isinstance(item, list) else item:
        yield item, key
        if isinstance(item[key], list | dict):
            yield from _places(item[key])


def _mutate(rng, parts):
    places = list(_places(parts))
    nodes, state = parts[1]["nodes"], parts[1].get("state", parts)
    inside = rng.choice([parts, state, nodes, rng.choice(nodes)["arguments"]])
    container, key = rng.choice(list(_places(inside)) or places)
    other, other_key = rng.choice(places)
    match rng.randrange(7):
        case 0 if container is not parts:
            del container[key]
        case 1 if isinstance(container, list) and container is not parts:
            container.insert(key, copy.deepcopy(container[key]))
        case 2:
            container[key] = copy.deepcopy(other[other_key])
        case 3:
            container[key] = {rng.choice(_FUNCTIONS): [container[key], rng.choice(_NUMBERS)]}
        case 4 if type(container[key]) is int:
            container[key] += rng.choice([-2, -1, 1, 2])
        case _:
            container[key] = copy.deepcopy(rng.choice(_ODDITIES))


def _argument(rng, kind):
    def size():
        return rng.choice([-2, -1, 0, 1, 1, 1, 2, 2, 3, 6, ROWS] * 4 + _NUMBERS[8:12])

    def tensor():
        return rng.choice([{"input": "x"}, *({"weight": name} for name in _WEIGHTS)])

    def several(make):
        return [make() for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3, 4]))]

    def part():
        return rng.choice([size(), None, {"ellipsis": None}, {"slice": [size(), size(), size()]}])

    def dim():
        return rng.randrange(-3, 4)

    def body():
        return {"body": {"nodes": [], "results": several(lambda: {"result": rng.randrange(3)})}}

    makers = {
        "Body": body,
        "Value": tensor,
        "Operand": rng.choice([tensor, tensor, lambda: rng.choice(_NUMBERS)]),
        "Sequence[Value]": lambda: several(tensor),
        "Number": lambda: rng.choice([*_NUMBERS, ROWS]),
        "Sequence[float]": lambda: several(rng.random),
        "Size": size,
        "Shape": lambda: several(size),
        "Dim": dim,
        "Dims": rng.choice([dim, lambda: several(dim)]),
        "int": rng.choice([dim, size]),
        "bool": lambda: rng.random() < 0.5,
        "str": lambda: rng.choice(_WORDS),
        "DType": lambda: {"dtype": rng.choice(["float32", "int64", "bool", "bfloat16", "uint8"])},
        "None": lambda: None,
        "tuple[Any, ...]": lambda: several(part),
        "tuple[int | None, ...]": lambda: several(lambda: rng.choice([None, dim()])),
    }
    return makers[kind]()


_WORDS = ["sum", "mean", "max", "none", "tanh", "linear", "reflect", "constant", "floor", "ij,kj"]
_WEIGHTS = {
    "indices": np.array([0, 2, 1]),
    "wild": np.array([[-9, 2**40, 1, 0, 0, 0]] * 3),
    "matrix": random_floats(3, 6),
    "vector": random_floats(6),
    "image": random_floats(1, 3, 4, 6),
    "filters": random_floats(3, 3, 2, 2),
    "channels": random_floats(3),
    "number": random_floats(),
    "empty": random_floats(0, 6),
    "mask": random_floats(3, 6) > 0,
    "codes": np.full((3, 1, 32), -128, np.int8),
    "nibbles": np.full((3, 1, 16), 255, np.uint8),
    "scales": random_floats(3, 1).astype(lw.bfloat16.dtype),
}


_CODES = {
    "int64": "I64", "float32": "F32", "bool": "BOOL", "int8": "I8", "uint8": "U8",
    "bfloat16": "BF16",
}  # fmt: skip
_LIKELY = {"codes": ["codes", "nibbles"], "scales": ["scales"]}  # chance would seldom find these


def _one_call(rng, folder):
    """A file that calls one operator with arguments of the right kinds and any values."""
    _, graph, _ = dense_layers([_WEIGHTS["matrix"]])
    header, position = {}, 0
    for name, x in _WEIGHTS.items():
        code = _CODES[x.dtype.name]
        span = [position, position := position + x.nbytes]
        header[name] = {"dtype": code, "shape": list(x.shape), "data_offsets": span}
    data = b"".join(x.tobytes() for x in _WEIGHTS.values())
    name = rng.choice(sorted(vocabulary.OPERATORS))
    kinds = vocabulary.parameters_of(name)
    node = {"operator": name, "results": [], "origin": ""}
    graph |= {"nodes": [node], "outputs": {}, "returns": {"constant": None}}
    for _ in range(30):  # the refusal of no results tells what they should be
        node["arguments"] = {key: _argument(rng, rng.choice(kinds[key]).value) for key in kinds}
        for key in sorted(_LIKELY.keys() & kinds.keys()) * (rng.random() < 0.8):
            node["arguments"][key] = {"weight": rng.choice(_LIKELY[key])}
        found = _load(folder, put_together(header, graph, data))
        if isinstance(found, str) and ": gives " in found:
            types = found.partition(": gives ")[2].partition(", where")[0][:-1].split("), ")
            for dtype, _, shape in (text.partition("(") for text in types):
                sizes = [int(size) for size in shape.split(",") if size]
                node["results"].append({"dtype": dtype, "shape": sizes})
            graph["outputs"] = {"y": {"value": {"result": 0}, **node["results"][0]}}
            break
    return put_together(header, graph, data)


def _load(folder, contents):
    (folder / "m.lw").write_bytes(contents)
    try:
        return lw.load(folder / "m.lw")
    except lw.FormatError as error:
        assert "MemoryError" not in str(error), "a size must be refused before it is allocated"
        return str(error)


def _is_small(contents):
    if b"while_loop" in contents:  # which may never end
        return False
    shapes = [x["shape"] for node in take_apart(contents)[1]["nodes"] for x in node["results"]]
    return all(math.prod(n for n in s if n and type(n) is int) < _LARGEST_RUN for s in shapes)


def try_seed(seed, folder, run=True):
    rng = random.Random(seed)
    if seed % 4:
        contents = _one_call(rng, folder)
    else:
        version, path = ("2", VERSION_2) if seed % 8 else ("1", VERSION_1)
        *parts, data = take_apart(path.read_bytes())
        if seed % 12 == 8:
            version, (*parts, data) = "2", controlled(loops=rng.random() < 0.5)
        _mutate(rng, parts)
        header = parts[0] if isinstance(parts[0], dict) else {}
        contents = put_together(header, parts[1], data, version)
    program = _load(folder, contents)
    if isinstance(program, str):
        return "refused"
    shapes = program.input_shapes()
    given = [*shapes.values(), *(x.shape for x in program.state.values())]
    if not (run and _is_small(contents)) or sum(map(math.prod, given)) > _LARGEST_RUN:
        return "loaded"
    try:
        inputs = {k: np.ones(shapes[k], x.dtype.dtype) for k, x in program.inputs.items()}
        program.start().run(inputs)
        if seed % 4 == 0:
            program.quantize(rng.choice(["int8", "int4"]))
    except (lw.LanewiseError, MemoryError):
        return "raised"
    return "ran"


def main(count=20_000, first=0):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            try:
                outcomes[try_seed(seed, Path(folder))] += 1
            except Exception:
                outcomes["failed"] += 1
                print(f"seed {seed}: {traceback.format_exc(-3)}", flush=True)
    print(dict(outcomes))
    sys.exit(outcomes["failed"] > 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
