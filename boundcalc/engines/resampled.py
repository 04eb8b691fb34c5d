"""The real rows of features. No formula gives a risk on them, so all that is known is the floor."""

from fractions import Fraction

from boundcalc.engines.engine import Engine
from boundcalc.engines.result import RiskResult
from boundcalc.gaussian.learners import GaussianLearners
from boundcalc.gaussian.matrices import best_fit
from boundcalc.io.output.numbers import number
from boundcalc.model.instance import Instance
from boundcalc.model.learners import learners_of
from boundcalc.results.methods import Method, Methods
from boundcalc.results.summary import summarize


class _ResampledEngine(Engine):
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


ENGINE = _ResampledEngine()
