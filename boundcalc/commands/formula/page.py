"""A page of formulas, set as a paper would set it, in plain text, LaTeX or Markdown.

A `Page` has blocks of equations between SymPy expressions, the definitions that they need, and the meaning of
each symbol. Its `Workspace` says how symbols are spelled, and what names such as E_1 stand for.
Such a name has only its *stem*, E, until it is first written and gets its number. Beside SymPy's own classes,
an expression may hold `Over`, a sum or a maximum over a set, and `Held`, a part that is left as it is.

`Layout` breaks the equations into rows. A long sum is broken between its terms, and any other long part gets
a name T_1, T_2 and so on, with a definition beneath. TeX does not break a display by itself, so this is done
for LaTeX too, by counting characters. `Notation` writes one row. SymPy's printers would sort factors by the
alphabet and draw a sum over several lines, while here σ² comes before μ_i, and ∑ stays on its line.
"""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice, takewhile
from typing import Any, NamedTuple, TypeAlias

import sympy

from boundcalc.commands.formula.workspace import (
    GREEK_LETTERS,
    INDEX,
    Chance,
    Expr,
    Held,
    Largest,
    Mean,
    Over,
    Spelling,
    Workspace,
)
from boundcalc.io.output.documents import markdown_text
from boundcalc.io.output.latex import NEEDS_AMS, latex_prose, latex_text
from boundcalc.markup import SPELLINGS

# Widths are in characters.
_TEXT_LINE = 116  # a wide terminal
_LATEX_LINE = 68  # about what a display of an `article` holds
_DIGITS_A_LINE = 50  # fewer than a line holds, since no narrow signs stand among them
_SIGN = 4  # a sign with its spaces, or an indent
_NAME = 8  # a name such as T_12(j), so nothing is gained by naming a shorter part
_SHORT_SHARE = 1 / 5  # of a line: a left side, a factor or a limit this short leaves room for the rest
_LONG_NUMBER = 10**40  # TeX cannot break a fraction, so a number of this size in one gets a name
_MOST_PASSES = 3  # over a page; the second seldom needs a new name

_RELATIONS = {">=": "≥", "<=": "≤", ">": ">", "<": "<", "==": "=", "!=": "≠"}
_JOINS = (sympy.And, sympy.Or)
_FENCES = {
    sympy.floor: ("floor({})", r"\left\lfloor {} \right\rfloor"),
    sympy.ceiling: ("ceil({})", r"\left\lceil {} \right\rceil"),
    sympy.Abs: ("|{}|", r"\left|{}\right|"),
    sympy.binomial: ("C({}, {})", r"\binom{{{}}}{{{}}}"),
    sympy.KroneckerDelta: ("[{} = {}]", r"\delta_{{{},{}}}"),
    sympy.Heaviside: ("[{} > 0]", r"\left[{} > 0\right]"),
    Chance: ("P({} = {})", r"\mathbb{{P}}({} = {})"),
    Mean: ("E[{}; {} > 0]", r"\mathbb{{E}}\!\left[{};\ {} > 0\right]"),
}
"""How these functions are written, in text and in LaTeX."""

Row: TypeAlias = tuple[str, str]
"""What stands before and after the point of alignment."""


class Equation(NamedTuple):
    parts: tuple[Expr | str, ...]
    """Expressions, with a relation between each two."""
    where: Expr = sympy.true
    """The condition under which it holds."""


class Block(NamedTuple):
    title: str
    equations: Sequence[Equation]
    remark: str = ""


