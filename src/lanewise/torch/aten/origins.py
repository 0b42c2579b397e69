"""Where in the user's model a node of PyTorch's graph comes from."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Iterable
from pathlib import PureWindowsPath

import torch
from torch import fx

_FRAME = re.compile(r'File "(.*)", line (\d+), in .*(?:\n {4}(.*))?')
_ROOT = re.compile(r"^[LG]\['[^']*'\]\.")  # the variable through which Dynamo reached the model
_PYTORCH = os.path.dirname(torch.__file__) + os.sep
_GENERATED = "<eval_with_key>"  # the code of one of PyTorch's own graphs


def module_of(node: fx.Node) -> str:
    """The innermost module, such as "encoder.layer.0". Empty for the model itself."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    path, _ = next(reversed(stack.values()), ("", None))
    return _ROOT.sub("", f"{path}.").removesuffix(".")


def origin_of(node: fx.Node) -> str:
    """A `Node.origin`: "model.py:7 in encoder.layer.0", a tab, and that line's text."""
    return _origin(_FRAME.findall(node.stack_trace or ""), module_of(node))


def origin_in(stack: Iterable[traceback.FrameSummary]) -> str:
    return _origin([(frame.filename, frame.lineno, frame.line or "") for frame in stack], "")


def _origin(frames: list[tuple[str, object, str]], module: str) -> str:
    for file, number, text in reversed(frames):
        if not file.startswith((_PYTORCH, _GENERATED)):
            place = " in ".join(filter(None, [f"{PureWindowsPath(file).name}:{number}", module]))
            return f"{place}\t{text.strip()}"
    return module
