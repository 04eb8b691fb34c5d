"""`train`: the experiment of the paper's Figure 2, which sets each learner's accuracy beside its memory.

A small network learns to label digits, and then learns the same digits permuted or rotated. This module
checks the options, runs the training once for each seed (experiment.py), and averages the accuracies. It can
also save the last hidden layer's features, so that `plan` can advise on a linear layer above them. PyTorch is
imported only once the options are known to be good.
"""

import math
import os
import shlex
import statistics
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.commands.sweep.axes import range_values
from boundcalc.commands.train.images import FEWEST, ImageSplit, bundled_digits, hold_out, read_images, subset
from boundcalc.commands.train.result import (
    BATCH,
    FEATURE_FILES,
    PENALTIES,
    MethodName,
    NetworkAccuracy,
    NetworkLearner,
    Shift,
    TrainResult,
    TrainRow,
    TrainSettings,
    learners,
)
from boundcalc.errors import InputError, blaming, mention, printable, quoted, require_choice
from boundcalc.language.values import value
from boundcalc.model.parsed import count_option, number
from boundcalc.model.problem import NumberLike
from boundcalc.numerics.reals import to_float
from boundcalc.results.verdicts import Progress

__all__ = ["TrainResult", "train"]

# benchmarks/network_defaults.py chooses these on validation images.
EPOCHS, LR, COEFFICIENT = 10, 3e-3, 1

_RANKS, _SAMPLES, _ANGLE = (1, 10, 100), 1000, 90  # the defaults of --k, --samples and --angle
_LOW_RANK = ("topk", "sketch")  # the methods whose Σ has the rank k


def train(
    shift: Shift = "permuted",
    *,
    k: NumberLike | Iterable[NumberLike] | None = None,
    methods: str | Iterable[MethodName] | None = None,
    data: str | os.PathLike[str] | None = None,
    images: NumberLike | None = None,
    validation: bool = False,
    angle: NumberLike | None = None,
    epochs: NumberLike | None = None,
    lr: NumberLike | None = None,
    coefficient: NumberLike | None = None,
    samples: NumberLike | None = None,
    runs: NumberLike = 3,
    seed: NumberLike = 0,
    save_features: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> TrainResult:
    """The experiment of the paper's Figure 2. It needs the extra `networks`; docs/networks.md has the method.

    Args:
        shift: How task 2 differs: "permuted" pixels (a residual MLP) or "rotated" images (LeNet5).
        k: The ranks of Σ, as numbers or as text such as "1,10,100", the default.
        methods: Some of ocl, topk, sketch, diagonal, full, replay and joint. By default all.
        data: An mnist.npz, or a folder of IDX files. By default the 5,000 digits of mlxtend.
        images: Train on only so many images.
        validation: Score on a fifth of the training images, and leave the test images alone.
        angle: Degrees of the rotation, anticlockwise. By default 90.
        epochs: Passes over each task. By default 10.
        lr: Adam's learning rate. By default 0.003.
        coefficient: c in the penalty c·(w − w₁)ᵀΣ(w − w₁), where w₁ are the weights after task 1.
            By default 1.
        samples: The images of task 1 from which Σ is estimated. By default 1,000.
        runs: How many seeds to average.
        seed: The first seed; the others follow it.
        save_features: A folder for the last hidden layer's features after task 1, and the labels.
        progress: Called with the steps done and the steps in all.

    >>> result = train("permuted", k=2, methods=["ocl", "topk"], images=100, epochs=1, runs=1)
    >>> [(row.method, row.memory // result.parameters) for row in result.rows]
    [('ocl', 0), ('topk', 2)]
    """
    require_choice("shift", shift, get_args(Shift))
    if shift == "permuted" and angle is not None:
        raise InputError(
            f"permuted images are not turned; drop it, or use {mention('--shift rotated')}", option="--angle"
        )
    wanted = _items("--methods", methods)
    for name in wanted:
        require_choice("methods", name, get_args(MethodName))
    _refuse_unused(wanted, k=k, samples=samples, coefficient=coefficient)
    runs = count_option("--runs", runs, 1, limits.TRAINING_RUNS)
    seed = count_option("--seed", seed, 0, limits.SEED)
    split = _images(data, images, validation)
    available = len(split.train.labels)
    settings = TrainSettings(
        shift=shift,
        angle=None if shift == "permuted" else _real("--angle", angle, _ANGLE, least=-360, most=360),
        epochs=count_option("--epochs", EPOCHS if epochs is None else epochs, 1, limits.EPOCHS),
        lr=_real("--lr", lr, LR, least=1e-12, most=1),
        coefficient=_real("--coefficient", coefficient, COEFFICIENT, least=0, most=limits.COEFFICIENT),
        samples=_samples(samples, available),
    )
    ranks = _ranks(k, settings.samples, wanted)
    folder = None if save_features is None else _path("--save-features", save_features)
    with _needing_the_extra():
        from boundcalc.commands.train.experiment import Network, TrainingRun, one_thread

    parameters = len(Network.initial(shift, 0).weights)
    every = learners(ranks, settings, parameters=parameters, images=available)
    chosen = [learner for learner in every if not wanted or learner.method in wanted]
    done, total = count(), runs * _steps(settings, chosen, available)

    def advance() -> None:
        if progress is not None:
            progress(next(done), total)

    advance()  # with nothing done yet: PyTorch takes seconds over its first step
    before_task2 = []
    scores: dict[NetworkLearner, list[list[float]]] = {learner: [] for learner in chosen}
    with one_thread():
        for run_seed in range(seed, seed + runs):
            run = TrainingRun(split, settings, run_seed, advance)
            run.learn_task1()
            before_task2.append(run.accuracies()[0])
            if folder is not None and run_seed == seed:
                write_features(folder, run.features(), split.train.labels)
            for learner in chosen:
                run.learn_task2(learner)
                scores[learner].append(run.accuracies())
    return TrainResult(
        settings=settings,
        data=None if data is None else os.fspath(data),
        training_images=available,
        held_out_images=len(split.test.labels),
        validation=bool(validation),
        parameters=parameters,
        runs=runs,
        seed=seed,
        before_task2=statistics.mean(before_task2),
        rows=tuple(TrainRow(**one._asdict(), accuracy=_accuracy(scores[one])) for one in chosen),
        plan_command=None if folder is None else plan_command(folder),
    )


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"train needs PyTorch and mlxtend ({printable(str(error))}). "
            'In a clone of boundcalc, run: pip install ".[networks]"'
        ) from error


