"""Waves with jumps, sidebands and aliases are found with no start."""

import numpy as np
import pytest

from tests.support import loaded

X = np.linspace(0, 0.05, 300)


def fitted(formula, truth, x, noise, seed):
    """The fit, and its cost as a share of that of the truth."""
    module = loaded(f"y ~ {formula}", inputs="x")
    y = module.model(truth, x) + np.random.default_rng(seed).normal(0, noise, len(x))
    fit = module.fit(x, y)
    assert fit.converged and fit.cost == pytest.approx(module.cost(fit.params, x, y))
    return fit, fit.cost / module.cost(truth, x, y)


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("c + a*mod(x - m, T)", {"c": 2, "a": 400, "m": 0.002, "T": 0.0071}),
        ("c + a*sign(sin(w*x + p))", {"c": 1, "a": 4, "w": 885, "p": 1}),
        ("a*where(mod(x - m, T) < d, 1, 0)", {"a": 3, "m": 0.002, "T": 0.0071, "d": 0.0013}),
    ],
)
def test_every_row_is_on_the_right_side_of_the_jumps(formula, truth):
    assert fitted(formula, truth, X, 0.1, 0)[1] <= 1


def test_a_period_and_a_phase_in_cycles_come_in_one_form():
    truth = {"c": 1, "a": 4, "T": 0.0071, "p": 0.3}
    for seed in range(3):
        fit = fitted("c + a*abs(frac(x/T + p) - 0.5)", truth, X, 0.1, seed)[0]
        assert fit.params == pytest.approx(truth, rel=0.05)


def test_a_carrier_that_is_fainter_than_its_sidebands():
    truth, x = {"a": 3, "w": 4e4, "b": 2.4, "v": 2500}, np.linspace(0, 0.01, 400)
    fit = fitted("a*sin(w*x + b*sin(v*x))", truth, x, 0.3, 7)[0]
    assert fit.params == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize(("w", "m"), [(1.0, 0.0005), (np.pi - 1, 0.3)])
def test_an_alias_is_taken_only_if_it_is_significantly_better(w, m):
    """With m = 0, the rows cannot tell w from pi - w."""
    truth, x = {"a": 1, "m": m, "w": w}, np.arange(-20.0, 21)
    for seed in range(4):
        fit = fitted("a*exp(-(x - m)^2/50)*cos(w*(x - m))^2", truth, x, 0.003, seed)[0]
        assert fit.params["w"] == pytest.approx(w, rel=0.01)
