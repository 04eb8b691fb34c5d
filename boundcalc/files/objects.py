"""Python numbers and mappings from label to number."""

import numbers
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np

from boundcalc.files import numerals
from boundcalc.files.cleaning import finish
from boundcalc.files.column import Column, Draft
from boundcalc.files.messages import check_entries, quoted


def numeral(value: object) -> str:
    """The text that a value is read by: for a float, its shortest repr."""
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, numbers.Rational):
        # Decimal prints integers of any length, which str refuses.
        top, bottom = Decimal(int(value.numerator)), Decimal(int(value.denominator))
        return str(top) if bottom == 1 else f"{top}/{bottom}"
    if value is None or isinstance(value, str | numbers.Number | np.generic):
        return str(value)
    return f"<{type(value).__name__}>"


def labelled(labels: Sequence[str], cells: list[str], origin: str) -> Draft:
    draft = numerals.parse(cells, origin, lambda index: f"{origin}, label {quoted(labels[index])}", ",")
    draft.labels = list(labels)
    return draft


def from_mapping(values: Mapping[str, object], *, origin: str, signed: bool) -> Column:
    """Check and clean a mapping from label to number, such as a Counter."""
    check_entries(len(values), origin)
    draft = labelled(list(map(str, values)), list(map(numeral, values.values())), origin)
    return finish(draft, signed=signed)
