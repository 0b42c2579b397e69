"""Lanewise's share of a first `generate` under `torch.compile`, beside PyTorch's tracing.

python -m benchmarks.suite_first_text [LAYERS]
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any
from unittest import mock

import torch
import transformers

from benchmarks.harness import duration

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class _Stopwatch:
    """Counts all from when PyTorch hands a graph over: compiling it, packing weights, running."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            start = perf_counter()
            result = function(*args, **kwargs)
            self.seconds += perf_counter() - start
            return self.timed(result) if callable(result) else result

        return call


def main(arguments: Sequence[str] = ()) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    depth = {"num_hidden_layers": int(arguments[0])} if arguments else {}
    model = transformers.AutoModelForCausalLM.from_pretrained(_MODEL, dtype=torch.float32, **depth)
    print(f"\n### A first generate, with {model.config.num_hidden_layers} layers of SmolLM2\n")
    print("| Prompt | In all | PyTorch | Lanewise | Its share |\n|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, LANEWISE_CACHE_DIR=cache),
    ):
        from lanewise.torch.compile import dynamo

        options, ours = {"strict": True, "freeze": True}, _Stopwatch()
        model.forward = torch.compile(model.forward, backend="lanewise", options=options)
        with mock.patch.object(dynamo, "compile_aten", ours.timed(dynamo.compile_aten)):
            for length in (12, 20):
                ours.seconds, start = 0.0, perf_counter()
                model.generate(
                    torch.arange(100, 100 + length)[None], min_new_tokens=4, max_new_tokens=4
                )
                total = perf_counter() - start
                times = " | ".join(map(duration, (total, total - ours.seconds, ours.seconds)))
                print(f"| {length} tokens | {times} | {ours.seconds / total:.0%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
