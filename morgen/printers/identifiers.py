"""Issue Python identifiers, as close to the user's own names as Python and linters allow."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

_LONGEST = 32
_UNUSABLE = {*keyword.kwlist, "l", "I", "O"}  # the three letters look like digits


class Identifiers:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.taken = {*reserved}
        self._issued: set[str] = set()
        self._counts: dict[str, int] = {}

    def issue(self, wanted: str) -> str:
        name = stem = self.stem(wanted)
        while self.is_taken(name):
            self._counts[stem] = count = self._counts.get(stem, 0) + 1
            name = f"{stem}_{count + 1}" if count > 1 or stem in self._issued else f"{stem}_"
        self.taken.add(name)
        self._issued.add(name)
        return name

    def stem(self, wanted: str) -> str:
        # Python reads identifiers in NFKC, so two spellings may be one name.
        stem = unicodedata.normalize("NFKC", wanted.replace("\N{MICRO SIGN}", "mu"))[:_LONGEST]
        stem = re.sub(r"\W", "_", stem).strip("_")
        return stem if stem.isidentifier() else "value"

    def is_taken(self, name: str) -> bool:
        return name in self.taken or name in _UNUSABLE

    def numbered(self, stem: str) -> str:
        """The next of stem1, stem2, ..."""
        while True:
            self._counts[f"{stem}#"] = count = self._counts.get(f"{stem}#", 0) + 1
            if f"{stem}{count}" not in self.taken:
                return self.issue(f"{stem}{count}")
