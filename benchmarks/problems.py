"""The reference problems in ../shared/data, as declarations and arrays."""

import json
from functools import cache
from pathlib import Path

import numpy as np

import morgen

DATA = Path(__file__).parent.parent.parent / "shared" / "data"


class Curve:
    """One entry of the NIST or literature lists."""

    def __init__(self, entry):
        self.__dict__.update(entry)
        self.names = [f"b{at + 1}" for at in range(len(self.values))]
        self.data = [*np.array(self.x, float).reshape(len(self.y), -1).T, np.array(self.y, float)]
        self.problem = morgen.Problem(f"y ~ {self.formula}", inputs=self.predictors)

    def named(self, values):
        return dict(zip(self.names, map(float, values), strict=True))

    def digits(self, found, certified):
        """The fewest correct significant digits among the parameters."""
        found = np.array([found[name] for name in self.names])
        error = np.max(np.abs(found - certified) / np.where(certified, np.abs(certified), 1))
        return float(-np.log10(max(error, 1e-16))) if np.isfinite(error) else 0.0

    def reaches_optimum(self, fit):
        rss, size = (
            fit.cost * len(self.y),
            max(self.data[-1] @ self.data[-1], 1.0 * (not any(self.y))),
        )
        return bool(rss <= self.rss * (1 + 1e-6) + 1e-20 * size)


@cache
def _entries(name):
    return json.loads((DATA / f"{name}.json").read_text())


def curve(name, number):
    return Curve(_entries(name)[number])


def curves(name):
    return list(map(Curve, _entries(name)))


class Reference:
    """One entry of references.json."""

    def __init__(self, entry):
        self.__dict__.update(entry)
        declared = ("cost", "penalty", "constants", "sizes")
        options = {key: value for key, value in self.options.items() if key in declared}
        self.problem = morgen.Problem(self.model, inputs=self.inputs, **options)
        if "layout" in self.options:
            table = dict(enumerate(np.loadtxt(DATA / self.file, delimiter=",")))
        else:
            text = np.loadtxt(DATA / self.file, str, delimiter=",")
            table = {name: _numbers_or_labels(cells) for name, *cells in text.T.tolist()}
        if "row_filter" in self.options:
            low, _, name, _, high = self.options["row_filter"].split()
            kept = (float(low) <= table[name]) & (table[name] <= float(high))
            table = {name: column[kept] for name, column in table.items()}

        def array(columns):
            if isinstance(columns, list):
                return np.column_stack([table[column] for column in columns])
            return table[columns]

        declaration = self.problem.declaration
        self.data = [array(self.columns[name]) for name in declaration.inputs | declaration.outputs]
        sigma = self.options.get("sigma_columns")
        self.keywords = {"sigma": array(sigma)} if sigma else {}

    def is_reached(self, fit):
        return bool(fit.cost <= max(self.cost * (1 + 1e-8), 1e-20))


def _numbers_or_labels(cells):
    try:
        return np.array(cells, float)
    except ValueError:
        return np.array(cells)


def reference(number):
    return Reference(_entries("references")[number])


def references():
    return list(map(Reference, _entries("references")))
