"""Stream SmolLM2's reply: `python chat.py FOLDER [QUESTION]`.

It needs Lanewise and `tokenizers<1`, and no PyTorch.
"""

import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import lanewise as lw

folder, question = Path(sys.argv[1]), " ".join(sys.argv[2:]) or "Why is the sky blue?"
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
session = lw.load(folder / "model.lw").start()

prompt = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
ids, stream = tokenizer.encode(prompt).ids, DecodeStream(skip_special_tokens=True)
for _ in range(256):
    token = int(np.asarray(session([ids])).argmax())
    if token == tokenizer.token_to_id("<|im_end|>"):
        break
    print(stream.step(tokenizer, token) or "", end="", flush=True)
    ids = [token]  # the session remembers the others
print()
