"""`cond`, `while_loop` and `scan`.

Each is traced, eagerly too. Beside that stands its meaning in Python, which runs where compiled
code could not keep it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

from lanewise.errors import DTypeError, NeedsPython, ShapeError
from lanewise.ir.dtypes import float64
from lanewise.ops.dims import position
from lanewise.tensor import names
from lanewise.tensor.api.apply import explaining
from lanewise.tensor.api.surface import FUNCTIONS
from lanewise.tensor.control import recorded
from lanewise.tensor.control.leaves import is_data, leaves_like
from lanewise.tensor.control.numbers import TracedNumber, is_number
from lanewise.tensor.tensor import Tensor, as_tensor, asarray
from lanewise.tracing import tree
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.immediate import ImmediateTrace
from lanewise.tracing.tensor_base import active_trace, is_array

Result = TypeVar("Result")


def cond(
    pred: Any,
    true_fn: Callable[..., Result],
    false_fn: Callable[..., Result],
    operands: Sequence[Any] = (),
) -> Result:
    """Return `true_fn(*operands)` if `pred` is true, and `false_fn(*operands)` if it is not.

    `pred` is a bool or a tensor of one element. Given a tensor, both functions are traced and one
    runs, so their results must agree in nesting, dtypes, shapes and names.
    """
    _require_functions("cond", true_fn=true_fn, false_fn=false_fn)
    pred, operands = _adopted((pred, _as_tuple("cond: operands", operands)))
    branches = [partial(function, *operands) for function in (true_fn, false_fn)]

    def in_python() -> Result:
        return branches[not pred]()

    if is_number(pred) and not isinstance(pred, TracedNumber):
        return in_python()
    return _run("cond", partial(recorded.cond, pred, branches), in_python)


def while_loop(
    cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]
) -> tuple[Any, ...]:
    """Replace `carried_inputs` by `body_fn(*them)` while `cond_fn(*them)`, and return the last.

    They are tensors and numbers, which may be nested, and which keep their dtypes, shapes and
    names. The functions are traced, so their Python does not run in each round.
    """
    _require_functions("while_loop", cond_fn=cond_fn, body_fn=body_fn)
    initial: tuple[Any, ...] = _adopted(_as_tuple("while_loop: carried_inputs", carried_inputs))

    def step(*carried: Any) -> tuple[Any, ...]:
        result: tuple[Any, ...] = _adopted(
            _as_tuple("while_loop: the result of body_fn", body_fn(*carried))
        )
        return result

    def in_python() -> tuple[Any, ...]:
        carried = initial
        while cond_fn(*carried):
            carried = step(*carried)
        return carried

    return _run("while_loop", partial(recorded.while_loop, cond_fn, step, initial), in_python)


def scan(
    combine_fn: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any,
    *,
    dim: int | str = 0,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = combine_fn(carry, x)` for each slice `x` of `xs`. Return `(carry, ys)`.

    `init`, `xs` and `y` may be nested. The `y`s are stacked along `dim`, or along dim 0 if they
    have too few dims for that, each in the place of its `x`. `reverse` starts from the end.
    """
    _require_functions("scan", combine_fn=combine_fn)
    if not isinstance(reverse, bool):
        raise DTypeError(f"scan: reverse must be True or False, not {reverse!r}")
    init, xs = _adopted((init, xs))
    items: list[Any] = []
    structure = tree.flatten(xs, items)
    tensors = [item for item in items if item is not None]
    if not tensors:
        return init, []
    places, name = _scanned_dims(tensors, dim)

    def step(carry: Any, elements: list[Tensor]) -> tuple[Any, Any]:
        remaining = iter(elements)
        x = tree.unflatten(structure, (item if item is None else next(remaining) for item in items))
        returned = combine_fn(carry, x)
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise DTypeError("scan: combine_fn must return a pair (carry, y), and y may be None")
        return _adopted(returned[0]), returned[1]

    def placed(y: Any) -> Any:
        return y.movedim(0, places[0]) if is_data(y) and 0 < places[0] < y.ndim else y

    def run(way: Callable[..., tuple[Any, Any]]) -> tuple[Any, Any]:
        sequences = [x.movedim(place, 0) if place else x for x, place in zip(tensors, places)]
        carry, ys = way(step, init, sequences, name, reverse)
        return carry, tree.map_leaves(placed, ys)

    return _run("scan", partial(run, recorded.scan), partial(run, _scan_in_python))


