"""The step from whole problems to one coordinate (docs/boxes.md, "From sums to one coordinate").

Every risk is a sum over the coordinates. Each side of a statement is bounded, in the safe direction, by the
form a + ∑f, where a holds no sum. The statement then follows if the summands compare in the same way at every
coordinate. This is enough but not necessary, so a failure at one coordinate refutes nothing.
"""

from fractions import Fraction
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

from boundcalc import limits
from boundcalc.commands.prove.checker.terms import OutsideMethod
from boundcalc.language.tree import Expression, Node, written
from boundcalc.statements.statement import Sigma, Statement
from boundcalc.statements.vocabulary import Vocabulary, is_total, outside_sums

# A task that sees a coordinate N times leaves the share X of its squared error and adds noise. Task 1 has
# E X = unseen1 and the noise inv1 = E[1/N; N > 0]. Task 2 has unseen2 and inv2 without a penalty, and keep
# and fresh with one. So the bias is the product of the shares, and the variance is task 1's noise times task
# 2's share, plus task 2's noise. With N₂ for task 2's count and a = nγ,
#     keep = P(N₂ = 0) + E[a²/(N₂ + a)²; N₂ > 0]   and   fresh = E[N₂/(N₂ + a)²; N₂ > 0].
# Joint learning has the noise pooled = E[1/(N₁ + N₂); N₁ + N₂ > 0]. The condition `projected` says that
# projection keeps task 2 from changing the coordinate. `expectation` in reader.py works out the expectations.
_ERRORS = {
    "joint.bias": "unseen1*unseen2",
    "joint.variance": "pooled",
    "ocl.bias": "unseen1*unseen2",
    "ocl.variance": "unseen2*inv1 + inv2",
    "grcl.bias": "unseen1*keep",
    "grcl.variance": "keep*inv1 + fresh",
    "projection.bias": "unseen1*if(projected, 1, unseen2)",
    "projection.variance": "if(projected, inv1, unseen2*inv1 + inv2)",
    "replay.bias": "unseen1*unseen2",
}
"""A coordinate's share of each risk, over (μ + λ)·w*² or (μ + λ)·σ²."""
RISKS = {*_ERRORS, *(name.partition(".")[0] for name in _ERRORS)}
_OF_NO_TASK = ("n", "d", "sigma2", "w", "i")
_NOTHING, _HALF = Fraction(0), Fraction(1, 2)


class Affine(NamedTuple):
    """constant + ∑ summand, where the sum runs over the coordinates."""

    constant: Expression
    summand: Expression


@cache
def _tree(text: str) -> Expression:
    # Statements cannot name `pooled` or `projected`, so they are declared here. "0" and "J" only say that one
    # is a number and the other a condition. The names stay in the tree, and reader.py gives their values.
    return Vocabulary({"pooled": "0", "projected": "J"}).value(text)


def _plus(*parts: Expression) -> Expression:
    parts = tuple(part for part in parts if part != _NOTHING)
    return Node("+", parts) if parts else _NOTHING


def _times(*parts: Expression) -> Expression:
    return _NOTHING if _NOTHING in parts else Node("*", parts)


def _checked(tree: Expression) -> Expression:
    """The tree, marked so that `SectorReader` refuses it unless it is never negative."""
    return tree if tree == _NOTHING else Node("nonnegative", (tree,))


def _has_total(tree: Expression) -> bool:
    return any(is_total(part) or part in ("d", "k") for part in outside_sums(tree))


def coordinate_pairs(
    small: Expression, large: Expression, statement: Statement
) -> list[tuple[Expression, Expression]]:
    """Pairs (u, v) such that small ≤ c·large on a problem, if every u ≤ c·v at every coordinate.

    Each side is a + ∑f. If the large side has no a, that of the small side joins its f, as there is at
    least one coordinate. Otherwise the two a are compared apart, and each f gains a·m, where ∑m ≤ 1.

    To see the second, let a + ∑f and a′ + ∑f′ be the sides, and let s = ∑m. Summing f + am ≤ c(f′ + a′m)
    gives ∑f + as ≤ c(∑f′ + a′s). Adding 1 − s ≥ 0 times a ≤ ca′ gives a + ∑f ≤ c(a′ + ∑f′).
    """
    pairs, sigma, mass = [], statement.sigma, _mass(statement.names)
    lows, highs = _affine(small, from_below=False, sigma=sigma), _affine(large, from_below=True, sigma=sigma)
    for low, high in product(lows, highs):
        if high.constant == _NOTHING:
            pairs.append((_plus(low.summand, _checked(low.constant)), high.summand))
            continue
        pairs.append((low.constant, high.constant))
        if low.summand != _NOTHING or high.summand != _NOTHING:
            u, v = (_plus(side.summand, _times(side.constant, mass)) for side in (low, high))
            pairs.append((u, v))
    return pairs


