"""Reading and shifting images, and refusing bad options. None of this needs PyTorch."""

import gzip
import struct
import subprocess
import sys

import numpy as np
import pytest

from boundcalc import InputError
from boundcalc.commands.train.images import Labelled, hold_out, read_images, task_inputs
from boundcalc.commands.train.result import TrainSettings, learners

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x_train": RANDOM.integers(256, size=(20, 28, 28), dtype=np.uint8),
    "y_train": RANDOM.integers(10, size=20, dtype=np.uint8),
    "x_test": RANDOM.integers(256, size=(10, 28, 28), dtype=np.uint8),
    "y_test": RANDOM.integers(10, size=10, dtype=np.uint8),
}
IDX = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")


def settings(shift, angle=None):
    return TrainSettings(shift=shift, angle=angle, epochs=1, lr=1e-3, coefficient=1, samples=1000)


def write_idx(folder, name="{}-ubyte".format, pack=bytes):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name(stem) for stem in IDX]
    for path, array in zip(paths, ARRAYS.values(), strict=True):
        header = struct.pack(f">{1 + array.ndim}I", 2048 + array.ndim, *array.shape)
        path.write_bytes(pack(header + array.tobytes()))
    return paths


def write_npz(folder, save=np.savez, **changed):
    save(folder / "mnist.npz", **{key: a for key, a in (ARRAYS | changed).items() if a is not None})
    return folder / "mnist.npz"


def assert_as_written(split):
    for part, (images, labels) in zip(("train", "test"), split, strict=True):
        np.testing.assert_allclose(images, ARRAYS[f"x_{part}"] / 255, rtol=2e-7)
        np.testing.assert_array_equal(labels, ARRAYS[f"y_{part}"])


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("{}-ubyte".format, bytes),
        ("{}-ubyte.gz".format, gzip.compress),
        ("{}-ubyte.gz".format, bytes),
        ("emnist-mnist-{}-ubyte".format, bytes),
        (lambda stem: stem.replace("-idx", ".idx") + "-ubyte", bytes),
    ],
)
def test_idx_files_as_they_are_downloaded(tmp_path, name, pack):
    paths = write_idx(tmp_path / "raw", name, pack)
    for path in (tmp_path, tmp_path / "raw", paths[0], paths[3]):
        assert_as_written(read_images(path))


def test_two_sets_in_one_folder_are_not_mixed(tmp_path):
    write_idx(tmp_path)[1].write_bytes(b"damaged")
    fashion = write_idx(tmp_path, "fashion-{}-ubyte".format)
    assert_as_written(read_images(fashion[0]))
    with pytest.raises(InputError, match="several sets"):
        read_images(tmp_path)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x / 255,
        lambda x: x.astype(">f8"),
        lambda x: x.reshape(-1, 784),
        lambda x: x[..., None],
        lambda x: x[:, None],
        np.asfortranarray,
    ],
)
def test_npz_in_the_forms_that_people_save(tmp_path, form):
    changed = {key: form(ARRAYS[key]) for key in ("x_train", "x_test")}
    assert_as_written(read_images(write_npz(tmp_path, y_test=ARRAYS["y_test"][:, None] * 1.0, **changed)))


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"y_test": None}, "no array y_test"),
        ({"x_train": np.ones((20, 32, 32, 3))}, "28×28"),
        ({"x_train": np.float64(1)}, "28×28"),
        ({"y_train": np.zeros(19)}, "one label each"),
        ({"y_train": np.eye(20, 10)}, "one label each"),
        ({"y_train": np.arange(20)}, "0 to 9"),
        ({"y_train": np.full(20, 0.5)}, "0 to 9"),
        ({"y_train": np.full(20, "3")}, "0 to 9"),
        ({"y_train": np.full(20, None)}, "(?i)pickle"),
        ({"x_test": np.full((10, 28, 28), np.nan)}, "0 to 255"),
        ({"x_test": ARRAYS["x_test"] - 128.0}, "0 to 255"),
        ({"x_test": np.zeros((10, 28, 28))}, "blank"),
        ({"x_test": np.ones((0, 28, 28)), "y_test": np.ones(0)}, "at least 10"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(tmp_path, changed, cause):
    with pytest.raises(InputError, match=cause):
        read_images(write_npz(tmp_path, **changed))


def damaged(content, random):
    """Cuts, and changed bytes: anywhere, and in the headers at either end."""
    for _ in range(40):
        yield content[: random.integers(len(content))]
        for place in (
            random.integers(len(content)),
            *random.integers(min(160, len(content)), size=2) * [1, -1],
        ):
            changed = bytearray(content)
            changed[place] ^= int(random.integers(1, 256))
            yield changed


@pytest.mark.parametrize("kind", ["npz", "packed npz", "packed images", "packed labels"])
def test_damage_is_refused_or_harmless(tmp_path, kind):
    if "npz" in kind:
        path = write_npz(tmp_path, np.savez if kind == "npz" else np.savez_compressed)
    else:
        path = write_idx(tmp_path, "{}-ubyte.gz".format, gzip.compress)["labels" in kind]
    for content in damaged(path.read_bytes(), np.random.default_rng(1)):
        path.write_bytes(content)
        try:
            assert_as_written(read_images(path))
        except InputError as error:
            assert path.name in str(error)


def test_an_idx_file_with_another_header_or_length_is_refused(tmp_path):
    path = write_idx(tmp_path)[0]
    whole = path.read_bytes()
    changed = [
        whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :] for at in range(16) for bit in (2, 128)
    ]
    vast = whole[:4] + bytes(4) + b"\xff" * 8
    for content in (*changed, *(whole[:at] for at in (*range(18), -1)), whole + b"\0", vast):
        path.write_bytes(content)
        with pytest.raises(InputError, match=path.name):
            read_images(tmp_path)
    path.unlink()
    with pytest.raises(InputError, match=f"has no {path.name}"):
        read_images(tmp_path)


