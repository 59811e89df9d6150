"""The data, and the model that was fitted to it."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._data.inputs.conversion import convert_to_numbers, wrap_frame
from sklearn_gdlr._data.inputs.dask import is_dask
from sklearn_gdlr._data.inputs.labels import check_row_alignment
from sklearn_gdlr._data.prediction import predict_rows
from sklearn_gdlr._estimator.validation import validate_input
from sklearn_gdlr._linalg.array_api import Floats, move_to_host
from sklearn_gdlr._symbolic.pipelines import ModelParts, split_model, transform_target
from sklearn_gdlr.plots import _style
from sklearn_gdlr.plots._feature_grid import FeatureGrid, build_grid
from sklearn_gdlr.plots._recording import get_regressor, record_descent

_MAX_SEGMENT_COUNT = 300
_MAX_OVERSHOOT = 0.5  # how far the axes follow a curve, relative to the data's range


class Sample(NamedTuple):
    """The rows that a plot shows."""

    X: Any
    y: Floats
    target_name: str
    label: str  # for the legend


class FitDisplay:
    """The data with the fitted curve; for many features, predicted against actual.

    Parameters
    ----------
    points : ndarray of shape (n_points, 2)
        The data: (x, y) for one feature, and (actual, predicted) for many.
    curve : ndarray of shape (n_curve_points, 2)
        The model, or the diagonal on which predictions are exact.
    names : pair of str
        The axis labels.
    legend : pair of str
        The labels of the points and the curve.
    iteration_curves : mapping of int to ndarray, default=None
        The curves to draw instead of `curve`, by iteration.
    residual_ends : ndarray of shape (n_points,), default=None
        The height to which a segment is drawn from each point.

    Attributes
    ----------
    scatter_ : matplotlib PathCollection
        The points.
    line_ : matplotlib Line2D
        The curve, or the last one.
    lines_ : list of matplotlib Line2D
        Every curve.
    residuals_ : matplotlib LineCollection or None
        The residual segments: at most the 300 longest.
    ax_, figure_ : matplotlib Axes and Figure
        Where they were drawn.

    Examples
    --------
    >>> from sklearn_gdlr import FitDisplay, GDLinearRegression
    >>> X, y = [[0], [1], [2]], [1, 3, 5]
    >>> display = FitDisplay.from_estimator(GDLinearRegression().fit(X, y), X, y)
    >>> display.curve[-1].round(6)
    array([2., 5.])
    """

    def __init__(
        self,
        points: Floats,
        curve: Floats,
        names: tuple[str, str],
        legend: tuple[str, str] = ("Data", "Model"),
        *,
        iteration_curves: Mapping[int, Floats] | None = None,
        residual_ends: Floats | None = None,
    ) -> None:
        self.points = points
        self.curve = curve
        self.names = names
        self.legend = legend
        self.iteration_curves = iteration_curves
        self.residual_ends = residual_ends

    @classmethod
    def from_estimator(
        cls,
        fitted: Any,
        X: Any,
        y: Any,
        *,
        feature: int | str | None = None,
        iterations: Sequence[int] | None = None,
        show_residuals: bool = False,
        ax: Any = None,
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw a fitted model with data. Above 20,000 rows, a random sample is drawn.

        Parameters
        ----------
        fitted : regressor or Pipeline
            A fitted model.
        X : array-like of shape (n_samples, n_features)
            The features, as ``fitted.predict`` takes them.
        y : array-like of shape (n_samples,)
            One target.
        feature : int or str, default=None
            The column for the x axis. The curve holds the others at their median, or
            at their most frequent category.
        iterations : sequence of int, default=None
            Draw the model after these iterations. Without ``store_path=True``, the
            descent is repeated on X and y.
        show_residuals : bool, default=False
            Draw a segment from each point to the curve. With `feature` and other
            columns, the points are partial residuals: the curve plus each residual.
        ax : matplotlib Axes, default=None
            Where to draw. By default a new figure.
        name : str, default=None
            The name of the model in the legend.
        line_kwargs : dict, default=None
            Properties of the curves.

        Returns
        -------
        display : FitDisplay
            The drawn display.
        """
        _style.import_pyplot()
        check_is_fitted(fitted)
        sample = sample_rows(X, y)
        predicted = _predict_one_target(fitted, sample.X)
        grid = build_grid(fitted, sample.X, feature)
        if grid is None and iterations is not None:
            raise ValueError(
                "iterations needs one feature for the x axis. Choose it with feature=."
            )
        values = _predict_one_target(fitted, grid.rows) if grid else predicted
        display = build_fit_display(cls, sample, grid, values)
        if grid and iterations is not None:
            parts = split_model(fitted)
            models = _load_iterates(parts, X, y, iterations)
            curves = predict_iterates(parts, models, grid.rows)
            display.iteration_curves = {
                iteration: np.column_stack([grid.values, curve])
                for iteration, curve in zip(iterations, curves, strict=True)
            }
            if show_residuals:
                (predicted,) = predict_iterates(parts, models[:, -1:], sample.X)
        if show_residuals and grid and np.shape(grid.rows)[1] > 1:
            drawn = curves[-1] if iterations is not None else values
            ends = np.interp(grid.data_values, grid.values, drawn)
            display.points[:, 1] = ends + (sample.y - predicted)
            display.names = grid.name, f"{sample.target_name} (partial residual)"
            display.residual_ends = ends
        elif show_residuals:
            display.residual_ends = predicted if grid else sample.y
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
        used = _style.get_used_limits(ax)
        neutral = _style.get_foreground_color()
        x, y = self.curve.T
        is_diagonal = len(x) == 2 and (x == y).all()
        point_label, curve_label = self.legend
        # On the diagonal plot the points belong to the model, and the line does not.
        if is_diagonal:
            point_label = name or point_label
        else:
            curve_label = name or curve_label
        curves = {curve_label: self.curve}
        if self.iteration_curves:
            curves = {
                _style.add_prefix(name, f"Iteration {iteration:,}"): curve
                for iteration, curve in self.iteration_curves.items()
            }
        style = {"color": neutral, "linewidth": 1} if is_diagonal else {"linewidth": 2}
        self.lines_ = [
            _style.draw_line(ax, curve, line_kwargs, label=label, **style)
            for label, curve in curves.items()
        ]
        self.line_ = self.lines_[-1]
        density = np.log10(max(len(self.points), 100)) - 1
        self.scatter_ = ax.scatter(
            *self.points.T,
            s=24 / density**1.3,
            alpha=0.6 / np.sqrt(density),
            color=None if is_diagonal else neutral,
            linewidths=0,
            rasterized=len(self.points) > 5000,
            label=point_label,
        )
        self.residuals_ = None
        if self.residual_ends is not None:
            self.residuals_ = self._draw_residuals(ax, self.residual_ends)
        self._limit_y_axis(ax, np.concatenate(list(curves.values()))[:, 1], used)
        _style.set_labels(ax, *self.names)
        _style.draw_scatter_legend(ax)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    def _draw_residuals(self, ax: Any, ends: Floats) -> Any:
        """Draw segments behind the points, and few enough to leave those visible."""
        rows = np.arange(len(self.points))
        label = "Residuals"
        if len(rows) > _MAX_SEGMENT_COUNT:
            lengths = np.abs(self.points[:, 1] - ends)
            rows = np.argsort(-lengths)[:_MAX_SEGMENT_COUNT]
            label = f"{_MAX_SEGMENT_COUNT} largest residuals"
        return ax.vlines(
            *self.points[rows].T,
            np.asarray(ends)[rows],
            color=self.line_.get_color(),
            linewidth=0.8,
            alpha=0.6,
            zorder=self.scatter_.get_zorder() - 0.1,
            label=label,
        )

    def _limit_y_axis(self, ax: Any, values: Floats, used: Floats | None) -> None:
        """Keep the data visible where a curve leaves its range."""
        low = np.nanmin(self.points[:, 1])
        high = np.nanmax(self.points[:, 1])
        margin = _MAX_OVERSHOOT * (high - low)
        if self.iteration_curves:  # a descent starts at zero
            low = min(low, margin)
            high = max(high, -margin)
        extremes = np.array(np.minmax(values))
        visible = np.clip(extremes, low - margin, high + margin)
        if margin and (visible != extremes).any():
            bottom = min(visible[0], low) - margin / 10
            top = max(visible[1], high) + margin / 10
            _style.set_limits(ax, 1, bottom, top, used)


