"""From the arguments of a command to its statements: the paper's by id, and a user's as text or in a file.

Every mistake in a statement's text is raised here, before any work starts. A user may also add assumptions to
one of the paper's statements, or choose its Σ. The options and a statement combine by these rules:

- The number of tasks is the statement's own, if it has one: a file may give it, and the paper's are about
  two. Otherwise it is that of --tasks, or else that of the problem, or else two. Corollary 11 takes any
  number from three. A --tasks that contradicts a statement's own number is refused.
- Σ is the one that the statement is about, or else that of --reg. If neither names one, Σ is "asked": it is
  left to the problem that the statement is held against, and in a proof it is any diagonal Σ.
- The *knobs* are settings that the paper's learners lack: a ridge, a strength and a decay of Σ, and a share
  of averaging. So they apply only to a user's own statements.

`Statement.settled` records the first two choices, and adds the hypotheses that they imply.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, get_args

from boundcalc import limits
from boundcalc.errors import InputError, blaming, mention, printable, quoted, suggestion
from boundcalc.language.tree import Expression, Node, names, walk
from boundcalc.language.values import value
from boundcalc.model.learners import GRCL
from boundcalc.model.parsed import BEST, KNOBS, count_option, number
from boundcalc.model.problem import NumberLike
from boundcalc.numerics.reals import compare
from boundcalc.paper import gaussian
from boundcalc.paper.theorems import LEMMAS, THEOREMS
from boundcalc.statements.statement import KNOB_RANGES, CaseText, KnobTexts, Sigma, Statement, is_pointwise
from boundcalc.statements.vocabulary import (
    FROZEN_AT,
    KEPT_AT,
    SHARES,
    Vocabulary,
    expanded,
    require_tasks,
    spelt_out,
)

Lets: TypeAlias = Mapping[str, Any] | Sequence[str] | str | None
"""Abbreviations: a mapping from names to expressions, or texts of the form NAME = EXPRESSION."""
Assumptions: TypeAlias = Sequence[str] | str | None
StatementFile: TypeAlias = str | PathLike[str] | None

STATEMENTS = {statement.id: statement for statement in (*THEOREMS, *LEMMAS)} | gaussian.STATEMENTS
"""The paper's statements in both designs, by id."""
OTHER_NAMES = {"example8": "corollary8", "theorem10": "theorem2"}
"""The paper's main text calls Corollary 8 an example, and Theorem 10 is Theorem 2 on network features."""

_FORMAT = 1  # the version of a file of statements
_KNOB_OPERATIONS = ("+", "*", "neg", "inv", "^", "sqrt", "exp", "log", "min", "max", "abs")
"""The operations that the options of a problem and the language of statements both have."""
_KEYS = ("id", "bound", "let", "assume", "reg", "tasks", *KNOBS)
_ID = re.compile(r"\w[\w.+-]{0,79}")


class ParsedSide(NamedTuple):
    """One side of a statement, about a whole problem."""

    tree: Expression
    lets: Mapping[str, Expression]
    expanded: Expression
    """The tree without abbreviations, and with one spelling for each name, such as mu for p1."""


def read_side(text: str, let: Lets = None, tasks: int = 2, equal_samples: bool = True) -> ParsedSide:
    """An expression such as `ocl - joint`, whose rate in n is asked for on a problem of this many tasks."""
    vocabulary = _vocabulary(let)
    tree = vocabulary.value(text)
    whole = expanded(tree, vocabulary.lets)
    if is_pointwise([whole]):
        raise InputError(f"{quoted(text)} belongs to one coordinate; put it inside sum(...)")
    require_tasks(names(whole), tasks)
    whole = spelt_out(whole, tasks, equal_samples)
    # These name replay's size, the least entry of the top k, and the sets that Σ or projection holds at each
    # task. The derivation of a rate has no value for them.
    if refused := names(whole) & {"M", "cut", *KEPT_AT, *FROZEN_AT}:
        raise InputError(f"a rate cannot use {min(refused)}; write what it stands for in n and i")
    return ParsedSide(tree, vocabulary.lets, whole)


def read_tasks(given: NumberLike, option: str = "--tasks") -> int:
    """The number of tasks that a statement is about."""
    return count_option(option, given, 2, limits.STATEMENT_TASKS)


