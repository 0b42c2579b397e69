"""Run benchmark suites: the modules of this package that are named `suite_*`."""

from __future__ import annotations

import argparse
import importlib
import pkgutil
from pathlib import Path

modules = pkgutil.iter_modules([str(Path(__file__).parent)])
SUITES = [m.name.removeprefix("suite_") for m in modules if m.name.startswith("suite_")]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
for suite in parser.parse_args().suites or SUITES:
    if suite not in SUITES:
        parser.error(f"there is no suite {suite!r}")
    importlib.import_module(f"benchmarks.suite_{suite}").main()
