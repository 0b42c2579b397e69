"""Which calls the CPU computes by an algorithm, in place of the operator's own expansion.

This is the half of the choice that changes the graph. `kernels.choice` then picks the kernel.

A form gets the arguments that the operator has checked, and returns the same types, or None to
leave the call as it is. Gradients and GPUs always use the expansion.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from lanewise.compiler.passes.cpu_forms import (
    attention,
    convolutions,
    index_grids,
    medians,
    products,
    recurrent,
)

CPU_FORMS: dict[str, Callable[..., Any]] = {
    "matrix_product": products.matrix_product,
    "attention": attention.attention,
    "cached_attention": attention.cached_attention,
    "quantised_linear": products.quantised_linear,
    "attention_gradients": attention.attention_gradients,
    "lstm": recurrent.lstm,
    "gru": recurrent.gru,
    "reduce_patches": convolutions.reduce_patches,
    "correlation": convolutions.correlation,
    "take_at": index_grids.take_by_dims,
    "quantile_of_present": medians.masked_median,
}
# These come first for a call whose result is wanted as planes.
PLANAR_FORMS: dict[str, Callable[..., Any]] = {
    "correlation": partial(convolutions.correlation, to_planes=True),
    "spreading": convolutions.spreading_to_planes,
}
