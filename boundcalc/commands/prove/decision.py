"""The verdict on a statement over all problems, with what shows it, and how a report puts that.

A proof is shown as a theorem with all of its hypotheses. A refutation is shown by a *family*, which is a
sequence of problems on which the ratio of the sides is unbounded, and by a *witness*, which is one problem on
which `check` certifies the ratio. verdict.py makes the decisions.

A *case* is a `Statement` with one relation, whose wording is `texts[0]`; a lemma may have one for each task.
Constants are proved by dividing the range of one coordinate's parameters into *boxes*, and bounding the
inequality on each. A statement whose Σ is "asked" names no rule for it, and is decided for every diagonal Σ.
Its *knobs* are the settings that the paper's learners lack, such as a ridge.
"""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal

from boundcalc.commands.check.ratio_limits import Allowed
from boundcalc.commands.check.witnesses import Witness, confirmed
from boundcalc.commands.formula.theorem import Editable, Theorem, editable
from boundcalc.commands.prove.checker.inequalities import Side
from boundcalc.commands.prove.orders.family import INFINITE, Family
from boundcalc.io.output.report import CommandLine, Short
from boundcalc.markup import Math, Prose
from boundcalc.statements.reader import STATEMENTS
from boundcalc.statements.statement import POWER_LAW, SMALL_MEMORY, Statement, knob_hypotheses

FOR_LARGE_T = "for t → ∞: "
"""What stands before a family whose parameter is not n itself."""
_PLAINLY_OFF = 100  # a ratio this far from 1 needs no word of explanation
_PARAMETERS = (2, 3, 10, 100, *(10**power for power in (4, 7, 10, 13, 15, 20, 30, 60)))
"""The values of t at which a family is tried. The limits on n and d end the list sooner for most."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The verdict on one statement. For ≲, ≳ and ≍ with no constants, `proved` means that some exist."""

    verdict: Literal["proved", "refuted", "undecided"]
    lower: float | None = None
    upper: float | None = None
    """lower·right ≤ left ≤ upper·right is proved for each of these constants that is not None."""
    bounded: bool | None = None
    """Whether the bound holds up to some constant. It is True or False only by proof."""
    vacuous: bool | None = None
    """True if it is proved that no problem meets the hypotheses, and False if one is known that does."""
    family: str | None = None
    """Problems on which the ratio is unbounded: options for `rate`, or else options in a parameter t."""
    growth: str | None = None
    """The order on that family of the side that should be small over the other."""
    missing: tuple[str, ...] | None = None
    """The terms of the side that should be small which the other is not proved to cover."""
    repair: tuple[str, ...] | None = None
    """Parts of those terms, free of expectations, which cover them once they are added to the other side."""
    witness: str | None = None
    """If it is refuted, one problem that shows it, as options for `check`."""
    witness_ratio: float | None = None
    """left/right there; None if the right side is 0."""
    command: str | None = None
    """The whole `check` command for the witness."""
    min_ratio: float | None = None
    max_ratio: float | None = None
    """The extremes that the boxes found at one coordinate, which a whole problem need not reach."""
    boxes: int | None = None
    """The size of the proof of the constants."""
    note: str | None = None
    """Why it is refuted or undecided, why it has no explicit constant, or what limits its proof."""
    bound: str = ""
    hypotheses: tuple[str, ...] = ()
    sigma: str = ""
    tasks: int = 2
    knobs: Mapping[str, str] = field(default_factory=dict)
    cases: tuple[Editable, ...] = ()
    """What was decided: in words above, and here as the arguments of `prove`."""
    _theorems: Sequence[Theorem] = field(default=(), repr=False)
    """If it is proved, the theorem of each case."""
    _saved: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    """The proof of each case, as a certificate stores it."""
    _constants: Mapping[Side, Fraction] = field(default_factory=dict, repr=False)
    """`lower` and `upper` as exact fractions."""


def _implied_hypotheses(case: Statement) -> list[str]:
    """In words, what a proof assumes beyond the one-hot setting and the statement's own assumptions."""
    found = [hypothesis.text for hypothesis in (POWER_LAW, SMALL_MEMORY) if hypothesis in case.hypotheses]
    if case.uses_k:
        found.append(Prose(Math("1 ≤ k ≤ d")))
    return [*found, *knob_hypotheses(case.turned)]


def theorem_of(name: str, case: Statement, constants: Mapping[Side, Fraction]) -> Theorem:
    """A statement of one case, with every hypothesis that its proof uses."""
    return Theorem(
        name,
        case.left,
        case.relation,
        case.right,
        lower=constants.get("lower"),
        upper=constants.get("upper"),
        lets=dict(case.lets),
        assumptions=case.assumptions,
        typed_assumptions=case.texts[0].assume,
        sigma=case.sigma,
        tasks=case.tasks,
        pointwise=case.pointwise,
        hypotheses=_implied_hypotheses(case),
        ridge=case.turned.ridge,
    )


