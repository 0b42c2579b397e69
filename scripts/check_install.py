"""Install Lanewise as users do, from a wheel and from a git URL, and run it with no compiler.

Each goes into a new environment, so this needs a package index. The git URL gives the last commit.
"""

import os
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TRIAL = """
import shutil, sys
import numpy as np
import lanewise as lw

assert lw.__file__.startswith(sys.prefix), lw.__file__
assert not any(map(shutil.which, ["cc", "gcc", "g++", "clang", "cl", "ld", "as"]))
array = np.random.default_rng(0).random((300, 1001), np.float32)
curve = lw.jit(lambda x: lw.log1p(x * 2).sum("x"))
result = curve(lw.asarray(array, names=("y", "x")))
np.testing.assert_allclose(result, np.log1p(array * 2).sum(1), rtol=1e-5)
assert lw.ones(3, dtype=lw.bfloat16).sum().item() == 3
assert lw.counters()["compiles"] > 0
assert "<style>" in lw.explain(lw.exp, array).html()
"""


def build_wheel(folder: Path) -> Path:
    """Goes through a source distribution, so that nothing stale from `build/` gets in."""
    subprocess.run([sys.executable, "-m", "build", "-q", "-o", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    assert wheel.name.endswith("-py3-none-any.whl"), wheel.name
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    source = ROOT / "src"
    kinds = ("*.py", "*.pyi", "*.css", "py.typed")
    wanted = {path.relative_to(source).as_posix() for kind in kinds for path in source.rglob(kind)}
    assert packed == wanted, packed ^ wanted
    return wheel


def try_out(requirement: str, folder: Path) -> None:
    venv.create(folder, with_pip=True)
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    python = programs / ("python.exe" if os.name == "nt" else "python")
    pip = [python, "-I", "-m", "pip", "install", "--quiet", "--only-binary", ":all:"]
    subprocess.run([*pip, requirement], check=True)
    bare = os.environ | {"PATH": str(programs), "LANEWISE_CACHE_DIR": str(folder / "cache")}
    subprocess.run([python, "-I", "-c", TRIAL], env=bare, cwd=folder, check=True)
    subprocess.run([programs / "lanewise", "info"], env=bare, cwd=folder, check=True)
    print(f"works: {requirement}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        try_out(str(build_wheel(folder / "dist")), folder / "from-wheel")
        try_out(f"git+{ROOT.as_uri()}", folder / "from-git")


if __name__ == "__main__":
    main()
