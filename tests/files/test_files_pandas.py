"""A Problem takes pandas objects, and whatever NumPy can convert."""

import numpy as np
import pytest

from boundcalc import Problem, risk
from boundcalc.errors import InputError
from boundcalc.io.files import read_targets

pd = pytest.importorskip("pandas")


class Tensor:
    def __array__(self, dtype=None, copy=None):
        return np.array([1.0, 4.0, 3.0])


def grcl(*spectra, **options):
    return float(risk(Problem(*spectra, n=5, design="onehot", **options)).methods.grcl.exact.risk)


@pytest.mark.parametrize(
    "given",
    [
        pd.Series([1, 4, 3]),
        pd.Series([1, 4, 3], index=[0, 1, 2], dtype="Int64"),
        pd.DataFrame({"count": [1, 4, 3]}),
        Tensor(),
        [[1], [4], [3]],
        [np.int8(1), np.float32(4), np.array(3.0)],
    ],
    ids=lambda given: type(given).__name__,
)
def test_values_without_labels_pair_by_position(given):
    assert grcl(given, range(1, 4), w=[3, 1, 2]) == pytest.approx(
        grcl("1,4,3", "1,2,3", w="3,1,2"), rel=1e-12
    )


@pytest.mark.parametrize("labels", ["abc", [7, 0, 1]])
def test_the_index_of_a_series_is_its_labels(labels):
    first, second = pd.Series([5, 3, 2], index=list(labels)), pd.Series([1, 3, 6], index=list(labels))
    assert grcl(first, second[::-1]) == pytest.approx(grcl("5,3,2", "1,3,6"), rel=1e-12)


def test_frames_and_nested_lists_as_matrices():
    first, second = np.random.default_rng(0).normal(size=(2, 9, 3)) / 3
    frame = pd.DataFrame(first, index=range(10, 19), columns=list("abc"))
    assert grcl(features=[frame, second.tolist()]) == pytest.approx(grcl(features=[first, second]), rel=1e-12)
    assert grcl(covariances=[frame.cov()] * 2) == pytest.approx(grcl(covariances=[np.cov(first.T)] * 2))
    with pytest.raises(InputError, match="column 4 'name' holds text"):
        grcl(features=[frame.assign(name="x"), frame])


def test_targets_from_pandas():
    names = pd.Series(["b", "a", "b"], index=[5, 2, 9], dtype="category")
    assert read_targets(names, rows=3).values.ravel().tolist() == ["b", "a", "b"]
    assert read_targets(pd.DataFrame({"u": [1, 2], "v": [True, False]}), rows=2).values.tolist() == [
        [1, 1],
        [2, 0],
    ]
    with pytest.raises(InputError, match="entry 2"):
        read_targets(pd.Series([1, None], dtype="Int64"), rows=2)


@pytest.mark.parametrize("written", [float, str])
def test_one_bad_entry_among_numbers_is_refused_and_does_not_make_them_names(written):
    numbers = np.random.default_rng(0).normal(size=(20, 2))
    spoilt = np.array([*map(written, numbers[:-1, 0].tolist()), "oops"], dtype=object)
    frame = pd.DataFrame({"a": spoilt, "b": numbers[:, 1]})
    with pytest.raises(InputError, match=r"row 20.*oops"):
        Problem(features=[frame, frame])
    with pytest.raises(InputError, match=r"20.*oops"):
        read_targets(spoilt, rows=20, origin="the labels")
