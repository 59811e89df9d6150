"""The result of `compute_coefficient_table`, and its presentation."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from html import escape
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sklearn_gdlr._inference.hypotheses import (
    Hypothesis,
    TermEstimates,
    build_restrictions,
    compute_wald_test,
)
from sklearn_gdlr._inference.terms import list_names
from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr.wald_test import WaldTest

if TYPE_CHECKING:
    import pandas as pd

COLUMN_FORMATS = {
    "coef": ".6g",
    "std_error": ".4g",
    "t_statistic": ".2f",
    "p_value": ".3g",
    "ci_lower": ".5g",
    "ci_upper": ".5g",
    "vif": ".3g",
}


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientTable:
    """Coefficients with standard errors, as returned by `compute_coefficient_table`.

    It prints as an aligned table, and shows as HTML in a notebook. The arrays have
    one value for each term, the intercept first. NaN is explained in `notes`.

    Attributes
    ----------
    terms : list of str
        The terms of `fitted_equation`, after "intercept".
    coef, std_error, t_statistic, p_value, ci_lower, ci_upper : ndarray
        The estimate, its standard error, the two-sided t test of 0, and the interval.
    vif : ndarray
        The variance inflation factor. NaN for the intercept.
    n_samples : int or float
        The number of observations.
    rank : int
        The number of independent parameters, including the intercept.
    r2, adjusted_r2, residual_std : float
        The goodness of fit. Without a constant, R² is about zero and not the mean.
    f_statistic, f_p_value : float
        The test that all coefficients but the intercept are 0.
    cov_type : str
        The kind of standard error.
    confidence_level : float
        The coverage of the intervals.
    notes : list of str
        What a reader must know about these numbers.
    max_lag : int or None
        The lag of HAC standard errors.
    """

    terms: list[str]
    coef: Floats
    std_error: Floats
    t_statistic: Floats
    p_value: Floats
    ci_lower: Floats
    ci_upper: Floats
    vif: Floats
    n_samples: float
    rank: int
    r2: float
    adjusted_r2: float
    residual_std: float
    f_statistic: float
    f_p_value: float
    cov_type: str
    confidence_level: float
    notes: list[str]
    max_lag: int | None = None
    _estimates: TermEstimates | None = None
    _log_weight_sum: float | None = None  # of precision weights; None if unknown
    _is_picklable: bool = False  # whether a pickle includes _estimates

    @property
    def covariance(self) -> Floats:
        """The covariance matrix of `coef`. It is NaN where `std_error` is."""
        estimates = self._get_estimates()
        matrix = estimates.covariance.compute_matrix(estimates.whitened)
        is_unknown = np.isnan(self.std_error)
        matrix[is_unknown] = np.nan
        matrix[:, is_unknown] = np.nan
        return matrix

    @property
    def degrees_of_freedom(self) -> float:
        """The residual degrees of freedom: `n_samples` less `rank`."""
        return self.n_samples - self.rank

    @property
    def log_likelihood(self) -> float:
        """The maximum log-likelihood under independent normal noise."""
        if self._log_weight_sum is None:
            raise ValueError(
                "The likelihood depends on each precision weight, and this table has "
                "no record of them. Compute it again with X, y and any sample_weight."
            )
        count = self.n_samples
        with np.errstate(divide="ignore"):  # an exact fit has infinite likelihood
            log_variance = 2 * np.log(self.residual_std)
        log_variance += np.log(self.degrees_of_freedom / count)
        deviance = count * (np.log(2 * np.pi) + log_variance + 1)
        return float(self._log_weight_sum - deviance) / 2

    @property
    def aic(self) -> float:
        """Akaike's information criterion, with `rank` parameters."""
        return 2 * self.rank - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with `rank` parameters."""
        return float(np.log(self.n_samples)) * self.rank - 2 * self.log_likelihood

    def test_hypothesis(self, terms: Hypothesis, value: float = 0) -> WaldTest:
        """Return a Wald test under the table's covariance.

        Parameters
        ----------
        terms : str, list of str or mapping from str to float
            Names test that each coefficient equals `value`. The name of a one-hot
            encoded column tests that its categories do not differ. A mapping from term
            to weight tests that one linear combination equals `value`.
        value : float, default=0
            The value under the null hypothesis.

        Returns
        -------
        test : WaldTest
        """
        estimates = self._get_estimates()
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise ValueError(f"value must be a finite number. Got {value!r}.")
        names = terms if isinstance(terms, Mapping) else list_names(terms)
        if value and not estimates.dummy_sets.keys().isdisjoint(names):
            raise ValueError(
                "An encoded column tests that its categories do not differ, so value "
                f"must be 0. Got {value!r}. To compare two, pass their terms."
            )
        restrictions = build_restrictions(names, self.terms, estimates.dummy_sets)
        return compute_wald_test(estimates, restrictions, value, self.confidence_level)

    def to_frame(self) -> "pd.DataFrame":  # noqa: UP037
        """Return the arrays as a pandas frame indexed by term."""
        import pandas as pd  # optional, and help() would resolve a lazy import

        columns = {name: getattr(self, name) for name in COLUMN_FORMATS}
        return pd.DataFrame(columns, index=pd.Index(self.terms, name="term"))

    def __getstate__(self) -> dict[str, Any]:
        # With coef, the covariance can reveal a training row.
        estimates = self._estimates if self._is_picklable else None
        return vars(self) | {"_estimates": estimates and estimates.encode_fields()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = state.get("_estimates")
        vars(self).update(
            state, _estimates=fields and TermEstimates.decode_fields(fields)
        )

    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return replace(self, **deepcopy(vars(self), memo))

    def __repr__(self) -> str:
        rows = self._format_cells()
        columns = zip(*rows, strict=True)
        term_width, *cell_widths = (max(map(len, column)) for column in columns)
        lines = []
        for term, *cells in rows:
            aligned = map(str.rjust, cells, cell_widths, strict=True)
            lines.append("  ".join([term.ljust(term_width), *aligned]).rstrip())
        return "\n".join([*lines, "", *self._format_footer()])

    def _repr_html_(self) -> str:
        header, *rows = self._format_cells()
        body = _format_html_row(header, "th")
        body += "".join(_format_html_row(row, "td") for row in rows)
        footer = "<br>".join(map(_escape_html, self._format_footer()))
        # These classes keep MathJax from typesetting a name that contains dollar signs.
        classes = "tex2jax_ignore mathjax_ignore"
        return f'<div class="{classes}"><table>{body}</table><p>{footer}</p></div>'

    def _get_estimates(self) -> TermEstimates:
        if self._estimates is None:
            raise ValueError(
                "The covariance was left out of this table's pickle, because it can "
                "reveal a training row. Compute the table again, or save its "
                "covariance and tests themselves. Up to 5,000 features, a fit with "
                "store_statistics=True also retains it."
            )
        return self._estimates

    def _format_cells(self) -> list[list[str]]:
        rows = [["term", *COLUMN_FORMATS]]
        for index, term in enumerate(self.terms):
            row = [term if term.isprintable() else repr(term)]
            for name, spec in COLUMN_FORMATS.items():
                cell = format(getattr(self, name)[index], spec)
                row.append("" if name == "vif" and cell == "nan" else cell)
            rows.append(row)
        return rows

    def _format_footer(self) -> list[str]:
        lag = "" if self.max_lag is None else f" (max_lag {self.max_lag})"
        f_test = f", F {self.f_statistic:.4g} (p {self.f_p_value:.3g})"
        return [
            f"{self.n_samples:,} observations, rank {self.rank}, {self.cov_type} "
            f"standard errors{lag}, {100 * self.confidence_level:g}% intervals",
            f"R² {self.r2:.4f}, adjusted {self.adjusted_r2:.4f}, residual std "
            f"{self.residual_std:.4g}{'' if np.isnan(self.f_statistic) else f_test}",
            *self.notes,
        ]


def _format_html_row(row: list[str], tag: str) -> str:
    cells = "".join(f"<{tag}>{_escape_html(cell)}</{tag}>" for cell in row)
    return f"<tr>{cells}</tr>"


def _escape_html(text: str) -> str:
    return escape(text).replace("$", "<span>$</span>")
