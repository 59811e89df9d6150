"""A fitted model as an equation in the user's own units and column names."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, is_regressor
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlr._data.inputs.labels import get_column_labels
from sklearn_gdlr._data.prediction import stack_model, unstack_model
from sklearn_gdlr._estimator.state import get_recorded_labels, get_scale_exponents
from sklearn_gdlr._estimator.validation import check_same_labels
from sklearn_gdlr._linalg.array_api import Array, Floats
from sklearn_gdlr._symbolic.evaluation import evaluate_terms
from sklearn_gdlr._symbolic.expansion import expand_model
from sklearn_gdlr._symbolic.pickle_policy import check_picklable
from sklearn_gdlr._symbolic.pipelines import split_model, transform_target
from sklearn_gdlr._symbolic.precision import estimate_precision
from sklearn_gdlr._symbolic.text import (
    escape_latex,
    format_latex_number,
    format_latex_term,
    format_sum,
    format_term,
)
from sklearn_gdlr._symbolic.tracing import (
    Term,
    Variable,
    describe_step,
    list_raw_variables,
)

if TYPE_CHECKING:
    import pandas as pd

_MAX_LATEX_TERMS = 200


@dataclass(frozen=True, repr=False, eq=False)
class Equation:
    """``intercept + Σ coef · term``, as returned by `fitted_equation`.

    ``str`` gives `digits` significant digits, and ``f"{equation:.3g}"`` any other
    format. The text omits terms that are zero but for rounding, and puts a name that
    is not an identifier in backticks. A notebook shows LaTeX.

    `evaluate` needs the fitted steps that are not multiplied out. Pickling raises
    `pickle.PicklingError` unless they are known to hold no training rows.

    Attributes
    ----------
    terms : list of str
        The name of each term, such as ``"width·depth"`` or ``"[region = north]"``.
    coef : ndarray of shape (n_terms,) or (n_targets, n_terms)
        The coefficient of each term.
    intercept : float or ndarray of shape (n_targets,)
        The constant.
    factors : list of tuple of int
        The variables that each term multiplies: ``(0, 0, 1)`` is x0²·x1. The raw
        columns come first, and then the outputs of steps that are not polynomial.
    feature_names : list of str
        The names of the raw columns.
    rounding : ndarray of shape (n_terms + 1, n_targets)
        How large each coefficient, then the constant, may be from rounding alone.
    digits : int
        Six, or more where six would not reproduce the predictions.
    """

    terms: list[str]
    coef: Floats
    intercept: Floats
    factors: list[Term]
    feature_names: list[str]
    rounding: Floats
    digits: int
    # These are builtins and public classes, so that a pickle opens in later releases.
    _variables: Sequence[tuple[Any, ...]] = ()
    _target_transformers: Sequence[Any] = ()
    _column_labels: Sequence[str] | None = None  # of the training frame, if any

    def evaluate(self, X: Any) -> Array:
        """Return what the model predicts for raw rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The columns, in the order of `feature_names`.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The value of the equation, after the inverse of any transform of y.
        """
        self._check_columns(X)
        model = stack_model(self.coef, self.intercept)
        result = evaluate_terms(
            X,
            self._get_variables(),
            self.factors,
            model,
            column_count=len(self.feature_names),
        )
        result = result[:, 0] if self.coef.ndim == 1 else result
        return transform_target(list(self._target_transformers), result, inverse=True)

    def to_frame(self) -> "pd.DataFrame":  # noqa: UP037
        """Return the coefficients as a pandas frame by term, the intercept first."""
        import pandas as pd  # optional, and help() would resolve a lazy import

        model = np.roll(stack_model(self.coef, self.intercept), 1, axis=0)
        index = pd.Index(["intercept", *self.terms], name="term")
        targets = [f"y{j}" for j in range(model.shape[1])]
        columns = ["coef"] if self.coef.ndim == 1 else targets
        return pd.DataFrame(model, index=index, columns=columns)

    def to_sql(self, dialect: str = "duckdb") -> str:
        """Return one SQL expression over the raw columns that reproduces `predict`.

        The columns are quoted identifiers with the names of the training frame, or
        x0, x1, … for an array. Arithmetic is in double precision. NULL is the missing
        value. The result is NULL where the equation needs a value that `predict`
        rejects, such as an unknown category with ``handle_unknown="error"``.

        Parameters
        ----------
        dialect : str, default="duckdb"
            The name of a sqlglot dialect, such as "sqlite" or "postgres".

        Returns
        -------
        sql : str
            The expression, for the select list of a query.

        Raises
        ------
        ImportError
            If sqlglot, the extra ``sql``, is not installed.
        ValueError
            If a step has no SQL form, `dialect` is unknown, or there are several
            targets.

        Examples
        --------
        >>> import sqlite3
        >>> import pandas as pd
        >>> from sklearn_gdlr import GDLinearRegression, fitted_equation
        >>> X = pd.DataFrame({"width": [10, 12, 20, 15]})
        >>> model = GDLinearRegression().fit(X, 80 + 2 * X["width"])
        >>> sql = fitted_equation(model).to_sql("sqlite")
        >>> connection = sqlite3.connect(":memory:")
        >>> query = f"SELECT ROUND({sql}, 6) FROM (SELECT 30 AS width)"
        >>> connection.execute(query).fetchall()
        [(140.0,)]
        >>> connection.close()
        """
        if find_spec("sqlglot") is None:
            raise ImportError(
                "to_sql needs sqlglot. Install it with "
                "`pip install 'sklearn-gdlr[sql]'`."
            )
        # sqlglot is optional, and help() would resolve a lazy import.
        from sklearn_gdlr._symbolic.sql import generate_sql

        return generate_sql(
            self._column_labels or self.feature_names,
            self._get_variables(),
            self.factors,
            stack_model(self.coef, self.intercept),
            target_transformers=self._target_transformers,
            dialect_name=dialect,
        )

    def __getstate__(self) -> dict[str, Any]:
        chains = [variable.chain for variable in self._get_variables()]
        steps = {id(step): step for chain in chains for step in chain}
        check_picklable([*steps.values(), *self._target_transformers])
        return vars(self)

    # Copies stay in memory, so they bypass the check in __getstate__.
    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **deepcopy(values, memo))

    def __format__(self, spec: str) -> str:
        def format_number(value: float) -> str:
            return format(value, spec or f".{self.digits}g")

        lines = self._format_lines(format_term, format_number, "·")
        if self.coef.ndim == 1 and not self._target_transformers:
            return lines[0][1]
        return "\n".join(f"{target} = {line}" for target, line in lines)

    def __repr__(self) -> str:
        return format(self)

    def _repr_latex_(self) -> str | None:
        if len(self.terms) > _MAX_LATEX_TERMS:
            return None
        lines = self._format_lines(
            format_latex_term,
            lambda v: format_latex_number(f"{v:.{self.digits}g}"),
            r" \cdot ",
        )
        return "\n".join(
            f"$${escape_latex(target)} = {line}$$" for target, line in lines
        )

    def _format_lines(
        self,
        format_product: Callable[[Term, list[str]], str],
        format_number: Callable[[float], str],
        times: str,
    ) -> list[tuple[str, str]]:
        """Return the two sides of each target's equation."""
        model = stack_model(self.coef, self.intercept)
        model[np.abs(model) <= self.rounding] = 0.0
        labels = [variable.label for variable in self._get_variables()]
        lines = []
        for index, (*coef, intercept) in enumerate(model.T):
            target = self._name_target(index)
            pairs = zip(coef, self.factors, strict=True)
            terms = (
                (value, format_product(term, labels)) for value, term in pairs if value
            )
            lines.append((target, format_sum(intercept, terms, format_number, times)))
        return lines

    def _name_target(self, index: int) -> str:
        """Return the left side of an equation: log(y0), or PCA(y)[0]."""
        suffix = ""
        if self.coef.ndim == 1:
            target = "y"
        elif all(map(_is_columnwise, self._target_transformers)):
            target = f"y{index}"
        else:
            target = "y"
            suffix = f"[{index}]"
        for step in self._target_transformers:
            target = f"{describe_step(step)}({target})"
        return target + suffix

    def _get_variables(self) -> list[Variable]:
        if self._variables:
            return [Variable(*values) for values in self._variables]
        return list_raw_variables(self.feature_names)

    def _check_columns(self, X: Any) -> None:
        labels = get_column_labels(X)
        names = self.feature_names
        is_named = names != [f"x{j}" for j in range(len(names))]
        expected = self._column_labels or (names if is_named else None)
        if labels is not None and expected:
            labels = list(map(str, labels))
            if is_named or set(labels) == set(expected):
                check_same_labels("X", labels, expected)
        shape = (0, len(labels)) if labels else np.shape(X)
        if tuple(shape[1:]) != (len(names),):
            raise ValueError(
                f"X must have the {len(names)} columns {names[:20]}, in order."
            )


