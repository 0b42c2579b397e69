"""Rank filters and moving medians, beside OpenCV, SciPy and Bottleneck."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import bottleneck
import cv2
import numpy as np
from scipy import ndimage
from skimage import data

import lanewise.numpy as lnp
from benchmarks.harness import Row, race, report


def _against(name: str, ours: Callable[[], Any], x: np.ndarray, **peers: Callable[[], Any]) -> Row:
    """The first peer gives the right answer."""
    check = partial(np.testing.assert_array_equal, desired=next(iter(peers.values()))())
    return race(name, ours, peers, check, x.copy)


def beside_opencv() -> Iterator[Row]:
    for kind, picture in (("grey", data.camera()), ("colour", data.astronaut())):
        for dtype in ("uint8", "uint16", "float32"):
            x = picture.astype(dtype)
            for size in (3, 5):
                ours = partial(lnp.median_filter, x, size, mode="nearest", axes=(0, 1))
                name = f"{size} x {size}, 512 x 512 {kind} {dtype}"
                yield _against(name, ours, x, OpenCV=partial(cv2.medianBlur, x, size))


def large_beside_opencv() -> Iterator[Row]:
    """OpenCV has these sizes only for bytes, so wider elements race its time on those."""
    x = cv2.resize(data.camera(), (1500, 1100))
    for size in (3, 5, 7, 11, 21, 41, 101, 201):
        ours = partial(lnp.median_filter, x, size, mode="nearest")
        name = f"{size} x {size}, 1100 x 1500 uint8"
        yield _against(name, ours, x, OpenCV=partial(cv2.medianBlur, x, size))
    wide = x * np.uint16(256) + np.random.default_rng(0).integers(0, 256, x.shape, np.uint16)
    for size in (11, 41):
        ours, theirs = (
            partial(lnp.median_filter, wide, size, mode="nearest"),
            partial(cv2.medianBlur, x, size),
        )

        def check(result: Any, theirs: Callable[[], Any] = theirs) -> None:
            np.testing.assert_array_equal(result >> 8, theirs())

        name = f"{size} x {size}, 1100 x 1500 uint16"
        yield race(name, ours, {"OpenCV on uint8": theirs}, check, wide.copy)


def other_ranks() -> Iterator[Row]:
    x = np.random.default_rng(0).standard_normal((500, 700), np.float32)
    rows, columns = np.ogrid[-7:8, -7:8]
    for kind, what, options in [
        ("percentile", "7 x 7", {"percentile": 25, "size": 7}),
        ("minimum", "5 x 5", {"size": 5}),
        ("minimum", "101 x 101", {"size": 101}),
        ("maximum", "disk of radius 7", {"footprint": rows**2 + columns**2 <= 49}),
    ]:
        ours, theirs = (partial(getattr(m, f"{kind}_filter"), x, **options) for m in (lnp, ndimage))
        yield _against(f"{kind}, {what}, 500 x 700 float32", ours, x, SciPy=theirs)


def with_gaps() -> Iterator[Row]:
    """SciPy has no such filter, so it sorts every window with NumPy."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((128, 192), np.float32)
    x[rng.random(x.shape) < 0.01] = np.nan

    def upper_middle(windows: np.ndarray, axis: Any) -> Any:
        ordered = np.sort(windows.reshape(*windows.shape[: -len(axis)], -1))
        return np.take_along_axis(ordered, (ordered == ordered).sum(-1, keepdims=True) // 2, -1)[
            ..., 0
        ]

    for size in (3, 7, 15):
        ours = partial(lnp.median_filter, x, size, nan_policy="omit")
        theirs = partial(ndimage.vectorized_filter, x, upper_middle, size=size)
        yield _against(f"{size} x {size}, 128 x 192 float32, 1% NaN", ours, x, SciPy=theirs)


def beside_scipy() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    picture = data.camera()[128:384, 128:384] + rng.random((256, 256))
    rows, columns = np.ogrid[-5:6, -5:6]
    for x, what, options in [
        (picture, "3 x 3", {"size": 3}),
        (picture.astype("int32"), "4 x 6", {"size": (4, 6)}),
        (picture.astype("float32"), "7 x 7", {"size": 7}),
        (picture, "11 x 11", {"size": 11}),
        (picture.astype("uint8"), "15 x 15", {"size": 15}),
        (picture.astype("float32"), "21 x 21", {"size": 21}),
        (picture.astype("uint16"), "disk of radius 5", {"footprint": rows**2 + columns**2 <= 25}),
        (rng.standard_normal((48, 48, 48), "float32"), "3 x 3 x 3", {"size": 3}),
        (rng.standard_normal(1 << 19, "float32"), "31", {"size": 31}),
        (rng.standard_normal(1 << 19), "1,001", {"size": 1001}),
    ]:
        ours, theirs = (
            partial(f, x, **options) for f in (lnp.median_filter, ndimage.median_filter)
        )
        yield _against(f"{what}, {' x '.join(map(str, x.shape))} {x.dtype}", ours, x, SciPy=theirs)


def beside_bottleneck() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    signal, stack = rng.standard_normal(1 << 19), rng.standard_normal((365, 2048), "float32")
    stack[rng.random(stack.shape) < 0.1] = np.nan
    for x, window in [(signal, 5), (signal, 101), (signal, 1001), (signal, 50_001), (stack, 31)]:
        ours, theirs = (
            partial(f, x, window, 1, 0) for f in (lnp.move_median, bottleneck.move_median)
        )
        name = f"window {window:,}, {' x '.join(map(str, x.shape))} {x.dtype}, axis 0"
        yield _against(name, ours, x, Bottleneck=theirs)


def main() -> None:
    report("Small median filters", beside_opencv())
    report("Large median filters", large_beside_opencv())
    report("Percentile, minimum and maximum filters", other_ranks())
    report("Median filters that omit NaNs", with_gaps())
    report("Other median filters", beside_scipy())
    report("Moving medians", beside_bottleneck())
