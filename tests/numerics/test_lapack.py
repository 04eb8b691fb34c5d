"""Each factorisation has its defining property, whatever the layout, and lets other threads run."""

import sys
import threading

import numpy as np
import pytest
import scipy
from scipy import linalg

from boundcalc import InputError
from boundcalc.numerics import lapack

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda matrix: np.repeat(matrix, 2, axis=1)[:, ::2],
}
layouts = pytest.mark.parametrize("laid", LAYOUTS.values(), ids=LAYOUTS)
sizes = pytest.mark.parametrize("size", [1, 2, 7, 150])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def gram(size):
    rows = normal(2 * size, size)
    return rows.T @ rows / size + np.eye(size)


@layouts
@sizes
def test_the_solutions_meet_their_equations(size, laid):
    matrix, shift, right = gram(size), np.arange(size) + 1.0, laid(normal(size, 3))
    factor = lapack.cholesky(laid(matrix.copy()), shift)
    lower, shifted = np.tril(factor), matrix + np.diag(shift)
    assert lower @ lower.T == pytest.approx(shifted, abs=1e-12)
    assert shifted @ lapack.solve_factored(laid(factor), right) == pytest.approx(right, abs=1e-12)
    assert lower @ lapack.solve_lower(laid(factor), right) == pytest.approx(right, abs=1e-12)
    assert lower.T @ lapack.solve_upper(laid(factor.T), right) == pytest.approx(right, abs=1e-12)
    assert lower @ lapack.solve_lower(factor, right[:, 0]) == pytest.approx(right[:, 0], abs=1e-12)
    assert (right == normal(size, 3)).all()


@layouts
@sizes
def test_the_top_eigenvectors_of_a_planted_spectrum(size, laid):
    basis, spectrum, count = np.linalg.qr(normal(size, size))[0], np.arange(size) + 1.0, (size + 1) // 2
    matrix = laid(basis * spectrum @ basis.T)
    values, vectors = lapack.top_eigenvectors(matrix, np.int64(count))
    assert values == pytest.approx(spectrum[-count:], abs=1e-11)
    assert np.abs(basis[:, -count:].T @ vectors) == pytest.approx(np.eye(count), abs=1e-11)
    assert (matrix == basis * spectrum @ basis.T).all()


@layouts
@sizes
def test_singular_vectors_far_below_the_rounding_of_the_largest(size, laid):
    basis, scales = np.linalg.qr(normal(size + 3, size))[0], np.logspace(-60, 0, size)
    left, right = lapack.jacobi_vectors(laid(basis * scales))
    assert np.abs(basis.T @ left) == pytest.approx(np.eye(size)[::-1], abs=1e-12)
    assert np.abs(right) == pytest.approx(np.eye(size)[::-1], abs=1e-12)


@layouts
@pytest.mark.parametrize("matrix", [normal(9, 4), normal(4, 9), normal(6, 6) * [1, 0, 1, 1, 0, 1]])
def test_the_pivot_rows_are_scipys(matrix, laid):
    places = linalg.lu(matrix, p_indices=True)[0]
    assert lapack.pivot_rows(laid(matrix)).tolist() == np.argsort(places).tolist()


def test_no_equations_have_an_empty_solution():
    factor = lapack.cholesky(np.empty((0, 0)), 1.0)
    assert lapack.solve_factored(factor, np.empty((0, 2))).shape == (0, 2)


def test_what_has_no_solution_is_an_error():
    with pytest.raises(np.linalg.LinAlgError, match="dpotrf"):
        lapack.cholesky(-np.eye(3), 0.0)
    with pytest.raises(np.linalg.LinAlgError, match="dtrtrs"):
        lapack.solve_upper(np.zeros((2, 2)), np.ones(2))
    with pytest.raises(ValueError, match="not square"):
        lapack.solve_lower(np.ones((3, 2)), np.ones(3))
    with pytest.raises(ValueError, match="3 equations have 2 right sides"):
        lapack.solve_lower(np.eye(3), np.ones(2))


def test_a_build_with_wider_integers_is_refused(monkeypatch):
    build = {"Build Dependencies": {"blas": {"cython blas ilp64": True}}}
    monkeypatch.setattr(scipy, "show_config", lambda mode: build)
    lapack._routine.cache_clear()
    with pytest.raises(InputError, match="64-bit integers"):
        lapack.cholesky(np.eye(2), 0.0)


def test_another_thread_runs_during_a_routine():
    """With no switching between threads, the watcher sees a half-done matrix only if the lock is given up."""
    size, half_done, finished = 1500, threading.Event(), threading.Event()
    matrix = np.eye(size)

    def watch():
        while not finished.wait(1e-4):
            if matrix[0, 0] == 2 and matrix[-1, -1] == 4:
                half_done.set()

    interval, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(1000)
    watcher.start()
    try:
        for _ in range(50):  # A busy machine may not get round to the watcher at first.
            np.fill_diagonal(matrix, 1)
            lapack.cholesky(matrix, 3.0)
            if half_done.is_set():
                break
    finally:
        finished.set()
        watcher.join()
        sys.setswitchinterval(interval)
    assert half_done.is_set()
