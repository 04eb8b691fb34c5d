"""Tables of features and labels give the clean rows and classes, or a refusal whose way out works."""

import random
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from boundcalc import InputError, Problem
from boundcalc.errors import ON_COMMAND_LINE
from boundcalc.io.files import Layout
from boundcalc.model.targets import read_dataset

RANDOM = np.random.default_rng(0)
ROWS = 12
FEATURES = [pd.DataFrame(RANDOM.normal(size=(ROWS, 3)).round(2), columns=["a", "b", "c"]) for _ in range(2)]
CODES = [pd.Series(RANDOM.permutation(ROWS) % 3, name="y") for _ in range(2)]
CLASSES = [codes.map(dict(enumerate(["cat", "dog", "emu"]))) for codes in CODES]
NUMBERS = [pd.Series(RANDOM.normal(size=ROWS).round(2), name="y") for _ in range(2)]
IDS = RANDOM.permutation(900)[:ROWS] + 100
PATHS = [f"img/{row}.png" for row in range(ROWS)]


@pytest.fixture(autouse=True)
def in_a_folder_with_flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    token = ON_COMMAND_LINE.set(True)
    yield
    ON_COMMAND_LINE.reset(token)


def saved(name, tables, column="", **how):
    for task, table in enumerate(tables):
        table.to_csv(f"{name}{task}.csv", **{"index": False} | how)
    return [f"{name}{task}.csv{column}" for task in range(len(tables))]


def beside(tables, place, name, column):
    frames = [pd.DataFrame(table).copy() for table in tables]
    for task, frame in enumerate(frames):
        frame.insert(place, name, column[task] if len(column) == len(frames) else column)
    return frames


def assert_clean(data, labels=CLASSES):
    for task, rows, expected in zip(data.tasks, FEATURES, labels, strict=True):
        assert task.features.tolist() == rows.to_numpy().tolist()
        found = task.labels.ravel() if data.classes is None else data.classes[task.labels]
        assert found.tolist() == list(expected)


def assert_settled_by_drop(features, targets, cause, labels=CLASSES):
    with pytest.raises(InputError, match=cause) as refusal:
        read_dataset(features, targets)
    column = re.search(r"--drop ([\w=]+)", str(refusal.value))[1]
    assert_clean(read_dataset(features, targets, layout=Layout(drop=(column,))), labels)
    return column


@pytest.mark.parametrize(
    ("place", "name", "column"),
    [
        (0, "patient", IDS),
        (2, "imageId", IDS),
        (3, "user_id", IDS % 4),
        (1, "time", np.sort(IDS)),
        (3, "line", np.arange(ROWS)),
    ],
)
@pytest.mark.parametrize("form", ["file", "frame"])
def test_an_id_is_no_feature_unless_it_is_kept(place, name, column, form):
    features = beside(FEATURES, place, name, column)
    features = saved("x", features) if form == "file" else features
    assert assert_settled_by_drop(features, CLASSES, "may identify") == name
    kept = read_dataset(features, CLASSES, layout=Layout(keep=(name,)))
    assert kept.tasks[0].features[:, place].tolist() == list(column)


def test_an_id_is_found_without_a_header_and_among_the_targets():
    features = beside(FEATURES, 0, "n", IDS)
    assert_settled_by_drop(saved("x", features, header=False), CLASSES, "may identify")
    assert_settled_by_drop([frame.to_numpy() for frame in features], CLASSES, "may identify")
    assert_settled_by_drop(FEATURES, saved("y", beside(NUMBERS, 0, "plot", IDS)), "may identify", NUMBERS)


def test_what_can_only_name_the_rows_is_left_out():
    features = beside(beside(FEATURES, 3, "path", PATHS), 0, "id", IDS)
    labels = beside(CLASSES, 1, "path", PATHS)
    assert_clean(read_dataset(features, labels))
    assert_clean(read_dataset(saved("x", features, index=True), saved("y", labels, index=True)))
    listing = saved("y", beside(CLASSES, 0, "path", PATHS), header=False, sep=" ")
    with pytest.raises(InputError, match=r"too many for classes.*FILE:2"):
        read_dataset(FEATURES, listing)
    assert_clean(read_dataset(FEATURES, [f"{name}:2" for name in listing]))


