"""The regulariser that `boundcalc plan --save-reg` writes. Its layout is known, so nothing is guessed."""

import csv
import io
import re

from boundcalc.errors import InputError
from boundcalc.files import numerals
from boundcalc.files.column import Draft
from boundcalc.files.messages import quoted
from boundcalc.files.source import Source

# A spreadsheet that saves the file again may quote this line or change its separator.
SIGNATURE = re.compile(r'"?# boundcalc regulariser[,;\t" ]+format ([^\s",;]*)', re.I)
_HEADERS = (["label", "gamma"], ["gamma"])


def read_saved(text: str, version: str, source: Source) -> Draft:
    if version != "1":
        raise InputError(
            f"{source.name} is a saved regulariser in format {quoted(version)}, but this boundcalc reads "
            "format 1. Upgrade boundcalc, or save it again with this version."
        )
    stream = io.StringIO(text, newline="")
    skipped = 0
    while (line := stream.readline()).startswith(("#", '"#')) or line.isspace():
        skipped += 1
    separator = next((mark for mark in ";\t" if mark in line), ",")
    header = re.findall(r'[^\s",;]+', line.lower())

    def damaged(number: int, cause: str) -> InputError:
        return InputError(
            f"{source.name}, line {number:,}: {cause}. Correct it, or save the regulariser again."
        )

    if header not in _HEADERS:
        raise damaged(skipped + 1, "a saved regulariser has the header label,gamma or gamma")
    if source.column not in (None, "gamma", str(len(header))):
        raise InputError(f"{source.name} is a saved regulariser. Give its name alone, without a column.")
    labels, cells, lines = [], [], []
    reader = csv.reader(stream, delimiter=separator, strict=True)
    try:
        for row in (row for row in reader if "".join(row).strip()):
            lines.append(skipped + 1 + reader.line_num)
            if len(row) < len(header) or any(row[len(header) :]):
                raise damaged(lines[-1], f"the row does not fit the header {','.join(header)}")
            labels.append(row[0].removeprefix("'"))
            cells.append(row[len(header) - 1])
    except csv.Error:
        raise damaged(skipped + 1 + reader.line_num, "the row is not valid CSV") from None
    draft = numerals.parse(cells, source.origin, lambda row: f"{source.name}, line {lines[row]:,}", separator)
    draft.labels = labels if len(header) == 2 else None
    return draft
