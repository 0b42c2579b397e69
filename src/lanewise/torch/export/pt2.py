"""Opens a `.pt2` file, though the classes that its model returns have not been imported."""

from __future__ import annotations

import contextlib
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import torch

from lanewise.errors import FormatError
from lanewise.programs import archive
from lanewise.torch import private

_CONTAINER = re.compile(rb'\\"type\\": \\"([\w.<>]+)\\"')  # in a TreeSpec, which is JSON in JSON


@contextlib.contextmanager
def opened(path: Path) -> Iterator[torch.export.ExportedProgram]:
    with path.open("rb") as file, contextlib.ExitStack() as stand_ins:
        try:
            if archive.is_onnx(file.peek(8)):
                raise FormatError(archive.NO_ONNX)
            with zipfile.ZipFile(file) as members:
                graphs = [n for n in members.namelist() if n.endswith("models/model.json")]
                if not graphs:
                    raise FormatError("torch.export.save did not write it")
                names = set(_CONTAINER.findall(members.read(graphs[0])))
            for name in names:
                stand_ins.enter_context(private.container_named(name.decode()))
            file.seek(0)
            exported = private.load_exported(file)
        except Exception as error:  # PyTorch's reader raises whatever it runs into
            raise FormatError(f"cannot read {path} as an exported model: {error}") from error
        yield exported
