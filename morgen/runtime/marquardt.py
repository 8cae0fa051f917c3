"""Levenberg-Marquardt for a batch of fits, with or without variable projection."""

import numpy as np

from morgen.runtime.algebra import dot
from morgen.runtime.job import Job
from morgen.runtime.optimality import is_settled, is_small, verdict
from morgen.runtime.plan import CONVERGED, EXHAUSTED, STOPPED
from morgen.runtime.spec import Array
from morgen.runtime.steps import constraints, propose, rounding, solve_linear
from morgen.runtime.system import System
from morgen.runtime.task import Solution, Watch


class Descent:
    """The fits that are still going. Every array has a first axis for them.

    With `project`, the linear parameters are not damped, and they are solved for anew whenever a
    step falls short of what the model promised.
    """

    def __init__(self, job: Job, x: Array, project: bool, strength: float) -> None:
        system = job.linearise(x)
        if project:
            x, system = solve_linear(job, x, system)
        self.job, self.x, self.system, self.project = job, x, system, project
        self.damped = 1.0 * job.layout.nonlinear if project else 1.0
        self.which = np.arange(len(x))
        self.strength = np.full(len(x), strength)
        # A parameter that starts at 0 has no size of its own to be measured by.
        self.steepest, self.largest = system.diagonal, np.where(x * x, x * x, np.inf)
        self.idle = np.zeros(len(x))  # steps that gained only rounding, and no less than before
        self.gain = np.zeros(len(x))

    def plan(self, rough: float) -> Array | None:
        """Work out the next step, and say which fits need none."""
        x, system = self.x, self.system
        # A step is long if it changes the prediction much, or a parameter by its own size.
        relative = system.size[:, None] / self.largest
        self.metric = np.maximum(self.steepest, relative) * self.damped
        last_gain = self.gain
        self.trial, self.gain = propose(self.job, x, system, self.strength[:, None] * self.metric)
        self.noise, floor = rounding(system, x)
        self.final = x  # where each fit ends, if it ends now
        self.quiet = ~(self.gain > (self.noise + rough * abs(system.cost) if rough else self.noise))
        if not np.count_nonzero(self.quiet):
            return None
        if rough:
            return self.quiet
        self.idle += self.quiet & ~(self.gain < 0.8 * last_gain)
        # A last step needs no trial, and the way in which steps shrink tells what it would leave.
        step = self.trial - x
        last = (self.gain <= 1e-12 * system.cost) & is_small(step, x, 1e-5)
        shrink = np.where(last, np.fmin(16 * self.gain / last_gain, 1.0), 1.0)
        self.final = np.where(last[:, None], self.trial, x)
        left = step * np.sqrt(shrink)[:, None]
        settled = (self.idle > 3) | is_settled(system, x, left, self.gain * shrink, floor)
        return np.asarray(self.quiet & settled)

    def keep(self, which: Array) -> None:
        self.job, self.system = self.job.take(which), self.system.take(which)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and name != "damped":
                setattr(self, name, value.take(which, axis=0))

    def advance(self) -> None:
        """Try the step, take it where it helps, and learn from it how much to damp."""
        job, x, system, trial, gain = self.job, self.x, self.system, self.trial, self.gain
        step, reached = trial - x, job.linearise(trial)
        ratio = (system.cost - reached.cost) / gain
        short = ~(ratio > 0.5)
        if np.count_nonzero(self.quiet):
            # The two costs differ by rounding alone, but the two gradients still tell the fall.
            here = constraints(job, x, system.gradient)[0]
            fall = -dot(2 * here + (reached.gradient - system.gradient), step)
            trusted = self.quiet & (reached.cost <= system.cost + self.noise)
            ratio, short = np.where(trusted, fall / gain, ratio), short & ~self.quiet
        if self.project and np.count_nonzero(short):
            trial, reached = projected_where(job, trial, reached, short)
            ratio = np.where(short, (system.cost - reached.cost) / gain, ratio)

        # What the step missed of its gain is curvature that the model lacks: damp by that much.
        missed, better = np.fmin(1 - ratio, 4.0), ratio > 1e-4
        lacking = missed * gain / (dot(self.metric * step, step) + 1e-300)
        eased = self.strength * np.minimum(10 * abs(missed) + 1e-3, 0.3)
        accepted = np.count_nonzero(better)
        if accepted == len(x):
            self.x, self.system, self.strength = trial, reached, np.fmax(lacking, eased)
        else:
            raised = np.fmax(lacking, np.where(better, eased, 2 * self.strength))
            self.strength = np.fmin(raised, 1e30)
            if accepted:
                self.x = np.where(better[:, None], trial, x)
                self.system = system.unless(better, reached)
        self.steepest = np.maximum(self.steepest, self.system.diagonal)
        self.largest = np.maximum(self.largest, self.x * self.x)


def iterate(
    job: Job,
    x: Array,
    project: bool,
    iterations: int = 400,
    rough: float = 0.0,
    damping: float = 1e-3,
    watch: Watch | None = None,
) -> Solution:
    """Descend until nothing is left to gain; or with `rough`, only that share of the cost.

    A fit that has finished leaves the batch.
    """
    fits, going = len(x), Descent(job, x, project, damping)
    ended = Solution(x.copy(), np.zeros(fits), np.full(fits, EXHAUSTED), np.ones(fits))
    for left in range(iterations, -1, -1):
        if watch and len(going.x) == fits:
            watch.report(going.x, going.system.cost)
        elif watch:
            ended.x[going.which], ended.cost[going.which] = going.x, going.system.cost
            watch.report(ended.x, ended.cost)
        done, stopping = going.plan(rough), not left or bool(watch and watch.stopped)
        if done is None and stopping:
            done = np.zeros(len(going.x), bool)
        if done is not None and len(leaving := (done | stopping).nonzero()[0]):
            everyone = len(leaving) == len(done)
            job, x, system = going.job, going.x, going.system
            if not everyone:
                job, x, system = job.take(leaving), x[leaving], system.take(leaving)
            which = going.which[leaving]
            ended.x[which], ended.cost[which] = going.final[leaving], system.cost
            if not rough:
                judged = verdict(job, x, system, done[leaving], going.final[leaving])
                ended.status[which], ended.inflation[which] = judged
            if everyone:
                break
            going.keep(np.flatnonzero(~done))
        going.advance()
    if watch and watch.stopped:
        ended.status[ended.status != CONVERGED] = STOPPED
    return ended._replace(system=going.system if len(going.x) == fits else None)


def projected_where(job: Job, x: Array, system: System, short: Array) -> tuple[Array, System]:
    which = np.flatnonzero(short)
    if len(which) == len(x):
        return solve_linear(job, x, system)
    better_x, better = solve_linear(job.take(which), x[which], system.take(which))
    source = np.maximum(short.cumsum() - 1, 0)
    return np.where(short[:, None], better_x[source], x), system.unless(short, better.take(source))
