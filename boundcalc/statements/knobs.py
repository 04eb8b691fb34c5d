"""The knobs of a statement, which are the settings that the paper's learners lack (docs/statements.md).

They are the ridge ρ, the strength c and the decay r of Σ, and the share η of averaging. Each is a number or
an expression in n. This module reads them, gives the conditions on n that keep them in range, and puts them
into words.
"""

from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from typing import Any, TypeAlias

from boundcalc.errors import InputError, blaming, mention, quoted
from boundcalc.language.printer import written
from boundcalc.language.tree import ONE, ZERO, Expression, Node, names, walk
from boundcalc.language.values import value
from boundcalc.markup import Math, Prose, marked
from boundcalc.model.parsed import BEST, KNOBS, number
from boundcalc.model.resolution import NEUTRAL, Knobs, Resolved
from boundcalc.numerics.reals import compare
from boundcalc.statements.vocabulary import KEPT_AT

KnobTexts: TypeAlias = Mapping[str, str]
"""By name, the knobs that were given, as they were typed."""

LETTERS = {"ridge": "rho", "strength": "c", "decay": "r", "average": "eta"}
"""The name that stands for each knob in a formula."""
SHARES = ("decay", "average")
"""The knobs that are at most 1."""

_OPERATIONS = ("+", "*", "neg", "inv", "^", "sqrt", "exp", "log", "min", "max", "abs")
"""Those that the options of a problem and the language of statements both have."""
_RANGES = {"ridge": "ρ ≥ 0", "strength": "c > 0", "decay": "0 ≤ r ≤ 1", "average": "0 ≤ η ≤ 1"}
_EFFECTS = {
    "ridge": ("every fit has the ridge ", "ρ"),
    "strength": ("$Σ$ is then multiplied by ", "c"),
    "decay": ("in making $Σ$, each earlier spectrum in $μ$ is multiplied, for every task since, by ", "r"),
    "average": ("averaging moves the weights by the share ", "η"),
}


def read_knobs(given: Mapping[str, Any]) -> dict[str, str]:
    """The texts of the knobs among these arguments, with every mistake in them raised at once."""
    texts = {}
    for name in KNOBS:
        if given.get(name) is not None:
            typed = number(f"--{name}", given[name])
            with blaming(typed.option):
                _require_valid(name, typed.value)
            texts[name] = typed.text
    return texts


def _require_valid(name: str, tree: Expression) -> None:
    if tree == BEST:
        raise InputError("the best value depends on the problem; give a number, or an expression in n")
    if unknown := names(tree) - {"n"}:
        raise InputError(f"unknown name {quoted(min(unknown))}; give a number, or an expression in n")
    for part in walk(tree):
        if isinstance(part, Node) and part.op not in _OPERATIONS:
            raise InputError(f"a statement cannot use {part.op}; write it with powers, exp, log, min and max")
    if names(tree):
        return
    constant = value(tree, {})
    if name == "strength" and compare(constant, 0) == 0:
        raise InputError(f"Σ would be 0; give {mention('--reg none')} instead")
    if compare(constant, 0) < 0 or (name in SHARES and compare(constant, 1) > 0):
        raise InputError(f"it is out of range; a statement needs {_RANGES[name]}")


def require_gamma(used: Collection[str], strength: Any) -> None:
    """Refuse the names that ask about γ if the strength is 0, since the sets of Σ stay as they are."""
    if strength == 0 and not {"gamma", "kept", *KEPT_AT}.isdisjoint(used):
        raise InputError(f"it uses γ, which a strength of 0 removes; give {mention('--reg none')} instead")


def knob_trees(texts: KnobTexts) -> Knobs:
    """The knobs as trees in n. One that leaves a learner as the paper has it is None."""
    trees = {}
    for name, text in texts.items():
        tree = number(f"--{name}", text).value
        if not names(tree) and isinstance(exact := value(tree, {}), Fraction):
            tree = exact
        if tree != NEUTRAL.get(name):
            trees[name] = tree
    return Knobs(**trees)


def range_conditions(knobs: Knobs) -> Iterator[Expression]:
    """That each knob which depends on n is in its range. A statement is about the n at which they are."""
    for name in knobs.given:
        if names(tree := getattr(knobs, name)):
            yield Node("<" if name == "strength" else "<=", (ZERO, tree))
            if name in SHARES:
                yield Node("<=", (tree, ONE))
            else:  # it is finite, as 1/(n − 2) is not at n = 2
                yield Node("<", (ZERO, Node("inv", (Node("+", (ONE, tree)),))))


def effect(name: str, text: str) -> Prose:
    """What a knob of this value does, as a clause."""
    words, letter = _EFFECTS[name]
    return Prose(marked(words), Math(letter if text == LETTERS[name] else f"{letter} = {text}"))


def knob_hypotheses(knobs: Knobs) -> list[str]:
    """The knobs in words, each with its range if that limits n."""
    clauses: list[str] = []
    for name in knobs.given:
        tree = getattr(knobs, name)
        limit = [", with ", Math(_RANGES[name]), " at this ", Math("n")] if names(tree) else []
        clauses.append(Prose(effect(name, written(tree)), *limit))
    return clauses


def has_knob(problem: Resolved[Any, Any, Any], name: str, text: str) -> bool:
    """Whether a problem in numbers has this value of the knob."""
    own = getattr(problem.knobs, name)
    own = NEUTRAL.get(name) if own is None else own
    if own is None or name in problem.searched:
        return False
    return compare(own, value(number(f"--{name}", text).value, {"n": Fraction(problem.n)})) == 0
