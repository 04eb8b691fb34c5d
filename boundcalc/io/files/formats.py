"""The formats of data files, which are told by their content and not by their names.

`load` turns a file into NumPy arrays (.npy and .npz) or into a `CellTable`, whose cells are still text. A
text is a Σ that `plan` saved, or a literal, or else a plain table, which text.py reads. A literal is JSON,
JSON Lines, or a list or dictionary pasted from Python, such as Counter({'oak': 70}). It is respelt as JSON
token by token, and then read by the json module.

Other common formats are recognised only so that their refusal can say how to convert them. No code is run,
and nothing is ever unpickled, since a pickle can run code.
"""

import ast
import csv
import io
import json
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.errors import InputError, listed, printable, quoted, suggestion
from boundcalc.io.files.numerals import is_number
from boundcalc.io.files.source import SAVE_PLAINLY, DataFile, check_size, decode, position
from boundcalc.io.files.table import CellTable

_PEEK = 1000  # So many bytes or characters at either end of a file tell its format.
_EXPORT = "Save the values as CSV or .npy."
_PYTORCH = (
    "is a PyTorch file, which holds a pickle and is never loaded. Convert a tensor or a dictionary of them "
    "in Python: `import numpy, torch; t = torch.load({old}, 'cpu', weights_only=True); "
    "t = t if isinstance(t, dict) else dict(values=t); "
    "numpy.savez({new}, **dict((k, v.detach().double().numpy()) for k, v in t.items()))`"
)
_FOREIGN = {
    # This comes first, since the file starts with a length, which may look like any other signature.
    rb".{4}\0{4}\{\"": "is a safetensors file, which is not read. Convert it in Python: "
    "`import numpy, safetensors.numpy; numpy.savez({new}, **safetensors.numpy.load_file({old}))`",
    rb"\x1f\x8b|BZh91AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "is compressed. Unpack it first.",
    rb"PK\x03\x04.{26}[^\0]*/data\.pkl|\x80\x02\x8a\x0a": _PYTORCH,
    rb"\x80[\x02-\x05]": f"is a pickle, which is never loaded. {_EXPORT}",
    rb"PAR1\x15": "is a Parquet file, which is not read. Convert it in Python: "
    "`import pandas; pandas.read_parquet({old}).to_csv({table})`",
    rb"\xd0\xcf\x11\xe0|\x89HDF|MATLAB [57]|ARROW1": f"is binary data. {_EXPORT}",
    rb"(?!\0\0\xfe\xff).?\0": "is binary data, or UTF-16 without its byte-order mark. Save it as UTF-8.",
    rb"%PDF-|\{\\rtf|<!DOCTYPE|<!doctype|<html>|<\?xml": f"is a document. {_EXPORT}",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run git lfs pull.",
}
"""How the formats that are not read begin, and what their refusal says."""

# `plan --save-reg` writes these lines. A spreadsheet may then quote them, or change their separator.
_SAVED_SIGMA = r'(?im)^"?# boundcalc regulariser[,;\t" ]+format ([\w.]*)'
_SAVED_HEADER = r'(?i)(?<![^\r\n])(?!"?#)[^\r\n]*\bgamma\b[^\r\n]*'

# A call that only wraps its argument, such as np.array(…) or float32(…).
_CALL = (
    r"(?:(?:np|numpy|jnp|torch|collections)\.)?"
    r"(?:[aA]rray|asarray|tensor|matrix|Counter|OrderedDict|Decimal|c|str_|(?:u?int|float|complex)\d+)"
)
# What may stand before the first bracket: comments, and an assignment such as "mu = ".
_START = rf"(?:\s*+(?:#|//)[^\n]*+\n)*+\s*+(?:[A-Za-z_][\w ]*+(?:=|<-|:)\s*+)?(?=(?:{_CALL})?([\[({{]))"
# The tokens of a literal. Those in no named group, such as a keyword argument, are dropped.
_TOKEN = (
    r"""(?:\#|//)[^\n]*+|[,;](?=\s*+(?:(?:\#|//)[^\n]*+\s*+)*+(?:[\])}]|\Z))"""  # Remarks, and a last comma.
    r"""|,\s*+(?:(?:dtype|device|requires_grad|grad_fn)=[\w.'":<>]++|shape=\([\d, ]*+\))"""
    r"""|(?P<string>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')|Fraction\((?P<fraction>-?\d+, ?\d+)\)"""
    rf"""|(?:{_CALL})?(?P<mark>[\[\](){{}},:;"'])"""
    # NumPy pads a complex number between its parts.
    r"""|(?P<atom>[^\s\[\](){},:;"']++(?:\ *+[+-][\d.]++(?:e[+-]\d++)?j|\ +/\ +\d++)?)"""
)
_NESTED = "[…]"  # the cell for a list or dictionary that stands where a value should
_NAMING_RECORDS = 100  # The keys of so many records give the columns.
# Numbers stay text, so that they stay exact. A dictionary becomes a tuple of pairs, to keep repeated keys.
_loads = partial(json.loads, parse_float=str, parse_int=str, object_pairs_hook=tuple)


