"""Map and merge on one thread per core, within the caller's BLAS thread limit."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, reduce
from itertools import pairwise, takewhile
from traceback import walk_stack
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

count_cores = cache(joblib.cpu_count)

# A thread with only these on its stack runs no numerical code.
_BACKGROUND_PACKAGES = sys.stdlib_module_names | {
    "IPython",
    "distributed",
    "ipykernel",
    "joblib",
    "tornado",
    "tqdm",
    "zmq",
}


@cache
def _get_blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def has_small_matrix_kernels() -> bool:
    """Return whether BLAS is OpenBLAS with AVX-512, which has small-matrix kernels."""
    kernels = {library.get("architecture") for library in _get_blas().info()}
    return bool(kernels) and kernels <= {"SkylakeX", "Cooperlake", "SapphireRapids"}


class _ThreadState(threading.local):
    thread_budget: int | None = None  # set while `limit_blas_threads` is active
    limiter: Any = None


_state = _ThreadState()


@contextmanager
def limit_blas_threads() -> Iterator[int]:
    """Hold BLAS to one thread where that is safe. Yield the number that it had.

    A process-wide limit is safe only while no other thread computes. That thread
    could save the temporary value, as KMeans does, and later restore it for good.
    """
    if _state.thread_budget:
        yield _state.thread_budget
        return
    limits = [library.num_threads for library in _get_blas().lib_controllers]
    budget = min([count_cores(), *limits])
    blas = _get_blas() if _is_only_active_thread() else _select_per_thread_blas()
    try:
        _state.thread_budget = budget
        with blas.limit(limits=1) as _state.limiter:
            yield budget
    finally:
        _state.thread_budget = None
        _state.limiter = None


def _is_only_active_thread() -> bool:
    """Return whether every other thread is idle, or serves a notebook or the like."""
    if threading.active_count() == 1:
        return True
    if threading.current_thread() is not threading.main_thread():
        return False
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    modules = (
        frame.f_globals.get("__name__", "")
        for top_frame in frames.values()
        for frame, _ in walk_stack(top_frame)
    )
    return all(name.partition(".")[0] in _BACKGROUND_PACKAGES for name in modules)


@cache
def _select_per_thread_blas() -> ThreadpoolController:
    """MKL, and OpenBLAS built on OpenMP, keep a separate limit for each thread."""
    return _get_blas().select(threading_layer="openmp", internal_api="mkl")


def _restore_limit_after_fork() -> None:
    if _state.limiter:
        _state.limiter.restore_original_limits()
    _state.thread_budget = None
    _state.limiter = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restore_limit_after_fork)


def reduce_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    merge: Callable[[Result, Result], Result],
) -> Result:
    """Merge `function(item)` over the items, in an order fixed by the thread count.

    No thread outlives the call, so that `os.fork` stays safe.
    """
    errors: list[BaseException] = []
    results: dict[int, Result] = {}

    def process_range(start: int, stop: int) -> None:
        try:
            remaining = takewhile(lambda _: not errors, items[start:stop])
            with np.errstate(all="ignore"), _select_per_thread_blas().limit(limits=1):
                results[start] = reduce(merge, map(function, remaining))
        except BaseException as error:  # the other threads stop at their next item
            errors.append(error)

    with limit_blas_threads() as budget:
        thread_count = min(budget, len(items))
        boundaries = [len(items) * i // thread_count for i in range(thread_count + 1)]
        own_range, *other_ranges = pairwise(boundaries)
        threads = []
        try:
            # Threads cannot start in Pyodide, or during interpreter shutdown.
            with suppress(RuntimeError):
                for bounds in other_ranges:
                    thread = threading.Thread(target=process_range, args=bounds)
                    thread.start()
                    threads.append(thread)
            unassigned_ranges = other_ranges[len(threads) :]
            for bounds in [own_range, *unassigned_ranges]:
                process_range(*bounds)
            for thread in threads:
                thread.join()
        except BaseException as error:  # Ctrl-C while waiting
            errors.append(error)
            for thread in threads:
                thread.join()
    if errors:
        raise errors[0]
    return reduce(merge, (results[start] for start in sorted(results)))
