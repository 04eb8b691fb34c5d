"""What `formula` can write out: a learner's exact risk, or statements of the paper or of a user.

Each is a `Subject`, with a title, hypotheses and a list of sides, which are the expressions that it gives. A
subject can be written in general, as sums over i, or on one problem, where the numeric engine can also give
its values. `Theorems` are statements about a whole problem, and `Lemmas` are about any one coordinate. The
one-hot subjects are here, and the Gaussian ones are in gaussian.py.

The mathematics is elsewhere. A risk or a side of a statement asks some *totals* for its sums over i:
`GeneralTotals` answers for all problems, and `ProblemTotals` for one. A `Translation` walks a statement's
tree. A `SymbolicInstance` is a problem in SymPy, and an `Instance` is the same problem in numbers.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import sympy

from boundcalc.commands.formula.general import GeneralTotals
from boundcalc.commands.formula.instance import SymbolicInstance
from boundcalc.commands.formula.onehot import ProblemTotals
from boundcalc.commands.formula.page import Block, Equation
from boundcalc.commands.formula.translation import Translation, to_sympy
from boundcalc.commands.formula.workspace import Expr, Spelling, Workspace, risk_spelling
from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.language.tree import Expression, Node
from boundcalc.markup import Math, Prose, joined, marked
from boundcalc.model.instance import Instance
from boundcalc.model.learners import AVERAGE, GRCL, LEARNERS, OCL, PROJECTION, REPLAY, Learner
from boundcalc.model.parsed import Given, Parsed
from boundcalc.model.resolution import NEUTRAL, rounds_of
from boundcalc.model.sigma import RULES, Isotropic, Ranked
from boundcalc.numerics.sums import Sums
from boundcalc.onehot.best import build_model
from boundcalc.onehot.model import Model
from boundcalc.onehot.shift import floor
from boundcalc.results.methods import PARTS
from boundcalc.statements.compiler import risk_formula
from boundcalc.statements.evaluation import Evaluation, evaluate_sides
from boundcalc.statements.statement import (
    ASSUMPTION_3,
    ONE_TARGET,
    TWO_SAMPLES,
    ParsedCase,
    Statement,
    effect,
)
from boundcalc.statements.vocabulary import EXPECTATIONS, LETTERS, risk_names

_LONG_TOTAL = 12  # a risk with so many operations is shown as bias + variance
_LONG_BOUND = 10  # a lemma's bound with so many operations gets a name, so as not to be written twice
_SIGMAS = {
    "none": marked("$Σ = 0$"),
    "l2": marked("$Σ = γI$"),
    "head": marked("$Σ$ has $γ = μ$ where $μ ≥ 1/n$ and 0 elsewhere, with $μ$ summed over the earlier tasks"),
    "topk": marked("$Σ$ has $γ = μ$ on the $k$ largest $μ$ and 0 elsewhere"),
}
_FLOOR = Spelling(
    "floor", r"\mathrm{floor}", "the risk of the best single model; every R is the excess over it"
)


class Side(NamedTuple):
    """One expression of the result, and what it is the right-hand side of."""

    name: str
    left: Spelling
    relation: str = "="
    title: str = ""
    erratum: str | None = None
    """Why it does not hold as the paper prints it, if it does not."""
    parts: tuple[str, ...] = ()
    """The names of the sides that add up to it, if any do."""


class Subject(ABC):
    """What an id such as `exact` or `theorem2` names. It can be written in general, or on one problem."""

    title: str
    hypotheses: Sequence[str]
    sides: Sequence[Side]
    learners: Sequence[Learner] = (OCL,)
    statements: Sequence[Statement] = ()
    """The statements that can be shown in the users' language."""

    @property
    def errata(self) -> dict[str, str]:
        return {side.name: side.erratum for side in self.sides if side.erratum}

    @abstractmethod
    def general(self, workspace: Workspace, stand_in: Parsed) -> tuple[list[Block], dict[str, Expr]]:
        """What is shown without a problem, and the expressions by name. `stand_in` has only the options."""

    def settings(self, stand_in: Parsed) -> list[str]:
        """The knobs, such as the ridge, and the cycle in words, since no problem is shown to give them."""
        return []

    @abstractmethod
    def prepared(self, parsed: Parsed) -> Parsed:
        """The problem with the Σ and the learners that the subject is about."""

    @abstractmethod
    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        """The expression of each side on a problem. `numbers` is the same problem, if it has no symbols."""

    @abstractmethod
    def values(self, numbers: Instance) -> Sums:
        """The value of each side, from the numeric engine."""

    def blocks(
        self, workspace: Workspace, shown: Mapping[str, Expr], decimals: Mapping[str, Expr]
    ) -> list[Block]:
        """An equation for each side on a problem, with its expression, its decimal or both, by title."""
        blocks: list[Block] = []
        lefts = {
            side.name: workspace.spelled(sympy.Dummy(), side.left._replace(meaning="")) for side in self.sides
        }
        for side in self.sides:
            left, right, decimal = lefts[side.name], shown.get(side.name), decimals.get(side.name)
            if side.parts and right is not None and right.count_ops() >= _LONG_TOTAL:
                if side.relation == "=":
                    right = sympy.Add(*(lefts[name] for name in side.parts))
                elif decimal is None:  # it would only repeat its parts
                    continue
            if right is None:
                equation = Equation((left, side.relation.replace("=", "≈"), decimal))
            elif decimal is None or right.is_Integer:
                equation = Equation((left, side.relation, right))
            else:
                equation = Equation((left, side.relation, right, "≈", decimal))
            if blocks and side.title in ("", blocks[-1].title):
                blocks[-1] = blocks[-1]._replace(equations=[*blocks[-1].equations, equation])
            else:
                title = side.title if len(self.sides) > 1 else ""
                blocks.append(Block(title, [equation], erratum_line(side.erratum)))
        return blocks


