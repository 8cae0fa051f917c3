"""The public functions of a header, from the model up to a step of gradient descent."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from morgen.emit import kernels
from morgen.emit.c.interface import Interface
from morgen.emit.c.sigmoids import with_paired_sigmoids
from morgen.graph.algebra import ZERO, add, multiply, power, symbol, total
from morgen.graph.nodes import POINT, Node
from morgen.passes.objective import COUNT, stabilised
from morgen.passes.reverse import sweep
from morgen.passes.schedule import Result, schedule
from morgen.printers.c_loops import Body, Place, block, subscripts
from morgen.printers.c_names import CIdentifiers
from morgen.printers.kernel import Kernel, Variables

_WEIGHT = symbol("weight", "weight", [POINT])
_READ_WEIGHT = "const double weight = weights ? weights[p] : 1;"
_PARAMS = "const $params *params"


class Function(NamedTuple):
    summary: str
    head: str  # its type and name
    arguments: list[str]
    body: list[str]
    numbers: int = 0  # that it keeps on the stack

    def lines(self) -> list[str]:
        text = "\n".join(self.body)
        names = (re.split(r"[ *]", each)[-1] for each in self.arguments if each != "void")
        unused = [f"(void){n};" for n in names if not re.search(rf"(?<![\w.>$]){n}\b", text)]
        body = [f"    {line}" for line in filter(None, (" ".join(unused), *self.body))]
        head = f"static inline {self.head}({', '.join(self.arguments)})"
        return [f"/* {self.summary} */", head, "{", *body, "}"]


def _printed(
    interface: Interface,
    kernel: Kernel,
    results: Sequence[Place],
    guard: Sequence[str] = (),
    own: Mapping[Node, Place] = {},
) -> tuple[list[str], int]:
    """A kernel's statements, and the numbers on its stack.

    Without a `guard`, a row with a label out of range gets NaN.
    """
    kernel = with_paired_sigmoids(kernel)
    reserved = {*interface.reserved, *(place.name for place in results)}
    variables = Variables(kernel, [], reserved, interface.names, CIdentifiers)
    body = Body(kernel, variables, interface.sizes, {**interface.places, **own}, results)
    if not guard and (test := interface.bad_labels()):
        slots = [at for at, each in enumerate(kernel.schedule.results) if POINT in each.layout]
        filled = [line for at in slots for line in body.filled(at, "NAN")]
        guard = block(f"if ({test})", [*filled, "continue;"])
    return body.lines(guard), body.numbers


def _passed(interface: Interface, symbols: Iterable[Node]) -> str:
    return "".join(f", {interface.names[each]}" for each in symbols)


def _predictions(interface: Interface) -> list[str]:
    outputs = [f"double *{interface.names[y]}" for y in interface.objective.outputs]
    return ["size_t P", *interface.arguments(interface.inputs), *outputs]


def observations(interface: Interface) -> list[str]:
    return ["size_t P", *interface.arguments(interface.data), "const double *weights"]


def model(interface: Interface) -> Function:
    outputs = interface.objective.outputs
    kernel = kernels.model_kernel(interface.objective)
    body = _printed(interface, kernel, [interface.places[y] for y in outputs])
    summary = f"Set {interface.arrays(outputs)} to the prediction for each row."
    return Function(summary, "void $model", [_PARAMS, *_predictions(interface)], *body)


def predict(interface: Interface) -> Function:
    arrays = interface.inputs + interface.objective.outputs
    call = f"$model(&$stored, P{_passed(interface, arrays)});"
    return Function(
        "The same, with the stored values.", "void $predict", _predictions(interface), [call]
    )


def features(interface: Interface) -> Iterator[Function]:
    for kernel in kernels.feature_kernels(interface.objective):
        results = kernel.schedule.results
        taken = interface.reserved | {interface.names[each] for each in interface.inputs}
        names = CIdentifiers(taken).issue_all([each.name for each in results])
        places = [Place(names[each.name], max(len(each.layout), 1)) for each in results]
        arrays = ", ".join(interface.array(names[each.name], each.layout) for each in results)
        arguments = [_PARAMS, "size_t P", *interface.arguments(interface.inputs)]
        arguments += [f"double *{name}" for name in names.values()]
        body = _printed(interface, kernel, places)
        yield Function(f"Set the features {arrays}.", "void $features", arguments, *body)


def jacobian(interface: Interface) -> Function:
    objective = interface.objective
    issue = interface.free_names().issue
    slopes = {y: issue(f"d_{interface.names[y]}") for y in objective.outputs}
    places = []
    for y, name in slopes.items():
        members = (f".{interface.names[each]}" for each in objective.parameters)
        places += [interface.places[y], *(Place(name, len(y.indices), each) for each in members)]
    body = _printed(interface, kernels.jacobian_kernel(objective, with_predictions=True), places)
    arrays = ", ".join(interface.array(name, y.indices) for y, name in slopes.items())
    summary = f"As $model, and set {arrays} to each prediction's derivatives by the parameters."
    arguments = [_PARAMS, *_predictions(interface), *(f"$params *{d}" for d in slopes.values())]
    return Function(summary, "void $jacobian", arguments, *body)


def left_sides(interface: Interface) -> Function:
    """For the solver, if any is more than an output's name."""
    objective = interface.objective
    issue = interface.free_names().issue
    places = [Place(issue(f"left_{y.name}"), len(y.indices)) for y in objective.outputs]
    body = _printed(interface, next(kernels.observation_kernels(objective)), places)
    arguments = ["size_t P", *interface.arguments(interface.data)]
    arguments += [f"double *{place.name}" for place in places]
    summary = "Set the left side of each equation, in the shape of its prediction."
    return Function(summary, "void $left_sides", arguments, *body)


