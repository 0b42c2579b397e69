"""Filters for sound and images."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def low_pass(x, taps):
    window = np.sinc(0.2 * (np.arange(taps) - (taps - 1) / 2)) * np.hamming(taps)
    return np.convolve(x, window / window.sum(), mode="same")


def biquad(x, b, a):
    y = np.zeros_like(x)
    for n in range(2, len(x)):
        y[n] = b[0] * x[n] + b[1] * x[n - 1] + b[2] * x[n - 2] - a[0] * y[n - 1] - a[1] * y[n - 2]
    return y


def adaptive_filter(x, wanted, taps, rate):
    w, errors = np.zeros(taps), np.zeros(len(x))
    for n in range(taps, len(x)):
        recent = x[n - taps : n][::-1]
        errors[n] = wanted[n] - w @ recent
        w += rate * errors[n] * recent
    return errors


def autocorrelation(x, lags):
    x = x - x.mean()
    return np.array([np.dot(x[: len(x) - lag], x[lag:]) for lag in range(lags)]) / np.dot(x, x)


def spectrogram(x, size):
    frames = sliding_window_view(x, size)[:: size // 2] * np.hanning(size)
    return 20 * np.log10(np.abs(np.fft.rfft(frames)) + 1e-9)


def rolling_score(x, size):
    windows = sliding_window_view(x, size)
    return (x[size - 1 :] - windows.mean(1)) / windows.std(1)


def peaks(x, height):
    middle = x[1:-1]
    return np.flatnonzero((middle > x[:-2]) & (middle > x[2:]) & (middle > height)) + 1


def sobel(image):
    p = np.pad(image.astype(np.float32), 1, mode="edge")
    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    gy = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    return np.clip(np.hypot(gx, gy), 0, 255).astype(np.uint8)


def blur(image, kernel):
    k = len(kernel)
    out = np.zeros((image.shape[0] - k + 1, image.shape[1] - k + 1))
    for i in range(k):
        for j in range(k):
            out += kernel[i, j] * image[i : i + out.shape[0], j : j + out.shape[1]]
    return out


def equalise(image):
    shares = np.bincount(image.ravel(), minlength=256).cumsum() / image.size
    return (255 * shares).astype(np.uint8)[image]


def white_balance(rgb):
    means = rgb.mean(axis=(0, 1))
    return np.clip(rgb * (means.mean() / means), 0, 1)


def radial_profile(data, radius, rings):
    reach, profile = radius.max(), np.zeros(rings)
    for i in range(rings):
        ring = (reach * i / rings <= radius) & (radius < reach * (i + 1) / rings)
        profile[i] = data[ring].mean()
    return profile


def _pixels(r):
    return (r.integers(0, 256, (1200, 1600), np.uint8),)


PROGRAMS = {
    "low_pass": (low_pass, lambda r: (r.standard_normal(500_000), 63)),
    "biquad": (
        biquad,
        lambda r: (r.random(30_000), np.array([0.2, 0.4, 0.2]), np.array([-0.4, 0.2])),
    ),
    "adaptive_filter": (adaptive_filter, lambda r: (*r.standard_normal((2, 8000)), 32, 0.01)),
    "autocorrelation": (autocorrelation, lambda r: (r.standard_normal(50_000), 400)),
    "spectrogram": (spectrogram, lambda r: (r.standard_normal(600_000), 512)),
    "rolling_score": (rolling_score, lambda r: (r.standard_normal(200_000), 30)),
    "peaks": (peaks, lambda r: (r.standard_normal(4_000_000), 2.0)),
    "sobel": (sobel, _pixels),
    "blur": (blur, lambda r: (r.random((800, 800)), r.random((5, 5)))),
    "equalise": (equalise, _pixels),
    "white_balance": (white_balance, lambda r: (r.random((900, 1200, 3), np.float32),)),
    "radial_profile": (radial_profile, lambda r: (*r.random((2, 200_000)), 100)),
}
