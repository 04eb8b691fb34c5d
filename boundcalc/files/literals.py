"""JSON, and lists and dictionaries pasted from Python or NumPy, as plain trees. No code is run."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple, cast

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.files.messages import check_entries, quoted
from boundcalc.files.numerals import is_number


class Pairs(NamedTuple):
    """A dictionary that keeps its repeated keys."""

    items: list[tuple[str, "Tree"]]


Tree = str | list["Tree"] | Pairs

_WRAPPER = (
    r"(?:(?:np|numpy|jnp|torch|collections)\.)?"
    r"(?:[aA]rray|asarray|tensor|matrix|Counter|OrderedDict|Fraction|Decimal|c|str_|(?:u?int|float|complex)\d+)"
)
_START = re.compile(
    rf"(?:\s*+(?:#|//)[^\n]*+\n)*+\s*+(?:[A-Za-z_]\w*+ *(?:=|<-)\s*+)?(?P<body>(?:{_WRAPPER})?[\[({{])"
)
_CUT_SHORT = re.compile(r"""[\[({\s]*+(?:["']|[-+.\deE]++\s*+(?:[,\s]|$))""")
_TOKEN = re.compile(
    r"""\s++|(?:\#|//)[^\n]*+|(?:dtype|device|requires_grad)=[\w.'":<>]++|shape=\([\d, ]*+\)"""
    r"""|(?P<string>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
    rf"""|(?P<open>(?:{_WRAPPER})?\(|[\[{{])|(?P<mark>[\])}},:;])"""
    # NumPy pads a complex number between its parts.
    r"""|(?P<atom>[^\s\[\](){},:;"']++(?:\ *+[+-][\d.]++(?:e[+-]\d++)?j|\ +/\ +\d++)?)|(?P<stray>.)"""
)
_PLAIN_LIST = re.compile(r"\[[\d\s.eE+-]*+\]")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def start_of_literal(text: str) -> int | None:
    """Where the list or dictionary starts, if the text is one, even one that was cut short."""
    if not (match := _START.match(text)):
        return None
    if is_number(text[match.start("body") :].partition("\n")[0]):
        return None  # numpy.savetxt puts each complex number in brackets.
    opener, end = match["body"][-1], text.rstrip("; \t\n,")
    last_line = re.sub(r"\s(?:#|//) .*", "", end[end.rfind("\n") + 1 :][-1000:]).rstrip()
    unclosed = text.count(opener) > text.count(_CLOSERS[opener]) and opener != "("
    if last_line.endswith(_CLOSERS[opener]) or (unclosed and _CUT_SHORT.match(text, match.end())):
        return match.start("body")
    # A comment or a line of prose may follow a list of numbers.
    return match.start("body") if re.match(r"\[[\d\s.eE+,-]*+\] *+\n", text[match.end() - 1 :]) else None


def parse(text: str, start: int, name: str) -> Tree:
    """The tree that starts there. Numbers stay text, so that they stay exact."""
    check_entries(text.count(","), name)
    body = text[start:].strip()
    if _PLAIN_LIST.fullmatch(body):
        return list(body[1:-1].split())
    try:
        tree = json.loads(body, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=Pairs)
    except (ValueError, RecursionError):
        return _Parser(text, start, name).whole()
    return cast(Tree, tree)


class _Parser:
    def __init__(self, text: str, start: int, name: str) -> None:
        self.text, self.name, self.at = text, name, start
        self.tokens: Iterator[re.Match[str]] = (t for t in _TOKEN.finditer(text, start) if t.lastgroup)

    def refusal(self, cause: str) -> InputError:
        line = self.text.count("\n", 0, self.at) + 1
        return InputError(
            f"{self.name}, line {line:,}: {cause}. "
            'Give one whole list such as [0.5, 0.3], or one dictionary such as {"the": 120, "of": 75}.'
        )

    def take(self) -> re.Match[str]:
        if (token := next(self.tokens, None)) is None:
            raise self.refusal("the text ends before its brackets are closed")
        self.at = token.start()
        return token

    def whole(self) -> Tree:
        tree = self.value(self.take(), 1)
        for token in self.tokens:
            self.at = token.start()
            if token[0] not in ",;":
                raise self.refusal(f"{quoted(token[0])} follows the closing bracket")
        return tree

    def value(self, token: re.Match[str], depth: int) -> Tree:
        if token.lastgroup == "atom":
            if re.fullmatch(r"0\d+", token[0]):
                raise self.refusal(f"{quoted(token[0])} looks like part of a number with a comma in it")
            return token[0]
        if token.lastgroup == "string":
            return self.string(token[0])
        if token.lastgroup != "open":
            raise self.refusal(f"a value is missing before {quoted(token[0])}")
        if depth > limits.NESTING:
            raise self.refusal(f"the brackets nest more than {limits.NESTING} deep")
        if token[0] == "{":
            return self.dictionary(depth)
        items = self.sequence(_CLOSERS[token[0][-1]], depth)
        if token[0].endswith("Fraction("):
            return "/".join(item if isinstance(item, str) else "…" for item in items)
        return items[0] if token[0].endswith("(") and len(items) == 1 else items

    def string(self, token: str) -> str:
        if "\\" not in token:
            return token[1:-1]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return str(ast.literal_eval(token))
        except (SyntaxError, ValueError):
            raise self.refusal(f"{quoted(token)} has a broken escape") from None

    def sequence(self, closer: str, depth: int) -> list[Tree]:
        items: list[Tree] = []
        separators = set()
        token = self.take()
        while token[0] != closer:
            items.append(self.value(token, depth + 1))
            token = self.take()
            if token[0] in (",", ";"):
                separators.add(token[0])
                token = self.take()
                # Skipped keywords such as dtype= leave their commas behind.
                while closer == ")" and token[0] == "," and isinstance(items[-1], list):
                    token = self.take()
            elif token[0] != closer:
                separators.add(" ")
            if len(separators) > 1:
                raise self.refusal("the values are not all separated the same way")
        return items

    def dictionary(self, depth: int) -> Pairs:
        items = []
        token = self.take()
        while token[0] != "}":
            key = self.value(token, depth + 1)
            if not isinstance(key, str) or self.take()[0] != ":":
                raise self.refusal("a label and a colon are expected")
            items.append((key, self.value(self.take(), depth + 1)))
            if (token := self.take())[0] == ",":
                token = self.take()
            elif token[0] != "}":
                raise self.refusal(f"a comma is missing before {quoted(token[0])}")
        return Pairs(items)
