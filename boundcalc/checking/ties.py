"""The verdict on =, ≤ or ≥ where the two sides agree to the precision in use."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

from boundcalc.checking.ratio_limits import Allowed
from boundcalc.errors import AccuracyError
from boundcalc.language.tree import ZERO, Expression, Node
from boundcalc.numerics.digits import digits_reached
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, precision
from boundcalc.numerics.sums import working_bits
from boundcalc.results.verdicts import Verdict
from boundcalc.theory.learners import LEARNERS
from boundcalc.theory.model import Model
from boundcalc.theory.statements.evaluation import Evaluation, evaluate_sides

_CLOSE = 1e-9  # sides that differ by less than this share of their sum are a tie
_EQUAL = "the two sides are exactly equal"
_DIGITS = (40, 1000)
_SHORT = 20  # coordinates, for the larger number of digits


def is_close(left: Ball, right: Ball) -> bool:
    with precision(DOUBLE_BITS):
        return not (abs(left - right) >= _CLOSE * (left + right))


def _summands(tree: Expression, sign: int) -> list[tuple[Expression, int]]:
    if isinstance(tree, Node) and tree.op in ("+", "neg"):
        return [pair for part in tree.args for pair in _summands(part, sign if tree.op == "+" else -sign)]
    return [(f"{tree}.bias", sign), (f"{tree}.variance", sign)] if tree in LEARNERS else [(tree, sign)]


def _reduced(left: Expression, right: Expression) -> list[Expression]:
    """The sides without what they share, and with each subtraction moved across."""
    net: Counter[Expression] = Counter()
    for part, sign in [*_summands(left, 1), *_summands(right, -1)]:
        net[part] += sign
    return [Node("+", (ZERO, *side.elements())) for side in (+net, -net)]


def settled(model: Model, sides: Sequence[Expression], allowed: Allowed) -> tuple[Verdict, str]:
    """The verdict, and a note on what it rests on. No number of digits proves that two sums are equal."""
    reduced, reached = _reduced(*sides), 0
    if reduced[0] == reduced[1]:
        return "holds", "the two sides are the same"
    with suppress(AccuracyError):
        difference = Evaluation(model, None).constant(Node("+", (reduced[0], Node("neg", (reduced[1],)))))
        if isinstance(difference, Fraction) and difference == 0:
            return "holds", _EQUAL
    asked = model.instance.parsed.digits or 0
    for digits in _DIGITS if model.instance.d <= _SHORT else [max(asked + 10, _DIGITS[0])]:
        try:
            left, right = evaluate_sides(model, reduced, digits).values
        except AccuracyError:
            break
        with precision(working_bits(digits)):
            if left == right:
                return "holds", _EQUAL
            if left < right or left > right:
                gap = f"left − right is {(left - right).str(2, radius=False)}"
                return "fails" if allowed.is_broken(left, right) else "holds", gap
        reached = min(digits, digits_reached([left, right]))
    if reached >= _DIGITS[0] and None not in allowed:
        return "holds", f"the two sides agree to {reached} digits"
    agreement = f"agree to {reached} digits" if reached else "are too close to tell apart"
    return "undecided", f"the two sides {agreement}, so either may be the larger; if they are equal, write ="
