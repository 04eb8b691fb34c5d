"""A page of formulas: statements, the definitions that they need, and the meaning of the symbols."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import sympy

from boundcalc.errors import printable
from boundcalc.output.documents import markdown_text
from boundcalc.output.latex_inline import latex_text
from boundcalc.symbolic.notation import Notation, Over
from boundcalc.symbolic.workspace import Expr, Spelling, Workspace

_LINE = 70
"""Characters of text that fill about one line of a page in LaTeX."""
_DIGITS_A_LINE = 60
_LONGEST_NUMBER = 10**_DIGITS_A_LINE


class Equation(NamedTuple):
    parts: tuple[Expr | str, ...]
    """Expressions, with a relation between each two."""
    where: Expr = sympy.true


class Block(NamedTuple):
    title: str
    equations: Sequence[Equation]
    remark: str = ""


@dataclass(frozen=True)
class Sheet:
    workspace: Workspace
    header: Sequence[str]
    blocks: Sequence[Block]
    conditions: Sequence[Expr] = ()
    footer: Sequence[str] = ()

    def symbols(self) -> dict[str, str]:
        return {spelling.text: spelling.meaning for spelling in _Layout(self, False).glossary}

    def lines(self) -> list[str]:
        page = _Layout(self, False)
        lines = list(self.header)
        for title, rows, remark in page.blocks:
            lines += ["", *([title] if title else [])]
            indent = max(len(left) for left, _ in rows)
            lines += [
                f"  {left.ljust(indent if indent < 16 else len(left) or 4)} {right}" for left, right in rows
            ]
            lines += [remark] if remark else []
        if page.glossary:
            indent = max(len(spelling.text) for spelling in page.glossary)
            lines += ["", "Symbols", *(f"  {s.text.ljust(indent)}  {s.meaning}" for s in page.glossary)]
        return [*lines, *([""] if self.footer else []), *self.footer]

    def latex(self) -> str:
        page = _Layout(self, True)
        parts = [r"% Needs \usepackage{amsmath,amssymb}." + "\n" + r"\begingroup\allowdisplaybreaks"]
        title, *others = map(_prose, self.header)
        parts.append("\\\\\n".join([rf"\noindent\textbf{{{title}}}", *others]))
        for title, rows, remark in page.blocks:
            heading = _prose(title) if title[:1].islower() else rf"\textbf{{{_prose(title)}.}}"
            display = f"\\begin{{align*}}\n{_aligned(rows)}\n\\end{{align*}}\n{_prose(remark)}".rstrip()
            parts[-1] += f"\n{display}" if not title else ""
            parts += [f"\\medskip\\noindent {heading}\n{display}"] if title else []
        if page.glossary:
            items = ";\n".join(f"${s.latex}$ is {_prose(s.meaning)}" for s in page.glossary)
            parts.append(rf"\noindent Here {items}.")
        parts += [rf"\noindent {_prose(line)}" for line in self.footer]
        return "\n\n".join(parts) + "\n\\endgroup\n"

    def markdown(self) -> str:
        page = _Layout(self, True)
        parts = ["\n".join(f"- {markdown_text(line)}" for line in self.header)]
        for title, rows, remark in page.blocks:
            parts.append(title and f"**{markdown_text(title)}**")
            parts += [
                f"$$\n\\begin{{aligned}}\n{_aligned(rows)}\n\\end{{aligned}}\n$$",
                markdown_text(remark),
            ]
        parts.append("\n".join(f"- ${s.latex}$: {markdown_text(s.meaning)}" for s in page.glossary))
        return "\n\n".join(filter(None, [*parts, *map(markdown_text, self.footer)])) + "\n"


def _aligned(rows: list[tuple[str, str]]) -> str:
    return " \\\\\n".join(f"  {left} &{right}" for left, right in rows)


_MATH_IN_PROSE = re.compile(r"(w\*|\^\([^()]*\)|_[a-z0-9]\b|(?<![A-Za-z'\\])[dijknJK](?![A-Za-z']))")


def _prose(text: str) -> str:
    def part(token: str, is_math: bool) -> str:
        if not is_math:
            return latex_text(token)
        if token.startswith("^"):
            return rf"\textsuperscript{{{_prose(token[2:-1])}}}"
        return f"${token.replace('*', '^*')}$".replace("$_", "${}_")

    tokens = _MATH_IN_PROSE.split(printable(text))
    return "".join(part(token, bool(place % 2)) for place, token in enumerate(tokens)).replace("$$", "")


class _Layout:
    """Breaks long sums into lines, and moves whatever cannot be broken to a definition of its own."""

    def __init__(self, sheet: Sheet, latex: bool) -> None:
        self.workspace = sheet.workspace
        self.spellings = dict(self.workspace.spellings)
        self.stems, self.definitions = dict(self.workspace.stems), dict(self.workspace.definitions)
        self.write, self.measure = Notation(self.spellings, latex), Notation(self.spellings, False)
        self.moved: dict[Expr, Expr] = {}
        self.used: dict[Expr, None] = {}
        self.counts: dict[str, int] = {}
        self.blocks = []
        for block in sheet.blocks:
            rows = [row for equation in block.equations for row in self._rows(equation)]
            self.blocks.append((block.title, rows, block.remark))
        equations = [equation for block in sheet.blocks for equation in block.equations]
        conditions = [("", self.write.membership(self._noted(c))) for c in sheet.conditions]
        rows = self._definitions(equations, sheet.conditions)
        self.blocks += [
            (title, lines, "") for title, lines in (("where", rows), ("provided that", conditions)) if lines
        ]
        if any(isinstance(part, Over) for part in self.used):
            self.used |= {name: None for name, spelling in self.spellings.items() if spelling.text == "d"}
        self.glossary = [s for name, s in self.spellings.items() if s.meaning and name in self.used]

    def _definitions(self, equations: list[Equation], conditions: Sequence[Expr]) -> list[tuple[str, str]]:
        """Of every name on a right-hand side, and of the names in those; the sets come last."""
        done = {left for (left, _, right, *_), _ in equations if self.definitions.get(left) == right}
        shown: list[Expr] = [x for parts, where in equations for x in (*parts[2::2], where)]
        shown += [parts[0] for parts, _ in equations if parts[0] not in self.spellings]
        waiting = [x for part in (*shown, *conditions) for x in sympy.preorder_traversal(part)]
        rows, sets = [], []
        while waiting := [
            x for x in (*waiting, *self.moved.values()) if x in self.definitions and x not in done
        ]:
            names, waiting = dict.fromkeys(waiting), []
            for name in sorted(names, key=list(self.spellings).index):
                body = self._noted(self.definitions[name])
                done.add(name)
                waiting += sympy.preorder_traversal(body)
                if isinstance(body, sympy.Expr):
                    rows += self._rows(Equation((name, "=", body)))
                else:
                    braces = self.write.pick("= {{i : {}}}", r"= \left\{{ i : {} \right\}}")
                    sets.append((self.write(name), braces.format(self.write.membership(body))))
        return [*rows, *sorted(sets)]

    def _noted(self, e: Expr) -> Expr:
        """Number the names in it that have no number yet."""
        for part in sympy.preorder_traversal(e):
            self.used[part] = None
            if part in self.stems and part not in self.spellings:
                stem = self.stems[part]
                number = next(
                    x
                    for x in count(self.counts.get(stem, 0) + 1)
                    if f"{stem}_{x}" not in self.workspace.taken
                )
                self.counts[stem] = number
                arguments = f"({', '.join(map(str, part.args))})" if part.args else ""
                latex = rf"\mathcal{{{stem}}}_{{{number}}}{arguments}"
                self.spellings[part] = Spelling(f"{stem}_{number}{arguments}", latex)
        return e

    def _moved(self, e: Expr, stem: str) -> Expr:
        if e not in self.moved:
            indices = sorted((x for x in e.free_symbols if x.is_Symbol and x.is_integer), key=str)
            serial = f"_moved{len(self.moved)}"
            name = self.moved[e] = sympy.Function(serial)(*indices) if indices else sympy.Dummy(serial)
            self.stems[name], self.definitions[name] = stem, e
        return self._noted(self.moved[e])

    def _fitted(self, e: Expr) -> Expr:
        """The same on one line."""
        if e in self.spellings or e.is_Symbol:
            return e
        if e.is_Rational and self.write.latex and max(abs(e.p), e.q) >= _LONGEST_NUMBER:
            p, q = (self._moved(x, "C") if x >= _LONGEST_NUMBER else x for x in map(sympy.S, (abs(e.p), e.q)))
            return sympy.sign(e) * p / q
        if isinstance(e, sympy.Piecewise) or (e.is_Add and len(self.measure(e)) > _LINE):
            return self._moved(e, "T")
        if e.is_Mul or e.is_Add or e.is_Pow or isinstance(e, sympy.Sum):
            inner = 1 if isinstance(e, sympy.Sum) else len(e.args)
            arguments = [*map(self._fitted, e.args[:inner]), *e.args[inner:]]
            while e.is_Mul and sum(len(self.measure(a)) for a in arguments) > 1.3 * _LINE:
                long = max(
                    (a for a in arguments if a.is_Add), key=lambda a: len(self.measure(a)), default=None
                )
                if long is None or len(self.measure(long)) < _LINE / 3:
                    break
                arguments[arguments.index(long)] = self._moved(long, "T")
            return e if tuple(arguments) == e.args else e.func(*arguments)
        return e

    def _lines(self, e: Expr) -> list[str]:
        write = self.write
        if e.is_Integer and write.latex:
            return textwrap.wrap(write(e), _DIGITS_A_LINE)
        if isinstance(e, sympy.Piecewise):
            far = [len(self.measure(case.expr)) > _LINE for case in e.args]
            values = [
                self._moved(c.expr, "T") if wide else self._fitted(c.expr)
                for c, wide in zip(e.args, far, strict=True)
            ]
            if write.latex:
                return [
                    write(
                        sympy.Piecewise(*zip(values, (c.cond for c in e.args), strict=True), evaluate=False)
                    )
                ]
            width = max(len(write(value)) for value in values)
            return [
                f"{write(v).ljust(width)}   {write.condition(c.cond)}"
                for v, c in zip(values, e.args, strict=True)
            ]
        long = [x for x in sympy.Mul.make_args(e) if x.is_Add and len(self.measure(x)) > _LINE]
        if (
            e.is_Mul
            and len(long) == 1
            and len(self.measure(factor := e / long[0])) < _LINE / 4
            and factor != -1
        ):
            first, *others = self._lines(long[0])
            lines = [f"{write.coefficient(factor)} " + write.pick("[", r"\Biggl[") + first, *others]
            return [*lines[:-1], lines[-1] + write.pick("]", r"\Biggr]")]
        if e in self.spellings or not e.is_Add:
            return [write(self._fitted(e))]
        fitted = sympy.Add(*map(self._fitted, e.args))
        lines, room = [], 0
        for text, measured in zip(write.terms(fitted), self.measure.terms(fitted), strict=True):
            if len(measured) > room:
                lines.append(text)
                room = _LINE + 20 - len(measured)
            else:
                lines[-1] += f" {text}"
                room -= len(measured) + 1
        return lines

    def _rows(self, equation: Equation) -> list[tuple[str, str]]:
        write = self.write
        first, *others = (part if isinstance(part, str) else self._noted(part) for part in equation.parts)
        rows = [(write(first), "")]
        for relation, part in zip(others[::2], others[1::2], strict=True):
            line, *more = self._lines(part)
            # A value that follows a long expression gets a line of its own.
            left, right = (
                ("", "")
                if relation == "≈" and len(rows[-1][1]) + len(line) > _LINE and rows[-1][1]
                else rows.pop()
            )
            rows.append((left, f"{right} {write.sign(relation)} {line}".lstrip()))
            rows += [("", write.pick("  ", r"\quad {}") + line) for line in more]
        if self._noted(equation.where) != sympy.true:
            left, right = rows.pop()
            rows.append((left, right + write.pick("   ", r"\qquad ") + write.condition(equation.where)))
        return rows
