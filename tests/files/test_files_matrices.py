"""Features, covariances and targets, from files and from Python objects."""

import numpy as np
import pytest

from boundcalc import Problem, risk
from boundcalc.errors import InputError
from boundcalc.io.files import Layout, read_matrix, read_targets

ROWS = [[2, 0.5], [1, -3], [0.25, 4], [7, 1]]
BODY = "2,0.5\n1,-3\n0.25,4\n7,1\n"
NUMBERED = "0,2,0.5\n1,1,-3\n2,0.25,4\n3,7,1\n"


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="f"):
        (tmp_path / name).write_text(content)
        return str(tmp_path / name)

    return saved


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        *(f"{corner},u,v\n{NUMBERED}" for corner in ("", "Unnamed: 0", "sample")),
        "u,v,id\n2,0.5,8\n1,-3,5\n0.25,4,6\n7,1,9\n",
        '"u" "v"\n"a" 2 0.5\n"b" 1 -3\n"c" 0.25 4\n"d" 7 1\n',
        str(ROWS),
        f'{{"rows": {ROWS}}}',
    ],
)
def test_headers_and_row_names_are_not_data(saved, content):
    assert read_matrix(saved(content)).values.tolist() == ROWS


@pytest.mark.parametrize(
    "matrix", [np.outer([1, 2, 3, 4], [1, 2, 3, 4]), [[0, 1], [1, 0], [0, 1]], np.eye(2)]
)
def test_data_that_counts_is_kept(tmp_path, matrix):
    np.savetxt(tmp_path / "f", matrix, fmt="%d", delimiter=",")
    assert np.array_equal(read_matrix(tmp_path / "f", layout=Layout(header=False)).values, matrix)


def test_a_header_of_words_needs_no_note(saved):
    assert read_matrix(saved("s1,s2\n" + BODY)).table.notes == []


def test_a_title_is_no_header_above_row_names(saved):
    assert read_matrix(saved("Inputs, first task\n1,0,0\n0,0,1\n")).values.tolist() == [[1, 0, 0], [0, 0, 1]]


def test_features_that_are_named_like_row_numbers_are_kept(saved):
    assert read_matrix(saved("i,j\n5,2\n3,4\n")).values.tolist() == [[5, 2], [3, 4]]


@pytest.mark.parametrize("form", ["%.4f", "%.3g"])
def test_a_singular_covariance_may_be_rounded(tmp_path, form):
    factor = np.random.default_rng(1).normal(size=(2, 6)) / 4
    exact = factor.T @ factor
    np.savetxt(tmp_path / "f", exact, fmt=form)
    assert np.linalg.eigvalsh(np.loadtxt(tmp_path / "f"))[0] < -1e-5 * np.linalg.norm(exact, 2)
    rounded, true = (
        risk(Problem(covariances=[m, m], n=5)).methods.grcl.exact.risk for m in (tmp_path / "f", exact)
    )
    assert float(rounded) == pytest.approx(float(true), rel=1e-2)


@pytest.mark.parametrize("content", ["1,2\n2,1\n", "0.5001,0.5100\n0.5100,0.5001\n", "100,0\n0,-0.4\n"])
def test_rounding_does_not_excuse_a_negative_eigenvalue(saved, content):
    with pytest.raises(InputError, match="not a covariance"):
        risk(Problem(covariances=[saved(content)] * 2))


