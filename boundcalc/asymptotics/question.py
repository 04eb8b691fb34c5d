"""What `rate` is asked: a quantity of a problem, and perhaps a claim such as Theta(log(n)/n)."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial, reduce
from operator import mul
from typing import Any, NamedTuple

from boundcalc.asymptotics.expansions import expand
from boundcalc.asymptotics.leading import Leading, exponential, leading
from boundcalc.asymptotics.orders import Underivable
from boundcalc.errors import InputError, blaming, quoted, suggestion
from boundcalc.problem.parsed import Given, Parsed, number
from boundcalc.problem.problem import Problem, parsed
from boundcalc.problem.specs import Family, Formula, Item, Items, RegSpec, Reverse
from boundcalc.problem.syntax import Expression, Node, names, parse, substitute
from boundcalc.results.methods import PARTS
from boundcalc.results.verdicts import ClaimVerdict
from boundcalc.theory.learners import LEARNERS

QUANTITIES = ("joint", "ocl", "grcl", "grcl/joint", "ocl/joint")

_TRENDS = {"Theta": {0}, "O": {-1, 0}, "Omega": {0, 1}, "o": {-1}, "omega": {1}}
"""The trends of quantity/expression under which each claim holds."""
_LETTERS = {"Θ": "Theta", "Ω": "Omega", "\N{OHM SIGN}": "Omega", "ω": "omega"}


class RateClaim(NamedTuple):
    relation: str
    expression: Expression

    def verdict(self, trend: int | None) -> ClaimVerdict:
        return "undecided" if trend is None else "holds" if trend in _TRENDS[self.relation] else "fails"

    def growth(self) -> Leading:
        with blaming("--expect"):
            try:
                return _growth(self.expression)
            except Underivable as reason:
                raise InputError(f"{reason}; write a product of powers of n and log(n)") from None


def _growth(expression: Expression) -> Leading:
    try:
        series = expand(expression)
    except Underivable:
        match expression:
            case Node("*", factors):
                return reduce(mul, map(_growth, factors))
            case Node("+", terms):
                return reduce(Leading.__add__, map(_growth, terms))
            case Node("inv", (divisor,)):
                return _growth(divisor) ** -1
            case Node("exp", (exponent,)):
                return _plain(exponential(expand(exponent)))
            case Node("^", (base, exponent)):
                return _plain(exponential(expand(exponent) * expand(base).log()))
        raise
    if series.sign <= 0:
        raise Underivable("the expression is not positive at large n")
    return leading(series)  # type: ignore[no-any-return]


def _plain(growth: Leading) -> Leading:
    if growth.faded:
        raise Underivable("the expression lies between the powers of n and those of log(n)")
    return growth


def read_claim(text: str) -> RateClaim:
    with blaming("--expect"):
        found = re.fullmatch(r"(\w+)\s*\((.*)\)", text.strip(), re.DOTALL) if isinstance(text, str) else None
        if found is None or (relation := _LETTERS.get(found[1], found[1])) not in _TRENDS:
            raise InputError(
                f"cannot read {quoted(str(text))}; write Theta(…), O(…), Omega(…), o(…) or omega(…) "
                "around an expression in n, as in Theta(log(n)/n)"
            )
        return RateClaim(relation, parse(found[2]))


@dataclass(frozen=True)
class Question:
    parsed: Parsed
    of: str
    part: str
    claim: RateClaim | None

    @property
    def methods(self) -> list[str]:
        """The numerator, and the denominator if there is one."""
        return self.of.split("/")

    @property
    def title(self) -> str:
        return "/".join(LEARNERS[method].title for method in self.methods) + f" {self.part}"

    def expressions(self) -> list[Expression]:
        """Those of the problem."""
        found: list[Expression] = []

        def note(expression: Expression) -> Expression:
            found.append(expression)
            return expression

        _mapped(self.parsed, note)
        return found

    def given(self, values: Mapping[str, Any]) -> "Question":
        """With numbers in place of symbols."""

        filled = partial(substitute, values=values)
        claim = self.claim and self.claim._replace(expression=filled(self.claim.expression))
        return replace(self, parsed=_mapped(self.parsed, filled), claim=claim)

    @property
    def symbols(self) -> list[str]:
        """The names that stand as exponents of i or n in the problem."""
        return sorted({name for e in self.expressions() for name, exponent in _uses(e) if exponent})


def _uses(expression: Expression, exponent: bool = False) -> Iterator[tuple[str, bool]]:
    """Each free name, and whether it is there in a rational exponent of something in i or n."""
    if isinstance(expression, str):
        yield from ((name, exponent) for name in names(expression) - {"i", "n"})
    elif isinstance(expression, Node):
        op, arguments = expression
        if op == "^":
            base, power = arguments
            yield from _uses(base)
            yield from _uses(power, bool(names(base) & {"i", "n"}) and not names(power) & {"i", "n"})
        else:
            for argument in arguments:
                yield from _uses(argument, exponent and op in ("+", "*", "neg", "inv"))


def _mapped(parsed: Parsed, change: Callable[[Expression], Expression]) -> Parsed:
    def changed(part: Any) -> Any:
        match part:
            case Given():
                return part._replace(value=changed(part.value))
            case Family("powerlaw" | "logpower"):
                # As a formula, so that its parameter is seen to be an exponent.
                formula = change(part.formula())
                return part if formula == part.formula() and not names(part.parameter) else Formula(formula)
            case Family():
                return replace(part, parameter=change(part.parameter))
            case Items():
                return Items(tuple(Item(change(item.value), changed(item.times)) for item in part.items))
            case Formula():
                return Formula(change(part.expression))
            case Reverse():
                return Reverse(changed(part.count))
            case RegSpec():
                return RegSpec(part.kind, changed(part.argument), changed(part.diagonal))
        return change(part) if isinstance(part, Fraction | str | Node) else part

    options = {name: changed(getattr(parsed, name)) for name in ("w", "n2", "sigma2", "d", "reg")}
    return replace(parsed, tasks=tuple(map(changed, parsed.tasks)), **options)


def read_question(
    problem: Problem, of: str = "grcl", part: str = "risk", expect: str | None = None
) -> Question:
    for option, given, known in (("--of", of, QUANTITIES), ("--part", part, PARTS)):
        if given not in known:
            raise InputError(f"{option}: unknown name {quoted(str(given))}; {suggestion(str(given), known)}")
    options = replace(parsed(problem), digits=None)
    if options.design != "onehot":
        raise InputError(
            "--design: rates are for the one-hot design; for the Gaussian one, use `sweep --over n=...`"
        )
    if options.w2 or options.noise2 or options.reg.value.kind == "best l2":
        raise InputError("--w2, --noise2 and --gamma best have no rate yet")
    if "grcl" not in of and options.reg.value.kind != "l2":
        options = replace(options, reg=options.reg._replace(value=RegSpec("none")))
    question = Question(options, of, part, None if expect is None else read_claim(expect))
    _check_symbols(question)
    return question


def _check_symbols(question: Question) -> None:
    symbols = question.symbols
    if len(symbols) > 1:
        raise InputError(f"a rate takes one symbol, not {' and '.join(symbols)}; give the others values")
    claimed = [question.claim.expression] if question.claim else []
    for expression in [*question.expressions(), *claimed]:
        for name, exponent in _uses(expression):
            if name in symbols and not exponent:
                raise InputError(
                    f"the symbol {name} may stand only in exponents of i and n, with + - * /; give it a value"
                )
    if question.claim:
        for name in names(question.claim.expression) - {"n", *symbols}:
            raise InputError(f"--expect: unknown name {quoted(name)}; write the claim in n")
        if not symbols:
            question.claim.growth()


def at_size(parsed: Parsed, n: int) -> Parsed:
    return replace(parsed, n=number("--n", n))
