"""Decides which of a kernel's results go straight to memory, since no cache could keep them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lanewise.ir import lang, sizes
from lanewise.ir.lang import CACHE_LINE
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.body import Element, Expr, extent, postorder

_LONG_ROW = 1 << 14  # bytes. At its ends, lines are part streamed and part cached, which is slow.


def stream_if_large(
    frame: Frame, targets: Sequence[Element], values: Iterable[Expr], length: Size, joined: Size = 0
) -> None:
    """For a kernel that stores `values` in `targets`, in rows of this length.

    If it writes one piece of a result, that has `joined` bytes.
    """
    cache = lang.machine().cache_bytes
    read = [x for x in postorder(values) if isinstance(x, Element)]
    touched = {x.buffer: x for x in (*read, *targets)}.values()
    total = sum(x.dtype.itemsize * sizes.product(map(extent, x.variables)) for x in touched)
    if not cache or sizes.bounds(total + 2 * joined)[1] < cache:
        return
    is_large, is_piece = (frame.size(n) >= cache * 5 // 4 for n in (total, 2 * joined))
    for target in targets:
        if all(x.buffer.whole is not target.buffer.whole for x in read):  # or it is cached anyway
            row = frame.size(length) * target.dtype.itemsize
            is_long = (is_large | is_piece) & (row >= _LONG_ROW)
            frame.streamed[target.buffer] = is_long | is_large & (row & CACHE_LINE - 1 == 0)
