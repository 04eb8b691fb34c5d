"""The `audit` command: over all problems, what are a statement's constants? Is there a counterexample?

Two methods answer. The prover gives a `Decision`: whether the ratio left/right of the sides is bounded, or
within given constants. A random search, an `Observation`, finds the smallest and the largest ratio that it
can, each at a *witness*, which is a problem that `check` confirms. A witness beyond an explicit constant
refutes the statement, but only a proof shows that it holds.
"""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.commands.audit.search import Objective, Observation, WorstCoordinate, claimed_ends
from boundcalc.commands.check.ratio_limits import Allowed, read_constants
from boundcalc.commands.check.witnesses import Witness
from boundcalc.commands.prove.constants import factors_of
from boundcalc.commands.prove.decision import check_command, refutation_lines
from boundcalc.commands.prove.verdict import Decision, Goal, decide, decide_up_to_constant
from boundcalc.io.output.report import Cell, CommandLine, Report, Short, Table
from boundcalc.io.output.result import Format, Result
from boundcalc.model.parsed import count_option
from boundcalc.model.problem import NumberLike
from boundcalc.results.verdicts import Progress, Verdict, exit_code, tally
from boundcalc.statements.reader import (
    Assumptions,
    Lets,
    StatementFile,
    idle_options,
    read_knobs,
    read_statements,
    require_shares,
)
from boundcalc.statements.statement import POWER_LAW, Statement

__all__ = ["AuditResult", "Extremes", "audit"]

_BOUNDED = {True: "yes", False: "no", None: "unknown"}
_COLUMNS = ("statement", "smallest", "largest", "bounded", "verdict")
_NO_RATIO = "the search found no problem that meets the assumptions and has two positive, finite sides"


@dataclass(frozen=True, kw_only=True)
class Extremes:
    """The verdict on one statement, and the extremes of left/right that were observed, not proved."""

    min_ratio: float | None
    max_ratio: float | None
    bounded: bool | None
    """Whether the statement holds up to some constant. It is True or False only by proof."""
    verdict: Verdict
    witness: str | None
    """Options for `check` that give the ratio nearest to, or farthest beyond, what the statement allows."""
    min_witness: str | None
    max_witness: str | None
    note: str | None = None
    worst_coordinate: WorstCoordinate | None = None
    """The worst single coordinate, given only where the hypotheses rule out problems of one coordinate."""
    family: str | None = None
    growth: str | None = None
    missing: tuple[str, ...] | None = None
    """As in `prove`: problems on which the ratio is unbounded, its order there, and the terms at fault."""
    _lines: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True, kw_only=True)
class AuditResult(Result):
    """The `seed` of the search, and by id the extreme ratios, verdict and witnesses of the `statements`.

    >>> round(audit("lemma13").statements["lemma13"].min_ratio, 4)
    0.4848
    """

    seed: int
    statements: Mapping[str, Extremes]

    def exit_code(self, *, strict: bool = False) -> int:
        """0, or 1 if a statement fails (with `strict`, an erratum too), or 3 if one is undecided."""
        return exit_code((found.verdict for found in self.statements.values()), strict=strict)

    def _rows(self) -> list[list[Cell]]:
        return [
            [name, Short(e.min_ratio, 4), Short(e.max_ratio, 4), _BOUNDED[e.bounded], e.verdict]
            for name, e in self.statements.items()
        ]

    def _report(self) -> Report:
        footer = [
            f"The extremes of left/right were observed by a search (seed {self.seed}), and are not proved.",
            "Each is certified at the problem that gives it. Only a proof says whether a ratio is bounded.",
        ]
        footer += [line for found in self.statements.values() if found._lines for line in ("", *found._lines)]
        answer = tally({name: found.verdict for name, found in self.statements.items()})
        return Report([answer], [Table(_COLUMNS, self._rows())], footer)

    def _report_for(self, format: Format) -> Report:
        if format != "csv":
            return self._report()
        keys = ("min_witness", "max_witness", "witness", "family", "growth", "note")
        pairs = zip(self._rows(), self.statements.values(), strict=True)
        rows = [[*row, *(getattr(found, key) for key in keys)] for row, found in pairs]
        return Report(tables=[Table((*_COLUMNS, *keys), rows)])


