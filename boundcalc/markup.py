"""Mathematics inside our own text: where it stands, and how its symbols are spelled in ASCII and in LaTeX.

`Math` and `Prose` mark where it stands, so that LaTeX never has to guess. To every other format they are
ordinary strings, and an f-string drops the marks. For example, marked("at least $1/n$") is the text
"at least 1/n", of which LaTeX sets only the end as a formula.
"""

from collections.abc import Iterable

GREEK = {
    "α": "alpha", "β": "beta", "γ": "gamma", "κ": "kappa", "λ": "lambda", "μ": "mu", "σ": "sigma",
    "ν": "nu", "ε": "epsilon", "δ": "delta", "η": "eta", "θ": "theta", "ρ": "rho", "τ": "tau",
    "ζ": "zeta", "ψ": "psi", "ω": "omega", "π": "pi",
    "Σ": "Sigma", "Θ": "Theta", "Ω": "Omega", "Γ": "Gamma",
}  # fmt: skip

SPELLINGS: dict[str, tuple[str, str]] = {
    **{letter: (name, f"\\{name}") for letter, name in GREEK.items()},
    "ℓ": ("l", r"\ell"),
    "∞": ("inf", r"\infty"),
    "²": ("^2", "{}^2"),
    "³": ("^3", "{}^3"),
    "ᵀ": ("^T", r"{}^\top"),
    "∑": ("sum", r"\sum"),
    "√": ("sqrt", r"\surd"),
    "≠": ("!=", r"\neq"),
    "ⁿ": ("^n", "{}^n"),
    "⁻": ("^-", "{}^-"),
    "₁": ("1", "{}_1"),
    "₂": ("2", "{}_2"),
    "≥": (">=", r"\geq"),
    "≤": ("<=", r"\leq"),
    "⪯": ("<=", r"\preceq"),
    "≍": ("~", r"\asymp"),
    "≈": ("~=", r"\approx"),
    "≲": ("<~", r"\mathrel{\vcenter{\offinterlineskip\hbox{$<$}\hbox{$\sim$}}}"),
    "≳": (">~", r"\mathrel{\vcenter{\offinterlineskip\hbox{$>$}\hbox{$\sim$}}}"),
    "∩": ("&", r"\cap"),
    "∪": ("|", r"\cup"),
    "∖": ("\\", r"\setminus"),
    "∈": (" in ", r"\in"),
    "∉": (" not in ", r"\notin"),
    "‖": ("||", r"\|"),
    "·": ("*", r"\cdot"),
    "×": ("x", r"\times"),
    "−": ("-", "-"),
    "±": ("+/-", r"\pm"),
    "→": ("->", r"\to"),
    "…": ("...", r"\ldots"),
    "′": ("'", "'"),
}
"""Symbol → (ASCII, LaTeX in math mode, needing no package)."""


class Math(str):
    """A formula or a number, in the notation of the options, as in n^(-1/2) or 1.5e-7."""


class Prose(str):
    """A phrase made of parts, each of which is plain text, `Math` or further `Prose`."""

    parts: tuple[str, ...]

    def __new__(cls, *parts: str) -> "Prose":
        phrase = super().__new__(cls, "".join(parts))
        phrase.parts = parts
        return phrase


def marked(phrase: str) -> Prose:
    """One of our own phrases, with its mathematics between dollar signs. Never pass a user's text."""
    pieces = enumerate(phrase.split("$"))
    return Prose(*(Math(piece) if place % 2 else piece for place, piece in pieces))


def joined(separator: str, parts: Iterable[str]) -> Prose:
    """`separator.join(parts)`, with the marks kept."""
    separated = [piece for part in parts for piece in (separator, part)]
    return Prose(*separated[1:])


def encodable(text: str, encoding: str) -> str:
    """Respell whatever `encoding` cannot carry."""
    try:
        text.encode(encoding)
    except UnicodeError:
        if len(text) > 1:
            return "".join(encodable(character, encoding) for character in text)
        return SPELLINGS[text][0] if text in SPELLINGS else ascii(text)[1:-1]
    return text
