"""A page of formulas: statements, the definitions that they need, and the meaning of the symbols.

`PageLayout` breaks equations into rows that fit a line: a long sum is broken, and any other long part gets
a name T_1, T_2, and so on. `Sheet` sets those rows as text, LaTeX or Markdown.
"""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, takewhile
from typing import NamedTuple, TypeAlias

import sympy

from boundcalc.commands.formula.notation import Mean, Notation, Over
from boundcalc.commands.formula.workspace import Expr, Spelling, Workspace
from boundcalc.io.output.documents import markdown_text
from boundcalc.io.output.latex import NEEDS_AMS, latex_prose

_TEXT_LINE, _LATEX_LINE = 116, 68  # characters in a line of text, and in a display of an `article`
_MOST_PASSES = 3  # the second seldom needs a new name
_DIGITS_A_LINE = 50
_LONG_NUMBER = 10**40

Row: TypeAlias = tuple[str, str]
"""What stands before and after the point of alignment."""


class Equation(NamedTuple):
    parts: tuple[Expr | str, ...]
    """Expressions, with a relation between each two."""
    where: Expr = sympy.true


class Block(NamedTuple):
    title: str
    equations: Sequence[Equation]
    remark: str = ""


def _printed_length(code: str) -> int:
    """The number of characters that LaTeX prints side by side. A fraction is as long as its longer part."""
    code = re.sub(r"\\(mathrm|mathbb|mathcal|text|displaystyle|[,!])|[_^]", "", code)
    code = re.sub(r"\\(sum|log|exp|min|max|q?quad)", "xxx", code)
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


