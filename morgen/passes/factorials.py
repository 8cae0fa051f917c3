"""Take a product of gamma functions and powers through logarithms, since its factors overflow."""

from functools import reduce

from morgen.graph.algebra import ONE, ZERO, add, apply, multiply, number, split_power, swapped
from morgen.graph.nodes import Node

_LOGARITHMS = {"gamma": "loggamma", "beta": "logbeta"}
_MODEST_POWER = 10  # up to it, a power of any measured quantity stays in range


def through_logarithms(factors: list[Node]) -> list[Node] | None:
    """a^x exp(-a) / x!, and its like. A factor that may not be positive stays as it is there."""
    large = [(factor, *found) for factor in factors if (found := _logarithm(factor))]
    widest = max((set(factor.axes) for factor, _, _ in large), key=len, default=set())
    large = [each for each in large if set(each[0].axes) <= widest]
    if len(large) < 2 or not any(split_power(each[0])[0].calls(*_LOGARITHMS) for each in large):
        return None
    logs, others = [], []
    for factor, log, positives in large:
        tests = [apply("greater", u, ZERO) for u in positives if u.op != "number" or u.value <= 0]
        if tests:
            holds = reduce(lambda left, right: apply("and", left, right), tests)
            log = apply("where", holds, log, ZERO)
            others.append(apply("where", holds, ONE, factor))
        logs.append(log)
    product = apply("chain", multiply(*others), apply("exp", add(*logs)))
    return swapped(factors, [factor for factor, _, _ in large], product)


def _logarithm(factor: Node) -> tuple[Node, tuple[Node, ...]] | None:
    """That of a factor that can be huge or tiny, and what must be positive for it to hold."""
    base, k = split_power(factor)
    if base.calls(*_LOGARITHMS):
        return multiply(number(k), apply(_LOGARITHMS[base.name], *base.args)), base.args
    if base.calls("exp"):
        return multiply(number(k), *base.args), ()
    if base.calls("power"):
        return multiply(number(k), base.args[1], apply("log", base.args[0])), base.args[:1]
    return (multiply(number(k), apply("log", base)), (base,)) if abs(k) > _MODEST_POWER else None
