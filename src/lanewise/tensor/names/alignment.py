"""Pairs the dims of a call's operands by name, so that they broadcast by position."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from lanewise.ops import TABLE
from lanewise.ops.table import Operator
from lanewise.ops.value import Value
from lanewise.tensor import names
from lanewise.tracing.aliases import Alias
from lanewise.tracing.tensor_base import Names


@dataclass
class NamedCall:
    """One call of an operator, between the user's arguments and the definition's."""

    operator: Operator
    values: dict[str, Any]  # by parameter
    operands: dict[str, list[Names]] = field(default_factory=dict)  # of each parameter's tensors
    aliases: list[tuple[str, Alias]] = field(default_factory=list)  # its tensors, by parameter
    names: Names = ()  # those that `dim` arguments refer to
    result: Names | None = None  # if they are known before the definition runs

    def names_of(self, key: str) -> Names:
        return self.operands[key][0] if key in self.operands else ()

    def get(self, key: str) -> Any:
        """An argument, its default, or None if the operator has no such parameter."""
        parameter = self.operator.signature.parameters.get(key)
        return self.values.get(key, parameter and parameter.default)

    def conform(self, key: str, order: Names) -> Names:
        """Align an operand to `order` if its names allow. Returns the names of the two together."""
        self.values[key], merged = conformed(self.values[key], self.names_of(key), order)
        return merged

    def unify(self, *keys: str) -> Names:
        """Align these parameters' tensors to each other. Returns the names of their broadcast."""
        everyone = [own for key in keys for own in self.operands[key]]
        order = names.leader(everyone)
        if order is None:
            return names.unify(everyone)
        for key in keys:
            if isinstance(item := self.values[key], list):
                self.values[key] = [aligned(*pair, order) for pair in zip(item, self.operands[key])]
            else:
                self.values[key] = aligned(item, self.names_of(key), order)
        return order


def arranged(value: Value, own: Names, order: Names) -> Value:
    """A value with a dim for each name in `order`, of size 1 where `own` lacks it."""
    origins = tuple(own.index(name) if name in own else None for name in order)
    result: Value = TABLE["arrange"](value, origins)
    return result


def aligned(value: Value, own: Names, order: Names) -> Value:
    """A fully named value that broadcasts by position as it should by name."""
    return value if own == order[len(order) - len(own) :] else arranged(value, own, order)


def conformed(value: Value, own: Names, order: Names) -> tuple[Value, Names]:
    """A value that broadcasts against dims named `order`, and the names of the two together."""
    if names.leader([order, own]) == order:
        return aligned(value, own, order), order
    return value, names.unify([order, own])
