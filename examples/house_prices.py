"""From a raw frame of simulated house sales to an equation, a table and intervals."""

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from sklearn_gdlr import (
    GDLinearRegression,
    compute_coefficient_table,
    fitted_equation,
    predict_interval,
)

rng, row_count = np.random.default_rng(0), 2000
street = rng.integers(0, 100, row_count)
X = pd.DataFrame(
    {
        "sqft_living": rng.lognormal(7.5, 0.4, row_count).round(),
        "age": rng.integers(0, 100, row_count).astype(float),
        "region": np.array(["east", "north", "south"])[street % 3],
    }
)
log_price = (
    7
    + 0.8 * np.log(X["sqft_living"])
    - 0.002 * X["age"]
    + 0.3 * (X["region"] == "north")
)
price = np.exp(
    log_price + rng.normal(0, 0.1, 100)[street] + rng.normal(0, 0.2, row_count)
)
X.loc[::20, "age"] = np.nan

columns = make_column_transformer(
    (FunctionTransformer(np.log), ["sqft_living"]),
    (SimpleImputer(add_indicator=True), ["age"]),
    (OneHotEncoder(drop="first"), ["region"]),
)
model = TransformedTargetRegressor(
    make_pipeline(columns, GDLinearRegression()), func=np.log, inverse_func=np.exp
).fit(X, price)

print(f"{fitted_equation(model):.3g}\n")
# Houses on one street share part of their noise, so the errors are clustered.
print(compute_coefficient_table(model, X, price, cov_type="cluster", groups=street))
lower, upper = predict_interval(model, X[:3])
print()
print(X[:3].assign(lower=lower, predicted=model.predict(X[:3]), upper=upper).round())
