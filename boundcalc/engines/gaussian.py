"""The risk in the Gaussian design: exact where least squares is determined, and else approximate."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from fractions import Fraction

import numpy as np

from boundcalc.engines.engine import Engine
from boundcalc.engines.gaussian_ledger import Ledger
from boundcalc.errors import AccuracyError
from boundcalc.numerics.progress import DISPLAY
from boundcalc.numerics.sums import Accuracy
from boundcalc.numerics.vectors import Size
from boundcalc.output.numbers import Number, number
from boundcalc.problem.instance import Instance
from boundcalc.results.breakdown import Breakdown
from boundcalc.results.methods import Method, Methods
from boundcalc.results.risk import FirstTask, RiskResult
from boundcalc.results.summary import summarize
from boundcalc.theory.gaussian.learners import GaussianLearners
from boundcalc.theory.gaussian.model import GaussianModel
from boundcalc.theory.learners import GRCL, OCL, learners_of
from boundcalc.theory.statements.gaussian import STATEMENTS

_WORST_LEVERAGE = 0.5  # the largest xᵀC⁺x/n of a row x of features that draws no warning


class _GaussianEngine(Engine):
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
            _gaps=len(gaps),
        )

    def over_ranks(
        self, instance: Instance, ranks: Sequence[int], first: RiskResult
    ) -> tuple[list[Methods[Method]], Accuracy] | None:
        if not instance.reg.is_fixed or instance.parsed.digits:
            return None
        ledger = Ledger(GaussianLearners(instance), terms=False)
        entries = (ledger.entry(GRCL, replace(instance, reg=instance.reg.sized(k))) for k in ranks)
        return [first.methods.with_grcl(entry.method) for entry in entries], first.accuracy


ENGINE = _GaussianEngine()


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
