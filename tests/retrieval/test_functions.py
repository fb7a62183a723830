import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpueval
from gpueval import metrics as m
from gpueval.backends.locate import FINDERS, locate
from gpueval.backends.portable import queries as on_host
from gpueval.inputs.predictions import Expected
from gpueval.inputs.reader import read
from tests.retrieval.oracles import FUNCTIONS, by_enumeration, by_trec_eval, matrix, mean_of, queries_of, shuffled


@pytest.fixture(autouse=True)
def _select_in_small_matrices(monkeypatch):
    limits = {"_LEAST_TO_SELECT": 0, "_LEAST_TO_DEAL": 40, "_RARE": 12, "_FEW_TIED": 0}
    for name, value in limits.items():
        monkeypatch.setattr(on_host, name, value)


def assert_both_forms(on, expected, gain, score, mask, ks, dtype=None):
    queries, (flat_gain, flat_score, query) = queries_of(gain, score, mask), shuffled(gain, score, mask)
    for name, function in FUNCTIONS.items():
        wanted = pytest.approx(mean_of(expected[name], queries), rel=1e-12)
        assert function(on(gain), on(score, dtype), k=ks[name], mask=on(mask)) == wanted, name
        assert function(on(flat_gain), on(flat_score, dtype), k=ks[name], groups=on(query * 7 - 9)) == wanted, name


def most_cells(gain, masked):
    return np.random.default_rng(1).random(gain.shape) < 0.8 if masked else None


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("width", "k", "relevant"), [(12, 3, 4), (12, 20, 4), (301, 5, 9), (301, 5, 400), (301, 140, 400)]
)
def test_distinct_scores_give_the_values_of_trec_eval(on, width, k, relevant, masked):
    gain, score = matrix(width, 5, width, relevant)
    expected = by_trec_eval(queries_of(gain, score, mask := most_cells(gain, masked)), k)
    assert_both_forms(on, expected, gain, score, mask, dict.fromkeys(FUNCTIONS, k) | {"mrr": None}, "float32")


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("width", "k", "relevant", "levels"),
    [(6, 1, 3, 2), (6, 3, 4, 1), (7, 4, 4, 3), (7, None, 4, 3), (30, 3, 2, 1), (48, 5, 3, 16), (300, 4, 3, 120)],
)
def test_tied_scores_give_the_mean_over_their_orders(on, width, k, relevant, levels, masked):
    gain, score = matrix(levels, 6, width, relevant, levels)
    score[score == -2] = -np.inf  # which is also what a masked item must not tie with
    expected = by_enumeration(queries_of(gain, score, mask := most_cells(gain, masked)), k)
    assert_both_forms(on, expected, gain, score, mask, dict.fromkeys(FUNCTIONS, k))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8", "int32", "int64"])
def test_scores_of_any_dtype(on, dtype):
    gain, score = matrix(0, 4, 24, 3, 9)
    expected, ks = by_enumeration(queries_of(gain, score), 2), dict.fromkeys(FUNCTIONS, 2)
    assert_both_forms(on, expected, gain, score, None, ks, dtype)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float32", "float64"])
def test_relevances_of_any_dtype(on, dtype):
    gain, score = matrix(0, 4, 24)
    gain = (gain * 0.75).astype(dtype)
    assert_both_forms(
        on, by_enumeration(queries_of(gain * 1.0, score), 2), gain, score, None, dict.fromkeys(FUNCTIONS, 2)
    )


@pytest.mark.parametrize(
    ("scores", "mrr"),
    [(np.array([0.0, -0.0]), 0.75), (np.float32([0.0, -0.0]), 0.75), (np.float32([2e-45, 4e-45]), 0.5)],
)
def test_scores_near_zero(on, scores, mrr):
    for function in (m.mean_reciprocal_rank, m.mean_average_precision):
        assert function(on([[1, 0]]), on(scores[None])) == function(on([1, 0]), on(scores), groups=on([3, 3])) == mrr


def test_integer_scores_that_float64_would_round():
    score = np.array([2**60, 2**60 + 1])
    assert (
        m.mean_reciprocal_rank([[1, 0]], score[None]) == m.mean_average_precision([1, 0], score, groups=[0, 0]) == 0.5
    )


