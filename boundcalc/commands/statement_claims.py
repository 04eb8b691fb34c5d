"""A [[claim]] about a statement: checked on the file's problem, or audited or proved over all problems."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.output.numbers import written
from boundcalc.problem.instance import resolve
from boundcalc.problem.parsed import KNOBS, InFolder
from boundcalc.problem.problem import Problem, merged, parsed
from boundcalc.results.verdicts import ClaimVerdict, Verdict
from boundcalc.theory.statements.knobs import read_knobs
from boundcalc.theory.statements.reader import read_statements, require_shares
from boundcalc.theory.statements.statement import Sigma, Statement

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
        from boundcalc.checking.ratio_limits import read_constants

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
        shared, own = (_text(given.get("reg")) for given in (options, overrides))
        inherited = shared in get_args(Sigma) and read(tasks=table.get("tasks")).sigma == "asked"
        arguments = {"ids": ids, "reg": own or (shared if inherited else None)}
        about = {"reg": arguments["reg"], "tasks": table.get("tasks")}
        statement = read(**about)
        # The file's knobs serve a statement of the user's own, unless it has others.
        lent = [x for x in KNOBS if statement.own and x not in statement.knobs and statement.heeds(x)]
        knobs = read_knobs({**{knob: options.get(knob) for knob in lent}, **overrides})
        arguments |= knobs
        statement = read(**about, knobs=knobs)
        require_shares([statement])
        scope = f" by {by}"
        if statement.sigma != "asked":
            scope += f", with reg {statement.sigma}"
        if "tasks" in table:
            scope += f", for {statement.tasks} tasks"
        scope += "".join(f", with {knob} {text}" for knob, text in statement.knobs.items())

    def run() -> Finding:
        verdict, found, warnings = _RUNNERS[by](name, **arguments, **asked, **settings)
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
    from boundcalc.commands.check import check

    result = check(**arguments)
    outcome = result.statements[name]
    ratio = "" if outcome.ratio is None else f", ratio {written(outcome.ratio, 4)}"
    warnings = result.warnings[:-1] if result.is_empty() else result.warnings  # the verdict says as much
    return outcome.verdict, outcome.verdict + ratio, warnings


def _audit(name: str, **arguments: Any) -> tuple[str, str, tuple[str, ...]]:
    from boundcalc.commands.audit import audit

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
    from boundcalc.commands.prove import prove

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
