"""What `formula` can write out in the Gaussian design: OCL's risk, and Theorems 18 and 19.

The mathematics is not here. The formulas of the numeric engine ask a `GaussianTotals` for sums and maxima
over the eigenvalues, and this module has two that answer in SymPy. `_GeneralGaussian` answers for every
problem at once, with sums over i. `_InstanceGaussian` answers for one problem with symbols in it.

OCL's risk is exact where a task has more samples than its rank + 1. For d > n there is only an approximation
from random-matrix theory, which is written in general and never on a problem.

A *term* is a function of one coordinate, and a `Quantity` is a number with a name, such as Theorem 18's κ.
The *heads* J and K are the sets of each task's large eigenvalues, as those theorems define them. A `Subject`
(subjects.py) is what `formula` is asked for, and each of its `sides` is one expression of the result. Its
`general` writes them for every problem, `expressions` for one, and `values` gives the engine's numbers.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product
from typing import Any

import sympy

from boundcalc.commands.formula.facts import AtLeast
from boundcalc.commands.formula.general import AllProblems, Cases
from boundcalc.commands.formula.instance import SymbolicInstance
from boundcalc.commands.formula.onehot import Binomials
from boundcalc.commands.formula.page import Block, Equation
from boundcalc.commands.formula.subjects import Side, Subject, erratum_line, side_name
from boundcalc.commands.formula.vectors import POSITION, Marks, Summer, Vector, members, sample, support
from boundcalc.commands.formula.workspace import INDEX, ONE, Expr, Workspace, part_spelling, symbol_spelling
from boundcalc.errors import InputError
from boundcalc.gaussian.geometry import NoFormula
from boundcalc.gaussian.model import GaussianModel
from boundcalc.gaussian.risks import InTurn, weighed
from boundcalc.gaussian.terms import (
    GaussianCoordinate,
    GaussianFormula,
    GaussianTerm,
    GaussianTotals,
    Quantity,
    free_name,
    shared,
)
from boundcalc.gaussian.updates import Approximated, Determined, Shares, exact_shares, ridge_shares
from boundcalc.markup import marked
from boundcalc.model.instance import Instance
from boundcalc.model.parsed import Given, Parsed
from boundcalc.model.sigma import NoSigma
from boundcalc.numerics.sums import Sums
from boundcalc.onehot.coordinate import SIGNAL, J, K, Setting, spectrum_name
from boundcalc.paper.gaussian import HYPOTHESES
from boundcalc.results.methods import PARTS
from boundcalc.statements.statement import Statement

_LONG_QUANTITY = 12  # a quantity with more operations is written by its name
_NOT_EXACT = (
    "OCL's exact risk is written out only where a task has more samples than its rank + 1; for the "
    "approximation use `formula exact --design gaussian` with no problem, and for a number `boundcalc risk`"
)


class _NamingCoordinate(GaussianCoordinate):
    """A coordinate that writes the shared parts of a term by name, to be defined beneath the formula."""

    totals: "_GeneralGaussian"

    def once(self, term: Callable[[GaussianCoordinate], Any], name: str | None) -> Any:
        if name is None or self.totals.flat:
            return super().once(term, name)
        return self.totals.piece(name, self.totals.cases(term))


class _GeneralGaussian(AllProblems, GaussianTotals):
    """The Gaussian design with no problem given. Every eigenvalue is taken to be positive."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, 2, "the $i$-th eigenvalue of task {}'s covariance")
        self._bodies: dict[tuple[Quantity, bool, bool], Expr] = {}
        self.naming = True
        """Whether a quantity such as κ is written by its name."""
        self.flat = False
        """Whether to keep sums from standing inside sums, which a reader of the JSON could not evaluate."""

    def defined(self, term: Expr) -> Expr:
        """The term as it is: with positive eigenvalues there is no 0/0 to guard against."""
        return term

    def _set(self, name: str) -> Expr:
        """The condition that i is in a set. J and K are the heads, and any other set has every i."""
        if name not in (J, K):
            return sympy.true
        task = (J, K).index(name)
        entry = self.values[spectrum_name(task)]
        least = sympy.Symbol(f"{entry.base}_{name}", positive=True)
        return self.set_symbol(name, entry >= least, f"the head of task {task + 1}")

    def cases(self, term: GaussianTerm) -> Cases:
        """The values that the term takes at coordinate i, each with the set on which it takes it."""

        def compute(marks: Marks) -> Expr:
            setting = Setting.shared(2, self.n, self.sigma2, NoSigma())
            c = _NamingCoordinate(sample(Binomials(self.workspace), self.values, marks), setting, self.of)
            c.totals = self
            return term(c)

        return self.explored(compute, self._set)

    def sum(self, term: GaussianTerm) -> Expr:
        cases = self.cases(term)
        if not self.flat:
            return self.total(cases)
        return sympy.Add(
            *(
                constant * self.total([(varying, where)])
                for value, where in cases
                for varying, constant in _separated(value).items()
            )
        )

    def max(self, term: GaussianTerm) -> Expr:
        return self.largest(self.cases(term))

    def of(self, quantity: Quantity) -> Expr:
        if (key := (quantity, self.flat, self.naming)) not in self._bodies:
            self._bodies[key] = sympy.S(quantity.formula(self))
        if (body := self._bodies[key]).is_Atom or not self.naming:
            return body
        return self.workspace.named(symbol_spelling(quantity.name), body)

    def noise(self, task: int) -> Expr:
        return self.sigma2


