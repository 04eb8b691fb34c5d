"""A Σ that need not be diagonal: `--reg matrix:FILE`, and the .npz that `plan --save-reg` writes."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boundcalc import files
from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.problem.matrices import covariance_root, require_range

FORMAT = 1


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


def read_sigma(name: str, folder: Path, header: bool | None = None) -> LowRankSigma:
    """Read Σ from the .npz of `plan --save-reg`, or from any file with a positive semidefinite matrix."""
    path = folder / Path(name).expanduser()
    if path.suffix.lower() == ".npz" and (arrays := files.read_arrays(path, ("format", "vectors", "gammas"))):
        return _saved(arrays, name)
    matrix = files.read_matrix(name, base=folder, layout=files.Layout(header=header))
    require_range(matrix.values, matrix.origin)
    root = covariance_root(matrix, "give a symmetric matrix, or a Σ saved as .npz")
    return LowRankSigma(root.directions, root.values)


def _saved(arrays: dict[str, Doubles], name: str) -> LowRankSigma:
    def damaged(cause: str) -> InputError:
        return InputError(f"{name} is not a whole saved Σ: {cause}; correct it, or save it again")

    def real(key: str) -> Doubles:
        if key not in arrays or arrays[key].dtype.kind not in "iuf" or not np.isfinite(arrays[key]).all():
            raise damaged(f"it needs finite numbers under the name {key}")
        return arrays[key].astype(float)

    if real("format").ravel().tolist() != [FORMAT]:
        raise InputError(f"{name} is not in format {FORMAT}, the only one that this release reads")
    vectors, gammas = real("vectors"), real("gammas")
    if vectors.ndim != 2 or gammas.shape != (len(vectors),) or not vectors.shape[1]:
        raise damaged(f"vectors has the shape {vectors.shape}, and gammas {gammas.shape}")
    if (gammas < 0).any():
        raise damaged(f"gammas is negative in row {np.argmax(gammas < 0) + 1}")
    require_range(vectors, name)
    require_range(gammas, name)
    return LowRankSigma(vectors[gammas > 0], gammas[gammas > 0])
