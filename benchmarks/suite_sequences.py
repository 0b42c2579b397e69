"""Recurrent networks and a spectrogram, imported at one length and run at another."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

import lanewise as lw
from benchmarks.harness import Row, race, report

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before it loads

_STEPS = 100
NETWORKS = {
    "lstm": lambda: nn.LSTM(128, 256),
    "lstm-both": lambda: nn.LSTM(64, 64, 2, bidirectional=True),
    "gru": lambda: nn.GRU(128, 256),
    "rnn": lambda: nn.RNN(128, 256),
}


class _Power(nn.Module):
    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        window = torch.hann_window(400)
        return torch.stft(audio, 400, 160, window=window, return_complex=True).abs() ** 2


def _onnx_runtime(model: nn.Module, x: torch.Tensor) -> Any:
    """The older exporter is the one that keeps ONNX's own recurrent operators."""
    import onnxruntime

    file, options = io.BytesIO(), onnxruntime.SessionOptions()
    torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=False)
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    return partial(session.run, None, {"x": x.numpy()})


def _check(wanted: torch.Tensor, found: Any) -> None:
    found = torch.from_dlpack(found[0] if isinstance(found, tuple) else found)
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-5 * wanted.abs().max().item())


def rows(names: Sequence[str]) -> Iterator[Row]:
    for name in filter(NETWORKS.__contains__, names):
        model, dims = NETWORKS[name]().eval(), {0: torch.export.Dim("t"), 1: torch.export.Dim("n")}
        program = lw.from_torch(model, torch.randn(5, 3, model.input_size), None, [dims])
        for batch in (1, 32):
            x = torch.randn(_STEPS, batch, model.input_size)
            peers = {"eager": partial(model, x), "ONNX Runtime": _onnx_runtime(model, x)}
            ours, check = partial(program, x.numpy()), partial(_check, model(x)[0])
            yield race(f"{model}, {_STEPS} steps, batch {batch}", ours, peers, check)
    if "stft" in names:
        power, audio = _Power(), torch.randn(480_000)
        program = lw.from_torch(power, audio[:9000], None, [{0: torch.export.Dim.DYNAMIC}])
        ours, check = partial(program, audio.numpy()), partial(_check, power(audio))
        yield race("Whisper's spectrogram of 30 s", ours, {"eager": partial(power, audio)}, check)


@torch.no_grad()
def main(names: Sequence[str] = ()) -> None:
    with warnings.catch_warnings(action="ignore"):
        report("Sequences", rows(names or [*NETWORKS, "stft"]))


if __name__ == "__main__":
    main(sys.argv[1:])
