"""What an editor and a type checker tell the user."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpueval

MODULES = ["metrics", "model_selection", "plot"]
MODULES += [f"integrations.{name}" for name in ("torch", "dask", "jax", "lightning", "transformers")]


def public(module):
    for name in module.__all__:
        if inspect.isfunction(found := getattr(module, name)):
            yield name, found
        elif inspect.isclass(found) and not issubclass(found, Warning) and found is not gpueval.Metric:
            yield name, found
            for method, function in inspect.getmembers(found, inspect.isfunction):
                is_hook = method.startswith(("_", "on_", "get_metadata_routing"))  # which users do not call
                if function.__module__.startswith("gpueval") and not is_hook:
                    yield f"{name}.{method}", function


@pytest.mark.parametrize("module", ["", *MODULES])
def test_every_parameter_and_result_is_documented_and_typed(module):
    module = pytest.importorskip(f"gpueval.{module}".rstrip("."))
    for name, found in public(module):
        doc, signature = inspect.getdoc(found), inspect.signature(found)
        for parameter in signature.parameters.values():
            if parameter.name != "self" and not parameter.name.startswith("_"):
                assert re.search(rf"^    \**{parameter.name}: \S", doc, re.MULTILINE), (name, parameter.name)
                assert not re.fullmatch(r"(typing\.)?Any", str(parameter.annotation)), (name, parameter.name)
        if not inspect.isclass(found) and signature.return_annotation not in (None, "None"):
            assert "\nReturns:\n" in doc, name


PROGRAM = """
import numpy as np
import gpueval
from gpueval.metrics import classification_report, f1_score, mean_squared_error, roc_curve
from gpueval.model_selection import KFold

y, p = np.array([0, 1]), [0, 1]
total: float = f1_score(y, p, average="macro") + 1.0
each = f1_score(y, p, average=None)
print(each[0], each.mean(), np.mean(each), float(each[0]) + mean_squared_error(y, p, multioutput=[1.0, 2.0]))
fpr, tpr, thresholds = roc_curve(y, p)
text: str = classification_report(y, p)
low: float = gpueval.confidence_interval("f1", y, p, random_state=0).low
print(gpueval.evaluate(y, {"a": y, "b": p}, task="binary", threshold={"a": 0.1, "b": 0.2})["f1"], KFold(2).split(y))
f1_score(y, p, average="marco")  # wrong
total = f1_score(y, p, average=None)  # wrong
f1_score(y, p, zero_division="ignore")  # wrong
f1_score(y, p, sample_weights=y)  # wrong
f1_score(0.5, p)  # wrong
mean_squared_error(y, p, multioutput="raw")  # wrong
gpueval.Evaluator(["f1"], task="binnary")  # wrong
gpueval.evaluate(y, p, task="binary", weight_type="frequencies")  # wrong
"""


def test_mypy_flags_slips_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(tmp_path / "program.py")]
    output = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert {int(number) for number in re.findall(r"program.py:(\d+): error", output)} == wrong, output
