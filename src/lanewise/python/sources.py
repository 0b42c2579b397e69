"""Where a region's inputs come from, and Python code that fetches them and checks what was assumed.

Whatever existed before a region began is `Outside`. It is looked at only when an instruction needs
it, and each look adds a guard. Arrays and numbers become arguments of the compiled code.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NoReturn

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.python.executor import NULL
from lanewise.tracing.compiled import KEY_FORMS
from lanewise.tracing.tensor_base import TensorBase

_LITERALS = (int, str, bytes, bool, type(None))


class Source:
    """An expression. Each `{}` of its form stands for a part: another source, or a constant."""

    __slots__ = ("form", "key", "parts")

    def __init__(self, form: str, *parts: Any) -> None:
        self.form, self.parts = form, parts
        self.key: Hashable = (form, *map(_key_of, parts))


def _key_of(part: Any) -> Hashable:
    """The same in each reading of a region, though that makes its tuples and numbers anew."""
    if type(part) is Source:
        return part.key
    if type(part) is tuple:
        return tuple, *map(_key_of, part)
    return (
        repr(part) if type(part) in _LITERALS or isinstance(part, float | np.generic) else id(part)
    )


class Outside:
    """An object that is known by its source. `real` is what that gives in the call being read."""

    __slots__ = ("opened", "real", "source")

    def __init__(self, source: Source, real: Any) -> None:
        self.source, self.real, self.opened = source, real, NULL

    def _refuse(self, *_: Any) -> NoReturn:
        raise UnsupportedError(f"it uses a {type(self.real).__name__}")

    # Native code that meets one in a container must not take it for the object itself.
    __bool__ = __eq__ = __ne__ = __hash__ = __iter__ = __str__ = __format__ = _refuse


class PythonText:
    """The text of a function. Names and strings of the user's get in only as their `repr`."""

    def __init__(self, *parameters: str) -> None:
        self._head, self._lines = f"def generated({', '.join(parameters)}):", list[str]()
        self._constants: dict[Hashable, tuple[str, Any]] = {}
        self._variables: dict[Hashable, str] = {}

    def text(self, item: Any) -> str:
        if type(item) in _LITERALS:
            return repr(item)
        if type(item) is not Source:
            return self._constants.setdefault(_key_of(item), (f"c{len(self._constants)}", item))[0]
        if item.key not in self._variables:
            self._variables[item.key] = self.assign(item.form.format(*map(self.text, item.parts)))
        return self._variables[item.key]

    def assign(self, expression: str) -> str:
        name = f"v{len(self._lines)}"
        self.add(f"{name} = {expression}")
        return name

    def add(self, statement: str) -> None:
        self._lines.append(statement)

    @property
    def key(self) -> Hashable:
        return tuple(self._lines), tuple(self._constants)

    def function(self, *, forgiving: bool = False) -> Callable[..., Any]:
        """If it is forgiving, it gives None where a source no longer leads anywhere."""
        body = ["try:", *(f" {line}" for line in self._lines), "except Exception: pass"]
        text = "\n ".join([self._head, *(body if forgiving else self._lines)])
        scope = dict(self._constants.values())
        exec(compile(text, "<lanewise>", "exec"), scope)
        function: Callable[..., Any] = scope.pop("generated")
        return function


class Guards:
    """Builds `read(values)`: what `Compiled.call_scanned` takes, or None if a guard fails."""

    def __init__(self) -> None:
        self.code = PythonText("values")
        self.leaves: dict[Hashable, tuple[Source, type]] = {}
        self._required: set[Hashable] = set()

    def require(self, form: str, *parts: Any) -> None:
        if (key := Source(form, *parts).key) not in self._required:
            self._required.add(key)
            self.code.add(f"if not ({form.format(*map(self.code.text, parts))}): return")

    def finish(self) -> PythonText:
        leaves = [(self.code.text(source), kind) for source, kind in self.leaves.values()]
        tensors = [(text, kind) for text, kind in leaves if kind not in (int, float)]
        parts = (
            [text for text, _ in leaves],
            [KEY_FORMS[kind].format(text) for text, kind in leaves],
            [text + "._array" * (kind is TensorBase) for text, kind in tensors],
            [text for text, _ in tensors],
        )
        listed = ("".join(f"{text}," for text in part) for part in parts)
        self.code.add("return ({}), ({}), [{}], [{}], {{}}".format(*listed))
        return self.code
