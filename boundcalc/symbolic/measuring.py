"""About how wide our LaTeX is in 10-point Computer Modern. It errs on the wide side."""

import re
from functools import lru_cache

_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|\S")
_OPERATORS = r"+ - \cdot \times \cup \cap \setminus"
_RELATIONS = r"= < > \leq \geq \neq \in \notin \asymp \approx \lesssim \gtrsim \iff"
_WIDTHS = {
    token: width
    for tokens, width in {
        r"\mathrm \mathbb \mathcal \displaystyle \! $": 0,
        r"\, ' \lvert \rvert |": 2.8,
        "( ) [ ] i j l t . /": 4.2,
        ", ; 0 1 2 3 4 5 6 7 8 9 *": 5,
        r"\left \right": 4.5,
        r"m M W \quad \infty \Biggl \Biggr \sqrt": 10.5,
        "w A B C D E F G H J K L N O P Q R S T U V X Y Z": 8.5,
        r"\sum \log \exp \sin \cos": 17,
        r"\min \max \qquad": 21,
        f"{_OPERATORS} {_RELATIONS}": 7.8,
    }.items()
    for token in tokens.split()
}
_SPACING = dict.fromkeys(_OPERATORS.split(), 4.5) | dict.fromkeys(_RELATIONS.split(), 5.6)
_LETTER, _SCRIPT = 6.1, 0.82


@lru_cache(maxsize=4096)
def latex_width(code: str) -> float:
    """The width of `code` in points, as displayed mathematics."""
    plain = re.sub(r"\\text\{([^{}]*)\}", lambda text: "{" + text[1].replace(" ", "i") + "}", code)
    return _group(_TOKEN.findall(plain)[::-1], in_script=False)


def _group(tokens: list[str], in_script: bool) -> float:
    """The width of the tokens up to the closing brace, which it takes off the end of the list."""
    total = 0.0
    while tokens and tokens[-1] != "}":
        stacks = tokens[-1] in (r"\sum", r"\max")
        width, scripts = _item(tokens, in_script), [0.0]
        while tokens and tokens[-1] in ("^", "_"):
            tokens.pop()
            scripts.append(_SCRIPT * _item(tokens, in_script=True) + 0.5)
        total += max(width, max(scripts) + 3) if stacks and not in_script else width + max(scripts)
    del tokens[-1:]
    return total


def _item(tokens: list[str], in_script: bool) -> float:
    token = tokens.pop()
    if token == "{":
        return _group(tokens, in_script)
    if token in (r"\frac", r"\binom"):
        return max(_item(tokens, in_script), _item(tokens, in_script)) + (2.4 if token == r"\frac" else 17)
    return _WIDTHS.get(token, _LETTER) + (0 if in_script else _SPACING.get(token, 0))
