"""The options and help of the commands on statements: `check`, `audit`, `prove` and `formula`.

A statement is a bound such as 'grcl <~ joint', from the paper or from the user. cli/options.py turns each
signature into flags, and the docstring is the command's help.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, cast

import typer

from boundcalc.cli.options import SEED_HELP, option
from boundcalc.cli.output import Output
from boundcalc.cli.progress import progress_bar
from boundcalc.errors import InputError, quoted

if TYPE_CHECKING:
    from boundcalc.model.problem import Problem

_PANEL = "A statement of your own"
_GAUSSIAN = "Gaussian design"
_IN_N = "It may depend on n."
_ONLY_HELP = (
    "Check only these, by the ids in the full table: proposition1, theorem2, corollary6, lemma12 and so on."
)
_FORMULA_HELP = (
    "What to write out: exact (the risk of generalised regularised continual learning, GRCL), ocl "
    "(ordinary continual learning), joint, replay, projection, average, or a statement such as theorem2 "
    "or lemma12."
)
_ASSUME_HELP = (
    "Assume a condition on the problem's symbols, such as 'p >= 1/n', or add a hypothesis to the "
    "statement. May repeat."
)

Bound = Annotated[
    str | None,
    option(
        "--bound",
        "'LEFT <~ RIGHT'",
        "State a bound, such as 'grcl <~ joint'. The relations <~, >~ and ~ hold up to a constant "
        "factor, and <=, >= and = hold exactly. Use the risks joint, ocl and grcl, or a part such as "
        "ocl.bias or ocl.variance; the numbers n, d and sigma2; and sum(TERM) over the coordinates. "
        "In a term, mu and lambda are the eigenvalues of the two tasks, gamma is that of Sigma, and w "
        "is the true weight. The conditions J and K say that mu, or lambda, is at least 1/n, as in "
        "sum(if(K, mu/lambda, 0)).",
        _PANEL,
    ),
]
Let = Annotated[
    list[str] | None, option("--let", "'NAME = EXPR'", "Define an abbreviation. May repeat.", _PANEL)
]
Statements = Annotated[
    Path | None,
    option("--statements", "FILE", "Read statements, each with its id, from this TOML file.", _PANEL),
]
Tasks = Annotated[
    str | None, option("--tasks", "T", "The number of tasks that the statement is about. Default: 2.", _PANEL)
]
Strict = Annotated[
    bool, option("--strict", None, "Exit 1 also if a statement fails only by a known erratum of the paper.")
]


class OwnStatement(TypedDict):
    """The options with which a user states a bound."""

    bound: Bound
    let: Let
    assume: Annotated[
        list[str] | None,
        option(
            "--assume",
            "CONDITION",
            "Assume that this holds at every coordinate, as in 'mu <= 2*lambda'. May repeat.",
            _PANEL,
        ),
    ]
    statements: Statements


class GeneralStatement(OwnStatement):
    """A statement about all problems has no one problem to tell its learners, so these options do."""

    reg: Annotated[
        str | None,
        option(
            "--reg",
            "KIND",
            "The penalty matrix Sigma of generalised regularised continual learning (GRCL) that the "
            "statement is about: none, l2, head (the eigenvalues of task 1 that are at least 1/n) or topk "
            "(the k largest, for every k). Default: every diagonal Sigma.",
            _PANEL,
        ),
    ]
    tasks: Tasks
    ridge: Annotated[str | None, option("--ridge", "RHO", f"The ridge of every fit. {_IN_N}", _PANEL)]
    strength: Annotated[
        str | None,
        option("--strength", "C", f"The factor of a Sigma of the kind head or topk. {_IN_N}", _PANEL),
    ]
    decay: Annotated[
        str | None,
        option(
            "--decay", "R", f"The factor by which a task's part of Sigma falls each task. {_IN_N}", _PANEL
        ),
    ]
    average: Annotated[
        str | None,
        option("--average", "ETA", f"The share by which the learner average moves. {_IN_N}", _PANEL),
    ]


def check(
    problem: "Problem",
    output: Output,
    statement: OwnStatement,
    more_ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="Check only these statements, as with --only."),
    ] = None,
    only: Annotated[list[str] | None, option("--only", "ID...", _ONLY_HELP)] = None,
    constants: Annotated[
        str | None,
        option(
            "--constants",
            "LO,HI",
            "A bound holds if the ratio of its sides is in this range. Default: 1/5,2 in the one-hot design.",
        ),
    ] = None,
    strict: Strict = False,
    runs: Annotated[str | None, option("--runs", "R", "Simulate this many data sets.", _GAUSSIAN)] = None,
    seed: Annotated[str | None, option("--seed", "S", SEED_HELP, _GAUSSIAN)] = None,
    b1: Annotated[
        str | None,
        option(
            "--b1",
            "B",
            "The head sets of Theorems 18 and 19 have at most B*n members. Default: 1/2.",
            _GAUSSIAN,
        ),
    ] = None,
    b2: Annotated[
        str | None,
        option(
            "--b2",
            "B",
            "The tail outside a head set has an effective rank of at least B*n. Default: 1.",
            _GAUSSIAN,
        ),
    ] = None,
) -> int:
    """Whether each statement of the paper, or your own, holds on this problem, and by what ratio.

    Example: boundcalc check --spectrum powerlaw --alpha 2 --k 10
    """
    from boundcalc.commands.check.command import check

    ids = [name.strip() for text in [*(only or ()), *(more_ids or ())] for name in text.split(",")]
    with progress_bar("Simulating") as progress:
        result = check(
            problem,
            only=ids,
            **statement,
            constants=constants,
            runs=runs,
            seed=seed,
            b1=b1,
            b2=b2,
            progress=progress,
        )
    output.emit(result)
    return result.exit_code(strict=strict)


def audit(
    output: Output,
    statement: GeneralStatement,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="The statements to audit, such as corollary6. Default: all."),
    ] = None,
    constants: Annotated[
        str | None,
        option(
            "--constants",
            "LO,HI",
            "A bound holds if the ratio of its sides stays in this range. Default: any constants.",
        ),
    ] = None,
    seed: Annotated[str, option("--seed", "S", "The seed of the random search. Default: 0.")] = "0",
    strict: Strict = False,
) -> int:
    """Decide a statement over all problems, and search them for its constants.

    Example: boundcalc audit --bound 'grcl <~ joint' --reg head
    """
    from boundcalc.commands.audit.command import audit

    with progress_bar("Searching") as progress:
        result = audit(
            ids or (),
            **cast(Any, statement),
            constants=constants,
            seed=seed,
            progress=progress,
        )
    output.emit(result)
    return result.exit_code(strict=strict)


def prove(
    output: Output,
    statement: GeneralStatement,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="The statements to prove, such as theorem2. Default: all."),
    ] = None,
    up_to_constant: Annotated[
        bool,
        typer.Option("--up-to-constant", help="Stop once the bound is decided; seek no explicit constants."),
    ] = False,
    within: Annotated[
        str | None,
        option("--within", "F", "Prove constants within this factor of the extreme ratios. Default: 1.25."),
    ] = None,
    constants: Annotated[
        str | None, option("--constants", "LO,HI", "Prove the bound with this lower and this upper constant.")
    ] = None,
    seconds: Annotated[
        str | None, option("--seconds", "S", "Search at most this long for each statement. Default: 120.")
    ] = None,
    certificate: Annotated[
        Path | None, option("--certificate", "FILE", "Save the proofs in this file.")
    ] = None,
    recheck: Annotated[
        Path | None, option("--recheck", "FILE", "Check saved proofs. Exit 1 if they do not hold up.")
    ] = None,
) -> int:
    """Prove a bound for all problems, or refute it by a family of them.

    Example: boundcalc prove --bound 'grcl <~ joint' --reg head
    """
    from boundcalc.commands.prove.command import prove

    with progress_bar("Proving" if recheck is None else "Checking") as progress:
        result = prove(
            ids or (),
            **cast(Any, statement),
            up_to_constant=up_to_constant,
            within=within,
            constants=constants,
            seconds=seconds,
            certificate=certificate,
            recheck=recheck,
            progress=progress,
        )
    output.emit(result)
    return result.exit_code()


def formula(
    optional_problem: "Problem | None",
    general: dict[str, Any],
    output: Output,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help=_FORMULA_HELP)] = None,
    bound: Bound = None,
    let: Let = None,
    tasks: Tasks = None,
    tight: Annotated[
        bool,
        typer.Option(
            "--tight", help="Give matching upper and lower bounds for a learner, free of expectations."
        ),
    ] = False,
    statements: Statements = None,
    at: Annotated[
        list[str] | None, option("--at", "NAME=VALUE", "Give a symbol a value, and evaluate. May repeat.")
    ] = None,
    assume: Annotated[list[str] | None, option("--assume", "CONDITION", _ASSUME_HELP)] = None,
) -> None:
    """The expression itself: the general statement, or a problem's own, where unknown names are symbols.

    Example: boundcalc formula exact --spectrum p,1-p --gamma g --sigma2 s --n n
    """
    from boundcalc.commands.formula.command import formula

    own: dict[str, Any] = {"bound": bound, "let": let, "assume": assume, "statements": statements}
    output.emit(
        formula(
            id, optional_problem, at=_values_of_symbols(at or []), tasks=tasks, tight=tight, **own, **general
        )
    )


def _values_of_symbols(texts: list[str]) -> dict[str, str]:
    """The values of --at by name: ["n=100, p=1/2"] gives {"n": "100", "p": "1/2"}."""
    from boundcalc.language.parser import split_list

    settings: dict[str, str] = {}
    for text in (part for whole in texts for part in split_list(whole)):
        name, _, value = (part.strip() for part in text.partition("="))
        if not name.isidentifier() or not value:
            raise InputError(f"cannot read {quoted(text)}; write it as n=100", option="--at")
        if settings.setdefault(name, value) != value:
            raise InputError(f"{name} has two values; give one", option="--at")
    return settings
