"""Denoise, posterise and tone-map a photograph with named dims, beside SciPy and NumPy."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import skimage
from scipy import ndimage, stats

import lanewise as lw

WINDOW = 5
BLOCK = 4
GAIN, ROLL_OFF = 12.0, 0.55
Stage = Callable[[Any], Any]


def windows(image: lw.Tensor, size: int, step: int) -> lw.Tensor:
    """A view with a `size` x `size` window at every `step`th pixel."""
    view = image.unfold("y", size, step).unfold("x", size, step)
    return view.refine_names(..., "dy", "dx")


@lw.jit
def median_filter(image: lw.Tensor) -> lw.Tensor:
    padded = image.pad([WINDOW // 2] * 4, "symmetric", dim=("y", "x"))
    return windows(padded, WINDOW, 1).median(("dy", "dx")).values


@lw.jit
def majority(image: lw.Tensor) -> lw.Tensor:
    return windows(image // 32 * 32 + 16, BLOCK, BLOCK).mode(("dy", "dx")).values


@lw.jit
def tone_curve(image: lw.Tensor) -> lw.Tensor:
    lifted = lw.expm1(lw.log1p(image * (GAIN / 255)) * ROLL_OFF)
    return lifted / ((1 + GAIN) ** ROLL_OFF - 1)


def scipy_median_filter(image: Any) -> Any:
    return ndimage.median_filter(image, WINDOW, axes=(0, 1))


def scipy_majority(image: Any) -> Any:
    height, width, _ = image.shape
    blocks = (image // 32 * 32 + 16).reshape(height // BLOCK, BLOCK, width // BLOCK, BLOCK, -1)
    return stats.mode(blocks, axis=(1, 3)).mode


def numpy_tone_curve(image: Any) -> Any:
    lifted = np.expm1(np.log1p(image.astype(np.float32) * (GAIN / 255)) * ROLL_OFF)
    return lifted / ((1 + GAIN) ** ROLL_OFF - 1)


def timed(stage: Stage, image: Any) -> tuple[Any, float, float]:
    """The result, and the milliseconds of the first call and of a typical later one."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 200:
        start = time.perf_counter()
        result = stage(image)
        times.append(1000 * (time.perf_counter() - start))
    return result, times[0], statistics.median(times[1:])


def compare(title: str, ours: Stage, theirs: Stage, image: Any) -> Any:
    got, first, later = timed(ours, lw.asarray(image, names=("y", "x", "channel")))
    want, _, other = timed(theirs, image)
    assert got.names == ("y", "x", "channel") and got.dtype == want.dtype
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-6)  # so integers must be equal
    print(f"{title:<24}{later:8.2f} ms{other:12.2f} ms{other / later:8.0f}x{first:10.0f} ms")
    return np.asarray(got)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/photograph.png"))
    output = parser.parse_args().output

    # NASA's portrait of Eileen Collins, with one value in ten lost to noise.
    noisy = skimage.util.random_noise(skimage.data.astronaut(), "s&p", rng=0, amount=0.1)
    noisy = skimage.util.img_as_ubyte(noisy)

    print(f"{noisy.shape} {noisy.dtype}, {lw.get_num_threads()} threads\n")
    print(f"{'':<24}{'Lanewise':>11}{'SciPy, NumPy':>15}{'gain':>9}{'first call':>13}")
    clean = compare("5x5 median filter", median_filter, scipy_median_filter, noisy)
    poster = compare("4x4 majority", majority, scipy_majority, clean)
    toned = compare("log1p/expm1 tone curve", tone_curve, numpy_tone_curve, clean)

    enlarged = poster.repeat(BLOCK, 0).repeat(BLOCK, 1)
    panels = [[noisy, clean], [enlarged, skimage.util.img_as_ubyte(toned.clip(0, 1))]]
    output.parent.mkdir(parents=True, exist_ok=True)
    skimage.io.imsave(output, np.vstack([np.hstack(row) for row in panels]))
    print(f"\nAll three match. {output} shows the input, then the three results.")


if __name__ == "__main__":
    main()
