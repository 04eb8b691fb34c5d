"""Arrays, mappings and matrices, and the limits on what a file may claim."""

import io
import os
import pickle
import sys
import zipfile
from collections import Counter
from fractions import Fraction as F
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import format as npy

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.io.files import Layout, from_array, from_mapping, read_column, read_matrix


def read(path, labels=None):
    return read_column(str(path), base=Path(), layout=Layout(labels=labels), signed=False)


def header(shape, descr="<f8"):
    stream = io.BytesIO()
    npy.write_array_header_1_0(stream, {"shape": shape, "fortran_order": False, "descr": descr})
    return stream.getvalue()


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", "i1", ">u4", "c16", np.longdouble])
@pytest.mark.parametrize("shape", [(3,), (3, 1), (1, 3)])
def test_npy_types_and_shapes(tmp_path, dtype, shape):
    np.save(tmp_path / "a.npy", np.array([5, 3, 0], dtype).reshape(shape))
    column = read(tmp_path / "a.npy", labels="word")
    assert (column.doubles.tolist(), column.exact, column.labels, column.notes) == ([5, 3, 0], None, None, ())


def test_columns_and_archives(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray([[4.0, 2], [3, 1]]))
    assert read(tmp_path / "a.npy:2").doubles.tolist() == [2, 1]
    np.savez_compressed(tmp_path / "a.npz", mu=[0.1, 0.2, 0.7], lam=[3, 2, 1], word=["a", "a", "b"])
    assert read(tmp_path / "a.npz:lam").doubles.tolist() == [3, 2, 1]
    summed = read(tmp_path / "a.npz:mu", labels="word")
    assert (summed.labels, list(summed.exact)) == (["a", "b"], [F(0.1) + F(0.2), F(0.7)])
    for name, words in {"a.npy": "shape", "a.npz": "'mu', 'lam'", "a.npz:lamb": "mean lam"}.items():
        with pytest.raises(InputError, match=words):
            read(tmp_path / name)


def test_array_is_cleaned_in_a_copy():
    given = np.array([1 + 1e-17j, -1e-17])
    column = from_array(given, origin="mu", signed=False)
    assert (column.doubles.tolist(), len(column.notes)) == ([1, 0], 2)
    given = np.array([1, -1e-17])
    from_array(given, origin="mu", signed=False)
    assert given.flags.writeable
    assert given[1] == -1e-17
    assert not np.shares_memory(given, from_array(given, origin="w", signed=True).doubles)


def test_round_off_depends_on_precision():
    assert from_array(np.array([1, -1e-7], np.float32), origin="mu", signed=False).doubles[1] == 0
    with pytest.raises(InputError, match=r"entry 2.*negative"):
        from_array(np.array([1, -1e-7]), origin="mu", signed=False)


@pytest.mark.parametrize(
    "array",
    [np.array([1, np.nan]), np.array([]), np.array(["1"]), np.array([1, 1j]), np.ma.masked_less([1, 2], 2)],
)
def test_bad_arrays(array):
    with pytest.raises(InputError, match="mu"):
        from_array(array, origin="mu", signed=True)


def test_exact_values_of_objects():
    assert list(from_array(np.array([2**62 + 1, 1]), origin="mu", signed=False).exact) == [2**62 + 1, 1]
    column = from_mapping({"a": 0.1, "b": F(1, 3), "c": np.int64(2), "d": 10**30}, origin="mu", signed=False)
    assert list(column.exact) == [F(1, 10), F(1, 3), 2, 10**30]
    column = from_mapping(Counter("abca"), origin="mu", signed=False)
    assert (column.labels, column.doubles.tolist(), column.exact) == (["a", "b", "c"], [2, 1, 1], None)
    for bad in (None, float("nan"), [1], True, -1, 10**5000):
        with pytest.raises(InputError, match="label 'b'"):
            from_mapping({"a": 1, "b": bad}, origin="mu", signed=False)


def test_pickles_never_run(tmp_path):
    class Trace:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(tmp_path / "a.npy", np.array([Trace()]))
    np.savez(tmp_path / "a.npz", np.array([Trace()]))
    (tmp_path / "b.npy").write_bytes(pickle.dumps(Trace()))
    for name in ("a.npy", "a.npz", "b.npy"):
        with pytest.raises(InputError, match="never loaded"):
            read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (header((10**15,)), "too large"),
        (header((10**7,)) + bytes(8), "damaged"),
        (header((-1,)), "damaged"),
        (header((1,)) + bytes(16), "goes on"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "damaged"),
    ],
)
def test_lying_headers(tmp_path, content, words):
    (tmp_path / "a.npy").write_bytes(content)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("a.npy", content)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match=words):
            read(tmp_path / name)


def test_size_limits(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "bomb.npz", np.zeros(10**5))
    (tmp_path / "big.txt").write_text("1\n" * 10**4)
    (tmp_path / "many.txt").write_text("1\n" * 200)
    monkeypatch.setattr(limits, "FILE_BYTES", 10**4)
    monkeypatch.setattr(limits, "FILE_ENTRIES", 100)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1" * 10**7)))
    for spec in (tmp_path / "bomb.npz", tmp_path / "big.txt", tmp_path / "many.txt", "-"):
        with pytest.raises(InputError, match="limit"):
            read(spec)
    assert sys.stdin.buffer.tell() < 10**7


def test_common_denominator_limit(monkeypatch):
    column = from_mapping({str(i): F(1, i) for i in range(1, 400)}, origin="mu", signed=False)
    assert column.total() == sum(F(1, i) for i in range(1, 400))
    monkeypatch.setattr(limits, "COMMON_DENOMINATOR", 100)
    with pytest.raises(InputError, match="decimals"):
        column.total()


@pytest.mark.skipif(not Path("/dev/zero").exists(), reason="needs /dev/zero")
def test_endless_device():
    with pytest.raises(InputError, match="device"):
        read("/dev/zero")


def test_matrices(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(4, 3))
    np.save(tmp_path / "a.npy", matrix)
    np.savez(tmp_path / "a.npz", x=matrix, y=[1.0])
    np.savetxt(tmp_path / "a.txt", matrix, header="made here")
    np.savetxt(tmp_path / "a.csv", matrix, delimiter=",", header="a,b,c", comments="")
    for spec in ("a.npy", "a.npz:x", "a.txt", "a.csv"):
        assert np.array_equal(read_matrix(spec, base=tmp_path).values, matrix)
    (tmp_path / "index.csv").write_text(",0,1,2\n0,0.5,1.5,2.5\n")
    assert read_matrix("index.csv", base=tmp_path).values.tolist() == [[0.5, 1.5, 2.5]]
    (tmp_path / "ragged.txt").write_text("1 2\n3\n4 5\n")
    (tmp_path / "huge.txt").write_text("1 2\n3 1e400\n")
    refused = {
        "a.npz:y": "shape",
        "ragged.txt": "line 2",
        "huge.txt": "line 2, column 2",
    }
    for spec, words in refused.items():
        with pytest.raises(InputError, match=words):
            read_matrix(spec, base=tmp_path)
