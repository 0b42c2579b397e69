"""Builds HTML in which a string stays text, unless this module has made it markup."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import TypeAlias

from lanewise.explain.summary import printable


class Markup(str):
    """Already HTML. Any string that is computed from one is plain text again."""


Content: TypeAlias = "str | Iterable[Content]"


def joined(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(html.escape(printable(content)))
    return Markup("".join(map(joined, content)))


def tag(selector: str, *content: Content, **attributes: object) -> Markup:
    """`selector` is the element's name and then its classes, as in "td.number.dim"."""
    name, *classes = selector.split(".")
    attributes |= {"class": " ".join(classes) or None}
    pairs = (f' {key}="{joined(str(x))}"' for key, x in attributes.items() if x is not None)
    return Markup(f"<{name}{''.join(pairs)}>{joined(content)}</{name}>")


def preformatted(text: str) -> Markup:
    return tag("pre", Markup("\n".join(map(joined, text.splitlines()))))
