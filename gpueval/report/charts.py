"""A report's charts, as SVG."""

import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpueval.plot import drawing
from gpueval.plot.canvas import require_matplotlib
from gpueval.plot.formatting import plain
from gpueval.report.contents import Contents
from gpueval.report.findings import MOST_SHOWN, Findings, worst_classes
from gpueval.report.tables import shown_groups

# Text stays text, so that the browser's fonts draw every script. The salt makes a page repeat byte for byte.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gpueval", "font.size": 10, "axes.titlesize": 11}
_STYLE |= {"axes.spines.top": False, "axes.spines.right": False}
_MOST_BARS = 15


def _with_interval(findings: Findings, key: str) -> tuple[float, ...]:
    return findings.intervals[key][:3] if key in findings.intervals else (findings.values[key], np.nan, np.nan)


def _drawings(contents: Contents) -> Iterator[Callable[[Any], Any]]:
    models, details = contents.models.items(), contents.first.details

    def curves(detail: str, metric: str = "") -> drawing.Curves:
        key = contents.aliases.get(f"metric({metric!r})", "")
        return {name: (one.details[detail], one.values.get(key)) for name, one in models}

    if "curve" in details:
        yield partial(drawing.roc, named=curves("curve", "roc_auc"))
        yield partial(drawing.precision_recall, named=curves("curve", "average_precision"))
    if "calibration" in details:
        bins = {name: one.details["calibration"] for name, one in models}
        yield partial(drawing.calibration, named=bins, of_top_class=contents.task.kind == "multiclass")
    if (groups := shown_groups(contents)) and (keys := groups[0][1].scalars):
        named = {name: np.array([_with_interval(x.models[name], keys[0]) for _, x in groups]).T for name, _ in models}
        title = "By group" if len(groups) == len(contents.grouping.names) else f"The {len(groups)} largest groups"  # type: ignore[union-attr]
        if not all(np.isnan(values).all() for values in named.values()):
            yield partial(drawing.by_group, title=title, named=named, groups=[x for x, _ in groups], metric=keys[0])
    if "curve" in details:
        yield partial(drawing.gain, named=curves("curve"))
        yield partial(drawing.lift, named=curves("curve"))
        yield partial(drawing.ks, named=curves("curve", "ks"))
    if "errors" in details:
        reach = max(one.details["errors"][0.99] for _, one in models)
        yield partial(drawing.errors, named=curves("error_curve"), reach=reach)
    if many := "classes" in details and len(contents.classes) > MOST_SHOWN:
        yield partial(drawing.class_spread, named={name: one.details["classes"]["f1"] for name, one in models})
    for name, one in models:
        if many:
            yield from _of_many_classes(name, one.details, contents.class_names)
        if "class_curves" in details:
            title = "ROC, one against the rest" + ("" if name is None else f":\n{plain(name, 28)}")
            yield partial(
                drawing.roc,
                named=dict(zip(contents.class_names, one.details["class_curves"], strict=True)),
                title=title,
            )
        if "matrix" in details:
            yield partial(drawing.confusion_matrix, name=name, matrix=one.details["matrix"], classes=contents.classes)
        if "residuals" in details:
            yield partial(
                drawing.residuals,
                name=name,
                grid=one.details["residuals"],
                beside=[x.details["residuals"] for _, x in models],
            )


def _of_many_classes(name: Any, details: dict[str, Any], classes: list[Any]) -> Iterator[Callable[[Any], Any]]:
    f1 = details["classes"]["f1"]
    if len(worst := worst_classes(f1, details["classes"]["support"])[:_MOST_BARS]):
        labels = [plain(classes[j], 22) for j in worst]
        yield partial(drawing.bars, name=name, title="Worst classes", labels=labels, values=f1[worst], unit="F1")
    if (found := details.get("confusions")) and len(mass := found["mass"][:_MOST_BARS]):
        pairs = zip(found["true"][:_MOST_BARS], found["predicted"], strict=False)
        labels = [f"{plain(classes[i], 13)} as {plain(classes[j], 13)}" for i, j in pairs]
        yield partial(drawing.bars, name=name, title="Confusions", labels=labels, values=mass, unit="Rows")


def charts(contents: Contents) -> list[tuple[str, bytes]]:
    """Each chart's title and picture. No window opens, and the caller's figures and style are left alone."""
    require_matplotlib()
    from matplotlib import style
    from matplotlib.figure import Figure

    found = []
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        for draw in _drawings(contents):
            figure, picture = Figure((4.4, 3.6), layout="constrained"), io.BytesIO()
            ax = draw(figure.subplots())
            if legend := ax.get_legend():  # it hangs below the axes, which keep their size
                figure.set_figheight(3.6 + legend.get_window_extent().height / figure.dpi)
            figure.savefig(picture, format="svg", metadata={"Date": None})
            found.append((ax.get_title().replace("\n", " "), picture.getvalue()))
    return found
