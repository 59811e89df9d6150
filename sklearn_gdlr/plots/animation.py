"""An animation of gradient descent, in three synchronized views."""

from typing import Any

import numpy as np

from sklearn_gdlr._linalg.array_api import Indices
from sklearn_gdlr._symbolic.pipelines import ModelParts
from sklearn_gdlr.plots import _style
from sklearn_gdlr.plots._cost_surface import compute_section
from sklearn_gdlr.plots._feature_grid import build_grid
from sklearn_gdlr.plots._recording import (
    fit_transformers,
    get_regressor,
    record_descent,
)
from sklearn_gdlr.plots.descent_path import DescentPathDisplay, build_path_display
from sklearn_gdlr.plots.fit import (
    FitDisplay,
    build_fit_display,
    predict_iterates,
    sample_rows,
)
from sklearn_gdlr.plots.loss_curve import LossCurveDisplay

_MAX_FRAME_COUNT = 40
_MAX_DIVERGING_FRAMES = 10
_FRAME_INTERVAL = 150  # milliseconds


def animate_descent(
    estimator: Any, X: Any, y: Any, *, coef_init: Any = None, intercept_init: Any = None
) -> Any:
    """Animate the model over the data, the point on the contours, and the cost.

    Parameters
    ----------
    estimator : GDLinearRegression or Pipeline
        Fitted or not. A copy is fitted. Give it a `learning_rate` to see small steps.
    X : array-like of shape (n_samples, n_features)
        The features. With several, the first view is predicted against actual.
    y : array-like of shape (n_samples,)
        One target.
    coef_init, intercept_init : array-like and float, default=None
        The starting point.

    Returns
    -------
    animation : matplotlib.animation.FuncAnimation
        It plays in a notebook. ``animation.save("descent.gif", writer="pillow")``
        writes a GIF. It has at most 40 frames, denser at the start.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression, animate_descent
    >>> animation = animate_descent(GDLinearRegression(0.3), [[0], [1], [2]], [1, 3, 5])
    >>> next(animation.new_frame_seq())
    0
    """
    pyplot = _style.import_pyplot()
    from matplotlib.animation import FuncAnimation

    regressor = get_regressor(estimator)
    start = {"coef_init": coef_init, "intercept_init": intercept_init}
    sample = sample_rows(X, y)
    transformers, features, names = fit_transformers(estimator, X, y)
    section = compute_section(regressor, features, y, names, None, start)
    recording = section.recording
    if section.are_others_fixed:  # the three views must show the same, complete descent
        recording = record_descent(regressor, features, y, start, store_path=True)
    has_diverged = recording.outcome == "diverged"
    iterations = _choose_iterations(len(recording.path), has_diverged)
    path = recording.path[: iterations[-1] + 1]
    recording = recording._replace(steps=path)
    section = section._replace(recording=recording, are_others_fixed=False)

    grid = build_grid(estimator, sample.X, feature=None)
    parts = ModelParts(transformers, "", regressor, target_transformers=[])
    rows = grid.rows if grid else sample.X
    frames = predict_iterates(parts, path[iterations].T, rows)

    figure, axes = pyplot.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    fit_ax, path_ax, loss_ax = map(_style.format_axes, axes)
    fit = build_fit_display(FitDisplay, sample, grid, frames[-1]).plot(fit_ax)
    low = min(sample.y.min(), frames[0].min())
    high = max(sample.y.max(), frames[0].max())
    margin = (high - low) / 20
    _style.set_limits(fit_ax, 1, low - margin, high + margin)
    descent = build_path_display(DescentPathDisplay, section).plot(path_ax)
    loss = LossCurveDisplay(recording.losses[: len(path)]).plot(loss_ax, marker="")
    traces = {line: line.get_xydata() for line in (descent.line_, loss.line_)}
    loss_ax.set_title(" \n ")  # reserves two lines in the layout
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # the axes must not move between frames

    def draw_frame(iteration: int) -> None:
        predictions = frames[np.searchsorted(iterations, iteration)]
        if grid:
            fit.line_.set_ydata(predictions)
        else:
            fit.scatter_.set_offsets(np.column_stack([sample.y, predictions]))
        for line, points in traces.items():
            visible = points[: iteration + 1]
            line.set(data=visible.T, marker="o", markersize=6, markevery=[-1])
        cost = recording.losses[iteration]
        title = f"Iteration {iteration:,}: J = {cost:.4g}"
        if iteration == iterations[-1] and recording.outcome != "converged":
            title += "\nNot converged"
        loss_ax.set_title(title)

    animation = FuncAnimation(
        figure, draw_frame, iterations.tolist(), interval=_FRAME_INTERVAL
    )
    vars(animation).update(_repr_html_=animation.to_jshtml, _draw_was_started=True)
    return animation


def _choose_iterations(count: int, has_diverged: bool) -> Indices:
    """Return the iterations to show: the first ones, and then in geometric steps."""
    if has_diverged:
        return np.arange(min(count, _MAX_DIVERGING_FRAMES))
    if count <= _MAX_FRAME_COUNT:
        return np.arange(count)
    spaced = np.geomspace(1, count, _MAX_FRAME_COUNT).round().astype(np.intp) - 1
    return np.maximum(spaced, np.arange(_MAX_FRAME_COUNT))