def load(file: DataFile) -> CellTable | list[NDArray[Any]]:
    """The table in a text; or an array, and after it the array of labels if an .npz has one."""
    with _opened(file) as stream:
        start = stream.read(_PEEK)
        stream.seek(0)
        for signature, cause in _FOREIGN.items():
            if re.match(signature, start, re.DOTALL):
                old = str(file.path or "input")
                advice = cause.format(old=repr(old), new=repr(f"{old}.npz"), table=repr(f"{old}.csv"))
                raise InputError(f"{file.name} {advice}")
        if start.startswith(b"\x93NUMPY"):
            return [as_array(_column_of(_load_npy(stream, file.name), file), file.name)]
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            arrays = _load_npz(stream, file, lambda names: _chosen_arrays(names, file))
            return [as_array(array, file.origin) for array in arrays.values()]
        content = decode(stream.read(), file.name)
    from boundcalc.io.files.text import read_table, without_frame  # Arrays need none of it.

    if len(content) > limits.FILE_ENTRIES:
        # The commonest separator estimates the entries, so that a huge table is refused before it is parsed.
        check_size(file.name, entries=max(map(content.count, "\n\r,;\t| ")))
    if heading := re.search(_SAVED_SIGMA, content[:_PEEK]):
        return _saved_sigma(content, file, version=heading[1])
    content = without_frame(content, file)
    return _literal(content, file) or read_table(content, file)


def read_arrays(path: Path, wanted: tuple[str, ...]) -> dict[str, NDArray[Any]]:
    """Those of the wanted arrays that an .npz has. Their names in the file may be in capitals."""
    file = DataFile(path, printable(path.name))
    with _opened(file) as stream:
        arrays = _load_npz(stream, file, lambda names: [name for name in names if name.lower() in wanted])
    return {name.lower(): array for name, array in arrays.items()}


def as_array(given: Any, origin: str) -> NDArray[Any]:
    """Anything that NumPy can convert, as an array that may share its memory."""
    if np.ma.isMaskedArray(given) and np.ma.is_masked(given):
        raise InputError(f"{origin} has masked entries. Fill them first, with .filled(0) if 0 is meant.")
    try:
        values = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"NumPy cannot convert {origin} to an array: {error}") from None
    check_size(origin, entries=values.size)
    return values


@contextmanager
def _opened(file: DataFile) -> Iterator[IO[bytes]]:
    try:
        with file.open() as stream:
            yield stream
    except (OSError, MemoryError) as error:
        cause = getattr(error, "strerror", None) or "it does not fit in memory"
        raise InputError(f"{file.name} cannot be read: {cause}. Check the file.") from None


def _load_npy(stream: IO[bytes], name: str) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            values = npy.read_array(stream, allow_pickle=False)
        # NumPy stores text as 4-byte code points, and a damaged file may have some that are no characters.
        code_point = values.dtype.str[0] + "u4"
        if values.dtype.kind == "U" and (values.ravel().view(code_point) > sys.maxunicode).any():
            raise UnicodeError
    except Exception:  # NumPy lets a dozen kinds of error through from a damaged header.
        raise InputError(
            f"{name} is damaged, too large, or holds pickled objects, which are never loaded because they "
            "can run code. Save numpy.asarray(values, dtype=float), or dtype=str for names."
        ) from None
    if stream.read(1):
        raise InputError(f"{name} goes on after its first array. Save one array a file, or use numpy.savez.")
    return values


def _column_of(values: NDArray[Any], file: DataFile) -> NDArray[Any]:
    if file.column is None:
        return values
    if values.ndim != 2 or (index := position(file.column, values.shape[1])) is None:
        way_out = f"a column from 1 to {values.shape[1]:,}" if values.ndim == 2 else "its name alone"
        raise InputError(
            f"{file.name} has shape {values.shape}, and no column {quoted(file.column)}. Give {way_out}."
        )
    return values[:, index]


def _load_npz(
    stream: IO[bytes], file: DataFile, choose: Callable[[list[str]], list[str]]
) -> dict[str, NDArray[Any]]:
    """The arrays that `choose` picks from the names of all."""
    import zipfile  # Slow to import.

    try:
        with zipfile.ZipFile(stream) as archive:
            members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
            wanted = {name: members[name] for name in choose(list(members))}
            check_size(file.name, size=sum(member.file_size for member in wanted.values()))
            # zipfile unpacks the other methods without a bound, and NumPy writes none of them.
            if {m.compress_type for m in wanted.values()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise zipfile.BadZipFile
            return {name: _load_npy(archive.open(member), file.origin) for name, member in wanted.items()}
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, RuntimeError, EOFError, OSError):
        raise InputError(f"{file.name} is no .npz, or is damaged. Save it again with numpy.savez.") from None


def _chosen_arrays(names: list[str], file: DataFile) -> list[str]:
    """The name of the array that is asked for, and after it that of --labels if the archive has it."""
    if not names:
        raise InputError(f"{file.name} is a spreadsheet or a zip archive. Save it as CSV, or unpack it.")
    labels = [name for name in names if name == file.layout.labels and len(names) > 1]
    names = [name for name in names if name not in labels]
    wanted = file.column or (names[0] if len(names) == 1 else "")
    if (index := names.index(wanted) if wanted in names else position(wanted, len(names))) is None:
        raise InputError(
            f"{file.name} holds the arrays {listed(names, quoted)}. Choose one, as in "
            f"{file.choosing('NAME')}; {suggestion(wanted, names, 'its number will also do.')}"
        )
    return [names[index], *labels]


