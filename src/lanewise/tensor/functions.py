"""The public function of each operator. `functions.pyi` shows them to editors."""

from lanewise.tensor.tensor import FUNCTIONS

globals().update(FUNCTIONS)
__all__ = sorted(FUNCTIONS)
