"""Random valid declarations, and what they mean by a direct reading of their syntax trees."""

import itertools
import re
from dataclasses import dataclass, field
from functools import cached_property

import mpmath
import numpy as np
import sympy as sp
from hypothesis import strategies as st

import morgen
from morgen.costs import CATALOGUE
from morgen.frontend.statements import read_statements
from morgen.frontend.syntax import Expr
from morgen.functions import FUNCTIONS
from morgen.graph.evaluate import call

AXIS_OF = {"n": "N", "m": "N", "b": "B", "k": "B", "c": "C", "j": "C"}
LABELS = {"g": "B", "h": "B", "s": "C"}
NUMBERS = ["2", "1", "0.5", "3", "1.7", "pi"]
# Each is defined for all u, v and w. Many are spellings that morgen rewrites, or must guard.
_FORMS = """
    u + v; u*v; u - v; u*v*w; u*v + w; -u; u^2; u^3; u*u; u/2; u/3; 2*u; sin(u); cos(u); tanh(u);
    u/(1 + v^2); u/(2 + sin(v))^2; (2 + sin(u))^v; (1 + u^2)^-0.5; 2^sin(u); sqrt(1 + u^2); atan(u);
    exp(-u^2); exp(sin(u))*v; exp(sin(u))*exp(-v^2); exp(sin(u))/exp(cos(v)); log(1 + u^2);
    1/(1 + exp(-u)); v/(2 + 3*exp(u)); exp(u)/(1 + exp(u)); exp(u)/(exp(u) + exp(v));
    (1 + exp(u))^sin(v); log(1 + exp(u)); log(exp(u) + exp(v)); log(cosh(u)); log(sigmoid(u));
    1 - cos(u); 1 - exp(sin(u)); 1 + erf(u); 2 - 2*tanh(u); 1 - sigmoid(u); sinh(u)/cosh(u);
    sigmoid(u); softplus(u); sinc(u); erf(u); exp(sin(u))*erfc(v); asinh(u); atan2(u, 2 + sin(v));
    sin(2 + cos(u))/(2 + cos(u)); (1 + u^2)*log(1 + u^2); sqrt(u^2 + v^2); abs(u)^1.5;
    abs(u); max(u, v); min(u, v, w); relu(u); sign(u - 0.123)*v; floor(u + 0.123) + v;
    where(u > v, w, 0); where(u <= 0.3, v, w); where((u > 0.1) & (v < 0.7), w, u);
    where((u > 0.6) | (v > 0.6), 1, w); where(u > 0.1, sqrt(u), v); where(u > 0.1, v*log(u), 0);
    where(u > 0.1, u^sin(v), w); heaviside(u - 0.123)*exp(sin(v))*w;
    where(u > 0.1, 1, 0)*log(2 + sin(v));
    (v + w*exp(u))/(1 + exp(u)); v*exp(u)/(2 + sin(w) + exp(u))^2; 2^u/(1 + 2^u); log(erfc(u));
    log(1 + v^2*exp(u)); log10(v^2*exp(u) + exp(w)); log((1 + v^2)*exp(u)); exp(u) - exp(-u);
    sinh(u)/cosh(v); tanh(v*(2 + sin(u)))/(2 + sin(u)); (0.123 - u)/(1 - exp(u - 0.123));
    exp(-1/(1 + u^2))/(1 + u^2)
"""
FORMS = _FORMS.split(";")


@dataclass
class Case:
    arguments: dict  # of `Problem`, in the text spelling
    axes: dict  # of each parameter, constant, input and output
    sizes: dict  # of N, B and C, and P
    seed: int

    @cached_property
    def statements(self):
        given = self.arguments
        return read_statements(given["model"], None, given["cost"], given["penalty"])


