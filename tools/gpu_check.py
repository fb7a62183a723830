"""Test and time the CUDA backend on a real GPU, with this machine's own Python, and write the record of it.

Nothing is installed. A package that the machine lacks, such as array-api-compat, can be on PYTHONPATH or in .whl/.
With --rehearse, the same steps run at small sizes on the software device, which is no record of a GPU.
"""

import argparse
import datetime
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from xml.etree import ElementTree

from tools.gpu_status import RECORD, ROOT, source_hash

TIME_LIMIT = 470  # These seconds are for everything, on a real GPU.
REHEARSAL_TIME_LIMIT = 3600
REHEARSAL_RECORD = Path("build/gpu-rehearsal.json")
KERNEL_TESTS = [f"tests/backends/cuda/test_{name}.py" for name in ("accumulators", "ranking", "tracing")]

_ON_SOFTWARE = "import tests.device; tests.device.start(for_torch=True)\n"
_SMALL_SIZES = "import bench.cases.gpu as cases; cases.ROWS, cases.STEPS = 20_000, 5\n"
_FIND_MISSING = """
import importlib.util, sys
modules = {"scikit-learn": "sklearn", "pytest-xdist": "xdist"}
missing = [name for name in sys.argv[1:] if not importlib.util.find_spec(modules.get(name, name.replace("-", "_")))]
sys.exit(f"These packages are missing: {', '.join(missing)}." if missing else 0)
"""
_DESCRIBE_MACHINE = """
import json, platform, array_api_compat, cupy, jax, numpy, torch
runtime = cupy.cuda.runtime
assert torch.cuda.is_available(), "torch finds no GPU"
versions = {module.__name__: module.__version__ for module in (array_api_compat, cupy, jax, numpy, torch)}
versions |= {"python": platform.python_version(), "cuda driver": runtime.driverGetVersion()}
print(json.dumps({"card": runtime.getDeviceProperties(0)["name"].decode(), "versions": versions}))
"""


class Runner:
    """Runs commands one after another, against one deadline."""

    def __init__(self, scratch: Path, *, rehearsal: bool = False) -> None:
        self.scratch, self.rehearsal = scratch, rehearsal
        self.deadline = time.monotonic() + (REHEARSAL_TIME_LIMIT if rehearsal else TIME_LIMIT)
        path = [ROOT, *filter(None, [os.environ.get("PYTHONPATH")]), *sorted((ROOT / ".whl").glob("*.whl"))]
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "GPUEVAL_TEST_DEVICE": "software" if rehearsal else "real",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Or the first JAX process takes most of the card.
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

    def python(self, code: str, *arguments: str, **environment: str) -> tuple[int, str]:
        """As `run`, for Python code that uses the GPU."""
        code = _ON_SOFTWARE + code if self.rehearsal else code
        return self.run([sys.executable, "-W", "ignore", "-c", code, *arguments], **environment)

    def pytest(self, backends: list[str], *arguments: str, under: tuple[str, ...] = (), may_skip: bool = True) -> dict:
        report = self.scratch / "report.xml"
        report.unlink(missing_ok=True)
        # A search for doctests would import the tests' helper modules, and so Dask and Lightning.
        options = "-q", "--tb=short", "--override-ini=addopts=--import-mode=importlib", f"--junitxml={report}"
        command = [*under, sys.executable, "-m", "pytest", *options, *arguments]
        status, output = self.run(command, GPUEVAL_TEST_BACKENDS=",".join(backends), OMP_NUM_THREADS="1")
        totals = ElementTree.parse(report).getroot()[0].attrib if report.exists() else {}
        counts = {name: int(totals.get(name, 0)) for name in ("tests", "failures", "errors", "skipped")}
        ran = counts["tests"] > counts["skipped"] and (may_skip or not counts["skipped"])
        return _outcome(status == 0 and ran, output) | counts

    def suite(self, backends: list[str], *paths: str, also: tuple[str, ...] = ()) -> dict:
        """The tests that take one of these backends, or that have a word of `also` in their name."""
        workers = str(min(os.cpu_count() or 1, 12))
        return self.pytest(backends, "-n", workers, "-m", "not gpu", "-k", " or ".join([*backends, *also]), *paths)

    def sanitizer(self, tool: str) -> dict:
        tests = ["cupy-no-pool"], "-k", "cupy-no-pool", *KERNEL_TESTS
        if self.rehearsal:  # The software device makes checks of both kinds by itself.
            return self.pytest(*tests)
        if not shutil.which("compute-sanitizer"):
            return {"result": "unavailable", "output": "compute-sanitizer is not on PATH."}
        # Libraries probe the driver with calls that are meant to fail, so those are not errors.
        under = ("compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no")
        status, output = self.run([*under, sys.executable, "-c", "import cupy; cupy.arange(4).get()"])
        if status and time.monotonic() < self.deadline:
            return {"result": "unavailable", "output": output[-2000:]}
        ours = f"--kernel-name=regex=^({'|'.join(kernel_names())})$"
        return self.pytest(*tests, under=(*under, ours))

    def benchmark(self) -> dict:
        """A missed goal is recorded, and does not fail the check."""
        results = self.scratch / "bench.json"
        code = f"{_SMALL_SIZES if self.rehearsal else ''}import bench.runner; bench.runner.main()"
        status, output = self.python(code, "--suite", "gpu", "--json", str(results), SCIPY_ARRAY_API="1")
        if status:
            return _outcome(False, output)
        if self.rehearsal:  # The software device's times mean nothing.
            return {"result": "passed"}
        print(output)
        return {"result": "passed", "cases": json.loads(results.read_text())}


