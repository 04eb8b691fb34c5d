"""What `rate` is asked: a quantity of a problem, and perhaps a claim such as Theta(log(n)/n).

`read_question` parses the options and checks that they fit together. A symbol is a free name in an exponent
of i or n, such as the a of powerlaw:a, and an assumption is a comparison that restricts the symbols. A claim
is judged by the *trend* of the quantity over the claimed expression, which is 1, 0 or −1 as that ratio tends
to ∞, is of order 1, or tends to 0. A `Leading` is a leading term as n → ∞, and `Parsed` holds a problem's
options, read but not yet worked out at any n.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import eq, ge, gt, le, lt, mul, ne
from typing import Any, NamedTuple, TypeAlias

from boundcalc import limits
from boundcalc.commands.rate.derivation import ABOUT_SIGMA
from boundcalc.commands.rate.leading_terms import Leading, leading, leading_exp
from boundcalc.commands.rate.series import RATIONAL, Underivable, expand, is_rational
from boundcalc.errors import InputError, blaming, mention, quoted, suggestion
from boundcalc.language.parser import parse
from boundcalc.language.tree import Expression, Node, names, substitute, written
from boundcalc.language.values import value
from boundcalc.model.learners import GRCL, LEARNERS
from boundcalc.model.parsed import MEMORY_OPTIONS, Parsed, expressions, number, rewritten, with_specs
from boundcalc.model.problem import Problem, parsed
from boundcalc.model.resolution import rounds_of
from boundcalc.model.sigma import NoSigma, Ranked, ScalarSigma
from boundcalc.model.specs import Family, Formula, Spec
from boundcalc.results.methods import PARTS
from boundcalc.results.verdicts import ClaimVerdict
from boundcalc.statements.reader import Lets, read_side
from boundcalc.statements.vocabulary import outside_sums, require_gamma

Assumptions: TypeAlias = str | Sequence[str] | None

_TRENDS = {"Theta": {0}, "O": {-1, 0}, "Omega": {0, 1}, "o": {-1}, "omega": {1}}
"""The trends of quantity/expression under which each claim holds."""
_SYMBOL = "symbol "
"""This goes before a symbol that `alpha` brings into the quantity, where k or w has a meaning already."""
_LETTERS = {"Θ": "Theta", "Ω": "Omega", "\N{OHM SIGN}": "Omega", "ω": "omega"}
_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": le, ">=": ge, "!=": ne, "==": eq, "≤": le, "≥": ge, "≠": ne, "<": lt, ">": gt, "=": eq,
}  # fmt: skip


class RateClaim(NamedTuple):
    relation: str
    expression: Expression

    def verdict(self, trend: int | None) -> ClaimVerdict:
        if trend is None:
            return "undecided"
        return "holds" if trend in _TRENDS[self.relation] else "fails"

    def growth(self) -> Any:
        with blaming("--expect"):
            try:
                return _growth(self.expression)
            except Underivable as reason:
                raise InputError(f"{reason}; write a product of powers of n and log(n)") from None


def _growth(expression: Expression) -> Any:
    """The leading term of a claim's expression. An exponential has no series, and so is taken apart."""
    try:
        series = expand(expression)
        positive = series.sign > 0
    except Underivable:
        match expression:
            case Node("*", factors):
                return reduce(mul, map(_growth, factors))
            case Node("+", terms):
                return reduce(Leading.__add__, map(_growth, terms))
            case Node("inv", (divisor,)):
                return _growth(divisor) ** -1
            case Node("exp", (exponent,)):
                return _of_known_order(leading_exp(expand(exponent)))
            case Node("^", (base, exponent)):
                return _of_known_order(leading_exp(expand(exponent) * expand(base).log()))
        raise
    if not positive:
        raise Underivable("the expression is not positive at large n")
    return leading(series)


def _of_known_order(growth: Leading) -> Leading:
    """Refuse a term of which only an upper bound is known."""
    if growth.little_o:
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


class Assumption(NamedTuple):
    """A comparison of two rational functions of the symbols, such as b > a."""

    left: Expression
    relation: str
    right: Expression

    def __str__(self) -> str:
        return f"{written(self.left)} {self.relation} {written(self.right)}"

    def holds(self, values: Mapping[str, Any]) -> bool:
        return bool(_RELATIONS[self.relation](value(self.left, values), value(self.right, values)))


