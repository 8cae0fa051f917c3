"""Evaluate a printed derivation, knowing only what a reader of it knows."""

import operator
import re

import numpy as np
from scipy import special

from morgen.functions import FUNCTIONS
from morgen.runtime.kernels import elementwise

NAME = r"[^\W\dᵀ²³](?:[^\Wᵀ²³]|′)*"
TOKEN = re.compile(rf"( *)(Σ_|'[^']*'|hat\({NAME}\)|{NAME}|\d+\.?\d*(?:e[-+]\d+)?|\S)")
RELATIONS = {
    "<": operator.lt, "≤": operator.le, "=": operator.eq, ">": operator.gt, "≥": operator.ge,
    "≠": operator.ne, "and": np.logical_and, "or": np.logical_or,
}  # fmt: skip
FENCES = {"|": np.abs, "⌊": np.floor, "⌈": np.ceil, "‖": np.linalg.norm}


def sections(text):
    """The lines under each title, with wrapped ones joined."""
    found = {}
    for block in text.split("\n\n"):
        title, *lines = block.splitlines()
        found[title] = []
        sign = re.match(r".*?(?= [=←] )|", lines[0]).end()  # the signs of equations are aligned
        for line in lines:
            if line[2] != " " or line[sign : sign + 3] in (" = ", " ← ") and line[sign - 1] != " ":
                found[title].append(line.strip())
            else:
                found[title][-1] += " " + line.strip()
    return found


def parse(text):
    """Nested tuples, each an operation and its arguments."""
    tokens = [*TOKEN.findall(text), ("", "")][::-1]

    def take(*wanted):
        return tokens.pop()[1] if not wanted or tokens[-1][1] in wanted else None

    def condition():
        left = terms()
        return (RELATIONS[sign], left, terms()) if (sign := take(*RELATIONS)) else left

    def terms():
        value = term()
        while sign := take("+", "−"):
            value = (np.add if sign == "+" else np.subtract, value, term())
        return value

    def term():
        if take("−"):
            return (np.negative, term())
        value = side_by_side()
        while sign := take("⊙", "/"):
            value = (times if sign == "⊙" else over, value, side_by_side())
        return value

    def side_by_side():
        factors = [raised()]
        while tokens[-1][0] and tokens[-1][1] not in (*RELATIONS, *"+−⊙/", "if", "else"):
            factors.append(raised())
        return ("product", *factors) if factors[1:] else factors[0]

    def raised():
        value = atom()
        if take("ᵀ"):
            return (np.transpose, value)
        if sign := take("²", "³", "^"):
            return (np.power, value, atom() if sign == "^" else ("number", " ¹²³".index(sign)))
        return value

    def listed(closing):
        items = [condition()]
        while take(","):
            items.append(condition())
        assert take(*closing)
        return items

    def atom():
        token = take()
        if token == "(":
            value = condition()
            if take("if"):
                test, _, otherwise = condition(), take("else"), condition()
                value = (np.where, test, value, otherwise)
            assert take(")")
            return value
        if token in FENCES:
            return (FENCES[token], *listed("|⌋⌉‖"))
        if token == "Σ_":
            is_braced, letters = take("{"), [take()]
            while is_braced and take(","):
                letters.append(take())
            only = condition() if take(":") else ("number", 1.0)
            assert not is_braced or take("}")
            return ("sum", letters, only, term())
        if token[0].isdigit():
            return ("number", float(token))
        if tokens[-1] == ("", "(") and take():
            return (function(token), *listed(")"))
        return ("entry", token, *listed("]")) if take("[") else ("name", token)

    tree = condition()
    assert len(tokens) == 1, text
    return tree


def times(left, right):
    """A product with a factor of 0 is 0."""
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def over(above, below):
    return times(above, 1 / np.asarray(below, float))


def function(name):
    if name in ("diag", "sqrt"):
        return np.diagflat if name == "diag" else np.sqrt
    code = FUNCTIONS[name].code.format(u="u", v="v", w="w")
    return eval(f"lambda u, v=0.5, w=0: {code}", vars(elementwise) | {"special": special})


