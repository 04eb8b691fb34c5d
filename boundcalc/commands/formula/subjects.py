"""What `formula` can write out: a learner's exact risk, or statements of the paper or of a user.

Each is a `Subject`, with a title, hypotheses and a list of sides, which are the expressions that it gives. A
subject can be written in general, as sums over i, or on one problem, where the numeric engine can also give
its values. `Theorems` are statements about a whole problem, and `Lemmas` are about any one coordinate. The
one-hot subjects are here, and the Gaussian ones are in gaussian.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import sympy

from boundcalc.commands.formula.general import GeneralOptions, GeneralTotals
from boundcalc.commands.formula.instance import SymbolicInstance
from boundcalc.commands.formula.notation import risk_spelling
from boundcalc.commands.formula.onehot import ProblemTotals
from boundcalc.commands.formula.page import Block, Equation
from boundcalc.commands.formula.translation import Translation
from boundcalc.commands.formula.workspace import Expr, Spelling, Workspace
from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.language.symbolic import to_sympy
from boundcalc.language.tree import Expression, Node
from boundcalc.markup import Math, Prose, joined, marked
from boundcalc.model.instance import Instance
from boundcalc.model.learners import AVERAGE, GRCL, LEARNERS, REPLAY, Learner
from boundcalc.model.parsed import Given, Parsed
from boundcalc.model.sigma import RULES, Isotropic, Ranked
from boundcalc.numerics.sums import Sums
from boundcalc.onehot.best import build_model
from boundcalc.onehot.model import Model
from boundcalc.onehot.shift import floor
from boundcalc.onehot.terms import REPLAY_WITH_A_RIDGE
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


class Side(NamedTuple):
    """One expression of the result, and what it is the right-hand side of."""

    name: str
    left: Spelling
    relation: str = "="
    title: str = ""
    erratum: str | None = None
    parts: tuple[str, ...] = ()
    """The names of the sides that add up to it, if any do."""


class Subject(ABC):
    """What an id such as `exact` or `theorem2` names. It can be written in general, or on one problem."""

    title: str
    hypotheses: Sequence[str]
    sides: Sequence[Side]
    statements: Sequence[Statement] = ()
    """The statements that can be shown in the users' language."""

    @property
    def hypotheses_line(self) -> str:
        return Prose("Hypotheses: ", joined("; ", self.hypotheses), ".")

    @property
    def errata(self) -> dict[str, str]:
        return {side.name: side.erratum for side in self.sides if side.erratum}

    @abstractmethod
    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        """The statement with no problem: what is shown, and the expressions by name."""

    @abstractmethod
    def prepared(self, parsed: Parsed) -> Parsed:
        """The problem with the Σ and the learners that the subject is about."""

    @abstractmethod
    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        """The expression of each side on a problem. `numbers` is the same problem, if it has no symbols."""

    @abstractmethod
    def values(self, numbers: Instance) -> Sums:
        """The value of each side, from the numeric engine."""


def erratum_line(erratum: str | None) -> str:
    return Prose("Erratum: this printed form does not hold; ", erratum, ".") if erratum else ""


def side_name(id: str) -> str:
    """theorem2.bias → bias; corollary6.corrected → risk_corrected."""
    _, *parts = id.split(".")
    return "_".join(parts if parts and parts[0] != "corrected" else ["risk", *parts])


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


_SIGMAS = {
    "none": marked("$Σ = 0$"),
    "l2": marked("$Σ = γI$"),
    "head": marked("$Σ$ has $γ = μ$ where $μ ≥ 1/n$ and 0 elsewhere, with $μ$ summed over the earlier tasks"),
    "topk": marked("$Σ$ has $γ = μ$ on the $k$ largest $μ$ and 0 elsewhere"),
}
_FLOOR = Spelling(
    "floor", r"\mathrm{floor}", "the risk of the best single model; every R is the excess over it"
)


