"""ATen's operators as Lanewise's. Each module converts one family."""

from lanewise.torch.aten.conversions import (  # noqa: F401
    complex_numbers,
    creation,
    elementwise,
    indexing,
    layers,
    order,
    recurrent,
    reductions,
    views,
)
from lanewise.torch.aten.conversions.table import COMPLEX, CONVERSIONS, conversion_of

__all__ = ["COMPLEX", "CONVERSIONS", "conversion_of"]
