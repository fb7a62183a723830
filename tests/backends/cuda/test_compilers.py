"""What only NVIDIA's compiler can say about the kernels."""

import numpy as np
import pytest

from gpueval.backends import Rows
from gpueval.backends.cuda.backend import CudaBackend
from gpueval.backends.cuda.sources import COMPILE_OPTIONS
from gpueval.metrics.places import discounted_gains
from tests import device
from tests.backends.cuda.compare import added


def every_template():
    """The kernels of each template with a thread, a warp and a block per row, and each one that is written by hand."""
    from gpueval.backends.cuda.driver import Driver

    kernels = {}

    class Recording(Driver):
        def kernel(self, source, name):
            kernels[source] = name
            return super().kernel(source, name)

    backend = CudaBackend(Recording(0))
    for columns in (3, 77, 4100):
        rows = Rows(backend.asarray(np.ones((2, columns), np.float16)), weight=backend.asarray(np.ones(2)))
        added(backend.counter(columns), lambda xp, rows: [(xp.best("y", rows.y_true), rows.weight)], [rows])
        added(backend.totals(("spread",)), lambda xp, rows: ([xp.sum(xp.wide(rows.y_true), axis=-1)], None), [rows])
        added(backend.log(), lambda xp, rows: (rows.y_true - xp.max(rows.y_true, axis=-1)[:, None],), [rows])
        added(backend.log(), lambda xp, rows: xp.exp_sum(rows.y_true, xp.best("y", rows.y_true)), [rows])
    added(backend.totals(("sum", "max"), (4100,)), lambda xp, rows: ([xp.wide(rows.y_true)] * 2, None), [rows])
    for dtype in (np.float32, np.float64):
        backend.rank(Rows(backend.asarray(np.arange(2)), backend.asarray(np.ones(2, dtype)))).table()
    ones = backend.asarray(np.ones((2, 3), np.float32))
    backend.rank_groups(Rows(ones, ones, ones), 1)
    backend.rank_rows(
        Rows(ones, ones, cells=ones), (*discounted_gains(2), discounted_gains(2)[0]._replace(order="first"))
    )
    backend.binmax(backend.asarray(np.arange(2)), 2, backend.asarray(np.ones(2)))
    return kernels


def machine_code(source, architecture):
    """Compile with the options that CuPy would use on such a GPU."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*COMPILE_OPTIONS, "-ftz=true", "-default-device", f"-arch={architecture}"])
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


@device.required
@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_100"])
def test_every_template_compiles_to_machine_code(architecture):
    kernels = every_template()
    for path in (device.ROOT / "gpueval/backends/cuda/kernels").iterdir():
        assert any(path.read_text() in source for source in kernels), f"{path.name} was not compiled"
    for source, name in kernels.items():
        assert name.encode() in machine_code(source, architecture)
