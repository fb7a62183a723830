"""Each chart, from its reduced data onto an Axes. `named` holds that data for each model or class."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpueval.metrics.calibration import error_of_bins
from gpueval.metrics.curves import cost_at
from gpueval.plot.canvas import GUIDE, LITERAL, entry, finish, guide
from gpueval.plot.formatting import mass, plain
from gpueval.plot.thinning import Curve, Residuals

Curves = Mapping[Any, tuple[Curve, float | None]]  # each with its metric's exact value, if that is known
_UNIT = (-0.015, 1.015)
_MOST_ANNOTATED, _MOST_TICKS = 12, 25
_UNEVEN_SCALES = 5  # a model whose scores take up less than a fifth of the axis is on another scale


def _stated(metric: str, value: float | None) -> str:
    return "" if value is None else f"{metric} undefined" if math.isnan(value) else f"{metric} {value:.3f}"


def _share(part: np.ndarray, total: float) -> np.ndarray:
    return part / (total or np.nan)


def _base_rate(named: Curves) -> float | None:
    """The share of positives, if the curves have the same."""
    rates = [curve.positives / (curve.positives + curve.negatives) for curve, _ in named.values()]
    return rates[0] if np.allclose(rates, rates[0], atol=0) else None


def roc(ax: Any, named: Curves, title: str = "ROC curve") -> Any:
    for name, (curve, auc) in named.items():
        rates = _share(curve.fp, curve.negatives), _share(curve.tp, curve.positives)
        ax.plot(*rates, label=entry(name, _stated("AUC", auc)))
    guide(ax, [0, 1], [0, 1], "chance")
    ax.set(xlim=_UNIT, ylim=_UNIT)
    return finish(ax, title, "False positive rate", "True positive rate", legend=True)


def precision_recall(ax: Any, named: Curves, title: str = "Precision and recall") -> Any:
    for name, (curve, area) in named.items():
        precision = curve.tp[1:] / (curve.tp + curve.fp)[1:]
        # In steps, as average precision sums it: a straight line across a tie would overstate it.
        points = _share(curve.tp, curve.positives), np.append(precision[0], precision)
        ax.plot(*points, drawstyle="steps-pre", label=entry(name, _stated("AP", area)))
    if (rate := _base_rate(named)) is not None:
        guide(ax, [0, 1], [rate, rate], f"chance ({rate:.3g})")
    # With a rare event, a scale that reaches 1 would flatten all but the first few rows.
    top = max(np.max(line.get_ydata(), where=np.greater(line.get_xdata(), 0.01), initial=0) for line in ax.lines)
    ax.set(xlim=_UNIT, ylim=np.multiply(_UNIT, 2 * top if 0 < top < 0.25 else 1))
    return finish(ax, title, "Recall", "Precision", legend=True)


def _gained(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    return (curve.tp + curve.fp) / (curve.positives + curve.negatives), _share(curve.tp, curve.positives)


def gain(ax: Any, named: Curves) -> Any:
    for name, (curve, _) in named.items():
        ax.plot(*_gained(curve), label=entry(name))
    if (rate := _base_rate(named)) and all(line.get_label() != "perfect" for line in ax.lines):
        ax.plot([0, rate, 1], [0, 1, 1], label="perfect", **GUIDE | {"linestyle": ":"})
    guide(ax, [0, 1], [0, 1], "chance")
    ax.set(xlim=_UNIT, ylim=_UNIT)
    return finish(ax, "Cumulative gain", "Share of rows selected", "Share of positives found", legend=True)


def lift(ax: Any, named: Curves) -> Any:
    for name, (curve, _) in named.items():
        selected, found = _gained(curve)
        # Across a tie the gain is straight, but the lift is not. The lift of the first few rows is only noise.
        share = np.union1d(selected[selected > 0.001], np.linspace(0.001, 1, 400))
        ax.plot(share, np.interp(share, selected, found) / share, label=entry(name))
    guide(ax, [0, 1], [1, 1], "chance")
    ax.autoscale(axis="y")
    ax.set(xlim=_UNIT, ylim=(0, None))
    return finish(ax, "Cumulative lift", "Share of rows selected", "Lift", legend=True)


def _share_a_scale(curves: list[Curve]) -> bool:
    """Would each model's scores get a fair part of one axis of thresholds?"""
    ends = np.array([[x.min(), x.max()] for curve in curves if len(x := curve.score[np.isfinite(curve.score)])])
    if len(ends) < 2 or (ends.min() >= 0 and ends.max() <= 1):
        return True
    return bool(np.ptp(ends, axis=1).min() * _UNEVEN_SCALES >= np.ptp(ends))


