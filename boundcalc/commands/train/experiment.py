"""The training behind the paper's Figure 2 (Appendix E.2), in PyTorch, under one seed.

A small network learns task 1. Each learner then goes on to task 2 from those same weights w₁, on the same
batches. It either adds the penalty c·(w − w₁)ᵀΣ(w − w₁) to the loss, or replays stored images of task 1.

Σ is the network's counterpart of XᵀX/n: the mean of JᵀJ over images of task 1, where J is the Jacobian of the
ten logits by the p weights. It has p² entries, so it is kept as a factor B of k rows, with Σ = BᵀB, or as its
diagonal. A `NetworkLearner` names the method and its k.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from boundcalc.commands.train.images import CLASSES, ImageSplit, Labelled, task_inputs
from boundcalc.commands.train.result import BATCH, PENALTIES, PIXELS, NetworkLearner, Shift, TrainSettings
from boundcalc.errors import InputError, mention

_WIDTH = 40  # of the residual MLP's hidden layers
_IMAGES_AT_ONCE = 500  # in a pass without gradients, which bounds the memory for the activations
_PURPOSES = ("weights", "permutation", "task 1", "task 2", "curvature", "sketch", "stored images", "replay")
"""What a seed's random streams are for. Each has its own."""
_TORCH_SETTINGS = threading.RLock()
"""PyTorch's threads and its default generator are global to the process, so trainings take turns."""


class ResidualBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inner = nn.Linear(_WIDTH, _WIDTH)
        self.outer = nn.Linear(_WIDTH, _WIDTH)

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.relu(hidden + self.outer(torch.relu(self.inner(hidden))))


def residual_mlp() -> nn.Sequential:
    """The network for permuted pixels."""
    blocks = [ResidualBlock() for _ in range(4)]
    return nn.Sequential(
        nn.Linear(PIXELS["permuted"], _WIDTH), nn.ReLU(), *blocks, nn.Linear(_WIDTH, CLASSES)
    )


