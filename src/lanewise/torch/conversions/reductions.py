"""Reductions and scans."""

from __future__ import annotations

from lanewise.torch.conversions.table import same

same("sum.default sum.dim_IntList mean.default mean.dim amax amin")
