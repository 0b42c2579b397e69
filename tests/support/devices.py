"""What the GPU tests share."""

import dataclasses
from contextlib import contextmanager
from unittest import mock

import numpy as np

import lanewise as lw
from lanewise.runtime import gpu
from lanewise.tracing import tree
from tests.support import forget_programs


def on(device, item):
    """Nested arrays and tensors as tensors on a device."""
    return tree.map_leaves(
        lambda x: lw.asarray(x, device=device) if hasattr(x, "ndim") else x, item
    )


def run_on(device, function, *arguments):
    """Call a function on a device, and give its results as arrays."""

    def fetch(result):
        assert result.device == device
        return np.asarray(result)

    return tree.map_leaves(fetch, function(*on(device, arguments)))


@contextmanager
def limited(name, **limits):
    """Have a device claim to be a lesser machine."""
    device = gpu.get(name)
    try:
        forget_programs()
        with mock.patch.object(device, "machine", dataclasses.replace(device.machine, **limits)):
            yield device
    finally:
        forget_programs()
