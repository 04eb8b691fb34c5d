"""The rules for the regulariser Σ of the paper's equation (3), one class for each.

A rule first holds its argument as the user wrote it. `mapped` turns that into the kind of number that the
tasks are in. The back ends ask which family a rule belongs to, such as `FromSpectra`, and not for its name.

In the one-hot design Σ is diagonal, with the entries γ. A rule then also says on which coordinates γ > 0. It
does so by a description, such as `Top`, since the set itself may depend on symbols. Tasks count from 0, and
the Σ for a task is made from the tasks before it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from boundcalc import limits
from boundcalc.errors import InputError, quoted, suggestion


class Top(NamedTuple):
    """The `size` largest entries of the sum of the spectra before `task`."""

    task: int
    size: Any
    decay: Any = None
    """If it is given, each spectrum in the sum is multiplied by this once for every task since."""


class Frequent(NamedTuple):
    """Where the sum of the spectra before `task`, with the `decay` of `Top`, is at least 1/n."""

    task: int
    decay: Any = None


class Positive(NamedTuple):
    """Where the given γ is not 0."""


class Gainful(NamedTuple):
    """The coordinates that gain most from their best γ."""


SetRule: TypeAlias = Top | Frequent | Positive | Gainful
"""A set of coordinates, described so that numbers, symbols and rates can each work it out."""


def _unchanged(argument: Any, *_: int) -> Any:
    return argument


class Readers(NamedTuple):
    """What to do with each kind of argument that a rule may have. By default it stays as it is."""

    whole: Callable[[Any, int, int], Any] = _unchanged
    """It gets a whole number, and the least and the most that it may be."""
    real: Callable[[Any], Any] = _unchanged
    vector: Callable[[Any], Any] = _unchanged


class Regulariser:
    """A rule for Σ. Every rule has a `size`, `gamma`, `diagonal` and `factor`, which by default are empty."""

    kind: ClassVar[str]
    """Its name in --reg and in statements."""
    example: ClassVar[str]
    description: ClassVar[str]
    """Σ in words, for a table's header, which fills in the braces."""
    is_fixed: ClassVar[bool] = True
    """Whether, in the Gaussian design, Σ is known before any sample is drawn."""

    size: Any = 0
    gamma: Any = Fraction(0)
    diagonal: Any = None
    factor: Any = None

    def __init__(self, argument: Any = None) -> None:
        """A rule that has an argument is a dataclass, whose first field takes it."""

    def mapped(self, readers: Readers) -> Self:
        """The same rule, with its argument passed through the reader for it."""
        return self

    def sized(self, size: Any) -> Self:
        """The same rule with another size, if it has one."""
        return self.mapped(Readers(whole=lambda *_: size))

    def kept(self, task: int, decay: Any) -> SetRule | None:
        """Where γ > 0 while `task` is learnt in the one-hot design, if that is known in advance."""
        return None


class Explicit(Regulariser):
    """The user gives the entries of Σ."""

    def kept(self, task: int, decay: Any) -> SetRule:
        return Positive()


class FromSpectra(Regulariser):
    """On the coordinates that it keeps, Σ is the sum of the earlier spectra, as in Corollary 6."""


class Best(Regulariser):
    """Σ is the one of its form with the least risk. It needs w* and the later tasks, so no learner has it."""

    def kept(self, task: int, decay: Any) -> SetRule:
        return Gainful()


class Isotropic(Regulariser):
    """Σ = γI, which takes one number of memory."""


@dataclass(eq=False)
class Ranked(Regulariser):
    """Σ has a rank of at most `size`, which is the memory k. A size of None leaves it to `plan`."""

    size: Any = 0

    def mapped(self, readers: Readers) -> Self:
        if self.size is None:
            return self
        return replace(self, size=readers.whole(self.size, 0, limits.DIMENSION))


class NoSigma(Regulariser):
    """Σ = 0, with which GRCL is OCL."""

    kind = example = "none"
    description = "0"


@dataclass(eq=False)
class ScalarSigma(Isotropic, Explicit):
    """Σ = γI, the ℓ₂ penalty of Corollary 4."""

    kind, example = "l2", "l2:0.01"
    description = "{gamma}·I"

    gamma: Any = Fraction(0)

    def mapped(self, readers: Readers) -> Self:
        return replace(self, gamma=readers.real(self.gamma))


