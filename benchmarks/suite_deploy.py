"""Saved programs: import time, error, start-up, peak memory and installed size. Linux only."""

from __future__ import annotations

import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from packaging.requirements import Requirement

import lanewise as lw
from benchmarks.harness import duration
from benchmarks.models import EXPORTS, WORKLOADS, Workload

MODELS = ("minilm", "distilgpt2", "resnet")
_DEEP = Workload("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct", "decoder", 1, (16,))  # 30 layers
_PROCESSES = 5
_OTHER_SIZES = [(1, 1), (3, 37), (2, 200)]  # batch and length

# Each prints the time of its first answer, and then its peak memory above that after its imports.
_PROCESS = """
import json, re, sys, time, tracemalloc
import numpy as np
import {library}

def memory(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

bare, inputs = memory("VmRSS"), list(np.load(sys.argv[2]).values())
{load}
run(*inputs)
answered, peak = time.time(), memory("VmHWM") - bare
if hasattr({library}, "empty_cache"):  # or the call would reuse the last one's temporaries
    {library}.empty_cache()
tracemalloc.start()
run(*inputs)
print(json.dumps([answered, peak, tracemalloc.get_traced_memory()[1]]))
"""
_WARMING = """
import sys
import lanewise

lanewise.load(sys.argv[1]).warm({"batch": [1], "length": [16, *range(1, 131)]})
print(0)
"""
# Prints the first call's time less that of a repeat, at each length in turn.
_LENGTHS = """
import json, sys, time
import numpy as np
import lanewise

program = lanewise.load(sys.argv[1])

def seconds(length):
    ids, start = np.ones((1, length), np.int64), time.perf_counter()
    program(ids)
    return time.perf_counter() - start

seconds(16)
print(json.dumps({n: seconds(n) - min(seconds(n), seconds(n)) for n in range(1, 131)}))
"""
# Prints what a length that it has not met costs, without the call's own time, which varies by more.
_BINDING = """
import statistics, sys, time
import lanewise

program, samples = lanewise.load(sys.argv[1]), []
for length in range(20, 60):
    start = time.perf_counter()
    program.warm({"batch": [1], "length": [length]})
    middle = time.perf_counter()
    program.warm({"batch": [1], "length": [length]})
    samples.append((middle - start) - (time.perf_counter() - middle))
print(statistics.median(samples))
"""
_LOAD = {
    "lanewise": "run = lanewise.load(sys.argv[1])",
    "onnxruntime": f"""
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = {torch.get_num_threads()}
session = onnxruntime.InferenceSession(sys.argv[1], options)
run = lambda *inputs: session.run(None, dict(zip([x.name for x in session.get_inputs()], inputs)))
""",
}


def _dynamic(workload: Workload) -> tuple[Any, None, Any]:
    """The arguments of an import with a dynamic batch and length."""
    dims = {0: torch.export.Dim("batch", max=256)}
    dims |= {1: torch.export.Dim("length", max=512)} if workload.kind != "vision" else {}
    example = tuple(torch.cat([x, x]) for x in workload.calls[0])
    return example, None, ((dims,) * len(example),)


def import_row(workload: Workload) -> str:
    """The time of PyTorch's export, and of all else that `from_torch` does with a module."""
    model, (args, kwargs, shapes) = workload.model, _dynamic(workload)
    began = time.perf_counter()
    exported = torch.export.export(model, args, kwargs, dynamic_shapes=shapes)
    between = time.perf_counter()
    with mock.patch.object(torch.export, "export", return_value=exported):
        program = lw.from_torch(model, args, kwargs, shapes)
    times = between - began, time.perf_counter() - between
    inputs = tuple(x[:1, :1] for x in args)
    ours = torch.from_dlpack(program(*inputs))
    torch.testing.assert_close(ours, model(*inputs), rtol=1e-3, atol=1e-3)
    return f"| {workload.name} | {' | '.join(map(duration, times))} |"


def save(workload: Workload) -> float:
    """Returns the largest difference from eager."""
    folder, is_text = EXPORTS / workload.name, workload.kind != "vision"
    folder.mkdir(parents=True, exist_ok=True)
    lw.from_torch(workload.model, *_dynamic(workload)).save(folder / "model.lw")
    np.savez(folder / "inputs.npz", *workload.calls[0])
    program, error = lw.load(folder / "model.lw"), 0.0
    others = [
        replace(workload, batch=batch, lengths=(length,) if is_text else workload.lengths)
        for batch, length in _OTHER_SIZES
    ]
    for inputs in (each.calls[0] for each in [workload, *others]):
        ours, theirs = torch.from_dlpack(program(*inputs)), workload.model(*inputs)
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)
        error = max(error, (ours - theirs).abs().max().item())
    return error


