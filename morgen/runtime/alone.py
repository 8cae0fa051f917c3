"""Run the rules of `marquardt` on one fit, with plain numbers in the place of a batch's arrays."""

import math
import types
from typing import Any

from morgen.runtime.marquardt import Descent, begin_descent, plan_step, take_step
from morgen.runtime.optimality import is_negligible
from morgen.runtime.per_fit import (
    at_least_alone,
    at_most_alone,
    choose_alone,
    column_alone,
    for_each_alone,
    no_alone,
    some_alone,
)
from morgen.runtime.plan import CONVERGED, STALLED
from morgen.runtime.spec import Array
from morgen.runtime.steps import rounding

BLOCKED = -1  # the status of a fit that stopped short, because a bound was in its way


def descend_alone(job: Any, x: Any, damped: Any, settings: Any, history: Array) -> Any:
    """Where the descent ended, its last plan, its status, and the length of the history.

    It has converged if even an undamped plan finds nothing to do. What fails that test counts as
    stalled, and is left to the careful methods.
    """
    project, iterations, rough, strength = settings
    going, count = begin_descent(job, x, project, strength), 0
    while True:
        history[count], count = going.system.cost, count + 1
        step = plan_step(job, going, damped, rough)
        if step.done or count > iterations:
            break
        going = take_step(job, going, step, project)
    if not (rough > 0 or math.isnan(step.gain)):
        undamped = Descent(going.x, going.system, 0.0, going.extremes, 0.0, going.gain)
        step = plan_step(job, undamped, damped, rough)
    status = BLOCKED if math.isnan(step.gain) else CONVERGED if step.done else STALLED
    return going, step, status, count


def rebound(*functions: Any, **stand_ins: Any) -> dict[str, Any]:
    """By name, copies of the rules and of `functions` that call `stand_ins` for their namesakes."""
    functions += descend_alone, begin_descent, plan_step, take_step, rounding, is_negligible
    scope = {name: value for each in functions for name, value in each.__globals__.items()}
    for each in functions:
        code = each.__code__.replace()  # Python tunes code to its globals, so none is shared
        scope[each.__name__] = types.FunctionType(code, scope, argdefs=each.__defaults__)
    scope.update(for_each=for_each_alone, column=column_alone, some=some_alone, no=no_alone)
    scope.update(at_most=at_most_alone, at_least=at_least_alone, choose=choose_alone)
    scope.update(accepted=choose_alone, **stand_ins)
    return scope
