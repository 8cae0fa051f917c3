"""Put model, cost and penalty together into what is minimised, and differentiate it."""

from functools import cached_property, partial
from itertools import permutations

from morgen.costs import GAUSSIAN
from morgen.declaration import Declaration, hat
from morgen.frontend.operations import formula
from morgen.functions import FUNCTIONS, Trait
from morgen.graph import algebra
from morgen.graph.algebra import ZERO, add, multiply, power, subtract, symbol, total
from morgen.graph.nodes import POINT, Index, Node, symbols, walk
from morgen.graph.rewrite import replace, transform
from morgen.passes.reverse import sweep
from morgen.passes.schedule import Result, Schedule, schedule
from morgen.passes.stable import stabilise

COUNT = symbol("#P", "count")


def residual(output: Node) -> Node:
    """The symbol for (hat(y) - y) / sigma."""
    return symbol(output.name, "residual", output.indices)


def weights(output: Node) -> Node:
    return symbol(f"weights.{output.name}", "weight", output.indices)


def sigma(output: Node) -> Node:
    return symbol(f"sigma.{output.name}", "weight", output.indices)


class Objective:
    """The stable graphs of a declaration, and suggested names for their nodes."""

    def __init__(self, declaration: Declaration, branching: bool = True) -> None:
        self.declaration, self.branching = declaration, branching
        self.parameters = list(declaration.parameters.values())
        self.outputs = list(declaration.outputs.values())
        features = {name: feature.value for name, feature in declaration.features.items()}
        stable = stabilise([*features.values(), *declaration.predictions.values()], branching)
        self.features = {name: stable[value] for name, value in features.items()}
        self.predictions = {name: stable[value] for name, value in declaration.predictions.items()}
        lefts = {declaration.outputs[name]: left for name, left in declaration.lefts.items()}
        self.lefts = {y: stabilise([left])[left] for y, left in lefts.items()}
        self.names = {value: name for name, value in self.features.items() if value.args}
        for name, value in self.features.items():
            if value.op == "apply" and len(value.args) == 1 and value.args[0].args:
                self.names.setdefault(value.args[0], f"z_{name}")

        # The cost of one point, in residuals wherever it can be, and that of each output's entry.
        self.cost = transform([declaration.cost], self._with_residuals)[declaration.cost]
        self.terms = self._separated()
        self.takes_sigma = "prediction" not in self.cost.roles and not declaration.noise
        self.penalty = declaration.penalty

    @cached_property
    def unbranched(self) -> "Objective":
        """Without series and their like, which would hide the model's form from its readers."""
        return Objective(self.declaration, branching=False)

    @cached_property
    def noise(self) -> dict[str, Node]:
        """Each declared standard deviation, in terms of the data and the parameters."""
        hats = {hat(y): self.predictions[y.name] for y in self.outputs}
        return {y: replace(stabilised(s, {})[0], hats) for y, s in self.declaration.noise.items()}

    def _with_residuals(self, node: Node) -> Node:
        compares = node.op == "apply" and Trait.CONDITION in FUNCTIONS[node.name].traits
        if node.op != "add" and not (compares and len(node.args) == 2):
            return node
        terms = [node.args[0], algebra.negative(node.args[1])] if compares else list(node.args)
        predicted = [term for term in terms if _is_scaled_view(term, "prediction")]
        observed = [term for term in terms if _is_scaled_view(term, "output")]
        for first, second in permutations(predicted + observed, 2):
            as_data = replace(first, {hat(output): output for output in self.outputs})
            if first in predicted and algebra.negative(as_data) is second:
                terms.remove(second)
                terms[terms.index(first)] = replace(
                    first, {hat(output): residual(output) for output in self.outputs}
                )
                return algebra.apply(node.name, add(*terms), ZERO) if compares else add(*terms)
        return node

    def _separated(self) -> dict[str, Node] | None:
        """The cost of one entry of each output, if the cost is a sum of such."""
        if noise := self.declaration.noise:
            entries = ((y.name, {"r": residual(y), "s": noise[y.name]}) for y in self.outputs)
            return {name: formula(GAUSSIAN, values) for name, values in entries}
        if self.declaration.cost_name == "multinomial":
            return None  # the classes of a row count together, or not at all
        if len(self.outputs) == 1 and self.outputs[0].indices == (POINT,):
            return {self.outputs[0].name: self.cost}
        terms = dict.fromkeys(self.declaration.outputs, ZERO)
        for term in additive_terms(self.cost):
            names = {each.name for each in symbols([term], "prediction", "residual", "output")}
            entry = len(names) == 1 and _entry_term(term, self.declaration.outputs[min(names)])
            if not entry:
                return None
            terms[min(names)] = add(terms[min(names)], entry)
        return terms

    def point_cost(self, weighted: bool) -> tuple[Node, dict[Node, str]]:
        """The cost of each point in terms of data and parameters, and names for its nodes."""
        if not weighted:
            cost = self.cost
        elif self.terms is None:
            by_row = weights(self.outputs[0])  # all of a row's weights are equal
            for index in self.outputs[0].indices[1:]:
                by_row = algebra.pick(by_row, index, 0)
            cost = multiply(by_row, self.cost)
        else:
            # An entry of weight 0 may lie outside the domain of a cost such as Poisson's.
            is_total = self.takes_sigma and not self.lefts
            weigh = multiply if is_total else partial(algebra.apply, "chain")
            entries = ((weigh(weights(y), self.terms[y.name]), y) for y in self.outputs)
            cost = add(*(total(entry, y.indices[1:]) for entry, y in entries))
        names, values = dict(self.names), dict(self.lefts)
        for y in self.outputs:
            difference = subtract(self.predictions[y.name], self.lefts.get(y, y))
            scaled = weighted and self.takes_sigma
            values[residual(y)] = (
                multiply(difference, power(sigma(y), -1)) if scaled else difference
            )
            values[hat(y)] = self.predictions[y.name]
            names[values[residual(y)]] = f"r_{y.name}"
            if not self.takes_sigma:
                names.setdefault(values[hat(y)], f"hat_{y.name}")
        # First on its own, so that y log(hat(y)) has its limit whatever the prediction is.
        cost = stabilise([cost], self.branching)[cost]
        return stabilised(replace(cost, values), names, branching=False)

    def mean_cost(self, weighted: bool, with_gradient: bool, penalised: bool = False) -> Schedule:
        """g, with or without the penalty, then its derivative by each parameter."""
        cost, names = self.point_cost(weighted)
        g = multiply(power(COUNT, -1), over_points(cost, self.outputs))
        if penalised and self.penalty is not ZERO:
            penalty, more_names = stabilised(self.penalty, self.names, self.branching)
            g, names = add(g, penalty), names | more_names
        return self._scheduled(g, names, with_gradient)

    @cached_property
    def is_costly(self) -> bool:
        """Whether the model takes a function such as exp of each row, which outweighs moving it."""
        return any(
            node.op == "apply" and POINT in node.axes and not _is_whole_power(node)
            for node in walk(self.predictions.values())
        )

    @cached_property
    def penalty_schedule(self) -> Schedule:
        """The penalty, then its derivative by each parameter."""
        penalty, names = stabilised(self.penalty, self.names, self.branching)
        return self._scheduled(penalty, names, with_gradient=True)

    def _scheduled(self, value: Node, names: dict[Node, str], with_gradient: bool) -> Schedule:
        if not with_gradient:
            return schedule([Result("g", value, ())], names)
        adjoints = sweep(value, self.parameters)
        gradient = [Result(f"d_{p.name}", adjoints[p], p.indices) for p in self.parameters]
        named = {node: f"hat_{name}" for name, node in self.predictions.items()} | names
        hints = {adjoints[node]: f"d_{name}" for node, name in named.items() if node in adjoints}
        return schedule([Result("g", value, ()), *gradient], names, hints)


