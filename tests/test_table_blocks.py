"""A known table among random preambles, footers and neighbours is read exactly, or refused."""

import random

import pytest

from morgen.tables import values
from morgen.tables.files import read_file
from morgen.tables.header import Sought
from morgen.tables.selection import seeker, select

TRIALS = 400
PROSE = [
    "", "", "Spectrum", ">>>>>Begin<<<<<", "End of data", "Exported 2024-01-05 10:31:07",
    "Gain: 25", "Model: y = a + b*x", "b1 = 500 250 2.38E+02", "# Please add a note", "% v 1.2",
    '"Version 1"', 'A 12" rule', "Operator|Ada", "Lamp|on|3", "-----------", "(c) 2024 Acme",
    "y", "Plot of y against x", "[Data]",
]  # fmt: skip
DAMAGE = ["ERROR", "{0}", "{0}|{1}|7|8|9|1", "lamp changed", "sensor|fault", "?|?|?", "{0}|oops"]


class File:
    """Random lines, with | for the separator."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.separator, self.named = rng.choice(",;\t "), rng.random() < 0.7
        self.names = ["x", "y", *rng.sample(["T", "V", "Pt"], rng.randrange(3))]
        rng.shuffle(self.names)
        self.rows = self.numbers(rng.randrange(8, 40), len(self.names))
        if rng.random() < 0.5:
            self.rows.sort(key=lambda row: float(row[0]))
        self.lines = ["|".join(row) for row in self.rows]

    def numbers(self, count, width):
        form = self.rng.choice(["{:.2f}", "{:.0f}", "{:.4E}"])
        return [
            [form.format(self.rng.uniform(-99, 99)) for _ in range(width)] for _ in range(count)
        ]

    def surroundings(self):
        rng, lines = self.rng, []
        for _ in range(rng.randrange(4)):
            if rng.random() < 0.6:
                lines += rng.choices(PROSE, k=rng.randrange(1, 5))
                continue
            width, most = rng.randrange(2, 7), 60 if self.named else len(self.rows) // 3
            lines += [rng.choice(["", "TABLE"]), "|".join(rng.sample("pqrstuvw", width))]
            lines += map("|".join, self.numbers(rng.randint(1, most), width))
            lines += ["End"]
        return lines

    def read(self, folder):
        rng, head = self.rng, []
        if self.named:
            head = [rng.choice(["", "", "# ", "Data:|"]) + "|".join(self.names)]
            head += ["|".join(["mV", "1", "1/s", "K"][: len(self.names)])] * (rng.random() < 0.3)
        lines = [*self.surroundings(), "", *head, *self.lines, *self.surroundings()]
        self.text = "\n".join(lines).replace("|", self.separator)
        (folder / "data.txt").write_text(self.text)
        chosen = ["x", "y"] if self.named else [self.names.index(name) for name in "xy"]
        table = read_file(folder / "data.txt", Sought(seeker(chosen[1:]), seeker("xyab")))
        return [values.numbers(table, select(table, each)[0], False).tolist() for each in chosen]

    def expected(self):
        return [[float(row[self.names.index(name)]) for row in self.rows] for name in "xy"]


def outcome(file, folder):
    try:
        found = file.read(folder)
    except ValueError as error:
        assert "line" in str(error), file.text
        return False
    assert found == file.expected(), file.text
    return True


def test_a_wrapped_table_is_exact_or_refused(tmp_path):
    read = [outcome(File(seed), tmp_path) for seed in range(TRIALS)]
    assert sum(read) > 0.9 * TRIALS  # or refusing everything would pass


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_line_never_splits_a_table(damage, tmp_path):
    for seed in range(TRIALS // 10):
        file = File(seed)
        at = file.rng.randrange(1, len(file.lines) - 1)
        file.lines[at] = damage.format(*file.rows[at])
        assert not outcome(file, tmp_path) or damage.startswith("{0}|oops"), file.text


def test_labels_and_gaps_lose_no_row(tmp_path):
    """Labels that look like numbers, units or names must not end the table or shift its start."""
    choices = {
        "x": ["1.5", "-2", "NA"],
        "y": ["0.25", "4"],
        "g": ["K", "y", "5mg", "10", "control"],
    }
    for seed in range(TRIALS):
        rng = random.Random(seed)
        names = rng.sample(list(choices), 3)
        rows = [[rng.choice(choices[name]) for name in names] for _ in range(rng.randint(6, 12))]
        lines = [",".join(row) + "\n" * rng.choice([1, 1, 1, 2]) for row in [names, *rows]]
        (tmp_path / "data.csv").write_text("".join(lines))
        table = read_file(tmp_path / "data.csv", Sought(seeker("y"), seeker("xy")))
        assert (table.names, len(table.lines)) == (names, len(rows)), lines
