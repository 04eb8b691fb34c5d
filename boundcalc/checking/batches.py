"""Expressions of the language on many problems at once."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, reduce
from itertools import product
from operator import add, mul
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from boundcalc.checking.logarithms import LogArithmetic, LogNumber, Trials, unseen
from boundcalc.numerics.arithmetic import Sample
from boundcalc.problem.syntax import Expression, Node
from boundcalc.theory.coordinate import GAMMA, SIGNAL, Coordinate, Setting, kept_name, spectrum_name
from boundcalc.theory.exact import Term
from boundcalc.theory.learners import GRCL, LEARNERS
from boundcalc.theory.statements.compiling import AT_A_COORDINATE, branches, risk_formula
from boundcalc.theory.statements.language import CONNECTIVES, EXPECTATIONS, SETS, is_total

SPECTRA = ("mu", "lambda", "nu")
"""The names of the tasks' spectra. The third is for Corollary 11."""
TIE = 1e-10
"""Values that are closer than this, relatively, count as equal."""
APART = 1e5
"""How far a comparison is from holding if only one of its sides is 0."""

_CONSTANTS = {"pi": math.log(math.pi), "e": 1.0}


@dataclass(eq=False)
class Batch:
    """Each row is a problem, and each column a block of equal coordinates."""

    values: dict[Expression, LogNumber]
    """By name, the entries of the blocks, and columns for n, sigma2 and so on. It is also the cache."""
    counts: LogNumber
    """How many coordinates each block has; it may be 0."""
    top: Any = False
    """Whether a block is among the k largest of task 1."""
    sigma: str = "asked"
    coarse: "tuple[Batch, Any] | None" = None
    """A batch with the same entries in fewer blocks, and the place there of each block."""
    _sums: dict[Term, LogNumber] = field(default_factory=dict)

    def __call__(self, tree: Expression) -> LogNumber:
        if tree not in self.values:
            self.values[tree] = self._worked_out(tree)
        return self.values[tree]

    def _worked_out(self, tree: Expression) -> LogNumber:
        if isinstance(tree, Fraction):
            return LogNumber.of(tree)
        if tree in _CONSTANTS:
            return LogNumber.rounded(np.float64(_CONSTANTS[str(tree)]))
        if tree in (*EXPECTATIONS, "gamma"):
            return self._at_blocks(AT_A_COORDINATE[tree])
        if not isinstance(tree, Node):
            assert is_total(tree)
            found: LogNumber = risk_formula(str(tree))(cast(Any, self))
            return found
        if choice := branches(tree):
            return self(choice[1]).where(self.violation(choice[0]) == 0, self(choice[2]))
        parts = [self(part) for part in tree.args]
        if tree.op == "^":
            return _power(parts[0], tree.args[1], parts[1])
        operations: dict[str, Callable[[LogNumber], LogNumber]] = {
            "+": lambda _: reduce(add, parts),
            "*": lambda _: reduce(mul, parts),
            "neg": LogNumber.__neg__,
            "inv": lambda x: x**-1,
            "sqrt": lambda x: x**0.5,
            "exp": LogNumber.exp,
            "log": LogNumber.logarithm,
            "q": lambda p: unseen(self("n"), p),
            "sum": lambda term: (self.counts * term).total(),
        }
        return operations[tree.op](parts[0])

    def violation(self, condition: Expression, negated: bool = False) -> Any:
        """0 where the condition holds; elsewhere positive, and the larger the farther it is from holding."""
        if not isinstance(condition, Node):
            condition = Node("<=", (Node("inv", ("n",)), SPECTRA[SETS.index(str(condition))]))
        if condition.op in CONNECTIVES:
            parts = [self.violation(part, negated != (condition.op == "not")) for part in condition.args]
            return reduce(add if (condition.op == "and") != negated else np.minimum, parts)
        left, right = map(self, condition.args)
        gap = right - left
        tie = np.fmax(TIE, np.minimum(4 * (left.error + right.error), 1e-7))
        tied = (gap.log < np.maximum(left.log, right.log) + np.log(tie)) & (gap.log < np.inf)
        sign = np.where(tied | (gap.log == -np.inf), 0, gap.sign)
        holds = {"<": sign > 0, "<=": sign >= 0, "=": sign == 0}[condition.op] != negated
        distance = np.where(tied, 0, np.nan_to_num(abs(left.log - right.log), nan=APART)).clip(TIE, APART)
        return np.where(holds & ~np.isnan(gap.log), 0, distance)

    # What a learner's formulas ask of Totals.

    @property
    def noise_unit(self) -> LogNumber:
        return self("sigma2")

    def sum(self, term: Term) -> LogNumber:
        if term not in self._sums:
            self._sums[term] = (self.counts * self._at_blocks(term)).total()
        return self._sums[term]

    def _at_blocks(self, term: Term) -> LogNumber:
        if self.coarse:
            batch, places = self.coarse
            return batch._at_blocks(term).mapped(lambda x: np.take_along_axis(x, places, axis=1))
        parts = np.empty((3, *self.counts.log.shape))
        for members, coordinate in self._coordinates:
            found = LogNumber.of(term(coordinate))
            for part, entries in zip(parts, (found.log, found.sign, found.error), strict=True):
                part[members] = entries
        return LogNumber(*parts)

    @cached_property
    def _coordinates(self) -> list[tuple[Any, Coordinate]]:
        """The blocks, split so that each part belongs to the same sets."""
        shape, found = self.counts.log.shape, []
        sets = self._sets()
        for inside in product((True, False), repeat=len(sets)):
            agree = (mask == wanted for mask, wanted in zip(sets.values(), inside, strict=True))
            members = reduce(np.logical_and, agree, np.ones(shape, bool))
            if members.any():
                marks = frozenset(
                    name for names, wanted in zip(sets, inside, strict=True) if wanted for name in names
                )
                found.append((members, self._coordinate(members, marks)))
        return found

    def _sets(self) -> Mapping[tuple[str, ...], Any]:
        """The blocks in each set that the learners' terms branch on, by its names."""
        sets: dict[tuple[str, ...], Any]
        if self.sigma == "head":
            spectra = [self(name) for name in SPECTRA if name in self.values]
            means = (reduce(add, spectra[:task]) * self("n") for task in range(1, len(spectra)))
            sets = {(kept_name(task),): mean.log > -TIE for task, mean in enumerate(means, 1)}
        else:
            sets = {(kept_name(1),): self.top if self.sigma == "topk" else self.sigma != "none"}
        sized = cast(Any, SimpleNamespace(memories=dict.fromkeys(LEARNERS), tasks=range(2)))
        ranked = [
            name for learner in LEARNERS.values() if learner is not GRCL for name in learner.sets(sized)
        ]
        return {**sets, tuple(ranked): self.top}

    def _coordinate(self, members: Any, marks: frozenset[str]) -> Coordinate:
        def picked(name: str) -> LogNumber:
            return self.values[name].mapped(lambda x: np.broadcast_to(x, members.shape)[members])

        spectra = {
            spectrum_name(task): picked(name) for task, name in enumerate(SPECTRA) if name in self.values
        }
        given = {key: picked(name) for key, name in ((SIGNAL, "w"), (GAMMA, "gamma")) if name in self.values}
        n, memory = Trials(picked("n").log), Trials(picked("k").log) if "k" in self.values else None
        setting = Setting(len(spectra), n, n, picked("sigma2"), "diag" if GAMMA in given else "head")
        sample = Sample(LogArithmetic(), spectra | given, dict.fromkeys(spectra), marks)
        return Coordinate(sample, setting._replace(memories=dict.fromkeys(LEARNERS, memory)))


def _power(base: LogNumber, exponent: Expression, value: LogNumber) -> LogNumber:
    if isinstance(exponent, Fraction) and exponent < 1e100:
        return base**exponent
    if np.ndim(value.log) == 0 and abs(value.log) < 200:
        return base ** round(float(value.doubles()), 12)
    return (value * base.logarithm()).exp()
