"""Lines, cells and reports in LaTeX that needs no package, unless it holds a theorem.

Plain text is escaped, so that a user's label stays text. Only what is marked as `Math` is set as a formula,
by translating our own notation token by token. A table is split by columns and by pages here, and TeX then
shrinks each part until it fits the line.

A `Report` is tables between the lines of a header and a footer. A line is plain text, or `Prose` (a phrase
with `Math` among its parts), or a `CommandLine` for a shell, or a `Passage` that brings its own LaTeX.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from boundcalc.errors import printable
from boundcalc.io.output.report import Cell, CommandLine, Passage, Report, Table, column_groups
from boundcalc.markup import GREEK, SPELLINGS, Math, Prose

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
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"  # those that pdfLaTeX sets with no package
_END_OF_LATIN = 0x180  # the first code point after the accented letters that it knows
_BREAK = r"\allowbreak{}"
_LONGEST_WORD = 20
"""The characters of the longest word or number that stays whole."""

_NAMES = {
    **{name: f"\\{name}" for name in (*GREEK.values(), "log", "exp", "min", "max", "sin", "cos", "sum")},
    **{name: rf"\mathrm{{{name}}}" for name in ("diag", "sqrt", "abs", "floor", "ceil")},
    "sigma2": r"\sigma^2",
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
    if len(word) <= _LONGEST_WORD:
        return [word]
    pieces: list[str] = []
    for part in re.split(r"(?<=[-/,_])(?=\w)|(?<=\.)(?=[a-z])", word):
        pieces += [part] if len(part) <= _LONGEST_WORD else re.findall(".{1,5}", part)
    return pieces


def latex_text(text: str) -> str:
    """The text, escaped for LaTeX."""

    def escaped(character: str) -> str:
        base, *accents = list(unicodedata.normalize("NFD", character))
        if character in _SPECIALS:
            return _SPECIALS[character]
        if (
            base.isascii()
            and ord(character) < _END_OF_LATIN
            and all(accent in _ACCENTS for accent in accents)
        ):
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
        if character in " ,+" or place % _LONGEST_WORD == 0:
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
        elif token == "sqrt" and tokens[:1] == ["("] and len(_operand(tokens[:])) <= _LONGEST_WORD:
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
    """One token in LaTeX: a known name or sign, a number such as 1.5e-7, a variable, or else a word."""
    if known := _NAMES.get(token) or _SIGNS.get(token):
        return known
    if token.isascii() and token[0].isdigit():
        mantissa, _, power = token.lower().partition("e")
        mantissa = _BREAK.join(_pieces(mantissa))
        factor = "" if mantissa == "1" else rf"{mantissa}\times "
        if not power:
            return mantissa
        return f"{factor}10" + _BREAK.join(f"^{{{piece}}}" for piece in _pieces(str(int(power))))
    if re.fullmatch("[A-Za-z][0-9]?", token):
        return "_".join(token)  # A digit after a letter is its index, as in p1.
    return rf"\mbox{{{latex_text(token)}}}"


NEEDS_AMS = r"% Needs \usepackage{amsmath,amssymb}."

_FITTING = r"""% \fitted tries ever smaller type and narrower cells until a table fits the line.
% \cell wraps its text, and is as wide as the longest line that results.
\def\longest{\unskip\unpenalty\setbox2\lastbox\ifvoid2\else\sbox2{\unhbox2}%
  \ifdim\wd2>\dimen1 \global\dimen1\wd2\fi\expandafter\longest\fi}
