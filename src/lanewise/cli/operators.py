"""The `ops` command."""

from __future__ import annotations

import difflib
import enum
from typing import Annotated

import typer

import lanewise as lw
from lanewise.explain.coverage import Support, coverage
from lanewise.ir import dtypes
from lanewise.ops import TABLE
from lanewise.programs.vocabulary import OPERATORS
from lanewise.tensor.api.spellings import ALIASES

_MARKS = {Support.RUNS: "yes", Support.FALLS_BACK: "cpu", Support.REFUSED: "-"}
_LEGEND = "yes: runs on the device    cpu: falls back to the CPU    -: does not take the dtype"


class DeviceKind(enum.StrEnum):
    CPU, OPENCL, CUDA = "cpu", "opencl", "cuda"


def ops(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="OPERATORS", help="Only these operators.")
    ] = None,
    device: Annotated[DeviceKind | None, typer.Option(help="Only this device.")] = None,
) -> None:
    """List the operators by device and dtype. No GPU is needed."""
    chosen = [*map(_in_table, names)] if names else sorted(filter(_is_known_to_users, TABLE))
    devices = {device: device} if device else {"cpu": DeviceKind.CPU, "gpu": DeviceKind.OPENCL}
    width = max(map(len, ["operator", *chosen]))

    def show(name: str, label: str, cells: list[str]) -> None:
        typer.echo(f"{name:{width}}  {label:6}" + "".join(f"{cell:>5}" for cell in cells))

    show("operator", "device", [*map(_abbreviated, dtypes.ALL)])
    for name in chosen:
        for label, kind in devices.items():
            show(name, label, [_MARKS[support] for support in coverage(name, kind).values()])
    typer.echo(f"\n{_LEGEND}")


def _abbreviated(dtype: lw.DType) -> str:
    return dtype.name.replace("uint", "u").replace("int", "i").replace("float", "f")


def _is_known_to_users(name: str) -> bool:
    """As a function, as a method, or as a part of a saved model."""
    return name in OPERATORS or any(hasattr(x, name) for x in (lw, lw.Tensor, lw.numpy))


def _in_table(name: str) -> str:
    if (name := ALIASES.get(name, name)) not in TABLE:
        close = difflib.get_close_matches(name, TABLE)
        advice = f"did you mean {' or '.join(close)}?" if close else "`lanewise ops` lists them"
        raise lw.ArgumentError(f"the operator table has no {name!r}; {advice}")
    return name
