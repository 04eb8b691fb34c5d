"""The result of `plan`: its rows, its advice, and the Σ that --save-reg writes.

A *way* is a kind of memory, such as the top k or replay, and its `Choice` is the size that was chosen for it.
The advice ranks the ways that meet the goal by the vectors that they store, or under a budget by their risk.
The goal is a `target` risk, which may be given as `within` times the risk of joint learning, or a `budget`.
One way, the *best Σ*, is only a yardstick: it is the diagonal Σ of least risk at its rank, and needs w*.

An exact plan says yes or no to each size. A simulated or approximate one has a margin of error, so a size may
also be undecided. Beside the ways stand learners that have no size to choose: OCL, joint learning, weight
averaging, Σ = γI with its best γ (`l2`), and the paper's own Σ (`head`).
"""

import csv
import io
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError, mention, quoted
from boundcalc.io.output.chart import RISK_AXIS, Chart, ChartAxis, Level, LineChart, Trace
from boundcalc.io.output.documents import spreadsheet_text
from boundcalc.io.output.numbers import Number, brief
from boundcalc.io.output.report import Cell, CommandLine, Report, Short, Table
from boundcalc.io.output.result import DrawableResult
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.sums import Accuracy
from boundcalc.results.summary import ProblemSummary, floor_lines, header_lines, percent, runs_line
from boundcalc.results.verdicts import accuracy_lines

if TYPE_CHECKING:
    from boundcalc.model.sigma_matrix import LowRankSigma

WAYS = {"topk": "top k", "best": "best Σ", "projection": "projection", "replay": "replay"}
"""The ways to spend memory, by their keys."""
SavedRule = Literal["best", "topk"]

_SIZES = {"topk": "k", "projection": "k", "replay": "M"}
_LINEAR_AXIS_UP_TO = 200  # beyond this memory the small sizes would be crowded, so the axis is logarithmic
_MOST_DRAWN = 400  # points of one curve; a longer one is thinned out
_LARGEST_LOG = 700  # a risk with a larger |log| is beyond the doubles that a plot needs
_TIE = 1e-9  # risks this close, relatively, differ only by rounding
_CSV_HEADING = "# boundcalc regulariser, format 1"
_AS_GOOD_AS_INFINITE = 1e40  # a file cannot hold γ = ∞; this is far above any λ, and still safe in doubles


@dataclass(frozen=True, kw_only=True)
class Choice:
    """One row of a plan: a way to spend memory, at the size that was chosen for it."""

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
    infinite: bool = False
    """Whether the expected risk is known to be infinite, so that `risk` is None."""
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
    """Σ = γI with the best γ, which stores one number."""

    gamma: Number | Any = None
    risk: Number | Any = None
    ratio: Number | None = None
    _: KW_ONLY
    stderr: float | None = None
    tolerance: float | None = None
    infinite: bool = False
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
    infinite: bool = False


NO_CHOICE = Choice(reached=False)


def joint_is_worse() -> str:
    return (
        "Joint learning is worse than no memory here, so a goal relative to it means nothing. "
        f"Set the goal with {mention('--target RISK')} or {mention('--budget SIZE')}."
    )


def require_one_sigma(tasks: int) -> None:
    """Refuse to save a Σ for made-up labels on more than two tasks, counting each visit."""
    if tasks > 2:
        raise InputError(
            "with more than two tasks each has its own Σ, and a file holds one; "
            "use the size that the plan gives instead",
            option="--save-reg",
        )


class GoalNotMet(InputError):
    """A Σ is asked of a plan that has none for its goal (exit code 1)."""