def test_a_column_of_text_may_be_meant_as_the_targets(cli):
    first, second = saved("x", beside(FEATURES, 1, "site", ["north", "south"] * 6))
    done = cli(f"plan --features {first} {second}")
    assert done.code == 2 and "--targets as FILE:COLUMN" in done.err


def test_other_text_is_dropped_on_request_and_a_misspelt_name_is_refused():
    features = saved("x", beside(FEATURES, 1, "site", ["north", "south"] * 6))
    assert_settled_by_drop(features, CLASSES, "holds text")
    with pytest.raises(InputError, match=r"'sit' of --drop.*did you mean site"):
        read_dataset(features, CLASSES, layout=Layout(drop=("site", "sit")))


@pytest.mark.parametrize(("key", "other_name"), [(PATHS, "path"), (PATHS, "file"), (IDS, "path")])
def test_rows_keyed_in_another_order_are_refused(key, other_name):
    labels = [frame[::-1] for frame in beside(CLASSES, 1, other_name, key)]
    with pytest.raises(InputError, match="different orders"):
        read_dataset(
            saved("x", beside(FEATURES, 2, "path", key)),
            saved("y", labels, ":y"),
            layout=Layout(drop=("path",)),
        )


@pytest.mark.parametrize("spelling", ["{}.", "{} ", "_{}", "b'{}'", "'{}'"])
def test_one_class_in_two_spellings_is_refused(spelling):
    other = (
        CLASSES[1].map(spelling.format).str.title() if spelling == "{} " else CLASSES[1].map(spelling.format)
    )
    with pytest.raises(InputError, match="two spellings"):
        read_dataset(FEATURES, [CLASSES[0], other])


@pytest.mark.parametrize(
    "names",
    [
        ("NA", "None", "EU"),
        ("C", "C++", "C#"),
        ("a", "A", "7"),
        ("A+", "A-", "A"),
        ("v1.1", "v11", "red fir"),
    ],
)
def test_valid_class_names(names):
    labels = [codes.map(dict(enumerate(names))) for codes in CODES]
    as_bytes = [np.array(list(task), "S") for task in labels]
    for given in (labels, as_bytes, saved("y", labels), saved("z", labels, header=False)):
        assert_clean(read_dataset(FEATURES, given), labels)


@pytest.mark.parametrize("labels", [CLASSES, CODES, NUMBERS])
@pytest.mark.parametrize("index", [False, True])
def test_pandas_headers_of_nameless_columns(labels, index):
    features = [pd.DataFrame(rows.to_numpy(), index=IDS) for rows in FEATURES]
    series = [pd.Series(task.to_numpy(), index=IDS) for task in labels]
    assert_clean(read_dataset(saved("x", features, index=index), saved("y", series, index=index)), labels)
    both = saved("z", beside(features, 3, "y", series), index=index)
    assert_clean(read_dataset(both, [f"{name}:y" for name in both]), labels)


def test_a_header_above_too_few_labels_is_no_class():
    with pytest.raises(InputError, match="may be a header"):
        read_dataset(FEATURES, saved("y", [task[1:] for task in CLASSES]))


def test_whole_numbers_are_classes_unless_they_are_regressed():
    assert read_dataset(FEATURES, saved("y", [7.0 * task for task in CODES])).classes.tolist() == [0, 7, 14]
    assert read_dataset(FEATURES, CODES, regress=True).classes is None
    assert_clean(read_dataset(FEATURES, saved("y", list(map(pd.get_dummies, CLASSES)))))
    for labels in ([IDS, IDS + 1000], beside(NUMBERS, 1, "kind", CODES)):
        with pytest.raises(InputError, match="--regress"):
            read_dataset(FEATURES, labels)
    assert_clean(read_dataset(FEATURES, [IDS, IDS + 1000], regress=True), [IDS, IDS + 1000])
    with pytest.raises(InputError, match="class names"):
        read_dataset(FEATURES, CLASSES, regress=True)


