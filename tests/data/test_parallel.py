import multiprocessing
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans
from sklearn.model_selection import cross_val_score
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from sklearn_gdlr import (
    FeatureScaler,
    GDLinearRegression,
    LearningRateDisplay,
    fitted_equation,
)
from sklearn_gdlr._data import parallel
from sklearn_gdlr._data.parallel import limit_blas_threads, reduce_in_threads
from tests.helpers import assert_fit, generate_linear_data, get_parameters

pytestmark = pytest.mark.usefixtures("use_two_threads")

X, y = generate_linear_data(60_000, 10)


def fit_model(_=None):
    return GDLinearRegression().fit(X, y)


def get_blas_limits():
    return [i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"]


def get_thread_ids():
    return reduce_in_threads(lambda _: {threading.get_ident()}, range(50), set.union)


def test_fit_is_bitwise_reproducible():
    first = fit_model().coef_
    for _ in range(5):
        assert_array_equal(fit_model().coef_, first)


def test_concurrent_fits_agree_and_preserve_blas_limits():
    before = get_blas_limits()
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(fit_model, range(16)))
    assert get_blas_limits() == before
    for model in models:
        assert_fit(model, get_parameters(fit_model()), 1e-14)


def test_blas_limit_bounds_thread_count():
    assert len(get_thread_ids()) == min([joblib.cpu_count(), *get_blas_limits()])
    with threadpool_limits(1):
        assert get_thread_ids() == {threading.get_ident()}
        assert set(get_blas_limits()) <= {1}


def test_results_merge_in_order():
    assert reduce_in_threads(lambda i: [i], range(9), list.__add__) == list(range(9))


def test_interrupt_stops_threads_and_restores_blas_limits():
    before, done = get_blas_limits(), []

    def process_item(item):
        if item == 0:
            raise KeyboardInterrupt
        done.append(time.sleep(0.01))

    with pytest.raises(KeyboardInterrupt):
        reduce_in_threads(process_item, range(100_000), lambda *_: None)
    assert len(done) < 1000
    assert get_blas_limits() == before


def send_fit_result(connection):
    connection.send((fit_model(), get_blas_limits()))


@pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="fork"
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_during_fit_restores_blas_limits_in_child():
    before, expected = get_blas_limits(), fit_model()
    context = multiprocessing.get_context("fork")
    own, peer = context.Pipe()
    with limit_blas_threads():
        child = context.Process(target=send_fit_result, args=(peer,), daemon=True)
        child.start()
    assert own.poll(60)
    model, limits_in_child = own.recv()
    child.join()
    assert_array_equal(model.coef_, expected.coef_)
    assert limits_in_child == before


@pytest.mark.parametrize(
    "work",
    [
        lambda: FeatureScaler().fit(da.from_array(X, chunks=(3000, -1))),
        lambda: cross_val_score(GDLinearRegression(), X, y, n_jobs=4),
        lambda: joblib.Parallel(4)(
            joblib.delayed(e.fit)(X, y)
            for _ in range(4)
            for e in (KMeans(2, max_iter=3), GDLinearRegression())
        ),
        lambda: joblib.Parallel(4)(
            joblib.delayed(fitted_equation)(fit_model()) for _ in range(4)
        ),
    ],
    ids=["dask", "cross_val_score", "beside KMeans", "equations"],
)
def test_threaded_use_leaves_process_state_unchanged(work):
    with threadpool_limits(2), joblib.parallel_config("threading"):
        before = get_blas_limits(), np.geterr()
        work()
        assert (get_blas_limits(), np.geterr()) == before


def test_equations_and_plots_do_not_modify_warning_filters(monkeypatch):
    callers, catch = [], warnings.catch_warnings

    def record_caller(*args, **kwargs):
        callers.append(sys._getframe(1).f_globals["__name__"])
        return catch(*args, **kwargs)

    monkeypatch.setattr(warnings, "catch_warnings", record_caller)
    fitted_equation(fit_model())
    display = LearningRateDisplay.from_estimator(GDLinearRegression(), X, y, [1e-4])
    assert display.outcomes == ["slow"]
    assert not [name for name in callers if name.startswith("sklearn_gdlr")]


def test_limit_set_by_another_thread_during_a_fit_is_restored():
    entered, finished = threading.Event(), threading.Event()
    barrier = threading.Barrier(2)

    def hold_limit():
        barrier.wait()
        with threadpool_limits(1):
            entered.set()
            finished.wait()

    with threadpool_limits(2):
        before, thread = get_blas_limits(), threading.Thread(target=hold_limit)
        thread.start()
        with limit_blas_threads():
            assert get_blas_limits() == before
            barrier.wait()
            entered.wait()
        finished.set()
        thread.join()
        assert get_blas_limits() == before


IDLE_THREAD_SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import ThreadpoolController
from sklearn_gdlr._data.parallel import limit_blas_threads

blas = ThreadpoolController().select(user_api="blas")
with blas.limit(limits=2), ThreadPoolExecutor(1) as pool:
    pool.submit(int).result()
    with limit_blas_threads():
        limits = {library["num_threads"] for library in blas.info()}
assert limits <= {1}, limits
"""


def test_idle_threads_do_not_prevent_the_limit():
    # A pytest-xdist worker has an I/O thread, which counts as an active thread.
    subprocess.run([sys.executable, "-c", IDLE_THREAD_SCRIPT], check=True)


def test_small_fit_sets_no_limit(monkeypatch):
    calls = []
    monkeypatch.setattr(ThreadpoolController, "limit", lambda *a, **k: calls.append(k))
    GDLinearRegression().fit(X[:500], y[:500])
    assert not calls


def test_fit_joins_all_threads():
    before = threading.enumerate()
    fit_model()
    assert set(threading.enumerate()) <= set(before)


def test_fit_runs_serially_if_thread_start_fails(monkeypatch):
    def refuse_start(thread):
        raise RuntimeError("can't start new thread")

    expected = fit_model()
    monkeypatch.setattr(threading.Thread, "start", refuse_start)
    assert_array_equal(GDLinearRegression(verbose=True).fit(X, y).coef_, expected.coef_)


def test_each_worker_limits_a_per_thread_blas(monkeypatch):
    class PerThreadMKL(threading.local):
        user_api, internal_api, prefix, filepath = "blas", "mkl", "libmkl_rt", "mkl"
        num_threads = 2

        def info(self, **_):
            names = "user_api", "internal_api", "prefix", "filepath", "num_threads"
            return {name: getattr(self, name) for name in names} | {
                "threading_layer": "intel"
            }

        def set_num_threads(self, count):
            self.num_threads = count

    mkl = PerThreadMKL()
    controller = ThreadpoolController._from_controllers([mkl])
    monkeypatch.setattr(parallel, "_get_blas", lambda: controller)
    monkeypatch.setattr(
        parallel,
        "_select_per_thread_blas",
        parallel._select_per_thread_blas.__wrapped__,
    )
    limits = reduce_in_threads(lambda _: [mkl.num_threads], range(4), list.__add__)
    assert (limits, mkl.num_threads) == ([1] * 4, 2)
