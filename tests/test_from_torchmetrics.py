"""The tables of docs/from-torchmetrics.md are complete, and their equivalents are true."""

import re
from pathlib import Path

import numpy as np
import pytest

import gpueval

torch, torchmetrics = pytest.importorskip("torch"), pytest.importorskip("torchmetrics")
PAGE = (Path(__file__).parents[1] / "docs/from-torchmetrics.md").read_text(encoding="utf-8")


def table(kind):
    section = PAGE.split(f"### {kind.title()}\n")[1].split("\n#")[0]
    return dict(re.findall(r"^\| `(\w+)` \| (.+) \|$", section, re.MULTILINE))


def metrics_in(cell):
    codes = re.findall(r'`("[^`]+"|metric\([^`]+\))`', cell)
    return [gpueval.metric(x.strip('"')) if x[0] == '"' else eval(x, {"metric": gpueval.metric}) for x in codes]


@pytest.mark.parametrize("kind", ["classification", "regression", "retrieval"])
def test_every_class_has_an_equivalent_or_none(kind):
    rows, classes = table(kind), getattr(torchmetrics, kind).__all__
    assert {x if x in rows else re.sub("^(Binary|Multiclass|Multilabel)", "", x) for x in classes} == set(rows)
    for name, cell in rows.items():
        assert metrics_in(cell) or cell.startswith("none"), name


OPTIONS = {
    "FBetaScore": {"beta": 2.0},
    "PrecisionAtFixedRecall": {"min_recall": 0.8},
    "RecallAtFixedPrecision": {"min_precision": 0.8},
    "SensitivityAtSpecificity": {"min_specificity": 0.8},
    "SpecificityAtSensitivity": {"min_sensitivity": 0.8},
}
IN_ANOTHER_FORM = {"ROC", "PrecisionRecallCurve", "StatScores", "CriticalSuccessIndex", "RelativeSquaredError"}


@pytest.mark.filterwarnings("ignore:.*will save all targets")
@pytest.mark.parametrize(
    ("kind", "task", "prefix"), [("classification", "binary", "Binary"), ("regression",) * 2 + ("",)]
)
def test_each_equivalent_gives_the_same_number(kind, task, prefix):
    random, compared = np.random.default_rng(0), 0
    p = random.uniform(0.01, 0.99, 2000)
    y = (random.random(2000) < p) * 1 if task == "binary" else p + random.random(2000)
    for name, cell in table(kind).items():
        theirs = getattr(getattr(torchmetrics, kind), prefix + name, None)
        if theirs and not cell.startswith("none") and name not in IN_ANOTHER_FORM:
            evaluator = gpueval.Evaluator({name: metrics_in(cell)[0]}, task=task)
            evaluator.update(y, p)
            found, expected = (
                evaluator.compute()[name],
                theirs(**OPTIONS.get(name, {}))(torch.tensor(p), torch.tensor(y)),
            )
            found, expected = (found[1], expected[0]) if isinstance(found, tuple) else (found, expected)
            np.testing.assert_allclose(found, expected, rtol=1e-3 if "Concordance" in name else 1e-5, err_msg=name)
            compared += 1
    assert compared >= 10
