"""Every operator in the table, against PyTorch and finite differences, to second order.

Calls come from an operator's signature. A new operator for which that is not enough fails here
until it is listed in `CALLS`, or in `NOT_DIFFERENTIABLE` with the reason.
"""

import itertools
import zlib

import numpy as np
import pytest
import torch

from lanewise.ops import TABLE
from lanewise.ops.kinds import takes_tensors
from tests.support.gradcheck import Call, check_gradients, float_results, torch_function


class Floats:
    """Stands for a random argument of this shape, and from this range if one is given."""

    def __init__(self, *shape, names=None, within=None):
        self.shape, self.names, self.within = shape, names, within


M, ROW, CUBE, ONE = Floats(3, 4), Floats(4), Floats(2, 3, 4), Floats()
Q = Floats(2, within=(0, 1))
INDEX = np.array([3, 0, 3])
INDICES = np.array([[3, 0, 3], [1, 1, 2]])
DISTINCT = np.array([[3, 0, 1], [1, 2, 0]])
MASK = np.arange(12).reshape(3, 4) % 3 == 0

NOT_DIFFERENTIABLE = {
    **dict.fromkeys(["detach", "overwrite"], "it exists to divert gradients"),
    **dict.fromkeys(
        ["one_hot", "nonzero", "first_nonzero", "search_sorted"],
        "it gives only integers",
    ),
    **dict.fromkeys(
        ["count_masked", "count_bins", "count_classes", "count_repeats"], "it gives only a size"
    ),
    **dict.fromkeys(
        ["count_below", "equal_bins", "known_extreme", "tally"], "it serves only NumPy's arrays"
    ),
    **dict.fromkeys(
        [
            "median_filter",
            "mode_filter",
            "percentile_filter",
            "rank_filter",
            "border_element",
            "move_count",
            "move_median",
            "move_quantile",
            "clipped",
            "mark_empty",
            "mode_counts",
            "numpy_median",
            "numpy_quantile",
            "label_range",
            "enumerate_labels",
            "distribute",
            "quantile_of_groups",
            "stepped_quantile_of_groups",
            "stepped_quantile_between",
            "mode_of_groups",
            "order_keys",
            "quantile_ranks",
            "quantile_of_keys",
            "partition",
            "quantile_of_present",
            "ranks",
            "trimmed_mean",
            "weighted_quantile",
        ],
        "it belongs to lanewise.numpy, whose libraries have no gradients",
    ),
    **dict.fromkeys(["bits_as", "histc"], "it gives only bits or counts"),
    "is_nodata": "it gives only booleans",
    **dict.fromkeys(["rand", "randn", "randint", "require"], "it takes no floats"),
    **{
        name: "only the PyTorch backend calls it, where PyTorch's own autograd differentiates"
        for name, op in TABLE.items()
        if not op.public and (".ops.nn." in op.definition.__module__ or name.endswith("_gradient"))
    },
    "quantile_ranked_in_float64": "only the PyTorch backend calls it, where no gradient is needed",
    **{name: "it takes no floats" for name in TABLE if name.startswith("bitwise_")},
    **{
        name: "it reads only the shape and dtype of its input"
        for name in TABLE
        if name.endswith("_like") or name.startswith("new_")
    },
}

ONLY_FINITE_DIFFERENCES = {
    "floor_divide": "PyTorch refuses to give its zero gradient",
    "hardsigmoid": "PyTorch lacks its second order",
    **dict.fromkeys(["contract", "nanmode"], "PyTorch lacks it"),
    **{name: "it is not called as PyTorch's is" for name, op in TABLE.items() if not op.public},
}

