"""Choosing columns after `groupby`, `resample` and `rolling`."""

from __future__ import annotations

from typing import Any, Self


class Selecting:
    """Wraps an object of pandas', whose columns are chosen by `[]` or as attributes."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def __getitem__(self, key: Any) -> Self:
        return type(self)(self._source[key])

    def __getattr__(self, name: str) -> Self:
        if name.startswith("_") or name not in getattr(self._source.obj, "columns", ()):
            raise AttributeError(f"{name!r} is neither a column nor a method of `.lw`")
        return self[name]
