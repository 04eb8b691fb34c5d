"""The one-hot subjects: the exact risks, and whatever the registry holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sympy

from boundcalc.errors import InputError
from boundcalc.numerics.sums import Sums
from boundcalc.problem.instance import Instance
from boundcalc.problem.parsed import Given, Parsed
from boundcalc.problem.specs import RegSpec
from boundcalc.problem.syntax import Expression, Node, names, substitute, written
from boundcalc.results.methods import PARTS
from boundcalc.symbolic.instance import SymbolicInstance
from boundcalc.symbolic.onehot import ProblemTotals
from boundcalc.symbolic.sheet import Block, Equation
from boundcalc.symbolic.statements import GeneralTotals, method_quantity
from boundcalc.symbolic.subject import Side, Subject, distinct, erratum_line, side_name
from boundcalc.symbolic.workspace import Expr, Spelling, Workspace
from boundcalc.theory.best import build_model
from boundcalc.theory.exact import Formula
from boundcalc.theory.learners import LEARNERS
from boundcalc.theory.model import Model
from boundcalc.theory.statements.compiling import ONE, TermCompiler
from boundcalc.theory.statements.statement import (
    ASSUMPTION_3,
    EQUAL_SAMPLES,
    MANY_TASKS,
    TWO_SAMPLES,
    Hypothesis,
    ParsedCase,
    Statement,
)

_SIGMAS = {
    "none": "Σ = 0",
    "l2": "Σ = γI",
    "head": "Σ has γ = μ where μ ≥ 1/n and 0 elsewhere, with μ summed over the earlier tasks",
    "topk": "Σ has γ = μ on the k largest μ and 0 elsewhere",
}


class _Summed(Subject):
    """Formulas that sum over the coordinates."""

    formulas: list[Formula]
    needs: Sequence[Hypothesis] = ()
    sigma = "asked"

    def prepared(self, parsed: Parsed) -> Parsed:
        reg = parsed.reg
        if self.sigma in ("asked", reg.value.kind):
            return parsed
        option = {"l2": "gamma", "topk": "k"}.get(self.sigma)
        if option and not reg.default:
            raise InputError(
                f"{reg.option}: {self.title} is about another Σ; give --{option}, or leave Σ out"
            )
        text = f"{self.sigma}:{option}" if option else self.sigma
        notes = (
            []
            if reg.default or not self.needs
            else [f"{self.title} does not use {reg.text}, so that is ignored."]
        )
        own = Given(f"--{option or 'reg'}", text, RegSpec(self.sigma, option))  # type: ignore[arg-type]
        return replace(parsed, reg=own, notes=(*parsed.notes, *notes))

    def _check(self, hypothesis: Hypothesis, holds: bool | None) -> None:
        if holds is False and hypothesis is not TWO_SAMPLES:
            raise InputError(
                f"{self.title} needs that {hypothesis.text}; change the problem, or use `formula exact`"
            )

    def _model(self, numbers: Instance) -> Model:
        model = build_model(numbers)
        for hypothesis in self.needs:
            self._check(hypothesis, hypothesis.holds(model))
        return model

    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        model = None if numbers is None else self._model(numbers)
        totals = ProblemTotals(instance, model.chosen if model else None)
        for hypothesis in () if model else self.needs:
            # Different symbols for the sample sizes are different sizes.
            unequal = hypothesis is EQUAL_SAMPLES and instance.n != instance.problem.n2
            self._check(hypothesis, not unequal and totals.meets(hypothesis))
        return [formula(totals) for formula in self.formulas]

    def values(self, numbers: Instance) -> Sums:
        return self._model(numbers).evaluate(self.formulas, numbers.parsed.digits)


class ExactRisk(_Summed):
    def __init__(self, method: str) -> None:
        self.method, self.hypotheses = method, [ASSUMPTION_3]
        self.sigma = "none" if method == "joint" else "asked"
        self.title = method_quantity("risk", method).meaning.replace("the", "The", 1)
        self.sides = [Side(part, method_quantity(part, method)) for part in PARTS]
        self.formulas = [getattr(LEARNERS[method], part) for part in PARTS]

    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        parts = GeneralTotals(workspace, 2, "asked").name_method(self.method)
        return [
            Block("", [Equation((name, "=", workspace.definitions[name])) for name in parts.values()])
        ], parts


def _hypotheses(claims: Sequence[Statement]) -> list[str]:
    own = [hypothesis.text for claim in claims for hypothesis in claim.hypotheses]
    return distinct([ASSUMPTION_3, *own, *(_SIGMAS[c.sigma] for c in claims if c.sigma in _SIGMAS)])


def _totals(workspace: Workspace, claim: Statement) -> GeneralTotals:
    return GeneralTotals(workspace, 3 if MANY_TASKS in claim.hypotheses else 2, claim.sigma)


class Theorems(_Summed):
    def __init__(self, theorems: Sequence[Statement]) -> None:
        first = theorems[0]
        self.theorems, self.sigma, self.title = theorems, first.sigma, first.title.partition(",")[0]
        self.hypotheses = _hypotheses(theorems)
        self.needs = [hypothesis for theorem in theorems for hypothesis in theorem.hypotheses]
        sides = [Side(side_name(t.id), _left(t.exact), t.relation, t.title, t.erratum) for t in theorems]
        self.formulas = [theorem.bound for theorem in theorems]
        by_name = {side.name: theorem for side, theorem in zip(sides, theorems, strict=True)}
        if "risk" not in by_name and by_name.keys() >= {"bias", "variance"}:
            bias, variance = by_name["bias"], by_name["variance"]
            whole = next((parts.risk for parts in LEARNERS.values() if parts.bias == bias.exact), None)
            relation = variance.relation if bias.relation == "=" else bias.relation
            sides.append(Side("risk", _left(whole), relation, "Together"))
            self.formulas.append(lambda s: bias.bound(s) + variance.bound(s))
        self.sides = sides

    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        totals, blocks = _totals(workspace, self.theorems[0]), []
        expressions = {side.name: totals.side(f) for side, f in zip(self.sides, self.formulas, strict=True)}
        for side, theorem in zip(self.sides, self.theorems, strict=False):
            equation = Equation((totals.side(theorem.exact), side.relation, expressions[side.name]))
            blocks.append(Block(side.title * (len(self.theorems) > 1), [equation], side.remark))
        if totals.tasks > 2:
            note = "It is written out for three tasks; give a problem with --task for any other number."
            blocks[-1] = blocks[-1]._replace(remark=f"{blocks[-1].remark} {note}".strip())
        return blocks, expressions


def _left(exact: Formula | None) -> Spelling:
    for method, parts in LEARNERS.items():
        for part in PARTS:
            if exact == getattr(parts, part):
                return method_quantity(part, method)
    return Spelling("exact", r"\mathrm{exact}")


class Lemmas(Subject):
    def __init__(self, lemmas: Sequence[Statement]) -> None:
        self.lemmas, self.title = lemmas, lemmas[0].title.partition(",")[0]
        self.hypotheses, self.sides = _hypotheses(lemmas), []

    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        totals, blocks = _totals(workspace, self.lemmas[0]), []
        expressions: dict[str, Expr] = {}
        for lemma in self.lemmas:
            equations = []
            for place, case in enumerate(lemma.cases, 1):
                equation, found = _case(case, totals)
                suffix = [str(place)] * (len(lemma.cases) > 1) + lemma.id.split(".")[1:]
                expressions |= {"_".join([name, *suffix]): value for name, value in found.items()}
                equations.append(equation)
            blocks.append(Block(lemma.title * (len(self.lemmas) > 1), equations, erratum_line(lemma.erratum)))
        return blocks, expressions

    @property
    def errata(self) -> dict[str, str]:
        return {lemma.id: lemma.erratum for lemma in self.lemmas if lemma.erratum}

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise InputError(
            f"{self.title} is about any one coordinate, so it takes no problem; drop the problem options, "
            f"or test it on the problem with `boundcalc check {self.lemmas[0].id}`"
        )

    prepared = expressions = values = _refuse


def _case(case: ParsedCase, totals: GeneralTotals) -> tuple[Equation, dict[str, Expr]]:
    compiled = TermCompiler({})
    where = dict(totals.cases(compiled(Node("and", case.assumptions)))).get(sympy.true, sympy.false)
    totals.literal = True
    exact = sympy.expand_mul(totals.piecewise(totals.cases(compiled(case.left))), deep=False)
    totals.literal = False
    bound = totals.piecewise(totals.cases(compiled(case.right)))
    short = bound if bound.count_ops() < 10 else totals.piece("b", [(bound, sympy.true)])
    low, high = (_constant(c) * short for c in case.constants or (ONE, ONE))
    parts = (exact, "=", low) if low == high else (low, "≤", exact, "≤", high)
    return Equation(parts, where), {
        "exact": exact,
        "bound": bound,
        "lower": low,
        "upper": high,
        "applies": where,
    }


def _constant(tree: Expression) -> Expr:
    """A lemma's printed constant, which is a fraction or 1/e."""
    return sympy.exp(-1) if names(substitute(tree, {"e": "E"})) else sympy.Rational(written(tree))
