"""The cost curves of several learning rates: too small, right, and too large."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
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

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The curves.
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
    ) -> None:
        self.learning_rates = learning_rates
        self.loss_curves = loss_curves
        self.outcomes = outcomes
        self.max_learning_rate = max_learning_rate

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
        display = cls(rates, curves, outcomes, runs[0].max_learning_rate)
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
        _style.draw_legend(ax, title="Learning rate", is_beside=True)
        ax.set_title(f"Largest stable rate: {self.max_learning_rate:.3g}")
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    def _set_limits(self, ax: Any, used: Floats | None) -> None:
        """Show the curves that decrease, and let the others leave through the top."""
        costs = np.concatenate(self.loss_curves)
        costs = costs[np.isfinite(costs) & (costs > 0)]
        if not len(costs):
            _style.format_cost_axes(ax, costs)
            return
        top = costs.max() if set(self.outcomes) == {"diverged"} else 4 * costs[0]
        _style.format_cost_axes(ax, np.array([top, costs.min()]))
        _style.set_limits(ax, 1, costs.min() / 1.5, top, used)
        longest = max(len(curve) - 1 for curve in self.loss_curves)
        if longest > _MAX_LINEAR_ITERATIONS and ax.get_xscale() == "linear":
            ax.set_xscale("symlog", linthresh=1, linscale=0.3)
            _style.set_limits(ax, 0, 0, 1.2 * longest, used)
            ax.xaxis.set_major_formatter("{x:,.0f}")
