"""Data as users hold it gives the same result as clean arrays, and comes back in their library."""

import decimal
import gc
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from gpueval import metrics as m
from tests.placements import every_library

TRUE, PREDICTED = [0, 2, 1, 1, 0, 2, 2], [0, 1, 1, 2, 0, 2, 2]
MATRIX = [[2, 0, 0], [0, 1, 1], [0, 1, 2]]
LABELS, SCORES, AUC = [0, 1, 1, 0, 1], [1, 3, 2, 2, 0], 3.5 / 6


def polars(*arguments, **options):
    return pytest.importorskip("polars").Series(*arguments, **options)


ANY_VALUES = {
    "list": list,
    "tuple": tuple,
    "objects": lambda x: np.array(x, dtype=object),
    "column": lambda x: np.array(x)[:, None],
    "nested list": lambda x: [[value] for value in x],
    "strided": lambda x: np.array(x).repeat(2)[::2],
    "reversed": lambda x: np.array(x[::-1])[::-1],
    "masked": np.ma.array,
    "pandas": lambda x: pd.Series(x, index=range(len(x), 0, -1)),
    "pandas nullable": lambda x: pd.Series(x).convert_dtypes(),
    "pandas array": pd.array,
    "pandas categorical": lambda x: pd.Series(pd.Categorical(x, categories=sorted(set(x), reverse=True))),
    "categorical": pd.Categorical,
    "pandas frame": lambda x: pd.DataFrame({"y": x}),
    "polars": polars,
    "polars frame": lambda x: polars(x).to_frame(),
    "arrow": pa.array,
    "arrow chunks": lambda x: pa.chunked_array([x[:2], x[2:]]),
    "arrow dictionary": lambda x: pa.array(x).dictionary_encode(),
}
NUMBERS = {
    "big-endian": lambda x: np.array(x, ">i4"),
    "long double": lambda x: np.array(x, np.longdouble),
    "decimals": lambda x: [decimal.Decimal(value) for value in x],
    "tensor with grad": lambda x: torch.tensor(x, dtype=torch.float32, requires_grad=True) * 1,
    "bfloat16 with grad": lambda x: torch.tensor(x, dtype=torch.bfloat16, requires_grad=True),
    "float8": lambda x: torch.tensor(x).to(torch.float8_e4m3fn),
    "list of tensors": lambda x: list(torch.tensor(x)),
}
TEXT = {
    "bytes": lambda x: np.array(x, "S"),
    "string dtype": lambda x: np.array(x, "T"),
    "unused category": lambda x: pd.Series(pd.Categorical(x, categories=["z", *sorted(set(x))])),
    "polars categorical": lambda x: polars(x).cast(pytest.importorskip("polars").Categorical),
    "polars enum": lambda x: polars(x).cast(pytest.importorskip("polars").Enum(["z", *sorted(set(x), reverse=True)])),
    "arrow unused": lambda x: pa.array(["z", *x]).dictionary_encode()[1:],
}


@pytest.mark.parametrize("kind", ANY_VALUES | NUMBERS)
def test_numbers(kind):
    hold = (ANY_VALUES | NUMBERS)[kind]
    assert m.confusion_matrix(hold(TRUE), hold(PREDICTED)).tolist() == MATRIX
    assert m.roc_auc_score(hold(LABELS), hold(SCORES), sample_weight=hold([2] * 5)) == pytest.approx(AUC)
    assert m.roc_auc_score(hold(LABELS), hold(SCORES)) == AUC
    assert m.sum_squared_error(hold(LABELS), hold(SCORES)) == 11


@pytest.mark.parametrize("kind", ANY_VALUES | TEXT)
def test_text(kind):
    hold = (ANY_VALUES | TEXT)[kind]
    y_true, y_pred, labels = ([["a", "b", "c"][code] for code in codes] for codes in (TRUE, PREDICTED, LABELS))
    assert m.confusion_matrix(hold(y_true), hold(y_pred)).tolist() == MATRIX
    assert m.accuracy_score(hold(["b", "c"]), hold(["a", "c"])) == 0.5
    assert m.roc_auc_score(hold(labels), SCORES) == AUC
    assert m.log_loss(hold(["b", "a"]), [[0, 1], [1, 0]]) == pytest.approx(0)


