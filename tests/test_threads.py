"""The helper threads, and the work on many rows that uses them."""

import multiprocessing
import threading

import numpy as np
import pytest
from pytest import approx

from morgen.runtime.evaluation import threads
from morgen.runtime.evaluation.threads import thread_count
from morgen.runtime.linalg.products import products_in_pieces
from tests.support import loaded, python

WAVES = "y[c] ~ w[c] + sum(sin(v[b] + sum(x[n]*V[n, b], n)) * W[b, c], b)"
LINEAR = "y[c] ~ w[c] + sum(x[n]*W[n, c], n)"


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
@pytest.mark.filterwarnings("ignore:.*fork")  # other tests may have left threads
def test_a_forked_process_gets_a_helper_of_its_own():
    meet_a_helper()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(meet_a_helper) == [0, 1]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_no_helper_runs_at_a_fork_and_a_late_thread_can_fit():
    script = """if True:
        import os, threading, numpy as np, morgen
        from morgen.runtime.evaluation import threads
        threads.thread_count = lambda: 2
        module, x = morgen.Problem("y ~ a*x", inputs="x").load(), np.arange(1.0, 4)
        module.fit_many(x, [x, x])
        print(threading.active_count(), flush=True)
        if not os.fork():
            os._exit(0)
        print(threading.active_count())

        def late():
            threading.main_thread().join()
            print(module.fit_many(x, [x, 2 * x]).params["a"].round(9))

        threading.Thread(target=late).start()
    """
    assert python(script) == "2\n1\n[1. 2.]\n"


@pytest.mark.parametrize(("setting", "count"), [("1,1", 1), (" 3, 2", 3), ("", 4), ("16", 8)])
def test_the_first_level_of_omp_num_threads_counts(setting, count, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert thread_count() == count


def test_the_caller_does_all_the_work_where_no_thread_may_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(threads, "thread_count", lambda: 9)
    assert threads.map_on_threads(abs, [-1, -2]) == [1, 2]


def on_threads(count, monkeypatch, call):
    """What `call` returns with `count` threads. It must have work for them."""
    asked = []
    monkeypatch.setattr(threads, "thread_count", lambda: asked.append(1) or count)
    result = call()
    assert asked
    return result


@pytest.mark.parametrize("rows", [40_001, 100_003])
def test_numpy_gradients_are_right_and_alike_on_any_number_of_threads(rows, monkeypatch):
    module, rng = loaded(WAVES), np.random.default_rng(0)
    shapes = {"w": 2, "v": 5, "V": (3, 5), "W": (5, 2)}
    p = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    x, y = rng.normal(size=(rows, 3)), rng.normal(size=(rows, 2))

    def call():
        cost, gradient = module.cost_and_gradient(p, x, y)
        return cost, gradient["V"].tolist(), module.model(p, x).tobytes()

    one, three = (on_threads(count, monkeypatch, call) for count in (1, 3))
    z = p["v"] + x @ p["V"]
    r = p["w"] + np.sin(z) @ p["W"] - y
    assert one == three and one[0] == approx((r**2).sum() / rows, rel=1e-12)
    assert one[1] == approx(2 / rows * x.T @ (r @ p["W"].T * np.cos(z)), rel=1e-9)
    np.testing.assert_allclose(np.frombuffer(one[2]).reshape(y.shape), r + y, atol=1e-13)


def test_threads_name_the_first_bad_row():
    x = np.linspace(0, 1, 200_000)
    x[[70_000, 190_000]] = np.nan
    with pytest.raises(ValueError, match="row 70000"):
        loaded("y ~ a*exp(-k*x)").cost({"a": 1.0, "k": 1.0}, x, x)


def test_small_inputs_start_no_threads(monkeypatch):
    module, x = loaded("y ~ a*exp(-k*x)"), np.ones(50_000)
    monkeypatch.setattr(threads, "thread_count", None)
    assert module.cost({"a": 3.0, "k": 0.0}, x, x) == approx(4)


@pytest.mark.parametrize("length", [0, 5, 256, 1000])
def test_products_in_pieces(length):
    left, right = np.split(np.random.default_rng(0).normal(size=(2, 70, length)), [30], axis=1)
    expected = left @ right.swapaxes(1, 2)
    np.testing.assert_allclose(products_in_pieces(left, right), expected, atol=1e-12)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cost", ["least_squares", "huber"])
def test_a_wide_fit_on_threads_is_that_of_lstsq(cost, weighted, outputs, monkeypatch):
    """The noise is so small that Huber's cost is a square."""
    module, rng = loaded(LINEAR, cost=cost), np.random.default_rng(0)
    x, weights = rng.normal(size=(100_001, 20)), rng.uniform(1, 2, 100_001) ** weighted
    y = x @ rng.normal(size=(20, outputs)) + 0.1 * rng.normal(size=(len(x), outputs))

    def call():
        constants = {"delta": 1} if cost == "huber" else None
        return module.fit(x, y, weights=weights if weighted else None, constants=constants)

    one, three = (on_threads(count, monkeypatch, call) for count in (1, 3))
    root = np.sqrt(weights)[:, None]
    expected = np.linalg.lstsq(root * np.c_[x, np.ones(len(x))], root * y, rcond=None)[0]
    assert one.converged and one.params["W"].tolist() == three.params["W"].tolist()
    assert one.params["W"] == approx(expected[:-1], abs=1e-11)
