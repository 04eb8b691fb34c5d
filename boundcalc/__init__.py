"""Exact risk of regularised continual learning, beside the bounds of Li, Wu and Braverman (ICLR 2026).

>>> import boundcalc
>>> result = boundcalc.risk(boundcalc.Problem("powerlaw", alpha=2, k=10))
>>> round(result.methods.grcl.exact.risk, 7)
0.0507897

The names in `__all__` are the public API; the modules behind them are not.
"""

TYPE_CHECKING = False  # importing typing would delay the command line's handler of Ctrl-C

__version__ = "0.3.0"

# Imported on first use, so that `boundcalc --help` does not wait for NumPy.
_HOMES = {
    "AccuracyError": "errors",
    "BoundcalcError": "errors",
    "InputError": "errors",
    "ContinualRidge": "heads.learner",
    "HeadPlan": "commands.plan.heads",
    "HeadSimulation": "commands.sweep.heads",
    "HeadSweep": "commands.sweep.heads",
    "Problem": "model.problem",
    "Task": "model.options",
    "audit": "commands.audit.command",
    "AuditResult": "commands.audit.command",
    "check": "commands.check.command",
    "CheckResult": "commands.check.command",
    "formula": "commands.formula.command",
    "FormulaResult": "commands.formula.command",
    "plan": "commands.plan.command",
    "PlanResult": "commands.plan.command",
    "prove": "commands.prove.command",
    "ProveResult": "commands.prove.command",
    "rate": "commands.rate.command",
    "RateResult": "commands.rate.command",
    "LeastMemoryResult": "commands.rate.command",
    "risk": "commands.risk",
    "RiskResult": "commands.risk",
    "simulate": "commands.simulate",
    "SimulationResult": "commands.simulate",
    "sweep": "commands.sweep.command",
    "SweepResult": "commands.sweep.command",
    "train": "commands.train.command",
    "TrainResult": "commands.train.command",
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
    from boundcalc.commands.audit.command import AuditResult, audit
    from boundcalc.commands.check.command import CheckResult, check
    from boundcalc.commands.formula.command import FormulaResult, formula
    from boundcalc.commands.plan.command import PlanResult, plan
    from boundcalc.commands.plan.heads import HeadPlan
    from boundcalc.commands.prove.command import ProveResult, prove
    from boundcalc.commands.rate.command import LeastMemoryResult, RateResult, rate
    from boundcalc.commands.risk import RiskResult, risk
    from boundcalc.commands.simulate import SimulationResult, simulate
    from boundcalc.commands.sweep.command import SweepResult, sweep
    from boundcalc.commands.sweep.heads import HeadSimulation, HeadSweep
    from boundcalc.commands.train.command import TrainResult, train
    from boundcalc.commands.verify import VerifyResult, verify
    from boundcalc.errors import AccuracyError, BoundcalcError, InputError
    from boundcalc.heads.learner import ContinualRidge
    from boundcalc.model.options import Task
    from boundcalc.model.problem import Problem
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'boundcalc' has no attribute {name!r}")
        return getattr(import_module(f"boundcalc.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
