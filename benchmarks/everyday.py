"""Everyday work, and the shapes, dtypes and layouts that each piece is crossed with.

A formula takes `xp`, which is PyTorch or Lanewise, and its operands. In a shape, the dims that are
-1 share whatever is left of the number of elements.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, ...]

FLAT = [(-1,)]
SHORT = [(-1, n) for n in (3, 2, 4, 5, 6, 7)]
MATRICES = [(-1, -1), (-1, 24), (24, -1), (-1, 1024), (-1, 3), (3, -1)]
ROWS = [(-1, 768), (-1, 10), (-1, 24), (-1, 100), (24, -1)]
PIXELS = [(-1, -1, n) for n in (3, 4, 2)]
PLANES = [(n, -1, -1) for n in (3, 4, 2)]
BATCHES = [(4, 32, -1, -1), (8, 3, -1, -1), (-1, 64, 14, 14)]

FLOATS = ["float32", "float64"]
NUMBERS = [*FLOATS, "int32", "uint8", "int16", "int64"]
WIDTHS = ["float32", "uint8", "float64", "int16"]
BYTES_FIRST = ["uint8", "float32", "int16", "float64"]
INTEGERS = ["int32", "uint8", "int64"]

DENSE = ["dense"]
EITHER = ["dense", "transposed"]
ANY = ["dense", "transposed", "every other"]
IMAGES = ["dense", "channels last"]


@dataclass(frozen=True)
class Draw:
    """Makes the operands of one variant of a piece of work."""

    shape: Shape
    dtype: str
    layout: str
    rng: np.random.Generator

    def dense(self, *shape: int) -> np.ndarray:
        if self.dtype in FLOATS:
            return self.rng.random(shape, np.dtype(self.dtype)) - 0.25
        return self.rng.integers(1, 100, shape, np.dtype(self.dtype))

    def array(self) -> np.ndarray:
        """One of the variant's own shape and layout."""
        first, *rest = self.shape
        match self.layout:
            case "transposed":
                return self.dense(*self.shape[::-1]).T
            case "channels last":
                return np.moveaxis(self.dense(first, *rest[1:], rest[0]), -1, 1)
            case "every other":
                return self.dense(*self.shape[:-1], 2 * self.shape[-1])[..., ::2]
        return self.dense(*self.shape)

    def mask(self, share: float = 0.5) -> np.ndarray:
        return self.rng.random(self.shape, np.float32) < share

    def indices(self, stop: int, *shape: int) -> np.ndarray:
        return self.rng.integers(0, stop, shape)


@dataclass(frozen=True)
class Work:
    name: str
    formula: Callable[..., Any]
    shapes: Sequence[Shape] = tuple(MATRICES)
    dtypes: Sequence[str] = tuple(FLOATS)
    layouts: Sequence[str] = tuple(DENSE)
    operands: Callable[[Draw], list[np.ndarray]] = lambda draw: [draw.array()]
    numpy: Callable[..., Any] | None = None  # where NumPy spells it in another way
    only_torch: bool = False  # neither NumPy nor Lanewise's own API has it

    def in_numpy(self, *arrays: Any) -> Any:
        return self.numpy(*arrays) if self.numpy else self.formula(np, *arrays)


def filled(shape: Shape, elements: int) -> Shape:
    """`shape` with about that many elements. The free dims are odd, and differ."""
    free = shape.count(-1)
    side = (elements / abs(math.prod(shape))) ** (1 / free)
    sides = iter(max(3, round(side * stretch) | 1) for stretch in ([1], [0.8, 1.25])[free - 1])
    return tuple(next(sides) if size == -1 else size for size in shape)


def two(draw: Draw) -> list[np.ndarray]:
    return [draw.array(), draw.array()]


def with_dense(draw: Draw) -> list[np.ndarray]:
    return [draw.array(), draw.dense(*draw.shape)]


def with_row(draw: Draw) -> list[np.ndarray]:
    return [draw.array(), draw.dense(draw.shape[-1])]


def with_column(draw: Draw) -> list[np.ndarray]:
    return [draw.array(), draw.dense(*draw.shape[:-1], 1)]


def with_channels(draw: Draw) -> list[np.ndarray]:
    return [draw.array(), draw.dense(draw.shape[1], 1, 1)]


