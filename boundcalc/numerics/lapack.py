"""Factorisations from SciPy's LAPACK that let other threads run meanwhile.

`scipy.linalg` holds Python's global lock throughout these routines, which can take minutes. That would freeze
the progress bar, and the thread that ends the process after Ctrl-C. A call through ctypes gives the lock up.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.linalg import cython_lapack

from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles

_Argument: TypeAlias = bytes | int | float | Doubles | NDArray[np.intc]

_BLOCK = 64  # columns that LAPACK may treat at once; more would only take memory


@cache
def _routine(name: str) -> Callable[..., None]:
    """The routine as a C function. Cython exports it in a capsule, which is named by its signature."""
    if scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
        raise InputError("this SciPy was built with 64-bit integers in cython_lapack. Install a usual build")
    capsule = cython_lapack.__pyx_capi__[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None)(address_of(capsule, name_of(capsule)))


def _call(name: str, *arguments: _Argument, may_be_singular: bool = False) -> None:
    """Call a routine, with matrices in Fortran's order. Its last argument, the status INFO, is added here."""
    status = ctypes.c_int()
    _routine(name)(*map(_reference, arguments), ctypes.byref(status))
    if status.value < 0 or (status.value > 0 and not may_be_singular):
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed with the status {status.value}")


def _reference(argument: _Argument) -> object:
    if isinstance(argument, bytes):
        return argument
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.byref(ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int(argument))


def _square(matrix: Doubles) -> Doubles:
    """The matrix as LAPACK reads it, copied only if need be. A wrong shape would let LAPACK overrun it."""
    if matrix.shape != (len(matrix), len(matrix)):
        raise ValueError(f"a matrix of the shape {matrix.shape} is not square")
    return np.require(matrix, np.float64, ["F_CONTIGUOUS", "ALIGNED"])


def cholesky(matrix: Doubles, shift: float | Doubles) -> Doubles:
    """An array whose lower triangle L has LLᵀ = matrix + diag(shift). The symmetric `matrix` is spoilt."""
    matrix[np.diag_indices_from(matrix)] += shift
    factor, size = _square(matrix.T), len(matrix)
    _call("dpotrf", b"L", size, factor, max(size, 1))
    return factor


def solve_lower(factor: Doubles, right: Doubles) -> Doubles:
    """L⁻¹·right, where L is the lower triangle of `factor`."""
    return _solved("dtrtrs", (b"L", b"N", b"N"), factor, right)


def solve_upper(triangle: Doubles, right: Doubles) -> Doubles:
    """R⁻¹·right, where R is the upper triangle of `triangle`."""
    if triangle.flags.f_contiguous:
        return _solved("dtrtrs", (b"U", b"N", b"N"), triangle, right)
    return _solved("dtrtrs", (b"L", b"T", b"N"), triangle.T, right)  # Rᵀ lies in Fortran's order.


def solve_factored(factor: Doubles, right: Doubles) -> Doubles:
    """(LLᵀ)⁻¹·right, where L is the lower triangle of `factor`."""
    return _solved("dpotrs", (b"L",), factor, right)


def _solved(name: str, flags: tuple[bytes, ...], factor: Doubles, right: Doubles) -> Doubles:
    solution, size = np.array(right, np.float64, order="F"), len(factor)
    if len(solution) != size:
        raise ValueError(f"{size} equations have {len(solution)} right sides")
    if solution.size:
        _call(name, *flags, size, solution.size // size, _square(factor), size, solution, size)
    return solution


def pivot_rows(matrix: Doubles) -> NDArray[np.intp]:
    """The rows of a matrix, in the order in which Gaussian elimination with partial pivoting takes them."""
    spoilt, (rows, columns) = np.array(matrix, np.float64, order="F"), matrix.shape
    swaps, order = np.empty(min(rows, columns), np.intc), np.arange(rows)
    _call("dgetrf", rows, columns, spoilt, max(rows, 1), swaps, may_be_singular=True)
    for row, other in enumerate(swaps - 1):  # LAPACK counts from 1.
        order[row], order[other] = order[other], order[row]
    return order


def top_eigenvectors(matrix: Doubles, count: int) -> tuple[Doubles, Doubles]:
    """The `count` largest eigenvalues of a symmetric matrix, rising, and their eigenvectors in columns."""
    spoilt, size = _square(matrix.copy(order="F")), len(matrix)
    values, vectors = np.empty(size), np.empty((size, count), order="F")
    found, supports = np.empty(1, np.intc), np.empty(2 * size, np.intc)
    doubles, integers = np.empty((_BLOCK + 6) * size), np.empty(10 * size, np.intc)
    by_value, by_index, tolerance = (0.0, 0.0), (size - count + 1, size), 0.0  # LAPACK picks the tolerance.
    question = (b"V", b"I", b"L", size, spoilt, size, *by_value, *by_index, tolerance)
    answer = (found, values, vectors, size, supports)
    _call("dsyevr", *question, *answer, doubles, len(doubles), integers, len(integers))
    if found[0] != count:
        raise np.linalg.LinAlgError(f"LAPACK's dsyevr found {found[0]} of {count} eigenvalues")
    return values[:count], vectors


def jacobi_vectors(tall: Doubles) -> tuple[Doubles, Doubles]:
    """The left and the right singular vectors, in columns, of a matrix with no more columns than rows.

    Jacobi's method keeps those of small singular values accurate, however the rows and columns are scaled.
    See Drmač and Veselić, "New fast and accurate Jacobi SVD algorithm" (2008).
    """
    spoilt, (rows, columns) = np.array(tall, np.float64, order="F"), tall.shape
    values = np.empty(columns)
    left, right = np.empty((rows, columns), order="F"), np.empty((columns, columns), order="F")
    doubles = np.empty(2 * rows + 6 * columns + 2 * columns**2)
    integers = np.empty(rows + 3 * columns, np.intc)
    # Pivot rows too; give U and V; keep tiny columns; do not transpose; perturb denormal numbers away.
    flags = (b"F", b"U", b"V", b"N", b"N", b"P")
    answer = (values, left, rows, right, columns)
    _call("dgejsv", *flags, rows, columns, spoilt, rows, *answer, doubles, len(doubles), integers)
    return left, right
