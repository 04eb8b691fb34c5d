"""The grammar of a SPEC, the text that gives a spectrum or w* (docs/problems.md).

A SPEC is a family such as powerlaw:2, a list such as `0.5, 1/n x 10`, a formula in i, a file, or a reference
to task 1 such as reverse:15. Names such as n stay unbound; vectors.py works out the entries.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from boundcalc import limits
from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.language.parser import parse, split_list
from boundcalc.language.tree import Expression, names, substitute

if TYPE_CHECKING:
    from boundcalc.io.files import Column

_FAMILY_FORMULAS = {"powerlaw": "i^-p", "logpower": "1/(i*log(i+1)^p)", "geometric": "p^(i-1)"}
FAMILIES = (*_FAMILY_FORMULAS, "uniform")
_KEYWORDS = (*FAMILIES, "same", "reverse")

_LIKE_A_PATH = r"^-$|^~?/|\.[A-Za-z]\w*(:.*)?$|^\.\.?/"  # -, /a, ~/a, a.csv, a.csv:column, ./a or ../a
_NUMBERS_WITHOUT_COMMAS = r"\[?\s*[\d.][\d./e-]*(\s+[\d.][\d./e-]*)+\s*\]?"
_WORD = r"[^\W\d]\w{2,}([/-]\w+)*"  # three letters or more, as in exponential or data/counts
_TIMES = r"(?<=[\s\d)])x(?=[\s\d(])|×"  # the x of `1/n x 10`, and not that of exp or max


@dataclass(frozen=True)
class Family:
    """powerlaw, logpower, geometric or uniform. `bare` says that the parameter is --alpha."""

    name: str
    parameter: Expression
    bare: bool = False

    def formula(self) -> Expression:
        """The entry at i; not for uniform."""
        return substitute(parse(_FAMILY_FORMULAS[self.name]), {"p": self.parameter})


class Item(NamedTuple):
    """An entry of a list, and how many `times` it repeats, if that is given."""

    value: Expression
    times: Expression | None = None


@dataclass(frozen=True)
class Items:
    """A list of values, each of which may repeat."""

    items: tuple[Item, ...]


@dataclass(frozen=True)
class Formula:
    """An expression in the index i."""

    expression: Expression


@dataclass(frozen=True, eq=False)
class Data:
    """A file, an array or a mapping."""

    column: "Column"


@dataclass(frozen=True)
class Reverse:
    """Task 1 with its `count` largest entries reversed. `same` has no count."""

    count: Expression | None


Spec: TypeAlias = Family | Items | Formula | Data | Reverse


def parse_spec(text: str, alpha: Expression, base: Path) -> Spec | None:
    """The SPEC in `text`, or None if it names a file. A file never shadows a keyword or a formula in i, n."""
    name, colon, argument = (part.strip() for part in text.partition(":"))
    if name in _KEYWORDS:
        return _keyword(name, parse(argument) if colon else None, alpha)
    try:
        spec, free = _written_out(text.strip())
    except InputError:
        if _names_file(text, base) or re.search(_LIKE_A_PATH, text):
            return None
        if colon and name.isidentifier():
            raise InputError(
                f"no family or file is called {quoted(name)}; {suggestion(name, _KEYWORDS)}"
            ) from None
        if re.fullmatch(_NUMBERS_WITHOUT_COMMAS, text):
            raise InputError("put commas between the entries of a list, as in 0.5,0.3,0.2") from None
        raise
    return None if free and _names_file(text, base) else spec


def unknown_word(text: str) -> InputError | None:
    """The refusal for a SPEC that looks like a word or a path, where symbols are not allowed."""
    if re.fullmatch(_WORD, text):
        choices = f"choose from {', '.join(_KEYWORDS)}, or write a formula in i such as exp(-i)"
        return InputError(
            f"no family or file is called {quoted(text)}; {suggestion(text, _KEYWORDS, choices)}"
        )
    return None


def _names_file(text: str, base: Path) -> bool:
    try:
        return any(name and (base / name).exists() for name in (text, text.rpartition(":")[0]))
    except (OSError, ValueError):
        return False


def _keyword(name: str, argument: Expression | None, alpha: Expression) -> Spec:
    if name == "same":
        if argument is not None:
            raise InputError("same takes no argument; write same or reverse:m")
        return Reverse(None)
    if argument is not None:
        if "i" in names(argument):
            raise InputError(f"the argument of {name} cannot depend on i; write a formula instead")
        return Reverse(argument) if name == "reverse" else Family(name, argument)
    if name in ("powerlaw", "logpower"):
        return Family(name, alpha, bare=True)
    raise InputError(f"{name} needs an argument, as in {name}:{'1/2' if name == 'geometric' else 15}")


def _written_out(text: str) -> tuple[Spec, set[str]]:
    """A list or a formula, and its names other than i and n."""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    texts = split_list(text)
    if len(texts) > 1 and not texts[-1]:
        texts.pop()
    if len(texts) > limits.LISTED:
        raise InputError(f"the list has more than {limits.LISTED} entries; put them in a file")
    if not all(texts):
        raise InputError("an entry is empty; give a number for each, 0 included")
    items = tuple(Item(*map(parse, re.split(_TIMES, entry, maxsplit=1))) for entry in texts)
    found = {name for item in items for part in item if part is not None for name in names(part)}
    if "i" not in found:
        return Items(items), found - {"n"}
    if len(items) > 1 or items[0].times is not None:
        raise InputError("an entry of a list cannot depend on i; give a list or one formula, not both")
    return Formula(items[0].value), found - {"i", "n"}