def read_sigma(reg: Any) -> Sigma:
    """The kind of Σ that --reg names, or "asked" if it is not given."""
    kinds: tuple[Sigma, ...] = get_args(Sigma)[1:]
    if reg is not None and reg not in kinds:
        raise InputError(
            f"{quoted(str(reg))} is not a kind of Σ; choose from {', '.join(kinds)}, without a size"
        )
    return next((kind for kind in kinds if kind == reg), "asked")


def read_knobs(given: Mapping[str, Any]) -> dict[str, str]:
    """The texts of the knobs among these arguments, with every mistake in them raised at once."""
    texts = {}
    for name in KNOBS:
        if given.get(name) is not None:
            typed = number(f"--{name}", given[name])
            with blaming(typed.option):
                _require_valid_knob(name, typed.value)
            texts[name] = typed.text
    return texts


def _require_valid_knob(name: str, tree: Expression) -> None:
    if tree == BEST:
        raise InputError("the best value depends on the problem; give a number, or an expression in n")
    if unknown := names(tree) - {"n"}:
        raise InputError(f"unknown name {quoted(min(unknown))}; give a number, or an expression in n")
    for part in walk(tree):
        if isinstance(part, Node) and part.op not in _KNOB_OPERATIONS:
            raise InputError(f"a statement cannot use {part.op}; write it with powers, exp, log, min and max")
    if names(tree):
        return
    constant = value(tree, {})
    if name == "strength" and compare(constant, 0) == 0:
        raise InputError(f"Σ would be 0; give {mention('--reg none')} instead")
    if compare(constant, 0) < 0 or (name in SHARES and compare(constant, 1) > 0):
        raise InputError(f"it is out of range; a statement needs {KNOB_RANGES[name]}")


def read_statements(
    ids: str | Sequence[str] = (),
    *,
    bound: str | None = None,
    let: Lets = None,
    assume: Assumptions = None,
    reg: str | None = None,
    tasks: NumberLike | None = None,
    statements: StatementFile = None,
    design: str | None = "onehot",
    ids_option: str | None = None,
    problem_tasks: int | None = None,
    knobs: KnobTexts | None = None,
) -> dict[str, Statement]:
    """The statements that a command is asked about, by id.

    These are `bound`, under that id, and those that `ids` name in the paper or in the file `statements`.
    Without ids they are all of the user's, or else all of the paper's. `assume`, `reg`, `tasks` and `knobs`
    apply to each. All must be about `design`, unless that is None. A wrong id is blamed on `ids_option`.
    A command that has a problem gives `problem_tasks`, which then serves each statement that allows it.
    """
    vocabulary = _vocabulary(let)
    definitions = vocabulary.definitions
    with blaming("--assume"):
        assumed = _texts(assume)
        for text in assumed:
            vocabulary.condition(text)
    with blaming("--reg"):
        sigma = read_sigma(reg)
    asked_tasks = None if tasks is None else read_tasks(tasks)
    usual_tasks = asked_tasks or problem_tasks or 2
    from_file = {} if statements is None else _from_file(Path(statements), definitions, usual_tasks)
    has_own = bool(from_file) or bound is not None
    if ids:
        with blaming(ids_option) if ids_option else nullcontext():
            chosen = _picked(ids, STATEMENTS | from_file, design)
    elif has_own:
        chosen = from_file
    else:
        chosen = {name: known for name, known in STATEMENTS.items() if design in (None, known.design)}
    if (assumed or has_own) and design == "gaussian":
        raise InputError(
            "statements and assumptions of your own are about the one-hot design; drop it", option="--design"
        )
    if definitions and not (assumed or has_own):
        raise InputError(
            f"nothing uses the abbreviation; give {mention('--bound')}, or drop it", option="--let"
        )
    for name, statement in chosen.items():
        count = _tasks_of(statement, usual_tasks, asked_tasks, is_named=bool(ids))
        if problem_tasks in (None, count):  # otherwise it does not apply, whatever is assumed
            chosen[name] = _narrowed(statement, definitions, assumed, sigma, count)
    if bound is not None:
        with blaming("--bound"):
            chosen["bound"] = own_statement("bound", bound, definitions, assumed, reg, usual_tasks)
    chosen = {name: statement.with_knobs(knobs or {}) for name, statement in chosen.items()}
    for name, statement in chosen.items():
        if not statement.own and statement.turned.given:
            raise papers_learners_only(name, statement.turned.given[0])
    return chosen