def described(cases: Sequence[Statement]) -> dict[str, Any]:
    """The fields of a Decision that say what it is about."""
    texts = [case.texts[0] for case in cases]
    if len(cases) == 1:
        bound, assumed = texts[0].bound, texts[0].assume
    else:  # each case has assumptions of its own, which then stand beside its relation
        worded = (f"{x.bound} if {' and '.join(x.assume)}" if x.assume else x.bound for x in texts)
        bound, assumed = "; ".join(worded), ()
    return {
        "bound": _on_one_line(bound),
        "hypotheses": (str(theorem_of("", cases[0], {}).setting()), *map(_on_one_line, assumed)),
        "sigma": "any" if cases[0].sigma == "asked" else cases[0].sigma,
        "tasks": cases[0].tasks,
        "knobs": dict(cases[0].knobs),
        "cases": tuple(wording for case in cases for wording in editable(case)),
    }


def check_command(case: Statement, witness: str) -> str:
    """The `check` command that evaluates both sides of a statement on the witness.

    The witness's options already give Σ, the tasks and the knobs (such as a ridge), so those are left out.
    A user's own bound is written out. One of the paper's is named, with only what the user added to it.
    """
    wording = replace(editable(replace(case, knobs={}))[0], reg=None, tasks=2)
    if case.own:
        return f"boundcalc check {wording.options()} {witness}"
    printed = STATEMENTS[case.id]
    known = {condition for text in printed.texts for condition in text.assume}
    words = ["boundcalc", "check", "--only", case.id]
    for name in (name for name in case.let if name not in printed.let):
        words += ["--let", f"{name} = {case.let[name]}"]
    for condition in (condition for condition in case.texts[0].assume if condition not in known):
        words += ["--assume", condition]
    return f"{shlex.join(map(_on_one_line, words))} {witness}"


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def refutation_lines(name: str, decision: Decision) -> list[str]:
    """The lines of a report that let a reader check a refutation, and repair the bound."""
    lines: list[str] = [f"{name} is refuted: {decision.note}."]
    if decision.family and decision.growth:
        parameter = "t" if decision.family.startswith(FOR_LARGE_T) else "n"
        if decision.growth == INFINITE:
            lines.append(f"For all large {parameter}, one side is 0 and the other is not, on these problems:")
        else:
            opening = f"As {parameter} grows, it is off by a factor of order "
            lines.append(Prose(opening, Math(decision.growth), " on these problems:"))
        lines.append(CommandLine(f"  {decision.family.removeprefix(FOR_LARGE_T)}"))
    if decision.command:
        ratio = decision.witness_ratio
        shown = "the right side is 0" if ratio is None else f"left/right is {Short(ratio, 7)}"
        lines += [f"On this problem {shown}, in certified arithmetic:", CommandLine(f"  {decision.command}")]
        if decision.family and ratio and 1 / _PLAINLY_OFF < ratio < _PLAINLY_OFF:
            lines.append("The factor grows so slowly that it is still modest at the limits of `check`.")
    elif decision.family:
        lines.append("The family shows it only beyond the limits of `check`.")
    if decision.missing:
        lines.append(f"The other side is not shown to cover {' and '.join(decision.missing)}.")
    if decision.repair:
        lines.append("The bound holds once this is added to the other side:")
        lines.append(CommandLine(f"  {' + '.join(decision.repair)}"))
    return lines


def certified(case: Statement, options: Mapping[str, Any], allowed: Allowed) -> Witness | None:
    """The ratio of the sides on a problem, if it meets the hypotheses and the digits are proved.

    `allowed` is the range of the ratios left/right that are not counterexamples. The statement's own
    constants are dropped, or `check` would use them in its place.
    """
    without_constants = replace(case, texts=(case.texts[0]._replace(constants=None),))
    found = confirmed(without_constants, options, allowed)
    return found if found and found.is_certified else None


def point_of(family: Family, case: Statement, allowed: Allowed) -> Witness | None:
    """The first member of the family that is beyond the range, or else the last that `check` can evaluate.

    `is_beyond` means that `check` found the statement to fail. For ≤, ≥ and =, `check` ignores `allowed` and
    compares the ratio with 1, so a member can fail and yet lie inside the range. The search then goes on,
    but such a member is preferred to a later one that does not fail.
    """
    last = None
    for t in _PARAMETERS:
        found = certified(case, family.options(t), allowed)
        if found is None:
            # A small t may not meet the hypotheses yet. After a success, t has likely passed a limit.
            if last:
                break
        elif found.is_beyond and not _is_inside(found.ratio, allowed):
            return found
        elif found.is_beyond or not (last and last.is_beyond):
            last = found
    return last


def _is_inside(ratio: float | None, allowed: Allowed) -> bool:
    lowest, highest = allowed.rounded()
    return ratio is not None and (lowest is None or ratio >= lowest) and (highest is None or ratio <= highest)
