"""The result of `compute_coefficient_table`, and its presentation."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

from sklearn_gdlr._linalg.array_api import Floats

if TYPE_CHECKING:
    import pandas as pd

_COLUMN_FORMATS = {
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

    def to_frame(self) -> "pd.DataFrame":  # noqa: UP037
        """Return the arrays as a pandas frame indexed by term."""
        import pandas as pd  # optional, and help() would resolve a lazy import

        columns = {name: getattr(self, name) for name in _COLUMN_FORMATS}
        return pd.DataFrame(columns, index=pd.Index(self.terms, name="term"))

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

    def _format_cells(self) -> list[list[str]]:
        rows = [["term", *_COLUMN_FORMATS]]
        for index, term in enumerate(self.terms):
            row = [term if term.isprintable() else repr(term)]
            for name, spec in _COLUMN_FORMATS.items():
                cell = format(getattr(self, name)[index], spec)
                row.append("" if name == "vif" and cell == "nan" else cell)
            rows.append(row)
        return rows

    def _format_footer(self) -> list[str]:
        return [
            f"{self.n_samples:,} observations, rank {self.rank}, {self.cov_type} "
            f"standard errors, {100 * self.confidence_level:g}% intervals",
            f"R² {self.r2:.4f}, adjusted {self.adjusted_r2:.4f}, residual std "
            f"{self.residual_std:.4g}, F {self.f_statistic:.4g} (p "
            f"{self.f_p_value:.3g})",
            *self.notes,
        ]


def _format_html_row(row: list[str], tag: str) -> str:
    cells = "".join(f"<{tag}>{_escape_html(cell)}</{tag}>" for cell in row)
    return f"<tr>{cells}</tr>"


def _escape_html(text: str) -> str:
    return escape(text).replace("$", "<span>$</span>")
