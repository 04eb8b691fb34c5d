"""A lemma at its worst coordinate."""

from dataclasses import replace

import numpy as np

from boundcalc.checking.judging import Allowed, judged
from boundcalc.numerics.digits import SPARE_DIGITS, digits_reached
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.entries import ball_entries, highest
from boundcalc.numerics.layout import Layout, Term
from boundcalc.numerics.reals import Ball
from boundcalc.numerics.sums import DOUBLE_DIGITS
from boundcalc.results.check import Outcome
from boundcalc.theory.model import Model
from boundcalc.theory.statements.lemmas import ABOVE_K
from boundcalc.theory.statements.statement import Case, Lemma

_CANDIDATES = 3  # found in doubles, then judged in balls
_RESOLUTION = 1e-7  # of coordinates that are this close to being as bad, the first is shown
_EXTRA_DIGITS = (0, 500, 12_000)


def lemma_layout(model: Model) -> Layout:
    return model.layout({ABOVE_K: model.heads[1].strictly})


def case_terms(case: Case) -> list[Term]:
    """Both sides, and 1 where the case applies; all are 0 elsewhere."""
    sides = (case.exact, case.bound, lambda c: 1)
    return [lambda c, side=side: side(c) if case.applies(c) else 0 for side in sides]  # type: ignore[misc]


def _badness(allowed: Allowed, sides: Doubles) -> Doubles:
    exact, bound, applies = sides
    excess = np.ceil((allowed.excess(exact / bound) - 1e-11) / _RESOLUTION)
    return np.where(applies > 0, np.where(np.isnan(excess), 0, excess), np.nan)


def _sides_at(layout: Layout, case: Case, index: int, digits: int | None) -> list[Ball] | None:
    wanted = (digits or DOUBLE_DIGITS) + SPARE_DIGITS
    for extra in _EXTRA_DIGITS:
        sides = list(ball_entries(layout, [case.exact, case.bound], [index], wanted + extra)[:, 0])
        if digits_reached(sides) >= wanted:
            return sides
    return None


def lemma_outcome(lemma: Lemma, model: Model, notes: list[str]) -> Outcome:
    layout, digits = lemma_layout(model), model.instance.parsed.digits
    found = []
    for number, case in enumerate(lemma.cases, 1):
        task = f" of task {number}" * (len(lemma.cases) > 1)
        allowed = Allowed(case.lowest, case.highest)
        for index in highest(layout, case_terms(case), lambda sides: _badness(allowed, sides), _CANDIDATES):  # noqa: B023
            label = model.instance.label(index)
            place = f"worst at i = {index}" + ("" if label is None else f" ({label})") + task
            if (sides := _sides_at(layout, case, index, digits)) is None:
                return Outcome(verdict="undecided", note=f"it cannot be evaluated at i = {index}")
            outcome = replace(
                judged(lemma, sides[0], sides[1], allowed, digits, [place, *notes]), coordinate=index
            )
            with np.errstate(all="ignore"):
                quotient = np.nan if outcome.ratio is None else float(outcome.ratio)
                badness = _badness(allowed, np.array([[quotient], [1], [1]]))[0]
            found.append(((outcome.verdict != "holds", badness, -index), outcome))
    if not found:
        return Outcome(verdict="not-applicable", note="no coordinate meets its conditions")
    return max(found, key=lambda pair: pair[0])[1]
