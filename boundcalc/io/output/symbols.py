"""How the symbols in our own text are spelled in ASCII and in LaTeX."""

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


def encodable(text: str, encoding: str) -> str:
    """Respell whatever `encoding` cannot carry."""

    def spelled(character: str) -> str:
        try:
            character.encode(encoding)
        except UnicodeError:
            return SPELLINGS[character][0] if character in SPELLINGS else ascii(character)[1:-1]
        return character

    return text if text.isascii() else "".join(map(spelled, text))
