"""Draw the ratios in a results file: `python -m bench.chart results.json chart.svg`."""

import json
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def draw(results: list[dict], path: str) -> None:
    rows = [row for row in results if row["ratio"] and row["goal"] and row["goal"] > 2][::-1]
    figure = Figure(figsize=(9, 0.9 + 0.26 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names, ratios = [row["case"] for row in rows], [row["ratio"] for row in rows]
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color="#9cc3e4")
    axes.bar_label(bars, [f"{ratio:.3g}x" for ratio in ratios], padding=3, fontsize=8)
    axes.scatter([row["goal"] for row in rows], names, marker="|", color="black", label="goal", zorder=3)
    axes.set(xscale="log", xlim=(1, 1.6 * max(ratios)), xlabel="Times as fast as the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center right", frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])
