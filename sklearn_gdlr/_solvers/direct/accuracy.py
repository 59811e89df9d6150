"""When a direct solution has lost digits that are worth a pass of refinement."""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._linalg.vectors import EPSILON
from sklearn_gdlr._objectives.parameterization import Parameterization

# Limits on the largest variance inflation factor, which is about κ².
_MAX_UNREFINED_INFLATION = 1e4
_MAX_REFINABLE_INFLATION = 1e24
# A small dataset is also refined where a coefficient has lost three digits that matter:
# the columns are strongly correlated, or the fit is almost exact.
_MAX_EAGERLY_REFINED_SIZE = 2**13
_MAX_LOST_PRECISION = 1e3
_STRONG_INFLATION = 100
_ALMOST_EXACT_COST = 1e-4
_EXACT_COST = 1e-28
# A large one is refined only if round-off may exceed this part of a standard error.
_MAX_CHEAP_ROW_COUNT = 2**16
_MAX_CHEAP_SIZE = 2**19
_NEGLIGIBLE_ERROR = 0.01


def may_need_refinement(inflation: float, relative_cost: float, size: int) -> bool:
    """Return False if X, with `size` values, is well conditioned for its noise."""
    is_suspect = inflation >= _STRONG_INFLATION or relative_cost <= _ALMOST_EXACT_COST
    is_small = size <= _MAX_EAGERLY_REFINED_SIZE
    return inflation > _MAX_UNREFINED_INFLATION or (is_small and is_suspect)


def needs_refinement(
    parameterization: Parameterization,
    theta: Floats,
    cost: Floats,
    inflation: float,
    row_count: int,
) -> bool:
    """Return whether the direct solution `theta` should be refined from the rows."""
    size = row_count * (len(theta) - 1)
    if inflation > _MAX_REFINABLE_INFLATION:
        return False
    if inflation > _MAX_UNREFINED_INFLATION:
        # The error bound of QR in the fitted values (Higham, 2002, theorem 20.1).
        residual = np.sqrt(2 * cost)
        magnitude = parameterization.compute_term_magnitude(theta)
        error = EPSILON * (magnitude + inflation**0.5 * residual)
        is_negligible = error < _NEGLIGIBLE_ERROR * residual / row_count**0.5
        is_cheap = row_count <= _MAX_CHEAP_ROW_COUNT and size <= _MAX_CHEAP_SIZE
        return is_cheap or not is_negligible.all()
    relative_cost = (cost / parameterization.y_scale**2).min()
    if not may_need_refinement(inflation, relative_cost, size):
        return False
    if relative_cost < _EXACT_COST:  # so that y = 2.5·x + 30 gives exactly those
        return True
    # A term that is small beside the others has fewer correct digits than they do.
    terms = np.abs(theta)
    terms[:-1] *= parameterization.x_rms[:, None]
    intercept = parameterization.convert_to_model(theta)[-1]
    terms[-1] = np.abs(intercept / parameterization.y_unit)
    total = terms.sum(axis=0) + parameterization.y_scale
    return bool(((terms > 0) & (inflation * total > _MAX_LOST_PRECISION * terms)).any())
