"""Each fit of a batch is what `fit` gives alone, whatever its neighbours do."""

import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import morgen

DECAY = "y ~ a * exp(-k * t) + c\nhalf_life = log(2) / k"
RATES = "y[c] ~ a[c] * exp(-k * t) + b[c]"
SHAPE, ROWS = (2, 3), 40
T = np.linspace(0, 5, ROWS)
FIELDS = ("params", "stderr", "derived", "derived_stderr", "r_squared")
NUMBERS = ("cost", "dof", "covariance", "reduced_chi_squared", "aic")


@functools.cache
def load(model=DECAY, inputs="t", **options):
    return morgen.Problem(model, inputs=inputs, **options).load()


def uniform(low, high, *shape, seed=0):
    return np.random.default_rng(seed).uniform(low, high, (*SHAPE, *shape))


def image(t=T):
    return 3 * np.exp(-uniform(0.5, 1.5, 1) * t) + 1 + uniform(-0.05, 0.05, ROWS, seed=1)


def channels():
    curves = uniform(1, 3, 1, 2) * np.exp(-uniform(0.5, 1.5, 1, 1) * T[:, None])
    return curves + uniform(0, 0.1, ROWS, 2, seed=1)


def at(value, place):
    """One fit's share of an argument."""
    if isinstance(value, dict):
        return {key: at(each, place) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(at(each, place) for each in value)
    return value[place] if np.shape(value)[:2] == SHAPE else value


def assert_as_alone(module, fits, arrays, options, failed=(), rtol=2e-6):
    for place in np.ndindex(SHAPE):
        assert fits.converged[place] == (place not in failed), fits.message[place]
        if place in failed:
            continue
        alone = module.fit(*at(arrays, place), **at(options, place))
        for field in FIELDS:
            for name, value in getattr(alone, field).items():
                assert_allclose(getattr(fits, field)[name][place], value, rtol, 1e-9, err_msg=field)
                assert_allclose(getattr(fits[place], field)[name], value, rtol, 1e-9, err_msg=field)
        for field in NUMBERS:
            assert_allclose(getattr(fits, field)[place], getattr(alone, field), rtol, err_msg=field)


def check(module, *arrays, failed=(), rtol=2e-6, **options):
    if failed:
        with pytest.warns(module.ConvergenceWarning, match=f"{len(failed)} of 6 fits"):
            fits = module.fit_many(*arrays, **options)
    else:
        fits = module.fit_many(*arrays, **options)
    assert_as_alone(module, fits, arrays, options, failed, rtol)
    return fits


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"start": {"k": 1}},
        {"start": {"k": uniform(0.5, 2), "a": 1, "c": uniform(0, 1)}, "method": "lm"},
        {"start": {"k": 1, "a": 1, "c": 0}, "method": "lbfgs"},
        {"bounds": {"k": (uniform(0.1, 1.2, seed=5), 2)}},
        {"fixed": {"c": uniform(0.9, 1.1)}},
        {"weights": np.arange(ROWS) % 3},
        {"weights": np.floor(uniform(0, 3, ROWS))},
        {"sigma": uniform(0.5, 2, ROWS), "weights": 2.0},
        {"sigma": {"y": 0.1}, "restarts": 3},
    ],
)
def test_options(options):
    check(load(), T, image(), **options)


def test_inputs_by_fit():
    t = uniform(0, 5, ROWS, seed=3)
    check(load(), t, image(t))


def test_a_sigma_for_each_fit():
    sigma, y = uniform(0.5, 2, 1), image()
    fits = load().fit_many(T, y, sigma=sigma)
    assert_as_alone(load(), fits, (T, y), {"sigma": sigma[..., 0]})


def test_batch_axes_from_an_option_alone():
    check(load(), T, image()[0, 0], fixed={"c": uniform(0.9, 1.1)})


@pytest.mark.parametrize("model", [DECAY, "y ~ a + b * t", "y ~ a * exp(-t) + c"])
@pytest.mark.parametrize(
    "cost",
    ["least_squares", "huber", "poisson", "least_absolute_deviations", "log(cosh(hat(y) - y))"],
)
def test_costs_with_a_failing_fit_and_missing_values(model, cost):
    y = image()
    y[0, 1, 3], y[1, 2] = np.nan, np.nan
    check(load(model, cost=cost), T, y, failed=[(1, 2)], missing="omit", rtol=1e-4)


