"""The [[claim]] tables of a problem file: a rate, a value, or a statement's verdict.

A claim such as `value = "methods.grcl.exact.risk"` with `equals = "1/24"` is about the file's problem, whose
options it may override. Reading a claim checks its keys and returns a function, which later runs the command
and compares the answer with what is claimed.

A *statement* is one of the paper's bounds, or the user's own. Its key `by` names the command that tests it:
`check` evaluates it on the file's problem, `audit` searches for a problem that breaks it, and `prove` tries
to decide it for all problems. The claim holds if that command's verdict is the expected one, even `fails`.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

from boundcalc.commands.risk import RiskResult, risk
from boundcalc.errors import InputError, blaming, quoted, suggestion
from boundcalc.io.output.numbers import DOUBLE_DIGITS, as_ball, is_number, written
from boundcalc.io.output.result import fields_of
from boundcalc.language.values import value
from boundcalc.model.instance import resolve
from boundcalc.model.parsed import KNOBS, InFolder, number
from boundcalc.model.problem import Problem, merged, parsed
from boundcalc.model.problem_file import KEYS, problem_options, read_problem_file
from boundcalc.numerics.reals import Real, ball, bits_for, compare, precision
from boundcalc.results.verdicts import ClaimVerdict, Verdict
from boundcalc.statements.reader import read_knobs, read_statements, require_shares
from boundcalc.statements.statement import Sigma, Statement

# A [[claim]] about a statement: checked on the file's problem, or audited or proved over all problems.


STATEMENT_KEYS = (
    "by",
    "verdict",
    "let",
    "assume",
    "tasks",
    "statements",
    "constants",
    "seed",
    "within",
    "seconds",
)
"""The keys of a claim that go with `statement` and with `bound`."""

_OPTIONS = {
    "check": ("constants", "seed"),
    "audit": ("tasks", "constants", "seed"),
    "prove": ("tasks", "constants", "within", "seconds"),
}
_FROM_PROVE = {"proved": "holds", "refuted": "fails"}
_NOT_REFUTED = "not-refuted"
"""The verdict of a claim that is content with a bound that holds or is undecided."""


class Finding(NamedTuple):
    verdict: ClaimVerdict
    found: str
    warnings: tuple[str, ...] = ()


def statement_claim(
    table: Mapping[str, Any], options: Mapping[str, Any], overrides: Mapping[str, Any], folder: Path
) -> tuple[str, Callable[[], Finding]]:
    """A claim's text, and how to run it. `options` are the file's problem, `overrides` the claim's keys."""
    by, expected = table.get("by", "check"), table.get("verdict", "holds")
    expected = _FROM_PROVE.get(expected, expected)
    verdicts = [*(verdict for verdict in get_args(Verdict) if verdict != "undecided"), _NOT_REFUTED]
    for key, given, known in (("by", by, _OPTIONS), ("verdict", expected, verdicts)):
        if not isinstance(given, str) or given not in known:
            raise InputError(f"unknown {key} {quoted(str(given))}; {suggestion(str(given), known)}")
    for key in table.keys() & {"tasks", "seed", "within", "seconds"} - {*_OPTIONS[by]}:
        raise InputError(f'{key} has no effect with by = "{by}"; remove it')
    asked = {key: table[key] for key in ("bound", "let", "assume") if key in table}
    if "statement" in table and "statements" in table:
        asked["statements"] = folder / str(table["statements"])
    name, settings = (
        table.get("statement", "bound"),
        {key: table[key] for key in _OPTIONS[by] if key in table},
    )
    ids = [] if "bound" in table else [name]
    if "constants" in settings:
        from boundcalc.commands.check.ratio_limits import read_constants

        read_constants(settings["constants"])

    def read(**more: Any) -> Statement:
        found = read_statements(ids, **asked, **more)
        if name not in found:
            raise InputError(f"unknown statement {quoted(name)}; {suggestion(name, found)}")
        return found[name]

    if by == "check":
        problem = Problem(**merged(options, overrides))
        instance = resolve(parsed(problem))
        statement = read(design=instance.parsed.design, problem_tasks=len(instance.tasks))
        scope, arguments = "", {"problem": problem, "only": ids}
    else:
        for key in overrides.keys() - {"reg", *KNOBS}:
            raise InputError(f'by = "{by}" is about every problem, so {key} has no effect; remove it')
        # The statement is read in three steps, as each needs the one before: to see whether it leaves Σ open
        # ("asked") and so takes the file's rule, to see which knobs bear on it with that Σ, and with those.
        shared, own = (_text(given.get("reg")) for given in (options, overrides))
        inherited = shared in get_args(Sigma) and read(tasks=table.get("tasks")).sigma == "asked"
        arguments = {"ids": ids, "reg": own or (shared if inherited else None)}
        about = {"reg": arguments["reg"], "tasks": table.get("tasks")}
        statement = read(**about)
        # The file's knobs, such as a ridge, serve a statement of the user's own, unless it has others.
        lent = [x for x in KNOBS if statement.own and x not in statement.knobs and statement.heeds(x)]
        knobs = read_knobs({**{knob: options.get(knob) for knob in lent}, **overrides})
        arguments |= knobs
        statement = read(**about, knobs=knobs)
        require_shares([statement])  # A statement about averaging must say with which share.
        scope = f" by {by}"
        if statement.sigma != "asked":
            scope += f", with reg {statement.sigma}"
        if "tasks" in table:
            scope += f", for {statement.tasks} tasks"
        scope += "".join(f", with {knob} {text}" for knob, text in statement.knobs.items())

    def run() -> Finding:
        verdict, found, warnings = _RUNNERS[by](name, **arguments, **asked, **settings)
        # An erratum is a known failure of a printed statement, which `prove` reports only as refuted.
        if by == "prove" and verdict == "fails" and expected == "erratum" and statement.erratum:
            verdict = "erratum"
        if expected == _NOT_REFUTED:
            return Finding("holds" if verdict in ("holds", "undecided") else "fails", found, warnings)
        agrees: ClaimVerdict = "holds" if verdict == expected else "fails"
        return Finding("undecided" if verdict == "undecided" else agrees, found, warnings)

    assumed = f" if {' and '.join(statement.texts[0].assume)}" if table.get("assume") else ""
    return f"{statement.summary if 'bound' in table else name}{assumed}: {expected}{scope}", run


