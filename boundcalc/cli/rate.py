"""The options and help of `rate`, whose work is done in commands/rate.

cli/options.py turns the signature into flags, and the docstring is the command's help.
"""

from typing import TYPE_CHECKING, Annotated, Any

from boundcalc.cli.options import Plot, option
from boundcalc.cli.output import Output, check_plot_path, write_plot
from boundcalc.cli.progress import progress_bar
from boundcalc.cli.statements import Let

if TYPE_CHECKING:
    from boundcalc.model.problem import Problem

_QUANTITY = (
    "Find the rate of this learner, or of an expression such as grcl/joint, 'ocl - joint' or "
    "'sum(mu*q(mu))'. Here ocl is ordinary continual learning, and grcl (the default) is "
    "generalised regularised continual learning."
)
_CLAIM = "Test this claim: Theta(...), O(...), Omega(...), o(...) or omega(...) of an expression in n."
_ASSUME = "Assume a condition on the symbols, such as 'b > a'. May repeat."
_LEAST_MEMORY = "Find the least memory n^kappa with which each learner has the order of joint learning."
_CONDITIONS = "Also show whether the tasks are jointly learnable, and the paper's conditions (8) and (10)."


def rate(
    problem: "Problem",
    output: Output,
    of: Annotated[str, option("--of", "EXPRESSION", _QUANTITY)] = "grcl",
    part: Annotated[
        str, option("--part", "PART", "Take this part of the risk: bias, variance or risk (the default).")
    ] = "risk",
    expect: Annotated[str | None, option("--expect", "CLAIM", _CLAIM)] = None,
    assume: Annotated[list[str] | None, option("--assume", "CONDITION", _ASSUME)] = None,
    least_memory: Annotated[bool, option("--least-memory", None, _LEAST_MEMORY)] = False,
    conditions: Annotated[bool, option("--conditions", None, _CONDITIONS)] = False,
    plot: Plot = None,
    let: Let = None,
) -> int:
    """The order of the risk as n grows, and whether your claim about it is right.

    Up to three symbols may stand in exponents, as in --spectrum powerlaw:a --k 'n^c'. With two, --plot draws
    the phase diagram.

    With --expect, exits 0 if the claim holds, 1 if it fails, and 3 if it is undecided.

    Example: boundcalc rate --spectrum powerlaw --alpha 2 --of joint --expect 'Theta(n^-0.5)'
    """
    from boundcalc.commands.rate.command import rate, require_two_symbols
    from boundcalc.commands.rate.question import read_question

    check_plot_path(plot)
    if plot:
        require_two_symbols(read_question(problem, "joint" if least_memory else of, let=let).symbols)
    asked: dict[str, Any] = {"of": of, "part": part, "expect": expect, "let": let, "assume": assume}
    asked |= {"conditions": conditions, "least_memory": least_memory}
    with progress_bar("Deriving the rate") as progress:
        result = rate(problem, **asked, progress=progress)
    output.emit(result)
    write_plot(plot, result)
    return int(result.exit_code())
