"""What an experiment trains, and the learners that it compares."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Shift: TypeAlias = Literal["permuted", "rotated"]
MethodName: TypeAlias = Literal["ocl", "topk", "sketch", "diagonal", "full", "replay", "joint"]

PENALTIES = ("topk", "sketch", "diagonal", "full")
BATCH = 100
PIXELS = {"permuted": 14 * 14, "rotated": 28 * 28}
FEATURE_FILES = ("x1.npy", "x2.npy", "y1.npy", "y2.npy")


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    shift: Shift
    angle: float | None
    """The rotation of task 2 in degrees, anticlockwise. None for permuted images."""
    epochs: int
    lr: float
    coefficient: float
    samples: int
    """The images of task 1 from which Σ is estimated. Its rank is at most this."""


class NetworkLearner(NamedTuple):
    method: MethodName
    k: int | None
    """The vectors that a penalty stores, or the images that replay stores. None for the diagonal."""
    memory: int
    """Numbers kept from task 1, beside the weights."""


def learners(
    ranks: list[int], settings: TrainSettings, *, parameters: int, images: int
) -> list[NetworkLearner]:
    """Every learner. Replay gets the memory of the diagonal and of each rank, until it would hold all."""
    per_image = PIXELS[settings.shift] + 1  # with its label
    replayed = sorted({k * parameters // per_image for k in (1, *ranks)})
    return [
        NetworkLearner("ocl", 0, 0),
        *(NetworkLearner("topk", k, k * parameters) for k in ranks),
        *(NetworkLearner("sketch", k, k * parameters) for k in ranks),
        NetworkLearner("diagonal", None, parameters),
        NetworkLearner("full", settings.samples, settings.samples * parameters),
        *(
            NetworkLearner("replay", count, count * per_image)
            for count in [count for count in replayed if 0 < count < images] or [images]
        ),
        NetworkLearner("joint", images, images * per_image),
    ]
