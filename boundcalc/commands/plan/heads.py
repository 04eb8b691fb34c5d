"""`plan` on real labels: its result, and how that is read off a finished search.

A *head* here is a linear last layer, fitted with the ridge ρ to the user's features; it is not the paper's J.
A *run* trains every learner on the same random rows of each task, and scores it on the other rows. As w* is
unknown, the *risk* is the held-out mean squared error, summed over the tasks, and is no excess risk.

A *rule* is a way to spend memory, such as the top k directions of the earlier tasks' Gram matrix XᵀX/n.
A squared loss is fixed by that matrix and its minimum, so the whole of it gives joint learning. `Search`
tests a ladder of sizes of each rule against the goal (heads/search.py). This module turns its verdicts into
advice, a table, a chart and a Σ to save.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from boundcalc.commands.plan.result import GoalNotMet, joint_is_worse
from boundcalc.errors import InputError, mention, require_choice
from boundcalc.heads.experiment import (
    BYTES_PER_NUMBER,
    DIAGONAL,
    JOINT,
    OCL,
    Candidate,
    DataSummary,
    Experiment,
    HeldOut,
)
from boundcalc.heads.learner import ContinualRidge
from boundcalc.heads.search import CONFIDENCE, SIZED_RULES, Goal, Search, Verdict, default_runs
from boundcalc.io.output.chart import Chart, ChartAxis, Level, LineChart, Trace
from boundcalc.io.output.numbers import brief
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import DrawableResult
from boundcalc.model.labelled import Labelled
from boundcalc.model.problem import NumberLike
from boundcalc.model.sigma_matrix import HeadSigma, LowRankSigma
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.runs import Sampling, in_units

_TITLES = {
    "topk": "top k",
    "projection": "projection",
    "replay": "replay",
    "diagonal": "diagonal (EWC)",
    "ocl": "no memory (OCL)",
    "joint": "joint (Gram matrix)",
}
_OPTIONS = {"topk": "--k", "projection": "--project", "replay": "--replay"}
_ACTIONS = {
    "topk": "Keep the top k directions with k = {k}",
    "projection": "Freeze the top k directions with k = {k}",
    "replay": "Store M = {k} rows of each earlier task",
    "diagonal": "Keep the diagonal of the Gram matrix, as EWC does",
    "joint": "Keep the whole Gram matrix",
}
_NARROWING = 9  # so many times the runs leave a third of each margin
_NOT_DIAGONAL = "the Σ of a head is not diagonal, so CSV cannot hold it; save it as .npz"
_LEFT_OUT = {
    "best": "it needs a known w*",
    "head": "its threshold 1/n depends on the scale of the features",
    "l2": "the ridge is already a single γ",
}


@dataclass(frozen=True, kw_only=True)
class HeadChoice(HeldOut):
    """One learner at a size that meets the goal, or else at its best size."""

    k: int | None
    """The rank, or replay's M. None if the goal is not met, and for the learners that have no size."""
    reached: bool
    least_at: int | None
    """If the goal is not met: the size that the scores are for."""
    at_least: int | None
    """The least size tried that is not ruled out."""
    numbers: int
    """The numbers stored between tasks, beside the head itself."""
    bytes: int
    ratio: float | None
    """`risk` over the risk of joint learning."""
    _verdict: Verdict

    @property
    def size(self) -> int | None:
        """The size that the scores are for."""
        return self.k if self.reached else self.least_at


@dataclass(frozen=True)
class CurvePoint:
    """One size of a rule. Its scores are those of joint learning, plus their mean gap over its `runs`."""

    k: int
    bytes: int
    runs: int
    risk: float
    mean_accuracy: float | None


