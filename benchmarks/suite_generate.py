"""SmolLM2 beside llama.cpp, and MiniLM in int8 beside ONNX Runtime's. Linux only.

The first run exports the models into build/models, which takes some minutes. Later ones reuse them.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import lanewise as lw
from benchmarks import llama_cpp_peer
from benchmarks.harness import duration, measure
from benchmarks.models import EXPORTS, WORKLOADS, Workload
from lanewise.torch import from_causal_lm

Step = Callable[[list[int]], Any]  # from more tokens to the logits of the next

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = EXPORTS / "smollm2-generate"
PEERS = {"bfloat16": "F16", "int8": "Q8_0", "int4": "Q4_0"}
_ROOM, _PROMPT, _OPENING, _TIMED, _ROUNDS = 512, 128, 16, 96, 3
TEXT = """The lighthouse on the northern cape was built in 1874, after three ships had been lost on
the reef in a single winter. Its first keeper lived there with his wife and four children, and rowed
to the mainland once a month for flour, oil and letters. Every evening he climbed the hundred and
twelve steps, trimmed the wicks, and wound the clockwork that turned the lens. In fog he rang a bell
by hand, sometimes for two days on end. When electricity came, the work grew lighter, and in the end
a machine did all of it. The house stood empty for thirty years. Then a group of volunteers repaired
the roof, and opened a small museum in the kitchen. Visitors often ask why the light is still
needed, now that every boat can find its position by satellite. The fishermen have a simple answer:
batteries run out, screens get wet, and signals can be wrong, but a lamp on a rock is always exactly
where the chart says it is. To work out how far away it can be seen, take the square root of its
height in metres and multiply by 3.6, which gives the distance in kilometres. For this tower, whose
lamp is 49 metres above the sea, that comes to about 25.""".replace("\n", " ")

# Prints the peak memory less that of the cache, which it fills, and the time of each later token.
_PROCESS = f"""
import json, math, re, sys, time
import lanewise

program, times = lanewise.load(sys.argv[1]), []
session = program.start()
session([[*range(100, 100 + {_OPENING})]])
for token in range({_ROOM - _OPENING}):
    start = time.perf_counter()
    session([[97 * token]])
    times.append(time.perf_counter() - start)
