"""Fit each of several files in its own process, and merge the fits exactly."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Parallel, delayed

from sklearn_gdlr import GDLinearRegression, compute_coefficient_table, merge_estimators


def fit_file(path):
    rows = np.load(path)
    # The fit returns from its process as a pickle, which must keep the statistics.
    return GDLinearRegression(store_statistics=True).fit(rows[:, :-1], rows[:, -1])


def write_files(directory):
    rng = np.random.default_rng(0)
    for index in range(4):
        X = rng.normal(index, 1, (10_000, 3))
        y = X @ [1, 2, 3] + 4 + rng.normal(size=len(X))
        np.save(directory / f"part{index}.npy", np.column_stack([X, y]))
    return sorted(directory.glob("*.npy"))


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        paths = write_files(Path(directory))
        fits = Parallel(n_jobs=2)(delayed(fit_file)(path) for path in paths)
    print(compute_coefficient_table(merge_estimators(fits)))