@dataclass(frozen=True)
class Page:
    """A page before it is laid out. `conditions` are the inequalities that its symbols must meet."""

    workspace: Workspace
    header: Sequence[str]
    blocks: Sequence[Block]
    conditions: Sequence[Expr] = ()
    footer: Sequence[str] = ()

    def _layout(self, latex: bool) -> "Layout":
        return Layout(self.workspace, self.blocks, self.conditions, latex)

    def symbols(self) -> dict[str, str]:
        return {spelling.text: spelling.meaning for spelling in self._layout(latex=False).glossary}

    def lines(self) -> list[str]:
        layout = self._layout(latex=False)
        lines = list(self.header)
        for title, rows, remark in layout.blocks:
            lines += ["", *([title] if title else [])]
            indent = max(len(left) for left, _ in rows)
            column = indent + 1 if indent else 0
            lines += [f"  {left.ljust(column)}{right}" for left, right in rows]
            if remark:
                lines.append(remark)
        if layout.glossary:
            indent = max(len(spelling.text) for spelling in layout.glossary)
            lines += ["", "Symbols", *(f"  {s.text.ljust(indent)}  {s.meaning}" for s in layout.glossary)]
        return [*lines, *([""] if self.footer else []), *self.footer]

    def latex(self) -> str:
        layout = self._layout(latex=True)
        parts = [NEEDS_AMS + "\n" + r"\begingroup\raggedright\allowdisplaybreaks"]
        title, *others = map(latex_prose, self.header)
        parts.append("\\\\\n".join([rf"\noindent\textbf{{{title}}}", *others]))
        for title, rows, remark in layout.blocks:
            display = f"{latex_display(rows)}\n{latex_prose(remark)}".rstrip()
            if title:
                heading = latex_prose(title) if title[0].islower() else rf"\textbf{{{latex_prose(title)}.}}"
                parts.append(f"\\medskip\\noindent {heading}\n{display}")
            else:
                parts[-1] += f"\n{display}"
        closing = [layout.latex_glossary(), *map(latex_prose, self.footer)]
        parts += [rf"\noindent {paragraph}" for paragraph in closing if paragraph]
        return "\n\n".join(parts) + "\n\\par\\endgroup\n"

    def markdown(self) -> str:
        layout = self._layout(latex=True)
        parts = ["\n".join(f"- {markdown_text(line)}" for line in self.header)]
        for title, rows, remark in layout.blocks:
            parts.append(title and f"**{markdown_text(title)}**")
            parts += [
                f"$$\n\\begin{{aligned}}\n{_latex_rows(rows)}\n\\end{{aligned}}\n$$",
                markdown_text(remark),
            ]
        parts.append("\n".join(f"- ${s.latex}$: {markdown_text(s.meaning)}" for s in layout.glossary))
        return "\n\n".join(filter(None, [*parts, *map(markdown_text, self.footer)])) + "\n"


def _latex_rows(rows: list[Row]) -> str:
    return " \\\\\n".join(f"  {left} &{right}" for left, right in rows)


def latex_display(rows: list[Row]) -> str:
    return f"\\begin{{align*}}\n{_latex_rows(rows)}\n\\end{{align*}}"


