"""A proved theorem as a page of LaTeX, set by the printer that `formula` uses.

The theorem's trees are turned into SymPy expressions only to be printed. Unlike in translation.py, nothing is
worked out: a risk stays a symbol, and no factor is cancelled, since x/x is 0 at x = 0 in a statement. The
page then says what was proved, and no more.
"""

import re
from collections.abc import Iterable
from fractions import Fraction

import sympy

from boundcalc.commands.formula.notation import Chance, Held, Mean, Over, risk_spelling, symbol_spelling
from boundcalc.commands.formula.page import Block, Equation, PageLayout, latex_display, latex_glossary
from boundcalc.commands.formula.theorem import Theorem, exactly
from boundcalc.commands.formula.workspace import INDEX, Expr, Spelling, Workspace
from boundcalc.io.output.latex import latex_math, latex_prose
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.tree import Expression, Node, written
from boundcalc.markup import marked
from boundcalc.statements.vocabulary import risk_names

_CONSTANTS = {
    "sigma2": (r"\sigma^2", ""),
    "n": ("n", ""),
    "d": ("d", "the dimension, which may be infinite ($i$ runs from 1 to $d$)"),
    "k": ("k", "the rank of $Σ$"),
    "alpha": (r"\alpha", "the exponent of task 1's power law"),
    "M": ("M", "the number of samples that replay stores of each earlier task, from 0 to $n$"),
    "cut": (r"\mu_{\mathrm{cut}}", "the least entry that the top $k$ keeps"),
}
"""The LaTeX of each name, and its meaning unless the theorem's setting gives that."""
_VECTORS = {"mu": r"\mu_i", "lambda": r"\lambda_i", "gamma": r"\gamma_i", "w": "w^*_i"}
_HEADS = {"J": "mu", "K": "lambda"}
_RELATIONS = {"<": sympy.Lt, "<=": sympy.Le, "=": sympy.Eq}
_CONNECTIVES = {"and": sympy.And, "or": sympy.Or, "not": sympy.Not}


def latex_theorem(theorem: Theorem) -> str:
    """The theorem's setting, hypotheses and bound, and then what its symbols stand for."""
    transcription = _Transcription(theorem)
    parts: list[Expr | str] = []
    for sign, constant, tree in theorem.chain():
        parts += [sign, transcription.value(constant) * transcription.value(tree)]
    conditions = [transcription.value(tree) for tree in theorem.assumptions]
    blocks = [Block("", [Equation(tuple(parts[1:]))])]  # the first member has no sign before it
    page = PageLayout(transcription.workspace, blocks, conditions, latex=True)
    displays = {title: latex_display(rows) for title, rows, _ in page.blocks}
    lines = [rf"\noindent\textbf{{Theorem}} ({latex_prose(theorem.name)}). {latex_prose(theorem.setting())}"]
    if conditions:
        lines += [theorem.supposition(), displays["provided that"]]
    lines += [theorem.consequence(), displays[""]]
    if "where" in displays:
        lines += ["where", displays["where"]]
    return "\n".join([r"\allowdisplaybreaks", *lines, latex_glossary(page)])


