"""`make gpu-status`, and the parts of `make gpu-check` that need no GPU."""

import json
import sys
import time

import pytest

from tools import gpu_check, gpu_status


@pytest.fixture
def root(tmp_path):
    for folder in (gpu_status.BACKEND / "kernels", gpu_status.RECORD.parent):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / gpu_status.BACKEND / "kernels/count.cu").write_text("// first")
    return tmp_path


def write_record(root, passed):
    record = {"date": "2000-01-01", "card": "a card", "source_hash": gpu_status.source_hash(root), "passed": passed}
    (root / gpu_status.RECORD).write_text(json.dumps(record))


def refusal(root):
    good, message = gpu_status.status(root)
    assert not good
    return message


def test_the_status_is_good_only_for_a_passing_record_of_this_source(root):
    assert "only on the host" in refusal(root)
    (root / gpu_status.RECORD).write_text("[]")
    assert "damaged" in refusal(root)
    write_record(root, passed=False)
    assert "failed" in refusal(root)
    write_record(root, passed=True)
    assert gpu_status.status(root)[0]
    (root / gpu_status.BACKEND / "kernels/count.cu").write_text("// second")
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
