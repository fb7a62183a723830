"""Arguments that could be misread: each has one meaning on every route, or is refused."""

import datetime
import decimal
import math
import types

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pytest import approx

import gpueval
from gpueval import Evaluator, evaluate
from gpueval import metrics as m

EYE = np.eye(3) * 0.7 + 0.1


def streamed(metrics, y_true, y_pred, *, batch=None, **options):
    evaluator = Evaluator(metrics, **options)
    evaluator.update(y_true, y_pred, **batch or {})
    return evaluator


def polars():
    return pytest.importorskip("polars")


@pytest.mark.parametrize(
    ("y_true", "y_pred", "pos_label"),
    [([0, 1, 0, 1], [0.0, 1, 0, 1], 0), ([1, 2, 1, 2], [1.0, 1, 1, 1], 2), ([0, 0], [0.0, 1], 0)],
)
def test_floats_that_could_be_labels_or_scores_are_refused(on, y_true, y_pred, pos_label):
    with pytest.raises(ValueError, match="could be labels or scores"):
        evaluate(on(y_true), on(y_pred), task="binary", pos_label=pos_label)


def test_floats_that_can_only_be_labels_are_labels(on):
    assert evaluate(on([-1, 1, 1]), on([-1.0, 1, -1]), task="binary")["recall"] == 0.5
    assert evaluate(on([3, 7, 7]), on([3.0, 7, 3]), task="binary", pos_label=3)["precision"] == 0.5
    assert streamed("accuracy", on([0, 2]), on([0.0, 1]), task="multiclass", num_classes=3).compute() == {
        "accuracy": 0.5
    }


@pytest.mark.parametrize("heading", [int, float, str, " {}".format, "{}.0".format, "p_{}".format, "P{}.0".format])
@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_score_columns_are_matched_to_classes_by_name(heading, library):
    frame = pd.DataFrame({heading(j): EYE[:, j] for j in (2, 0, 1)})
    if library != "pandas":
        frame = (pa.table if library == "pyarrow" else polars().DataFrame)({str(j): frame[j].to_numpy() for j in frame})
    found = [
        m.log_loss([0, 1, 2], frame),
        m.log_loss([0, 1, 2], frame, labels=[1, 0, 2]),
        streamed("log_loss", [0, 1, 2], frame, task="multiclass", num_classes=3).compute()["log_loss"],
        evaluate([0, 1, 2], frame, task="multiclass")["log_loss"],
    ]
    assert found == approx([-math.log(0.8)] * 4)


def test_headings_name_classes_that_do_not_occur():
    frame = pd.DataFrame(EYE[:2, [2, 0, 1]], columns=["7", "1", "3"])
    assert m.log_loss([1, 3], frame) == approx(-math.log(0.8))
    matrix = evaluate([1, 3], frame, task="multiclass", metrics="confusion_matrix")["confusion_matrix"]
    assert matrix.tolist() == np.diag([1, 1, 0]).tolist()


@pytest.mark.parametrize(
    ("headings", "labels", "message"),
    [
        (["a", "c", "x"], None, "match only some"),
        (["a", "a", "b"], None, "match only some"),
        (["p_a", "p_c", "p_x"], None, "match only some"),
        (["class3", "class1", "class2"], None, "numbered out of order"),
        ("012", [2, 0, 1], "either"),
    ],
)
def test_headings_that_fit_in_part_are_refused(headings, labels, message):
    with pytest.raises(ValueError, match=message):
        m.log_loss(labels or list("abc"), pd.DataFrame(EYE, columns=list(headings)), labels=labels)


def test_label_and_output_columns_are_matched_by_name():
    frame = pd.DataFrame(np.eye(3, dtype=int), columns=list("abc"))
    other = frame[["c", "a", "b"]]
    assert m.f1_score(frame, other, average="macro") == m.roc_auc_score(frame, other) == m.r2_score(frame, other) == 1
    assert evaluate(frame, other, task="multilabel")["f1_macro"] == evaluate(frame, other, task="regression")["r2"] == 1
    assert m.f1_score(frame, other.add_prefix("predicted_"), average="macro") == 1
    with pytest.raises(ValueError, match="match only some"):
        m.f1_score(frame, frame.rename(columns={"c": "d"}), average="macro")
    with pytest.raises(ValueError, match="unclear"):
        evaluate(frame.to_numpy(), {"one": frame, "two": other}, task="multilabel")


