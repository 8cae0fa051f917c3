"""Assemble a `Declaration`, and check how its parts fit together."""

import graphlib
from collections.abc import Collection
from typing import Any

from morgen.costs import CATALOGUE, CONSTANT_RANGES
from morgen.declaration import Declaration, hat
from morgen.errors import MAX_NODES, DeclarationError, suggestion
from morgen.frontend import options
from morgen.frontend.names import Names
from morgen.frontend.scope import Scope
from morgen.frontend.statements import Statements
from morgen.frontend.syntax import Equation, Expr
from morgen.graph import algebra
from morgen.graph.nodes import POINT, Node, Role, walk


def declare(
    statements: Statements,
    *,
    inputs: Any,
    constants: Any,
    sizes: Any,
    start: Any,
    bounds: Any,
    fixed: Any,
) -> Declaration:
    input_names = options.read_inputs(inputs)
    built_in = CATALOGUE[statements.cost_name].constants if statements.cost_name else {}
    given_constants = options.read_values(constants, "constants")
    constant_values = built_in | given_constants
    start, fixed = options.read_values(start, "start"), options.read_values(fixed, "fixed")
    implied = frozenset(built_in) - set(given_constants)
    _check_catalogue_constants(statements, implied)

    names = Names(statements, input_names)
    equations = _by_target(statements.equations, names)
    roles = _roles(names, equations, input_names, constant_values)
    _check_parameters(statements, equations, roles, {key.split("[")[0] for key in start | fixed})
    symbols = {name: _symbol(name, role, names, equations) for name, role in roles.items()}

    scope = Scope(names, symbols)
    predictions = _define_all(scope, equations)
    lefts = {y: _left_side(scope, each.left, y) for y, each in equations.items() if each.left}
    noise = {y: _noise(scope, each, y) for y, each in statements.noise.items()}
    cost = scope.value(statements.cost)
    penalty = scope.value(statements.penalty) if statements.penalty else algebra.ZERO
    is_one_entry = [symbols[y].indices for y in predictions] == [(POINT,)]
    if statements.cost_name == "multinomial" and is_one_entry:
        raise DeclarationError(
            "The multinomial cost needs a probability for each class, as in y[c] ~ .... "
            "For two classes, use cost='binomial'."
        )
    if "prediction" not in cost.roles:
        raise statements.cost.error("The cost must use a prediction, as in (hat(y) - y)^2.")
    if statements.penalty and POINT in penalty.axes:
        raise statements.penalty.error("A penalty cannot use data. Put such a term in the cost.")

    features = [feature.value for feature in scope.features.values()]
    nodes = walk([*symbols.values(), *features, *predictions.values(), cost, penalty])
    operations = sum(max(len(node.args) - 1, 1) for node in nodes)
    if operations > MAX_NODES:
        raise DeclarationError(f"The model has {operations} operations; the limit is {MAX_NODES}.")
    default_sizes = names.stated_sizes | options.read_sizes(sizes, names)
    options.check_sizes(default_sizes, scope.exact_sizes, scope.least_sizes, nodes)

    def having(*wanted: Role) -> dict[str, Node]:
        return {name: symbol for name, symbol in symbols.items() if symbol.role in wanted}

    bounds = options.read_bounds(bounds)
    for argument, keys in (("start", start), ("bounds", bounds), ("fixed", fixed)):
        options.check_keys(argument, keys, having("parameter"))
    for name in having("parameter"):
        bounds = options.with_signs(bounds, name, {use.sign for use in names.uses[name]})
    constant_ranges = {name: CONSTANT_RANGES[name] for name in built_in}
    options.check_constants(constant_values, having("constant"), constant_ranges)

    return Declaration(
        parameters=having("parameter"),
        constants=having("constant"),
        inputs=having("input", "labels"),
        outputs=having("output"),
        features=scope.features,
        predictions=predictions,
        lefts=lefts,
        implicit=tuple(y for y, left in lefts.items() if "output" not in left.roles),
        noise=noise,
        cost=cost,
        cost_name=statements.cost_name,
        implied=implied,
        penalty=penalty,
        label_axes={name: names.axis(name) for name in names.labels},
        quoted={axis: use for use, axis in scope.quoted.items()},
        numbered=tuple(dict.fromkeys(scope.numbered)),
        sizes=default_sizes,
        exact_sizes=scope.exact_sizes,
        least_sizes=scope.least_sizes,
        constant_values=constant_values,
        constant_ranges=constant_ranges,
        start=start,
        bounds=bounds,
        fixed=fixed,
        lines=tuple(statements.lines()),
    )


def _left_side(scope: Scope, left: Expr, output: str) -> Node:
    node = scope.value(left, scope.symbols[output].indices[1:])
    if node.roles & {"parameter", "prediction"}:
        raise left.error("A left side holds only data. Move the parameters to the right side.")
    return node


