"""Independent answers: exact arithmetic, and the algorithms as plain loops."""

from fractions import Fraction

import numpy as np

convert_to_fractions = np.vectorize(
    lambda value: Fraction(float(value)), otypes=[object]
)


def solve_exactly(A, b):
    """Return one solution of a consistent system, by Gauss-Jordan elimination."""
    rows, pivots = np.column_stack([A, b]), []
    for column in range(A.shape[1]):
        rank = len(pivots)
        candidates = np.flatnonzero(rows[rank:, column] != 0)
        if len(candidates):
            rows[[rank, rank + candidates[0]]] = rows[[rank + candidates[0], rank]]
            pivot_row = rows[rank] / rows[rank, column]
            rows = rows - np.outer(rows[:, column], pivot_row)
            rows[rank] = pivot_row
            pivots.append(column)
    solution = convert_to_fractions(np.zeros(A.shape[1]))
    solution[pivots] = rows[: len(pivots), -1]
    return solution


def fit_exactly(X, y, weight=None, l2=0.0, fit_intercept=True):
    """Return the minimum-norm optimum (w, b), in rational arithmetic."""
    X, y = convert_to_fractions(X), convert_to_fractions(y)
    weight = convert_to_fractions(np.ones(len(y)) if weight is None else weight)
    x_mean = weight @ X / weight.sum() * int(fit_intercept)
    y_mean = weight @ y / weight.sum() * int(fit_intercept)
    X, y = X - x_mean, y - y_mean
    H = (X.T * weight) @ X + convert_to_fractions(l2 * np.eye(X.shape[1]))
    # The solution of minimum norm is the one in the range of H.
    w = H @ solve_exactly(H @ H, (X.T * weight) @ y)
    return w.astype(float), float(y_mean - x_mean @ w)


def fit_standardized(X, y, weight=None):
    """Return (w, b) for full-rank data too large for exact arithmetic."""
    weight = np.ones(len(y)) if weight is None else weight
    x_mean, y_mean = (np.average(a, axis=0, weights=weight) for a in (X, y))
    root, scale = np.sqrt(weight), X.std(axis=0)
    Z = (X - x_mean) / scale * root[:, None]
    w = np.linalg.lstsq(Z, (y - y_mean) * root)[0] / scale
    return w, y_mean - x_mean @ w


def fit_minimum_norm(X, y):
    """Return the minimum-norm (w, b) for well-scaled data of low rank."""
    w = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(axis=0), rcond=1e-12)[0]
    return w, y.mean(axis=0) - X.mean(axis=0) @ w


def run_plain_descent(
    X, y, rate, n_iter, *, beta=0.0, batch_size=None, weight=None, l2=0.0, bias=1.0
):
    """Return the iterates (w, then b) and costs of the textbook algorithm."""
    m, d = X.shape
    weight = np.ones(m) if weight is None else weight
    X = np.column_stack([X, np.full(m, bias)])
    penalty = np.append(np.full(d, l2 / weight.sum()), 0.0)
    size = batch_size or m
    theta, velocity = np.zeros(d + 1), np.zeros(d + 1)
    path = [theta]
    for _ in range(n_iter):
        for start in range(0, m, size):
            rows, lookahead = slice(start, start + size), theta + beta * velocity
            error = (X[rows] @ lookahead - y[rows]) * weight[rows] / weight.mean()
            gradient = X[rows].T @ error / len(error) + penalty * lookahead
            velocity = beta * velocity - rate * gradient
            theta = theta + velocity
        path.append(theta)
    costs = [
        (np.average((X @ t - y) ** 2, weights=weight) + penalty @ t**2) / 2
        for t in path
    ]
    return np.array(path), np.array(costs)


def compute_kkt_violation(
    model, X, y, weight=None, *, scale=1.0, lower=-np.inf, upper=np.inf
):
    """Return the largest subgradient of minimum norm, for standardized X and y."""
    weight = np.ones(len(y)) if weight is None else weight
    X, y, w = (np.asarray(a, dtype=np.longdouble) for a in (X, y, model.coef_))
    x_mean, y_mean = (np.average(a, 0, weight) * model.fit_intercept for a in (X, y))
    X, y = X - x_mean, y - y_mean
    assert ((lower <= w) & (w <= upper)).all()
    assert abs(model.intercept_ + x_mean @ w - y_mean) <= 1e-12 * (
        abs(x_mean) @ abs(w) + abs(y_mean) + y.std()
    )
    l1, l2 = model.l1_regularization * scale, model.l2_regularization * scale**2
    gradient = (weight * (X @ w - y) @ X + l2 * w) / weight.sum()
    up = -(gradient + np.where(w >= 0, l1, -l1)) * (w < upper)
    down = (gradient + np.where(w > 0, l1, -l1)) * (w > lower)
    norm = np.sqrt((weight @ X**2 + l2) / weight.sum())
    size = np.sqrt(np.average(y**2, weights=weight)) + norm @ abs(w)
    return float(
        (np.maximum(up, down) / np.where(norm > 0, norm, 1)).max() / (size or 1)
    )


def run_proximal_descent(
    X, y, rate, n_iter, l1, l2, lower, upper, *, beta=0.0, batch_size=None
):
    """Return (w, b) after proximal gradient steps."""
    X = np.column_stack([X, np.ones(len(y))])
    theta, velocity = np.zeros((2, X.shape[1]))
    theta[:-1] = np.clip(0, lower, upper)
    for _ in range(n_iter):
        for start in range(0, len(y), batch_size or len(y)):
            rows = slice(start, start + (batch_size or len(y)))
            point = theta + beta * velocity
            gradient = X[rows].T @ (X[rows] @ point - y[rows]) / len(y[rows])
            gradient[:-1] += l2 * point[:-1] / len(y)
            point = point - rate * gradient
            w = np.sign(point[:-1]) * np.maximum(np.abs(point[:-1]) - rate * l1, 0)
            point[:-1] = np.clip(w, lower, upper)
            theta, velocity = point, point - theta
    return theta[:-1], theta[-1]


def compute_exact_standard_errors(X, y, fit_intercept):
    """Return the classical standard errors, the intercept's first."""
    X = convert_to_fractions(
        np.pad(X, [(0, 0), (int(fit_intercept), 0)], constant_values=1)
    )
    y = convert_to_fractions(y)
    gram, identity = X.T @ X, convert_to_fractions(np.eye(X.shape[1]))
    residual = X @ solve_exactly(gram, X.T @ y) - y
    inverse = [solve_exactly(gram, unit) @ unit for unit in identity]
    return np.sqrt(
        np.array(inverse, dtype=float)
        * float(residual @ residual)
        / (len(y) - len(gram))
    )
