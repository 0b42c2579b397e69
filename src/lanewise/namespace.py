"""The type of the `lanewise` module, which imports each part when it is first used."""

from __future__ import annotations

import os
import threading
from contextvars import Context
from importlib import import_module
from itertools import accumulate
from types import ModuleType
from typing import Any

OPERATORS = "lanewise.tensor.api.functions"  # the home of every name that has no other

# Held by whatever may import a part. Two threads that entered the packages by different modules
# could each meet a half-imported one, and a child that is forked meanwhile would hang on it.
LOCK = threading.RLock()
HELD_DURING_FORK: list[Any] = [LOCK]  # a lock comes after those whose holders may need it


def _before_fork() -> None:
    for lock in HELD_DURING_FORK:
        lock.acquire()


def _after_fork() -> None:
    for lock in HELD_DURING_FORK:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )


def load(module: str) -> ModuleType:
    """Each package on the way comes first, which waits for a thread that is still importing it."""
    names = accumulate(module.split("."), "{}.{}".format)
    with LOCK:  # in a context of its own, so that a trace which is under way records none of it
        return [Context().run(import_module, name) for name in names][-1]


class Namespace(ModuleType):
    _EXPORTS: dict[str, list[str]]  # by module
    _ALIASES: dict[str, str]  # of dtypes

    def __getattr__(self, name: str) -> Any:
        value = self._find(name)
        setattr(self, name, value)
        return value

    def _find(self, name: str) -> Any:
        if name == "__all__":
            return [
                *(x for names in self._EXPORTS.values() for x in names),
                *load(OPERATORS).__all__,
            ]
        if name == "numpy":
            return load("lanewise.numpy")
        if name in self._ALIASES:
            return getattr(load("lanewise.ir.dtypes"), self._ALIASES[name])
        if name == "Tensor":  # an instance would load its operators, but the class does not
            load(OPERATORS)
        if (home := self._home(name)) is not None:
            return getattr(load(home), name)
        if not name.startswith("_") and name in load(OPERATORS).__all__:
            return getattr(load(OPERATORS), name)
        raise AttributeError(f"module 'lanewise' has no attribute {name!r}", name=name, obj=self)

    def _home(self, name: str) -> str | None:
        return next((module for module, names in self._EXPORTS.items() if name in names), None)

    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the package `tensor` or `explain` must not hide the function of that name."""
        if not (isinstance(value, ModuleType) and self._home(name)):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """For cloudpickle, which knows only plain modules."""
        return import_module, (self.__name__,)

    def __dir__(self) -> list[str]:
        return [*{*self.__all__, *self._ALIASES, *vars(self), "numpy"}]
