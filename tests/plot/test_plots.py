"""Each plot draws the values of the metric's own curve, from little data, and leaves names as they are."""

import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from gpueval import metrics, plot
from gpueval.backends import HOST, Rows
from gpueval.backends.cuda.backend import CudaBackend
from gpueval.backends.portable.backend import Backend
from gpueval.plot.thinning import thinned
from tests.metrics.examples import data

Y, SCORE, LABELS, WEIGHT, _ = data("binary", n=200)
COSTS = [[0, 1], [4, 0]]


@pytest.fixture
def ax():
    return Figure().subplots()


def points(*columns):
    return {tuple(point) for point in np.round(np.column_stack(columns), 10).tolist()}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_pass_through_the_metrics_own_points(on):
    def drawn(function, **options):
        ax = function(on(Y), on(SCORE), ax=Figure().subplots(), sample_weight=on(WEIGHT), **options)
        return points(*ax.lines[0].get_data())

    arguments = {"y_true": Y, "y_score": SCORE, "sample_weight": WEIGHT}
    assert drawn(plot.roc) == points(*metrics.roc_curve(**arguments, drop_intermediate=False)[:2])
    assert drawn(plot.gain) == points(*metrics.gain_curve(**arguments)[:2])
    assert drawn(plot.lift) >= points(*metrics.lift_curve(**arguments)[:2])
    assert drawn(plot.precision_recall) >= points(*(x[:-1] for x in metrics.precision_recall_curve(**arguments)[1::-1]))
    assert drawn(plot.ks) >= points(*(x[1:] for x in metrics.ks_curve(**arguments)[::-2]))
    assert drawn(plot.cost, cost_matrix=COSTS) >= points(
        *(x[1:] for x in metrics.cost_curve(**arguments, cost_matrix=COSTS)[::-1])
    )
    assert drawn(plot.calibration, n_bins=4) == points(*metrics.calibration_curve(**arguments, n_bins=4)[::-1])


