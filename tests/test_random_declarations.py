"""Random declarations mean the same in every spelling, evaluator and target.

For a long run with fresh examples: MORGEN_EXAMPLES=10000 pytest tests/test_random_declarations.py
"""

import os
from dataclasses import replace

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import HealthCheck, assume, given, settings
from numpy.testing import assert_allclose

from morgen import Problem
from morgen.costs import CATALOGUE
from morgen.emit.kernels import jacobian_kernel, model_kernel
from morgen.emit.module import TARGETS
from morgen.graph.evaluate import Evaluation
from morgen.graph.nodes import POINT
from morgen.printers.kernel import Variables, signature
from morgen.printers.numpy import NumpyPrinter
from morgen.runtime.kernels import elementwise, reductions
from tests.declarations import AXIS_OF, LABELS, Reading, cases, in_sympy

EXAMPLES = int(os.environ.get("MORGEN_EXAMPLES", 0))
STEP = mpmath.mpf(2) ** -70


def examples(share):
    return settings(
        max_examples=max(2, int(share * (EXAMPLES or 60))),
        derandomize=not EXAMPLES,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def close(actual, expected, tolerance=1e-8):
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    return np.all(abs(actual - expected) <= tolerance * (1 + abs(expected).max()))


def points_last(array, indices):
    return np.moveaxis(array, 0, -1) if POINT in indices else array


def run(kernel, arrays, sizes):
    names = vars(elementwise) | vars(reductions)
    variables = Variables(kernel, [], names)
    body = NumpyPrinter(kernel, variables).body()
    exec("\n".join([signature("_run", variables.arguments.values()), *body]), names)
    given = (arrays[s] if s.role else sizes[s.indices[0].axis] for s in variables.arguments)
    with np.errstate(all="ignore"):
        return names["_run"](*given)


class Truth:
    """Data for a case, and its predictions, costs and their slopes to 50 digits."""

    def __init__(self, case):
        self.case, rng, rows = case, np.random.default_rng(case.seed + 1), case.sizes["P"]
        constants = {"delta": 1.0, "q": 0.5} | case.arguments["constants"]
        self.values = {name: np.array(value, object) for name, value in constants.items()}
        for name, axes in case.axes.items():
            shape = [rows] * (name[0] in "xy") + [case.sizes[axis] for axis in axes]
            self.values.setdefault(name, rng.uniform(-1.2, 1.2, shape).astype(object))
        for name, axis in LABELS.items():
            self.values[name] = rng.integers(case.sizes[axis], size=rows).astype(object)
        self.outputs = [each.target.name for each in case.statements.equations if each.is_output]
        self.params = {name: self.floats(name) for name in case.arguments["start"]}
        self.inputs = [self.floats(name) for name in case.arguments["inputs"]]
        self.data = self.inputs + [self.floats(name) for name in self.outputs]
        labels = LABELS.keys() & case.arguments["inputs"]
        self.levels = {name: list(range(case.sizes[LABELS[name]])) for name in labels}
        self.weights = rng.uniform(0.5, 2, rows)
        self.directions = {name: rng.normal(size=a.shape) for name, a in self.params.items()}

        rounded = self.results({})
        with mpmath.workdps(50):
            self.exact = self.results({})
            # Leave out what float64 cannot resolve, and points outside the domain or on a kink.
            assume(all(abs(value) < 1e6 for value in self.exact))
            assume(close(rounded, self.exact, 1e-12))
            self.slopes = {}
            for name, direction in self.directions.items():
                left, right = (
                    self.results({name: np.asarray(self.values[name] + direction * step, object)})
                    for step in (-STEP, STEP)
                )
                self.slopes[name] = (right - left) / (2 * STEP)
                assume(close((right - self.exact) / STEP, self.slopes[name]))

    def floats(self, name):
        return self.values[name].astype(float)

    def results(self, changed):
        """Every prediction, then the cost, then the weighted cost."""
        reading, statements = Reading(self.case, self.values | changed), self.case.statements
        predictions = [
            reading.defined(name, place[1:], place[0])
            for name in self.outputs
            for place in np.ndindex(self.values[name].shape)
        ]
        costs = np.array([reading.value(statements.cost, {}, p) for p in range(len(self.weights))])
        penalty = reading.value(statements.penalty, {}, 0) if statements.penalty else 0
        means = [sum(each) / len(each) + penalty for each in (costs, costs * self.weights)]
        return np.array([*predictions, *means], object)

    def arrays_and_sizes(self, declaration):
        symbols = declaration.parameters | declaration.constants | declaration.inputs
        arrays = {symbol: self.values[name] for name, symbol in symbols.items()}
        sizes = {letter: self.case.sizes[axis] for letter, axis in (AXIS_OF | LABELS).items()}
        sizes[POINT.axis] = len(self.weights)
        for symbol, array in arrays.items():
            sizes |= zip((index.axis for index in symbol.indices), array.shape, strict=True)
        return arrays, sizes

    def verify_graph(self, problem):
        declaration = problem.declaration
        with mpmath.workdps(30):
            roots = declaration.predictions.values()
            evaluation = Evaluation(roots, *self.arrays_and_sizes(declaration))
        predictions = [
            evaluation.array(declaration.predictions[name], y.indices)
            for name, y in declaration.outputs.items()
        ]
        assert close(np.concatenate(predictions, axis=None), self.exact[:-2])

    def verify_batched(self, problem):
        """The kernels of two fits at once, which share their data, against those of each."""
        arrays, sizes = self.arrays_and_sizes(problem.declaration)
        fits = [
            {
                s: np.array(array, int if s.role == "labels" else float)
                for s, array in arrays.items()
            }
            for _ in range(2)
        ]
        fits[1] |= {s: fits[1][s] * 0.9 for s in problem.objective.parameters}
        batch = {
            s: np.stack(
                [points_last(fit[s], s.indices) for fit in fits[: 1 + (s.role == "parameter")]]
            )
            for s in arrays
        }
        for kernel in (model_kernel(problem.objective), jacobian_kernel(problem.objective)):
            together = run(replace(kernel, batched=True), batch, sizes)
            for at, fit in enumerate(fits):
                alone = run(kernel, fit, sizes)
                for result, one, both in zip(kernel.schedule.results, alone, together, strict=True):
                    one = points_last(one, result.layout)
                    assert both.ndim == one.ndim + 1
                    both = np.broadcast_to(both, (2, *one.shape))
                    assert_allclose(both[at], one, rtol=1e-7, atol=1e-9)

    def verify(self, module):
        params, options = self.params, {"levels": self.levels}
        predictions = module.model(params, *self.inputs, **options)
        predictions = predictions if self.outputs[1:] else [predictions]
        assert [each.shape for each in predictions] == [self.values[y].shape for y in self.outputs]
        assert close(np.concatenate(predictions, axis=None), self.exact[:-2])
        module.features(params, *self.inputs, **options)
        for at, weights in ((-2, None), (-1, self.weights)):
            g, gradient = module.cost_and_gradient(params, *self.data, weights=weights, **options)
            assert close(g, self.exact[at])
            assert close(module.cost(params, *self.data, weights=weights, **options), g)
            for name, direction in self.directions.items():
                assert gradient[name].shape == direction.shape
                assert close(np.vdot(gradient[name], direction), self.slopes[name][at]), name
        if hasattr(module, "jacobian"):
            jacobian = module.jacobian(params, *self.inputs, **options)
            zeros = {name: 0 * value for name, value in params.items()}
            for name, direction in self.directions.items():
                along = jacobian @ module.pack(zeros | {name: direction})
                assert close(along, self.slopes[name][:-2]), name


def sympy_arguments(case):
    """The case in the SymPy spelling, unless SymPy cancels one of its names."""
    statements, arguments = case.statements, case.arguments | {"model": {}, "features": {}}
    for target, body, is_output, _ in statements.equations:
        arguments["model" if is_output else "features"][in_sympy(target)] = in_sympy(body)
    if arguments["cost"] not in CATALOGUE:
        arguments["cost"] = in_sympy(statements.cost)
    if statements.penalty:
        arguments["penalty"] = in_sympy(statements.penalty)
    for expr in statements.expressions():
        for part in expr.args if expr.kind == "list" else [expr]:
            kept = {str(atom) for atom in in_sympy(part).atoms(sp.Symbol)}
            assume(all(use.name in kept for use in part.walk() if use.kind == "name"))
    assume(arguments["cost"] in CATALOGUE or "hat" in str(arguments["cost"]))
    return arguments


@examples(1)
@given(cases())
def test_text_gives_the_true_values_and_gradient(case):
    truth, problem = Truth(case), Problem(**case.arguments)
    truth.verify_graph(problem)
    truth.verify(problem.load(include="descent"))


@examples(0.3)
@given(cases())
def test_sympy_gives_the_true_values_gradient_and_jacobian(case):
    truth, problem = Truth(case), Problem(**sympy_arguments(case))
    truth.verify_graph(problem)
    truth.verify(problem.load())
    truth.verify_batched(problem)


@pytest.mark.parametrize("target", [target for target in TARGETS if target != "numpy"])
@examples(0.01)
@given(case=cases())
def test_other_targets_give_the_true_values_gradient_and_jacobian(target, case):
    Truth(case).verify(Problem(**case.arguments).load(target=target))
