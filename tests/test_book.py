"""Gradient descent on the examples of Machine Learning Refined, and costs at known optima."""

import json

import numpy as np
import pandas as pd
import pytest

from morgen import Problem
from tests.support import ROOT


def book(shared, example, file):
    rows = np.loadtxt(shared / "book" / f"{file}.csv", delimiter=",")
    return Problem.from_toml(ROOT / "examples" / f"{example}.toml").load(), rows[:2].T, rows[2:].T


def test_linear_descent_reaches_the_optimum(shared):
    module, x, y = book(shared, "linear", "linear_2output_regression")
    start = {"w": np.zeros(2), "W": np.zeros((2, 2))}
    fit = module.gradient_descent(start, x, y, alpha=0.5, steps=200)
    assert len(fit.history) == 201
    assert round(fit.cost, 6) == 0.004711
    with pytest.warns(module.ConvergenceWarning, match="lower alpha"):
        assert len(module.gradient_descent(start, x, y, alpha=1, steps=200).history) < 201


def test_descent_fits_the_sines_from_most_starts(shared):
    module, x, y = book(shared, "sines", "multiple_sine_waves")
    shapes, costs = {"v": 2, "V": (2, 2), "w": 2, "W": (2, 2)}, []
    for rng in map(np.random.default_rng, range(9)):
        start = {name: rng.standard_normal(shape) for name, shape in shapes.items()}
        costs.append(module.gradient_descent(start, x, y, alpha=0.5, steps=2000).cost)
    assert np.median(costs) < 1e-4


@pytest.mark.parametrize("number", range(12))
def test_cost_and_gradient_at_the_reference_optima(shared, number):
    fit = json.loads((shared / "references.json").read_text())[number]
    options, path = fit["options"], shared / fit["file"]
    table = pd.read_csv(path, header=None).T if "layout" in options else pd.read_csv(path)
    table = table.query(options["row_filter"]) if "row_filter" in options else table
    declared = {key: options[key] for key in ("cost", "penalty", "constants") if key in options}
    problem = Problem(fit["model"], inputs=fit["inputs"], **declared)
    module, declaration = problem.load(include="descent"), problem.declaration
    data = [table[fit["columns"][name]] for name in declaration.inputs | declaration.outputs]
    sigma = table[options["sigma_columns"]] if "sigma_columns" in options else None

    g, gradient = module.cost_and_gradient(fit["params"], *data, sigma=sigma)
    assert g == pytest.approx(fit["cost"], rel=1e-8)
    if options["cost"] == "least_squares":
        # Compared with the slope a part in a thousand away.
        nearby = {name: 1.001 * np.array(value) for name, value in fit["params"].items()}
        slopes = module.gradient(nearby, *data, sigma=sigma)
        for name in gradient:
            assert np.abs(gradient[name]).max() < 1e-2 * np.abs(slopes[name]).max(), name