@pytest.mark.parametrize(
    ("true", "predicted"), [("y_{}", "p_{}"), ("{}_true", "{}_pred"), ("{} (true)", "{}"), ("is{}", "prob{}")]
)
def test_columns_are_matched_by_what_their_names_do_not_share(true, predicted):
    frame = pd.DataFrame(np.eye(3, dtype=int), columns=["Cat", "Cow", "Cow2"])
    y_true, y_pred = frame.rename(columns=true.format), frame.iloc[:, [2, 0, 1]].rename(columns=predicted.format)
    assert m.f1_score(y_true, y_pred, average="macro") == m.r2_score(y_true, y_pred) == 1
    assert streamed("accuracy", y_true, y_pred, task="multilabel", num_classes=3).compute() == {"accuracy": 1}


@pytest.mark.parametrize(
    ("y_true", "headings"),
    [
        (["cat", "dog", "emu"], ["P_Emu", "P_Cat", "P_Dog"]),
        ([0.0, 1.0, 2.0], ["p_2", "p_0", "p_1"]),
        ([0, 1, 2], ["class1", "class2", "class3"]),
    ],
)
def test_headings_that_spell_classes_in_another_way(y_true, headings):
    frame = pd.DataFrame(EYE if headings == sorted(headings) else EYE[:, [2, 0, 1]], columns=headings)
    assert m.log_loss(y_true, frame) == approx(-math.log(0.8))
    assert m.log_loss(y_true, polars().from_pandas(frame).to_struct()) == approx(-math.log(0.8))


def test_score_columns_that_name_no_class_must_keep_one_order():
    frame = pd.DataFrame(EYE, columns=["cat", "dog", "emu"])
    moved = frame[["emu", "cat", "dog"]]
    with pytest.raises(ValueError, match="one order"):
        evaluate([0, 1, 2], {"a": frame, "b": moved}, task="multiclass")
    evaluator = streamed("accuracy", [0, 1, 2], frame, task="multiclass", num_classes=3)
    evaluator.update([0, 1, 2], EYE)
    with pytest.raises(ValueError, match="one order"):
        evaluator.update([0, 1, 2], moved)
    evaluator.update([0, 1, 2], frame)
    assert (evaluator.count, evaluator.compute()) == (9, {"accuracy": 1})


@pytest.mark.parametrize("heading", [int, str])
def test_numbered_columns_out_of_order_are_refused_beside_an_array(heading):
    scores = pd.DataFrame(EYE).rename(columns=heading).iloc[:, [2, 0, 1]]
    for function in (m.log_loss, m.roc_auc_score, m.mean_absolute_error):
        with pytest.raises(ValueError, match="unclear"):
            function(np.eye(3), scores)
    assert evaluate(np.eye(3), scores, task="multilabel", labels=[0, 1, 2])["accuracy"] == 1


@pytest.mark.parametrize(
    ("classes", "prefix"), [([0, 1, 2], None), ([1, 2, 3], None), ([1, 2, 3], "y"), (["x", "y", "z"], None)]
)
def test_a_one_hot_frame_names_its_classes(classes, prefix):
    one_hot, y_pred = pd.get_dummies(classes, prefix=prefix).iloc[:, [2, 0, 1]], [*classes[:2], classes[0]]
    report = evaluate(one_hot, y_pred, task="multiclass", metrics="recall_per_class")
    assert report["recall_per_class"].tolist() == [0, 1, 1]


def test_a_one_hot_frame_of_text_takes_the_numbers_of_its_columns():
    assert evaluate(pd.get_dummies(["y", "x"]), [1, 0], task="multiclass", metrics="accuracy")["accuracy"] == 1