def read_assumptions(texts: Assumptions) -> Iterator[Assumption]:
    """The comparisons in texts such as "1 < a <= b and c < 1"."""
    if texts is None:
        return
    for text in texts if isinstance(texts, list | tuple) else [texts]:
        for chain in re.split(r",|&|\band\b", str(text)):
            parts = re.split(f"({'|'.join(_RELATIONS)})", chain)
            if len(parts) == 1:
                raise InputError(f"{quoted(chain.strip())} is no comparison; write one such as 'b > a'")
            sides = [parse(side) for side in parts[::2]]
            for side in sides:
                if not is_rational(side):
                    raise InputError(f"{quoted(written(side))} has more than symbols, numbers and + - * /")
            yield from map(Assumption, sides, parts[1::2], sides[1:])


@dataclass(frozen=True)
class Question:
    parsed: Parsed
    quantity: Expression
    """In the language of statements, without abbreviations."""
    title: str
    claim: RateClaim | None
    lets: Mapping[str, Expression]
    """The abbreviations that the title may use."""
    assumptions: tuple[Assumption, ...] = ()

    def given(self, values: Mapping[str, Any]) -> "Question":
        """With numbers in place of symbols."""
        filled = partial(substitute, values=values)
        claim = self.claim and self.claim._replace(expression=filled(self.claim.expression))
        quantity = substitute(self.quantity, {f"{_SYMBOL}{name}": x for name, x in values.items()})
        return replace(self, parsed=rewritten(self.parsed, filled), quantity=quantity, claim=claim)

    @property
    def symbols(self) -> list[str]:
        """The names that stand as exponents of i or n in the problem."""
        return sorted({name for e in expressions(self.parsed) for name, exponent in _uses(e) if exponent})


def learners_in(quantity: Expression) -> set[str]:
    """The names of the learners whose options bear on the quantity. Those of GRCL are the Σ."""
    used = {name.partition(".")[0] for name in names(quantity)}
    if used & {"k", *ABOUT_SIGMA}:
        used.add(GRCL.name)
    return used & LEARNERS.keys()


class NoRateError(InputError):
    """The quantity is negative or infinite, or is a ratio to 0."""


def _uses(
    expression: Expression, variables: Set[str] = frozenset({"i", "n"}), in_exponent: bool = False
) -> Iterator[tuple[str, bool]]:
    """Each name but the `variables`, and whether it stands in a rational exponent of something in those."""
    if isinstance(expression, str):
        yield from ((name, in_exponent) for name in names(expression) - variables)
    elif isinstance(expression, Node):
        op, arguments = expression
        if op == "^":
            base, power = arguments
            yield from _uses(base, variables)
            yield from _uses(power, variables, bool(names(base) & variables) and not names(power) & variables)
        else:
            for argument in arguments:
                yield from _uses(argument, variables, in_exponent and op in RATIONAL)


def read_question(
    problem: Problem,
    of: str = "grcl",
    part: str = "risk",
    expect: str | None = None,
    let: Lets = None,
    assume: Assumptions = None,
    most_symbols: int = limits.RATE_SYMBOLS,
) -> Question:
    """The question that the options ask. The first task's own n is dropped, since n is the variable."""
    if part not in PARTS:
        raise InputError(f"unknown name {quoted(str(part))}; {suggestion(str(part), PARTS)}", option="--part")
    options = replace(parsed(problem), digits=None).with_first_task(n=number("--n", None))
    if options.design != "onehot":
        raise InputError(
            "rates are for the one-hot design; for the Gaussian one, use `sweep --over n=...`",
            option="--design",
        )
    tasks, equal_sizes = len(options.tasks) * rounds_of(options), not any(x.n for x in options.tasks[1:])
    with blaming("--of"):
        side = read_side(str(of), let, tasks, equal_sizes)
    parts = {} if part == "risk" else {name: f"{name}.{part}" for name in LEARNERS}
    if parts and not names(side.expanded) & parts.keys():
        raise InputError(
            f"it applies to a learner's bare name, and {mention('--of')} has none; drop it", option="--part"
        )
    with blaming("--of"):
        quantity = _completed(substitute(side.expanded, parts), options)
    options = with_specs(_without_unused(options, quantity), _exponent_shown)
    learners = [LEARNERS[name].title for name in str(of).split("/") if name in LEARNERS]
    only_learners = len(learners) == str(of).count("/") + 1
    title = f"{'/'.join(learners)} {part}" if only_learners else written(substitute(side.tree, parts))
    claim = None if expect is None else read_claim(expect)
    with blaming("--assume"):
        assumptions = tuple(read_assumptions(assume))
    question = Question(options, quantity, title, claim, side.lets, assumptions)
    _check_symbols(question, most_symbols)
    return question


