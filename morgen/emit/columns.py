"""The kernel that linearises one part of a problem: its predictions and Jacobian columns."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from morgen.emit.literals import Call
from morgen.frontend.operations import is_condition
from morgen.graph import algebra
from morgen.graph.algebra import ONE, ZERO
from morgen.graph.nodes import POINT, Index, Node, symbols, walk
from morgen.graph.rewrite import replacing
from morgen.passes.groups import localised
from morgen.passes.jacobian import Product, channel_slots, entries, jacobian, separate
from morgen.passes.schedule import Result, schedule
from morgen.passes.structure import Part, Structure
from morgen.printers.kernel import Kernel


class Linearisation(NamedTuple):
    columns: Kernel
    prepare: Kernel | None
    outputs: dict[str, list[Call]]  # the runtime's `Column` of each result, by output
    prepared: list[str]  # the names of the results of the kernel that runs once per fit


def linearisation(structure: Structure, part: Part, suffix: str, coupled: bool) -> Linearisation:
    """With `coupled`, no parameter counts as belonging to one entry of an output."""
    results: list[Result] = []
    names: dict[Node, str] = {}
    outputs: dict[str, list[Call]] = {}
    for y in part.outputs:
        array = entries(structure.predictors[y.name], y.indices)
        names |= array.names(structure.objective.names)
        elsewhere = (structure.predictors[other.name] for other in part.outputs if other is not y)
        shared = part.parameters if coupled else symbols(elsewhere, "parameter")
        own = {
            p: at for p in part.parameters if p not in shared and (at := channel_slots(array, p))
        }
        derivatives = jacobian(array, part.parameters, own)
        results.append(Result(f"hat_{y.name}", array.value, (POINT, *array.channels)))
        outputs[y.name] = []
        products = _products(derivatives, own, array.channels)
        for parameter in sorted(derivatives, key=lambda each: each not in own):
            slots = own.get(parameter, ())
            free = [index for at, index in enumerate(parameter.indices) if at not in slots]
            for column, mix, summed in products[parameter]:
                layout = (*array.channels, *free, *summed)
                name = f"{y.name}_d_{parameter.name}"
                results.append(Result(f"d_{name}", column, (POINT, *layout)))
                results += [] if mix is ONE else [Result(f"factor_{name}", mix, layout)]
                details = {
                    "own": slots,
                    "summed": tuple(index.axis for index in summed),
                    "factored": mix is not ONE,
                    "by_channel": any(index in array.channels for index in column.axes),
                }
                keywords = {key: value for key, value in details.items() if value}
                outputs[y.name].append(Call("Column", (parameter.name,), keywords))
    return _with_preparation(structure, results, names, suffix, outputs)


def by_group(structure: Structure, part: Part, suffix: str, labels: Node) -> Linearisation | None:
    """With the groups of `labels` as blocks, if any parameter belongs to them alone."""
    arrays = [entries(structure.predictors[y.name], y.indices) for y in part.outputs]
    values, own = localised([array.value for array in arrays], labels)
    if not own:
        return None
    parameters = sorted(part.parameters, key=lambda each: each not in own)
    variables = [own[each].stand_in if each in own else each for each in parameters]
    results: list[Result] = []
    names: dict[Node, str] = {}
    outputs: dict[str, list[Call]] = {}
    for y, array, value in zip(part.outputs, arrays, values, strict=True):
        names |= array.names(structure.objective.names)
        derivatives = jacobian(array._replace(value=value), variables)
        results.append(Result(f"hat_{y.name}", value, (POINT, *array.channels)))
        outputs[y.name] = []
        for parameter, variable in zip(parameters, variables, strict=True):
            column = derivatives.get(variable, ZERO)
            layout = (POINT, *array.channels, *(i for i in variable.indices if i != POINT))
            results.append(Result(f"d_{y.name}_d_{parameter.name}", column, layout))
            details = {
                "own": (own[parameter].slot,) if parameter in own else (),
                "by_channel": any(index in array.channels for index in column.axes),
            }
            keywords = {key: detail for key, detail in details.items() if detail}
            outputs[y.name].append(Call("Column", (parameter.name,), keywords))
    gathered = {each.stand_in: each.gathered for each in own.values()}
    new = replacing([result.node for result in results], gathered)
    results = [result._replace(node=new[result.node]) for result in results]
    return _with_preparation(structure, results, names, suffix, outputs)


def small_kernel(columns: Kernel, suffix: str) -> Kernel | None:
    """`columns` of one output for one small fit, if all its channels share them."""
    hat, *derivatives = columns.schedule.results
    channels, results = hat.layout[1:], [hat]
    for name, node, layout in derivatives:
        rest = tuple(index for index in layout if index not in channels)
        if POINT in layout and any(index in channels for index in node.axes):
            return None
        results.append(Result(name, node, rest if POINT in layout else rest + channels))
    steps = replace(columns.schedule, results=tuple(results))
    summary = f"`_{columns.name}` for one small fit."
    return Kernel(f"small{suffix}", summary, steps, small=True)


def _products(
    derivatives: dict[Node, Node], own: Collection[Node], channels: tuple[Index, ...]
) -> dict[Node, list[Product]]:
    """Columns that all channels share, if that can be had for every parameter."""
    plain = {parameter: [Product(value, ONE)] for parameter, value in derivatives.items()}
    shared = {}
    for parameter, value in derivatives.items():
        products = separate(value, channels)
        if products is None:
            return plain
        has_mix = products[1:] or products[0].mix is not ONE
        # A summed index multiplies the columns, which only pays for a scalar.
        too_wide = any(len(each.summed) > (not parameter.indices) for each in products)
        if too_wide or (has_mix and parameter in own):
            return plain
        shared[parameter] = products
    return shared


def _with_preparation(
    structure: Structure,
    results: list[Result],
    names: dict[Node, str],
    suffix: str,
    outputs: dict[str, list[Call]],
) -> Linearisation:
    """Move what does not depend on the parameters into a kernel of its own."""

    def is_fixed(node: Node) -> bool:
        is_work = node.op in ("add", "stack", "sum", "apply") and not is_condition(node)
        return is_work and "parameter" not in node.roles and POINT in node.axes

    roots = [result.node for result in results]
    fixed = [node for node in walk(roots, stop=is_fixed) if is_fixed(node)]
    stand_ins = {
        node: algebra.symbol(f"{names.get(node, 'fixed')}.{at + 1}", "prepared", node.axes)
        for at, node in enumerate(fixed)
    }
    new = replacing(roots, stand_ins)
    results = [result._replace(node=new[result.node]) for result in results]
    names_now = {new[node]: name for node, name in names.items() if node in new}
    summary = "For the solvers: each prediction, then its derivative by each parameter."
    columns = Kernel(f"columns{suffix}", summary, schedule(results, names_now), batched=True)
    once = [Result(stand_ins[node].name, node, node.axes) for node in fixed]
    once += [
        Result(f"left.{y.name}", left, y.indices)
        for y, left in structure.objective.lefts.items()
        if y.name in outputs and left is not ZERO
    ]
    summary = "For the solvers: what does not depend on the parameters."
    prepare = Kernel(f"prepare{suffix}", summary, schedule(once, names), True) if once else None
    return Linearisation(columns, prepare, outputs, [each.name for each in once])
