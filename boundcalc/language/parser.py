"""The grammar of options and of statements. It builds a tree from a whitelist and never evaluates code.

    disjunction = conjunction {"or" conjunction}
    conjunction = negation {"and" negation}
    negation    = {"not"} comparison
    comparison  = sum {("<" | "<=" | "=" | "!=" | ">=" | ">") sum}
    sum         = product {("+" | "-") product}
    product     = signed {["*" | "/"] signed}
    signed      = ("+" | "-") signed | atom ["^" signed]
    atom        = number | name | function "(" inner {"," inner} ")" | "(" inner ")"

An *option* is a value such as 1/n or 2^10. A *statement* is a bound such as grcl <~ joint + sum(mu/n). In a
statement `inner` is a disjunction. An option has no conditions, so there it is a sum.

A product may be written without a sign, as on paper. Text that could then be read in two ways, such as 1/2n,
2^-3i or n^-1/3, is refused, with advice on where to put brackets.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from boundcalc import limits
from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.language.functions import FUNCTIONS, STATEMENT_FUNCTIONS
from boundcalc.language.tree import COMPARISONS, CONNECTIVES, CONSTANTS, Expression, Node, depth, names

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(rf"(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_LOWERED = str.maketrans(_RAISED, "0123456789", "⁻")
NAME = rf"[^\W\d{_RAISED}][^\W{_RAISED}]*"
_LATEX = r"\\sigma\^(?:2(?![\d.])|\{2\})|\\[A-Za-z]+|\\[{},;!]"
_TOKEN = re.compile(
    rf"{_NUMBER.pattern}|{_LATEX}|σ²|(?P<power>⁻?[{_RAISED}]+)|{NAME}(?:\.[A-Za-z]\w*)?|\*\*|[<>]~|[<>=!]=|\S"
)
_SPELLINGS = {
    **{"**": "^", "−": "-", "·": "*", r"\cdot": "*", r"\times": "*"},
    **{"{": "(", "}": ")", r"\{": "(", r"\}": ")"},
    **{"==": "=", "≠": "!=", r"\ne": "!=", r"\neq": "!="},
    **{"≤": "<=", r"\le": "<=", r"\leq": "<=", "≥": ">=", r"\ge": ">=", r"\geq": ">="},
    **{"≲": "<~", r"\lesssim": "<~", "≳": ">~", r"\gtrsim": ">~", "≍": "~", r"\asymp": "~", r"\sim": "~"},
    **{f"\\{name}": name for name in (*FUNCTIONS, "ln", "pi")},
    **dict.fromkeys((r"\left", r"\right", r"\,", r"\;", r"\!", r"\text", r"\mathrm"), ""),
}
"""The plain token, if any, that a sign or a LaTeX command stands for."""
_UP_TO_A_CONSTANT = ("~", "<~", ">~")
_HINTS = {"%": "write a number: 0.1 for 10%, or 1.1 for 10% more", "×": "write * for a product"}
_QUOTED_LENGTH = 16  # characters from the place of an error, enough to find it


class Scope(NamedTuple):
    """The names that a statement may use. An option has no scope: any name is read, and judged later."""

    names: Collection[str]
    suggested: Collection[str]
    """Those that an error offers."""
    spellings: Mapping[str, str]
    """Further tokens, such as μ, and the plain ones that they stand for."""


def parse(text: str) -> Expression:
    """The value of an option, or an entry of a list."""
    parser = Parser(text)
    return parser.whole(parser.sum)


def definition_of(name: str) -> Expression:
    """A function that has a definition, as a tree in x."""
    return parse(str(FUNCTIONS[name].definition))


def split_list(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    items, unclosed, start = [], 0, 0
    for mark in re.finditer(r"[(){},]", text):
        if mark[0] != ",":
            unclosed += 1 if mark[0] in "({" else -1
        elif unclosed == 0:
            items.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*items, text[start:].strip()]


def _tokens(text: str, spellings: Mapping[str, str]) -> Iterator[tuple[str, int]]:
    """The plain tokens, each with the place where it begins in the text."""
    for match in _TOKEN.finditer(text):
        given, place = match[0], match.start()
        if match["power"]:
            sign = "-" if given.startswith("⁻") else "+"
            yield from ((token, place) for token in ("^", "(", sign, given.translate(_LOWERED), ")"))
        elif plain := spellings.get(given) or _SPELLINGS.get(given, given):
            yield plain, place


class Parser:
    """Recursive descent, with methods that are named for the rules of the grammar."""

    def __init__(self, text: str, scope: Scope | None = None) -> None:
        if len(text) > limits.EXPRESSION_LENGTH:
            raise InputError(
                f"the expression is longer than {limits.EXPRESSION_LENGTH} characters; use a file"
            )
        self.text, self.scope = text, scope
        found = list(_tokens(text, scope.spellings if scope else {}))
        self.tokens = [token for token, _ in reversed(found)]
        """The tokens still to be read, with the next one last."""
        self.places = [place for _, place in found]
        self.depth = 0
        self.bare_power: tuple[str, int] | None = None
        """The name and the whole exponent, if what was just read ends as n^-1 does."""

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def take(self, *options: str) -> str:
        return self.tokens.pop() if self.peek() in options else ""

    def at_factor(self) -> bool:
        """Whether a factor follows without a sign before it, as in 2n."""
        token = self.peek()
        return token in ("(", r"\frac") or (token[:1].isalpha() and token not in CONNECTIVES)

    def problem(self, cause: str) -> InputError:
        """An error. A statement is long, so there it says how far the reading got."""
        where = ""
        if self.scope and self.tokens:
            place = self.places[-len(self.tokens)]
            where = f" at character {place + 1}, {quoted(self.text[place : place + _QUOTED_LENGTH])}"
        elif self.scope:
            where = " at its end"
        return InputError(f"cannot read {quoted(self.text)}{where}: {cause}")

    def unexpected(self) -> InputError:
        token = self.peek()
        if self.scope and token in (*COMPARISONS, ">", ">=", *_UP_TO_A_CONSTANT):
            return self.problem(f"unexpected {token}; a statement has one relation, between two sides")
        if self.scope and token == r"\sum":  # LaTeX does not say where the term of a sum ends
            return self.problem(
                "write sum(TERM), with the whole term in the brackets and no index, as in sum(mu*w^2); "
                "a sum over K is sum(if(K, TERM, 0))"
            )
        if self.scope and token.startswith(("\\", "_", "$")):
            return self.problem("write plain names with no index, as in joint.bias, mu, w or sigma2")
        found = f"unexpected {quoted(token)}" if token else "it ends too early"
        usual = "write numbers such as 0.1, 1/3, 1e6 or 2^10, joined by + - * / ^"
        return self.problem(f"{found}; {_HINTS.get(token, usual)}")

    def too_deep(self) -> InputError:
        return self.problem(f"it is nested more than {limits.NESTING} deep; simplify it")

    def whole(self, rule: Callable[[], Expression]) -> Expression:
        """What `rule` reads, which must be all that is left."""
        tree = rule()
        if self.tokens:
            raise self.unexpected()
        return tree

    def inner(self) -> Expression:
        return self.disjunction() if self.scope else self.sum()

    def joined(self, connective: str, rule: Callable[[], Expression]) -> Expression:
        parts = [rule()]
        while self.take(connective):
            parts.append(rule())
        return parts[0] if len(parts) == 1 else Node(connective, tuple(parts))

    def disjunction(self) -> Expression:
        return self.joined("or", lambda: self.joined("and", self.negation))

    def negation(self) -> Expression:
        negated = False
        while self.take("not"):
            negated = not negated
        return Node("not", (self.comparison(),)) if negated else self.comparison()

    def comparison(self) -> Expression:
        """a > b becomes b < a, a != b becomes not a = b, and a < b < c becomes a < b and b < c."""
        left, links = self.sum(), []
        while sign := self.take(*COMPARISONS, ">", ">=", "!="):
            right = self.sum()
            link = Node(sign.replace(">", "<").lstrip("!"), (right, left) if ">" in sign else (left, right))
            links.append(Node("not", (link,)) if sign == "!=" else link)
            left = right
        if self.peek() in _UP_TO_A_CONSTANT:
            raise self.problem("a condition compares with <, <=, =, >= or >; write its constant out")
        if not links:
            return left
        return links[0] if len(links) == 1 else Node("and", tuple(links))

    def sum(self) -> Expression:
        terms = [self.product()]
        while sign := self.take("+", "-"):
            terms.append(self.product() if sign == "+" else Node("neg", (self.product(),)))
        return terms[0] if len(terms) == 1 else Node("+", tuple(terms))

    def product(self) -> Expression:
        factors, divided = [self.signed()], False
        bare_power = self.bare_power
        while (operator := self.take("*", "/")) or self.at_factor():
            # 1/2n has two readings, 2e may be a broken 2e3, and x may be meant as a times sign.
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
            raise self.too_deep()
        if sign := self.take("+", "-"):
            result = self.signed() if sign == "+" else Node("neg", (self.signed(),))
        else:
            result, bare_power = self.atom(), None
            if self.take("^"):
                # The next three tokens show whether a whole exponent is followed by /, as in n^-1/3.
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
        """Refuse a power such as n^-1/3: it would be n^-1 over 3, which is seldom what is meant.

        Only a fraction below 1 and in lowest terms is taken for an exponent, so n^3/2 and n^2/4 are read.
        """
        if isinstance(bottom, Fraction) and bottom > max(top, 1) and (top / bottom).denominator == bottom:
            power = f"{name}^({top}/{bottom})"
            raise self.problem(f"it is ambiguous; write {power} for the power, or ({name}^{top})/{bottom}")

    def atom(self) -> Expression:
        token = self.peek()
        if self.take("("):
            return self.closed(self.inner())
        if self.take(r"\frac"):
            return Node("*", (self.braced(), Node("inv", (self.braced(),))))
        if _NUMBER.fullmatch(token):
            return self.number(self.tokens.pop())
        # Only a statement has names with a dot, such as joint.bias.
        if not (token.replace(".", "a") if self.scope else token).isidentifier() or token.startswith("."):
            raise self.unexpected()
        is_function = token in FUNCTIONS or token == "ln"
        if self.scope:  # an abbreviation hides a function of its name
            is_function = (is_function or token in STATEMENT_FUNCTIONS) and token not in self.scope.names
        return self.call(self.tokens.pop()) if is_function else self.name()

    def name(self) -> str:
        token, scope = self.peek(), self.scope
        is_known = scope is not None and token in scope.names
        if not scope and token.lower() in ("nan", "inf", "infinity"):
            raise self.problem(f"{token} is not a finite number; give one")
        if self.tokens[-2:-1] == ["("] and token not in ("i", "n"):  # n(1 − μ) is a product
            if is_known:
                raise self.problem(f"{token} is not a function; write * after it")
            if token in STATEMENT_FUNCTIONS:
                raise self.problem(
                    f"{token}(...) is about the coordinates of a problem, so only a statement has it"
                )
            functions = [*STATEMENT_FUNCTIONS, *FUNCTIONS] if scope else FUNCTIONS
            raise self.problem(f"unknown function {quoted(token)}; {suggestion(token, functions)}")
        if scope and not is_known and token in ("sigma", "σ"):  # "sigma2" in its place would be squared again
            raise self.problem("write sigma2 for σ², and sqrt(sigma2) for σ")
        if scope and not is_known:
            raise self.problem(f"unknown name {quoted(token)}; {suggestion(token, scope.suggested)}")
        return self.tokens.pop()

    def closed(self, inside: Expression) -> Expression:
        if not self.take(")"):
            raise self.unexpected() if self.tokens else self.problem("a closing bracket is missing")
        return inside

    def braced(self) -> Expression:
        if not self.take("("):
            raise self.problem(r"write \frac{A}{B}, or (A)/(B)")
        return self.closed(self.sum())

    def call(self, name: str) -> Expression:
        """A function's arguments. ln becomes log, and min(a, b, c) becomes min(a, min(b, c))."""
        if not self.take("("):
            raise self.problem(f"{name} needs brackets, as in {name}({'mu' if self.scope else 'n'})")
        op = "log" if name == "ln" else name
        wanted = STATEMENT_FUNCTIONS.get(op) or FUNCTIONS[op].arguments
        arguments = [self.inner()]
        while self.take(","):
            arguments.append(self.inner())
        while wanted == 2 and wanted < len(arguments) <= limits.NESTING:
            arguments[-2:] = [Node(op, tuple(arguments[-2:]))]
            if depth(arguments[-1]) > limits.NESTING:
                raise self.too_deep()
        if len(arguments) != wanted and self.peek() == ")":
            raise self.problem(f"{name} takes {wanted} argument(s), not {len(arguments)}")
        return self.closed(Node(op, tuple(arguments)))

    def number(self, token: str) -> Fraction:
        if re.fullmatch(r"0[0-9]+", token):
            raise self.problem(
                "a comma separates entries; write thousands as 1_000 and decimals with a point"
            )
        if abs(int(token.lower().partition("e")[2] or 0)) > limits.MAGNITUDE:
            raise self.problem(f"exponents go up to ±{limits.MAGNITUDE}")
        return Fraction(token.replace("_", ""))
