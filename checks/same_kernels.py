"""Show that a change leaves the generated kernels as they were at another git revision.

Both trees run `checks.kernel_corpus`, each with an empty cache. The kernels are taken as they reach
LLVM, so nothing here depends on how either tree is arranged inside.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "build/same-kernels"


def record(folder: Path, cases: list[str]) -> None:
    """Write each kernel of the corpus to `folder`, under the first case that needs it."""
    create, emit = llvm.Target.create_target_machine, llvm.TargetMachine.emit_object
    case = ""

    def creating(target: Any, **options: Any) -> Any:
        machine = create(target, **options)
        machine.options = options
        return machine

    def emitting(machine: Any, module: Any) -> bytes:
        if not machine.options["opt"]:  # one of the runtime's own routines
            return emit(machine, module)
        text = f"; {machine.options} {llvm.llvm_version_info}\n{module}"
        digest = hashlib.sha256(text.encode()).hexdigest()[:20]
        (folder / f"{case}.{digest}.ll").write_text(text)
        code = RESULTS / "objects" / digest  # most kernels are in both trees, and in every run
        if not code.exists():
            code.write_bytes(emit(machine, module))
        return code.read_bytes()

    llvm.Target.create_target_machine, llvm.TargetMachine.emit_object = creating, emitting
    from checks.kernel_corpus import CASES

    for case in cases or CASES:
        CASES[case]()


def kernels_of(source: Path, folder: Path, cases: list[str]) -> dict[str, Path]:
    """The kernels that the package in `source` generates, by their digests."""
    shutil.rmtree(folder, ignore_errors=True)
    for needed in (folder, RESULTS / "objects"):
        needed.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "checks.same_kernels", "--record", str(folder), *cases]
    with tempfile.TemporaryDirectory() as cache:
        settings = {"PYTHONPATH": str(source), "LANEWISE_CACHE_DIR": cache}
        subprocess.check_call(command, cwd=ROOT, env=os.environ | settings)
    return {path.name.split(".")[1]: path for path in sorted(folder.iterdir())}


def compare(revision: str, cases: list[str]) -> bool:
    archive = subprocess.check_output(["git", "archive", revision, "src"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as tree:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(tree, filter="data")
        before = kernels_of(Path(tree, "src"), RESULTS / "before", cases)
    after = kernels_of(ROOT / "src", RESULTS / "after", cases)
    gone = [path for digest, path in before.items() if digest not in after]
    new = [path for digest, path in after.items() if digest not in before]
    for path in gone + new:
        print(path.relative_to(ROOT))
    print(f"{len(after) - len(new)} kernels as at {revision}, {len(gone)} gone, {len(new)} new")
    return bool(after) and not gone and not new


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m checks.same_kernels", description=__doc__)
    parser.add_argument("cases", nargs="*", help="of the corpus; by default all")
    parser.add_argument("--against", metavar="REVISION", default="HEAD")
    parser.add_argument("--record", metavar="FOLDER", type=Path, help="only list this tree's")
    options = parser.parse_args()
    if options.record:
        record(options.record, options.cases)
    else:
        sys.exit(not compare(options.against, options.cases))


if __name__ == "__main__":
    main()
