"""What a generated module tells the solvers about the structure of its problem."""

from typing import Any, NamedTuple

from morgen.runtime.algebra import Algebra
from morgen.runtime.spec import Values


class Column(NamedTuple):
    """One result of a "columns" kernel: the derivative of an output by a parameter.

    A channel is one entry of an output, such as one wavelength of a spectrum.
    """

    parameter: str
    own: tuple[int, ...] = ()  # the slots that select a channel, if each has its own slice
    by_channel: bool = False  # whether it differs between channels
    mixed: bool = False  # whether a factor for each channel follows as the next result
    summed: tuple[str, ...] = ()  # further axes, over which column * factor is summed


class Anchor(NamedTuple):
    """How to draw a parameter: unit * parameter^power is of a size set by `kind` and the rest."""

    parameter: str
    kind: str
    power: float
    log_factor: float = 0.0  # if not 0, that holds for exp(log_factor * parameter) instead


class Part(NamedTuple):
    """Outputs that share parameters. Different parts are solved one by one."""

    parameters: list[str]
    outputs: dict[str, list[Column]]
    suffix: str = ""  # of its kernels' names
    prepared: list[str] = []  # the results of its "prepare" kernel
    independent: tuple[str, ...] = ()  # axes along which each channel is a problem of its own
    dense_penalty: bool = False  # whether the penalty's curvature is a full matrix
    anchors: list[list[Anchor]] = []  # in stages, which use the parameters drawn before
    components: dict[str, int] = {}  # the additive term that has each nonlinear parameter


class Method(NamedTuple):
    solve: Any
    reason: str


class Plan(NamedTuple):
    loss: str
    methods: dict[str, Method]  # best first
    parts: list[Part]
    loss_function: Any = None  # None for plain squares
    search: Any = None  # None for a linear model
    linear: list[str] = []
    derived: list[str] = []
    kinked: bool = False  # whether the model has kinks that parameters can move
    small: bool = False  # whether any part has a "small" kernel
    algebra: Algebra = Algebra()
    start: Values = {}
    bounds: Values = {}
    fixed: Values = {}


FLEXIBLE_MODEL = 30  # nonlinear parameters, beyond which minima are too many to search for long
LARGE_NETWORK = 500  # shared nonlinear parameters, beyond which L-BFGS is the faster

# How a fit ended, from best to worst.
CONVERGED = 0
FLAT = 1
COLLAPSED = 2
BLOWN_UP = 3
STALLED = 4
EXHAUSTED = 5
STOPPED = 6
NOT_FINITE = 7
BAD_DATA = 8
MESSAGES = (
    "Converged: no step can lower the cost by more than its rounding error.",
    "The cost is flat in {names}, so the fit cannot locate {names} by gradient. Smooth any step in "
    "the model, start where the data feel it, or fix it.",
    "Terms of the model have merged or vanished, so this may be a saddle or a plateau. Allow "
    "restarts, start elsewhere, or fix a parameter that is redundant.",
    "Terms far larger than the data cancel each other, so the best point lies at infinity. Bound "
    "their amplitudes, or fit fewer terms.",
    "No step lowers the cost, yet its gradient does not vanish. The best point may lie at a kink, "
    "at infinity or where the model stops being defined: add bounds, or simplify the model.",
    "The cost was still falling after the last iteration. Continue with start=fit.params, add "
    "bounds, or fit fewer parameters.",
    "The callback stopped the fit at the best point so far. Continue with start=fit.params.",
    "The cost or its gradient is not finite at the start. Start where the model is defined for "
    "every row, or add bounds that keep it there.",
    "The data of this fit hold NaN, infinity, a negative weight or a sigma that is not positive, "
    "or have no rows left. For missing values, pass missing='omit'.",
)