class Reader:
    def __init__(self, text, given):
        """`given` holds the arrays of the declared names, and the position of each 'label'."""
        self.parts = sections(text)
        self.values, self.sizes, self.shapes = {"π": np.pi}, {}, {}
        for row in (line for line in self.parts["Names"] if not line.startswith("- ")):
            symbol, shape, role = re.split("  +", row)
            self.shapes[symbol] = [] if shape == "scalar" else shape.split(" × ")
            declared = symbol if symbol in given else role.split()[-1]
            if declared in given:
                self.values[symbol] = np.asarray(given[declared], float)
                self.sizes |= zip(self.shapes[symbol], self.values[symbol].shape, strict=True)
        notes = " ".join(self.parts["Names"])
        self.cost = re.search(r"- (\S+) is the cost", notes)[1]
        for sizes in re.findall(r"Declared sizes: (.*?)\.", notes):
            self.sizes = {n: int(v) for n, v in re.findall(r"(\S+) = (\d+)", sizes)} | self.sizes
        self.values |= self.sizes | {name: given[name] for name in given if name[0] == "'"}
        self.ranges = dict(re.findall(r"(\S+) < ([^,. ]+)", notes))

    def run(self, equations=None):
        """The value of every left side, of the printed equations or of others in their place."""
        printed = [line for title in ("Model", "Cost", "Gradient") for line in self.parts[title]]
        with np.errstate(all="ignore"):
            for equation in equations or printed:
                self.assign(*equation.split(" = ", 1))
        return self.values

    def assign(self, left, right):
        name, _, subscripts = left.removesuffix("]").partition("[")
        shape = [self.sizes[size] for size in self.shapes.get(name.split("/∂")[-1], [])]
        tree = parse(right)
        if not subscripts:
            self.is_index = "[" in right or "Σ" in right
            value = np.asarray(self.value(tree, {}))
            rows_and_columns = [*shape, 1][:2] if shape else []
            self.values[name] = np.broadcast_to(value, rows_and_columns).reshape(shape)
            return
        self.is_index, letters = True, subscripts.split(", ")
        array = self.values.setdefault(name, np.full(shape, np.nan))
        for place in np.ndindex(*shape):
            at = dict(zip(letters, place, strict=True))
            if all(int(letter) == at[letter] for letter in letters if letter.isdigit()):
                array[place] = self.value(tree, at)

    def value(self, tree, at):
        head, *args = tree
        if head == "number":
            return np.float64(args[0])
        if head == "name":
            value = np.asarray(at[args[0]] if args[0] in at else self.values[args[0]], float)
            assert not (self.is_index and value.ndim), f"{args[0]} lacks its subscripts"
            return value[:, None] if value.ndim == 1 else value
        if head == "entry":
            return self.values[args[0]][tuple(int(self.value(each, at)) for each in args[1:])]
        if head == "sum":
            letters, only, term = args
            assert not {*letters} & {*at, *self.values}, "a sum reuses a name"
            ranges = [
                self.length(letter, (only, term)) or self.sizes[self.ranges[letter.rstrip("′")]]
                for letter in letters
            ]
            places = (at | dict(zip(letters, each, strict=True)) for each in np.ndindex(*ranges))
            return sum(self.value(term, place) for place in places if self.value(only, place))
        if head == "product":
            return self.product(args, at)
        return head(*(self.value(arg, at) for arg in args))

    def length(self, letter, tree):
        """The range of a letter, from a slot that it stands in."""
        if tree[0] == "entry" and ("name", letter) in tree[2:]:
            return self.values[tree[1]].shape[tree[2:].index(("name", letter))]
        lengths = (self.length(letter, part) for part in tree if isinstance(part, tuple))
        return next(filter(None, lengths), None)

    def product(self, factors, at):
        """Sizes all differ, so a length of 1 can stand for the unknown length of a column of 1."""
        one, result, sums_rows = ("number", 1.0), np.float64(1), False
        for factor in factors:
            if factor == (np.transpose, one):
                sums_rows = not result.ndim
            elif factor == one and result.ndim:
                result = result.sum(axis=1, keepdims=True)
            else:
                value = np.asarray(self.value(factor, at))
                if sums_rows:
                    value, sums_rows = value.sum(axis=0, keepdims=True), False
                if result.ndim and value.ndim:
                    assert result.shape[1] == len(value)
                    result = times(result[:, :, None], value).sum(axis=1)
                else:
                    result = times(result, value)
        return result.reshape(()) if result.size == 1 else result


