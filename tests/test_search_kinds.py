"""With no start, the fit must be at least as good as the parameters that made the data."""

import numpy as np
import pytest

import morgen
from benchmarks.families import TUNED, is_found

SINE = "y ~ c + a*sin(2*pi*f*x + p)"


def load(formula, inputs="x", **options):
    return morgen.Problem(formula, inputs=inputs, **options).load()


def assert_found(module, truth, *inputs, noise):
    y = module.model(truth, *inputs)
    y = y + noise * np.random.default_rng(1).normal(size=y.shape)
    fit = module.fit(*inputs, y)
    assert fit.cost <= module.cost(truth, *inputs, y)
    assert fit.converged


@pytest.mark.parametrize("f", [0.27, 0.35, 0.46])
def test_a_sine_with_fewer_than_four_samples_in_a_cycle(f):
    assert_found(load(SINE), {"c": 1, "a": 1, "f": f, "p": 1}, np.arange(1000.0), noise=0.2)


def test_irregular_times_resolve_more_than_their_mean_spacing():
    x = np.random.default_rng(0).uniform(0, 1000, 100)
    assert_found(load(SINE), {"c": 1, "a": 1, "f": 0.17, "p": 1}, x, noise=0.1)


def test_fringes_in_an_image():
    x, z = np.mgrid[:64, :64].reshape(2, -1) * 1.0
    module = load("y ~ c + a*sin(u*x + v*z + p)", "x z")
    for u, v in (0.62, -0.37), (1.1, 0.8), (0.45, 1.3):
        assert_found(module, {"c": 1, "a": 1, "u": u, "v": v, "p": 1}, x, z, noise=0.1)


def test_a_squared_cosine():
    for k in 3.27, 5.1, 7.9:
        assert_found(
            load("y ~ A*cos(k*x + p)^2"),
            {"A": 1, "k": k, "p": 1},
            np.linspace(0, 40, 1000),
            noise=0.02,
        )


def test_a_yearly_cycle_on_a_strong_trend():
    x = np.arange(664) / 12 - 41.8
    y = 369.2 + 1.82 * x + 0.012 * x**2 + 2.8 * np.sin(2 * np.pi * x - 0.4) + 0.7 * np.sin(0.22 * x)
    y += np.random.default_rng(0).normal(0, 0.7, x.size)
    module = load("y ~ a + b*x + c*x^2 + A*sin(w*x + p)")
    for seed in range(5):
        assert module.fit(x, y, seed=seed).params["w"] == pytest.approx(2 * np.pi, rel=1e-3)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_narrow_line_among_many_rows(shuffled):
    module, rng = load("y ~ c + h*exp(-((x - mu)/s)^2/2)"), np.random.default_rng(0)
    x = np.linspace(0, 100, 20_000)
    for mu in rng.uniform(10, 90, 8):
        assert_found(
            module,
            {"c": 1, "h": 5, "mu": mu, "s": 0.01},
            rng.permutation(x) if shuffled else x,
            noise=0.1,
        )


@pytest.mark.parametrize("count", [12, 20])
def test_many_clear_peaks(count):
    module = load("y ~ c + sum(h[b]*exp(-((x - mu[b])/s[b])^2/2), b)", sizes={"b": count})
    rng = np.random.default_rng(0)
    h, shift, width = (
        rng.uniform(1, 3, count),
        rng.uniform(0.25, 0.75, count),
        rng.uniform(0.5, 1, count),
    )
    truth = {
        "h": h,
        "mu": (np.arange(count) + shift) * 100 / count,
        "s": 15 / count * width,
        "c": 0.5,
    }
    assert_found(module, truth, np.linspace(0, 100, 1000), noise=0.03)


def test_a_peak_in_each_of_many_groups():
    rng, count = np.random.default_rng(0), 260
    truth = {
        "a": rng.uniform(1, 2, count),
        "mu": rng.uniform(10, 90, count),
        "s": rng.uniform(3, 5, count),
        "c": 1,
    }
    g, x = np.repeat(np.arange(count), 40), np.tile(np.linspace(0, 100, 40), count)
    assert_found(load("y ~ a[g]*exp(-((x - mu[g])/s[g])^2/2) + c", "g x"), truth, g, x, noise=0.05)


def test_an_output_in_tiny_units():
    x, noise = np.linspace(0, 5, 100), 0.01 * np.random.default_rng(0).normal(size=(2, 100))
    u, v = np.exp(-x) + noise[0], np.exp(-x) * np.cos(9 * x) + noise[1]
    fit = load("u ~ a*exp(-k*x); v ~ b*exp(-k*x)*cos(w*x)").fit(x, u, 1e-9 * v)
    assert fit.params["w"] == pytest.approx(9, abs=0.05)


def test_a_step():
    module = load("y ~ c + a*heaviside(x - x0)")
    assert_found(module, {"c": 1, "a": 1, "x0": 40.1}, np.linspace(0, 100, 500), noise=0.1)


def test_growth_by_calendar_year():
    x = np.arange(1971.0, 2021)
    assert load("y ~ a*exp(k*x)").fit(x, 2300 * np.exp(0.25 * (x - 1971))).params[
        "k"
    ] == pytest.approx(0.25)


