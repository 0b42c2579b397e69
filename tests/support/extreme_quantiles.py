"""Quantiles of data with infinite or huge elements, where NumPy's and PyTorch's steps break."""

import warnings

import numpy as np


def assert_quantiles(got, peer, x):
    """`peer(x)` is the answer wherever it is finite. Elsewhere it is asked about tamer data.

    Marking the infinities, and shrinking, both keep the elements' order.
    """
    got, limits = np.asarray(got), np.finfo(x.dtype)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        want = np.asarray(peer(x))
        up, down = (
            np.abs(peer(np.where(np.isnan(x), x, (x == end) * np.sign(end)).astype(x.dtype))) > 1e-6
            for end in (np.inf, -np.inf)
        )
        shrunk = 4 * np.asarray(peer(np.clip(x, limits.min, limits.max) / 4))
    mended = np.select([up & down, up, down], [np.nan, np.inf, -np.inf], shrunk)
    is_sound = np.isfinite(want)
    np.testing.assert_array_equal(got[is_sound], want[is_sound], strict=True)
    np.testing.assert_allclose(got[~is_sound], mended[~is_sound], 8 * limits.eps, limits.tiny)
