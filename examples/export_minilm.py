"""Save MiniLM and its tokenizer for `sentences.py`. Only this step needs PyTorch."""

from __future__ import annotations

import argparse
from pathlib import Path

import torch
import transformers

import lanewise as lw


class SentenceEncoder(torch.nn.Module):
    """The mean of each sentence's tokens, with length 1. The pooling is saved with the model."""

    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        tokens = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return torch.nn.functional.normalize((tokens * attention_mask[..., None]).sum(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put model.lw and tokenizer.json")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = SentenceEncoder(transformers.AutoModel.from_pretrained(options.model)).eval()

    def tokens(*sentences: str) -> tuple[torch.Tensor, torch.Tensor]:
        batch = tokenizer(list(sentences), padding=True, return_tensors="pt")
        return batch["input_ids"], batch["attention_mask"]

    longest = model.encoder.config.max_position_embeddings
    dims = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=longest)}
    program = lw.from_torch(model, tokens("A short one.", "And one more."), None, (dims, dims))

    others = tokens("Other sizes", "must give the same answers as PyTorch does.", "All of them.")
    torch.testing.assert_close(torch.from_dlpack(program(*others)), model(*others))
    options.folder.mkdir(parents=True, exist_ok=True)
    tokenizer.backend_tokenizer.save(str(options.folder / "tokenizer.json"))
    program.save(options.folder / "model.lw")
    print(f"saved {program} in {options.folder}")


if __name__ == "__main__":
    main()
