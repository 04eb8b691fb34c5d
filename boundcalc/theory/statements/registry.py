"""Every one-hot statement, by id. `check`, `audit`, `formula` and the reference page all read this."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.theory.statements.lemmas import LEMMAS
from boundcalc.theory.statements.statement import Coded
from boundcalc.theory.statements.theorems import THEOREMS

T = TypeVar("T")

STATEMENTS: dict[str, Coded] = {statement.id: statement for statement in (*THEOREMS, *LEMMAS)}

OTHER_NAMES = {"example8": "corollary8", "theorem10": "theorem2"}
"""The paper's main text calls Corollary 8 an example, and Theorem 10 is Theorem 2 on network features."""


def pick(statements: Mapping[str, T], ids: Iterable[str]) -> dict[str, T]:
    """The statements with these ids, or all if there are none. `theorem2` picks both of its parts."""
    chosen: set[str] = set()
    for given in [ids] if isinstance(ids, str) else ids:
        name = OTHER_NAMES.get(given, given)
        found = (
            {name} if name in statements else {known for known in statements if known.startswith(f"{name}.")}
        )
        if not found:
            raise InputError(f"unknown statement {quoted(name)}; {suggestion(name, statements)}")
        chosen |= found
    return {known: statement for known, statement in statements.items() if known in chosen or not chosen}
