"""The log loss of multiclass logits, row by row, against sixty-digit arithmetic."""

import decimal

import ml_dtypes
import numpy as np
import pytest

from gpueval import Evaluator


def exact_loss(label, logits):
    with decimal.localcontext(prec=60, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN):
        values, counts = np.unique(np.delete(logits, label).astype(float), return_counts=True)
        own, top = decimal.Decimal(float(logits[label])), decimal.Decimal(float(logits.astype(float).max()))
        others = sum(
            (decimal.Decimal(value) - top).exp() * int(count) for value, count in zip(values, counts, strict=True)
        )
        if own == top and others < 1e-30:
            return float(others)
        return float(((own - top).exp() + others).ln() + (top - own))


def hard_rows(columns, dtype):
    """Rows whose true class is 1."""
    rng, largest = np.random.default_rng(columns), float(ml_dtypes.finfo(dtype).max) / 4
    noise, rising = rng.normal(size=columns).round(1), np.linspace(0, 3, columns).round(2)

    def row(rest, own, rival=None):
        logits = np.zeros(columns) + rest
        logits[1] = own
        logits[-1 if columns > 2 else 0] = logits[0] if rival is None else rival
        return logits.astype(dtype)

    return {
        "ordinary": row(noise, 0.3),
        "confident": row(noise, 30.1),
        "a loss below the least float32": row(noise, 200.7),
        "confidently wrong": row(noise, -150.3),
        "exponentials that overflow": row(noise + 1000.1, 1020),
        "exponentials that underflow": row(noise - 1000.1, -980),
        "exponentials that are subnormal": row(noise - 95.3, -80),
        "a crowd far behind one rival": row(0.013, 40, rival=np.log(columns) + 0.3),
        "a maximum that keeps rising": row(rising * 30, 100),
        "a maximum that creeps up": row(rising, 20),
        "huge and equal": row(largest, largest),
        "huge and opposite": row(largest, -largest),
        "masked with the lowest number": row(-4 * largest, 2, rival=1),
        "masked with minus infinity": row(-np.inf, 2, rival=1),
        "subnormal": row(noise * 1e-40, 0),
    }


def loss(on, label, logits):
    evaluator = Evaluator(["log_loss"], task="multiclass", num_classes=len(logits), from_logits=True)
    evaluator.update(on([label]), on(logits[None]))
    return evaluator.compute()["log_loss"]


@pytest.mark.parametrize(("dtype", "error"), [(ml_dtypes.bfloat16, 1e-6), (np.float32, 1e-6), (np.float64, 1e-12)])
@pytest.mark.parametrize("columns", [2, 19, 1003, 50_257])
def test_each_rows_loss_has_a_small_relative_error(on, dtype, error, columns):
    for name, logits in hard_rows(columns, dtype).items():
        held = on.host(on(logits)) if dtype is np.float64 else logits  # JAX narrows float64
        if held.dtype == logits.dtype:
            assert loss(on, 1, logits) == pytest.approx(exact_loss(1, logits), rel=error, abs=0), name


@pytest.mark.parametrize("columns", [3, 4099])
def test_infinite_logits(on, columns):
    def row(rest, own, last):
        return np.array([rest, own, *[rest] * (columns - 3), last], np.float32)

    assert loss(on, 1, row(-np.inf, 5, -np.inf)) == 0
    assert loss(on, 1, row(0, -np.inf, 0)) == np.inf
    for logits, found in [(row(0, np.inf, 0), "inf"), (row(0, 0, np.inf), "inf"), (row(*[-np.inf] * 3), "-inf")]:
        with pytest.raises(ValueError, match=f"contains {found}, but each row's greatest logit must be finite"):
            loss(on, 1, logits)
