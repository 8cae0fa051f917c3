"""The runtime's code for each method and cost. A module carries what it names."""

from typing import NamedTuple

from morgen.emit.literals import Call, Verbatim
from morgen.passes.structure import Loss, Structure

_SOLVERS = {
    "direct": "solve_directly",
    "variable_projection": "solve_by_projection",
    "levenberg_marquardt": "solve_by_marquardt",
    "newton": "solve_by_newton",
    "scoring": "solve_by_scoring",
    "interior_point": "solve_by_interior_point",
    "lbfgs": "lbfgs",
    "gradient_descent": "steepest_descent",
    "adam": "adam",
}


class Support(NamedTuple):
    """The names of the runtime's code for one kind of cost."""

    statistics: str  # the `Likelihood`, from which criteria, residuals and bands follow
    errors: str = "loss_errors"
    loss: str = ""  # the class for the cost of an entry
    is_declared: bool = False  # whether that class evaluates the declared formula
    reweighted: str = "solve_likelihood"


SUPPORT: dict[Loss, Support] = {
    "squares": Support("Normal", "squares_errors"),
    "quadratic": Support("Likelihood", loss="Loss", is_declared=True),
    "robust": Support("Resistant", loss="Robust", is_declared=True, reweighted="solve_robustly"),
    "absolute": Support("Quantiles", "absolute_errors", "Absolute", is_declared=True),
    "general": Support("Unspecified", "score_errors"),
    "poisson": Support("Counts", loss="Poisson"),
    "binomial": Support("Trials", loss="Binomial"),
    "logistic": Support("LogOdds", loss="Logistic"),
    "multinomial": Support("Classes", loss="Multinomial"),
    "gaussian": Support("DeclaredNoise", "gaussian_errors", "Gaussian"),
}


def solver_of(method: str, structure: Structure) -> Verbatim:
    if method == "interior_point" and structure.is_kinked:
        return Verbatim("solve_on_kinks")
    return Verbatim(_SOLVERS.get(method, SUPPORT[structure.loss].reweighted))


def loss_of(structure: Structure) -> Call | None:
    support = SUPPORT[structure.loss]
    of_prediction = support.is_declared and not structure.objective.takes_sigma
    keywords = {"of_residual": False} if of_prediction else {}
    return Call(support.loss, keywords=keywords) if support.loss else None


def refinements(structure: Structure) -> tuple[Verbatim, ...]:
    """What looks again at a fit by Levenberg-Marquardt that ended in doubt."""
    names = {"rest_on_kinks": structure.is_kinked, "check_runaway": structure.nonlinear}
    return tuple(Verbatim(name) for name, is_needed in names.items() if is_needed)