def _threshold_axis(named: Mapping[Any, tuple[Curve, Any]]) -> tuple[str, Callable[[Curve], np.ndarray]]:
    """The name of the axis, and each point's place on it. Different scales meet only in the share of rows selected."""
    if _share_a_scale([curve for curve, _ in named.values()]):
        return "Threshold", lambda curve: curve.score
    return "Share of rows selected", lambda curve: _gained(curve)[0]


def ks(ax: Any, named: Curves) -> Any:
    across, places = _threshold_axis(named)
    for name, (curve, statistic) in named.items():
        x, tpr, fpr = places(curve), _share(curve.tp, curve.positives), _share(curve.fp, curve.negatives)
        (line,) = ax.plot(x, tpr, label=entry(name, _stated("KS", statistic)))
        ax.plot(x, fpr, color=line.get_color(), linestyle="--")
        if curve.positives and curve.negatives:
            at = 2 * np.abs(tpr - fpr)[1::2].argmax() + 1
            ax.plot(x[[at, at]], [fpr[at], tpr[at]], color=line.get_color(), linestyle=":", marker="o", ms=3)
    ax.set_ylim(_UNIT)
    return finish(
        ax, "KS: positives (solid), negatives (dashed)", across, "Share at or above the threshold", legend=True
    )


def cost(ax: Any, named: Mapping[Any, tuple[Curve, tuple[float, float]]], costs: np.ndarray) -> Any:
    across, places = _threshold_axis(named)
    for name, (curve, (threshold, least)) in named.items():
        where = f"at {threshold:.4g}" if threshold < math.inf else "with no positive"
        x, total = places(curve), cost_at(costs, curve.tp, curve.fp, curve.positives, curve.negatives)
        (line,) = ax.plot(x, total, label=entry(name, f"least {mass(least)} {where}"))
        at = min(threshold, curve.score[0]) if across == "Threshold" else x[total.argmin()]
        ax.plot([at], [least], "o", color=line.get_color())
    return finish(ax, "Cost", across, "Total cost", legend=True)


def calibration(ax: Any, named: Mapping[Any, np.ndarray], of_top_class: bool = False) -> Any:
    """Each bin's dot has an area that grows with its mass, and the line is faint, because light bins are noisy."""
    top = 0.0
    for name, bins in named.items():
        weight, positives, predicted = bins
        x, y = (total[weight > 0] / weight[weight > 0] for total in (predicted, positives))
        (line,) = ax.plot(x, y, linewidth=1, alpha=0.45, label=entry(name, f"ECE {error_of_bins(bins):.3g}"))
        ax.scatter(x, y, 8 + 240 * weight[weight > 0] / weight.sum(), color=line.get_color(), clip_on=False, zorder=3)
        top = max(top, *(np.max(line.get_xydata()) for line in ax.lines if line.get_label() != "calibrated"))
    guide(ax, [0, 1], [0, 1], "calibrated")
    limits = np.multiply(_UNIT, 1.1 * top if 0 < top < 0.5 else 1)  # closer in, for a rare event
    ax.set(xlim=limits, ylim=limits)
    if of_top_class:
        return finish(ax, "Calibration of the top class", "Mean probability", "Share that is right", legend=True)
    return finish(ax, "Calibration", "Mean predicted probability", "Observed rate", legend=True)


def _titled(title: str, name: Any) -> str:
    return (
        title if name is None else f"{title}:\n{plain(name, 28)}" if len(str(name)) > 12 else f"{title}: {plain(name)}"
    )


