"""Rates as text."""

from collections.abc import Sequence
from fractions import Fraction

from boundcalc.asymptotics.orders import Symbolic, sign
from boundcalc.numerics.reals import Irrational, Real, to_float

_SCALES = ("n", "log(n)", "log(log(n))", "log(log(log(n)))")
_DIGITS = 9


def _tidy(power: Real) -> Real:
    """As a fraction where it is one, as log 4 / log 2 is."""
    if isinstance(power, Irrational):
        near = Fraction(to_float(power)).limit_denominator(10**6)
        return power if sign(power - near) else near
    return power


def plain(power: Real) -> float | str:
    """A number, or an expression in the symbol that --expect and SymPy read back."""
    if isinstance(power, Symbolic) and (form := power.form.as_expr()).free_symbols:
        return str(min(form.apart(), form.factor(), key=lambda written: len(str(written))))
    return to_float(_tidy(power))


def exact_text(power: Real) -> str:
    """A decimal only for an irrational number."""
    value, power = plain(power), _tidy(power)
    return str(Fraction(power) if isinstance(power, Fraction) and not isinstance(value, str) else value)


def product(powers: Sequence[str], constant: float | None = None) -> str:
    """constant · n^a · log(n)^b and so on, leaving out what is 1."""
    factors = [] if constant is None else [f"{constant:.{_DIGITS}g}"]
    for scale, power in zip(_SCALES, powers, strict=False):
        if power != "0":
            factors.append(scale if power == "1" else f"{scale}^{power if power.isalnum() else f'({power})'}")
    return "·".join(factors[factors[:1] == ["1"] :]) or "1"


def rate_text(powers: Sequence[str], constant: float | None, side: int) -> str:
    """With a `side`, the powers are those of the exponent of an exponential."""
    size = product(powers, constant) if constant is not None else f"Θ({product(powers)})"
    if not side:
        return size
    return f"exp({'−' * (side > 0)}{'' if constant is None else '(1 + o(1))·'}{size})"
