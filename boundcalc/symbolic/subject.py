"""What `formula` needs of the thing that an ID names, in either design."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from boundcalc.markup import Prose, joined
from boundcalc.numerics.sums import Sums
from boundcalc.problem.instance import Instance
from boundcalc.problem.parsed import Parsed
from boundcalc.symbolic.instance import SymbolicInstance
from boundcalc.symbolic.layout import Block
from boundcalc.symbolic.workspace import Expr, Spelling, Workspace
from boundcalc.theory.learners import LEARNERS
from boundcalc.theory.statements.statement import Statement


class Side(NamedTuple):
    """One expression of the result, and what it is the right-hand side of."""

    name: str
    left: Spelling
    relation: str = "="
    title: str = ""
    erratum: str | None = None
    parts: tuple[str, ...] = ()
    """The names of the sides that add up to it, if any do."""


class Subject(ABC):
    title: str
    hypotheses: Sequence[str]
    sides: Sequence[Side]
    statements: Sequence[Statement] = ()
    """The statements that can be shown in the users' language."""

    @property
    def hypotheses_line(self) -> str:
        return Prose("Hypotheses: ", joined("; ", self.hypotheses), ".")

    @property
    def errata(self) -> dict[str, str]:
        return {side.name: side.erratum for side in self.sides if side.erratum}

    @abstractmethod
    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        """The statement with no problem: what is shown, and the expressions by name."""

    @abstractmethod
    def prepared(self, parsed: Parsed) -> Parsed:
        """The problem with the Σ and the learners that the subject is about."""

    @abstractmethod
    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        """The expression of each side on a problem. `numbers` is the same problem, if it has no symbols."""

    @abstractmethod
    def values(self, numbers: Instance) -> Sums:
        """The value of each side, from the numeric engine."""


def erratum_line(erratum: str | None) -> str:
    return Prose("Erratum: this printed form does not hold; ", erratum, ".") if erratum else ""


def side_name(id: str) -> str:
    """theorem2.bias → bias; corollary6.corrected → risk_corrected."""
    _, *parts = id.split(".")
    return "_".join(parts if parts and parts[0] != "corrected" else ["risk", *parts])


def quantity(part: str, method: str, label: str) -> Spelling:
    """The symbol for a learner's bias, variance or risk, such as R_joint."""
    letter = part[0].upper()
    return Spelling(f"{letter}_{label}", rf"{letter}_{{\mathrm{{{label}}}}}", f"the exact {part} of {method}")


def risk_spelling(name: str) -> Spelling:
    """The symbol for a name in a statement, such as grcl or joint.bias."""
    learner, _, part = name.partition(".")
    title = LEARNERS[learner].title
    return quantity(part or "risk", "joint learning" if learner == "joint" else title, title)


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
