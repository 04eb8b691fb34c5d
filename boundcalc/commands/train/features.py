"""A trained network's features and their labels, as files for `plan`."""

import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc.commands.train.result import FEATURE_FILES
from boundcalc.errors import InputError, quoted


def write_features(folder: Path, features: Sequence[NDArray[Any]], labels: NDArray[np.int64]) -> None:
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
