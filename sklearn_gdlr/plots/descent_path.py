"""The cost over one or two parameters, and the path of the descent."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats, Indices
from sklearn_gdlr.plots import _style
from sklearn_gdlr.plots._cost_surface import CostSurface, Section, compute_section
from sklearn_gdlr.plots._recording import fit_transformers, get_regressor

# A diverging path is shown until J has grown by this factor, or for this many steps.
_MAX_SHOWN_GROWTH = 100
_MAX_DIVERGING_STEPS = 16
_CONTOUR_COUNT = 12
_GRID_SIZE = 201
_MAX_MARKERS = 300
_MARKER_SPACING = 0.015  # the spacing is relative to the axes


class DescentPathDisplay:
    """Contours of J over two parameters, or J against one, with the descent.

    With more parameters than are shown, the path is a projection, and the contours
    are a section of J on which it descends. If there is none, the path is that of a
    descent with the other parameters fixed at their optimum, and the legend says so.

    Parameters
    ----------
    path : ndarray of shape (n_points, 1) or (n_points, 2)
        The parameters after each step.
    optimum : ndarray of shape (1,) or (2,)
        Their optimal values. Of several optima, the one that the descent approaches.
    curvature : ndarray of shape (1, 1) or (2, 2)
        The Hessian of J, which determines the contours.
    names : sequence of str
        The axis labels.
    outcome : {"converged", "slow", "oscillating", "noisy", "diverged"}
        How the descent ended.
    centre : ndarray shaped like `optimum`, default=None
        The center of the contours, if it is not the optimum.
    min_cost : float, default=0.0
        J at `centre`, without an L1 penalty.
    l1_weights : ndarray or float, default=0.0
        The L1 penalty on each parameter.
    are_others_fixed : bool, default=False
        Whether the descent changed only these parameters.

    Attributes
    ----------
    contours_ : matplotlib artist
        The contours, which are exact ellipses however elongated; or the surface, or
        the curve of J.
    line_ : matplotlib Line2D
        The path.
    ax_, figure_ : matplotlib Axes and Figure
        Where they were drawn.

    Examples
    --------
    >>> from sklearn_gdlr import DescentPathDisplay, GDLinearRegression
    >>> X, y = [[0], [1], [2]], [1, 3, 5]
    >>> display = DescentPathDisplay.from_estimator(GDLinearRegression(0.3), X, y)
    >>> display.optimum.round(6)
    array([2., 1.])
    """

    def __init__(
        self,
        path: Floats,
        optimum: Floats,
        curvature: Floats,
        names: Sequence[str],
        outcome: str,
        centre: Floats | None = None,
        *,
        min_cost: float = 0.0,
        l1_weights: Floats | float = 0.0,
        are_others_fixed: bool = False,
    ) -> None:
        self.path = path
        self.optimum = optimum
        self.curvature = curvature
        self.names = names
        self.outcome = outcome
        self.centre = optimum if centre is None else centre
        self.min_cost = min_cost
        self.l1_weights = l1_weights
        self.are_others_fixed = are_others_fixed

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        parameters: Sequence[int | str] | int | str | None = None,
        *,
        kind: str = "contour",
        ax: Any = None,
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fit a copy of the estimator, and draw its path.

        Parameters
        ----------
        estimator : GDLinearRegression or Pipeline
            Fitted or not.
        X : array-like of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            One target.
        parameters : one or two of int or str, default=None
            The regressor's columns, by index or name, or "intercept". By default the
            first two parameters.
        kind : {"contour", "surface"}, default="contour"
            "surface" draws J over two parameters in 3D.
        ax : matplotlib Axes, default=None
            Where to draw. By default a new figure.
        name : str, default=None
            The name of the path in the legend.
        line_kwargs : dict, default=None
            Properties of the path.
        **fit_params : dict
            For the regressor's `fit`: `sample_weight`, `coef_init`, `intercept_init`.

        Returns
        -------
        display : DescentPathDisplay
            The drawn display.
        """
        _style.import_pyplot()
        regressor = get_regressor(estimator)
        _, X, names = fit_transformers(estimator, X, y)
        section = compute_section(regressor, X, y, names, parameters, fit_params)
        display = build_path_display(cls, section)
        return display.plot(ax, kind=kind, name=name, line_kwargs=line_kwargs)

    def plot(
        self,
        ax: Any = None,
        *,
        kind: str = "contour",
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw the display, and return it. See `from_estimator` for the parameters."""
        is_3d = kind == "surface"
        count = len(self.optimum)
        if kind not in ("contour", "surface") or (is_3d and count != 2):
            raise ValueError(
                "kind must be 'contour', or 'surface' with two parameters. Got "
                f"{kind!r} with {count}."
            )
        if ax is not None and is_3d != (ax.name == "3d"):
            raise ValueError(
                "Axes with projection='3d' go with kind='surface', and only with it."
            )
        ax = _style.get_axes(ax, projection="3d" if is_3d else None)
        used = _style.get_used_limits(ax)
        path = self._truncate_path()
        has_cost_axis = is_3d or count == 1
        low, high = self._choose_limits(path, is_symmetric=has_cost_axis)
        if used is not None:
            low = np.minimum(low, used[0, :count])
            high = np.maximum(high, used[1, :count])
        self.contours_ = self._draw_cost(ax, low, high, is_3d)
        self._hide_equal_costs(ax)

        def add_cost(points: Floats) -> Floats:
            if not has_cost_axis:
                return points
            return np.column_stack([points, self._surface.compute_cost(points)])

        self.line_ = _style.draw_line(
            ax,
            add_cost(path),
            line_kwargs,
            linewidth=1.2,
            marker="o",
            markersize=3,
            markevery=_choose_markers(path / (high - low)),
            label=_style.add_prefix(name, self._describe_path()),
            zorder=3,
        )
        style = {"color": _style.get_foreground_color(), "linestyle": "", "zorder": 4}
        start = add_cost(path[:1])
        optimum = add_cost(self.optimum[None])
        ax.plot(*start.T, marker="s", fillstyle="none", label="Start", **style)
        ax.plot(*optimum.T, marker="*", markersize=11, label="Optimum", **style)
        for axis in range(count):
            _style.set_limits(ax, axis, low[axis], high[axis])
        y_label = self.names[1] if len(self.names) > 1 else "Cost J"
        _style.set_labels(ax, self.names[0], y_label)
        _style.draw_legend(ax)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    @property
    def _surface(self) -> CostSurface:
        return CostSurface(self.centre, self.curvature, self.min_cost, self.l1_weights)

    def _hide_equal_costs(self, ax: Any) -> None:
        """Two descents on the same cost need one set of contours."""
        values = np.concatenate([self.centre, np.ravel(self.curvature).round(9)])
        identifier = f"cost {' '.join(f'{value + 0.0:.6g}' for value in values)}"
        for artist in ax.findobj(lambda artist: artist.get_gid() == identifier):
            artist.set_visible(False)
        self.contours_.set_gid(identifier)

    def _describe_path(self) -> str:
        step = f"step {len(self.path) - 1:,}"
        labels = {"converged": f"Converged by {step}", "diverged": "Diverging"}
        label = labels.get(self.outcome, f"Up to {step}")
        return f"{label}, others fixed" if self.are_others_fixed else label

    def _truncate_path(self) -> Floats:
        if self.outcome != "diverged":
            return self.path
        with np.errstate(all="ignore"):
            excess = self._surface.compute_cost(self.path) - self.min_cost
        is_hidden = ~(excess <= _MAX_SHOWN_GROWTH * excess[0])
        is_hidden[_MAX_DIVERGING_STEPS:] = True
        return self.path[: max(is_hidden.argmax(), 3)] if is_hidden.any() else self.path

    def _choose_limits(
        self, path: Floats, *, is_symmetric: bool
    ) -> tuple[Floats, Floats]:
        """Include the path and the optimum, on one scale where that hides nothing."""
        points = np.vstack([path, self.optimum])
        if is_symmetric:  # show both sides of the minimum
            points = np.vstack([points, 2 * self.optimum - points])
        low = points.min(axis=0)
        high = points.max(axis=0)
        span = np.where(high > low, high - low, (high - low).max() or 1.0)
        if span.max() < 10 * span.min():
            span = np.maximum(span, 0.7 * span.max())
        margin = 0.55 if is_symmetric else 0.75
        center = (low + high) / 2
        return center - margin * span, center + margin * span

    def _draw_cost(self, ax: Any, low: Floats, high: Floats, is_3d: bool) -> Any:
        from matplotlib.collections import LineCollection

        color = _style.get_foreground_color()
        grid = np.meshgrid(*np.linspace(low, high, _GRID_SIZE).T)
        costs = self._surface.compute_cost(np.stack(grid, axis=-1))
        if len(grid) == 1:
            return ax.plot(grid[0], costs, color=color, linewidth=1, alpha=0.5)[0]
        if is_3d:
            ax.computed_zorder = False  # the path lies on the surface, and must show
            ax.set_zlabel("Cost J", labelpad=12)
            ax.set_box_aspect(None, zoom=0.9)
            return ax.plot_surface(
                *grid,
                costs,
                cmap="Greys",
                alpha=0.45,
                rcount=25,
                ccount=25,
                edgecolor=(color, 0.25),
                linewidth=0.3,
            )
        fractions = np.arange(0.5, _CONTOUR_COUNT) / _CONTOUR_COUNT
        style = {"colors": color, "linewidths": 0.7, "alpha": 0.4}
        if np.any(self.l1_weights):
            levels = costs.min() + np.ptp(costs) * fractions**2
            return ax.contour(*grid, costs, levels, **style)
        ellipse = self._compute_ellipse(high - low, costs.max() - self.min_cost)
        lines = []
        if len(ellipse):
            lines = [self.centre + fraction * ellipse for fraction in fractions]
        return ax.add_collection(LineCollection(lines, **style), autolim=False)

    def _compute_ellipse(self, span: Floats, height: float) -> Floats:
        """Return the contour at `height` above the minimum, relative to the center."""
        eigenvalues, axes = np.linalg.eigh(self.curvature * np.outer(span, span))
        if eigenvalues[1] <= 0:
            return np.empty((0, 2))
        # A singular Hessian gives parallel lines, drawn 1,000 times as long as the
        # axes.
        radii = np.sqrt(2 * height / np.maximum(eigenvalues, 2e-6 * height))
        angle = np.linspace(0, 2 * np.pi, 721)
        circle = np.column_stack([np.cos(angle), np.sin(angle)])
        return (circle * radii) @ axes.T * span


def build_path_display[Display: DescentPathDisplay](
    display_class: type[Display], section: Section
) -> Display:
    """Return a display of the section, not yet drawn."""
    return display_class(
        path=section.recording.steps[:, section.indices],
        optimum=section.optimum,
        curvature=section.surface.hessian,
        names=section.labels,
        outcome=section.recording.outcome,
        centre=section.surface.center,
        min_cost=section.surface.minimum,
        l1_weights=section.surface.l1,
        are_others_fixed=section.are_others_fixed,
    )


def _choose_markers(points: Floats) -> Indices:
    """Return the iterates that are far enough apart to get a marker."""
    steps = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1)
    _, first = np.unique(np.cumsum(steps) // _MARKER_SPACING, return_index=True)
    return first[:_MAX_MARKERS]