def hypotheses_line(hypotheses: Sequence[str]) -> str:
    return Prose("Hypotheses: ", joined("; ", hypotheses), ".")


def erratum_line(erratum: str | None) -> str:
    return Prose("Erratum: this printed form does not hold; ", erratum, ".") if erratum else ""


def side_name(id: str) -> str:
    """theorem2.bias → bias; corollary6.corrected → risk_corrected."""
    _, *parts = id.split(".")
    return "_".join(parts if parts and parts[0] != "corrected" else ["risk", *parts])


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


class _OneHot(Subject):
    """`sigma` is the kind of Σ that the subject is about, or "asked" if it takes the problem's."""

    sigma: str

    @abstractmethod
    def heeds(self, knob: str) -> bool:
        """Whether the knob has any bearing on the subject."""

    def settings(self, stand_in: Parsed) -> list[str]:
        clauses: list[str] = [
            effect(name, knob.text)
            for name, knob in self._with_learners(stand_in).knobs.items()
            if self.heeds(name) and knob.value != NEUTRAL.get(name)
        ]
        if (rounds := rounds_of(stand_in)) > 1:
            clauses.append(f"the tasks are gone through {rounds} times, and each counts once in the risk")
        return clauses

    def _general_totals(self, workspace: Workspace, stand_in: Parsed) -> GeneralTotals:
        return GeneralTotals(workspace, self._with_learners(stand_in))

    def prepared(self, parsed: Parsed) -> Parsed:
        return self._with_own_sigma(self._with_learners(parsed))

    def _with_learners(self, parsed: Parsed) -> Parsed:
        """The problem with just the subject's learners. A size or a share that it lacks is a symbol."""
        names_the_set = any("K" in statement.names for statement in self.statements)
        sizes = {
            x.name: parsed.memories.get(x.name) or Given(f"--{x.option}", letter, letter, default=True)
            for x, letter in ((PROJECTION, "K_0" if names_the_set else "K"), (REPLAY, "M"))
            if x in self.learners
        }
        knobs = {name: given for name, given in parsed.knobs.items() if name != "average"}
        if AVERAGE in self.learners:
            letter = LETTERS["average"]
            knobs["average"] = parsed.knobs.get("average") or Given("--average", letter, letter)
        return replace(parsed, memories=sizes, knobs=knobs)

    def _with_own_sigma(self, parsed: Parsed) -> Parsed:
        """The problem with the Σ that the subject is about. The first of these rules that applies decides.

        1. It keeps its Σ if the subject allows any, or is about that kind, or merely uses the k or the γ of
           a Σ of that form.
        2. A subject about γI or the top k refuses another Σ that the user gave.
        3. The subject's Σ replaces the problem's, with a symbol for its γ or k.
        """
        reg, sigma = parsed.reg, self.sigma
        is_implied = any(x.is_sigma_implied for x in self.statements)
        is_of_that_form = isinstance(reg.value, Isotropic if sigma == "l2" else Ranked)
        if sigma in ("asked", reg.value.kind) or (is_implied and is_of_that_form):
            return parsed
        option = {"l2": "gamma", "topk": "k"}.get(sigma)
        if option and not reg.default:
            raise InputError(
                f"{self.title} is about another Σ; give {mention(f'--{option}')}, or leave Σ out",
                option=reg.option,
            )
        notes = parsed.notes
        if self.statements and not reg.default:
            notes += (f"{self.title} does not use {reg.text}, so that is ignored.",)
        spec = RULES[sigma](option)
        own = Given(f"--{option or 'reg'}", f"{sigma}:{option}" if option else sigma, spec)
        return replace(parsed, reg=own, notes=notes)


