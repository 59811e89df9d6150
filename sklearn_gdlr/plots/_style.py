"""Drawing conventions that the Displays share. Colors come from the active style."""

from numbers import Integral
from typing import Any

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats

MAX_POINT_COUNT = 20_000  # more rows are sampled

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


def format_column_name(name: Any) -> str:
    """Return an axis label. A bare integer would look like a tick label."""
    return f"column {name}" if isinstance(name, Integral) else str(name)


def get_target_name(y: Any) -> str:
    """Return the name of a series, or "y"."""
    return format_column_name(getattr(y, "name", None) or "y")


def add_prefix(name: str | None, label: str) -> str:
    """Return a legend label, after the Display's name if it has one."""
    return f"{name}: {label}" if name else label


def draw_legend(
    ax: Any,
    lines: Any = None,
    *,
    title: str | None = None,
    is_beside: bool = False,
) -> Any:
    """Draw the legend outside the data, with each label once and as literal text."""
    if lines:
        labels = [line.get_label() for line in lines]
    else:
        lines, labels = ax.get_legend_handles_labels()
    entries = dict(zip(labels, lines, strict=True))
    if is_beside:
        return _add_legend(
            ax, entries, title=title, loc="upper left", bbox_to_anchor=(1, 1)
        )
    transform = _get_transform_above_offset_text(ax)
    for column_count in (3, 2, 1):
        legend = _add_legend(
            ax,
            entries,
            title=title,
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            bbox_transform=transform,
            ncols=column_count,
        )
        if legend.get_window_extent().width <= ax.bbox.width:
            break
    return legend


def _add_legend(ax: Any, entries: dict[str, Any], **options: Any) -> Any:
    legend = ax.legend(
        entries.values(),
        entries,
        frameon=False,
        columnspacing=1,
        handletextpad=0.4,
        **options,
    )
    for text in legend.get_texts():
        text.set(**LITERAL_TEXT)
    return legend


def _get_transform_above_offset_text(ax: Any) -> Any:
    """Return axes coordinates, shifted above any factor such as 1e6 on the y axis."""
    from matplotlib.transforms import offset_copy

    formatter = ax.yaxis.get_major_formatter()
    formatter.set_locs(ax.yaxis.get_majorticklocs())
    if not formatter.get_offset():
        return ax.transAxes
    height = ax.yaxis.get_offset_text().get_fontsize()
    figure = ax.get_figure(root=True)
    return offset_copy(ax.transAxes, figure, y=height, units="points")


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


def describe_sample(drawn_count: int, row_count: int) -> str:
    """Return the legend label of the points."""
    if drawn_count == row_count:
        return "Data"
    return f"{drawn_count:,} of {row_count:,} rows"


def draw_scatter_legend(ax: Any) -> None:
    """Draw the legend with markers that are visible, however faint the points are."""
    for handle in draw_legend(ax).legend_handles:
        if hasattr(handle, "set_sizes"):
            handle.set(alpha=0.8, sizes=[24])
