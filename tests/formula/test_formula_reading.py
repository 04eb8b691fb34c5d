"""What is printed is the expression: the text is read back by a parser that shares nothing with it."""

import re

import mpmath
import pytest
import sympy

from boundcalc import Problem, formula, risk

TOKEN = re.compile(r"\s*(∑_|\d+|[^\W\d²][^\W²]*|\S)")
FUNCTIONS = {
    "C": mpmath.binomial,
    "ζ": mpmath.zeta,
    "max": max,
    "min": min,
    "floor": mpmath.floor,
    "ceil": mpmath.ceil,
    "sqrt": mpmath.sqrt,
    "log": mpmath.log,
}
RELATIONS = {"≥": "__ge__", "≤": "__le__", ">": "__gt__", "<": "__lt__"}


class Reader:
    """Turns one line into a function of the names' values. Juxtaposition and / bind from the left."""

    def __init__(self, text, definitions):
        self.tokens, self.definitions = TOKEN.findall(text)[::-1], definitions

    def take(self, *options):
        return self.tokens.pop() if self.tokens and self.tokens[-1] in options else None

    def sum(self):
        terms = [(-1 if self.take("−") else 1, self.product())]
        while sign := self.take("+", "−"):
            terms.append((1 if sign == "+" else -1, self.product()))
        return lambda v: sum(sign * term(v) for sign, term in terms)

    def product(self):
        factors = [(1, self.power())]
        while self.tokens and self.tokens[-1] not in ("+", "−", ")", "]", "}", ",", "and", "or", *RELATIONS):
            assert factors[-1][0] == 1, "a/b c can be read in two ways"
            self.take("·")
            factors.append((-1 if self.take("/") else 1, self.power()))
        return lambda v: mpmath.fprod(factor(v) ** sign for sign, factor in factors)

    def power(self):
        base = self.atom()
        exponent = (lambda v: 2) if self.take("²") else self.atom() if self.take("^") else (lambda v: 1)
        return lambda v: base(v) ** exponent(v)

    def atom(self):
        token = self.tokens.pop()
        if token in "([{":
            inside = self.sum()
            assert self.take(")", "]", "}")
            return inside
        if token == "∑_":
            _, index, _ = (self.tokens.pop() for _ in range(3))
            low, _, _, high, term = self.sum(), self.take("}"), self.take("^"), self.atom(), self.product()
            return lambda v: sum(
                term({**v, index: mpmath.mpf(j)}) for j in range(int(low(v)), int(high(v)) + 1)
            )
        if token in FUNCTIONS and self.take("("):
            arguments = [self.sum()]
            while self.take(","):
                arguments.append(self.sum())
            assert self.take(")")
            return lambda v: FUNCTIONS[token](*(argument(v) for argument in arguments))
        if token in self.definitions:
            return lambda v: evaluate(token, self.definitions, v)
        return lambda v: mpmath.mpf(token) if token.isdigit() else v[token]

    def condition(self, v):
        left, relation, right = self.sum(), self.tokens.pop(), self.sum()
        holds = getattr(mpmath.mpf(left(v)), RELATIONS[relation])(right(v))
        joint = self.take("and", "or")
        return holds if not joint else {"and": all, "or": any}[joint]([holds, self.condition(v)])


def evaluate(name, definitions, values):
    lines = definitions[name]
    for line in lines if lines[-1].endswith("otherwise") else [" ".join(lines)]:
        text, _, condition = line.removesuffix("otherwise").partition("   if ")
        if not condition or Reader(condition, definitions).condition(values):
            reader = Reader(text, definitions)
            value = reader.sum()
            assert not reader.tokens, line
            return value(values)
    raise AssertionError(f"no case of {name} holds")


def definitions_in(text):
    """By name; a statement that is printed and then corrected keeps its corrected form."""
    found = {}
    for line in re.sub(r"(_\d+)\([a-z, ]+\)", r"\1", text.partition("provided that")[0]).splitlines():
        if start := re.match(r"  (\S+) +[=≍≲] (.*)", line):
            lines = found[start[1]] = [start[2]]
        elif line.startswith("   "):
            lines.append(line)
    return found


VALUES = {"p": "3/10", "q": "9/20", "g": "1/7", "s": "2/3", "n": "6", "k": "2", "m": "5", "a": "3/2"}
PROBLEMS = [
    {"spectrum": "p,1-p", "gamma": "g", "sigma2": "s", "n": "n"},
    {"spectrum": "p,q,1/2", "k": 1, "n": 3, "w": "1,-g,2"},
    {"spectrum": "powerlaw:a", "spectrum2": "reverse:4", "d": 7, "n": "n", "k": "k", "sigma2": "s+g"},
    {"spectrum": "geometric:p", "spectrum2": "uniform:m", "d": 6, "n": "n", "w": "exp(-i)"},
    {"spectrum": "1/n x k, 1-k/n", "spectrum2": "1", "n": "n", "gamma": "n^(-1/2)"},
]
IDS = ("exact", "theorem2", "joint", "corollary3", "corollary6")


@pytest.mark.parametrize(
    ("id", "options"),
    [
        pytest.param(IDS[(place + step) % 5], x, marks=[pytest.mark.slow] * (place > 1))
        for place, x in enumerate(PROBLEMS)
        for step in (0, 1)
    ],
)
def test_the_printed_text_has_the_value_of_the_expression(id, options):
    result = formula(id, Problem(**options))
    definitions = definitions_in(result.render(width=10_000))
    used = {symbol.name for symbol in result.expressions["risk"].free_symbols}
    values = formula(id, Problem(**options), at={name: VALUES[name] for name in used}).values
    point = {name: mpmath.mpf(sympy.Rational(text).evalf(20)) for name, text in VALUES.items()}
    point |= {"π": mpmath.pi, "e": mpmath.e}
    parts = {name[0].upper(): value for name, value in values.items()}
    shown = [name for name in definitions if re.fullmatch(r"[BVR]_[A-Za-z]+", name)]
    assert shown
    for name in shown:
        assert evaluate(name, definitions, point) == pytest.approx(parts[name[0]], rel=1e-10)


def test_a_sum_before_a_broken_bracket_keeps_its_own_brackets():
    problem = Problem("powerlaw", "reverse:3", d=8, n="n", k="k", w="1")
    text = formula("corollary8", problem).render(width=10_000)
    definitions = definitions_in(text.replace("R_GRCL", "R_printed", 1))
    expected = risk(problem.replace(n=9, k=2)).corollaries["corollary8"].bound
    point = {"n": mpmath.mpf(9), "k": mpmath.mpf(2)}
    assert evaluate("R_printed", definitions, point) == pytest.approx(expected, rel=1e-10)
