"""Run Levenberg-Marquardt on the normal equations, and in square-root form if it ends in doubt."""

from dataclasses import replace
from typing import Any, NamedTuple

from morgen.runtime.aliases import Array
from morgen.runtime.convergence.optimality import ILL_CONDITIONED
from morgen.runtime.convergence.verdict import CONVERGED, STOPPED, Solution


class Settings(NamedTuple):
    """The arguments of `levenberg_marquardt`."""

    project: bool = False
    damping: float = 1e-3
    iterations: int = 400
    rough: float = 0.0


def converge(problem: Any, x: Array, settings: Settings) -> Any:
    def carefully(some: Any, found: Solution) -> Any:
        # No damping at first: a little would magnify rounding along directions that no row feels.
        some, anew = replace(some, roots=True), Settings(settings.project, 0.0, 200)
        found = some.iterate(found.x, anew)
        for refine in some.refinements:
            found = refine(some, found, anew)
        return found

    solution = problem.iterate(x, settings)
    unsure = (solution.status != CONVERGED) | (solution.variance_inflation > ILL_CONDITIONED)
    return problem.retry(unsure & (solution.status < STOPPED), solution, carefully)


def solve_by_marquardt(problem: Any, x: Array) -> Any:
    return converge(problem, x, Settings(damping=1e-3 if problem.nonlinear.any() else 1e-9))


def solve_by_projection(problem: Any, x: Array) -> Any:
    return converge(problem, x, Settings(project=True))
