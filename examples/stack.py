"""Stack frames of a star field, leaving out bad pixels, cosmic rays and a satellite's trail.

The picture shows one frame, the mean of all that is not masked, and the clipped stack.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import io

import lanewise.numpy as lnp

SKY, HOT = 200, 60_000  # in counts


def star_field(rng: np.random.Generator, size: int) -> np.ndarray:
    stars = (rng.random((size, size)) < 0.002) * rng.pareto(1.2, (size, size)) * 400
    y, x = (np.mgrid[:size, :size] / size) - 0.5
    galaxy = 120 * np.exp(-np.hypot(9 * (x + 0.6 * y), 22 * (y - 0.3 * x)))
    return SKY + galaxy + ndimage.gaussian_filter(stars.clip(max=30_000), 1.3)


def observe(rng: np.random.Generator, sky: np.ndarray, count: int) -> np.ma.MaskedArray:
    """Aligned frames. Their known defects are masked, but cosmic rays and the trail are not."""
    frames = rng.poisson(sky, (count, *sky.shape)).astype(np.uint16)
    frames[rng.random(frames.shape) < 0.002] += 3000
    columns = np.arange(len(sky))
    frames[0, len(sky) // 8 + columns // 3, columns] += 1500
    defects = np.zeros(sky.shape, bool)
    defects[:, :: len(sky) // 3] = True
    # The telescope moves between frames, so a bad column falls on another part of the sky in each.
    mask = np.stack([np.roll(defects, rng.integers(len(sky)), axis=1) for _ in frames])
    frames[mask] = HOT
    return np.ma.array(frames, mask=mask)


def stack(frames: np.ma.MaskedArray) -> np.ndarray:
    """The MAD measures the noise even where a few frames are far off."""
    mean, _, _ = lnp.sigma_clipped_stats(frames, sigma=4, stdfunc="mad_std", axis=0)
    return mean


def save_picture(path: Path, images: list[np.ndarray]) -> None:
    _, background, noise = lnp.sigma_clipped_stats(images[-1])
    stretched = np.arcsinh((np.hstack(images) - background) / (4 * noise)) / 3.5 + 0.1
    path.parent.mkdir(parents=True, exist_ok=True)
    io.imsave(path, (stretched.clip(0, 1) * 31).astype(np.uint8) * 8, check_contrast=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default=1000, type=int, help="of a frame's side, in pixels")
    parser.add_argument("--frames", default=19, type=int)
    parser.add_argument("-o", "--output", default="build/stack.png", type=Path)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    sky = star_field(rng, options.size)
    frames = observe(rng, sky, options.frames)

    stack(frames)  # the first call compiles
    start = time.perf_counter()
    clipped = stack(frames)
    print(f"Stacked {frames.shape} in {1000 * (time.perf_counter() - start):.0f} ms")
    images = {"one frame": frames.data[0], "masked mean": frames.mean(0).data, "clipped": clipped}
    for name, image in images.items():
        print(f"Error of {name}: {np.sqrt(np.mean((image - sky) ** 2)):.1f} counts")
    save_picture(options.output, list(images.values()))
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
