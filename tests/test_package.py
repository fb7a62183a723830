"""The package as users install and import it."""

import inspect
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gpueval

ROOT = Path(__file__).parents[1]


def test_importing_loads_no_heavy_or_optional_library():
    code = "import sys, gpueval; gpueval.metrics.roc_auc_score([0, 1], [0, 1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=ROOT).stdout
    libraries = {name.partition(".")[0] for name in loaded.split()} - set(sys.stdlib_module_names)
    assert {name for name in libraries if not name.startswith("_")} <= {"array_api_compat", "gpueval", "numpy"}


def test_the_wheel_holds_every_source_file(tmp_path):
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "gpueval", tmp_path / "gpueval", ignore=shutil.ignore_patterns("__pycache__"))
    expected = {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("gpueval/**/*") if path.is_file()}
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], capture_output=True, check=True, cwd=tmp_path)
    shipped = zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()
    assert {name for name in shipped if name.startswith("gpueval/")} == expected
    assert {"gpueval/py.typed", "gpueval/backends/cuda/kernels/count.cu"} <= expected


@pytest.mark.parametrize("module", ["metrics", "model_selection", "plot", None])
def test_public_functions_have_an_example(module):
    module = getattr(gpueval, module) if module else gpueval
    functions = [value for name in module.__all__ if inspect.isfunction(value := getattr(module, name))]
    assert functions
    assert [function.__name__ for function in functions if ">>>" not in (function.__doc__ or "")] == []
