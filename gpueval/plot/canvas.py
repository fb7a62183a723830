"""matplotlib, imported late, and text that it must not interpret."""

import re
from collections.abc import Sequence
from typing import Any

from gpueval.plot.formatting import plain

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "zorder": 1}
_UNLABELLED = re.compile(r"_child\d+|_nolegend_")
_LEGEND_LETTERS = 54  # that fit across a chart


def require_matplotlib() -> Any:
    try:
        import matplotlib
    except ImportError as error:
        raise ImportError("Charts need matplotlib. Install the plot extra: pip install 'gpueval[plot]'") from error
    return matplotlib


def axes_for(ax: Any, count: int = 1) -> list[Any]:
    """The caller's axes, or those of a new figure."""
    require_matplotlib()
    if ax is None:
        from matplotlib import pyplot

        return list(pyplot.subplots(1, count, figsize=(5.2 * count, 4.9), squeeze=False, layout="constrained")[1][0])
    given = list(ax.flat if hasattr(ax, "flat") else ax) if hasattr(ax, "__len__") else [ax]
    if len(given) != count or not all(hasattr(one, "plot") for one in given):
        raise ValueError(f"ax must be {'one matplotlib Axes' if count == 1 else f'{count} Axes, one a model'}.")
    return given


def entry(name: Any, detail: str = "") -> str:
    """A legend's words for a model or a class. A lone model has no name."""
    return detail if name is None else f"{plain(name, 28)} ({detail})" if detail else plain(name, 28)


def guide(ax: Any, x: Sequence[float], y: Sequence[float], label: str) -> None:
    """A line to compare with, once however many plots share the axes."""
    if all(line.get_label() != label for line in ax.lines):
        ax.plot(x, y, label=label, **GUIDE)


def finish(ax: Any, title: str, x: str, y: str, legend: bool = False) -> Any:
    ax.set_title(title, **LITERAL)
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    lines = [line for line in ax.lines if line.get_label() and not _UNLABELLED.fullmatch(line.get_label())]
    if legend:
        ax.grid(alpha=0.25)
    if legend and lines:
        # The words go in afterwards: a legend would skip "_hidden", and read "$a_b$" as a formula.
        box = ax.legend(lines, ["-"] * len(lines), fontsize="small", **_legend_place(ax, lines))
        for handle in box.legend_handles:
            handle.set_alpha(1)
        for text, line in zip(box.get_texts(), lines, strict=True):
            text.set(text=line.get_label(), **LITERAL)
    return ax


def _legend_place(ax: Any, lines: list[Any]) -> dict[str, Any]:
    """Below the axes, where it covers nothing; unless the caller's figure would make no room for it there."""
    from matplotlib.transforms import offset_copy

    if ax.figure.get_layout_engine() is None:
        return {"loc": "best"}
    below = offset_copy(ax.transAxes, ax.figure, y=-32, units="points")
    columns = max(min(_LEGEND_LETTERS // (max(len(line.get_label()) for line in lines) + 6), 3), 1)
    return {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "bbox_transform": below,
        "ncols": columns,
        "frameon": False,
    }
