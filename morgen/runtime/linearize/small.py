"""A small fit by plain least squares runs alone, since a batch's NumPy calls would outweigh it."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import FAINT
from morgen.runtime.convergence.verdict import Solution, check_termination
from morgen.runtime.fitting.progress import silence
from morgen.runtime.linalg.box import unblocked
from morgen.runtime.linalg.gram import GramModel
from morgen.runtime.linalg.products import row_products
from morgen.runtime.linearize.problem import LeastSquares
from morgen.runtime.solvers.batched import iterate_batch
from morgen.runtime.solvers.careful import Settings
from morgen.runtime.solvers.levenberg_marquardt import finds_nothing_to_do, levenberg_marquardt
from morgen.runtime.spec import Kernel

MOST_COLUMNS = 32  # beyond which the products outweigh all that a fit alone saves


class Outline(NamedTuple):
    """What is kept of the model at a solution."""

    cost: Array
    size: Array
    diagonal: Array
    inflations: Array
    sums: None = None


@dataclass(kw_only=True)
class SmallCurve(LeastSquares):
    """One channel. `fill(x)` works out `rows`: the weighted columns, then the residuals."""

    fill: Any
    rows: Array
    factors: Array  # by column and channel
    output: Any
    size: Any

    def linearize(self, x: Array) -> Any:
        self.fill(x)
        squares = (gram := row_products(self.rows)).diagonal()
        if not math.isfinite(sum(squares.tolist())):
            gram.fill(0.0)
            gram[-1, -1] = np.inf
        return GramModel(squares[-1], self.size, gram[-1, :-1], squares[:-1], gram[:-1, :-1])

    def completed(self, x: Array, state: Any) -> tuple[Array, Array, Any]:
        """All parameters and their curvatures at `x`, and a factor for the variance inflation."""
        return x, state.model.diagonal, 1.0


@functools.lru_cache(maxsize=16)
def result_places(layout: Any, rows: int) -> list[tuple[slice, tuple[int, ...]]]:
    """Where each result of a small kernel lies in one flat array: columns, residuals, factors."""
    (output,), channels = layout.outputs, layout.channels
    results = [(output.width * rows, (*output.shape, rows))]
    for span, shape, is_factored in output.spans:
        results.append((span.start * rows, (*shape, rows)))
        if is_factored:
            first = (output.width + channels) * rows + span.start * channels
            results.append((first, shape + output.shape))
    return [(slice(at, at + math.prod(shape)), shape) for at, shape in results]


class SmallKernel(Kernel):
    takes_batches = False

    def __init__(self, function: Any, *keys: Any, problem: Any = SmallCurve) -> None:
        super().__init__(function, *keys)
        self.problem = problem

    def bound(self, problem: Any, memory: Array, views: list[Array]) -> Any:
        """A function of all parameters. It puts the derivatives in their `views`, and predicts."""
        places, values = problem.layout.places, problem.values | problem.blocks[0].values
        selectors = [places[key][()] for key in self.keys if key in places]
        given = [values[key] for key in self.keys[len(selectors) :]]
        function, given = self.function, [a if type(a) is int else a[0] for a in given]

        def run(theta: Array) -> Any:
            results = function(*map(theta.__getitem__, selectors), *given)
            for at in range(1, len(views)):
                views[at][...] = results[at]
            return results[0]

        return run

    def iterate(self, problem: Any, x: Array, settings: Settings) -> Any:
        """By fit: where it ended, its cost, whether it is optimal or rested, and its outline."""
        layout, (observed,) = problem.layout, problem.blocks[0].observed
        (output,), count, shared = layout.outputs, observed.y.shape[2], slice(layout.owned, None)
        memory = np.ones((output.width + layout.channels) * count + output.width * layout.channels)
        rows = memory[: (output.width + layout.channels) * count].reshape(-1, count)
        views = [memory[piece].reshape(shape) for piece, shape in result_places(layout, count)]
        run, y = self.bound(problem, memory, views), observed.y.reshape(views[0].shape)
        scale, factors = observed.scale, memory[rows.size :].reshape(output.width, -1)

        def fill(theta: Array) -> None:
            np.subtract(run(theta), y, views[0])
            if scale is not None:
                rows[...] = observed.times(scale[0], rows)

        history: list[Any] = []
        small = self.problem(
            linear=problem.linear[shared], lower=problem.lower[0, shared], bounded=problem.bounded,
            upper=problem.upper[0, shared], report=lambda _, cost: history.append(cost),
            fill=fill, rows=rows, factors=factors, output=output, size=observed.size[0],
        )  # fmt: skip
        project = settings.project and bool(np.count_nonzero(small.linear))
        step = levenberg_marquardt(small, x[0, shared], project, *settings[1:])
        (end, cost), (at, model) = step.end, step[:2]
        free = unblocked(at, model.gradient, small.lower, small.upper) if small.bounded else True
        end, diagonal, more = small.completed(end, step)
        optimal = not settings.rough and finds_nothing_to_do(small, step)
        found = end, cost, optimal, step.done, diagonal, model.factor(0.0, free).inflations() * more
        return [np.asarray(each)[None] for each in found], history


def is_small(problem: Any, fits: int, project: bool) -> bool:
    """Python runs one fit faster alone than as a batch, and compiled code any number."""
    layout, kernel = problem.layout, problem.layout.part.small
    if not (kernel and problem.blocks) or problem.blocks[1:] or problem.roots or layout.split:
        return False
    (output,), scale, own = layout.outputs, problem.blocks[0].observed[0].scale, slice(layout.owned)
    if output.shape:  # its channels must own some parameters, all of them linear and unbounded
        bounds_of_own = problem.lower[0, own], problem.upper[0, own]
        is_limited = problem.bounded and np.isfinite(bounds_of_own).any()
        if is_limited or not (project and layout.owned and problem.linear[own].all()):
            return False
    return (
        output.width <= MOST_COLUMNS
        and (bool(output.shape) or output.owners is None)
        and (scale is None or scale.shape[1] == 1)
        and (problem.report is silence or not problem.report.callback)
        and (fits == 1 or kernel.takes_batches)
    )


def iterate_small(problem: Any, x: Array, settings: Settings) -> Any:
    """As `iterate_batch`, to which it leaves the fits that are not small."""
    if not is_small(problem, len(x), settings.project):
        return iterate_batch(problem, x, settings)
    found, history = (kernel := problem.layout.part.small).iterate(problem, x, settings)
    x, cost, optimal, rested, diagonal, inflations = found
    if problem.report is not silence:
        problem.report.extend(history)
    if np.count_nonzero(faint := diagonal < FAINT):
        optimal = optimal & ~faint.any(axis=1)
    model = Outline(cost, problem.blocks[0].observed[0].size + 0 * optimal, diagonal, inflations)
    inflation = np.maximum.reduce(inflations, axis=1, initial=1.0)
    solution = Solution(x, cost, check_termination(optimal, rested, cost), inflation, model)
    if not kernel.takes_batches:
        return solution
    blocked = np.isnan(inflation)  # the compiled loop stops short where a bound is in its way
    return problem.retry(blocked, solution, lambda some, at: iterate_batch(some, at.x, settings))
