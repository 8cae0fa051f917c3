"""Give every value, size and index a symbol. The user's names come first, and never change."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from morgen.declaration import Declaration
from morgen.formulas.notation import GREEK, Math, joined, quoted, word
from morgen.graph.nodes import POINT, Index, Node, walk


class Name(NamedTuple):
    stem: Math
    label: str = ""  # tells apart the values that share a stem

    def at(self, subscripts: Sequence[Math] = ()) -> Math:
        text = self.stem.text + (f"_{self.label}" if self.label else "")
        if subscripts:
            text += f"[{', '.join(each.text for each in subscripts)}]"
        below = joined([*([word(self.label)] if self.label else []), *subscripts], "", ",").latex
        return Math(text, self.stem.latex + (f"_{{{below}}}" if below else ""))


class Array(NamedTuple):
    name: Name
    layout: tuple[Index, ...]


class Names:
    """With `capitals`, tables whose rows are points get capital letters, as matrices do."""

    def __init__(self, declaration: Declaration, capitals: bool) -> None:
        self.capitals = capitals
        self.symbols = (
            declaration.inputs
            | declaration.outputs
            | declaration.parameters
            | declaration.constants
        )
        features = declaration.features.values()
        roots = [*self.symbols.values(), *declaration.predictions.values()]
        nodes = walk([*roots, *(f.value for f in features), declaration.cost, declaration.penalty])
        slots = [node.indices for node in nodes] + [feature.indices for feature in features]
        self.indices = list(dict.fromkeys([POINT, *(index for own in slots for index in own)]))
        letters = (index.name for index in self.indices[1:] if not index.copy)
        self._taken = {*self.symbols, *declaration.features, *letters}
        self._stems: dict[Sequence[str], str] = {}
        # A quoted label stands for its position, unless two columns would give it one each.
        uses = Counter(label for _, label in declaration.quoted.values())
        self.labels = {a: label for a, (_, label) in declaration.quoted.items() if uses[label] == 1}
        self._sizes = {axis: Name(quoted(label)) for axis, label in self.labels.items()}
        self.point = self.fresh("pijk")
        for index in self.indices:
            self.size(index)

    def fresh(self, choices: Iterable[str]) -> str:
        """The first choice that is free, alone and as a stem, or else one with primes."""
        choices = list(choices)
        stems = {name.split("_")[0] for name in self._taken}
        while not (free := [each for each in choices if not {each, GREEK.get(each)} & stems]):
            choices = [f"{each}′" for each in choices]
        self._taken.add(free[0])
        return free[0]

    def stem(self, choices: Sequence[str]) -> Math:
        """`fresh(choices)`, but the same each time."""
        if choices not in self._stems:
            self._stems[choices] = self.fresh(choices)
        return word(self._stems[choices])

    def size(self, index: Index) -> Name:
        if index.axis not in self._sizes:
            letter = self.point if index.axis == POINT.axis else index.axis
            if len(letter) == 1 and letter.upper() not in self._taken:
                self._sizes[index.axis] = Name(word(self.fresh([letter.upper()])))
            else:
                label = letter.removesuffix(".0").replace(".", "_")  # "x.0" is x's first axis
                self._sizes[index.axis] = Name(self.stem("NMn"), label)
        return self._sizes[index.axis]

    def is_capital(self, layout: Sequence[Index]) -> bool:
        return self.capitals and len(layout) == 2 and POINT in layout

    def declared(self, name: str, layout: Sequence[Index]) -> Name:
        is_letter = re.fullmatch(r"[a-z]\d*", name)
        if is_letter and self.is_capital(layout) and name.upper() not in self._taken:
            self._taken.add(name.upper())
            return Name(word(name.upper()))
        greek = next((char for char, spelled in GREEK.items() if spelled == name), None)
        return Name(Math(name, word(greek if greek and greek not in self._taken else name).latex))

    def predicted(self, output: Name) -> Name:
        return Name(Math(f"hat({output.stem.text})", rf"\widehat{{{output.stem.latex}}}"))

    def added(self, choices: str, label: str, node: Node) -> Name:
        """A name for a value that the user did not name."""
        is_capital = self.is_capital(node.axes) and "σ" not in choices  # Σ is a sum
        return Name(self.stem(choices.upper() if is_capital else choices), label)

    def letter(self, index: Index, busy: Iterable[str]) -> str:
        """A letter for `index` that is none of `busy`."""
        if index == POINT:
            choices, avoided = [self.point], {*busy}
        elif index.copy or index.name in self.symbols:  # the latter is a column of labels
            choices, avoided = list("ijklmn"), {*busy, *self._taken}
        else:
            choices, avoided = [index.name], {*busy, self.point}
        while not (free := [each for each in choices if each not in avoided]):
            choices = [f"{each}′" for each in choices]
        return free[0]
