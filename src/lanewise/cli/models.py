"""The commands on saved programs: `import`, `quantize`, `run`, `warm` and `explain`."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

import lanewise as lw
from lanewise.cli import files
from lanewise.cli.progress import Progress
from lanewise.explain.summary import counted, printable
from lanewise.programs.atomic import replacing
from lanewise.runtime import disk_cache

_INPUTS = "An .npz file of the inputs by name, or an .npy file for each, by name or in order."
Saved = Annotated[Path, typer.Argument(metavar="MODEL.lw", help="A saved program.")]
Inputs = Annotated[list[Path] | None, typer.Argument(metavar="INPUTS", help=_INPUTS)]


def _output(metavar: str, help: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=help)


def import_model(
    model: Annotated[Path, typer.Argument(metavar="MODEL.pt2", help="From torch.export.save.")],
    output: Annotated[Path, _output("MODEL.lw", "The program to write.")],
) -> None:
    """Turn an exported PyTorch model into a saved program."""
    model.stat()  # importing PyTorch takes seconds
    files.check_output(output, [model])
    if importlib.util.find_spec("torch") is None:
        raise lw.UnsupportedError("import needs PyTorch, which the extra lanewise[torch] installs")
    with Progress(f"importing {model.name}") as progress:
        program = lw.from_torch(model)
        progress.stage = f"writing {output.name}"
        program.save(output)
    for kind, types in (("input", program.inputs), ("output", program.outputs)):
        for name, (dtype, shape) in types.items():
            typer.echo(printable(f"{kind:6} {name}: {dtype}[{', '.join(map(str, shape))}]"))
    if program.state:
        size = sum(x.nbytes for x in program._variables.values())
        typer.echo(f"state  {counted(len(program.state), 'tensor')}: {size / 1e6:.1f} MB")
    for name, (low, high, _) in program.dims.items():
        typer.echo(printable(f"dim    {name}: {low} {'or more' if high is None else f'to {high}'}"))


def quantize(
    model: Saved,
    output: Annotated[Path, _output("SMALL.lw", "The program to write.")],
    to: Annotated[Literal["int8", "int4"], typer.Option(help="The type of the weights.")],
) -> None:
    """Give a saved program's linear layers and embeddings weights of 8 or 4 bits."""
    files.check_output(output, [model])
    with Progress(f"reading {model.name}") as progress:
        program = lw.load(model)
        progress.stage = f"quantising {model.name}"
        program = program.quantize(to, progress.advance)
        progress.stage = f"writing {output.name}"
        program.save(output)
    before, after = (path.stat().st_size for path in (model, output))
    sizes = f"{after / 1e6:.1f} MB, {after / before:.0%} of the {before / 1e6:.1f} MB"
    typer.echo(printable(f"{output.name}: {sizes} of {model.name}"))


def run(
    model: Saved,
    output: Annotated[Path, _output("FILE", "An .npz file, or an .npy file for a lone output.")],
    inputs: Inputs = None,
) -> None:
    """Run a saved program on arrays from files."""
    files.check_output(output, [model, *(inputs or ())], (".npz", ".npy"))
    with Progress(f"reading {model.name}") as progress:
        program = lw.load(model)
        if output.suffix.lower() == ".npy" and len(program.outputs) != 1:
            names = ", ".join(program.outputs) or "none"
            raise lw.ArgumentError(f"an .npy file holds one array, and the outputs are: {names}")
        arrays = files.read_inputs(inputs or (), program)
        progress.stage = f"running {model.name}"
        results = program.start().run(arrays)
        progress.stage = f"writing {output.name}"
        files.write_outputs(output, results)


def warm(
    model: Saved,
    size: Annotated[
        list[str] | None,
        typer.Option(metavar="DIM=N,N,...", help="Only these sizes of a dynamic dim. Repeatable."),
    ] = None,
) -> None:
    """Compile a saved program's kernels into the cache."""
    sizes = _sizes(size)
    with Progress(f"warming {model.name}") as progress, disk_cache.required():
        lw.load(model).warm(sizes, progress.advance)
    typer.echo(printable(f"{progress.compiled} into {disk_cache.directory()}"))


def explain(
    model: Saved,
    inputs: Inputs = None,
    output: Annotated[Path | None, _output("FILE", "An .html page or a .txt file.")] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(metavar="DIM=N", help="A dynamic dim's size, without inputs. Repeatable."),
    ] = None,
    code: Annotated[bool, typer.Option("--code", help="Put generated code in the text.")] = False,
) -> None:
    """Show a saved program's kernels, and time them.

    Without inputs, it runs on ones, in the sizes that the model was exported with.
    """
    sizes = _sizes(size)
    if sizes and inputs:
        raise typer.BadParameter("the inputs have their own sizes", param_hint="--size")
    if any(len(values) > 1 for values in sizes.values()):
        raise typer.BadParameter("give each dim one size", param_hint="--size")
    if output:
        files.check_output(output, [model, *(inputs or ())], (".html", ".txt"))
    with Progress(f"explaining {model.name}"):
        program = lw.load(model)
        if inputs:
            explanation = _explained(program, files.read_inputs(inputs, program))
        else:
            explanation = _explained_without_data(program, {k: n for k, (n,) in sizes.items()})
        is_page = output and output.suffix.lower() == ".html"
        text = explanation.html() if is_page else f"{explanation.text(code=code)}\n"
    if output is None:
        typer.echo(text, nl=False)
    else:
        with replacing(output) as file:
            file.write(text.encode())


def _explained(program: lw.Program, arrays: dict[str, Any]) -> lw.Explanation:
    session = program.start()

    @functools.wraps(program, ["__name__"], updated=())
    def flat(**inputs: Any) -> None:
        session.run(inputs)

    return lw.explain(flat, **arrays)


def _explained_without_data(program: lw.Program, sizes: dict[str, int]) -> lw.Explanation:
    """Ones leave nothing masked and divide by no zero, but are no index into a single row."""
    shapes = program.input_shapes(**sizes)

    def filled(fill: Callable[..., Any]) -> dict[str, Any]:
        return {name: fill(shapes[name], x.dtype.dtype) for name, x in program.inputs.items()}

    try:
        return _explained(program, filled(np.ones))
    except lw.BoundsError:
        return _explained(program, filled(np.zeros))


def _sizes(options: list[str] | None) -> dict[str, list[int]]:
    sizes: dict[str, list[int]] = {}
    for option in options or ():
        name, _, numbers = option.rpartition("=")
        if not name or not all(n.isdecimal() and len(n) < 20 for n in numbers.split(",")):
            raise typer.BadParameter(f"{option!r} is not like batch=8", param_hint="--size")
        sizes.setdefault(name, []).extend(map(int, numbers.split(",")))
    return sizes