def test_the_roc_has_false_positives_across_and_one_chance_line(ax):
    plot.roc([0, 0, 1, 1], {"a": [0.1, 0.6, 0.4, 0.9]}, ax=ax)
    assert plot.roc([0, 0, 1, 1], {"b": [1, 2, 3, 4]}, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("False positive rate", "True positive rate")
    assert legend(ax) == ["a (AUC 0.750)", "chance", "b (AUC 1.000)"]
    assert ax.lines[1].get_xydata().tolist() == [[0, 0], [1, 1]]


def test_a_score_for_each_class_gives_a_curve_for_each(ax):
    y_true, scores = data("multiclass")[:2]
    areas = metrics.average_precision_score(y_true, scores, average=None)
    plot.precision_recall(np.array(list("wxyz"))[y_true], scores, ax=ax)
    assert legend(ax) == [f"{name} (AP {area:.3f})" for name, area in zip("wxyz", areas, strict=True)]


def test_the_least_cost_is_marked(ax):
    costs = {("bad", "ok"): 4, ("ok", "bad"): 1}
    plot.cost(np.where(Y, "bad", "ok"), SCORE, pos_label="bad", cost_matrix=costs, ax=ax)
    assert tuple(ax.lines[1].get_xydata()[0]) == metrics.best_threshold(Y, SCORE, metric="cost", cost_matrix=COSTS)


@pytest.mark.parametrize(("rate", "levels"), [(0.3, 2**40), (0.002, 2**40), (0.3, 3000)])
@pytest.mark.parametrize("weighted", [False, True])
def test_thinning_cannot_be_seen(rate, levels, weighted):
    random, n = np.random.default_rng(0), 300_000
    y_true = random.random(n) < rate
    score = np.floor(levels / (1 + np.exp(-random.normal(2 * y_true))))
    ordered = HOST.rank(Rows(y_true, score, random.exponential(size=n) if weighted else None))
    curve, full = thinned(ordered), ordered.table()
    assert len(curve.score) < 4000
    selected, kept = (full.tp + full.fp)[1:], curve.tp + curve.fp
    tp = np.interp(selected, kept, curve.tp)
    assert np.abs(tp - full.tp[1:]).max() <= 0.002 * min(full.positives, full.negatives)
    assert np.abs((tp - full.tp[1:]) / selected).max() <= 0.005
    assert (curve.tp[-1], curve.fp[-1]) == pytest.approx((full.positives, full.negatives))


def test_a_plot_moves_kilobytes_off_the_device(on, ax, monkeypatch):
    backend, moved = on.backend, []
    if backend.place == HOST.place:
        pytest.skip("the scores are on the host already")
    for kind in (Backend, CudaBackend):
        monkeypatch.setattr(kind, "block_rows", 1 << 22)
    to_host = type(backend).to_host
    monkeypatch.setattr(type(backend), "to_host", lambda self, x: moved.append(to_host(self, x)) or moved[-1])
    plot.roc(on(np.arange(60_000) % 2), on(np.random.default_rng(0).random(60_000)), ax=ax)
    assert sum(x.nbytes for x in moved) < 100_000


def test_the_confusion_matrix_has_the_truth_down_the_side(on):
    y_true, predicted = on([0, 0, 0, 1]), {"a": on([0, 1, 1, 1]), "b": on([0.1, 0.1, 0.6, 0.2])}
    first, second = plot.confusion_matrix(y_true, predicted, ax=Figure().subplots(1, 2))
    assert {text.get_position(): text.get_text() for text in first.texts} == {
        (0, 0): "1",
        (1, 0): "2",
        (0, 1): "0",
        (1, 1): "1",
    }
    assert (second.get_title(), second.get_ylabel()) == ("Confusion matrix: b", "True")
    ax = plot.confusion_matrix(y_true, predicted["b"], normalize="pred", ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["66.7%", "100.0%", "33.3%", "0.0%"]


def test_residuals_are_true_minus_predicted_and_survive_an_outlier(on, ax):
    y_pred = np.linspace(0, 10, 600)
    y_true = y_pred + np.where(y_pred > 5, 2, -1)
    y_true[300] = 1000
    plot.residuals(on(y_true), on(y_pred), ax=ax)
    x, mean = ax.lines[1].get_data()
    assert (mean[x < 4], mean[x > 6]) == (pytest.approx(-1), pytest.approx(2))
    assert ax.images[0].get_array().sum() == 600
    assert ax.get_ylim()[1] < 50
    assert "outliers" in ax.get_ylabel()


@pytest.mark.parametrize("name", plot.__all__)
def test_names_stay_text(name):
    names, options = ["_hidden", "$\\bad{$ <b>"], {"cost_matrix": COSTS} if name == "cost" else {}
    axes = np.ravel(getattr(plot, name)(Y, dict.fromkeys(names, SCORE), **options))
    axes[0].figure.draw_without_rendering()  # which fails if it takes the second name for a formula
    shown = [ax.get_title().partition(": ")[2] for ax in axes] if len(axes) > 1 else legend(axes[0])
    assert [words.partition(" (")[0] for words in shown[:2]] == names
    pyplot.close(axes[0].figure)


def test_bad_input_opens_no_figure(monkeypatch):
    figures = pyplot.get_fignums()
    with pytest.raises(ValueError, match="Pass pos_label"):
        plot.roc(["bad", "good"], [0.9, 0.1])
    with pytest.raises(ValueError, match="ax must be 2 Axes"):
        plot.residuals(Y, {"a": SCORE, "b": SCORE}, ax=Figure().subplots())
    assert pyplot.get_fignums() == figures
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"gpueval\[plot\]"):
        plot.roc(Y, SCORE)


def test_a_legend_covers_no_curve():
    ax = plot.roc([0, 1, 0, 1], {"a long name " * 4: [1, 2, 3, 4], "another": [1, 3, 2, 4]})
    ax.figure.canvas.draw()
    legend = ax.get_legend().get_window_extent()
    assert 0 <= legend.y0 < legend.y1 <= ax.xaxis.label.get_window_extent().y0


@pytest.mark.parametrize(("factor", "across"), [(1, "Threshold"), (900, "Share of rows selected")])
def test_models_on_different_scales_share_no_axis_of_thresholds(factor, across):
    y_true, scores = [0, 1, 0, 1], np.array([0.1, 0.4, 0.6, 0.9])
    models = {"one": scores, "other": scores[::-1] * factor}
    assert plot.ks(y_true, models).get_xlabel() == across
    assert plot.cost(y_true, models, cost_matrix=[[0, 1], [5, 0]]).get_xlabel() == across


def test_residual_panels_share_their_axes():
    y_true = np.arange(20.0)
    near, far = plot.residuals(y_true, {"near": y_true + 0.1 * (y_true % 2), "far": 3 * y_true})
    assert (near.get_xlim(), near.get_ylim()) == (far.get_xlim(), far.get_ylim())
    assert near.get_ylim()[0] < -38
