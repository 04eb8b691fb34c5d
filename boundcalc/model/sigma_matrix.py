"""A Σ that need not be diagonal: `--reg matrix:FILE`, and the .npz that `plan --save-reg` writes.

Format 1 holds `vectors`, with one in each row, and their `gammas`. Format 2 is for a problem with real
labels. It adds the number of `tasks`, and the `centre`, `constant` and `ridge` of `HeadSigma`. With more than
two tasks it also has `vectors_2`, `gammas_2` and so on, for each task between the first and the last.
"""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.io import files
from boundcalc.model.matrices import covariance_root, require_range
from boundcalc.numerics.doubles import Doubles

FORMAT, HEAD_FORMAT = 1, 2
_MARKERS = ("format", "vectors", "gammas")  # any of these arrays marks a saved Σ
_OF_A_HEAD = (
    "tasks",
    "centre",
    "constant",
    "ridge",
    *(f"{name}_{task}" for name in _MARKERS[1:] for task in range(2, limits.TASKS)),
)


class LowRankSigma(NamedTuple):
    """Σ = vectorsᵀ·diag(gammas)·vectors."""

    vectors: Doubles
    gammas: Doubles

    @property
    def factor(self) -> Doubles:
        """F, with FᵀF = Σ."""
        return np.asarray(np.sqrt(self.gammas)[:, None] * self.vectors)

    def to_npz(self) -> bytes:
        content = io.BytesIO()
        np.savez(content, format=FORMAT, vectors=self.vectors, gammas=self.gammas)
        return content.getvalue()


class HeadSigma(NamedTuple):
    """The Σ of a head, which here is a linear last layer that is fitted to features x and real labels.

    Its inputs are (x − centre, constant), where the last entry carries the intercept.
    Every fit has the `ridge`, which is always positive.
    """

    steps: tuple[LowRankSigma, ...]
    """The Σ of each task after the first."""
    centre: Doubles
    constant: float
    ridge: float

    @property
    def vectors(self) -> Doubles:
        """Those of the last task, like `gammas`."""
        return self.steps[-1].vectors

    @property
    def gammas(self) -> Doubles:
        return self.steps[-1].gammas

    def to_npz(self) -> bytes:
        arrays: dict[str, Any] = {"centre": self.centre, "constant": self.constant, "ridge": self.ridge}
        for suffix, step in zip(_suffixes(len(self.steps) + 1), self.steps, strict=True):
            arrays |= {f"vectors{suffix}": step.vectors, f"gammas{suffix}": step.gammas}
        content = io.BytesIO()
        np.savez(content, format=HEAD_FORMAT, tasks=len(self.steps) + 1, **arrays)
        return content.getvalue()


def _suffixes(tasks: int) -> list[str]:
    """How the names of the arrays end, for each task after the first. Those of the last are bare."""
    return [*(f"_{task}" for task in range(2, tasks)), ""]


def read_sigma(name: str, folder: Path, header: bool | None = None) -> LowRankSigma | HeadSigma:
    """Read Σ from the .npz of `plan --save-reg`, or from any file with a positive semidefinite matrix."""
    path = files.path_from(folder, name)
    if path.suffix.lower() == ".npz" and (arrays := files.read_arrays(path, _MARKERS)):
        return _saved(arrays | files.read_arrays(path, _OF_A_HEAD), name)
    matrix = files.read_matrix(name, base=folder, layout=files.Layout(header=header))
    require_range(matrix.values, matrix.origin)
    root = covariance_root(matrix, "give a symmetric matrix, or a Σ saved as .npz")
    return LowRankSigma(root.directions, root.values)


def _saved(arrays: dict[str, Doubles], name: str) -> LowRankSigma | HeadSigma:
    def damaged(cause: str) -> InputError:
        return InputError(f"{name} is not a whole saved Σ: {cause}; correct it, or save it again")

    def real(key: str) -> Doubles:
        if key not in arrays or arrays[key].dtype.kind not in "iuf" or not np.isfinite(arrays[key]).all():
            raise damaged(f"it needs finite numbers under the name {key}")
        return arrays[key].astype(float)

    def scalar(key: str) -> float:
        if real(key).size != 1 or real(key).item() <= 0:
            raise damaged(f"{key} must be one positive number")
        return float(real(key).item())

    def step(suffix: str) -> LowRankSigma:
        vectors, gammas = real(f"vectors{suffix}"), real(f"gammas{suffix}")
        if vectors.ndim != 2 or gammas.shape != (len(vectors),) or not vectors.shape[1]:
            raise damaged(f"vectors has the shape {vectors.shape}, and gammas {gammas.shape}")
        if (gammas < 0).any():
            raise damaged(f"gammas is negative in row {np.argmax(gammas < 0) + 1}")
        require_range(vectors, name)
        require_range(gammas, name)
        return LowRankSigma(vectors[gammas > 0], gammas[gammas > 0])

    version = real("format").ravel().tolist()
    if version == [FORMAT]:
        return step("")
    if version != [HEAD_FORMAT]:
        raise InputError(f"{name} is not in format {FORMAT} or {HEAD_FORMAT}, which this release reads")
    if scalar("tasks") not in range(2, limits.TASKS + 1):
        raise damaged(f"tasks must be from 2 to {limits.TASKS}")
    steps, centre = tuple(map(step, _suffixes(int(scalar("tasks"))))), real("centre")
    if any(centre.shape != (one.vectors.shape[1] - 1,) for one in steps):
        raise damaged("a vector must have one entry more than the centre")
    return HeadSigma(steps, centre, scalar("constant"), scalar("ridge"))