class Layout:
    """A page's equations, broken into rows.

    `blocks` has the title, rows and remark of each block, then of the definitions and the conditions.
    """

    def __init__(
        self, workspace: Workspace, blocks: Sequence[Block], conditions: Sequence[Expr], latex: bool
    ) -> None:
        self.workspace = workspace
        self.stems, self.definitions = dict(workspace.stems), dict(workspace.definitions)
        self.width = _printed_length if latex else len
        self.line = _LATEX_LINE if latex else _TEXT_LINE
        self.short = self.line * _SHORT_SHARE
        self.moved: dict[Expr, Expr] = {}
        """The name of each part that was too long for its line."""
        self._originals: dict[Expr, Expr] = {}
        """The part that each of those names stands for."""
        # A part may get its name after earlier rows have written it out. Then they are set again.
        for _ in range(_MOST_PASSES):
            known = len(self.moved)
            self._set_rows(blocks, conditions, latex)
            if len(self.moved) == known:
                break

    def _set_rows(self, blocks: Sequence[Block], conditions: Sequence[Expr], latex: bool) -> None:
        self.spellings = dict(self.workspace.spellings)
        self.write = Notation(self.spellings, latex)
        self.used: dict[Expr, None] = {}
        """Every part that has been written, in order. The names among them need a definition."""
        self.blocks = [(title, self._aligned(equations), remark) for title, equations, remark in blocks]
        provided = [("", row) for c in conditions for row in self._condition(self._noted(c), self.line)]
        equations = [equation.parts for block in blocks for equation in block.equations]
        rows = self._definitions(
            {left for left, _, right, *_ in equations if self.definitions.get(left) == right}
        )
        self.blocks += [(title, x, "") for title, x in (("where", rows), ("provided that", provided)) if x]
        shown = {*self.used, *(left for left, *_ in equations)}
        has_sums = any(isinstance(part, Over) for part in shown)  # the meaning of d gives the range of i
        self.glossary = [
            spelling
            for name, spelling in self.spellings.items()
            if spelling.meaning and (name in shown or (has_sums and spelling.text == "d"))
        ]

    def latex_glossary(self) -> str:
        """The sentence that says what each symbol on the page means."""
        items = ";\n".join(f"${s.latex}$ is {latex_prose(s.meaning)}" for s in self.glossary)
        return f"Here {items}." if items else ""

    def _aligned(self, equations: Sequence[Equation]) -> list[Row]:
        lefts = [self._left(equation.parts[0]) for equation in equations]
        room = self.line - max(map(self.width, lefts))
        return [row for pair in zip(lefts, equations, strict=True) for row in self._rows(*pair, room)]

    def _left(self, side: Expr) -> str:
        """The left side as text, or nothing if it is so long that the alignment must come before it."""
        if side in self.spellings and self.spellings[side].meaning:  # it then needs no definition
            return self.write(side)
        side = self._noted(side)
        fits = side in self.spellings or (self._is_inline(side) and self._measured(side) < self.short)
        return self.write(side) if fits else ""

    def _definitions(self, defined: set[Expr]) -> list[Row]:
        """The definitions of the names that are used, and of the names in those. The sets come last."""
        named = [name for name in self.definitions if name in self.spellings]
        room = self.line - max([_NAME, *map(self._measured, named)])
        rows, sets = [], []
        while waiting := (self.used.keys() & self.definitions.keys()) - defined:
            defined |= waiting
            for name in sorted(waiting, key=list(self.spellings).index):
                body = self._noted(self.definitions[name])
                if isinstance(body, sympy.Expr):
                    rows += self._rows(self.write(name), Equation((name, "=", body)), room)
                else:
                    sets.append(_beside(self.write(name), self._set_lines(body, room)))
        return [*rows, *(row for lines in sorted(sets) for row in lines)]

    def _set_lines(self, condition: Expr, room: float) -> list[str]:
        """The set of the i that meet a condition, from the equals sign on."""
        first, *more = self._condition(condition, room - len("= {i : }"))
        size = r"\bigg" if r"\frac" in first else ""
        lines = [self.write.pick("= {i : ", rf"= {size}\{{ i : ") + first, *self._indented(more)]
        lines[-1] += self.write.pick("}", rf" {size}\}}")
        return lines

    def _noted(self, e: Expr) -> Expr:
        """The expression with its long parts under their names. Names that have no number yet get one."""
        if self.moved:
            e = e.xreplace({part: name for part, name in self.moved.items() if part != e})
        for part in sympy.preorder_traversal(e):
            self.used[part] = None
            if part in self.stems and part not in self.spellings:
                stem = self.stems[part]
                taken = {*self.workspace.taken, *(s.text.partition("(")[0] for s in self.spellings.values())}
                number = next(x for x in count(1) if f"{stem}_{x}" not in taken)
                arguments = f"({', '.join(map(str, part.args))})" if part.args else ""
                latex = rf"\mathcal{{{stem}}}_{{{number}}}{arguments}"
                self.spellings[part] = Spelling(f"{stem}_{number}{arguments}", latex)
        return e

    def _moved(self, e: Expr, stem: str = "T") -> Expr:
        """A name such as T_1 for a long part, whose definition then stands beneath the formula."""
        if (e := e.xreplace(self._originals)) not in self.moved:
            indices = sorted((x for x in e.free_symbols if x.is_Symbol and x.is_integer), key=str)
            serial = f"_moved{len(self.moved)}"
            name = self.moved[e] = sympy.Function(serial)(*indices) if indices else sympy.Dummy(serial)
            self.stems[name] = stem
            self.definitions[name] = self._originals[name] = e
        return self._noted(self.moved[e])

    def _measured(self, e: Expr) -> float:
        return self.width(self.write(e))

    def _parts(self, e: Expr) -> Iterator[Expr]:
        """What is written inside it and could have a name, the outer parts first."""
        if e in self.spellings or isinstance(e, sympy.Piecewise):
            return
        inside = [e.args[1]] if isinstance(e, Over) else e.args
        for part in (x for arg in inside for x in (arg[1:] if isinstance(arg, sympy.Tuple) else [arg])):
            if part not in self.spellings and not part.is_Symbol:
                yield part
                yield from () if part.func == Mean else self._parts(part)

    def _is_inline(self, e: Expr) -> bool:
        return not any(self._needs_rows(part) for part in (e, *self._parts(e)))

    def _needs_rows(self, e: Expr) -> bool:
        """Whether it cannot stand inside a line: a table of cases, or a number that LaTeX must wrap."""
        is_long = e.is_Rational and self.write.latex and max(abs(e.p), e.q) >= _LONG_NUMBER
        return is_long or isinstance(e, sympy.Piecewise)

    def _stand_in(self, e: Expr) -> Expr:
        """What stands in a line for a part that needs rows. A fraction keeps its short half."""
        if not e.is_Rational:
            return self._moved(e)
        p, q = (self._moved(x, "C") if x >= _LONG_NUMBER else x for x in map(sympy.S, (abs(e.p), e.q)))
        return sympy.sign(e) * p / q

    def _fitted(self, e: Expr, room: float) -> Expr:
        """The expression with enough of its parts named for it to fit on one line.

        Tables of cases, long numbers and, in LaTeX, long limits of sums are named first. Then the shortest
        part that makes the line fit is named, or else the longest part, until it fits. Sums are preferred.
        """
        while (tall := next(filter(self._needs_rows, (e, *self._parts(e))), None)) is not None:
            e = e.xreplace({tall: self._stand_in(tall)})
        for total in (x for x in (e, *self._parts(e)) if isinstance(x, sympy.Sum) and self.write.latex):
            long = [end for limit in total.limits for end in limit if self._measured(end) > self.short]
            e = e.xreplace({end: self._moved(end) for end in long})
        while (excess := self._measured(e) - room) > 0:
            parts = [x for x in self._parts(e) if self._measured(x) > _NAME]
            sums = [x for x in parts if x.is_Add and self._measured(x) > self.short]
            if enough := [x for x in sums or parts if self._measured(x) - _NAME >= excess]:
                part = min(enough, key=self._measured)
            elif parts:
                part = max(sums or parts, key=self._measured)
            else:
                return self._halved(e, room)
            e = e.xreplace({part: self._moved(part)})
        return e

    def _halved(self, e: Expr, room: float) -> Expr:
        """A sum or a product of many short parts, made to fit by giving half of them one name."""
        if not ((e.is_Add or e.is_Mul) and len(e.args) > 2):
            return e
        middle = len(e.args) // 2
        return self._fitted(e.func(*e.args[:middle], self._moved(e.func(*e.args[middle:]))), room)

    def _indented(self, lines: Sequence[str]) -> list[str]:
        return [self.write.pick("  ", r"\quad {}") + line for line in lines]

    def _packed(self, items: Sequence[str], room: float) -> list[str]:
        """The items in order, with as many on each line as fit `room`."""
        lines = [items[0]]
        for item in items[1:]:
            if self.width(both := f"{lines[-1]} {item}") <= room:
                lines[-1] = both
            else:
                lines.append(item)
        return lines

    def _condition(self, where: Expr, room: float) -> list[str]:
        """A condition as lines that fit `room`, broken at `and` and `or`."""
        room -= _SIGN + len("and ")
        for relation in sympy.ordered(where.atoms(sympy.Rel)):
            if not self._is_inline(relation) or self._measured(relation) > room:
                sides = (self._fitted(side, (room - _SIGN) / 2) for side in relation.args)
                where = where.xreplace({relation: relation.func(*sides, evaluate=False)})
        joints = r"(?=\\text\{ (?:and|or) \})" if self.write.latex else " (?=and |or )"
        return self._packed(re.split(joints, self.write.membership(where)), room)

    def _cases(self, e: Expr, room: float) -> list[str]:
        """A Piecewise as a table of values and conditions, or with long conditions beneath their values."""
        write, wheres = self.write, [self._clause(case.cond, room) for case in e.args]
        left_over = room - max(self.width(" ".join(lines)) for lines in wheres)
        left_over -= 2 * _SIGN  # for the brace, and the gap between the columns
        is_table = left_over > _NAME
        values = [self._fitted(case.expr, math.inf) for case in e.args]
        most = left_over if is_table else room / 2
        texts = [write(self._moved(x) if self._measured(x) > most else x) for x in values]
        if not is_table:
            rows = [[text, *self._indented(lines)] for text, lines in zip(texts, wheres, strict=True)]
            return [line for row in rows for line in self._packed(row, room)]
        pairs = list(zip(texts, map(" ".join, wheres), strict=True))
        if not write.latex:
            return [f"{text.ljust(max(map(len, texts)))}   {where}" for text, where in pairs]
        table = r" \\[2.5ex] ".join(rf"\displaystyle {text} & {where}" for text, where in pairs)
        return [rf"\begin{{cases}} {table} \end{{cases}}"]

    def _clause(self, where: Expr, room: float) -> list[str]:
        """The lines that say when a case applies."""
        if where == sympy.true:
            return [self.write.word("otherwise")]
        first, *more = self._condition(where, room - _SIGN)
        return [self.write.word("if ") + first, *more]

    def _lines(self, e: Expr, room: float) -> list[str]:
        """The expression as lines that fit `room`: digits are wrapped, and a sum is broken between terms."""
        write = self.write
        if write.latex and (e.is_Integer or e.is_Dummy) and re.match(r"-?\d", write(e)):
            digits, _, power = write(e).partition(" ")  # a decimal may end with × 10^k
            lines = textwrap.wrap(digits, min(_DIGITS_A_LINE, int(room)))
            return self._packed([*lines, power], room) if power else lines
        if isinstance(e, sympy.Piecewise):
            return self._cases(e, room)
        # A short factor times a long sum is written c [ … ], with the sum broken inside the brackets.
        long = [x for x in sympy.Mul.make_args(e) if x.is_Add and self._measured(x) > room - self.short]
        factor = e / long[0] if e.is_Mul and len(long) == 1 else None
        if factor not in (None, -1) and self._is_inline(factor) and self._measured(factor) < self.short:
            opening = f"{write.coefficient(factor)} " + write.pick("[", r"\Biggl[")
            first, *others = self._lines(long[0], room - self.width(opening) - _SIGN)
            lines = [opening + first, *others]
            return [*lines[:-1], lines[-1] + write.pick("]", r"\Biggr]")]
        if e in self.spellings or not e.is_Add:
            return [write(self._fitted(e, room))]
        terms = (self._fitted(term, room - _SIGN) for term in e.args)
        return self._packed(write.terms(sympy.Add(*terms)), room)

    def _rows(self, left: str, equation: Equation, room: float) -> list[Row]:
        """One equation as rows. `left` is its first part, or is empty if that comes after the alignment."""
        write, room = self.write, room - _SIGN
        before, *chain = equation.parts
        lines: list[str] = []
        if not left:
            first, *more = self._lines(self._noted(before), room)
            lines = [first, *self._indented(more)]
        for relation, part in zip(chain[::2], [self._noted(part) for part in chain[1::2]], strict=True):
            first, *more = self._lines(part, room)
            start = f"{write.sign(relation)} {first}"
            if not lines or more or any(isinstance(x, sympy.Piecewise) for x in (before, part)):
                lines += [start, *self._indented(more)]
            else:
                lines[-1:] = self._packed([lines[-1], start], room)
            before = part
        if (where := self._noted(equation.where)) != sympy.true:
            first, *more = self._clause(where, room)
            lines[-1:] = self._packed([lines[-1], write.pick("  ", r"\qquad ") + first], room)
            lines += self._indented(more)
        return _beside(left, lines)