def papers_learners_only(id: str, option: str) -> InputError:
    """The refusal of a knob for one of the paper's statements."""
    return InputError(
        f"{id} is about the paper's learners, which have no {option}; "
        f"state what you expect with {mention('--bound')}",
        option=f"--{option}",
    )


def require_shares(statements: Iterable[Statement]) -> None:
    """Raise InputError if a statement about all problems speaks of averaging, and gives it no share."""
    if any(statement.lacks_share for statement in statements):
        raise InputError(f"average needs a share; give one, as in {mention('--average 1/2')}")


def learners_in(statements: Iterable[Statement]) -> set[str]:
    """The names of the learners whose options bear on these statements. Those of GRCL are the Σ."""
    found = set()
    for statement in statements:
        found |= {learner.name for learner in statement.learners}
        if statement.uses_sigma or statement.sigma == "topk":  # the second is a hypothesis on the problem
            found.add(GRCL.name)
    return found


def idle_options(
    chosen: Mapping[str, Statement], let: Lets, constants: object, knobs: Iterable[str] = ()
) -> list[str]:
    """A note for each abbreviation that nothing uses, and for constants or knobs that apply to nothing."""
    used: set[str] = set()
    for statement in chosen.values():
        trees = [tree for case in statement.cases for tree in (case.left, case.right, *case.assumptions)]
        used.update(*map(names, [*trees, *statement.lets.values()]))
    notes = [
        f"{mention('--let')} {quoted(name)} has no effect, as nothing uses it."
        for name in _definitions(let)
        if name not in used
    ]
    if constants is not None and all(statement.has_constants for statement in chosen.values()):
        notes.append(f"{mention('--constants')} has no effect, as each statement has constants of its own.")
    for name in knobs:
        if not any(name in statement.knobs for statement in chosen.values()):
            reason = "with two tasks, or without Σ" if name == "decay" else "on what is stated"
            notes.append(f"{mention(f'--{name}')} has no effect {reason}.")
    return notes


def own_statement(
    name: str, bound: Any, let: Lets, assume: Assumptions, reg: str | None, tasks: int = 2
) -> Statement:
    """A user's statement, with every mistake in its text raised at once."""
    if not isinstance(bound, str):
        raise InputError("give the statement as text in quotes, as in 'grcl <~ joint'")
    statement = Statement(
        id=name,
        title="Your bound" if name == "bound" else name,
        summary=" ".join(bound.split()),
        texts=(CaseText(bound, _texts(assume)),),
        let=_definitions(let),
        own=True,
    )
    return statement.settled(read_sigma(reg), tasks)


def _picked(
    ids: str | Sequence[str], known: Mapping[str, Statement], design: str | None
) -> dict[str, Statement]:
    """The statements with these ids, in the order of `known`. All must be about the design."""
    wanted = {id for given in ([ids] if isinstance(ids, str) else ids) for id in _ids_meant(given, known)}
    chosen = {id: statement for id, statement in known.items() if id in wanted}
    for statement in chosen.values():
        if design not in (None, statement.design):
            raise _about_another_design(statement)
    return chosen


def _ids_meant(name: str, known: Mapping[str, Statement]) -> list[str]:
    """The ids that a user's name stands for. `Theorem 2` is `theorem2`, which means both of its parts."""
    if as_printed := re.fullmatch(r"([A-Za-z]+) (\d+)", name):
        name = as_printed[1].lower() + as_printed[2]
    name = OTHER_NAMES.get(name, name)
    if name in known:
        return [name]
    if re.search("[<>=~≤≥≲≳≍]", name):
        raise InputError(f"{quoted(name)} is no id; give a statement of your own with {mention('--bound')}")
    if parts := [id for id in known if id.startswith(f"{name}.")]:
        return parts
    raise InputError(f"unknown statement {quoted(name)}; {suggestion(name, known)}")


def _about_another_design(statement: Statement) -> InputError:
    if statement.design == "onehot":
        return InputError(f"{statement.id} is about the one-hot design; drop {mention('--design gaussian')}")
    return InputError(
        f"{statement.id} is about the Gaussian design. There the risk has no exact formula and is simulated, "
        "one problem at a time, so it can be neither searched nor proved; "
        "use `boundcalc check --design gaussian`"
    )