def audit(
    ids: str | Sequence[str] = (),
    *,
    bound: str | None = None,
    let: Lets = None,
    assume: Assumptions = None,
    reg: Literal["none", "l2", "head", "topk"] | None = None,
    tasks: NumberLike | None = None,
    ridge: NumberLike | None = None,
    strength: NumberLike | None = None,
    decay: NumberLike | None = None,
    average: NumberLike | None = None,
    statements: StatementFile = None,
    constants: str | tuple[NumberLike, NumberLike] | None = None,
    seed: NumberLike = 0,
    progress: Progress | None = None,
) -> AuditResult:
    """Decide each statement over all one-hot problems, and search them for the extreme ratios of its sides.

    Args:
        ids: The ids of statements, such as "theorem2". By default all of the paper's, or all of yours.
        bound: A statement as text (docs/statements.md). Its id is "bound".
        let: Abbreviations, by name.
        assume: Conditions that a problem must meet at every coordinate.
        reg: The Σ that the statements are about. By default every diagonal Σ.
        tasks: The number of tasks that they are about. By default 2.
        ridge, strength, decay, average: The learners' knobs, each a number or an expression in n.
        statements: A TOML file of [[statement]] tables.
        constants: The lowest and the highest ratio that count as holding. By default any constant does.
        seed: The seed of the random search.
        progress: Called with the statements done and the statements in all.

    >>> audit(bound="grcl <~ joint", reg="head").statements["bound"].verdict
    'fails'
    """
    number = count_option("--seed", seed, 0, limits.SEED)
    allowed = None if constants is None else read_constants(constants)
    knobs = read_knobs({"ridge": ridge, "strength": strength, "decay": decay, "average": average})
    chosen = read_statements(
        ids, bound=bound, let=let, assume=assume, reg=reg, tasks=tasks, statements=statements, knobs=knobs
    )
    require_shares(chosen.values())

    def tick(done: int, *_: float) -> None:
        if progress:
            progress(done, len(chosen))

    found = {}
    for done, (name, statement) in enumerate(chosen.items()):
        # Each has its own stream, and so the same result alone as among others.
        random = np.random.default_rng([number, zlib.crc32(name.encode())])
        found[name] = _audited(statement, allowed, random, partial(tick, done))
    tick(len(chosen))
    warnings = idle_options(chosen, let, constants, knobs)
    return AuditResult(seed=number, statements=found, warnings=tuple(warnings))


class _Seen(NamedTuple):
    """What the search observed of one statement."""

    smallest: Witness | None = None
    largest: Witness | None = None
    threats: Sequence[Witness] = ()
    """The witnesses on the sides that the statement claims, the worst for it first."""
    coordinate: WorstCoordinate | None = None


def _audited(
    statement: Statement, constants: Allowed | None, random: np.random.Generator, tick: Callable[..., None]
) -> Extremes:
    """The verdict on one statement, with the extreme ratios that the search observes.

    The prover has two methods. The *orders* compare how the sides grow, which decides whether some constant
    exists. The *boxes* prove a given constant, by interval bounds on pieces of the set of all problems. A
    constant is *named* if the statement has it, as ≤ has 1, or else if the user gave `constants`. The first
    of these rules that applies gives the verdict:

    1. A statement about a learner with a knob, such as a ridge, goes to the prover alone.
    2. A refutation by the orders stands.
    3. A certified witness refutes it, if its ratio is beyond a named constant or the wrong side is 0.
    4. The boxes are asked if the orders are undecided, or if the user named a constant, in a statement or in
       `constants`. The constants that the paper prints are only observed here, and `prove` proves them.
    5. The orders' verdict stands.
    """
    if statement.has_constants:
        constants = None
    goal = Goal(factors=factors_of(constants))
    if statement.turned.given:
        return _extremes(statement, decide(statement, goal, tick), _Seen())
    observation = Observation(statement, random, tick)
    decision = decide_up_to_constant(statement)
    seen = _witnesses(observation, constants, is_bounded=bool(decision.bounded))
    is_named = constants is not None or statement.has_constants
    is_named_by_user = constants is not None or (statement.has_constants and statement.is_typed)
    broken = [x for x in seen.threats if x.is_beyond and x.is_certified and (is_named or not x.ratio)]
    if decision.verdict != "refuted":
        if broken:
            decision = _refuted_by(broken[0], statement, decision)
        elif decision.verdict == "undecided" or is_named_by_user:
            decision = decide(statement, goal, tick, decision)
    if POWER_LAW in statement.hypotheses and not statement.is_typed and decision.bounded:
        seen = seen._replace(coordinate=observation.worst_coordinate())
    return _extremes(statement, decision, seen)