def over_points(cost: Node, outputs: list[Node]) -> Node:
    """For each output one sum over points and entries, since that can be a single dot product."""

    def summed(term: Node) -> Node:
        if term.op == "sum":
            return total(term.args[0], (POINT, *term.indices))
        return total(term, [POINT])

    return add(*map(summed, algebra.terms_of(cost) if outputs[1:] else [cost]))


def stabilised(
    root: Node, names: dict[Node, str], branching: bool = True
) -> tuple[Node, dict[Node, str]]:
    stable = stabilise([root], branching)
    return stable[root], {stable[node]: name for node, name in names.items() if node in stable}


def additive_terms(node: Node) -> list[Node]:
    """The terms of a sum, with brackets opened and common scalar factors multiplied in."""
    terms: list[Node] = []
    pending: list[tuple[Node, tuple[Node, ...]]] = [(node, ())]
    while pending:
        term, outer = pending.pop()
        scalars = [factor for factor in algebra.factors_of(term) if _is_known_scalar(factor)]
        rest = multiply(*(factor for factor in algebra.factors_of(term) if factor not in scalars))
        if rest.op == "add" and len(terms) + len(pending) < 5000:
            pending += [(arg, (*outer, *scalars)) for arg in reversed(rest.args)]
        else:
            terms.append(multiply(*outer, *scalars, *algebra.factors_of(rest)))
    return terms


def _is_known_scalar(node: Node) -> bool:
    return not node.axes and node.roles <= {"constant"}


def _is_scaled_view(term: Node, role: str) -> bool:
    return algebra.viewed(algebra.split_coefficient(term)[1]).role == role


def _entry_term(term: Node, output: Node) -> Node | None:
    """If `term` sums some function of single entries over all of `output`, that function."""
    own = (hat(output), residual(output), output)
    body, letters = _under_sums(term, own)
    views = algebra.views(body, own)
    subscripts = {view.axes for view in views}
    if len(subscripts) != 1 or set(views[0].axes[1:]) != set(letters):
        return None
    for node in walk([body]):
        mixes_entries = node.op == "rename" and node.args[0].args and algebra.views(node, own)
        binds = node.args and node.op != "rename"
        if mixes_entries or (binds and not {*output.indices, *letters}.isdisjoint(node.indices)):
            return None

    def is_leaf(node: Node) -> bool:
        return node in views or not any(each.role in node.roles for each in own)

    own_letters = dict(zip(views[0].axes[1:], output.indices[1:], strict=True))
    leaves = filter(is_leaf, walk([body], stop=is_leaf))
    return replace(body, {leaf: algebra.rename(leaf, own_letters) for leaf in leaves})


def _under_sums(term: Node, own: tuple[Node, ...]) -> tuple[Node, list[Index]]:
    outside: list[Node] = []
    letters: list[Index] = []
    while True:
        factors = algebra.factors_of(term)
        inner = [factor for factor in factors if algebra.views(factor, own)]
        if len(inner) != 1 or inner[0].op != "sum":
            return multiply(*outside, *factors), letters
        outside += [factor for factor in factors if factor is not inner[0]]
        letters += inner[0].indices
        term = inner[0].args[0]


def _is_whole_power(node: Node) -> bool:
    return node.calls("power") and node.args[1].op == "number" and node.args[1].value % 1 == 0