@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e200])
def test_a_bad_value_spoils_one_fit(fault):
    y = image()
    y[0, 1, 3] = fault
    fits = check(load(), T, y, failed=[(0, 1)])
    assert not np.isfinite(fits.stderr["k"][0, 1])
    assert np.isnan(fits.predict(T)[0, 1]).all()
    assert "5 of 6 fits converged" in fits.summary()
    with pytest.raises(ValueError, match="has no result"):
        fits[0, 1]


def test_bad_inputs_weights_and_sigma_spoil_one_fit_each():
    t, weights, sigma = T + uniform(0, 0, 1), uniform(1, 2, ROWS), uniform(1, 2, ROWS, seed=2)
    t[0, 0, 5], weights[0, 2, 1], sigma[1, 1, 0] = np.nan, -1, 0
    check(load(), t, image(), weights=weights, sigma=sigma, failed=[(0, 0), (0, 2), (1, 1)])


def test_no_fit_succeeds():
    with pytest.warns(load().ConvergenceWarning):
        fits = load().fit_many(T, image() * np.nan)
    for value in (fits.stderr["k"], fits.dof, fits.derived["half_life"], fits.confint()["k"][0]):
        assert_array_equal(value, np.full(SHAPE, np.nan))
    assert_array_equal(fits.predict(T), np.full((*SHAPE, ROWS), np.nan))
    assert_array_equal(fits.interval(T, kind="prediction")[0], fits.predict(T))
    assert "0 of 6" in fits.summary()


def test_failed_fits_leave_earlier_results_usable_as_options():
    y = image()
    y[0, 1] = np.nan
    with pytest.warns(load().ConvergenceWarning):
        first = load().fit_many(T, y)
    again = load().fit_many(T, image(), start=first.params)
    assert_as_alone(load(), again, (T, image()), {})
    check(load(), T, image(), fixed={"c": first.params["c"]}, failed=[(0, 1)])
    check(load(), T, image(), bounds={"k": (first.params["k"] / 2, 9)}, failed=[(0, 1)])


def test_a_fixed_value_is_never_moved():
    with pytest.raises(ValueError, match="outside its bounds"):
        load().fit_many(T, image(), fixed={"c": 1.0}, bounds={"c": (2, 3)})
    c = uniform(0.9, 1.1)
    c[0, 0] = 5
    fits = check(load(), T, image(), fixed={"c": c}, bounds={"c": (0, 2)}, failed=[(0, 0)])
    assert "outside them" in fits.message[0, 0]


@pytest.mark.parametrize("model", [RATES, "y[c] ~ a[c] * exp(-k[c] * t)", "y[c] ~ a[c] + b[c] * t"])
def test_channels(model):
    y = channels()
    check(load(model), T, y, weights=np.arange(ROWS) % 3 + 1, start={"a": uniform(1, 2, 2)})
    y[1, 0, 4, 1] = y[0, 0, 9] = np.nan
    check(load(model), T, y, failed=[(0, 0), (1, 0)], sigma=uniform(1, 2, ROWS, 2))
    check(load(model), T, y, missing="omit", fixed={"a[0]": uniform(1, 2)})


def test_several_outputs():
    module, y = load("u ~ a * exp(-k * t)\nv ~ b * exp(-k * t)\nw ~ p + q * t"), channels()
    fits = check(module, T, y[..., 0], y[..., 1], image()[0, 0], sigma={"v": uniform(1, 2, ROWS)})
    assert [hat.shape for hat in fits.predict(T[:4])] == [(*SHAPE, 4)] * 3


