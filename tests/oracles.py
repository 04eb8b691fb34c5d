"""Independent answers for the tests: the literal reference, fed by hand-built Σ."""

from fractions import Fraction

import mpmath

from boundcalc.onehot.reference import Literal, LiteralTask

MP = mpmath.mp.clone()
MP.dps = 90


def big(value):
    """Anything numeric as a 90-digit number."""
    if isinstance(value, Fraction):
        return MP.mpf(value.numerator) / value.denominator
    return MP.make_mpf(value._mpf_) if hasattr(value, "_mpf_") else MP.mpf(str(value))


def close(found, expected, tolerance=1e-11):
    found, expected = big(found), big(expected)
    return abs(found - expected) <= tolerance * abs(expected)


def agrees(risk, expected, tolerance=1e-11):
    bias, variance = map(big, expected)
    pairs = ((risk.bias, bias), (risk.variance, variance), (risk.risk, bias + variance))
    return all(close(found, value, tolerance) for found, value in pairs)


def reference_of(spectra, w, samples, sigma2, cutoff=0, w2=None, noise2=None):
    """The reference for tasks that have task 1's w* and σ², or else all the same `w2` and `noise2`."""
    first, *later = (LiteralTask(p, n, w, sigma2) for p, n in zip(spectra, samples, strict=True))
    own = {"w": w if w2 is None else w2, "sigma2": sigma2 if noise2 is None else noise2}
    return Literal((first, *(task._replace(**own) for task in later)), cutoff)


def literal(spectra, w, n, sigma2=1, n2=None):
    """The reference in mpmath, for an n too large for fractions."""
    samples = [n] + [n2 or n] * (len(spectra) - 1)
    return reference_of(
        [[big(p) for p in s] for s in spectra], [big(x) for x in w], samples, big(sigma2), big("1e-40")
    )


def top(values, k):
    keep = sorted(range(len(values)), key=lambda i: (-values[i], i))[:k]
    return [value if i in keep else 0 * value for i, value in enumerate(values)]


def reverse(values, m):
    places = [i for i in sorted(range(len(values)), key=lambda i: (-values[i], i)) if values[i] > 0][:m]
    result = list(values)
    for place, source in zip(places, places[::-1], strict=True):
        result[place] = values[source]
    return result
