"""The layers of neural networks, composed of other operators. None of them is public."""

from lanewise.ops.nn import (  # noqa: F401
    adjoints,
    attention,
    convolution,
    distances,
    lookups,
    norms,
    pooling,
    quantised,
    resampling,
)
