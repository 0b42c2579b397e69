"""Reads the equations of `einsum`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeAlias

from lanewise.errors import ArgumentError, ShapeError

# A letter for each dim, or "...[-k]" for the kth from the end of those that an ellipsis spans.
Labels: TypeAlias = tuple[str, ...]

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def _split(term: str) -> tuple[str, bool, str]:
    match = _TERM.fullmatch(term)
    if match is None:
        raise ArgumentError(f"{term!r} must be made of letters and at most one ellipsis")
    return match[1], match[2] is not None, match[3]


def _spanned(count: int) -> Labels:
    return tuple(f"...[{place}]" for place in range(-count, 0))


def parse(equation: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """The labels of each operand's dims, and of the result's."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise ArgumentError(f"{equation!r} is for {len(terms)} operands, not {len(ranks)}")
    inputs, widest = [], 0
    for term, rank in zip(terms, ranks):
        head, has_ellipsis, tail = _split(term)
        spare = rank - len(head + tail)
        if spare < 0 or (spare and not has_ellipsis):
            raise ShapeError(f"{term!r} does not fit an operand with {rank} dims")
        inputs.append((*head, *_spanned(spare), *tail))
        widest = max(widest, spare)
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    head, has_ellipsis, tail = _split(right)
    for letter in head + tail:
        if letter not in left or right.count(letter) > 1:
            raise ArgumentError(f"the result's subscript {letter} repeats, or is in no operand")
    return inputs, (*head, *_spanned(widest * has_ellipsis), *tail)
