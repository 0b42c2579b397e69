"""Gives the linear layers and embeddings of a saved graph weights of 8 or 4 bits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import numpy as np

from lanewise.errors import ArgumentError
from lanewise.ir import dtypes
from lanewise.ir.quantised import BLOCK
from lanewise.runtime.buffers import Array, address_of
from lanewise.transforms import rounding
from lanewise.transforms.saved_graph import Fields, SavedGraph, SavedNode, SavedResult, parts_of

_FLOATS = ("float32", "float16", "bfloat16")
# For each product: the parameters of its input, of its weight, and of what it adds.
_PRODUCTS = {
    "linear": ("input", "weight", "bias"),
    "addmm": ("mat1", "mat2", "input"),
    "mm": ("input", "mat2", ""),
    "matmul": ("input", "other", ""),
    "bmm": ("input", "mat2", ""),
}


@dataclass
class _Matrix:
    """A weight or a part of one, with a row for each output or each entry."""

    rows: Array
    products: list[SavedNode] = field(default_factory=list)
    lookups: list[SavedNode] = field(default_factory=list)


def quantise(
    fields: Fields, weights: Mapping[str, Array], bits: int, progress: Callable[[int, int], None]
) -> tuple[Fields, dict[str, Array]]:
    """The new graph, and its weights. `progress(done, total)` counts the matrices."""
    graph = SavedGraph(fields)
    found = [*_matrices(graph, weights)]
    if not found:
        raise ArgumentError(
            "there is nothing to quantise: no linear layer or embedding has rows of at least "
            f"{BLOCK} float32, float16 or bfloat16. Is the program quantised already?"
        )
    replaced = {name for name, _ in found}
    kept = {name: array for name, array in weights.items() if name not in replaced}
    for done, (name, matrix) in enumerate(found, 1):
        # A tied table gives the logits, and has nothing after it to average its errors out.
        own_bits = 8 if matrix.products and matrix.lookups else bits
        while any(f"{name}.{part}" in kept for part in ("codes", "scales")):
            name += "_"
        codes, scales = {"weight": f"{name}.codes"}, {"weight": f"{name}.scales"}
        kept[codes["weight"]], kept[scales["weight"]] = rounding.quantised(matrix.rows, own_bits)
        for call in matrix.products:
            input, _, bias = map(call.arguments.get, _PRODUCTS[call.operator])
            call.become("quantised_linear", input=input, codes=codes, scales=scales, bias=bias)
        for call in matrix.lookups:
            _look_up(call, codes, scales, kept)
        progress(done, len(found))
    return graph.fields(), kept


def _look_up(call: SavedNode, codes: Fields, scales: Fields, weights: Mapping[str, Array]) -> None:
    """The same call picks the codes and the scales, so only those rows are widened."""
    (result,) = call.results
    *rows, length = result["shape"]

    def picked(table: Fields) -> SavedResult:
        array = weights[table["weight"]]
        own = {"dtype": dtypes.FROM_NUMPY[array.dtype].name, "shape": [*rows, *array.shape[1:]]}
        return call.before(call.operator, own, **call.arguments | {"input": table})

    arguments = {"codes": picked(codes), "scales": picked(scales), "length": length}
    wide = call.before("dequantise", result | {"dtype": "float32"}, **arguments)
    call.become("cast", input=wide, dtype={"dtype": result["dtype"]})


def _matrices(graph: SavedGraph, weights: Mapping[str, Array]) -> Iterator[tuple[str, _Matrix]]:
    """With their weights' names. A weight that anything else reads has to stay, so it is left."""
    readers: defaultdict[Any, list[SavedNode | None]] = defaultdict(list)
    for call, part in graph.reads():
        readers[_key(part)].append(call)
    initial = {entry["initial"] for entry in graph.ends.get("state", {}).values()}
    for name, weight in weights.items():
        if weight.ndim == 2 and weight.dtype.name in _FLOATS and name not in initial:
            found: dict[Any, _Matrix] = {}
            is_covered = _follow(name, weight, readers, found)
            is_smaller = sum(x.rows.size for x in found.values()) <= 2 * weight.size
            if is_covered and is_smaller and np.isfinite(weight).all():
                yield from ((name, matrix) for matrix in found.values())


def _key(argument: Any) -> SavedResult | str | None:
    """A result as it is, a weight by its name, and anything else as None."""
    if isinstance(argument, SavedResult):
        return argument
    name = argument.get("weight") if isinstance(argument, dict) and len(argument) == 1 else None
    return name if isinstance(name, str) else None


def _follow(
    key: SavedResult | str,
    x: Array,
    readers: Mapping[Any, list[SavedNode | None]],
    found: dict[Any, _Matrix],
) -> bool:
    """Note the uses of a view of a weight. Returns whether all of them can be quantised."""

    def matrix(rows: Array) -> _Matrix:
        return found.setdefault((address_of(rows), rows.shape, rows.strides), _Matrix(rows))

    for call in readers.get(key, ()):
        if call is None or sum(_key(part) == key for part in parts_of(call.arguments)) > 1:
            return False
        role = next((name for name, item in call.arguments.items() if _key(item) == key), None)
        if role == "input" and (views := _views(call, x)):
            if not all(
                _follow(SavedResult(call, k), y, readers, found) for k, y in enumerate(views)
            ):
                return False
        elif role == "input" and _is_lookup(call) and _is_matrix(x):
            matrix(x).lookups.append(call)
        elif _is_matrix(rows := _rows_of_product(call, role, x)):
            matrix(rows).products.append(call)
        else:
            return False
    return True


def _is_matrix(rows: Array | None) -> TypeGuard[Array]:
    return rows is not None and rows.ndim == 2 and len(rows) > 0 and rows.shape[1] >= BLOCK


def _is_lookup(call: SavedNode) -> bool:
    if call.operator == "index_select":
        return call.arguments["dim"] in (0, -2)
    return call.operator == "take_at" and call.arguments["dims"] in (0, [0])


def _rows_of_product(call: SavedNode, role: str | None, x: Array) -> Array | None:
    if call.operator not in _PRODUCTS or role != _PRODUCTS[call.operator][1]:
        return None
    if any(call.arguments.get(factor, 1) != 1 for factor in ("alpha", "beta")):
        return None
    if call.operator == "bmm":  # as PyTorch spells a linear layer whose input is not contiguous
        return x[0].T if len(x) == 1 else None
    return x if call.operator == "linear" else x.T


def _views(call: SavedNode, x: Array) -> list[Array]:
    """What a call gives, if it only shows `x` in another way. A batch of copies gets size 1."""
    given, shapes = call.arguments, [result["shape"] for result in call.results]
    match call.operator:
        case "t":
            return [x.T]
        case "transpose":
            return [x.swapaxes(given["dim0"], given["dim1"])]
        case "permute":
            return [x.transpose(given["dims"])]
        case "detach" | "clone" | "contiguous":
            return [x]
        case "cast" if given["dtype"]["dtype"] in _FLOATS:
            return [x]
        case "expand" | "reshape" if len(shapes[0]) > 2 and shapes[0][-2:] == [*x.shape[-2:]]:
            is_lone = all(size == 1 for size in x.shape[:-2])
            return [x.reshape(*[1] * (len(shapes[0]) - 2), *x.shape[-2:])] * is_lone
        case "split" | "chunk" if x.ndim == 2:
            lengths = [shape[given["dim"]] for shape in shapes]
            if all(type(length) is int for length in lengths):
                return np.split(x, np.cumsum(lengths[:-1], dtype=int), given["dim"])
    return []
