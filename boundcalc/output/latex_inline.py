"""One line or cell in LaTeX that needs no package: as text, as mathematics, or as prose that holds both."""

import re
import unicodedata
from itertools import pairwise

from boundcalc.errors import printable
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
_PUNCTUATION = ".,:;"
_BREAK = r"\allowbreak{}"
_UNBROKEN = 10  # characters between two places where a long word may break

_NAMES = {
    **{name: f"\\{name}" for name in (*GREEK.values(), "log", "exp", "min", "max", "sin", "cos", "sum")},
    **{name: rf"\mathrm{{{name}}}" for name in ("diag", "sqrt", "abs", "floor", "ceil")},
    "sigma2": r"\sigma^2",
    "n2": "n_2",
    "inf": r"\infty",
}
_SIGNS = {
    **{symbol: latex for symbol, (_, latex) in SPELLINGS.items()},
    **{text: SPELLINGS[sign][1] for text, sign in {"<~": "≲", ">~": "≳", "<=": "≤", ">=": "≥"}.items()},
    **{c: c for c in "+-=<>/()[]|.:;!"},
    **dict.fromkeys("'′", r"{}^{\prime}"),
    ",": r",\allowbreak",
    "*": r"\cdot",
    "~": r"\sim",
    "w*": "w^*",
}
NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_TOKEN = rf"{NUMBER[2:]}|w\*(?![\w(*])|[A-Za-z]\w*(?:\.[A-Za-z]\w*)*|[<>][~=]|\*\*|."


def latex_text(text: str, *, breakable: bool = False) -> str:
    """The text escaped for LaTeX. If `breakable`, a line may end inside a long word."""

    def escaped(character: str) -> str:
        base, *accents = list(unicodedata.normalize("NFD", character))
        if character in _SPECIALS:
            return _SPECIALS[character]
        if base.isascii() and ord(character) < 0x180 and all(accent in _ACCENTS for accent in accents):
            return character
        # pdfLaTeX would stop at the character itself.
        return f"{{[U+{ord(character):04X}]}}" + (_BREAK if breakable else "")

    def word(letters: str) -> str:
        if not breakable or len(letters) <= 2 * _UNBROKEN:
            return "".join(map(escaped, letters))
        return _BREAK.join(map(word, re.findall(rf".{{1,{_UNBROKEN}}}(?:(?<=[./,_])|$)|.{{1,5}}", letters)))

    joined = " ".join(map(word, printable(text).split(" ")))
    joined = re.sub("-(?=-)", "-{}", joined)  # two hyphens would make a dash
    return re.sub(r"(?<!\\)\$\$", "", joined)  # symbols side by side share one formula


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
        if character in " ,+" or place % (2 * _UNBROKEN) == 0:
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
        elif token == "sqrt" and tokens[:1] == ["("] and len(_operand(tokens[:])) <= 2 * _UNBROKEN:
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
        if len(mantissa) > 4 * _UNBROKEN:
            mantissa = _BREAK.join(re.findall(f".{{1,{_UNBROKEN}}}", mantissa))
        factor = "" if mantissa == "1" else rf"{mantissa}\times "
        return f"{factor}10^{{{int(power)}}}" if power else mantissa
    return token if re.fullmatch("[A-Za-z]", token) else rf"\mbox{{{latex_text(token)}}}"


def latex_prose(line: str) -> str:
    """One of the package's own sentences in LaTeX, with the formulas in it set as mathematics."""
    phrases = re.split(" {2,}", printable(line).strip())
    return r"\quad ".join(" ".join(_run_code(*run) for run in _runs(phrase)) for phrase in phrases)


def _runs(phrase: str) -> list[tuple[str, bool]]:
    """The phrase in pieces, each with whether it is a formula. Punctuation outside brackets ends one."""
    runs: list[tuple[str, bool]] = []
    for before, word in pairwise(["", *phrase.split(" ")]):
        formula = _is_formula(word) and not before.startswith("--")  # an option's value is to be typed
        last, open_formula = runs[-1] if runs else ("", False)
        ended = last.endswith(tuple(_PUNCTUATION)) and last.count("(") <= last.count(")")
        if formula and open_formula and not ended:
            runs[-1] = (f"{last} {word}", True)
        else:
            runs.append((word, formula))
    return runs


def _run_code(text: str, formula: bool) -> str:
    core = text.rstrip(_PUNCTUATION)
    if not formula or re.fullmatch(r"[\d.() ]*|[aAI]( [\d.]+)?", core):
        return latex_text(text, breakable=True)
    return latex_math(core) + text[len(core) :]


def _is_formula(word: str) -> bool:
    """Whether it holds only numbers, signs, letters that stand alone, and names that we know."""
    if word.startswith(("--", "'")) or re.fullmatch(r"\W*(?!n2)[a-z]\w+\W*", word):
        return False
    return all(
        token in _NAMES or token in _SIGNS or re.fullmatch(rf"{NUMBER}|[A-Za-z^]|\*\*", token, re.ASCII)
        for token in re.findall(_TOKEN, word, re.ASCII)
    )