class PageLayout:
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
        self.counts: dict[str, int] = {}
        self.blocks = [(title, self._aligned(equations), remark) for title, equations, remark in blocks]
        provided = [("", row) for c in conditions for row in self._condition(self._noted(c), self.line)]
        rows = self._definitions([equation for block in blocks for equation in block.equations], conditions)
        self.blocks += [(title, x, "") for title, x in (("where", rows), ("provided that", provided)) if x]
        if any(isinstance(part, Over) for part in self.used):
            self.used |= {name: None for name, spelling in self.spellings.items() if spelling.text == "d"}
        self.glossary = [s for name, s in self.spellings.items() if s.meaning and name in self.used]

    def _aligned(self, equations: Sequence[Equation]) -> list[Row]:
        lefts = [self._left(equation) for equation in equations]
        room = self.line - max(map(self.width, lefts))
        return [row for pair in zip(lefts, equations, strict=True) for row in self._rows(*pair, room)]

    def _left(self, equation: Equation) -> str:
        """The first part, unless it is so long that the alignment must come before it."""
        first = self._noted(equation.parts[0])
        if first in self.spellings or (self._is_inline(first) and self._measured(first) < self.line / 5):
            return self.write(first)
        return ""

    def _definitions(self, equations: list[Equation], conditions: Sequence[Expr]) -> list[Row]:
        """The definitions of every name that is shown, and of the names in those; the sets come last."""
        done = {left for (left, _, right, *_), _ in equations if self.definitions.get(left) == right}
        shown: list[Expr] = [x for parts, where in equations for x in (*parts[2::2], where)]
        shown += [parts[0] for parts, _ in equations if not self.spellings.get(parts[0], ("", "", ""))[2]]
        waiting = [x for part in (*shown, *conditions) for x in sympy.preorder_traversal(self._noted(part))]
        named = [name for name in self.definitions if name in self.spellings]
        room = self.line - max([self.line / 7, *map(self._measured, named)])
        rows, sets = [], []
        while waiting := [
            x
            for x in (*waiting, *filter(self.used.__contains__, self._originals))
            if x in self.definitions and x not in done
        ]:
            names, waiting = dict.fromkeys(waiting), []
            for name in sorted(map(self._noted, names), key=list(self.spellings).index):
                body = self._noted(self.definitions[name])
                done.add(name)
                waiting += sympy.preorder_traversal(body)
                if isinstance(body, sympy.Expr):
                    rows += self._rows(self.write(name), Equation((name, "=", body)), room)
                else:
                    first, *more = self._condition(body, room - self.width("= (i : )"))
                    size = r"\bigg" if r"\frac" in first else ""
                    lines = [self.write.pick("= {i : ", rf"= {size}\{{ i : ") + first, *self._indented(more)]
                    lines[-1] += self.write.pick("}", rf" {size}\}}")
                    sets.append(list(zip([self.write(name), *[""] * len(more)], lines, strict=True)))
        return [*rows, *(row for lines in sorted(sets) for row in lines)]

    def _noted(self, e: Expr) -> Expr:
        """The expression with its long parts under their names. Names that have no number yet get one."""
        if self.moved:
            e = e.xreplace({part: name for part, name in self.moved.items() if part != e})
        for part in sympy.preorder_traversal(e):
            self.used[part] = None
            if part in self.stems and part not in self.spellings:
                stem = self.stems[part]
                taken = {*self.workspace.taken, *(s.text for s in self.spellings.values())}
                number = next(x for x in count(self.counts.get(stem, 0) + 1) if f"{stem}_{x}" not in taken)
                self.counts[stem] = number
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
            long = [end for limit in total.limits for end in limit if self._measured(end) > self.line / 4]
            e = e.xreplace({end: self._moved(end) for end in long})
        while (excess := self._measured(e) - room) > 0:
            name = self.line / 8
            parts = [x for x in self._parts(e) if self._measured(x) > name]
            sums = [x for x in parts if x.is_Add and self._measured(x) > 2 * name]
            if enough := [x for x in sums or parts if self._measured(x) - name >= excess]:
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
        room -= self.line / 10
        for relation in sympy.ordered(where.atoms(sympy.Rel)):
            if not self._is_inline(relation) or self._measured(relation) > room:
                sides = (self._fitted(side, 0.45 * room) for side in relation.args)
                where = where.xreplace({relation: relation.func(*sides, evaluate=False)})
        joints = r"(?=\\text\{ (?:and|or) \})" if self.write.latex else " (?=and |or )"
        return self._packed(re.split(joints, self.write.membership(where)), room)

    def _cases(self, e: Expr, room: float) -> list[str]:
        """A Piecewise as a table of values and conditions, or with long conditions beneath their values."""
        write, wheres = self.write, [self._clause(case.cond, room) for case in e.args]
        left_over = room - self.line / 12 - max(self.width(" ".join(lines)) for lines in wheres)
        is_table = left_over > self.line / 8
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
        if where == sympy.true:
            return [self.write.word("otherwise")]
        first, *more = self._condition(where, room - self.line / 12)
        return [self.write.word("if ") + first, *more]

    def _lines(self, e: Expr, room: float) -> list[str]:
        """The expression as lines that fit `room`: digits are wrapped, and a sum is broken between terms."""
        write = self.write
        if write.latex and (e.is_Integer or e.is_Dummy) and re.match(r"-?[\d.]{25}", write(e)):
            digits, _, power = write(e).partition(" ")
            lines = textwrap.wrap(digits, min(_DIGITS_A_LINE, int(room)))
            return [*lines, power] if power else lines
        if isinstance(e, sympy.Piecewise):
            return self._cases(e, room)
        long = [x for x in sympy.Mul.make_args(e) if x.is_Add and self._measured(x) > 0.8 * room]
        factor = e / long[0] if e.is_Mul and len(long) == 1 else None
        if factor not in (None, -1) and self._is_inline(factor) and self._measured(factor) < room / 5:
            opening = f"{write.coefficient(factor)} " + write.pick("[", r"\Biggl[")
            first, *others = self._lines(long[0], room - self.width(opening) - self.line / 25)
            lines = [opening + first, *others]
            return [*lines[:-1], lines[-1] + write.pick("]", r"\Biggr]")]
        if e in self.spellings or not e.is_Add:
            return [write(self._fitted(e, room))]
        return self._packed(
            write.terms(sympy.Add(*(self._fitted(x, room - self.line / 25) for x in e.args))), room
        )

    def _rows(self, left: str, equation: Equation, room: float) -> list[Row]:
        """One equation as rows. `left` is its first part, or is empty if that comes after the alignment."""
        write, room = self.write, room - self.line / 16  # for the relation or the indent
        parts = [part if isinstance(part, str) else self._noted(part) for part in equation.parts]
        first, *more = [""] if left else self._lines(parts[0], room)
        lines = [first, *self._indented(more)]
        for relation, before, part in zip(parts[1::2], parts[::2], parts[2::2], strict=False):
            first, *more = self._lines(part, room)
            start = f"{write.sign(relation)} {first}"
            if lines == [""]:
                lines = [start]
            elif more or any(isinstance(x, sympy.Piecewise) for x in (before, part)):
                lines.append(start)
            else:
                lines[-1:] = self._packed([lines[-1], start], room)
            lines += self._indented(more)
        if self._noted(equation.where) != sympy.true:
            first, *more = self._clause(equation.where, room)
            lines[-1:] = [
                *self._packed([lines[-1], write.pick("  ", r"\qquad ") + first], room),
                *self._indented(more),
            ]
        return list(zip([left, *[""] * (len(lines) - 1)], lines, strict=True))


