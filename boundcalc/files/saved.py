"""The regulariser that `boundcalc plan --save-reg` writes as CSV. Nothing is guessed in it."""

import csv
import io
import re

from boundcalc.errors import InputError
from boundcalc.files.source import DataFile
from boundcalc.files.table import CellTable

# A spreadsheet that saves the file again may quote this line or change its separator.
_SIGNATURE = r'(?im)^"?# boundcalc regulariser[,;\t" ]+format (\w*)'
_HEADER = (
    r'(?i)(?<![^\r\n])[" ]*(?:gamma|label[" ]*([,;\t])[" ]*gamma|gamma[" ]*([,;\t])[" ]*label)\W*?[\r\n]'
)


def read_saved(text: str, file: DataFile) -> CellTable | None:
    """None if the text is no saved regulariser."""
    if not (signature := re.search(_SIGNATURE, text[:1000])):
        return None
    if signature[1] != "1":
        raise InputError(f'{file.name} is a saved regulariser in format "{signature[1]}". Upgrade boundcalc.')
    damaged = InputError(f"{file.name} is not a header gamma or label,gamma above such rows. Save Σ again.")
    if not (header := re.search(_HEADER, text)):
        raise damaged
    separator, width = (
        header[1] or header[2] or ("," if "," in header[0] else ";"),
        1 + bool(header.lastindex),
    )
    try:
        reader = csv.reader(io.StringIO(text[header.end() :], newline=""), delimiter=separator, strict=True)
        rows = [row for row in reader if "".join(row).strip()]
    except csv.Error:
        raise damaged from None
    if any(len(row) < width or any(row[width:]) for row in rows):
        raise damaged
    # An apostrophe keeps a spreadsheet from running a label as a formula.
    columns = [[row[at].removeprefix("'") for row in rows] for at in range(width)][:: -1 if header[2] else 1]
    return CellTable(file, ["label", "gamma"][-width:], columns, separator=separator, settled=True)
