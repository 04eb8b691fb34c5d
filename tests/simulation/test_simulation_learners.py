"""The simulated methods against the definitions, on the same literal design matrices."""

from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq, fmpq_mat
from mpmath import mp

from boundcalc.model.learners import GRCL, JOINT, OCL, REPLAY, PlainKnobs
from boundcalc.model.sigma import EmpiricalSigma, TopK
from boundcalc.results.methods import Moments
from boundcalc.simulation import designs, onehot
from boundcalc.simulation.dense import Learners, Principal, Recipe
from boundcalc.simulation.least_squares import NestedFits, Rows, generic_rank, numerical_rank, squared_norms


def literal_step(w, x, y, penalty):
    return w + np.linalg.pinv(x.T @ x + penalty) @ x.T @ (y - x @ w)


@pytest.mark.parametrize("seed", range(10))
def test_counts_give_what_one_hot_design_matrices_give(seed):
    random = np.random.default_rng(seed)
    d, sizes = 7, (9, 5, 6)
    w = random.normal(size=d)
    xs = [np.eye(d + 1)[random.integers(0, d + 1, n), :d] for n in sizes]  # with zero inputs
    noises = [random.normal(size=n) for n in sizes]
    ys = [x @ w + noise for x, noise in zip(xs, noises, strict=True)]
    pulls = [random.uniform(0, 3, d) * random.integers(0, 2, d) for _ in range(2)]
    counts = [x.sum(axis=0) for x in xs]
    seen_twice = [np.where(c >= 2, c, 0) for c in (counts[0], counts[0] + counts[1])]

    expected = [np.linalg.lstsq(np.vstack(xs), np.concatenate(ys))[0]]
    for diagonals in (np.zeros((2, d)), pulls, seen_twice):
        fitted = np.linalg.lstsq(xs[0], ys[0])[0]
        for x, y, diagonal in zip(xs[1:], ys[1:], diagonals, strict=True):
            fitted = literal_step(fitted, x, y, np.diag(diagonal))
        expected.append(fitted)

    fitted = np.zeros(d)
    for task in range(3):
        x, y = (np.concatenate([*(part[:4] for part in data[:task]), data[task]]) for data in (xs, ys))
        fitted = literal_step(fitted, x, y, np.zeros((d, d)))
    expected.append(fitted)

    stored = [onehot.Sightings(x[:4].sum(axis=0), x[:4].T @ e[:4]) for x, e in zip(xs, noises, strict=True)]
    tasks = [onehot.Sightings(c, x.T @ noise) for c, x, noise in zip(counts, xs, noises, strict=True)]
    drawn = onehot.Drawn(tasks, {4: stored})
    empirical = onehot.empirical_pulls(2, [1, 1, 1], PlainKnobs(), drawn)
    cases = [(JOINT, []), (OCL, [0, 0]), (GRCL, pulls), (GRCL, empirical), (REPLAY, [0, 0])]
    found = [
        onehot.Routine(learner.fit, PlainKnobs(), [1, 1, 1], 4, lambda _, a=a: a).errors(-w, drawn)
        for learner, a in cases
    ]
    np.testing.assert_allclose(found, expected - w, atol=1e-12)


def rational(array):
    return fmpq_mat(*array.shape, [fmpq(*Fraction(x).as_integer_ratio()) for x in array.ravel().tolist()])


def identity(size):
    return rational(np.eye(size))


def pseudo_inverse(a):
    """From a factorisation a = c·f of full rank, in exact arithmetic."""
    reduced, rank = a.rref()
    rows = reduced.tolist()[:rank]
    pivots = [next(j for j, x in enumerate(row) if x) for row in rows]
    f, c = fmpq_mat(rows), fmpq_mat([[row[j] for j in pivots] for row in a.tolist()])
    return f.transpose() * (c.transpose() * a * f.transpose()).inv() * c.transpose()


def exact_errors(w, xs, penalties):
    """The squared bias and the variance of each coordinate."""
    d = len(w)
    bias, covariance = rational(-w[:, None]), fmpq_mat(d, d)
    for x, penalty in zip(xs, penalties, strict=True):
        gram = rational(x).transpose() * rational(x)
        inverse = pseudo_inverse(gram + penalty)
        keep = identity(d) - inverse * gram
        bias, covariance = keep * bias, keep * covariance * keep.transpose() + inverse * gram * inverse
    return np.array([[int(x.p) / int(x.q) for x in (bias[i, 0] ** 2, covariance[i, i])] for i in range(d)])


def factor_of(spectrum, random, n):
    design = designs.Diagonal(spectrum, 0 * spectrum)
    return design.coloured(design.draw(random, n).white.inputs)