def confusion_matrix(
    ax: Any, name: Any, matrix: np.ndarray, classes: Sequence[Any], normalize: str | None = None
) -> Any:
    """Plain masses are shaded by their share of the true class, or else a large class would hide the rest."""
    from matplotlib.ticker import PercentFormatter

    axis, of = {"pred": (0, "the predicted class"), "all": (None, "all rows")}.get(
        normalize or "", (1, "the true class")
    )
    totals, k = matrix.sum(axis=axis, keepdims=True), len(classes)
    share = matrix / np.where(totals > 0, totals, np.nan)
    image = ax.imshow(share, cmap="Blues", vmin=0, vmax=np.nanmax(share) if normalize == "all" else 1)
    ax.figure.colorbar(image, ax=ax, label=f"Share of {of}", format=PercentFormatter(1), shrink=0.8)
    ticks = range(0, k, -(-k // _MOST_TICKS))
    names = [plain(classes[j], 18) for j in ticks]
    style = LITERAL | {"fontsize": "medium" if k <= _MOST_ANNOTATED else "xx-small"}
    slanted = {"rotation": 45 if k <= _MOST_ANNOTATED else 90, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, names, **style | (slanted if max(map(len, names)) * len(names) > 28 else {}))
    ax.set_yticks(ticks, names, **style)
    if k <= _MOST_ANNOTATED:
        shown = {cell: mass(x) if normalize is None else f"{share[cell]:.1%}" for cell, x in np.ndenumerate(matrix)}
        size = np.clip(270 / k / max(map(len, shown.values())), 4, 10)
        for (i, j), words in shown.items():
            colour = "white" if share[i, j] > 0.55 * image.get_clim()[1] else "black"
            ax.text(j, i, words.replace("nan%", ""), ha="center", va="center", color=colour, fontsize=size)
    return finish(ax, _titled("Confusion matrix", name), "Predicted", "True")


def residuals(ax: Any, name: Any, grid: Residuals, beside: Sequence[Residuals]) -> Any:
    """The axes and the colours cover all the grids `beside`, so that models can be compared by eye."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap, LogNorm
    from matplotlib.ticker import LogLocator, NullFormatter

    least, most = min(x.mass[x.mass > 0].min() for x in beside), max(x.mass.max() for x in beside)
    image = ax.imshow(
        np.ma.masked_equal(grid.mass.T, 0),
        cmap=ListedColormap(colormaps["Blues"](np.linspace(0.35, 1, 64))),  # so that a lone row shows
        norm=LogNorm(least, max(most, 10 * least)),
        extent=(*grid.predicted, *grid.residual),
        origin="lower",
        aspect="auto",
        interpolation="none",
    )
    bar = ax.figure.colorbar(image, ax=ax, label="Rows", ticks=LogLocator(), format=lambda x, _: mass(x), shrink=0.8)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    ax.axhline(0, **GUIDE)
    ax.plot(*grid.trend, color="C1", marker=".", label="mean residual")
    ax.update_datalim([corner for x in beside for corner in zip(x.predicted, x.residual, strict=True)])
    ax.use_sticky_edges = False
    ax.margins(0.02)
    ax.autoscale()
    y = "True minus predicted" + " (outliers at the edge)" * grid.clipped
    return finish(ax, _titled("Residuals", name), "Predicted", y, legend=True)


def errors(ax: Any, named: Curves, reach: float) -> Any:
    """The distribution of the absolute errors, up to `reach`."""
    for name, (curve, _) in named.items():
        ax.plot(curve.score, 1 - curve.tp / curve.positives, label=entry(name))
    ax.set(xlim=np.multiply(_UNIT, reach or 1), ylim=_UNIT)
    return finish(ax, "Absolute errors", "Error", "Share of rows with at most this error", legend=True)


def by_group(ax: Any, named: Mapping[Any, np.ndarray], groups: list[str], metric: str, title: str) -> Any:
    """Each model has rows of values, lower ends and upper ends."""
    for place, (name, (value, low, high)) in enumerate(named.items()):
        y = np.arange(len(groups)) + (place - (len(named) - 1) / 2) * 0.5 / len(named)
        (line,) = ax.plot(value, y, "o", markersize=5 if len(groups) <= 10 else 3, label=entry(name))
        ax.hlines(y, low, high, color=line.get_color(), linewidth=1.2)
    ax.set_yticks(range(len(groups)), [plain(name, 20) for name in groups], fontsize="small", **LITERAL)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    return finish(ax, title, plain(metric, 40), "", legend=True)


def class_spread(ax: Any, named: Mapping[Any, np.ndarray]) -> Any:
    """Each model's F1 for every class that occurs, from the worst."""
    for name, f1 in named.items():
        f1 = np.sort(f1[~np.isnan(f1)])
        shown = np.unique(np.linspace(0, len(f1) - 1, 500).astype(int))
        ax.plot(shown + 1, f1[shown], label=entry(name, f"median {np.median(f1):.3f}"))
    ax.set_ylim(_UNIT)
    return finish(ax, "F1 of every class", "Classes, from the worst", "F1", legend=True)


def bars(ax: Any, name: Any, title: str, labels: list[str], values: np.ndarray, unit: str) -> Any:
    ax.barh(range(len(labels)), values)
    ax.set_yticks(range(len(labels)), labels, fontsize="small", **LITERAL)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return finish(ax, _titled(title, name), unit, "")
