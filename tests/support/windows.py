"""The windows of a filter, built in memory."""

import numpy as np

PADDING = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def windows_of(x, footprint, mode="reflect", cval=0, origin=0):
    """The elements of each window, along a new last axis."""
    origin = np.broadcast_to(origin, x.ndim)
    widths = [(n // 2 + o, n - 1 - n // 2 - o) for n, o in zip(footprint.shape, origin)]
    options = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(x, widths, PADDING[mode], **options)
    return np.lib.stride_tricks.sliding_window_view(padded, footprint.shape)[..., footprint]


def longest_run(windows, counts=None):
    """Where the first longest run ends, among the first `counts` of each sorted window."""
    before, after = windows[..., :-1], windows[..., 1:]
    starts = np.ones(windows.shape, bool)
    starts[..., 1:] = (before != after) & (before == before)
    places = np.arange(windows.shape[-1])
    runs = places - np.maximum.accumulate(np.where(starts, places, 0), -1)
    return (runs if counts is None else np.where(places < counts[..., None], runs, -1)).argmax(-1)