class BestScalar(Isotropic, Best):
    """Σ = γI with the best γ. A search finds it, and puts a `ScalarSigma` in this rule's place."""

    kind, example = "best l2", "l2:best"
    description = "the best γI"


class TopK(Ranked, FromSpectra):
    """The k largest eigenvalues of the earlier tasks. On dense inputs they are the sample's.

    This is the paper's Example 8, which its appendix and our statements call Corollary 8.
    """

    kind, example = "topk", "topk:10"
    description = "the top {size} of {source}{sampled}"
    is_fixed = False

    def kept(self, task: int, decay: Any) -> SetRule:
        return Top(task, self.size, decay)


class PopulationTopK(TopK):
    """The k largest eigenvalues of the earlier tasks' true covariance, on dense inputs too."""

    kind, example = "population", "population:10"
    description = "the top {size} of {source}{population}"
    is_fixed = True


class SpectralHead(FromSpectra):
    """The earlier spectra, where they are at least 1/n (Corollary 6)."""

    kind = example = "head"
    description = "the head of {source}, where it is at least 1/n"

    def kept(self, task: int, decay: Any) -> SetRule:
        return Frequent(task, decay)


@dataclass(eq=False)
class DiagonalSigma(Explicit):
    """Σ = diag(γ₁, γ₂, …), as in Theorem 2."""

    kind, example = "diag", "diag:0.5,0.2"
    description = "diag({argument})"

    diagonal: Any = None

    def mapped(self, readers: Readers) -> Self:
        return self if self.diagonal is None else replace(self, diagonal=readers.vector(self.diagonal))


@dataclass(eq=False)
class MatrixSigma(DiagonalSigma):
    """A positive semidefinite matrix from a file."""

    kind, example = "matrix", "matrix:sigma.npz"
    description = "the matrix {argument}"

    factor: Any = None
    """F in doubles, if Σ = FᵀF is not diagonal."""
    saved_head: Any = None
    """In place of `factor`, the `HeadSigma` that was saved for a linear model fitted to --targets."""


@dataclass(eq=False)
class BestDiagonal(Ranked, Best):
    """The diagonal Σ of rank k with the least risk."""

    kind, example = "best", "best:10"
    description = "the best diagonal of rank {size}, which needs w* and task 2"
    is_fixed = False

    diagonal: Any = None
    """The γ that a search has found, where no formula gives it."""


@dataclass(eq=False)
class EmpiricalSigma(Regulariser):
    """The earlier samples' covariance XᵀX/n, on the coordinates that were seen at least `size` times."""

    kind, example = "empirical", "empirical:2"
    description = "the frequencies seen in {source}{sightings}"
    is_fixed = False

    size: Any = 1

    def mapped(self, readers: Readers) -> Self:
        return replace(self, size=readers.whole(self.size, 1, limits.EMPIRICAL_THRESHOLD))


class SketchedSigma(Ranked):
    """A CountSketch of the earlier samples with k rows, as in the paper's experiments."""

    kind, example = "sketch", "sketch:10"
    description = "a CountSketch of {source} with {size} rows"
    is_fixed = False


RULES: dict[str, type[Regulariser]] = {
    rule.kind: rule
    for rule in (
        NoSigma,
        ScalarSigma,
        TopK,
        PopulationTopK,
        SpectralHead,
        DiagonalSigma,
        MatrixSigma,
        BestDiagonal,
        EmpiricalSigma,
        SketchedSigma,
    )
}
"""The rules by the word that --reg begins with."""


def split_reg(text: str) -> tuple[type[Regulariser], str]:
    """The rule that a text such as topk:10 names, and the text of its argument."""
    name, colon, argument = (part.strip() for part in text.partition(":"))
    if name not in RULES:
        raise InputError(f"unknown regulariser {quoted(name)}; {suggestion(name, RULES)}")
    rule = RULES[name]
    if rule is EmpiricalSigma and not colon:
        return rule, "1"
    if issubclass(rule, TopK) and not colon:  # `plan` chooses the size
        return rule, ""
    if bool(colon) != (":" in rule.example) or (colon and not argument):
        raise InputError(f"cannot read {quoted(text)}; write it as {rule.example}")
    if rule is ScalarSigma and argument == "best":
        return BestScalar, ""
    return rule, argument
