"""ATen's operators as Lanewise's. Each module converts one family."""

from lanewise.torch.aten.conversions import (  # noqa: F401
    creation,
    elementwise,
    indexing,
    layers,
    order,
    reductions,
    views,
)
from lanewise.torch.aten.conversions.table import CONVERSIONS, conversion_of

__all__ = ["CONVERSIONS", "conversion_of"]
