"""JSON whose numbers keep all their digits and their true exponent, which the json module cannot write."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

from boundcalc.numerics.digits import SPARE_DIGITS
from boundcalc.numerics.reals import bits_for, precision
from boundcalc.output.numbers import DOUBLE_DIGITS, Interval, as_ball, exact_mpf, is_number, written

_WIDEST_EXPONENT = 10**15


def fields_of(record: Any) -> dict[str, Any]:
    """The public fields of a dataclass, after its entries if it is also a mapping."""
    names = [field.name for field in dataclasses.fields(record) if not field.name.startswith("_")]
    entries = dict(record) if isinstance(record, Mapping) else {}
    return entries | {name: getattr(record, name) for name in names}


def as_json(value: Any, digits: int | None, indent: str = "") -> str:
    import json  # a table does not wait for it

    if isinstance(value, Interval):
        if any(_logarithm(end, digits) for end in value):
            return "null"
        shown = (digits or DOUBLE_DIGITS) + SPARE_DIGITS
        return f"[{written(value.low, shown, 'down')}, {written(value.high, shown, 'up')}]"
    if dataclasses.is_dataclass(value):
        value = fields_of(value)
    inner = indent + "  "
    if isinstance(value, Mapping):
        members = [f"{inner}{json.dumps(key)}: {text}" for key, text in _members(value, digits, inner)]
        return "{\n" + ",\n".join(members) + f"\n{indent}}}" if members else "{}"
    if isinstance(value, list | tuple):
        items = [inner + as_json(item, digits, inner) for item in value]
        return "[\n" + ",\n".join(items) + f"\n{indent}]" if items else "[]"
    if isinstance(value, float):  # always a double, even beside numbers with more digits
        return written(value) if math.isfinite(value) else "null"
    if is_number(value):
        return "null" if _logarithm(value, digits) else written(value, digits)
    return json.dumps(value)


def _members(mapping: Mapping[str, Any], digits: int | None, indent: str) -> Iterator[tuple[str, str]]:
    for key, value in mapping.items():
        if logarithm := _logarithm(value, digits):
            yield key, "null"
            yield f"{key}_log10", logarithm
            continue
        yield key, as_json(value, digits, indent)
        if isinstance(value, list | tuple) and not isinstance(value, Interval):
            logarithms = [_logarithm(item, digits) for item in value]
            if any(logarithms):
                yield f"{key}_log10", f"[{', '.join(text or 'null' for text in logarithms)}]"


def _logarithm(value: Any, digits: int | None) -> str | None:
    """log10 of a number whose exponent few parsers can hold, with enough digits to recover the number."""
    if not hasattr(value, "_mpf_") or abs(value._mpf_[2]) < _WIDEST_EXPONENT:
        return None
    shown = len(str(abs(value._mpf_[2]))) + (digits or DOUBLE_DIGITS)
    with precision(bits_for(shown) + 30):
        logarithm = abs(as_ball(value)).log_base(10).mid()
        return written(exact_mpf(logarithm), shown) if abs(logarithm) > _WIDEST_EXPONENT else None
