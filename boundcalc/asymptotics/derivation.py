"""A whole problem at large n, and the leading terms of its risks and of the paper's conditions."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import cached_property, cmp_to_key
from typing import Any, NamedTuple

from boundcalc.asymptotics import profiles
from boundcalc.asymptotics.expansions import SAMPLES, Entry, count, expand
from boundcalc.asymptotics.leading import Leading, leading
from boundcalc.asymptotics.orders import ONE, SLOWEST, Divergent, N, Underivable
from boundcalc.asymptotics.profiles import FIRST, Piece, Profile
from boundcalc.asymptotics.series import Series
from boundcalc.asymptotics.summation import Stretch, Threshold
from boundcalc.problem.parsed import Parsed
from boundcalc.problem.specs import Reverse, Spec
from boundcalc.theory import coordinate as names
from boundcalc.theory.coordinate import Setting
from boundcalc.theory.exact import Term
from boundcalc.theory.learners import LEARNERS
from boundcalc.theory.statements.theorems import corollary3_gap, corollary4_gap


class Penalty(NamedTuple):
    """Σ, as what it adds to a stretch."""

    profiles: Mapping[str, Profile]
    """γ, and the sets where it is positive, as indicators."""
    thresholds: Mapping[str, Threshold]
    setting: Setting


class Derivation:
    """Every method raises Underivable where the derivation does not strictly apply."""

    def __init__(self, parsed: Parsed) -> None:
        self.parsed = parsed
        self._found: dict[tuple[str, str], Any] = {}

    def quantity(self, method: str, part: str) -> Any:
        """A Leading, or 0."""
        return _settled(self._part(method, part))

    def _part(self, method: str, part: str) -> Any:
        if part == "risk":
            return self._part(method, "bias") + self._part(method, "variance")
        if (method, part) not in self._found:
            penalty, parts = self._penalty if method == "grcl" else self._no_penalty, LEARNERS[method]
            if part == "bias":
                found = self._sum(
                    parts.bias_term, penalty, {names.SIGNAL: self._profile(self.parsed.w.value)}
                )
            else:
                sigma2 = leading(self._no_penalty.setting.sigma2)
                found = sigma2 and sigma2 * self._sum(parts.variance_term, penalty)
            self._found[method, part] = found
        return self._found[method, part]

    def jointly_learnable(self) -> bool:
        return _is_negligible(self._part("joint", "risk"))

    def condition8(self) -> bool:
        return _is_negligible(self._gap(corollary3_gap, self._no_penalty))

    def condition10(self) -> bool:
        """At the γ of an ℓ2 penalty; otherwise, whether any γ meets it."""
        reg = self.parsed.reg.value
        if reg.kind == "l2" and reg.argument is not None:
            gamma = expand(reg.argument)
            return _is_negligible(leading(gamma)) and self._meets_condition10(gamma)
        # One half of the sum is proportional to γ and the other falls with it, so the best γ is
        # just below the one at which the first half is of order n.
        at_one = _settled(self._gap(corollary4_gap, self._ridge(FIRST)))
        edge = at_one.order**-1 if at_one and at_one.trend > 0 else ONE
        try:
            return self._meets_condition10(Series.of(1, edge / SLOWEST))
        except Underivable:
            with suppress(Underivable):
                if self._meets_condition10(Series.of(1, edge / N ** Fraction(1, 1000))):
                    return True
            raise

    def _meets_condition10(self, gamma: Series) -> bool:
        return _is_negligible(self._gap(corollary4_gap, self._ridge(gamma)))

    def _gap(self, term: Term, penalty: Penalty) -> Any:
        """The sum of a condition, over n."""
        heads = {
            name: Threshold((names.spectrum_name(task),), SAMPLES)
            for task, name in enumerate((names.J, names.K))
        }
        return self._sum(term, penalty._replace(thresholds=heads)) / leading(SAMPLES)

    def _sum(self, term: Term, penalty: Penalty, others: Mapping[str, Profile] | None = None) -> Any:
        return sum(stretch.sum(term) for stretch in self._stretches(penalty, others or {}))

    def _stretches(self, penalty: Penalty, others: Mapping[str, Profile]) -> Iterator[Stretch]:
        spectra = {names.spectrum_name(task): pieces for task, pieces in enumerate(self._spectra)}
        named = {**spectra, **others, **penalty.profiles}
        for start, stop, row in profiles.cells(list(named.values())):
            entries = dict(zip(named, row, strict=True))
            present = frozenset(name for name, entry in entries.items() if not entry.factor.is_zero)
            if present & spectra.keys() and others.keys() <= present:
                yield Stretch(start, stop, entries, present, penalty.thresholds, penalty.setting)

    @cached_property
    def _stop(self) -> Series | None:
        """d + 1."""
        if (given := self.parsed.d) is not None:
            return None if given.value is None else _positive(count(given.value)) + 1
        lists = [profiles.listed(t.value) for t in self.parsed.tasks if not isinstance(t.value, Reverse)]
        ends = [piece.stop for pieces in lists for piece in (pieces or [])[-1:] if piece.stop]
        return None if None in lists else max(ends, key=cmp_to_key(Series.after), default=FIRST)

    def _profile(self, spec: Spec) -> Profile:
        return profiles.profile(spec, self._stop)

    @cached_property
    def _first(self) -> Profile:
        """Task 1 before it is scaled, where ties are still exact."""
        return self._profile(self.parsed.tasks[0].value)

    def _scale(self, pieces: Profile) -> Series:
        mass = _positive(profiles.mass(_not_negative(pieces)))
        if self.parsed.normalize:
            return mass.larger(FIRST) ** -1
        for piece in pieces:
            if not piece.entry.falls:
                raise Underivable("a spectrum that is not scaled rises with i")
            if (piece.entry.at(piece.start) - 1).sign > 0:
                raise Divergent("an entry is above 1 at large n")
        return FIRST

    @cached_property
    def _first_scale(self) -> Series:
        return self._scale(self._first)

    def _like_first(self, spec: Reverse) -> Profile:
        pieces = self._first if spec.count is None else profiles.reversed_top(self._first, _size(spec.count))
        return profiles.scaled(pieces, self._first_scale)

    @cached_property
    def _spectra(self) -> list[Profile]:
        spectra = [self._like_first(Reverse(None))]
        for task in self.parsed.tasks[1:]:
            if isinstance(task.value, Reverse):
                spectra.append(self._like_first(task.value))
            else:
                pieces = self._profile(task.value)
                spectra.append(profiles.scaled(pieces, self._scale(pieces)))
        return spectra

    @cached_property
    def _no_penalty(self) -> Penalty:
        parsed = self.parsed
        later = SAMPLES if parsed.n2 is None else _positive(count(parsed.n2.value))
        sigma2 = _positive(expand(parsed.sigma2.value), or_zero=True)
        return Penalty({}, {}, Setting(len(parsed.tasks), SAMPLES, later, sigma2, "none"))

    def _diagonal(self, gamma: Profile) -> Penalty:
        setting = self._no_penalty.setting._replace(kind="diag")
        kept = [names.kept_name(task) for task in range(1, setting.tasks)]
        return Penalty(dict.fromkeys([names.GAMMA, *kept], _not_negative(gamma)), {}, setting)

    def _ridge(self, gamma: Series) -> Penalty:
        return self._diagonal([Piece(FIRST, self._stop, Entry(gamma))])

    @cached_property
    def _penalty(self) -> Penalty:
        reg = self.parsed.reg.value
        setting = self._no_penalty.setting._replace(kind=reg.kind)
        later = range(1, setting.tasks)
        if reg.diagonal is not None:
            spec = reg.diagonal
            return self._diagonal(
                self._like_first(spec) if isinstance(spec, Reverse) else self._profile(spec)
            )
        if reg.kind == "head":
            earlier = {task: tuple(map(names.spectrum_name, range(task))) for task in later}
            return Penalty({}, {names.kept_name(t): Threshold(earlier[t], SAMPLES) for t in later}, setting)
        if reg.argument is None:
            return self._no_penalty
        if reg.kind == "l2":
            return self._ridge(expand(reg.argument))
        size = _size(reg.argument)
        if reg.kind == "topk":
            return Penalty({names.kept_name(task): self._top(task, size) for task in later}, {}, setting)
        if reg.kind == "empirical" and isinstance(size.constant, Fraction):
            return Penalty({}, {}, setting._replace(least_count=int(size.constant)))
        raise Underivable("the coordinates that this Σ keeps have no closed form")

    def _top(self, task: int, size: Series) -> Profile:
        ranked = profiles.largest([self._first] if task == 1 else self._spectra[:task], size)
        return [Piece(cell.start, cell.stop, Entry(FIRST)) for cell in ranked]


def _size(expression: Any) -> Series:
    return _positive(count(expression), or_zero=True)


def _positive(series: Series, or_zero: bool = False) -> Series:
    if series.sign < (0 if or_zero else 1):
        raise Divergent("a value that must be positive is not, at large n")
    return series


def _not_negative(pieces: Profile) -> Profile:
    for piece in pieces:
        _positive(piece.entry.factor, or_zero=True)
    return pieces


def _settled(found: Any) -> Any:
    if found and found.faded and not found.decay:
        raise Underivable("its leading term has a factor (1 − p)ⁿ with np between 1 and log n")
    return found


def _is_negligible(found: Leading | int) -> bool:
    """Whether it tends to 0."""
    if not isinstance(found, Leading) or found.trend < 0 or (found.faded and not found.trend):
        return True
    return not _settled(found)