def _environment(cache: str) -> dict[str, str]:
    """With bytecode, as an installed package has."""
    bytecode = {"PYTHONPYCACHEPREFIX": str(EXPORTS / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    return os.environ | bytecode | {"LANEWISE_CACHE_DIR": cache}


def new_sizes_row(workload: Workload) -> str:
    """In a process that finds all its kernels on disk."""
    path = EXPORTS / workload.name / "model.lw"
    path.parent.mkdir(parents=True, exist_ok=True)
    lw.from_torch(workload.model, *_dynamic(workload)).save(path)
    with tempfile.TemporaryDirectory() as cache:
        _, stalls, binding = (
            json.loads(
                subprocess.check_output([sys.executable, "-c", code, path], env=_environment(cache))
            )
            for code in (_WARMING, _LENGTHS, _BINDING)
        )
    worst = max(stalls, key=stalls.get)
    return f"| {workload.name} | {duration(stalls[worst])}, at {worst} | {duration(binding)} |"


def start(library: str, path: Path, cache: str | None = None) -> list[float]:
    """Medians of the seconds to a first answer, the peak memory, and what a call allocates."""
    code = _PROCESS.format(library=library, load=_LOAD[library])
    command = [sys.executable, "-c", code, path, path.with_name("inputs.npz")]
    samples = []
    for _ in range(_PROCESSES):
        with tempfile.TemporaryDirectory() as empty:
            environment = _environment(cache or empty)
            began = time.time()
            answered, *memory = json.loads(subprocess.check_output(command, env=environment))
        samples.append([answered - began, *memory])
    return [*map(statistics.median, zip(*samples))]


def _runtime_bytes() -> int:
    """The memory of the imports that `load` makes. Those of ONNX Runtime count as `bare`."""
    code = _PROCESS.partition("bare, inputs")[0].format(library="lanewise")
    code += 'before = memory("VmRSS")\nlanewise.Program\nprint(memory("VmRSS") - before)'
    return int(subprocess.check_output([sys.executable, "-c", code], env=_environment("")))


def row(workload: Workload, error: float) -> str:
    path, onnx = EXPORTS / workload.name / "model.lw", Path(workload.onnx)
    with tempfile.TemporaryDirectory() as cache:  # the median leaves out the run that fills it
        warm, warm_peak, activations = start("lanewise", path, cache)
    cold, cold_peak, _ = start("lanewise", path)
    peer, peer_peak, _ = start("onnxruntime", onnx)
    weights, runtime = path.stat().st_size, _runtime_bytes()
    warm_peak, cold_peak = warm_peak - runtime, cold_peak - runtime
    peaks = (f"{p / 1e6:.0f} ({(p - activations) / weights:.2f})" for p in (warm_peak, cold_peak))
    cells = [workload.name, f"{error:.0e}", *map(duration, (warm, cold, peer))]
    cells += [f"{weights / 1e6:.0f}", f"{activations / 1e6:.0f}", *peaks, f"{peer_peak / 1e6:.0f}"]
    return f"| {' | '.join(cells)} |"


def installed_sizes(name: str) -> dict[str, int]:
    """The bytes of a distribution, and of each that it needs."""
    distribution = importlib.metadata.distribution(name)
    files = {Path(file.locate()) for file in distribution.files or ()}
    if name == "lanewise":  # an editable installation does not list them
        files |= set(Path(lw.__file__).parent.rglob("*"))
    files = {file for file in files if file.is_file() and file.suffix != ".pyc"}
    sizes = {distribution.name: sum(file.stat().st_size for file in files)}
    for needed in map(Requirement, distribution.requires or ()):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            sizes |= installed_sizes(needed.name)
    return sizes


def main() -> None:
    print("\n### Import\n\n| Model | torch.export | from_torch, after that |\n|---|---|---|")
    print(import_row(_DEEP), flush=True)
    print("\n### New lengths from 1 to 130, with kernels on disk\n")
    print("| Model | Longest extra wait | Usual extra time |\n|---|---|---|")
    print(new_sizes_row(_DEEP), flush=True)
    errors = {name: save(WORKLOADS[name]) for name in MODELS}
    print("\n### Saved programs\n\nMemory is in MB; in brackets, less activations, per weight.\n")
    print(
        "| Model | Error | Warm start | Cold start | ONNX Runtime's | Weights | Activations "
        f"| Warm peak | Cold peak | ONNX Runtime's |\n{'|---' * 10}|"
    )
    for name, error in errors.items():
        print(row(WORKLOADS[name], error), flush=True)
    print("\n### Installed size, with dependencies\n")
    for name in ("lanewise", "onnxruntime", "torch"):
        sizes = installed_sizes(name)
        parts = ", ".join(f"{part} {size / 1e6:.0f}" for part, size in sizes.items() if size > 1e6)
        print(f"- {name}: {sum(sizes.values()) / 1e6:.0f} MB ({parts})")