def build_fit_display[Display: FitDisplay](
    display_class: type[Display],
    sample: Sample,
    grid: FeatureGrid | None,
    predicted: Floats,
) -> Display:
    """Return a display of predictions on the grid, or without one on the sample."""
    target = sample.target_name
    if grid:
        points = np.column_stack([grid.data_values, sample.y])
        curve = np.column_stack([grid.values, predicted])
        return display_class(
            points, curve, (grid.name, target), (sample.label, "Model")
        )
    points = np.column_stack([sample.y, predicted])
    ends = np.linspace(sample.y.min(), sample.y.max(), 2)
    diagonal = np.column_stack([ends, ends])
    names = f"Actual {target}", f"Predicted {target}"
    return display_class(points, diagonal, names, (sample.label, "Perfect prediction"))


def sample_rows(X: Any, y: Any) -> Sample:
    """Return at most 20,000 rows of X and y."""
    if is_dask(X):
        raise ValueError(
            "This plot would load the whole Dask collection. Pass a computed sample "
            "of its rows."
        )
    check_row_alignment(X=X, y=y)
    actual = move_to_host(convert_to_numbers(wrap_frame(y, "y"), "y"))
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    if validate_input(np.empty((count, 1)), actual).target_count > 1:
        raise ValueError("This plot shows one target. Fit one column of y.")
    target_name = _style.get_target_name(y)
    if count <= _style.MAX_POINT_COUNT:
        return Sample(
            X, actual.ravel(), target_name, _style.describe_sample(count, count)
        )
    rows = np.random.default_rng(0).choice(count, _style.MAX_POINT_COUNT, replace=False)
    rows.sort()
    X = _safe_indexing(X.tocsr() if issparse(X) else X, rows)
    label = _style.describe_sample(len(rows), count)
    return Sample(X, actual.ravel()[rows], target_name, label)


