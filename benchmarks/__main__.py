"""Run a benchmark: python -m benchmarks SUITE [words]."""

import sys
from importlib import import_module

SUITES = (
    "speed",
    "models",
    "sweep",
    "threads",
    "gpu",
    "cluster",
    "memory",
    "accuracy",
    "report",
)

if __name__ == "__main__":
    suite, *words = sys.argv[1:] or ["speed"]
    if suite not in SUITES:
        sys.exit(f"Choose one of {SUITES}.")
    import_module(f"benchmarks.{suite}").main(*words)
