"""A proved statement in words and formulas."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction

from boundcalc.output.report import Math
from boundcalc.problem.syntax import Expression, Node, walk, written
from boundcalc.proving.checker.certificates import ProvedCase
from boundcalc.theory.statements.language import SHARP
from boundcalc.theory.statements.statement import Statement

_SETTING = (
    "Take two one-hot tasks with n ≥ 2 samples each, any spectra μ and λ that sum to at most 1, "
    "any shared w* and σ², and"
)
_SIGMAS = {
    "asked": "any fixed diagonal Σ with finite entries γ ≥ 0",
    "none": "Σ = 0",
    "l2": "Σ = γI with any finite γ ≥ 0",
    "head": "the diagonal Σ with γ = μ where μ ≥ 1/n, and 0 elsewhere",
    "topk": "the diagonal Σ with γ = μ on the top k, and 0 elsewhere",
}
_LONG = 30
"""Characters in a right side that gets a name, so as not to be written twice."""
_NOTATION = {"q": "q(p) = (1 - p)^n", "J": "J = (mu >= 1/n)", "K": "K = (lambda >= 1/n)"}


def theorem(name: str, cases: Sequence[ProvedCase]) -> Iterator[str]:
    """The lines of a proved theorem, with an empty one last. Those that are formulas are Math."""
    for number, case in enumerate(cases, 1):
        statement, part = case.statement, f", case {number}" * (len(cases) > 1)
        yield f"Theorem ({name}{part}). {_SETTING} {_SIGMAS[statement.sigma]}."
        definitions, right = _definitions(statement), statement.right
        if statement.relation == "≍" and len(written(right)) > _LONG and "R" not in statement.lets:
            definitions, right = [*definitions, f"R = {written(right)}"], "R"
        if definitions:
            yield "Write"
            yield from (Math(f"  {text}") for text in definitions)
        if statement.assumptions:
            yield f"Suppose that {'a' if statement.pointwise else 'every'} coordinate has"
            texts = (" ".join(text.replace("!=", "≠").split()) for text in statement.texts[0].assume)
            yield from (Math(f"  {text}") for text in texts)
        place = " at that coordinate" if statement.assumptions else " at every coordinate"
        yield f"Then{place * statement.pointwise}, if both sides are finite,"
        yield Math(f"  {_conclusion(case, right)}")
        yield ""


def _definitions(statement: Statement) -> list[str]:
    trees = [statement.left, statement.right, *statement.assumptions, *statement.lets.values()]
    used = {part.op if isinstance(part, Node) else part for tree in trees for part in walk(tree)}
    own = [f"{word} = {written(tree)}" for word, tree in statement.lets.items()]
    return [text for word, text in _NOTATION.items() if word in used] + own


def _conclusion(case: ProvedCase, right: Expression) -> str:
    left, relation = written(case.statement.left), case.statement.relation
    if relation in SHARP:
        return f"{left} {relation} {written(right)}"
    text = f"({written(right)})" if isinstance(right, Node) and right.op in ("+", "neg") else written(right)
    scaled = {side: _multiple(proof.constant, text) for side, proof in case.proofs.items()}
    if "upper" not in scaled:
        return f"{left} ≥ {scaled['lower']}"
    return " ≤ ".join(filter(None, [scaled.get("lower"), left, scaled["upper"]]))


def _multiple(constant: Fraction, text: str) -> str:
    number = f"({exactly(constant)})" if "/" in exactly(constant) else exactly(constant)
    if text == "1" or text.startswith("1/"):
        return text if constant == 1 else number + text[1:]
    return text if constant == 1 else f"{number}*{text}"


def exactly(constant: Fraction) -> str:
    """The constant as a decimal of up to 28 digits, or else as a fraction: a rounded bound may be false."""
    decimal = (Decimal(constant.numerator) / constant.denominator).normalize()
    style = "f" if 1e-4 < constant < 1e6 else "e"
    return f"{decimal:{style}}".replace("e+", "e") if decimal == constant else str(constant)