def _tasks_of(statement: Statement, usual: int, asked: int | None, is_named: bool) -> int:
    """The statement's number of tasks, which must agree with the one that --tasks `asked` for.

    Only Corollary 11, which is about three or more, follows the `usual` number. A request for all of the
    paper on two tasks may include it, and it then keeps its three.
    """
    is_flexible = not statement.own and statement.tasks > 2
    count = max(usual, statement.tasks) if is_flexible else statement.tasks
    if asked not in (None, count) and (is_named or not is_flexible):
        raise InputError(
            f"{statement.id} is about {count} tasks; drop {mention('--tasks')}, or name other statements",
            option="--tasks",
        )
    return count


def _narrowed(
    statement: Statement, let: Mapping[str, str], assumed: tuple[str, ...], sigma: Sigma, tasks: int
) -> Statement:
    """The statement with the further assumptions, the Σ and the number of tasks that the options give."""
    if sigma not in ("asked", statement.sigma) and statement.sigma != "asked":
        raise InputError(
            f"{statement.id} is about {mention(f'--reg {statement.sigma}')}; drop {mention('--reg')}",
            option="--reg",
        )
    if assumed:
        for name in let.keys() & (statement.let.keys() | statement.names):
            if let[name] != statement.let.get(name):
                raise InputError(
                    f"{statement.id} has a {name} of its own; choose another name", option="--let"
                )
        texts = tuple(text._replace(assume=(*text.assume, *assumed)) for text in statement.texts)
        statement = replace(statement, texts=texts, let={**let, **statement.let}, narrowed=True)
    elif sigma == "asked" and tasks == statement.tasks:
        return statement
    with blaming(statement.id):
        return statement.settled(sigma, tasks)


def _texts(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise InputError("give text in quotes, or a list of such texts")
    return tuple(texts)


def _definitions(let: Lets) -> dict[str, str]:
    if isinstance(let, Mapping):
        return {str(name): str(text) for name, text in let.items()}
    definitions: dict[str, str] = {}
    for text in _texts(let):
        name, equals, meaning = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"cannot read {quoted(text)}; write NAME = EXPRESSION")
        if definitions.setdefault(name, meaning) != meaning:
            raise InputError(f"{quoted(name)} is defined twice; keep one")
    return definitions


def _vocabulary(let: Lets) -> Vocabulary:
    with blaming("--let"):
        return Vocabulary(_definitions(let))


def _from_file(path: Path, shared: Mapping[str, str], usual_tasks: int) -> dict[str, Statement]:
    from boundcalc.model.problem_file import KEYS, read_toml

    with blaming("--statements"), blaming(printable(str(path))):
        content = read_toml(path, "file")
        if content.pop("format", _FORMAT) != _FORMAT:
            raise InputError(f"this release reads format {_FORMAT} only; upgrade boundcalc")
        tables = content.pop("statement", [])
        if unknown := content.keys() - {*KEYS, "claim"}:  # a problem file may hold statements too
            key = min(unknown)
            raise InputError(f"unknown key {quoted(key)}; begin each statement with the line [[statement]]")
        if not (tables and isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
            raise InputError("write each statement as a [[statement]] table, with double brackets")
        found: dict[str, Statement] = {}
        for position, table in enumerate(tables, 1):
            with blaming(f"statement {position}"):
                name = _checked_id(table, found)
                let = {**shared, **_definitions(table.get("let"))}
                tasks = read_tasks(table["tasks"], "tasks") if "tasks" in table else usual_tasks
                own = own_statement(name, table["bound"], let, table.get("assume"), table.get("reg"), tasks)
                found[name] = replace(own, knobs=read_knobs(table))
        return found


def _checked_id(table: Mapping[str, Any], earlier: Mapping[str, Statement]) -> str:
    if unknown := table.keys() - _KEYS:
        key = min(unknown)
        raise InputError(f"unknown key {quoted(key)}; {suggestion(key, _KEYS)}")
    name = table.get("id")
    if not (isinstance(name, str) and _ID.fullmatch(name) and "bound" in table):
        raise InputError("it needs a bound, and an id of up to 80 letters, digits, dots and dashes")
    has_parts = any(known.startswith(f"{name}.") for known in STATEMENTS)
    if has_parts or name in (*earlier, *STATEMENTS, *OTHER_NAMES, "bound"):
        raise InputError(f"the id {name} is taken; choose another")
    return name
