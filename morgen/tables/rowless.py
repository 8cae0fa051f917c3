"""A fit without its rows, whose statistics come from a record. `results/writing.py` makes those."""

import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.fitting.regression import Regression
from morgen.runtime.fitting.result import Fit
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.shapes import shape_of, shapes_of
from morgen.runtime.linalg.covariance import DRIFT
from morgen.runtime.spec import Key
from morgen.runtime.statistics.estimate import Estimate, effective_dof
from morgen.runtime.statistics.student import half_width
from morgen.tables.dataset import Dataset
from morgen.tables.display import aligned
from morgen.tables.result import TableFit

CRITERIA = ("log_likelihood", "aic", "aicc", "bic")
CANCELLED = 1e-13  # of its terms, below which a variance has lost all but three digits
_REMEDY = "Load it with its table: morgen.load(path, table)."


def floats(value: Any, shape: Any = None, absent: float = np.nan) -> Array:
    """JSON's null becomes `absent`."""
    array = np.array(value, float)
    return np.where(np.isnan(array), absent, array).reshape(array.shape if shape is None else shape)


def packed(values: Mapping[str, Any], shapes: Mapping[str, Any], absent: float = np.nan) -> Array:
    arrays = [floats(values[name], shape, absent) for name, shape in shapes.items()]
    return np.concatenate([[], *arrays], axis=None)


class ErrorPart(NamedTuple):
    """Parameters whose errors are independent of all the others."""

    positions: Array
    covariance: Array
    root: Array | None  # of that, if it is ill-conditioned
    dof: Array  # the most that an error can have
    shares: Array  # of the covariance, from the noise of each channel
    shares_dof: Array
    drifts: Array  # the directions that no row feels
    scale: Array  # of each parameter, in those


class RecordedEstimate(Estimate):
    """What `bands` and `inverse` ask of an estimate."""

    def __init__(self, regression: Regression, record: Values) -> None:
        theta = packed(record["params"], regression.shapes)[None]
        super().__init__(regression, theta, np.array([np.inf]))
        self.record, size = record, theta.size

        def mask(state: str) -> Array:
            return np.isin(np.arange(size), record["states"].get(state, []))[None]

        self.fixed, self.on_bound, self.astray = map(mask, ("fixed", "on_bound", "runs_off"))
        self.undetermined, self.blind = mask("undetermined"), mask("unmeasured") | self.astray
        whole = record.get("covariance")
        self.matrix = None if whole is None else floats(whole, (size, size))
        self.error_parts = [self._part(each) for each in record.get("error_parts", ())]
        self.spans = {x: floats(each, -1) for x, each in record.get("quantiles", {}).items()}
        # `noise_of` finds the variance of a new entry in parts of this form.
        likelihood = copy.copy(self.structure.likelihood)
        likelihood.scatters = True
        self.structure = self.structure._replace(likelihood=likelihood)
        self.noises = [
            SimpleNamespace(
                layout=SimpleNamespace(outputs=[SimpleNamespace(name=y, channels=slice(None))]),
                noise=SimpleNamespace(scatter=floats(each["variance"], (1, -1))),
                freedom=floats(each["dof"], (1, -1), np.inf),
            )
            for y, each in record.get("noise", {}).items()
        ]

    def _part(self, kept: Values) -> ErrorPart:
        size = len(positions := np.array(kept["positions"], int))
        own = np.nan_to_num(np.asarray(self.matrix)[np.ix_(positions, positions)])
        shares_dof = floats(kept.get("shares_dof", []), -1, np.inf)
        return ErrorPart(
            positions,
            floats(kept["covariance"], (size, size)) if "covariance" in kept else own,
            floats(kept["root"], (-1, size)) if "root" in kept else None,
            floats(kept["dof"], (), np.inf),
            floats(kept.get("shares", []), (len(shares_dof), size, size)),
            shares_dof,
            floats(kept.get("drifts", []), (len(kept.get("drifts", [])), size)),
            floats(kept.get("scale", [0] * size), size),
        )

    def refuse(self, name: str) -> NoReturn:
        if not np.isfinite(self.theta).all():
            raise ValueError(f"This fit has no result. {self.record['message']}")
        raise ValueError(f"The file of this fit did not record {name}. {_REMEDY}")

    def seal(self) -> None:
        """Whatever reads the rows calls this first. The range of sigma stands in for its own."""

    @property
    def parts(self) -> Any:
        return self.noises or self.refuse("the noise, which prediction bands and `inverse` need")

    def seen(self, name: str) -> Any:
        if name not in self.spans:
            self.refuse(f"the range of {name}, which `inverse` needs")
        return self.spans[name]

    def _variance(self, part: ErrorPart, slopes: Array) -> Any:
        if part.root is not None:
            return ((slopes @ part.root.T) ** 2).sum(axis=1)
        found = ((slopes @ part.covariance) * slopes).sum(axis=1)
        if (found < CANCELLED * slopes**2 @ part.covariance.diagonal()).any():
            self.refuse("enough digits for the bands of parameters so strongly correlated")
        return np.maximum(found, 0)

    def spread(self, slopes: Array, given: Any = False) -> tuple[Array, Array]:
        if not self.error_parts:
            self.refuse("the covariance, which bands need")
        slopes = np.where(self.fixed, 0.0, slopes[0])
        unknown = ((slopes != 0) & (self.blind | self.on_bound) & ~np.asarray(given)).any(axis=1)
        variance, doubt = np.zeros((2, len(slopes)))
        for part in self.error_parts:
            own = slopes[:, part.positions]
            found = self._variance(part, own)
            shares = np.array([((own @ each) * own).sum(axis=1) for each in part.shares])
            shares = shares.reshape(-1, len(own)).clip(0)
            doubts = np.hypot.reduce(shares / np.sqrt(part.shares_dof[:, None]), axis=0)
            relative = np.fmax(doubts / shares.sum(axis=0), part.dof**-0.5)
            variance, doubt = variance + found, np.hypot(doubt, found * relative)
            drift = ((own @ part.drifts.T) ** 2).sum(axis=1)
            unknown |= drift > DRIFT * ((own * part.scale) ** 2).sum(axis=1)
        return np.where(unknown, np.nan, variance)[None], effective_dof(variance, doubt)[None]


