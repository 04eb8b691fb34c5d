"""An engine gives the risk of every learner for one kind of inputs. Commands ask it, whatever the kind.

An `Instance` is a problem with every value worked out. Its inputs are one-hot (Assumption 3), Gaussian, or
the real rows of the user's features. A `Method` holds one learner's figures, and `Methods` those of all, by
name.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from boundcalc.engines.result import RiskResult
from boundcalc.errors import InputError
from boundcalc.model.instance import Instance
from boundcalc.model.sigma import BestScalar
from boundcalc.numerics.sums import Accuracy
from boundcalc.results.methods import Method, Methods


class Engine(ABC):
    def unsupported(self, instance: Instance) -> InputError | None:
        """The refusal to raise if it can give no risk at all for this problem of its design."""
        if instance.searched:
            name = instance.searched[0]
            return InputError(
                f"the best value is known only in the one-hot design; use `sweep --over {name}=RANGE`",
                option=f"--{name}",
            )
        if isinstance(instance.reg, BestScalar):
            return InputError(
                "the best γ is known only in the one-hot design; use `sweep --over gamma=RANGE`",
                option="--gamma",
            )
        return None

    @abstractmethod
    def risk(self, instance: Instance, *, terms: bool = False, corollaries: bool = True) -> RiskResult:
        """Each learner's risk.

        With `terms`, the result also splits the risk into its parts. With `corollaries`, it also has those of
        the paper's bounds that apply: the corollaries about the chosen Σ, or Theorems 18 and 19.
        """

    def over_ranks(
        self, instance: Instance, ranks: Sequence[int], first: RiskResult
    ) -> tuple[list[Methods[Method]], Accuracy] | None:
        """The risks under a Σ of each rank, if there is a quicker way than one by one.

        `first` is the risk of `instance`, which has the first of the ranks.
        """
        return None

    def over_memories(
        self, instance: Instance, sizes: Sequence[int], first: RiskResult, report: Callable[[int], None]
    ) -> tuple[list[Methods[Method]], Accuracy] | None:
        """As `over_ranks`, where projection and replay get each size too. `report` is told the sizes done."""
        return None


def engine_for(instance: Instance) -> Engine:
    """The engine for the problem's inputs. Only that one is imported, so that commands start quickly."""
    engine: Engine
    if instance.parsed.inputs == "onehot":
        from boundcalc.engines.onehot import OneHotEngine

        engine = OneHotEngine()
    else:
        from boundcalc.engines.gaussian import GaussianEngine, RealRowsEngine

        engine = RealRowsEngine() if instance.parsed.resample else GaussianEngine()
    if refusal := engine.unsupported(instance):
        raise refusal
    return engine