class _InstanceGaussian(GaussianTotals):
    """What the Gaussian formulas ask of one problem with symbols."""

    def __init__(self, instance: SymbolicInstance, sets: dict[str, Vector]) -> None:
        self.instance, self.n, self.sigma2 = instance, instance.n, instance.problem.sigma2
        spectra = {spectrum_name(place): task.spectrum for place, task in enumerate(instance.problem.tasks)}
        self._summer = Summer(
            {**spectra, SIGNAL: instance.problem.w, **sets},
            instance.d,
            instance.facts,
            Binomials(instance.facts.workspace),
            # A set is a vector that is ∞ on its members and 0 elsewhere, so i is in it if the entry is ≥ i.
            lambda name, values: [AtLeast(values[name], values[POSITION])],
            partial(GaussianCoordinate, setting=Setting.of(instance.problem), of=self.of),
        )
        self._known: dict[Quantity, Expr] = {}

    def sum(self, term: GaussianTerm) -> Expr:
        return self._summer.sum(term)

    def max(self, term: GaussianTerm) -> Expr:
        return self._summer.max(term)

    def of(self, quantity: Quantity) -> Expr:
        if quantity not in self._known:
            value = sympy.S(quantity.formula(self))
            if value.count_ops() > _LONG_QUANTITY or value.has(sympy.zeta, sympy.Sum):
                value = self.instance.facts.workspace.named(
                    symbol_spelling(quantity.name), value, positive=True
                )
            self._known[quantity] = value
        return self._known[quantity]

    def noise(self, task: int) -> Expr:
        """1, or 0 without noise. A variance is worked out for σ² = 1, so that σ² is one factor before it."""
        return sympy.Integer(int(self.sigma2 != 0))


def _separated(value: Expr) -> dict[Expr, Expr]:
    """A term as a sum of constants times parts that vary with i and hold no named quantity, by part.

    For example, μ_i·(A + B·λ_i) gives {μ_i: A, μ_i·λ_i: B}. The sums A and B then stay outside.
    """
    if INDEX not in value.free_symbols:
        return {ONE: value}
    if not value.has(sympy.Dummy):  # a named quantity is a Dummy
        return {value: ONE}
    parts = [_separated(part).items() for part in value.args]
    found: dict[Expr, Expr] = defaultdict(int)
    # A sum has the terms of all its parts, and a product one for each choice of a term from every factor.
    terms = ([pair] for pair in chain(*parts)) if value.is_Add else product(*parts)
    for pairs in terms:
        found[sympy.Mul(*(varying for varying, _ in pairs))] += sympy.Mul(
            *(constant for _, constant in pairs)
        )
    return found


def _least_squares(task: int, spare: Expr) -> Determined:
    """The exact update of a task with more samples than its rank. `spare` is n − rank.

    The fit forgets all earlier error in the directions that the task sees. Its noise has the covariance
    σ²·E(XᵀX)⁻¹ there, which is σ²/(spare − 1) times the inverse of the task's covariance, as the mean of an
    inverse Wishart matrix. That is finite only for n > rank + 1.
    """
    return Determined(task, partial(exact_shares, task=task), spare, freezes=False)


def _interpolation(task: int, z: Expr) -> Approximated:
    """The approximate update for d > n: H = μ/(μ + z), P = z/(μ + z), Q = 1/(μ + z) at an eigenvalue μ.

    z is the positive root of ∑ μ/(μ + z) = n. The fit of least norm acts about like a ridge z on the true
    covariance: it learns the share H of the error along an eigenvector, and leaves the share P. This H is not
    the paper's covariance.
    """

    def share(field: str, letter: str) -> GaussianTerm:
        return shared(lambda c: getattr(ridge_shares(c.spectra[task], z), field), f"{letter}_{task + 1}")

    shares = list(map(share, Shares._fields, "HPQ"))
    return Approximated(task, lambda c: Shares(*(term(c) for term in shares)), math.inf)


