import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from gpueval.inputs.tables import count_rows, has_rows, join_rows, row_numbers, take_rows, take_square
from tests.placements import every_library

VALUES, INDEX = np.arange(12).reshape(4, 3), [3, 0, 3]


def containers():
    pl = pytest.importorskip("polars")
    column = VALUES[:, 0]
    yield from (VALUES, np.asfortranarray(VALUES), VALUES.astype(object), np.ma.array(VALUES), VALUES.tolist())
    yield from (pd.DataFrame(VALUES, index=[9, 3, 0, 1]), pd.Series(column, index=[3, 2, 1, 0]), pd.Index(column))
    yield from (pd.Categorical(column), pl.DataFrame(VALUES), pl.Series(column))
    yield from (pa.array(column), pa.chunked_array([column[:1], column[1:]]), pa.table({"a": column}))
    yield from (scipy.sparse.csr_matrix(VALUES), scipy.sparse.csr_array(VALUES))


def first_column(x):
    x = np.asarray(x.toarray() if scipy.sparse.issparse(x) else x)
    return x.reshape(len(x), -1)[:, 0].tolist()


def test_rows_are_taken_by_place_and_keep_their_container(on):
    for x in containers():
        taken = take_rows(x, on(INDEX))
        assert type(taken) is type(x) and first_column(taken) == [9, 0, 9]
        assert count_rows("x", x) == 4 and has_rows(x, 4) and not has_rows(x, 3)


@pytest.mark.parametrize("form", ["coo", "csc", "dia", "lil"])
def test_any_sparse_format(form):
    assert first_column(take_rows(scipy.sparse.coo_array(VALUES).asformat(form), np.array(INDEX))) == [9, 0, 9]


@every_library
@pytest.mark.parametrize("dtype", ["uint8", "uint32", "float16", "bool"])
def test_arrays_keep_their_library_and_dtype(place, monkeypatch, dtype):
    on = place(monkeypatch)
    x = on(VALUES.reshape(4, 3, 1), dtype)
    for index in np.array(INDEX), on(INDEX):
        taken = take_rows(x, index)
        assert (type(taken), taken.dtype) == (type(x), x.dtype)
        np.testing.assert_array_equal(on.host(taken), on.host(x)[INDEX])


def test_gradients_flow_through():
    import torch

    x = torch.ones(4, requires_grad=True)
    take_rows(x, np.array(INDEX)).sum().backward()
    assert x.grad.tolist() == [1, 0, 0, 2]


def test_squares_and_joins(on):
    square = np.arange(16.0).reshape(4, 4)
    part = take_square(on(square), on([2, 0]), on([1, 3, 0]))
    assert on.host(join_rows([part, part])).tolist() == [[9, 11, 8], [1, 3, 0]] * 2
    with pytest.raises(ValueError, match="square"):
        take_square(on(VALUES), on([0]), on([0]))


@pytest.mark.parametrize("x", ["abc", {"a": [1]}, {1, 2}, 3, np.array(3), iter([1])])
def test_what_has_no_rows(x):
    with pytest.raises(ValueError, match="X must be"):
        count_rows("X", x)
    assert not has_rows(x, 3)


def test_row_numbers(on):
    def read(x):
        with on.backend as backend:
            return backend.to_host(row_numbers(backend, "rows", x, 3)).tolist()

    assert read([True, False, True]) == read(on([0, -1], "int8")) == read(range(0, 3, 2)) == [0, 2]
    for bad in [3], [-4], [0.0], [True], [], [False] * 3:
        with pytest.raises(ValueError, match="rows"):
            read(bad)
