"""Dimension names: checking them, finding them, and merging those of several operands."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.errors import DTypeError, NamingError
from lanewise.tracing.tensor_base import Names


def checked(names: Any, rank: int) -> Names:
    """Validate names that a user gives. None means that no dim has one."""
    if names is None:
        return (None,) * rank
    if isinstance(names, str) or not isinstance(names, Sequence):
        raise NamingError(f"names must be a tuple with a name or None for each dim, not {names!r}")
    if len(names) != rank:
        raise NamingError(f"{len(names)} names {tuple(names)} were given for {rank} dims")
    for name in names:
        if name is not None and not (isinstance(name, str) and name):
            raise NamingError(f"a name must be a non-empty string or None, not {name!r}")
        if name is not None and names.count(name) > 1:
            raise NamingError(f"the name {name!r} appears twice in {tuple(names)}")
    return tuple(name and str.__str__(name) for name in names)  # str() of an enum is no value


def distinct(names: Names) -> Names:
    """The names of a result, which may come from several operands."""
    for name in names:
        if name is not None and names.count(name) > 1:
            raise NamingError(f"the result would have two dims named {name!r}; rename one first")
    return names


def find(dim: Any, names: Names) -> int:
    """The position of a dim that is given by name or by position."""
    if not isinstance(dim, str):
        if isinstance(dim, bool) or not isinstance(dim, int | np.integer):
            raise DTypeError(f"a dim must be a name or an integer, not {dim!r}")
        return operator.index(dim)
    if dim in names:
        return names.index(dim)
    if not any(names):
        raise NamingError(f"no dim is named {dim!r}, since none has a name; see refine_names")
    import difflib  # only a mistake needs it

    known = {name.casefold(): name for name in names if name}
    nearest = difflib.get_close_matches(dim.casefold(), known, 1, 0.5)
    advice = f"; did you mean {known[nearest[0]]!r}?" if nearest else ""
    raise NamingError(f"no dim is named {dim!r} among {names}{advice}")


def find_each(dims: Any, names: Names) -> tuple[int, ...]:
    """The positions of one dim or of several."""
    return tuple(find(dim, names) for dim in (dims if is_sequence(dims) else [dims]))


def is_sequence(item: Any) -> bool:
    return isinstance(item, tuple | list | range)


def leader(operands: Sequence[Names]) -> Names | None:
    """The names that all operands align to, if they are fully named and one holds the others'."""
    if all(all(names) for names in operands):
        everyone = {name for names in operands for name in names}
        return next((names for names in operands if len(names) == len(everyone)), None)
    return None


def unify(operands: Sequence[Names]) -> Names:
    """Merge names by position from the right, as broadcasting pairs dims."""
    result: list[str | None] = [None] * max(map(len, operands), default=0)
    for names in operands:
        for place, name in enumerate(names, len(result) - len(names)):
            if name is None or name == result[place]:
                continue
            if result[place] is not None:
                raise NamingError(
                    f"dims named {result[place]!r} and {name!r} would be paired; use align_to to "
                    "put them in different places, or rename if they are the same dim"
                )
            if name in result:
                raise NamingError(
                    f"{name!r} is at different positions from the right; use align_to, or name "
                    "every dim so that the operands align by themselves"
                )
            result[place] = name
    return tuple(result)


def describe(dtype: Any, shape: Sequence[Any], names: Names) -> str:
    """A tensor as an error message shows it: float32[time=365, 4]."""
    shown = (name if not name or name.isidentifier() else repr(name) for name in names)
    dims = (f"{name}={size}" if name else str(size) for name, size in zip(shown, shape))
    return f"{dtype}[{', '.join(dims)}]"
