"""Tells `explain` what only this door knows: fallbacks, graph breaks, and what a graph writes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import torch
from torch import fx

from lanewise.runtime.watching import watching
from lanewise.torch import private
from lanewise.torch.aten.origins import origin_in, origin_of


def handed_over(name: str, origin: str, run: Callable[[], Any], *, is_pure: bool = False) -> Any:
    """Return `run()`, which PyTorch computes."""
    if (watcher := watching.get()) is None:
        return run()
    keep_generator()
    return watcher.fall_back(name, origin, run, is_pure=is_pure)


def keep_generator() -> None:
    """A watcher repeats a call, and must leave the random stream as one call would."""
    if (watcher := watching.get()) is not None:
        watcher.preserve(torch.default_generator, _saved_generator)


def fallback(node: fx.Node, name: str) -> Callable[..., Any]:
    """What the node calls, as a function that a watcher sees."""
    target, origin, is_pure = node.target, origin_of(node), _is_pure(node.target)

    def run_in_pytorch(*args: Any, **kwargs: Any) -> Any:
        return handed_over(name, origin, partial(target, *args, **kwargs), is_pure=is_pure)

    return run_in_pytorch


def _is_pure(target: Any) -> bool:
    """A custom operator may do anything, and a random one would move its generator on."""
    return (
        private.is_overload(target)
        and target.namespace == "aten"
        and not private.mutates(target)
        and torch.Tag.nondeterministic_seeded not in target.tags
    )


def graph(
    compiled: Callable[..., Any], module: fx.GraphModule, written: Collection[int]
) -> Callable[..., Any]:
    """`compiled`, which was made from a graph of Dynamo's and writes to these of its inputs."""
    ending = private.graph_break_of(module)
    if ending is None and not written:
        return compiled

    def call(*args: Any) -> Any:
        if (watcher := watching.get()) is None:
            return compiled(*args)
        for x in (args[k] for k in written):
            if private.is_plain(x) and not watcher.has_made(x.untyped_storage().data_ptr()):
                watcher.preserve((x.data_ptr(), x.dtype, x.shape, x.stride()), partial(_saved, x))
        results = compiled(*args)
        if ending is not None:
            watcher.note_break(ending.reason, origin_in(ending.stack))
        return results

    return call


def _saved_generator() -> Callable[[], None]:
    return partial(torch.set_rng_state, torch.get_rng_state())


def _saved(x: torch.Tensor) -> Callable[[], None]:
    """Restoring counts as a write, so that nothing derived from the interim contents is kept."""
    x = x.detach()[tuple(slice(None if step else 1) for step in x.stride())]
    before = x.clone()

    def restore() -> None:
        with torch.inference_mode():  # which can write to every kind of tensor
            x.copy_(before)

    return restore
