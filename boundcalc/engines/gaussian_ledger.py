"""Evaluate the learners of one Gaussian problem, and keep what the result must say about the numbers."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

from flint import arb

from boundcalc.engines.breakdown import difference_to_digits
from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.numerics.reals import Ball
from boundcalc.numerics.sums import Accuracy, Sums
from boundcalc.numerics.threads import single_threaded_algebra
from boundcalc.output.numbers import Number, number
from boundcalc.problem.instance import Instance
from boundcalc.results.accuracy import relative_error, weakest
from boundcalc.results.breakdown import MethodTerms
from boundcalc.results.methods import Approximation, Method, risk_from
from boundcalc.theory.gaussian.geometry import NoFormula
from boundcalc.theory.gaussian.learners import GaussianLearners, Route
from boundcalc.theory.gaussian.learning import InTurn, weighed
from boundcalc.theory.gaussian.terms import GaussianTerm, GaussianTotals
from boundcalc.theory.learners import JOINT, OCL, Learner


class LedgerEntry(NamedTuple):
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
        """For each learner that has no formula, why not."""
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
        """Σ_t (w̄ − w*_t)ᵀC_t(w̄ − w*_t), for the best single fit w̄."""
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
            self.gaps.append(f"{title} has no formula here: {route.reason}")
            return LedgerEntry(Method(infinite=route.infinite))
        geometry, learning = route
        exact, digits = learning.slack is None, self._digits_for(learner, route)
        measured_on = [None, 0] if with_task_1 else [None]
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
            found = learning.risks(s, tasks)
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
