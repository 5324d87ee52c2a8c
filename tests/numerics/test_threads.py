import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import streamrbf
from streamrbf.core.dataset import Rows
from streamrbf.numerics import threads
from tests.support import assert_same_learning, learn, surface


def test_any_thread_count_gives_the_same_bits(model_class, set_threads):
    X, y = surface(9000)
    sizes = {
        name: 16 for name in ("n_units", "n_centers", "budget") if hasattr(model_class(), name)
    }
    results = []
    for count in (1, 3):
        set_threads(count)
        model = learn(learn(model_class(**sizes), X, y, route="fit"), X[:50], y[:50] + 1)
        results.append((model, [model.predict_many(X), *model.predict_interval_many(X)]))
    (model, answers), (other, other_answers) = results
    assert_same_learning(model, other)
    assert np.array_equal(answers, other_answers)
    assert np.array_equal(answers[0][-5:], model.predict_many(X[-5:]))


def test_pieces_run_side_by_side_and_come_back_in_order(set_threads):
    set_threads(2)
    meeting = threading.Barrier(2, timeout=60)

    def work(piece):
        meeting.wait()
        return piece

    assert list(threads.in_order(work, range(30))) == list(range(30))


def test_a_job_aside_keeps_one_thread_until_it_ends(set_threads):
    set_threads(2)
    may_end, meeting = threading.Event(), threading.Barrier(2, timeout=60)

    def main():
        started = []
        for piece in threads.in_order(lambda piece: started.append(piece) or piece, range(6)):
            assert started[-1] == piece  # none runs ahead
        may_end.set()
        threads._this_thread.aside.result()
        threads.for_each(lambda piece: meeting.wait(), range(6))
        return started

    assert threads.with_one_aside(main, lambda: may_end.wait(60)) == (list(range(6)), True)


def test_rows_are_gathered_across_blocks(set_threads):
    set_threads(2)
    random = np.random.default_rng(0)
    rows = Rows(*(random.normal(size=(70_000, *shape)) for shape in ([3], [2], [])))
    order = random.permutation(70_000)[:69_000]
    np.testing.assert_equal(rows.gather(order), rows.take(order))


def test_two_jobs_run_side_by_side_and_start_no_pools_of_their_own(set_threads):
    set_threads(2)
    meeting = threading.Barrier(2, timeout=60)

    def job(name):
        meeting.wait()
        helpers = set(threads.in_order(lambda _: threading.get_ident(), range(8)))
        return name, helpers == {threading.get_ident()}

    found = threads.side_by_side(lambda: job("first"), lambda: job("second"))
    assert found == (("first", True), ("second", True))


@pytest.mark.parametrize("count", [0, 1.5, "all", True])
def test_a_bad_count_is_refused(count, set_threads):
    set_threads(np.int64(3))
    with pytest.raises(ValueError, match="count must be None or an integer ≥ 1"):
        set_threads(count)
    assert streamrbf.get_threads() == 3


def blas_counts():
    pools = threadpoolctl.threadpool_info()
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_blas_is_serial_while_any_thread_is_inside():
    with threads.serial_blas:  # loads every BLAS
        pass
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before = blas_counts()
        other.submit(threads.serial_blas.__enter__).result()
        assert blas_counts() <= {1}
        with threads.serial_blas:
            other.submit(threads.serial_blas.__exit__).result()
            assert blas_counts() <= {1}
        assert blas_counts() == before


class LimitedPerThread:
    """Like MKL, or a BLAS on OpenMP."""

    def __init__(self):
        self.here = threading.local()

    def get_num_threads(self):
        return getattr(self.here, "count", 8)

    def set_num_threads(self, count):
        self.here.count = count


def test_a_limit_that_is_per_thread_is_set_where_the_work_runs(set_threads, monkeypatch):
    blas = LimitedPerThread()
    monkeypatch.setattr(threads, "_blas_libraries", lambda: [blas])
    set_threads(2)
    blas.set_num_threads(3)
    with ThreadPoolExecutor(1) as other:
        with threads.serial_blas:
            assert set(threads.in_order(lambda _: blas.get_num_threads(), range(8))) == {1}
            other.submit(threads.serial_blas.__enter__).result()
        assert (blas.get_num_threads(), other.submit(blas.get_num_threads).result()) == (3, 1)
        other.submit(threads.serial_blas.__exit__).result()
        assert (blas.get_num_threads(), other.submit(blas.get_num_threads).result()) == (3, 8)


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_a_worker_s_limit_holds_unless_a_count_is_set(name, monkeypatch, set_threads):
    monkeypatch.setenv(name, "1")
    assert threads.get_threads() == 1
    set_threads(3)
    assert threads.get_threads() == 3
