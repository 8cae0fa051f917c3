"""Work out what each name is: an index or a value, of what rank, and along which axes."""

from collections.abc import Collection, Hashable, Iterator

from morgen.errors import MAX_RANK, DeclarationError
from morgen.frontend.statements import Statements
from morgen.frontend.syntax import REDUCTIONS, Expr, spell
from morgen.graph.nodes import Index


class Names:
    """The indices and values of some statements, given which names are inputs."""

    def __init__(self, statements: Statements, inputs: Collection[str]) -> None:
        self._parents: dict[Hashable, Hashable] = {}
        self._inputs = inputs
        everything = [expr for root in statements.expressions() for expr in root.walk()]
        self.subscripts = {use.name: use for use in _subscripts(everything)}
        self.letters = [name for name in self.subscripts if name not in inputs]
        self.labels = [name for name in self.subscripts if name in inputs]
        self.uses: dict[str, list[Expr]] = {}
        for expr in everything:
            if expr.kind == "name" and (expr.args or expr.name not in self.subscripts):
                self._record(expr)
        # The indices along one size of SymPy's matrices, by that size.
        along = [expr for expr in everything if expr.size and expr.name in self.letters]
        self.sized = {expr.size: expr.name for expr in along}
        for expr in along:
            self._parents[self._root(expr.name)] = self._root(self.sized[expr.size])
        self._axes: dict[Hashable, str] = {}
        for name in (*self.labels, *self.letters):
            self._axes.setdefault(self._root(name), name)
        self.stated_sizes = {
            self.axis(expr.name): expr.length
            for expr in everything
            if expr.length is not None and expr.name in self.subscripts
        }

    def _record(self, use: Expr) -> None:
        if use.name in self.subscripts:
            raise use.error(f"{use.name!r} is used as a subscript, so it cannot have one itself.")
        uses = self.uses.setdefault(use.name, [])
        if uses and len(uses[0].args) != len(use.args):
            raise use.error(
                f"{use.name!r} is written both as {spell(uses[0])} and as {spell(use)}. "
                "A name always has the same number of subscripts."
            )
        if len(use.args) > MAX_RANK:
            raise use.error(f"{use.name!r} has more than {MAX_RANK} subscripts.")
        uses.append(use)
        for slot, subscript in enumerate(use.args):
            if subscript.kind == "name":
                self._parents[self._root((use.name, slot))] = self._root(subscript.name)

    def _root(self, key: Hashable) -> Hashable:
        while (parent := self._parents.get(key, key)) != key:
            self._parents[key] = self._parents.get(parent, parent)
            key = parent
        return key

    def axis(self, subscript: str) -> str:
        return self._axes[self._root(subscript)]

    def index(self, letter: str) -> Index:
        return Index(letter, self.axis(letter))

    def slots(self, name: str) -> tuple[Index, ...]:
        """Distinct letters for the axes of `name`: the user's first, where there are any."""
        uses = self.uses[name]
        slots: list[Index] = []
        for slot in range(len(uses[0].args)):
            axis = self._axes.get(self._root((name, slot)), f"{name}.{slot}")
            written = (use.args[slot].name for use in uses if use.args[slot].kind == "name")
            letters = (self.index(letter) for letter in written if letter not in self._inputs)
            unused = next((index for index in letters if index not in slots), None)
            slots.append(unused or Index("ijklmnrs"[slot], axis, slot + 1))
        return tuple(slots)


def _subscripts(everything: list[Expr]) -> Iterator[Expr]:
    for expr in everything:
        if expr.kind == "name":
            if not expr.name.isidentifier():
                raise DeclarationError(
                    f"{expr.name!r} is not a name. Use letters, digits and underscores."
                )
            for subscript in expr.args:
                if subscript.kind == "name" and not subscript.args:
                    yield subscript
                elif subscript.kind != "label" and not _is_element(subscript):
                    raise subscript.error(
                        f"The subscript {spell(subscript)} of {expr.name!r} must be an index, "
                        "a column of labels, a label in quotes or a whole number from 0."
                    )
        elif expr.calls(*REDUCTIONS):
            indices = expr.args[1:]
            if not indices or any(index.kind != "name" or index.args for index in indices):
                raise expr.error(
                    f"{expr.name} takes an expression and its indices, as in {expr.name}(x[n], n)."
                )
            yield from indices
        elif expr.calls("choose"):
            if len(expr.args) < 2 or expr.args[0].kind != "name" or expr.args[0].args:
                raise expr.error("choose takes an index and its values, as in choose(b, 1, x).")
            yield expr.args[0]


def _is_element(expr: Expr) -> bool:
    return expr.kind == "number" and expr.value.is_integer() and 0 <= expr.value < 2**31
