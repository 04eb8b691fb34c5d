"""Features and labels as pandas saves them give the numbers of plain arrays, or a refusal."""

import numpy as np
import pandas as pd
import pytest

from boundcalc import InputError, Problem, simulate

RANDOM = np.random.default_rng(0)
FEATURES = [pd.DataFrame(RANDOM.normal(size=(60, 3)), columns=["a", "b", "c"]) for _ in range(2)]
NUMBERS = [(x.sum(axis=1) + RANDOM.normal(size=60)).rename("y") for x in FEATURES]
CLASSES = [x.idxmax(axis=1).map({"a": "cat", "b": "dog", "c": "emu"}).rename("y") for x in FEATURES]


@pytest.fixture
def saved(tmp_path):
    def save(name, tables, index=False):
        paths = [tmp_path / f"{name}{task}.csv" for task in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            table.to_csv(path, index=index)
        return list(map(str, paths))

    return save


def run(features, targets):
    return simulate(Problem(features=features, targets=targets, n=20, k=1), runs=3)


def assert_as_arrays(result, targets, features=FEATURES):
    plain = run([x.to_numpy(float) for x in features], [y.to_numpy() for y in targets])
    assert result.methods.grcl.simulated.risk == pytest.approx(plain.methods.grcl.simulated.risk, rel=1e-9)


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("targets", [NUMBERS, CLASSES])
def test_labels_in_the_table_of_features_are_no_feature(saved, targets, index):
    tables = saved("all", [pd.concat([y, x], axis=1) for x, y in zip(FEATURES, targets, strict=True)], index)
    assert_as_arrays(run(tables, [f"{path}:y" for path in tables]), targets)


def test_labels_that_are_left_among_the_features_are_refused():
    with pytest.raises(InputError, match=r"column y of the features is also the label"):
        run([x.assign(y=y) for x, y in zip(FEATURES, NUMBERS, strict=True)], NUMBERS)


def test_true_and_false_are_1_and_0(saved):
    features = [x.assign(large=x.a > 0) for x in FEATURES]
    assert_as_arrays(
        run(saved("x", features), saved("y", list(map(pd.get_dummies, CLASSES)))), CLASSES, features
    )


@pytest.mark.parametrize("as_files", [False, True])
def test_names_that_disagree_are_refused(saved, as_files):
    def given(name, tables):
        return saved(name, tables, index=True) if as_files else tables

    first, second = map(pd.get_dummies, CLASSES)
    for other in (second.iloc[:, ::-1], second.rename(columns={"emu": "fox"})):
        with pytest.raises(InputError, match="same columns in one order"):
            run(FEATURES, given("y", [first, other]))
    with pytest.raises(InputError, match="from column 2 on"):
        run(given("x", [FEATURES[0], FEATURES[1].set_axis(["A", "c", "d"], axis=1)]), NUMBERS)
    shuffled = [x.sample(frac=1, random_state=0) for x in FEATURES]
    with pytest.raises(InputError, match="rows in different orders"):
        run(given("x", shuffled), given("y", NUMBERS))
    alike = [y[x.index] for x, y in zip(shuffled, NUMBERS, strict=True)]
    assert_as_arrays(run(given("x", shuffled), given("y", alike)), alike, shuffled)


def test_categories_are_classes_even_if_they_are_numbers():
    codes = [y.map({"cat": 1, "dog": 2, "emu": 3}).astype("category") for y in CLASSES]
    assert_as_arrays(run(FEATURES, codes), CLASSES)


def test_the_header_of_a_nameless_series_is_told_by_the_number_of_rows(saved):
    result = run(FEATURES, saved("y", [y.rename(None) for y in NUMBERS]))
    assert_as_arrays(result, NUMBERS)
    assert not any("y0.csv" in note for note in result.warnings)