class ExactRisk(_OneHot):
    """The exact bias, variance and risk of some learners, and the floor if the tasks differ."""

    def __init__(self, learners: Sequence[Learner], sigma: str, *, with_floor: bool) -> None:
        """The first learner's expressions are bias, variance and risk; the others' are like replay.bias."""
        self.learners, self.sigma, self.with_floor = learners, sigma, with_floor
        self.hypotheses = [ASSUMPTION_3]
        if GRCL in learners and sigma in _SIGMAS:
            self.hypotheses.append(_SIGMAS[sigma])
        self.title = risk_spelling(learners[0].name).meaning.replace("the", "The", 1)
        sides, self.risks = [], []
        for learner in learners:
            prefix = "" if learner is learners[0] else f"{learner.name}."
            for part in PARTS:
                self.risks.append(f"{learner.name}.{part}".removesuffix(".risk"))
                parts = (f"{prefix}bias", f"{prefix}variance") if part == "risk" else ()
                sides.append(Side(prefix + part, risk_spelling(self.risks[-1]), parts=parts))
        self.sides, self.formulas = sides, list(map(risk_formula, self.risks))
        if with_floor:
            sides.append(Side("floor", _FLOOR))
            self.formulas.append(floor)

    def heeds(self, knob: str) -> bool:
        return any(knob in learner.knobs for learner in self.learners)

    def general(self, workspace: Workspace, stand_in: Parsed) -> tuple[list[Block], dict[str, Expr]]:
        totals = self._general_totals(workspace, stand_in)
        names = [*map(totals.risk, self.risks)]
        if self.with_floor:
            names.append(workspace.named(_FLOOR, sympy.S(floor(totals))))
        block = Block("", [Equation((name, "=", workspace.definitions[name])) for name in names])
        return [block], {side.name: name for side, name in zip(self.sides, names, strict=True)}

    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        totals = ProblemTotals(instance, build_model(numbers).chosen if numbers else None)
        return [formula(totals) for formula in self.formulas]

    def values(self, numbers: Instance) -> Sums:
        return build_model(numbers).evaluate(self.formulas, numbers.parsed.digits)


