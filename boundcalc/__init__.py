"""Exact risk of regularised continual learning, beside the bounds of Li, Wu and Braverman (ICLR 2026).

>>> import boundcalc
>>> result = boundcalc.risk(boundcalc.Problem("powerlaw", alpha=2, k=10))
>>> round(result.methods.grcl.exact.risk, 7)
0.0507897

The names in `__all__` are the public API; the modules behind them are not.
"""

TYPE_CHECKING = False  # importing typing would delay the command line's handler of Ctrl-C

__version__ = "0.2.0"

# Imported on first use, so that `boundcalc --help` does not wait for NumPy.
_HOMES = {
    "AccuracyError": "errors",
    "BoundcalcError": "errors",
    "InputError": "errors",
    "ContinualRidge": "heads.learner",
    "HeadPlan": "heads.advice",
    "HeadSimulation": "heads.comparison",
    "HeadSweep": "heads.comparison",
    "Problem": "problem.problem",
    "Task": "problem.options",
    "audit": "commands.audit",
    "AuditResult": "commands.audit",
    "check": "commands.check",
    "CheckResult": "commands.check",
    "formula": "commands.formula",
    "FormulaResult": "commands.formula",
    "plan": "commands.plan",
    "PlanResult": "commands.plan",
    "prove": "commands.prove",
    "ProveResult": "commands.prove",
    "rate": "commands.rate",
    "RateResult": "commands.rate",
    "LeastMemoryResult": "commands.rate",
    "risk": "commands.risk",
    "RiskResult": "commands.risk",
    "simulate": "commands.simulate",
    "SimulationResult": "commands.simulate",
    "sweep": "commands.sweep",
    "SweepResult": "commands.sweep",
    "train": "commands.train",
    "TrainResult": "commands.train",
    "verify": "commands.verify",
    "VerifyResult": "commands.verify",
}

__all__ = [
    "AccuracyError",
    "AuditResult",
    "BoundcalcError",
    "CheckResult",
    "ContinualRidge",
    "FormulaResult",
    "HeadPlan",
    "HeadSimulation",
    "HeadSweep",
    "InputError",
    "LeastMemoryResult",
    "PlanResult",
    "Problem",
    "ProveResult",
    "RateResult",
    "RiskResult",
    "SimulationResult",
    "SweepResult",
    "Task",
    "TrainResult",
    "VerifyResult",
    "__version__",
    "audit",
    "check",
    "formula",
    "plan",
    "prove",
    "rate",
    "risk",
    "simulate",
    "sweep",
    "train",
    "verify",
]

if TYPE_CHECKING:
    from boundcalc.commands.audit import AuditResult, audit
    from boundcalc.commands.check import CheckResult, check
    from boundcalc.commands.formula import FormulaResult, formula
    from boundcalc.commands.plan import PlanResult, plan
    from boundcalc.commands.prove import ProveResult, prove
    from boundcalc.commands.rate import LeastMemoryResult, RateResult, rate
    from boundcalc.commands.risk import RiskResult, risk
    from boundcalc.commands.simulate import SimulationResult, simulate
    from boundcalc.commands.sweep import SweepResult, sweep
    from boundcalc.commands.train import TrainResult, train
    from boundcalc.commands.verify import VerifyResult, verify
    from boundcalc.errors import AccuracyError, BoundcalcError, InputError
    from boundcalc.heads.advice import HeadPlan
    from boundcalc.heads.comparison import HeadSimulation, HeadSweep
    from boundcalc.heads.learner import ContinualRidge
    from boundcalc.problem.options import Task
    from boundcalc.problem.problem import Problem
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'boundcalc' has no attribute {name!r}")
        return getattr(import_module(f"boundcalc.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
