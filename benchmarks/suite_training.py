"""A step of fine-tuning MiniLM, with dropout and AdamW. The model and the optimiser are compiled.

python -m benchmarks.suite_training [PEER ...]
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence

import torch
import transformers

from benchmarks.harness import Row, measure, report
from benchmarks.models import MINILM

_BATCH, _LENGTH = 8, 64


def trainer(backend: str) -> Callable[[], float]:
    """A function that takes one step, and returns its loss."""
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MINILM).train()
    ids, labels = torch.randint(1000, 20_000, (_BATCH, _LENGTH)), torch.randint(2, (_BATCH,))
    mask = (torch.arange(_LENGTH) < torch.randint(16, _LENGTH + 1, (_BATCH, 1))).long()
    optimiser = torch.optim.AdamW(model.parameters(), lr=2e-5)
    forward, update = model, optimiser.step
    if backend != "eager":
        options = {"strict": True} if backend == "lanewise" else None
        forward, update = (
            torch.compile(f, backend=backend, options=options) for f in (model, update)
        )

    def step() -> float:
        loss = forward(input_ids=ids, attention_mask=mask, labels=labels).loss
        loss.backward()
        update()
        optimiser.zero_grad()
        return loss.item()

    return step


def _losses(step: Callable[[], float]) -> list[float]:
    torch.manual_seed(1)
    return [step() for _ in range(3)]


def main(peers: Sequence[str] = ()) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    steps = {name: trainer(name) for name in ("lanewise", "eager", *(peers or ["inductor"]))}
    losses = {name: _losses(step) for name, step in steps.items()}  # Inductor has its own stream
    torch.testing.assert_close(losses["lanewise"], losses["eager"], rtol=1e-4, atol=0)
    times = measure(steps, seconds=3)
    report("Fine-tuning", [Row(f"MiniLM, {_BATCH} x {_LENGTH}", times.pop("lanewise"), times)])


if __name__ == "__main__":
    main(sys.argv[1:])
