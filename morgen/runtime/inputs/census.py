"""One pass over the data that checks every value, finds any holes, and counts the rows."""

import functools
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.evaluation.blocks import rows_per_block
from morgen.runtime.inputs.arrays import all_finite
from morgen.runtime.inputs.data import Data, complaint, unrepeated
from morgen.runtime.inputs.weights import require_missing
from morgen.runtime.spec import Key

FEW_ROWS = 256  # which are checked in one piece, however wide


class Census(NamedTuple):
    complaint: str  # about the first value that can never be right
    faulty: Any  # by fit, whether there is one
    holes: bool
    counted: Any  # by fit, the rows that remain

    def merged(self, later: "Census") -> "Census":
        faulty, holes = self.faulty | later.faulty, self.holes or later.holes
        complaint = self.complaint or later.complaint
        return Census(complaint, faulty, holes, self.counted + later.counted)


def block_census(missing: str, support: Any, data: Data, rows: slice) -> Census:
    lead, found = data.lead, Census("", False, False, 0)
    block = {key: array[:, rows] if lead else array[rows] for key, array in data.arrays.items()}
    for key, array in block.items():
        array, is_count = unrepeated(array), support and key in data.spec.outputs
        if isinstance(key, str) and not is_count and all_finite(array):
            continue
        wrong = np.isinf(array) if missing == "omit" else ~np.isfinite(array)
        if is_count:
            wrong = wrong | (
                (array.clip(*support) != array)
                & (array == array)
                & (block.get(Key("weights", key), 1) > 0)
            )
        elif not isinstance(key, str):
            wrong |= array <= 0 if key.role == "sigma" else array < 0
        array, first_row = np.broadcast_to(array, wrong.shape), data.first_row + rows.start
        words = complaint(key, array, wrong, first_row) if not lead and wrong.any() else ""
        holes = np.isnan(array).any() or not (isinstance(key, str) or array.all())
        faulty = wrong.any(axis=tuple(range(lead, wrong.ndim)))
        found = found.merged(Census(words, faulty, bool(holes), 0))
    if not found.holes:
        return found._replace(counted=len(range(data.rows)[rows]))
    for y in data.spec.outputs:
        block = dict.fromkeys([Key("weights", y), Key("sigma", y)], np.ones(block[y].shape)) | block
    return found._replace(counted=data.filled(block, lead)[1].sum(axis=lead))


def scan(data: Data, missing: str, support: Any = None) -> Census:
    """For a single fit, a faulty value is an error. A batch may give the range of its outputs."""
    require_missing(missing)
    work = functools.partial(block_census, missing, support)
    if data.is_local and data.rows <= FEW_ROWS:
        census = work(data, slice(0, None))
    else:
        census = data.fold(work, Census.merged, rows_per_block(data.spec, data.sizes))
    if census.complaint:
        raise ValueError(census.complaint)
    data.scanned, data.holes, data.count = True, census.holes, census.counted
    if data.holes and not data.weighted:
        data.attach_weights(None, None)
    return census


def observed(
    spec: Any, params: Any, given: Any, *, weights: Any = None, sigma: Any = None,
    missing: str = "raise", constants: Any = None, levels: Any = None,
) -> Data:  # fmt: skip
    """The data of a call that involves the cost."""
    data = Data(spec, given, params, constants, levels)
    if weights is not None or sigma is not None:
        data.attach_weights(weights, sigma)
    if data.weighted or missing != "raise":
        scan(data, missing)
    require_rows(data)
    return spec.read_constants.applied(data) if data.by_output else data


def require_rows(data: Data) -> None:
    if not data.count:
        cause = "every row is missing or has weight 0" if data.rows else "the data have no rows"
        raise ValueError(f"There is nothing to fit: {cause}.")
