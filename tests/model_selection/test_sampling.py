import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gpueval.model_selection import sample, sample_indices, train_test_split
from gpueval.model_selection.strata import paired_quotas, quotas
from tests.model_selection import definition
from tests.placements import every_library


def test_a_few_of_a_billion_take_little_memory():
    sample_indices(10**9, 1000)
    tracemalloc.start()
    rows = sample_indices(10**9, 1000, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(rows.tolist())) == 1000 and rows.min() >= 0 and 9e8 < rows.max() < 1e9
    assert peak < 200_000


@pytest.mark.parametrize(("size", "count"), [(1, 1), (1.0, 30), (0.1, 3), (np.float32(0.5), 15), (np.int8(7), 7)])
def test_an_integer_counts_and_a_float_is_a_fraction(size, count):
    assert len(sample_indices(30, size)) == count


def test_quotas_are_largest_remainders_with_ties_to_the_lower_class():
    rng = np.random.default_rng(0)
    for scale in [9] * 200 + [10**11] * 5:
        counts = rng.integers(1, scale, rng.integers(1, 9))
        size = int(rng.integers(1, counts.sum() + 1))
        assert quotas(counts, size).tolist() == definition.quotas(counts.tolist(), size)
    assert quotas(np.array([5, 5, 5]), 4).tolist() == [2, 1, 1]


def test_both_sets_are_within_one_row_of_their_quotas():
    rng = np.random.default_rng(0)
    for _ in range(3000):
        counts = rng.integers(1, 7, rng.integers(2, 12))
        n = int(counts.sum())
        n_test = int(rng.integers(1, n))
        n_train = int(rng.integers(max(n - n_test - 3, 1), n - n_test + 1))
        train, test = paired_quotas(counts, n_train, n_test)
        assert (train.sum(), test.sum()) == (n_train, n_test) and (train + test <= counts).all()
        assert (abs(train * n - counts * n_train) < n).all() and (abs(test * n - counts * n_test) < n).all()


@pytest.mark.parametrize(
    ("counts", "size", "least", "replace", "expected"),
    [
        ([98, 2], 10, 2, False, [8, 2]),
        ([10, 20, 70], 20, 4, False, [4, 4, 12]),  # the second is due 4, and under 4 once the first is raised
        ([10, 30, 60], 20, 3, False, [3, 6, 11]),
        ([50, 50], 20, 1, False, [10, 10]),
        ([97, 2, 1], 15, 5, True, [5, 5, 5]),
    ],
)
def test_min_per_class(on, counts, size, least, replace, expected):
    y = np.repeat(np.arange(len(counts)), counts)
    rows = on.host(sample_indices(100, size, stratify=on(y), min_per_class=least, replace=replace, random_state=0))
    assert np.bincount(y[rows]).tolist() == expected
    assert replace or len(set(rows.tolist())) == size


def test_a_class_with_no_row_is_named(on):
    y = ["common"] * 98 + ["rare"] * 2
    with pytest.warns(UserWarning, match="stratify get no row in the sample: 'rare'"):
        sample(on(range(100)), size=10, stratify=y)
    with pytest.warns(UserWarning, match="stratify get no row in the test set: 'rare'") as caught:
        train_test_split(on(range(100)), test_size=0.2, stratify=y)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match="no row in the training set: 7"):
        train_test_split(on(range(100)), train_size=0.2, stratify=on([0] * 98 + [7] * 2))


@pytest.mark.parametrize("replace", [False, True])
def test_rows_of_zero_weight_are_absent(on, replace):
    weights, y = [0, 1, 2, 0, 3, 4, 0], [np.nan, 0, 0, 5, 1, 1, 1]
    options = {"replace": replace, "random_state": 1}
    rows = on.host(sample_indices(7, 4, weights=on(weights), stratify=on(y), **options))
    without = sample_indices(4, 4, weights=[1, 2, 3, 4], stratify=[0, 0, 1, 1], **options)
    assert rows.tolist() == np.array([1, 2, 4, 5])[without].tolist()


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(
    ("scale", "dtype"),
    [(1, "uint8"), (1, "float16"), (1, "bfloat16"), (2.0**-145, "float32"), (2.0**-1070, None), (2.0**1020, None)],
)
def test_weights_of_any_dtype_and_scale(on, replace, scale, dtype):
    weights, options = np.arange(40) % 7 + 1, {"replace": replace, "random_state": 0}
    rows = sample_indices(40, 30, weights=on(weights * scale, dtype), **options)
    assert on.host(rows).tolist() == sample_indices(40, 30, weights=weights, **options).tolist()