def _saved_sigma(text: str, file: DataFile, version: str) -> CellTable:
    """The γ of a saved regulariser, with any labels."""
    if version != "1":
        raise InputError(f'{file.name} is a saved regulariser in format "{version}". Upgrade boundcalc.')
    damaged = InputError(f"{file.name} is not rows below the header gamma or label,gamma. Save Σ again.")
    if not (header := re.search(_SAVED_HEADER, text)):
        raise damaged
    separator = next((mark for mark in ";\t" if mark in header[0]), ",")
    body = io.StringIO(text[header.start() :].rstrip("\r\n`"), newline="")
    try:
        reader = csv.reader(body, delimiter=separator, strict=True)
        first, *rows = (row for row in reader if "".join(row).strip())
        names = [name.strip().lower() for name in first]
        used = [names.index(name) for name in (["label", "gamma"] if any(names[1:]) else ["gamma"])]
        # An apostrophe keeps a spreadsheet from running a label as a formula.
        columns = [[row[column].removeprefix("'") for row in rows] for column in used]
    except (csv.Error, LookupError, ValueError):
        raise damaged from None
    if any(cell for row in rows for name, cell in zip_longest(names, row) if not name):
        raise damaged
    return CellTable(
        file, [names[column] for column in used], columns, separator=separator, last_is_values=True
    )


def _literal(text: str, file: DataFile) -> CellTable | None:
    """The table in a list or dictionary; None for other text, even if it starts with a label like (0, 5]."""
    if not (start := re.match(_START, text)):
        return None
    body = text[start.end() :]
    # It is a literal if it ends in a closing bracket, or if it opens like one and its first line is no row.
    closed = re.search(r"[\])}][;, \t]*(?:(?:#|//) .*)?\s*\Z", body[-_PEEK:])
    # Each run of opening brackets is tried only from its first, so that a long run takes linear time.
    cut_off = re.match(r"""\S*?(?<![\[({])[\[({][\[({\s]*+(?:["']|[-+.\deE]++\s*+[,\s])""", body)
    is_row = re.match(r"[^\n]*[\])}][^\n]*\d\W*\n", body[:_PEEK])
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
    """Python's and NumPy's spelling as JSON. For example, array([1. .5]) gives ["1.",".5"]."""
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
    if isinstance(tree, str):
        return tree
    return _NESTED if isinstance(tree, list | tuple) else json.dumps(tree)


def _as_table(tree: Any, file: DataFile) -> CellTable:
    """The table of a list of values, rows or records, or of a dictionary, which `_loads` gives as pairs."""
    if isinstance(tree, tuple):
        return _dictionary_table(tree, file)
    names, items = None, tree if isinstance(tree, list) else [tree]
    if all(isinstance(item, tuple) for item in items):
        records = list(map(dict, items))
        names = list(dict.fromkeys(name for record in records[:_NAMING_RECORDS] for name in record))
        columns = [[_cell(record.get(name, "")) for record in records] for name in names]
    elif all(isinstance(item, list) for item in items):
        if len(set(map(len, items))) > 1:
            raise InputError(f"The rows in {file.name} differ in length. {SAVE_PLAINLY}")
        columns = [list(map(_cell, cells)) for cells in zip(*items, strict=True)]
    else:
        columns = [list(map(_cell, items))]
    return _filled(CellTable(file, names, columns))


def _dictionary_table(pairs: tuple[tuple[str, Any], ...], file: DataFile) -> CellTable:
    """A dictionary maps labels to values, or headings to columns, or has the table under one key."""
    nested = {key: part for key, part in pairs if isinstance(part, list | tuple)}
    if not nested:
        columns = [[key for key, _ in pairs], [_cell(value) for _, value in pairs]]
        return _filled(CellTable(file, None, columns, last_is_values=True))
    lists = [list(map(_cell, part)) for part in nested.values() if isinstance(part, list)]
    columns = [cells for cells in lists if _NESTED not in cells]
    if 1 < len(columns) == len(nested) and len(set(map(len, columns))) == 1:
        return _filled(CellTable(file, list(nested), columns))
    is_alone = len(nested) == 1 and not any(is_number(_cell(value)) for _, value in pairs)
    if (key := file.column or (next(iter(nested)) if is_alone else "")) not in nested:
        raise InputError(
            f"{file.name} has lists or dictionaries under {listed(list(nested), quoted)}. "
            f"Choose one, as in {file.choosing('NAME')}; {suggestion(key, nested, 'give its name.')}"
        )
    return _as_table(nested[key], file._replace(name=file.origin, column=None))


def _filled(table: CellTable) -> CellTable:
    if not table.columns or not table.columns[0]:
        raise InputError(f"{table.file.name} holds no numbers. Give at least one value.")
    return table
