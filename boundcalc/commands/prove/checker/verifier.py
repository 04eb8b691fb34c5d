"""Whether a proof by boxes holds up, for one side of a statement.

The upper side is left ≤ c·right, and the lower side is right ≤ c·left. The *factor* is that c. The *constant*
is the bound on left/right that follows, which is c for the upper side and 1/c for the lower one.

A side follows from a list of inequalities ∑E_i ≤ ∑B_j in positive terms. Each is about the problems of one
coordinate that the points t of a cube (0, 1]^size describe. A proof has a tree for each, whose inner nodes
cut the cube into boxes. At a leaf, either the box holds no problem, or weights show how to share out the B_j
so that each E_i is covered on the whole box.

The inequalities are derived again from the statement, and every bound is worked out in ball arithmetic. So
the trees are only hints: any tree that passes is a proof.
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

_LONGEST_DENOMINATOR = 10**100  # of a constant that a certificate holds as it is
_NODES_PER_REPORT = 256


class Cut(NamedTuple):
    """Divide a box where −log₂ t is `at`, for the coordinate t numbered `axis`."""

    axis: int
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
    if isinstance(constant, Fraction) and constant.denominator < _LONGEST_DENOMINATOR:
        return factor_of(side, constant)
    with precision(128):
        end = ball(constant).lower() if side == "upper" else ball(constant).upper()
        mantissa, exponent = map(int, end.man_exp())
    binary = mantissa * Fraction(2) ** exponent
    digits = Context(16, ROUND_FLOOR if side == "upper" else ROUND_CEILING)
    return factor_of(side, Fraction(digits.divide(binary.numerator, binary.denominator)))


def required_factor(statement: Statement, side: Side) -> Fraction | None:
    """The largest c that the statement allows: 1 for ≤, ≥ and =, that of a lemma, or None for any."""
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
        if done % _NODES_PER_REPORT == 0:
            report(done / total)

    with precision(53):  # so that the ends of a ball are doubles
        for number, (inequality, tree) in enumerate(zip(needed, proof.trees, strict=True), 1):
            if not covers(inequality, factor_of(side, proof.constant), tree, tick):
                raise Rejected(
                    f"tree {number} of the {side} side does not prove the constant {proof.constant}"
                )


def covers(inequality: Inequality, factor: Fraction, tree: Tree, tick: Callable[[], None]) -> bool:
    """Whether the tree's leaves fill the cube, and the inequality holds on each with c = `factor`.

    The tree is read breadth first, so each node is about the oldest box that is still waiting. A box holds no
    problem if it has no whole n ≥ 2, or if a guard, a term that must be at most 1, is above 1 on all of it.
    """
    enclosures = Enclosures(inequality.n)
    samples, guards = enclosures.samples(), list(map(enclosures.lower_bound, inequality.guards))
    gains = [[list(map(enclosures.lower_bound, own)) for own in row] for row in inequality.quotients(factor)]
    boxes: deque[Box] = deque([((0.0, math.inf),) * inequality.sector.size])  # the whole cube, in −log₂ t
    for node in tree:
        tick()
        if not boxes:
            return False
        box = boxes.popleft()
        if isinstance(node, Cut):
            axis, at = node
            if not (0 <= axis < len(box) and box[axis][0] < at < box[axis][1]):
                return False
            for half in ((box[axis][0], at), (at, box[axis][1])):
                boxes.append((*box[:axis], half, *box[axis + 1 :]))
        elif node or not gains:
            if not _is_shared_out(gains, node, box):
                return False
        else:  # a leaf without weights claims that its box holds no problem
            least, most = samples(box)
            if least <= most and not any(guard(box) > 1 for guard in guards):
                return False
    return not boxes


def _is_shared_out(gains: list[list[list[LowerBound]]], weights: Weights, box: Box) -> bool:
    """Whether ∑_j T_ij·g_ij ≥ 1 for each i, which proves ∑E_i ≤ ∑B_j on the box (Lemma 6 of docs/boxes.md).

    T is `weights` with each column scaled to sum to 1, and g_ij ≤ B_j/E_i is the best of `gains[i][j]`.
    Then, ∑B_j ≥ ∑_ij T_ij·B_j ≥ ∑_i E_i·∑_j T_ij·g_ij ≥ ∑E_i.
    """
    if list(map(len, weights)) != list(map(len, gains)):
        return False
    totals = [sum(map(abs, column)) for column in zip(*weights, strict=True)]
    for row, shares in zip(gains, weights, strict=True):
        received = sum(
            max(bound(box).lower() for bound in options) * share / total
            for options, share, total in zip(row, shares, totals, strict=True)
            if share > 0
        )
        if not received >= 1:
            return False
    return True
