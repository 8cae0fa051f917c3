"""`fit`, `gradient_descent` and `initial_params` of a full module."""

import warnings
from typing import Any

import numpy as np

from morgen.runtime.aliases import Values
from morgen.runtime.convergence.verdict import (
    CONVERGED,
    NOT_FINITE,
    RUNAWAY,
    STOP_MESSAGE,
    STOPPED,
    ConvergenceWarning,
)
from morgen.runtime.fitting.progress import Monitor
from morgen.runtime.fitting.regression import Options, Regression
from morgen.runtime.fitting.result import Fit
from morgen.runtime.fitting.seal import Seal
from morgen.runtime.fitting.solve import solve, starting_point
from morgen.runtime.fitting.stopping import with_stops
from morgen.runtime.fitting.strategy import read_strategy
from morgen.runtime.inputs.census import observed, scan
from morgen.runtime.linearize.objective import FULL_MATRIX, objective_of
from morgen.runtime.linearize.subproblem import subproblem
from morgen.runtime.spec import Spec
from morgen.runtime.statistics.estimate import Estimate
from morgen.runtime.statistics.robust_errors import with_errors
from morgen.runtime.structure import Structure


def regression_of(
    spec: Spec, structure: Structure, given: Any, limits: Any, options: Values, read: Any = observed
) -> Regression:
    """`limits` are the start, bounds and fixed values. `read` makes the data of the rest."""
    limits = Options(spec, structure, *limits)
    data = read(spec, limits.shaped, given, **options)
    if not data.scanned:
        scan(data, options.get("missing", "raise"))
    if structure.check_data:
        structure.check_data(structure.likelihood, data)
    return Regression(structure, data, limits)


def fit_one(
    regression: Regression, method: Any, restarts: Any, seed: Any, callback: Any,
    max_iterations: Any = None, tolerance: Any = None, errors: str = "model",
) -> Fit:  # fmt: skip
    seal, regression.structure = Seal(regression.data), with_errors(regression.structure, errors)
    strategy = read_strategy(regression, method, restarts, seed)
    strategy = with_stops(strategy, max_iterations, tolerance)
    with np.errstate(all="ignore"):
        solved = solve(regression, strategy, monitor := Monitor(callback, strategy.method))
        theta, (cost,), (status,), inflation, _ = solved.solution
        estimate = Estimate(regression, theta, inflation, solved.parts)
        if status in (CONVERGED, RUNAWAY) and solved.flat is not None:
            estimate.astray = solved.flat
        if seal.sums is not None and (solved.parts or theta.size <= FULL_MATRIX):
            _ = estimate.parts  # measured now, since the caller may change the data
        estimate.seal = seal
    # The best so far: the last steps differ by rounding, and a search may have seen only a sample.
    history = np.fmax(np.fmin.accumulate([*solved.history[:-1], cost]), cost)
    own = {CONVERGED: strategy.success} | ({STOPPED: STOP_MESSAGE} if monitor.stopped else {})
    message = own.get(status) or solved.message(regression, 0)
    outcome = bool(status == CONVERGED), message, strategy.method
    fit = Fit(estimate, regression.params(theta[0].copy()), history, *outcome)
    fit.reason, fit.restarts = strategy.reason, tuple(solved.votes[0].tolist())
    if status == NOT_FINITE and (suspects := regression.structure.suspects):
        fit.message += suspects.first_fault(regression.data, fit.params)
    if not fit.converged:
        warnings.warn(fit.message, ConvergenceWarning, stacklevel=3)
    return fit


def descent_fit(structure: Structure, data: Any, params: Values, history: Any, message: str) -> Fit:
    """The result of `gradient_descent`, which knows of no bounds."""
    theta = np.concatenate([*params.values()], axis=None)[None]
    estimate = Estimate(Regression(structure, data), theta, np.array([np.inf]))
    estimate.seal = Seal(data)
    return Fit(estimate, params, history, False, message, "gradient_descent")


def draw_start(regression: Regression, seed: Any) -> Values:
    """Standard normal values, unless the cost is not finite there: then the best of some draws."""
    strategy = read_strategy(regression, "lbfgs", 0, seed)
    lower, upper = regression.lower, regression.upper
    normal = np.random.default_rng(strategy.seed).normal(size=regression.start.shape)
    normal = np.where((normal < lower) | (normal > upper), -normal, normal).clip(lower, upper)
    theta = np.where(np.isnan(regression.start), normal, regression.start)
    with np.errstate(all="ignore"):
        cost, gradient = objective_of(regression)(theta[0])
        for part in () if np.isfinite(cost + gradient.sum()) else regression.structure.parts:
            problem = subproblem(regression, part)
            problem.layout.scatter(starting_point(problem, strategy)[0], theta)
    return regression.params(theta[0])
