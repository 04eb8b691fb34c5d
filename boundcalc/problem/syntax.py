"""The expression grammar. It builds a tree from a whitelist and never evaluates code."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from boundcalc import limits
from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.numerics.reals import Irrational

FUNCTIONS = {
    **dict.fromkeys(
        ("exp", "log", "ln", "log2", "log10", "sqrt", "abs", "floor", "ceil", "sin", "cos", "zeta"), 1
    ),
    **dict.fromkeys(("min", "max"), 2),
}
"""Name → number of arguments."""
CONSTANTS = ("pi", "e")


class Node(NamedTuple):
    """`op` is "+" or "*" (any number of arguments), "neg", "inv", "^", or a function other than ln.

    Statements have further operations; see `theory.statements.language`.
    """

    op: str
    args: tuple["Expression", ...]


Expression: TypeAlias = Fraction | Irrational | str | Node
"""A number, a name or an operation."""

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
NUMBER = rf"(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(rf"\s*({NUMBER}|[^\W\d]\w*|\*\*|\S)")
_HINTS = {"{": "use round brackets, as in n^(-1/3)", "%": "write a number: 0.1 for 10%, or 1.1 for 10% more"}
_BINDING = {"or": 1, "and": 2, "not": 3, "<": 4, "<=": 4, "=": 4, "+": 5, "neg": 5, "*": 6, "inv": 6, "^": 7}
_OPPOSITES = {"+": ("neg", " - "), "*": ("inv", "/")}
_SPELLINGS = str.maketrans({"−": "-", "·": "*"})


def parse(text: str) -> Expression:
    parser = Parser(text)
    expression = parser.sum()
    if parser.peek():
        raise parser.unexpected()
    return expression


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Node):
        for argument in expression.args:
            yield from walk(argument)


def names(expression: Expression) -> set[str]:
    """The names in an expression, other than pi and e."""
    return {part for part in walk(expression) if isinstance(part, str) and part not in CONSTANTS}


def substitute(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    """Put `values` in place of their names, and work nothing out."""
    if isinstance(expression, Node):
        return Node(expression.op, tuple(substitute(argument, values) for argument in expression.args))
    return values.get(expression, expression) if isinstance(expression, str) else expression


def _whole(number: int) -> str:
    """An integer as text, with an exponent for a long run of zeros. `str` refuses over 4300 digits."""
    digits = str(Decimal(number))
    zeros = len(digits) - len(digits.rstrip("0"))
    return f"{digits[:-zeros]}e{zeros}" if zeros > 15 else digits


def written(expression: Expression, needed: int = 0) -> str:
    """Text that is read back as the same value. `needed` is how tightly the surroundings bind."""
    if not isinstance(expression, Node):
        if not isinstance(expression, Fraction):
            return str(expression)
        text = "/".join(map(_whole, expression.as_integer_ratio())).removesuffix("/1")
        plain = expression >= 0 and expression.denominator == 1
        return text if plain or needed <= _BINDING["*"] else f"({text})"
    op, arguments = expression
    if op not in _BINDING:
        return f"{op}({', '.join(map(written, arguments))})"
    own = _BINDING[op]
    if op in ("neg", "inv", "not"):
        text = {"neg": "-", "inv": "1/", "not": "not "}[op] + written(arguments[0], own + 1)
    else:
        text, (opposite, sign) = written(arguments[0], own + 1), _OPPOSITES.get(op, ("", ""))
        for part in arguments[1:]:
            if isinstance(part, Node) and part.op == opposite:
                text += sign + written(part.args[0], own + 1)
            else:
                text += (op if op in "*^" else f" {op} ") + written(part, own + 1)
    return f"({text})" if own < needed else text


def split_list(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    items, depth, start = [], 0, 0
    for mark in re.finditer(r"[(),]", text):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if mark[0] == "," and depth == 0:
            items.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*items, text[start:].strip()]


class Parser:
    """Recursive descent, one method a rule: sum, product, signed (with powers) and atom."""

    def __init__(self, text: str) -> None:
        if len(text) > limits.EXPRESSION_LENGTH:
            raise InputError(
                f"the expression is longer than {limits.EXPRESSION_LENGTH} characters; use a file"
            )
        self.text = text
        self.tokens = ["^" if t == "**" else t for t in self.split(text.translate(_SPELLINGS))][::-1]
        """The tokens still to be read, with the next one last."""
        self.depth = 0
        self.bare_power: tuple[str, int] | None = None
        """The name and the whole exponent, if what was just read ends as n^-1 does."""

    def split(self, text: str) -> list[str]:
        return _TOKEN.findall(text)

    def at_factor(self) -> bool:
        """Whether a factor follows without a sign before it, as in 2n."""
        return self.peek() == "(" or self.peek()[:1].isalpha()

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def take(self, *options: str) -> str:
        return self.tokens.pop() if self.peek() in options else ""

    def problem(self, cause: str) -> InputError:
        return InputError(f"cannot read {quoted(self.text)}: {cause}")

    def unexpected(self) -> InputError:
        found = f"unexpected {quoted(self.peek())}" if self.tokens else "it ends too early"
        usual = "write numbers such as 0.1, 1/3, 1e6 or 2^10, joined by + - * / ^"
        return self.problem(f"{found}; {_HINTS.get(self.peek(), usual)}")

    def sum(self) -> Expression:
        terms = [self.product()]
        while sign := self.take("+", "-"):
            terms.append(self.product() if sign == "+" else Node("neg", (self.product(),)))
        return terms[0] if len(terms) == 1 else Node("+", tuple(terms))

    def product(self) -> Expression:
        factors, divided = [self.signed()], False
        bare_power = self.bare_power
        while (operator := self.take("*", "/")) or self.at_factor():
            if not operator and (divided or self.peek() in ("e", "E", "x")):
                raise self.problem(
                    f"write * before {quoted(self.peek())}, with brackets where they are needed"
                )
            divided, factor = operator == "/", self.signed()
            if divided and bare_power:
                self.refuse_lost_fraction(*bare_power, factor)
            bare_power = self.bare_power
            factors.append(Node("inv", (factor,)) if divided else factor)
        return factors[0] if len(factors) == 1 else Node("*", tuple(factors))

    def signed(self) -> Expression:
        """A sign, or an atom with any exponent. Both go on to the right, so -2^-n^2 is -(2^(-(n^2)))."""
        self.depth += 1
        if self.depth > limits.NESTING:
            raise self.problem(f"it is nested more than {limits.NESTING} deep; simplify it")
        if sign := self.take("+", "-"):
            result = self.signed() if sign == "+" else Node("neg", (self.signed(),))
        else:
            result, bare_power = self.atom(), None
            if self.take("^"):
                exponent = re.fullmatch(r"(-?) ?(\d{1,9}) /.*", " ".join(self.tokens[:-4:-1]))
                if exponent and isinstance(result, str) and result not in CONSTANTS:
                    bare_power = result, int(exponent[1] + exponent[2])
                result = Node("^", (result, self.exponent(result)))
            self.bare_power = bare_power
        self.depth -= 1
        return result

    def exponent(self, base: Expression) -> Expression:
        """What follows ^. A factor that may or may not belong to it, as in 2^-3i or i^2n, is refused.

        A plain power of a name may stand before a factor, as in `gamma^2 w^2` or n^2(1 - mu).
        """
        first = self.peek()
        exponent = self.signed()
        if first == "(" or not self.at_factor():
            return exponent
        factor = self.peek()
        touches = factor != "(" and re.search(rf"(\^|\*\*)\s*{re.escape(first + factor)}", self.text)
        if touches or first in ("+", "-") or not names(base):
            raise self.problem(
                f"it is ambiguous whether {quoted(factor)} is in the exponent; "
                "put the whole exponent in brackets, as in 2^(-3*i), or write * after it"
            )
        return exponent

    def refuse_lost_fraction(self, name: str, top: int, bottom: Expression) -> None:
        """Refuse a power such as n^-1/3: it would be n^-1 over 3, which is seldom what is meant."""
        if (
            isinstance(bottom, Fraction)
            and bottom > 1
            and top < bottom
            and (top / bottom).denominator == bottom
        ):
            power = f"{name}^({top}/{bottom})"
            raise self.problem(f"it is ambiguous; write {power} for the power, or ({name}^{top})/{bottom}")

    def atom(self) -> Expression:
        token = self.peek()
        if self.take("("):
            return self.closed(self.sum())
        if re.fullmatch(NUMBER, token):
            return self.number(self.tokens.pop())
        if not token.isidentifier():
            raise self.unexpected()
        self.tokens.pop()
        if token in FUNCTIONS:
            return self.call(token)
        if token.lower() in ("nan", "inf", "infinity"):
            raise self.problem(f"{token} is not a finite number; give one")
        if self.peek() == "(" and token not in ("i", "n"):
            raise self.problem(f"unknown function {quoted(token)}; {suggestion(token, FUNCTIONS)}")
        return token

    def closed(self, inside: Expression) -> Expression:
        if not self.take(")"):
            raise self.unexpected() if self.tokens else self.problem("a closing bracket is missing")
        return inside

    def call(self, name: str) -> Expression:
        if not self.take("("):
            raise self.problem(f"{name} needs brackets, as in {name}(n)")
        arguments = [self.sum()]
        while self.take(","):
            arguments.append(self.sum())
        if len(arguments) != FUNCTIONS[name]:
            raise self.problem(f"{name} takes {FUNCTIONS[name]} argument(s), not {len(arguments)}")
        return self.closed(Node("log" if name == "ln" else name, tuple(arguments)))

    def number(self, token: str) -> Fraction:
        if re.fullmatch(r"0[0-9]+", token):
            raise self.problem(
                "a comma separates entries; write thousands as 1_000 and decimals with a point"
            )
        if abs(int(token.lower().partition("e")[2] or 0)) > limits.MAGNITUDE:
            raise self.problem(f"exponents go up to ±{limits.MAGNITUDE}")
        return Fraction(token.replace("_", ""))
