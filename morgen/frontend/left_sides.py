"""Find the output of an equation whose left side is an expression, as in `log(y) ~` or `0 ~`."""

from collections.abc import Collection, Iterator

from morgen.frontend.syntax import REDUCTIONS, Equation, Expr, spell

IMPLICIT = "residual"  # the output of an equation whose left side holds none


def with_outputs(equations: list[Equation], data: Collection[str] | None) -> Iterator[Equation]:
    """`data` are the inputs and constants. If they are not known, a right side's names are."""
    others = {each.target.name for each in equations if not each.is_output}
    in_bodies = {part.name for each in equations for part in each.body.walk()}
    others |= in_bodies if data is None else {*data}
    implicit = 0
    for equation in equations:
        left = equation.target
        if left.kind == "name":
            yield equation
            continue
        found = [*dict.fromkeys(use for use in _values(left) if use.name not in others)]
        if found[1:] and data is not None:
            raise found[1].error(
                f"A left side holds data and at most one output, but {spell(found[0])} and "
                f"{spell(found[1])} are not in `inputs`. List the data there, and move "
                "parameters to the right side."
            )
        implicit += not found
        name = IMPLICIT + f"_{implicit}" * (implicit > 1)
        target = found[0] if found else Expr("name", name=name, place=left.place)
        yield equation._replace(target=target, left=left)


def _values(expr: Expr) -> Iterator[Expr]:
    """The names in `expr`, without those that serve as indices."""
    if expr.kind == "name":
        yield expr
        return
    for arg in expr.args[expr.calls("choose") : 1 if expr.calls(*REDUCTIONS) else None]:
        yield from _values(arg)


def in_left_units(expr: Expr, equations: list[Equation]) -> Expr:
    """A custom cost, with each output's name in the place of its left side."""
    for target, left in ((each.target, each.left) for each in equations if each.left):
        predicted, blank = Expr("call", (target,), "hat"), Expr("number")
        rest = expr.replaced(predicted, blank).replaced(left, blank)
        if bare := next((use for use in _values(rest) if use.name == target.name), None):
            raise bare.error(
                f"hat({spell(target)}) predicts {spell(left)}, so write {spell(left)} here too."
            )
        expr = expr.replaced(left, target) if target in left.walk() else expr
    return expr
