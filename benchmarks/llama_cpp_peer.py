"""llama.cpp on a Hugging Face Llama. It needs `pip install gguf llama-cpp-python`, built here."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def write_gguf(model: Any, tokenizer: Any, path: Path) -> None:
    """With matrices in float16, which llama.cpp's own quantiser starts from."""
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    pieces = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    fields = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "head_count": config.num_attention_heads,
        "head_count_kv": config.num_key_value_heads,
        "layer_norm_rms_eps": config.rms_norm_eps,
        "rope_freq_base": config.rope_parameters["rope_theta"],
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm",
        "token_list": sorted(pieces["vocab"], key=pieces["vocab"].get),
        "token_merges": [" ".join(pair) for pair in pieces["merges"]],
    }
    for name, value in fields.items():
        getattr(writer, f"add_{name}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # it rotates neighbours, not halves
            halves = np.arange(len(weight)).reshape(-1, 2, config.head_dim // 2)
            weight = weight[halves.transpose(0, 2, 1).ravel()]
        weight = weight.astype(np.float16) if weight.ndim == 2 else weight
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantise(source: Path, target: Path, kind: str) -> None:
    import llama_cpp

    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(options))


def starter(path: Path, room: int, threads: int) -> Callable[[], Callable[[list[int]], Any]]:
    """A function that starts afresh, and gives one from more tokens to the next one's logits."""
    import llama_cpp

    engine = llama_cpp.Llama(
        str(path), n_ctx=room, n_threads=threads, n_threads_batch=threads, verbose=False
    )

    def step(tokens: list[int]) -> Any:
        engine.eval(tokens)
        logits = llama_cpp.llama_get_logits_ith(engine.ctx, -1)
        return np.ctypeslib.as_array(logits, (engine.n_vocab(),))

    def start() -> Callable[[list[int]], Any]:
        engine.reset()
        return step

    return start
