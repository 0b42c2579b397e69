"""Imports, saves and runs architectures of transformers and timm, and compares them with eager.

    python -m checks.architectures [--cuda] [NAME ...]

Each has a small configuration and random weights, and its file runs at two sizes. `--cuda` instead
traces its forward and backward passes on fake CUDA tensors, and lists their fallbacks.
"""

import argparse
import importlib.util
import logging
import sys
import tempfile
import time
import warnings
from collections import Counter
from functools import cache, partial
from pathlib import Path
from unittest import mock

import torch
import transformers
from torch.utils import _pytree as pytree

import lanewise as lw
from tests.support.fake_cuda import fallbacks_on_cuda

_TOLERANCE = 2e-4  # of an output's largest element
_SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_LAYER = _SMALL | {"intermediate_size": 48}
_TEXT = _LAYER | {"vocab_size": 99, "pad_token_id": 1}
_DECODER = _TEXT | {"num_key_value_heads": 1, "head_dim": 16, "use_cache": False}
_PAIR = {
    "d_model": 32,
    **{
        f"{side}_{key}": number
        for side in ("encoder", "decoder")
        for key, number in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 48))
    },
}
_PATCHES = _LAYER | {"image_size": 32, "patch_size": 8}
_STAGES = {"hidden_sizes": [8, 16, 24, 32], "depths": [1] * 4}
_RESNET = _STAGES | {"embedding_size": 8, "layer_type": "basic"}
_WAVES = {"conv_dim": [16, 16], "conv_stride": [5, 2], "conv_kernel": [10, 3]}


def text(second):
    shape = (3, 17) if second else (2, 12)
    mask = torch.ones(shape, dtype=torch.int64)
    mask[0, -3:] = 0
    return {"input_ids": torch.randint(2, 90, shape), "attention_mask": mask}


def target(second):
    return {"decoder_input_ids": torch.randint(2, 90, (3, 9) if second else (2, 5))}


def translation(second):
    return text(second) | target(second)


def images(*sides, name="pixel_values"):
    """With one side, only the batch changes."""
    return lambda second: {name: torch.randn(2 + second, 3, *[sides[-second]] * 2)}


def waves(*middle):
    return lambda second: {"input_values": torch.randn(2 + second, *middle, 400 + 130 * second)}


def speech(second):
    return {"input_features": torch.randn(2 + second, 30 + 11 * second, 8)} | target(second)


def from_transformers(kind, inputs, loader="AutoModel", **settings):
    def make():
        config = transformers.AutoConfig.for_model(kind, **settings)
        return getattr(transformers, loader).from_config(config)

    return kind, (make, inputs)


def from_timm(name, *sides, **settings):
    return f"timm/{name}", (
        lambda: _timm().create_model(name, **settings),
        images(*sides, name="x"),
    )


@cache
def _timm():
    """timm imports torchvision for its data sets and transforms, and these models call none of it.

    torchvision has to match PyTorch's very build. So if there is none, empty modules stand in.
    """
    parts = ".ops .ops.misc .transforms .transforms.functional .datasets .models.feature_extraction"
    names = ["torchvision" + part for part in ("", ".models", *parts.split())]
    missing = [] if importlib.util.find_spec("torchvision") else names
    sys.modules.update({name: mock.MagicMock() for name in missing})
    try:
        return importlib.import_module("timm")
    finally:
        for name in missing:
            del sys.modules[name]


_causal = partial(from_transformers, inputs=text, loader="AutoModelForCausalLM")
_detector = partial(from_transformers, loader="AutoModelForObjectDetection")
_backbone = {"model_type": "resnet", **_RESNET, "out_features": ["stage4"]}

