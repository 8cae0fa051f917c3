"""Write a quadratic penalty as a sum of squares, which the solver takes as further rows."""

from typing import Any

import numpy as np

from morgen.emit import kernels, linker
from morgen.emit.c.interface import Interface
from morgen.emit.targets import print_short_kernel
from morgen.passes.objective import stabilised
from morgen.passes.schedule import schedule
from morgen.printers.kernel import Kernel
from morgen.runtime.aliases import Array

_ROUNDING = 1e-13  # what is left of a diagonal entry, below which its direction is not penalised
_LEFT_OVER = 1e-9  # of the largest entry, beyond which the squares do not add up to the penalty


def penalty_rows(interface: Interface) -> Array | None:
    """[L l], where the penalty is |L x + l|^2 plus a constant; or None if it has no minimum.

    This is Cholesky's method with pivoting, which keeps the zeros of a sparse penalty.
    """
    left = _half_curvature_and_slope(interface)
    diagonal, rows = left.diagonal().copy(), []
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    for _ in diagonal:
        shares = np.round(left.diagonal() / scale**2, 15)  # so that ties go by the declared order
        if not shares[at := shares.argmax()] > _ROUNDING:
            break
        rows.append(row := left[at] / np.sqrt(left[at, at]))
        row[:-1] *= abs(row[:-1]) > _ROUNDING * scale
        left = left - np.outer(row[:-1], row)
    slopes = max((abs(row[-1]) for row in rows), default=0.0)
    is_whole = (abs(left) <= _LEFT_OVER * np.outer(scale * (diagonal > 0), [*scale, slopes])).all()
    return np.reshape(rows, (-1, len(diagonal) + 1)) if is_whole else None


def _half_curvature_and_slope(interface: Interface) -> Any:
    """[H g] / 2, for the penalty's Hessian H and its gradient g at 0."""
    objective, parameters = interface.objective, interface.objective.parameters
    slopes = kernels.gradient_results(stabilised(objective.penalty, {})[0], parameters)
    results = [r for slope in slopes for r in (*kernels.jacobian_results(slope, parameters), slope)]
    kernel = Kernel("penalty", "", schedule(results, {}))
    source, arguments = print_short_kernel(kernel, objective, "numpy", {})
    names = linker.needed_names(source)
    imports = linker.outside_imports(names), linker.runtime_imports(names, linker.PACKAGE)
    exec("\n".join([*imports, source]), scope := dict[str, Any]())
    values: dict[Any, Any] = {p: np.zeros(interface.shape(p.indices)) for p in parameters}
    values |= {each: interface.stored.constants[each.name] for each in interface.constants}
    given = (values[a] if a in values else interface.sizes[a.indices[0].axis] for a in arguments)
    with np.errstate(all="ignore"):
        blocks = iter(scope["_penalty"](*given))
    return np.block([
        [np.reshape(next(blocks), (interface.width(each), -1)) / 2 for _ in range(len(slopes) + 1)]
        for each in parameters
    ])  # fmt: skip
