"""The cost curves of several learning rates: too small, right, and too large."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._solvers.result import FitResult
from sklearn_gdlr._solvers.solve import find_optimum
from sklearn_gdlr.plots import _style
from sklearn_gdlr.plots._recording import (
    fit_transformers,
    get_regressor,
    record_descent,
)

_FRACTIONS_OF_LIMIT = (0.003, 0.01, 0.03, 0.1, 0.3, 0.9, 1.1)
_LINE_STYLES = {
    "converged": "-",
    "slow": "--",
    "oscillating": "-.",
    "noisy": "-.",
    "diverged": ":",
}
_MAX_LINEAR_ITERATIONS = 30
_MAX_SCALE_RATIO = 10  # the condition number of the Hessian is about its square
_MIN_VISIBLE_COST = 1e-12  # relative to the first cost; a lower optimum is an exact fit


class LearningRateDisplay:
    """One cost curve for each learning rate, diverging ones included.

    Parameters
    ----------
    learning_rates : sequence of float
        The rates.
    loss_curves : sequence of ndarray
        J at each iteration, for each rate.
    outcomes : sequence of {"converged", "slow", "oscillating", "noisy", "diverged"}
        How each descent ended. At `max_iter`, a "slow" one needs a higher rate, an
        "oscillating" one overshoots the minimum, and a "noisy" one is a mini-batch
        descent at its noise floor.
    max_learning_rate : float
        The largest stable rate.
    min_cost : float, default=None
        J at the optimum, which is drawn as a horizontal line.
    needs_scaling : bool, default=False
        Whether the title advises scaling the features. `from_estimator` sets it if
        their scales differ widely and no rate converges.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The curves.
    optimum_line_ : matplotlib Line2D or None
        The line at `min_cost`.
    ax_, figure_ : matplotlib Axes and Figure
        Where they were drawn.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression, LearningRateDisplay
    >>> X, y = [[-1], [0], [1]], [1, 3, 5]
    >>> display = LearningRateDisplay.from_estimator(
    ...     GDLinearRegression(), X, y, learning_rates=[0.001, 0.3, 3]
    ... )
    >>> display.outcomes
    ['slow', 'converged', 'diverged']
    """

    def __init__(
        self,
        learning_rates: Sequence[float],
        loss_curves: Sequence[Floats],
        outcomes: Sequence[str],
        max_learning_rate: float | None,
        *,
        min_cost: float | None = None,
        needs_scaling: bool = False,
    ) -> None:
        self.learning_rates = learning_rates
        self.loss_curves = loss_curves
        self.outcomes = outcomes
        self.max_learning_rate = max_learning_rate
        self.min_cost = min_cost
        self.needs_scaling = needs_scaling

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        learning_rates: Sequence[float] | None = None,
        *,
        ax: Any = None,
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fit a copy of the estimator at each rate, and draw the curves.

        Parameters
        ----------
        estimator : GDLinearRegression or Pipeline
            Fitted or not. If its solver has no rate, "batch" is used.
        X : array-like of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        learning_rates : sequence of float, default=None
            By default seven, from 0.003 to 1.1 times the largest stable one.
        ax : matplotlib Axes, default=None
            Where to draw. By default a new figure.
        name : str, default=None
            A prefix for the labels in the legend.
        line_kwargs : dict, default=None
            Properties of the curves.
        **fit_params : dict
            For the regressor's `fit`: `sample_weight`, `coef_init`, `intercept_init`.

        Returns
        -------
        display : LearningRateDisplay
            The drawn display.
        """
        _style.import_pyplot()
        regressor = get_regressor(estimator)
        solver = "batch" if regressor.solver == "conjugate" else regressor.solver
        _, X, _ = fit_transformers(estimator, X, y)
        record = partial(record_descent, regressor, X, y, fit_params, solver=solver)
        if learning_rates is None:
            limit = record(learning_rate=1.0, max_iter=0).max_learning_rate or 1.0
            learning_rates = [
                float(f"{limit * fraction:.2g}") for fraction in _FRACTIONS_OF_LIMIT
            ]
        rates = np.ravel(learning_rates).tolist()
        if not rates or any(isinstance(rate, str) for rate in rates):
            raise ValueError(f"learning_rates must hold numbers. Got {rates}.")
        runs = [record(learning_rate=rate) for rate in rates]
        curves = [run.losses for run in runs]
        outcomes = [run.outcome for run in runs]
        problem = runs[0].problem
        with np.errstate(all="ignore"):
            optimum = find_optimum(problem)
            is_unscaled = _has_unequal_scales(optimum, problem.fit_intercept)
        display = cls(
            rates,
            curves,
            outcomes,
            runs[0].max_learning_rate,
            min_cost=float(optimum.losses[-1]),
            needs_scaling=is_unscaled and "converged" not in outcomes,
        )
        return display.plot(ax, name=name, line_kwargs=line_kwargs)

    def plot(
        self,
        ax: Any = None,
        *,
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw the display, and return it. See `from_estimator` for the parameters."""
        ax = _style.get_axes(ax, width=7.6)
        used = _style.get_used_limits(ax)
        self.lines_ = []
        runs = zip(self.learning_rates, self.loss_curves, self.outcomes, strict=True)
        for rate, curve, outcome in runs:
            has_converged = outcome == "converged"
            note = f"converged by {len(curve) - 1:,}" if has_converged else outcome
            line = _style.draw_line(
                ax,
                np.column_stack([np.arange(len(curve)), curve]),
                line_kwargs,
                linestyle=_LINE_STYLES[outcome],
                linewidth=1.8,
                marker="o" if has_converged else "",
                markevery=[-1],
                label=_style.add_prefix(name, f"{rate:g}: {note}"),
            )
            self.lines_.append(line)
        self._set_limits(ax, used)
        self.optimum_line_ = self._draw_optimum(ax, name)
        _style.draw_legend(ax, title="Learning rate", is_beside=True)
        title = f"Largest stable rate: {self.max_learning_rate:.3g}"
        if self.needs_scaling:
            title += "\nScale X: FeatureScaler()"
        ax.set_title(title, fontsize="medium")
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    def _draw_optimum(self, ax: Any, name: str | None) -> Any:
        if self.min_cost is None or not np.isfinite(self.min_cost):
            return None
        return ax.axhline(
            self.min_cost,
            color=_style.get_foreground_color(),
            linewidth=0.8,
            zorder=1.9,  # behind the curves that reach it
            label=_style.add_prefix(name, f"Optimum: J = {self.min_cost:.4g}"),
        )

    def _set_limits(self, ax: Any, used: Floats | None) -> None:
        """Show the curves that decrease, and let the others leave through the top."""
        costs = np.concatenate(self.loss_curves)
        costs = costs[np.isfinite(costs) & (costs > 0)]
        if not len(costs):
            _style.format_cost_axes(ax, costs)
            return
        top = costs.max() if set(self.outcomes) == {"diverged"} else 4 * costs[0]
        bottom = float(costs.min())
        if self.min_cost and self.min_cost > _MIN_VISIBLE_COST * costs[0]:
            bottom = min(bottom, self.min_cost)
        _style.format_cost_axes(ax, np.array([top, bottom]))
        _style.set_limits(ax, 1, bottom / 1.5, top, used)
        longest = max(len(curve) - 1 for curve in self.loss_curves)
        if longest > _MAX_LINEAR_ITERATIONS and ax.get_xscale() == "linear":
            ax.set_xscale("symlog", linthresh=1, linscale=0.3)
            _style.set_limits(ax, 0, 0, 1.2 * longest, used)
            ax.xaxis.set_major_formatter("{x:,.0f}")


def _has_unequal_scales(result: FitResult, has_intercept: bool) -> bool:
    """Return whether the scales or the offsets of the columns slow a descent."""
    feature_count = len(result.model) - 1
    std = result.std[:feature_count]
    rms = np.hypot(result.mean[:feature_count], std)
    scales = np.concatenate([std[std > 0], rms[std > 0]])
    if has_intercept:
        scales = np.append(scales, 1.0)
    return bool(len(scales) and scales.max() > _MAX_SCALE_RATIO * scales.min())