class RowlessFit(TableFit):
    """It predicts, and has the statistics that were recorded. `data.rows` is 0."""

    _estimate: RecordedEstimate

    def __init__(self, dataset: Dataset, record: Values) -> None:
        data = _empty_data(dataset, record)
        regression = Regression(dataset.module.STRUCTURE, data)
        estimate = RecordedEstimate(regression, record)
        history = floats([*record["history"][:-1], record["cost"]], -1)
        outcome = bool(record["converged"]), str(record["message"]), str(record["method"])
        fit = Fit(estimate, regression.params(estimate.theta[0].copy()), history, *outcome)
        super().__init__(fit, dataset)
        self.record, self.notes = record, [*map(str, record["notes"])]
        self.reason, self.restarts = record.get("reason", ""), tuple(record.get("restarts", (0, 0)))
        regression.twins = [*record.get("twins", ())]
        self.constants = {name: _constant(each) for name, each in record["constants"].items()}
        shapes, derived = regression.shapes, estimate.derived_shapes
        errors = packed(record["stderr"], shapes), packed(record["derived_stderr"], derived)
        self._errors = [errors[0], floats(record["dof"], ())[()], errors[1]]
        freedom = record["stderr_dof"]
        self._freedom = {k: floats(freedom[k], s, np.inf) for k, s in (shapes | derived).items()}
        self._summary = "\n".join(record.get("summary", ()))

    def recorded(self, name: str) -> Any:
        return self.record[name] if name in self.record else self._estimate.refuse(name)

    def _needs_rows(self, name: str) -> NoReturn:
        if not np.isfinite(self._estimate.theta).all():
            self._estimate.refuse(name)
        raise ValueError(f"This fit was loaded without its rows, which {name} need. {_REMEDY}")

    def _number(self, name: str) -> Any:
        # JSON has one null for both NaN and infinity, which is the AICc of too few rows.
        is_infinite = name == "aicc" and self.record.get("aic") is not None
        return floats(self.recorded(name), (), np.inf if is_infinite else np.nan)[()]

    log_likelihood = property(lambda self: self._number("log_likelihood"))
    aic = property(lambda self: self._number("aic"))
    aicc = property(lambda self: self._number("aicc"))
    bic = property(lambda self: self._number("bic"))

    @property
    def reduced_chi_squared(self) -> Any:
        return self._number("reduced_chi_squared")

    @property
    def r_squared(self) -> Values:
        return {y: floats(each)[()] for y, each in self.recorded("r_squared").items()}

    @property
    def covariance(self) -> Any:
        matrix = self._estimate.matrix
        return self._estimate.refuse("the covariance as a matrix") if matrix is None else matrix

    @property
    def residuals(self) -> Any:
        self._needs_rows("residuals")

    @property
    def standardized_residuals(self) -> Any:
        self._needs_rows("standardized_residuals")

    def _prediction(self, params: Values, inputs: Any) -> Any:
        if not np.isfinite(self._estimate.theta).all():
            self._estimate.refuse("params")
        return super()._prediction(params, inputs)

    def confint(self, level: float = 0.95, method: str = "wald") -> dict[str, tuple[Any, Any]]:
        if method == "profile":
            self._needs_rows("profile intervals")
        if method != "wald":
            return super().confint(level, method)
        values, errors = self.params | self.derived, self.stderr | self.derived_stderr
        with np.errstate(all="ignore"):
            widths = {k: half_width(level, self._freedom[k]) * errors[k] for k in values}
        return {k: (values[k] - widths[k], values[k] + widths[k]) for k in values}

    def table(self, level: float = 0.95) -> dict[str, Any]:
        table = super().table(level)
        if not np.isfinite(self._estimate.theta).all():
            table["note"] = ["no result"] * len(table["note"])
        return table

    def summary(self) -> str:
        if self._summary:
            return self._summary
        cost = f"cost g = {self.cost:.10g}, with {self.dof:.7g} degrees of freedom"
        paragraphs = "\n".join(self.notes), self.message, aligned(self.table(), 8), cost
        return "\n\n".join(filter(None, paragraphs))


