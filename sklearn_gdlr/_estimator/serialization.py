"""The stored format of fitted estimators, and its migrations.

A pickle holds only arrays, builtins and public classes. In memory some attributes are
named tuples, which are stored as dictionaries. Renaming one of their fields therefore
needs a new format version and a migration.
"""

from typing import Any

import numpy as np

from sklearn_gdlr._data.monomials import Monomials
from sklearn_gdlr._linalg.array_api import move_to_device, move_to_host
from sklearn_gdlr._linalg.factorization import RFactor
from sklearn_gdlr._solvers.config import IncrementalState
from sklearn_gdlr._statistics.moments import Moments
from sklearn_gdlr._statistics.sufficient import SufficientStatistics
from sklearn_gdlr._statistics.weights import RowWeights

type State = dict[str, Any]

FORMAT_VERSION = 3

_TYPES: dict[str, Any] = {
    "_statistics": SufficientStatistics,
    "weights": RowWeights,
    "factor": RFactor,
    "unweighted": Moments,
    "_solver_state": IncrementalState,
    "_moments": Moments,
    "_monomials": Monomials,
}


def are_statistics_pickled(attributes: State) -> bool:
    """Return whether the pickle of an estimator includes its statistics."""
    store = attributes.get("store_statistics", False)
    return bool(attributes.get("_is_checkpoint") if store == "auto" else store)


def encode_state(attributes: State) -> State:
    """Return the state to pickle. A training row can be recovered from statistics."""
    state = _encode_fields(attributes)
    if not are_statistics_pickled(attributes):
        state.pop("_statistics", None)
    state.pop("_coef_path", None)  # a whole path determines the Gram matrix
    if state.pop("_has_small_fold", False):  # its error would reveal its targets
        errors = state["mse_path_"]
        mean = np.nanmean(move_to_host(errors), axis=-1, keepdims=True)
        state["mse_path_"] = move_to_device(mean, errors)
    if state.pop("_has_majority_target", False):  # the mask would reveal the targets
        state.pop("outliers_", None)
    return state | {"_format_version": FORMAT_VERSION}


def decode_state(state: State) -> State:
    """Return the attributes of an estimator that any release has pickled."""
    state = dict(state)
    version = state.pop("_format_version", 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This estimator was pickled in format {version}, and this release of "
            f"sklearn_gdlr reads formats up to {FORMAT_VERSION}. Upgrade sklearn_gdlr."
        )
    for migrate in (_migrate_format_1, _migrate_format_2)[version - 1 :]:
        state = migrate(state)
    return _decode_fields(state)


def _encode_fields(fields: State) -> State:
    return {
        name: _encode_fields(value._asdict())
        if name in _TYPES and hasattr(value, "_asdict")
        else value
        for name, value in fields.items()
    }


def _decode_fields(fields: State) -> State:
    return {
        name: _TYPES[name](**_decode_fields(value))
        if name in _TYPES and isinstance(value, dict)
        else value
        for name, value in fields.items()
    }


def _migrate_format_1(state: State) -> State:
    if "_moments" in state:
        state["_moments"] = moments = dict(state["_moments"])
        moments["std"] = moments.pop("spread")
    terms = state.pop("_terms", None)
    if terms:
        state["_monomials"] = {
            "feature_count": terms["n_features"],
            "min_degree": terms["low"],
            "max_degree": terms["high"],
            "kind": terms["kind"],
            "has_bias": terms["bias"],
        }
    if "learning_rate" not in state:
        return state

    state |= {
        "l1_regularization": 0.0,
        "penalty_scale": None,
        "coef_bounds": None,
        "half_life": None,
        "store_statistics": "auto",
    }
    # These had no effect on other solvers, and would now select their own.
    for name, solver in (("momentum", "momentum"), ("batch_size", "minibatch")):
        if state["solver"] != solver:
            state[name] = None
    stream = state.pop("_stream", None)
    if stream:
        state["_solver_state"] = {
            "iteration_count": stream["n_iter"],
            "row_count": stream["weight"]
            if np.isnan(stream["n_rows"])
            else stream["n_rows"],
            "weight": stream["weight"],
            "baseline_rms": stream["baseline"],
            "velocity": stream["velocity"],
        }
        if stream["summary"]:
            state["_statistics"] = _migrate_summary(stream["summary"])
            state["_is_checkpoint"] = True
    return state


def _migrate_summary(summary: State) -> State:
    """Format 1 has neither a row count nor a precision. Assume unit weights."""
    features, targets = np.hsplit(summary["factor"], [-len(summary["unexplained"])])
    total = float(summary["weight"])
    count = max(round(min(total, 2**53)), len(features) + 1)
    weights = RowWeights.from_array(None, count, features.shape[1] + 1)
    return {
        "weights": weights.scale_weights(total / count)._asdict(),
        "mean": summary["mean"],
        "mean_error": summary["mean_error"],
        "factor": {
            "features": features,
            "targets": targets,
            "pivots": summary["pivots"],
            "residual_norm": summary["unexplained"],
        },
        "precision": None,
    }


def _migrate_format_2(state: State) -> State:
    """Format 2 inferred each column's precision from its values, and not its dtype."""
    if "cv" in state:  # only GDLinearRegressionCV has it
        state = {"selection_rule": "minimum"} | state
    if not state.get("_statistics"):
        return state
    statistics = dict(state["_statistics"])
    precision = statistics.pop("precision")
    statistics["weights"] = statistics["weights"] | {"is_count_known": bool(precision)}
    if precision:
        is_rounded = precision["uses_last_bits"] & ~precision["is_integer"]
        statistics["is_float32"] = precision["is_float32"] & is_rounded
    return state | {"_statistics": statistics}
