"""`make gpu-status`, the parts of `make gpu-check` that need no GPU, and what `make` installs on each machine."""

import json
import subprocess
import sys
import time
import tomllib

import pytest
from packaging.requirements import Requirement

from tests import device
from tools import demo, gpu_check, gpu_status

SOURCES = ["backends/cuda/kernels/count.cu", "summaries/reading.py", "metrics/errors.py", "checks.py"]
PROJECT = tomllib.loads((device.ROOT / "pyproject.toml").read_text())


@pytest.fixture
def root(tmp_path):
    for path in (gpu_status.RECORD, *(gpu_status.PACKAGE / name for name in SOURCES)):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    for name in SOURCES:
        (tmp_path / gpu_status.PACKAGE / name).write_text("first")
    return tmp_path


def write_record(root, **outcome):
    record = {"date": "2000-01-01", "card": "a card", "source_hash": gpu_status.source_hash(root), **outcome}
    (root / gpu_status.RECORD).write_text(json.dumps(record))


def refusal(root):
    good, message = gpu_status.status(root)
    assert not good
    return message


@pytest.mark.parametrize("changed", SOURCES)
def test_the_status_is_good_only_for_a_passing_record_of_this_source(root, changed):
    assert "never run on a real GPU" in refusal(root)
    (root / gpu_status.RECORD).write_text("[]")
    assert "damaged" in refusal(root)
    write_record(root, passed=False)
    assert "failed" in refusal(root)
    write_record(root, passed=True, rehearsal=True)
    assert "rehearsal" in refusal(root)
    write_record(root, passed=True)
    assert gpu_status.status(root)[0]
    (root / gpu_status.PACKAGE / changed).write_text("second")
    assert "has changed" in refusal(root)


def test_a_step_passes_only_if_its_tests_ran_and_passed(tmp_path):
    runner = gpu_check.Runner(tmp_path)
    runner.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    tests = tmp_path / "test_sample.py"
    tests.write_text("import pytest\ndef test_good(): pass\ndef test_bad(): 1 / 0\ndef test_skips(): pytest.skip()\n")

    def result(selection, **options):
        return runner.pytest(["numpy"], str(tests), "-k", selection, **options)["result"]

    assert result("good or skips") == "passed"
    assert result("good or skips", may_skip=False) == result("skips") == result("good or bad") == "failed"


def test_a_command_is_stopped_at_the_deadline(tmp_path):
    runner = gpu_check.Runner(tmp_path)
    runner.deadline = time.monotonic() + 0.1
    status, output = runner.run([sys.executable, "-c", "import time; time.sleep(60)"])
    assert status != 0 and "Stopped" in output


def test_a_missing_package_stops_the_check_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_check, "needed_packages", lambda: ["numpy", "no-such-package"])
    with pytest.raises(SystemExit, match=r"missing: no-such-package\."):
        gpu_check.check(gpu_check.Runner(tmp_path))


def test_the_manual_lists_what_the_check_needs():
    manual = (device.ROOT / "docs/cuda.md").read_text().lower()
    assert [name for name in PROJECT["dependency-groups"]["gpu-check"] if Requirement(name).name not in manual] == []


def test_the_sanitizers_are_pointed_at_the_kernels():
    assert {"count", "totals", "write_rows", "tally_keys"} <= set(gpu_check.kernel_names())


@pytest.mark.parametrize(
    ("banner", "capabilities", "extra"),
    [
        ("Driver Version: 550.54  CUDA Version: 12.4", "8.9", ",cuda12"),
        ("Driver Version: 580.65  CUDA Version: 13.0", "7.5", ",cuda13"),
        ("KMD Version: 610.43  CUDA UMD Version: 13.3", "12.0", ",cuda13"),
        ("Driver Version: 580.65  CUDA Version: 13.0", "9.0 7.0", ",cuda12"),
        ("Driver Version: 520.61  CUDA Version: 11.8", "8.0", ""),
        ("NVIDIA-SMI has failed", "", ""),
        (None, None, ""),
    ],
)
def test_the_demo_gets_the_extra_that_suits_the_machine(tmp_path, banner, capabilities, extra):
    if banner:
        program = tmp_path / "nvidia-smi"
        program.write_text(f'#!/bin/sh\nif [ $# = 0 ]; then echo "{banner}"; else printf "%s\\n" {capabilities}; fi')
        program.chmod(0o755)
    command = [sys.executable, device.ROOT / "tools/cuda_extra.py"]
    assert subprocess.check_output(command, env={"PATH": str(tmp_path)}, text=True).strip() == extra


def test_only_linux_installs_cupy_for_the_tests():
    for requirement in map(Requirement, PROJECT["dependency-groups"]["softgpu"]):
        assert [requirement.marker.evaluate({"sys_platform": name}) for name in ("linux", "darwin")] == [True, False]


def test_without_the_software_device_the_other_tests_run_and_the_rest_are_named():
    code = "import sys, pytest, tools.softgpu; tools.softgpu.build.PROCESSOR_FLAGS.clear(); "
    code += "status = pytest.main(['-q', 'tests/backends/test_random.py', 'tests/backends/cuda/test_streams.py']); "
    code += "sys.exit(status or 'cupy' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=device.ROOT, env={}, text=True)
    assert "Every test of the CUDA backend was skipped: the software device needs Linux" in output
    assert " passed, " in output


@device.required
def test_the_demo_needs_only_the_cuda_extra(capsys):
    demo.time_many_scores(5000)
    assert "on the cuda backend" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "version"), [("cupy-cuda12x", "14.0.1"), ("cupy-cuda13x", "14.0.1"), ("numpy", "2.1.1")]
)
def test_releases_with_known_faults_are_not_allowed(name, version):
    extras = PROJECT["project"]["optional-dependencies"]
    requirements = map(Requirement, [*PROJECT["project"]["dependencies"], *extras["cuda12"], *extras["cuda13"]])
    assert [version in requirement.specifier for requirement in requirements if requirement.name == name] == [False]