def _mass(used: set[str]) -> Expression:
    """The m of `coordinate_pairs`, which spreads a constant over the coordinates: μ, λ or their mean.

    Each has ∑m ≤ 1, since the spectra are probabilities (Assumption 3). A statement whose `used` names belong
    to one task gets that task's spectrum, so that the proof has no further variable to cover.
    """
    if used <= {"mu", "J", "inv1", "unseen1", *_OF_NO_TASK}:
        return "mu"
    return "lambda" if used <= {"lambda", "K", "inv2", "unseen2", *_OF_NO_TASK} else _tree("(mu + lambda)/2")


def _affine(tree: Expression, from_below: bool, sigma: Sigma) -> list[Affine]:
    """Forms of which, on each problem, one is at most the tree (`from_below`) or at least the tree."""
    if not _has_total(tree):
        return [Affine(tree, _NOTHING)]
    match tree:
        case "d":
            return [Affine(_NOTHING, Fraction(1))]
        case "k" if from_below and sigma == "topk":
            return [Affine(_NOTHING, _tree("if(gamma > 0, 1, 0)"))]
        case str() if tree in _ERRORS:
            scale = "w^2" if tree.endswith(".bias") else "sigma2"
            return [Affine(_NOTHING, _tree(f"(mu + lambda)*{scale}*({_ERRORS[tree]})"))]
        case str() if f"{tree}.variance" in _ERRORS:
            return _affine(Node("+", (f"{tree}.bias", f"{tree}.variance")), from_below, sigma)
        case str():
            raise OutsideMethod(f"the method has no bound on {tree} by a sum over coordinates")
        case Node("sum", (summand,)):
            return [Affine(_NOTHING, summand)]
        case Node("neg", (inner,)):
            forms = _affine(inner, not from_below, sigma)
            return [Affine(*(p if p == _NOTHING else Node("neg", (p,)) for p in form)) for form in forms]
        case Node("min" | "max" as op, (_, _) as parts):
            if (op == "min") == from_below:
                return [form for part in parts for form in _affine(part, from_below, sigma)]
            return _affine(_times(_HALF, Node("+", parts)), from_below, sigma)  # the mean lies between them
        case Node("+", parts):
            return [Affine(*map(_plus, *forms)) for forms in _combinations(parts, from_below, sigma)]
        case Node("if", (condition, *branches)) if not _has_total(condition):
            return [
                Affine(*(a if a == b else Node("if", (condition, a, b)) for a, b in zip(*forms, strict=True)))
                for forms in _combinations(tuple(branches), from_below, sigma)
            ]
        case Node("*", parts):
            totals = tuple(filter(_has_total, parts))
            multiplier = _checked(_times(Fraction(1), *(part for part in parts if not _has_total(part))))
            if len(totals) == 1 or from_below:
                products = (reduce(_diagonal, forms) for forms in _combinations(totals, from_below, sigma))
                return [Affine(*(_times(multiplier, part) for part in form)) for form in products]
    raise OutsideMethod(f"{written(tree)} is not a sum over coordinates, nor a multiple of one")


def _combinations(parts: tuple[Expression, ...], from_below: bool, sigma: Sigma) -> list[tuple[Affine, ...]]:
    """Every way to choose one affine form for each of the parts."""
    combinations: list[tuple[Affine, ...]] = [()]
    for part in parts:
        combinations = [(*old, new) for new in _affine(part, from_below, sigma) for old in combinations]
        if len(combinations) > limits.PROOF_TERMS:
            raise OutsideMethod("it has too many minima and maxima of sums")
    return combinations


def _diagonal(first: Affine, second: Affine) -> Affine:
    """A lower bound on a product: (a + ∑f)(b + ∑g) ≥ ab + ∑(ag + bf + fg), where nothing is negative."""
    (a, f), (b, g) = map(_checked, first), map(_checked, second)
    return Affine(_times(a, b), _plus(_times(a, g), _times(b, f), _times(f, g)))
