"""Train a small classifier on scikit-learn's handwritten digits: `make digits`.

Dims go by name, `grad` differentiates the loss, and `jit` compiles a whole step of training into
one native call. The same training then runs in eager PyTorch, for comparison.
"""

import statistics
import time

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import lanewise as lw

PIXELS, HIDDEN, DIGITS = 64, 128, 10
EPOCHS, BATCH = 30, 64
RATE, MOMENTUM = 0.1, 0.9


def scores(weights, images):
    hidden = (lw.contract(images, weights["w1"], "pixel") + weights["b1"]).relu()
    return lw.contract(hidden, weights["w2"], "hidden") + weights["b2"]


def loss(weights, images, labels):
    log_probabilities = scores(weights, images).log_softmax("digit")
    return -log_probabilities.gather("digit", labels.align_as(log_probabilities)).mean()


@lw.jit
def step(weights, velocities, images, labels):
    """Gradient descent with momentum, in place."""
    value, gradients = lw.value_and_grad(loss)(weights, images, labels)
    for key, gradient in gradients.items():
        velocities[key].mul_(MOMENTUM).add_(gradient)
        weights[key].sub_(RATE * velocities[key])
    return value


def initial_weights():
    rng = np.random.default_rng(0)

    def random(**sizes):
        shape = tuple(sizes.values())
        return lw.asarray(rng.normal(0, shape[0] ** -0.5, shape), dtype=lw.float32, names=[*sizes])

    return {
        "w1": random(pixel=PIXELS, hidden=HIDDEN),
        "b1": lw.zeros(HIDDEN, names=["hidden"]),
        "w2": random(hidden=HIDDEN, digit=DIGITS),
        "b2": lw.zeros(DIGITS, names=["digit"]),
    }


def lanewise_model():
    """Functions that convert a batch, take a step on it, and classify images."""
    weights = initial_weights()
    velocities = {key: lw.zeros_like(weight) for key, weight in weights.items()}

    def convert(images, labels):
        return lw.asarray(images, names=["image", "pixel"]), lw.asarray(labels, names=["image"])

    return (
        convert,
        lambda images, labels: step(weights, velocities, images, labels),
        lambda images: scores(weights, images).argmax("digit"),
    )


def pytorch_model():
    w1, b1, w2, b2 = weights = [
        torch.from_dlpack(weight).requires_grad_() for weight in initial_weights().values()
    ]
    optimiser = torch.optim.SGD(weights, RATE, MOMENTUM)

    def scores(images):
        return torch.addmm(b2, torch.addmm(b1, images, w1).relu(), w2)

    def step(images, labels):
        optimiser.zero_grad()
        value = torch.nn.functional.cross_entropy(scores(images), labels)
        value.backward()
        optimiser.step()
        return value.detach()

    return (
        lambda images, labels: (torch.from_numpy(images), torch.from_numpy(labels)),
        step,
        lambda images: scores(images).argmax(1),
    )


def train(convert, step, classify):
    """Return the held-out accuracy, the last loss, and the median seconds of a step."""
    images, labels = load_digits(return_X_y=True)
    images, labels = (images / 16).astype(np.float32), labels.astype(np.int64)
    images, test_images, labels, test_labels = train_test_split(
        images, labels, random_state=0, stratify=labels
    )
    rng, times = np.random.default_rng(0), []
    for _ in range(EPOCHS):
        for chosen in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            batch = convert(images[chosen], labels[chosen])
            start = time.perf_counter()
            value = step(*batch)
            times.append(time.perf_counter() - start)
    answers = classify(convert(test_images, test_labels)[0]).numpy()
    return np.mean(answers == test_labels), value.item(), statistics.median(times)


def main():
    for name, model in [("Lanewise", lanewise_model), ("PyTorch", pytorch_model)]:
        accuracy, last_loss, seconds = train(*model())
        print(
            f"{name:9} held-out accuracy {accuracy:.1%}, last loss {last_loss:.4f}, "
            f"{seconds * 1e6:.0f} µs a step"
        )


if __name__ == "__main__":
    main()