@dataclass
class Builder:
    draw: object
    sizes: dict
    axes: dict = field(default_factory=dict)
    lines: list = field(default_factory=list)
    letters: set = field(default_factory=set)
    labels: set = field(default_factory=set)
    serial: object = field(default_factory=itertools.count)

    def one_of(self, options):
        return options[self.draw(st.integers(0, len(options) - 1))]

    def fresh_letters(self, count, bound=()):
        free = [letter for letter in AXIS_OF if letter not in bound]
        chosen = [free.pop(self.one_of(range(len(free)))) for _ in range(min(count, len(free)))]
        self.letters.update(chosen)
        return chosen

    def use(self, name, bound, kinds):
        subscripts = []
        for axis in self.axes[name]:
            options = [letter for letter in bound if AXIS_OF[letter] == axis] * 4
            options += [label for label in LABELS if LABELS[label] == axis and "x" in kinds]
            subscripts.append(self.one_of([*options, "0", str(self.sizes[axis] - 1)]))
        self.labels.update(LABELS.keys() & subscripts)
        return written(name, subscripts)

    def define(self, kind, sign, depth, kinds):
        letters = self.fresh_letters(self.one_of([1, 0, 1, 2]))
        if len(letters) == 1 and self.one_of([0, 0, 0, 1]):
            count = self.sizes[AXIS_OF[letters[0]]]
            elements = [self.expression(depth - 1, letters, kinds) for _ in range(count)]
            body = f"[{', '.join(elements)}]"
        else:
            body = self.expression(depth, letters, kinds)
        name = f"{kind}{next(self.serial)}"
        self.axes[name] = [AXIS_OF[letter] for letter in letters]
        self.lines.append(f"{written(name, letters)} {sign} {body}")
        return name, letters

    def name(self, kind, depth, bound, kinds):
        """A use of a parameter (a), input (x), constant (q), feature (f) or output (y)."""
        known = [name for name in self.axes if name[0] == kind]
        if known and (kind == "y" or self.one_of([1, 0]) or (kind == "f" and len(known) > 2)):
            name = self.one_of(known)
        elif kind == "f":
            name = self.define("f", "=", depth, kinds)[0]
        else:
            name = f"{kind}{next(self.serial)}"
            options = [AXIS_OF[letter] for letter in bound] * 4 + ["N", "B"]
            self.axes[name] = [self.one_of(options) for _ in range(self.one_of([0, 1, 1, 2, 2, 3]))]
        use = self.use(name, bound, kinds)
        return self.one_of([f"(hat({use}) - {use})", f"hat({use})", use]) if kind == "y" else use

    def expression(self, depth, bound, kinds):
        shape = self.one_of(["leaf", "sum", "sum", *["form"] * 5, "plain", "plain"])
        if depth <= 0 or shape == "leaf":
            kind = self.one_of([*kinds, "#"])
            if kind == "#":
                # A 0 could cancel the whole cost, which is an error.
                return self.one_of([*NUMBERS, *bound * 3, "1" if "y" in kinds else "0"])
            return self.name(kind, max(depth, 1), bound, kinds)
        if shape == "sum" and len(bound) < 3:
            letters = self.fresh_letters(self.one_of([1, 1, 2]), bound)
            body = self.expression(depth - 1, [*bound, *letters], kinds)
            if self.one_of([0, 1, 1]):
                body += f"*{self.expression(0, [*bound, *letters], kinds)}"
            return f"{self.one_of(['sum'] * 5 + ['logsumexp'])}({body}, {', '.join(letters)})"
        form = self.one_of(FORMS if shape == "form" else FORMS[:5]).strip()
        parts = re.split(r"\b([uvw])\b", form)
        filled = {u: self.expression(depth - 1, bound, kinds) for u in dict.fromkeys(parts[1::2])}
        return f"({''.join(filled.get(part, part) for part in parts)})"


def written(name, subscripts):
    return f"{name}[{', '.join(subscripts)}]" if subscripts else name