# fmt: off
ARCHITECTURES = dict([
    from_transformers("bert", text, **_TEXT),
    from_transformers("roberta", text, **_TEXT),
    from_transformers("deberta-v2", text, **_TEXT, relative_attention=True, position_buckets=8,
                      pos_att_type=["p2c", "c2p"]),
    from_transformers("modernbert", text, **_TEXT | {"num_hidden_layers": 2}, local_attention=8),
    _causal("gpt2", **_SMALL, vocab_size=99, use_cache=False),
    _causal("llama", **_DECODER),
    _causal("gemma2", **_DECODER, sliding_window=8),
    _causal("bloom", **_SMALL, vocab_size=99, use_cache=False),
    _causal("mixtral", **_DECODER, num_local_experts=4),
    from_transformers("t5", translation, d_model=32, d_kv=16, d_ff=48, num_layers=1, num_heads=2,
                      vocab_size=99, use_cache=False),
    from_transformers("bart", translation, **_PAIR, vocab_size=99, use_cache=False),
    from_transformers("vit", images(32), **_PATCHES),
    from_transformers("dinov2", images(48, 64), **_SMALL, image_size=32, patch_size=8),
    from_transformers("swin", images(32), image_size=32, embed_dim=16, depths=[2], num_heads=[2],
                      window_size=4),
    from_transformers("convnext", images(64, 96), hidden_sizes=[16, 32], depths=[1, 1],
                      num_stages=2),
    from_transformers("segformer", images(64, 96), "AutoModelForSemanticSegmentation",
                      num_encoder_blocks=2, hidden_sizes=[16, 32], depths=[1, 1], sr_ratios=[2, 1],
                      patch_sizes=[7, 3], strides=[4, 2], num_attention_heads=[1, 2],
                      mlp_ratios=[2, 2], decoder_hidden_size=16),
    from_transformers("clip", lambda second: text(second) | images(32)(second), text_config=_TEXT,
                      vision_config=_PATCHES, projection_dim=16),
    from_timm("test_efficientnet", 64, 96),
    from_timm("test_nfnet", 64, 96),
    from_timm("mixer_s16_224", 32, img_size=32),
    from_transformers("whisper", lambda second: {"input_features": torch.randn(2 + second, 8, 40)}
                      | target(second), **_PAIR, num_mel_bins=8, max_source_positions=20,
                      vocab_size=99, pad_token_id=1, use_cache=False),
    from_transformers("wav2vec2", waves(), **_LAYER, **_WAVES, num_conv_pos_embeddings=8,
                      num_conv_pos_embedding_groups=2),
    from_transformers("audio-spectrogram-transformer",
                      lambda second: {"input_values": torch.randn(2 + second, 36, 26)}, **_LAYER,
                      max_length=36, num_mel_bins=26),
    from_transformers("speech_to_text", speech, **_PAIR, input_feat_per_channel=8, conv_channels=16,
                      vocab_size=99, use_cache=False),
    _detector("yolos", images(48, 64), **_LAYER, image_size=[32, 32], patch_size=8,
              num_detection_tokens=4),
    _detector("detr", images(64, 96), **_PAIR, backbone_config=_backbone, num_queries=5),
    _detector("deformable_detr", images(64), **_PAIR | {"d_model": 64, "decoder_layers": 2},
              backbone_config=_backbone, num_queries=5, num_feature_levels=1),
])
# fmt: on


def _built(make):
    """Biases and running means start at 0, and scales at 1, where faults could hide."""
    torch.manual_seed(0)
    model = make().eval().requires_grad_(False)
    for tensor in model.state_dict().values():
        if tensor.is_floating_point() and (tensor == tensor.flatten()[:1].sum()).all():
            tensor += torch.rand_like(tensor) / 4
    return model


def check(name, folder):
    """Raises unless it matches. Returns its worst error, as a share of the largest element."""
    make, inputs_for = ARCHITECTURES[name]
    model, first, second = _built(make), inputs_for(False), inputs_for(True)
    shapes = {
        key: {
            d: torch.export.Dim.DYNAMIC for d, n in enumerate(x.shape) if n != second[key].shape[d]
        }
        for key, x in first.items()
    }
    lw.from_torch(model, (), first, shapes).save(folder / "model.lw")
    program, worst = lw.load(folder / "model.lw"), 0.0
    for inputs in (first, second):
        wanted = [*filter(torch.is_tensor, pytree.tree_leaves(model(**inputs)))]
        found = [*map(torch.from_dlpack, program.run(inputs).values())]
        for ours, theirs in zip(found, wanted, strict=True):
            scale = theirs.abs().max().item() if theirs.is_floating_point() else 0
            torch.testing.assert_close(ours, theirs, rtol=0, atol=_TOLERANCE * scale)
            worst = max(worst, (ours - theirs).abs().max().item() / scale if scale else 0)
    return worst


def _on_the_cpu(name):
    with tempfile.TemporaryDirectory() as folder:
        return "matches", f"within {check(name, Path(folder)):.0e}"


def _on_cuda(name):
    make, inputs_for = ARCHITECTURES[name]
    found = fallbacks_on_cuda(make().eval(), **inputs_for(False))
    return "falls back" if found else "converts", ", ".join(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=ARCHITECTURES)
    parser.add_argument("--cuda", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    verdicts = Counter()
    for name in options.names:
        start = time.process_time()
        try:
            verdict, detail = (_on_cuda if options.cuda else _on_the_cpu)(name)
        except Exception as error:
            verdict, detail = "fails", " ".join(f"{error!r}".split())[:600]
        verdicts[verdict] += 1
        print(name, verdict, detail, f"{time.process_time() - start:.0f} s", sep=" | ", flush=True)
    print(dict(verdicts))
    sys.exit(verdicts["fails"] > 0)


if __name__ == "__main__":
    main()