def _noise(scope: Scope, noise: Expr, output: str) -> Node:
    node = scope.value(noise, scope.symbols[output].indices[1:])
    own = hat(scope.symbols[output])
    if any(each.role in ("output", "prediction") and each is not own for each in walk([node])):
        raise noise.error(
            f"The noise of {output} can use hat({output}), inputs and parameters, but no output. "
            "Pass errors that are known as `sigma`."
        )
    return node


def _used(expr: Expr) -> list[str]:
    return [part.name for part in expr.walk() if part.kind == "name"]


def _check_catalogue_constants(statements: Statements, implied: Collection[str]) -> None:
    for equation in statements.equations:
        for use in (equation.target, *equation.body.walk()):
            if use.kind == "name" and use.name in implied:
                raise use.error(
                    f"{use.name!r} is a constant of the cost {statements.cost_name!r}. "
                    "Give it another name in the model."
                )


def _by_target(equations: list[Equation], names: Names) -> dict[str, Equation]:
    by_target: dict[str, Equation] = {}
    for equation in equations:
        target = equation.target
        if target.name in names.subscripts:
            raise target.error(f"{target.name!r} is an index, so it cannot also name a value.")
        if by_target.setdefault(target.name, equation) is not equation:
            raise target.error(f"{target.name!r} is defined twice.")
    return by_target


def _roles(
    names: Names, equations: dict[str, Equation], inputs: list[str], constants: Collection[str]
) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    listed: list[tuple[Role, Collection[str]]] = [("input", inputs), ("constant", constants)]
    for role, members in listed:
        for name in members:
            if name in equations or name in roles or name in names.letters:
                other = (
                    "defined" if name in equations else "an input" if name in roles else "an index"
                )
                raise DeclarationError(f"{name!r} is listed in `{role}s`, but it is also {other}.")
            if name not in names.uses and name not in names.labels:
                raise DeclarationError(
                    f"{name!r} is listed in `{role}s`, but no formula uses it."
                    f"{suggestion(name, names.uses)}"
                )
            roles[name] = "labels" if name in names.labels else role
    roles |= {name: "output" for name, equation in equations.items() if equation.is_output}
    free = [name for name in names.uses if name not in roles and name not in equations]
    if not free:
        raise DeclarationError("The model has no parameter: every name is data or a constant.")
    return roles | dict.fromkeys(free, "parameter")


def _check_parameters(
    statements: Statements, equations: dict[str, Equation], roles: dict[str, Role], given: set[str]
) -> None:
    """A name that no prediction depends on is more likely a typo than a parameter."""
    fitted = [name for name, role in roles.items() if role == "output"]
    fitted += [name for noise in statements.noise.values() for name in _used(noise)]
    in_model = _reached(fitted, equations)
    extras = [statements.cost, *([statements.penalty] if statements.penalty else [])]
    in_cost = _reached([name for expr in extras for name in _used(expr)], equations)
    for use in (part for expr in statements.expressions() for part in expr.walk()):
        name = use.name
        if use.kind != "name" or roles.get(name) != "parameter" or name in in_model:
            continue
        hint = suggestion(name, sorted(in_model))
        if name not in in_cost:
            raise use.error(f"No output depends on {name!r}, so it cannot be fitted.{hint}")
        if name not in given:
            raise use.error(
                f"{name!r} appears only in the cost or penalty.{hint} "
                "List it in `constants`, or give it a `start` to have it fitted."
            )


def _reached(pending: list[str], equations: dict[str, Equation]) -> set[str]:
    reached = set()
    while pending:
        name = pending.pop()
        if name not in reached:
            reached.add(name)
            pending += _used(equations[name].body) if name in equations else []
    return reached


def _symbol(name: str, role: Role, names: Names, equations: dict[str, Equation]) -> Node:
    if role == "output":
        letters = [letter for letter in equations[name].target.args if letter.kind == "name"]
        return algebra.symbol(name, role, [POINT, *(names.index(each.name) for each in letters)])
    slots = () if role == "labels" else names.slots(name)
    return algebra.symbol(name, role, (POINT, *slots) if role in ("input", "labels") else slots)


def _define_all(scope: Scope, equations: dict[str, Equation]) -> dict[str, Node]:
    """Define the features, each after those that it uses, and return the predictions."""
    outputs = {name: equation for name, equation in equations.items() if equation.is_output}
    for equation in equations.values():
        for use in equation.body.walk():
            if use.kind == "name" and use.name in outputs:
                raise use.error(
                    f"The output {use.name!r} cannot appear in the model. To reuse its "
                    "prediction, define a feature; to use its data, pass them as an input."
                )
    needs = {
        name: [used for used in _used(equation.body) if used in equations]
        for name, equation in equations.items()
        if name not in outputs
    }
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as cycle:
        names = cycle.args[1]
        raise equations[names[0]].target.error(
            f"A feature cannot depend on itself: {' -> '.join(reversed(names))}."
        ) from None
    for name in order:
        scope.features[name] = scope.define(equations[name])
    return {name: scope.define(equation).value for name, equation in outputs.items()}
