"""Diagnostic plots of the residuals of a fitted model."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr.influence import Influence, compute_influence
from sklearn_gdlr.plots import _style
from sklearn_gdlr.plots._residual_points import (
    Residuals,
    compute_normal_quantiles,
    compute_residuals,
    compute_trend,
    sample_indices,
)

_KINDS = ("fitted", "qq", "leverage")
_LABELED_ROW_COUNT = 5
_MIN_RASTERIZED_COUNT = 5000
_LABEL_OFFSET = 8  # in points
_LABEL_SPACING = 1.3  # relative to the default font size


class ResidualDisplay:
    """Residuals against fitted values, normal quantiles or leverage.

    Parameters
    ----------
    points : ndarray of shape (n_points, 2)
        The rows that are drawn.
    curve : ndarray of shape (n_curve_points, 2)
        The trend, the line through the quartiles, or twice the mean leverage.
    names : pair of str
        The axis labels.
    legend : pair of str
        The labels of the points and the curve.
    kind : {"fitted", "qq", "leverage"}, default="fitted"
        What the points are.
    point_labels : mapping of int to str, default=None
        The text beside some points, by their index in `points`.

    Attributes
    ----------
    scatter_ : matplotlib PathCollection
        The points.
    line_ : matplotlib Line2D
        The curve.
    annotations_ : list of matplotlib Annotation
        The labels of the most influential rows, by descending Cook's distance.
    ax_, figure_ : matplotlib Axes and Figure
        Where they were drawn.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression, ResidualDisplay
    >>> X, y = [[1], [2], [3], [4]], [1, 3, 2, 5]
    >>> model = GDLinearRegression().fit(X, y)
    >>> ResidualDisplay.from_estimator(model, X, y).points[:, 1].round(1)
    array([-0.1,  0.8, -1.3,  0.6])
    """

    def __init__(
        self,
        points: Floats,
        curve: Floats,
        names: tuple[str, str],
        legend: tuple[str, str] = ("Data", "Trend"),
        *,
        kind: str = "fitted",
        point_labels: Mapping[int, str] | None = None,
    ) -> None:
        self.points = points
        self.curve = curve
        self.names = names
        self.legend = legend
        self.kind = kind
        self.point_labels = point_labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        kind: str = "fitted",
        *,
        sample_weight: Any = None,
        weight_type: str | None = None,
        ax: Any = None,
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw the residuals. Above 20,000 rows, a sample with the extremes is drawn.

        Parameters
        ----------
        estimator : regressor or Pipeline
            A fitted model. With a transformed target, the plot is in those units.
        X : array-like of shape (n_samples, n_features)
            The features, as ``estimator.predict`` takes them.
        y : array-like of shape (n_samples,)
            One target.
        kind : {"fitted", "qq", "leverage"}, default="fitted"
            - "fitted": residuals against fitted values, with their binned means.
            - "qq": sorted residuals against normal quantiles.
            - "leverage": studentized residuals against leverage, with labels on the 5
              largest Cook's distances. It takes what `compute_influence` takes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights. A row of weight 0 is not drawn.
        weight_type : {"frequency", "precision"}, default=None
            Required with `sample_weight`. Frequencies weight the trend and the
            quantiles. The root of a precision multiplies the residual.
        ax : matplotlib Axes, default=None
            Where to draw. By default a new figure.
        name : str, default=None
            The name of the model in the legend.
        line_kwargs : dict, default=None
            Properties of the curve.

        Returns
        -------
        display : ResidualDisplay
            The drawn display.
        """
        _style.import_pyplot()
        if kind not in _KINDS:
            raise ValueError(f"kind must be one of {_KINDS}. Got {kind!r}.")
        check_is_fitted(estimator)
        if kind == "leverage":
            influence = compute_influence(
                estimator, X, y, sample_weight, weight_type=weight_type
            )
            display = cls._build_leverage_display(influence)
        else:
            residuals = compute_residuals(estimator, X, y, sample_weight, weight_type)
            display = cls._build_residual_display(residuals, kind)
        return display.plot(ax, name=name, line_kwargs=line_kwargs)

    def plot(
        self,
        ax: Any = None,
        *,
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw the display, and return it. See `from_estimator` for the parameters."""
        ax = _style.get_axes(ax)
        neutral = _style.get_foreground_color()
        point_label, curve_label = self.legend
        self.line_ = _style.draw_line(
            ax,
            self.curve,
            line_kwargs,
            label=_style.add_prefix(name, curve_label),
            linewidth=2 if self.kind == "fitted" else 1,
        )
        color = self.line_.get_color()
        if self.kind != "qq":
            ax.axhline(0, color=neutral, linewidth=0.6, alpha=0.5)
        # Isolated points matter most here, so a dense plot keeps them visible.
        density = np.log10(max(len(self.points), 100)) - 1
        self.scatter_ = ax.scatter(
            *self.points.T,
            s=24 / density,
            alpha=0.7 / np.sqrt(density),
            color=color if name else neutral,  # named models may share the axes
            linewidths=0,
            rasterized=len(self.points) > _MIN_RASTERIZED_COUNT,
            label=_style.add_prefix(name, point_label),
        )
        if self.kind == "fitted":
            self._outline_curve(ax.get_facecolor())
        self.annotations_ = self._draw_point_labels(ax, color)
        _style.set_labels(ax, *self.names)
        _style.draw_scatter_legend(ax)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    @classmethod
    def _build_residual_display(cls, residuals: Residuals, kind: str) -> Self:
        if kind == "qq":
            points, curve = compute_normal_quantiles(residuals)
            x_name = "Normal quantile"
            curve_label = "Normal"
        else:
            points = np.column_stack([residuals.fitted, residuals.residual])
            curve = compute_trend(residuals)
            x_name = f"Fitted {residuals.target_name}"
            curve_label = "Trend"
        sampled = sample_indices(*points.T)
        names = (x_name, residuals.residual_name)
        legend = (_style.describe_sample(len(sampled), len(points)), curve_label)
        return cls(points[sampled], curve, names, legend, kind=kind)

    @classmethod
    def _build_leverage_display(cls, influence: Influence) -> Self:
        rows = np.flatnonzero(np.isfinite(influence.studentized_residual))
        if not len(rows):
            reasons = " ".join(influence.notes)
            raise ValueError(f"kind='leverage' has no row to draw. {reasons}")
        sampled = sample_indices(
            influence.cooks_distance[rows],
            influence.leverage[rows],
            influence.studentized_residual[rows],
        )
        rows = rows[sampled]
        studentized = influence.studentized_residual[rows]
        points = np.column_stack([influence.leverage[rows], studentized])
        labeled = np.argsort(-influence.cooks_distance[rows])[:_LABELED_ROW_COUNT]
        labels = rows[labeled]
        if influence.index is not None:
            labels = influence.index[labels]
        threshold = min(2 * influence.mean_leverage, 1.0)
        low, high = np.minmax(studentized)
        curve = np.array([[threshold, low], [threshold, high]])
        point_label = _style.describe_sample(len(rows), len(influence.leverage))
        return cls(
            points,
            curve,
            names=("Leverage", "Studentized residual"),
            legend=(point_label, "2 × mean leverage"),
            kind="leverage",
            point_labels=dict(zip(labeled.tolist(), map(str, labels), strict=True)),
        )

    def _outline_curve(self, color: Any) -> None:
        """Keep the curve visible over dense points of a similar color."""
        from matplotlib.patheffects import withStroke

        width = self.line_.get_linewidth() + 2
        self.line_.set_path_effects([withStroke(linewidth=width, foreground=color)])

    def _draw_point_labels(self, ax: Any, color: Any) -> list[Any]:
        """Mark the labeled points. Each text extends toward the center of the axes."""
        if not self.point_labels:
            return []
        marked = self.points[list(self.point_labels)]
        ax.scatter(*marked.T, s=20, color=color, linewidths=0, zorder=3)
        center = np.mean(ax.get_xbound())
        is_left_half = marked[:, 0] < center
        offsets = np.zeros(len(marked))
        for is_in_half in (is_left_half, ~is_left_half):
            offsets[is_in_half] = _compute_label_offsets(ax, marked[is_in_half])
        annotations = []
        for index, label in enumerate(self.point_labels.values()):
            is_left = is_left_half[index]
            annotation = ax.annotate(
                label,
                marked[index],
                xytext=(_LABEL_OFFSET if is_left else -_LABEL_OFFSET, offsets[index]),
                textcoords="offset points",
                horizontalalignment="left" if is_left else "right",
                verticalalignment="center",
                fontsize="small",
                arrowprops={
                    "arrowstyle": "-",
                    "color": color,
                    "linewidth": 0.6,
                    "shrinkA": 0,
                    "relpos": (0 if is_left else 1, 0.5),
                },
                **_style.LITERAL_TEXT,
            )
            annotations.append(annotation)
        return annotations


def _compute_label_offsets(ax: Any, points: Floats) -> Floats:
    """Return the vertical offsets, in points, at which labels do not overlap."""
    spacing = _LABEL_SPACING * _style.import_pyplot().rcParams["font.size"]
    pixels = ax.transData.transform(points)
    heights = pixels[:, 1] * 72 / ax.figure.dpi
    offsets = np.zeros(len(points))
    max_height = np.inf
    for index in np.argsort(-heights):
        height = min(heights[index], max_height)
        offsets[index] = height - heights[index]
        max_height = height - spacing
    return offsets
