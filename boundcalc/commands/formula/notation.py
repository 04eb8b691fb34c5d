"""Expressions as a paper would set them, on one line of text or in LaTeX.

SymPy's printers sort factors by the alphabet and draw sums over several lines; here the order is
that of the symbols' meaning, and a sum over a set is written as one.
"""

import re
from collections.abc import Mapping
from typing import Any

import sympy

from boundcalc.commands.formula.workspace import INDEX, Expr, Spelling
from boundcalc.io.output.latex import latex_text
from boundcalc.markup import SPELLINGS
from boundcalc.model.learners import LEARNERS

Mean = sympy.Function("Mean")
"""Mean(f, N) is written E[f; N > 0]."""
Chance = sympy.Function("Chance")
"""Chance(N, hits) is written P(N = hits)."""


Largest = sympy.Function("max")
"""The largest of its arguments, which may be one."""


class Held(sympy.Function):  # type: ignore[misc]
    """Its one argument, which is written as it is, and which SymPy neither cancels nor works out."""


class Over(sympy.Expr):  # type: ignore[misc]
    """A sum or a maximum over a set of coordinates. Its arguments are the kind, the term, the set and i."""

    is_commutative = True
    is_number = False

    @property
    def free_symbols(self) -> set[Expr]:
        return {symbol for symbol in self.args[1].free_symbols if not symbol.has(INDEX)}


_LETTERS = {name: letter for letter, (name, _) in SPELLINGS.items() if letter.isalpha() and len(name) > 1}
_RELATIONS = {">=": "≥", "<=": "≤", ">": ">", "<": "<", "==": "=", "!=": "≠"}
_JOINS = (sympy.And, sympy.Or)
_FENCES = {
    sympy.floor: ("floor({})", r"\left\lfloor {} \right\rfloor"),
    sympy.ceiling: ("ceil({})", r"\left\lceil {} \right\rceil"),
    sympy.Abs: ("|{}|", r"\left|{}\right|"),
    sympy.binomial: ("C({}, {})", r"\binom{{{}}}{{{}}}"),
    sympy.KroneckerDelta: ("[{} = {}]", r"\delta_{{{},{}}}"),
    sympy.Heaviside: ("[{} > 0]", r"\left[{} > 0\right]"),
    Chance: ("P({} = {})", r"\mathbb{{P}}({} = {})"),
    Mean: ("E[{}; {} > 0]", r"\mathbb{{E}}\!\left[{};\ {} > 0\right]"),
}


def symbol_spelling(name: str) -> Spelling:
    """The spelling of a name in a formula, such as kappa_prime, z_1 or shrink."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name):
        return Spelling(name, rf"\text{{{latex_text(name)}}}")
    stem, _, index = name.removesuffix("_prime").partition("_")
    prime = "'" if name.endswith("_prime") else ""
    latex = rf"\{stem}" if stem in _LETTERS else stem if len(stem) == 1 else rf"\mathrm{{{stem}}}"
    text = _LETTERS.get(stem, stem) + prime.replace("'", "′") + (f"_{index}" if index else "")
    return Spelling(text, latex + prime + (f"_{{{index.replace('_', ',')}}}" if index else ""))


def quantity(part: str, method: str, label: str) -> Spelling:
    """The symbol for a learner's bias, variance or risk, such as R_joint."""
    letter = part[0].upper()
    return Spelling(f"{letter}_{label}", rf"{letter}_{{\mathrm{{{label}}}}}", f"the exact {part} of {method}")


def risk_spelling(name: str) -> Spelling:
    """The symbol for a name in a statement, such as grcl or joint.bias."""
    learner, _, part = name.partition(".")
    title = LEARNERS[learner].title
    return quantity(part or "risk", "joint learning" if learner == "joint" else title, title)


def _is_negated(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0] < 0)


def is_big(expression: Expr) -> bool:
    """Whether it is a big operator, a sum or a maximum, which extends over all that follows it."""
    return isinstance(expression, sympy.Sum | Over) or expression.func == Largest


