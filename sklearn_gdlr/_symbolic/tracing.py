"""Trace fitted transformers: express each output column as a polynomial in variables.

A variable is a raw column, or an output of a step that is not polynomial. Each kind
of step has one handler, registered on `Tracer.trace_step`. A step that overrides
`transform` is opaque, whatever its kind.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from functools import reduce, singledispatchmethod
from math import comb, floor, log10
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from sklearn_gdlr._data.monomials import MAX_DENSE_COLUMNS, Monomials
from sklearn_gdlr._estimator.sklearn_compat import get_selected_columns
from sklearn_gdlr._linalg.array_api import move_to_host
from sklearn_gdlr._symbolic.mutation import modifies_input
from sklearn_gdlr._symbolic.overrides import find_override, overrides_library_transform
from sklearn_gdlr._symbolic.pipelines import list_steps
from sklearn_gdlr._symbolic.text import quote_name
from sklearn_gdlr.polynomial import PolynomialFeatures, get_monomials
from sklearn_gdlr.scaling import FeatureScaler

type Term = tuple[int, ...]  # the variables that are multiplied; () is the constant
type Polynomial = dict[Term, float]
type Columns = list[Polynomial]
type TransformerChain = tuple[Any, ...]  # fitted steps and column lists, from raw X

_ONE: Polynomial = {(): 1.0}


class Variable(NamedTuple):
    """(value - offset) / scale, where the value is an output column of `chain`."""

    name: str
    label: str  # the name, made unambiguous within an equation
    chain: TransformerChain
    column: int
    offset: float = 0.0
    scale: float = 1.0


class Encoding(NamedTuple):
    """The dummies of a one-hot encoded column."""

    variables: list[int]
    is_complete: bool  # whether no category is dropped


class StepCall(NamedTuple):
    """What a step receives, where it is in the model, and how many outputs it has."""

    columns: Columns
    chain: TransformerChain
    output_count: int | None  # a FeatureUnion does not record it for its branches


class _Affine(NamedTuple):
    """slope × variable + constant."""

    variable: int
    slope: float
    constant: float


class Tracer:
    """Collects the variables. Those in `centers` are measured from that value."""

    def __init__(self, names: Sequence[str], centers: dict[int, float]) -> None:
        self.variables: list[Variable] = []
        self.suggested_centers: dict[int, float] = {}
        self.encodings: dict[str, Encoding] = {}
        self._centers = centers
        self.inputs = list(map(self._add_variable, list_raw_variables(names)))

    def trace_steps(self, steps: Sequence[Any], call: StepCall) -> Columns:
        """Return the outputs of a sequence of steps that follows `call.chain`."""
        columns = call.columns
        chain = call.chain
        for index, step in enumerate(steps, start=1):
            check_column_count(columns, getattr(step, "n_features_in_", None), chain)
            chain = (*chain, step)
            counts = (getattr(later, "n_features_in_", None) for later in steps[index:])
            output_count = next(filter(None, counts), call.output_count)
            is_overridden = find_override(step, "transform") is not None
            trace = self._trace_opaque if is_overridden else self.trace_step
            columns = trace(step, StepCall(columns, chain, output_count))
        return columns

    @singledispatchmethod
    def trace_step(self, step: Any, call: StepCall) -> Columns:
        """Return the outputs of `step`, the last item of `call.chain`."""
        return self._trace_opaque(step, call)

    def _trace_opaque(self, step: Any, call: StepCall) -> Columns:
        inputs = self._name_columns(call.columns)
        function = describe_step(step)
        names = _name_outputs(step, inputs, call.output_count)
        # An unchanged name would hide that the values changed.
        labels = [
            f"{function}({quote_name(n)})" if n in inputs else quote_name(n)
            for n in names
        ]
        existing = {variable.label for variable in self.variables}
        if not existing.isdisjoint(labels):
            names = labels = [f"{label}#{len(self.variables)}" for label in labels]
        variables = (
            Variable(label if name in inputs else name, label, call.chain, column)
            for column, (name, label) in enumerate(zip(names, labels, strict=True))
        )
        return list(map(self._add_variable, variables))

    @trace_step.register
    def _trace_function(self, step: FunctionTransformer, call: StepCall) -> Columns:
        return call.columns if step.func is None else self._trace_opaque(step, call)

    @trace_step.register
    def _trace_scaler(
        self,
        step: FeatureScaler
        | StandardScaler
        | RobustScaler
        | MaxAbsScaler
        | MinMaxScaler,
        call: StepCall,
    ) -> Columns:
        if getattr(step, "clip", False):
            return self._trace_opaque(step, call)
        parameters = list_offsets_and_scales(step, len(call.columns))
        outputs = []
        for column, (offset, scale) in zip(call.columns, parameters, strict=True):
            shifted = combine_polynomials([(1.0, column), (-offset, _ONE)])
            outputs.append(combine_polynomials([(1 / scale, shifted)]))
        return outputs

    @trace_step.register
    def _trace_expansion(
        self,
        step: PolynomialFeatures | preprocessing.PolynomialFeatures,
        call: StepCall,
    ) -> Columns:
        monomials = describe_terms(step)
        monomials.check_term_count("an equation")
        for column in call.columns:
            _check_power_size(column, monomials.max_degree)
            affine = _match_affine(column)
            if affine and abs(affine.constant) > 1:
                # Any center within a fraction of the scale will do, so keep it short.
                digits = 2 + floor(log10(abs(affine.slope)))
                center = -affine.constant / affine.slope
                self.suggested_centers[affine.variable] = round(center, digits)
        return [
            reduce(_multiply_polynomials, (call.columns[j] for j in factors), _ONE)
            for factors in monomials.generate_factors()
        ]

    @trace_step.register
    def _trace_projection(self, step: PCA | TruncatedSVD, call: StepCall) -> Columns:
        components = move_to_host(step.components_)
        if getattr(step, "whiten", False):
            std = np.sqrt(move_to_host(step.explained_variance_))[:, None]
            epsilon = np.finfo(step.components_.dtype).eps
            components = components / np.maximum(std, epsilon)
        mean = move_to_host(getattr(step, "mean_", np.zeros(len(call.columns))))
        weights = np.column_stack([components, -components @ mean]).tolist()
        inputs = [*call.columns, _ONE]
        return [combine_polynomials(zip(row, inputs, strict=True)) for row in weights]

    @trace_step.register
    def _trace_selector(self, step: SelectorMixin, call: StepCall) -> Columns:
        indices = np.arange(len(call.columns))[step.get_support()]
        return [call.columns[j] for j in indices]

    @trace_step.register
    def _trace_encoder(self, step: OneHotEncoder, call: StepCall) -> Columns:
        encoder = _copy_without_names(step)
        encoder.feature_name_combiner = lambda name, category: f"[{name} = {category}]"
        inputs = self._name_columns(call.columns)
        names = OneHotEncoder.get_feature_names_out(encoder, inputs)
        encoder.feature_name_combiner = lambda name, _: name
        sources = OneHotEncoder.get_feature_names_out(encoder, inputs)
        dropped = [None] * len(inputs) if step.drop_idx_ is None else step.drop_idx_
        for name, dropped_index in zip(inputs, dropped, strict=True):
            indices = len(self.variables) + np.flatnonzero(sources == name)
            self.encodings[name] = Encoding(indices.tolist(), dropped_index is None)
        variables = (
            Variable(name, name, call.chain, j) for j, name in enumerate(names)
        )
        return list(map(self._add_variable, variables))

    @trace_step.register
    def _trace_imputer(self, step: SimpleImputer, call: StepCall) -> Columns:
        """An imputed column keeps its name and its units."""
        columns, chain, _ = call
        names = self._name_columns(columns)
        keys = [str(j) for j in range(len(columns))]
        imputer = _copy_without_names(step)
        output_keys = SimpleImputer.get_feature_names_out(imputer, keys)
        taken_labels = {v.label for v in self.variables if _is_other_branch(v, chain)}
        outputs = []
        for position, key in enumerate(output_keys):
            j = int(key.removeprefix("missingindicator_"))
            name = names[j]
            label = quote_name(names[j])
            slope = 1.0
            constant = 0.0
            affine = _match_affine(columns[j])
            if affine:
                index, slope, constant = affine
                name, label, *_ = self.variables[index]
            if key not in keys:
                name = label = f"[{name} is missing]"
                slope = 1.0
                constant = 0.0
            if label in taken_labels:
                name = label = f"{label}#{len(self.variables)}"
            variable = Variable(
                name, label, chain, position, offset=constant, scale=slope
            )
            imputed = self._add_variable(variable)
            outputs.append(combine_polynomials([(slope, imputed), (constant, _ONE)]))
        return outputs

    @trace_step.register
    def _trace_branches(self, step: ColumnTransformer, call: StepCall) -> Columns:
        if has_interfering_slices(step):
            return self._trace_opaque(step, call)
        outputs = []
        for name, branch, key in step.transformers_:
            span = step.output_indices_[name]
            count = span.stop - span.start
            if count:
                indices = get_selected_columns(step, name)
                selection = indices[0] if isinstance(key, str | Integral) else indices
                columns = [call.columns[j] for j in indices]
                branch_call = StepCall(columns, (*call.chain[:-1], selection), count)
                outputs += self._trace_branch(step, name, branch, branch_call)
        return outputs

    @trace_step.register
    def _trace_union(self, step: FeatureUnion, call: StepCall) -> Columns:
        if has_interfering_branches(step, len(call.columns)):
            return self._trace_opaque(step, call)
        call = StepCall(call.columns, call.chain[:-1], output_count=None)
        return [
            output
            for name, branch in step.transformer_list
            if branch != "drop"
            for output in self._trace_branch(step, name, branch, call)
        ]

    def _trace_branch(
        self, parent: Any, name: str, branch: Any, call: StepCall
    ) -> Columns:
        weight = (parent.transformer_weights or {}).get(name, 1.0)
        outputs = self.trace_steps(_list_transformers(branch), call)
        return [combine_polynomials([(weight, output)]) for output in outputs]

    def _add_variable(self, variable: Variable) -> Polynomial:
        index = len(self.variables)
        center = self._centers.get(index)
        if not center:
            self.variables.append(variable)
            return {(index,): 1.0}
        label = f"({variable.label} {'-' if center > 0 else '+'} {abs(center):.15g})"
        offset = variable.offset + center * variable.scale
        self.variables.append(variable._replace(name=label, label=label, offset=offset))
        return {(index,): 1.0, (): center}

    def _name_columns(self, columns: Columns) -> list[str]:
        names = []
        for position, column in enumerate(columns):
            affine = _match_affine(column)
            if affine:
                name = self.variables[affine.variable].name
                is_identity = affine.slope == 1 and affine.constant == 0
                names.append(name if is_identity else f"scaled_{name}")
            else:
                names.append(f"derived{position}")
        return names


def list_raw_variables(names: Sequence[str]) -> list[Variable]:
    """Return a variable for each raw column."""
    return [Variable(name, quote_name(name), (), j) for j, name in enumerate(names)]


def describe_step(step: Any) -> str:
    """Return the name of a step's function, or else of its class."""
    name = getattr(getattr(step, "func", None), "__name__", type(step).__name__)
    return name if name.isidentifier() else "f"


