"""Time each contender, check its answer, and record the result."""

import json
import platform
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from threadpoolctl import threadpool_info

RESULTS_FILE = Path(__file__).with_name("results.json")


class Schedule(NamedTuple):
    """How long each call is measured."""

    round_count: int = 3
    round_seconds: float = 0.2
    idle_seconds: float = 0.15
    long_call_seconds: float = 1  # a longer call runs only once


DEFAULT_SCHEDULE = Schedule()


class BenchmarkCase(NamedTuple):
    """A call of this package, its peers, and the error of a result."""

    own: Callable
    peers: dict[str, Callable]
    compute_error: Callable
    max_error: float = 1e-9  # above it, the time does not count
    measure_limit: Callable | None = None  # the least time that the machine allows
    external_peers: dict[str, Callable] | None = None  # each returns (time, result)


def measure_best_times(calls, schedule=DEFAULT_SCHEDULE):
    """Return the best time and the result of each call. The calls alternate."""
    times, results = [np.inf] * len(calls), [None] * len(calls)
    for _ in range(schedule.round_count):
        for index, call in enumerate(calls):
            if schedule.long_call_seconds < times[index] < np.inf:
                continue
            time.sleep(schedule.idle_seconds)  # idle thread pools spin for a while
            deadline = time.perf_counter() + schedule.round_seconds
            while time.perf_counter() < deadline:
                with warnings.catch_warnings(action="ignore"):
                    results[index] = None
                    start = time.perf_counter()
                    results[index] = call()
                    times[index] = min(times[index], time.perf_counter() - start)
    return times, results


def describe_machine():
    """Return the CPU, its core count, and the BLAS kernels in use."""
    cpuinfo, name = Path("/proc/cpuinfo"), platform.processor()
    if cpuinfo.exists():
        lines = (line.partition(":") for line in cpuinfo.read_text().splitlines())
        fields = {key.strip(): value.strip() for key, _, value in lines}
        name = f"{fields.get('model name', name)}, family {fields.get('cpu family')}"
    kernels = {i["architecture"] for i in threadpool_info() if "architecture" in i}
    return f"{name}, {joblib.cpu_count()} cores, {'/'.join(sorted(kernels))} kernels"


def format_duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.0f} µs"


def format_row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def format_header(*titles):
    return f"{format_row(*titles)}\n{format_row(*['---'] * len(titles))}"


RESULT_HEADER = format_header(
    "work",
    "peer",
    "our time",
    "peer's time",
    "ratio",
    "our error",
    "peer's error",
    "× limit",
)


def format_result(name, result):
    """Return a Markdown row for each peer."""
    own = result["time"]
    return "\n".join(
        format_row(
            name,
            peer,
            format_duration(own),
            format_duration(seconds),
            f"{seconds / own:.3g}" if result["is_correct"] else "WRONG",
            f"{result['error']:.0e}",
            f"{error:.0e}",
            f"{own / result['limit']:.1f}" if result["limit"] else "",
        )
        for peer, (seconds, error) in result["peers"].items()
    )


def run_case(case, schedule=DEFAULT_SCHEDULE):
    times, results = measure_best_times([case.own, *case.peers.values()], schedule)
    peers = dict(zip(case.peers, zip(times[1:], results[1:], strict=True), strict=True))
    peers |= {name: measure() for name, measure in (case.external_peers or {}).items()}

    def round_value(value):
        return float(f"{value:.3g}")

    error = case.compute_error(results[0])
    return {
        "time": round_value(times[0]),
        "error": round_value(error),
        "is_correct": bool(error <= case.max_error),
        "limit": case.measure_limit and round_value(case.measure_limit()),
        "peers": {
            name: [round_value(seconds), round_value(case.compute_error(result))]
            for name, (seconds, result) in peers.items()
        },
    }


def run_suite(suite, cases, words, machine=None, schedule=DEFAULT_SCHEDULE):
    """Run the cases whose names contain any of `words`, and update the results file."""
    machine = machine or describe_machine()
    print(machine, RESULT_HEADER, sep="\n\n")
    for name, (build, *arguments) in cases.items():
        if words and not any(word in name for word in words):
            continue
        case = build(*arguments)
        if case is None:  # the job does not apply to this data
            continue
        result = run_case(case, schedule)
        print(format_result(name, result), flush=True)
        suites = (
            json.loads(RESULTS_FILE.read_text("utf-8")) if RESULTS_FILE.exists() else {}
        )
        if suites.get(suite, {}).get("machine") != machine:
            suites[suite] = {"machine": machine, "results": {}}
        results = suites[suite]["results"] | {name: result}
        suites[suite]["results"] = {
            key: results[key] for key in cases if key in results
        }
        RESULTS_FILE.write_text(
            json.dumps(suites, indent=1, ensure_ascii=False) + "\n", "utf-8"
        )