def _text(reg: Any) -> Any:
    return reg.text if isinstance(reg, InFolder) else reg


def _check(name: str, **arguments: Any) -> tuple[str, str, tuple[str, ...]]:
    from boundcalc.commands.check.command import check

    result = check(**arguments)
    outcome = result.statements[name]
    ratio = "" if outcome.ratio is None else f", ratio {written(outcome.ratio, 4)}"
    # If no statement applies, `check` warns that nothing was checked, which the verdict already says.
    warnings = result.warnings[:-1] if result.is_empty() else result.warnings
    return outcome.verdict, outcome.verdict + ratio, warnings


def _audit(name: str, **arguments: Any) -> tuple[str, str, tuple[str, ...]]:
    from boundcalc.commands.audit.command import audit

    result = audit(**arguments)
    found = result.statements[name]
    if found.verdict in ("fails", "erratum"):
        detail = f" on {found.witness or found.family}"
    elif found.verdict == "undecided":
        detail = f": {found.note}"
    elif found.min_ratio and found.max_ratio:
        detail = f", ratios {found.min_ratio:.4g} to {found.max_ratio:.4g}"
    else:
        detail = ""
    return found.verdict, found.verdict + detail, result.warnings


def _prove(name: str, **arguments: Any) -> tuple[str, str, tuple[str, ...]]:
    from boundcalc.commands.prove.command import prove

    result = prove(**arguments)
    found = result.statements[name]
    ends = {"lower": found.lower, "upper": found.upper}
    details = {
        "proved": "".join(f", {end} {constant}" for end, constant in ends.items() if constant is not None),
        "refuted": f" on {found.witness}",
        "undecided": f": {found.note}",
    }
    return (
        _FROM_PROVE.get(found.verdict, "undecided"),
        found.verdict + details[found.verdict],
        result.warnings,
    )


