"""The engine against the literal reference, over extreme magnitudes."""

import random
from fractions import Fraction
from fractions import Fraction as F

import numpy as np
import pytest
from flint import arb, fmpq, fmpq_poly
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import agrees, big, close, literal, reference_of, reverse, top

from boundcalc import Problem, risk
from boundcalc.numerics.arithmetic import Count
from boundcalc.numerics.balls import BallArithmetic, mean_inverse
from boundcalc.numerics.doubles import DoubleArithmetic
from boundcalc.numerics.reals import ball, precision


def scale(rng, low, high):
    return F(f"{10 ** rng.uniform(low, high):.6e}")


def chance(rng, n, highest):
    return rng.choices(
        [F(0), F(1), 1 - scale(rng, -20, -1), F(1, n), min(scale(rng, -12, highest) / n, F(1))],
        [1, 1, 1, 1, 12],
    )[0]


@pytest.mark.parametrize("seed", range(150))
def test_one_coordinate_over_extreme_magnitudes(seed):
    rng = random.Random(seed)
    n = rng.choice([1, 2, 3, 7, 40, 300, 10**4, 10**7, 10**12, 10**30])
    highest = 6 if seed % 15 == 0 else 3
    mu, lam = (min(chance(rng, n, highest), F(10**highest, n)) for _ in range(2))
    gamma, w = scale(rng, -12, 12) / n, scale(rng, -3, 3)
    # The second coordinate only keeps the spectra from being all zero.
    spectra = [[mu, (1 - mu) / 10**40], [lam, (1 - lam) / 10**40]]
    reference = literal(spectra, [w, 0], n)
    expected = {"ocl": reference.grcl([[0, 0]]), "grcl": reference.grcl([[big(gamma)] * 2])}
    if n * n * mu * lam < 10**5:
        expected["joint"] = reference.joint()
    for digits, tolerance in ((None, 1e-11), (30, 1e-29)):
        methods = risk(Problem(*spectra, n=n, w=[w], gamma=gamma, digits=digits)).methods
        for name, values in expected.items():
            assert agrees(getattr(methods, name).exact, values, tolerance), (name, digits)


@pytest.mark.parametrize(
    ("n", "p"), [(10**5, F(3, 10)), (10**9, F(1, 10**4)), (40_000, F(99, 100)), (10**6, F(1, 500))]
)
def test_joint_learning_on_equal_tasks_is_one_task_of_twice_the_size(n, p):
    bias, variance = literal([[p]], [1], 2 * n).grcl([])
    for digits, tolerance in ((None, 1e-11), (30, 1e-29)):
        joint = risk(Problem([p], [p], n=n, digits=digits)).methods.joint.exact
        assert agrees(joint, (2 * bias, 2 * variance), tolerance)


@st.composite
def small_problems(draw):
    d, tasks = draw(st.integers(1, 5)), draw(st.integers(2, 4))
    counts = st.lists(st.integers(0, 6), min_size=d, max_size=d).filter(any)
    spectra = [
        [F(x, sum(c) + draw(st.integers(0, 2))) for x in c] for c in (draw(counts) for _ in range(tasks))
    ]
    w = draw(st.lists(st.fractions(-3, 3, max_denominator=4), min_size=d, max_size=d))
    spectra = [[p / max(1, sum(s)) for p in s] for s in spectra]
    return (
        spectra,
        w,
        draw(st.integers(1, 9)),
        draw(st.integers(1, 9)),
        draw(st.fractions(0, 2, max_denominator=5)),
    )


def problem_of(spectra, w, n, n2, sigma2, **more):
    return Problem(*spectra[:2], tasks=spectra[2:], w=w, n=n, n2=n2, sigma2=sigma2, **more)


@pytest.mark.slow
@given(small_problems(), st.sampled_from(["head", "topk:2", "l2:1/3", "none"]), st.sampled_from([1, 15, 200]))
@settings(max_examples=120)
def test_the_ball_contains_the_exact_rational(problem, reg, digits):
    spectra, w, n, n2, sigma2 = problem
    earlier = [
        [sum(column) for column in zip(*spectra[:task], strict=True)] for task in range(1, len(spectra))
    ]
    rule = {
        "head": lambda mu: [p if p >= F(1, n) else 0 for p in mu],
        "topk:2": lambda mu: top(mu, 2),
        "l2:1/3": lambda mu: [F(1, 3)] * len(mu),
        "none": lambda mu: [0] * len(mu),
    }[reg]
    reference = reference_of(spectra, w, [n] + [n2] * len(earlier), sigma2)
    fast, proved = (risk(problem_of(*problem, reg=reg, digits=d)) for d in (None, digits))
    assert proved.accuracy == "certified"
    for name, expected in (
        ("joint", reference.joint()),
        ("grcl", reference.grcl([rule(mu) for mu in earlier])),
    ):
        assert agrees(getattr(fast.methods, name).exact, map(F, expected))
        enclosure = getattr(proved.methods, name).exact.enclosure
        for ends, value in ((enclosure.bias, expected.bias), (enclosure.variance, expected.variance)):
            low, high = (F(int(end.man)) * F(2) ** int(end.exp) for end in ends)
            assert low <= value <= high
            assert high - low <= value / F(10) ** digits


@pytest.mark.slow
@given(small_problems(), st.integers(1, 4))
@settings(max_examples=60)
def test_empirical_sigma(problem, least):
    spectra, w, n, n2, sigma2 = problem
    pooled = risk(problem_of(spectra, w, n, n, sigma2, reg="empirical")).methods
    assert agrees(pooled.grcl.exact, (pooled.joint.exact.bias, pooled.joint.exact.variance))
    reference = reference_of(spectra[:2], w, [n, n2], sigma2)
    held = sum(
        c
        for p in spectra[0]
        for k, c in reference_of([[p]], [0], [n], 0)._counts(0, [n])[0].items()
        if k >= least
    )
    for digits in (None, 20):
        grcl = risk(
            problem_of(spectra[:2], w, n, n2, sigma2, reg=f"empirical:{least}", digits=digits)
        ).methods.grcl
        assert agrees(grcl.exact, map(F, reference.empirical(least)))
        assert close(grcl.memory, F(held))


