"""Find the closest sentence to each question with a saved MiniLM.

It needs Lanewise and `tokenizers<1`, and no PyTorch.
"""

from __future__ import annotations

import argparse
import importlib.util
import time
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import lanewise as lw

SENTENCES = [
    "The train to Lyon leaves from platform four at ten past nine.",
    "Knead the dough, then let it rise somewhere warm for an hour.",
    "Interest rates went up again, so mortgages will cost more.",
    "Our cat has slept on the windowsill all afternoon.",
    "The goalkeeper saved a penalty in the last minute of the final.",
    "Heavy rain and strong winds are expected along the coast tonight.",
    "The compiler reports an error on the line with the missing bracket.",
]
QUESTIONS = ["How do I bake bread?", "Will there be a storm?", "Why does my code not build?"]


class Encoder:
    def __init__(self, folder: Path) -> None:
        self._program = lw.load(folder / "model.lw")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_padding()
        self._tokenizer.enable_truncation(self._program.dims["length"].max)

    def __call__(self, sentences: list[str]) -> lw.Tensor:
        encoded = self._tokenizer.encode_batch(sentences)
        ids = np.array([sentence.ids for sentence in encoded], np.int64)
        mask = np.array([sentence.attention_mask for sentence in encoded], np.int64)
        return self._program(ids, mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what export_minilm.py wrote")
    parser.add_argument("questions", nargs="*", default=QUESTIONS)
    options = parser.parse_args()

    start = time.perf_counter()
    embed = Encoder(options.folder)
    closest = (embed(options.questions) @ embed(SENTENCES).T).max(1)
    seconds = time.perf_counter() - start
    for question, similarity, index in zip(options.questions, *(x.tolist() for x in closest)):
        print(f"{question}\n  {similarity:.2f}  {SENTENCES[index]}")
    where = "with" if importlib.util.find_spec("torch") else "without"
    print(f"Loaded and answered in {seconds:.2f} s, in an environment {where} PyTorch.")


if __name__ == "__main__":
    main()
