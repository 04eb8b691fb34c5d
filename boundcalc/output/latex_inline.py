"""One line or cell in LaTeX that needs no package: text, a command, or what is marked as mathematics."""

import re
import unicodedata

from boundcalc.errors import printable
from boundcalc.markup import Math, Prose
from boundcalc.output.symbols import GREEK, SPELLINGS

_SPECIALS = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "[]*`"},  # \\ would read these as its arguments, and !` is a ligature
    **{c: f"${c}$" for c in "<>|"},
    '"': r"\texttt{\char34}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "’": "'",
    **{symbol: f"${latex}$" for symbol, (_, latex) in SPELLINGS.items()},
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_BREAK = r"\allowbreak{}"
LONGEST_WORD = 20
"""The characters of the longest word or number that stays whole."""

_NAMES = {
    **{name: f"\\{name}" for name in (*GREEK.values(), "log", "exp", "min", "max", "sin", "cos", "sum")},
    **{name: rf"\mathrm{{{name}}}" for name in ("diag", "sqrt", "abs", "floor", "ceil")},
    "sigma2": r"\sigma^2",
    "n2": "n_2",
    "inf": r"\infty",
}
_SIGNS = {
    **{symbol: latex for symbol, (_, latex) in SPELLINGS.items()},
    **{
        text: SPELLINGS[sign][1]
        for text, sign in {"<~": "≲", ">~": "≳", "<=": "≤", ">=": "≥", "!=": "≠"}.items()
    },
    **{c: c for c in "+-=<>/()[]|.:;!"},
    **dict.fromkeys("'′", r"{}^{\prime}"),
    ",": r",\allowbreak",
    "*": r"\cdot",
    "~": r"\sim",
    "w*": "w^*",
}
NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_TOKEN = rf"{NUMBER[2:]}|w\*(?![\w(*])|[A-Za-z]\w*(?:\.[A-Za-z]\w*)*|[<>][~=]|!=|\*\*|."


def latex_prose(text: str) -> str:
    """The text in LaTeX, with what is marked as mathematics set as such."""
    if isinstance(text, Prose):
        return "".join(map(latex_prose, text.parts))
    if isinstance(text, Math):
        return latex_math(text)
    code = " ".join(_BREAK.join(map(latex_text, _pieces(word))) for word in printable(text).split(" "))
    return re.sub(" {2,}", r"\\quad{} ", code)


def _pieces(word: str) -> list[str]:
    """The word, cut where a line may end in it: after punctuation, or else every few characters."""
    if len(word) <= LONGEST_WORD:
        return [word]
    pieces: list[str] = []
    for part in re.split(r"(?<=[-/,_])(?=\w)|(?<=\.)(?=[a-z])", word):
        pieces += [part] if len(part) <= LONGEST_WORD else re.findall(".{1,5}", part)
    return pieces


def latex_text(text: str) -> str:
    """The text, escaped for LaTeX."""

    def escaped(character: str) -> str:
        base, *accents = list(unicodedata.normalize("NFD", character))
        if character in _SPECIALS:
            return _SPECIALS[character]
        if base.isascii() and ord(character) < 0x180 and all(accent in _ACCENTS for accent in accents):
            return character
        return f"{{[U+{ord(character):04X}]}}{_BREAK}"  # pdfLaTeX would stop at the character itself

    code = "".join(map(escaped, printable(text)))
    code = re.sub("-(?=-)", "-{}", code)  # two hyphens would make a dash
    return re.sub(r"(?<!\\)\$\$", "", code)  # symbols side by side share one formula


def latex_command(command: str) -> str:
    """A shell command in typewriter type. Where TeX must end a line, it prints the shell's continuation."""
    quote, backslash = r"\char13{}", r"\char92{}"
    code, in_quotes = [], False
    for place, character in enumerate(printable(command).strip(), 1):
        if character == "'":
            in_quotes = not in_quotes
            code.append(quote)
        elif character == " ":
            code.append(r"\hbox{ }")
        elif character in '#$%&_{}\\~^`"':
            code.append(rf"\char{ord(character)}{{}}")
        else:
            code.append(character if character.isascii() else latex_text(character))
        if character in " ,+" or place % LONGEST_WORD == 0:
            reopened = quote if in_quotes else ""
            code.append(rf"\discretionary{{{reopened}{backslash}}}{{{reopened}}}{{}}")
    return rf"{{\fontencoding{{OT1}}\ttfamily {''.join(code)}}}"


def latex_math(text: str) -> str:
    """Our notation, which is that of the options, between dollar signs: n^(-1/2), 1.5e-7, mu*sqrt(n)."""
    return f"${_formula(re.findall(_TOKEN, printable(text), re.ASCII))}$" if text.strip() else ""


def _formula(tokens: list[str]) -> str:
    """The LaTeX of a formula, without dollar signs. It empties `tokens`."""
    parts: list[str] = []
    previous = ""
    while tokens:
        token = tokens.pop(0)
        if token in ("^", "**"):
            # An empty base keeps a second exponent from being an error.
            raised = "^" in next((part for part in reversed(parts) if part != " "), "")
            parts.append(("{}" if raised else "") + f"^{{{_formula(_operand(tokens))}}}")
        elif token == "_" and parts and "_" not in parts[-1] and "".join(tokens[:1]).isalnum():
            parts.append(f"_{{{_formula(_operand(tokens))}}}")
        elif token == "sqrt" and tokens[:1] == ["("] and len(_operand(tokens[:])) <= LONGEST_WORD:
            parts.append(rf"\sqrt{{{_formula(_operand(tokens))}}}")
        elif token == " ":
            between_words = re.fullmatch(r"[\w)][\w(]", previous[-1:] + "".join(tokens[:1])[:1])
            parts.append(r"\ \allowbreak " if between_words else " ")
        else:
            atom = _atom(token)
            ends_in_command = atom[-1].isalpha() and atom.startswith(("\\", ","))
            parts.append(f"{atom} " if ends_in_command else atom)
        previous = token
    return "".join(parts).strip()


def _operand(tokens: list[str]) -> list[str]:
    """Takes a bracket's contents, or a signed atom, from the front of `tokens`."""
    if tokens[:1] != ["("]:
        length = 2 if tokens[:1] in (["-"], ["−"]) else 1
        return [tokens.pop(0) for _ in tokens[:length]]
    taken: list[str] = []
    while tokens and (not taken or taken.count("(") > taken.count(")")):
        taken.append(tokens.pop(0))
    return taken[1 : -1 if taken[-1] == ")" else None]


def _atom(token: str) -> str:
    if known := _NAMES.get(token) or _SIGNS.get(token):
        return known
    if token.isascii() and token[0].isdigit():
        mantissa, _, power = token.lower().partition("e")
        mantissa = _BREAK.join(_pieces(mantissa))
        factor = "" if mantissa == "1" else rf"{mantissa}\times "
        if not power:
            return mantissa
        return f"{factor}10" + _BREAK.join(f"^{{{piece}}}" for piece in _pieces(str(int(power))))
    return token if re.fullmatch("[A-Za-z]", token) else rf"\mbox{{{latex_text(token)}}}"
