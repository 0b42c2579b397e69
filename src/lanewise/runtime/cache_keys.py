"""Keys for what is looked up without being built. Lanewise's own source is part of each."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from pathlib import Path

import numpy as np

from lanewise.targets.cpu import native


@functools.cache
def _version() -> str:
    """Of all that decides what the compiler makes of some work."""
    digest = hashlib.sha256(f"{sys.version} {np.__version__} {native.VERSION}".encode())
    sources = []
    for folder, folders, names in os.walk(Path(__file__).parents[1]):
        folders[:] = sorted({*folders} - {"__pycache__"})
        sources += [f"{folder}/{name}" for name in sorted(names) if name.endswith(".py")]
    for path in sources:
        with open(path, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.hexdigest() if sources else os.urandom(32).hex()  # as in a zip file


def key_of(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, (_version(), *parts))).encode()).hexdigest()