def test_any_discrete_variable_stratifies_alike():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    codes = np.random.default_rng(0).integers(0, 4, 80)
    text, halves = np.array(list("abcd"))[codes], {"high": np.array(["x", "y"])[codes // 2], "low": codes % 2}
    expected = sample_indices(80, 20, stratify=codes, random_state=0).tolist()
    for y in (
        *(text, text.tolist(), codes / 4, codes * 10**15 - 9, codes.astype("uint8"), codes[:, None]),
        *(codes.astype("datetime64[D]"), pd.Series(text, index=range(80, 0, -1)), pl.Series(text), pa.array(text)),
        pd.Series(pd.Categorical(text, categories=list("edcba"))),
        *(pd.DataFrame(halves), pl.DataFrame(halves), pa.table(halves), np.c_[codes // 2, codes % 2].tolist()),
    ):
        assert sample_indices(80, 20, stratify=y, random_state=0).tolist() == expected


@every_library
def test_rows_come_back_beside_each_array(place, monkeypatch):
    on = place(monkeypatch)
    x, y = on(np.arange(40).reshape(20, 2), "float32"), on(np.arange(20) % 2, "int8")
    rows = sample_indices(20, 6, stratify=np.arange(20) % 2, random_state=0)
    taken, names = sample(x, list(range(20)), size=6, stratify=y, random_state=0)
    assert type(taken) is type(x) and taken.dtype == x.dtype
    assert (on.host(taken)[:, 0] / 2).tolist() == names == rows.tolist()
    assert sample(np.arange(20), size=6, stratify=y, random_state=0).tolist() == rows.tolist()
    x_train, x_test, train, test = train_test_split(x, list(range(20)), stratify=y, random_state=0)
    assert type(x_train) is type(x_test) is type(x)
    assert (on.host(x_train)[:, 0] / 2).tolist() == train and sorted(train + test) == list(range(20))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 5}, "5 of 4 rows, which needs replace=True"),
        ({"size": 3, "weights": [1, 0, 0, 1]}, "3 of 2 rows whose weights are not zero"),
        ({"size": 0}, "size must be"),
        ({"size": True}, "size must be"),
        ({"size": "2"}, "size must be"),
        ({"size": 2.0, "replace": True}, "size must be"),
        ({"size": np.nan}, "size must be"),
        ({"size": 0.01}, "no row at all"),
        ({"n": 0}, "n must be"),
        ({"n": 2**63}, "n must be"),
        ({"replace": "no"}, "replace must be"),
        ({"random_state": -1}, "random_state"),
        ({"weights": [1, -1, 1, 1]}, "weights contains -1"),
        ({"weights": [1, np.nan, 1, 1]}, "weights contains NaN"),
        ({"weights": [1, np.inf, 1, 1]}, "weights contains inf"),
        ({"weights": [0, 0, 0, 0]}, "all zero"),
        ({"weights": [1, 2]}, "weights has 2 rows"),
        ({"stratify": [0, 1, np.nan, 1]}, "stratify contains NaN"),
        ({"min_per_class": 1}, "needs stratify"),
        ({"stratify": [0, 0, 1, 1], "min_per_class": 2}, "more than the size"),
        ({"stratify": [0, 0, 0, 9], "min_per_class": 2, "size": 4}, "fewer rows: 9"),
        ({"n": 50, "stratify": np.linspace(0, 1, 50)}, "continuous"),
    ],
)
def test_impossible_requests(on, options, message):
    options = {name: on(x) if isinstance(x, (list, np.ndarray)) else x for name, x in options.items()}
    with pytest.raises(ValueError, match=message):
        sample_indices(**{"n": 4, "size": 2} | options)


def test_a_tenth_of_magic(on, reference_data):
    y = pd.read_csv(reference_data / "magic04.csv")["class"]
    if on.backend.block_rows < 1000:
        on.monkeypatch.setattr(type(on.backend), "block_rows", 5000)
    rows = on.host(sample_indices(len(y), 0.1, stratify=y, random_state=0, like=on([0])))
    assert y[rows].value_counts().to_dict() == {"g": 1233, "h": 669}