def _constant(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {y: floats(each)[()] for y, each in value.items()}
    return floats(value)[()]


def _empty_data(dataset: Dataset, record: Values) -> Data:
    spec = dataset.module.SPEC
    spec = spec._replace(sizes=spec.sizes | record["lengths"])
    inputs = [np.empty((0, *shape_of(axes, spec.sizes))) for axes in spec.inputs.values()]
    data = Data(spec, inputs, {}, None, record["levels"])
    data.rows = data.count = 0
    for y, noise in record.get("noise", {}).items():
        if "sigma" in noise:
            data.known_sigma = [*data.known_sigma, y]
            shape = (2, *shape_of(spec.outputs[y], data.sizes))
            data.arrays[Key("sigma", y)] = floats(noise["sigma"], shape)
    return data


def failed_fit(dataset: Dataset, like: Data, message: str) -> RowlessFit:
    """It has NaN for all values, in the shapes that go with the data `like`."""
    spec, derived = dataset.module.SPEC, dataset.module.STRUCTURE.derived
    features = {name: spec.features[name] for name in (derived.columns if derived else ())}
    params, derived = (
        {name: np.full(shape, np.nan) for name, shape in shapes_of(axes, like.sizes).items()}
        for axes in (spec.parameters, features)
    )
    record = {
        "params": params, "stderr": params, "derived": derived, "derived_stderr": derived,
        "stderr_dof": params | derived, "levels": like.levels, "constants": like.constants,
        "lengths": like.sizes, "converged": False, "message": message, "method": "none",
        "history": [], "notes": dataset.notes(), "states": {},
        **dict.fromkeys(("cost", "dof", "reduced_chi_squared", *CRITERIA)),
    }  # fmt: skip
    return RowlessFit(dataset, record)