def _witnesses(observation: Observation, constants: Allowed | None, is_bounded: bool) -> _Seen:
    """The witnesses of a search. `is_bounded` says that the ratio is proved bounded on the sides claimed."""
    claimed = claimed_ends(observation.statement)
    ends = {
        end: observation.witness(end, constants, is_bounded=is_bounded and end in claimed)
        for end in (Objective.SMALLEST, Objective.LARGEST)
    }

    def severity(witness: Witness) -> float:
        ratio = witness.ratio or 1  # those at the ends all have a positive ratio
        return float(constants.excess(np.array(ratio))) if constants else abs(math.log(ratio))

    threats = sorted(filter(None, map(ends.get, claimed)), key=severity, reverse=True)
    if observation.has_other_breach() and (breach := observation.witness(Objective.BREACH, constants)):
        threats.insert(0, breach)
    return _Seen(ends[Objective.SMALLEST], ends[Objective.LARGEST], threats)


def _refuted_by(witness: Witness, statement: Statement, by_orders: Decision) -> Decision:
    reason = "the ratio passes the constant" if witness.ratio else "one side is 0, and the other is not"
    return Decision(
        verdict="refuted",
        bounded=by_orders.bounded if witness.ratio else False,
        witness=witness.options,
        witness_ratio=witness.ratio,
        command=check_command(statement, witness.options),
        note=statement.erratum or reason,
    )


def _extremes(statement: Statement, decision: Decision, seen: _Seen) -> Extremes:
    """What was found, as the fields of a result and the lines of its report."""
    name, (low, high, threats, single) = statement.id, seen
    is_refuted, notes = decision.verdict == "refuted", []
    if statement.turned.given:
        settings = ", ".join(f"{knob} = {text}" for knob, text in statement.knobs.items())
        notes.append(f"it is decided with {settings}, which the search cannot take, so no ratios are shown")
    elif not (low or high or is_refuted or decision.vacuous):
        notes.append(_NO_RATIO)
    if any(shown and not shown.is_certified for shown in (low, high)):
        notes.append("a ratio is estimated, as `check --digits` cannot certify it")
    lines = refutation_lines(name, decision) if is_refuted else []
    if remark := "; ".join(filter(None, [None if is_refuted else decision.note, *notes])):
        lines.append(f"{name}: {remark}.")
    for end, shown in (("smallest", low), ("largest", high)):
        if shown:
            lines.append(f"The {end} ratio found for {name} is on this problem:")
            lines.append(CommandLine(f"  {check_command(statement, shown.options)}"))
    if single:
        lines.append(f"A single coordinate, i = {single.index}, reaches {Short(single.ratio, 4)} in:")
        lines.append(CommandLine(f"  {check_command(statement, single.witness)}"))
    verdict: Verdict = "holds" if decision.verdict == "proved" else "undecided"
    if is_refuted:
        verdict = "erratum" if statement.erratum else "fails"
    return Extremes(
        min_ratio=low.ratio if low else None,
        max_ratio=high.ratio if high else None,
        bounded=decision.bounded,
        verdict=verdict,
        witness=decision.witness or (threats[0].options if threats else None),
        min_witness=low.options if low else None,
        max_witness=high.options if high else None,
        note="; ".join(filter(None, [decision.note, *notes])) or None,
        worst_coordinate=single,
        family=decision.family,
        growth=decision.growth,
        missing=decision.missing,
        _lines=tuple(lines),
    )