def _scanned_dims(tensors: list[Any], dim: Any) -> tuple[list[int], str | None]:
    """Its position in each tensor, and its name."""
    for x in tensors:
        if not isinstance(x, Tensor) or not x.ndim:
            kind = "a 0-d tensor" if isinstance(x, Tensor) else x.__class__.__name__
            raise DTypeError(f"scan: xs must hold tensors with a dim to run along, not {kind}")
    with explaining("scan", {"xs": tensors}):
        dim = dim if isinstance(dim, str) else position(names.find(dim, ()), tensors[0].ndim)
        places = [position(names.find(dim, x.names), x.ndim) for x in tensors]
        if any(x.shape[k] != tensors[0].shape[places[0]] for x, k in zip(tensors, places)):
            raise ShapeError(f"the tensors of xs differ in length along dim {dim!r}")
        return places, names.unify([x.names[k : k + 1] for x, k in zip(tensors, places)])[0]


def _scan_in_python(
    step: Callable[[Any, list[Tensor]], tuple[Any, Any]],
    carry: Any,
    sequences: Sequence[Tensor],
    name: str | None,
    reverse: bool,
) -> tuple[Any, Any]:
    order, rounds = -1 if reverse else 1, list[list[Any]]()
    for k in range(len(sequences[0]))[::order]:
        carry, y = step(carry, [x[k] for x in sequences])
        if not rounds:
            structure = tree.flatten(y, [])
        items = leaves_like(structure, y, "scan: y holds %s, and later %s")
        rounds.append([_snapshot(item) if is_data(item) else item for item in items])
    if not rounds:
        raise ShapeError("scan: xs is empty, and combine_fn cannot be traced to find what ys holds")

    def stacked(ys: tuple[Any, ...]) -> Any:
        return FUNCTIONS["stack"](ys).rename(name, *ys[0].names) if is_data(ys[0]) else ys[0]

    return carry, tree.unflatten(structure, map(stacked, zip(*rounds[::order])))


def _snapshot(item: Any) -> Tensor:
    return asarray(item, dtype=float64) if isinstance(item, float) else as_tensor(item).clone()


def _require_functions(name: str, **functions: Any) -> None:
    for key, function in functions.items():
        if not callable(function):
            raise DTypeError(f"{name}: {key} must be a function, not {type(function).__name__}")


def _as_tuple(subject: str, item: Any) -> tuple[Any, ...]:
    if not isinstance(item, tuple | list):
        raise DTypeError(f"{subject} must be a tuple or list, not {item.__class__.__name__}")
    return tuple(item)


def _adopted(item: Any) -> Any:
    """With tensors in place of arrays."""
    return tree.map_leaves(lambda x: as_tensor(x) if is_array(x) and not is_number(x) else x, item)


class _Eager(Compiled):
    """Serves one call, of a function that closes over all its tensors."""

    def _new_trace(self) -> ImmediateTrace:
        return ImmediateTrace(self._name)

    def _call_on_copies(self, *_: Any) -> NoReturn:
        raise NeedsPython("it writes to a tensor that overlaps another")


def _run(name: str, record: Callable[[], Result], in_python: Callable[[], Result]) -> Result:
    def either() -> Result:
        recording = active_trace.get()
        return in_python() if recording is None or recording.unrolls else record()

    result: Result = _Eager(either, name, Tensor, is_operator=False).call((), {})
    return result