@pytest.mark.parametrize(
    "kind", ["list", "objects", "pandas", "pandas nullable", "pandas array", "categorical", "polars", "arrow"]
)
@pytest.mark.parametrize("values", [[0, None, 1], ["a", None, "b"], [True, None, False]])
def test_a_missing_value_is_refused(kind, values):
    held, whole = ANY_VALUES[kind](values), [values[0]] * 3
    with pytest.raises(ValueError, match="y_true contains NaN or a missing value"):
        m.accuracy_score(held, whole)
    with pytest.raises(ValueError, match="y_true contains NaN or a missing value"):
        m.roc_auc_score(held, [1, 2, 3])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ma.array([0, 1, 1], mask=[0, 1, 0]), "missing value"),
        (["a", float("nan"), "b"], "missing value"),
        ([1, "1", 0], "mixes labels"),
        ([[0], [1, 0], [1]], "rectangular"),
        ("010", "got str"),
        (None, "got NoneType"),
        (iter([0, 1, 0]), "y_true"),
    ],
)
def test_what_is_not_a_column_of_labels(values, message):
    with pytest.raises(ValueError, match=message):
        m.accuracy_score(values, ["a"] * 3 if "a" in str(values)[:4] else [0, 1, 0])


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "uint32", "uint64", "float16", "bfloat16", "float32"]
)
def test_every_dtype(on, dtype):
    assert m.roc_auc_score(on(LABELS, dtype), on([1, 1, 0, 0, 1], dtype)) == 3.5 / 6
    assert m.roc_auc_score(on(LABELS, dtype), on([1, 1, 0, 0, 1], dtype), sample_weight=on([1] * 5, dtype)) == 3.5 / 6
    assert m.f1_score(on(LABELS, dtype), on([1, 1, 0, 0, 1], dtype)) == 2 / 3
    assert m.mean_absolute_error(on(LABELS, dtype), on([1, 1, 0, 0, 1], dtype)) == 0.4


@every_library
def test_arrays_come_back_in_the_callers_library(place, monkeypatch):
    on = place(monkeypatch)
    scores = on(SCORES, "float32")
    expected = np.ndarray if place.__name__.startswith("Jax") else type(scores)  # which has no 64-bit types
    results = [*m.precision_recall_curve(LABELS, scores), m.confusion_matrix(TRUE, on(PREDICTED, "int32"))]
    assert [type(result) for result in results] == [expected] * 4
    assert expected is np.ndarray or all(result.device == scores.device for result in results)
    assert on.host(results[-1]).tolist() == MATRIX


@pytest.mark.parametrize(("last", "expected"), [(0.5, 0.5), (2**64, 2.0**64), (True, 1)])
def test_a_long_list_of_mixed_kinds(last, expected):
    for first in (0, 0.0):
        assert m.max_error([0] * 201, [first] * 200 + [last]) == expected
        with pytest.raises(ValueError, match="holds text"):
            m.max_error([0] * 201, [first] * 200 + ["1"])


@pytest.mark.parametrize("function", [m.log_loss, m.hinge_loss, m.brier_score_loss])
def test_columns_named_by_class_are_not_read_in_another_order(function):
    y, scores = ["z", "a"], pd.DataFrame({"z": [0.9, 0.2], "a": [0.1, 0.8]})
    assert function(y, scores) == function(y, scores[["a", "z"]].to_numpy())
    assert function(y, scores, labels=["z", "a"]) == function(y, scores[["a", "z"]])


def test_jax_with_64_bits_gets_jax_back():
    import jax

    with jax.enable_x64(True):
        assert isinstance(m.confusion_matrix(jax.numpy.array(TRUE), jax.numpy.array(PREDICTED)), jax.Array)


def test_two_devices_are_refused():
    xp = pytest.importorskip("array_api_strict")
    with pytest.raises(ValueError, match="two different devices"):
        m.accuracy_score(*(xp.asarray(TRUE, device=xp.Device(name)) for name in ("device1", "device2")))


def test_a_dask_array_is_not_gathered():
    array = pytest.importorskip("dask.array").from_array(np.array(TRUE))
    with pytest.raises(ValueError, match=r"integrations\.dask\.evaluate"):
        m.accuracy_score(array, array)


def test_an_xarray_is_read_only_if_it_is_in_memory():
    pytest.importorskip("dask")
    array = pytest.importorskip("xarray").DataArray(TRUE)
    assert m.accuracy_score(array, array) == 1
    with pytest.raises(ValueError, match="gathered"):
        m.accuracy_score(array, array.chunk(2))


@pytest.mark.parametrize("function", [m.roc_auc_score, m.roc_curve, m.f1_score, m.r2_score, m.log_loss])
@pytest.mark.parametrize("n", [10, 300_000])
def test_inputs_are_not_referenced_afterwards(function, n):
    y = np.arange(n) % 2
    reference = weakref.ref(y)
    gc.disable()
    try:
        result = function(y, y)
        del y
        assert reference() is None, result
    finally:
        gc.enable()


@pytest.mark.parametrize("later", [2, 0.5, True, np.int8(3), np.float32(0.25), 2**63, -(2**70)])
def test_a_list_that_begins_with_an_integer_keeps_its_other_numbers(later):
    assert m.max_error([0, later], [0, 0]) == abs(later)
