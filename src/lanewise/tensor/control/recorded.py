"""Records `cond`, `while_loop` and `scan` in the trace that is under way."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from lanewise.errors import DTypeError, NeedsPython, ShapeError
from lanewise.ir.dtypes import bool_, int64
from lanewise.ops import control, primitives
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Value
from lanewise.ops.writing import Pick
from lanewise.tensor import names
from lanewise.tensor.api.apply import user_line
from lanewise.tensor.control.carries import Carries
from lanewise.tensor.control.leaves import Leaf, is_data, is_same, leaves_like, respelled
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace, tree
from lanewise.tracing.bodies import Body, finish
from lanewise.tracing.tensor_base import traced

_DISAGREE = "cond: true_fn returns %s where false_fn returns %s"


def _recording() -> trace.Trace:
    recording = trace.current()
    recording.graph.origin = user_line()
    return recording


def _truth(item: Any, subject: str) -> Value:
    if not is_data(item):
        raise DTypeError(f"{subject} must be a bool or a tensor, not {item.__class__.__name__}")
    leaf = Leaf.of(item)
    if any(size != 1 for size in leaf.value.shape):
        raise ShapeError(f"{subject} must have one element, and is {leaf}; use any() or all()")
    return primitives.cast(primitives.rearrange(leaf.value, []), bool_)


def cond(pred: Tensor, branches: Sequence[Callable[[], Any]]) -> Any:
    recording = _recording()
    truth = _truth(pred, "cond: pred")
    bodies = [Body(recording, "cond", x, is_loop=False) for x in (truth, truth.logical_not())]
    items: list[list[Any]] = [[], []]
    leaves: list[dict[int, Leaf]] = []
    for body, branch, own in zip(bodies, branches, items):
        with body.tracing():
            if not leaves:
                structure = tree.flatten(branch(), own)
            else:
                own += leaves_like(structure, branch(), _DISAGREE)
            leaves.append({k: Leaf.of(item) for k, item in enumerate(own) if is_data(item)})

    joined: dict[int, Leaf] = {}
    for k, pair in enumerate(zip(*items)):
        if is_same(*pair):
            continue
        if not all(map(is_data, pair)):
            kinds = (repr(x) if not is_data(x) else own[k] for x, own in zip(pair, leaves))
            raise DTypeError(_DISAGREE % tuple(kinds))
        if any(any(map(b.defines, own[k].value.shape)) for b, own in zip(bodies, leaves)):
            raise NeedsPython("cond: a branch returns a size that it found from the data")
        with bodies[1].block.recording():
            joined[k] = leaves[0][k].joined(leaves[1][k], _DISAGREE)
        if leaves[0][k].value.ndim != leaves[1][k].value.ndim:
            raise ShapeError(_DISAGREE % (leaves[0][k], leaves[1][k]))
    for body, found in zip(bodies, leaves):
        with body.block.recording():
            body.block.results = [found[k].made_like(like) for k, like in joined.items()]

    def add(written: list[Value], stores: bool) -> list[Value]:
        return control.branch(truth, [body.block for body in bodies], written, stores=stores)

    for (k, like), value in zip(joined.items(), finish(recording, bodies, add)):
        items[0][k] = like.holding(value, leaves[0][k], leaves[1][k])
    return tree.unflatten(structure, iter(items[0]))


def while_loop(
    cond_fn: Callable[..., Any], body_fn: Callable[..., tuple[Any, ...]], initial: tuple[Any, ...]
) -> Any:
    """The condition is computed at the end of each round, where it fuses with the body."""
    recording, carries = _recording(), Carries("while_loop", initial)
    subject = "while_loop: the result of cond_fn"
    goes_on = _truth(cond_fn(*carries.initial()), subject)
    while True:
        recording.graph.origin = user_line()
        carries.prepare()
        body = Body(recording, "while_loop", goes_on, is_loop=True)
        with body.tracing():
            returned = body_fn(*carries.enter(body))
            items = carries.leaves_of(returned)
            again = _truth(cond_fn(*returned), subject)
            if carries.leave(body, items):
                body.block.parameters.append(body.stand_in(goes_on))
                body.block.results.append(again)
                break
        body.discard()

    def add(written: list[Value], stores: bool) -> list[Value]:
        return control.loop(body.block, [*written, *carries.starts, goes_on])

    return carries.final(finish(recording, [body], add))


def scan(
    step: Callable[[Any, list[Tensor]], tuple[Any, Any]],
    initial: Any,
    sequences: Sequence[Tensor],
    name: str | None,
    reverse: bool,
) -> tuple[Any, Any]:
    """Runs along dim 0, which is called `name`, and stacks along it."""
    recording, carries = _recording(), Carries("scan", initial)
    aliases = [*map(recording.alias_of, sequences)]
    length = aliases[0].type.shape[0]
    has_rounds = as_value(length, int64) > 0
    in_place = False  # whether the sequences get written, so that an element must be a view
    while True:
        carries.prepare()
        sliced = [primitives.iota(length)] if in_place else [alias.read() for alias in aliases]
        body = Body(recording, "scan", has_rounds, is_loop=True)
        with body.tracing():
            elements = [body.element(x, reverse=reverse) for x in sliced]
            if in_place:
                views = [alias.picked(Pick((0,), elements)) for alias in aliases]
            else:
                views = [
                    recording.fresh(x, a.names[1:], a.device) for x, a in zip(elements, aliases)
                ]
                for view in views:
                    view.storage.home = None  # it is not the body's own memory
            carry, y = step(carries.enter(body), [traced(Tensor, view) for view in views])
            items: list[Any] = []
            structure = tree.flatten(y, items)
            ys = {k: _with_outer_sizes(body, x) for k, x in enumerate(items) if is_data(x)}
            if not in_place and (
                any(view.storage.writes for view in views)
                or any(alias.storage in body.written() for alias in aliases)
            ):
                in_place = True
            elif carries.leave(body, carries.leaves_of(carry)):
                break
        body.discard()
    body.block.parameters += elements
    body.block.results += [leaf.value for leaf in ys.values()]

    def add(written: list[Value], stores: bool) -> list[Value]:
        carried = [*written, *carries.starts]
        return control.scan(body.block, carried, sliced, length, reverse=reverse)

    values = finish(recording, [body], add)
    for (k, leaf), value in zip(ys.items(), values[len(carries.starts) :]):
        labels = names.distinct((name, *leaf.names))
        items[k] = replace(leaf, names=labels, is_number=False).holding(value)
    return carries.final(values), tree.unflatten(structure, iter(items))


def _with_outer_sizes(body: Body, item: Any) -> Leaf:
    """A size that is found in each round must be the same in all, to be stacked."""
    leaf = Leaf.of(item)
    shape = tuple(operator.index(n) if body.defines(n) else n for n in leaf.value.shape)
    return replace(leaf, value=respelled(leaf.value, shape))