@pytest.mark.parametrize("empty", ["skip", "zero"])
def test_weights_and_queries_with_nothing_relevant(on, empty):
    (gain, score), weight = matrix(2, 6, 9), np.array([2, 0.5, 0, 1, 3, 1])
    mask = np.ones(gain.shape, bool)
    mask[4], mask[5, :3] = False, False
    queries = queries_of(gain, score, mask)
    expected = by_enumeration(queries, 3)
    score[~mask], score[2], gain[~mask] = np.nan, np.nan, -1  # What is left out is not checked.
    flat_gain, flat_score, query = shuffled(gain, score)
    flat = {"groups": on(query), "mask": on(shuffled(mask, score)[0]), "sample_weight": on(weight[query])}
    for name, function in FUNCTIONS.items():
        wanted = pytest.approx(mean_of(expected[name], queries, weight, empty))
        assert function(on(gain), on(score), k=3, mask=on(mask), sample_weight=on(weight), empty=empty) == wanted
        assert function(on(flat_gain), on(flat_score), k=3, empty=empty, **flat) == wanted


def test_no_query_with_a_relevant_item(on):
    for arguments, groups in (([[0, 0]], [[1.0, 2.0]]), None), (([0, 0], [1.0, 2.0]), [0, 1]):
        with pytest.warns(gpueval.UndefinedMetricWarning, match="No query has a relevant item"):
            assert np.isnan(m.ndcg_at_k(*map(on, arguments), k=1, groups=on(groups)))
        assert m.mean_reciprocal_rank(*map(on, arguments), groups=on(groups), empty="zero") == 0


@pytest.mark.parametrize("k", [1, 3, None])
def test_the_class_is_the_one_relevant_item(on, k):
    score, label = matrix(3, 12, 6, levels=4)[1], np.arange(12) % 5
    expected = by_enumeration(queries_of(np.eye(6)[label], score), k)
    for name, function in FUNCTIONS.items():
        assert function(on(label), on(score, "float32"), k=k) == pytest.approx(expected[name].mean()), name


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.coo_matrix])
def test_sparse_relevances(on, layout):
    gain, score = matrix(4, 7, 40)
    mask, weight = most_cells(gain, True), np.arange(7.0)
    for function in FUNCTIONS.values():
        found = function(layout(gain), on(score), k=4, mask=on(mask), sample_weight=on(weight))
        assert found == pytest.approx(function(gain, score, k=4, mask=mask, sample_weight=weight))


def test_sparse_relevances_are_never_dense_all_at_once(monkeypatch):
    gain, sizes, toarray = sparse.eye_array(300, 10**4, format="csr"), [], sparse.csr_array.toarray
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda x: sizes.append(x.shape[0]) or toarray(x))
    assert m.recall_at_k(gain, np.broadcast_to(-np.arange(10**4), gain.shape), k=30) == pytest.approx(0.1)
    assert max(sizes) < 150


def test_columns_as_users_hold_them():
    rows = pd.DataFrame({"user": list("abab"), "clicked": [False, True, True, False], "score": [0.9, 0.7, 0.5, 0.1]})
    assert m.mean_reciprocal_rank(rows.clicked, rows[["score"]], groups=rows.user) == 0.75
    assert m.mean_reciprocal_rank(rows.clicked, rows.score, groups={"user": rows.user, "day": [1, 1, 2, 1]}) == 1
    assert m.mean_reciprocal_rank(pd.DataFrame({"x": [1], "y": [0]}), pd.DataFrame({"y": [0.2], "x": [0.9]})) == 1


