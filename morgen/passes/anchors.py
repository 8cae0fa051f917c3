"""Find what gives each nonlinear parameter its natural size, from where it stands in the formula.

Going up from a parameter, the term `coefficient * parameter^power` soon meets something that it
must be comparable to: the other terms of a sum, the unit of a function's argument, or the output.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from morgen.functions import FUNCTIONS, Trait
from morgen.graph import algebra
from morgen.graph.algebra import ONE, add, apply, multiply, negative, split_power
from morgen.graph.nodes import POINT, Node, consumers, symbols, walk

# A "jump" gives no size. It marks a parameter that moves a jump, of which no gradient tells.
Kind = Literal["location", "offset", "scale", "frequency", "phase", "exponent", "base", "jump"]

_TURN = algebra.number(2 * math.pi)
_STAIRS = "floor", "ceiling"
_JUMPS = *_STAIRS, "mod", "sign", "heaviside"
_ANCHORS_PER_PARAMETER = 3
_STEPS_PER_PARAMETER = 200
_LARGEST_HELPER = 40  # nodes; a larger coefficient is taken as 1, which keeps deep models cheap


class Anchor(NamedTuple):
    parameter: Node
    kind: Kind = "scale"
    coefficient: Node = ONE
    power: float = 1.0
    rest: Node = ONE  # what the term is compared with
    log_factor: float = 0.0  # if not 0, the term is in exp(log_factor * parameter) instead
    waits: bool = False  # whether it ignores parameters that have no value yet
    amplitude: bool = False  # whether a linear parameter can undo its size
    swings: bool = False  # whether it multiplies a wave, as the index of a modulation does


def anchor_stages(
    predictions: Mapping[Node, Node], nonlinear: Sequence[Node], linear: Sequence[Node]
) -> list[list[Anchor]]:
    """Anchors for all of `nonlinear`, in stages that each use only the parameters before."""
    finder = _Finder(predictions, linear)
    stages: list[list[Anchor]] = []
    pending = list(nonlinear)
    while pending:
        finder.unknown = set(pending)
        found = {parameter: finder.anchors(parameter) for parameter in pending}
        if all(anchor.waits for anchors in found.values() for anchor in anchors):
            # A modulation may wait for its carrier, which can do without it.
            finder.unknown -= {p for p in pending if found[p][0].swings}
            found = {parameter: finder.anchors(parameter) for parameter in pending}
        ready = {p: [anchor for anchor in found[p] if not anchor.waits] for p in pending}
        chosen = {parameter: anchors for parameter, anchors in ready.items() if anchors}
        if not chosen:
            chosen = found if len(stages) > 3 else {pending[0]: found[pending[0]]}
        stages.append([a for anchors in chosen.values() for a in anchors[:_ANCHORS_PER_PARAMETER]])
        pending = [parameter for parameter in pending if parameter not in chosen]
    jumping = symbols(filter(_jumps, finder.users), "parameter")
    for stage in stages[-1:]:
        stage += [Anchor(parameter, "jump") for parameter in nonlinear if parameter in jumping]
    return stages


def _is(node: Node, trait: Trait) -> bool:
    return node.op == "apply" and trait in FUNCTIONS[node.name].traits


def _jumps(node: Node) -> bool:
    return _is(node, Trait.CONDITION) or node.calls(*_JUMPS)


def _is_periodic(node: Node) -> bool:
    return _is(node, Trait.PERIODIC) or node.calls("sinc")


class _Finder:
    def __init__(self, predictions: Mapping[Node, Node], linear: Sequence[Node]) -> None:
        self.outputs = {prediction: y for y, prediction in predictions.items()}
        self.users = consumers(walk(predictions.values()))
        self.linear = set(linear)
        self.unknown: set[Node] = set()
        self._sizes: dict[Node, int] = {}
        self._inside: dict[Node, frozenset[Node]] = {}
        self._measure(self.users)

    def _measure(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._sizes[node] = min(1 + sum(self._sizes[arg] for arg in node.args), 10**6)
            small = self._sizes[node] <= _LARGEST_HELPER
            self._inside[node] = frozenset(symbols([node], "parameter") if small else ())

    def anchors(self, parameter: Node) -> list[Anchor]:
        found: dict[Anchor, None] = {}
        pending = [(parameter, Anchor(parameter))] if parameter in self.users else []
        for _ in range(_STEPS_PER_PARAMETER):
            if not pending:
                break
            node, term = pending.pop(0)
            if node in self.outputs and not term.amplitude:
                found[term._replace(kind="offset", rest=self.outputs[node])] = None
            for user in dict.fromkeys(self.users[node]):
                for goes_on, result in self._through(user, node, term):
                    if goes_on:
                        pending.append((user, result))
                    else:
                        found[result] = None
        # An anchor that involves the data knows their units.
        informed = [a for a in found if POINT in a.coefficient.axes + a.rest.axes or a.waits]
        return informed or list(found) or [Anchor(parameter)]

    def _is_known(self, node: Node) -> bool:
        inside = self._inside[node]
        small = self._sizes[node] <= _LARGEST_HELPER
        return small and inside.isdisjoint(self.unknown) and inside.isdisjoint(self.linear)

    def _is_awaited(self, node: Node, term: Anchor) -> bool:
        inside = self._inside[node]
        return not inside.isdisjoint(self.unknown) and term.parameter not in inside

    def _through(self, user: Node, node: Node, term: Anchor) -> Iterator[tuple[bool, Anchor]]:
        """What becomes of `term` in `user`: each result either goes on upwards or is an anchor."""
        others = [arg for arg in user.args if arg is not node]
        if user.op == "multiply":
            yield True, self._scaled(term, others)
        elif user.calls("mod", *_STAIRS):
            yield from self._in_cycle(user, node, term)
        elif user.op == "add" or user.calls("max", "min") or _is(user, Trait.CONDITION):
            yield from self._among(user, term, others)
        elif user.op == "sum":
            lengths = (algebra.power(algebra.length(i), 0.5) for i in user.indices)
            yield True, term._replace(coefficient=multiply(term.coefficient, *lengths))
        elif user.op != "apply" or user.calls("abs", "where"):
            yield True, term
        elif split_power(user)[0] is node:
            exponent = split_power(user)[1]
            size = apply("abs", term.coefficient) if exponent % 1 else term.coefficient
            raised = algebra.power(size, exponent) if term.coefficient is not ONE else ONE
            yield True, term._replace(coefficient=raised, power=term.power * exponent)
        else:
            yield from self._inside_function(user, node, term)

    def _scaled(self, term: Anchor, factors: list[Node]) -> Anchor:
        # Functions of other parameters are mostly of order 1, and their tails would mislead.
        sized = [
            factor
            for factor in factors
            if not (_has_no_unit(split_power(factor)[0]) and self._inside[factor])
        ]
        unsized = [factor for factor in factors if factor not in sized]
        return term._replace(
            coefficient=multiply(term.coefficient, *filter(self._is_known, sized)),
            waits=term.waits or any(self._is_awaited(factor, term) for factor in sized),
            swings=term.swings or any(_is_periodic(f) and POINT in f.axes for f in unsized),
            amplitude=term.amplitude
            or any(
                self._inside[f] & self.linear or self._sizes[f] > _LARGEST_HELPER for f in factors
            ),
        )

    def _among(self, user: Node, term: Anchor, others: list[Node]) -> Iterator[tuple[bool, Anchor]]:
        varies = POINT in term.coefficient.axes
        by_point = sorted(others[:50], key=lambda other: POINT not in other.axes)
        known = [each for each in by_point if self._is_known(each) and each is not algebra.ZERO][:3]
        if not varies and any(
            POINT in each.axes and self._is_awaited(each, term) for each in by_point
        ):
            term = term._replace(waits=term.waits or not (known and POINT in known[0].axes))
        locates = bool(known) and not varies and POINT in known[0].axes
        if locates and term.swings:  # it cancels the rest at no row, so what lies above decides
            locates = False
        elif known and not term.amplitude and user not in self.outputs:
            singular = any(_is_singular_at_zero(above, user) for above in self.users[user])
            kind: Kind = "location" if locates and not singular else "offset"
            rest = add(*known) if user.op == "add" else negative(known[0])
            yield False, term._replace(kind=kind, rest=rest)
        elif term.waits and _jumps(user):  # a threshold, on a quantity that has no value yet
            yield False, term
        if not locates or user in self.outputs:
            yield True, term

    def _in_cycle(self, user: Node, node: Node, term: Anchor) -> Iterator[tuple[bool, Anchor]]:
        """`mod(u, v)` repeats as `sin(2*pi*u/v)` does, and the steps of `floor(u)` with v = 1."""
        u, v = (*user.args, ONE)[:2]
        if node is u:
            factors = [_TURN, algebra.power(v, -1)]
        else:
            term = term._replace(coefficient=algebra.power(term.coefficient, -1), power=-term.power)
            factors = [_TURN, add(*(each for each in algebra.terms_of(u) if POINT in each.axes))]
        self._measure(walk(factors))
        term = self._scaled(term, factors)
        yield False, term._replace(kind="frequency" if POINT in term.coefficient.axes else "phase")

    def _inside_function(
        self, user: Node, node: Node, term: Anchor
    ) -> Iterator[tuple[bool, Anchor]]:
        varies = POINT in term.coefficient.axes
        base = user.args[0].value if user.calls("power") else math.e * user.calls("exp")
        if base > 0 and term.coefficient.op == "number" and term.power == 1 and not term.log_factor:
            log_factor = math.log(base) * term.coefficient.value
            yield True, term._replace(coefficient=ONE, log_factor=log_factor)
        if _is_periodic(user) and (varies or not term.swings):
            yield False, term._replace(kind="frequency" if varies else "phase")
        elif user.calls("power") and node is user.args[0]:
            exponent = user.args[1]
            if not varies and POINT in exponent.axes and self._is_known(exponent):
                yield False, term._replace(kind="base", rest=exponent)
            else:
                yield False, term
        else:
            yield False, term._replace(kind="scale" if varies else "exponent")


def _has_no_unit(node: Node) -> bool:
    return node.op == "apply" and not node.calls("mod")


def _is_singular_at_zero(user: Node, node: Node) -> bool:
    if user.calls("power") and user.args[0] is node:
        exponent = split_power(user)[1]
        return exponent < 0 or exponent % 1 != 0 or user.args[1].op != "number"
    return user.calls("log", "log2", "log10")


def components(predictions: Sequence[Node], nonlinear: Sequence[Node]) -> dict[str, int]:
    """For each nonlinear parameter, the first additive term that has it: a peak, say."""
    found: dict[str, int] = {}
    terms = [term for prediction in predictions for term in algebra.terms_of(prediction)]
    for at, term in enumerate(terms):
        for parameter in symbols([term], "parameter"):
            found.setdefault(parameter.name, at)
    return {each.name: found[each.name] for each in nonlinear if each.name in found}


Family = tuple[str, list[tuple[list[str], list[str]]]]


def families(
    predictions: Sequence[Node], nonlinear: Sequence[Node], linear: Sequence[Node]
) -> list[Family]:
    """Components that can take each other's place: along the axis of a sum, or as like terms.

    Each has nonlinear parameters of its own, and amplitudes.
    """
    terms = [term for prediction in predictions for term in algebra.terms_of(prediction)]
    inside = [symbols([term], "parameter") for term in terms]
    found: dict[object, Family] = {}
    for at, term in enumerate(terms):
        others = {p for each in inside[:at] + inside[at + 1 :] for p in each}
        sums = [index.axis for node in walk([term]) if node.op == "sum" for index in node.indices]
        own = [p for p in inside[at] if p not in others]
        amplitudes = [p for p in own if p in linear]
        along = (axis for axis in reversed(sums) if any(_has(p, axis) for p in amplitudes))
        axis = next(along, "")
        inner, outer = (
            [p for p in own if p in kind and _has(p, axis)] for kind in (nonlinear, linear)
        )
        if inner and outer:
            shapes = [[index.axis for index in p.indices] for p in inner + outer]
            functions = sorted(node.name for node in walk([term]) if node.op == "apply")
            family = found.setdefault(repr((axis, shapes, functions, axis and at)), (axis, []))
            family[1].append(([p.name for p in inner], [p.name for p in outer]))
    return [(axis, members) for axis, members in found.values() if axis or members[1:]]


def _has(parameter: Node, axis: str) -> bool:
    return not axis or any(index.axis == axis for index in parameter.indices)
