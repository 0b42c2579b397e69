"""Pretrained models, their inputs, and each way of running them."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers

import lanewise as lw

# Both peers report their use over the network unless they are told not to, before they load.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}

EXPORTS = Path(__file__).parent.parent / "build" / "models"
MINILM, DISTILGPT2 = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
RESNET = "microsoft/resnet-50"

Inputs = tuple[torch.Tensor, ...]
Runner = Callable[..., Any]


class _FirstOutput(torch.nn.Module):
    """Takes tensors in order and returns one, which every contender can do."""

    def __init__(self, model: torch.nn.Module, names: tuple[str, ...], **fixed: Any) -> None:
        super().__init__()
        self.model, self.names, self.fixed = model, names, fixed

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs)), **self.fixed)[0]


def _at_random(loader: Any, model_type: str) -> torch.nn.Module:
    """The library's own initial weights are so small that activations would underflow."""
    torch.manual_seed(0)
    model = loader.from_config(transformers.AutoConfig.for_model(model_type, num_labels=1000))
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return model


@dataclass
class Workload:
    """One timed call runs the model on each of `calls`."""

    name: str
    repository: str  # or, for random weights, a model type of `transformers`
    kind: str  # "encoder", "decoder" or "vision"
    batch: int = 1
    lengths: tuple[int, ...] = (128,)  # in tokens, or an image's side

    @cached_property
    def model(self) -> torch.nn.Module:
        loader, names, fixed = {
            "encoder": (transformers.AutoModel, ("input_ids", "attention_mask"), {}),
            "decoder": (transformers.AutoModelForCausalLM, ("input_ids",), {"use_cache": False}),
            "vision": (transformers.AutoModelForImageClassification, ("pixel_values",), {}),
        }[self.kind]
        if "/" in self.repository:
            model = loader.from_pretrained(self.repository, dtype=torch.float32)
        else:
            model = _at_random(loader, self.repository)
        return _FirstOutput(model, names, **fixed).eval().requires_grad_(False)

    @cached_property
    def calls(self) -> list[Inputs]:
        generator = torch.Generator().manual_seed(0)
        if self.kind == "vision":
            return [(torch.randn(self.batch, 3, n, n, generator=generator),) for n in self.lengths]
        calls = []
        for length in self.lengths:
            ids = torch.randint(1000, 20_000, (self.batch, length), generator=generator)
            used = torch.randint(length // 4, length + 1, (self.batch, 1), generator=generator)
            used[0] = length
            mask = (torch.arange(length) < used).long()
            calls.append((ids, mask) if self.kind == "encoder" else (ids,))
        return calls

    @property
    def dynamic_shapes(self) -> Any:
        varies = {1: torch.export.Dim("tokens", max=512)} if len(self.lengths) > 1 else None
        return (tuple(varies for _ in self.calls[0]),)

    @cached_property
    def onnx(self) -> str:
        path = EXPORTS / self.name / "model.onnx"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            shapes = self.dynamic_shapes
            torch.onnx.export(self.model, self.calls[0], path, dynamic_shapes=shapes, verbose=False)
        return str(path)


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("minilm", MINILM, "encoder"),
        Workload("distilgpt2", DISTILGPT2, "decoder"),
        Workload("resnet", RESNET, "vision", 1, (224,)),
        Workload("minilm-padded", MINILM, "encoder", 8, (23, 64, 41, 110)),
        Workload("minilm-1x16", MINILM, "encoder", 1, (16,)),
        Workload("minilm-8x128", MINILM, "encoder", 8),
        Workload("minilm-4x512", MINILM, "encoder", 4, (512,)),
        Workload("distilgpt2-1x37", DISTILGPT2, "decoder", 1, (37,)),
        Workload("distilgpt2-1x1024", DISTILGPT2, "decoder", 1, (1024,)),
        Workload("bert", "google-bert/bert-base-uncased", "encoder"),
        Workload("gpt2", "openai-community/gpt2", "decoder"),
        Workload("resnet-8x224", RESNET, "vision", 8, (224,)),
        Workload("resnet-1x331", RESNET, "vision", 1, (331,)),
        Workload("resnet18", "microsoft/resnet-18", "vision", 1, (224,)),
        Workload("mobilenet", "mobilenet_v2", "vision", 1, (224,)),
        Workload("convnext", "convnext", "vision", 1, (224,)),
        Workload("vit", "google/vit-base-patch16-224", "vision", 1, (224,)),
    ]
}


def _compiled(workload: Workload, backend: str, freeze: bool, half: bool = False) -> Runner:
    model = copy.deepcopy(workload.model).bfloat16() if half else workload.model

    def call(*inputs: torch.Tensor) -> torch.Tensor:
        return model(*inputs)

    call.__code__ = call.__code__.replace()  # so that no contender pays for another's guards
    ours = {"strict": True, "freeze": freeze}
    compiled = torch.compile(call, backend=backend, options=ours if backend == "lanewise" else None)

    def run(*inputs: torch.Tensor) -> torch.Tensor:
        if len(workload.lengths) > 1:
            for x in inputs:
                torch._dynamo.mark_dynamic(x, 1)
        return compiled(*(x.bfloat16() if half and x.is_floating_point() else x for x in inputs))

    if backend == "inductor" and freeze:  # PyTorch's tracer reads this too
        with torch._inductor.config.patch(freezing=True):
            run(*workload.calls[0])
    return run


def _imported(workload: Workload) -> Runner:
    """As ONNX Runtime and OpenVINO do, it runs with none of PyTorch's guards."""
    program = lw.from_torch(workload.model, workload.calls[0], None, workload.dynamic_shapes)
    return lambda *inputs: program(*(x.numpy() for x in inputs))


def _onnx_runtime(workload: Workload) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(workload.onnx, options, ["CPUExecutionProvider"])
    names = [x.name for x in session.get_inputs()]
    return lambda *inputs: session.run(None, {n: x.numpy() for n, x in zip(names, inputs)})[0]


def _openvino(workload: Workload) -> Runner:
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    request = openvino.Core().compile_model(workload.onnx, "CPU", settings).create_infer_request()
    return lambda *inputs: request.infer([x.numpy() for x in inputs], share_outputs=True)[0]


CONTENDERS: dict[str, Callable[[Workload], Runner]] = {
    "lanewise": partial(_compiled, backend="lanewise", freeze=True),
    "lanewise-unfrozen": partial(_compiled, backend="lanewise", freeze=False),
    "lanewise-bfloat16": partial(_compiled, backend="lanewise", freeze=True, half=True),
    "lanewise-imported": _imported,
    "onnxruntime": _onnx_runtime,
    "openvino": _openvino,
    "inductor-frozen": partial(_compiled, backend="inductor", freeze=True),
    "inductor": partial(_compiled, backend="inductor", freeze=False),
    "eager": lambda workload: workload.model,
}
