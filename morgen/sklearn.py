"""A problem as a scikit-learn estimator."""

import functools
import math
import pickle
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from morgen.extras import require
from morgen.problem import Problem
from morgen.runtime.aliases import Array
from morgen.runtime.evaluation.model import by_rows
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.data import Data
from morgen.runtime.spec import ROWS, Spec
from morgen.sources import BY_NAME, model_arguments
from morgen.tables.selection import named, numbered
from morgen.tables.table import Table

require("sklearn", "morgen.sklearn")

from scipy.sparse import issparse  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.metrics import r2_score  # noqa: E402
from sklearn.utils import check_array, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_ENTRIES = tuple(f"{argument}__" for argument in BY_NAME)


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The options, and the way from X to a module's inputs."""

    def __init__(
        self,
        problem: Any,
        *,
        constants: Mapping[str, Any] | None = None,
        sizes: Mapping[str, int] | None = None,
        start: Mapping[str, Any] | None = None,
        bounds: Mapping[str, Any] | None = None,
        fixed: Mapping[str, Any] | None = None,
        method: str | None = None,
        restarts: int | None = None,
        random_state: Any = 0,
        target: str = "numpy",
    ) -> None:
        self.problem = problem
        self.constants = constants
        self.sizes = sizes
        self.start = start
        self.bounds = bounds
        self.fixed = fixed
        self.method = method
        self.restarts = restarts
        self.random_state = random_state
        self.target = target

    def set_params(self, **params: Any) -> Self:
        entries = {key: params.pop(key) for key in list(params) if key.startswith(_ENTRIES)}
        super().set_params(**params)
        for key, value in entries.items():
            argument, name = key.split("__", 1)
            setattr(self, argument, {**(getattr(self, argument) or {}), name: value})
        return self

    def _problem(self) -> Problem:
        options = {name: getattr(self, name) for name in BY_NAME}
        return _declared(pickle.dumps(model_arguments(self.problem, options)))

    def _module(self) -> Any:
        module = _loaded(self._problem(), self.target)
        if module.SPEC.implicit:
            raise ValueError(
                f"{type(self).__name__} predicts y from X, but an implicit equation such as "
                f"`0 ~ ...` has no data for its output {module.SPEC.implicit[0]!r}. "
                "Fit it with problem.load().fit."
            )
        return module

    def _validated(self, spec: Spec, X: Any, *y: Any, **options: Any) -> Any:
        dtype = None if spec.labels else np.float64
        return validate_data(self, _unwrapped("X", X, spec.labels), *y, dtype=dtype, **options)

    def _inputs(self, X: Array, spec: Spec) -> list[Array]:
        header = getattr(self, "feature_names_in_", None)
        return _arrays(X, _columns("X", X.shape[1], spec.inputs, spec, header), spec)

    def _solve(self, module: Any, X: Array, y: Array, header: Any, weights: Any) -> Self:
        """Fit the columns of y, which `header` may name."""
        spec = module.SPEC
        self._output_columns = _columns("y", y.shape[1], spec.outputs, spec, header)
        if sum(each.size for each in self._output_columns.values()) < y.shape[1]:
            raise ValueError(f"y has columns besides the outputs {', '.join(spec.outputs)}.")
        # In scikit-learn a weight of 2 is a row given twice. So it is in the errors of counts,
        # but against a penalty only if the weights have a mean of 1.
        is_penalised = bool(self._problem().declaration.penalty.roles)
        if weights is not None and (is_penalised or not module.STRUCTURE.likelihood.is_stated):
            weights = weights * (np.count_nonzero(weights) / weights.sum())
        options = {"method": self.method, "restarts": self.restarts}
        self.fit_ = module.fit(
            *self._inputs(X, spec),
            *_arrays(y, self._output_columns, spec),
            weights=weights,
            seed=_seed(self.random_state),
            **{name: value for name, value in options.items() if value is not None},
        )
        self.params_ = self.fit_.params
        return self

    def _predicted(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._validated(self.fit_.spec, X, reset=False)
        columns = self._like_y(self.fit_.predict(*self._inputs(X, self.fit_.spec)))
        # A model without inputs predicts one row.
        return columns if self.fit_.spec.inputs else columns.repeat(len(X), axis=0)

    def _like_y(self, outputs: Any) -> Array:
        """An array for each output, as the columns of the y that was fitted."""
        arrays = outputs if isinstance(outputs, tuple | list) else [outputs]
        order = np.argsort(np.concatenate([*self._output_columns.values()], axis=None))
        return np.hstack([array.reshape(len(array), -1) for array in arrays])[:, order]


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Fit a `Problem`, or the TOML file of one, to the columns of X.

    A frame's columns go to the inputs of their names. Otherwise the inputs take the columns in
    order: one each, and an input with an index all that remain. The outputs share y likewise,
    and predictions have the columns of the y that was fitted.

    constants, sizes, start, bounds, fixed: replace the problem's own, a name at a time. A grid
        search reaches one name as `constants__lam` or `sizes__b`.
    method, restarts, random_state: for the module's `fit`.

    After fitting, `fit_` is the module's `Fit`, and `params_` its parameters.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        module = self._module()
        self._output_names = [*y.columns] if hasattr(y, "columns") else None
        X, y = self._validated(
            module.SPEC, X, _unwrapped("y", y), y_numeric=True, multi_output=_has_many(module.SPEC)
        )
        self._flat, weights = y.ndim == 1, _checked_weights(sample_weight, len(y))
        return self._solve(module, X, y.reshape(len(y), -1), self._output_names, weights)

    def predict(self, X: Any) -> Array:
        """The right side of each equation. For `log(y) ~ ...` that is log(y)."""
        columns = self._predicted(X)
        return columns[:, 0] if self._flat else columns

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the left sides, with the columns of a frame y taken by their names in the fit."""
        predicted = self.predict(X)
        names, y = self._output_names, _unwrapped("y", y)
        if names and {*getattr(y, "columns", ())} == {*names} and [*y.columns] != names:
            y = y[names]
        if "left" in self.fit_.spec.kernels:
            y = self._left_sides(X, check_array(y, ensure_2d=False, input_name="y"))
        weights = _unwrapped("sample_weight", sample_weight)
        return float(r2_score(y, predicted, sample_weight=weights))

    def _left_sides(self, X: Any, y: Array) -> Array:
        fit, spec, y = self.fit_, self.fit_.spec, y.reshape(len(y), -1)
        if y.shape[1] != (width := sum(each.size for each in self._output_columns.values())):
            raise ValueError(f"y has {y.shape[1]} column(s), but the fit had {width}.")
        inputs = self._inputs(self._validated(spec, X, reset=False), spec)
        arrays = [*inputs, *_arrays(y, self._output_columns, spec)]
        data = Data(spec, arrays, fit.params, fit.data.constants, fit.levels)
        axes = [(ROWS, *along) for along in spec.outputs.values()]
        lefts = self._like_y(by_rows(data, spec.kernels["left"], {}, axes))
        for row, _ in np.argwhere(~np.isfinite(lefts))[:1]:
            raise ValueError(f"The left side of the model is not finite in row {row} of y.")
        return lefts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        spec = self.fit_.spec if hasattr(self, "fit_") else self._module().SPEC
        tags.target_tags.multi_output = _has_many(spec)
        return tags


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Fit a `Problem` that predicts probabilities to the class labels y.

    With `cost="binomial"` its one output is the probability of the second of two `classes_`.
    With `cost="multinomial"` the entries of its output are those of all `classes_`, in order.
    The options, the columns of X, `fit_` and `params_` are as for `Regressor`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        module, declaration = self._module(), self._problem().declaration
        spec, is_binary = module.SPEC, declaration.cost_name == "binomial"
        is_valid = not _has_many(spec) if is_binary else declaration.cost_name == "multinomial"
        if not is_valid or declaration.lefts:
            raise ValueError(
                "Classifier needs cost='binomial' and one output without an index, or "
                "cost='multinomial'. Each left side must be just the name of an output."
            )
        if np.ma.is_masked(y):
            raise ValueError("y has masked labels. Leave out their rows.")
        X, y = self._validated(spec, X, y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("Classifier needs at least two classes, but y has only one class.")
        if is_binary and len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(classes)} classes, "
                "which need cost='multinomial'."
            )
        one_hot, weights = np.eye(len(classes))[codes], _checked_weights(sample_weight, len(y))
        if is_binary:
            self._solve(module, X, one_hot[:, 1:], None, weights)
        else:
            self._solve(module, X, one_hot, classes.tolist(), weights)
            if not (self.fit_.converged or spec.labels):
                # Separable classes have no optimum, and rounding decides where a softmax stops.
                # On the distinct rows, neither their order nor their repetition can change that.
                X, one_hot, weights = _distinct(X, one_hot, weights)
                self._solve(module, X, one_hot, classes.tolist(), weights)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        found = self._predicted(X)
        return np.hstack([1 - found, found]) if found.shape[1] == 1 else found

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        probabilities = self.predict_proba(X)
        for row, _ in np.argwhere(np.isnan(probabilities))[:1]:
            raise ValueError(f"The model is not defined in row {row} of X.")
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._problem().declaration.cost_name != "binomial"
        return tags


# A search clones the problem for each fold, and the clones can share one module.
@functools.lru_cache(maxsize=64)
def _declared(arguments: bytes) -> Problem:
    return Problem(**pickle.loads(arguments))


@functools.lru_cache(maxsize=64)
def _loaded(problem: Problem, target: str) -> Any:
    return problem.load(target=target)


def _has_many(spec: Spec) -> bool:
    return len(spec.outputs) > 1 or any(spec.outputs.values())


def _unwrapped(name: str, given: Any, labels: Any = ()) -> Any:
    """scikit-learn would drop masks and units, and make numbers of times. The rest is its job."""
    if hasattr(given, "columns"):
        for column in () if labels else given.columns:
            numeric(f"{name}[{column!r}]", given[column])
        return given.astype(object) if labels and hasattr(given, "iloc") else given
    if labels and isinstance(given, list):  # whose numbers NumPy would turn into text
        return np.array([[*row] if np.ma.isMA(row) else row for row in given], dtype=object)
    is_plain = type(given) is np.ndarray and given.dtype.kind not in "mM"
    is_left = is_plain or given is None or np.isscalar(given) or issparse(given)
    return given if is_left else numeric(name, given)


def _columns(
    title: str, count: int, axes: Mapping[str, tuple[str, ...]], spec: Spec, header: Any
) -> dict[str, Array]:
    """Which of `count` columns belong to each name in `axes`, in the shape of one of its rows."""
    by_name = _by_name(title, [] if header is None else [*map(str, header)], axes)
    others = [name for name in axes if name not in by_name]
    free = sorted({*range(count)}.difference(*(at.flat for at in by_name.values())))
    known = spec.sizes | spec.exact_sizes
    indexed = [name for name in others if axes[name]]
    # One name with one index takes whatever is left. Several need their sizes declared.
    rest = len(free) - len(others) + 1
    takes_rest = len(indexed) == 1 and len(axes[indexed[0]]) == 1
    shapes = {
        name: tuple(rest if takes_rest else known.get(axis, 0) for axis in axes[name])
        for name in others
    }
    widths = [math.prod(shape) for shape in shapes.values()]
    if others and (sum(widths) != len(free) or min(widths) < 1):
        raise ValueError(
            f"{title} has {count} feature(s), which cannot be shared among "
            f"{', '.join(axes)}. A plain name takes one column, and a name with an index the rest. "
            "If several have indices, declare their `sizes`."
        )
    columns = dict(by_name)
    for (name, shape), end, width in zip(shapes.items(), np.cumsum(widths), widths, strict=True):
        columns[name] = np.reshape(free[end - width : end], shape)
    return {name: columns[name] for name in axes}


def _by_name(
    title: str, header: list[str], axes: Mapping[str, tuple[str, ...]]
) -> dict[str, Array]:
    """The columns that `morgen.fit` would take, also after a ColumnTransformer's `step__`."""
    bare = [each.rpartition("__")[2] for each in header]
    titles = [a if a in axes or b in header else b for a, b in zip(header, bare, strict=True)]
    found: dict[str, Array] = {}
    for name in sorted((x for x in axes if not axes[x]), key=lambda x: x not in titles):
        try:
            column = named(Table(titles, []), name)
        except ValueError:
            raise ValueError(
                f"{name!r} could be several columns of {title}. Give one of them exactly that name."
            ) from None
        if column is not None:
            found[name], titles[column] = np.array(column), ""
    # Columns such as x1 and x2 go by name only if that leaves none out.
    families = {x: [*numbered(Table(titles, []), x)] for x in axes if len(axes[x]) == 1}
    left = [at for at, each in enumerate(titles) if each]
    if all(families.values()) and sorted(at for each in families.values() for at in each) == left:
        found |= {name: np.array(each) for name, each in families.items()}
    return found


def _arrays(table: Array, columns: Mapping[str, Array], spec: Spec) -> list[Array]:
    def array(name: str, at: Array) -> Array:
        part = table.reshape(-1, *at.shape) if at.size == table.shape[1] else table[:, at]
        if name in spec.labels:
            return part
        return numeric(name, part.astype(float) if part.dtype.kind == "U" else part)

    return [array(*each) for each in columns.items()]


def _checked_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    given = _unwrapped("sample_weight", given)
    weights: Array = check_array(
        given, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight should have shape ({rows},), but has {weights.shape}.")
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must not be negative, and not all weights can be zero.")
    return weights


def _distinct(X: Array, y: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """The distinct rows that have any weight, in sorted order, and their total weights."""
    rows, places = np.unique(np.hstack([X, y]), axis=0, return_inverse=True)
    totals = np.bincount(places.ravel(), weights).astype(float)
    return rows[totals > 0, : X.shape[1]], rows[totals > 0, X.shape[1] :], totals[totals > 0]


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
