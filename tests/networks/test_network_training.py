"""Whole runs. They are short, but for those marked slow."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("mlxtend")

import boundcalc  # noqa: E402
from boundcalc.commands.train.experiment import TrainingRun, residual_mlp  # noqa: E402
from boundcalc.commands.train.images import ImageSplit, bundled_digits, subset  # noqa: E402
from boundcalc.commands.train.result import PENALTIES, NetworkLearner, TrainSettings  # noqa: E402

PAGE = "".join(page.read_text("utf-8") for page in sorted(Path(__file__).parents[2].glob("docs/**/*.md")))
COMMANDS = re.findall(r"^(?:\$ )?boundcalc (train .*)", PAGE, re.MULTILINE)


@pytest.fixture(scope="module")
def digits():
    train, test = bundled_digits()
    return ImageSplit(subset(train, 100), subset(test, 200))


@pytest.fixture
def data(digits, tmp_path):
    (x_train, y_train), (x_test, y_test) = digits
    np.savez(tmp_path / "mnist.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    return tmp_path / "mnist.npz"


@pytest.fixture(scope="module")
def run(digits):
    settings = TrainSettings(shift="permuted", angle=None, epochs=5, lr=1e-3, coefficient=3, samples=20)
    run = TrainingRun(digits, settings, seed=0)
    run.learn_task1()
    return run


def moved(run, method, k):
    run.learn_task2(NetworkLearner(method, k, 0))
    return run.network.weights - run.anchor


def distance(found, wanted):
    return float((found - wanted).norm() / wanted.norm())


@pytest.mark.parametrize("method", ["topk", "sketch"])
def test_rank_zero_is_no_memory(run, method):
    assert torch.equal(moved(run, method, 0), moved(run, "ocl", 0))


def test_full_rank_is_the_full_sigma(run):
    full = moved(run, "full", 20)
    assert distance(moved(run, "topk", 20), full) < 1e-3 < 0.1 < distance(moved(run, "topk", 5), full)


@pytest.mark.parametrize(("method", "k"), [("ocl", 0), ("full", 20), ("diagonal", None), ("joint", 100)])
def test_task2_is_plain_adam_on_the_stated_loss(run, method, k):
    """With 100 images, each step sees them all, so the order of the batches does not matter."""
    model, factor = residual_mlp(), run.curvature.factor
    torch.nn.utils.vector_to_parameters(run.anchor.clone(), model.parameters())
    adam = torch.optim.Adam(model.parameters(), lr=1e-3)

    def shift():
        return torch.nn.utils.parameters_to_vector(model.parameters()) - run.anchor

    for _ in range(5):
        old, new = (torch.nn.functional.cross_entropy(model(x), y) for x, y in run.training)
        further = {
            "ocl": 0,
            "full": 3 * (factor @ shift()).square().sum(),
            "diagonal": 3 * (factor * shift()).square().sum(),
            "joint": old,
        }
        adam.zero_grad()
        (new + further[method]).backward()
        adam.step()
    assert distance(moved(run, method, k), shift().detach()) < 1e-3


def test_a_seed_fixes_each_row_whatever_else_is_trained(data):
    state, threads, steps = torch.get_rng_state(), torch.get_num_threads(), []
    small = {"data": data, "epochs": 4, "lr": 0.01, "samples": 10}
    every = boundcalc.train(k=[2, 5], runs=2, seed=7, progress=lambda *at: steps.append(at), **small)
    alone = boundcalc.train(k=5, methods=["sketch"], runs=1, seed=8, **small).rows[0].accuracy
    (among,) = (row.accuracy for row in every.rows if (row.method, row.k) == ("sketch", 5))
    first, second = among.by_seed
    assert first != second == alone.mean and alone.stderr is None
    assert among.stderr == pytest.approx(abs(first - second) / 2)
    assert among.mean == pytest.approx((among.task1 + among.task2) / 2)
    assert steps == [(done, len(steps) - 1) for done in range(len(steps))]
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


def test_memory_is_the_size_of_what_is_stored(cli, data, run):
    rows = cli(f"train --data {data} --k 0,3 --samples 20 --epochs 1 --runs 1 --format json").json()["rows"]
    assert {row["method"] for row in rows} == {"ocl", "topk", "sketch", "diagonal", "full", "replay", "joint"}
    for row in rows:
        learner = NetworkLearner(row["method"], row["k"], row["memory"])
        if learner.method in PENALTIES:
            assert learner.memory == run.stored_penalty(learner).numel()
        else:
            assert learner.memory == sum(part[: learner.k].numel() for part in run.training[0])


def test_validation_does_not_look_at_the_test_images(data):
    options = {"data": data, "validation": True, "methods": "ocl", "epochs": 5, "lr": 0.01, "runs": 1}
    before = boundcalc.train(**options)
    arrays = dict(np.load(data))
    np.savez(data, **arrays | {"x_test": arrays["x_test"][:10], "y_test": np.zeros(10)})
    assert boundcalc.train(**options) == before
    assert (before.training_images, before.held_out_images) == (80, 20)


def test_saved_features_are_the_last_hidden_layer_after_task1(cli, data, digits, run, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    folder = tmp_path / "new/my features"
    out = cli(f"train --data {data} --epochs 5 --lr 1e-3 --methods ocl --save-features '{folder}'").out
    words = shlex.split(out.splitlines()[-1])
    x1, x2, y1, y2 = (str(folder / f"{name}.npy") for name in ("x1", "x2", "y1", "y2"))
    assert words == ["boundcalc", "plan", "--features", x1, x2, "--targets", y1, "--targets", y2]
    run.network.weights.copy_(run.anchor)
    for features, labels, task in zip((x1, x2), (y1, y2), run.training, strict=True):
        logits = run.network.layers[-1](torch.from_numpy(np.load(features)))
        np.testing.assert_allclose(logits.detach(), run.network.logits(task.inputs), atol=1e-5)
        assert np.load(labels).tolist() == digits.train.labels.tolist()


@pytest.mark.parametrize("option", ["--output", "--save-features"])
def test_the_images_are_not_overwritten(cli, data, option):
    before = data.read_bytes()
    assert cli(f"train --data {data} --epochs 1 {option} {data}").code == 2
    assert data.read_bytes() == before


def test_overflow_is_refused_and_not_scored(digits):
    settings = TrainSettings(shift="permuted", angle=None, epochs=3, lr=0.1, coefficient=1e30, samples=5)
    run = TrainingRun(digits, settings, seed=0)
    run.learn_task1()
    with pytest.raises(boundcalc.InputError, match="overflowed"):
        moved(run, "full", 5)


def test_the_plot_is_accuracy_against_memory(data):
    from matplotlib.figure import Figure

    result = boundcalc.train(data=data, k="0,2,4", methods="ocl,topk", samples=5, epochs=2, runs=1)
    curve, level = result.plot(Figure().subplots()).lines
    assert curve.get_xydata().tolist() == [[row.memory, 100 * row.accuracy.mean] for row in result.rows[2:]]
    assert level.get_ydata()[0] == 100 * result.rows[0].accuracy.mean


@pytest.mark.parametrize("command", COMMANDS)
def test_the_commands_of_the_page_run_when_shortened(cli, command, data, tmp_path, monkeypatch):
    (tmp_path / "docs/img").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert cli(f"{command} --data {data} --epochs 1 --runs 1").code == 0
    assert all(Path(plot).stat().st_size for plot in re.findall(r"--plot (\S+)", command))


@pytest.mark.slow
def test_memory_helps_on_permuted_digits():
    result = boundcalc.train("permuted", k=100, methods="ocl,topk,joint", runs=3)
    ocl, top100, joint = (row.accuracy.mean for row in result.rows)
    assert top100 >= ocl + 0.08
    assert joint > 0.88
