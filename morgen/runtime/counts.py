"""What the Poisson cost needs to know of the data before a fit."""

import functools
from typing import Any

import numpy as np

from morgen.runtime.blocks import add_each
from morgen.runtime.job import Job
from morgen.runtime.reader import Reader
from morgen.runtime.spec import Values


def poisson_offset(job: Job) -> Any:
    """What `poisson_loss` leaves out of the cost."""
    origin = np.zeros((job.task.fits * job.layout.copies, job.layout.size))
    offset, negative = job.reduce(functools.partial(count_sums, job.reader), add_each, origin)
    if negative.any() and not job.source.lead:
        raise ValueError("The Poisson cost is for counts, but the data have negative values.")
    return offset


def count_sums(reader: Reader, values: Values) -> list[Any]:
    offset: Any = 0.0
    negative: Any = 0
    for output in reader.layout.outputs:
        y, weights = values[f"flat.{output.name}"], values.get(f"weights.{output.name}", 1.0)
        offset = offset + (weights * (y - y * np.log(np.where(y > 0, y, 1.0)))).sum(axis=(1, 2))
        negative = negative + (weights * y < 0).sum(axis=(1, 2))
    return [offset, negative]
