from typing import TYPE_CHECKING, Annotated

from boundcalc.cli.options import option
from boundcalc.cli.writing import Output

if TYPE_CHECKING:
    from boundcalc.problem.problem import Problem


def risk(
    problem: "Problem",
    output: Output,
    terms: Annotated[bool, option("--terms", None, "Also show where the risk comes from.")] = False,
) -> None:
    """The bias and variance, exactly and by the paper's formulas.

    Example: boundcalc risk --spectrum powerlaw --alpha 2 --k 10
    """
    from boundcalc.commands.risk import risk

    output.emit(risk(problem, terms=terms))