@dataclass(frozen=True, kw_only=True)
class HeadPlan(DrawableResult):
    """What `plan` returns for a problem with `targets`.

    Each of `topk`, `projection`, `replay`, `diagonal`, `ocl` and `joint` has its `mean_accuracy`, its `risk`
    and the `numbers` that it stores. `cheapest` names the advised one, and `learner()` returns it.

    >>> x = ["examples/sensors-before.csv", "examples/sensors-after.csv"]
    >>> y = ["examples/weather-before.csv", "examples/weather-after.csv"]
    >>> result = boundcalc.plan(boundcalc.Problem(features=x, targets=y))
    >>> result.topk.mean_accuracy >= result.joint.mean_accuracy - 0.01
    True
    """

    problem: DataSummary
    basis: Literal["simulated"] = "simulated"
    runs: int
    seed: int
    ridge: float
    """ρ, or the median of those that the runs chose."""
    within_accuracy: float | None
    """The goal is this, `within`, `target` or `budget`, each as in the arguments of `plan`."""
    within: float | None
    target: float | None
    """The risk to reach, also where it follows from `within`."""
    budget: int | None
    floor: None = None
    """A key that every plan has. With real labels, the risk of the best single model is not known."""
    cheapest: str | None
    """What meets the goal with the fewest numbers, or does best within the budget, if anything does."""
    topk: HeadChoice
    projection: HeadChoice
    replay: HeadChoice
    """Its k is M, the rows stored of each earlier task."""
    diagonal: HeadChoice
    ocl: HeadChoice
    joint: HeadChoice
    saved: HeadChoice | None = None
    """The Σ of `sigma`, once `with_saved` has measured it."""
    joint_risk: float
    """This and the next five repeat `joint` and `ocl` under the names that every plan has."""
    joint_stderr: float
    joint_accuracy: tuple[float, ...] | None
    ocl_risk: float
    ocl_stderr: float
    ocl_accuracy: tuple[float, ...] | None
    best: Any = None
    """None, like `head` and `l2`, for the reasons in `left_out`."""
    head: Any = None
    l2: Any = None
    left_out: Mapping[str, str] = field(default_factory=_LEFT_OUT.copy)
    curves: Mapping[str, tuple[CurvePoint, ...]] = field(repr=False)
    _search: Search = field(repr=False, compare=False)

    @property
    def advice(self) -> str:
        """The advice in one sentence."""
        if self._search.joint_is_worse():
            return joint_is_worse()
        if self.cheapest is None:
            return "No learner here is shown to meet the goal, not even joint learning."
        choice, measure = (
            getattr(self, self.cheapest),
            "mean accuracy" if self._search.by_accuracy else "risk",
        )
        own, joint, ocl = (f"{self._score(x):#.3g}" for x in (choice, self.joint, self.ocl))
        if self.cheapest == "ocl":
            return f"Keep nothing between tasks: the {measure} is then {own}, and joint learning has {joint}."
        action = f"{_ACTIONS[self.cheapest].format(k=choice.k)} ({in_units(choice.bytes)})"
        if self.cheapest == "joint":
            return (
                f"{action}: it equals joint learning, with a {measure} of {own} against {ocl} with no memory."
            )
        return (
            f"{action}: the {measure} is {own}, against {joint} for joint learning and {ocl} with no memory."
        )

    def learner(self, rule: str | None = None) -> ContinualRidge:
        """The advised learner, not yet trained. It must meet the goal. It uses the columns that the plan did.

        Args:
            rule: Another row of the table: topk, projection, replay, diagonal, ocl or joint.
        """
        if rule is not None:
            require_choice("rule", rule, _TITLES)
        elif (rule := self.cheapest) is None:
            raise GoalNotMet(self.advice)
        choice: HeadChoice = getattr(self, rule)
        if not choice.reached:
            raise GoalNotMet(
                f"{_TITLES[rule]} is not shown to meet the goal; loosen it, or take another rule"
            )
        method: Any = "topk" if rule in ("ocl", "joint") else rule
        rank = 0 if rule == "ocl" else choice.k  # the k of joint learning is None, which keeps everything
        data = self._search.experiment.problem.data
        return ContinualRidge(
            rank, self.ridge, method=method, regress=data.classes is None, columns=data.columns
        )

    def with_saved(self, progress: Progress | None = None) -> "HeadPlan":
        """The plan with `saved`: the scores of the Σ that `sigma` gives, if any such Σ meets the goal.

        `topk` takes its Σ from the rows of each run. A saved Σ is fixed in advance, from all the rows, so it
        makes another learner, which is measured by itself and may need a larger k.

        Args:
            progress: Called with the work done and the work in all.
        """
        found = None if self._search.joint_is_worse() else self._search.saved(progress)
        return replace(self, saved=found and _choice(self._search, found))

    def sigma(self, rule: Literal["best", "topk"] | None = None) -> HeadSigma:
        """The top directions of all the rows of the earlier tasks, enough of them to meet the goal.

        Its `to_npz()` gives the bytes of a file that `--reg matrix:FILE` reads.

        Args:
            rule: Only "topk" is defined for real labels.
        """
        require_savable(rule, as_npz=True)
        saved = self.saved or self.with_saved().saved
        if self._search.joint_is_worse():
            raise GoalNotMet(f"nothing is saved. {joint_is_worse()}", option="--save-reg")
        if saved is None or saved.k is None:
            raise GoalNotMet(
                "nothing is saved, as no Σ that is fixed in advance is shown to meet the goal; "
                "loosen it, or let boundcalc.ContinualRidge take Σ from the rows that it trains on",
                option="--save-reg",
            )
        # Each task after the first has Σ = FᵀF for its factor F, on the inputs (x − centre, constant).
        # It is stored as the unit rows of F and their squared lengths.
        factors, (centre, constant) = self._search.experiment.population.sigma(saved.k)
        lengths = [np.linalg.norm(factor, axis=1) for factor in factors]
        steps = [LowRankSigma(f / x[:, None], np.square(x)) for f, x in zip(factors, lengths, strict=True)]
        return HeadSigma(tuple(steps), centre, constant, self.ridge)

    def sigma_csv(self, rule: Literal["best", "topk"] | None = None) -> str:
        """Refused, as the Σ of a head is not diagonal; use `sigma`."""
        raise InputError(_NOT_DIAGONAL, option="--save-reg")

    def exit_code(self) -> int:
        """3 if nothing is shown to meet the goal, but something may."""
        verdicts = {getattr(self, rule)._verdict for rule in _TITLES}
        return 3 if "yes" not in verdicts and "undecided" in verdicts else 0

    def _data(self) -> dict[str, Any]:
        return {"advice": self.advice, **super()._data()}

    def _score(self, found: HeadChoice | CurvePoint) -> Any:
        return found.mean_accuracy if self._search.by_accuracy else found.risk

    def _goal(self) -> str:
        if self.within_accuracy is not None:
            return f"a mean accuracy within {brief(self.within_accuracy)} of that of joint learning"
        if self.target is None:
            best = "highest mean accuracy" if self._search.by_accuracy else "least risk"
            return f"the {best} with at most {self.budget} vectors of {self.problem.d + 1} numbers"
        factor = "" if self.within is None else f" ({brief(self.within)} × joint learning)"
        return f"a risk of at most {brief(self.target)}{factor}"

    def _report(self) -> Report:
        choices = {title: getattr(self, rule) for rule, title in _TITLES.items()}
        if self.saved:
            choices["the saved Σ"] = self.saved
        has_goal = not self._search.joint_is_worse()
        rows: list[dict[str, Cell]] = [
            {
                "rule": title,
                "size": choice.size,
                "numbers": choice.numbers,
                "bytes": choice.bytes,
                "meets the goal": choice._verdict if has_goal else None,
                "× joint": None if self._search.by_accuracy else Short(choice.ratio),
                **choice._cells(),
            }
            for title, choice in choices.items()
        ]
        header = [self.advice, *self.problem._header(self.ridge), f"Goal: {self._goal()}"]
        footer = [*(self._remarks() if has_goal else ()), *self.problem._method(self.runs, self.seed)]
        return Report(header, [Table.of(rows)], footer)

    def _remarks(self) -> Iterator[str]:
        choices = {option: getattr(self, rule) for rule, option in _OPTIONS.items()}
        if options := [f"{option} {x.k}" for option, x in choices.items() if x.k is not None]:
            yield f"As options: {' '.join(options)}"
        if self.budget is not None:
            return
        yield f"A size meets the goal only if it does so with {CONFIDENCE:.0%} confidence, on the same draws."
        if not all(x.reached for x in choices.values()):
            yield "A rule that does not meet the goal is shown at its best size."
        k, least, met = self.topk.k, self.topk.at_least, self._search.least_met("topk")
        if met != k:
            yield f"The top k meets the goal on average at k = {met}; {k} allows for one run's scatter."
        if least != met:
            safe = f"is safe at k = {k}, but that may not be the least" if k else "may still meet the goal"
            yield f"The top k {safe}: ranks from {least} on are not ruled out."
            yield f"To narrow that, give {mention(f'--runs {_NARROWING * self.runs}')}."

    def _chart(self) -> Chart:
        """The score against the bytes stored. A ring marks each size that meets the goal."""
        traces = []
        for rule in (*SIZED_RULES, "diagonal", "joint"):
            choice = getattr(self, rule)
            points = [point for point in self.curves.get(rule, [choice]) if point.bytes]
            ring = (choice.bytes, self._score(choice)) if choice.reached and choice.bytes else None
            name = "Gram matrix" if rule == "joint" else _TITLES[rule]
            traces.append(Trace(name, [x.bytes for x in points], list(map(self._score, points)), chosen=ring))
        goal = self.target if self.within_accuracy is None else self._score(self.joint) - self.within_accuracy
        levels = [Level("no memory", self._score(self.ocl), "dashdot"), Level("goal", goal, "dotted")]
        score = (
            ChartAxis("mean accuracy") if self._search.by_accuracy else ChartAxis("held-out risk", log=True)
        )
        return LineChart(ChartAxis("bytes stored between tasks", log=True), score, traces, levels)


