"""Time every operator in the table, and with --against compare with a git revision."""

from __future__ import annotations

import argparse
import io
import json
import os
import runpy
import statistics
import subprocess
import sys
import tarfile
import tempfile
import timeit
from pathlib import Path

from benchmarks.harness import duration

ROOT = Path(__file__).parents[1]
_ROUNDS = 3
_LEAST_CHANGE = 1.1  # where arrays happen to lie in memory moves a time by almost this much


def time_operators(names: list[str]) -> dict[str, float]:
    from lanewise.ops import TABLE

    # By its path, so that an older revision is given the same calls as this one.
    calls = runpy.run_path(str(ROOT / "src/lanewise/explain/trials.py"))["calls"]
    times = {}
    for name in sorted(TABLE.keys() & names if names else TABLE):
        for label, call in calls(name):
            repeats = max(3, min(200, int(0.02 / timeit.timeit(call, number=1))))
            times[label] = statistics.median(timeit.repeat(call, number=1, repeat=repeats))
    return times


def _time_in(source: Path, names: list[str]) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.operators", "--json", *names]
    environment = os.environ | {"PYTHONPATH": str(source)}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


def regressions(
    before: list[dict[str, float]], after: list[dict[str, float]]
) -> dict[str, tuple[float, float]]:
    """The calls that were slower in every round than they had been in any: (then, now)."""
    found = {}
    for label in sorted(before[-1].keys() & after[-1].keys()):
        old, new = ([run[label] for run in runs if label in run] for runs in (before, after))
        if min(new) > _LEAST_CHANGE * max(old):
            found[label] = statistics.median(old), statistics.median(new)
    return found


def compare(revision: str, names: list[str]) -> dict[str, tuple[float, float]]:
    archive = subprocess.check_output(["git", "archive", revision, "src"], cwd=ROOT)
    before: list[dict[str, float]] = []
    after: list[dict[str, float]] = []
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        # Another round can only clear a suspect, so only suspects run again.
        for _ in range(1 + _ROUNDS):
            before.append(_time_in(Path(folder, "src"), names))
            after.append(_time_in(ROOT / "src", names))
            suspects = regressions(before, after)
            if not suspects:
                break
            names = [label.partition(",")[0] for label in suspects]
    return suspects


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operators", description=__doc__)
    parser.add_argument("names", nargs="*", help="operators; by default all")
    parser.add_argument("--against", metavar="REVISION")
    parser.add_argument("--json", action="store_true", help="print seconds as JSON")
    options = parser.parse_args()
    if options.against:
        slower = compare(options.against, options.names)
        for label, (then, now) in slower.items():
            print(f"{label:<32}{duration(then):>10} -> {duration(now):>10}{now / then:8.2f}x")
        print(f"{len(slower)} slower than at {options.against}")
        sys.exit(bool(slower))
    times = time_operators(options.names)
    rows = (f"{label:<32}{duration(seconds):>10}" for label, seconds in times.items())
    print(json.dumps(times) if options.json else "\n".join(rows))


if __name__ == "__main__":
    main()