\def\cell#1{\hyphenpenalty10000 \exhyphenpenalty10000 \global\dimen1=0pt
  \setbox2\vbox{\hsize\cellwidth\hfuzz\maxdimen\raggedright\noindent\strut#1\strut\endgraf\longest}%
  \parbox[t]{\dimen1}{\raggedright\strut#1\strut}}
\def\attempt#1#2#3{\ifdim\wd0>\linewidth\sbox0{\fontsize{#1}{\numexpr#1+3\relax}\selectfont
  \setlength{\tabcolsep}{.4em}\def\cellwidth{#2}#3}\fi}
\def\fitted#1{\sbox0{\hspace{2\linewidth}}\attempt9{40em}{#1}\attempt8{28em}{#1}\attempt8{20em}{#1}%
  \attempt8{15em}{#1}\attempt8{12em}{#1}\attempt7{12em}{#1}\attempt7{9em}{#1}\attempt7{7.5em}{#1}%
  \attempt7{6em}{#1}\attempt6{6em}{#1}\attempt5{6em}{#1}\noindent\usebox0\par}"""
_RULE = r"\hline\noalign{\vskip2pt}"  # or exponents would touch it
_CHARACTERS_A_LINE = 84  # about what 7-point type gives; a table with more is split by columns
_CELL_LENGTH, _LINES_A_CELL = 12, 10  # a longer cell is expected to wrap, over at most so many lines
_LINES_A_PAGE = 40  # a tabular cannot break across pages


def as_latex(report: Report) -> str:
    blocks = [_paragraph(report.header)]
    for table in report.tables:
        blocks += [_paragraph([table.title], r"\nopagebreak"), *_tabulars(table, report.digits)]
    blocks.append(_paragraph(report.footer))
    lines = [r"\begingroup", _FITTING] if report.tables else [r"\begingroup"]
    if any(isinstance(line, Passage) for line in (*report.header, *report.footer)):
        lines.insert(0, NEEDS_AMS)
    return "\n".join([*lines, "\n\n\\medskip\n".join(filter(None, blocks)), r"\endgroup"]) + "\n\n"


def _paragraph(lines: Sequence[str], ending: str = "") -> str:
    body = "".join(map(_line, lines))
    return f"{{\\small\\raggedright\n{body}{ending}}}" if any(map(str.strip, lines)) else ""


def _line(line: str) -> str:
    if not line.strip():
        return "\\medskip\n"
    if isinstance(line, Passage):
        return f"{{\\normalsize\n{line.latex()}\\par\\medskip}}\n"
    code = latex_command(line) if isinstance(line, CommandLine) else latex_prose(line)
    return f"\\noindent {code}\\par\n"


def _is_short_number(value: Cell, text: str) -> bool:
    """Whether a cell is a number that stays whole, and not a label that looks like one."""
    is_label = isinstance(value, str) and not isinstance(value, Math)
    return not is_label and len(text) <= _LONGEST_WORD and bool(re.fullmatch(NUMBER, text))


def _whole_digits(number: str) -> int:
    return len(re.split("[.e]", number.lstrip("-"))[0])


def _column(heading: str, values: Sequence[Cell], texts: Sequence[str]) -> list[str]:
    """The code of a column's cells. Numbers are padded on the left, so that their points line up."""
    numbers = [text for value, text in zip(values, texts, strict=True) if _is_short_number(value, text)]
    digits = max(map(_whole_digits, numbers), default=0)
    sign = "-" if any(text.startswith("-") for text in numbers) else ""
    cells = [_wrapping(heading)]
    for value, text in zip(values, texts, strict=True):
        if _is_short_number(value, text):
            padding = ("" if text.startswith("-") else sign) + "0" * (digits - _whole_digits(text))
            cells.append((rf"\phantom{{${padding}$}}" if padding else "") + latex_math(text))
        elif text and isinstance(value, Math | Prose):
            cells.append(_wrapping(value))
        else:
            cells.append(_wrapping(text if isinstance(value, str) else Math(text)))
    return cells


def _wrapping(text: str) -> str:
    """The code of a cell, inside \\cell if it is long or has a place to break."""
    code = latex_prose(text)
    return rf"\cell{{{code}}}" if " " in text or r"\allowbreak" in code or len(text) > _CELL_LENGTH else code


def _tabulars(table: Table, digits: int | None) -> Iterator[str]:
    """The table as one tabular for each group of columns and each page."""
    texts = table.texts(digits)
    columns, lengths = [], []
    for place, heading in enumerate(table.columns):
        own = [row[place] for row in texts]
        columns.append(_column(heading, [row[place] for row in table.rows], own))
        longest = max(map(len, [*heading.split(), *own]), default=0)
        lengths.append(min(longest, max(_CELL_LENGTH, longest // _LINES_A_CELL)))
    for group in column_groups(lengths, table.keys, _CHARACTERS_A_LINE):
        heading, *rows = (
            " & ".join(cells) + r" \\" for cells in zip(*(columns[c] for c in group), strict=True)
        )
        start = rf"\fitted{{\begin{{tabular}}{{@{{}}{'l' * len(group)}@{{}}}}"
        for page in _pages([[row[c] for c in group] for row in texts]):
            yield "\n".join([start, _RULE, heading, _RULE, *rows[page], r"\hline", r"\end{tabular}}"])


def _pages(rows: Sequence[Sequence[str]]) -> Iterator[slice]:
    """The rows of each page. A long cell is taken to wrap within an equal share of the line."""
    first = lines = 0
    for place, row in enumerate(rows):
        height = 1 + max(map(len, row)) // max(_CELL_LENGTH, _CHARACTERS_A_LINE // len(row))
        if lines and lines + height > _LINES_A_PAGE:
            yield slice(first, place)
            first, lines = place, 0
        lines += height
    yield slice(first, None)
