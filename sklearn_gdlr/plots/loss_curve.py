"""The cost against iteration."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._estimator.state import is_checkpoint
from sklearn_gdlr._linalg.array_api import move_to_host
from sklearn_gdlr._symbolic.pipelines import split_model
from sklearn_gdlr.plots import _style

_MAX_MARKED_POINTS = 30


class LossCurveDisplay:
    """The cost J at each iteration. It should decrease, and then level off.

    Parameters
    ----------
    loss_curve : array-like of shape (n_iterations + 1,)
        J at the start and after each iteration.
    is_unconverged : bool, default=False
        Whether the legend says "Not converged", since a slow descent also levels off.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_gdlr import GDLinearRegression, LossCurveDisplay
    >>> model = GDLinearRegression(0.1).fit([[-1], [0], [1]], [1, 3, 5])
    >>> LossCurveDisplay.from_estimator(model).ax_.get_ylabel()
    'Cost J'
    """

    def __init__(self, loss_curve: Any, *, is_unconverged: bool = False) -> None:
        self.loss_curve = move_to_host(loss_curve)
        self.is_unconverged = is_unconverged

    @classmethod
    def from_estimator(
        cls,
        fitted: Any,
        *,
        ax: Any = None,
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
        **properties: Any,
    ) -> Self:
        """Draw the `loss_curve_` of a fitted model.

        Parameters
        ----------
        fitted : GDLinearRegression, GDHuberRegression or Pipeline
            A fitted model.
        ax : matplotlib Axes, default=None
            Where to draw. By default a new figure.
        name : str, default=None
            The name of the curve in the legend.
        line_kwargs : dict, default=None
            Properties of the curve.
        **properties : dict
            The same, as keywords.

        Returns
        -------
        display : LossCurveDisplay
            The drawn display.
        """
        check_is_fitted(fitted)
        regressor = split_model(fitted).regressor
        if not hasattr(regressor, "loss_curve_"):
            raise TypeError(
                "This plot needs a regressor with loss_curve_. Got "
                f"{type(regressor).__name__}."
            )
        has_converged = getattr(regressor, "converged_", True)
        # After partial_fit, converged_ can be False because the optimum is unknown.
        is_unconverged = not (has_converged or is_checkpoint(regressor))
        display = cls(regressor.loss_curve_, is_unconverged=is_unconverged)
        return display.plot(ax, name=name, line_kwargs=line_kwargs, **properties)

    def plot(
        self,
        ax: Any = None,
        *,
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
        **properties: Any,
    ) -> Self:
        """Draw the display, and return it. See `from_estimator` for the parameters."""
        ax = _style.get_axes(ax)
        points = np.column_stack([np.arange(len(self.loss_curve)), self.loss_curve])
        marker = "o" if len(points) <= _MAX_MARKED_POINTS else ""
        properties |= line_kwargs or {}
        label = name
        if self.is_unconverged:
            label = _style.add_prefix(name, "Not converged")
        self.line_ = _style.draw_line(
            ax, points, properties, marker=marker, label=label
        )
        _style.format_cost_axes(ax, self.loss_curve)
        if label:
            _style.draw_legend(ax)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
