"""The rows of a plan."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from boundcalc.output.numbers import Number


@dataclass(frozen=True, kw_only=True)
class Choice:
    k: int | None = None
    """The memory size. None if the goal is not met; `risk` is then the least that the rule reaches."""
    risk: Number | Any = None
    """None, like all the rest, if the rule is in the plan's `left_out`."""
    ratio: Number | None = None
    """`risk` over the risk of joint learning."""
    reached: bool = True
    least_at: int | None = None
    """If the goal is not met: the memory of the least risk, or None if that is unlimited."""
    indices: tuple[int, ...] = ()
    """The coordinates to keep, most important first."""
    labels: tuple[str | None, ...] | None = None
    gammas: tuple[float, ...] = ()
    """The γ of each of `indices`, in the Σ of the last task, before any strength."""
    stderr: float | None = None
    """The standard error of a simulated risk."""
    tolerance: float | None = None
    """The relative error of an approximate risk."""
    at_least: int | None = None
    """Unless the plan is exact: the least size that is not ruled out. It is k if k is settled."""
    accuracy: None = None
    """A key of the JSON that only a `HeadPlan` fills."""

    @property
    def size(self) -> int | None:
        """The memory size that `risk` is for."""
        return self.least_at if self.k is None else self.k


@dataclass(frozen=True)
class SingleGamma:
    gamma: Number | Any = None
    risk: Number | Any = None
    ratio: Number | None = None
    _: KW_ONLY
    stderr: float | None = None
    tolerance: float | None = None
    accuracy: None = None
    """A key of the JSON that only a `HeadPlan` fills."""


@dataclass(frozen=True)
class Averaging:
    """Weight averaging, which stores nothing."""

    share: Number
    """η."""
    risk: Number
    ratio: Number | None = None
    _: KW_ONLY
    stderr: float | None = None
    tolerance: None = None


NO_CHOICE = Choice(reached=False)
