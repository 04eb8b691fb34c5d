"""The Σ that a plan chose, as the files of `--save-reg`."""

import csv
import io
from typing import TYPE_CHECKING

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError, mention
from boundcalc.numerics.doubles import Doubles
from boundcalc.output.documents import spreadsheet_text
from boundcalc.results.choices import Choice
from boundcalc.results.summary import ProblemSummary

if TYPE_CHECKING:
    from boundcalc.problem.sigma_matrix import LowRankSigma

_HEADING = "# boundcalc regulariser, format 1"
_AS_GOOD_AS_INFINITE = 1e40


def _gammas(choice: Choice) -> list[float]:
    return [min(gamma, _AS_GOOD_AS_INFINITE) for gamma in choice.gammas]


def as_csv(choice: Choice, problem: ProblemSummary, title: str) -> str:
    """The diagonal of Σ as CSV, on the problem's own coordinates."""
    if len(problem.tasks) * problem.cycle > 2:
        raise InputError(
            f"with more than two tasks each has its own Σ; use {mention('--reg topk:RANK')} instead",
            option="--save-reg",
        )
    gammas, text = list(map(repr, _gammas(choice))), io.StringIO()
    text.write(f"{_HEADING}\n# {title}, rank {len(gammas)}, for n = {problem.n}\n")
    for name in ("ridge", "strength"):
        if (value := getattr(problem, name)) != getattr(ProblemSummary, name):
            text.write(f"# It was planned for, and must be used with, {name} = {value}\n")
    if problem.matrices:
        text.write(
            "# A row is an eigenvector, not a column of the matrices. Save as .npz to get those too.\n"
        )
    labels = [spreadsheet_text(label) for label in choice.labels or () if label is not None]
    if gammas and len(labels) == len(gammas):
        text.write("label,gamma\n")
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerows(zip(labels, gammas, strict=True))
    else:
        by_index = dict(zip(choice.indices, gammas, strict=True))
        text.write("gamma\n")
        text.writelines(f"{by_index.get(i, 0)}\n" for i in range(1, max(by_index, default=1) + 1))
    return text.getvalue()


def as_vectors(choice: Choice, problem: ProblemSummary, basis: Doubles | None) -> "LowRankSigma":
    """Σ as vectors and their γ: in the columns and scale of the user's matrices, if `basis` is given."""
    from boundcalc.problem.sigma_matrix import LowRankSigma

    rows, gammas = np.array(choice.indices, dtype=np.intp) - 1, np.array(_gammas(choice))
    if basis is not None:
        return LowRankSigma(basis[rows], gammas * float(problem.tasks[0].divided_by or 1))
    if choice.labels is not None or not problem.d or problem.d * max(len(rows), 1) > limits.FILE_ENTRIES:
        raise InputError(
            "vectors cannot hold labels, or so many coordinates; save Σ as .csv", option="--save-reg"
        )
    return LowRankSigma((rows[:, None] == np.arange(problem.d)).astype(float), gammas)
