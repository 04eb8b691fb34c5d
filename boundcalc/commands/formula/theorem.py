"""A statement for a report: as a `Theorem` to read, and as the `Editable` options that give it.

`prove` shows what it has proved as a theorem, with its setting, its hypotheses and its constants, such as
0.39·joint ≤ ocl ≤ 1.8·joint. Plain formats have it in the language in which users type bounds. LaTeX has it
as mathematics, and only that needs SymPy, which is slow to import.

An *assumption* is a condition on each coordinate, and a *hypothesis* is one on the whole problem. `lets` are
the statement's abbreviations, by name.
"""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from boundcalc import limits
from boundcalc.io.output.latex import latex_prose
from boundcalc.io.output.report import Passage
from boundcalc.language.tree import Expression, Node, walk, written
from boundcalc.markup import Prose, joined, marked
from boundcalc.model.parsed import KNOBS
from boundcalc.statements.statement import SMALL_MEMORY, CaseText, Statement
from boundcalc.statements.vocabulary import RELATIONS, SHARP

_SIGMAS = {
    "asked": "any fixed diagonal $Σ$ with finite entries $γ ≥ 0$",
    "none": "$Σ = 0$",
    "l2": "$Σ = γI$ with any finite $γ ≥ 0$",
    "head": "the diagonal $Σ$ with $γ = μ$ where $μ ≥ 1/n$, and 0 elsewhere",
    "topk": "the diagonal $Σ$ with $γ = μ$ on the top $k$, and 0 elsewhere",
}
_NOTATION = {"q": "q(p) = (1 - p)^n", "J": "J = (mu >= 1/n)", "K": "K = (lambda >= 1/n)"}
_LONG_SIDE = 30  # a right side with more characters gets a name, so as not to be written twice


class _Member(NamedTuple):
    """One member of a chain such as 0.5·right ≤ left ≤ 2·right, with the sign that stands before it."""

    sign: str
    tree: Expression
    constant: Fraction = Fraction(1)


@dataclass(frozen=True)
class Theorem:
    """A statement about the one-hot design, as trees. `passage` gives it as a line of a report."""

    name: str
    left: Expression
    relation: str
    """One of = ≤ ≥ ≍ ≲ ≳."""
    right: Expression
    lower: Fraction | None = None
    upper: Fraction | None = None
    """Constants with lower·right ≤ left ≤ upper·right. A side without one holds up to a constant."""
    lets: Mapping[str, Expression] = field(default_factory=dict)
    assumptions: Sequence[Expression] = ()
    typed_assumptions: Sequence[str] = ()
    """The assumptions as the user typed them, for plain formats. By default the trees are written out."""
    sigma: str = "asked"
    """The kind of Σ that it is about, once the names in it are taken into account."""
    tasks: int = 2
    pointwise: bool = False
    """Whether it is about each coordinate, as a lemma is."""
    hypotheses: Sequence[str] = ()
    """Further hypotheses in words, such as "task 1 is a power law"."""
    ridge: Expression | None = None
    """The ridge that the hypotheses name, which the names `keep` and `fresh` of a statement include."""

    def passage(self) -> Passage:
        """The theorem as one item of a report's header or footer. Only its LaTeX imports SymPy."""
        return Passage.of(self._lines(), self._latex)

    def _latex(self) -> str:
        """The theorem's setting, assumptions and bound, and then what its symbols stand for."""
        from boundcalc.commands.formula.page import Block, Equation, Layout, latex_display
        from boundcalc.commands.formula.translation import Transcription

        transcription, parts = Transcription(self), []
        for member in self._chain():
            parts += [member.sign, transcription.value(member.constant) * transcription.value(member.tree)]
        conditions = [transcription.value(tree) for tree in self.assumptions]
        bound = Equation(tuple(parts[1:]))  # the first member has no sign before it
        layout = Layout(transcription.workspace, [Block("", [bound])], conditions, latex=True)
        displays = {title: latex_display(rows) for title, rows, _ in layout.blocks}
        lines = [rf"\noindent\textbf{{Theorem}} ({latex_prose(self.name)}). {latex_prose(self.setting())}"]
        if conditions:
            lines += [self._supposition(), displays["provided that"]]
        lines += [self._consequence(), displays[""]]
        if "where" in displays:
            lines += ["where", displays["where"]]
        return "\n".join([r"\allowdisplaybreaks", *lines, layout.latex_glossary()])

    def setting(self) -> Prose:
        """The sentences that say which problems the theorem is about."""
        tasks, spectra = ("two", "spectra $μ$ and $λ$") if self.tasks == 2 else (self.tasks, "spectra")
        sentences: list[str] = [
            marked(
                f"Take {tasks} one-hot tasks with $n ≥ 2$ samples each, any {spectra} that sum to at most 1, "
                f"any shared $w*$ and $σ²$, and {_SIGMAS[self.sigma]}."
            )
        ]
        if self.tasks > 2:
            sentences.append(marked("Let $μ$ be the sum of the earlier spectra, and $λ$ the last."))
        if self.hypotheses:
            sentences.append(Prose("Assume that ", joined(", and that ", self.hypotheses), "."))
        return joined(" ", sentences)

    def _supposition(self) -> str:
        return f"Suppose that {'a' if self.pointwise else 'every'} coordinate has"

    def _consequence(self) -> str:
        """The words before the bound."""
        place = ""
        if self.pointwise:
            place = " at that coordinate" if self.assumptions else " at every coordinate"
        loose = {"≲", "≳", "≍"} & {member.sign for member in self._chain()}
        return f"Then{place}, if both sides are finite," + (" up to a constant factor," if loose else "")

    def definitions(self) -> dict[str, Expression]:
        """The abbreviations, and R for a long right side that would stand on both sides of the left."""
        twice = sum(member.tree == self.right for member in self._members(self.right)) > 1
        if twice and len(written(self.right)) > _LONG_SIDE and "R" not in self.lets:
            return {**self.lets, "R": self.right}
        return dict(self.lets)

    def _chain(self) -> list[_Member]:
        """The bound from left to right."""
        return self._members(self.right if self.definitions() == self.lets else "R")

    def _members(self, right: Expression) -> list[_Member]:
        """A side with a constant gets a plain inequality, and one without keeps ≲ or ≳: 0.5·R ≤ left ≲ R."""
        left, lower, upper = _Member("", self.left), self.lower, self.upper
        if self.relation in SHARP or (lower is None and upper is None):
            return [left, _Member(self.relation, right)]
        above = _Member("≲", right) if upper is None else _Member("≤", right, upper)
        if self.relation == "≲":
            return [left, above]
        if self.relation == "≳":
            return [left, _Member("≳", right) if lower is None else _Member("≥", right, lower)]
        if lower is None:
            return [_Member("", right), _Member("≲", self.left), above]
        return [_Member("", right, lower), _Member("≤", self.left), above]

    def _lines(self) -> list[str]:
        trees = [self.left, self.right, *self.assumptions, *self.lets.values()]
        used = {part.op if isinstance(part, Node) else part for tree in trees for part in walk(tree)}
        definitions = [text for word, text in _NOTATION.items() if word in used]
        definitions += [f"{word} = {written(tree)}" for word, tree in self.definitions().items()]
        lines = [f"Theorem ({self.name}). {self.setting()}"]
        if definitions:
            lines += ["Write", *(f"  {text}" for text in definitions)]
        if self.assumptions:
            texts = self.typed_assumptions or map(written, self.assumptions)
            lines += [self._supposition(), *(f"  {' '.join(text.split())}" for text in texts)]
        bound = " ".join(f"{sign} {_multiple(constant, tree)}" for sign, tree, constant in self._chain())
        return [*lines, self._consequence(), f" {bound}"]


