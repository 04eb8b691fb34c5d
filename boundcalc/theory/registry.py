"""Every one-hot statement, by id. `check`, `audit`, `formula` and the reference page all read this."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.theory.lemmas import LEMMAS
from boundcalc.theory.statement import Statement
from boundcalc.theory.theorems import THEOREMS

T = TypeVar("T")

STATEMENTS: dict[str, Statement] = {statement.id: statement for statement in (*THEOREMS, *LEMMAS)}


def pick(statements: Mapping[str, T], ids: Iterable[str]) -> dict[str, T]:
    """The statements with these ids, or all if there are none. An id also picks its dotted forms."""
    wanted = [ids] if isinstance(ids, str) else list(ids)
    for name in wanted:
        if not any(f"{known}.".startswith(f"{name}.") for known in statements):
            raise InputError(f"unknown statement {quoted(name)}; {suggestion(name, statements)}")
    return {
        known: statement
        for known, statement in statements.items()
        if not wanted or any(f"{known}.".startswith(f"{name}.") for name in wanted)
    }
