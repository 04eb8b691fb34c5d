"""The real rows of features. No formula gives a risk on them, so all that is known is the floor."""

from boundcalc.engines.engine import Engine
from boundcalc.problem.instance import Instance
from boundcalc.results.methods import Method, Methods
from boundcalc.results.risk import RiskResult
from boundcalc.results.summary import summarize
from boundcalc.theory.best_fit import best_fit
from boundcalc.theory.learners import learners_of


class _ResampledEngine(Engine):
    def risk(self, instance: Instance, *, terms: bool = False, corollaries: bool = True) -> RiskResult:
        matrices, floor = instance.parsed.matrices, 0.0
        if matrices and (instance.parsed.targets or instance.signals_differ):
            floor = best_fit(instance, matrices.roots_in(int(instance.d))).floor
        return RiskResult(
            problem=summarize(instance),
            accuracy="double",
            floor=floor,
            methods=Methods.of({learner.name: Method() for learner in learners_of(instance)}),
            warnings=instance.warnings,
        )


ENGINE = _ResampledEngine()
