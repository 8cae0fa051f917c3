"""Whole fits beside their peers. Every pair first has to agree."""

import statistics
import sys
import warnings
from functools import partial

import jax
import lmfit
import numpy as np
import optimistix
import scipy.linalg
import scipy.optimize
import statsmodels.api
import sympy as sp
from sklearn.linear_model import LinearRegression, QuantileRegressor

import morgen
from benchmarks import problems
from benchmarks.timing import best_times

TARGETS = ("numpy", "numba")
LINEAR = "y[c] ~ w[c] + sum(x[n]*W[n, c], n)"


def report(work, peer, theirs, ours):
    """`ours` are seconds by target."""
    ratios = " | ".join(f"{theirs / seconds:.2f}×" for seconds in ours)
    print(f"| {work} | {peer} | {theirs * 1e3:,.2f} | {ratios} |", flush=True)


def compare(work, problem, call, check, peers):
    """Time `call(module)` on each target, whose result must pass `check`, beside `peers`."""
    calls = [partial(call, problem.load(target=target)) for target in TARGETS]
    for each in calls:
        check(each())
    seconds = best_times([*peers.values(), *calls], 1.0)
    for peer, theirs in zip(peers, seconds, strict=False):
        report(work, peer, theirs, seconds[len(peers) :])


def batch(work, formula, model, t, truth, start):
    rng = np.random.default_rng(0)
    clean = model(np, {name: value[:, None] for name, value in truth.items()}, t)
    y = clean + 0.05 * rng.normal(size=clean.shape)
    solver = optimistix.LevenbergMarquardt(rtol=1e-8, atol=1e-8)

    def one(row):
        def residuals(vector, _):
            return model(jax.numpy, dict(zip(start, vector, strict=True)), t) - row

        guess = jax.numpy.array(list(start.values()))
        return optimistix.least_squares(residuals, solver, guess, throw=False).value

    peer, placed = jax.jit(jax.vmap(one)), jax.device_put(y)
    expected = np.asarray(peer(placed))

    def check(fits):
        found = np.column_stack([fits.params[name] for name in start])
        assert fits.converged.all()
        assert np.isclose(found, expected, rtol=1e-5, atol=1e-6).all(axis=1).mean() > 0.99

    problem = morgen.Problem(formula, inputs="t")
    peers = {"Optimistix, `vmap`": lambda: peer(placed).block_until_ready()}
    compare(work, problem, lambda module: module.fit_many(t, y, start=start), check, peers)


def many_peaks():
    ranges = {"a": (2, 5), "m": (-1, 1), "s": (0.7, 1.4), "c": (0, 1)}
    rng = np.random.default_rng(1)
    batch(
        "`fit_many`: 10,000 peaks of 64 points",
        "y ~ a*exp(-((t - m)/s)^2/2) + c",
        lambda xp, p, t: p["a"] * xp.exp(-(((t - p["m"]) / p["s"]) ** 2) / 2) + p["c"],
        np.linspace(-5, 5, 64),
        {name: rng.uniform(*pair, 10_000) for name, pair in ranges.items()},
        {"a": 3.0, "m": 0.0, "s": 1.0, "c": 0.5},
    )


def many_doses():
    ranges = {"top": (2, 5), "m": (-1, 1), "h": (1, 3)}
    rng = np.random.default_rng(2)
    batch(
        "`fit_many`: 1,536 sigmoids of 12 points",
        "y ~ top/(1 + exp(-h*(t - m)))",
        lambda xp, p, t: p["top"] / (1 + xp.exp(-p["h"] * (t - p["m"]))),
        np.linspace(-4, 4, 12),
        {name: rng.uniform(*pair, 1536) for name, pair in ranges.items()},
        {"top": 3.0, "m": 0.0, "h": 1.5},
    )


def shared_decays(points, outputs):
    rng = np.random.default_rng(0)
    t, start = np.linspace(0, 10, points), np.array([0.15, 1.3, 4.0])
    y = np.exp(-np.outer(t, [0.2, 1.0, 5.0])) @ rng.uniform(0.5, 2, (3, outputs))
    y += 0.01 * rng.normal(size=y.shape)

    def residuals(k):
        basis = np.linalg.qr(np.exp(-np.outer(t, k)))[0]
        return (basis @ (basis.T @ y) - y).ravel()

    def jacobian(k):
        """Kaufman's."""
        features = np.exp(-np.outer(t, k))
        basis, triangle = np.linalg.qr(features)
        amplitudes = scipy.linalg.solve_triangular(triangle, basis.T @ y)
        slopes = -t[:, None] * features
        slopes -= basis @ (basis.T @ slopes)
        return (slopes[:, None] * amplitudes.T).reshape(-1, 3)

    def check(fit):
        np.testing.assert_allclose(fit.params["k"], peer().x, rtol=1e-4)

    problem = morgen.Problem("y[c] ~ sum(exp(-k[b]*t)*A[b, c], b)", inputs="t")
    peer = partial(scipy.optimize.least_squares, residuals, start)
    peers = {
        "SciPy, with projection": peer,
        "the same, with its Jacobian": partial(peer, jacobian, method="lm"),
    }
    work = f"3 decays shared by {outputs} outputs, P = {points:,}"
    compare(work, problem, lambda module: module.fit(t, y, start={"k": start}), check, peers)


def linear(points, inputs, outputs, order):
    rng = np.random.default_rng(0)
    x = np.asarray(rng.normal(size=(points, inputs)), order=order)
    y = x @ rng.normal(size=(inputs, outputs)) + rng.normal(size=(points, outputs))
    peer = partial(LinearRegression().fit, x, y)

    def check(fit):
        np.testing.assert_allclose(fit.params["W"], peer().coef_.T, atol=1e-9)

    work = f"linear, {points:,} × {inputs} → {outputs}, order {order}"
    problem = morgen.Problem(LINEAR, inputs="x")
    compare(work, problem, lambda module: module.fit(x, y), check, {"`LinearRegression`": peer})


