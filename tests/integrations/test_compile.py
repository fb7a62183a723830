"""Under torch.compile, gpueval runs as it is."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_api import MODULES, public

pytest.importorskip("torch")


@pytest.mark.parametrize(
    "arguments", [["gpueval", "eager", "aot_eager", "inductor"], ["torch._dynamo", "eager"]], ids=lambda x: x[0]
)
def test_compiled_steps_are_right_and_neither_traced_into_nor_recompiled(arguments):
    command = [sys.executable, "-m", "tests.integrations.compiled_job", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("module", ["", *MODULES])
def test_everything_public_is_kept_from_dynamo(module):
    functions = [
        pair for pair in public(pytest.importorskip(f"gpueval.{module}".rstrip("."))) if inspect.isfunction(pair[1])
    ]
    assert [name for name, function in functions if not hasattr(function, "_torchdynamo_disable")] == []
