"""Names the commands, and turns whatever goes wrong into one line and an exit code."""

from __future__ import annotations

import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import lanewise
from lanewise.cli import machine, models, operators
from lanewise.errors import LanewiseError
from lanewise.explain.summary import printable
from lanewise.runtime.kernel_cache import DEBUG

_PLAIN: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}

app = typer.Typer(context_settings={"help_option_names": ["-h", "--help"]}, **_PLAIN)
app.command("import")(models.import_model)
app.command()(models.quantize)
app.command()(models.run)
app.command()(models.warm)
app.command()(models.explain)
app.command()(operators.ops)
app.command()(machine.info)
app.add_typer(cache := typer.Typer(help="Manage the kernel cache.", **_PLAIN), name="cache")
cache.command()(machine.clear)


@app.callback(invoke_without_command=True)
def _without_a_command(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Import, run and inspect models with Lanewise, a tensor compiler."""
    if version:
        typer.echo(f"lanewise {lanewise.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(2)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so drafts are removed
    sys.exit(exit_code(sys.argv[1:]))


def exit_code(arguments: Sequence[str]) -> int:
    """Run a command."""
    command = typer.main.get_command(app)
    try:
        return int(command.main(arguments, "lanewise", standalone_mode=False) or 0)
    except Exception as error:
        if DEBUG:
            raise
        first, *rest = [line.strip() for line in _message(error).strip().splitlines()]
        typer.echo(printable(f"lanewise: {first} {'; '.join(rest)}".rstrip()), err=True)
        return error.exit_code if isinstance(error, typer.TyperException) else 1


def _message(error: Exception) -> str:
    match error:
        case typer.TyperException():
            context = getattr(error, "ctx", None)
            usage = f"{context.command_path if context else 'lanewise'} --help"
            return f"{error.format_message()} (see `{usage}`)"
        case LanewiseError():
            return str(error)
        case OSError(filename=str(name), strerror=str(problem)):
            return f"{name}: {problem}"
        case OSError():
            return str(error)
        case MemoryError():
            return f"out of memory. {error}"
    return f"unexpected {error!r}. LANEWISE_DEBUG=1 shows the traceback."
