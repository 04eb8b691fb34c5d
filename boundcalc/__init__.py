"""Exact risk of regularised continual learning, beside the bounds of Li, Wu and Braverman (ICLR 2026).

>>> import boundcalc
>>> result = boundcalc.risk(boundcalc.Problem("powerlaw", alpha=2, k=10))
>>> round(result.methods.grcl.exact.risk, 7)
0.0507897

The names in `__all__` are the public API; the modules behind them are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from boundcalc.errors import AccuracyError, BoundcalcError, InputError

__version__ = "0.1.0"

# Imported on first use, so that `boundcalc --help` does not wait for NumPy.
_HOMES = {
    "Problem": "problem.problem",
    "audit": "analysis.audit",
    "AuditResult": "analysis.audit",
    "check": "analysis.check",
    "CheckResult": "analysis.check",
    "formula": "analysis.formula",
    "FormulaResult": "analysis.formula",
    "plan": "analysis.plan",
    "PlanResult": "analysis.plan",
    "rate": "analysis.rate",
    "RateResult": "analysis.rate",
    "risk": "analysis.risk",
    "RiskResult": "analysis.risk",
    "simulate": "analysis.simulate",
    "SimulationResult": "analysis.simulate",
    "sweep": "analysis.sweep",
    "SweepResult": "analysis.sweep",
    "verify": "analysis.verify",
    "VerifyResult": "analysis.verify",
}

__all__ = [
    "AccuracyError",
    "AuditResult",
    "BoundcalcError",
    "CheckResult",
    "FormulaResult",
    "InputError",
    "PlanResult",
    "Problem",
    "RateResult",
    "RiskResult",
    "SimulationResult",
    "SweepResult",
    "VerifyResult",
    "__version__",
    "audit",
    "check",
    "formula",
    "plan",
    "rate",
    "risk",
    "simulate",
    "sweep",
    "verify",
]

if TYPE_CHECKING:
    from boundcalc.analysis.audit import AuditResult, audit
    from boundcalc.analysis.check import CheckResult, check
    from boundcalc.analysis.formula import FormulaResult, formula
    from boundcalc.analysis.plan import PlanResult, plan
    from boundcalc.analysis.rate import RateResult, rate
    from boundcalc.analysis.risk import RiskResult, risk
    from boundcalc.analysis.simulate import SimulationResult, simulate
    from boundcalc.analysis.sweep import SweepResult, sweep
    from boundcalc.analysis.verify import VerifyResult, verify
    from boundcalc.problem.problem import Problem
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'boundcalc' has no attribute {name!r}")
        return getattr(import_module(f"boundcalc.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
