"""Runs tests again on other drivers: Oclgrind, which finds races, and a stand-in for CUDA's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif("LANEWISE_TEST_DEVICE" in os.environ, reason="a device is chosen")


def run_tests(device, *options, wrapper=()):
    folder = Path(__file__).parent
    command = [*wrapper, sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", *options]
    environment = os.environ | {
        "LANEWISE_TEST_DEVICE": device,
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr


def test_work_groups_have_no_races_and_stay_in_bounds(tmp_path):
    log = tmp_path / "oclgrind.log"
    oclgrind = ["oclgrind", "--data-races", "--check-api", "--num-threads", "1", "--log", str(log)]
    run_tests("opencl", "-m", "races", ".", wrapper=oclgrind)
    assert log.read_text() == ""


def test_the_cuda_driver_and_dialect():
    run_tests(
        "emulated-cuda",
        "test_cuda.py",
        "test_cuda_sharing.py",
        "test_cuda_torch.py",
        "test_schedules.py",
        "-k",
        "test_cuda or fault or small or 1",
    )
