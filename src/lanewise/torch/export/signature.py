"""The containers of an exported model's inputs and outputs, as the trees of a saved program."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import torch

Keys: TypeAlias = tuple[Any, ...]  # from the outermost container to a leaf


def parameters_of(exported: torch.export.ExportedProgram) -> tuple[dict[str, Any], dict[str, Any]]:
    """The `TreeSpec` of each positional and of each keyword argument, by name."""
    args, kwargs = exported.call_spec.in_spec.children()
    known = exported.module_call_graph[0].signature.forward_arg_names
    names = known or [f"arg{k}" for k in range(args.num_children)]
    return dict(zip(names, args.children())), dict(zip(kwargs.context, kwargs.children()))


def spread(dynamic_shapes: Any, forward: Callable[..., Any]) -> Any:
    """`dynamic_shapes` has one entry for all of `*args`, where an export has `args_0` and on."""
    parameters = inspect.signature(forward).parameters
    name = next((p.name for p in parameters.values() if p.kind is p.VAR_POSITIONAL), None)
    if name is None or not isinstance(dynamic_shapes, tuple | list | dict):
        return dynamic_shapes
    if not isinstance(dynamic_shapes, dict):
        dynamic_shapes = dict(zip(parameters, dynamic_shapes))
    return dynamic_shapes | {f"{name}_{k}": x for k, x in enumerate(dynamic_shapes.get(name) or ())}


def tree_of(spec: Any, keys: Keys, leaf: Callable[[Keys], Any]) -> Any:
    """`leaf` is called for the leaves in PyTorch's order."""
    if spec.is_leaf():
        return leaf(keys)
    tag, fields = _kind(spec)
    pairs = [
        [key, tree_of(child, (*keys, key), leaf)]
        for key, child in zip(fields or range(spec.num_children), spec.children())
    ]
    if tag == "record" and isinstance(spec.context[0], list):  # a dataclass lists its Nones apart
        pairs += [[key, {"constant": None}] for key in spec.context[1]]
    return {tag: [tree for _, tree in pairs] if fields is None else pairs}


def _kind(spec: Any) -> tuple[str, list[Any] | None]:
    """A class of the user's own cannot be saved, but the names of its fields can."""
    kind, context = spec.type, spec.context
    if kind in (dict, collections.OrderedDict, collections.defaultdict):
        return "dict", context[1] if kind is collections.defaultdict else context
    if kind is collections.namedtuple:
        return "namedtuple", list(context._fields)
    if hasattr(kind, "n_fields"):  # one of torch.return_types
        return "namedtuple", list(kind.__match_args__)
    if isinstance(context, list) and context:
        names = context[0] if isinstance(context[0], list) else context  # of a dataclass, or not
        if len(names) == spec.num_children and all(type(name) is str for name in names):
            return "record", names
    return "list" if kind is list else "tuple", None


def name_for(keys: Keys, taken: Collection[str]) -> str:
    name = ".".join(map(str, keys))
    while name in taken:
        name += "_"
    return name
