"""Suggest a name for a step that the declaration does not name, from what it computes."""

from collections.abc import Mapping

from morgen.graph import algebra
from morgen.graph.nodes import Node
from morgen.passes.schedule import is_view

_LONGEST = 20
_POWERS: dict[float, str] = {2: "{}_squared", 3: "{}_cubed", 0.5: "sqrt_{}", -1: "inverse_{}"}
_BETWEEN = {
    "less": "below", "less_equal": "up_to", "greater": "above", "greater_equal": "from",
    "equal": "is", "not_equal": "is_not", "power": "to_the", "and": "and", "or": "or",
}  # fmt: skip
_KINDS = {
    "add": "total", "multiply": "product", "chain": "product", "contract": "dot", "sum": "summed",
    "where": "branch", "exp": "exponential", "abs": "magnitude", "max": "larger", "min": "smaller",
}  # fmt: skip


def describe(node: Node, names: Mapping[Node, str]) -> str:
    """Such as `t_minus_mu`, or just `product` if that is too long.

    `names` are those of the arguments and of the earlier steps.
    """
    if node.roles == {"count"}:
        return "scale"
    spelled = _spelled(node, names)
    if 0 < len(spelled) <= _LONGEST:
        return spelled
    kind = node.name or node.op
    kind = "condition" if kind in _BETWEEN and kind != "power" else _KINDS.get(kind, kind)
    return kind if node.op != "apply" or kind != node.name else f"{kind}_value"


def _spelled(node: Node, names: Mapping[Node, str]) -> str:
    if node in names or not node.args:
        return names.get(node) or (node.indices[0].name if node.op == "position" else "")
    args = [_spelled(arg, names) for arg in node.args]
    base, exponent = algebra.split_power(node)
    if node.op == "add":
        terms = ("one" if a.equals(1) else text for a, text in zip(node.args, args, strict=True))
        return "_plus_".join(term or "offset" for term in terms).replace("_plus_minus_", "_minus_")
    if node.op == "multiply":
        signs = sum(a.value < 0 for a in node.args if a.op == "number")
        signs += sum(text.startswith("minus_") for text in args)
        factors = [text.removeprefix("minus_") for text in args if text]
        factors.sort(key=lambda text: text.startswith("inverse_"))
        return "minus_" * (signs % 2) + "_".join(factors).replace("_inverse_", "_over_")
    if base is not node:
        return _POWERS.get(exponent, "power_{}").format(args[0]) if args[0] else ""
    if node.name in _BETWEEN:
        return f"{args[0]}_{_BETWEEN[node.name]}_{args[1]}".strip("_")
    if node.op == "contract":
        return "_dot_".join(args)
    front = "" if is_view(node) or node.name == "chain" else node.name or node.op
    return "_".join(filter(None, [front, *args]))
