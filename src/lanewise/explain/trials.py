"""A valid call of each table operator, found from its signature.

Only arguments that must fit each other, or keep the result small, are spelled out, in `_hints`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lanewise.errors import LanewiseError
from lanewise.ir import dtypes
from lanewise.ir.quantised import BLOCK
from lanewise.ops import TABLE
from lanewise.ops.kinds import Kind, Kinds
from lanewise.tensor.api.derive import derive
from lanewise.tensor.tensor import Tensor, asarray

_MAX_TRIES = 5000


@functools.cache
def _tensors(side: int) -> list[Tensor]:
    """The likeliest operands first: each has about side**2 elements, or is a small companion."""
    rng = np.random.default_rng(0)
    floats = rng.uniform(0.1, 0.9, (side, side)).astype(np.float32)
    indices = rng.integers(0, side, (side, side))
    image = floats.reshape(1, 4, side // 2, side // 2)
    kernel = floats.ravel()[:144].reshape(4, 4, 3, 3)
    arrays = [floats, indices, floats < 0.5, floats[0], indices[0], floats[None], image, kernel]
    return [asarray(array) for array in arrays]


def _candidates(kinds: Kinds, side: int) -> list[Any]:
    tensors = _tensors(side)
    by_kind: dict[Kind, list[Any]] = {
        Kind.VALUE: tensors,
        Kind.OPERAND: [*tensors, 0.5],
        Kind.VALUES: [tensors[:1] * 2, tensors[4:5]],
        Kind.DIM: [-1, 0],
        Kind.DIMS: [-1, (1, 0)],
        Kind.SHAPE: [(side, side), (side,), (3, 3), (1, 1), (0, 0), (3,), (0,)],
        Kind.SIZE: [5, 1, 0, side],
        Kind.INT: [1, 0, 2],
        Kind.NUMBER: [0.5, 2],
        Kind.DTYPE: [dtypes.float64, dtypes.int32],
        Kind.BOOL: [False],
        Kind.STR: ["constant", "linear", "ij,jk->ik"],
        Kind.NONE: [None],
    }
    return [value for kind in kinds for value in by_kind.get(kind, [])] or [(1, 0), ()]


@functools.cache
def _hints(side: int) -> dict[str, dict[str, Any]]:
    floats, indices, mask, row, positions, batch, image, kernel = _tensors(side)
    half, key = side // 2, asarray(np.zeros((), np.uint64))
    repeats = np.asarray(positions) % 3
    grid = {"stride": (1, 1), "padding": (1, 1), "dilation": (1, 1)}
    convolution = {"input": image, "weight": kernel, "transposed": False, "groups": 1, **grid}
    attention = dict.fromkeys(["query", "key", "value"], image) | {"mask": None}
    pooling = {"input": image, "rank": 2, "kernel": (3, 3), "stride": (2, 2), "padding": (1, 1)}
    loss = {"target": positions, "weight": None, "reduction": "mean"}
    blocks = side, -(-side // BLOCK)
    codes = (np.arange(side * blocks[1] * BLOCK) % 7).astype(np.int8).reshape(*blocks, BLOCK)
    scales = np.full(blocks, 0.125, dtypes.bfloat16.dtype)
    quantised = {"codes": asarray(codes), "scales": asarray(scales)}
    named = floats.rename("row", "column")

    def recurrence(gates: int) -> dict[str, Any]:
        weight = asarray(np.full((gates * side, side), 1 / side, np.float32))
        states = {"input": floats[:, None], "hidden": floats[:1]}
        weights = dict.fromkeys(["input_weight", "hidden_weight"], weight)
        return states | weights | dict.fromkeys(["input_bias", "hidden_bias"])

    return {
        **{name: {"key": key, "drawn": key} for name in ("rand", "randn", "randint")},
        "max_pool": pooling | {"dilation": (1, 1)},
        "average_pool": pooling | {"divisor": None},
        "attention": attention,
        "cached_attention": attention | {"mask": mask[:half, :half]},
        "dequantise": quantised | {"length": side},
        "quantised_linear": quantised | {"input": floats, "bias": row},
        "attention_gradients": attention
        | {"grad": image, "result": image, "logsumexp": image[..., 0]},
        "adaptive_average_pool_gradient": {"size": (side, side)},
        "average_pool_gradient": {
            "size": (side, side),
            "kernel": (3, 3),
            "stride": (1, 1),
            "padding": (1, 1),
        },
        "batch_norm": dict.fromkeys(["weight", "bias", "mean", "variance"], row),
        "compact": {"input": row, "mask": mask[0], "count": int(np.asarray(mask)[0].sum())},
        "contract": {"input": named, "other": named.rename("column", "depth"), "dims": "column"},
        "convolution": convolution | {"bias": None, "output_padding": (0, 0)},
        "convolution_gradients": convolution | {"grad": image},
        "correlation": {"x": image, "weight": kernel, "counts": (half, half), "groups": 1, **grid},
        "embedding_bag": {
            "indices": positions,
            "offsets": asarray(np.arange(0, side, 2)),
            "bags": half,
            "mode": "sum",
            "weights": None,
        },
        "from_columns": {
            "input": asarray(np.ones((1, 36, half * half), np.float32)),
            "size": (half, half),
            "kernel": (3, 3),
            **grid,
        },
        "group_norm": {"weight": row, "bias": row, "groups": 2},
        "grouped_product": {"weights": batch, "ends": positions[:1]},
        "gru": recurrence(3),
        "lstm": recurrence(4) | {"cell": floats[:1], "projection": None},
        "label_loss": loss,
        "label_loss_gradient": loss | {"grad": row[0], "total": row[0]},
        "masked_put": {"dim": 0, "mask": mask, "values": row[0]},
        "masked_scatter_gradient": {"mask": mask},
        "max_pool_gradient": {"indices": indices},
        "one_hot": {"input": positions, "num_classes": side},
        "pad_gradient": {
            "grad": batch,
            "shape": (1, side, side - 2),
            "pad": (1, 1),
            "mode": "reflect",
        },
        "reduce_patches": {"x": image, "kernel": (3, 3), "counts": (half, half), **grid},
        "repeat": {"repeats": (2, 2)},
        "repeat_unevenly": {"repeats": asarray(repeats), "total": int(repeats.sum())},
        "scatter_reduce": {"index": indices, "reduce": "amax"},
        "sample_volume": {
            "input": image[None],
            "grid": floats.reshape(-1)[: 3 * side].reshape(1, 1, 1, side, 3),
            "padding": "zeros",
        },
        "spreading": {"y": image, "weight": kernel, "size": (half, half), "groups": 1, **grid},
        "stepped_quantile_between": {
            "input": row,
            "starts": positions,
            "ends": asarray(np.asarray(positions) + 5),
            "q": 0.5,
        },
        "tile": {"reps": (2, 2)},
        "to_columns": {"input": image, "kernel": (3, 3), **grid},
        "unfold_gradient": {"grad": floats.unfold(1, 3, 1), "dim": 1, "size": 3, "step": 1},
    }


def _find(attempt: Callable[..., Any], choices: dict[str, list[Any]]) -> dict[str, Any] | None:
    positions = itertools.product(*(range(len(values)) for values in choices.values()))
    for picks in sorted(itertools.islice(positions, 100 * _MAX_TRIES), key=sum)[:_MAX_TRIES]:
        arguments = {key: values[pick] for (key, values), pick in zip(choices.items(), picks)}
        try:
            attempt(**arguments)
        except LanewiseError:
            continue
        return arguments
    return None


def valid_arguments(
    name: str, attempt: Callable[..., Any], side: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Labelled keywords that `attempt` accepts: for the last and the first dim, if it takes one."""
    parameters, kinds = TABLE[name].signature.parameters, TABLE[name].kinds
    choices = {
        k: _candidates(kinds[k], side) for k, p in parameters.items() if p.default is p.empty
    }
    hints = {key: [value] for key, value in _hints(side).get(name, {}).items()}
    choices |= hints
    dims = (-1, 0) if "dim" in parameters.keys() - hints else ()
    variants = {f"{name}, dim {dim}": {"dim": [dim]} for dim in dims}
    found = {label: _find(attempt, choices | extra) for label, extra in variants.items()}
    if not any(found.values()):
        optional = {k: [p.default, *_candidates(kinds[k], side)] for k, p in parameters.items()}
        found = {name: _find(attempt, choices) or _find(attempt, optional | choices)}
    return ((label, arguments) for label, arguments in found.items() if arguments is not None)


def calls(name: str, side: int = 512) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Labelled calls of an operator that run."""
    function = derive(Tensor, TABLE[name])
    for label, arguments in valid_arguments(name, function, side):
        yield label, functools.partial(function, **arguments)
