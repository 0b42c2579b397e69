"""`from_causal_lm`, which imports Transformers only when it is called."""

from __future__ import annotations

from typing import Any

from lanewise.programs.calling import prefixed
from lanewise.programs.program import Program


def from_causal_lm(model: Any, max_length: int) -> Program:
    """Turn a Hugging Face decoder into a `Program` whose state is its key-value cache.

    A session of it takes int64 token ids of shape (1, n), appends them to those that it has had,
    and returns the float32 logits of the next token, (1, vocabulary). It has room for `max_length`
    tokens in all.
    """
    from lanewise.torch.export.causal_lm import import_causal_lm

    with prefixed("from_causal_lm"):
        return import_causal_lm(model, max_length)