CALLS = {
    "add": [Call(M, ROW), Call(Floats(3, 1), ROW, alpha=2.5)],
    "addmm": [Call(Floats(2), M, Floats(4, 2), beta=0.5, alpha=2)],
    "addmv": [Call(Floats(3), M, ROW, beta=0.5, alpha=2)],
    "baddbmm": [Call(Floats(2), CUBE, Floats(2, 4, 2), beta=0.5, alpha=2)],
    "diag": [Call(M, 1), Call(ROW, -2)],
    "take_along_dim": [Call(M, INDICES[:1], 1)],
    "arrange": [Call(M, (1, None, 0))],
    "bmm": [Call(CUBE, Floats(2, 4, 2))],
    "broadcast_to": [Call(ROW, (3, 4))],
    "cast": [Call(M, "float64")],
    "cat": [Call([M, Floats(3, 1), Floats(3, 2)], 1)],
    "chunk": [Call(M, 3, 1)],
    "clamp": [Call(M, ROW, Floats(3, 1)), Call(M, max=0.5)],
    "compact": [Call(Floats(12), MASK.ravel(), 4)],
    "contract": [Call(Floats(3, 4, names=("i", "j")), Floats(4, 2, names=("j", "k")), "j")],
    "div": [Call(M, ROW), Call(M, ROW, rounding_mode="floor")],
    "dot": [Call(ROW, ROW)],
    "einsum": [Call("bij,kj->kb", [CUBE, M]), Call("ii,i->i", [Floats(4, 4), ROW])],
    "expand": [Call(Floats(3, 1), (2, 3, 4))],
    "expand_as": [Call(ROW, MASK)],
    "flip": [Call(M, (0, 1))],
    "fourier": [Call(M, None, 1, 3, False), Call(M, Floats(3, 4), 0, 3, True)],
    "gather": [Call(M, 1, INDICES), Call(M, 1, INDEX[:, None])],
    "index_add": [Call(M, 1, INDEX, Floats(3, 3), alpha=2)],
    "index_copy": [Call(M, 1, DISTINCT[0], Floats(3, 3))],
    "index_fill": [Call(M, 1, INDEX, ONE), Call(M, 1, INDEX, 2.0)],
    "index_select": [Call(M, 1, INDEX)],
    "kthvalue": [Call(M, 2)],
    "layer_norm": [Call(M, (4,), ROW, ROW)],
    "linear": [Call(CUBE, Floats(2, 4), Floats(2))],
    "logsumexp": [Call(M, (0, 1)), Call(M, 1, True)],
    "masked_fill": [Call(M, MASK, ONE)],
    "masked_put": [Call(M, 0, MASK, Floats(4), False)],
    "masked_scatter": [Call(M, MASK, Floats(5))],
    "masked_select": [Call(M, MASK, 4)],
    "matmul": [Call(Floats(2, 1, 3, 4), Floats(2, 4, 2)), Call(ROW, Floats(2, 4, 3))],
    "matrix_product": [Call(CUBE, Floats(1, 4, 2))],
    "mm": [Call(M, Floats(4, 2))],
    "movedim": [Call(CUBE, 0, 2)],
    "nanquantile": [Call(M, Q, 0, True)],
    "narrow": [Call(M, 1, 1, 2)],
    "norm": [Call(M), *(Call(M, p, 1) for p in (0, 1, 3, 0.5, np.inf, -np.inf))],
    "outer": [Call(ROW, Floats(3))],
    "pad": [Call(M, (1, 2))],
    "permute": [Call(CUBE, (2, 0, 1))],
    "put_at": [
        Call(M, (1,), [INDEX[None].repeat(3, 0)], Floats(3, 3), add) for add in (False, True)
    ],
    "quantile": [Call(M, Q, 1), Call(M, 0.3, interpolation="midpoint")],
    "repeat": [Call(M, (2, 1, 2))],
    "repeat_each": [Call(M, 2, 1)],
    "repeat_unevenly": [Call(M, INDEX, 0, 6)],
    "reshape": [Call(M, (2, -1))],
    "reshape_as": [Call(Floats(12), MASK)],
    "roll": [Call(M, (1, -2), (0, 1)), Call(M, 5)],
    "scatter": [Call(M, 1, DISTINCT, Floats(2, 3))],
    "scatter_add": [Call(M, 1, INDICES, Floats(2, 3))],
    "scatter_reduce": [Call(M, 1, INDICES, Floats(2, 3), "mean", include_self=False)],
    "select": [Call(M, 1, -1)],
    "split": [Call(M, (1, 3), 1)],
    "squeeze": [Call(Floats(3, 1))],
    "stack": [Call([M, M], 1)],
    "std": [Call(M), Call(M, 1, correction=0, keepdim=True)],
    "sub": [Call(M, ROW), Call(Floats(3, 1), ROW, alpha=2.5)],
    "subscript": [Call(M, (1, slice(None, None, -2)))],
    "take_at": [Call(CUBE, (1, 2), [INDICES.reshape(1, 2, 3).repeat(2, 0) % 3] * 2)],
    "tile": [Call(M, (2,))],
    "topk": [Call(M, 2), Call(M, 2, 0, largest=False)],
    "transpose": [Call(CUBE, 0, 2)],
    "unflatten": [Call(M, 1, (2, 2))],
    "unfold": [Call(M, 1, 2, 1)],
    "view": [Call(M, (2, -1))],
    "view_as": [Call(Floats(12), MASK)],
    "where": [Call(MASK, ROW, Floats(3, 1))],
    "with_diagonal": [Call(M, Floats(3), 1, 0, 1)],
    "with_subscript": [Call(M, (1, slice(None, None, -2)), Floats(2))],
}

