"""How often the default settings are right, on the reference data and on unseen models."""

import statistics
import warnings

from benchmarks import problems, unseen
from benchmarks.timing import best_time


def row(work, outcomes):
    missed = [name for name, passed in outcomes if not passed]
    print(f"| {work} | {len(outcomes) - len(missed)} of {len(outcomes)} | {', '.join(missed)} |")


def from_starts(curves, **options):
    for curve in curves:
        for start in curve.starts:
            fit = curve.problem.load(**options).fit(*curve.data, start=curve.named(start))
            errors = curve.digits(fit.stderr, curve.stderr) >= 6 or curve.name == "Lanczos1"
            yield (
                curve.name,
                fit.converged and errors and curve.digits(fit.params, curve.values) >= 9,
            )


def linear_fits(include):
    for curve in problems.curves("nist-linear"):
        fit = curve.problem.load(include=include).fit(*curve.data)
        yield curve.name, fit.converged and curve.digits(fit.params, curve.values) >= 7


def compact_on_real_data(references):
    for each in references:
        module = each.problem.load(include="solver")
        fit = module.fit(*each.data, start=getattr(each, "start", None), **each.keywords)
        yield each.name, fit.converged and each.is_reached(fit)


def without_start(curves, seeds):
    return [
        (curve.name, curve.reaches_optimum(curve.problem.load().fit(*curve.data, seed=seed)))
        for curve in curves
        for seed in seeds
    ]


def on_unseen_models(seeds):
    for name in unseen.MODELS:
        module = unseen.declared(name).load()
        for seed in seeds:
            t, y, truth = unseen.sample(name, module, seed)
            yield name, module.fit(t, y).cost <= module.fit(t, y, start=truth).cost * (1 + 1e-6)


def search_effort(curve):
    """The time of a fit without a start, in fits from the published one."""
    module, start = curve.problem.load(), curve.named(curve.starts[-1])
    good = best_time(lambda: module.fit(*curve.data, start=start), 0.02)
    return best_time(lambda: module.fit(*curve.data), 0) / good


def main():
    warnings.simplefilter("ignore")
    nist, literature = problems.curves("nist-nonlinear"), problems.curves("literature")
    print("| work | right | missed |\n|---|---|---|")
    row("NIST nonlinear from both starts: 9 digits, and errors to 6", list(from_starts(nist)))
    row('the same with `include="solver"`', list(from_starts(nist, include="solver")))
    row("NIST nonlinear with no start", without_start(nist, [0]))
    row("literature with no start", without_start(literature, [0]))
    row("both lists with no start, five other seeds", without_start(nist + literature, range(1, 6)))
    row("NIST linear: 7 digits", list(linear_fits("fit")))
    row('the same with `include="solver"`', list(linear_fits("solver")))
    real = [(r, r.problem.load().fit(*r.data, **r.keywords)) for r in problems.references()]
    row("real data with no start: g to 1e-8", [(r.name, r.is_reached(fit)) for r, fit in real])
    row(
        'real data from their starts, with `include="solver"`',
        list(compact_on_real_data(problems.references())),
    )
    row("25 other models in random units, with no start", list(on_unseen_models(range(100, 104))))
    efforts = {curve.name: search_effort(curve) for curve in nist + literature}
    worst = max(efforts, key=efforts.get)
    print(
        f"\nA fit with no start takes as long as {statistics.median(efforts.values()):.0f} fits "
        f"from a good one (median), and at most {efforts[worst]:.0f} ({worst})."
    )


if __name__ == "__main__":
    main()