class _Transcription(Algebra):
    """Turns trees into SymPy expressions, and notes in `workspace` how their symbols are written."""

    def __init__(self, theorem: Theorem) -> None:
        self.theorem, self.lets = theorem, theorem.definitions()
        self.workspace = Workspace(self.lets.keys())
        self._sets: set[Expr] = set()
        self._depth = 0
        """How many sums enclose the tree at hand."""
        # The symbols have no signs that SymPy knows of, or it would settle conditions such as sigma2 > 0.
        self._known: dict[Expression, Expr] = {"i": INDEX, "pi": sympy.pi, "e": sympy.E}
        for name, (latex, meaning) in _CONSTANTS.items():
            self._known[name] = self.workspace.spelled(sympy.Dummy(name), name, latex, marked(meaning))
        for name, latex in _VECTORS.items():
            self._known[name] = self.workspace.spelled(sympy.IndexedBase(name)[INDEX], name, latex)
        if theorem.sigma == "l2":
            self._known["gamma"] = self.workspace.spelled(sympy.Dummy(), "gamma", r"\gamma")
        for name in self.lets:  # an abbreviation may take the place of a built-in name
            self._known.pop(name, None)

    def value(self, tree: Expression) -> Expr:
        return evaluate(tree, self, self._named)

    def _named(self, tree: Expression) -> Expr | None:
        if isinstance(tree, Node):
            if tree.op == "if":
                return self._defined("T", self._cases(tree))
            return self._sum(tree.args[0]) if tree.op == "sum" else None
        if tree not in self._known:
            self._known[tree] = self._number(tree) if isinstance(tree, Fraction) else self._name(str(tree))
        return self._known[tree]

    def _number(self, number: Fraction) -> Expr:
        """The number as a fraction, or as a decimal if that is shorter."""
        if len(exactly(number)) >= len(written(number)) and "e" not in written(number):
            return sympy.Rational(number)
        symbol, text = sympy.Dummy(), exactly(number)
        spelling = Spelling(text, latex_math(text).strip("$"))
        self.workspace.spellings = {symbol: spelling, **self.workspace.spellings}  # factors are in this order
        return symbol

    def _name(self, name: str) -> Expr:
        if name in self.lets:
            return self._defined(symbol_spelling(name), self._cases(self.lets[name]))
        if name in risk_names():
            return self.workspace.spelled(sympy.Dummy(), *risk_spelling(name))
        if name in _HEADS:
            return self._defined(symbol_spelling(name), self.value(_HEADS[name]) >= 1 / self.value("n"))
        if name == "kept":
            return self.value("gamma") > 0
        if name == "frozen":
            meaning = "the set of coordinates that projection freezes"
            self._sets.add(frozen := sympy.Dummy())
            return self.workspace.spelled(frozen, "F", r"\mathcal{F}", meaning)
        if not (numbered := re.fullmatch(r"(p|inv|unseen)(\d+)", name)):
            return self._defined(symbol_spelling(name), self._last_step(name))
        stem, task = numbered[1], int(numbered[2])
        if stem == "p":
            meaning = marked(f"the chance that a sample of task {task} shows coordinate $i$")
            return self.workspace.spelled(sympy.IndexedBase(name)[INDEX], name, f"p_{{{task},i}}", meaning)
        count = self._count(task)
        return Mean(1 / count, count) if stem == "inv" else Chance(count, 0)

    def _count(self, task: int) -> Expr:
        meaning = marked(f"the number of samples of task {task} that show coordinate $i$")
        return self.workspace.spelled(
            sympy.Function(f"N{task}")(INDEX), f"N{task}", f"N_{{{task},i}}", meaning
        )

    def _last_step(self, name: str) -> Expr:
        """`keep`, the share of the squared error that the last task leaves, or `fresh`, its variance per σ².

        With N samples of the coordinate and the penalty p = n(γ + ridge), they are P(N = 0) +
        E[p²/(N + p)²; N > 0] and E[N/(N + p)²; N > 0]. `Mean(f, N)` is E[f; N > 0].
        """
        ridge = self.theorem.ridge
        entry = "gamma" if ridge is None else Node("+", ("gamma", ridge))
        count, penalty = self._count(self.theorem.tasks), self.value(Node("*", ("n", entry)))
        keep = self.value(Node("q", ("lambda",))) + Mean(penalty**2 / (count + penalty) ** 2, count)
        return {"keep": keep, "fresh": Mean(count / (count + penalty) ** 2, count)}[name]

    def _defined(self, spelling: Spelling | str, body: Expr) -> Expr:
        """A symbol that is defined beneath the bound. With a letter for `spelling`, it gets a number."""
        varies, symbol = self._varies(body), sympy.Dummy()
        if body in self._sets or not isinstance(body, sympy.Expr):
            if not varies:  # a condition on constants alone is no set of coordinates
                return body
            self._sets.add(symbol)
        elif varies:
            symbol = sympy.Function(f"_{len(self.workspace.definitions)}")(INDEX)
            spelling = spelling if isinstance(spelling, str) else spelling.indexed()
        if isinstance(spelling, str):
            self.workspace.stems[symbol] = spelling
        else:
            self.workspace.spellings[symbol] = spelling
        self.workspace.definitions[symbol] = body
        return symbol

    def _varies(self, part: Expr) -> bool:
        """Whether it depends on the coordinate, outside its sums."""
        if part == INDEX or part in self._sets:
            return True
        return not isinstance(part, Over) and any(map(self._varies, part.args))

    def _branches(self, tree: Expression) -> list[tuple[Expression, Expr]]:
        """The values of a chain of `if`s, each with its condition. The first that holds counts."""
        if isinstance(tree, Node) and tree.op == "if":
            return [(tree.args[1], self.value(tree.args[0])), *self._branches(tree.args[2])]
        return [(tree, sympy.true)]

    def _cases(self, tree: Expression) -> Expr:
        return sympy.Piecewise(*((self.value(part), where) for part, where in self._branches(tree)))

    def _sum(self, term: Expression) -> Expr:
        """A sum over the coordinates. One of `if`s becomes a sum over each set."""
        self._depth += 1
        total, rest = sympy.S.Zero, sympy.true
        for part, where in self._branches(term):
            if part != 0:
                total += Over(sympy.Symbol("sum"), self.value(part), rest & where, INDEX)
            rest &= ~where
        self._depth -= 1
        return self._defined("S", total) if self._depth else total

    # The operations, none of which works anything out.

    sqrt, exp = staticmethod(sympy.sqrt), staticmethod(sympy.exp)

    def add(self, *terms: Expr) -> Expr:
        return sympy.Add(*terms)

    def multiply(self, *factors: Expr) -> Expr:
        """The product, in which a factor below the line does not cancel the same one above it."""
        powers = [part.as_base_exp() for factor in factors for part in sympy.Mul.make_args(factor)]
        above = {base for base, exponent in powers if not exponent.could_extract_minus_sign()}
        kept = []
        for base, exponent in powers:
            cancels = base in above and exponent.could_extract_minus_sign() and not base.is_number
            kept.append((Held(base) if cancels else base) ** exponent)
        return sympy.Mul(*kept)

    def power(self, base: Expr, exponent: Expr) -> Expr:
        """base^exponent. A power of a number is not worked out, as it may be huge or have no value."""
        is_reciprocal = exponent == -1 and base != 0
        has_number = base.as_coeff_Mul()[0] != 1 or base == 1
        return (Held(base) if has_number and not is_reciprocal else base) ** exponent

    def q(self, chance: Expr) -> Expr:
        """(1 − chance)ⁿ, the chance that none of n samples shows the coordinate."""
        return self.power(1 - chance, self.value("n"))

    def abs(self, x: Expr) -> Expr:
        return sympy.Abs(x, evaluate=False)

    def function(self, name: str, *values: Expr) -> Expr:
        return sympy.Function(name)(*values)

    def compare(self, relation: str, left: Expr, right: Expr) -> Expr:
        if left.is_Rational and right.is_Rational:
            # SymPy fails on cases whose condition compares two numbers, so one of them becomes a symbol.
            left = self.workspace.spelled(sympy.Dummy(), str(left), sympy.latex(left))
        return _RELATIONS[relation](left, right, evaluate=False)

    def connect(self, connective: str, conditions: Iterable[Expr]) -> Expr:
        return _CONNECTIVES[connective](*conditions)