def lenet5() -> nn.Sequential:
    """The network for rotated images."""
    return nn.Sequential(
        nn.Conv2d(1, 6, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(6, 16, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(400, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, CLASSES),
    )


class Network:
    """Layers whose parameters are views of one vector, `weights`, and their gradients of `gradient`."""

    def __init__(self, layers: nn.Sequential) -> None:
        self.layers = layers
        parameters = list(layers.parameters())
        self.weights = nn.utils.parameters_to_vector(parameters).detach()
        self.gradient = self.weights.grad = torch.zeros_like(self.weights)
        sizes = [parameter.numel() for parameter in parameters]
        for parameter, weights, gradient in zip(
            parameters, self.weights.split(sizes), self.gradient.split(sizes), strict=True
        ):
            parameter.data = weights.view(parameter.shape)
            parameter.grad = gradient.view(parameter.shape)

    @classmethod
    def initial(cls, shift: Shift, seed: int) -> "Network":
        with torch.random.fork_rng(devices=[]):  # the caller's random state stays as it was
            torch.default_generator.manual_seed(seed)
            return cls(residual_mlp() if shift == "permuted" else lenet5())

    def differentiate(self, value: Tensor) -> Tensor:
        """Set `gradient` to that of `value`, and return it."""
        self.gradient.zero_()
        torch.autograd.backward(value)
        return self.gradient

    def logits(self, inputs: Tensor) -> Tensor:
        return _outputs(self.layers, inputs)

    def features(self, inputs: Tensor) -> Tensor:
        """The last hidden layer."""
        return _outputs(self.layers[:-1], inputs)


def _outputs(layers: nn.Module, inputs: Tensor) -> Tensor:
    with torch.no_grad():
        return torch.cat([layers(part) for part in inputs.split(_IMAGES_AT_ONCE)])


def random_signs(random: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(random.choice(np.array([-1, 1], np.float32), shape))


class Curvature:
    """Σ = AᵀA for the m × p matrix A in `factor`, and its summaries that take less memory."""

    def __init__(self, factor: Tensor) -> None:
        self.factor = factor

    @classmethod
    def estimate(
        cls, network: Network, inputs: Tensor, random: np.random.Generator, advance: Callable[[], None]
    ) -> "Curvature":
        """Row i of A is Jᵢᵀsᵢ/√m, with Jᵢ the Jacobian of the logits at input i and sᵢ ten random signs.

        The mean of Σ over the signs is the mean of JᵢᵀJᵢ. In a linear model that is XᵀX/m, the paper's Σ.
        """
        factor = network.weights.new_empty((len(inputs), len(network.weights)))
        for row, image, signs in zip(factor, inputs, random_signs(random, len(inputs), CLASSES), strict=True):
            row.copy_(network.differentiate((network.layers(image[None]) * signs).sum()))
            advance()
        return cls(factor.div_(len(inputs) ** 0.5))

    @cached_property
    def _eigenvectors(self) -> Tensor:
        """The eigenvectors of the m × m matrix AAᵀ, in rows, from the largest eigenvalue down."""
        vectors: Tensor = torch.linalg.eigh((self.factor @ self.factor.T).double()).eigenvectors
        return vectors.T.flip(0).to(self.factor.dtype)

    def top(self, k: int) -> Tensor:
        """B = UᵀA, with U the k leading eigenvectors of AAᵀ. BᵀB is the best rank-k approximation of Σ."""
        return self._eigenvectors[:k] @ self.factor

    def sketch(self, k: int, random: np.random.Generator) -> Tensor:
        """CountSketch: each row of A is added, with a random sign, to one of k rows. BᵀB has the mean Σ."""
        sketched = self.factor.new_zeros((k, self.factor.shape[1]))
        if k:
            for row in self.factor:
                sketched[random.integers(k)].add_(row, alpha=2 * int(random.integers(2)) - 1)
        return sketched

    def diagonal(self) -> Tensor:
        norms: Tensor = torch.linalg.vector_norm(self.factor, dim=0)
        return norms.square()


def penalty_gradient(stored: Tensor, moved: Tensor, coefficient: float) -> Tensor:
    """2cΣ(w − w₁), for `moved` = w − w₁. `stored` is the factor B of Σ, or a vector with its diagonal."""
    return 2 * coefficient * (stored * moved if stored.ndim == 1 else (stored @ moved) @ stored)


class Examples(NamedTuple):
    inputs: Tensor
    labels: Tensor

    def drawn(self, count: int, random: np.random.Generator) -> "Examples":
        """At most `count` of the examples, drawn without replacement."""
        total = len(self.labels)
        return self.rows(torch.from_numpy(random.choice(total, min(count, total), replace=False)))

    def rows(self, chosen: Tensor) -> "Examples":
        return Examples(self.inputs[chosen], self.labels[chosen])


@contextmanager
def one_thread() -> Iterator[None]:
    """Run PyTorch on one thread, since rounding depends on their number and training magnifies it."""
    with _TORCH_SETTINGS:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with torch.enable_grad():
                yield
        finally:
            torch.set_num_threads(threads)


class TrainingRun:
    """Training under one seed. `advance` is called after each step, and for each image that goes into Σ."""

    def __init__(
        self, data: ImageSplit, settings: TrainSettings, seed: int, advance: Callable[[], None] = lambda: None
    ) -> None:
        self.settings, self.seed, self.advance = settings, seed, advance
        self.training, self.testing = self._tasks(data.train), self._tasks(data.test)
        self.network = Network.initial(settings.shift, int(self._random("weights").integers(2**63)))

    def _random(self, purpose: str) -> np.random.Generator:
        """A fresh stream, so that a learner's result does not depend on which others are trained."""
        return np.random.default_rng([_PURPOSES.index(purpose), self.seed])

    def _tasks(self, data: Labelled) -> list[Examples]:
        permutation = self._random("permutation").permutation(PIXELS["permuted"])
        return [
            Examples(torch.from_numpy(inputs), torch.from_numpy(data.labels))
            for inputs in task_inputs(data.images, self.settings, permutation)
        ]

    def learn_task1(self) -> None:
        self._fit(self.training[0], self._random("task 1"))
        self.anchor = self.network.weights.clone()
        """w₁."""

    def learn_task2(self, learner: NetworkLearner) -> None:
        """Go on from w₁. Joint learning is replay of all the images, and OCL is replay of none."""
        stored = replayed = None
        if learner.method in PENALTIES:
            stored = self.stored_penalty(learner)
        elif learner.k:
            replayed = self.training[0].drawn(learner.k, self._random("stored images"))
        self.network.weights.copy_(self.anchor)
        self._fit(self.training[1], self._random("task 2"), stored, replayed)

    @cached_property
    def curvature(self) -> Curvature:
        self.network.weights.copy_(self.anchor)
        random = self._random("curvature")
        inputs = self.training[0].drawn(self.settings.samples, random).inputs
        curvature = Curvature.estimate(self.network, inputs, random, self.advance)
        _require_finite(curvature.diagonal().sum())  # the trace of Σ, which no entry of AAᵀ exceeds
        return curvature

    def stored_penalty(self, learner: NetworkLearner) -> Tensor:
        """The factor B of the learner's Σ, or its diagonal."""
        match learner.method:
            case "topk":
                return self.curvature.top(learner.k or 0)
            case "sketch":
                return self.curvature.sketch(learner.k or 0, self._random("sketch"))
            case "diagonal":
                return self.curvature.diagonal()
            case _:
                return self.curvature.factor

    def _fit(
        self,
        task: Examples,
        order: np.random.Generator,
        stored: Tensor | None = None,
        replayed: Examples | None = None,
    ) -> None:
        """Train with a fresh Adam on a batch's mean cross-entropy, plus the penalty or a replayed batch's."""
        network, replay = self.network, self._random("replay")
        adam = torch.optim.Adam([network.weights], lr=self.settings.lr, fused=True)
        for _ in range(self.settings.epochs):
            for batch in torch.from_numpy(order.permutation(len(task.labels))).split(BATCH):
                loss = self._loss(task.rows(batch))
                if replayed is not None:
                    loss = loss + self._loss(replayed.drawn(BATCH, replay))
                gradient = network.differentiate(loss)
                if stored is not None:
                    moved = network.weights - self.anchor
                    gradient += penalty_gradient(stored, moved, self.settings.coefficient)
                adam.step()
                self.advance()
            # Where the squared gradient overflows, Adam stops moving and gives no sign of it.
            _require_finite(adam.state[network.weights]["exp_avg_sq"])

    def _loss(self, batch: Examples) -> Tensor:
        return cross_entropy(self.network.layers(batch.inputs), batch.labels)

    def accuracies(self) -> list[float]:
        """The share of each task's test images that the present weights label rightly."""
        return [
            int((self.network.logits(inputs).argmax(dim=1) == labels).sum()) / len(labels)
            for inputs, labels in self.testing
        ]

    def features(self) -> list[NDArray[np.float32]]:
        """The last hidden layer on each task's training images, under the present weights."""
        return [self.network.features(task.inputs).numpy() for task in self.training]


def _require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise InputError(
            f"training overflowed single precision; lower {mention('--lr')} or {mention('--coefficient')}"
        )
