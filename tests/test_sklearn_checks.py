"""scikit-learn's own checks, and the estimators inside its meta-estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import RFE
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks

from sklearn_gdlr import (
    FeatureScaler,
    GDHuberRegression,
    GDLinearRegression,
    GDLinearRegressionCV,
    GDQuantileRegression,
    PolynomialFeatures,
)
from tests.helpers import SOLVERS, generate_linear_data

TRANSFORMERS = [
    *(FeatureScaler(method) for method in ["zscore", "mean", "max", "minmax"]),
    FeatureScaler(center=False),
    PolynomialFeatures(),
    PolynomialFeatures(3, powers_only=True),
]
ESTIMATORS = [
    *(GDLinearRegression(solver=solver) for solver in SOLVERS),
    GDLinearRegression(l1_regularization=0.01, penalty_scale="std"),
    GDLinearRegressionCV(),
    GDLinearRegressionCV(l1_regularization="auto"),
    GDHuberRegression(),
    GDQuantileRegression(),
    *TRANSFORMERS,
]


# The checks fit unscaled data, on which a solver with a rate is right to warn.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_check_estimator(estimator, check):
    # scikit-learn takes a CUDA build of PyTorch as proof of a GPU.
    needs_gpu = "device='cuda'" in str(check.keywords)
    if needs_gpu and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no GPU")
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check", ["check_param_validation", "check_dataframe_column_names_consistency"]
)
def test_additional_estimator_checks(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


# These checks mix frames and arrays between fit and transform on purpose.
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
    ],
)
def test_additional_transformer_checks(transformer, check):
    getattr(estimator_checks, check)(type(transformer).__name__, transformer)


def test_diverging_learning_rate_scores_nan_in_grid_search():
    X, y = generate_linear_data()
    search = GridSearchCV(
        make_pipeline(FeatureScaler(), GDLinearRegression(max_iter=50, tol=None)),
        {"gdlinearregression__learning_rate": [0.001, 0.3, 30]},
        n_jobs=2,
    )
    with (
        pytest.warns(UserWarning, match="non-finite"),
        pytest.warns(FitFailedWarning, match="DivergenceError"),
    ):
        search.fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [0, 0, 1]
    assert search.best_params_ == {"gdlinearregression__learning_rate": 0.3}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: RFE(model, n_features_to_select=2),
        lambda model: BaggingRegressor(model, max_features=3, random_state=0),
        lambda model: TransformedTargetRegressor(model, transformer=FeatureScaler()),
    ],
)
def test_meta_estimators_agree_with_linear_regression(wrap):
    X, y = generate_linear_data()
    own, peer = wrap(GDLinearRegression()), wrap(LinearRegression())
    assert_allclose(own.fit(X, y).predict(X), peer.fit(X, y).predict(X), rtol=1e-9)


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_column_transformer_and_permutation_importance(sparse_threshold):
    X, y = generate_linear_data(d=2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(town=list("pqrs") * 50)
    y = y + 3 * (frame["town"] == "q")

    def compute_importances(regressor):
        columns = ColumnTransformer(
            [("n", FeatureScaler(), ["a", "b"]), ("c", OneHotEncoder(), ["town"])],
            sparse_threshold=sparse_threshold,
        )
        model = make_pipeline(columns, regressor).fit(frame, y)
        return permutation_importance(model, frame, y, random_state=0).importances

    assert_allclose(
        compute_importances(GDLinearRegression()),
        compute_importances(LinearRegression()),
        rtol=1e-5,
    )


def test_routed_sample_weights():
    X, y = generate_linear_data()
    weight = np.random.default_rng(0).integers(0, 4, len(y))

    def compute_scores(regressor):
        with config_context(enable_metadata_routing=True):
            model = make_pipeline(
                FeatureScaler().set_fit_request(sample_weight=True),
                regressor.set_fit_request(sample_weight=True),
            )
            scorer = make_scorer(mean_squared_error)
            return cross_validate(
                model,
                X,
                y,
                scoring=scorer.set_score_request(sample_weight=True),
                params={"sample_weight": weight},
            )["test_score"]

    assert_allclose(
        compute_scores(GDLinearRegression()), compute_scores(LinearRegression()), 1e-10
    )
