"""Where a region's inputs come from, and Python code that fetches them and checks what was assumed.

Whatever existed before a region began is `Outside`. It is looked at only when an instruction needs
it, and each look adds a guard. Arrays and numbers become arguments of the compiled code.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from copy import copy
from typing import Any, NoReturn

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.python.executor import NULL
from lanewise.tracing.compiled import KEY_FORMS
from lanewise.tracing.tensor_base import TensorBase

_LITERALS = (int, str, bytes, bool, type(None))
_ARRAYS = (np.ndarray, TensorBase)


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
        self._forgiven = 0  # lines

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

    def stop_forgiving(self) -> None:
        """Up to here, the function gives None where a source no longer leads anywhere."""
        self._forgiven = len(self._lines)

    def copy(self) -> PythonText:
        other = copy(self)
        vars(other).update({name: copy(part) for name, part in vars(self).items()})
        return other

    @property
    def key(self) -> Hashable:
        return tuple(self._lines), tuple(self._constants)

    def function(self) -> Callable[..., Any]:
        first, rest = self._lines[: self._forgiven], self._lines[self._forgiven :]
        first = first and ["try:", *(f" {line}" for line in first), "except Exception: return"]
        scope = dict(self._constants.values())
        exec(compile("\n ".join([self._head, *first, *rest]), "<lanewise>", "exec"), scope)
        function: Callable[..., Any] = scope.pop("generated")
        return function


class Guards:
    """Code that returns None unless all is as it was, and fetches the compiled code's arguments."""

    def __init__(self) -> None:
        self.code = PythonText("values")
        self.leaves: dict[Hashable, tuple[Source, type]] = {}
        self._required: set[Hashable] = set()

    def require(self, form: str, *parts: Any) -> None:
        if (key := Source(form, *parts).key) not in self._required:
            self._required.add(key)
            self.code.add(f"if not ({form.format(*map(self.code.text, parts))}): return")

    def _texts(self, *kinds: type) -> list[tuple[str, type]]:
        """Of the leaves of these kinds."""
        return [(self.code.text(x), kind) for x, kind in self.leaves.values() if kind in kinds]

    def key_parts(self) -> list[str]:
        return [KEY_FORMS[kind].format(text) for text, kind in self._texts(*KEY_FORMS)]

    def arrays(self) -> list[str]:
        return [text + "._array" * (kind is TensorBase) for text, kind in self._texts(*_ARRAYS)]

    def finish(self) -> PythonText:
        """`read(values)`, which gives what `Compiled.call_scanned` takes."""
        leaves, tensors = ([x for x, _ in self._texts(*kinds)] for kinds in (KEY_FORMS, _ARRAYS))
        parts = leaves, self.key_parts(), self.arrays(), tensors
        code, listed = self.code.copy(), ("".join(f"{text}," for text in part) for part in parts)
        code.add("return ({}), ({}), [{}], [{}]".format(*listed))
        code.stop_forgiving()
        return code