@dataclass(frozen=True)
class Sheet:
    """A page before it is laid out. `conditions` are the inequalities that its symbols must meet."""

    workspace: Workspace
    header: Sequence[str]
    blocks: Sequence[Block]
    conditions: Sequence[Expr] = ()
    footer: Sequence[str] = ()

    def _page(self, latex: bool) -> PageLayout:
        return PageLayout(self.workspace, self.blocks, self.conditions, latex)

    def symbols(self) -> dict[str, str]:
        return {spelling.text: spelling.meaning for spelling in self._page(latex=False).glossary}

    def lines(self) -> list[str]:
        page = self._page(latex=False)
        lines = list(self.header)
        for title, rows, remark in page.blocks:
            lines += ["", *([title] if title else [])]
            indent = max(len(left) for left, _ in rows)
            column = indent + 1 if indent else 0
            lines += [f"  {left.ljust(column)}{right}" for left, right in rows]
            if remark:
                lines.append(remark)
        if page.glossary:
            indent = max(len(spelling.text) for spelling in page.glossary)
            lines += ["", "Symbols", *(f"  {s.text.ljust(indent)}  {s.meaning}" for s in page.glossary)]
        return [*lines, *([""] if self.footer else []), *self.footer]

    def latex(self) -> str:
        page = self._page(latex=True)
        parts = [NEEDS_AMS + "\n" + r"\begingroup\raggedright\allowdisplaybreaks"]
        title, *others = map(latex_prose, self.header)
        parts.append("\\\\\n".join([rf"\noindent\textbf{{{title}}}", *others]))
        for title, rows, remark in page.blocks:
            display = f"{latex_display(rows)}\n{latex_prose(remark)}".rstrip()
            if title:
                heading = latex_prose(title) if title[0].islower() else rf"\textbf{{{latex_prose(title)}.}}"
                parts.append(f"\\medskip\\noindent {heading}\n{display}")
            else:
                parts[-1] += f"\n{display}"
        closing = [latex_glossary(page), *map(latex_prose, self.footer)]
        parts += [rf"\noindent {paragraph}" for paragraph in closing if paragraph]
        return "\n\n".join(parts) + "\n\\par\\endgroup\n"

    def markdown(self) -> str:
        page = self._page(latex=True)
        parts = ["\n".join(f"- {markdown_text(line)}" for line in self.header)]
        for title, rows, remark in page.blocks:
            parts.append(title and f"**{markdown_text(title)}**")
            parts += [
                f"$$\n\\begin{{aligned}}\n{_aligned(rows)}\n\\end{{aligned}}\n$$",
                markdown_text(remark),
            ]
        parts.append("\n".join(f"- ${s.latex}$: {markdown_text(s.meaning)}" for s in page.glossary))
        return "\n\n".join(filter(None, [*parts, *map(markdown_text, self.footer)])) + "\n"


def _aligned(rows: list[Row]) -> str:
    return " \\\\\n".join(f"  {left} &{right}" for left, right in rows)


def latex_display(rows: list[Row]) -> str:
    return f"\\begin{{align*}}\n{_aligned(rows)}\n\\end{{align*}}"


def latex_glossary(page: PageLayout) -> str:
    """The sentence that says what each symbol on the page means."""
    items = ";\n".join(f"${s.latex}$ is {latex_prose(s.meaning)}" for s in page.glossary)
    return f"Here {items}." if items else ""