def test_a_label_that_is_left_among_the_features_is_refused():
    for codes in (CODES, [CODES[0], (CODES[1] + 1) % 3 / 2]):
        assert_settled_by_drop(beside(FEATURES, 3, "code", codes), CLASSES, "code for the class")
    with pytest.raises(InputError, match="code for the class"):
        read_dataset([x.join(pd.get_dummies(y)) for x, y in zip(FEATURES, CLASSES, strict=True)], CLASSES)
    single = [task.astype(np.float32) for task in NUMBERS]
    assert_settled_by_drop(beside(FEATURES, 0, "y", single), NUMBERS, "also the label", NUMBERS)


def test_dead_constant_duplicate_and_rare_columns_are_ordinary():
    rare = np.eye(ROWS)[0] * 0.3
    rows = [
        np.column_stack([x, x, 0 * rare, 0 * rare + 1, rare, np.eye(ROWS)]).astype("f2") for x in FEATURES
    ]
    labels = [["late", *["early"] * (ROWS - 1)], ["early"] * ROWS]
    assert np.array_equal(read_dataset(rows, labels).tasks[1].features, rows[1])


def test_held_out_files_share_the_columns_and_the_classes():
    late = [CLASSES[0].replace("emu", "cat"), CLASSES[1]]
    data = read_dataset(FEATURES, late, list(zip(FEATURES, CLASSES, strict=True)))
    assert data.classes[data.tests[0].labels].tolist() == list(CLASSES[0])
    for rows, labels, cause in [
        (FEATURES[0].rename(columns={"c": "d"}), CLASSES[0], "other columns"),
        (FEATURES[0], CLASSES[0].replace("emu", "fox"), "'fox', which no task has"),
        (FEATURES[0], CODES[0], "same kind"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_dataset(FEATURES, CLASSES, [(rows, labels)] * 2)


@pytest.mark.slow
def test_the_options_work_as_flags_keys_and_arguments(cli, tmp_path):
    frames = [pd.DataFrame(rows.to_numpy()[:, :2]) for rows in FEATURES]
    clean = saved("clean", frames, header=["a", "b"])
    first, second = saved("x", beside(frames, 2, "2", np.sort(IDS)))
    (tmp_path / "p.toml").write_text(
        f'features = ["{first}", "{second}"]\ndrop = ["name=2"]\nheader = true\n'
    )
    spectrum = Problem(features=clean)._parsed.tasks[0].spectrum.value.column.doubles.tolist()
    for problem in (Problem.from_file("p.toml"), Problem(features=[first, second], drop=3, header=True)):
        assert problem._parsed.tasks[0].spectrum.value.column.doubles.tolist() == spectrum
    pair = shlex.join(saved("two", frames))
    codes = [cli(f"risk --features {pair} {flags}").code for flags in ("", "--header", "--no-header")]
    assert codes == [2, 0, 0]
    assert cli(f"risk --features {pair} --header --no-header").code == 2


def test_damaged_tables_end_in_rows_and_labels_or_in_a_refusal(tmp_path):
    rng = random.Random(1)
    pieces = [*',;\t\n "#:[]{}0-.\0é', "", "NA", "nan", "1e999", "True", "id", "\n\n"]
    tables = [
        CLASSES[0],
        CODES[0],
        NUMBERS[0],
        *beside(CLASSES[:1], 0, "path", PATHS),
        pd.get_dummies(CODES[0]),
    ]
    texts = [table.to_csv(index=index) for table in tables for index in (False, True)]
    texts += [table.to_json(orient="records") for table in tables]
    rows, outcomes = FEATURES[0].to_numpy(), set()
    for _ in range(200):
        text = rng.choice(texts)
        for _ in range(rng.randint(0, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 4]) :]
        (tmp_path / "y").write_text(text, encoding="utf-8")
        spec = "y" + rng.choice(["", "", ":1", ":y"])
        layout = Layout(drop=rng.choice([(), (), ("1",)]), header=rng.choice([None, None, True, False]))
        try:
            data = read_dataset([rows, rows], [spec, spec], layout=layout)
        except InputError as refusal:
            assert str(refusal).isprintable()
            outcomes.add("refused")
        else:
            assert len(data.tasks[0].labels) == ROWS and np.isfinite(data.tasks[0].labels).all()
            outcomes.add("numbers" if data.classes is None else "classes")
    assert outcomes == {"refused", "numbers", "classes"}
