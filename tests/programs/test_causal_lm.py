"""Hugging Face's decoders with their caches, as tiny random models, against their own answers."""

import copy
import functools
import os

import numpy as np
import pytest
import torch
import transformers
from transformers.integrations import executorch

import lanewise as lw
from lanewise.torch import from_causal_lm

ROOM = 80  # past one block of the prompt's attention
SIZES = {"vocab_size": 50, "hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 4}
SIZES |= {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0, "initializer_range": 0.2}
GROUPED = {"intermediate_size": 64, "num_key_value_heads": 2}
KINDS = {
    "llama": GROUPED | {"tie_word_embeddings": True, "num_hidden_layers": 2},
    "gpt2": {},
    "mistral": GROUPED | {"sliding_window": 5},
}
if os.environ.get("EVERY_CASE"):
    KINDS |= dict.fromkeys(["qwen2", "phi", "phi3", "olmo2", "granite"], GROUPED)
    KINDS |= {"stablelm": GROUPED | {"partial_rotary_factor": 0.5}}
    KINDS |= dict.fromkeys(["qwen3", "gemma"], GROUPED | {"head_dim": 16})
    MIXED = {"layer_types": ["sliding_attention", "full_attention"], "num_hidden_layers": 2}
    KINDS |= dict.fromkeys(["gemma2", "gemma3_text"], KINDS["mistral"] | MIXED | {"head_dim": 16})
    KINDS |= {"gpt_neox": {"intermediate_size": 64}, "opt": {"ffn_dim": 64}, "gpt_bigcode": {}}
    KINDS |= {"falcon": {}, "gptj": {"rotary_dim": 4}, "bloom": {}}
SPELLED_OUT = ("bloom", "gemma2")  # their attention is products, which have size classes
IDS = torch.randint(50, (1, ROOM), generator=torch.Generator().manual_seed(0))


@functools.cache
def model_of(kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | KINDS[kind])
    return transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)


@functools.cache
def program_of(kind):
    return from_causal_lm(model_of(kind), ROOM)


def operators_of(program):
    return {node["operator"] for node in program._archive.graph["nodes"]}


def close(ours, theirs):
    np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("kind", KINDS)
def test_tokens_in_any_pieces_give_the_logits_of_the_whole(kind):
    session, logits = program_of(kind).start(), model_of(kind)(IDS).logits.numpy()
    close(session(IDS[:, :5]), logits[:, 4])
    compiles, start = lw.counters()["compiles"], 5
    for end in (6, 7, 9, 10, 66, 67, 79, 80):
        close(session(IDS[:, start:end]), logits[:, end - 1])
        start = end
    if kind in SPELLED_OUT:
        assert "cached_attention" not in operators_of(program_of(kind))
    else:
        assert lw.counters()["compiles"] == compiles


def test_a_quantised_gpt2_has_no_float_matrix_left_and_keeps_its_logits():
    """Its layers are `addmm` by a weight that is not transposed, and its table is tied."""
    program = program_of("gpt2").quantize("int8")
    assert not [k for k, x in program._archive.weights.items() if x.ndim > 1 and x.itemsize > 2]
    session, logits = program.start(), model_of("gpt2")(IDS[:, :4]).logits.numpy()
    for start, end in [(0, 3), (3, 4)]:
        error = np.asarray(session(IDS[:, start:end])) - logits[:, end - 1]
        assert np.linalg.norm(error) < 0.04 * np.linalg.norm(logits[:, end - 1])


def test_going_past_the_length_is_refused_and_loses_nothing():
    session = program_of("llama").start()
    session(IDS[:, :-1])
    with pytest.raises(lw.ArgumentError, match=f"past its max_length of {ROOM}"):
        session(IDS[:, :2])
    with pytest.raises(lw.BoundsError):
        session([[50]])
    close(session(IDS[:, -1:]), model_of("llama")(IDS).logits[:, -1].numpy())
    with pytest.raises(lw.ArgumentError, match="max_length"):
        session([[1]])


@pytest.mark.parametrize("count", [1, 3])
def test_attention_reads_only_the_filled_part(count):
    session = program_of("llama").start()
    for tensor in session._state:
        if tensor.ndim:
            np.asarray(tensor)[:] = np.nan
    close(session(IDS[:, :count]), model_of("llama")(IDS[:, :count]).logits[:, -1].numpy())


def test_what_cannot_generate_is_refused():
    with pytest.raises(lw.DTypeError, match="Hugging Face model, not Linear"):
        from_causal_lm(torch.nn.Linear(1, 1), 8)
    with pytest.raises(lw.DTypeError, match="AutoModelForCausalLM"):
        from_causal_lm(model_of("llama").model, 8)
    with pytest.raises(lw.ArgumentError, match="max_length"):
        from_causal_lm(model_of("llama"), 0)


def follows(program, call, steps):
    """`call(start, end)` gives the arguments and the logits for some of the tokens."""
    assert "cached_attention" in operators_of(program)
    session = program.start()
    for start, end in steps:
        arguments, logits = call(start, end)
        close(session(**arguments), logits.numpy())


@pytest.mark.filterwarnings("ignore")
def test_hugging_faces_own_export_imports():
    model = model_of("llama")
    model.generation_config.cache_implementation = "static"
    module = executorch.TorchExportableModuleWithStaticCache(model, 1, 16)

    def call(start, end):
        arguments = {"input_ids": IDS[:, start:end], "cache_position": torch.arange(start, end)}
        return arguments, model(IDS[:, :end]).logits[:, start:]

    exported = torch.export.export(module, (), call(0, 1)[0])
    follows(lw.from_torch(exported), call, [(0, 1), (1, 2), (2, 3), (1, 2)])


@pytest.mark.filterwarnings("ignore")
def test_a_whisper_decoder_imports_with_its_cache():
    torch.manual_seed(0)
    layers = {f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in
              [("layers", 1), ("attention_heads", 2), ("ffn_dim", 8)]}  # fmt: skip
    config = transformers.WhisperConfig(
        vocab_size=50, d_model=16, pad_token_id=0, init_std=0.2, **layers
    )
    model = transformers.WhisperForConditionalGeneration(config).eval().requires_grad_(False)
    model.lm_head, heard = model.proj_out, torch.randn(1, 7, 16)

    def call(start, end):
        arguments = {"decoder_input_ids": IDS[:, start:end], "encoder_hidden_states": heard}
        logits = model(decoder_input_ids=IDS[:, :end], encoder_outputs=(heard,)).logits
        return arguments | {"cache_position": torch.arange(start, end)}, logits[:, start:]

    module = executorch.Seq2SeqLMDecoderExportableModuleWithStaticCache(model, 16, 1)
    follows(lw.from_torch(module, (), call(0, 1)[0]), call, [(0, 1), (1, 2), (2, 3)])


def test_a_model_in_bfloat16_gives_float32_logits():
    model = copy.deepcopy(model_of("gpt2")).bfloat16()
    session, logits = from_causal_lm(model, 8).start(), model(IDS[:, :5]).logits.float().numpy()
    for start, end in [(0, 3), (3, 4), (4, 5)]:
        found = np.asarray(session(IDS[:, start:end]))
        np.testing.assert_allclose(found, logits[:, end - 1], atol=0.1, strict=True)