@pytest.mark.parametrize("hold", [dict, pd.DataFrame, pa.table])
def test_a_streams_columns_of_groups_are_matched_by_name(hold):
    evaluator = streamed("accuracy", [1], [1], task="binary", batch={"groups": hold({"a": [1], "b": [2]})})
    evaluator.update([1], [0], groups=hold({"b": [2], "a": [1]}))
    assert {key: group["accuracy"] for key, group in evaluator.report().groups.items()} == {(1, 2): 0.5}


def test_the_weights_of_outputs_are_matched_by_name():
    y_true, weights = pd.DataFrame({"u": [0.0, 0], "v": [0.0, 0]}), pd.Series({"v": 3, "u": 1})
    y_pred, mae = y_true.assign(u=1.0), gpueval.metric("mae", multioutput=weights)
    assert m.mean_absolute_error(y_true, y_pred, multioutput=weights) == 0.25
    assert evaluate(y_true, y_pred, task="regression", metrics=mae, by=[1, 2]).groups[1]["mae"] == 0.25
    interval = gpueval.confidence_interval(mae, y_true, y_true.assign(u=[0, 2]), method="bootstrap", random_state=0)
    assert (interval.low, interval.estimate, interval.high) == (0, 0.25, 0.5)
    assert streamed(mae, y_true[["v", "u"]], y_pred, task="regression").compute() == {"mae": 0.25}
    with pytest.raises(ValueError, match="in the order of the columns"):
        streamed(mae, y_true, y_pred, task="regression")


def test_weighted_kappa_follows_ordered_categories_on_dask():
    dask_frame = pytest.importorskip("dask.dataframe")
    from gpueval.integrations.dask import evaluate as on_dask

    codes, grades = {"y": [0, 1, 2, 2], "p": [1, 1, 2, 0]}, pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({name: pd.Categorical.from_codes(x, dtype=grades) for name, x in codes.items()})
    lazy, kappa = dask_frame.from_pandas(frame, 2), gpueval.metric("cohen_kappa", weights="linear")
    for y_true in (lazy.y, lazy.y.cat.as_unknown()):
        found = on_dask(y_true, lazy.p.astype(str), task="multiclass", metrics=kappa)["cohen_kappa"]
        assert found == approx(1 - (3 / 4) / (14 / 16))
        groups = on_dask(lazy.y, lazy.p, task="multiclass", metrics="accuracy", by=y_true).groups
        assert list(groups) == ["low", "mid", "high"]


def test_a_list_of_class_weights_is_in_the_order_of_labels():
    y_true, y_pred, labels = list("zzak"), list("zaaz"), list("zak")
    weighted = gpueval.metric("weighted_accuracy", class_weight=[5, 1, 2])
    report = evaluate(y_true, y_pred, task="multiclass", labels=labels, metrics=weighted)
    alone = m.weighted_accuracy_score(y_true, y_pred, class_weight=[5, 1, 2], labels=labels)
    assert report["weighted_accuracy"] == alone == 3 * (5 + 1) / 8 / 4


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("grades", [["low", "mid", "high", "top", "best"], [5, 4, 1, 10, 20]])
def test_weighted_kappa_follows_ordered_categories(library, grades):
    true, predicted = np.array([0, 1, 2, 4, 4, 1, 0, 2]), np.array([1, 1, 4, 2, 4, 0, 0, 1])
    expected = approx(1 - abs(true - predicted).mean() / abs(true[:, None] - predicted).mean())
    y_true, y_pred = pd.Series(pd.Categorical.from_codes(true, grades, ordered=True)), np.array(grades)[predicted]
    if library == "pyarrow":
        y_true = pa.array(y_true)
    elif library == "polars":
        y_true = polars().Series(list(map(str, y_true)), dtype=polars().Enum(list(map(str, grades))))
        y_pred = y_pred.astype(str)
    kappa = gpueval.metric("cohen_kappa", weights="linear")
    assert m.cohen_kappa_score(y_true, y_pred, weights="linear") == expected
    assert m.cohen_kappa_score(y_pred, y_true, weights="linear") == expected
    assert evaluate(y_true, y_pred, task="multiclass", metrics=kappa, by=[0] * 8).groups[0]["cohen_kappa"] == expected
    assert gpueval.confidence_interval(kappa, y_true, y_pred, n_resamples=9, random_state=0).estimate == expected
    model = types.SimpleNamespace(classes_=np.unique(y_pred), predict=lambda X: y_pred)
    assert gpueval.scorer(kappa)(model, None, y_true) == expected
    with pytest.raises(ValueError, match="must cover every class"):
        m.cohen_kappa_score(y_true, [*y_pred[1:], y_pred.tolist()[0] * 7], weights="linear")


