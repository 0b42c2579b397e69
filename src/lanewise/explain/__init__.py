"""Shows what the compiler did with a call: `lw.explain`."""

from lanewise.explain.explanation import Explanation, explain

__all__ = ["Explanation", "explain"]
