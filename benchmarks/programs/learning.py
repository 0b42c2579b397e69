"""Small neural networks, and other models that learn."""

import numpy as np


def softmax(x):
    weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def perceptron(layers, x):
    for weight, bias in layers[:-1]:
        x = np.maximum(x @ weight + bias, 0)
    return softmax(x @ layers[-1][0] + layers[-1][1])


def train(x, y, w1, w2, epochs):
    for _ in range(epochs):
        hidden = np.tanh(x @ w1)
        error = sigmoid(hidden @ w2) - y
        back = (error @ w2.T) * (1 - hidden**2)
        w2 -= 0.1 * hidden.T @ error / len(x)
        w1 -= 0.1 * x.T @ back / len(x)
    return w1, w2


def convolve_images(images, weights):
    k = weights.shape[0]
    count, height, width, _ = images.shape
    out = np.empty((count, height - k + 1, width - k + 1, weights.shape[3]), np.float32)
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            patch = images[:, i : i + k, j : j + k, :, np.newaxis]
            out[:, i, j, :] = np.sum(patch * weights[np.newaxis], axis=(1, 2, 3))
    return out


def max_pool(x):
    count, height, width, channels = x.shape
    return x.reshape(count, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


def lstm(inputs, weight, bias):
    h = c = np.zeros(len(bias) // 4, np.float32)
    for x in inputs:
        i, f, o, g = np.split(weight @ np.concatenate([x, h]) + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
    return h


def attention(x, qkv, heads):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = (p.reshape(len(x), heads, -1).transpose(1, 0, 2) for p in np.split(x @ qkv, 3, -1))
    future = (1 - np.tri(len(x), dtype=x.dtype)) * -1e10
    mixed = softmax(q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5 + future) @ v
    return np.hstack(list(mixed))


def logistic_regression(x, y, steps):
    w, losses = np.zeros(x.shape[1]), []
    for _ in range(steps):
        p = sigmoid(x @ w)
        losses.append(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
        w -= 0.5 * x.T @ (p - y) / len(y)
    return w, np.array(losses)


def nearest_neighbours(known, labels, queries):
    squares = (queries**2).sum(1)[:, None] - 2 * queries @ known.T + (known**2).sum(1)
    return labels[np.argsort(squares, axis=1)[:, :5]].mean(1)


def _normal(r, *shape):
    return r.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)


def _layers(r):
    widths = [(100, 256), (256, 128), (128, 10)]
    return [(_normal(r, m, n), _normal(r, n)) for m, n in widths], _normal(r, 2000, 100)


def _examples(r):
    return r.random((300, 8)), r.random((300, 1)).round(), r.random((8, 16)), r.random((16, 1)), 200


PROGRAMS = {
    "softmax": (softmax, lambda r: (r.random((16, 16, 128, 128), np.float32),)),
    "perceptron": (perceptron, _layers),
    "train": (train, _examples),
    "convolve_images": (
        convolve_images,
        lambda r: (_normal(r, 8, 32, 32, 3), _normal(r, 3, 3, 3, 16)),
    ),
    "max_pool": (max_pool, lambda r: (_normal(r, 64, 56, 56, 16),)),
    "lstm": (lstm, lambda r: (_normal(r, 600, 32), _normal(r, 256, 96), _normal(r, 256))),
    "attention": (attention, lambda r: (_normal(r, 400, 256), _normal(r, 256, 768), 4)),
    "logistic_regression": (
        logistic_regression,
        lambda r: (r.random((5000, 20)), r.random(5000).round(), 80),
    ),
    "nearest_neighbours": (
        nearest_neighbours,
        lambda r: (r.random((2000, 8)), r.random(2000), r.random((300, 8))),
    ),
}
