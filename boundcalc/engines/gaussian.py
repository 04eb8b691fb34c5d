"""The risk in the Gaussian design, which is exact where least squares is determined, and else approximate.

boundcalc/gaussian chooses each learner's formula, which is its *route*. The `Ledger` evaluates the routes,
and keeps what the result must say about them: their accuracy, any notes, and the *gaps*, which are the
reasons why some learners have no formula. The engine adds the bounds of Theorems 18 and 19.

A route has two parts. Its `geometry` takes traces of the covariances, as sums over spectra or with matrices.
Its `learning` is the formula, which gives a bias and a variance from those traces. The formula's `slack` is
the number of samples that its fits have to spare, and is None if the formula is exact. Where the tasks
differ in w*, each risk is the excess over the *floor*, which is the risk of the best single model.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from boundcalc.engines import Engine
from boundcalc.engines.breakdown import difference_to_digits
from boundcalc.engines.result import FirstTask, RiskResult
from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.gaussian.geometry import NoFormula
from boundcalc.gaussian.learners import GaussianLearners, Route
from boundcalc.gaussian.matrices import best_fit
from boundcalc.gaussian.model import GaussianModel
from boundcalc.gaussian.risks import InTurn, weighed
from boundcalc.gaussian.terms import GaussianTerm, GaussianTotals
from boundcalc.io.output.numbers import Number, number
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, JOINT, OCL, Learner, learners_of
from boundcalc.numerics.progress import DISPLAY
from boundcalc.numerics.reals import Ball
from boundcalc.numerics.sums import Accuracy, Sums
from boundcalc.numerics.threads import single_threaded_algebra
from boundcalc.numerics.vectors import Size
from boundcalc.paper.gaussian import STATEMENTS
from boundcalc.results.breakdown import Breakdown, MethodTerms
from boundcalc.results.methods import Approximation, Method, Methods, risk_from
from boundcalc.results.summary import summarize
from boundcalc.results.verdicts import relative_error, weakest

_WORST_LEVERAGE = 0.5  # the largest xᵀC⁺x/n of a row x of features that draws no warning


class LedgerEntry(NamedTuple):
    """One learner's risk and memory, and with --terms, where that risk comes from."""

    method: Method = Method()
    task_1: Method = Method()
    """The risk on task 1 alone, if it was asked for."""
    terms: MethodTerms | None = None


