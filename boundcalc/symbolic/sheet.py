"""A page of formulas: statements, the definitions that they need, and the meaning of the symbols."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from boundcalc.errors import printable
from boundcalc.output.documents import markdown_text
from boundcalc.output.latex_inline import latex_text
from boundcalc.symbolic.layout import Block, PageLayout, Row
from boundcalc.symbolic.workspace import Expr, Workspace


@dataclass(frozen=True)
class Sheet:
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
            lines += [f"  {left.ljust(indent)}{' ' * bool(indent)}{right}" for left, right in rows]
            lines += [remark] if remark else []
        if page.glossary:
            indent = max(len(spelling.text) for spelling in page.glossary)
            lines += ["", "Symbols", *(f"  {s.text.ljust(indent)}  {s.meaning}" for s in page.glossary)]
        return [*lines, *([""] if self.footer else []), *self.footer]

    def latex(self) -> str:
        page = self._page(latex=True)
        parts = [
            r"% Needs \usepackage{amsmath,amssymb}." + "\n" + r"\begingroup\raggedright\allowdisplaybreaks"
        ]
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


_MATH_IN_PROSE = re.compile(r"(w\*|\^\([^()]*\)|_[a-z0-9]\b|(?<![A-Za-z'\\])[dijknJKM](?![A-Za-z']))")


def _prose(text: str) -> str:
    def part(token: str, is_math: bool) -> str:
        if not is_math:
            return latex_text(token, breakable=True)
        if token.startswith("^"):
            return rf"\textsuperscript{{{_prose(token[2:-1])}}}"
        return f"${token.replace('*', '^*')}$".replace("$_", "${}_")

    tokens = _MATH_IN_PROSE.split(printable(text))
    return "".join(part(token, bool(place % 2)) for place, token in enumerate(tokens)).replace("$$", "")
