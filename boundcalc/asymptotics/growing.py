"""A problem resolved in series in n: the kind of number that `rate` gives to `resolve_in`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, cmp_to_key
from typing import Any

from boundcalc import limits
from boundcalc.asymptotics import profiles
from boundcalc.asymptotics.expansions import SAMPLES, count, expand
from boundcalc.asymptotics.orders import Divergent, Underivable
from boundcalc.asymptotics.profiles import FIRST, Profile
from boundcalc.asymptotics.series import Series
from boundcalc.problem.resolution import Numbers
from boundcalc.problem.specs import Spec
from boundcalc.problem.syntax import Expression


@dataclass(frozen=True)
class GrowingVector:
    """A vector at large n, worked out on demand so that a w* with no leading term spares the variance."""

    unscaled: Callable[[], Profile]
    """Entries are ranked before they are scaled, where ties are still exact."""
    scale: Series = FIRST

    @cached_property
    def pieces(self) -> Profile:
        return profiles.scaled(self.unscaled(), self.scale)


def stop_after(d: Any) -> Series | None:
    """The end of the indices 1, …, d, as a GrowingPiece has it."""
    return d + 1 if isinstance(d, Series) else None


@dataclass(frozen=True)
class SeriesNumbers(Numbers[Series, Series, GrowingVector]):
    """A value that is not valid at large n raises Divergent. The exact engine words the refusal."""

    normalize: bool
    infinite = math.inf

    def sample_size(self, expression: Expression) -> Series:
        return SAMPLES

    def count(self, expression: Expression, least: int, most: int = limits.DIMENSION) -> Series:
        return _positive(count(expression), or_zero=not least)

    def not_negative(self, expression: Expression) -> Series:
        return _positive(expand(expression), or_zero=True)

    def require_at_most(self, count: Series, most: Series, refusal: str) -> None:
        if count.after(most) > 0:
            raise Divergent(refusal)

    def length(self, spec: Spec) -> Any:
        pieces = profiles.listed(spec)
        if pieces is None:
            return self.infinite
        return (pieces[-1].stop or FIRST) - 1 if pieces else Series()

    def longest(self, lengths: Sequence[Any]) -> Any:
        return self.infinite if self.infinite in lengths else max(lengths, key=cmp_to_key(Series.after))

    def vector(self, spec: Spec, d: Any, signed: bool) -> GrowingVector:
        @cache
        def unscaled() -> Profile:
            pieces = profiles.profile(spec, stop_after(d))
            for piece in () if signed else pieces:
                _positive(piece.entry.multiple, or_zero=True)
            return pieces

        return GrowingVector(unscaled)

    def scaled(self, vector: GrowingVector, task: int) -> tuple[GrowingVector, Series, Series | None]:
        mass = _positive(profiles.mass(vector.unscaled()))
        if self.normalize:
            divisor = mass.larger(FIRST)
            return GrowingVector(vector.unscaled, divisor**-1), mass * divisor**-1, divisor
        for piece in vector.unscaled():
            if not piece.entry.falls:
                raise Underivable("a spectrum that is not scaled rises with i")
            if (piece.entry.at(piece.start) - 1).sign > 0:
                raise Divergent("an entry is above 1 at large n")
        return vector, mass, None

    def reversed_top(self, vector: GrowingVector, count: Series) -> GrowingVector:
        return GrowingVector(cache(lambda: profiles.reversed_top(vector.unscaled(), count)), vector.scale)

    def alike(self, first: Any, later: Any) -> bool:
        return isinstance(first, Series) and (first - later).is_zero


def _positive(series: Series, or_zero: bool = False) -> Series:
    if series.sign < (0 if or_zero else 1):
        raise Divergent("a value that must be positive is not, at large n")
    return series