def _multiple(constant: Fraction, tree: Expression) -> str:
    """The constant times the tree, as text. Twice 1/n is written 2/n."""
    if constant == 1:
        return written(tree)
    text = f"({written(tree)})" if isinstance(tree, Node) and tree.op in ("+", "neg") else written(tree)
    number = f"({exactly(constant)})" if "/" in exactly(constant) else exactly(constant)
    return number + text[1:] if text == "1" or text.startswith("1/") else f"{number}*{text}"


def exactly(constant: Fraction) -> str:
    """The constant as a decimal of up to 28 digits, or else as a fraction: a rounded bound may be false."""
    decimal = (Decimal(constant.numerator) / constant.denominator).normalize()
    style = "f" if 1e-4 < constant < 1e6 else "e"
    return f"{decimal:{style}}".replace("e+", "e") if decimal == constant else written(constant)


@dataclass(frozen=True)
class Editable:
    """A statement of one case, as the arguments of `prove` that give it."""

    id: str
    bound: str
    let: Mapping[str, str]
    assume: tuple[str, ...]
    reg: str | None
    tasks: int = 2
    ridge: str | None = None
    strength: str | None = None
    decay: str | None = None
    average: str | None = None

    def options(self) -> str:
        """The statement as command-line options, quoted for a shell."""
        pairs = [
            ("--bound", self.bound),
            *(("--let", f"{name} = {text}") for name, text in self.let.items()),
            *(("--assume", text) for text in self.assume),
        ]
        if self.reg:
            pairs.append(("--reg", self.reg))
        if self.tasks != 2:
            pairs.append(("--tasks", str(self.tasks)))
        pairs += [(f"--{name}", text) for name in KNOBS if (text := getattr(self, name))]
        return " ".join(f"{flag} {shlex.quote(' '.join(text.split()))}" for flag, text in pairs)


def editable(statement: Statement) -> list[Editable]:
    """The statement as options, once for each of its cases. Example 8's limit on k is an assumption."""
    memory = ("k^alpha <= n",) if SMALL_MEMORY in statement.hypotheses else ()
    reg = None if statement.sigma == "asked" else statement.sigma
    let, tasks = dict(statement.let), statement.tasks
    return [
        Editable(statement.id, text.bound, let, (*text.assume, *memory), reg, tasks, **statement.knobs)
        for text in statement.texts
    ]


def self_contained(statement: Statement) -> Statement:
    """A statement of one case, with its abbreviations written out if the text then fits its limit."""
    sign = next(text for text, relation in RELATIONS.items() if relation == statement.relation)
    left, right = (written(statement.expanded(side)) for side in (statement.left, statement.right))
    bound = f"{left} {sign} {right}"
    if len(bound) > limits.EXPRESSION_LENGTH or statement.assumptions:
        return statement
    return replace(statement, texts=(CaseText(bound),), let={})