@dataclass(frozen=True, kw_only=True)
class PlanResult(DrawableResult):
    """For each way to spend memory, the least size that meets the goal, or the best one within a budget."""

    problem: ProblemSummary
    basis: Literal["exact", "approximation", "simulated"] = "exact"
    inputs: str = "onehot"
    """onehot, gaussian or resampled."""
    directions: Literal["population", "sample"] = "population"
    """Whether the top k are those of the true covariance, or of the sample's."""
    runs: int | None = None
    shared_runs: int | None = None
    """The runs that measured every learner. The others measured only the top k, OCL and joint learning."""
    seed: int | None = None
    accuracy: Accuracy
    digits: int | None
    within: Number | None
    target: Number | None
    """The risk to reach, also where it follows from `within`."""
    budget: int | None
    ridge: Number = 0.0
    floor: Number = 0.0
    joint_risk: Number | Any
    """None, like `ocl_risk`, where a Gaussian formula is missing or the risk is infinite."""
    joint_stderr: float | None = None
    joint_tolerance: float | None = None
    joint_infinite: bool = False
    joint_accuracy: None = None
    """Like `ocl_accuracy`, a key of the JSON that only a `HeadPlan` fills."""
    ocl_risk: Number | Any
    ocl_stderr: float | None = None
    ocl_tolerance: float | None = None
    ocl_infinite: bool = False
    ocl_accuracy: None = None
    topk: Choice
    best: Choice
    projection: Choice
    replay: Choice
    """Its k is M, the samples stored of each earlier task."""
    head: Choice
    """The paper's prescription (Corollary 6): k = #J, for J = {i : μᵢ ≥ 1/n}, whether `reached` or not."""
    saved: Choice | None = None
    """On two tasks, where the top k are the sample's: the choice among those of the true covariance."""
    l2: SingleGamma
    average: Averaging | None = None
    """Weight averaging, if the problem asks for it."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """By its key, why a way was not searched."""
    cautions: tuple[str, ...] = ()
    """Reasons to doubt the figures. The table shows them."""
    cheapest: str | None = field(init=False)
    """ocl, average, l2, topk, projection or replay: what meets the goal with the least memory, if any.

    With a budget, what has the least risk. The best Σ is not among them, as it is no algorithm.
    None also if the goal is relative to joint learning, and that is worse than no memory.
    """
    _met: frozenset[str]
    """Those of ocl, average, l2 and head that meet the goal."""
    _open: frozenset[str] = frozenset()
    """Those of the same four that are not shown to miss the goal."""
    _curves: Mapping[str, tuple[Doubles, Doubles]] = field(repr=False, compare=False)
    """By way: sizes, and the logarithm of the risk at each."""
    _directions: Doubles | None = field(default=None, repr=False, compare=False)
    """With --features or --covariances: the directions, in rows, that the `indices` of a choice refer to."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cheapest", next(iter(self._ranking()), None))
        if self._goal_is_empty and joint_is_worse() not in self.cautions:
            object.__setattr__(self, "cautions", (joint_is_worse(), *self.cautions))

    @property
    def _goal_is_empty(self) -> bool:
        """Whether the goal is relative to joint learning, although that is worse than no memory."""
        if self.within is None or self.joint_risk is None or self.ocl_risk is None:
            return False
        return bool(self.joint_risk > self.ocl_risk * (1 + _TIE))

    def exit_code(self) -> int:
        """3 if no k is shown to meet the goal, but some may."""
        return 3 if self.topk.k is None and self.topk.at_least is not None else 0

    def sigma_csv(self, rule: SavedRule | None = None) -> str:
        """The chosen Σ as the text of a file that `--reg diag:FILE` reads. It must meet the goal.

        Args:
            rule: Whose Σ. By default the best one if that meets the goal, and else the top k.
        """
        rule = self._rule_to_save(rule)
        return _as_csv(self._to_save(rule), self.problem, WAYS[rule])

    def sigma(self, rule: SavedRule | None = None) -> "LowRankSigma":
        """The Σ of the second task as `vectors` and `gammas`, in the columns and the scale of the features.

        Its `to_npz()` gives the bytes of a file that `--reg matrix:FILE` reads.

        Args:
            rule: As in `sigma_csv`.
        """
        return _as_vectors(self._to_save(self._rule_to_save(rule)), self.problem, self._directions)

    def learner(self, rule: str | None = None) -> NoReturn:
        """Refused, as only a plan on real labels measures a learner that can be trained.

        Args:
            rule: As in `HeadPlan.learner`.
        """
        raise InputError(
            f"this plan is for made-up labels; give {mention('--targets')} to get a learner for real ones"
        )

    def _rule_to_save(self, rule: SavedRule | None) -> SavedRule:
        require_one_sigma(self._earlier_tasks + 1)
        if rule is None:
            rule = "best" if self.best.reached else "topk"
        if rule not in get_args(SavedRule):
            raise InputError(f"{quoted(str(rule))} has no Σ to save; give best or topk", option="--rule")
        if rule in self.left_out:
            raise InputError(
                f"{self._why_left_out(rule)} Save the top k with {mention('--save-rule topk')}.",
                option="--save-reg",
            )
        return rule

    def _to_save(self, rule: SavedRule) -> Choice:
        choice = self.best if rule == "best" else self.saved or self.topk
        if self._goal_is_empty:
            raise GoalNotMet(f"nothing is saved. {joint_is_worse()}", option="--save-reg")
        if not choice.reached:
            way_out = "loosen it"
            if "l2" in self._met:
                way_out = "use " + mention(f"--gamma {brief(self.l2.gamma)}")
            raise GoalNotMet(
                f"nothing is saved, as no Σ of the {WAYS[rule]} rule that can be saved is shown to meet the "
                f"goal; {way_out}, or give {mention('--budget SIZE')}",
                option="--save-reg",
            )
        return choice

    def _why_left_out(self, way: str) -> str:
        return f"The {WAYS.get(way, way)} rule is left out: {self.left_out[way]}."

    def _ways(self) -> dict[str, Choice]:
        return {way: getattr(self, way) for way in WAYS if way not in self.left_out}

    @property
    def _earlier_tasks(self) -> int:
        """The tasks before the last, counting each time that one comes round."""
        return len(self.problem.tasks) * self.problem.cycle - 1

    def _stored(self, way: str, size: int) -> int:
        """The vectors that a way stores at this size. Replay keeps its samples for each earlier task."""
        return size * (self._earlier_tasks if way == "replay" else 1)

    def _ranking(self) -> list[str]:
        """The algorithms that meet the goal, best first. One number counts as less than one vector.

        They are ranked by memory and then by risk, or under a budget by risk and then by memory. OCL and
        averaging cost 0, a single γ costs ½, and the other ways cost the vectors that they store. The best
        Σ is left out, as it is no algorithm, and so is a way at size 0, which is OCL.
        """
        if self._goal_is_empty:
            return []
        costs: dict[str, tuple[float, Number]] = {} if self.ocl_risk is None else {"ocl": (0, self.ocl_risk)}
        if self.average:
            costs["average"] = (0, self.average.risk)
        if self.l2.gamma and not self.l2.infinite and self.budget != 0:
            costs["l2"] = (0.5, self.l2.risk)
        if self.target is not None:
            costs = {way: cost for way, cost in costs.items() if way in self._met}
        for way, choice in self._ways().items():
            if way != "best" and choice.k:
                costs[way] = (self._stored(way, choice.k), choice.risk)

        def priority(way: str) -> tuple[Any, Any]:
            memory, risk = costs[way]
            return (memory, risk) if self.budget is None else (risk, memory)

        return sorted(costs, key=priority)

    def _goal(self) -> str:
        if self.target is None:
            return f"Goal: the least risk with a memory of at most {self.budget}"
        factor = "" if self.within is None else f" ({brief(self.within)} × joint learning)"
        return f"Goal: a risk of at most {brief(self.target)}{factor}"

    def _verdict(self, key: str) -> str:
        """Whether the row with this key meets the goal: yes, no or undecided."""
        if choice := self.saved if key == "saved" else self._ways().get(key):
            met, may = choice.reached, choice.at_least is not None
        else:
            met, may = key in self._met, key in self._open
        return "yes" if met else "undecided" if may else "no"

    def _report(self) -> Report:
        has_goal = self.target is not None and not self._goal_is_empty

        def row(
            name: str, memory: Cell, found: Choice | SingleGamma | Averaging, key: str | None
        ) -> dict[str, Cell]:
            return {
                "rule": name,
                "memory": memory,
                "risk": "inf" if found.infinite else found.risk,
                "stderr": None if found.stderr is None else Short(found.stderr, 2),
                "tolerance": percent(found.tolerance),
                "× joint": None if found.ratio is None else Short(found.ratio),
                "meets the goal": self._verdict(key) if key and has_goal else None,
            }

        def extreme(name: str) -> Choice:
            found = {
                key: getattr(self, f"{name}_{key}") for key in ("risk", "stderr", "tolerance", "infinite")
            }
            known = self.joint_risk and found["risk"] is not None
            return Choice(ratio=found["risk"] / self.joint_risk if known else None, **found)

        l2, average = self.l2, self.average
        rows = [
            *(
                row(WAYS[way], "∞" if x.size is None else self._stored(way, x.size), x, way)
                for way, x in self._ways().items()
            ),
            *([row("the saved Σ", self.saved.size, self.saved, "saved")] if self.saved else []),
            row("the paper's #J", self.head.k, self.head, "head"),
            row(
                "any single γ" if l2.infinite else f"best single γ = {brief(l2.gamma or 0)}",
                "1 scalar",
                l2,
                "l2",
            ),
            *([row(f"average, η = {brief(average.share)}", 0, average, "average")] if average else []),
            row("no memory (OCL)", 0, extreme("ocl"), "ocl"),
            row("joint learning", "all", extreme("joint"), None),
        ]
        answer = [joint_is_worse()] if self._goal_is_empty else self._advice()
        return Report(
            [*answer, self._goal(), *header_lines(self.problem, with_sigma=False)],
            [Table.of([cells for cells in rows if cells["risk"] is not None])],
            [
                *(() if self._goal_is_empty else (*self._shortfalls(), *self._options())),
                *(caution for caution in self.cautions if caution not in answer),
                *self._method(),
                *floor_lines(self.floor, self.digits),
                *accuracy_lines(self.accuracy, self.digits),
            ],
            self.digits,
        )

    def _advice(self) -> list[str]:
        def phrase(way: str) -> str:
            if way == "average" and self.average:
                return f"averaging with η = {brief(self.average.share)}, which stores nothing"
            if way in ("ocl", "l2"):
                return "no memory at all" if way == "ocl" else f"a single γ = {brief(self.l2.gamma)}"
            each = " for each earlier task" if way == "replay" and self._earlier_tasks > 1 else ""
            return f"{WAYS[way]} with {_SIZES[way]} = {getattr(self, way).k}{each}"

        ranking = self._ranking()
        best = "Cheapest" if self.budget is None else "Least risk"
        none = f"No algorithm here {'meets' if self.basis == 'exact' else 'is shown to meet'} the goal."
        lines = [f"{best}: {phrase(ranking[0])}." if ranking else none]
        if self.cheapest == "l2" and (vectors := [way for way in ranking if way in WAYS]):
            lines.append(f"If γ cannot be tuned, the next is {phrase(vectors[0])}.")
        return lines

    def _options(self) -> Iterator[str]:
        """The options that give the rows to `risk` or `simulate`, for the rules that meet the goal."""
        true_directions = self.basis != "exact" and self.directions == "population"
        flags = {
            "topk": "--reg population:" if true_directions else "--k ",
            "projection": "--project ",
            "replay": "--replay ",
        }
        sizes = {way: getattr(self, way).k for way in flags}
        if options := [f"{flags[way]}{size}" for way, size in sizes.items() if size is not None]:
            yield CommandLine(f"As options: {' '.join(options)}")
        if self.basis == "exact" and (self.topk.indices or self.best.indices):
            yield "--format json lists the coordinates to keep."
            saved = "the best Σ, or with --save-rule topk the top k" if self.best.reached else "the top k"
            if self._earlier_tasks == 1:
                yield f"--save-reg FILE saves {saved}."
        if self.problem.strength != 1:
            yield "Each γ is given before the strength, so keep that among the options."
        if self.problem.decay != 1:
            yield "A single γ, the best Σ and a saved Σ do not decay, so use them with no decay."
        if self.replay.size and self._earlier_tasks > 1:
            yield f"Replay's memory counts every earlier task, with {self.replay.size} samples of each."

    def _shortfalls(self) -> Iterator[str]:
        """A sentence for each way that misses the goal, is not settled, or is left out."""
        unsure = [
            f"{WAYS[way]} from {_SIZES[way]} = {x.at_least}"
            for way, x in self._ways().items()
            if x.at_least not in (None, x.k)
        ]
        for way, choice in self._ways().items():
            if not choice.reached:
                tried_every_size = self.basis == "exact" and way != "replay"
                outcome = "cannot meet the goal" if tried_every_size else "meets the goal at no size tried"
                outcome = outcome if choice.at_least is None else "is not shown to meet the goal"
                yield f"The {WAYS[way]} rule {outcome}; its row shows the least risk that it reaches."
        if unsure:
            more = " More --runs can narrow that." if self.basis == "simulated" else ""
            yield f"Other sizes are not ruled out: {', '.join(unsure)}.{more}"
        if self.saved and self.topk.reached and not self.saved.reached:
            yield "No Σ that can be saved is shown to meet the goal; take the top k of your training sample."
        yield from (
            self._why_left_out(way) for way in self.left_out if way != "best" or self.basis == "exact"
        )

    def _method(self) -> Iterator[str]:
        """The sentences that say how the figures were found."""
        if self.basis == "exact":
            tuned = "The best γ is" if "best" in self.left_out else "The best Σ and the best γ are"
            yield f"{tuned} tuned with w* and task 2. You can tune γ on held-out data."
            if self.l2.ratio is not None and self.l2.ratio < 1 and self.problem.sigma2:
                yield "A penalty also damps the noise, so it can do better than joint learning."
            return
        source = (
            "sample's covariance" if self.directions == "sample" else "true covariance, not of a sample's"
        )
        yield f"The top k are those of the earlier {source}. The best γ is tuned on all the tasks."
        if self.saved:
            whole = "all the rows" if self.inputs == "resampled" else "the true covariance"
            yield f"The saved Σ, which --save-reg writes, is the top k of {whole}."
        if self.runs:
            yield runs_line(self.runs, self.inputs, self.seed, integrated=False)
            if self.shared_runs != self.runs:
                others = "The saved Σ, projection" if self.saved else "Projection"
                yield f"{others}, replay and γ are from the first {self.shared_runs} of them."
            if self.target is not None:
                yield "A size meets the goal only if it does so with 99.9% confidence, on the same draws."
        else:
            yield (
                "The risks are from the Gaussian formulas, whose tolerance is measured and not proved. "
                "A size meets the goal only if it does so by more than that."
            )

    def _chart(self) -> Chart:
        """Risk against memory for each way, to half as far again as the largest choice."""
        chosen = {way: self._stored(way, choice.k or 0) for way, choice in self._ways().items()}
        last = self.budget or max(10, *(3 * size // 2 for size in (*chosen.values(), self.head.k or 0)))
        log, traces = last > _LINEAR_AXIS_UP_TO, []
        for way, choice in self._ways().items():
            sizes, logs = self._curves[way]
            sizes = sizes * self._stored(way, 1)
            first = 1 if log else 0
            rows = np.flatnonzero((first <= sizes) & (sizes <= last) & (np.abs(logs) < _LARGEST_LOG))
            if len(rows) > _MOST_DRAWN:
                rows = rows[np.unique(np.geomspace(1, len(rows), _MOST_DRAWN).round().astype(int)) - 1]
            ring = None if choice.k is None else (chosen[way], choice.risk)
            label = WAYS[way].replace("Σ", r"$\Sigma$") + ("" if ring is None else f": {chosen[way]}")
            traces.append(Trace(label, sizes[rows].tolist(), np.exp(logs[rows]).tolist(), chosen=ring))
        levels = [
            Level("joint", self.joint_risk),
            Level("OCL", self.ocl_risk, "dashdot"),
            Level(r"best $\gamma$", self.l2.risk, "dashed"),
            Level("goal", self.target, "dotted"),
        ]
        if self.average:
            levels.append(Level("average", self.average.risk, "dashed"))
        return LineChart(ChartAxis("memory (vectors stored)", log, whole=True), RISK_AXIS, traces, levels)


def _gammas(choice: Choice) -> list[float]:
    return [min(gamma, _AS_GOOD_AS_INFINITE) for gamma in choice.gammas]


def _as_csv(choice: Choice, problem: ProblemSummary, title: str) -> str:
    """The diagonal of Σ as CSV, on the problem's own coordinates."""
    gammas, text = list(map(repr, _gammas(choice))), io.StringIO()
    text.write(f"{_CSV_HEADING}\n# {title}, rank {len(gammas)}, for n = {problem.n}\n")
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


def _as_vectors(choice: Choice, problem: ProblemSummary, basis: Doubles | None) -> "LowRankSigma":
    """Σ as vectors and their γ: in the columns and scale of the user's matrices, if `basis` is given."""
    from boundcalc.model.sigma_matrix import LowRankSigma

    rows, gammas = np.array(choice.indices, dtype=np.intp) - 1, np.array(_gammas(choice))
    if basis is not None:  # the γ were planned for spectra divided by `divided_by`, so that is undone
        return LowRankSigma(basis[rows], gammas * float(problem.tasks[0].divided_by or 1))
    if choice.labels is not None or not problem.d or problem.d * max(len(rows), 1) > limits.FILE_ENTRIES:
        raise InputError(
            "vectors cannot hold labels, or so many coordinates; save Σ as .csv", option="--save-reg"
        )
    return LowRankSigma((rows[:, None] == np.arange(problem.d)).astype(float), gammas)