@pytest.mark.parametrize(
    ("y_true", "y_score", "options", "message"),
    [
        ([[1, 0]], [[0.5, np.nan]], {}, "y_score contains NaN"),
        ([[1, -2]], [[0.5, 0.1]], {}, "y_true contains -2, but relevance must be finite and not negative"),
        ([[np.inf, 1]], [[0.5, 0.1]], {}, "y_true contains inf"),
        ([[np.nan, 1]], [[0.5, 0.1]], {}, "y_true contains NaN"),
        ([[1, 0]], [[0.5, 0.1]], {"mask": [[1, 2]]}, "mask contains 2"),
        ([[1, 0]], [[0.5, 0.1]], {"sample_weight": [-1.0]}, "weights must be finite and not negative"),
        ([[1, 0]], [[0.5, 0.1]], {"sample_weight": [0.0]}, "No rows are left"),
        ([[1, 0]], [[0.5, 0.1]], {"groups": [0]}, "each row of a matrix is a query"),
        ([[1, 0]], [[0.5, 0.1, 0.2]], {}, r"y_true has shape \(1, 2\), but y_score has shape \(1, 3\)"),
        ([1, 0], [0.5, 0.1], {}, "groups must say which query"),
        ([1, 0], [0.5, np.nan], {"groups": [0, 0]}, "y_score contains NaN"),
        ([1, -1], [0.5, 0.1], {"groups": [0, 0]}, "y_true contains -1"),
        ([1, 0], [0.5, 0.1], {"groups": [0, np.nan]}, "groups contains NaN"),
        ([1, 0], [0.5, 0.1], {"groups": [0, 0], "mask": [False, False]}, "No rows are left"),
        ([1, 0], [0.5, 0.1], {"groups": [0, 0], "sample_weight": [1.0, 2.0]}, "the same in all the rows of a query"),
        ([1], [[0.5, np.nan]], {}, "y_score contains NaN"),
    ],
)
def test_bad_input(on, y_true, y_score, options, message):
    for function in (m.ndcg_at_k, m.mean_reciprocal_rank):
        with pytest.raises(ValueError, match=message):
            function(on(y_true), on(y_score), k=1, **{name: on(x) for name, x in options.items()})


@pytest.mark.parametrize("column", [0, 150, 300])
def test_nan_is_found_in_any_column_of_a_long_row(on, column):
    for side, name in enumerate(("y_true", "y_score")):
        arguments = [x * 1.0 for x in matrix(0, 3, 301)]
        arguments[side][1, column] = np.nan
        with pytest.raises(ValueError, match=f"{name} contains NaN"):
            m.recall_at_k(*map(on, arguments), k=3)


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 1.5}, {"k": True}, {"k": 1, "empty": "neg"}])
def test_bad_options(options):
    for function in FUNCTIONS.values():
        with pytest.raises(ValueError, match=f"{list(options)[-1]} must be"):
            function([[1, 0]], [[0.5, 0.1]], **options)


@pytest.mark.parametrize(("width", "k"), [(9, None), (300, 4), (300, 200)])
def test_dcg_and_ndcg_scores_are_scikit_learns(on, width, k):
    from sklearn import metrics as theirs

    gain, score = matrix(5, 5, width, width, levels=width // 3)
    assert m.ndcg_score(on(gain), on(score), k=k) == pytest.approx(theirs.ndcg_score(gain, score, k=k), rel=1e-12)
    assert m.dcg_score(on(gain - 1), on(score), k=k) == pytest.approx(theirs.dcg_score(gain - 1, score, k=k), rel=1e-12)


@pytest.mark.parametrize("item", [4, -1])
def test_a_sparse_relevance_outside_its_matrix_is_refused(on, item):
    gain = sparse.csr_array((np.ones(2), [0, item], [0, 1, 2]), shape=(2, 4))  # SciPy does not check this.
    with pytest.raises(ValueError, match=f"has 4 columns, but holds a value in column {item}"):
        m.ndcg_at_k(gain, on(np.ones((2, 4))), k=2)


def test_the_backends_own_arrays_need_not_have_been_passed_before(on_cupy, monkeypatch):
    """A program that holds only tensors never passes the CuPy arrays that they are read as."""
    y_score = on_cupy(np.array([[0.9, 0.1]]))
    backend = locate(y_score)
    monkeypatch.delitem(FINDERS, type(y_score))
    with backend:
        (found,) = read(backend, Expected(("ranking",), "scores"), np.array([[1, 0]]), {"y_score": y_score})
    assert found.rows.y_pred.data.ptr == y_score.data.ptr
