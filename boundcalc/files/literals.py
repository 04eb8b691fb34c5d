"""JSON, JSON Lines, and lists and dictionaries pasted from Python, as tables. No code is run."""

import ast
import json
import re
import warnings
from typing import NamedTuple, cast

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.files.messages import SAVE_PLAINLY, check_entries, listed, quoted, suggestion
from boundcalc.files.numerals import is_number
from boundcalc.files.source import Source
from boundcalc.files.table import Table


class Pairs(NamedTuple):
    """A dictionary that keeps its repeated keys."""

    items: list[tuple[str, "Tree"]]


Tree = str | list["Tree"] | Pairs
"""Numbers stay text, so that they stay exact."""

_WRAPPER = (
    r"(?:(?:np|numpy|jnp|torch|collections)\.)?"
    r"(?:[aA]rray|asarray|tensor|matrix|Counter|OrderedDict|Fraction|Decimal|c|str_|(?:u?int|float|complex)\d+)"
)
_START = re.compile(
    rf"(?:\s*+(?:#|//)[^\n]*+\n)*+\s*+(?:[A-Za-z_][\w ]*+(?:=|<-|:)\s*+)?(?P<body>(?:{_WRAPPER})?[\[({{])"
)
_TOKEN = re.compile(
    r"""\s++|(?:\#|//)[^\n]*+"""
    r"""|,\s*+(?:(?:dtype|device|requires_grad|grad_fn)=[\w.'":<>]++|shape=\([\d, ]*+\))"""
    r"""|(?P<string>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
    rf"""|(?P<open>(?:{_WRAPPER})?\(|[\[{{])|(?P<close>[\])}}])|(?P<mark>[,:;"'])"""
    # NumPy pads a complex number between its parts.
    r"""|(?P<atom>[^\s\[\](){},:;"']++(?:\ *+[+-][\d.]++(?:e[+-]\d++)?j|\ +/\ +\d++)?)"""
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LIST = re.compile(r"v*+|(?:v,)*+v?|(?:v;)*+v?")
_DICTIONARY = re.compile(r"(?:v:v,)*+(?:v:v)?")
"""What may stand between brackets, with v for a value."""


def parse(text: str, name: str) -> Tree | None:
    """The list or dictionary that the text is; None if it only starts with a bracket, as a label may."""
    if not (match := _START.match(text)):
        return None
    start, opener = match.start("body"), match["body"][-1]
    if is_number(text[start : text.find("\n", start)]):
        return None  # numpy.savetxt puts each complex number in brackets.
    closed = re.search(rf"\{_CLOSERS[opener]}[;, \t]*(?:(?:#|//) .*)?\s*\Z", text[-1000:])
    if not closed and not re.match(r"""[\[({\s]*+(?:["']|[-+.\deE]++\s*+[,\s])""", text[match.end() :]):
        return None
    if not closed and re.match(r"[^\n]*[\])}][^\n]*\d\W*\n", text[start:]):
        return None  # Labels such as (0, 5] beside their values.
    check_entries(text.count(","), name)
    try:
        tree = json.loads(text[start:], parse_float=str, parse_int=str, object_pairs_hook=Pairs)
    except (ValueError, RecursionError):
        return _pasted(text, start, name)
    return cast(Tree, tree)


def _pasted(text: str, start: int, name: str) -> Tree:
    """What json does not read: Python's spelling, NumPy's blanks, and one value after another."""
    stack: list[tuple[str, list[Tree], list[str]]] = [("", [], [])]

    def refusal(cause: str) -> InputError:
        line = text.count("\n", 0, token.start()) + 1
        return InputError(f"{name}, line {line:,}: {cause}. {SAVE_PLAINLY}")

    for token in _TOKEN.finditer(text, start):
        kind, value = token.lastgroup, cast(Tree, token[0])
        if len(stack) == 1 and kind not in (None, "open", "mark"):
            raise refusal(f"{quoted(token[0])} follows the closing bracket")
        if kind == "open":
            stack.append((token[0], [], []))
            if len(stack) > limits.NESTING + 1:
                raise refusal(f"the brackets nest more than {limits.NESTING} deep")
        elif kind == "mark":
            stack[-1][2].append(token[0])
        elif kind:
            if kind == "close":
                opener, items, marks = stack.pop()
                form = _DICTIONARY if opener == "{" else _LIST
                if token[0] != _CLOSERS[opener[-1]] or not form.fullmatch("".join(marks)):
                    raise refusal("the values are not separated as in one Python list or dictionary")
                value = _bracketed(opener, items)
            elif kind == "string":
                value = _unescaped(token[0])
            elif re.fullmatch(r"0\d+", token[0]):
                raise refusal(f"{quoted(token[0])} looks like part of a number with a comma in it")
            stack[-1][1].append(value)
            stack[-1][2].append("v")
    if len(stack) > 1:
        raise refusal("the text ends before its brackets are closed")
    return _bracketed("(", stack[0][1])


def _bracketed(opener: str, items: list[Tree]) -> Tree:
    if opener == "{":
        return Pairs(list(zip(map(_cell, items[::2]), items[1::2], strict=True)))
    if opener.endswith("Fraction("):
        return "/".join(map(_cell, items))
    return items[0] if opener.endswith("(") and len(items) == 1 else items


def _unescaped(string: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            text = str(ast.literal_eval(string)) if "\\" in string else string[1:-1]
        # JSON writes a character beyond U+FFFF as two escapes.
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except (SyntaxError, ValueError):
        return string[1:-1]


def _cell(tree: Tree) -> str:
    if isinstance(tree, str):
        return tree
    # What is neither a dictionary nor a list is JSON's true, false, null or NaN.
    return "{…}" if isinstance(tree, Pairs) else "[…]" if isinstance(tree, list) else json.dumps(tree)


def _is_flat(tree: Tree) -> bool:
    return isinstance(tree, list) and not any(isinstance(item, list | Pairs) for item in tree)


def select(tree: Tree, source: Source) -> tuple[Tree, Source]:
    """The part of a dictionary that holds the data, and the source with the key used up."""
    if not isinstance(tree, Pairs):
        return tree, source
    parts = {key: part for key, part in tree.items if isinstance(part, list | Pairs)}
    if not parts:
        return tree, source
    if len(parts) > 1 and all(map(_is_flat, parts.values())) and len(set(map(len, parts.values()))) == 1:
        rows = zip(*cast(list[list[Tree]], parts.values()), strict=True)
        return [Pairs(list(zip(parts, row, strict=True))) for row in rows], source
    key = source.column
    if key is None and len(parts) == 1 and not any(is_number(_cell(part)) for _, part in tree.items):
        key = next(iter(parts))
    if key not in parts:
        raise InputError(
            f"{source.name} has lists or dictionaries under {listed([quoted(name) for name in parts])}. Name "
            f"the one with the values: {source.choosing('NAME')}.{suggestion(key, parts) if key else ''}"
        )
    return parts[key], Source(source.path, source.origin, None)


def as_table(tree: Tree, source: Source) -> Table:
    """A list of values, of rows or of records; or a dictionary, whose keys are a column of text."""
    names = None
    items = tree if isinstance(tree, list) else [tree]
    if isinstance(tree, Pairs):
        if source.column is not None:
            raise InputError(f"{source.name} maps labels to values and has no columns. Give its name alone.")
        names, columns = ["", "value"], [[key for key, _ in tree.items], [_cell(v) for _, v in tree.items]]
    elif items and all(isinstance(item, Pairs) for item in items):
        records = [dict(item.items) for item in cast(list[Pairs], items)]
        names = list(dict.fromkeys(name for record in records[:100] for name in record))
        columns = [[_cell(record.get(name, "")) for record in records] for name in names]
    elif items and all(isinstance(item, list) for item in items):
        if len(set(map(len, items))) > 1:
            raise InputError(f"The rows in {source.name} differ in length. {SAVE_PLAINLY}")
        columns = [list(map(_cell, cells)) for cells in zip(*cast(list[list[Tree]], items), strict=True)]
    else:
        columns = [list(map(_cell, items))]
    if not columns or not columns[0]:
        raise InputError(f"{source.name} holds no numbers. Give at least one value.")
    return Table(names, columns, lambda row: f"{source.name}, entry {row + 1:,}")
