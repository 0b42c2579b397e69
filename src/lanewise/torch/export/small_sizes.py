"""Finds the sizes 0 and 1 at which a module does something else than its exported graph.

PyTorch traces as if every dynamic size were at least 2, so `if batch == 1` leaves no mark on the
graph. Many models have such a branch only to save work, so it is the answers that are compared.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from lanewise.errors import ShapeError
from lanewise.programs import expressions
from lanewise.programs.interface import Interface
from lanewise.torch import private

_FEW_DIMS = 4  # up to this many are set to 1 in every combination
_SCALES = (1.0, 1e4)  # of random floats; the larger finds clamps
# Of the digits of a float, the share that two ways to compute one answer must have in common.
_DIGITS = 0.6
_CONTAINERS = (list, dict, set, collections.OrderedDict)

Outcome = list[Any] | None  # the leaves of a result, or None for an exception


class SmallSizes:
    def __init__(
        self, model: torch.nn.Module, exported: ExportedProgram, args: Any, kwargs: Any
    ) -> None:
        self._model = model
        self._written: dict[str, torch.Tensor] = {}
        self._leaves, self._rebuild = private.flattened((args, kwargs or {}))
        self._graph, self._specs = exported.graph_module, exported.graph_signature.input_specs
        self._weights = exported.state_dict | exported.constants
        given = filter(torch.is_tensor, [*self._weights.values(), *self._leaves])
        self._dtypes = {x.dtype for x in given if x.is_floating_point()}

    def conditions(self, interface: Interface, written: Iterable[str]) -> list[Any]:
        """What a program must require, so that it refuses those sizes.

        What a call leaves in the `written` buffers is part of its answer.
        """
        self._written = {name: self._weights[name] for name in written}
        refused: list[dict[str, int]] = []
        with torch.no_grad(), torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
            for sizes in _combinations(list(interface.dims)):
                if any(fewer.items() <= sizes.items() for fewer in refused):
                    continue
                try:
                    shapes = list(interface.shapes_for(sizes).values())
                except ShapeError:  # refused already
                    continue
                if any(self._differs(x, shapes) for x in self._probes(shapes)):
                    refused.append(sizes)
        return [
            expressions.folded("or", [{"ne": [{"dim": name}, n]} for name, n in sizes.items()])
            for sizes in refused
        ]

    def _probes(self, shapes: list[tuple[int, ...]]) -> Iterator[Callable[[Any], Any]]:
        """Ways to make an input from its example, which may be too uniform to tell two apart."""
        yield lambda x: x
        tensors = [*filter(torch.is_tensor, self._leaves)]
        if all(0 not in shape for shape in shapes):
            if any(x.is_floating_point() for x in tensors):
                yield from (functools.partial(_at_random, scale=scale) for scale in _SCALES)
            elif not all(x.bool().any() for x in tensors):
                yield functools.partial(_at_random, scale=1.0)

    def _differs(self, probe: Callable[[Any], Any], shapes: list[tuple[int, ...]]) -> bool:
        torch.default_generator.manual_seed(0)
        full = [probe(x) if torch.is_tensor(x) else x for x in self._leaves]
        remaining = iter(shapes)
        small = [_resized(x, next(remaining)) if torch.is_tensor(x) else x for x in full]
        found = self._of_graph(small)
        if self._agree(found, self._of(self._model, small)):
            return False
        if self._agree(self._of_graph(full), self._of(self._model, full)):
            return True
        # The model knows when it is being exported, so only another export is like the first.
        return not self._agree(found, self._of(self._through_export, small))

    def _through_export(self, /, *args: Any, **kwargs: Any) -> Any:
        return torch.export.export(self._model, args, kwargs).module()(*args, **kwargs)

    def _of(self, function: Callable[..., Any], leaves: list[Any]) -> Outcome:
        args, kwargs = self._rebuild(_copies(leaves))
        written = self._written.values()
        with _unchanged(self._model, written), _restored(written), contextlib.suppress(Exception):
            results = _copies(private.flattened(function(*args, **kwargs))[0])
            buffers = dict(self._model.named_buffers(remove_duplicate=False))
            return results + _copies(buffers.get(name, x) for name, x in self._written.items())
        return None

    def _of_graph(self, leaves: list[Any]) -> Outcome:
        given = iter(leaves)
        inputs = [
            next(given) if spec.kind is InputKind.USER_INPUT else self._weights[spec.target]
            for spec in self._specs
        ]
        with _restored(self._written.values()), contextlib.suppress(Exception):
            return _copies([*self._graph(*inputs), *self._written.values()])
        return None

    def _agree(self, ours: Outcome, theirs: Outcome) -> bool:
        if ours is None or theirs is None:
            return ours is theirs
        return len(ours) == len(theirs) and all(map(self._are_close, ours, theirs))

    def _are_close(self, a: Any, b: Any) -> bool:
        if not (torch.is_tensor(a) and torch.is_tensor(b)):
            return type(a) is type(b) and repr(a) == repr(b)
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return False
        if torch.equal(a, b) or not a.is_floating_point():
            return bool(torch.equal(a, b))
        tolerance = max(torch.finfo(dtype).eps for dtype in {a.dtype, *self._dtypes}) ** _DIGITS
        typical = b[b.isfinite() & (b != 0)].abs().median().nan_to_num().item()
        return bool(torch.allclose(a, b, tolerance, tolerance * typical, equal_nan=True))


def _copies(leaves: Iterable[Any]) -> list[Any]:
    return [x.clone() if torch.is_tensor(x) else x for x in leaves]


def _combinations(dims: Sequence[str]) -> Iterator[dict[str, int]]:
    """The smaller ones first."""
    counts = range(1, len(dims) + 1) if len(dims) <= _FEW_DIMS else (1, len(dims))
    for count in counts:
        yield from (dict.fromkeys(names, 1) for names in itertools.combinations(dims, count))
    yield from ({name: 0} for name in dims)


def _resized(x: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return x[tuple(map(slice, shape))].contiguous()


def _at_random(x: torch.Tensor, scale: float) -> torch.Tensor:
    """Integers may be indices or masks, so only zeros change, and only to ones."""
    if x.is_floating_point():
        return (torch.randn(x.shape) * scale).to(x.dtype)
    return x if x.bool().any() else torch.ones_like(x)


@contextlib.contextmanager
def _restored(tensors: Iterable[torch.Tensor]) -> Iterator[None]:
    """For those that the model may also hold elsewhere, as a cache object does."""
    before = [(tensor, tensor.clone()) for tensor in tensors]
    try:
        yield
    finally:
        with torch.inference_mode():  # which may write to a tensor that was made in either mode
            for tensor, contents in before:
                tensor.copy_(contents)


@contextlib.contextmanager
def _unchanged(model: torch.nn.Module, spared: Iterable[torch.Tensor]) -> Iterator[None]:
    """Whatever a call assigns to the model's attributes, or writes to other buffers, is undone."""
    kept = set(map(id, spared))
    before = [(vars(module), vars(module).copy()) for module in model.modules()]
    try:
        for state, _ in before:
            state |= {k: copy.copy(x) for k, x in state.items() if type(x) in _CONTAINERS}
        for module in model.modules():
            for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False):
                setattr(module, name, buffer if id(buffer) in kept else buffer.clone())
        yield
    finally:
        for state, saved in before:
            state.clear()
            state |= saved
