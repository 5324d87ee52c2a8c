"""The look that all plots share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

DATA = "#7d8793"
MODEL = "#0b66b2"
ACCENT = "#d1600d"
LONGEST_NAME = 40


def start(ax: Axes | None, title: str, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        ax = new_figure().add_subplot()
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def new_figure(**options: Any) -> Any:
    from matplotlib import pyplot  # Importing it picks a backend, which the command line avoids.

    return pyplot.figure(layout="constrained", **options)


def label(name: object) -> str:
    """Spell a user's name so that Matplotlib does not read it as mathematics."""
    text = " ".join(str(name).split())
    text = text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…"
    return text.replace("$", r"\$")


def scatter(ax: Axes, x: Any, y: Any, name: str | None = None) -> None:
    is_crowded = len(x) > 300
    size, alpha = (8, 0.4) if is_crowded else (18, 0.7)
    ax.scatter(x, y, s=size, alpha=alpha, color=DATA, linewidths=0, label=name)


def finish(ax: Axes) -> Axes:
    """Shorten any dates, and put the legend below the axes, where it hides no data."""
    if isinstance(locator := ax.xaxis.get_major_locator(), AutoDateLocator):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4,
        ncols=3,
        frameon=False,
        fontsize="small",
    )
    return ax


def band(ax: Axes, x: Any, lower: Any, upper: Any, coverage: float) -> None:
    name = f"{100 * coverage:g}% interval"
    ax.fill_between(x, lower, upper, color=MODEL, alpha=0.15, linewidth=0, label=name)


def mark(ax: Axes, places: Any, name: str) -> None:
    for index, place in enumerate(places):
        ax.axvline(place, color=ACCENT, ls="--", linewidth=1, label=None if index else name)
