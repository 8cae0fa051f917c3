"""The `STRUCTURE` of a full module: what its solvers need, and the kernels that serve them."""

from collections.abc import Callable
from typing import Any

from morgen.costs import TUNING
from morgen.emit import kernels
from morgen.emit.columns import Linearisation, by_group, linearisation, small_kernel
from morgen.emit.literals import Call, Verbatim
from morgen.emit.methods import SUPPORT, loss_of, refinements, solver_of
from morgen.graph.algebra import ZERO, power
from morgen.graph.nodes import POINT, Index, Node
from morgen.passes.anchors import Anchor, anchor_stages, components, families
from morgen.passes.jacobian import channel_slots, entries, jacobian
from morgen.passes.likelihoods import noise_parameters
from morgen.passes.objective import stabilised
from morgen.passes.penalties import has_diagonal_curvature
from morgen.passes.schedule import Result, schedule
from morgen.passes.structure import Part, Structure
from morgen.passes.undefined import suspects
from morgen.printers.kernel import Kernel

_OF_COUNTS = ("poisson", "binomial", "logistic", "multinomial")
_FAINT = Verbatim("balanced"), Verbatim("refine_faint")


class StructureWriter:
    """`wired` adds a kernel to the module, and returns the expression that names it."""

    def __init__(self, found: Structure, target: str, wired: Callable[[Kernel], Call]) -> None:
        self.found, self.objective, self.target, self._wired = found, found.objective, target, wired
        self.has_small_fits = self.has_families = self.has_components = False
        self.kinds: set[str] = set()  # of the anchors

    def _batched(self, name: str, summary: str, results: list[Result]) -> Call:
        steps, summary = schedule(results, self.objective.names), f"For the solvers: {summary}."
        return self._wired(Kernel(name, summary, steps, True, hot=name.startswith("loss")))

    def structure(self, start: Any, lacks_delta: bool) -> Call:
        found, objective = self.found, self.objective
        fields, declaration = self._for_solvers(), objective.declaration
        is_curve = [len(y.indices) for y in objective.outputs] == [1]
        may_run_off = found.nonlinear or found.is_link_linear
        may_run_off = may_run_off or found.loss in ("general", "gaussian")
        optional = {
            "stages": self._stages(lacks_delta),
            "explain": may_run_off and Verbatim("explain_fault"),
            "review": may_run_off and Verbatim("review_first_order"),
            "at_fault": found.is_link_linear and Verbatim("separating"),
            "leave_corner": found.may_have_corners and Verbatim("leave_corner"),
            "derived": self._derived(),
            "check_data": (objective.lefts or found.loss in _OF_COUNTS)
            and Verbatim("require_support"),
            "check_levels": declaration.numbered
            and Call("NumberedGroups", (declaration.numbered,)),
            "suspects": self._suspects(),
            "correlate": found.correlates and Verbatim("correlated"),
            "curve_errors": is_curve
            and found.loss == "squares"
            and objective.penalty is ZERO
            and Verbatim("curve_errors"),
            "start": start,
            "bounds": declaration.bounds,
            "fixed": declaration.fixed,
        }
        return Call("Structure", keywords=fields | given(optional))

    def _for_solvers(self, suffix: str = "") -> dict[str, Any]:
        found, support = self.found, SUPPORT[self.found.loss]
        numbers = [f"_{at + 1}" for at in range(len(found.parts))] if found.parts[1:] else [""]
        fields = {
            "kind": found.loss,
            "methods": {name: (solver_of(name, found), why) for name, why in found.methods.items()},
            "parts": list(map(self._part, found.parts, (suffix + each for each in numbers))),
            "errors": Verbatim(support.errors),
            "likelihood": Call(support.statistics),
        }
        iterates = found.nonlinear or found.loss not in ("absolute", "general")
        optional = {
            "linear": [each.name for each in found.linear] * (found.loss != "gaussian"),
            "iterate": iterates
            and Verbatim("iterate_small" if self.has_small_fits else "iterate_batch"),
            "refinements": refinements(found),
            "search": found.nonlinear and self._search(),
            "rescale": found.loss == "squares"
            and found.linear
            and "scale" in self.kinds
            and Verbatim("past_overflow"),
            "loss": loss_of(found),
            "weigh": loss_of(found) and self._reweighting(),
            "l1": found.absolute_penalty is not ZERO and self._abs_penalty(),
            "products": self.target == "numba" and Verbatim("compiled_products"),
        }
        return fields | given(optional)

    def _stages(self, lacks_delta: bool) -> Call | None:
        """For a fit that takes several solves, because it estimates the noise too."""
        objective = self.objective
        if self.found.loss == "gaussian":
            squares = StructureWriter(Structure(objective, True), self.target, self._wired)
            preliminary = Call("Structure", keywords=squares._for_solvers("_of_mean"))
            return Call("NoiseStages", (preliminary, *noise_parameters(objective)))
        tuning = TUNING.get(objective.declaration.cost_name or "")
        return Call("RobustScale", (tuning,)) if tuning and lacks_delta else None

    def _part(self, part: Part, suffix: str) -> Call:
        objective, found = self.objective, self.found
        independent, dense = found.independent_axes(part), not has_diagonal_curvature(part.penalty)
        by_channel = linearisation(found, part, suffix, dense and not independent)
        forms = [self._linearization("Channels", by_channel)]
        for at, name in enumerate(() if dense else objective.declaration.label_axes, 1):
            if form := by_group(
                found, part, f"{suffix}_by_group_{at}", objective.declaration.inputs[name]
            ):
                forms.append(self._linearization("Groups", form, labels=name))
        nonlinear = [each for each in part.parameters if each in found.nonlinear]
        small = (
            small_kernel(by_channel.columns, suffix)
            if nonlinear and self._suits_small_fits(part)
            else None
        )
        self.has_small_fits |= bool(small)
        searched = part.outputs if nonlinear else []
        predictions = {y: objective.unbranched.predictions[y.name] for y in searched}
        stages = anchor_stages(predictions, nonlinear, found.linear)
        like = families(list(predictions.values()), nonlinear, found.linear)
        self.kinds |= {anchor.kind for stage in stages for anchor in stage}
        self.has_families |= bool(like)
        self.has_components |= any(axis or terms[2:] for axis, terms in like)
        optional = {
            "independent": independent,
            "penalty": part.penalty is not ZERO and self._penalty(part, suffix, dense),
            "small": small and self._wired(small),
            "anchors": [self._stage(s, f"anchors{suffix}_{at + 1}") for at, s in enumerate(stages)],
            "components": components(list(predictions.values()), nonlinear),
            "families": like,
        }
        fields = {"parameters": [each.name for each in part.parameters], "linearizations": forms}
        return Call("Part", keywords=fields | given(optional))

    def _linearization(self, layout: str, form: Linearisation, **more: Any) -> Call:
        arguments = Verbatim(layout), self._wired(form.columns), form.outputs
        prepared = {
            "prepare": form.prepare and self._wired(form.prepare),
            "prepared": tuple(form.prepared),
        }
        return Call("Linearization", arguments, given(prepared) | more)

    def _suits_small_fits(self, part: Part) -> bool:
        penalised = part.penalty is not ZERO or self.found.absolute_penalty is not ZERO
        plain = self.found.loss == "squares" and not self.objective.declaration.label_axes
        return plain and not penalised and len(part.outputs) == 1

    def _reweighting(self) -> Call:
        summary, outputs = "the cost of each entry, and two derivatives", self.objective.outputs
        if self.found.loss == "gaussian":
            summary, results = "the residual and its standard deviation", kernels.noise_results
        elif SUPPORT[self.found.loss].is_declared:
            results = kernels.loss_results
        else:
            return Call("Reweighting")
        declared = {
            y.name: self._batched(f"loss_{at}", summary, results(self.objective, y))
            for at, y in enumerate(outputs, 1)
        }
        return Call("NoiseWeighting" if self.objective.noise else "Reweighting", (declared,))

    def _penalty(self, part: Part, suffix: str, dense: bool) -> Call:
        value = stabilised(part.penalty, {})[0]
        gradient = kernels.gradient_results(value, part.parameters)
        results = [Result("penalty", value, ()), *gradient]
        for parameter, slope in zip(part.parameters, gradient, strict=True):
            if dense:
                results += kernels.jacobian_results(slope, part.parameters)
            else:
                results += kernels.gradient_results(slope.node, [parameter], "curvature")
        kernel = self._batched(
            f"smooth_penalty{suffix}", "the penalty, and two derivatives", results
        )
        return Call("Penalty", (kernel,), given({"dense": dense}))

    def _abs_penalty(self) -> Call:
        factors = kernels.gradient_results(
            self.found.absolute_penalty, self.objective.parameters, "factor"
        )
        return Call(
            "AbsPenalty", (self._batched("l1", "the factor of each abs in the penalty", factors),)
        )

    def _derived(self) -> Call | None:
        """The features that depend on parameters but not on data."""
        objective, results, columns = self.objective, [], {}
        for name, value in objective.features.items():
            if POINT not in value.axes and "parameter" in value.roles:
                indices = objective.declaration.features[name].indices
                array = entries(value, indices)
                own = {p: slots for p in objective.parameters if (slots := channel_slots(array, p))}
                results.append(Result(name, value, indices))
                columns[name] = list[Call]()
                for p, slope in jacobian(array, objective.parameters, own).items():
                    free = (index for at, index in enumerate(p.indices) if at not in own.get(p, ()))
                    results.append(Result(f"d_{name}_d_{p.name}", slope, (*array.channels, *free)))
                    columns[name].append(Call("Column", (p.name,), given({"own": own.get(p)})))
        if not columns:
            return None
        values = [each for each in results if each.name in columns]
        plain = self._batched("derived", "each derived quantity", values)
        sloped = self._batched("derived_slopes", "each of those, then its derivatives", results)
        return Call("Derived", (plain, sloped, columns))

    def _suspects(self) -> Call | None:
        cost, names = self.objective.point_cost(weighted=False)
        zero = "the noise of {} is 0 (add a floor to it, or leave the row out), so its inverse"
        found = [(zero.format(y), power(s, -1)) for y, s in self.objective.noise.items()]
        if not (found := found + suspects(cost, self.objective.names)):
            return None
        results = [Result("cost", cost, (POINT,))]
        results += [Result("", n, tuple(dict.fromkeys([POINT, *n.axes]))) for _, n in found]
        summary = "For messages: the cost of each row, then each operation that can be undefined."
        kernel = Kernel("suspects", summary, schedule(results, names), hot=False)
        return Call("Suspects", (self._wired(kernel), [words for words, _ in found]))

    def _stage(self, anchors: list[Anchor], name: str) -> tuple[Call, list[Call]]:
        results = [
            Result(f"{role}_{anchor.parameter.name}", node, _layout_like(anchor.parameter, node))
            for anchor in anchors
            for role, node in (("unit", anchor.coefficient), ("rest", anchor.rest))
        ]
        summary = "what some parameters multiply, and what that is compared with"
        return self._batched(name, summary, results), list(map(_anchor, anchors))

    def _search(self) -> Call:
        declaration = self.objective.declaration
        flat = [y.indices[1].axis for y in self.objective.outputs if len(y.indices) == 2]
        axes = {index.axis for each in self.found.nonlinear for index in each.indices}
        has_units = axes & {*flat, *declaration.label_axes.values()}
        is_network = any(each.indices[1:] for each in self.found.nonlinear)
        has_channels = [len(y.indices) for y in self.objective.outputs] != [1]
        symmetries = {
            "turn_waves": self.kinds & {"frequency", "phase"},
            "sort_components": self.has_families,
            "order_twins": self.found.nonlinear[1:],
        }
        moves = {
            "exchange_components": self.has_components and not is_network,
            "widen_windows": "frequency" in self.kinds,
            "redraw_units": has_units,
        }
        return Call("Search", keywords=given({
            "moves": tuple(Verbatim(name) for name, suits in moves.items() if suits),
            "symmetries": tuple(Verbatim(name) for name, suits in symmetries.items() if suits),
            "scan": self.found.is_kinked and Verbatim("scan_flat"),
            "faint": has_channels and self.found.loss == "squares" and _FAINT,
            "by_own_cost": self.found.loss == "general" and Verbatim("search_by_own_cost"),
            "crossover": has_units and Verbatim("CROSSOVER"),
        }))  # fmt: skip


def _anchor(anchor: Anchor) -> Call:
    frequencies = anchor.kind == "frequency" and Verbatim("draw_frequencies")
    optional = {"log_factor": anchor.log_factor, "frequencies": frequencies}
    return Call("Anchor", (anchor.parameter.name, anchor.kind, anchor.power), given(optional))


def given(fields: dict[str, Any]) -> dict[str, Any]:
    """Without those that are left at their default."""
    return {name: value for name, value in fields.items() if value}


def _layout_like(parameter: Node, node: Node) -> tuple[Index, ...]:
    """The axes of `node`, with those that run along the axes of `parameter` first."""
    layout: list[Index] = []
    for at, slot in enumerate(parameter.indices):
        alike = (index for index in node.axes if index.axis == slot.axis and index not in layout)
        layout.append(next(alike, Index("", slot.axis, 100 + at)))
    return (POINT, *layout, *(i for i in node.axes if i not in layout and i != POINT))
