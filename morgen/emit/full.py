"""The kernels of a full module, and the `SPEC` and `STRUCTURE` that hand them to the runtime."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from morgen.emit import kernels
from morgen.emit.columns import Linearisation, by_group, linearisation, small_kernel
from morgen.emit.literals import Call, Verbatim
from morgen.emit.methods import loss_of, refinements, solver_of
from morgen.emit.targets import axis_key, print_kernel
from morgen.graph.algebra import ZERO
from morgen.graph.nodes import POINT, Index, Node
from morgen.passes.anchors import Anchor, anchor_stages, components, families
from morgen.passes.jacobian import channel_slots, entries, jacobian
from morgen.passes.objective import Objective, stabilised
from morgen.passes.penalties import has_diagonal_curvature
from morgen.passes.schedule import Result, schedule
from morgen.passes.structure import Part, Structure
from morgen.passes.undefined import suspects
from morgen.printers.kernel import Kernel

_FAINT = Verbatim("balanced"), Verbatim("refine_faint")
_ERRORS = {"squares": "squares_errors", "absolute": "squares_errors", "general": "score_errors"}


class FullModule:
    """`sources` are the printed kernels, and `spec` and `structure` are expressions."""

    def __init__(
        self, objective: Objective, target: str, constants: Any, start: Any, levels: Any = None
    ) -> None:
        self.objective, self.target, self.found = objective, target, Structure(objective)
        self.kernels: list[Kernel] = []
        self.sources: list[str] = []
        self.has_small_fits = self.has_families = self.has_components = False
        self.kinds: set[str] = set()  # of the anchors
        self.spec = self._spec(constants, levels)
        self.structure = self._structure(start)

    def _wired(self, kernel: Kernel) -> Call:
        source, wiring = print_kernel(kernel, self.objective, self.target)
        self.kernels.append(kernel)
        self.sources.append(source)
        return wiring

    def _batched(self, name: str, summary: str, results: list[Result]) -> Call:
        steps, summary = schedule(results, self.objective.names), f"For the solvers: {summary}."
        return self._wired(Kernel(name, summary, steps, True, hot=name.startswith("loss")))

    def _spec(self, constants: Mapping[str, Any], levels: Any) -> Call:
        objective, declaration = self.objective, self.objective.declaration
        model = kernels.model_kernel(objective)
        chosen = [model, *kernels.feature_kernels(objective), *kernels.cost_kernels(objective)]
        chosen += [kernels.jacobian_kernel(objective), kernels.scores_kernel(objective)]
        rows = [
            *(step.node for step in model.schedule.steps),
            *objective.outputs,
            *declaration.inputs.values(),
        ]
        reader = "functools.partial(encode_in_order, LEVELS)" if levels else "encode_labels"
        layouts = kernels.feature_layouts(objective).items()
        fields = {
            "parameters": axes_by_name(declaration.parameters),
            "inputs": axes_by_name(declaration.inputs),
            "outputs": axes_by_name(declaration.outputs),
            "kernels": {kernel.name: self._wired(kernel) for kernel in chosen},
            "temporaries": dict(
                Counter(_axis_names(node.axes) for node in rows if POINT in node.axes)
            ),
        }
        optional = {
            "features": {name: tuple(axis_key(i.axis) for i in layout) for name, layout in layouts},
            "constants": axes_by_name(declaration.constants),
            "labels": declaration.label_axes,
            "read_constants": constants
            and Call("Constants", (dict(constants), declaration.constant_ranges)),
            "read_labels": declaration.label_axes and Verbatim(reader),
            "locate_labels": declaration.quoted and Call("QuotedLabels", (declaration.quoted,)),
            "sizes": default_sizes(objective),
            "exact_sizes": declaration.exact_sizes,
            "least_sizes": declaration.least_sizes,
            "by_row": objective.terms is None and Verbatim("require_weights_by_row"),
            "compiled": self.target == "numba",
            "costly": self.target == "numpy" and objective.is_costly,
        }
        lacking = {} if objective.takes_sigma else {"takes_sigma": False}
        return Call("Spec", keywords=fields | _given(optional) | lacking)

    def _structure(self, start: Any) -> Call:
        found, objective = self.found, self.objective
        suffixes = [f"_{at + 1}" for at in range(len(found.parts))] if found.parts[1:] else [""]
        fields = {
            "kind": found.loss,
            "methods": {name: (solver_of(name, found), why) for name, why in found.methods.items()},
            "parts": list(map(self._part, found.parts, suffixes)),
            "errors": Verbatim(_ERRORS.get(found.loss, "loss_errors")),
        }
        is_curve = [len(y.indices) for y in objective.outputs] == [1] and found.loss == "squares"
        is_curve &= objective.penalty is ZERO
        numbered = objective.declaration.numbered
        iterates = found.nonlinear or found.loss not in ("absolute", "general")
        optional = {
            "linear": [each.name for each in found.linear],
            "iterate": iterates
            and Verbatim("iterate_small" if self.has_small_fits else "iterate_batch"),
            "refinements": refinements(found),
            "search": found.nonlinear and self._search(),
            "explain": (found.nonlinear or found.loss == "general") and Verbatim("explain_fault"),
            "rescale": found.loss == "squares"
            and found.linear
            and "scale" in self.kinds
            and Verbatim("past_overflow"),
            "review": (found.nonlinear or found.loss == "general")
            and Verbatim("review_first_order"),
            "leave_corner": found.may_have_corners and Verbatim("leave_corner"),
            "loss": iterates and loss_of(found),
            "weigh": loss_of(found) and self._reweighting(),
            "l1": found.absolute_penalty is not ZERO and self._abs_penalty(),
            "derived": self._derived(),
            "check_levels": numbered and Call("NumberedGroups", (numbered,)),
            "suspects": self._suspects(),
            "curve_errors": is_curve and Verbatim("curve_errors"),
            "products": self.target == "numba" and Verbatim("compiled_products"),
            "start": start,
            "bounds": objective.declaration.bounds,
            "fixed": objective.declaration.fixed,
        }
        return Call("Structure", keywords=fields | _given(optional))

    def _part(self, part: Part, suffix: str) -> Call:
        objective, found = self.objective, self.found
        independent, dense = found.independent_axes(part), not has_diagonal_curvature(part.penalty)
        by_channel = linearisation(objective, part, suffix, dense and not independent)
        forms = [self._linearization("Channels", by_channel)]
        for at, name in enumerate(() if dense else objective.declaration.label_axes, 1):
            if form := by_group(
                objective, part, f"{suffix}_by_group_{at}", objective.declaration.inputs[name]
            ):
                forms.append(self._linearization("Groups", form, labels=name))
        nonlinear = [each for each in part.parameters if each in found.nonlinear]
        small = (
            small_kernel(by_channel.columns, suffix)
            if nonlinear and self._suits_small_fits(part)
            else None
        )
        self.has_small_fits |= bool(small)
        predictions = {y: objective.unbranched.predictions[y.name] for y in part.outputs}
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
        return Call("Part", keywords=fields | _given(optional))

    def _linearization(self, layout: str, form: Linearisation, **more: Any) -> Call:
        arguments = Verbatim(layout), self._wired(form.columns), form.outputs
        prepared = {
            "prepare": form.prepare and self._wired(form.prepare),
            "prepared": tuple(form.prepared),
        }
        return Call("Linearization", arguments, _given(prepared) | more)

    def _suits_small_fits(self, part: Part) -> bool:
        penalised = part.penalty is not ZERO or self.found.absolute_penalty is not ZERO
        plain = self.found.loss == "squares" and not self.objective.declaration.label_axes
        return plain and not penalised and len(part.outputs) == 1

    def _reweighting(self) -> Call:
        summary, outputs = "the cost of each entry, and two derivatives", self.objective.outputs
        declared = {
            y.name: self._batched(f"loss_{at}", summary, kernels.loss_results(self.objective, y))
            for at, y in enumerate(outputs if self.found.loss != "poisson" else (), 1)
        }
        return Call("Reweighting", (declared,))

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
        return Call("Penalty", (kernel,), _given({"dense": dense}))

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
                    columns[name].append(Call("Column", (p.name,), _given({"own": own.get(p)})))
        if not columns:
            return None
        values = [each for each in results if each.name in columns]
        plain = self._batched("derived", "each derived quantity", values)
        sloped = self._batched("derived_slopes", "each of those, then its derivatives", results)
        return Call("Derived", (plain, sloped, columns))

    def _suspects(self) -> Call | None:
        cost, names = self.objective.point_cost(weighted=False)
        if not (found := suspects(cost, self.objective.names)):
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
        return Call("Search", keywords=_given({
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
    return Call("Anchor", (anchor.parameter.name, anchor.kind, anchor.power), _given(optional))


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _axis_names(indices: Iterable[Index]) -> tuple[str, ...]:
    return tuple(index.axis for index in indices if index != POINT)


def axes_by_name(symbols: Mapping[str, Node]) -> dict[str, tuple[str, ...]]:
    return {name: _axis_names(symbol.indices) for name, symbol in symbols.items()}


def default_sizes(objective: Objective) -> dict[str, int]:
    """An axis that only numeric subscripts name is as long as they need."""
    least = objective.declaration.least_sizes
    return {axis: size for axis, size in least.items() if "." in axis} | objective.declaration.sizes


def _layout_like(parameter: Node, node: Node) -> tuple[Index, ...]:
    """The axes of `node`, with those that run along the axes of `parameter` first."""
    layout: list[Index] = []
    for at, slot in enumerate(parameter.indices):
        alike = (index for index in node.axes if index.axis == slot.axis and index not in layout)
        layout.append(next(alike, Index("", slot.axis, 100 + at)))
    return (POINT, *layout, *(i for i in node.axes if i not in layout and i != POINT))
