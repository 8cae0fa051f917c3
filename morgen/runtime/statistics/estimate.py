"""The errors of a solved regression: of its parameters, and of what is computed from them."""

import copy
import functools
from dataclasses import replace
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array, Shapes
from morgen.runtime.convergence.optimality import ILL_CONDITIONED
from morgen.runtime.inputs.shapes import shapes_of
from morgen.runtime.linearize.subproblem import subproblem
from morgen.runtime.statistics.assumptions import failed_assumptions
from morgen.runtime.statistics.goodness import Goodness, measure_goodness
from morgen.runtime.statistics.robust_errors import with_errors

LARGEST_SAMPLE = 20_000  # rows, whose median is good to 1% of their spread


class Estimate:
    """Arrays have a first axis for the fits. `solved` are the parts' problems and last models."""

    seal: Any = tuple  # raises if the data have changed since the fit

    def __init__(self, regression: Any, theta: Array, inflation: Array, solved: Any = ()) -> None:
        self.regression, self.theta, self.solved = regression, theta, solved
        self.structure, self.known = regression.structure, regression.data.known_sigma
        self.astray = np.zeros(theta.shape, bool)  # the parameters that the verdict blames
        self.careful = bool(np.count_nonzero(inflation > ILL_CONDITIONED))

    @functools.cached_property
    def fixed(self) -> Any:
        return (self.regression.lower == self.regression.upper) | np.zeros(self.theta.shape, bool)

    @functools.cached_property
    def on_bound(self) -> Any:
        inside = (self.regression.lower < self.theta) & (self.theta < self.regression.upper)
        for name in getattr(self.structure.stages, "scales", ()):  # of a noise, which end at 0
            inside[:, self.regression.places[name]] &= self.regression.params(self.theta)[name] != 0
        return ~(inside | self.fixed)

    @functools.cached_property
    def free(self) -> Any:
        l1 = self.regression.l1
        return ~(self.fixed | self.on_bound) & (l1 is None or (l1 == 0) | (self.theta != 0))

    def changed(self, **fields: Any) -> "Estimate":
        """Of the same optimum, with other fields in its regression."""
        vars(regression := copy.copy(self.regression)).update(fields)
        solved = [(replace(p, regression=regression), model) for p, model in self.problems()]
        other = Estimate(regression, self.theta, np.zeros(1), solved)
        other.astray, other.careful = self.astray, self.careful
        return other

    def problems(self) -> Any:
        unsolved = ((subproblem(self.regression, p, False), None) for p in self.structure.parts)
        self.solved = self.solved or list(unsolved)
        return self.solved

    def at_optimum(self) -> Any:
        """Each part's problem, its parameters, which are free, and its sums if they are at hand."""
        for problem, model in self.problems():
            sums = model.sums if model and not problem.loss else None
            yield problem, problem.layout.gather(self.theta), problem.layout.gather(self.free), sums

    @functools.cached_property
    def parts(self) -> list[Any]:
        self.seal()
        return list(self.structure.errors(self))

    @functools.cached_property
    def goodness(self) -> dict[str, Goodness]:
        self.seal()
        # A problem may have been solved under other weights.
        data, problems = self.regression.data, [problem for problem, _ in self.problems()]
        problems = [
            p if p.data is data else subproblem(self.regression, p.layout.part) for p in problems
        ]
        found = (measure_goodness(each, each.layout.gather(self.theta)) for each in problems)
        return {y: goodness for each in found for y, goodness in each.items()}

    @functools.cached_property
    def doubts(self) -> list[str]:
        """Words for each assumption of the errors that the residuals of one fit contradict."""
        self.seal()
        is_exact = all(each.is_exact() for each in self.goodness.values())
        parts = (part for part in self.parts if part.problem and not is_exact)
        found = (failed_assumptions(part, self.structure.likelihood) for part in parts)
        return [*dict.fromkeys(words for each in found for words in each)]

    @functools.cached_property
    def robust_stderr(self) -> Any:
        """Of the parameters, and then of the derived quantities."""
        robust = self.changed(structure=with_errors(self.structure, "robust"))
        return np.hstack(robust.stderr_and_dof()[::2])

    def seen(self, name: str) -> Any:
        """Values of one numeric input, from all over the data."""
        self.seal()
        values = evenly_sampled(self.regression.data).arrays[name].astype(float)
        return values[np.isfinite(values)]

    def total(self, field: str) -> Any:
        """Of the goodness, over all outputs and their channels."""
        return sum(getattr(each, field).sum(axis=1) for each in self.goodness.values())

    def whole(self, measure: Any, fill: Any) -> Array:
        """What `measure` gives for each part, as vectors of all parameters."""
        whole = np.full(self.theta.shape, fill)
        for part in self.parts:
            part.layout.scatter(measure(part), whole)
        return whole

    @functools.cached_property
    def kinked(self) -> Any:
        """The parameters in which the cost has no curvature to measure."""
        by_penalty = self.regression.l1 is not None and self.regression.l1 > 0
        return (self.parts[0].kinked | by_penalty) & ~self.fixed

    @functools.cached_property
    def unfelt(self) -> Any:
        """The free parameters on which no row depends at all."""
        return self.free & ~self.whole(lambda part: part.factor.active, False)

    @functools.cached_property
    def undetermined(self) -> Any:
        drifts = self.whole(lambda part: part.sandwich.is_undetermined(), False)
        return (drifts & self.free) | self.unfelt

    @property
    def lacks_error(self) -> Any:
        return self.on_bound | self.kinked | self.undetermined | self.astray

    def stderr(self) -> Any:
        variance = self.whole(lambda part: part.sandwich.variance(part.meat), 0.0)
        return np.sqrt(np.where(self.lacks_error, np.nan, np.where(self.fixed, 0.0, variance)))

    def dof(self) -> Any:
        return sum(part.noise.dof.reshape(len(self.theta), -1).sum(axis=1) for part in self.parts)

    def stderr_and_dof(self) -> list[Any]:
        """Then the errors of the derived quantities."""
        derived = self.structure.derived
        derived = np.sqrt(derived.spread(self)[0]) if derived else self.theta[:, :0]
        quick = self.structure.curve_errors and self.structure.curve_errors(self)
        return [*(quick or (self.stderr(), self.dof())), derived]

    def reduced_chi_squared(self) -> Array:
        return np.where((dof := self.dof()) > 1e-6, self.total("chi_squared") / dof, np.nan)

    def criteria(self) -> list[Any]:
        """The log-likelihood, AIC, AICc and BIC. An estimated noise counts as a parameter."""
        likelihood = self.structure.likelihood
        total, scales = likelihood.total(self.goodness, self.known)
        count = self.total("entries") - likelihood.ties * self.regression.count
        used = count - self.dof() + scales
        rows = self.regression.count if likelihood.ties else count
        aic = 2 * used - 2 * total
        extra = np.where(rows > used + 1, 2 * used * (used + 1) / (rows - used - 1), np.inf)
        return [total, aic, aic + extra, used * np.log(rows) - 2 * total]

    def covariance(self) -> Array:
        fits, size = self.theta.shape
        whole = np.zeros((fits, size + 1, size + 1))  # the last place takes any padding
        for part in self.parts:
            places = part.layout.positions
            block = part.sandwich.covariance(part.meat)
            whole[:, places[..., None], places[:, None]] = block.reshape(fits, -1, *block.shape[1:])
        whole = whole[:, :-1, :-1]
        for mask, value in ((self.lacks_error, np.nan), (self.fixed, 0.0)):
            whole[mask[:, :, None] | mask[:, None]] = value
        return whole

    def spread(self, slopes: Array, given: Any = False) -> tuple[Array, Array]:
        """By fit and quantity, the variance of quantities with these slopes, and its freedom.

        Parameters in `given` are taken as exact, although they have no error.
        """
        (fits, count, _), slopes = slopes.shape, np.where(self.fixed[:, None], 0.0, slopes)
        blind = (self.on_bound | self.kinked | self.unfelt | self.astray) & ~np.asarray(given)
        unknown = ((slopes != 0) & blind[:, None]).any(axis=2)
        (variance, doubt) = np.zeros((2, fits, count))
        for part in self.parts:
            layout = part.layout
            own = slopes[:, :, layout.positions].swapaxes(1, 2).reshape(-1, count, layout.size)
            shares = layout.of_channels(*map(np.square, part.sandwich.influence(own)))
            shares = shares * part.variance[..., None]
            doubts = np.hypot.reduce(shares / np.sqrt(part.freedom[..., None]), axis=1)
            work = functools.partial(part.sandwich.spread, own)
            shares, doubts = part.corrected(shares.sum(axis=1), doubts, work)
            variance += shares.reshape(fits, -1, count).sum(axis=1)
            doubt = np.hypot(doubt, np.hypot.reduce(doubts.reshape(fits, -1, count), axis=1))
            unknown |= part.sandwich.is_undetermined(own).reshape(fits, -1, count).any(axis=1)
        return np.where(unknown, np.nan, variance), effective_dof(variance, doubt)

    def parameter_dof(self) -> Array:
        """The degrees of freedom of each parameter's error."""
        return self.whole(lambda p: effective_dof(*by_source(p, p.sandwich.variance)), np.inf)

    @property
    def derived_shapes(self) -> Shapes:
        data = self.regression.data
        names = self.structure.derived.columns if self.structure.derived else ()
        return shapes_of({name: data.spec.features[name] for name in names}, data.sizes)

    def derived(self) -> Any:
        derived = self.structure.derived
        return derived.values(self) if derived else self.theta[:, :0]


def evenly_sampled(data: Any) -> Any:
    return data.pick(
        np.linspace(0, data.rows - 1, min(data.rows, LARGEST_SAMPLE)).round().astype(int)
    )


def by_source(part: Any, variance_for: Any) -> Any:
    """A variance that is linear in the noise of the rows, and its doubt."""
    variance = doubt = 0.0
    for at in range(count := part.variance.shape[1]):
        noise = np.where(np.arange(count) == at, part.variance, 0.0)
        share = variance_for(part.sandwich.meat(part.layout.of_rows(noise)))
        variance = variance + share
        doubt = np.hypot(doubt, share / np.sqrt(part.freedom[:, at, None]))
    return part.corrected(variance, doubt, variance_for)


def effective_dof(variance: Array, doubt: Array) -> Array:
    """Satterthwaite's degrees of freedom for a sum of estimated variances.

    The `doubt` of one variance is its size over the root of its degrees of freedom.
    """
    return np.where(doubt > 0, (variance / doubt) ** 2, np.inf)