class Notation:
    """Writes an expression as one line of text or LaTeX. `spellings` gives the symbols and their order."""

    def __init__(self, spellings: Mapping[Expr, Spelling], latex: bool) -> None:
        self.spellings, self.latex = spellings, latex
        self._written: dict[Expr, str] = {}
        self._places: dict[Expr, int] = {}

    def pick(self, text: str, latex: str) -> str:
        return latex if self.latex else text

    def sign(self, symbol: str) -> str:
        """A relation, or an operation on sets."""
        own = {"≲": r"\lesssim", "≳": r"\gtrsim", "≠": r"\neq"}
        return self.pick(symbol, own.get(symbol) or SPELLINGS.get(symbol, ("", symbol))[1])

    def bracketed(self, inside: str) -> str:
        tall = self.latex and re.search(r"\\(frac|sum|binom|max|left|begin)", inside)
        return rf"\left({inside}\right)" if tall else f"({inside})"

    def __call__(self, e: Expr) -> str:
        if e not in self._written:
            self._written[e] = self._write(e)
        return self._written[e]

    def _write(self, e: Expr) -> str:
        if e in self.spellings:
            return self.pick(*self.spellings[e][:2])
        if isinstance(e, Held):
            inside = e.args[0]
            return self._factor(inside, not (inside.is_Symbol or (inside.is_Integer and inside >= 0)))
        if e.is_Symbol:
            plain = re.fullmatch(r"[A-Za-z]+(_?[0-9]+|_[A-Za-z0-9]+)?", e.name)
            return self.pick(e.name, sympy.latex(e) if plain else rf"\text{{{latex_text(e.name)}}}")
        if e.is_Integer and e >= 0:
            return str(e)
        if e.is_Add:
            return " ".join(self.terms(e))
        if e.is_Mul or e.is_Rational or (e.is_Pow and e.exp.is_Rational and e.exp < 0):
            return self._product(e)
        if e.is_Pow or isinstance(e, sympy.exp):
            return self._power(*e.as_base_exp())
        if isinstance(e, sympy.Sum | Over):
            return self._big(e)
        if isinstance(e, sympy.Piecewise):
            # This is only measured, since a layout gives each case a row.
            return " ".join(self(value) for value, _ in e.args)
        if e.is_Relational:
            is_level = e.lhs.is_number or (e.lhs.is_Pow and e.lhs.exp == -1)
            e = e.reversed if not e.lhs.has(INDEX) and (is_level or e.rhs.has(INDEX)) else e
            return f"{self(e.lhs)} {self.sign(_RELATIONS[e.rel_op])} {self(e.rhs)}"
        if e.func == Largest and len(e.args) == 1:
            return self(e.args[0])
        if e.func in _FENCES:
            return self.pick(*_FENCES[e.func]).format(*map(self, e.args))
        if e.args:
            name = e.func.__name__.lower()
            inside = self.bracketed(", ".join(map(self, e.args)))
            return self.pick(_LETTERS.get(name, name), rf"\{name}") + inside
        constants = {sympy.pi: "π", sympy.E: "e", sympy.oo: "∞"}
        return self.pick(constants.get(e, str(e)), sympy.latex(e))

    def _place(self, e: Expr) -> int:
        """Its key for sorting: the latest place that any of its symbols has among the spellings."""
        if e not in self._places:
            own = list(self.spellings).index(e) if e in self.spellings else -1
            self._places[e] = max([own, *map(self._place, e.args)])
        return self._places[e]

    def terms(self, e: Expr) -> list[str]:
        """The terms of a sum, each but the first with its sign."""

        def key(term: Expr) -> Any:
            negative, tall = _is_negated(term), term.has(sympy.Sum, Over, Mean)
            count = (term.is_Symbol or term.is_Function) and term.is_integer and term != INDEX
            fraction = not term.has(INDEX) and any(
                f.is_Pow and f.exp.is_negative for f in sympy.Mul.make_args(term)
            )
            return negative, tall, not count, fraction, self._place(term), len(self(term)), self(term)

        first, *others = sorted(sympy.Add.make_args(e), key=key)
        minus = self.sign("−")
        return [
            self(first),
            *(
                f"{minus} {self._factor(-t, t.is_Mul and (-t).is_Add)}" if _is_negated(t) else f"+ {self(t)}"
                for t in others
            ),
        ]

    def coefficient(self, e: Expr) -> str:
        """`e` as it stands before a bracket."""
        return self._factor(e, e.is_Add or (not self.latex and "/" in self(e)) or e.has(sympy.Sum, Over))

    def _factor(self, e: Expr, bracket: bool) -> str:
        return self.bracketed(self(e)) if bracket and e not in self.spellings else self(e)

    def _product(self, e: Expr) -> str:
        """A product as one fraction, with its factors in the order of a paper and tall ones after it."""

        def name(factor: Expr) -> str:
            return self(factor.as_base_exp()[0]) if factor.is_Pow else self(factor)

        def key(factor: Expr) -> Any:
            weight = factor.is_Add and all(term.is_Indexed for term in factor.args)
            signal = factor.is_Pow and factor.base.is_Indexed and factor.base.base.name == "w"
            early = factor.func == sympy.binomial or weight
            late = is_big(factor), factor.has(INDEX), not early, signal, factor.has(Mean)
            grouped = factor.is_Add or (factor.is_Pow and factor.base.is_Add and not factor.has(INDEX))
            return late, not factor.is_number, grouped, self._place(factor), name(factor)

        coefficient, rest = e.as_coeff_Mul(rational=True)
        above, below = ([] if x == 1 else [sympy.Integer(x)] for x in (abs(coefficient.p), coefficient.q))
        for factor in sorted(sympy.Mul.make_args(rest), key=key) if rest != 1 else ():
            base, exponent = factor.as_base_exp()
            if _is_negated(exponent) and not exponent.has(INDEX):
                below.append(base if exponent == -1 else sympy.Pow(base, -exponent, evaluate=False))
            else:
                above.append(factor)
        minus = self.sign("−") if coefficient.p < 0 else ""
        if below and (choices := [f for f in above if f.func == sympy.binomial]):
            others = sympy.Mul(*(f for f in e.args if f not in choices))
            return self._joined(choices) + self.pick(" ", r"\,") + self._factor(others, coefficient < 0)
        if not below:
            return minus + self._joined(above)
        # Whatever is tall stands after the fraction.
        after = [f for f in above if f.has(sympy.Sum, Over, Mean, sympy.Piecewise)]
        if self.latex:
            after += [f for f in above if f not in after and r"\frac" in self(f)]
        top = self._joined([f for f in above if f not in after], self.latex)
        bottom = self._joined(below, self.latex)
        if self.latex:
            return minus + rf"\frac{{{top}}}{{{bottom}}}" + (r"\," + self._joined(after) if after else "")
        fraction = f"{top}/" + (f"({bottom})" if len(below) > 1 else bottom)
        return minus + (f"({fraction}) {self._joined(after)}" if after else fraction)

    def _joined(self, factors: list[Expr], bare: bool = False) -> str:
        if bare and len(factors) == 1:
            return self(factors[0])
        texts = [self._factor(f, f.is_Add or (is_big(f) and f is not factors[-1])) for f in factors]
        dot = self.pick(" · ", r" \cdot ")
        gaps = [dot if text[0].isdigit() else self.pick(" ", r"\,") for text in texts[1:]]
        return "".join(map("".join, zip(["", *gaps], texts, strict=False))) or "1"

    def _power(self, base: Expr, exponent: Expr) -> str:
        if exponent == sympy.S.Half:
            return self.pick("sqrt({})", r"\sqrt{{{}}}").format(self(base))
        below, above = self(base), self(exponent)
        simple = (
            base in self.spellings
            or (base.is_Atom and (base.is_Integer or not base.is_Number))
            or base.is_Function
        )
        if not simple or re.search(r"[\^*²']|^[−-]", below) or isinstance(base, sympy.exp):
            below = self.bracketed(below)
        if self.latex:
            return f"{below}^{{{above}}}"
        return below + ("²" if exponent == 2 else f"^{above}" if above.isalnum() else f"^({above})")

    def _big(self, e: Expr) -> str:
        if isinstance(e, Over):
            kind, term, where, _ = e.args
            below = "i" if where == sympy.true else self.membership(where)
            if term == 1 and where.is_Symbol and kind.name == "sum":
                return self.pick("|{}|", r"\lvert {} \rvert").format(self(where))
            sign = self.pick("∑", r"\sum") if kind.name == "sum" else self.pick("max", r"\max")
            heads = [f"{sign}_{{{below}}}" if self.latex or below != "i" else f"{sign}_i"]
        else:
            term, sign = e.function, self.pick("∑", r"\sum")
            heads = [f"{sign}_{{{self(j)}={self(a)}}}^{{{self(b)}}}" for j, a, b in reversed(e.limits)]
        return " ".join([*heads, self._factor(term, term.is_Add)])

    def word(self, text: str) -> str:
        return self.pick(text, rf"\text{{{text}}}")

    def membership(self, where: Expr) -> str:
        """A logical formula in sets and comparisons."""
        if where.is_Relational or (where.is_Atom and not where.is_Symbol):
            return self(where)
        parts = sorted(sympy.ordered(where.args), key=self._place) if where.func in _JOINS else [where]
        inside = sorted(self(part) for part in parts if part.is_Symbol)
        outside = sorted(self(p.args[0]) for p in parts if p.func == sympy.Not and p.args[0].is_Symbol)
        both = where.func != sympy.Or
        if len(inside) + len(outside) < len(parts) or (not both and outside):
            if len(parts) == 1:
                return self.membership(where.to_nnf(simplify=False))
            texts = [f"({self.membership(x)})" if x.func in _JOINS else self.membership(x) for x in parts]
            return self.word(" and " if both else " or ").join(texts)
        union = f" {self.sign('∪')} "
        if not inside:
            return f"i {self.sign('∉')} {union.join(outside)}"
        members = (f" {self.sign('∩')} " if both else union).join(inside)
        return f"i {self.sign('∈')} " + f" {self.sign('∖')} ".join([members, *outside])
