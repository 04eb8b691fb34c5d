"""Theorems 18 and 19: OCL's bias and variance on task 1 in the Gaussian design, from below and from above.

G and H commute, with the eigenvalues μ and λ, so each trace in the paper is a sum over the coordinates. A
bound is a function of the totals `s`, which can sum a function of one coordinate `c`, or take its maximum.
There `c.signal` is w*², and a `Quantity` is a number made from such sums, which `of` looks up.

Theorem 19 is taken as the last lines of its proof have it, with two corrections (docs/corrections.md).
"""

from boundcalc.gaussian.terms import (
    GaussianCoordinate,
    GaussianFormula,
    GaussianTerm,
    GaussianTotals,
    Quantity,
)
from boundcalc.markup import marked
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.onehot.coordinate import J, K
from boundcalc.statements.statement import GaussianBound, Statement


class HeadAndTail:
    """A task's spectrum e, split into its head, which is the paper's set J or K, and the rest, its tail.

    Its `level` is ∑_tail e/n, which is called s for task 1 and t for task 2. The theorems are built from two
    diagonal matrices for each task, whose entries the summaries call pG, uG and pH, uH. For task 1 they are

        p = s²·G_J⁻² + I_{J^c},    the share of a squared error that the task's fit leaves;
        u = G_J⁻¹ + G_{J^c}/s²,    the variance that its noise adds, in units of σ²/n.
    """

    def __init__(self, task: int, head: str, level_name: str) -> None:
        self.task, self.head = task, head
        self.level = Quantity(level_name, lambda s: s.sum(self.tail) / s.n)

    def tail(self, c: GaussianCoordinate) -> Scalar:
        return 0 if c.within(self.head) else c.spectra[self.task]

    def p(self, c: GaussianCoordinate) -> Scalar:
        return (c.of(self.level) / c.spectra[self.task]) ** 2 if c.within(self.head) else 1

    def u(self, c: GaussianCoordinate) -> Scalar:
        e = c.spectra[self.task]
        return 1 / e if c.within(self.head) else e / c.of(self.level) ** 2

    def coupling(self, weights: GaussianTerm) -> GaussianFormula:
        """The scalar κ in Lemma 31, which says how much the task's fit can move error between coordinates.

        For task 2 and the weights G, it is ‖G_K H_K⁻¹‖ + (tr(G_{K^c} H_{K^c})/n + ‖G_{K^c} H_{K^c}‖)/t².
        """

        def on_head(c: GaussianCoordinate) -> Scalar:
            return weights(c) * self.u(c) if c.within(self.head) else 0

        def on_tail(c: GaussianCoordinate) -> Scalar:
            return 0 if c.within(self.head) else weights(c) * self.u(c)

        return lambda s: s.max(on_head) + s.sum(on_tail) / s.n + s.max(on_tail)

    def projected(self, weights: GaussianTerm, coupling: Quantity) -> GaussianTerm:
        """Lemma 31's bound on P·weights·P, where P projects away from the task's samples.

        For task 2 and the weights G, it is G_{K^c} + κ·(t²·H_K⁻¹ + H_{K^c}), and the bracket is λ·pH.
        """
        return lambda c: (
            (0 if c.within(self.head) else weights(c)) + c.of(coupling) * c.spectra[self.task] * self.p(c)
        )


G, H = HeadAndTail(0, J, "s"), HeadAndTail(1, K, "t")
KAPPA = Quantity("kappa", H.coupling(lambda c: c.mu))
M = H.projected(lambda c: c.mu, KAPPA)
KAPPA_PRIME = Quantity("kappa_prime", G.coupling(M))


def theorem18_bias(s: GaussianTotals) -> Scalar:
    """The paper prints the norm ‖(pG·pH)^½ w*‖_G. A risk has the units of its square, which is taken."""
    return s.sum(lambda c: c.mu * G.p(c) * H.p(c) * c.signal)


