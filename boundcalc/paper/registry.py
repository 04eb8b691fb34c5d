"""The paper's statements in both designs, by id."""

import re
from collections.abc import Iterable, Mapping

from boundcalc.errors import InputError, mention, quoted, suggestion
from boundcalc.paper import gaussian
from boundcalc.paper.lemmas import LEMMAS
from boundcalc.paper.theorems import THEOREMS
from boundcalc.statements.statement import Statement

STATEMENTS = {statement.id: statement for statement in (*THEOREMS, *LEMMAS)} | gaussian.STATEMENTS

OTHER_NAMES = {"example8": "corollary8", "theorem10": "theorem2"}
"""The paper's main text calls Corollary 8 an example, and Theorem 10 is Theorem 2 on network features."""


def pick(statements: Mapping[str, Statement], ids: Iterable[str]) -> dict[str, Statement]:
    """The statements with these ids, or all if there are none. `theorem2` picks both of its parts."""
    chosen: set[str] = set()
    for given in [ids] if isinstance(ids, str) else ids:
        name = given
        if as_printed := re.fullmatch(r"([A-Za-z]+) (\d+)", given):  # as in Corollary 4
            name = as_printed[1].lower() + as_printed[2]
        name = OTHER_NAMES.get(name, name)
        if name not in statements and re.search("[<>=~≤≥≲≳≍]", name):
            raise InputError(
                f"{quoted(name)} is no id; give a statement of your own with {mention('--bound')}"
            )
        found = (
            {name} if name in statements else {known for known in statements if known.startswith(f"{name}.")}
        )
        if not found:
            raise InputError(f"unknown statement {quoted(name)}; {suggestion(name, statements)}")
        chosen |= found
    return {known: statement for known, statement in statements.items() if known in chosen or not chosen}