def _with_risk(bias: Expr, variance: Expr) -> list[Expr]:
    return [bias, variance, bias + variance]


class _AboutOcl(Subject):
    """A Gaussian subject. All of them are about OCL, on tasks with one w* and one σ²."""

    def prepared(self, parsed: Parsed) -> Parsed:
        if not parsed.reg.default and not isinstance(parsed.reg.value, NoSigma):
            raise InputError(
                "in the Gaussian design only OCL is written out; "
                "drop it, or use `boundcalc risk --design gaussian`",
                option=parsed.reg.option,
            )
        own = [given for task in parsed.tasks[1:] for given in (task.w, task.sigma2)]
        extras = (*own, *parsed.memories.values(), *parsed.knobs.values(), parsed.cycle)
        if given := next(filter(None, extras), None):
            raise InputError(
                "in the Gaussian design only OCL on tasks with one w* and one σ² is written out; "
                "drop it, or use `boundcalc risk --design gaussian`",
                option=given.option,
            )
        return replace(parsed, reg=Given("--reg", "none", NoSigma()))


class GaussianRisk(_AboutOcl):
    title = "The risk of OCL in the Gaussian design"
    hypotheses = HYPOTHESES[:1]
    sides = tuple(
        Side(part, part_spelling(part, "OCL", "OCL"), parts=PARTS[:2] if part == "risk" else ())
        for part in PARTS
    )

    def general(self, workspace: Workspace, stand_in: Parsed) -> tuple[list[Block], dict[str, Expr]]:
        """The blocks of the page, and the expressions for the JSON, for two tasks and no given problem.

        `InTurn` carries the error's second moment through the tasks' updates. For d > n both tasks
        interpolate, each with its own root z. For n > d + 1 task 2 determines the fit alone, so only its
        update counts, and the bias is 0. Tasks are numbered from 0, and None asks for the risk on both.
        """
        self.prepared(stand_in)  # for its refusals
        totals = _GeneralGaussian(workspace)
        names = [workspace.spelled(sympy.Dummy(), side.left) for side in self.sides]
        roots = [
            totals.constant(name, f"the positive root of the equation for task {name[-1]}")
            for name in ("z_1", "z_2")
        ]
        in_turn = InTurn(
            signals_differ=False, updates=[_interpolation(task, z) for task, z in enumerate(roots)]
        )
        # The page has the approximate risk as one sum. `counts` are the sums ∑ μ/(μ + z), which equal n.
        error = in_turn.carried(totals, lambda c: c.signal, noisy=(0, 1))
        assert error is not None, "the error of w = 0 is never quite forgotten"
        risk = totals.sum(weighed(error, None))
        counts = [totals.sum(lambda c, u=update: u.shares(c).fitted) for update in in_turn.updates]  # type: ignore[misc]
        # The JSON has its bias and variance apart, with no sum inside another.
        totals.flat = True
        near = _with_risk(*in_turn.risks(totals, [None]))
        totals.naming = False  # the exact risk is short enough to write in full
        determined = InTurn(
            signals_differ=False, updates=[_least_squares(1, totals.n - totals.d)], forgets_start=True
        )
        exact = _with_risk(*map(sympy.S, determined.risks(totals, [None])))
        blocks = [
            Block(
                marked("Exact, for two tasks with $n > d + 1$ and every $λ > 0$"),
                [Equation((name, "=", value)) for name, value in zip(names[:2], exact, strict=False)],
            ),
            Block(
                marked("An approximation, for two tasks with $d > n$"),
                [
                    Equation((names[2], "≈", risk)),
                    *(Equation((totals.n, "=", count)) for count in counts),
                ],
                marked(
                    "The bias is its value at $σ² = 0$. This is from random-matrix theory. "
                    "It is neither exact nor a bound, nor in the paper."
                ),
            ),
        ]
        return blocks, {
            **dict(zip(PARTS, exact, strict=True)),
            **{f"{part}_approximation": value for part, value in zip(PARTS, near, strict=True)},
            **{f"{z}_equation": total - totals.n for z, total in zip(roots, counts, strict=True)},
        }

    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        """OCL's exact bias, variance and risk on one problem.

        A task with enough samples wipes out the earlier error on the coordinates that it sees, where its
        eigenvalue is not 0. So each coordinate keeps only the noise of the last task to see it. Every task
        that is the last for some coordinate must have n > rank + 1, or n ≥ rank if there is no noise.
        """
        if instance.parsed.matrices and not instance.parsed.matrices.commute:
            raise InputError("OCL has no formula to write out: G and H do not commute; use `boundcalc risk`")
        if numbers is not None:
            self._require_exact(GaussianModel(numbers))
        facts, tasks = instance.facts, instance.problem.tasks
        totals = _InstanceGaussian(
            instance, {free_name(place): support(task.spectrum, facts) for place, task in enumerate(tasks)}
        )
        noiseless, updates = totals.sigma2 == 0, []
        for place, task in enumerate(tasks):
            rank = sympy.Add(*(piece.length for piece in task.spectrum if piece.value != 0))
            if rank == sympy.oo or totals.sum(partial(_last_seen, task=place)) != 0:
                least = rank if noiseless else rank + 1
                facts.require(AtLeast(task.samples, least, strict=not noiseless), _NOT_EXACT)
                updates.append(_least_squares(place, task.samples - rank))
        in_turn = InTurn(signals_differ=False, updates=updates, forgets_start=True)
        bias, variance = in_turn.risks(totals, [None])
        return _with_risk(sympy.S(bias), totals.sigma2 * variance)

    def _require_exact(self, model: GaussianModel) -> InTurn:
        """The numeric engine's formula for OCL. Refuses unless every update is exact least squares."""
        learning = model.in_turn()
        if isinstance(learning, NoFormula) and learning.infinite:
            raise InputError(f"OCL has no finite risk: {learning.reason}")
        if isinstance(learning, NoFormula):
            raise InputError(f"OCL has no formula here: {learning.reason}; use `boundcalc simulate`")
        if not all(isinstance(update, Determined) for update in learning.updates):
            raise InputError(_NOT_EXACT)
        return learning

    def values(self, numbers: Instance) -> Sums:
        model = GaussianModel(numbers)
        learning = self._require_exact(model)
        return model.compute(
            lambda s: _with_risk(*learning.risks(s, [None])), numbers.parsed.digits, exact=True
        )