def _labels(interface: Interface) -> list[Node]:
    return [each for each in interface.inputs if each.role == "labels"]


def counted(interface: Interface) -> str:
    return f"$count(P{_passed(interface, _labels(interface))}, weights)"


def count(interface: Interface) -> Function:
    labels = interface.bad_labels()
    test = "weight < 0 || !isfinite(weight)" + f" || (weight > 0 && ({labels}))" * bool(labels)
    row = [_READ_WEIGHT, *block(f"if ({test})", ["return 0;"]), "count += weight > 0;"]
    body = ["size_t count = 0;", *block("for (size_t p = 0; p < P; p++)", row), "return count;"]
    arguments = ["size_t P", *interface.arguments(_labels(interface)), "const double *weights"]
    summary = f"The rows that have weight, or 0 if a weight{' or label' * bool(labels)} is invalid."
    return Function(summary, "size_t $count", arguments, body)


def _cost_kernel(interface: Interface) -> Kernel:
    """With one weight for each row. The loop skips a row without weight."""
    objective = interface.objective
    cost, names = objective.point_cost(weighted=False)
    g = multiply(power(COUNT, -1), total(multiply(_WEIGHT, cost), [POINT]))
    if objective.penalty is not ZERO:
        g = add(g, stabilised(objective.penalty, objective.names)[0])
    adjoints = sweep(g, objective.parameters)
    gradient = [Result(f"d_{p.name}", adjoints[p], p.indices) for p in objective.parameters]
    return Kernel("cost_and_gradient", "", schedule([Result("g", g, ()), *gradient], names))


def cost_and_gradient(interface: Interface) -> Function:
    places = [Place(f"gradient->{interface.names[p]}") for p in interface.objective.parameters]
    guard = [_READ_WEIGHT, *block("if (weight == 0)", ["continue;"])]
    own = {_WEIGHT: Place("weight"), COUNT: Place("count")}
    kernel = _cost_kernel(interface)
    lines, numbers = _printed(interface, kernel, [Place("const double cost"), *places], guard, own)
    body = [
        f"const double count = (double){counted(interface)};",
        *block("if (count == 0)", ["memset(gradient, 0, sizeof *gradient);", "return NAN;"]),
        *lines,
        "return cost;",
    ]
    penalty = " plus the penalty" * (interface.objective.penalty is not ZERO)
    summary = f"Returns the mean of weight * cost{penalty}, and sets its gradient. "
    summary += "weights[P] may be NULL."
    arguments = [_PARAMS, *observations(interface), "$params *gradient"]
    return Function(summary, "double $cost_and_gradient", arguments, body, numbers)


def step(interface: Interface) -> Function:
    call = f"$cost_and_gradient(params, P{_passed(interface, interface.data)}, weights, &gradient)"
    body = ["$params gradient;", f"const double cost = {call};"]
    for each in interface.objective.parameters:
        issue = interface.free_names().issue
        counters = [issue(index.name) for index in each.indices]
        member = interface.names[each] + subscripts(counters)
        lines = [f"params->{member} -= alpha * gradient.{member};"]
        for i, size in reversed([*zip(counters, interface.shape(each.indices), strict=True)]):
            lines = block(f"for (size_t {i} = 0; {i} < {size}; {i}++)", lines)
        body += lines
    summary = "One step of gradient descent. Returns the cost before it."
    arguments = ["$params *params", *observations(interface), "double alpha"]
    return Function(summary, "double $step", arguments, [*body, "return cost;"], interface.count)