def theorem18_variance(s: GaussianTotals) -> Scalar:
    return s.sigma2 / s.n * s.sum(lambda c: c.mu * (H.u(c) + H.p(c) * G.u(c)))


def theorem19_bias(s: GaussianTotals) -> Scalar:
    return s.sum(lambda c: c.mu * G.p(c) * c.signal)


def theorem19_bias_corrected(s: GaussianTotals) -> Scalar:
    """The bias is ⟨P₁P₂GP₂P₁, w*w*ᵀ⟩, where each P projects away from that task's samples.

    Lemma 31 for task 2 bounds P₂GP₂ by the diagonal M, with the coupling κ. The same lemma for task 1, with M
    in the place of G, then bounds P₁MP₁, with the coupling κ′.
    """
    return s.sum(lambda c: G.projected(M, KAPPA_PRIME)(c) * c.signal)


def _direct_variance(c: GaussianCoordinate) -> Scalar:
    """The terms without κ: task 2's noise on J, and task 1's noise outside K.

    μ·uG is 1 on J and μ²/s² off it, which gives #(J∖K) and the sum outside both heads. The paper prints
    #(J∩K), but Lemma 31 leaves this term only outside K.
    """
    return (c.mu * H.u(c) if c.within(J) else 0) + (0 if c.within(K) else c.mu * G.u(c))


def theorem19_variance(s: GaussianTotals) -> Scalar:
    """As λ·pH = t²·uH, the κ part of M gives κt² ∑ uG·uH. Task 2's noise off J is at most s² ∑ uG·uH."""
    coupling = s.of(KAPPA) * s.of(H.level) ** 2 + s.of(G.level) ** 2
    return s.sigma2 / s.n * (s.sum(_direct_variance) + coupling * s.sum(lambda c: G.u(c) * H.u(c)))


HYPOTHESES = (
    marked("the design is Gaussian, and $G$ and $H$ commute"),
    marked("there are two tasks of $n$ samples each"),
    marked(
        "task 1 has a head $J$: the smallest set of largest $μ$ whose tail sums to at least $b₂n$ times "
        "its largest entry, with $#J ≤ b₁n$"
    ),
    marked("task 2 has such a head $K$"),
)


_THEOREMS = (
    Statement(
        id="theorem18.bias",
        title="Theorem 18, bias",
        summary="OCL's bias on task 1 ≳ ∑ μ pG pH w*²",
        gaussian=GaussianBound("bias", "≳", theorem18_bias),
    ),
    Statement(
        id="theorem18.variance",
        title="Theorem 18, variance",
        summary="OCL's variance on task 1 ≳ (σ²/n) ∑ μ (uH + pH uG)",
        gaussian=GaussianBound("variance", "≳", theorem18_variance),
    ),
    Statement(
        id="theorem19.bias",
        title="Theorem 19, bias",
        summary="OCL's bias on task 1 ≲ ∑ μ pG w*²",
        gaussian=GaussianBound("bias", "≲", theorem19_bias),
        erratum="the proof takes P₂GP₂ ⪯ G, but task 2 can move error to where task 1 weighs it more",
    ),
    Statement(
        id="theorem19.bias.corrected",
        title="Theorem 19, bias, corrected",
        summary="OCL's bias on task 1 ≲ ∑ (M·1[∉J] + κ′ μ pG) w*², with M = μ·1[∉K] + κ λ pH",
        gaussian=GaussianBound("bias", "≲", theorem19_bias_corrected),
    ),
    Statement(
        id="theorem19.variance",
        title="Theorem 19, variance",
        summary="OCL's variance on task 1 ≲ "
        "(σ²/n) [∑_J μ uH + #(J∖K) + ∑_{∉J,∉K} μ²/s² + (κ + s²/t²) t² ∑ uG uH]",
        gaussian=GaussianBound("variance", "≲", theorem19_variance),
    ),
)
STATEMENTS = {theorem.id: theorem for theorem in _THEOREMS}
