"""Test and time the CUDA backend on a real GPU, with this machine's own Python, and write the record of it.

Nothing is installed. A package that the machine lacks, such as array-api-compat, can be on PYTHONPATH or in .whl/.
"""

import argparse
import datetime
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from tools.gpu_status import RECORD, ROOT, source_hash

TIME_LIMIT = 470  # seconds, for everything
KERNEL_TESTS = ["tests/backends/cuda/test_accumulators.py", "tests/backends/cuda/test_ranking.py"]

_DESCRIBE_MACHINE = """
import json, platform, array_api_compat, cupy, jax, numpy, torch
runtime = cupy.cuda.runtime
versions = {module.__name__: module.__version__ for module in (array_api_compat, cupy, jax, numpy, torch)}
versions |= {"python": platform.python_version(), "cuda driver": runtime.driverGetVersion()}
print(json.dumps({"card": runtime.getDeviceProperties(0)["name"].decode(), "versions": versions}))
"""


class Runner:
    """Runs commands one after another, against one deadline."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.deadline = scratch, time.monotonic() + TIME_LIMIT
        path = [ROOT, *filter(None, [os.environ.get("PYTHONPATH")]), *sorted((ROOT / ".whl").glob("*.whl"))]
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or the first JAX process takes most of the card
        }

    def run(self, command: list[str], **environment: str) -> tuple[int, str]:
        """The exit status and the output. At the deadline, the command and its children are killed."""
        with subprocess.Popen(
            command,
            cwd=ROOT,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate(timeout=max(self.deadline - time.monotonic(), 0))[0]
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                os.killpg(process.pid, signal.SIGKILL)
                self.deadline, output = 0, process.communicate()[0] + "\nStopped before it finished."
        return process.returncode, output

    def pytest(self, backends: list[str], *arguments: str, under: tuple[str, ...] = (), may_skip: bool = True) -> dict:
        report = self.scratch / "report.xml"
        report.unlink(missing_ok=True)
        command = [*under, sys.executable, "-m", "pytest", "-q", "--tb=short", f"--junitxml={report}", *arguments]
        status, output = self.run(command, GPUEVAL_TEST_BACKENDS=",".join(backends), OMP_NUM_THREADS="1")
        totals = ElementTree.parse(report).getroot()[0].attrib if report.exists() else {}
        counts = {name: int(totals.get(name, 0)) for name in ("tests", "failures", "errors", "skipped")}
        ran = counts["tests"] > counts["skipped"] and (may_skip or not counts["skipped"])
        return _outcome(status == 0 and ran, output) | counts

    def suite(self, backends: list[str], *paths: str) -> dict:
        """Only the tests that take a backend."""
        workers = str(min(os.cpu_count() or 1, 12))
        return self.pytest(backends, "-n", workers, "-m", "not gpu", "-k", " or ".join(backends), *paths)

    def sanitizer(self, tool: str) -> dict:
        if not shutil.which("compute-sanitizer"):
            return {"result": "unavailable", "output": "compute-sanitizer is not on PATH."}
        # Libraries probe the driver with calls that are meant to fail, so those are not errors.
        under = ("compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no")
        status, output = self.run([*under, sys.executable, "-c", "import cupy; cupy.arange(4).get()"])
        if status and time.monotonic() < self.deadline:
            return {"result": "unavailable", "output": output[-2000:]}
        ours = "--kernel-name=regex=^(count|totals|write_rows|tally_keys|write_steps|raise_bins|read_bins)$"
        return self.pytest(["cupy"], *KERNEL_TESTS, under=(*under, ours))

    def benchmark(self) -> dict:
        """A missed goal is recorded, and does not fail the check."""
        results = self.scratch / "bench.json"
        command = [sys.executable, "-m", "bench", "--suite", "gpu", "--json", str(results)]
        status, output = self.run(command, SCIPY_ARRAY_API="1")
        if status:
            return _outcome(False, output)
        print(output)
        return {"result": "passed", "cases": json.loads(results.read_text())}


def _outcome(passed: bool, output: str) -> dict:
    return {"result": "passed"} if passed else {"result": "failed", "output": output[-6000:]}


def check(runner: Runner) -> dict:
    status, output = runner.run([sys.executable, "-W", "ignore", "-c", _DESCRIBE_MACHINE])
    if status:
        sys.exit(
            f"{output}\ngpu-check needs an NVIDIA GPU, CuPy, torch, JAX and array-api-compat. No record was written."
        )
    record = {"date": datetime.date.today().isoformat(), **json.loads(output.splitlines()[-1])}
    steps = {
        "suite": lambda: runner.suite(["cupy", "torch-cuda", "jax-gpu"], "tests"),
        "side streams": lambda: runner.suite(
            ["cupy-side-stream", "torch-side-stream"], "tests/backends", "tests/evaluator"
        ),
        "gpu tests": lambda: runner.pytest(["cupy"], "-m", "gpu", "tests/backends/cuda", may_skip=False),
        "benchmark": runner.benchmark,
        "memcheck": lambda: runner.sanitizer("memcheck"),
        "racecheck": lambda: runner.sanitizer("racecheck"),
    }
    results = {}
    for name, step in steps.items():
        start = time.monotonic()
        results[name] = result = step() | {"seconds": round(time.monotonic() - start)}
        print(f"{name}: {result['result']} in {result['seconds']} s\n{result.get('output', '')}", flush=True)
    passed = all(result["result"] != "failed" for result in results.values())
    return record | {"source_hash": source_hash(), "passed": passed, "steps": results}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.gpu_check", description=__doc__)
    parser.add_argument("--record", type=Path, default=ROOT / RECORD, help=f"where to write it (default: {RECORD})")
    path = parser.parse_args().record
    with tempfile.TemporaryDirectory() as scratch:
        record = check(Runner(Path(scratch)))
    path.write_text(json.dumps(record, indent=1) + "\n")
    print(f"{'Passed' if record['passed'] else 'Failed'}. The record is in {path}.")
    sys.exit(0 if record["passed"] else 1)


if __name__ == "__main__":
    main()
