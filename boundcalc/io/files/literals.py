"""JSON, JSON Lines, and lists and dictionaries pasted from Python, as tables. No code is run.

Text that is not JSON already is respelt as JSON token by token: wrappers such as array(…) or Counter(…) are
dropped, and round brackets become square ones. The json module then reads it, with every number kept as text.
"""

import ast
import json
import re
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

from boundcalc.errors import InputError, listed, quoted, suggestion
from boundcalc.io.files.numerals import is_number
from boundcalc.io.files.source import SAVE_PLAINLY, DataFile
from boundcalc.io.files.table import CellTable

_CALL = (
    r"(?:(?:np|numpy|jnp|torch|collections)\.)?"
    r"(?:[aA]rray|asarray|tensor|matrix|Counter|OrderedDict|Decimal|c|str_|(?:u?int|float|complex)\d+)"
)
_START = rf"(?:\s*+(?:#|//)[^\n]*+\n)*+\s*+(?:[A-Za-z_][\w ]*+(?:=|<-|:)\s*+)?(?=(?:{_CALL})?([\[({{]))"
_TOKEN = (
    r"""(?:\#|//)[^\n]*+|[,;](?=\s*+(?:(?:\#|//)[^\n]*+\s*+)*+(?:[\])}]|\Z))"""  # Remarks, and a last comma.
    r"""|,\s*+(?:(?:dtype|device|requires_grad|grad_fn)=[\w.'":<>]++|shape=\([\d, ]*+\))"""
    r"""|(?P<string>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')|Fraction\((?P<fraction>-?\d+, ?\d+)\)"""
    rf"""|(?:{_CALL})?(?P<mark>[\[\](){{}},:;"'])"""
    # NumPy pads a complex number between its parts.
    r"""|(?P<atom>[^\s\[\](){},:;"']++(?:\ *+[+-][\d.]++(?:e[+-]\d++)?j|\ +/\ +\d++)?)"""
)
# Numbers stay text, so that they stay exact. A dictionary becomes a tuple of pairs, to keep repeated keys.
_loads = partial(json.loads, parse_float=str, parse_int=str, object_pairs_hook=tuple)


def read_literal(text: str, file: DataFile) -> CellTable | None:
    """The table in a list or dictionary; None for other text, even if it starts with a label like (0, 5]."""
    if not (start := re.match(_START, text)):
        return None
    body = text[start.end() :]
    closed = re.search(r"[\])}][;, \t]*(?:(?:#|//) .*)?\s*\Z", body[-1000:])
    # Each run of opening brackets is tried only from its first, so that a long run takes linear time.
    cut_off = re.match(r"""\S*?(?<![\[({])[\[({][\[({\s]*+(?:["']|[-+.\deE]++\s*+[,\s])""", body)
    is_row = re.match(r"[^\n]*[\])}][^\n]*\d\W*\n", body[:1000])
    if is_number(body[: body.find("\n")]) or not (closed or (cut_off and not is_row)):
        return None
    try:
        with suppress(json.JSONDecodeError):
            return _as_table(_loads(body), file)
        return _as_table(_loads(_as_json(body)), file)
    except (json.JSONDecodeError, RecursionError):
        raise InputError(
            f"{file.name} is not JSON or a Python list. See that its brackets are closed and do not nest "
            f"deeply, that its values are separated one way, and that none has a comma in it. {SAVE_PLAINLY}"
        ) from None


def _as_json(text: str) -> str:
    """Python's and NumPy's spelling, or one value after another, as JSON."""
    tokens: list[str] = []
    opened: list[int] = []
    for match in filter(lambda match: match.lastgroup, re.finditer(_TOKEN, f"({text})")):
        token = match[match.lastgroup or 0]
        if match["mark"] is None:
            # An atom such as the 000 of 1,000 stays bare, so that json refuses it.
            token = _unescaped(token) if match["string"] else token.replace(",", "/")
            tokens.append(token if match["atom"] and re.fullmatch(r"0\d+", token) else json.dumps(token))
        elif token in "([{":
            opened.append(len(tokens))
            tokens.append(token)
        elif token in ")]}" and opened:
            inside = tokens[(start := opened.pop()) + 1 :]
            items = ("" if "," in inside or ":" in inside else ",").join(inside)
            is_call = tokens[start] + token == "()" and len(inside) == 1
            brackets = "[]" if tokens[start] + token == "()" else tokens[start] + token
            tokens[start:] = [items if is_call else brackets[0] + items + brackets[1]]
        else:
            tokens.append(token.replace(";", ","))
    return "".join(tokens)


def _unescaped(string: str) -> str:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return str(ast.literal_eval(string)) if "\\" in string else string[1:-1]
    return string[1:-1]


def _cell(tree: Any) -> str:
    return tree if isinstance(tree, str) else "[…]" if isinstance(tree, list | tuple) else json.dumps(tree)


def _as_table(tree: Any, file: DataFile) -> CellTable:
    """A list of values, rows or records; a dictionary of values; or one of lists, which are its columns."""
    names, items = None, tree if isinstance(tree, list) else [tree]
    if isinstance(tree, tuple):
        parts = {key: part for key, part in tree if isinstance(part, list | tuple)}
        lists = [list(map(_cell, part)) for part in parts.values() if isinstance(part, list)]
        columns = [cells for cells in lists if "[…]" not in cells]
        if not parts:
            columns = [[key for key, _ in tree], [_cell(value) for _, value in tree]]
        elif 1 < len(columns) == len(parts) and len(set(map(len, columns))) == 1:
            names = list(parts)
        else:
            is_alone = len(parts) == 1 and not any(is_number(_cell(value)) for _, value in tree)
            if (key := file.column or (next(iter(parts)) if is_alone else "")) not in parts:
                raise InputError(
                    f"{file.name} has lists or dictionaries under {listed(list(parts), quoted)}. "
                    f"Choose one, as in {file.choosing('NAME')}; {suggestion(key, parts, 'give its name.')}"
                )
            return _as_table(parts[key], file._replace(name=file.origin, column=None))
    elif all(isinstance(item, tuple) for item in items):
        records = list(map(dict, items))
        names = list(dict.fromkeys(name for record in records[:100] for name in record))
        columns = [[_cell(record.get(name, "")) for record in records] for name in names]
    elif all(isinstance(item, list) for item in items):
        if len(set(map(len, items))) > 1:
            raise InputError(f"The rows in {file.name} differ in length. {SAVE_PLAINLY}")
        columns = [list(map(_cell, cells)) for cells in zip(*items, strict=True)]
    else:
        columns = [list(map(_cell, items))]
    if not columns or not columns[0]:
        raise InputError(f"{file.name} holds no numbers. Give at least one value.")
    return CellTable(file, names, columns, settled=isinstance(tree, tuple) and not names)