peak = 1024 * int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
cache = sum(x.dtype.itemsize * math.prod(x.shape) for x in program.state.values())
print(json.dumps([peak - cache, times]))
"""


def _made(path: Path, make: Callable[[Path], Any]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make(draft := path.with_name(f"draft-{path.name}"))
        draft.rename(path)
    return path


@functools.cache
def _model(dtype: torch.dtype = torch.float32) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=dtype).eval()


def _tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(SMOLLM2)


def reference() -> tuple[list[int], Any]:
    """The text's tokens, and PyTorch's logits in float32 after each."""

    def make(path: Path) -> None:
        ids = _tokenizer()(TEXT, return_tensors="pt").input_ids
        np.savez(path, ids=ids[0], logits=_model()(ids).logits[0].detach())

    with np.load(_made(FOLDER / "reference.npz", make)) as saved:
        return saved["ids"].tolist(), saved["logits"]


def our_file(kind: str) -> Path:
    def make(path: Path) -> None:
        if kind.startswith("int"):
            lw.load(our_file("float32")).quantize(kind).save(path)
        else:
            from_causal_lm(_model(getattr(torch, kind)), _ROOM).save(path)

    return _made(FOLDER / f"{kind}.lw", make)


def their_file(kind: str) -> Path:
    def make(path: Path) -> None:
        if kind == "F16":
            llama_cpp_peer.write_gguf(_model(), _tokenizer(), path)
        else:
            llama_cpp_peer.quantise(their_file("F16"), path, kind)

    return _made(FOLDER / f"{kind}.gguf", make)


def starter(path: Path) -> Callable[[], Step]:
    if path.suffix == ".gguf":
        return llama_cpp_peer.starter(path, _ROOM, lw.get_num_threads())
    session = lw.load(path).start()

    def start() -> Step:
        session.reset()
        return lambda tokens: session([tokens])

    return start


def accuracy(step: Step, ids: list[int], wanted: Any) -> tuple[float, float]:
    """The mean KL divergence from float32, and how often the likeliest token is the same."""
    step(ids[:_OPENING])
    found = np.array([np.array(step([token]), np.float64).ravel() for token in ids[_OPENING:]])
    p, q = (torch.tensor(x).double().log_softmax(1) for x in (wanted[_OPENING:], found))
    divergences, is_same = (p.exp() * (p - q)).sum(1), p.argmax(1) == q.argmax(1)
    return divergences.mean().item(), is_same.double().mean().item()


def _seconds(step: Step, tokens: list[int]) -> float:
    start = time.perf_counter()
    step(tokens)
    return time.perf_counter() - start


def rates(starters: dict[str, Callable[[], Step]], ids: list[int]) -> dict[str, list[float]]:
    """Tokens a second, for a prompt and one by one. Contenders take turns."""
    prompts, decodes = defaultdict(list), defaultdict(list)
    for _ in range(_ROUNDS):
        for name, start in starters.items():
            time.sleep(0.1)
            prompts[name].append(_PROMPT / _seconds(start(), ids[:_PROMPT]))
            (step := start())(ids[:_OPENING])
            decodes[name].append(_TIMED / sum(_seconds(step, [x]) for x in ids[_OPENING:][:_TIMED]))
    return {name: [statistics.median(x[name]) for x in (prompts, decodes)] for name in starters}


def _bandwidth() -> float:
    """The bytes a second of a plain read of memory."""
    x = lw.ones(1 << 26)
    shared = torch.from_dlpack(x)
    return 4 * len(x) / min(measure({"lanewise": x.sum, "torch": shared.sum}).values())


def _heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def generation() -> None:
    (ids, wanted), bandwidth = reference(), _bandwidth()
    has_peer = importlib.util.find_spec("llama_cpp") is not None
    print("\n### SmolLM2-135M\n")
    print(f"In tokens a second. A plain read takes {bandwidth / 1e9:.1f} GB/s.")
    if not has_peer:
        print(f"There is no peer. {llama_cpp_peer.__doc__}")
    _heading("Weights", "MB", "Prompt", "Decoding", "Share of a read", "Divergence", "Same token")
    for ours, theirs in PEERS.items():
        files = {f"Lanewise {ours}": our_file(ours)}
        files |= {f"llama.cpp {theirs}": their_file(theirs)} if has_peer else {}
        starters = {name: starter(path) for name, path in files.items()}
        errors = {name: accuracy(start(), ids, wanted) for name, start in starters.items()}
        for name, (prompt, decode) in rates(starters, ids).items():
            size, (divergence, same) = files[name].stat().st_size, errors[name]
            print(
                f"| {name} | {size / 1e6:.0f} | {prompt:.0f} | {decode:.1f} "
                f"| {decode * size / bandwidth:.0%} | {divergence:.4f} | {same:.0%} |",
                flush=True,
            )


def new_processes() -> None:
    print("\n### In a new process, with kernels on disk")
    _heading("Weights", "Peak MB less the file and the cache", "Median token", "Slowest")
    for kind in PEERS:
        path = our_file(kind)
        report = subprocess.check_output([sys.executable, "-c", _PROCESS, path])
        beyond, times = json.loads(report)
        usual, slowest = duration(statistics.median(times)), duration(max(times))
        print(f"| {kind} | {(beyond - path.stat().st_size) / 1e6:.0f} | {usual} | {slowest} |")


def _encoders(workload: Workload) -> dict[str, Callable[..., Any]]:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    def export_ours(path: Path) -> None:
        lw.from_torch(workload.model, workload.calls[0]).quantize("int8").save(path)

    def export_theirs(path: Path) -> None:
        import onnx

        model = onnx.load(workload.onnx)
        model.graph.ClearField("value_info")  # the quantiser trips over the exporter's
        quantize_dynamic(model, path)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = lw.get_num_threads()
    folder = EXPORTS / workload.name
    peer = onnxruntime.InferenceSession(_made(folder / "int8.onnx", export_theirs), options)
    names = [x.name for x in peer.get_inputs()]
    return {
        "Lanewise": lw.load(_made(folder / "int8.lw", export_ours)),
        "ONNX Runtime": lambda *inputs: peer.run(None, dict(zip(names, inputs)))[0],
    }


def encoding() -> None:
    print("\n### MiniLM in int8\n\nErrors are relative to the norm of the float32 result.")
    _heading("Tokens", "Lanewise", "ONNX Runtime", "Ratio", "Error", "ONNX Runtime's")
    for batch, length in [(1, 32), (8, 128)]:
        name = f"minilm-{batch}x{length}"
        workload = replace(WORKLOADS["minilm"], name=name, batch=batch, lengths=(length,))
        inputs, wanted = [x.numpy() for x in workload.calls[0]], workload.model(*workload.calls[0])
        calls = {who: functools.partial(run, *inputs) for who, run in _encoders(workload).items()}
        errors = [
            (torch.from_dlpack(run()) - wanted).norm() / wanted.norm() for run in calls.values()
        ]
        ours, theirs = measure(calls, 2).values()
        cells = [duration(ours), duration(theirs), f"{theirs / ours:.2f}"]
        cells += [f"{error:.1%}" for error in errors]
        print(f"| {batch} by {length} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    generation()
    new_processes()
    encoding()