def _completed(quantity: Expression, options: Parsed) -> Expression:
    """The quantity with `alpha` filled in. It is refused unless the problem gives each name a value."""
    used, reg = {name.partition(".")[0] for name in names(quantity)}, options.reg.value
    for name, learner in LEARNERS.items():
        if name in used and learner.fit.averaged and "average" not in options.knobs:
            raise InputError(f"{name} needs a share; add {mention('--average')}, as in 1/2 or n^(-1/2)")
        if name in used and name in MEMORY_OPTIONS and name not in options.memories:
            raise InputError(f"{name} needs a memory size; add {mention(f'--{learner.option}')}, as in n^0.5")
    if strength := options.knobs.get("strength"):
        require_gamma(used, strength.value)
    if "k" in used and not isinstance(reg, Ranked):
        raise InputError(f"k is the rank of Σ; add {mention('--k')}")
    if "gamma" in outside_sums(quantity) and not isinstance(reg, ScalarSigma):
        raise InputError(
            f"outside a sum, gamma is the γ of Σ = γI; put it inside sum(...), or add {mention('--gamma')}"
        )
    if "alpha" in used:
        first = options.spectra[0].value
        if not (isinstance(first, Family) and first.name == "powerlaw"):
            raise InputError(f"alpha is the exponent of a power law; use {mention('--spectrum powerlaw')}")
        symbols = {name: _SYMBOL + name for name in names(first.parameter) - {"n"}}
        quantity = substitute(quantity, {"alpha": substitute(first.parameter, symbols)})
    return quantity


def _without_unused(options: Parsed, quantity: Expression) -> Parsed:
    """The options without those of learners that the quantity does not use, whose symbols do not count."""
    used = learners_in(quantity)
    # An ℓ2 penalty is kept even if the quantity does not use it, since condition (10) is about its γ.
    if GRCL.name not in used and not isinstance(options.reg.value, ScalarSigma):
        options = replace(options, reg=options.reg._replace(value=NoSigma()))
    heeded = {"ridge", *(knob for name in used for knob in LEARNERS[name].knobs)}
    return replace(
        options,
        memories={name: size for name, size in options.memories.items() if name in used},
        knobs={name: given for name, given in options.knobs.items() if name in heeded},
    )


def _exponent_shown(spec: Spec) -> Spec:
    """A family with a symbol as its formula, so that the symbol is seen to be an exponent."""
    if isinstance(spec, Family) and spec.name in ("powerlaw", "logpower") and names(spec.parameter) - {"n"}:
        return Formula(spec.formula())
    return spec


def _check_symbols(question: Question, most: int) -> None:
    """A derivation can cover all values of a symbol only if that stands in rational functions."""
    symbols = question.symbols
    if len(symbols) > most:
        raise InputError(
            f"a rate takes at most {most} symbols, and this has {', '.join(symbols)}; give the others values"
        )
    for left, _, right in question.assumptions:
        for name in sorted((names(left) | names(right)) - set(symbols)):
            raise InputError(
                f"{quoted(name)} is no symbol in an exponent of what you ask about", option="--assume"
            )
        if not names(left) | names(right):
            raise InputError("the comparison has no symbol; drop it", option="--assume")
    claimed = [question.claim.expression] if question.claim else []
    for expression in [*expressions(question.parsed), *claimed]:
        for name, exponent in _uses(expression):
            if name in symbols and not exponent:
                raise InputError(
                    f"the symbol {name} may stand only in exponents of i and n, with + - * /; give it a value"
                )
    variables = {name for name in names(question.quantity) if not name.startswith(_SYMBOL)}
    if not all(allowed for _, allowed in _uses(question.quantity, variables, in_exponent=True)):
        raise InputError(
            "a symbolic alpha may stand only in factors and exponents, with + - * /; give it a value",
            option="--of",
        )
    if question.claim:
        for name in sorted(names(question.claim.expression) - {"n", *symbols}):
            raise InputError(f"unknown name {quoted(name)}; write the claim in n", option="--expect")
        if not symbols:
            question.claim.growth()  # raises InputError now if the claim has no order that can be compared
