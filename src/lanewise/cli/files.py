"""The files that commands read and write. Nothing is ever unpickled."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from lanewise.errors import ArgumentError, FormatError
from lanewise.ir.dtypes import bfloat16, float32
from lanewise.programs.atomic import check_replaceable, replacing
from lanewise.programs.program import Program
from lanewise.runtime.buffers import Array
from lanewise.tensor.tensor import Tensor


def check_output(path: Path, inputs: Iterable[Path], suffixes: Collection[str] = ()) -> None:
    """Called before the work, which may be long."""
    if path.exists() and any(x.exists() and path.samefile(x) for x in inputs):
        raise ArgumentError(f"{path} is an input, so it cannot be the output")
    if suffixes and path.suffix.lower() not in suffixes:
        raise ArgumentError(f"the output must end in {' or '.join(suffixes)}, unlike {path}")
    check_replaceable(path)
    folder = Path(os.path.realpath(path)).parent
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ArgumentError(f"cannot write {path}: its folder is missing or read-only")


def read_inputs(paths: Sequence[Path], program: Program) -> dict[str, Array]:
    """Arrays that have no name go, in order, to the inputs that no other array names."""
    named: dict[str, Array] = {}
    unnamed: list[tuple[str, Array]] = []  # each with the name of its file, if it is alone there
    for path in paths:
        for stored_name, array in _arrays_in(path):
            name = stored_name or (path.stem if path.stem in program.inputs else "")
            if name in named:
                raise ArgumentError(f"too many arrays: the input {name} is given twice")
            if name in program.inputs:
                named[name] = array
            elif name in ("", f"arr_{len(unnamed)}"):  # as `np.savez(file, a, b)` calls them
                unnamed.append(("" if name else path.stem, array))
            else:
                raise ArgumentError(f"{path} holds {name!r}; {_wanted(program)}")
    remaining = [name for name in program.inputs if name not in named]
    if missing := remaining[len(unnamed) :]:
        raise ArgumentError(f"no array for {', '.join(missing)}; {_wanted(program)}")
    if len(unnamed) > len(remaining):
        raise ArgumentError(f"too many arrays; {_wanted(program)}")
    mentioned = [_input_mentioned_in(stem, remaining) for stem, _ in unnamed]
    order = mentioned if set(mentioned) == set(remaining) else remaining
    named |= {name: array for name, (_, array) in zip(order, unnamed)}
    for name, (dtype, _) in program.inputs.items():
        if dtype is bfloat16 and named[name].dtype == "V2":  # which is all that `np.save` records
            named[name] = named[name].view(dtype.dtype)
    return named


def _input_mentioned_in(stem: str, inputs: Sequence[str]) -> str:
    """The input with the longest name that is among the words of one such as "test_Input-IDs"."""
    return max((name for name in inputs if _words(name) in _words(stem)), key=len, default="")


def _words(name: str) -> str:
    """With a space on both sides of each, so that only whole words are found in it."""
    return f" {' '.join(re.findall(r'[a-z0-9]+', name.lower()))} "


def _wanted(program: Program) -> str:
    return f"the program's inputs are: {', '.join(program.inputs) or 'none'}"


def _arrays_in(path: Path) -> list[tuple[str, Array]]:
    with path.open("rb") as file:
        try:
            if not file.peek(2).startswith(b"PK"):
                return [("", _read(file))]
            with zipfile.ZipFile(file) as members:
                return [
                    (member.filename.removesuffix(".npy"), _read(members.open(member)))
                    for member in members.infolist()
                ]
        except Exception as error:  # a damaged file raises whatever its parser runs into
            raise FormatError(f"cannot read {path} as a .npy or .npz file: {error}") from error


def _read(file: IO[bytes]) -> Any:
    array = npy.read_array(file, allow_pickle=False)
    if file.read(1):  # which also makes a zip file test its checksum
        raise ValueError("there is more after the array")
    return array


def write_outputs(path: Path, outputs: Mapping[str, Tensor]) -> None:
    """The format has no bfloat16, and float32 holds it exactly."""
    arrays = {
        name: np.asarray(x.to(float32) if x.dtype is bfloat16 else x) for name, x in outputs.items()
    }
    with replacing(path) as file:
        if path.suffix.lower() == ".npy":
            (array,) = arrays.values()
            npy.write_array(file, array, allow_pickle=False)
            return
        with zipfile.ZipFile(file, "w") as members:  # `np.savez` cannot take the name "file"
            for name, array in arrays.items():
                with members.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)