def test_held_out_images_are_apart_and_mixed():
    train, test = hold_out(Labelled(np.arange(1000), np.arange(1000) // 100))
    assert sorted([*train.images, *test.images]) == list(range(1000))
    assert len(test.images) == 200 and set(test.labels) == set(range(10))
    assert (test.labels == test.images // 100).all()


def test_the_shifts():
    images, order = ARRAYS["x_test"].astype(np.float32), np.arange(196)[::-1]
    first, second = task_inputs(images, settings("permuted"), order)
    assert first[3, 14 * 2 + 5] == images[3, 4:6, 10:12].mean()
    np.testing.assert_array_equal(second, first[:, ::-1])
    first, second = task_inputs(images, settings("rotated", 90), order)
    np.testing.assert_array_equal(second, np.rot90(first, axes=(2, 3)))


def test_replay_has_the_most_images_that_fit_in_each_rank():
    found = learners([0, 10, 100], settings("permuted"), parameters=21410, images=4000)
    assert [(one.k, one.memory) for one in found if one.method in ("replay", "joint")] == [
        (108, 108 * 197),
        (1086, 1086 * 197),
        (4000, 4000 * 197),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--shift rotate", "did you mean rotated"),
        ("--angle 30", "--shift rotated"),
        ("--methods ewc", "choose from"),
        ("--k 21", "raise --samples"),
        ("--k 2 --methods ocl,full", "only for topk"),
        ("--coefficient 2 --methods replay", "only for topk"),
        ("--k -1", "--k"),
        ("--k 1.5", "--k"),
        ("--k ''", "--k"),
        ("--samples 21", "only 20"),
        ("--images 21", "only 20"),
        ("--epochs 0", "--epochs"),
        ("--runs 0", "--runs"),
        ("--lr nan", "--lr"),
        ("--lr 0", "--lr"),
        ("--coefficient -1", "--coefficient"),
        ("--shift rotated --angle 1e400", "--angle"),
        ("--data nowhere", "No such file"),
    ],
)
def test_bad_options(cli, tmp_path, options, cause):
    run = cli(f"train --data {write_npz(tmp_path)} {options}")
    assert (run.code, run.out) == (2, "") and cause in run.err


def test_the_images_for_sigma_do_not_limit_the_memory_of_replay(cli, tmp_path, monkeypatch):
    """With training out of reach, options that are accepted end in the request to install it."""
    monkeypatch.setitem(sys.modules, "boundcalc.commands.train.experiment", None)
    command = f"train --data {write_npz(tmp_path)} --k 21 --methods"
    assert "needs PyTorch" in cli(f"{command} replay").err
    assert "raise --samples" in cli(f"{command} replay,sketch").err


@pytest.mark.parametrize("missing", ["torch", "mlxtend"])
def test_without_the_extra(missing):
    code = f"import sys; sys.modules[{missing!r}] = None; from boundcalc.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "train"], capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and 'pip install ".[networks]"' in done.stderr
    assert "--data" not in done.stderr
