"""The layers of neural networks, composed of other operators. None of them is public."""

from lanewise.ops.nn import (  # noqa: F401
    adjoints,
    attention,
    convolution,
    distances,
    experts,
    filtering,
    lookups,
    norms,
    pooling,
    quantised,
    recurrent,
    resampling,
    volumes,
)
