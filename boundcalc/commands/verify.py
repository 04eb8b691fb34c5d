"""The `verify` command: do the claims in these problem files hold?

A problem file is TOML, with the options of one problem and some [[claim]] tables, which may override them.
One key says which kind a claim is, and each kind is held against another command:

- `value = "methods.grcl.exact.risk"`, with `equals = "1/24"` or with limits, names a number in `risk`'s JSON.
- `expect = "Theta(1/n)"` is a growth rate, which `rate` derives.
- `statement` names a bound by its id, such as one of the paper's, and `bound` writes one out. The key `by`
  names the command that tests it: `check` evaluates it on the file's problem, `audit` searches for a problem
  that breaks it, and `prove` tries to decide it for all problems. The claim holds if that command's verdict
  is the expected one, even `fails`.

Reading a claim checks its keys and returns a function, which later runs the command and compares its answer
with what is claimed. So a mistake in the last file is reported before the first claim takes any time.
"""

import dataclasses
import glob
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, get_args

from boundcalc.commands.risk import RiskResult, risk
from boundcalc.engines.onehot import BOUNDS_LEFT_OUT
from boundcalc.errors import AccuracyError, InputError, blaming, quoted, suggestion
from boundcalc.io.files import path_from
from boundcalc.io.output.numbers import DOUBLE_DIGITS, as_ball, is_number, written
from boundcalc.io.output.report import Cell, Report, Table
from boundcalc.io.output.result import Result, fields_of
from boundcalc.language.values import value
from boundcalc.model.instance import resolve
from boundcalc.model.parsed import KNOBS, InFolder, number
from boundcalc.model.problem import Problem, merged, parsed
from boundcalc.model.problem_file import KEYS, problem_options, read_problem_file
from boundcalc.numerics.reals import DOUBLE_BITS, Real, ball, bits_for, compare, precision
from boundcalc.results.verdicts import ClaimVerdict, Progress, Verdict, exit_code, worst
from boundcalc.statements.reader import read_knobs, read_statements, require_shares
from boundcalc.statements.statement import Sigma, Statement

_OPTIONS = {
    "check": ("constants", "seed"),
    "audit": ("tasks", "constants", "seed"),
    "prove": ("tasks", "constants", "within", "seconds"),
}
"""The keys of a statement's claim that are passed on to the command that tests it."""
_FROM_PROVE = {"proved": "holds", "refuted": "fails"}
_NOT_REFUTED = "not-refuted"
"""The verdict of a claim that is content with a bound that holds or is undecided."""

_STATEMENT_KEYS = ("by", "verdict", "let", "assume", "statements", *dict.fromkeys(chain(*_OPTIONS.values())))
_LIMITS = ("equals", "at_least", "at_most")
_KINDS = {
    "expect": ("of", "part", "let", "assume"),
    "value": (*_LIMITS, "tolerance"),
    "statement": _STATEMENT_KEYS,
    "bound": _STATEMENT_KEYS,
}
"""The key that makes each kind of claim, and the keys that go with it."""
_CLAIM_KEYS = tuple(dict.fromkeys(["name", *_KINDS, *chain(*_KINDS.values())]))
_TOLERANCE = Fraction(1, 10**6)  # relative; the default for `equals`
_DOUBLE_ERROR = Fraction(1, 10**11)  # the relative error allowed for in a value computed without digits
_SHOWN_DIGITS = 10  # of a value in doubles, which is as many as are sure to be right


