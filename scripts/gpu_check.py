"""Run the GPU tests on a device, and then the GPU benchmarks beside PyTorch.

It uses the Lanewise of this checkout, which need not be installed.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NEEDED = ("numpy", "llvmlite", "ml_dtypes", "platformdirs", "pytest")
DESCRIBE = """
import sys
import lanewise as lw
from lanewise.runtime import gpu

try:
    print(gpu.get(gpu.canonical(sys.argv[1])).driver.hardware)
except lw.LanewiseError as error:
    sys.exit(str(error))
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cuda", help="cuda, opencl, cuda:1, ...")
    parser.add_argument("--only", choices=["tests", "benchmarks"])
    parser.add_argument("--quick", action="store_true", help="only the tests that CI runs")
    options = parser.parse_args()
    if options.device.startswith("cpu"):
        parser.error("the device must be a GPU")
    if missing := [name for name in NEEDED if importlib.util.find_spec(name) is None]:
        sys.exit(f"this needs: pip install {' '.join(missing)}")

    paths = [str(ROOT / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "LANEWISE_TEST_DEVICE": options.device,
        "EVERY_CASE": "" if options.quick else "1",
    }

    def fails(*arguments: str) -> bool:
        return bool(subprocess.call([sys.executable, *arguments], cwd=ROOT, env=environment))

    if fails("-c", DESCRIBE, options.device):
        return 1
    steps = {}
    if options.only != "benchmarks":
        workers = ["-n", "auto", "--maxprocesses", "8"] * bool(importlib.util.find_spec("xdist"))
        steps["tests"] = ["-m", "pytest", "-q", "tests/gpu", *workers]
    if options.only != "tests":
        for path in sorted(ROOT.glob("benchmarks/suite_gpu*.py")):
            steps[path.stem] = ["-m", "benchmarks", path.stem.removeprefix("suite_")]
    failed = [name for name, arguments in steps.items() if fails(*arguments)]
    print(f"\nFailed: {', '.join(failed)}" if failed else f"\nAll passed on {options.device}.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