def _last_seen(c: GaussianCoordinate, task: int) -> int:
    """1 if `task` is the last to see the coordinate. A task that is the last for none needs no formula."""
    later = range(task + 1, len(c.spectra))
    return int(c.within(free_name(task)) and not any(c.within(free_name(t)) for t in later))


class GaussianTheorems(_AboutOcl):
    """The bounds of Theorem 18 or 19 on OCL's bias and variance on task 1, and their sum."""

    def __init__(self, theorems: Sequence[Statement]) -> None:
        self.title = theorems[0].title.partition(",")[0]
        self.hypotheses = list(HYPOTHESES)
        self.sides: list[Side] = []
        self.formulas: dict[str, GaussianFormula] = {}
        for theorem in theorems:
            assert theorem.gaussian, "the statements are all of one design"
            name, left = side_name(theorem.id), part_spelling(theorem.gaussian.part, "OCL on task 1", "OCL,1")
            self.sides.append(Side(name, left, theorem.relation, theorem.title, theorem.erratum))
            self.formulas[name] = theorem.bound
        # The bound on the bias, as it is printed and as it is corrected, each gives one on the risk.
        biases = [side for side in self.sides if side.name.startswith("bias") and "variance" in self.formulas]
        for bias in biases:
            name, left = bias.name.replace("bias", "risk"), part_spelling("risk", "OCL on task 1", "OCL,1")
            title = bias.title.replace("bias", "risk")
            self.sides.append(bias._replace(name=name, left=left, title=title, parts=(bias.name, "variance")))
            self.formulas[name] = partial(_both, self.formulas[bias.name], self.formulas["variance"])

    def general(self, workspace: Workspace, stand_in: Parsed) -> tuple[list[Block], dict[str, Expr]]:
        self.prepared(stand_in)  # for its refusals
        totals, blocks = _GeneralGaussian(workspace), []
        expressions = {name: formula(totals) for name, formula in self.formulas.items()}
        for side in self.sides:
            if not side.parts:
                left = workspace.spelled(sympy.Symbol(side.left.text), side.left)
                equation = Equation((left, side.relation, expressions[side.name]))
                blocks.append(Block(side.title, [equation], erratum_line(side.erratum)))
        return blocks, expressions

    def _model(self, numbers: Instance) -> GaussianModel:
        model = GaussianModel(numbers)
        if unmet := model.unmet():
            raise InputError(f"{self.title} {unmet}; change the problem")
        return model

    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        numbers = numbers or instance.spectra_alone(f"the heads of {self.title} depend on them")
        heads = self._model(numbers).heads
        sets = {name: members(head) for name, head in zip((J, K), heads, strict=True) if head is not None}
        totals = _InstanceGaussian(instance, sets)
        return [formula(totals) for formula in self.formulas.values()]

    def values(self, numbers: Instance) -> Sums:
        return self._model(numbers).evaluate([*self.formulas.values()], numbers.parsed.digits, heads=True)


def _both(bias: GaussianFormula, variance: GaussianFormula, s: GaussianTotals) -> Expr:
    return bias(s) + variance(s)