class _Stated(_OneHot):
    """Statements that share an id up to its first dot, or that stand in one file."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.statements, self.sigma, self.tasks = statements, statements[0].sigma, statements[0].tasks
        self.title = ", ".join(distinct(x.title.partition(",")[0] for x in statements))
        self.learners = [x for x in LEARNERS.values() if any(x in each.learners for each in statements)]
        self.needs = list(dict.fromkeys(needed for each in statements for needed in each.hypotheses))
        """The hypotheses that can be tested on a problem."""
        hypotheses = [ASSUMPTION_3, *(needed.text for needed in self.needs)]
        if self.sigma in _SIGMAS:
            hypotheses.append(_SIGMAS[self.sigma])
        assumed = [text for x in statements if not x.pointwise for text in x.texts[0].assume]
        self.hypotheses = distinct([*hypotheses, *(Math(" ".join(text.split())) for text in assumed)])

    def heeds(self, knob: str) -> bool:
        return any(statement.heeds(knob) for statement in self.statements)

    def _general_totals(self, workspace: Workspace, stand_in: Parsed) -> GeneralTotals:
        if ONE_TARGET in self.needs and stand_in.tasks_differ:
            raise self._refusal(ONE_TARGET.text)
        return super()._general_totals(workspace, stand_in)

    def prepared(self, parsed: Parsed) -> Parsed:
        if len(parsed.tasks) != self.tasks:
            raise self._refusal(f"there are {self.tasks} tasks, not {len(parsed.tasks)}")
        return super().prepared(parsed)

    def _refusal(self, hypothesis: str) -> InputError:
        return InputError(f"{self.title} needs that {hypothesis}; change the problem, or use `formula exact`")

    def _suffix(self, statement: Statement) -> list[str]:
        """What tells its expressions from those of the other statements."""
        if not statement.own:
            return statement.id.split(".")[1:]
        return [statement.id] if len(self.statements) > 1 else []

    def _heading(self, statement: Statement) -> str:
        return statement.title if len(self.statements) > 1 else ""


class Theorems(_Stated):
    """Statements about a whole problem. The paper's give their right sides, and a user's both."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        super().__init__(statements)
        self.trees: dict[str, tuple[Statement, Expression]] = {}
        """By the name of each side, its statement and its tree."""
        sides = []
        for x in statements:
            is_risk = x.left in risk_names() and x.left not in x.let
            left = risk_spelling(str(x.left)) if is_risk else Spelling("left", r"\mathrm{left}")
            if x.own:
                exact, bound = ("_".join([name, *self._suffix(x)]) for name in ("exact", "bound"))
                sides += [
                    Side(exact, left, "=", self._heading(x)),
                    Side(bound, left, x.relation, self._heading(x)),
                ]
                self.trees |= {exact: (x, x.left), bound: (x, x.right)}
            else:
                sides.append(Side(side_name(x.id), left, x.relation, x.title, x.erratum))
                self.trees[side_name(x.id)] = x, x.right
        if self.trees.keys() == {"bias", "variance"}:  # their sum bounds the risk
            whole = risk_spelling(str(statements[0].left).partition(".")[0])
            sides.append(Side("risk", whole, sides[1].relation, "Together", parts=("bias", "variance")))
            both = replace(statements[0], let={**statements[0].let, **statements[1].let})
            self.trees["risk"] = both, Node("+", (statements[0].right, statements[1].right))
        self.sides = sides

    def _translated(self, totals: Any) -> dict[str, Expr]:
        found: dict[str, Expr] = {}
        for side in self.sides:
            statement, tree = self.trees[side.name]
            parts = [found[name] for name in side.parts]
            found[side.name] = sum(parts) if parts else Translation(statement, totals).side(tree)
        return found

    def general(self, workspace: Workspace, stand_in: Parsed) -> tuple[list[Block], dict[str, Expr]]:
        totals, blocks = self._general_totals(workspace, stand_in), []
        for x in self.statements:
            translation = Translation(x, totals)
            if x.own or x.left not in risk_names():
                left = translation.side(x.left)
            else:  # only its symbol is shown, and working it out would take names that the right side needs
                left = workspace.spelled(sympy.Symbol(str(x.left)), risk_spelling(str(x.left)))
            right = translation.side(x.right)
            blocks.append(
                Block(self._heading(x), [Equation((left, x.relation, right))], erratum_line(x.erratum))
            )
        if self.tasks > 2:
            note = f"It is written out for {self.tasks} tasks; give --tasks for any other number."
            blocks[-1] = blocks[-1]._replace(remark=f"{blocks[-1].remark} {note}".strip())
        return blocks, self._translated(totals)

    def _require_hypotheses(self, totals: ProblemTotals) -> None:
        """Refuse a problem with symbols that breaks a hypothesis, and require the assumptions of it."""
        for hypothesis in self.needs:  # a bound can be written down for n = 1 too
            if hypothesis is not TWO_SAMPLES and totals.breaks(hypothesis):
                raise self._refusal(hypothesis.text)
        for x in self.statements:
            for text, tree in zip(x.texts[0].assume, x.assumptions, strict=True):
                holds = partial(Translation(x, totals).holds, tree)
                totals.summer.require(holds, f"{self.title} needs that {text}")

    def _model(self, numbers: Instance) -> Model:
        """The model of a problem without symbols, which is refused unless it meets the hypotheses."""
        model = build_model(numbers)
        for hypothesis in self.needs:
            if hypothesis is not TWO_SAMPLES and not hypothesis.holds(model):
                raise self._refusal(hypothesis.text)
        for x in self.statements:
            for text, tree in zip(x.texts[0].assume, x.assumptions, strict=True):
                if (model.everything - Evaluation(model, None).selection(x.expanded(tree))).spans:
                    raise self._refusal(text)
        return model

    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        if numbers and self.statements[0].own:
            with suppress(AccuracyError):
                self.values(numbers)  # the numeric engine refuses a sum that diverges
        totals = ProblemTotals(instance, self._model(numbers).chosen if numbers else None)
        if not numbers:
            self._require_hypotheses(totals)
        found = self._translated(totals)
        if self.statements[0].own and not numbers:
            sums = sympy.Tuple(*map(totals.workspace.explicit, found.values())).atoms(sympy.Sum)
            if any(last == sympy.oo for total in sums for _, _, last in total.limits):
                note = f"The infinite sums are taken to converge; {mention('--at')} checks that."
                instance.notes.append(note)
        return list(found.values())

    def values(self, numbers: Instance) -> Sums:
        model, digits = self._model(numbers), numbers.parsed.digits
        if self.statements[0].own:
            return evaluate_sides(model, [x.expanded(tree) for x, tree in self.trees.values()], digits)
        return model.evaluate([x.compiler(tree) for x, tree in self.trees.values()], digits)


