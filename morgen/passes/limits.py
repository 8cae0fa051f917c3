"""Give a product its limit where, as written, it is 0 * inf."""

from itertools import permutations

from morgen.graph.algebra import ONE, ZERO, apply, factors_of, split_power, swapped
from morgen.graph.nodes import POINT, Node, walk
from morgen.passes.hazards import is_unbounded

_DEEPEST_PRODUCT = 3  # of products within products, whose factors are still looked at


def _bases(node: Node, depth: int = _DEEPEST_PRODUCT) -> set[Node]:
    """What `node` is a product of powers of."""
    base = split_power(node)[0]
    if base.op != "multiply" or not depth:
        return {base}
    return {each for factor in base.args for each in _bases(factor, depth - 1)}


def zero_times_log(factors: list[Node]) -> list[Node] | None:
    """u log(v), which tends to 0 where both u and v do."""
    for front, log in permutations(factors, 2):
        if not log.calls("log") or split_power(front)[1] <= 0 or POINT not in front.axes:
            continue
        base = front.args[0] if front.calls("power") else front
        if base.roles == {"output"} or base in (log.args[0], *factors_of(log.args[0])):
            return swapped(factors, (front, log), apply("xlogy", front, log.args[0]))
    return None


def decay_beats_pole(factors: list[Node]) -> list[Node] | None:
    """exp(-a / t) / t, which tends to 0 with t."""
    for decay, pole in permutations(factors, 2):
        (call, k), (base, order) = split_power(decay), split_power(pole)
        if order >= 0 or not (decay.calls("exp") or call.calls("expm1") and k < 0):
            continue
        vanishing = {part for part in _bases(base) if POINT in part.axes}
        for node in walk(call.args) if vanishing else ():
            blows_up = node.calls("log") or split_power(node)[1] < 0
            if blows_up and not vanishing.isdisjoint(factors_of(node.args[0])):
                return swapped(factors, (decay, pole), apply("chain", decay, pole))
    return None


def switch_off(factors: list[Node]) -> list[Node] | None:
    """heaviside(t) * exp(-t), which is 0 before the step whatever the other factors are there."""
    for switch in factors:
        if switch.calls("heaviside"):
            is_on = apply("not_equal", switch, ZERO)
        elif switch.calls("where") and switch.args[1:] == (ONE, ZERO):
            is_on = switch.args[0]
        else:
            continue
        covered = [f for f in factors if f is not switch and set(switch.axes) <= set(f.axes)]
        covered = [f for f in covered if not (f.calls("where") and f.args[0] is is_on)]
        if wild := [factor for factor in covered if any(map(is_unbounded, walk([factor])))]:
            return swapped(factors, wild, *(apply("where", is_on, f, ZERO) for f in wild))
    return None