DOMAINS = [(-3, 3), (-0.9, 0.9), (0.2, 3), (0.1, 0.9), (1.2, 3)]


def calls_from_signature(name):
    """Tensors that broadcast and a dim. If the dim is optional, one call with and one without."""
    parameters = TABLE[name].signature.parameters
    tensors = itertools.chain([M, ROW], itertools.repeat(Floats(3, 1)))
    required = []
    for parameter in parameters.values():
        if parameter.default is parameter.empty:
            is_tensor = takes_tensors(TABLE[name].kinds[parameter.name])
            if not is_tensor and parameter.name != "dim":
                pytest.fail(f"{name} needs an entry in CALLS, for its {parameter.name!r}")
            required.append(next(tensors) if is_tensor else 1)
    yield Call(*required)
    if "dim" in parameters and parameters["dim"].default is not parameters["dim"].empty:
        yield Call(*required, dim=0)


def draw(name, call, with_torch):
    """The call as a function of its float arguments, and values at which that is finite."""
    bound, slots = call.bind(name, lambda leaf: isinstance(leaf, Floats))

    def function(xp, *xs):
        return bound(xp, *(x.rename(*s.names) if s.names else x for x, s in zip(xs, slots)))

    rng = np.random.default_rng(zlib.crc32(name.encode()))
    for domain in DOMAINS:
        xs = [rng.uniform(*slot.within or domain, slot.shape) for slot in slots]
        if not with_torch:
            return function, xs
        results = float_results(function(torch, *map(torch.tensor, xs)))
        if all(y.isfinite().all() for y in results):
            return function, xs if results else None
    pytest.fail(f"{name} is not finite on any of DOMAINS")


OPERATORS = [
    name
    for name, operator in TABLE.items()
    if name not in NOT_DIFFERENTIABLE and any(map(takes_tensors, operator.kinds.values()))
]


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name):
    with_torch = name not in ONLY_FINITE_DIFFERENCES
    assert not with_torch or torch_function(name), f"list {name} in ONLY_FINITE_DIFFERENCES"
    for call in CALLS.get(name) or calls_from_signature(name):
        function, xs = draw(name, call, with_torch)
        if xs is None:  # a comparison, a count or a position
            assert TABLE[name].derivative is None
        else:
            check_gradients(function, *xs, with_torch=with_torch)


def test_every_entry_is_an_operator():
    assert {*CALLS, *NOT_DIFFERENTIABLE, *ONLY_FINITE_DIFFERENCES} <= set(TABLE)