def require_savable(rule: str | None, as_npz: bool) -> None:
    if rule not in (None, "topk"):
        raise InputError(
            f"the best Σ needs a known w*, so with {mention('--targets')} give topk", option="--save-rule"
        )
    if not as_npz:
        raise InputError(_NOT_DIAGONAL, option="--save-reg")


def head_plan(
    problem: Labelled,
    goal: Goal,
    runs: NumberLike | None,
    seed: NumberLike,
    jobs: NumberLike,
    progress: Progress | None,
) -> HeadPlan:
    """Search for the least memory that meets the goal, and gather each rule's chosen size and curve."""
    sampling = Sampling.of(default_runs(problem) if runs is None else runs, seed, jobs)
    search = Search(Experiment(problem, sampling), goal, runs_given=runs is not None)
    search.run(progress)
    advised, joint, ocl = search.advised(), _choice(search, JOINT), _choice(search, OCL)
    return HeadPlan(
        problem=DataSummary.of(problem),
        runs=search.runs,
        seed=sampling.seed,
        ridge=search.experiment.ridge,
        within_accuracy=goal.within_accuracy,
        within=goal.within,
        target=goal.target if goal.within is None else goal.within * joint.risk,
        budget=goal.budget,
        cheapest=advised and advised.method,
        topk=_choice(search, search.chosen("topk")),
        projection=_choice(search, search.chosen("projection")),
        replay=_choice(search, search.chosen("replay")),
        diagonal=_choice(search, DIAGONAL),
        ocl=ocl,
        joint=joint,
        joint_risk=joint.risk,
        joint_stderr=joint.stderr,
        joint_accuracy=joint.accuracy,
        ocl_risk=ocl.risk,
        ocl_stderr=ocl.stderr,
        ocl_accuracy=ocl.accuracy,
        curves={
            rule: tuple(_point(search, x, joint) for x in sizes) for rule, sizes in search.ladders.items()
        },
        _search=search,
        warnings=problem.notes,
    )


