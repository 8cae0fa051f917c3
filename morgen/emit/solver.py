"""What a module needs in order to fit: the solvers' kernels, and the plan that they follow."""

from typing import Any, get_args

from morgen.declaration import hat
from morgen.emit.columns import linearisation, small_kernels
from morgen.emit.literals import Call, Verbatim
from morgen.functions import FUNCTIONS, Trait
from morgen.graph import algebra
from morgen.graph.algebra import ZERO, subtract, symbol
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.graph.rewrite import replace
from morgen.passes.anchors import Anchor, anchor_stages, components
from morgen.passes.jacobian import entries, jacobian
from morgen.passes.objective import Objective, residual, stabilised
from morgen.passes.penalties import has_diagonal_curvature
from morgen.passes.reverse import sweep
from morgen.passes.schedule import Result, schedule
from morgen.passes.structure import Loss, Part, Structure
from morgen.printers.kernel import Kernel
from morgen.runtime.plan import Plan

# The runtime's function for each method and loss. A module carries those that it names.
_SOLVERS = {
    "direct": "solve_directly",
    "variable_projection": "solve_by_projection",
    "levenberg_marquardt": "solve_by_marquardt",
    "reweighted": "solve_by_reweighting",
    "interior_point": "solve_by_interior_point",
    "lbfgs": "lbfgs",
    "gradient_descent": "steepest_descent",
    "adam": "adam",
}
_LOSSES = {
    "quadratic": "declared_loss",
    "robust": "declared_loss",
    "poisson": "poisson_loss",
    "absolute": "absolute_loss",
}


