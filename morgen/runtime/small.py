"""Find out which fits are small enough to run alone, run them, and judge where they ended."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.compiled_small import descend_compiled
from morgen.runtime.factors import GRAM_FLOOR, unit_diagonal
from morgen.runtime.job import Job
from morgen.runtime.optimality import FAINT, is_optimal
from morgen.runtime.plan import CONVERGED, STALLED
from morgen.runtime.spec import Array
from morgen.runtime.task import Solution, Watch
from morgen.runtime.workspace import Ended, descend_in_python, workspace_for

MOST_COLUMNS = 32  # beyond which the products outweigh all that a fit alone saves


class Outline(NamedTuple):
    """What is kept of the model at a solution: those parts of a `System` that are at hand."""

    cost: Array
    size: Array
    diagonal: Array
    inverse_diagonal: Array  # of H, for the shared parameters
    ridge: None = None
    sums: None = None

    def variances(self) -> Array:
        return self.inverse_diagonal


def can_run_alone(job: Job, fits: int, project: bool, watch: Watch | None) -> bool:
    """Python runs one fit faster alone than as a batch, and compiled code any number."""
    layout, kernel = job.layout, job.task.spec.kernels.get(f"small{job.layout.part.suffix}")
    if not (kernel and job.blocks) or job.blocks[1:] or job.reader.root or layout.split:
        return False
    output = layout.outputs[0]
    # A curve has one column for each parameter, unless it does not depend on one.
    if not (project and can_project(job) if output.shape else output.owners is None):
        return False
    scale = job.blocks[0].get(f"scale.{output.name}")
    return (
        output.width <= MOST_COLUMNS
        and (scale is None or scale.shape[1] == 1)
        and not (watch and watch.callback)
        and (fits == 1 or kernel.compiled)
    )


def can_project(job: Job) -> bool:
    """Whether the channels have parameters of their own, and all are linear and without limits."""
    own = slice(job.layout.owned)
    limited = job.lower is not None and np.isfinite([job.lower[0, own], job.upper[0, own]]).any()
    return bool(job.layout.owned and job.layout.linear[own].all() and not limited)


def iterate_alone(
    job: Job,
    x: Array,
    project: bool,
    iterations: int,
    rough: float,
    damping: float,
    watch: Watch | None,
) -> tuple[Solution, Array]:
    """As `iterate`. It also returns the fits that stopped short because a bound was in the way."""
    assert job.blocks
    layout, spec, values = job.layout, job.task.spec, job.values | job.blocks[0]
    kernel = spec.kernels[f"small{layout.part.suffix}"]
    space, shared = workspace_for(layout, values["#points"]), np.s_[:, layout.owned :]
    limits = space.limits
    if job.lower is not None:
        lower, upper = np.broadcast_arrays(job.lower[shared], job.upper[shared])
        limits = np.stack([lower < upper, (lower < upper) * limits[:, 1], lower, upper], axis=1)
    descend = descend_in_python
    if spec.compiled and kernel.compiled:
        descend = descend_compiled
    settings = project and space.has_linear, iterations, rough, damping
    ended = descend(kernel, space, values, limits, x[shared], settings)
    if watch:
        watch.extend(ended.history)
    return judged(job, ended, limits[:, 0]), np.isnan(ended.gain).nonzero()[0]


def judged(job: Job, ended: Ended, free: Array) -> Solution:
    """As `verdict`. What does not pass counts as stalled, and is left to the careful methods."""
    x, system, final, _, _ = ended
    scale = free / np.sqrt(system.left + 1e-300)
    scaled = unit_diagonal(system.matrix, scale)
    inverse: Any = job.layout.algebra.invert(scaled)
    back = ((system.gradient * scale)[:, None] @ inverse)[:, 0] * scale
    # The second term undoes the floor on the diagonal.
    variances = (inverse + GRAM_FLOOR * (inverse @ inverse)).diagonal(axis1=1, axis2=2) * scale**2
    diagonal = system.diagonal
    inflation = abs(variances * diagonal).max(axis=1, initial=1.0)
    optimal = is_optimal(system, x, system.gradient, back, final)
    if system.own:
        own, gram, own_inverse = system.own
        inflation *= abs(gram * own_inverse).max()
        curvatures = gram.diagonal() + np.zeros(own.shape)
        final = np.concatenate([own.reshape(1, -1), final], axis=1)
        diagonal = np.concatenate([curvatures.reshape(1, -1), diagonal], axis=1)
    status = np.where(optimal & (diagonal.min(axis=1) > FAINT), CONVERGED, STALLED)
    size = system.size if len(system.size) == len(x) else system.size.repeat(len(x))
    return Solution(
        final, system.cost, status, inflation, Outline(system.cost, size, diagonal, variances)
    )
