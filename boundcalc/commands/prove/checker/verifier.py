"""Whether a proof by boxes holds up.

One side of a statement follows from a list of inequalities, each on a cube (0, 1]^size (inequalities.py). A
proof has a tree for each. Its inner nodes cut the cube into boxes. At a leaf, either the box holds no
problem, or weights show how to share out the large terms B_j so that each small term E_i is covered on the
whole box (Lemma 6 of docs/boxes.md).

The inequalities are derived again from the statement, and every bound is worked out in Arb. So the trees are
only hints: any tree that passes is a proof.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from boundcalc.commands.prove.checker.enclosures import Box, Enclosures, LowerBound
from boundcalc.commands.prove.checker.inequalities import Inequality, Side, inequalities
from boundcalc.language.values import value
from boundcalc.numerics.reals import Real, ball, precision
from boundcalc.statements.statement import Statement
from boundcalc.statements.vocabulary import SHARP


class Cut(NamedTuple):
    """Divide a box where −log₂ t is `at`, for the coordinate t numbered `place`."""

    place: int
    at: float


Weights: TypeAlias = Sequence[Sequence[int]]
"""At a leaf: B_j is shared among the E_i in proportion to weights[i][j]. An empty box needs none."""
Tree: TypeAlias = Sequence[Cut | Weights]
"""Breadth first, from the whole cube."""


class Proof(NamedTuple):
    """A proof of one side of a statement, with a tree for each of its inequalities."""

    constant: Fraction
    """The bound on left/right, from above or from below as the side says."""
    trees: Sequence[Tree]


class Rejected(Exception):
    """The proof does not hold up. The message says where."""


def factor_of(side: Side, constant: Fraction) -> Fraction:
    """The c of a side's inequalities, from its constant; and the other way round."""
    return constant if side == "upper" else 1 / constant


def safe_factor(side: Side, constant: Real) -> Fraction:
    """A c that gives this constant or, if that is a long or an irrational number, a slightly better one."""
    if isinstance(constant, Fraction) and constant.denominator < 10**100:
        return factor_of(side, constant)
    with precision(128):
        end = ball(constant).lower() if side == "upper" else ball(constant).upper()
        mantissa, exponent = map(int, end.man_exp())
    binary = mantissa * Fraction(2) ** exponent
    digits = Context(16, ROUND_FLOOR if side == "upper" else ROUND_CEILING)
    return factor_of(side, Fraction(digits.divide(binary.numerator, binary.denominator)))


def required_factor(statement: Statement, side: Side) -> Fraction | None:
    """The largest c that the statement allows: 1 for ≤, ≥ and =, or a lemma's printed constant."""
    if statement.relation in SHARP:
        return Fraction(1)
    printed = [case.constants[side == "upper"] for case in statement.cases if case.constants]
    return min((safe_factor(side, value(constant, {})) for constant in printed), default=None)


def _is_allowed(statement: Statement, side: Side, constant: Fraction) -> bool:
    """Whether a proof with this constant is a proof of the statement.

    A smaller factor is a stronger claim only if the sides are never negative: −1 ≤ ½·(−2), yet −1 > −2.
    The sides of the paper's lemmas are never negative, but those of ≤, ≥ and = may be anything.
    """
    if statement.relation in SHARP:
        return constant == 1
    required = required_factor(statement, side)
    return constant > 0 and (required is None or factor_of(side, constant) <= required)


def outward(side: Side, constant: Fraction) -> float:
    """The constant as a double that prints as the constant itself, or else as a slightly weaker one."""
    double = float(constant)
    if Fraction(repr(double)) == constant:
        return double
    direction = 1 if side == "upper" else -1
    while any(direction * (reading - constant) < 0 for reading in (Fraction(double), Fraction(repr(double)))):
        double = math.nextafter(double, direction * math.inf)
    return double


def verify(statement: Statement, side: Side, proof: Proof, report: Callable[[float], None]) -> None:
    """Return only if the side holds with the proof's constant. `report` is told the share that is done."""
    needed = inequalities(statement, side, lambda: report(0))
    if not _is_allowed(statement, side, proof.constant):
        raise Rejected(f"{statement.id} does not allow the {side} constant {proof.constant}")
    if len(needed) != len(proof.trees):
        raise Rejected(f"the {side} side needs {len(needed)} trees, and has {len(proof.trees)}")
    done, total = 0, sum(map(len, proof.trees))

    def tick() -> None:
        nonlocal done
        done += 1
        if done % 256 == 0:
            report(done / total)

    with precision(53):  # so that the ends of a ball are doubles
        for number, (inequality, tree) in enumerate(zip(needed, proof.trees, strict=True), 1):
            if not covers(inequality, factor_of(side, proof.constant), tree, tick):
                raise Rejected(
                    f"tree {number} of the {side} side does not prove the constant {proof.constant}"
                )


def covers(inequality: Inequality, constant: Fraction, tree: Tree, tick: Callable[[], None]) -> bool:
    """Whether the tree's leaves fill the cube, and the inequality holds on each.

    The tree is read breadth first, so each node is about the oldest box that is still waiting. A box holds no
    problem if it has no whole n ≥ 2, or if a guard, which must be at most 1, is above 1 on all of it.
    """
    bounds, comparison = Enclosures(inequality.n), inequality.comparison(constant)
    samples, guards = bounds.samples(), [bounds.lower_bound(guard) for guard in inequality.guards]
    floors = [[[bounds.lower_bound(term) for term in terms] for terms in row] for row in comparison.quotients]
    boxes: deque[Box] = deque([((0.0, math.inf),) * inequality.sector.size])
    for node in tree:
        tick()
        if not boxes:
            return False
        box = boxes.popleft()
        if isinstance(node, Cut):
            place, at = node
            if not (0 <= place < len(box) and box[place][0] < at < box[place][1]):
                return False
            for half in ((box[place][0], at), (at, box[place][1])):
                boxes.append((*box[:place], half, *box[place + 1 :]))
        elif node or not floors:
            has_every_weight = [len(row) for row in node] == [comparison.givers] * len(floors)
            if not (has_every_weight and _shared(floors, node, box)):
                return False
        else:  # a leaf without weights claims that its box holds no problem
            least, most = samples(box)
            if least <= most and not any(guard(box) > 1 for guard in guards):
                return False
    return not boxes


def _shared(floors: list[list[list[LowerBound]]], weights: Weights, box: Box) -> bool:
    """Whether ∑_j T_ij·g_ij ≥ 1 for each i, which proves ∑E_i ≤ ∑B_j on the box (Lemma 6 of docs/boxes.md).

    T is `weights` with each column scaled to sum to 1, and g_ij ≤ B_j/E_i is the best of `floors[i][j]`.

    Indeed, ∑B_j ≥ ∑_ij T_ij·B_j ≥ ∑_i E_i·∑_j T_ij·g_ij ≥ ∑E_i.
    """
    totals = [sum(map(abs, column)) for column in zip(*weights, strict=True)]
    for row, shares in zip(floors, weights, strict=True):
        received = sum(
            max(floor(box).lower() for floor in options) * share / total
            for options, share, total in zip(row, shares, totals, strict=True)
            if share > 0
        )
        if not received >= 1:
            return False
    return True
