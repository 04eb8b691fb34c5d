"""From a parsed list or dictionary to values: a list, labels with values, records, or named columns."""

import json

from boundcalc.errors import InputError
from boundcalc.files import numerals
from boundcalc.files.column import Draft
from boundcalc.files.literals import Pairs, Tree
from boundcalc.files.messages import listed, quoted, suggestion
from boundcalc.files.objects import labelled
from boundcalc.files.source import Source
from boundcalc.files.table import Table, choose


def read_tree(tree: Tree, source: Source, labels: str | None) -> Draft:
    if isinstance(tree, Pairs):
        return _dictionary(tree, source, labels)
    items = tree if isinstance(tree, list) else [tree]
    if items and all(isinstance(item, Pairs) for item in items):
        records = [dict(item.items) for item in items if isinstance(item, Pairs)]
        names = list(dict.fromkeys(name for record in records[:100] for name in record))
        columns = [[_cell(record.get(name, "")) for record in records] for name in names]
        return _table(names, columns, source, labels)
    rows = [item for item in items if isinstance(item, list)]
    if rows and len(rows) == len(items):
        if len(set(map(len, rows))) > 1:
            raise InputError(f"The rows in {source.name} differ in length. Give one flat list of numbers.")
        if len(rows) > 1 or not all(numerals.is_number(_cell(item)) for item in rows[0][:2]):
            return _table(
                None, [list(map(_cell, cells)) for cells in zip(*rows, strict=True)], source, labels
            )
        items = rows[0]
    return _table(None, [list(map(_cell, items))], source, labels)


def _cell(tree: Tree) -> str:
    if isinstance(tree, str):
        return tree
    if isinstance(tree, Pairs):
        return "{…}"
    # What is left is JSON's true, false and null.
    return "[…]" if isinstance(tree, list) else json.dumps(tree)


def _table(names: list[str] | None, columns: list[list[str]], source: Source, labels: str | None) -> Draft:
    table = Table(names, columns, lambda row: f"{source.name}, entry {row + 1:,}", ",")
    return choose(table, source, labels)


def _dictionary(tree: Pairs, source: Source, labels: str | None) -> Draft:
    parts = {key: part for key, part in tree.items if isinstance(part, list | Pairs)}
    numbers = (part for _, part in tree.items if isinstance(part, str) and numerals.is_number(part))
    if not parts or (source.column is None and any(numbers)):
        if source.column is not None:
            raise InputError(f"{source.name} maps labels to values and has no columns. Give its name alone.")
        return labelled([key for key, _ in tree.items], [_cell(part) for _, part in tree.items], source.name)
    lists = [part for part in parts.values() if isinstance(part, list)]
    if len(lists) == len(parts) > 1 and len(set(map(len, lists))) == 1:
        return _table(list(parts), [list(map(_cell, part)) for part in lists], source, labels)
    key = next(iter(parts)) if source.column is None and len(parts) == 1 else source.column
    if key not in parts:
        raise InputError(
            f"{source.name} holds values under {listed([quoted(name) for name in parts])}. "
            f"Choose one: {source.choosing('NAME')}.{suggestion(key, parts) if key else ''}"
        )
    part = parts[key]
    if isinstance(part, Pairs):
        return labelled(
            [label for label, _ in part.items], [_cell(cell) for _, cell in part.items], source.origin
        )
    return read_tree(part, Source(source.path, source.origin, None), labels)