_RUNNERS = {"check": _check, "audit": _audit, "prove": _prove}


__all__ = ["Claim", "Finding", "read_claims"]

_LIMITS = ("equals", "at_least", "at_most")
_KINDS = {
    "expect": ("of", "part", "let", "assume"),
    "value": (*_LIMITS, "tolerance"),
    "statement": STATEMENT_KEYS,
    "bound": STATEMENT_KEYS,
}
"""The key that makes each kind of claim, and the keys that go with it."""
_CLAIM_KEYS = tuple(dict.fromkeys(["name", *_KINDS, *(key for keys in _KINDS.values() for key in keys)]))
_TOLERANCE = Fraction(1, 10**6)  # relative; the default for `equals`
_DOUBLE_ERROR = Fraction(1, 10**11)  # the relative error allowed for in a value computed without digits
_SHOWN_DIGITS = 10


class Claim(NamedTuple):
    place: str
    """The file and the claim's number, for messages."""
    name: str | None
    kind: str
    text: str
    run: Callable[[], Finding]


def read_claims(path: Path) -> list[Claim]:
    """Every claim of a file, checked as far as can be done without running it."""
    options, tables = read_problem_file(path)
    shown = str(path) if str(path).isprintable() else quoted(str(path))
    if not tables:
        raise InputError(f"{shown}: it has no claim, so nothing would be verified; add a [[claim]] table")
    claims = []
    for count, table in enumerate(tables, 1):
        place = f"{shown}, claim {count}"
        try:
            claims.append(_claim(place, table, options, path.parent))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    return claims


def _claim(place: str, table: Mapping[str, Any], options: Mapping[str, Any], folder: Path) -> Claim:
    for key in table:
        if key not in (*_CLAIM_KEYS, *KEYS):
            raise InputError(f"unknown key {quoted(key)}; {suggestion(key, (*_CLAIM_KEYS, *KEYS))}")
    kinds = [key for key in _KINDS if key in table]
    if len(kinds) != 1:
        raise InputError("give exactly one of the keys expect (a rate), value, statement and bound")
    for kind, keys in _KINDS.items():
        for key in keys:
            if key in table and key not in _KINDS[kinds[0]]:
                raise InputError(f"{key} belongs to a claim with the key {kind}; remove it")
    for key in ("name", "of", "part", "verdict", *_KINDS):
        if not isinstance(table.get(key, ""), str):
            raise InputError(f"{key} must be text in quotes")
    overrides = problem_options({k: v for k, v in table.items() if k not in _CLAIM_KEYS}, folder)
    if kinds[0] in ("statement", "bound"):
        return Claim(
            place, table.get("name"), "statement", *statement_claim(table, options, overrides, folder)
        )
    problem = Problem(**merged(options, overrides))
    kind, read = ("rate", _rate_claim) if "expect" in table else ("value", _value_claim)
    return Claim(place, table.get("name"), kind, *read(table, problem))


def _rate_claim(table: Mapping[str, Any], problem: Problem) -> tuple[str, Callable[[], Finding]]:
    from boundcalc.commands.rate.command import rate
    from boundcalc.commands.rate.question import read_question

    asked = {key: table[key] for key in ("expect", *_KINDS["expect"]) if key in table}
    question = read_question(problem, **asked)

    def run() -> Finding:
        result = rate(problem, **asked)
        assert result.verdict is not None
        return Finding(result.verdict, result.finding(), result.warnings)

    assumed = " and ".join(map(str, question.assumptions))
    return f"{question.title} = {table['expect']}" + (f" for {assumed}" if assumed else ""), run