class Lemmas(_Stated):
    """Statements about any one coordinate."""

    sides = ()

    def general(self, workspace: Workspace, stand_in: Parsed) -> tuple[list[Block], dict[str, Expr]]:
        totals, blocks = self._general_totals(workspace, stand_in), []
        expressions: dict[str, Expr] = {}
        for lemma in self.statements:
            equations = []
            for number, case in enumerate(lemma.cases, 1):
                equation, found = _case(lemma, case, totals)
                suffix = [str(number), *self._suffix(lemma)] if len(lemma.cases) > 1 else self._suffix(lemma)
                expressions |= {"_".join([name, *suffix]): value for name, value in found.items()}
                equations.append(equation)
            blocks.append(Block(self._heading(lemma), equations, erratum_line(lemma.erratum)))
        return blocks, expressions

    @property
    def errata(self) -> dict[str, str]:
        return {lemma.id: lemma.erratum for lemma in self.statements if lemma.erratum}

    def _refuse(self, *_: Any, **__: Any) -> Any:
        first = self.statements[0]
        command = "boundcalc check" if first.own else f"boundcalc check {first.id}"
        raise InputError(
            f"{self.title} is about any one coordinate, so it takes no problem; drop the problem options, "
            f"or test it on the problem with `{command}`"
        )

    prepared = expressions = values = _refuse


def _case(lemma: Statement, case: ParsedCase, totals: GeneralTotals) -> tuple[Equation, dict[str, Expr]]:
    """One case of a lemma: its equation, and its expressions by name.

    These are its left side `exact`, its right side `bound`, the condition `applies`, and as far as it gives
    them, `lower` and `upper`, which are the bound times its constants.
    """
    translation = Translation(lemma, totals)
    answers = totals.cases(partial(translation.holds, Node("and", case.assumptions)))
    where = dict(answers).get(sympy.true, sympy.false)
    totals.literal = not lemma.own or case.left in EXPECTATIONS  # written as E[…], and not by a name
    exact = totals.piecewise(totals.cases(partial(translation.value, case.left)))
    if not lemma.own:
        exact = sympy.expand_mul(exact, deep=False)
    totals.literal = False
    bound = totals.piecewise(totals.cases(partial(translation.value, case.right)))
    found = {"exact": exact, "bound": bound, "lower": bound, "upper": bound, "applies": where}
    if not case.constants:
        if case.relation not in ("=", "≥"):
            del found["lower"]
        if case.relation not in ("=", "≤"):
            del found["upper"]
        return Equation((exact, case.relation, bound), where), found
    short = bound if bound.count_ops() < _LONG_BOUND else totals.piece("b", [(bound, sympy.true)])
    low, high = (to_sympy(constant, {}) * short for constant in case.constants)
    return Equation((low, "≤", exact, "≤", high), where), found | {"lower": low, "upper": high}