@st.composite
def cases(draw):
    lengths = draw(st.sampled_from([(2, 3, 1), (3, 2, 2), (2, 2, 2), (1, 2, 3), (1, 1, 1)]))
    builder = Builder(draw, dict(zip("NBC", lengths, strict=True), P=draw(st.integers(1, 4))))
    one_of, kinds = builder.one_of, "aaaxxffq"
    outputs = [builder.define("y", "~", one_of([2, 1, 3]), kinds) for _ in range(one_of([1, 1, 2]))]
    if not {"a", "x"} <= {name[0] for name in builder.axes}:
        builder.axes |= {"a": [], "x": [], "y": []}
        builder.lines.append("y ~ a*x")
    cost = one_of(["least_squares", "custom", "custom", "catalogue"])
    if cost == "catalogue":
        cost = one_of([name for name in CATALOGUE if name != "multinomial"])  # it needs a softmax
    elif cost == "custom":
        name, letters = outputs[0]
        y = written(name, letters)
        term = one_of([f"(hat({y}) - {y})^2", f"cos({y} - hat({y}))", f"hat({y})*{y}"])
        term += one_of(["", f"*{y}", "*{}", " + {}"])
        term = term.format(builder.expression(1, letters, "yyaxq")) if "{}" in term else term
        cost = f"sum({term}, {', '.join(letters)})" if letters else term
        cost = one_of([cost, cost, f"atan({cost})", cost + " + {}", cost + "*(2 + sin({}))"])
        cost = cost.format(builder.expression(2, [], "yyyaq")) if "{}" in cost else cost
    penalty = builder.expression(2, [], "aaq") if one_of([0, 0, 1]) else None

    seed = draw(st.integers(0, 99))
    arrays = {name: axes for name, axes in builder.axes.items() if name[0] != "f"}
    rng = np.random.default_rng(seed)
    arguments = {
        "model": "\n".join(builder.lines),
        "inputs": [name for name in arrays if name[0] == "x"] + sorted(builder.labels),
        "cost": cost,
        "penalty": penalty,
        "constants": {
            name: rng.uniform(-1, 1, [builder.sizes[axis] for axis in axes]).tolist()
            for name, axes in arrays.items()
            if name[0] == "q"
        },
        "sizes": {letter: builder.sizes[AXIS_OF[letter]] for letter in sorted(builder.letters)},
        "start": {name: 1 for name in arrays if name[0] == "a"},
    }
    return Case(arguments, arrays, builder.sizes, seed)


class Reading:
    """The value of an expression at one row, with no graph in between."""

    def __init__(self, case, values):
        self.sizes, self.values, self.known = case.sizes, values, {}
        self.equations = {each.target.name: each for each in case.statements.equations}

    def defined(self, name, place, row):
        if (name, place, row) not in self.known:
            target, body = self.equations[name][:2]
            bound = {letter.name: at for letter, at in zip(target.args, place, strict=True)}
            body = body.args[place[0]] if body.kind == "list" else body
            self.known[name, place, row] = self.value(body, bound, row)
        return self.known[name, place, row]

    def value(self, expr: Expr, bound, row):
        if expr.calls("sum", "logsumexp"):
            letters = [letter.name for letter in expr.args[1:]]
            places = np.ndindex(*(self.sizes[AXIS_OF[letter]] for letter in letters))
            inner = (bound | dict(zip(letters, place, strict=True)) for place in places)
            terms = [self.value(expr.args[0], each, row) for each in inner]
            return sum(terms) if expr.name == "sum" else mpmath.log(sum(map(mpmath.exp, terms)))
        use = expr.args[0] if expr.calls("hat") else expr
        args = [self.value(arg, bound, row) for arg in use.args]
        match use.kind:
            case "number":
                return mpmath.mpf(expr.value)
            case "name" if use.name in bound:
                return mpmath.mpf(bound[use.name])
            case "name" if use is not expr or use.name not in self.values:
                return self.defined(use.name, tuple(map(int, args)), row)
            case "name":
                rows = (row,) if use.name[0] in "xy" or use.name in LABELS else ()
                return mpmath.mpf(self.values[use.name][(*rows, *map(int, args))])
            case "add":
                return sum(args)
            case "multiply":
                return mpmath.fprod(args)
            case "negate":
                return -args[0]
            case "invert":
                return call("power", args[0], -1)
        return _BY_HAND[expr.name](*args) if expr.name in _BY_HAND else call(expr.name, *args)


_BY_HAND = {"sqrt": lambda u: call("power", u, 0.5), "relu": lambda u: max(u, 0), "min": min}
_BY_HAND["heaviside"] = lambda u: u > 0
_IN_SYMPY = {name: record.symbolic for name, record in FUNCTIONS.items()} | {
    "sqrt": sp.sqrt,
    "relu": morgen.relu,
    "hat": morgen.hat,
    "logsumexp": morgen.logsumexp,
    "sum": sp.Sum,
    "add": sp.Add,
    "multiply": sp.Mul,
    "negate": lambda u: -u,
    "invert": lambda u: 1 / u,
    "list": lambda *elements: list(elements),
}


def in_sympy(expr):
    args = [in_sympy(arg) for arg in expr.args]
    if expr.kind == "number":
        return sp.Integer(expr.value) if expr.value.is_integer() else sp.Float(expr.value)
    if expr.kind != "name":
        return _IN_SYMPY[expr.name or expr.kind](*args)
    if expr.name in AXIS_OF:
        return morgen.axes(expr.name)
    return sp.IndexedBase(expr.name)[tuple(args)] if args else sp.Symbol(expr.name)