def learners_on(w, xs, samples, rank):
    """The labels have a column for the bias, and one for each row's noise."""
    noises = np.vsplit(np.eye(sum(map(len, xs)) + 1)[1:], np.cumsum(list(map(len, xs)))[:-1])
    return Learners(-w[:, None], list(map(Rows, xs, noises)), samples, rank, None)


def graded_problem(random, decades, mixed_supports):
    d, n = int(random.integers(2, 13)), random.integers(1, 9, 2).tolist()
    spectra = 10.0 ** -random.uniform(0, decades, (2, d))
    if mixed_supports:
        spectra[:, 1:] *= random.integers(0, 2, (2, d - 1))
    data = [factor_of(s, random, size) for s, size in zip(spectra, n, strict=True)]
    return spectra, n, data, random.normal(size=d)


@pytest.mark.parametrize("mixed_supports", [False, True])
@pytest.mark.parametrize("decades", [1, 20])
@pytest.mark.parametrize("seed", range(8))
def test_dense_methods_match_exact_arithmetic(seed, decades, mixed_supports):
    random = np.random.default_rng(seed)
    spectra, n, data, w = graded_problem(random, decades, mixed_supports)
    d, xs = len(w), data
    learners = learners_on(w, xs, n, generic_rank)
    zero, ridge = fmpq_mat(d, d), 10.0 ** -random.uniform(-1, decades, d)
    partial = ridge * (np.arange(d) % 2)
    cases = [
        (learners.errors(Recipe(JOINT.fit)), exact_errors(w, [np.vstack(xs)], [zero])),
        *(
            (learners.errors(penalty), exact_errors(w, xs, [zero, matrix]))
            for penalty, matrix in (
                (Recipe(OCL.fit), zero),
                (Recipe(GRCL.fit, diagonals=[ridge]), rational(np.diag(ridge))),
                (Recipe(GRCL.fit, diagonals=[partial]), rational(np.diag(partial))),
                (
                    Recipe(GRCL.fit, sampled=EmpiricalSigma),
                    rational(xs[0]).transpose() * rational(xs[0]) * fmpq(n[1], n[0]),
                ),
            )
        ),
    ]
    for errors, expected in cases:
        found = np.column_stack([errors[:, 0] ** 2, np.square(errors[:, 1:]).sum(axis=1)])
        weights = spectra.sum(axis=0)
        np.testing.assert_allclose(weights @ found, weights @ expected, rtol=1e-6, atol=1e-28)


@pytest.mark.parametrize(("n", "d"), [(30, 6), (5, 9), (5, 60)])
def test_top_k_is_the_low_rank_part_of_the_empirical_covariance(n, d):
    random = np.random.default_rng(n + d)
    xs = [random.normal(size=(size, d)) for size in (n, 2 * n, 2 * n)]
    w, k = random.normal(size=d), 3
    learners = learners_on(w, xs, list(map(len, xs)), numerical_rank)
    errors = learners.errors(Recipe(GRCL.fit, size=k, sampled=TopK))

    noises = [random.normal(size=len(x)) for x in xs]
    fitted = np.linalg.lstsq(xs[0], xs[0] @ w + noises[0])[0]
    for task in (1, 2):
        values, vectors = np.linalg.eigh(sum(x.T @ x / len(x) for x in xs[:task]))
        sigma = vectors[:, -k:] * values[-k:] @ vectors[:, -k:].T
        x = xs[task]
        system = np.linalg.pinv(x.T @ x + len(x) * sigma, rtol=1e-12)
        fitted = fitted + system @ x.T @ (x @ w + noises[task] - x @ fitted)
    np.testing.assert_allclose(errors @ np.concatenate([[1], *noises]), fitted - w, atol=1e-9)