def deviations():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 8))
    y = x @ rng.normal(size=8) + rng.standard_t(2, 5000)
    exact = partial(QuantileRegressor(alpha=0).fit, x, y)
    inexact = statsmodels.api.QuantReg(y, statsmodels.api.add_constant(x)).fit

    def check(fit):
        np.testing.assert_allclose(fit.cost, np.abs(exact().predict(x) - y).mean(), rtol=1e-9)

    model = "y ~ w + sum(x[n]*W[n], n)"
    problem = morgen.Problem(model, inputs="x", cost="least_absolute_deviations")
    work = "least absolute deviations, 5,000 × 8"
    peers = {"`QuantileRegressor`": exact, "statsmodels (inexact)": inexact}
    compare(work, problem, lambda module: module.fit(x, y), check, peers)


def curve_peers(curve, start):
    """curve_fit without and with its Jacobian, and lmfit. Each call returns the parameters."""
    symbols = sp.symbols([*curve.predictors, *curve.names])
    formula, (*inputs, y) = sp.sympify(curve.formula), curve.data
    model = sp.lambdify(symbols, formula)
    slopes = sp.lambdify(symbols, [formula.diff(b) for b in symbols[len(inputs) :]], cse=True)

    def jacobian(_, *values):
        columns = np.empty((len(y), len(values)))
        for at, column in enumerate(slopes(*inputs, *values)):
            columns[:, at] = column
        return columns

    def by_curve_fit(**options):
        found = scipy.optimize.curve_fit(
            lambda _, *b: model(*inputs, *b), inputs[0], y, start, **options
        )
        return curve.named(found[0])

    wrapped = lmfit.Model(model, independent_vars=curve.predictors)
    given = dict(zip(curve.predictors, inputs, strict=True))
    guess = wrapped.make_params(**curve.named(start))
    return {
        "`curve_fit`": by_curve_fit,
        "`curve_fit` with its Jacobian": partial(by_curve_fit, jac=jacobian),
        "lmfit": lambda: wrapped.fit(y, guess, **given).best_values,
    }


def gets_three_digits(curve, call):
    try:
        return curve.digits(call(), curve.values) >= 3
    except (RuntimeError, ValueError):
        return False


def small_fits():
    """Geometric means over the NIST problems and starts in which the peer gets three digits."""
    seconds = {}
    for curve in problems.curves("nist-nonlinear"):
        modules = [curve.problem.load(target=target) for target in TARGETS]
        for start in curve.starts:
            calls = [
                partial(module.fit, *curve.data, start=curve.named(start)) for module in modules
            ]
            assert all(curve.digits(call().params, curve.values) >= 9 for call in calls)
            peers = curve_peers(curve, start)
            peers = {peer: call for peer, call in peers.items() if gets_three_digits(curve, call)}
            ours = [lambda call=call: call().stderr for call in calls]
            found = best_times([*peers.values(), *ours], 0.04)
            for peer, theirs in zip(peers, found, strict=False):
                seconds.setdefault(peer, []).append([theirs, *found[len(peers) :]])
    for peer, rows in seconds.items():
        theirs, *ours = map(statistics.geometric_mean, zip(*rows, strict=True))
        report(f"one NIST fit with errors (mean of {len(rows)})", peer, theirs, ours)


def long_curve(points):
    rng = np.random.default_rng(0)
    t = np.linspace(0, 10, points)

    def model(t, a, k, h, mu, s, c):
        return a * np.exp(-k * t) + h * np.exp(-(((t - mu) / s) ** 2) / 2) + c

    def jacobian(t, a, k, h, mu, s, c):
        decay, z = np.exp(-k * t), (t - mu) / s
        peak = np.exp(-z * z / 2)
        slope = h * peak * z / s
        return np.array([decay, -a * t * decay, peak, slope, slope * z, np.ones_like(t)]).T

    y = model(t, 3, 0.7, 2, 6, 0.4, 1) + 0.05 * rng.normal(size=points)
    start = {"a": 2.0, "k": 1.0, "h": 1.0, "mu": 5.8, "s": 0.6, "c": 0.5}
    peer = partial(scipy.optimize.curve_fit, model, t, y, list(start.values()), jac=jacobian)

    def call(module):
        fit = module.fit(t, y, start=start)
        return module.pack(fit.params), fit.stderr

    def check(found):
        np.testing.assert_allclose(found[0], peer()[0], 1e-5)

    problem = morgen.Problem("y ~ a*exp(-k*t) + h*exp(-((t - mu)/s)^2/2) + c", inputs="t")
    work = f"decay and peak with errors, P = {points:,}"
    compare(work, problem, call, check, {"`curve_fit` with its Jacobian": peer})


WORK = {
    "many": [many_peaks, many_doses],
    "decays": [partial(shared_decays, 200, 40), partial(shared_decays, 2000, 200)],
    "linear": [
        partial(linear, 500_000, 32, 8, "C"),
        partial(linear, 500_000, 32, 8, "F"),
        partial(linear, 200, 4, 2, "C"),
    ],
    "deviations": [deviations],
    "curve": [partial(long_curve, points) for points in (1000, 10_000, 1_000_000)],
    "small": [small_fits] * problems.DATA.is_dir(),
}


def main(chosen=WORK):
    warnings.simplefilter("ignore")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    print("| work | peer | peer (ms) | NumPy target | Numba target |\n|---|---|---|---|---|")
    for name in chosen:
        for work in WORK[name]:
            work()


if __name__ == "__main__":
    main(sys.argv[1:] or WORK)