def test_an_impedance_spectrum_without_bounds():
    module = load("""
        g1 = 1/R1 + Q1*x^n1*cos(n1*pi/2);  h1 = Q1*x^n1*sin(n1*pi/2)
        a = R2 + W/sqrt(x);  b = -W/sqrt(x)
        g2 = a/(a^2 + b^2) + Q2*x^n2*cos(n2*pi/2);  h2 = -b/(a^2 + b^2) + Q2*x^n2*sin(n2*pi/2)
        zr ~ Rs + g1/(g1^2 + h1^2) + g2/(g2^2 + h2^2)
        zi ~ -h1/(g1^2 + h1^2) - h2/(g2^2 + h2^2)
    """)
    x, truth = (
        2 * np.pi * np.logspace(-2, 5, 60),
        {"Rs": 20, "R1": 150, "Q1": 2e-6, "n1": 0.9, "R2": 900, "Q2": 2e-4, "n2": 0.8, "W": 60},
    )
    z = np.array(module.model(truth, x))
    size = np.hypot(*z)
    z += 0.005 * size * np.random.default_rng(0).normal(size=z.shape)
    assert module.fit(x, *z, weights=size**-2).cost <= module.cost(truth, x, *z, weights=size**-2)


def test_a_density_whose_cost_never_reads_the_output():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(-2, 0.5, 150), rng.normal(3, 1, 250)]
    formula = (
        "q[k] = exp(a[k])/sum(exp(a[j]), j); y ~ sum(q[k]*exp(-(x - mu[k])^2/(2*s[k]^2))/s[k], k)"
    )
    module = load(formula, sizes={"k": 2}, cost="-log(hat(y))", bounds={"s": (0.01, None)})
    assert np.sort(module.fit(x, np.zeros(400)).params["mu"]) == pytest.approx([-2, 3], abs=0.2)


@pytest.mark.parametrize("name", ["a chirp", "two tones", "8 peaks that overlap", "a hinge"])
def test_a_family_in_random_units(name):
    assert is_found(TUNED[name], 0) == (True, True)


def test_a_wide_peak_does_not_stand_for_two():
    assert is_found(TUNED["8 peaks that overlap"], 1010) == (True, True)


@pytest.mark.parametrize("rate", [0.3, -0.3])
def test_the_error_of_a_rate_does_not_depend_on_where_the_years_begin(rate):
    x, noise = np.arange(1971.0, 2021), np.random.default_rng(0).normal(1, 0.01, 50)
    y = 2300 * np.exp(rate * (x - 1971)) * noise
    fit, shifted = (load("y ~ a*exp(k*x)").fit(years, y) for years in (x, x - 2000))
    assert fit.converged
    assert fit.stderr["k"] == pytest.approx(shifted.stderr["k"], rel=1e-6)


def test_growth_that_no_float_can_hold_gets_the_advice_to_shift_the_input():
    x = np.arange(1971.0, 2021)
    with pytest.warns(morgen.ConvergenceWarning, match="shift"):
        assert not load("y ~ a*exp(k*x)").fit(x, np.exp(0.45 * (x - 1971))).converged


@pytest.mark.parametrize("seed", range(8))
def test_equal_answers_come_in_one_form(seed):
    x, noise = np.linspace(0, 9, 200), np.random.default_rng(seed).normal(0, 0.01, 200)
    wave = load("y ~ a*sin(w*x + p)").fit(x, -2 * np.sin(-3 * x + 11) + noise, seed=seed)
    assert wave.params == pytest.approx({"a": 2, "w": 3, "p": 4 * np.pi - 11}, abs=0.02)
    y = np.exp(-((x - 7) ** 2)) * np.cos(8 * x - 2) + noise
    packet = load("y ~ a*exp(-(x - m)^2)*cos(w*x + p)").fit(x, y, seed=seed)
    assert packet.params == pytest.approx({"a": 1, "m": 7, "w": 8, "p": -2}, abs=0.1)
    peaks = load("y ~ sum(h[b]*exp(-((x - m[b])/s[b])^2), b)", sizes={"b": 3})
    y = peaks.model({"h": [1, 2, 3], "m": [7, 2, 4], "s": [-0.5, 0.3, -0.4]}, x) + noise
    found = peaks.fit(x, y, seed=seed).params
    assert [*found["m"], *found["s"]] == pytest.approx([2, 4, 7, 0.3, 0.4, 0.5], abs=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_the_lowest_of_the_frequencies_that_a_grid_cannot_tell_apart(seed):
    x = 0.37 + np.arange(200.0)
    y = np.cos(1.2 * x + 1) ** 2 + np.random.default_rng(seed).normal(0, 0.05, 200)
    fit = load("y ~ c + a*cos(w*x + p)^2").fit(x, y, seed=seed)
    assert fit.params["w"] == pytest.approx(1.2, abs=0.01)


def test_a_box_by_its_centre_and_width_on_a_large_input():
    truth = {"c": 1, "d": 0.004, "m": 2459000.62, "w": 0.04}
    module = load("y ~ c - d*where(abs(x - m) < w, 1, 0)")
    assert_found(module, truth, np.linspace(2459000, 2459001, 900), noise=0.001)


def test_two_signs_that_can_only_change_together():
    module, x = load("y ~ a*sin(w*x + b*sin(v*x))"), np.linspace(0, 0.01, 900)
    y = module.model({"a": 3, "w": 4e4, "b": 2.4, "v": 2500}, x)
    fit = module.fit(x, y + np.random.default_rng(0).normal(0, 0.3, 900))
    assert fit.params["v"] == pytest.approx(2500, rel=0.01)