class _OneHot(Subject):
    """`options.sigma` is the Σ that the subject is about, and `learners` are those that it mentions."""

    options: GeneralOptions
    learners: Sequence[Learner]
    tasks: int

    def _extras_in_words(self) -> list[str]:
        """The hypotheses of a formula without a problem, on its knobs and its cycle."""
        knobs, rounds = self.options.knobs, self.options.rounds
        if REPLAY in self.learners and knobs.ridge is not None:
            raise InputError(REPLAY_WITH_A_RIDGE, option="--ridge")
        texts = {name: str(getattr(knobs, name)).replace("**", "^") for name in knobs.given}
        clauses: list[str] = [effect(name, text) for name, text in texts.items()]
        if rounds > 1:
            clauses.append(f"the tasks are gone through {rounds} times, and each counts once in the risk")
        return clauses

    def prepared(self, parsed: Parsed) -> Parsed:
        """The problem with the subject's Σ and learners. A size, share or γ that it lacks is a symbol.

        The problem keeps its Σ if the subject allows any ("asked"), or is about that kind, or only implies a
        kind of the same form. Otherwise a subject about γI or the top k refuses another Σ that the user gave.
        In all other cases the subject's Σ replaces the problem's.
        """
        if len(parsed.tasks) != self.tasks:
            raise InputError(
                f"{self.title} needs that there are {self.tasks} tasks, not {len(parsed.tasks)}; "
                "change the problem, or use `formula exact`"
            )
        sizes = {
            x.name: parsed.memories.get(x.name) or Given(f"--{x.option}", name, name)
            for x in self.learners
            if (name := str(self.options.sizes.get(x.name, "")))
        }
        knobs = {name: given for name, given in parsed.knobs.items() if name != "average"}
        if AVERAGE in self.learners:
            letter = LETTERS["average"]
            knobs["average"] = parsed.knobs.get("average") or Given("--average", letter, letter)
        parsed, reg, sigma = replace(parsed, memories=sizes, knobs=knobs), parsed.reg, self.options.sigma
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

    def __init__(
        self, learners: Sequence[Learner], options: GeneralOptions, with_floor: bool, tasks: int
    ) -> None:
        """The first learner's expressions are bias, variance and risk; the others' are like replay.bias."""
        self.learners, self.with_floor, self.tasks = learners, with_floor, tasks
        self.options = options if GRCL in learners else options._replace(sigma="none")
        self.hypotheses = [ASSUMPTION_3]
        if GRCL in learners and options.sigma in _SIGMAS:
            self.hypotheses.append(_SIGMAS[options.sigma])
        self.hypotheses += self._extras_in_words()
        self.title = risk_spelling(learners[0].name).meaning.replace("the", "The", 1)
        sides, self.risks = [], []
        for place, learner in enumerate(learners):
            names = [f"{learner.name}.{part}" if place else part for part in PARTS]
            for name, part in zip(names, PARTS, strict=True):
                self.risks.append(f"{learner.name}.{part}".removesuffix(".risk"))
                parts = tuple(names[:2]) if part == "risk" else ()
                sides.append(Side(name, risk_spelling(self.risks[-1]), parts=parts))
        self.sides, self.formulas = sides, list(map(risk_formula, self.risks))
        if with_floor:
            sides.append(Side("floor", _FLOOR))
            self.formulas.append(floor)

    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        totals = GeneralTotals(workspace, self.tasks, self.options)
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

    def __init__(self, statements: Sequence[Statement], options: GeneralOptions) -> None:
        self.statements = statements
        self.title = ", ".join(distinct(x.title.partition(",")[0] for x in statements))
        self.learners = [x for x in LEARNERS.values() if any(x in each.learners for each in statements)]
        self.needs = list(dict.fromkeys(needed for each in statements for needed in each.hypotheses))
        if ONE_TARGET in self.needs and (options.w2 or options.noise2 is not None):
            raise self._refusal(ONE_TARGET.text)
        self.options = options._replace(sigma=statements[0].sigma)
        self.tasks = statements[0].tasks
        assumed = [text for x in statements if not x.pointwise for text in x.texts[0].assume]
        self.hypotheses = distinct(
            [
                ASSUMPTION_3,
                *(needed.text for needed in self.needs),
                *filter(None, [_SIGMAS.get(self.options.sigma)]),
                *self._extras_in_words(),
                *(Math(" ".join(text.split())) for text in assumed),
            ]
        )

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

    def __init__(self, statements: Sequence[Statement], options: GeneralOptions) -> None:
        super().__init__(statements, options)
        self.trees: dict[str, tuple[Statement, Expression]] = {}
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
        if self.trees.keys() == {"bias", "variance"}:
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

    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        totals, blocks = GeneralTotals(workspace, self.tasks, self.options), []
        for x in self.statements:
            translation = Translation(x, totals)
            if x.own or x.left not in risk_names():
                left = translation.side(x.left)
            else:  # only its symbol is shown, and working it out would take names that the right side needs
                left = workspace.spelled(sympy.Symbol(str(x.left)), *risk_spelling(str(x.left)))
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
        for hypothesis in self.needs:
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
        ends = [
            total.limits[-1][2]
            for x in found.values()
            for total in totals.workspace.explicit(x).atoms(sympy.Sum)
        ]
        if self.statements[0].own and not numbers and sympy.oo in ends:
            instance.notes.append(f"The infinite sums are taken to converge; {mention('--at')} checks that.")
        return list(found.values())

    def values(self, numbers: Instance) -> Sums:
        model, digits = self._model(numbers), numbers.parsed.digits
        if self.statements[0].own:
            return evaluate_sides(model, [x.expanded(tree) for x, tree in self.trees.values()], digits)
        return model.evaluate([x.compiler(tree) for x, tree in self.trees.values()], digits)


class Lemmas(_Stated):
    """Statements about any one coordinate."""

    sides = ()

    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        totals, blocks = GeneralTotals(workspace, self.tasks, self.options), []
        expressions: dict[str, Expr] = {}
        for lemma in self.statements:
            equations = []
            for place, case in enumerate(lemma.cases, 1):
                equation, found = _case(lemma, case, totals)
                suffix = [str(place), *self._suffix(lemma)] if len(lemma.cases) > 1 else self._suffix(lemma)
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
    """One case of a lemma: its equation, and its expressions under the names of docs/formula.md."""
    translation = Translation(lemma, totals)
    answers = totals.cases(partial(translation.holds, Node("and", case.assumptions)))
    where = dict(answers).get(sympy.true, sympy.false)
    totals.literal = not lemma.own or case.left in EXPECTATIONS
    exact = totals.piecewise(totals.cases(partial(translation.value, case.left)))
    if not lemma.own:
        exact = sympy.expand_mul(exact, deep=False)
    totals.literal = False
    bound = totals.piecewise(totals.cases(partial(translation.value, case.right)))
    found = {"exact": exact, "bound": bound, "lower": bound, "upper": bound, "applies": where}
    if not case.constants:
        sharp = {"lower": case.relation in "=≥", "upper": case.relation in "=≤"}
        return Equation((exact, case.relation, bound), where), {
            k: x for k, x in found.items() if sharp.get(k, True)
        }
    short = bound if bound.count_ops() < 10 else totals.piece("b", [(bound, sympy.true)])
    low, high = (to_sympy(constant, {}) * short for constant in case.constants)
    return Equation((low, "≤", exact, "≤", high), where), found | {"lower": low, "upper": high}