class Solver:
    """`kernels` go into the module's `Spec`, and `plan` is the expression for its `Plan`."""

    def __init__(self, objective: Objective, target: str) -> None:
        self.objective = objective
        self.structure = structure = Structure(objective)
        self.kernels: list[Kernel] = []
        declaration = objective.declaration
        suffixes = [f"_{at + 1}" for at in range(len(structure.parts))]
        parts = list(map(self._part, structure.parts, suffixes if suffixes[1:] else [""]))
        self._add_scores()
        if structure.absolute_penalty is not ZERO:
            weights = self._gradient(structure.absolute_penalty, objective.parameters, "weight")
            self._add("kinks", "the weight of each parameter's abs in the penalty", weights)
        predictions = objective.predictions.values()
        optional = {
            "loss_function": structure.loss in _LOSSES and Verbatim(_LOSSES[structure.loss]),
            "search": bool(structure.nonlinear) and Verbatim("search"),
            "linear": [each.name for each in structure.linear],
            "derived": self._derived(),
            "kinked": any(map(_is_kink, walk(predictions))),
            "small": any(kernel.small for kernel in self.kernels),
            "algebra": target == "numba"
            and Verbatim("Algebra(compiled_products, compiled_solve, compiled_invert)"),
            "start": declaration.start,
            "bounds": declaration.bounds,
            "fixed": declaration.fixed,
        }
        methods = {
            name: Call("Method", (Verbatim(_SOLVERS[name]), reason))
            for name, reason in structure.methods.items()
        }
        fields = {"loss": structure.loss, "methods": methods, "parts": parts}
        self.plan = Call("Plan", keywords=fields | _given(optional))

    def false_conditions(self) -> set[str]:
        """The runtime's tests for what this problem lacks, such as "plan.kinked"."""
        lacking = {
            f"plan.{name}" for name in Plan._field_defaults if name not in self.plan.keywords
        }
        others = set(get_args(Loss)) - {self.structure.loss}
        return lacking | {f"plan.loss == {loss!r}" for loss in others}

    def _add(self, name: str, summary: str, results: list[Result], batched: bool = True) -> None:
        steps, summary = schedule(results, self.objective.names), f"For the solvers: {summary}."
        self.kernels.append(Kernel(name, summary, steps, batched, hot=name.startswith("loss")))

    def _part(self, part: Part, suffix: str) -> Call:
        independent = self.structure.independent_axes(part)
        dense = not has_diagonal_curvature(part.penalty)
        linearised = linearisation(self.objective, part, suffix, dense and not independent)
        self.kernels += linearised.kernels
        if self.structure.loss in ("quadratic", "robust", "absolute"):
            for y in part.outputs:
                self._add_loss(y)
        if part.penalty is not ZERO:
            self._add_penalty(part, suffix, dense)
        nonlinear = [each for each in part.parameters if each in self.structure.nonlinear]
        if nonlinear and self._suits_small_fits(part):
            self.kernels += small_kernels(linearised.kernels[0], suffix)
        predictions = {y: self.objective.predictions[y.name] for y in part.outputs}
        stages = anchor_stages(predictions, nonlinear, self.structure.linear)
        optional = {
            "suffix": suffix,
            "prepared": linearised.prepared,
            "independent": independent,
            "dense_penalty": dense,
            "anchors": [self._stage(s, f"anchors{suffix}_{at + 1}") for at, s in enumerate(stages)],
            "components": components(list(predictions.values()), nonlinear),
        }
        fields = {"parameters": [p.name for p in part.parameters], "outputs": linearised.outputs}
        return Call("Part", keywords=fields | _given(optional))

    def _suits_small_fits(self, part: Part) -> bool:
        penalised = part.penalty is not ZERO or self.structure.absolute_penalty is not ZERO
        plain = self.structure.loss == "squares" and not self.objective.declaration.label_axes
        return plain and not penalised and len(part.outputs) == 1

    def _add_loss(self, y: Node) -> None:
        term = (self.objective.terms or {})[y.name]
        if self.objective.takes_sigma:
            variable = symbol(f"r.{y.name}", "prepared", y.indices)
            term = replace(term, {residual(y): variable})
        else:
            variable = symbol(f"hat.{y.name}", "prepared", y.indices)
            term = replace(term, {hat(y): variable, residual(y): subtract(variable, y)})
        value = stabilised(term, {})[0]
        slope = sweep(value, [variable], y.indices)[variable]
        curvature = sweep(slope, [variable], y.indices)[variable]
        named = {"loss": value, "slope": slope, "curvature": curvature}
        results = [Result(name, node, y.indices) for name, node in named.items()]
        position = self.objective.outputs.index(y) + 1
        self._add(f"loss_{position}", "the cost of each entry, and two derivatives", results)

    def _gradient(self, value: Node, parameters: list[Node], prefix: str = "d") -> list[Result]:
        adjoints = sweep(value, parameters, [POINT])
        points = (POINT,) * (POINT in value.axes)
        return [Result(f"{prefix}_{p.name}", adjoints[p], points + p.indices) for p in parameters]

    def _add_penalty(self, part: Part, suffix: str, dense: bool) -> None:
        value = stabilised(part.penalty, {})[0]
        gradient = self._gradient(value, part.parameters)
        results = [Result("penalty", value, ()), *gradient]
        for parameter, slope in zip(part.parameters, gradient, strict=True):
            if dense:
                results += _jacobian(slope.name, slope.node, parameter.indices, part.parameters)
            else:
                results += self._gradient(slope.node, [parameter], "curvature")
        self._add(f"smooth_penalty{suffix}", "the penalty, and two derivatives", results)

    def _add_scores(self) -> None:
        weighted = self.objective.point_cost(weighted=True)[0]
        results = [Result("cost", weighted, (POINT,))]
        results += self._gradient(weighted, self.objective.parameters)
        self._add("scores", "the cost of each row, and its gradient", results, batched=False)

    def _derived(self) -> list[str]:
        """The features that depend on parameters but not on data."""
        names, results = [], []
        for name, value in self.objective.features.items():
            if POINT not in value.axes and "parameter" in value.roles:
                indices = self.objective.declaration.features[name].indices
                names.append(name)
                results.append(Result(name, value, indices))
                results += _jacobian(name, value, indices, self.objective.parameters)
        if names:
            self._add("derived", "each derived quantity, then its derivatives", results)
        return names

    def _stage(self, anchors: list[Anchor], name: str) -> list[Call]:
        results = [
            Result(f"{role}_{anchor.parameter.name}", node, _layout_like(anchor.parameter, node))
            for anchor in anchors
            for role, node in (("unit", anchor.coefficient), ("rest", anchor.rest))
        ]
        self._add(name, "what some parameters multiply, and what that is compared with", results)
        return [
            Call(
                "Anchor",
                (anchor.parameter.name, anchor.kind, anchor.power),
                _given({"log_factor": anchor.log_factor}),
            )
            for anchor in anchors
        ]


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _is_kink(node: Node) -> bool:
    kinked = node.op == "apply" and Trait.KINKED in FUNCTIONS[node.name].traits
    steep = node.calls("power") and algebra.split_power(node)[1] % 1 != 0
    return (kinked or steep) and "parameter" in node.roles


def _jacobian(
    name: str, value: Node, indices: tuple[Index, ...], parameters: list[Node]
) -> list[Result]:
    array = entries(value, indices)
    found = jacobian(array, parameters)
    return [
        Result(f"d_{name}_d_{p.name}", found.get(p, ZERO), (*array.channels, *p.indices))
        for p in parameters
    ]


def _layout_like(parameter: Node, node: Node) -> tuple[Index, ...]:
    """The axes of `node`, with those that run along the axes of `parameter` first."""
    layout: list[Index] = []
    for at, slot in enumerate(parameter.indices):
        alike = (index for index in node.axes if index.axis == slot.axis and index not in layout)
        layout.append(next(alike, Index("", slot.axis, 100 + at)))
    return (POINT, *layout, *(i for i in node.axes if i not in layout and i != POINT))
