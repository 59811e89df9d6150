"""The choice of algorithm, from the shape of the problem and none of its values."""

from sklearn_gdlr._data.dataset import Dataset
from sklearn_gdlr._objectives.problem import HuberLoss, Problem, QuantileLoss
from sklearn_gdlr._solvers.config import SolverConfig
from sklearn_gdlr._statistics.sufficient import MAX_FACTOR_FEATURES

MAX_NARROW_FEATURES = 256
"""Up to this many features, no strategy is much faster than the statistics."""

_MAX_SPARSE_FACTOR_SIZE = 2048  # above it, sparse passes are far cheaper than a factor
_PASS_OVERHEAD = 2**18  # in values; a pass takes as long as reading that many
_MAX_WIDE_FACTOR_SIZE = 2**26  # values
_MAX_PASS_ASPECT = 10  # rows per feature, up to which a factor costs more than a pass


def select_plan(problem: Problem, config: SolverConfig) -> list[str]:
    """Return the strategies to try, in order. All but the last may decline."""
    if isinstance(problem.loss, HuberLoss):
        return ["Newton"]
    if isinstance(problem.loss, QuantileLoss):
        return ["interior point"]
    if config.name != "conjugate":
        return ["descent"]
    is_smooth = problem.regularization.is_smooth
    if problem.statistics or problem.feature_count <= MAX_NARROW_FEATURES:
        return ["factor" if is_smooth else "active set"]

    rows = problem.get_rows()
    is_wide = _is_wide(rows)
    gram_size = rows.count_rows() if is_wide else rows.feature_count
    max_size = _MAX_SPARSE_FACTOR_SIZE if rows.is_sparse else MAX_FACTOR_FEATURES
    is_gram_cheap = gram_size <= max_size
    if not is_smooth:
        # Bounds and an L2 penalty alone leave too many columns for a working set.
        is_ridge = problem.regularization.l2 and not problem.regularization.l1
        if is_ridge and is_wide and is_gram_cheap and can_factor(rows):
            return ["active set"]
        return ["active set" if is_gram_cheap and not is_wide else "working set"]
    plan = []
    if is_gram_cheap and is_wide:
        plan.append("row Gram")
    elif is_gram_cheap and not rows.is_sparse:
        plan.append("Cholesky")
    if not (is_gram_cheap and can_factor(rows)):
        plan.append("Jacobi")
    if can_factor(rows):
        plan.append("factor")
    return plan


def can_factor(rows: Dataset) -> bool:
    """Return whether the sufficient statistics fit in memory."""
    d = rows.feature_count
    max_row_count = min(MAX_FACTOR_FEATURES, _MAX_WIDE_FACTOR_SIZE // d)
    has_few_rows = _is_wide(rows) and rows.count_rows() <= max_row_count
    return d <= MAX_FACTOR_FEATURES or has_few_rows


def should_decompose_gram(rows: Dataset) -> bool:
    """Return whether a ridge path is cheaper from the rows than from statistics."""
    local = rows.get_local()
    if local is None or local.device_reference is not None:
        return False
    m = local.row_count
    d = local.feature_count
    if min(m, d) > MAX_FACTOR_FEATURES or local.stored_count > _MAX_WIDE_FACTOR_SIZE:
        return False
    is_pass_cheap = local.stored_count <= _MAX_PASS_ASPECT * d * d
    return m < d or (d > MAX_NARROW_FEATURES and is_pass_cheap)


def should_descend_on_statistics(rows: Dataset) -> bool:
    """Return whether a step on the factor is cheaper than a pass over the rows."""
    d = rows.feature_count
    factor_size = d * (rows.count_rows() if _is_wide(rows) else d)
    is_cheaper = factor_size < max(rows.stored_count, _PASS_OVERHEAD)
    return is_cheaper and can_factor(rows)


def _is_wide(rows: Dataset) -> bool:
    local = rows.get_local()
    return local is not None and local.row_count < local.feature_count