def check_column_count(
    columns: Columns, expected_count: int | None, steps: Sequence[Any]
) -> None:
    """Raise an error unless `steps` name as many outputs as are expected."""
    if steps and expected_count is not None and len(columns) != expected_count:
        raise ValueError(
            f"The step {type(steps[-1]).__name__} names {len(columns)} outputs, but "
            f"the next step receives {expected_count}. Give each transformer in it "
            "that changes the number of columns its get_feature_names_out, or its "
            "feature_names_out if it is a FunctionTransformer."
        )


def combine_polynomials(parts: Iterable[tuple[float, Polynomial]]) -> Polynomial:
    """Return the sum of weight × polynomial."""
    result: defaultdict[Term, float] = defaultdict(float)
    for weight, polynomial in parts:
        for term, value in polynomial.items():
            result[term] += weight * value
    if result.get(()) == 0:
        del result[()]
    return dict(result)


def _multiply_polynomials(a: Polynomial, b: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for left, left_value in a.items():
        for right, right_value in b.items():
            term = tuple(sorted(left + right))
            result[term] = result.get(term, 0.0) + left_value * right_value
    return result


def _check_power_size(column: Polynomial, degree: int) -> None:
    """Raise an error if a power of the column has too many terms in raw variables."""
    variable_count = len({index for term in column for index in term})
    column_degree = max(map(len, column), default=0)
    product_count = comb(max(len(column), 1) + degree - 1, degree)
    monomial_count = comb(variable_count + column_degree * degree, variable_count)
    if min(product_count, monomial_count) > MAX_DENSE_COLUMNS:
        raise ValueError(
            f"PolynomialFeatures of degree {degree} receives a combination of "
            f"{variable_count:,} variables. Multiplied out, it is above the limit of "
            f"{MAX_DENSE_COLUMNS:,} terms for an equation. Lower degree, or pass only "
            "the steps from PolynomialFeatures on."
        )


def _list_transformers(branch: Any) -> list[Any]:
    return [step for _, step in list_steps(branch, method="transform")]


def has_interfering_branches(union: FeatureUnion, column_count: int) -> bool:
    """Return whether a branch changes the input that all branches share."""
    names = getattr(union, "feature_names_in_", None)
    branches = [branch for _, branch in union.transformer_list if branch != "drop"]
    return len(branches) > 1 and any(
        modifies_input(_list_transformers(branch), column_count, names)
        for branch in branches
    )


def has_interfering_slices(step: ColumnTransformer) -> bool:
    """Return whether a branch changes a view of columns that another branch reads."""
    branches = [
        (branch, key, get_selected_columns(step, name))
        for name, branch, key in step.transformers_
        if branch != "drop"
    ]
    reader_counts = Counter(j for _, _, indices in branches for j in indices)
    for branch, key, indices in branches:
        is_view = isinstance(key, slice | Integral)
        is_shared = any(reader_counts[j] > 1 for j in indices)
        steps = _list_transformers(branch)
        if is_view and is_shared and modifies_input(steps, len(indices), names=None):
            return True
    return False


def _name_outputs(step: Any, inputs: list[str], output_count: int | None) -> list[str]:
    """Return a name for each output of an opaque step."""
    names = _get_declared_names(step, inputs)
    if names is not None and not overrides_library_transform(step):
        return names
    if names is not None and output_count in (None, len(names)):
        # Inherited names describe the outputs of the base class.
        function = describe_step(step)
        return [n if n in inputs else f"{function}({n})" for n in names]
    output_count = output_count or len(inputs)
    is_ufunc = isinstance(getattr(step, "func", None), np.ufunc)
    if output_count == len(inputs) and (is_ufunc or len(inputs) == 1):
        return inputs
    # The step may have reordered or mixed the columns.
    return [f"{describe_step(step)}_{j}" for j in range(output_count)]


def _get_declared_names(step: Any, inputs: list[str]) -> list[str] | None:
    try:
        return list(_copy_without_names(step).get_feature_names_out(inputs))
    except AttributeError, ValueError:  # a nested step has no names, or other inputs
        return None


def _match_affine(column: Polynomial) -> _Affine | None:
    """Return (variable, slope, constant) if the column has that form."""
    match [term for term in column if term]:
        case [(index,)]:
            return _Affine(index, slope=column[index,], constant=column.get((), 0.0))
    return None


def _is_other_branch(variable: Variable, chain: TransformerChain) -> bool:
    """Return whether the variable is the output of a step that is not in `chain`."""
    if not variable.chain:
        return False
    return all(step is not variable.chain[-1] for step in chain)


def _copy_without_names(step: Any) -> Any:
    """Return a copy that accepts any input names."""
    step = copy(step)
    vars(step).pop("feature_names_in_", None)
    if getattr(step, "indicator_", None) is not None:
        step.indicator_ = _copy_without_names(step.indicator_)
    return step


def list_offsets_and_scales(step: Any, column_count: int) -> list[tuple[float, float]]:
    """Return the offset and the scale that a scaler applies to each column."""
    offset, scale = _get_offset_and_scale(step)
    offsets = np.broadcast_to(move_to_host(offset), column_count)
    scales = np.broadcast_to(move_to_host(scale), column_count)
    return list(zip(offsets.tolist(), scales.tolist(), strict=True))


def _get_offset_and_scale(step: Any) -> tuple[Any, Any]:
    """Return the offset and scale of a scaler's (x - offset) / scale."""
    match step:
        case FeatureScaler():
            return step.offset_, step.scale_
        case StandardScaler():
            offset = step.mean_ if step.with_mean else 0.0
            return offset, step.scale_ if step.with_std else 1.0
        case RobustScaler():
            offset = step.center_ if step.with_centering else 0.0
            return offset, step.scale_ if step.with_scaling else 1.0
        case MinMaxScaler():
            return -step.min_ / step.scale_, 1 / step.scale_
    return 0.0, step.scale_


def describe_terms(step: Any) -> Monomials:
    """Describe either library's expansion without `powers_`, which is terms × d."""
    if isinstance(step, PolynomialFeatures):
        return get_monomials(step)
    degrees = (1, step.degree) if np.ndim(step.degree) == 0 else step.degree
    low, high = map(int, degrees)
    kind: Any = "all"
    if step.interaction_only:
        kind = "interactions"
        high = min(high, step.n_features_in_)
    return Monomials(step.n_features_in_, max(low, 1), high, kind, step.include_bias)
