"""A page of formulas: statements, the definitions that they need, and the meaning of the symbols."""

from collections.abc import Sequence
from dataclasses import dataclass

from boundcalc.output.documents import markdown_text
from boundcalc.output.latex import NEEDS_AMS
from boundcalc.output.latex_inline import latex_prose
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
