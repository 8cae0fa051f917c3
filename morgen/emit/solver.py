"""What a module needs in order to fit: the solvers' kernels, and the structure that they read."""

from morgen.passes.objective import Objective
from morgen.printers.kernel import Kernel


class Solver:
    def __init__(self, objective: Objective) -> None:
        self.kernels: list[Kernel] = []