@given(small_problems(), st.randoms(use_true_random=False))
@settings(max_examples=40)
def test_permuting_coordinates_changes_nothing(problem, rng):
    spectra, w, *rest = problem
    order = rng.sample(range(len(w)), len(w))
    *shuffled, moved = ([vector[i] for i in order] for vector in [*spectra, w])
    before, after = (risk(problem_of(*p, *rest)).methods for p in ((spectra, w), (shuffled, moved)))
    for name in ("joint", "ocl", "grcl"):
        expected = getattr(before, name).exact
        assert agrees(getattr(after, name).exact, (expected.bias, expected.variance), 1e-13)


@pytest.mark.parametrize("spectrum", ["powerlaw", "geometric:0.8", "0.2,0.3,0.5"])
def test_a_vanishing_gamma_gives_ocl(spectrum):
    methods = risk(Problem(spectrum, n=30, gamma="1e-20")).methods
    assert agrees(methods.grcl.exact, (methods.ocl.exact.bias, methods.ocl.exact.variance))


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.integers(0, 4), st.sampled_from([1, 1, 2, 1001])), min_size=1, max_size=5),
    st.integers(0, 2500),
    st.integers(0, 2500),
)
@settings(max_examples=40)
def test_ranking_of_lists_with_ties_and_repeats(items, m, k):
    items = [*items, (1, 1)]
    total = sum(value * count for value, count in items)
    mu = [F(value, total) for value, count in items for _ in range(count)]
    written = Problem(", ".join(f"{value} x {count}" for value, count in items), f"reverse:{m}", k=k, n=total)
    by_hand = Problem(mu, reverse(mu, m), reg=top(mu, k), n=total)
    found, expected = risk(written).methods.grcl, risk(by_hand).methods.grcl
    assert found.memory == expected.memory
    assert agrees(found.exact, (expected.exact.bias, expected.exact.variance))


@pytest.mark.parametrize(
    ("spectrum", "n", "size"),
    [
        ("1/49, 1/50", 49, 1),
        ("1/49 - 1e-70", 49, 0),
        ("sqrt(1/2)^2/5, 0.01", 10, 1),
        ("1/i^2", "1e30", 10**15),
        ("1/i^2", "1e30 - 1", 10**15 - 1),
        ("geometric:1/2", 2**90, 91),
    ],
)
def test_membership_of_the_head_is_exact(spectrum, n, size):
    assert risk(Problem(spectrum, n=n, normalize=False)).problem.tasks[0].head_size == size


def test_three_tasks():
    methods = risk(Problem("0.7,0.2,0.1", "0.1,0.7,0.2", tasks=["0.02,0.08,0.9"], n=20)).methods
    assert close(methods.grcl.exact.risk, "0.15688059883193")
    assert close(methods.joint.exact.risk, "0.15312104539470")
    assert methods.grcl.bound is None


@pytest.mark.parametrize("n", [50, 2000, 10**6, 10**25])
@pytest.mark.parametrize(("shift", "power"), [(0, 1), (2, 2)])
def test_long_arrays_of_pairs_against_sums_of_probabilities(n, shift, power):
    """Many rows at once take other paths than a few do, in doubles and in balls."""
    means = np.random.default_rng(0).lognormal(-2, 2, (2, 700)).clip(max=25)
    chances = means / n
    k = np.arange(1, 200)
    # P(N = k)/P(N = k − 1) = (n − k + 1)/k · p/(1 − p)
    steps = np.maximum(float(n) - k + 1, 0) / k * (chances / (1 - chances))[..., None]
    first, second = np.cumprod(np.dstack([np.exp(float(n) * np.log1p(-chances)), steps]), axis=2)
    expected = [
        np.convolve(*pair)[k] @ (k + shift) ** -float(power) for pair in zip(first, second, strict=True)
    ]
    with np.errstate(all="ignore"):
        found = DoubleArithmetic().mean_inverse([Count(n, p, np.log1p(-p)) for p in chances], shift, power)
    np.testing.assert_allclose(found, expected, rtol=1e-13)

    def in_balls(bits):
        with precision(bits):
            balls = [np.array(list(map(arb, p[:40]))) for p in chances]
            return BallArithmetic().mean_inverse([Count(n, p, np.log1p(-p)) for p in balls], shift, power)

    for coarse, fine, value in zip(in_balls(100), in_balls(900), expected, strict=False):
        assert coarse.contains(fine) and float(coarse) == pytest.approx(value, rel=1e-13)


@pytest.mark.parametrize(("shift", "power"), [(0, 1), (2, 2)])
def test_a_pair_of_rare_counts_in_balls_against_exact_probabilities(shift, power):
    n, chances = 200, (Fraction(1, 40), Fraction(1, 300))
    first, second = (
        fmpq_poly([fmpq(p.denominator - p.numerator, p.denominator), fmpq(p.numerator, p.denominator)]) ** n
        for p in chances
    )
    exact = sum(chance / (k + shift) ** power for k, chance in enumerate((first * second).coeffs()) if k)
    with precision(160):
        found = mean_inverse([Count(n, ball(p), ball(1 - p).log()) for p in chances], shift, power)
    with precision(400):
        assert found.contains(arb(exact)) and found.rel_accuracy_bits() > 115
