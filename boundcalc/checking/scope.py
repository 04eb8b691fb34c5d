"""What a statement depends on, which decides where `audit` must search."""

from fractions import Fraction
from functools import cached_property

from boundcalc.checking.batches import SPECTRA
from boundcalc.checking.blind_spots import borders_of, cases_of, exponents_may_hide, landmarks_of
from boundcalc.errors import InputError
from boundcalc.problem.syntax import Expression, Node, names, parse, walk
from boundcalc.theory.learners import GRCL
from boundcalc.theory.statements.language import EXPECTATIONS, SETS, is_total, risk_names
from boundcalc.theory.statements.statement import MANY_TASKS, POWER_LAW, SMALL_MEMORY, ParsedCase, Statement

_SMALL_MEMORY = Node("<=", (parse("k^alpha"), "n"))
_COUNTS = {"n", "d", "k"}


class Scope:
    def __init__(self, statement: Statement) -> None:
        self.statement, self.names = statement, statement.names
        known = {"n", "sigma2", "d", "k", "alpha", "mu", "lambda", "gamma", "w", "i", *EXPECTATIONS, *SETS}
        if self.names - {*known, *risk_names()} or (
            statement.tasks > 2 and (statement.own or statement.narrowed or statement.tasks > 3)
        ):
            raise InputError("the search does not cover this statement's names or number of tasks")
        self.is_unfamiliar = statement.own or statement.narrowed
        """Whether it holds a user's text. The paper's statements are known to need less search."""
        self.has_small_memory = SMALL_MEMORY in statement.hypotheses
        extra = [_SMALL_MEMORY] * self.has_small_memory
        self.cases = [
            ParsedCase(
                statement.expanded(case.left),
                case.relation,
                statement.expanded(case.right),
                (
                    *(part for tree in case.assumptions for part in _conjuncts(statement.expanded(tree))),
                    *extra,
                ),
                case.constants,
            )
            for case in statement.cases
        ]
        self._trees = [tree for case in self.cases for tree in (case.left, case.right, *case.assumptions)]
        self._risks = self.names & {*risk_names()}
        self.sums = len({part for tree in self._trees for part in walk(tree) if is_total(part)})
        self.needs_power_law = POWER_LAW in statement.hypotheses
        self.sized_learners = [learner for learner in statement.learners if learner.option]
        self.stores_samples = any(learner.option == "replay" for learner in self.sized_learners)
        self.uses_memory = self.sigma == "topk" or "k" in self.names or bool(self.sized_learners)
        self.uses_noise = "sigma2" in self.names or any(not name.endswith(".bias") for name in self._risks)
        self.normalised: set[str] = set()
        """The spectra that are assumed to sum to 1."""
        self.rules: dict[str, Expression] = {}
        """The vectors that the assumptions fix, each by the others."""
        shared = [c for c in self.cases[0].assumptions if all(c in case.assumptions for case in self.cases)]
        self.unsolved = [c for c in shared if not self._solved(c) and _pins_a_value(c)]
        """The equations among the assumptions that the search cannot follow."""
        typed = self._trees if self.is_unfamiliar else []  # the paper's only border, np = 1, is always tried
        self.branches = list(dict.fromkeys(case for tree in typed for case in cases_of(tree)))
        """The condition for each branch of each `if`."""
        self.targets = list(dict.fromkeys([*self.branches, *(b for tree in typed for b in borders_of(tree))]))
        """The conditions that the search goes to on purpose, as it may not meet them by chance."""
        self.landmarks = sorted({log for tree in self.targets for log in landmarks_of(tree)} - {0})
        """The base-10 logarithms of the numbers in those."""
        self.exponents_may_hide = exponents_may_hide(typed, self.targets)

    @cached_property
    def sigma(self) -> str:
        """The statement's own Σ, or the one that its names imply; "none" if it does not use Σ."""
        if self.statement.sigma != "asked":
            return self.statement.sigma
        return (
            "asked" if GRCL in self.statement.learners or self.names & {"gamma", "keep", "fresh"} else "none"
        )

    @cached_property
    def vectors(self) -> tuple[str, ...]:
        """The names of the vectors that the search may choose, and that matter to the statement."""
        signal = "w" in self.names or any(not name.endswith(".variance") for name in self._risks)
        spectra = SPECTRA if MANY_TASKS in self.statement.hypotheses else SPECTRA[:2]
        return (*spectra, *["gamma"] * (self.sigma in ("asked", "l2")), *["w"] * signal)

    def is_scalar(self, name: str) -> bool:
        return name == "sigma2" or (name == "gamma" and self.sigma == "l2")

    @cached_property
    def sign_matters(self) -> bool:
        """Whether w* stands anywhere but under an even power or abs."""
        nodes = [part for tree in self._trees for part in walk(tree) if isinstance(part, Node)]
        even = [n for n in nodes if n.op == "abs" or (n.op == "^" and n.args[1] in (2, 4, 6))]
        return any("w" in node.args and node not in even for node in nodes) or "w" in self._trees

    @cached_property
    def is_plain(self) -> bool:
        """Whether each side adds up shares that depend on one coordinate each.

        Then the ratio of the sides lies between those of the shares, and one coordinate gives the extremes.
        """
        if self.uses_memory or self.names & {"i", "d"}:
            return False
        case = self.cases[0]
        if any(map(_has_total, case.assumptions)):
            return False
        return self.statement.pointwise or (_is_linear(case.left) and _is_linear(case.right))

    def _can_define(self, name: str, tree: Expression, rules: dict[str, Expression]) -> bool:
        used, free = names(tree), {"sigma2", *self.vectors} - {"mu" * self.needs_power_law}
        if name not in free or name in used or name in rules or any(name in names(r) for r in rules.values()):
            return False
        if any(isinstance(part, Node) and part.op in ("sum", "q", "if") for part in walk(tree)):
            return False
        if (name, tree) == ("lambda", "mu"):
            return True
        return used <= {"n"} if self.is_scalar(name) else used <= {"n", "i"} or used <= {"n", *free}

    def _solved(self, condition: Expression) -> bool:
        """Take an assumption NAME = EXPRESSION as a rule, or sum(mu) = 1 as a scaling, if it is one."""
        if not (isinstance(condition, Node) and condition.op == "="):
            return False
        for side, other in (condition.args, condition.args[::-1]):
            if other == 1 and isinstance(side, Node) and side.op == "sum" and side.args[0] in SPECTRA:
                self.normalised.add(str(side.args[0]))
                return True
            if isinstance(side, Node) and side.op == "^" and side.args[1] == 2 and not self.sign_matters:
                side, other = side.args[0], Node("sqrt", (other,))
            if isinstance(side, str) and self._can_define(side, other, self.rules):
                self.rules[side] = other
                return True
        return False


