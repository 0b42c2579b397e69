"""The public function of each operator. `functions.pyi` shows them to editors."""

from __future__ import annotations

from lanewise.tensor.api.surface import FUNCTIONS

globals().update(FUNCTIONS)
__all__ = sorted(FUNCTIONS)