def test_a_stream_keeps_the_order_of_its_first_frame():
    y_true, y_pred = pd.DataFrame({"a": [1], "b": [1]}), pd.DataFrame({"a": [1], "b": [0]})
    evaluator = streamed("recall_per_class", y_true, y_pred, task="multilabel", num_classes=2)
    resumed = Evaluator("recall_per_class", task="multilabel", num_classes=2)
    resumed.load_state_dict(evaluator.state_dict())
    resumed.update(y_true[["b", "a"]], y_pred[["b", "a"]])
    assert resumed.compute()["recall_per_class"].tolist() == [1, 0]
    with pytest.raises(ValueError, match="columns are"):
        evaluator.merge(streamed("recall_per_class", y_true[["b", "a"]], y_pred, task="multilabel", num_classes=2))


def test_costs_and_class_weights_in_frames_are_matched_by_name():
    costs = pd.DataFrame([[0, 50], [1, 0]], index=["ok", "bad"], columns=["ok", "bad"])
    assert m.misclassification_cost(["ok", "bad"], ["bad", "bad"], cost_matrix=costs) == 50
    assert m.weighted_accuracy_score(["a", "b"], ["a", "a"], class_weight=pd.Series({"b": 1, "a": 3})) == 0.75


HUGE = [2**60 + 1, 2**60 + 2, None]
HOLDERS = {
    "list": lambda: HUGE,
    "Int64": lambda: pd.Series(HUGE, dtype="Int64"),
    "frame": lambda: pd.DataFrame({"id": pd.Series(HUGE, dtype="Int64")}),
    "categorical": lambda: pd.Series(HUGE, dtype="Int64").astype("category"),
    "polars": lambda: polars().Series(HUGE),
    "polars frame": lambda: polars().Series(HUGE).to_frame(),
    "arrow": lambda: pa.array(HUGE),
    "decimal": lambda: [x and decimal.Decimal(x) for x in HUGE],
    "with NaN": lambda: [*HUGE[:2], math.nan],
    "masked": lambda: np.ma.array([*HUGE[:2], 0], mask=[0, 0, 1]),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_huge_ids_stay_apart(holder):
    by, arguments = HOLDERS[holder](), ([0, 0, 0], [1, 2, 3])
    reports = [
        evaluate(*arguments, task="regression", metrics="mae", by=by),
        streamed("mae", *arguments, task="regression", batch={"groups": by}).report(),
    ]
    for report in reports:
        assert {name: group["mae"] for name, group in report.groups.items()} == dict(zip(HUGE, (1, 2, 3), strict=True))


@pytest.mark.parametrize(
    ("y_true", "y_pred"),
    [
        ([2**63 + 1, 5], [2**63 + 2, 5]),
        ([2**63 + 1, -5], [2**63 + 2, -5]),
        ([5.0, 2**60 + 1], [5.0, 2**60 + 2]),
        ([2**70 + 1, 5], [2**70 + 2, 5]),
        (np.array([2**60 + 1, 5], np.uint64), np.array([2**60 + 2, 5])),
        (np.array([2**60 + 1, 5]), np.array([2.0**60, 5])),
    ],
)
def test_huge_labels_stay_apart(y_true, y_pred):
    assert m.accuracy_score(y_true, y_pred) == 0.5
    assert evaluate(y_true, y_pred, task="multiclass", metrics="accuracy")["accuracy"] == 0.5


def test_huge_ids_stay_apart_beside_a_column_of_floats():
    keys = [(2**60 + 1, 0.5), (2**60 + 2, 0.5)]
    assert list(evaluate([0, 1], [0, 1], task="binary", metrics="accuracy", by=keys).groups) == keys


def test_a_stream_names_integer_groups_as_given(on_cupy):
    for place in (np.asarray, on_cupy):
        evaluator = streamed(
            "mae", place([0]), place([1]), task="regression", batch={"groups": place(np.uint64([2**63 + 1]))}
        )
        evaluator.update([0, 0], [2, 4], groups=[-(2**62) - 5, None])
        evaluator.update([0], [4], groups=np.array([-(2**62) - 5]))
        found = {name: group["mae"] for name, group in evaluator.report().groups.items()}
        assert found == {-(2**62) - 5: 3, 2**63 + 1: 1, None: 4}


def test_nanosecond_groups_are_named_alike_on_every_route():
    dask_array = pytest.importorskip("dask.array")
    from gpueval.integrations.dask import evaluate as on_dask

    times = np.datetime64("2024-05-01", "ns") + np.array([0, 0, 1, 0]).astype("m8[ns]")
    times[1] = "NaT"
    y_true, y_pred, options = np.zeros(4), np.arange(4.0), {"task": "regression", "metrics": "mae"}
    evaluator = streamed("mae", y_true[:2], y_pred[:2], task="regression", batch={"groups": times[:2]})
    evaluator.update(y_true[2:], y_pred[2:], groups=times[2:])
    chunked = [dask_array.from_array(x, chunks=2) for x in (y_true, y_pred, times)]
    for report in (
        evaluate(y_true, y_pred, by=times, **options),
        evaluator.report(),
        on_dask(*chunked[:2], by=chunked[2], **options),
    ):
        assert list(report.groups) == [datetime.datetime(2024, 5, 1), times[2], None]
        assert [report.groups[key]["mae"] for key in (times[0], pd.Timestamp(times[2]), None)] == [1.5, 2, 1]


def test_groups_of_several_columns_are_tuples():
    dask_frame = pytest.importorskip("dask.dataframe")
    from gpueval.integrations.dask import evaluate as on_dask

    frame = pd.DataFrame({"land": ["DE", "FR", "DE", None, "DE"], "age": [30, 30, 20, 20, 30], "y": 0, "p": range(5)})
    by, lazy, options = (
        frame[["land", "age"]],
        dask_frame.from_pandas(frame, 2),
        {"task": "regression", "metrics": "mae"},
    )
    reports = [
        evaluate(frame.y, frame.p, by=by, **options),
        evaluate(frame.y, frame.p, by=by.to_dict("list"), **options),
        evaluate(frame.y, frame.p, by=polars().from_pandas(by), **options),
        streamed("mae", frame.y, frame.p, task="regression", batch={"groups": by}).report(),
        streamed("mae", frame.y, frame.p, task="regression", batch={"groups": dict(by.items())}).report(),
        on_dask(lazy.y, lazy.p, by=lazy[["land", "age"]], **options),
        on_dask(lazy.y, lazy.p, by={"land": lazy.land, "age": lazy.age}, **options),
    ]
    expected = [(("DE", 20), 2), (("DE", 30), 2), (("FR", 30), 1), ((None, 20), 3)]
    for report in reports:
        assert [(name, group["mae"]) for name, group in report.groups.items()] == expected
        assert "(missing), 20" in str(report)
    with pytest.raises(ValueError, match="has 5 rows, but column 1 of by has 1"):
        evaluate(frame.y, frame.p, by={"land": frame.land, "age": [1]}, **options)


@pytest.mark.parametrize("name", ["f1", "jaccard", "specificity"])
@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_averages_leave_out_classes_with_no_mass(on, name, average):
    function, y, p = getattr(m, f"{name}_score"), np.array([0, 1, 0, 1, 2]), np.array([0, 1, 1, 1, 2])
    expected = function(y[:4], p[:4], average=average)
    assert function(on(y), on(p), average=average, sample_weight=on([1, 1, 1, 1, 0])) == approx(expected)
    masks = [on(np.eye(3, dtype=int)[x[:4]]) for x in (y, p)]
    assert function(*masks, average=average) == approx(expected)
    assert function(*masks, average=None, zero_division=0).shape == (3,)
    assert function(*masks, average="macro", labels=[0, 1, 2], zero_division=0) != function(*masks, average="macro")


def test_a_label_that_is_wholly_ignored_is_left_out(on):
    evaluator = streamed(
        ["f1_macro", "dice"],
        on([[1, -1], [0, -1]]),
        on([[1, 1], [0, 0]]),
        task="multilabel",
        num_classes=2,
        ignore_index=-1,
    )
    assert evaluator.compute() == {"f1_macro": 1, "dice": 1}


def test_a_third_class_of_no_weight_is_absent(on):
    assert m.f1_score(on([0, 1, 2]), on([0, 1, 2]), sample_weight=on([1, 1, 0])) == 1
    assert m.gini_score(["a", "b", "pad"], on([0.1, 0.9, 0.5]), pos_label="b", sample_weight=on([1, 1, 0])) == 1
    assert m.log_loss(on([0, 1, 2, -100]), on([*EYE, EYE[0]]), sample_weight=on([1, 1, 1, 0])) == approx(-math.log(0.8))


@pytest.mark.parametrize("scores", [EYE * 8 - 1, np.full((3, 3), 0.9)])
@pytest.mark.parametrize("name", ["roc_auc", "log_loss", "brier"])
def test_undeclared_multiclass_scores_must_be_probabilities(on, name, scores):
    with pytest.raises(ValueError, match=r"sum to 1.*from_logits=True or raw_scores=True"):
        evaluate(on([0, 1, 2]), on(scores), task="multiclass", metrics=name)
    with pytest.raises(ValueError, match="sum to 1"):
        streamed(name, on([0, 1, 2]), on(scores), task="multiclass", num_classes=3).compute()


def test_rounded_probabilities_are_probabilities(on):
    softmax = torch.randn(50, 30, generator=torch.Generator().manual_seed(0)).softmax(1)
    rounded = softmax.bfloat16().double().numpy()
    assert m.log_loss(on(np.arange(50) % 30), on(rounded)) == approx(m.log_loss(np.arange(50) % 30, softmax), rel=1e-2)


@pytest.mark.parametrize("function", [m.gini_score, m.gains_table, m.roc_curve, m.precision_recall_curve])
def test_another_spelling_of_the_positive_class_is_refused(function):
    with pytest.raises(ValueError, match="'yes '"):
        function(["yes", "no", "yes ", "no"], [0.9, 0.1, 0.8, 0.2], pos_label="yes")


def test_a_padded_positive_class_is_refused_among_many():
    with pytest.raises(ValueError, match="differ only in case or spaces"):
        m.roc_curve(["yes", "no", "yes ", "maybe"], [4, 1, 3, 2], pos_label="yes")
    assert m.roc_curve(["a", "A", "b", "c"], [4, 1, 3, 2], pos_label="a")[1].tolist() == [0, 1, 1]


def test_labels_that_differ_only_in_case_or_spaces():
    for y_pred in (["true", "false"], ["TRUE ", "FALSE "]):
        with pytest.raises(ValueError, match="case or spaces"):
            m.accuracy_score(["TRUE", "FALSE"], y_pred)
        with pytest.raises(ValueError, match="case or spaces"):
            evaluate(["TRUE", "FALSE"], y_pred, task="multiclass")
    assert m.accuracy_score(["a", "A"], ["a", "a"]) == 0.5
    assert m.accuracy_score(["a", "A"], ["A", "a"]) == 0
    assert m.gini_score(["a", "A"], [0.9, 0.1], pos_label="a") == 1


@pytest.mark.parametrize("weight", [None, [1, 1, 1, 0]])
def test_classes_are_named_in_the_type_of_the_true_labels(on, weight):
    def names(y_true, y_pred):
        options = {"output_dict": True, "zero_division": 0, "sample_weight": on(weight)}
        return list(m.classification_report(on(y_true), on(y_pred), **options))[:2]

    assert names([0, 1, 1, 1], [0.0, 1, 0, 2]) == ["0", "1"]
    assert names([0.0, 1, 1, 1], [0, 1, 0, 2]) == ["0.0", "1.0"]


@pytest.mark.parametrize("hold", [list, np.array, torch.tensor])
def test_options_are_copied(hold):
    costs = hold([[0, 1], [5, 0]])
    evaluator = streamed([gpueval.metric("misclassification_cost", cost_matrix=costs)], [1], [0], task="binary")
    costs[1][0] = 9
    assert evaluator.compute() == {"misclassification_cost": 5}


def test_integer_weights_must_fit_a_count(on):
    assert on.host(m.confusion_matrix(on([0, 1]), on([0, 1]), sample_weight=on([2**52, 2**52])))[0, 0] == 2**52
    for weight in ([2**53, 1], [2**62, 2**62]):
        with pytest.raises(ValueError, match=r"more than 2\*\*53"):
            m.confusion_matrix(on([0, 0]), on([0, 1]), sample_weight=on(weight))
        with pytest.raises(ValueError, match=r"more than 2\*\*53"):
            evaluate(on([0, 0]), on([0, 1]), task="binary", sample_weight=on(weight))


def test_one_hot_targets(on):
    hot = np.eye(3, dtype=int)
    assert (
        m.log_loss(on(hot), on(EYE))
        == evaluate(on(hot), on(EYE), task="multiclass")["log_loss"]
        == approx(-math.log(0.8))
    )
    assert gpueval.confidence_interval("brier", on(hot[::-1]), on(EYE)).estimate == m.brier_score_loss(hot[::-1], EYE)
    with pytest.raises(ValueError, match="a single 1 in each row"):
        m.log_loss(on(1 - hot), on(EYE))
    with pytest.raises(ValueError, match=r"one-hot labels, pass y_true.argmax\(-1\)"):
        streamed("accuracy", on(hot), on(EYE), task="multiclass", num_classes=3)
    with pytest.raises(ValueError, match="Labels come first"):
        streamed("accuracy", on(EYE), on([0, 1, 2]), task="multiclass", num_classes=3)


@pytest.mark.parametrize(
    "hold",
    [
        lambda x: pa.table({f"c{j}": column for j, column in enumerate(x.T)}),
        lambda x: pd.Series(list(x)),
        lambda x: pd.Series(x.tolist()),
        lambda x: pd.DataFrame({"scores": x.tolist()}),
        lambda x: pa.array(x.tolist()),
        lambda x: polars().Series(x.tolist()),
        lambda x: polars().Series(x),
        lambda x: list(torch.tensor(x, requires_grad=True)),
        lambda x: [list(row) for row in torch.tensor(x, requires_grad=True)],
    ],
)
def test_scores_in_tables_and_columns_of_lists(hold):
    found = [
        m.log_loss([0, 1, 2], hold(EYE)),
        evaluate([0, 1, 2], hold(EYE), task="multiclass")["log_loss"],
        streamed("log_loss", [0, 1, 2], hold(EYE), task="multiclass", num_classes=3).compute()["log_loss"],
    ]
    assert found == approx([-math.log(0.8)] * 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: m.accuracy_score(polars().Series([0, 1], dtype=polars().Int128), [0, 1]), "128-bit"),
        (lambda: m.r2_score(polars().Series([0, 1], dtype=polars().Int128).to_frame(), [0, 1]), "128-bit"),
        (lambda: Evaluator("accuracy", task="multiclass", num_classes=10**15), "num_classes must be at most"),
        (lambda: Evaluator("roc_auc", task="binary", capacity=10**16), "capacity must be at most"),
    ],
)
def test_what_cannot_be_held_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("route", ["window", "merge", "state"])
def test_the_order_of_a_streams_columns_of_groups_outlasts_its_batches(route):
    first, second = (Evaluator("accuracy", task="binary", window=2 if route == "window" else None) for _ in range(2))
    first.update([1], [1], groups={"a": [1], "b": [2]})
    if route != "merge":
        second.load_state_dict(first.state_dict())
    second.update([1], [0], groups={"b": [2], "a": [1]})
    whole = first.merge(second) if route == "merge" else second
    assert {key: group["accuracy"] for key, group in whole.report().groups.items()} == {(1, 2): 0.5}