def _value_claim(table: Mapping[str, Any], problem: Problem) -> tuple[str, Callable[[], Finding]]:
    path, known = table["value"], {"n": Fraction(resolve(parsed(problem)).n)}
    steps = re.sub(r"\[(\d+)\]", r".\1", path).split(".")
    _step(dict.fromkeys(field.name for field in dataclasses.fields(RiskResult)), steps)
    given = {key: number(key, table[key]) for key in (*_LIMITS, "tolerance") if key in table}
    if not given.keys() & _LIMITS or ("equals" in given and given.keys() & _LIMITS[1:]):
        raise InputError("a value needs either equals, or at_least, at_most or both")
    if "tolerance" in given and "equals" not in given:
        raise InputError("tolerance goes with equals; remove it, or move at_least and at_most")
    numbers: dict[str, Real] = {}
    for key, entry in given.items():
        with blaming(key):
            numbers[key] = value(entry.value, known)
    low, high = numbers.get("at_least"), numbers.get("at_most")
    signs = {"equals": "=", "at_least": "≥", "at_most": "≤", "tolerance": "to a relative"}
    text = f"{path} " + ", ".join(f"{signs[key]} {entry.text}" for key, entry in given.items())
    if "equals" in numbers:
        centre, tolerance = numbers["equals"], numbers.get("tolerance", _TOLERANCE)
        if compare(tolerance, 0) < 0 or compare(tolerance, 1) >= 0:
            raise InputError("tolerance is relative; give one from 0 to below 1, such as 1e-6")
        margin = centre * tolerance * compare(centre, 0)
        low, high = centre - margin, centre + margin
    return text, partial(_compare_value, problem, steps, low, high)


def _compare_value(problem: Problem, steps: list[str], low: Real | None, high: Real | None) -> Finding:
    result = risk(problem, terms=steps[0] == "terms")
    found = _number_at(result, steps)
    digits = result.digits or DOUBLE_DIGITS
    with precision(bits_for(digits) + 64):
        error = _DOUBLE_ERROR if result.digits is None else Fraction(1, 10**digits)
        # A value within the engine's own error of a limit is on neither side of it.
        point = ball(found) if isinstance(found, int) else as_ball(found)
        spread = 0 if isinstance(found, int) else abs(point) * ball(error)
        inside, outside = True, False
        for side, limit in ((1, low), (-1, high)):
            if limit is not None:
                gap = side * (point - ball(limit))
                inside, outside = inside and gap >= spread, outside or gap < -spread
    text = str(found) if isinstance(found, int) else written(found, result.digits or _SHOWN_DIGITS)
    if inside or outside:
        return Finding("holds" if inside else "fails", text, result.warnings)
    return Finding("undecided", f"{text}, too near the limit to tell; raise digits", result.warnings)


def _number_at(result: RiskResult, steps: list[str]) -> Any:
    node: Any = result
    rest = steps
    while rest and node is not None:
        node, rest = _step(_members(node), rest)
    path = quoted(".".join(steps))
    if node is None:
        raise InputError(f"value: {path} does not apply to this problem; see `boundcalc risk --format json`")
    if isinstance(node, bool) or not (isinstance(node, int) or is_number(node)):
        inside = ", ".join(_members(node))
        raise InputError(
            f"value: {path} is not a number; " + (f"add one of {inside}" if inside else "name one")
        )
    return node


def _members(node: Any) -> Mapping[str, Any]:
    if dataclasses.is_dataclass(node):
        return fields_of(node)
    if isinstance(node, tuple):
        return {str(place): item for place, item in enumerate(node)}
    return node if isinstance(node, Mapping) else {}


def _step(members: Mapping[str, Any], steps: list[str]) -> tuple[Any, list[str]]:
    """The member that the path begins with. A name may hold a dot, as corollary6.corrected does."""
    for length in (2, 1):
        if (name := ".".join(steps[:length])) in members:
            return members[name], steps[length:]
    way_out = suggestion(steps[0], members) if members else "end the path before it"
    raise InputError(f"value: the result of `risk` has no {quoted(steps[0])} there; {way_out}")
