from typing import TYPE_CHECKING, Annotated, Any, cast

from boundcalc.cli.options import option
from boundcalc.cli.progress import progress_bar
from boundcalc.cli.statements import Let
from boundcalc.cli.writing import Output

if TYPE_CHECKING:
    from boundcalc.problem.problem import Problem

_QUANTITY = (
    "A learner (default: grcl), or an expression such as grcl/joint, 'ocl - joint' or 'sum(mu*q(mu))'."
)
_CLAIM = "Theta(...), O(...), Omega(...), o(...) or omega(...) of an expression in n."


def rate(
    problem: "Problem",
    output: Output,
    of: Annotated[str, option("--of", "EXPRESSION", _QUANTITY)] = "grcl",
    part: Annotated[str, option("--part", "PART", "bias, variance or risk (the default).")] = "risk",
    expect: Annotated[str | None, option("--expect", "CLAIM", _CLAIM)] = None,
    let: Let = None,
) -> int:
    """The order of the risk as n grows, and whether your claim about it is right.

    An exponent may be a symbol, as in --alpha a.

    With --expect, exits 0 if the claim holds, 1 if it fails, and 3 if the evidence cannot tell.

    Example: boundcalc rate --spectrum powerlaw --alpha 2 --of joint --expect 'Theta(n^-0.5)'
    """
    from boundcalc.commands.rate import rate

    with progress_bar("Reading the risk") as progress:
        result = rate(problem, of=of, part=cast(Any, part), expect=expect, let=let, progress=progress)
    output.emit(result)
    return result.exit_code()