@pytest.mark.parametrize("n", [8, 40])
def test_top_k_finds_directions_far_below_the_largest(n):
    d, k = 10, 7
    spectrum = np.random.default_rng(1).permutation(1e-10 ** np.arange(d))
    factor = factor_of(spectrum, np.random.default_rng(n), n)
    anchor = Principal(factor, min(n, d)).top(k)
    with mp.workdps(250):
        matrix = mp.matrix(factor.tolist())
        values, vectors = mp.eigsy(matrix.T * matrix)
        top = vectors[:, d - k :]
        expected = np.array((top * mp.diag(values[d - k :]) * top.T).tolist(), dtype=float)
    scales = np.sqrt(np.outer(spectrum, spectrum))
    np.testing.assert_allclose(anchor.T @ anchor / scales, expected / scales, atol=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_nested_fits_are_the_literal_ones_at_every_size(seed):
    """On sparse rows, so that new directions come late and between old ones."""
    random = np.random.default_rng(seed)
    d, n, more = random.integers(2, 12), random.integers(1, 15), random.choice([5, 90])
    x, rows = (
        random.integers(-2, 3, (m, d)) * (random.random((m, d)) < 0.9 ** (2 * np.arange(d))) * 1.0
        for m in (n, more)
    )
    y, labels = random.normal(size=(n, 2)), random.normal(size=(more, 2))
    counts = np.array([0, 1, 2, 4, more - 1, more])
    before = random.normal(size=(d, len(counts), 2))
    fits = NestedFits(Rows(x, y), np.linalg.matrix_rank(x))
    free = np.linalg.qr(random.normal(size=(d, d)))[0]
    found = fits.errors(before, rows, counts, labels), fits.errors(before, rows, counts)
    frozen = fits.errors(before, free, counts, frozen=True)
    for place, count in enumerate(counts):
        w, stacked = before[:, place], np.vstack([x, rows[:count]])
        for errors, held in zip(found, (labels[:count], rows[:count] @ w), strict=True):
            expected = w + np.linalg.pinv(stacked, rtol=1e-10) @ (np.vstack([y, held]) - stacked @ w)
            np.testing.assert_allclose(errors[:, place], expected, atol=1e-9)
        moving = free[count:].T
        expected = w + moving @ np.linalg.pinv(x @ moving, rtol=1e-10) @ (y - x @ w)
        np.testing.assert_allclose(frozen[:, place], expected, atol=1e-8)
    measure, shared = designs.Correlated(random.normal(size=(d, d)), np.zeros((d, 1))), before[:, :1]
    for memory in ((rows, counts, labels), (rows, counts), (free, np.arange(d + 1), None, True)):
        expected = np.square(np.tensordot(measure.root, fits.errors(shared, *memory), 1)).sum(axis=(0, 2))
        np.testing.assert_allclose(
            fits.risks(measure.images, shared, *memory), expected, rtol=1e-8, atol=1e-15
        )


@pytest.mark.parametrize("rest", [1, 1e-3, 1e-9])
def test_squared_norms_keep_their_digits_where_the_terms_cancel(rest):
    random = np.random.default_rng(0)
    left, right, remainder = random.normal(size=(3, 6, 6))
    start, weights = rest * remainder - left @ right, np.tri(7, 6, -1)
    expected = [np.square(rest * remainder - left[:, j:] @ right[j:]).sum() for j in range(7)]
    np.testing.assert_allclose(
        squared_norms(start, left, weights, right), expected, rtol=1e-11 + 1e-14 / rest
    )


def agree(first, second):
    """Whether two sets of draws, one a row, have the same means."""
    gap = np.mean(first, axis=0) - np.mean(second, axis=0)
    return np.all(np.abs(gap) < 4 * np.sqrt((np.var(first, axis=0) + np.var(second, axis=0)) / len(first)))


@pytest.mark.slow
@pytest.mark.parametrize("n", [2, 7])
@pytest.mark.parametrize("resampled", [False, True])
def test_factors_and_sketches_are_distributed_as_those_of_literal_rows(n, resampled):
    random, d, buckets = np.random.default_rng(n), 3, 3
    root, pool = random.normal(size=(d, d)), random.normal(size=(5, d))
    offset = np.zeros((d, 1))
    design = designs.Resampled(root, offset, pool) if resampled else designs.Correlated(root, offset)

    def statistics(x, sketch):
        gram, sketched = x.T @ x, sketch.T @ sketch
        return [*gram[0], *sketched[0], *(gram @ gram)[0], *(gram @ sketched)[0], *(sketched @ sketched)[0]]

    ours, literal = [], []
    for _ in range(1500):
        sample = design.draw(random, n)
        ours.append(statistics(sample.white.inputs @ root, sample.sketch(random, buckets) @ root))
        x = (pool[random.integers(0, 5, n)] if resampled else random.normal(size=(n, d))) @ root
        hashing = np.eye(buckets)[:, random.integers(0, buckets, n)] * random.choice([-1, 1], n)
        literal.append(statistics(x, hashing @ x))
    assert agree(ours, literal)


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_merged_batches_give_the_mean_and_standard_error_of_all_runs(scale):
    values = np.random.default_rng(0).exponential(size=(2, 50))
    first, second, third = (Moments.of(scale * part) for part in np.hsplit(values, [1, 20]))
    total = first.merged(second).merged(third)
    np.testing.assert_allclose(total.mean / scale, values.mean(axis=1))
    np.testing.assert_allclose(total.stderr / scale, values.std(axis=1, ddof=1) / np.sqrt(50))


@pytest.mark.parametrize("n", [20, 10**12, 10**24, 10**30])
def test_a_factor_has_the_rank_of_its_rows_at_any_n(n):
    random = np.random.default_rng(0)
    white = random.standard_normal((20, 3)) @ random.standard_normal((3, 5)) * (n / 20) ** 0.5
    assert len(designs.factorised(white, n).inputs) == 3
