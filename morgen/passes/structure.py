"""Read off the graph what the solvers can exploit, and choose among them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

from morgen.declaration import hat
from morgen.functions import FUNCTIONS, Trait
from morgen.graph import algebra
from morgen.graph.algebra import ZERO, add, apply, multiply, negative, power, symbol, unrenamed
from morgen.graph.nodes import Node, symbols, walk
from morgen.passes import penalties
from morgen.passes.degrees import degree, has_notch, is_two_rays, linear_parameters
from morgen.passes.jacobian import channel_slots, entries
from morgen.passes.likelihoods import is_softmax, logits
from morgen.passes.objective import Objective, additive_terms, residual
from morgen.passes.reverse import sweep

Loss = Literal[
    "squares", "quadratic", "robust", "absolute", "general",
    "poisson", "binomial", "logistic", "multinomial", "gaussian",
]  # fmt: skip
NOISE = ".noise"  # ends the name of the further output that stands for a declared noise


class Part(NamedTuple):
    """Outputs that share parameters, directly or through the penalty."""

    outputs: list[Node]
    parameters: list[Node]
    penalty: Node  # its smooth terms


class Structure:
    """With `preliminary`, that of plain least squares on the same model, which gives a start.

    Without `by_scoring`, a declared noise makes a cost like any other.
    """

    def __init__(
        self, objective: Objective, preliminary: bool = False, by_scoring: bool = True
    ) -> None:
        self.objective, self.outputs = objective, list(objective.outputs)
        self.predictors = dict(objective.predictions)  # what the solvers linearise, by output
        penalty = ZERO if preliminary else objective.penalty
        self.smooth_penalty, self.absolute_penalty = penalties.split(penalty)
        self.loss: Loss = "squares" if preliminary else self._loss()
        if self.loss == "gaussian" and not by_scoring:
            self.loss = "general"
        self.linear = linear_parameters([*self.predictors.values()], objective.parameters)
        unsearched = {*self.linear}
        if preliminary:
            unsearched |= {*objective.parameters} - {*walk(self.predictors.values())}
        self.is_link_linear = self.loss == "logistic" or (
            self.loss == "multinomial" and is_softmax(objective)
        )
        if self.is_link_linear:
            self.predictors, self.linear = (
                logits(objective) or self.predictors,
                objective.parameters,
            )
        if self.loss == "gaussian":
            self.predictors |= {name + NOISE: node for name, node in objective.noise.items()}
            self.outputs += [symbol(y.name + NOISE, "output", y.indices) for y in objective.outputs]
        if self.is_link_linear or self.loss == "gaussian":
            unsearched = {*objective.parameters}
        self.nonlinear = [each for each in objective.parameters if each not in unsearched]

    def _loss(self) -> Loss:
        objective, name = self.objective, self.objective.declaration.cost_name
        fitted = symbols([*objective.predictions.values(), *objective.noise.values()], "parameter")
        if any(each not in fitted for each in objective.parameters) or not all(
            degree(term, objective.parameters) <= 2 or penalties.is_smooth_by_element(term)
            for term in self.smooth_penalty
        ):
            return "general"
        if objective.noise:
            return "gaussian"
        if name == "multinomial":
            return "multinomial"
        if name == "binomial":
            return "logistic" if logits(objective) else "binomial"
        if objective.terms is None or "parameter" in objective.cost.roles:
            return "general"
        kinds = {_loss_of(objective.terms[y.name], y) for y in objective.outputs}
        if len(kinds) == 1:
            return kinds.pop()
        if kinds <= {"squares", "quadratic", "robust"} and objective.takes_sigma:
            return "robust" if "robust" in kinds else "quadratic"
        return "general"

    @cached_property
    def parts(self) -> list[Part]:
        objective = self.objective
        links = [{y, *symbols([self.predictors[y.name]], "parameter")} for y in self.outputs]
        if self.loss in ("multinomial", "gaussian"):  # whose outputs depend on each other
            links.append({*self.outputs})
        terms = self.smooth_penalty if self.loss != "general" else []
        groups: list[set[Node]] = []
        for link in (*links, *({*symbols([term], "parameter")} for term in terms)):
            joined = link.union(*(group for group in groups if group & link))
            groups = [group for group in groups if not group & link] + [joined]
        groups = sorted(filter(None, groups), key=lambda g: [y not in g for y in self.outputs])
        # An output without parameters, or a penalty without any, still adds to the cost.
        fitted = [group for group in groups if group & {*objective.parameters}] or [set()]
        fitted[0] = fitted[0].union(*(group for group in groups if group not in fitted))
        owners = {t: [g & {*symbols([t], "parameter")} for g in fitted] for t in terms}
        return [
            Part(
                [y for y in self.outputs if y in group],
                [each for each in objective.parameters if each in group],
                add(*(t for t, found in owners.items() if found[at] or not (at or any(found)))),
            )
            for at, group in enumerate(fitted)
        ]

    def independent_axes(self, part: Part) -> tuple[str, ...]:
        """The axes of a part's one output, if each entry along them is a problem of its own."""
        y, *others = part.outputs
        axes = tuple(index.axis for index in y.indices[1:])
        array = entries(self.predictors[y.name], y.indices)
        others += [y] * (self.loss == "multinomial")
        if others or not all(channel_slots(array, each) for each in part.parameters):
            return ()
        terms = (self.objective.terms or {}).values() if self.loss != "general" else ()
        for node in walk([array.value, *terms]):
            refers = [index for index in node.indices if index.axis in axes]
            if refers and (
                unrenamed(node).op != "symbol" or len(refers) > len({i.axis for i in refers})
            ):
                return ()
        if any(
            index.axis in axes and index not in array.channels
            for view in algebra.views(array.value, symbols([array.value], "input", "constant"))
            for index in view.axes
        ):
            return ()
        return axes if penalties.adds_up_along(part.penalty, axes) else ()

    @property
    def correlates(self) -> bool:
        """Whether the errors depend on the correlation between the noises of a row's entries."""
        several = (part for part in self.parts if [len(y.indices) for y in part.outputs] != [1])
        is_linked = any(not self.independent_axes(part) for part in several)
        return is_linked and self.loss in ("squares", "quadratic", "robust", "absolute", "gaussian")

    @cached_property
    def methods(self) -> dict[str, str]:
        """The solvers that suit the problem, best first, each with the reason."""
        squares = self.loss in ("squares", "quadratic")
        quadratic = self.absolute_penalty is ZERO and all(
            degree(term, self.objective.parameters) <= 2 for term in self.smooth_penalty
        )
        linear = _listed(self.linear)
        suited = {
            "direct": squares and quadratic and not self.nonlinear
            and "the cost is a sum of squares and the model is linear in every parameter",
            "variable_projection": squares and bool(self.linear and self.nonlinear)
            and f"the cost is a sum of squares, so the linear {linear} can be solved for exactly",
            "levenberg_marquardt": squares and "the cost is a sum of squares",
            "newton": self.is_link_linear and "the cost is smooth and convex",
            "scoring": self.loss == "gaussian"
            and "the Fisher information of the model and its noise gives the steps",
            "reweighted": self.loss in ("robust", "poisson", "binomial", "multinomial")
            and not self.is_link_linear
            and "each entry's cost is locally a weighted square",
            "interior_point": self.loss == "absolute"
            and "the cost is linear on each side of a zero residual",
            "lbfgs": "it needs only the gradient",
            "gradient_descent": "it needs only the gradient",
            "adam": "it needs only the gradient, on a few rows at a time",
        }  # fmt: skip
        return {name: reason for name, reason in suited.items() if reason}

    @cached_property
    def is_kinked(self) -> bool:
        """Whether the model has kinks that parameters can move."""
        nodes = walk(self.objective.unbranched.predictions.values())
        return any(_is_kink(node, "parameter" in node.roles) for node in nodes)

    @property
    def may_have_corners(self) -> bool:
        """Whether the gradient of g can jump, through the model, the cost or the penalty."""
        nodes = walk([self.objective.cost, self.objective.penalty])
        return self.is_kinked or any(_is_kink(node, node.roles) for node in nodes)

    @property
    def is_convex(self) -> bool:
        """Whether g is known to be, given that no constant in the penalty is negative."""
        name = self.objective.declaration.cost_name
        loss = self.loss in ("squares", "poisson") or name not in (None, "cauchy")
        return loss and not self.nonlinear and penalties.is_convex(self.objective.penalty)

    def describe(self) -> list[str]:
        """What was found, in sentences."""
        mean = Structure(self.objective, True) if self.loss == "gaussian" else self
        linear, nonlinear = _listed(mean.linear), _listed(mean.nonlinear)
        if self.is_link_linear:
            lines = ["The log-odds are linear in every parameter."]
        elif not nonlinear:
            lines = ["The model is linear in every parameter."]
        elif linear:
            lines = [f"The model is linear in {linear}, and nonlinear in {nonlinear}."]
        else:
            lines = ["The model is linear in no parameter."]
        if self.loss != "general":
            if self.parts[1:]:
                groups = "; ".join(_listed(part.outputs) for part in self.parts)
                lines.append(f"These outputs share no parameter, and decouple: {groups}.")
            lines += [
                f"The entries of {part.outputs[0].name} share no parameter, and decouple."
                for part in self.parts
                if self.independent_axes(part)
            ]
        lines.append(
            "The cost is convex, so every minimum is global."
            if self.is_convex
            else "The cost is not known to be convex, so it may have several minima."
        )
        method, reason = next(iter(self.methods.items()))
        return [*lines, f"The solver is {method}, because {reason}."]


