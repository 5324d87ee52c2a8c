"""Drawing error against time per row."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.models import REGRESSORS
from streamrbf.numerics.state import Array

OURS, THEIRS = "#0b66b2", "#66707c"
HIGHEST_ERROR = 4.0  # one model that diverges would flatten all the others
# Where a label may go: its offset in points, and its alignment.
PLACES = [
    ((8, 0), "left", "center"),
    ((-8, 0), "right", "center"),
    ((0, 8), "center", "bottom"),
    ((0, -8), "center", "top"),
]


def draw(path: Path, models: list[str], times: Array, errors: Array, n_streams: int) -> None:
    figure = Figure(figsize=(7.5, 4.4), dpi=160, layout="constrained")
    ax = figure.add_subplot(xscale="log", yscale="log")
    ax.set_title(f"Error and cost on {n_streams} streams", loc="left", fontweight="bold")
    ax.set_title("lower left is better", loc="right", color=THEIRS, fontsize="medium")
    ax.set_xlabel("CPU time to predict and learn a row (µs)")
    ax.set_ylabel("error, relative to the best peer on each stream")
    ax.spines[["top", "right"]].set_visible(False)
    ax.xaxis.set(major_formatter="{x:,g}", minor_formatter=NullFormatter())
    ax.yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 1.25, 1.5, 2, 3, 4, 5, 6, 7, 8, 9)))
    ax.grid(color="#eceef1")
    ax.set_axisbelow(True)
    ax.axhline(1, color=THEIRS, linewidth=0.8, linestyle="--", label="best peer on each stream")

    heights, n_ours = errors.clip(max=HIGHEST_ERROR), len(REGRESSORS)
    ax.scatter(times[n_ours:], heights[n_ours:], s=40, color=THEIRS, label="River peers")
    ax.scatter(times[:n_ours], heights[:n_ours], s=70, color=OURS, label="streamrbf", zorder=3)
    ax.margins(0.16, 0.1)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, reverse=True)
    figure.draw_without_rendering()

    taken: list[Any] = []
    points = list(zip(times, heights, strict=True))
    for name, point, error in zip(models, points, errors, strict=True):
        text = name if error <= HIGHEST_ERROR else f"{name} (↑ {error:.2g})"
        style = {"color": OURS, "weight": "bold"} if name in REGRESSORS else {"color": THEIRS}
        taken.append(_label(ax, text, point, style, taken, ax.transData.transform(points)))
    figure.savefig(path)


def _label(
    ax: Any, text: str, point: Any, style: dict[str, str], taken: list[Any], dots: Array
) -> Any:
    """Write a label in the first place that is free, or else the last. Returns its box."""
    label = ax.annotate(text, point, (0, 0), textcoords="offset points", **style)
    for offset, horizontal, vertical in PLACES:
        label.set(position=offset, ha=horizontal, va=vertical)
        box = label.get_window_extent()
        if not box.count_overlaps(taken) and not box.padded(10).count_contains(dots):
            break
    return box
