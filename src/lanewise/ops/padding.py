"""Padding."""

from __future__ import annotations

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, Size
from lanewise.ops import primitives
from lanewise.ops.dims import positions
from lanewise.ops.promotion import checked_value
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dims, Value

_MODES = ("constant", "reflect", "replicate", "circular", "symmetric")


@operator(Naming.KEEPS)
def pad(
    input: Value,
    pad: Shape,
    mode: str = "constant",
    value: Number | None = None,
    *,
    dim: Dims | None = None,
) -> Value:
    """Return `input` extended by (before, after) pairs. A negative width cuts instead.

    The pairs belong to the dims in `dim`, in that order, or by default to the last dim, the one
    before it, and so on. For `a b c` and two elements before it, `mode` gives:

    - "constant": `v v a b c`, where v is `value` or 0
    - "reflect": `c b a b c`
    - "symmetric": `b a a b c`, which SciPy's ndimage calls "reflect"
    - "replicate": `a a a b c`
    - "circular": `b c a b c`
    """
    if mode not in _MODES:
        raise ArgumentError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if mode != "constant" and value is not None and value != 0:
        raise ArgumentError(f"mode {mode!r} takes no value")
    dims = range(input.ndim)[::-1][: len(pad) // 2] if dim is None else positions(dim, input.ndim)
    if len(pad) != 2 * len(dims):
        raise ShapeError(f"pad needs two widths for each dim, and has {len(pad)} for {len(dims)}")
    widths = {d: (a, b) for d, a, b in zip(dims, pad[::2], pad[1::2]) if a != 0 or b != 0}
    for d, (before, after) in widths.items():
        _check_widths(mode, d, input.shape[d], before, after)

    if mode in ("constant", "circular"):  # as in PyTorch, these cut before they extend
        cuts = {
            d: (sizes.positive(-a), sizes.positive(-b))
            for d, (a, b) in widths.items()
            if a < 0 or b < 0
        }
        input = primitives.window(
            input, {d: (a, input.shape[d] - a - b, 1) for d, (a, b) in cuts.items()}
        )
        widths |= {d: (widths[d][0] + a, widths[d][1] + b) for d, (a, b) in cuts.items()}
    if mode != "constant":
        return primitives.border(input, mode, widths)
    shape = tuple(size + sum(widths.get(d, ())) for d, size in enumerate(input.shape))
    fill = checked_value(0 if value is None else value, input.dtype)
    starts = tuple(widths.get(d, (0, 0))[0] for d in range(input.ndim))
    if not widths:
        return input
    return primitives.embed(primitives.broadcast_to(fill, shape), input, starts)


def _check_widths(mode: str, dim: int, size: Size, before: Size, after: Size) -> None:
    kept = size - sizes.positive(-before) - sizes.positive(-after)
    if (kept if mode in ("constant", "circular") else size + before + after) < 0:
        raise ShapeError(f"widths ({before}, {after}) cut more than dim {dim} of size {size} has")
    if mode == "constant":
        return
    limit = {"reflect": size - 1, "circular": kept}.get(mode)
    if size == 0 or (limit is not None and (before > limit or after > limit)):
        raise ShapeError(
            f"dim {dim} of size {size} is too short to {mode}-pad by ({before}, {after})"
        )
