"""Run the tests on the lowest versions that pyproject.toml declares. Arguments go to pytest.

The environments are kept in build/. CUDA has one of its own, since PyTorch pins its bindings.
"""

import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def lowest(*extras: str) -> list[str]:
    """The project with these extras, and each `name>=version` of theirs as `name==version`."""
    declared = [*PROJECT["dependencies"], *(line for extra in extras for line in EXTRAS[extra])]
    pins = [line.replace(">=", "==") for line in declared if ">=" in line]
    return ["--editable", f"{ROOT}[{','.join(extras)}]", *pins]


def run_tests(name: str, requirements: list[str], arguments: list[str], **variables: str) -> None:
    folder = ROOT / "build" / name
    venv.create(folder, with_pip=True)
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    install = [python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements]
    subprocess.run(install, check=True)
    pytest = [python, "-m", "pytest", "-q", *arguments]
    subprocess.run(pytest, cwd=ROOT, env=os.environ | variables, check=True)


def main() -> None:
    cuda_tests = ["tests/gpu/test_cuda.py", "tests/gpu/test_cuda_sharing.py"]
    cuda = [*lowest("cuda"), "pytest"]
    run_tests("lowest-cuda", cuda, cuda_tests, LANEWISE_TEST_DEVICE="emulated-cuda")
    tools = [line for line in EXTRAS["test"] if not line.startswith(("lanewise[", "torch=="))]
    rest = [
        *lowest("torch", "opencl", "xarray", "pandas", "cluster", "examples"),
        *EXTRAS["cuda"],
        *tools,
    ]
    run_tests("lowest", rest, sys.argv[1:] or ["-n", "auto"])


if __name__ == "__main__":
    main()
