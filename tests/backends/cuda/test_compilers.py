"""What only a compiler or a sanitizer can say about the kernels, and the proof that a fault in one is noticed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpueval.backends import Rows
from gpueval.backends.cuda import sources
from gpueval.backends.cuda.backend import CudaBackend
from tests.backends.cuda import planted
from tests.backends.cuda.compare import added
from tests.backends.cuda.emulator import compilers
from tests.backends.cuda.emulator.driver import HostDriver

pytestmark = pytest.mark.usefixtures("emulated")

ROOT = Path(__file__).parents[3]
KERNEL_TESTS = [f"tests/backends/cuda/test_{name}.py" for name in ("accumulators", "ranking", "tracing", "metrics")]
RUNTIMES = {"address": "libasan.so", "thread": "libtsan.so"}


def every_template():
    """The kernels of each template with a thread, a warp and a block per row, and each one that is written by hand."""
    kernels = {}

    class Recording(HostDriver):
        def kernel(self, source, name):
            kernels[source] = name
            return super().kernel(source, name)

    backend = CudaBackend(Recording())
    for columns in (3, 77, 4100):
        rows = Rows(backend.asarray(np.ones((2, columns), np.float16)), weight=backend.asarray(np.ones(2)))
        added(backend.counter(columns), lambda xp, rows: [(xp.best("y", rows.y_true), rows.weight)], [rows])
        added(backend.totals(("spread",)), lambda xp, rows: ([xp.sum(xp.wide(rows.y_true), axis=-1)], None), [rows])
        added(backend.log(), lambda xp, rows: (rows.y_true - xp.max(rows.y_true, axis=-1)[:, None],), [rows])
    added(backend.totals(("sum", "max"), (4100,)), lambda xp, rows: ([xp.wide(rows.y_true)] * 2, None), [rows])
    for dtype in (np.float32, np.float64):
        backend.rank(Rows(backend.asarray(np.arange(2)), backend.asarray(np.ones(2, dtype)))).table()
    backend.binmax(backend.asarray(np.arange(2)), 2, backend.asarray(np.ones(2)))
    return kernels


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_100"])
def test_every_template_compiles_to_machine_code(architecture):
    kernels = every_template()
    for path in (ROOT / "gpueval/backends/cuda/kernels").iterdir():
        assert any(path.read_text() in source for source in kernels), f"{path.name} was not compiled"
    for source, name in kernels.items():
        assert name.encode() in compilers.nvrtc(source, architecture)


@pytest.mark.parametrize("body", ["x[0] = (double)*(float*)x;", "x[0] = __int_as_float(*(int*)x);"])
def test_a_kernel_that_would_flush_subnormals_is_refused(body):
    with pytest.raises(AssertionError, match="flushed"):
        compilers.check_for_gpu(sources.assemble(f"KERNEL widen_first(double* x) {{ {body} }}"))


def test_arguments_are_checked_against_the_signature():
    driver = HostDriver()
    kernel = driver.kernel(sources.assemble("", "binmax.cu"), "read_bins")
    keys, values = driver.xp.zeros(2, dtype=np.uint64), driver.xp.zeros(2)
    for arguments in ((keys, 2.0, values), (values, 2, values), (keys[::-1], 2, values), (keys, 2)):
        with pytest.raises((AssertionError, ValueError), match=r"takes|longer"):
            driver.launch(kernel, 1, arguments)


def run_python(*arguments, sanitizer="", backwards=False):
    environment = os.environ | {
        "GPUEVAL_TEST_BACKENDS": "cuda-on-host",
        "GPUEVAL_TEST_SANITIZER": sanitizer,
        "GPUEVAL_TEST_BACKWARDS": "1" * backwards,
        "ASAN_OPTIONS": "detect_leaks=0",
        "TSAN_OPTIONS": "halt_on_error=1 ignore_noninstrumented_modules=1",
        "OPENBLAS_NUM_THREADS": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    if sanitizer:
        runtime = subprocess.check_output(["g++", f"-print-file-name={RUNTIMES[sanitizer]}"], text=True)
        environment["LD_PRELOAD"] = runtime.strip()
    ran = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)
    return ran.returncode, ran.stdout + ran.stderr


@pytest.mark.parametrize(
    ("sanitizer", "backwards"), [("address", False), ("address", True), ("thread", False), ("thread", True)]
)
def test_the_kernels_are_clean_under_a_sanitizer(sanitizer, backwards):
    options = "-q", "-x", "--capture=sys", "-p", "no:cacheprovider"
    status, output = run_python("-m", "pytest", *options, *KERNEL_TESTS, sanitizer=sanitizer, backwards=backwards)
    assert status == 0 and re.search(r"\d\d passed", output), output[-6000:]


@pytest.mark.parametrize("name", planted.FAULTS)
def test_a_planted_fault_is_caught(name):
    fault = planted.FAULTS[name]
    status, output = run_python("-m", planted.__name__, name, sanitizer=fault.sanitizer)
    assert status != 0 and fault.symptom in output, output[-6000:]


def test_with_no_planted_fault_nothing_is_caught():
    assert run_python("-m", planted.__name__) == (0, "")
