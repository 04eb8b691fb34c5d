"""The two networks of the paper's Appendix E.2. The last layer of each gives the ten logits."""

import torch
from torch import Tensor, nn

from boundcalc.commands.train.images import CLASSES
from boundcalc.commands.train.result import PIXELS, Shift

_WIDTH = 40


class ResidualBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inner = nn.Linear(_WIDTH, _WIDTH)
        self.outer = nn.Linear(_WIDTH, _WIDTH)

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.relu(hidden + self.outer(torch.relu(self.inner(hidden))))


def residual_mlp() -> nn.Sequential:
    blocks = [ResidualBlock() for _ in range(4)]
    return nn.Sequential(
        nn.Linear(PIXELS["permuted"], _WIDTH), nn.ReLU(), *blocks, nn.Linear(_WIDTH, CLASSES)
    )


def lenet5() -> nn.Sequential:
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
        return torch.cat([layers(part) for part in inputs.split(500)])
