"""The predictions and the gradient as SymPy expressions, with every step written out."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import sympy as sp

from morgen import symbolic
from morgen.declaration import Declaration
from morgen.formulas.constants import exact
from morgen.formulas.names import Names
from morgen.formulas.tidy import Tidy
from morgen.functions import FUNCTIONS
from morgen.graph.nodes import POINT, Index, Node, walk
from morgen.passes.objective import COUNT, Objective

# Written out, a value is copied for each use, so skip connections double the size with each layer.
MAX_OPERATIONS = 100_000  # for one parameter
MAX_DEPTH = 150  # SymPy recurses, several frames for each level


def symbolic_gradient(objective: Objective) -> dict[str, Any]:
    """The derivative of g by one entry of each parameter, in that parameter's own indices."""
    mean = objective.mean_cost(weighted=False, with_gradient=True)
    penalty = objective.penalty_schedule
    _check_size([result.node for result in mean.results + penalty.results])
    tidy = Tidy(objective.declaration.quoted)
    _, *gradient = tidy.objective(*([tidy(r.node) for r in s.results] for s in (mean, penalty)))
    names = Names(objective.declaration, capitals=False)
    return {
        parameter.name: _Writer(names, node, parameter.indices).expression()
        for parameter, node in zip(objective.parameters, gradient, strict=True)
    }


def symbolic_prediction(declaration: Declaration) -> dict[str, Any]:
    """One entry of each output's prediction, in that output's own indices."""
    _check_size([*declaration.predictions.values()])
    names, tidy = Names(declaration, capitals=False), Tidy(declaration.quoted)
    return {
        name: _Writer(names, tidy(node), declaration.outputs[name].indices).expression()
        for name, node in declaration.predictions.items()
    }


def _check_size(roots: list[Node]) -> None:
    sizes: dict[Node, int] = {}
    depths: dict[Node, int] = {}
    for node in walk(roots):
        sizes[node] = 1 + sum(sizes[arg] for arg in node.args)
        depths[node] = 1 + max((depths[arg] for arg in node.args), default=0)
    if max(sizes.values()) > MAX_OPERATIONS or max(depths.values()) > MAX_DEPTH:
        raise ValueError(
            "Written out in full, this formula is too large or too deep for SymPy. "
            "problem.derivation() gives it in named steps, and problem.load() computes it."
        )


class _Writer:
    """Writes one expression, in which no sum binds an index that is in use around it."""

    def __init__(self, names: Names, root: Node, free: tuple[Index, ...]) -> None:
        self.names, self.root = names, root
        self.free: dict[Index, Any] = {}
        for index in free:
            self.free[index] = symbolic.axes(names.letter(index, map(str, self.free.values())))
        self._written: dict[tuple[Any, ...], Any] = {}
        # How many sums over each letter are nested in a node. That numbers the letter.
        self._nesting: dict[Node, Counter[str]] = {}
        for node in walk([root]):
            nesting: Counter[str] = Counter()
            for arg in node.args:
                nesting |= self._nesting[arg]
            self._nesting[node] = nesting + Counter(names.letter(i, ()) for i in _summed(node))

    def expression(self) -> Any:
        return self._write(self.root, self.free)

    def _write(self, node: Node, at: Mapping[Index, Any]) -> Any:
        key = (node, *(at[index] for index in node.axes))
        if key not in self._written:
            self._written[key] = self._sum(node, at) if _summed(node) else self._entry(node, at)
        return self._written[key]

    def _entry(self, node: Node, at: Mapping[Index, Any]) -> Any:
        match node.op:
            case "number":
                return _number(node.value)
            case "symbol" if node is COUNT:
                return self._size(POINT)
            case "symbol" if node.indices:
                return sp.IndexedBase(node.name)[tuple(at[index] for index in node.indices)]
            case "symbol":
                return sp.Symbol(node.name)
            case "length":
                return self._size(node.indices[0])
            case "position":
                return at[node.indices[0]]
            case "rename":
                pairs = zip(node.args[0].axes, node.indices, strict=True)
                return self._write(node.args[0], {old: at[new] for old, new in pairs})
            case "pick":
                return self._write(node.args[0], {**at, node.indices[0]: _number(node.value)})
            case "gather":
                label = self._write(node.args[1], at)
                return self._write(node.args[0], {**at, node.indices[0]: label})
        args = [self._write(arg, at) for arg in node.args]
        if node.op == "stack":
            return sp.Add(*(_only(at[node.indices[0]], k, arg) for k, arg in enumerate(args)))
        if node.op == "apply":
            return _call(node.name, args)
        return sp.Add(*args) if node.op == "add" else sp.Mul(*args)

    def _sum(self, node: Node, at: Mapping[Index, Any]) -> Any:
        bound, nesting = {}, self._nesting[node].copy()
        for index in _summed(node):
            letter = self.names.letter(index, ())
            nesting[letter] -= 1
            level = nesting[letter] + (letter in map(str, self.free.values()))
            if level:
                letter = self.names.stem((f"{letter}{level}", f"{letter}{letter}{level}")).text
            # Not an Idx: over those, `doit` gets nested sums wrong.
            bound[index] = sp.Symbol(letter, integer=True, nonnegative=True)
        args = [self._write(arg, {**at, **bound}) for arg in node.args]
        is_grouped = node.op == "scatter"
        term = _only(args[1], at[node.indices[0]], args[0]) if is_grouped else sp.Mul(*args)
        return sp.Sum(term, *((k, 0, self._size(index) - 1) for index, k in bound.items()))

    def _size(self, index: Index) -> Any:
        if index.axis in self.names.labels:
            return symbolic.label(self.names.labels[index.axis])
        return sp.Symbol(self.names.size(index).at().text, integer=True, positive=True)


def _summed(node: Node) -> tuple[Index, ...]:
    return {"sum": node.indices, "contract": node.indices, "scatter": (POINT,)}.get(node.op, ())


def _only(left: Any, right: Any, value: Any) -> Any:
    """Not KroneckerDelta or Piecewise, which SymPy moves out of the sums that bind them."""
    return symbolic.where(sp.Eq(left, right), value, 0)


def _number(value: float) -> Any:
    ratio = Fraction(value).limit_denominator(1000)
    if float(ratio) == value and abs(value) < 1e15:
        return sp.Rational(*ratio.as_integer_ratio())
    form = exact(abs(value))
    return form.in_sympy() * (1 if value > 0 else -1) if form else sp.Float(value)


class tanh(sp.tanh):  # type: ignore[misc]
    """SymPy's own splits its argument into real and imaginary parts, which can take minutes."""

    def _eval_is_finite(self) -> None:
        return None

    _eval_is_real = _eval_is_finite


def _call(name: str, args: list[Any]) -> Any:
    if name == "cbrt":  # `real_root` would ask whether the symbols are real
        return sp.sign(*args, evaluate=False) * sp.cbrt(sp.Abs(*args, evaluate=False))
    function = FUNCTIONS[name].symbolic
    if not isinstance(function, sp.FunctionClass):
        return function(*args)
    function = tanh if function is sp.tanh and args[0].has(sp.Function) else function
    # Evaluating finds nothing here, and some functions take seconds over a nested sum.
    value = function(*map(_with_exact_shift, args), evaluate=False)
    return value.expanded() if hasattr(value, "expanded") else value


def _with_exact_shift(argument: Any) -> Any:
    """SymPy turns exp(1000.0 - t) into 1.97e434 exp(-t), but leaves a fraction where it is."""
    if not argument.is_Add:
        return argument
    shift, rest = argument.as_coeff_Add()
    return rest + sp.Rational(repr(float(shift))) if shift.is_Float else argument
