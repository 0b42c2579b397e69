"""Finds attention over a cache in a program's state, so that it reads only the filled part.

A model that can be exported attends to the whole of its cache, and masks what is not yet written.
"""

from __future__ import annotations

from typing import Any

from lanewise.transforms.saved_graph import Fields, SavedGraph, SavedResult, made_by

# Each gives its `input` with some elements replaced, or as it is.
_WRITES = ("index_copy", "put_at", "scatter", "with_subscript", "clone", "detach", "contiguous")
_RESHAPES = ("reshape", "view")


def attend_to_caches(fields: Fields) -> Fields:
    if "state" not in fields:
        return fields
    graph = SavedGraph(fields)
    read = {part for _, part in graph.reads() if isinstance(part, SavedResult)}
    for call in graph.calls:
        if call.operator == "attention" and SavedResult(call, 1) not in read:
            given = call.arguments.copy()
            key, value = (_unrepeated(given[name]) for name in ("key", "value"))
            is_masked = not given.pop("causal") and given["mask"] is not None
            if is_masked and _is_state(key) and _is_state(value):
                call.become("cached_attention", **given | {"key": key, "value": value})
                call.results = call.results[:1]
    return graph.fields()


def _is_state(x: Any) -> bool:
    while write := made_by(x, *_WRITES):
        x = write.arguments["input"]
    return isinstance(x, dict) and "state" in x


def _unrepeated(x: Any) -> Any:
    """Keys or values, before each head was copied for the queries' heads that share it."""
    if (merge := made_by(x, *_RESHAPES)) is None:
        return x
    copies = merge.arguments["input"]
    while clone := made_by(copies, "clone", "contiguous"):
        copies = clone.arguments["input"]
    expansion = made_by(copies, "expand")
    new_dim = expansion and made_by(expansion.arguments["input"], "unsqueeze")
    if not new_dim or new_dim.arguments["dim"] not in (2, -3):
        return x
    own, expanded, merged = (c.results[0]["shape"] for c in (new_dim, copies.call, merge))
    is_repeat = len(own) == len(expanded) == 5 and own[:2] + own[3:] == expanded[:2] + expanded[3:]
    is_of_heads = merged[:1] + merged[2:] == own[:1] + own[3:]
    return new_dim.arguments["input"] if is_repeat and is_of_heads else x