def _predict_one_target(fitted: Any, X: Any) -> Floats:
    predictions = move_to_host(fitted.predict(X))
    if predictions.size != len(predictions):
        raise ValueError("This plot shows one target. Fit one column of y.")
    return predictions.ravel()


def _load_iterates(
    parts: ModelParts, X: Any, y: Any, iterations: Sequence[int]
) -> Floats:
    """Return a column of w and b per iteration. Repeat the descent if needed."""
    are_valid = all(isinstance(i, Integral) and i >= 0 for i in iterations)
    if not (len(iterations) and are_valid):
        raise ValueError(
            f"iterations must hold integers of at least 0. Got {iterations!r}."
        )
    regressor = get_regressor(parts.regressor)
    last = max(iterations)
    path = np.empty((0, 0))
    if hasattr(regressor, "coef_path_"):
        arrays = map(move_to_host, (regressor.coef_path_, regressor.intercept_path_))
        path = np.column_stack([array.reshape(len(array), -1) for array in arrays])
    if len(path) <= last:
        start = {}
        if len(path):
            start = {"coef_init": path[0, :-1], "intercept_init": path[0, -1]}
        features = parts.transform_features(X)
        target = transform_target(parts.target_transformers, y)
        options = {"store_path": True, "tol": None, "max_iter": max(last, 1)}
        path = record_descent(regressor, features, target, start, **options).path
    return path[np.minimum(iterations, len(path) - 1)].T


def predict_iterates(parts: ModelParts, models: Floats, rows: Any) -> Floats:
    """Return a row of predictions on `rows` for each column of `models`."""
    dataset = validate_input(parts.transform_features(rows))
    predictions = move_to_host(predict_rows(dataset, models))
    restore = partial(transform_target, parts.target_transformers, inverse=True)
    return np.array([restore(column) for column in predictions.T])
