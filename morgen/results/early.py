"""Records from before the `declaration` field, which say nothing of the cost or the noise."""

import numpy as np

from morgen.frontend.statements import read_statements
from morgen.runtime.aliases import Values
from morgen.runtime.inputs.vectors import flatten
from morgen.runtime.spec import Key, Spec
from morgen.runtime.statistics.residuals import residual_blocks
from morgen.tables.result import TableFit
from morgen.tables.rowless import RowlessFit, floats

SAME = 1e-6  # the share by which a cost or an error may differ when it is worked out again


def completed(record: Values) -> Values:
    """With the fields that follow from its others."""
    if record["declaration"]:
        return record
    bodies = (each.body for each in read_statements(record["model"]).equations)
    used = {part.name for body in bodies for part in body.walk()}
    # A parameter that only the cost had gets a place in it, so that the others keep theirs.
    others = [name for name in record["params"] if name not in used]
    errors = np.concatenate([floats(each) for each in record["stderr"].values()], axis=None)
    fixed = {k: v for k, v in record["params"].items() if not floats(record["stderr"][k]).any()}
    declaration = {
        "constants": {name: each for name, each in record["constants"].items() if name in used},
        "fixed": fixed if errors.any() else {},
        "start": {name: record["params"][name] for name in others},
        "penalty": " + ".join(f"0*{name}" for name in others) or None,
    }
    states = {
        "fixed": np.flatnonzero((errors == 0) & errors.any()).tolist(),
        "unmeasured": np.flatnonzero(np.isnan(errors)).tolist(),
    }
    return record | {"declaration": declaration, "states": states, "classes": {}, "reading": {}}


def with_lengths(record: Values, spec: Spec) -> Values:
    """And with degrees of freedom. Those of several channels are shared out evenly."""
    if "lengths" in record:
        return record
    axes = spec.inputs | spec.outputs
    lengths = {axes[x][0]: len(each) for x, each in record["columns"].items() if axes.get(x)}
    for name, along in spec.parameters.items():
        lengths |= zip(along, np.shape(record["params"][name]), strict=True)
    channels = sum(np.prod([lengths.get(axis, 1) for axis in at]) for at in spec.outputs.values())
    is_known = all(f"sigma.{y}" in record["columns"] for y in spec.outputs)
    dof = np.inf if is_known else floats(record["dof"], ()) / channels
    values = record["params"] | record["derived"]
    size = sum(np.size(each) for each in record["params"].values())
    parts = [] if record["covariance"] is None else [{"positions": np.arange(size), "dof": dof}]
    freedom = {name: np.full(np.shape(each), dof) for name, each in values.items()}
    return record | {"lengths": lengths, "stderr_dof": freedom, "error_parts": parts}


def require_same_statistics(fit: TableFit, kept: RowlessFit) -> None:
    """Least squares on the table must give the recorded cost, and the errors of one output."""
    data, total = fit._estimate.regression.data, 0.0
    for residuals, values, _ in residual_blocks(data, fit.params):
        for y, each in zip(fit.spec.outputs, residuals, strict=True):
            weights, sigma = (values.get(key, 1) for key in (Key("weights", y), Key("sigma", y)))
            total += np.nansum(weights * (each / sigma) ** 2)
    is_same = np.isclose(cost := total / data.count, kept.cost, SAME, 0)
    if [*fit.spec.outputs.values()] == [()]:  # those of several now allow for their correlation
        is_same &= np.allclose(flatten(fit.stderr), flatten(kept.stderr), 100 * SAME, 0, True)
    if not is_same:
        raise ValueError(
            f"Least squares on this table does not give the recorded cost and errors (its cost is "
            f"{cost:.8g}, for {kept.cost:.8g}). Either this is not the table that was fitted, or "
            "the fit had what its file did not record: rows, sigma or weights, which you can "
            "pass; or another cost, a penalty or bounds, for which you must fit again."
        )
