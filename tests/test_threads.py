"""The helper threads that compiled kernels share."""

import multiprocessing
import threading

import pytest

from morgen.runtime import threads


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)


def meet_a_helper():
    """It ends only if two threads work at once."""
    barrier = threading.Barrier(2, timeout=30)
    return sorted(threads.map_on_threads(lambda _: barrier.wait(), "ab"))


def test_results_keep_their_order_even_if_calls_nest():
    def row(at):
        return threads.map_on_threads(lambda other: at * other, range(5))

    assert threads.map_on_threads(row, range(40)) == [[a * b for b in range(5)] for a in range(40)]


def test_the_first_error_reaches_the_caller_and_the_helper_lives_on():
    with pytest.raises(KeyError, match="3"):
        threads.map_on_threads({0: 0, 1: 1, 2: 2}.__getitem__, range(50))
    assert meet_a_helper() == [0, 1]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_a_helper_of_its_own():
    meet_a_helper()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(meet_a_helper) == [0, 1]
