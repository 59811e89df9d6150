"""The cross-validated error, or the coefficients, against the penalty."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._estimator.sklearn_compat import get_input_feature_names
from sklearn_gdlr._estimator.state import get_coef_path
from sklearn_gdlr._linalg.array_api import Floats, move_to_host
from sklearn_gdlr._symbolic.pipelines import get_output_names, split_model
from sklearn_gdlr.cross_validation import GDLinearRegressionCV
from sklearn_gdlr.plots import _style

_MAX_NAMED_CURVES = 10
_MAX_CURVES = 200
_MAX_COMPARABLE_RATIO = 2  # of the standard deviations of two features


class RegularizationPathDisplay:
    """The error or the coefficients along a grid of penalties, with the choice marked.

    Parameters
    ----------
    penalties : ndarray of shape (n_penalties,)
        The grid.
    values : ndarray of shape (n_penalties, n_folds) or (n_penalties, n_features)
        The mean squared errors, or the coefficients.
    chosen : float
        The chosen penalty.
    parameter : str
        The name of the penalty.
    feature_names : sequence of str, default=None
        The names of the coefficients. None means that `values` holds errors.
    feature_scales : ndarray of shape (n_features,), default=None
        The standard deviations, by which the coefficients are multiplied
        before they are ranked and drawn. None draws the coefficients themselves.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The mean error, or the coefficients: at most the 200 largest.
    line_ : matplotlib Line2D
        The first of them.
    chosen_line_ : matplotlib Line2D
        The vertical line at the choice.
    ax_, figure_ : matplotlib Axes and Figure
        Where they were drawn.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn_gdlr import GDLinearRegressionCV, RegularizationPathDisplay
    >>> model = GDLinearRegressionCV().fit(*make_regression(50, 5, noise=9))
    >>> RegularizationPathDisplay.from_estimator(model).ax_.get_xlabel()
    'l2_regularization'
    """

    def __init__(
        self,
        penalties: Floats,
        values: Floats,
        chosen: float,
        parameter: str,
        feature_names: Sequence[str] | None = None,
        *,
        feature_scales: Floats | None = None,
    ) -> None:
        self.penalties = penalties
        self.values = values
        self.chosen = chosen
        self.parameter = parameter
        self.feature_names = feature_names
        self.feature_scales = feature_scales

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        kind: str = "error",
        ax: Any = None,
        name: str | None = None,
        line_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw the L1 grid at the chosen L2 penalty, or the L2 grid if L1 is fixed.

        Parameters
        ----------
        estimator : fitted GDLinearRegressionCV, or a Pipeline that ends in one
            The search.
        kind : {"error", "coef"}, default="error"
            Draw the mean squared error with its standard error, or each coefficient.
            If the features' scales differ, a coefficient is multiplied by its
            feature's standard deviation.
            There is no standard error if a pickle held only the mean over folds.
        ax : matplotlib Axes, default=None
            Where to draw. By default a new figure.
        name : str, default=None
            A prefix for the labels in the legend.
        line_kwargs : dict, default=None
            Properties of the curves.

        Returns
        -------
        display : RegularizationPathDisplay
            The drawn display.
        """
        _style.import_pyplot()
        check_is_fitted(estimator)
        parts = split_model(estimator)
        search = parts.regressor
        if not isinstance(search, GDLinearRegressionCV):
            raise TypeError(
                f"This plot needs a GDLinearRegressionCV. Got {type(search).__name__}."
            )
        if kind not in ("error", "coef"):
            raise ValueError(f"kind must be 'error' or 'coef'. Got {kind!r}.")
        errors = move_to_host(search.mse_path_)
        parameter = "l2_regularization"
        values = errors[0]
        if len(errors) > 1:
            parameter = "l1_regularization"
            l2_grid = move_to_host(search.l2_regularization_grid_)
            values = errors[:, np.abs(l2_grid - search.l2_regularization_).argmin()]
        names = None
        scales = None
        if kind == "coef":
            values, std = _load_coef_path(search)
            names = _get_feature_names(parts.transformers, search)
            scales = std if _are_scales_unequal(std[values.any(axis=0)]) else None
        grid = move_to_host(getattr(search, f"{parameter}_grid_"))
        chosen = getattr(search, f"{parameter}_")
        order = np.argsort(grid)
        display = cls(
            grid[order], values[order], chosen, parameter, names, feature_scales=scales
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
        positive = self.penalties[self.penalties > 0]
        if positive.size == len(self.penalties):
            ax.set_xscale("log")
        elif positive.size:
            ax.set_xscale("symlog", linthresh=positive.min())
        if self.feature_names is None:
            self.lines_ = [self._draw_error(ax, name, line_kwargs)]
            color = self.lines_[0].get_color()
        else:
            self.lines_ = self._draw_coefficients(ax, name, line_kwargs)
            color = _style.get_foreground_color()
        self.line_ = self.lines_[0]
        label = _style.add_prefix(name, f"Chosen: {self.chosen:.3g}")
        self.chosen_line_ = ax.axvline(
            self.chosen, color=color, linestyle=":", label=label
        )
        y_label = "Coefficient" if self.feature_names else "Mean squared error"
        if self.feature_scales is not None:
            y_label = "Coefficient × std"
        _style.set_labels(ax, self.parameter, y_label)
        named = [line for line in ax.lines if line.get_gid() != "unnamed"]
        _style.draw_legend(ax, named, is_beside=self.feature_names is not None)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self

    def _draw_error(self, ax: Any, name: str | None, line_kwargs: Any) -> Any:
        """Draw the mean over folds within its standard error, and return the line."""
        mean = np.nanmean(self.values, axis=1)
        points = np.column_stack([self.penalties, mean])
        label = _style.add_prefix(name, "Mean over folds")
        line = _style.draw_line(ax, points, line_kwargs, label=label)
        fold_count = self.values.shape[1]
        error = np.nanstd(self.values, axis=1) / np.sqrt(max(fold_count - 1, 1))
        style = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        ax.fill_between(self.penalties, mean - error, mean + error, **style)
        return line

    def _draw_coefficients(self, ax: Any, name: str | None, line_kwargs: Any) -> Any:
        """Only the largest get a color and a label, since the colors would repeat."""
        assert self.feature_names is not None
        effects = self.values
        if self.feature_scales is not None:
            effects = effects * self.feature_scales
        sizes = np.abs(effects).max(axis=0)
        ranked = np.argsort(-sizes, stable=True)[:_MAX_CURVES]
        color = _style.get_foreground_color()
        lines = {}
        for rank, index in enumerate(ranked):
            style = {"color": color, "alpha": 0.25, "linewidth": 0.8, "gid": "unnamed"}
            if rank < _MAX_NAMED_CURVES:
                style = {"label": _style.add_prefix(name, self.feature_names[index])}
            points = np.column_stack([self.penalties, effects[:, index]])
            lines[index] = _style.draw_line(ax, points, line_kwargs, **style)
        return [lines[index] for index in sorted(lines)]


def _load_coef_path(search: GDLinearRegressionCV) -> tuple[Floats, Floats]:
    stored = get_coef_path(search)
    if stored is None:
        raise ValueError(
            "A pickle omits the coefficient path, which would reveal "
            "statistics of the training rows. Fit the estimator again."
        )
    path, std = stored
    path = move_to_host(path)
    if path.shape[2] > 1:
        raise ValueError("kind='coef' shows one target. Fit one column of y.")
    return path[..., 0], std


def _are_scales_unequal(scales: Floats) -> bool:
    """Return whether coefficients of features with these scales are incomparable."""
    return bool(
        scales.max(initial=0) > _MAX_COMPARABLE_RATIO * scales.min(initial=np.inf)
    )


def _get_feature_names(
    transformers: list[Any], search: GDLinearRegressionCV
) -> list[str]:
    names = get_output_names(transformers)
    if names is None:
        names = get_input_feature_names(search)
    return [str(name) for name in names]