def _choice(search: Search, candidate: Candidate) -> HeadChoice:
    """One row of the table: a candidate's scores, its memory, and whether it meets the goal."""
    experiment, verdict = search.experiment, search.verdict(candidate)
    found, joint_risk = HeldOut.of(experiment.scores(candidate)), experiment.scores(JOINT).risk.mean()
    size = None if candidate in (JOINT, OCL, DIAGONAL) else candidate.size
    return HeadChoice(
        **vars(found),
        k=size if verdict == "yes" else None,
        reached=verdict == "yes",
        least_at=None if verdict == "yes" else size,
        at_least=search.at_least(candidate.method) if candidate.method in SIZED_RULES else None,
        numbers=experiment.numbers(candidate),
        bytes=BYTES_PER_NUMBER * experiment.numbers(candidate),
        ratio=float(found.risk / joint_risk) if joint_risk else None,
        _verdict=verdict,
    )


def _point(search: Search, candidate: Candidate, joint: HeldOut) -> CurvePoint:
    """The gap to joint learning on the same draws is far less noisy than the score itself."""
    experiment, runs = search.experiment, search.experiment.runs(candidate)
    own, paired = experiment.scores(candidate), experiment.scores(JOINT, runs)
    accuracy = joint.mean_accuracy and joint.mean_accuracy + float(np.mean(own.accuracy - paired.accuracy))
    risk = joint.risk + float(np.mean(own.risk - paired.risk))
    return CurvePoint(candidate.size, BYTES_PER_NUMBER * experiment.numbers(candidate), runs, risk, accuracy)