@dataclass(frozen=True, kw_only=True)
class ClaimOutcome:
    file: str
    number: int
    """Its place in the file, from 1."""
    name: str | None
    kind: str
    """rate, value or statement."""
    claim: str
    found: str
    verdict: ClaimVerdict
    _seconds: float = field(default=0.0, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class VerifyResult(Result):
    """The overall `verdict`, and the outcome of each of the `claims`, in the order of the files.

    >>> {claim.verdict for claim in verify("examples/corollary6-counterexample.toml").claims}
    {'holds'}
    """

    verdict: ClaimVerdict
    """`fails` if any claim does; otherwise `undecided` if any is; otherwise `holds`."""
    claims: tuple[ClaimOutcome, ...]

    def exit_code(self) -> int:
        """0 if every claim holds, 1 if one fails, 3 if one is undecided."""
        return exit_code([self.verdict])

    def _report(self) -> Report:
        rows: list[list[Cell]] = [
            [c.file, c.number, c.verdict, c.claim, c.found, c.name] for c in self.claims
        ]
        counts = Counter(claim.verdict for claim in self.claims)
        tally = f"{counts['holds']} hold, {counts['fails']} fail, {counts['undecided']} undecided"
        failures = [
            f"{c.verdict}: {c.file}, claim {c.number}" + (f": {c.name}" if c.name else "")
            for c in self.claims
            if c.verdict != "holds"
        ]
        columns = ["file", "#", "verdict", "claim", "found"]
        if any(claim.name for claim in self.claims):
            columns.append("name")
        table = Table(columns, [row[: len(columns)] for row in rows], keys=2, grouped=1, wraps=True)
        return Report([f"Claims: {tally}.", *failures], [table])


class _Finding(NamedTuple):
    verdict: ClaimVerdict
    found: str
    """What the command answered, in words."""
    warnings: tuple[str, ...] = ()


class _Claim(NamedTuple):
    place: str
    """The file and the claim's number, for messages."""
    name: str | None
    kind: str
    text: str
    run: Callable[[], _Finding]


def verify(*paths: str | os.PathLike[str], progress: Progress | None = None) -> VerifyResult:
    """Run the claims of TOML problem files. Every file is read and checked before any claim runs.

    Args:
        paths: The files, or patterns such as "claims/*.toml" and "claims/**/*.toml".
        progress: Called with the number of claims done, and of all claims.

    >>> verify("examples/corollary6-counterexample.toml").verdict
    'holds'
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("give the path of one problem file or more, as in verify('a.toml', 'b.toml')")
    claims = [
        (file, count, claim)
        for path in paths
        for file in _matching(os.fspath(path))
        for count, claim in enumerate(_read_claims(Path(file)), 1)
    ]
    outcomes: list[ClaimOutcome] = []
    warnings: dict[str, None] = {}
    for file, count, claim in claims:
        start = time.perf_counter()
        verdict, found, notes = _run(claim)
        outcomes.append(
            ClaimOutcome(
                file=file,
                number=count,
                name=claim.name,
                kind=claim.kind,
                claim=claim.text,
                found=found,
                verdict=verdict,
                _seconds=time.perf_counter() - start,
            )
        )
        warnings |= dict.fromkeys(f"{file}: {note}" for note in notes)
        if progress:
            progress(len(outcomes), len(claims))
    overall = worst(outcome.verdict for outcome in outcomes)
    return VerifyResult(verdict=overall, claims=tuple(outcomes), warnings=tuple(warnings))


def _matching(pattern: str) -> list[str]:
    """The files that match a pattern, which not every shell expands. A file of this very name comes alone."""
    if os.path.lexists(pattern) or not glob.has_magic(pattern):
        return [pattern]
    if files := sorted(glob.glob(pattern, recursive=True)):
        return files
    raise InputError(f"no file matches {quoted(pattern)}, so nothing would be verified; check the pattern")


def _run(claim: _Claim) -> _Finding:
    try:
        return claim.run()
    except AccuracyError as error:
        return _Finding("undecided", str(error))
    except InputError as error:
        raise InputError(f"{claim.place}: {error}") from None


def _read_claims(path: Path) -> list[_Claim]:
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


def _claim(place: str, table: Mapping[str, Any], options: Mapping[str, Any], folder: Path) -> _Claim:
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
    if "expect" in table:
        kind, (text, run) = "rate", _rate_claim(table, Problem(**merged(options, overrides)))
    elif "value" in table:
        kind, (text, run) = "value", _value_claim(table, Problem(**merged(options, overrides)))
    else:
        kind, (text, run) = "statement", _statement_claim(table, options, overrides, folder)
    return _Claim(place, table.get("name"), kind, text, run)


def _rate_claim(table: Mapping[str, Any], problem: Problem) -> tuple[str, Callable[[], _Finding]]:
    from boundcalc.commands.rate.command import rate
    from boundcalc.commands.rate.question import read_question

    asked = {key: table[key] for key in ("expect", *_KINDS["expect"]) if key in table}
    question = read_question(problem, **asked)

    def run() -> _Finding:
        result = rate(problem, **asked)
        assert result.verdict is not None
        return _Finding(result.verdict, result.finding(), result.warnings)

    assumed = " and ".join(map(str, question.assumptions))
    return f"{question.title} = {table['expect']}" + (f" for {assumed}" if assumed else ""), run


def _value_claim(table: Mapping[str, Any], problem: Problem) -> tuple[str, Callable[[], _Finding]]:
    path, known = table["value"], {"n": Fraction(resolve(parsed(problem)).n)}
    steps = re.sub(r"\[(\d+)\]", r".\1", path).split(".")
    _step(dict.fromkeys(each.name for each in dataclasses.fields(RiskResult)), steps)  # refuses a wrong start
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
        margin = tolerance * (centre if compare(centre, 0) >= 0 else -centre)
        low, high = centre - margin, centre + margin
    return text, partial(_compare_value, problem, steps, low, high)


def _compare_value(problem: Problem, steps: list[str], low: Real | None, high: Real | None) -> _Finding:
    """Whether the number at the path `steps` in the result of `risk` lies between `low` and `high`."""
    result = risk(problem, terms=steps[0] == "terms")
    found = _number_at(result, steps)
    # Some numbers, such as those that describe the problem, stay doubles whatever digits are asked for.
    digits = None if isinstance(found, float) or steps[0] == "problem" else result.digits
    with precision(bits_for(digits or DOUBLE_DIGITS) + DOUBLE_BITS):
        error = _DOUBLE_ERROR if digits is None else Fraction(1, 10**digits)
        # A value within the engine's own error of a limit is on neither side of it.
        point = ball(found) if isinstance(found, int) else as_ball(found)
        spread = 0 if isinstance(found, int) else abs(point) * ball(error)
        inside, outside = True, False
        for side, limit in ((1, low), (-1, high)):
            if limit is not None:
                gap = side * (point - ball(limit))
                inside, outside = inside and gap >= spread, outside or gap < -spread
    text = str(found) if isinstance(found, int) else written(found, digits or _SHOWN_DIGITS)
    # The number was found, so it is none of the formulas that were left out.
    warnings = tuple(note for note in result.warnings if not note.startswith(BOUNDS_LEFT_OUT))
    if inside or outside:
        return _Finding("holds" if inside else "fails", text, warnings)
    way_out = "raise digits" if digits == result.digits else "this number is known only as a double"
    return _Finding("undecided", f"{text}, too near the limit to tell; {way_out}", warnings)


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
    """The parts of a piece of a result, by their names or positions in JSON."""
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


def _statement_claim(
    table: Mapping[str, Any], options: Mapping[str, Any], overrides: Mapping[str, Any], folder: Path
) -> tuple[str, Callable[[], _Finding]]:
    """A claim's text, and how to run it. `options` are the file's problem, `overrides` the claim's keys."""
    by, expected = _command_and_verdict(table)
    name, ids = table.get("statement", "bound"), [] if "bound" in table else [table["statement"]]
    wording = {key: table[key] for key in ("bound", "let", "assume") if key in table}
    if "statement" in table and "statements" in table:
        wording["statements"] = path_from(folder, str(table["statements"]))
    settings = {key: table[key] for key in _OPTIONS[by] if key in table}
    if "constants" in settings:
        from boundcalc.commands.check.ratio_limits import read_constants

        read_constants(settings["constants"])

    def read(**more: Any) -> Statement:
        found = read_statements(ids, **wording, **more)
        if name not in found:
            raise InputError(f"unknown statement {quoted(name)}; {suggestion(name, found)}")
        return found[name]

    if by == "check":
        problem = Problem(**merged(options, overrides))
        instance = resolve(parsed(problem))
        statement = read(design=instance.parsed.design, problem_tasks=len(instance.tasks))
        scope, arguments = "", {"problem": problem, "only": ids}
    else:
        for key in overrides:
            if key not in ("reg", "design", *KNOBS):
                raise InputError(f'by = "{by}" is about every problem, so {key} has no effect; remove it')
        statement, arguments = _about_every_problem(
            partial(read, tasks=table.get("tasks")), options, overrides
        )
        if statement.own and merged(options, overrides).get("design", "onehot") != "onehot":
            raise InputError(
                f'by = "{by}" is about one-hot problems, and this one is not; '
                'if you mean those, give the claim design = "onehot"'
            )
        arguments["ids"] = ids
        scope = f" by {by}"
        if statement.sigma != "asked":
            scope += f", with reg {statement.sigma}"
        elif statement.own and statement.uses_sigma:
            scope += ", for every diagonal Σ"
        if "tasks" in table:
            scope += f", for {statement.tasks} tasks"
        scope += "".join(f", with {knob} {text}" for knob, text in statement.knobs.items())

    def run() -> _Finding:
        verdict, found, warnings = _RUNNERS[by](name, **arguments, **wording, **settings)
        # An erratum is a known failure of a printed statement, which `prove` reports only as refuted.
        if by == "prove" and verdict == "fails" and expected == "erratum" and statement.erratum:
            verdict = "erratum"
        return _Finding(_agreement(verdict, expected), found, warnings)

    assumed = f" if {' and '.join(statement.texts[0].assume)}" if table.get("assume") else ""
    return f"{statement.summary if 'bound' in table else name}{assumed}: {expected}{scope}", run


def _command_and_verdict(table: Mapping[str, Any]) -> tuple[str, str]:
    """The command that tests a statement's claim, and the verdict that the claim expects of it."""
    by, expected = table.get("by", "check"), table.get("verdict", "holds")
    expected = _FROM_PROVE.get(expected, expected)
    verdicts = [*(verdict for verdict in get_args(Verdict) if verdict != "undecided"), _NOT_REFUTED]
    for key, given, known in (("by", by, _OPTIONS), ("verdict", expected, verdicts)):
        if not isinstance(given, str) or given not in known:
            raise InputError(f"unknown {key} {quoted(str(given))}; {suggestion(str(given), known)}")
    for key in ("tasks", "seed", "within", "seconds"):
        if key in table and key not in _OPTIONS[by]:
            raise InputError(f'{key} has no effect with by = "{by}"; remove it')
    return by, expected


def _about_every_problem(
    read: Callable[..., Statement], options: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[Statement, dict[str, Any]]:
    """A statement for `audit` or `prove`, and the arguments that give it its rule for Σ and its knobs.

    A *knob* is a setting of the learners beyond the paper, such as a ridge. The claim's own keys come first.
    The file's rule for Σ serves a statement that leaves Σ open, which its `sigma` shows as "asked". The
    file's knobs serve a user's own statement, where they bear on it and it has no others. Each step needs the
    one before, so the statement is read anew after each.
    """
    file_reg, reg = (given.get("reg") for given in (options, overrides))
    file_reg, reg = (x.text if isinstance(x, InFolder) else x for x in (file_reg, reg))
    if not reg and file_reg in get_args(Sigma) and read().sigma == "asked":
        reg = file_reg
    statement = read(reg=reg)
    lent = [x for x in KNOBS if statement.own and x not in statement.knobs and statement.heeds(x)]
    knobs = read_knobs({**{knob: options.get(knob) for knob in lent}, **overrides})
    statement = read(reg=reg, knobs=knobs)
    require_shares([statement])  # A statement about averaging must say with which share.
    return statement, {"reg": reg, **knobs}


def _agreement(verdict: str, expected: str) -> ClaimVerdict:
    """The verdict on a claim, from the `verdict` that the command gave its statement."""
    if expected == _NOT_REFUTED:
        return "holds" if verdict in ("holds", "undecided") else "fails"
    if verdict == "undecided":
        return "undecided"
    return "holds" if verdict == expected else "fails"


def _check(name: str, **arguments: Any) -> tuple[str, str, tuple[str, ...]]:
    from boundcalc.commands.check.command import NOTHING_CHECKED, check

    result = check(**arguments)
    outcome = result.statements[name]
    ratio = "" if outcome.ratio is None else f", ratio {written(outcome.ratio, 4)}"
    warnings = tuple(note for note in result.warnings if note != NOTHING_CHECKED)  # the verdict says so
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
    verdict = _FROM_PROVE.get(found.verdict, "undecided")
    return verdict, found.verdict + details[found.verdict], result.warnings


_RUNNERS = {"check": _check, "audit": _audit, "prove": _prove}
"""Each runs its command, and gives the statement's verdict, the answer in words, and the warnings."""
