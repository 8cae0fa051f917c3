"""Check the method, restarts and seed of a fit, and choose the method."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.job import Job
from morgen.runtime.plan import LARGE_NETWORK
from morgen.runtime.task import Task

GRADIENT_METHODS = ("lbfgs", "gradient_descent", "adam")
METHOD_ALIASES = {
    "lm": "levenberg_marquardt",
    "varpro": "variable_projection",
    "irls": "reweighted",
}


class Settings(NamedTuple):
    method: str
    reason: str
    restarts: int | None
    seed: Any


def is_count(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= 0


def read_settings(task: Task, method: Any, restarts: Any, seed: Any) -> Settings:
    plan = task.plan
    if restarts is not None and not is_count(restarts):
        raise ValueError(f"restarts must be a whole number from 0, or None, not {restarts!r}.")
    if seed is None or isinstance(seed, np.random.Generator):
        seed = np.random.default_rng(seed).integers(2**62)
    if not is_count(seed):
        raise ValueError(f"seed must be a whole number from 0, not {seed!r}.")
    if isinstance(method, np.ndarray):  # as `fit_many` reports it
        method = ", ".join(dict.fromkeys(map(str, method.flat)))
    if method == "auto":
        method = next(iter(plan.methods))
        if task.start.shape[1] > LARGE_NETWORK and plan.loss != "absolute":
            jobs = (Job(task, part, bool(part.independent)) for part in plan.parts)
            if any(job.layout.nonlinear[job.layout.owned :].sum() > LARGE_NETWORK for job in jobs):
                reason = f"more than {LARGE_NETWORK} nonlinear parameters act together"
                return Settings("lbfgs", reason, restarts, seed)
        return Settings(method, plan.methods[method].reason, restarts, seed)
    name = str(method).lower().replace("l-bfgs", "lbfgs").replace("-", "_")
    name = METHOD_ALIASES.get(name, name)
    if name not in plan.methods:
        raise ValueError(
            f"The method {method!r} does not suit this problem. "
            f"Choose from: auto, {', '.join(plan.methods)}."
        )
    return Settings(name, "it was asked for", restarts, seed)
