"""Find out which fits are small enough to run alone, run them, and judge where they ended."""

from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.alone import BLOCKED
from morgen.runtime.dense import LINEAR
from morgen.runtime.job import Job
from morgen.runtime.optimality import FAINT
from morgen.runtime.plan import CONVERGED, STALLED
from morgen.runtime.spec import Array
from morgen.runtime.task import Solution, Watch
from morgen.runtime.workspace import workspace_for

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


def small_kernel_of(job: Job) -> Any:
    return job.task.spec.kernels.get(f"small{job.layout.part.suffix}")


def can_run_alone(job: Job, fits: int, project: bool, watch: Watch | None) -> bool:
    """Python runs one fit faster alone than as a batch, and compiled code any number."""
    layout, kernel = job.layout, small_kernel_of(job)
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
        and (fits == 1 or kernel.takes_batches)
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
) -> Solution:
    """As `iterate`, except that a fit may end as `BLOCKED`."""
    assert job.blocks
    layout, kernel, values = job.layout, small_kernel_of(job), job.values | job.blocks[0]
    space, shared = workspace_for(layout, values["#points"]), np.s_[:, layout.owned :]
    limits = space.limits
    if job.lower is not None:
        lower, upper = np.broadcast_arrays(job.lower[shared], job.upper[shared])
        limits = np.stack(
            [lower < upper, (lower < upper) * limits[:, LINEAR], lower, upper], axis=1
        )
    settings = project and space.has_linear, iterations, rough, damping
    records, history = kernel.descend(space, values, limits, x[shared], settings)

    length, cost, status = layout.size, records[:, -2], records[:, -1].astype(int)
    if watch:  # the batch's code will report where a blocked fit is
        watch.extend(history[:-1] if status[0] == BLOCKED else history)
    diagonal, variances = records[:, length : 2 * length], records[:, 2 * length : -2]
    inflation = np.maximum.reduce(abs(variances * diagonal[shared]), axis=1, initial=1.0)
    if np.count_nonzero(faint := diagonal < FAINT):
        status[faint.any(axis=1) & (status == CONVERGED)] = STALLED
    size = values[f"size.{space.output.name}"]
    outline = Outline(
        cost, size if len(size) == len(x) else size.repeat(len(x)), diagonal, variances
    )
    return Solution(records[:, :length], cost, status, inflation, outline)
