"""Rewrite the tables in statements.md and limits.md from the code. It runs every audit and proof."""

import ast
import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

from boundcalc import audit, limits, prove
from boundcalc.commands.audit.command import Extremes
from boundcalc.commands.prove.command import Decision
from boundcalc.statements.reader import STATEMENTS
from boundcalc.statements.statement import BASIC, FIXED_SIGMA, Statement

DOCS = Path(__file__).parent
TABLE = re.compile(r"(?<=<!-- generated -->\n).*?(?=<!-- end -->)", re.DOTALL)

_SIGMAS = {"asked": "any", "none": "0", "l2": "γI", "head": "head", "topk": "top k"}


def _table(columns: list[str], rows: list[list[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "".join(
        "| " + " | ".join(re.sub(r"([*|_])", r"\\\1", cell) for cell in line) + " |\n" for line in lines
    )


def observed_range(name: str, found: Extremes) -> str:
    if found.bounded is False:
        return "unbounded"
    if STATEMENTS[name].relation != "≲":
        return f"{found.min_ratio:.4g} to {found.max_ratio:.4g}"
    return f"up to {found.max_ratio:.4g}"


def proved_range(found: Decision) -> str:
    if found.verdict != "proved":
        return found.verdict
    if found.upper is None:
        return "up to a constant"
    return f"up to {found.upper:g}" if found.lower is None else f"{found.lower:g} to {found.upper:g}"


def statements_table(observed: Mapping[str, str], proved: Mapping[str, str]) -> str:
    def needs(statement: Statement) -> str:
        further = (
            hypothesis for hypothesis in statement.hypotheses if hypothesis not in (*BASIC, FIXED_SIGMA)
        )
        sigma = "fixed" if FIXED_SIGMA in statement.hypotheses else _SIGMAS[statement.sigma]
        return "; ".join([sigma, *(hypothesis.text for hypothesis in further)])

    rows = [
        [
            name,
            f"{statement.summary} (erratum)" if statement.erratum else statement.summary,
            "same" if name.endswith(".corrected") else needs(statement),
            observed[name],
            proved[name],
        ]
        for name, statement in STATEMENTS.items()
        if statement.design == "onehot"
    ]
    return _table(["id", "statement", "Σ; hypotheses", "observed", "proved"], rows)


def _limit(value: ast.expr) -> str:
    """A plain number with commas between its thousands, and a power as it is written."""
    if isinstance(value, ast.Constant):
        return f"{value.value:,}"
    return ast.unparse(value).replace(" ** ", "^").replace(" * ", "·")


def limits_tables() -> str:
    """One table for each comment among the limits, with a row for each docstring below it."""
    _, *groups = Path(limits.__file__).read_text("utf-8").split("\n# ")
    tables = []
    for group in groups:
        heading, _, source = group.partition("\n")
        rows = [
            [ast.literal_eval(after.value), _limit(line.value)]
            for line, after in pairwise(ast.parse(source).body)
            if isinstance(line, ast.Assign) and isinstance(after, ast.Expr)
        ]
        tables.append(f"## {heading}\n\n" + _table(["what", "at most"], rows))
    return "\n".join(tables)


def _rewrite(name: str, table: str) -> None:
    page = DOCS / name
    page.write_text(TABLE.sub(lambda _: table, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    _rewrite("limits.md", limits_tables())
    ranges = {name: observed_range(name, found) for name, found in audit().statements.items()}
    proofs = {name: proved_range(found) for name, found in prove().statements.items()}
    _rewrite("statements.md", statements_table(ranges, proofs))
