"""The `lanewise` command."""

from lanewise.cli.application import main

__all__ = ["main"]
