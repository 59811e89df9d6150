"""Drawing conventions that the Displays share. Colors come from the active style."""

from typing import Any

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats

LITERAL_TEXT = {"parse_math": False, "usetex": False}
"""Text properties under which a column name is never interpreted as math."""


def import_pyplot() -> Any:
    """Import matplotlib, or explain how to install it."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with `pip install matplotlib`."
        ) from error
    return pyplot


def get_foreground_color() -> Any:
    """Return a neutral color that contrasts with the style's background."""
    return import_pyplot().rcParams["text.color"]


def get_axes(ax: Any, width: float = 6.4, projection: str | None = None) -> Any:
    """Return `ax` as the user set it up, or the axes of a new figure."""
    if ax is not None:
        return ax
    figure = import_pyplot().figure(figsize=(width, 4.4), layout="constrained")
    return format_axes(figure.add_subplot(projection=projection))


def format_axes(ax: Any) -> Any:
    """Apply the default appearance to new axes."""
    ax.spines[["top", "right"]].set_visible(False)
    # A common factor such as 1e6 is easy to miss, and overlaps the legend.
    ax.ticklabel_format(scilimits=(-7, 9), useOffset=False)
    ax.locator_params(nbins=5)
    return ax


def draw_line(
    ax: Any, points: Floats, line_kwargs: dict[str, Any] | None, **defaults: Any
) -> Any:
    """Draw a line in the next color. `line_kwargs` override the defaults."""
    (line,) = ax.plot(*np.transpose(points), **defaults)
    if line_kwargs:
        line.set(**line_kwargs)
    return line


def set_labels(ax: Any, x: str, y: str) -> None:
    """Label the axes with literal text."""
    ax.set_xlabel(x, **LITERAL_TEXT)
    ax.set_ylabel(y, **LITERAL_TEXT)


def add_prefix(name: str | None, label: str) -> str:
    """Return a legend label, after the Display's name if it has one."""
    return f"{name}: {label}" if name else label


def draw_legend(
    ax: Any,
    lines: Any = None,
    *,
    title: str | None = None,
    is_beside: bool = False,
    is_stacked: bool = False,
) -> Any:
    """Draw the legend outside the data, with each label once and as literal text."""
    if lines:
        labels = [line.get_label() for line in lines]
    else:
        lines, labels = ax.get_legend_handles_labels()
    entries = dict(zip(labels, lines, strict=True))
    position: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if not is_beside:
        position = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
        position["ncols"] = 3 if max(map(len, entries)) < 25 else 2
    if is_stacked:
        position["ncols"] = 1
    legend = ax.legend(
        entries.values(),
        entries,
        title=title,
        frameon=False,
        columnspacing=1,
        handletextpad=0.4,
        **position,
    )
    for text in legend.get_texts():
        text.set(**LITERAL_TEXT)
    return legend


def get_used_limits(ax: Any) -> Floats | None:
    """Return [[x, y] low, [x, y] high], if the axes already hold data."""
    return np.transpose([ax.get_xbound(), ax.get_ybound()]) if ax.has_data() else None


def set_limits(
    ax: Any, axis: int, low: float, high: float, used: Floats | None = None
) -> None:
    """Show an interval on the x (0) or y (1) axis, and what was visible before."""
    if used is not None:
        low = min(low, used[0, axis])
        high = max(high, used[1, axis])
    scale = ax.get_yscale() if axis else ax.get_xscale()
    if scale == "log" and low <= 0:
        low, _ = ax.get_ybound() if axis else ax.get_xbound()
    if low < high:
        set_bound = ax.set_ybound if axis else ax.set_xbound
        set_bound(low, high)


def format_cost_axes(ax: Any, costs: Floats) -> None:
    """Set up axes for J against iteration, logarithmic if J spans a wide range."""
    from matplotlib.ticker import MaxNLocator

    set_labels(ax, "Iteration", "Cost J")
    locator = ax.xaxis.get_major_locator()
    if isinstance(locator, MaxNLocator):
        locator.set_params(integer=True)
    positive = costs[np.isfinite(costs) & (costs > 0)]
    is_wide_range = len(positive) and positive.max() > 30 * positive.min()
    if is_wide_range and ax.get_yscale() == "linear":
        ax.set_yscale("log", nonpositive="clip")
    ax.grid(alpha=0.25)