def test_a_covariance_takes_the_order_of_its_rows(saved):
    assert read_matrix(saved(",v,u\nu,1,5\nv,3,1\n")).values.tolist() == [[5, 1], [1, 3]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("tensor(1.5),2\ntensor(2.5),3\n", "line 1, column 1"),
        (",u,v\na,1,5\nb,3,1\nTotal,4,6\n", "line 4 is a total"),
        ("u,v\n1,\n3,\n", "line 2.*empty"),
    ],
)
def test_a_total_or_a_bad_feature_is_refused(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_matrix(saved(content))


def test_columns_in_two_orders_are_refused(saved):
    with pytest.raises(InputError, match="different orders"):
        risk(Problem(features=[saved("u,v\n" + BODY), saved("v,u\n" + BODY, "g")]))


@pytest.mark.parametrize(
    ("content", "column", "expected"),
    [
        ("1\n-1\n1\n", "", [[1], [-1], [1]]),
        ("y\n1\n2\n3\n", "", [[1], [2], [3]]),
        ("0\n1\n0\n1\n", "", [[1], [0], [1]]),
        (",u,v\n0,1,5\n1,1,5\n2,0,2\n", "", [[1, 5], [1, 5], [0, 2]]),
        ("red fir\noak\noak\n", "", ["red fir", "oak", "oak"]),
        ("tree\noak\nnone\noak\n", "", ["oak", "none", "oak"]),
        ("tree,\noak,\nelm,\noak,\n", "", ["oak", "elm", "oak"]),
        ("Trees of the wood\n\ntree\noak\nelm\noak\n", "", ["oak", "elm", "oak"]),
        ('Trees\n""\ntree\noak\nelm\noak\n', "", ["oak", "elm", "oak"]),
        ("class 1\nclass 2\nclass 1\n", "", ["class 1", "class 2", "class 1"]),
        (",tree\n0,oak\n1,elm\n2,oak\n", "", ["oak", "elm", "oak"]),
        ("id,tree\na,oak\nb,elm\nc,oak\n", "", ["oak", "elm", "oak"]),
        ("age,tree\n5,oak\n9,elm\n5,oak\n", ":tree", ["oak", "elm", "oak"]),
        ('["pe\\u0301", "p\\u00e9", "oak"]', "", ["pé", "pé", "oak"]),
        ('["oak", "elm", "oak"]', "", ["oak", "elm", "oak"]),
    ],
)
def test_targets_keep_their_rows(saved, content, column, expected):
    assert (
        read_targets(saved(content) + column, rows=3).values.tolist()
        == np.reshape(expected, (3, -1)).tolist()
    )


@pytest.mark.parametrize(
    ("content", "rows", "cause"),
    [
        ("1\nnan\n2\n", 3, "line 2"),
        ("1\n\n2\n", 3, "line 2 is empty"),
        ("oak\n<NA>\noak\n", 3, "line 2.*missing"),
        ("u,v\n1,2\n3,\n5,6\n", 3, "line 3, column 2"),
        ("id\n1\n2\n3\n", 3, "only row numbers"),
        ("1\n2\n", 3, "2 rows.*3 samples"),
    ],
)
def test_bad_targets_in_a_file(saved, content, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_targets(saved(content), rows=rows)


def test_targets_in_memory_and_in_npy(tmp_path):
    np.save(tmp_path / "names.npy", ["b", "a", "b"])
    assert read_targets(tmp_path / "names.npy", rows=3).values.ravel().tolist() == ["b", "a", "b"]
    for numbers in (range(2), [False, True], [[0, 1]], np.arange(2).reshape(2, 1, 1)):
        assert read_targets(numbers, rows=2).values.tolist() == [[0], [1]]
    assert read_targets(ROWS, rows=4).values.tolist() == ROWS
    for bad in (["a", float("nan")], ["a", None], [1, None], np.array([1, np.inf])):
        with pytest.raises(InputError, match="entry 2"):
            read_targets(bad, rows=2)


@pytest.mark.parametrize("shape", [(4, 2, 1, 1), (4, 1, 2), (1, 4, 2)])
def test_axes_of_length_1_are_left_out(shape):
    assert read_matrix(np.reshape(ROWS, shape)).values.tolist() == ROWS


@pytest.mark.parametrize(
    ("start", "line"),
    [
        (b"PAR1\x15\x04", "pandas.read_parquet"),
        (b'\x80\x02\0\0\0\0\0\0{"x":', "safetensors.numpy.load_file"),
        (b"PK\x03\x04" + bytes(26) + b"rows/data.pkl", "weights_only=True"),
        (b"\x80\x02\x8a\x0a", "weights_only=True"),
    ],
)
def test_other_formats_are_refused_with_the_line_that_converts_them(tmp_path, start, line):
    (tmp_path / "it's").write_bytes(start)
    with pytest.raises(InputError, match=line) as refusal:
        read_matrix(tmp_path / "it's")
    assert str(tmp_path / "it's") in compile(str(refusal.value).split("`")[1], "", "exec").co_consts
