"""Time scikit-learn-intelex, which has no 3.15 build, in its own environment.

INTELEX_PYTHON names the interpreter of that environment.
"""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

from benchmarks.datasets import LAYOUTS, generate_dense
from benchmarks.harness import measure_best_times


def get_external_peers(*arguments):
    """Return the peer for `BenchmarkCase.external_peers`, if it is available."""

    def measure_fit():
        command = [os.environ["INTELEX_PYTHON"], "-m", __name__, *map(str, arguments)]
        seconds, coef, intercept = json.loads(subprocess.check_output(command))
        return seconds, SimpleNamespace(coef_=coef, intercept_=intercept)

    return {"intelex": measure_fit} if "INTELEX_PYTHON" in os.environ else {}


def main(m, d, layout):
    from sklearnex.linear_model import LinearRegression

    X, y = generate_dense(int(m), int(d))
    X = LAYOUTS[layout](X)
    (seconds,), (model,) = measure_best_times([lambda: LinearRegression().fit(X, y)])
    print(json.dumps([seconds, model.coef_.tolist(), float(model.intercept_)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
