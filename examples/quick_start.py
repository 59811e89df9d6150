"""Fit raw data with no tuning, then search for a learning rate in a Pipeline."""

import warnings

from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_gdlr import FeatureScaler, GDLinearRegression

X, y = load_diabetes(return_X_y=True, scaled=False)

print("R² on the raw columns, with default settings")
for model in GDLinearRegression(), LinearRegression(), SGDRegressor(random_state=0):
    print(f"  {type(model).__name__:20} {model.fit(X, y).score(X, y):.5g}")

pipeline = Pipeline([("scale", FeatureScaler()), ("descend", GDLinearRegression())])
rates = [0.0001, 0.001, 0.01, 0.1, 0.3, 1.0]
search = GridSearchCV(pipeline, {"descend__learning_rate": rates})
with warnings.catch_warnings(action="ignore"):  # slow and diverging rates each warn
    search.fit(X, y)

print("\nCross-validated R² of the batch solver (nan: the rate diverged)")
for rate, score in zip(rates, search.cv_results_["mean_test_score"], strict=True):
    print(f"  {rate:<8} {score:.4f}")
print("Best rate:", search.best_params_["descend__learning_rate"])
print(f"Largest stable rate: {search.best_estimator_[-1].max_learning_rate_:.3f}")