def _beside(left: str, lines: Sequence[str]) -> list[Row]:
    """The lines as rows, with `left` before the first."""
    return [(left, lines[0]), *(("", line) for line in lines[1:])]


def _printed_length(code: str) -> int:
    """The number of characters that LaTeX prints side by side. A fraction is as long as its longer part."""
    code = re.sub(r"\\(mathrm|mathbb|mathcal|text|displaystyle|[,!])|[_^]", "", code)  # these print nothing
    code = re.sub(r"\\(sum|log|exp|min|max|q?quad)", "xxx", code)  # these are as wide as three letters
    code = re.sub(r"\\(?!frac|binom)([A-Za-z]+|.)", "x", code)
    return _length(iter(re.findall(r"\\frac|\\binom|.", code)))


def _length(tokens: Iterator[str]) -> int:
    """The printed length of the tokens up to the closing brace, which it takes too."""
    length = 0
    for token in takewhile(lambda token: token != "}", tokens):
        if token in (r"\frac", r"\binom"):
            length += 1 + max(_length(tokens) for _opening_brace in islice(tokens, 2))
        else:
            length += _length(tokens) if token == "{" else 1
    return length


class Notation:
    """Writes an expression as one line of text or LaTeX. `spellings` gives the symbols and their order."""

    def __init__(self, spellings: Mapping[Expr, Spelling], latex: bool) -> None:
        self.spellings, self.latex = spellings, latex
        self._written: dict[Expr, str] = {}
        self._positions: dict[Expr, int] = {}

    def pick(self, text: str, latex: str) -> str:
        return latex if self.latex else text

    def sign(self, symbol: str) -> str:
        """A relation, or an operation on sets."""
        own = {"≲": r"\lesssim", "≳": r"\gtrsim", "≠": r"\neq"}
        return self.pick(symbol, own.get(symbol) or SPELLINGS.get(symbol, ("", symbol))[1])

    def bracketed(self, inside: str) -> str:
        tall = self.latex and re.search(r"\\(frac|sum|binom|max|left|begin)", inside)
        return rf"\left({inside}\right)" if tall else f"({inside})"

    def __call__(self, e: Expr) -> str:
        if e not in self._written:
            self._written[e] = self._write(e)
        return self._written[e]

    def _write(self, e: Expr) -> str:
        if e in self.spellings:
            return self.pick(*self.spellings[e][:2])
        if isinstance(e, Held):
            inside = e.args[0]
            return self._factor(inside, bracket=not (inside.is_Symbol or (inside.is_Integer and inside >= 0)))
        if e.is_Symbol:
            plain = re.fullmatch(r"[A-Za-z]+(_?[0-9]+|_[A-Za-z0-9]+)?", e.name)
            return self.pick(e.name, sympy.latex(e) if plain else rf"\text{{{latex_text(e.name)}}}")
        if e.is_Integer and e >= 0:
            return str(e)
        if e.is_Add:
            return " ".join(self.terms(e))
        if e.is_Mul or e.is_Rational or (e.is_Pow and e.exp.is_Rational and e.exp < 0):
            return self._product(e)
        if e.is_Pow or isinstance(e, sympy.exp):
            return self._power(*e.as_base_exp())
        if isinstance(e, sympy.Sum | Over):
            return self._big(e)
        if isinstance(e, sympy.Piecewise):
            # This is only measured, since a layout gives each case a row.
            return " ".join(self(value) for value, _ in e.args)
        if e.is_Relational:
            # It is turned so that the entry comes first, and its threshold last, as in μ_i ≥ 1/n.
            is_level = e.lhs.is_number or (e.lhs.is_Pow and e.lhs.exp == -1)
            e = e.reversed if not e.lhs.has(INDEX) and (is_level or e.rhs.has(INDEX)) else e
            return f"{self(e.lhs)} {self.sign(_RELATIONS[e.rel_op])} {self(e.rhs)}"
        if e.func == Largest and len(e.args) == 1:
            return self(e.args[0])
        if e.func in _FENCES:
            return self.pick(*_FENCES[e.func]).format(*map(self, e.args))
        if e.args:
            name = e.func.__name__.lower()
            inside = self.bracketed(", ".join(map(self, e.args)))
            return self.pick(GREEK_LETTERS.get(name, name), rf"\{name}") + inside
        constants = {sympy.pi: "π", sympy.E: "e", sympy.oo: "∞"}
        return self.pick(constants.get(e, str(e)), sympy.latex(e))

    def _position(self, e: Expr) -> int:
        """Its key for sorting: the latest position that any of its symbols has among the spellings."""
        if e not in self._positions:
            own = list(self.spellings).index(e) if e in self.spellings else -1
            self._positions[e] = max([own, *map(self._position, e.args)])
        return self._positions[e]

    def terms(self, e: Expr) -> list[str]:
        """The terms of a sum, each but the first with its sign."""

        def key(term: Expr) -> Any:
            """A count comes first, as in N + nγ. Fractions, sums and then negative terms come last."""
            is_count = (term.is_Symbol or term.is_Function) and term.is_integer and term != INDEX
            divides = any(f.is_Pow and f.exp.is_negative for f in sympy.Mul.make_args(term))
            kind = (
                _is_negated(term),
                term.has(sympy.Sum, Over, Mean),
                not is_count,
                divides and not term.has(INDEX),
            )
            return kind, self._position(term), len(self(term)), self(term)

        first, *others = sorted(sympy.Add.make_args(e), key=key)
        minus = self.sign("−")
        signed = (f"{minus} {self._factor(-t)}" if _is_negated(t) else f"+ {self(t)}" for t in others)
        return [self(first), *signed]

    def coefficient(self, e: Expr) -> str:
        """`e` as it stands before a bracket."""
        return self._factor(e, bracket=(not self.latex and "/" in self(e)) or e.has(sympy.Sum, Over))

    def _factor(self, e: Expr, *, bracket: bool = False) -> str:
        """`e` as a factor. It is in brackets if it is a sum, or if that is asked for."""
        return self.bracketed(self(e)) if (bracket or e.is_Add) and e not in self.spellings else self(e)

    def _factor_order(self, factor: Expr) -> Any:
        """Numbers come first, then constants, the weight μ + λ, other entries, w*², and last E[…] and ∑."""
        base = factor.base if factor.is_Pow else factor
        leads = factor.func == sympy.binomial or (factor.is_Add and all(x.is_Indexed for x in factor.args))
        is_signal = factor.is_Pow and base.is_Indexed and base.base.name == "w"
        kind = _is_big(factor), factor.has(INDEX), not leads, is_signal, factor.has(Mean)
        is_bracket = factor.is_Add or (base.is_Add and not factor.has(INDEX))
        return kind, not factor.is_number, is_bracket, self._position(factor), self(base)

    def _product(self, e: Expr) -> str:
        """A product as one fraction. Binomial coefficients stand before it, and tall factors after it."""
        coefficient, rest = e.as_coeff_Mul(rational=True)
        above, below = ([] if x == 1 else [sympy.Integer(x)] for x in (abs(coefficient.p), coefficient.q))
        for factor in sorted(sympy.Mul.make_args(rest), key=self._factor_order) if rest != 1 else ():
            base, exponent = factor.as_base_exp()
            if _is_negated(exponent) and not exponent.has(INDEX):
                below.append(base if exponent == -1 else sympy.Pow(base, -exponent, evaluate=False))
            else:
                above.append(factor)
        minus = self.sign("−") if coefficient.p < 0 else ""
        if below and (choices := [f for f in above if f.func == sympy.binomial]):
            others = sympy.Mul(*(f for f in e.args if f not in choices))
            return (
                self._joined(choices) + self.pick(" ", r"\,") + self._factor(others, bracket=coefficient < 0)
            )
        if not below:
            return minus + self._joined(above)
        after = [f for f in above if f.has(sympy.Sum, Over, Mean, sympy.Piecewise)]
        if self.latex:
            after += [f for f in above if f not in after and r"\frac" in self(f)]
        top = self._joined([f for f in above if f not in after], in_fraction=True)
        bottom = self._joined(below, in_fraction=True)
        if self.latex:
            return minus + rf"\frac{{{top}}}{{{bottom}}}" + (r"\," + self._joined(after) if after else "")
        fraction = f"{top}/" + (f"({bottom})" if len(below) > 1 else bottom)
        return minus + (f"({fraction}) {self._joined(after)}" if after else fraction)

    def _joined(self, factors: list[Expr], *, in_fraction: bool = False) -> str:
        """The factors side by side, with a dot before a digit. A lone sum in a LaTeX fraction is bare."""
        if not factors or (in_fraction and self.latex and len(factors) == 1):
            return self(factors[0]) if factors else "1"
        first, *others = (self._factor(f, bracket=_is_big(f) and f is not factors[-1]) for f in factors)
        dot, space = self.pick(" · ", r" \cdot "), self.pick(" ", r"\,")
        return first + "".join((dot if text[0].isdigit() else space) + text for text in others)

    def _power(self, base: Expr, exponent: Expr) -> str:
        if exponent == sympy.S.Half:
            return self.pick("sqrt({})", r"\sqrt{{{}}}").format(self(base))
        below, above = self(base), self(exponent)
        simple = (
            base in self.spellings
            or (base.is_Atom and (base.is_Integer or not base.is_Number))
            or base.is_Function
        )
        if not simple or re.search(r"[\^*²']|^[−-]", below) or isinstance(base, sympy.exp):
            below = self.bracketed(below)
        if self.latex:
            return f"{below}^{{{above}}}"
        return below + ("²" if exponent == 2 else f"^{above}" if above.isalnum() else f"^({above})")

    def _big(self, e: Expr) -> str:
        """A sum or a maximum, with its range. The sum of 1 over a set J is written |J|."""
        if isinstance(e, Over):
            kind, term, where, _ = e.args
            below = "i" if where == sympy.true else self.membership(where)
            if term == 1 and where.is_Symbol and kind.name == "sum":
                return self.pick("|{}|", r"\lvert {} \rvert").format(self(where))
            sign = self.pick("∑", r"\sum") if kind.name == "sum" else self.pick("max", r"\max")
            heads = [f"{sign}_{{{below}}}" if self.latex or below != "i" else f"{sign}_i"]
        else:
            term, sign = e.function, self.pick("∑", r"\sum")
            heads = [f"{sign}_{{{self(j)}={self(a)}}}^{{{self(b)}}}" for j, a, b in reversed(e.limits)]
        return " ".join([*heads, self._factor(term)])

    def word(self, text: str) -> str:
        return self.pick(text, rf"\text{{{text}}}")

    def membership(self, where: Expr) -> str:
        """A logical formula in sets and comparisons. One in sets alone is written like i ∈ J ∖ K."""
        if where.is_Relational or (where.is_Atom and not where.is_Symbol):
            return self(where)
        parts = sorted(sympy.ordered(where.args), key=self._position) if where.func in _JOINS else [where]
        inside = sorted(self(part) for part in parts if part.is_Symbol)
        outside = sorted(self(p.args[0]) for p in parts if p.func == sympy.Not and p.args[0].is_Symbol)
        is_and = where.func != sympy.Or
        if len(inside) + len(outside) < len(parts) or (not is_and and outside):
            if len(parts) == 1:
                return self.membership(where.to_nnf(simplify=False))
            texts = [f"({self.membership(x)})" if x.func in _JOINS else self.membership(x) for x in parts]
            return self.word(" and " if is_and else " or ").join(texts)
        union = f" {self.sign('∪')} "
        if not inside:
            return f"i {self.sign('∉')} {union.join(outside)}"
        members = (f" {self.sign('∩')} " if is_and else union).join(inside)
        return f"i {self.sign('∈')} " + f" {self.sign('∖')} ".join([members, *outside])


def _is_negated(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0] < 0)


def _is_big(expression: Expr) -> bool:
    """Whether it is a big operator, a sum or a maximum, which extends over all that follows it."""
    return isinstance(expression, sympy.Sum | Over) or expression.func == Largest
