"""A proved statement in words and formulas."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction

from boundcalc.output.report import Math
from boundcalc.problem.syntax import Expression, Node, written
from boundcalc.proving.checker.certificates import ProvedCase
from boundcalc.proving.checker.inequalities import EXACT_RELATIONS

_SIGMAS = {
    "asked": "any diagonal Σ with finite entries",
    "none": "Σ = 0",
    "l2": "Σ = γI with any finite γ",
    "head": "γ = μ on J and 0 elsewhere",
    "topk": "γ = μ on the top k and 0 elsewhere",
}


def theorem(name: str, cases: Sequence[ProvedCase]) -> Iterator[str]:
    """Its lines. Those that are formulas are Math."""
    for number, case in enumerate(cases, 1):
        statement, part = case.statement, f", case {number}" * (len(cases) > 1)
        sigma = _SIGMAS["l2" if statement.has_scalar_gamma else statement.sigma]
        yield (
            f"Theorem ({name}{part}). Take two one-hot tasks with n ≥ 2 samples each, any spectra that sum "
            f"to at most 1, any shared w* and σ², and {sigma}."
        )
        if statement.lets:
            yield "Write"
            yield from (Math(f"  {word} = {written(tree)}") for word, tree in statement.lets.items())
        if statement.assumptions:
            yield (
                "Suppose that a coordinate has"
                if statement.pointwise
                else "Suppose that every coordinate has"
            )
            yield from (Math(f"  {text}") for text in statement.texts[0].assume)
        place = " at that coordinate" if statement.assumptions else " at every coordinate"
        yield f"Then{place * statement.pointwise}, if both sides are finite,"
        yield Math(f"  {_conclusion(case)}")
        yield ""


def _conclusion(case: ProvedCase) -> str:
    statement = case.statement
    left, right = written(statement.left), written(statement.right)
    if statement.relation in EXACT_RELATIONS:
        return f"{left} {statement.relation} {right}"
    scaled = {side: _scaled(proof.constant, statement.right) for side, proof in case.proofs.items()}
    if "upper" not in scaled:
        return f"{left} ≥ {scaled['lower']}"
    return " ≤ ".join(filter(None, [scaled.get("lower"), left, scaled["upper"]]))


def _scaled(constant: Fraction, tree: Expression) -> str:
    """The constant is written exactly."""
    decimal = (Decimal(constant.numerator) / constant.denominator).normalize()
    number = f"{decimal:{'f' if 1e-4 < constant < 1e6 else 'e'}}" if decimal == constant else f"({constant})"
    text = f"({written(tree)})" if isinstance(tree, Node) and tree.op in ("+", "neg") else written(tree)
    return text if constant == 1 else f"{number.replace('e+', 'e')}*{text}"
