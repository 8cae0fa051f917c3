"""What a record must hold for intervals and bands, once the rows are gone."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from morgen.runtime.aliases import Values
from morgen.runtime.inputs.data import unrepeated
from morgen.runtime.spec import Key
from morgen.runtime.statistics.bands import noise_of

LARGEST_COVARIANCE = 2_500  # parameters, whose matrix takes 150 MB of text
LARGEST_SHARES = 250_000  # numbers, beyond which a part keeps only its channels' least freedom
QUANTILES = 41  # of each input, which tell `inverse` where to look


def uncertainty(fit: Any) -> Values:
    estimate, spec = fit._estimate, fit.spec
    derived = estimate.structure.derived
    freedom = fit._named(estimate.parameter_dof()[0])
    freedom |= fit._named(derived.spread(estimate)[1][0], True) if derived else {}
    states = {
        "fixed": estimate.fixed, "on_bound": estimate.on_bound, "runs_off": estimate.astray,
        "undetermined": estimate.undetermined, "unmeasured": estimate.kinked | estimate.unfelt,
    }  # fmt: skip
    scalars = [x for x, axes in spec.inputs.items() if not axes and x not in spec.labels]
    shares = np.linspace(0, 1, QUANTILES)
    found = {
        "stderr_dof": freedom,
        "states": {name: np.flatnonzero(mask) for name, mask in states.items() if mask.any()},
        "noise": {y: _noise(estimate, y) for y in spec.outputs},
        "quantiles": {x: np.quantile(estimate.seen(x), shares) for x in scalars},
    }
    if estimate.theta.size > LARGEST_COVARIANCE:
        blocks = [each for part in estimate.parts for each in _blocks(part)]
        return found | {"covariance": None, "covariance_blocks": blocks}
    parts = [each for part in estimate.parts for each in _error_parts(part, estimate.careful)]
    return found | {"covariance": fit.covariance, "error_parts": parts}


def _noise(estimate: Any, y: str) -> Values:
    found = dict(zip(("variance", "dof"), map(np.ravel, noise_of(estimate, y)), strict=True))
    if y in estimate.known:
        sigma = np.asarray(estimate.regression.data.arrays[Key("sigma", y)])
        ends = [np.broadcast_to(f(unrepeated(sigma), 0), sigma.shape[1:]) for f in (np.min, np.max)]
        found["sigma"] = np.array(ends)
    return found


def _error_parts(part: Any, ill_conditioned: bool) -> Iterator[Values]:
    """As `Estimate.spread` finds a variance, and Satterthwaite's degrees of freedom for it."""
    layout, sandwich = part.layout, part.sandwich
    copies, channels = part.variance.shape
    freedom = np.broadcast_to(part.freedom, part.variance.shape)
    dof = np.full(copies, np.inf) if part.most_freedom is None else part.most_freedom
    shares = []
    is_small = channels * copies * layout.size**2 <= LARGEST_SHARES
    if channels > 1 and is_small and np.isfinite(freedom).any():
        noises = (np.where(np.arange(channels) == at, part.variance, 0) for at in range(channels))
        shares = [sandwich.covariance(sandwich.meat(layout.of_rows(each))) for each in noises]
    else:
        dof = np.fmin(dof, np.where(part.variance != 0, freedom, np.inf).min(axis=1))
    covariance, is_loose = sandwich.covariance(part.meat), sandwich.is_undetermined().any(axis=1)
    drifts, scale = _drifts(sandwich, layout.size) if is_loose.any() else ([], [])
    roots = _roots(part) if ill_conditioned and part.most_freedom is None else None
    for at, positions in enumerate(layout.positions):
        real = np.ix_(*[positions >= 0] * 2)
        found = {"positions": positions[positions >= 0], "dof": dof[at]}
        if shares:
            found |= {"shares": [each[at][real] for each in shares], "shares_dof": freedom[at]}
        if roots is not None:
            found["root"] = roots[at][:, positions >= 0]
        elif is_loose[at] or not np.isfinite(covariance[at][real]).all():
            found["covariance"] = covariance[at][real]  # the fit's own has NaN there
        if is_loose[at]:
            own = drifts[at][:, positions >= 0]
            found |= {"drifts": own[own.any(axis=1)], "scale": scale[at][positions >= 0]}
        yield found


def _units(sandwich: Any, size: int) -> Any:
    """By fit, the slopes of the parameters themselves."""
    return np.broadcast_to(np.eye(size), (len(sandwich.follow), size, size))


def _roots(part: Any) -> Any:
    """By fit, R with R'R as the covariance. It keeps the digits that cancel in that."""
    sandwich, size = part.sandwich, part.layout.size
    moves = sandwich.influence(units := _units(sandwich, size))
    pairs = zip(moves, part.layout.of_rows(np.sqrt(part.variance)), strict=True)
    rows = [(each * noise[..., None]).reshape(len(units), -1, size) for each, noise in pairs]
    return np.linalg.qr(np.hstack(rows), "r")


def _drifts(sandwich: Any, size: int) -> Any:
    """By fit, the directions that `Sandwich.is_undetermined` tests; and the parameters' scale."""
    factor, (fits, blocks, width, _) = sandwich.factor, sandwich.follow.shape
    own, shared = (a.directions * ~a.seen * a.scale[..., None] for a in (factor.own, factor.shared))
    by_block, carried = sandwich._carried(_units(sandwich, size))
    within = (by_block @ own).swapaxes(2, 3).reshape(fits, blocks * width, size)
    scale = (factor.own.scale + np.zeros((fits, blocks, width))).reshape(fits, -1)
    return np.hstack([within, (carried @ shared).swapaxes(1, 2)]), np.hstack(
        [scale, factor.shared.scale]
    )


def _blocks(part: Any) -> Iterator[Values]:
    layout, sandwich = part.layout, part.sandwich
    within, cross, shared = sandwich.blocks(part.meat)
    for at, positions in enumerate(layout.positions):
        yield {
            "own_positions": positions[: layout.owned].reshape(layout.blocks, layout.width),
            "shared_positions": positions[layout.owned :],
            "within": within[at],
            "cross": cross[at],
            "shared": shared[at],
            "response": sandwich.follow[at],
        }
