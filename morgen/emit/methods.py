"""The runtime's code for each method and cost. A module carries what it names."""

from morgen.emit.literals import Call, Verbatim
from morgen.passes.structure import Structure

_SOLVERS = {
    "direct": "solve_directly",
    "variable_projection": "solve_by_projection",
    "levenberg_marquardt": "solve_by_marquardt",
    "reweighted": "solve_robustly",
    "interior_point": "solve_by_interior_point",
    "lbfgs": "lbfgs",
    "gradient_descent": "steepest_descent",
    "adam": "adam",
}
_LOSSES = {"quadratic": "Loss", "robust": "Robust", "poisson": "Poisson", "absolute": "Absolute"}


def solver_of(method: str, structure: Structure) -> Verbatim:
    if method == "interior_point" and structure.is_kinked:
        return Verbatim("solve_on_kinks")
    is_poisson = method == "reweighted" and structure.loss == "poisson"
    return Verbatim("solve_poisson" if is_poisson else _SOLVERS[method])


def loss_of(structure: Structure) -> Call | None:
    if structure.loss not in _LOSSES:
        return None
    of_residual = structure.objective.takes_sigma or structure.loss == "poisson"
    return Call(_LOSSES[structure.loss], keywords={} if of_residual else {"of_residual": False})


def refinements(structure: Structure) -> tuple[Verbatim, ...]:
    """What looks again at a fit by Levenberg-Marquardt that ended in doubt."""
    names = {"rest_on_kinks": structure.is_kinked, "check_runaway": structure.nonlinear}
    return tuple(Verbatim(name) for name, is_needed in names.items() if is_needed)