def from_latex(latex, symbols):
    """A LaTeX formula in the text spelling. `symbols` tell labels from subscripts."""
    words = {
        r"\odot": "⊙", r"\le": "≤", r"\ge": "≥", r"\ne": "≠", r"\lfloor": "⌊", r"\rfloor": "⌋",
        r"\pi": "π", r"\Delta": "Δ", r"\delta": "δ", r"\gamma": "γ", r"\Gamma": "Γ", r"\mu": "mu",
        r"\partial": "∂", r"\top": "ᵀ", r"\sum": "Σ", r"\lvert": "|", r"\rvert": "|",
        r"\lVert": "‖", r"\rVert": "‖", r"\sigma": "sigma" if "sigma" in symbols else "σ",
    }  # fmt: skip
    words[r"\delta"] = "delta" if "delta" in symbols else "δ"
    text = re.sub(r"\\(left|right|biggl|biggr|allowbreak)(?![a-z])", "", latex)
    text = re.sub(r"(\\(?:[lr][vV]ert|[lr]floor|partial)) ", r"\1@", text)
    text = re.sub(r"\\text\{'(\w+)'\}", r"«\1»", text)
    text = re.sub(r"\\text\{ ?(\w+) ?\}", r" \1 ", text)
    text = text.replace(r"\{\begin{array}{ll} ", "(").replace(r" \end{array}\}", ")")
    text = re.sub(r"\\\\ (.*?) & +else", r"else \1", text)
    text = text.replace(r"\,:\,", ":").replace(r"\,", " ").replace(r"\\", "").replace("&", "")
    text = re.sub(r"\\([a-zA-Z]+)", lambda found: words.get(found[0], found[0]), text)
    text = (
        text.replace("@", "")
        .replace(r"\_", "_")
        .replace("-", "−")
        .replace("^{ᵀ}", "ᵀ")
        .replace("'", "′")
    )

    def subscripted(found):
        stem, (label, *rest) = found[1], found[2].split(",")
        if stem == "Σ":
            return f"Σ_⟨{found[2]}⟩"
        name, rest = (
            (f"{stem}_{label}", rest) if f"{stem}_{label}" in symbols else (stem, [label, *rest])
        )
        return name + (f"[{', '.join(rest)}]" if rest else "")

    plain = r"\{([^{}]*)\}"
    rules = [
        (rf"\\(?:math..|text){plain}", r"\1"),
        (rf"\\widehat{plain}", r"hat(\1)"),
        (rf"\\sqrt{plain}", r"sqrt(\1)"),
        (r"\{(\w) ′\}", r"\1′"),
        (r"\\frac\{(∂[^{}]*)\}" + plain, r"\1/\2"),
        (rf"\\frac{plain}{plain}", r"((\1) / (\2))"),
        (rf"\^{plain}", r"^(\1)"),
        (rf"(hat\(\w+\)|\w+)_{plain}", subscripted),
    ]
    while "{" in text:
        before = text
        for pattern, replacement in rules:
            text = re.sub(pattern, replacement, text)
        assert text != before, text
    text = re.sub("[«»]", "'", re.sub(r" +(?=\))", "", text))
    return re.sub(" +", " ", text.replace("\\", "").replace("⟨", "{").replace("⟩", "}"))