def _is_kink(node: Node, moves: object) -> bool:
    kinked = node.op == "apply" and Trait.KINKED in FUNCTIONS[node.name].traits
    steep = node.calls("power") and algebra.split_power(node)[1] % 1 != 0
    return (kinked or steep) and bool(moves)


def _listed(nodes: Iterable[Node]) -> str:
    names = [node.name for node in nodes]
    return ", ".join(names if len(names) <= 12 else [*names[:10], f"and {len(names) - 10} more"])


def _loss_of(term: Node, y: Node) -> Loss:
    r, h = residual(y), hat(y)
    if term in (power(r, 2), power(negative(r), 2)):
        return "squares"
    if degree(term, [r, h]) == 2:
        return "quadratic"
    if {frozenset(algebra.factors_of(each)) for each in additive_terms(term)} == {
        frozenset([h]),
        frozenset(multiply(algebra.MINUS_ONE, y, apply("log", h)).args),
    }:
        return "poisson"
    if "prediction" in term.roles or term is ZERO:
        return "general"
    if is_two_rays(term, r):
        return "absolute"
    slope = sweep(term, [r], y.indices)[r]
    is_curved = sweep(slope, [r], y.indices)[r] is not ZERO
    return "robust" if is_curved and not has_notch(term) else "general"
