"""An animation of gradient descent, in three synchronized views."""

from typing import Any

import numpy as np

from sklearn_gdlr._data.inputs.validation import validate_input
from sklearn_gdlr._data.prediction import predict_rows
from sklearn_gdlr._linalg.array_api import Floats, Indices, move_to_host
from sklearn_gdlr._symbolic.pipelines import ModelParts
from sklearn_gdlr.plots import _style
from sklearn_gdlr.plots._cost_surface import compute_section
from sklearn_gdlr.plots._feature_grid import build_grid, choose_feature
from sklearn_gdlr.plots._recording import (
    fit_transformers,
    get_regressor,
    record_descent,
)
from sklearn_gdlr.plots.descent_path import DescentPathDisplay
from sklearn_gdlr.plots.fit import FitDisplay, get_target_name, sample_rows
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
    sample, actual, data_label = sample_rows(X, y)
    transformers, features, names = fit_transformers(estimator, X, y)
    section = compute_section(regressor, features, y, names, None, start)
    recording = section.recording
    if section.are_others_fixed:  # the three views must show the same, complete descent
        recording = record_descent(regressor, features, y, start, store_path=True)
    iterations = _choose_iterations(
        len(recording.path), recording.outcome == "diverged"
    )
    path = recording.path[: iterations[-1] + 1]

    def predict_frames(rows: Any) -> Floats:
        rows = ModelParts(transformers, "", regressor, []).transform_features(rows)
        return move_to_host(predict_rows(validate_input(rows), path[iterations].T)).T

    figure, axes = pyplot.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    fit_ax, path_ax, loss_ax = map(_style.format_axes, axes)
    target = get_target_name(y)
    chosen = choose_feature(estimator, sample, None)
    if chosen:
        x, grid, rows = build_grid(sample, chosen[0])
        frames = predict_frames(rows)
        curve = np.column_stack([grid, frames[-1]])
        fit = FitDisplay(
            np.column_stack([x, actual]),
            curve,
            (chosen[1], target),
            (data_label, "Model"),
        )
    else:
        frames = predict_frames(sample)
        fit = FitDisplay._from_predictions(actual, frames[-1], target, data_label)
    fit.plot(fit_ax)
    low = min(actual.min(), frames[0].min())
    high = max(actual.max(), frames[0].max())
    _style.set_limits(
        fit_ax, 1, low - (high - low) / 20, high + (high - low) / 20, None
    )
    section = section._replace(
        recording=recording._replace(steps=path), are_others_fixed=False
    )
    descent = DescentPathDisplay._from_section(section).plot(path_ax)
    loss = LossCurveDisplay(recording.losses[: len(path)]).plot(loss_ax, marker="")
    traces = [
        (display.line_, display.line_.get_xydata()) for display in (descent, loss)
    ]
    loss_ax.set_title(" ")
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # the axes must not move between frames

    def draw_frame(iteration: int) -> None:
        predictions = frames[np.searchsorted(iterations, iteration)]
        if chosen:
            fit.line_.set_ydata(predictions)
        else:
            fit.scatter_.set_offsets(np.column_stack([actual, predictions]))
        for line, points in traces:
            line.set(
                data=points[: iteration + 1].T, marker="o", markersize=6, markevery=[-1]
            )
        loss_ax.set_title(
            f"Iteration {iteration:,}: J = {recording.losses[iteration]:.4g}"
        )

    animation = FuncAnimation(
        figure, draw_frame, iterations.tolist(), interval=_FRAME_INTERVAL
    )
    vars(animation).update(_repr_html_=animation.to_jshtml, _draw_was_started=True)
    return animation


def _choose_iterations(count: int, has_diverged: bool) -> Indices:
    """Return the iterations to show: the first ones, and then in geometric steps."""
    if has_diverged or count <= _MAX_FRAME_COUNT:
        return np.arange(min(count, _MAX_DIVERGING_FRAMES) if has_diverged else count)
    spaced = np.geomspace(1, count, _MAX_FRAME_COUNT).round().astype(np.intp) - 1
    return np.maximum(spaced, np.arange(_MAX_FRAME_COUNT))