def kernel_names() -> list[str]:
    sources = (ROOT / "gpueval/backends/cuda/kernels").glob("*.cu")
    return sorted(name for source in sources for name in re.findall(r"^KERNEL (\w+)", source.read_text(), re.M))


def needed_packages() -> list[str]:
    """All but CuPy, whose name depends on the machine's CUDA."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    requirements = [*settings["project"]["dependencies"], *settings["dependency-groups"]["gpu-check"]]
    return [re.split(r"[^\w-]", requirement)[0] for requirement in requirements]


def _outcome(passed: bool, output: str) -> dict:
    return {"result": "passed"} if passed else {"result": "failed", "output": output[-6000:]}


def check(runner: Runner) -> dict:
    status, output = runner.run([sys.executable, "-c", _FIND_MISSING, *needed_packages()])
    if not status:
        status, output = runner.python(_DESCRIBE_MACHINE)
    if status:
        sys.exit(f"{output}\ngpu-check needs an NVIDIA GPU and the packages in docs/cuda.md. No record was written.")
    record = {"date": datetime.date.today().isoformat(), "rehearsal": runner.rehearsal}
    record |= json.loads(output.splitlines()[-1])
    libraries = ["cupy", "torch-cuda"]
    jax, marks = ("jax", "gpu and not real_gpu") if runner.rehearsal else ("jax-gpu", "gpu")
    steps = {
        "suite": lambda: runner.suite([*libraries, jax], "tests", also=("test_sharded",)),
        "side streams": lambda: runner.suite(
            ["cupy-side-stream", "torch-side-stream"], "tests/backends", "tests/evaluator"
        ),
        "gpu tests": lambda: runner.pytest(libraries, "-m", marks, "tests/backends/cuda", may_skip=False),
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
    parser.add_argument("--record", type=Path, help=f"where to write it (default: {RECORD}, or {REHEARSAL_RECORD})")
    parser.add_argument("--rehearse", action="store_true", help="run on the software device, at small sizes")
    options = parser.parse_args()
    path = options.record or ROOT / (REHEARSAL_RECORD if options.rehearse else RECORD)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        record = check(Runner(Path(scratch), rehearsal=options.rehearse))
    path.write_text(json.dumps(record, indent=1) + "\n")
    print(f"{'Passed' if record['passed'] else 'Failed'}. The record is in {path}.")
    sys.exit(0 if record["passed"] else 1)


if __name__ == "__main__":
    main()