def _pins_a_value(condition: Expression) -> bool:
    """Whether it holds an equation that a search does not meet by chance, as it does d = 2 or w = 0."""
    if not isinstance(condition, Node) or condition.op == "not":
        return False
    if condition.op != "=":
        return any(map(_pins_a_value, condition.args))
    vanishes = 0 in condition.args and any(isinstance(side, str) for side in condition.args)
    return not (
        vanishes
        or (all(isinstance(x, str | Fraction) for x in condition.args) and names(condition) <= _COUNTS)
    )


def _conjuncts(condition: Expression) -> list[Expression]:
    if isinstance(condition, Node) and condition.op == "and":
        return [part for argument in condition.args for part in _conjuncts(argument)]
    return [condition]


def _has_total(tree: Expression) -> bool:
    return any(map(is_total, walk(tree)))


def _is_linear(side: Expression) -> bool:
    """Whether it is a sum of totals, each times a factor that holds none."""
    if is_total(side):
        return not isinstance(side, Node) or not _has_total(side.args[0])
    if isinstance(side, Node) and side.op == "*":
        totals = [factor for factor in side.args if _has_total(factor)]
        return len(totals) == 1 and _is_linear(totals[0])
    return isinstance(side, Node) and side.op in ("+", "neg") and all(map(_is_linear, side.args))
