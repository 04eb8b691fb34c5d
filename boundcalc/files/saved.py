"""The regulariser that `boundcalc plan --save-reg` writes as CSV. Nothing is guessed in it."""

import csv
import io
import re
from itertools import zip_longest

from boundcalc.errors import InputError
from boundcalc.files.source import DataFile
from boundcalc.files.table import CellTable

# A spreadsheet that saves the file again may quote these lines or change their separator.
_SIGNATURE = r'(?im)^"?# boundcalc regulariser[,;\t" ]+format ([\w.]*)'
_HEADER = r'(?i)(?<![^\r\n])(?!"?#)[^\r\n]*\bgamma\b[^\r\n]*'


def read_saved(text: str, file: DataFile) -> CellTable | None:
    """The γ of a saved regulariser, with any labels; None if the text is not one."""
    if not (signature := re.search(_SIGNATURE, text[:1000])):
        return None
    if signature[1] != "1":
        raise InputError(f'{file.name} is a saved regulariser in format "{signature[1]}". Upgrade boundcalc.')
    damaged = InputError(f"{file.name} is not rows below the header gamma or label,gamma. Save Σ again.")
    if not (header := re.search(_HEADER, text)):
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
    return CellTable(file, [names[column] for column in used], columns, separator=separator, settled=True)
