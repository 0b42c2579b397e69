"""Save a chat model in int8, and its tokenizer, for `chat.py`. Only this step needs PyTorch."""

import sys
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer

from lanewise.torch import from_causal_lm

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
AutoTokenizer.from_pretrained(MODEL).backend_tokenizer.save(str(folder / "tokenizer.json"))
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32").eval()
from_causal_lm(model, max_length=2048).quantize("int8").save(folder / "model.lw")