def with_mask(draw: Draw) -> list[np.ndarray]:
    return [draw.array(), draw.mask()]


def with_indices(dim: int) -> Callable[[Draw], list[np.ndarray]]:
    return lambda draw: [draw.array(), draw.indices(draw.shape[dim], draw.shape[dim])]


def with_weights(*shape: int) -> Callable[[Draw], list[np.ndarray]]:
    return lambda draw: [draw.array(), draw.dense(*shape)]


def pieces(count: int, step: int = 0) -> Callable[[Draw], list[np.ndarray]]:
    """That many arrays, which share the elements. Each has `step` more rows than the last."""
    return lambda draw: [
        draw.dense(max(2, draw.shape[0] // count) + n * step, *draw.shape[1:]) for n in range(count)
    ]


def _softmax(a: np.ndarray, axis: int = -1) -> np.ndarray:
    powers = np.exp(a - a.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _layer_norm(a: np.ndarray, weight: np.ndarray) -> np.ndarray:
    centred = a - a.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * weight + weight


def _write_rows(xp: Any, a: Any) -> Any:
    y = xp.zeros_like(a)
    for i in range(40):
        y[i] = a[39 - i] * 2
    return y


def _write_columns(xp: Any, a: Any) -> Any:
    y = xp.empty_like(a)
    y[:, 0], y[:, 1], y[:, 2] = a[:, 1] + a[:, 2], a[:, 0] * 2, a[:, 0]
    return y


def _write_border(xp: Any, a: Any) -> Any:
    y = a * 2
    y[0] = y[-1] = y[:, 0] = y[:, -1] = 0
    return y


def _add_at(a: np.ndarray, index: np.ndarray) -> np.ndarray:
    totals = np.zeros_like(a)
    np.add.at(totals, index, a)
    return totals


def _convolution(name: str, shape: Shape, weight: Shape, call: str, **options: int) -> Work:
    return Work(
        name,
        lambda xp, a, w: getattr(xp, call)(a, w, **options),
        [shape],
        ["float32"],
        IMAGES if len(shape) == 4 else DENSE,
        with_weights(*weight),
        only_torch=True,
    )


# fmt: off
FAMILIES: dict[str, list[Work]] = {
    "elementwise": [
        Work("a + b", lambda xp, a, b: a + b, MATRICES, NUMBERS, ANY, two),
        Work("a + dense", lambda xp, a, b: a + b, MATRICES, WIDTHS, ["transposed"], with_dense),
        Work("a * b + a", lambda xp, a, b: a * b + a, FLAT, NUMBERS, DENSE, two),
        Work("a / b", lambda xp, a, b: a / b, FLAT, FLOATS, DENSE, two),
        Work("a // b", lambda xp, a, b: a // b, FLAT, INTEGERS, DENSE, two),
        Work("a > b", lambda xp, a, b: a > b, FLAT, NUMBERS, DENSE, two),
        Work("bits", lambda xp, a: (a >> 2) & 15, FLAT, INTEGERS),
        Work("clip", lambda xp, a: xp.clip(a, 0, 50), FLAT, NUMBERS),
        Work("exp", lambda xp, a: xp.exp(a), FLAT),
        Work("tanh", lambda xp, a: xp.tanh(a), FLAT),
        Work("sin", lambda xp, a: xp.sin(a), FLAT),
        Work("copy", lambda xp, a: a.clone(), MATRICES, WIDTHS, ANY, numpy=np.copy),
        Work("fill", lambda xp, a: xp.full_like(a, 7), FLAT, WIDTHS),
    ],
    "casts": [
        Work("to float32", lambda xp, a: a.float(), FLAT, ["uint8", "float64", "int16", "int64"],
             numpy=lambda a: a.astype(np.float32)),
        Work("to uint8", lambda xp, a: abs(a * 2).byte(), FLAT, [*FLOATS, "int32"],
             numpy=lambda a: abs(a * 2).astype(np.uint8)),
        Work("to int64", lambda xp, a: a.long(), FLAT, [*FLOATS, "uint8", "int32"],
             numpy=lambda a: a.astype(np.int64)),
        Work("to float16", lambda xp, a: a.half(), FLAT, numpy=lambda a: a.astype(np.float16)),
    ],
    "broadcasts": [
        Work("a * row", lambda xp, a, b: a * b, ROWS, WIDTHS, EITHER, with_row),
        Work("a * column", lambda xp, a, b: a * b, ROWS, WIDTHS, EITHER, with_column),
        Work("a * channels", lambda xp, a, b: a * b, BATCHES, FLOATS, IMAGES, with_channels),
        Work("outer", lambda xp, a, b: a[:, None] * b, MATRICES, WIDTHS,
             operands=lambda draw: [draw.dense(n) for n in draw.shape]),
    ],
    "short": [
        Work("a * row", lambda xp, a, b: a * b, SHORT, WIDTHS, DENSE, with_row),
        Work("a * column", lambda xp, a, b: a * b, SHORT, WIDTHS, DENSE, with_column),
        Work("row sums", lambda xp, a: a.sum(-1), SHORT, NUMBERS),
        Work("row maxima", lambda xp, a: xp.amax(a, -1), SHORT, WIDTHS),
        Work("row argmax", lambda xp, a: a.argmax(-1), SHORT, WIDTHS),
        Work("row cumsum", lambda xp, a: a.cumsum(-1), SHORT),
        Work("grey", lambda xp, a: a.mean(-1), PIXELS),
        Work("channel means", lambda xp, a: a.mean((0, 1)), PIXELS),
        Work("centred", lambda xp, a: a - a.mean(0), SHORT),
        Work("unit vectors", lambda xp, a: a / xp.sqrt((a * a).sum(-1))[:, None], SHORT),
        Work("softmax", lambda xp, a: xp.softmax(a, -1), SHORT, numpy=_softmax),
        Work("scaled pixels", lambda xp, a, b: a.float() / 255 - b.float(), PIXELS, ["uint8"],
             DENSE, with_row, lambda a, b: a.astype(np.float32) / 255 - b),
        Work("without the last", lambda xp, a: a[..., :-1] * 2, PIXELS[1::-1], BYTES_FIRST),
        Work("reversed rows", lambda xp, a: a.flip(-1), SHORT, BYTES_FIRST,
             numpy=lambda a: a[:, ::-1].copy()),
    ],
    "strides": [
        Work("a[::2] + a[1::2]", lambda xp, a: a[:-1:2] + a[1::2], FLAT, WIDTHS),
        Work("a[::3] * 2", lambda xp, a: a[::3] * 2, FLAT, WIDTHS),
        Work("a[::2, ::2] * 2", lambda xp, a: a[::2, ::2] * 2, MATRICES[:4], WIDTHS),
        Work("two columns", lambda xp, a: a[:, 0] * a[:, 1], SHORT, WIDTHS),
        Work("strided operand", lambda xp, a: a * 2, FLAT, WIDTHS, ["every other"]),
        Work("differences", lambda xp, a: a[:, 1:] - a[:, :-1], MATRICES, WIDTHS),
    ],
    "transposes": [
        Work("matrix", lambda xp, a: a.T.contiguous(), MATRICES, WIDTHS,
             numpy=lambda a: a.T.copy()),
        Work("pixels to planes", lambda xp, a: a.permute(2, 0, 1).contiguous(), PIXELS, BYTES_FIRST,
             numpy=lambda a: a.transpose(2, 0, 1).copy()),
        Work("planes to pixels", lambda xp, a: a.permute(1, 2, 0).contiguous(), PLANES, BYTES_FIRST,
             numpy=lambda a: a.transpose(1, 2, 0).copy()),
        Work("turned pixels", lambda xp, a: a.transpose(0, 1).contiguous(), PIXELS, BYTES_FIRST,
             numpy=lambda a: a.transpose(1, 0, 2).copy()),
        Work("to channels last", lambda xp, a: a.permute(0, 2, 3, 1).contiguous(), BATCHES, WIDTHS,
             numpy=lambda a: a.transpose(0, 2, 3, 1).copy()),
        Work("from channels last", lambda xp, a: a.contiguous(), BATCHES, WIDTHS, ["channels last"],
             numpy=np.ascontiguousarray),
        Work("heads", lambda xp, a: a.transpose(1, 2).contiguous(), [(2, -1, 12, 64)],
             numpy=lambda a: a.transpose(0, 2, 1, 3).copy()),
    ],
    "joins": [
        Work("cat of 2", lambda xp, *a: xp.concatenate(a), MATRICES[:2], WIDTHS, DENSE, pieces(2)),
        Work("cat of 30", lambda xp, *a: xp.concatenate(a), ROWS[3::-1], WIDTHS, DENSE,
             pieces(30, step=1)),
        Work("cat of 2, last dim", lambda xp, *a: xp.concatenate(a, -1), MATRICES, WIDTHS, DENSE,
             two),
        Work("cat of 30, last dim", lambda xp, *a: xp.concatenate(a, -1), ROWS[3::-1], WIDTHS,
             DENSE, pieces(30)),
        Work("stack of 30", lambda xp, *a: xp.stack(a), FLAT, WIDTHS, DENSE, pieces(30)),
        Work("stack of 3, last dim", lambda xp, *a: xp.stack(a, -1), FLAT, WIDTHS, DENSE,
             pieces(3)),
        Work("stack of 12, last dim", lambda xp, *a: xp.stack(a, -1), FLAT, WIDTHS, DENSE,
             pieces(12)),
    ],
    "writes": [
        Work("40 rows", _write_rows, [(40, -1)], WIDTHS),
        Work("3 columns", _write_columns, SHORT[:1], WIDTHS),
        Work("border", _write_border, MATRICES[:3], WIDTHS),
    ],
    "moves": [
        Work("pad", lambda xp, a: xp.pad(a, (1, 2, 1, 2)), MATRICES, WIDTHS,
             numpy=lambda a: np.pad(a, (1, 2))),
        Work("pad, reflected", lambda xp, a: xp.pad(a, (2, 2, 2, 2), "reflect"), PLANES, WIDTHS,
             numpy=lambda a: np.pad(a, ((0, 0), (2, 2), (2, 2)), "reflect")),
        Work("flip", lambda xp, a: a.flip(1), [*MATRICES[:3], PIXELS[0]], WIDTHS,
             numpy=lambda a: a[:, ::-1].copy()),
        Work("roll", lambda xp, a: xp.roll(a, 1, 1), MATRICES, WIDTHS),
        Work("tile", lambda xp, a: xp.tile(a, (1, 2)), MATRICES, WIDTHS),
        Work("repeat each", lambda xp, a: a.repeat_interleave(2, -1), [*FLAT, *MATRICES], WIDTHS,
             numpy=lambda a: a.repeat(2, -1)),
        Work("pad, small planes", lambda xp, a: xp.pad(a, (1, 1, 1, 1)), [(-1, 28, 28)], WIDTHS,
             numpy=lambda a: np.pad(a, ((0, 0), (1, 1), (1, 1)))),
        Work("upsampled", lambda xp, a: xp.interpolate(a, scale_factor=2.0), BATCHES, FLOATS,
             IMAGES, only_torch=True),
        Work("triu", lambda xp, a: xp.triu(a), MATRICES[:1], WIDTHS),
    ],
    "indexing": [
        Work("rows", lambda xp, a, i: a[i], [*ROWS, *SHORT[:1], *FLAT], WIDTHS, DENSE,
             with_indices(0), lambda a, i: a.take(i, 0)),
        Work("columns", lambda xp, a, i: a.index_select(1, i), MATRICES, WIDTHS, DENSE,
             with_indices(1), lambda a, i: a.take(i, 1)),
        Work("gather", lambda xp, a, i: a.gather(1, i), ROWS, WIDTHS, DENSE,
             lambda draw: [draw.array(), draw.indices(draw.shape[1], *draw.shape)],
             lambda a, i: np.take_along_axis(a, i, 1)),
        Work("look-up table", lambda xp, a, i: a[i], FLAT, WIDTHS, DENSE,
             lambda draw: [draw.dense(256), draw.indices(256, *draw.shape)], np.take),
        Work("index_add", lambda xp, a, i: xp.zeros_like(a).index_add(0, i, a),
             [*FLAT, *ROWS[2:4], *SHORT[:1]], FLOATS, DENSE, with_indices(0), _add_at),
    ],
    "masks": [
        Work("where", lambda xp, a, m: xp.where(m, a, 0), FLAT, WIDTHS, DENSE, with_mask),
        Work("a[mask]", lambda xp, a, m: a[m], [*FLAT, *MATRICES], WIDTHS, DENSE, with_mask),
        Work("rows by a mask", lambda xp, a: a[a[:, 0] > a[:, 1]], [*SHORT[:1], *ROWS], WIDTHS),
        Work("nonzero", lambda xp, m: xp.nonzero(m), [*MATRICES, *FLAT], ["bool"], DENSE,
             lambda draw: [draw.mask(0.1)], np.argwhere),
    ],
    "reductions": [
        Work("sum", lambda xp, a: a.sum(), MATRICES, NUMBERS, ANY),
        Work("row sums", lambda xp, a: a.sum(-1), ROWS, NUMBERS, EITHER),
        Work("column sums", lambda xp, a: a.sum(0), MATRICES, NUMBERS),
        Work("maximum", lambda xp, a: xp.amax(a), FLAT, NUMBERS),
        Work("row maxima", lambda xp, a: xp.amax(a, -1), ROWS, NUMBERS, EITHER),
        Work("any", lambda xp, a: (a > 200).any(), FLAT, WIDTHS),
        Work("row variances", lambda xp, a: a.var(-1), ROWS, FLOATS, EITHER,
             numpy=lambda a: a.var(-1, ddof=1)),
        Work("channel means", lambda xp, a: a.mean((0, 2, 3)), BATCHES, FLOATS, IMAGES),
        Work("argmax", lambda xp, a: a.argmax(), FLAT, NUMBERS),
        Work("row argmax", lambda xp, a: a.argmax(-1), [(-1, 50_257), *ROWS], NUMBERS),
        Work("column argmax", lambda xp, a: a.argmax(0), MATRICES, NUMBERS),
    ],
    "scans": [
        Work("cumsum", lambda xp, a: a.cumsum(0), FLAT, ["float64", "float32", "int64"]),
        Work("row cumsum", lambda xp, a: a.cumsum(-1), ROWS, FLOATS, EITHER),
    ],
    "normalisation": [
        Work("softmax", lambda xp, a: xp.softmax(a, -1), ROWS, numpy=_softmax),
        Work("softmax of channels", lambda xp, a: xp.softmax(a, 1), BATCHES, FLOATS, IMAGES,
             numpy=lambda a: _softmax(a, 1)),
        Work("layer_norm", lambda xp, a, w: xp.layer_norm(a, w.shape, w, w), ROWS, FLOATS, DENSE,
             with_row, _layer_norm),
        Work("group_norm", lambda xp, a: xp.group_norm(a, 8), BATCHES[::2], FLOATS, IMAGES,
             only_torch=True),
    ],
    "products": [
        Work("thin", lambda xp, a, b: a @ b, SHORT, FLOATS, DENSE,
             lambda draw: [draw.array(), draw.dense(draw.shape[1], draw.shape[1])]),
        Work("Gram", lambda xp, a: a.T @ a, [(-1, 64), (-1, 3), (-1, 16), (-1, 256)]),
        Work("matrix by vector", lambda xp, a, b: a @ b, MATRICES, FLOATS, EITHER, with_row),
        Work("dot", lambda xp, a, b: a @ b, FLAT, FLOATS, DENSE, two),
        Work("small batched", lambda xp, a, b: a @ b, [(-1, n, n) for n in (4, 3, 16)], FLOATS,
             DENSE, two),
    ],
    "convolutions": [
        _convolution("depthwise", (2, 96, -1, -1), (96, 1, 3, 3), "conv2d", padding=1, groups=96),
        _convolution("grouped", (2, 64, -1, -1), (64, 8, 3, 3), "conv2d", padding=1, groups=8),
        _convolution("1-D", (4, 32, -1), (32, 32, 5), "conv1d", padding=2),
        _convolution("transposed", (2, 32, -1, -1), (32, 8, 4, 4), "conv_transpose2d", stride=2),
        _convolution("first layer", (2, 3, -1, -1), (16, 3, 3, 3), "conv2d", stride=2),
        Work("max_pool2d", lambda xp, a: xp.max_pool2d(a, 2), BATCHES, FLOATS, IMAGES,
             only_torch=True),
        Work("avg_pool2d", lambda xp, a: xp.avg_pool2d(a, 2), BATCHES, FLOATS, IMAGES,
             only_torch=True),
    ],
}
# fmt: on