def test_groups():
    module = load("y ~ a[g] * exp(-k * t) + c", "t g")
    fits = check(module, T, np.tile(["p", "q"], ROWS // 2), image())
    assert fits.levels == {"g": ["p", "q"]}
    assert_allclose(fits.predict([0], ["q"])[..., 0], fits.params["a"][..., 1] + fits.params["c"])
    check(module, T, (uniform(0, 3, ROWS) // 1).astype(int), image())


def test_methods_of_the_result():
    y, sigma, new = image(), uniform(0.5, 2, ROWS), uniform(0, 5, 4)
    made = load().fit_many(T, y, sigma=sigma)
    calls = [
        lambda fit, t: fit.predict(t),
        lambda fit, t: np.stack(fit.interval(t), -1),
        lambda fit, t: np.stack(fit.interval(T, kind="prediction"), -1),
        lambda fit, t: np.stack(fit.interval(t, kind="prediction", sigma=t + 1), -1),
        lambda fit, t: np.stack(fit.confint(0.9)["half_life"], -1),
        lambda fit, t: np.stack(fit.confint(method="profile")["k"], -1),
    ]
    alone = load().fit(T, y[1, 2], sigma=sigma[1, 2])
    for fits in (made, pickle.loads(pickle.dumps(made))):
        for call in calls:
            assert_allclose(call(fits, new)[1, 2], call(alone, new[1, 2]), 1e-6)
        assert fits.history.shape[:2] == fits.message.shape == fits.method.shape == SHAPE
        assert "half_life" in fits[-1, -1].summary()
        assert repr(fits) == "<Fits of shape (2, 3): 6 converged>"
    with pytest.raises(ValueError, match=r"batch axes \(4,\)"):
        made.predict(np.ones((4, 5)))


def test_iteration_is_over_a_single_batch_axis():
    assert len(list(load().fit_many(T, image()[0]))) == 3
    with pytest.raises(TypeError, match="one index for each"):
        list(load().fit_many(T, image()))


def test_no_batch_axes():
    fits, alone = load().fit_many(T, image()[0, 0]), load().fit(T, image()[0, 0])
    assert_allclose([fits.stderr["k"], fits.dof], [alone.stderr["k"], alone.dof], 1e-6)
    assert_allclose(fits.predict(T), alone.predict(T), 1e-6)
    assert "1 of 1" in fits.summary()


def test_many_multiples_of_one_line():
    j = np.arange(1.0, 100_001)
    y = j[:, None] * [1, 3, 4, 8]
    y[77] = j[77] = np.nan
    module = load("y ~ a + b * t")
    with pytest.warns(module.ConvergenceWarning, match="1 of 100000"):
        fits = module.fit_many(np.arange(4), y)
    assert np.flatnonzero(~fits.converged).tolist() == [77]
    assert_allclose([fits.params["a"], fits.params["b"]], [0.7 * j, 2.2 * j], 1e-10)
    assert_allclose(fits.stderr["b"], 0.424264 * j, 1e-6)


def test_a_callback_follows_and_stops_the_batch():
    module, seen = load("y ~ a + b * t"), []
    y = np.broadcast_to(image()[0, 0], (200_000, ROWS))
    with pytest.warns(module.ConvergenceWarning):
        fits = module.fit_many(T, y, callback=lambda progress: seen.append(progress) or True)
    assert len(seen) == 1
    assert fits.converged[: seen[0].iteration].all()
    assert "callback stopped" in fits.message[-1]


def test_a_damping_that_overflows_does_not_stop_the_other_fits():
    module, start = load("y ~ a*b*sqrt(t - k)"), {"a": 1, "b": 1, "k": -0.1 / 1e80}
    y = np.array([np.sqrt(T) * 1e150, 1 + T])
    fits, alone = (module.fit_many(T * 1e80, rows, start=start) for rows in (y, y[1:]))
    assert_allclose(fits.cost[1], alone.cost[0], 1e-8)


def test_a_cost_that_overflows_gives_no_standard_errors():
    t = np.linspace(0, 1, 12)
    with pytest.warns(Warning, match="not finite"):
        fit = load("y ~ (a + b)*t + k*t^2").fit(t, np.sqrt(t) * 1e160)
    assert not np.isfinite([*fit.stderr.values()]).any()


def test_each_fit_names_its_own_undefined_row():
    x = np.ones((3, 5))
    x[0, 3] = x[2, 1] = -2
    with pytest.warns(morgen.ConvergenceWarning):
        fits = load("y ~ log(t + a)").fit_many(x, np.ones(5), start={"a": 1}, restarts=0)
    assert fits.converged.tolist() == [False, True, False]
    assert fits.message[0].endswith("In row 3, log(t + a) is nan.")
    assert fits.message[2].endswith("In row 1, log(t + a) is nan.")
