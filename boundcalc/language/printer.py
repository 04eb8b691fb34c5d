"""From a tree to text, which the parser reads back as the same value."""

from decimal import Decimal
from fractions import Fraction

from boundcalc.language.tree import Expression, Node

_BINDING = {"or": 1, "and": 2, "not": 3, "<": 4, "<=": 4, "=": 4, "+": 5, "neg": 5, "*": 6, "inv": 6, "^": 7}
_PREFIXES = {"neg": "-", "inv": "1/", "not": "not "}
_OPPOSITES = {"+": ("neg", " - "), "*": ("inv", "/")}
_MOST_ZEROS = 15  # a longer run of zeros is hard to count, and becomes an exponent


def written(tree: Expression, needed: int = 0) -> str:
    """The tree as text. `needed` is how tightly the surroundings bind."""
    if isinstance(tree, Fraction):
        text = "/".join(map(_whole, tree.as_integer_ratio())).removesuffix("/1")
        plain = tree >= 0 and tree.denominator == 1
        return text if plain or needed <= _BINDING["*"] else f"({text})"
    if not isinstance(tree, Node):
        return str(tree)
    op, arguments = tree
    if op not in _BINDING:
        return f"{op}({', '.join(map(written, arguments))})"
    own = _BINDING[op]
    text = _PREFIXES.get(op, "") + written(arguments[0], own + 1)
    opposite, sign = _OPPOSITES.get(op, ("", ""))
    for part in arguments[1:]:
        if isinstance(part, Node) and part.op == opposite:
            text += sign + written(part.args[0], own + 1)
        else:
            text += (op if op in "*^" else f" {op} ") + written(part, own + 1)
    return f"({text})" if own < needed else text


def _whole(number: int) -> str:
    """An integer as text. It goes through Decimal, because `str` refuses over 4300 digits."""
    digits = str(Decimal(number))
    zeros = len(digits) - len(digits.rstrip("0"))
    return f"{digits[:-zeros]}e{zeros}" if zeros > _MOST_ZEROS else digits
