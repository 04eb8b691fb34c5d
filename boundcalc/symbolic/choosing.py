"""From the arguments of `formula` to its subject (subject.py): the risk or the statements to write out."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import sympy

from boundcalc.errors import InputError, blaming, quoted, suggestion
from boundcalc.problem.parsed import MEMORY_OPTIONS, Parsed, check_design, number
from boundcalc.problem.problem import NumberLike
from boundcalc.problem.syntax import CONSTANTS, FUNCTIONS, names
from boundcalc.symbolic.claims import ExactRisk, Lemmas, Theorems
from boundcalc.symbolic.gaussian import GaussianRisk, GaussianTheorems
from boundcalc.symbolic.general_onehot import GeneralOptions
from boundcalc.symbolic.options import converted, free_names
from boundcalc.symbolic.subject import Subject, distinct
from boundcalc.theory.learners import LEARNERS
from boundcalc.theory.statements import registry
from boundcalc.theory.statements.language import COORDINATE_NAMES, PROBLEM_NAMES
from boundcalc.theory.statements.reading import Lets, StatementFile, read_statements, read_tasks
from boundcalc.theory.statements.statement import Sigma, Statement

_RISKS = {"exact": LEARNERS["grcl"], **LEARNERS}
_DEFAULT_SIZES = {"replay": "M", "projection": "K"}
_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*")


def is_about_symbols(assumption: str, parsed: Parsed | None, is_statement: bool) -> bool:
    """Whether an --assume restricts the problem's symbols. If not, it is a hypothesis of the statement."""
    if not is_statement or parsed is None:
        return not is_statement
    words = set(_WORD.findall(assumption)) - {*FUNCTIONS, *CONSTANTS, "n"}
    if not words:  # it is about n alone, and only a hypothesis may be an equation
        return not re.search(r"≠|[^<>]=", assumption)
    symbols = free_names(parsed)
    return words <= symbols or (bool(words & symbols) and not (words - symbols) & {*COORDINATE_NAMES})


def number_of_tasks(given: NumberLike | None, parsed: Parsed | None) -> int | None:
    """The problem's number of tasks, or else the one that --tasks gives."""
    asked = None if given is None else read_tasks(given)
    if parsed is None:
        return asked
    if asked not in (None, len(parsed.tasks)):
        raise InputError(
            f"--tasks: the problem has {len(parsed.tasks)} tasks; drop --tasks, and add tasks with --task"
        )
    return len(parsed.tasks)


def is_statement(id: str | None) -> bool:
    return id not in _RISKS


def chosen_statements(
    id: str | None,
    bound: str | None,
    let: Lets,
    assume: Sequence[str],
    reg: str | None,
    file: StatementFile,
    tasks: int | None,
) -> dict[str, Statement]:
    """The statements that `id` names, with their parts and corrected forms. Without an id, the user's.

    `tasks` is the number of tasks of the problem, or the one that was asked for.
    """
    if id is not None and bound is not None:
        raise InputError(f"--bound: give a statement or the id {quoted(id)}, not both")
    if id is None and bound is None and file is None:
        raise InputError("give an ID, such as exact or theorem2, or a statement with --bound")
    if not is_statement(id):
        if let or file is not None:
            raise InputError(f"{'--let' if let else '--statements'}: {id} is not a statement; drop it")
        return {}
    ids = []
    if id is not None:
        own = {} if file is None else read_statements(let=let, statements=file, problem_tasks=tasks)
        known, id = [*registry.STATEMENTS, *own], registry.OTHER_NAMES.get(id, id)
        if not (ids := [name for name in known if f"{name}.".startswith(f"{id}.")]):
            choices = distinct([*_RISKS, *(name.partition(".")[0] for name in known)])
            raise InputError(f"unknown formula {quoted(str(id))}; {suggestion(str(id), choices)}")
    chosen = read_statements(
        ids, bound=bound, let=let, assume=assume, reg=reg, statements=file, design=None, problem_tasks=tasks
    )
    if assume and any(statement.gaussian for statement in chosen.values()):
        raise InputError(f"--assume: {id} takes only inequalities in the symbols of a problem")
    return chosen


def subject_of(
    id: str | None,
    statements: Sequence[Statement],
    design: str | None,
    parsed: Parsed | None,
    general: Mapping[str, Any],
    tasks: int | None = None,
) -> tuple[Subject, str]:
    """The subject and its design. `general` has the options that were given without a problem."""
    if design is not None:
        check_design(design)
    is_gaussian = any(x.gaussian for x in statements) or (id in ("exact", "ocl") and design == "gaussian")
    own = "gaussian" if is_gaussian else "onehot"
    if design not in (None, own):
        raise InputError(
            f"--design: {id or 'your statement'} is a formula of the {own} design only; drop --design"
        )
    for statement in statements if parsed is None and tasks else ():
        if statement.tasks != tasks:
            raise InputError(f"--tasks: {statement.id} is about {statement.tasks} tasks; drop --tasks")
    if is_gaussian:
        if parsed is None and tasks not in (None, 2):
            raise InputError("--tasks: in the Gaussian design only two tasks are written out; drop it")
        for option in general:
            raise InputError(f"--{option}: in the Gaussian design only plain OCL is written out; drop it")
        return GaussianTheorems(statements) if statements else GaussianRisk(), own
    options = _general_options(general, taken={name for x in statements for name in x.names} - {"M"})
    if not statements:
        asked = (
            parsed.memories if parsed else [x for x, option in MEMORY_OPTIONS.items() if option in general]
        )
        learners = [_RISKS[str(id)], *(LEARNERS[name] for name in asked if id == "exact")]
        differ = (parsed.w2 or parsed.noise2) if parsed else general.keys() & {"w2", "noise2"}
        return ExactRisk(learners, options, bool(differ), tasks or 2), own
    kinds = {(x.sigma, x.tasks, x.pointwise, x.own and x.texts[0].assume) for x in statements}
    if len(kinds) > 1:
        ids = ", ".join(x.id for x in statements)
        raise InputError(f"the statements have different hypotheses; name one of them: {ids}")
    return (Lemmas if statements[0].pointwise else Theorems)(statements, options), own


def _general_options(given: Mapping[str, Any], taken: set[str]) -> GeneralOptions:
    def value(option: str, default: str | None = None) -> Any:
        if (text := given.get(option, default)) is None:
            return None
        tree = number(f"--{option}", text).value
        with blaming(f"--{option}"):
            for name in names(tree) & {*COORDINATE_NAMES, "d"} - {default}:
                raise InputError(f"{name} has another meaning here; choose another name")
            if (found := converted(tree, {})).is_negative:
                raise InputError("it is negative; give 0 or more")
            return found if option == "noise2" or found.is_Symbol else sympy.floor(found)

    sigma, w2 = given.get("reg", "asked"), given.get("w2")
    if "reg" in given and sigma not in get_args(Sigma)[1:]:
        raise InputError("--reg: without --spectrum give a kind of Σ: none, l2, head or topk")
    if w2 is not None and not (str(w2).isidentifier() and w2 not in (*COORDINATE_NAMES, *PROBLEM_NAMES)):
        raise InputError("--w2: without --spectrum give a new name for the vector, such as v")
    letters = {name: letter + "_0" * (letter in taken) for name, letter in _DEFAULT_SIZES.items()}
    sizes = {name: value(option, letters.get(name, option)) for name, option in MEMORY_OPTIONS.items()}
    return GeneralOptions(sigma, sizes, w2, value("noise2"))