def _refuse_unused(methods: list[str], **options: Any) -> None:
    """Refuse an option that none of the chosen methods would use."""
    for name, given in options.items():
        users = (*_LOW_RANK, "replay") if name == "k" else PENALTIES
        if given is not None and methods and set(methods).isdisjoint(users):
            raise InputError(
                f"it is only for {', '.join(users)}; drop it, or add one to {mention('--methods')}",
                option=f"--{name}",
            )


def _items(option: str, given: Any) -> list[Any]:
    """An option as a list, whether it is text with commas, a sequence, one value or None."""
    if isinstance(given, str):
        return [item.strip() for item in given.split(",")]
    items = list(given) if isinstance(given, Iterable) else [given]
    if not items:
        raise InputError("the list is empty; give at least one", option=option)
    return [] if given is None else items


def _path(option: str, given: Any) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        raise InputError(f"expected a path, not {quoted(str(given))}", option=option)
    return Path(os.path.expanduser(given))


def _real(option: str, given: NumberLike | None, default: float, least: float, most: float) -> float:
    with blaming(option):
        found = to_float(value(number(option, default if given is None else given).value, {}))
        if not least <= found <= most:
            raise InputError(f"give a value from {least:g} to {most:g}")
    return found


def _images(data: Any, images: NumberLike | None, validation: bool) -> ImageSplit:
    with _needing_the_extra(), blaming("--data"):
        split = bundled_digits() if data is None else read_images(_path("--data", data))
    training = split.train
    if images is not None:
        training = subset(training, count_option("--images", images, FEWEST, limits.FILE_ENTRIES))
    return hold_out(training) if validation else ImageSplit(training, split.test)


def _samples(given: NumberLike | None, available: int) -> int:
    if given is None:
        return min(_SAMPLES, available)
    samples = count_option("--samples", given, 1, limits.CURVATURE_SAMPLES)
    if samples > available:
        raise InputError(f"there are only {available:,} training images; ask for fewer", option="--samples")
    return samples


def _ranks(given: Any, samples: int, methods: list[str]) -> list[int]:
    """The values of --k. Replay takes only its memory from them, so `samples` does not limit it."""
    if given is None:
        return [k for k in _RANKS if k <= samples]
    if isinstance(given, str):
        with blaming("--k"):
            given = range_values("k", given, {})
    ranks = sorted({count_option("--k", item, 0, limits.DIMENSION) for item in _items("--k", given)})
    if ranks[-1] > samples and any(method in _LOW_RANK for method in methods or _LOW_RANK):
        raise InputError(
            f"Σ is estimated from {samples:,} images, so its rank is at most that; "
            f"lower {mention('--k')}, or raise {mention('--samples')}",
            option="--k",
        )
    return ranks


def _steps(settings: TrainSettings, chosen: list[NetworkLearner], images: int) -> int:
    """The steps of one run, for the progress bar. An image that goes into Σ counts as one."""
    for_sigma = settings.samples if any(learner.method in PENALTIES for learner in chosen) else 0
    return (1 + len(chosen)) * settings.epochs * math.ceil(images / BATCH) + for_sigma


def _accuracy(scores: list[list[float]]) -> NetworkAccuracy:
    """The means over the seeds, and the standard error, from each seed's accuracies on the two tasks."""
    task1, task2 = map(statistics.mean, zip(*scores, strict=True))
    means = tuple(map(statistics.mean, scores))
    stderr = statistics.stdev(means) / math.sqrt(len(means)) if len(means) > 1 else None
    return NetworkAccuracy(
        task1=task1, task2=task2, mean=statistics.mean(means), stderr=stderr, by_seed=means
    )


def write_features(folder: Path, features: Sequence[NDArray[Any]], labels: NDArray[np.int64]) -> None:
    """Save each task's features, and the labels, which are the same for both."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # An older file is replaced only when all the new ones are whole.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".boundcalc-") as draft:
            for file, array in zip(FEATURE_FILES, (*features, labels, labels), strict=True):
                np.save(Path(draft, file), array)
            for file in FEATURE_FILES:
                Path(draft, file).replace(folder / file)
    except OSError as error:
        cause = error.strerror or "a write failed"
        raise InputError(
            f"cannot write in {quoted(str(folder))}: {cause}; choose another folder", option="--save-features"
        ) from None


def plan_command(folder: Path) -> str:
    x1, x2, y1, y2 = (str(folder / file) for file in FEATURE_FILES)
    return shlex.join(["boundcalc", "plan", "--features", x1, x2, "--targets", y1, "--targets", y2])
