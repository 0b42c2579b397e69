"""The most that a saved program may ask for. docs/models.md states these."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lanewise.errors import FormatError

HEADER_BYTES = 100_000_000  # as in safetensors
NODES = 200_000
PIECES = 10_000  # that one operator cuts a tensor into
VARIABLES = 10_000  # tensors of the state
RANK = 32
ELEMENTS = 2**40  # of one tensor, and so of one dim
DEPTH = 64  # of nested containers and expressions
BODIES = 8  # of loops and branches, inside each other
TERMS = 256  # of a size, as a polynomial


def check_shape(shape: Sequence[int]) -> None:
    if len(shape) > RANK:
        raise FormatError(f"a tensor has {len(shape)} dims, and the limit is {RANK}")
    if min(shape, default=0) < 0 or math.prod(max(size, 1) for size in shape) > ELEMENTS:
        raise FormatError(f"the shape {tuple(shape)} is negative, or past 2**40 elements")


def check_depth(depth: int) -> None:
    if depth > DEPTH:
        raise FormatError(f"it nests more than {DEPTH} deep")
