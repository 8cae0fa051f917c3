"""What a full module tells the solvers about the structure of its problem.

The module names here the code that its problem needs, and a standalone one carries no other.
"""

from typing import Any, NamedTuple

from morgen.runtime.aliases import Values
from morgen.runtime.linalg.products import row_products


class Column(NamedTuple):
    """One result of a "columns" kernel: the derivative of an output by a parameter."""

    parameter: str
    own: tuple[int, ...] = ()  # the slots that select a block, if each has its own slice
    by_channel: bool = False  # whether it differs between channels
    factored: bool = False  # whether a factor for each channel follows as the next result
    summed: tuple[str, ...] = ()  # further axes, over which column * factor is summed


class Linearization(NamedTuple):
    """A way to write a part's Jacobian, with its channels or its groups as the blocks."""

    layout: Any  # the class that arranges it
    columns: Any  # the kernel
    outputs: dict[str, list[Column]]
    prepare: Any = None  # the kernel for what does not depend on the parameters
    prepared: tuple[str, ...] = ()  # the names of its results
    labels: str = ""  # the column that assigns rows to groups


class Part(NamedTuple):
    """Outputs that share parameters. A channel is one entry of an output, such as a wavelength."""

    parameters: list[str]
    linearizations: list[Linearization]  # the one with the fewest columns is used
    independent: tuple[str, ...] = ()  # axes along which each channel is a problem of its own
    penalty: Any = None
    small: Any = None  # the kernel of a small fit
    anchors: list[Any] = []  # in stages, which use the parameters drawn before
    components: dict[str, int] = {}  # the additive term that has each nonlinear parameter
    # Like terms, and the axis that any is summed over. Each has nonlinear and linear parameters.
    families: list[tuple[str, list[tuple[list[str], list[str]]]]] = []


class Structure(NamedTuple):
    kind: str  # of the cost, such as "squares"
    methods: dict[str, tuple[Any, str]]  # best first, each with the reason why it suits
    parts: list[Part]
    errors: Any  # measures the noise and the curvature at an optimum
    likelihood: Any  # what the cost says about the noise
    linear: list[str] = []
    stages: Any = None  # solves several times, if the fit estimates the noise too
    iterate: Any = None  # runs Levenberg-Marquardt
    refinements: tuple[Any, ...] = ()  # for its fits that are in doubt
    search: Any = None  # None for a linear model
    explain: Any = None  # words the faults that only such a model can have
    at_fault: Any = None  # without a search, finds the parameters that run off
    rescale: Any = None  # goes on where the squares of a derivative overflow
    review: Any = None  # looks for flat and merged terms after a first-order method
    leave_corner: Any = None  # for those methods, if the cost may have corners
    loss: Any = None  # the cost of an entry; None for plain squares
    weigh: Any = None  # weighs the rows by that loss
    l1: Any = None  # finds the factor of each abs(parameter) in the penalty
    derived: Any = None  # the quantities that depend on parameters alone
    check_data: Any = None  # refuses those outside the domain of the cost or of a left side
    check_levels: Any = None  # refuses those that make a numeric subscript ambiguous
    suspects: Any = None  # the operations that can be undefined
    correlate: Any = None  # allows for the correlation of channels in the errors
    curve_errors: Any = None  # a shorter way to the errors, for one plain curve
    products: Any = row_products
    start: Values = {}
    bounds: Values = {}
    fixed: Values = {}