class Ledger:
    """Gives each learner's `entry`, and collects the accuracy and the notes of all that it has given."""

    def __init__(self, learners: GaussianLearners, terms: bool) -> None:
        self.learners, self.terms, self.instance = learners, terms, learners.instance
        self.digits = self.instance.parsed.digits
        self.notes: list[str] = []
        self.gaps: list[str] = []
        """For each learner that has no formula, why not. An infinite risk gets one of the `notes` instead."""
        self._sums: list[Sums] = []
        self._counted = range(len(self.instance.tasks) // self.instance.rounds)
        """The tasks that count in the risk: each once, however often it comes round."""

    @property
    def _to_digits(self) -> list[Sums]:
        """The sums that --digits applies to. The result's accuracy is about these."""
        return [sums for sums in self._sums if sums.accuracy != "double"]

    @property
    def accuracy(self) -> Accuracy:
        return weakest([sums.accuracy for sums in self._to_digits])

    @property
    def relative_error(self) -> Number | None:
        return relative_error([x for sums in self._to_digits for x in sums.values], self.accuracy)

    def numbers(self, sums: Sums) -> list[Number]:
        self._sums.append(sums)
        return [number(value, self._digits_of(sums)) for value in sums.values]

    def _digits_of(self, sums: Sums) -> int | None:
        return None if sums.accuracy == "double" else self.digits

    def _one_thread(self) -> AbstractContextManager[Any]:
        """Limit BLAS to one thread for matrices: on a busy machine its threads wait for each other."""
        return nullcontext() if self.instance.parsed.matrices is None else single_threaded_algebra()

    def floor(self) -> Number:
        """∑_t (w̄ − w*_t)ᵀC_t(w̄ − w*_t), for the best single fit w̄."""
        if not self.instance.signals_differ:
            return 0.0

        def on_task(task: int) -> GaussianTerm:
            return weighed(lambda c: c.sandwich(c.offset(None, task)), task)

        geometry, terms = self.learners.plain, tuple(map(on_task, self._counted))
        return self.numbers(geometry.compute(lambda s: [sum(s.sums(terms))], self.digits, exact=True))[0]

    def entry(self, learner: Learner, instance: Instance, with_task_1: bool = False) -> LedgerEntry:
        """The learner's risk and memory. `instance` has this problem's tasks, and its Σ or its size."""
        try:
            with self._one_thread():
                found = self._evaluated(learner, self.learners.route(learner, instance), with_task_1)
        except (AccuracyError, InputError) as error:  # a sum or a ranking that only this learner needs
            if learner is OCL:
                raise
            found = self._evaluated(learner, NoFormula(str(error)))
        return found._replace(method=replace(found.method, memory=self.learners.memory(learner, instance)))

    def _evaluated(
        self, learner: Learner, route: Route | NoFormula, with_task_1: bool = False
    ) -> LedgerEntry:
        if isinstance(route, NoFormula):
            title = "Joint learning" if learner is JOINT else learner.title[0].upper() + learner.title[1:]
            if route.infinite:
                self._note(
                    f"{title} has no finite risk: {route.reason}; "
                    f"change {mention('--n')}, or add {mention('--ridge')}."
                )
            else:
                self.gaps.append(f"{title} has no formula here: {route.reason}")
            return LedgerEntry(Method(infinite=route.infinite))
        geometry, learning = route
        exact, digits = learning.slack is None, self._digits_for(learner, route)
        measured_on = [None, 0] if with_task_1 else [None]  # None stands for all the tasks together
        sums = geometry.compute(lambda s: learning.risks(s, measured_on), digits, exact=exact)
        self._sums.append(sums)
        if self.digits and sums.accuracy == "double":
            self._note(
                f"{mention('--digits')} applies to OCL and to exact risks, on spectra; "
                "the other figures are doubles."
            )

        def method(bias: Ball, variance: Ball) -> Method:
            # A trace of matrices that is 0 may round to below it.
            bias, variance = (arb(0) if x < 0 else x for x in (bias, variance))
            risk = risk_from(bias, variance, sums.accuracy, self._digits_of(sums))
            if exact:
                return Method(exact=risk)
            tolerance = None if self.learners.has_features else learning.tolerance
            return Method(
                approximation=Approximation(risk.bias, risk.variance, risk.risk, tolerance=tolerance)
            )

        return LedgerEntry(
            method(*sums.values[:2]),
            method(*sums.values[2:]) if with_task_1 else Method(),
            self._terms(learner, route, digits) if self.terms else None,
        )

    def _digits_for(self, learner: Learner, route: Route) -> int | None:
        """The digits to work to: those asked for an exact risk or OCL's, and otherwise None, for doubles."""
        # Joint learning on tasks that are alike, or GRCL with Σ = 0, is OCL in effect.
        like_ocl = route.geometry is self.learners.diagonal and isinstance(route.learning, InTurn)
        return self.digits if route.learning.slack is None or learner is OCL or like_ocl else None

    def _terms(self, learner: Learner, route: Route, digits: int | None) -> MethodTerms:
        """The risk by task, and for a learner that takes the tasks in turn, the variance by its origin."""
        geometry, learning = route
        tasks = self._counted

        def parts(s: GaussianTotals) -> list[Ball]:
            found = learning.risks(s, tasks)  # a bias and a variance for each task, in one list
            risks = [bias + variance for bias, variance in zip(found[::2], found[1::2], strict=True)]
            if isinstance(learning, InTurn) and learner.fit.samples != "all":
                risks += learning.carried_and_fresh(s)
            return risks

        found = self.numbers(geometry.compute(parts, digits, exact=learning.slack is None))
        carried, fresh = found[len(tasks) :] or (None, None)
        forgetting = mean_forgetting = None
        if learner.fit.samples != "all":
            forgetting = self._forgetting(route, digits, 1)
        if len(self.instance.tasks) == 2:
            mean_forgetting = forgetting
        elif learner.fit.samples == "own" and forgetting is not None:
            mean_forgetting = self._forgetting(route, digits, len(self.instance.tasks) - 1)
        return MethodTerms(
            bias_by_region={},
            variance_by_region={},
            carried_variance=carried,
            fresh_variance=fresh,
            risk_by_task=tuple(found[: len(tasks)]),
            forgetting=forgetting,
            mean_forgetting=mean_forgetting,
        )

    def _forgetting(self, route: Route, digits: int | None, tasks: int) -> Number | None:
        """The mean, over the first `tasks`, of the risk on a task at the end less that just after it."""
        geometry, learning = route
        name, exact = "Forgetting" if tasks == 1 else "Mean forgetting", learning.slack is None
        starts = []
        for task in range(tasks):
            start = geometry.in_turn(task + 1)
            if isinstance(start, NoFormula) or (exact and start.slack is not None):
                self._note(f"{name} is left out: the risk just after task {task + 1} has no exact formula.")
                return None
            starts.append(start)

        def difference(s: GaussianTotals) -> list[Ball]:
            before = sum(sum(start.risks(s, [task])) for task, start in enumerate(starts))
            return [(sum(learning.risks(s, range(tasks))) - before) / tasks]

        sums = difference_to_digits(lambda asked: geometry.compute(difference, asked, exact=exact), digits)
        if sums is None:
            self._note(f"{name} is left out: it cannot be told from 0.")
            return None
        return self.numbers(sums if digits else sums._replace(accuracy="double"))[0]

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


class GaussianEngine(Engine):
    def risk(self, instance: Instance, *, terms: bool = False, corollaries: bool = True) -> RiskResult:
        """Each learner's risk. Without `corollaries`, task 1 alone and Theorems 18 and 19 are left out."""
        learners = GaussianLearners(instance)
        ledger = Ledger(learners, terms)
        entries, asked = {}, learners_of(instance)
        display = DISPLAY.get() if instance.parsed.matrices else None
        with display("Solving") if display else nullcontext(lambda *_: None) as show:
            for learner in asked:
                entries[learner.name] = ledger.entry(learner, instance, corollaries and learner is OCL)
                show(len(entries), len(asked))
        ocl, first, _ = entries[OCL.name]
        has_risk = ocl.exact or ocl.approximation
        heads, bounds = _theorems(learners.diagonal, ledger, corollaries) if has_risk else ([], {})
        floor = ledger.floor()
        gaps = [f"{gap}; use `boundcalc simulate --design gaussian`." for gap in ledger.gaps]
        return RiskResult(
            problem=summarize(instance, heads),
            accuracy=ledger.accuracy,
            digits=instance.parsed.digits,
            relative_error=ledger.relative_error,
            floor=floor,
            ridge=number(instance.knobs.ridge or Fraction(0)),
            methods=Methods.of({name: entry.method for name, entry in entries.items()}),
            task1=FirstTask(exact=first.exact, approximation=first.approximation, bounds=bounds),
            terms=Breakdown.of({name: entry.terms for name, entry in entries.items()}) if terms else None,
            warnings=(*instance.warnings, *ledger.notes, *_leverage_notes(instance), *gaps),
            _gaps=tuple(gaps),
        )

    def over_ranks(
        self, instance: Instance, ranks: Sequence[int], first: RiskResult
    ) -> tuple[list[Methods[Method]], Accuracy] | None:
        """Only GRCL depends on the rank, so the other learners' risks are taken from `first`."""
        if not instance.reg.is_fixed or instance.parsed.digits:
            return None
        ledger = Ledger(GaussianLearners(instance), terms=False)
        entries = (ledger.entry(GRCL, replace(instance, reg=instance.reg.sized(k))) for k in ranks)
        return [first.methods.with_grcl(entry.method) for entry in entries], first.accuracy


class RealRowsEngine(Engine):
    """For the real rows of features. No formula gives a risk on them, so only the floor is known."""

    def risk(self, instance: Instance, *, terms: bool = False, corollaries: bool = True) -> RiskResult:
        matrices, floor = instance.parsed.matrices, 0.0
        if matrices and instance.signals_differ:
            floor = best_fit(instance, matrices.roots_in(int(instance.d))).floor
        learners = GaussianLearners(instance)  # a memory does not depend on how the inputs are drawn
        memories = {learner.name: learners.memory(learner, instance) for learner in learners_of(instance)}
        return RiskResult(
            problem=summarize(instance),
            accuracy="double",
            floor=floor,
            ridge=number(instance.knobs.ridge or Fraction(0)),
            methods=Methods.of({name: Method(memory=size) for name, size in memories.items()}),
            warnings=instance.warnings,
        )


def _theorems(model: GaussianModel, ledger: Ledger, evaluated: bool) -> tuple[list[Size], dict[str, Number]]:
    """The sizes of J and K, and the bounds of Theorems 18 and 19."""
    try:
        if model.unmet():
            return [], {}
        theorems = STATEMENTS if evaluated else {}
        sums = model.evaluate([x.bound for x in theorems.values()], model.instance.parsed.digits, heads=True)
    except AccuracyError as error:
        ledger.notes.append(f"Theorems 18 and 19 are left out: {error}.")
        return [], {}
    sizes = [head.size for head in model.heads if head]
    return sizes, dict(zip(theorems, ledger.numbers(sums), strict=True)) if evaluated else {}


def _leverage_notes(instance: Instance) -> list[str]:
    """A warning if one row x of the features, with covariance C, would dominate a sample of n rows."""
    matrices = instance.parsed.matrices
    tasks = zip(matrices.whitened if matrices else (), instance.samples, strict=False)
    leverage = max((np.square(rows).sum(axis=1).max() / n for rows, n in tasks), default=0)
    if leverage <= _WORST_LEVERAGE:
        return []
    return [
        f"A row of the features has xᵀC⁺x/n = {leverage:.2g}, so some directions are seen in few rows. "
        "The risk on such rows has been up to a million times that of Gaussian inputs."
    ]