def fitted_equation(model: Any) -> Equation:
    """Return a fitted model as an equation in the raw input columns.

    It multiplies out linear scalers, `PolynomialFeatures`, `PCA` and feature
    selectors, also within a `ColumnTransformer` or `FeatureUnion`. One-hot columns
    become terms such as ``[region = north]``, and the outputs of any other step become
    terms under their own names, as do those of a step that overrides `transform`.
    Where raw powers would cancel, terms are centered, as in ``(year - 1990)³``.

    Parameters
    ----------
    model : fitted estimator, Pipeline, search or TransformedTargetRegressor
        Its last step is a linear regressor.

    Returns
    -------
    equation : Equation
        On raw X it gives what ``model.predict`` gives.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_gdlr import FeatureScaler, GDLinearRegression, fitted_equation
    >>> X = pd.DataFrame({"width": [10, 12, 20, 15], "depth": [30, 20, 25, 40]})
    >>> price = 80 + 2 * X["width"] - 0.5 * X["depth"]
    >>> model = make_pipeline(FeatureScaler(), GDLinearRegression()).fit(X, price)
    >>> print(fitted_equation(model))
    80 + 2·width - 0.5·depth
    """
    check_is_fitted(model)
    parts = split_model(model)
    parts.check_predict()
    if not _is_linear_regressor(parts.regressor):
        raise ValueError(
            f"The last step, {parts.regressor_name!r}, must be a linear regressor: "
            "one whose prediction is X·coef_ + intercept_."
        )
    expansion = expand_model(parts)
    coef, intercept = unstack_model(
        expansion.matrix @ expansion.model,
        is_target_1d=np.ndim(parts.regressor.coef_) == 1,
    )
    # Copies keep the equation valid when the model is fitted again.
    variables = deepcopy([tuple(variable) for variable in expansion.variables])
    exponents = get_scale_exponents(parts.regressor)
    column_labels, _ = get_recorded_labels(parts.first_step)
    rounding, digits = estimate_precision(expansion, exponents)
    return Equation(
        terms=expansion.name_terms(),
        coef=coef,
        intercept=intercept,
        factors=expansion.terms,
        feature_names=expansion.feature_names,
        rounding=rounding,
        digits=digits,
        _variables=variables,
        _target_transformers=deepcopy(parts.target_transformers),
        _column_labels=column_labels,
    )


def _is_columnwise(step: Any) -> bool:
    is_ufunc = isinstance(getattr(step, "func", None), np.ufunc)
    return is_ufunc or isinstance(step, OneToOneFeatureMixin)


def _is_linear_regressor(step: Any) -> bool:
    """A generalized linear model has `coef_` and `intercept_` too, but also a link."""
    if isinstance(step, TweedieRegressor):
        return step.link == "identity" or (step.link == "auto" and step.power <= 0)
    # Partial least squares centers X before it applies coef_.
    centers_input = hasattr(step, "x_loadings_")
    if centers_input or isinstance(step, PoissonRegressor | GammaRegressor):
        return False
    return is_regressor(step) and hasattr(step, "coef_") and hasattr(step, "intercept_")
