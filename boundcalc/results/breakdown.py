"""Where the risk comes from: the part of a result that `risk --terms` adds, and its tables.

Each learner's bias and variance are split by the paper's sets J = {μ ≥ 1/n} and K = {λ ≥ 1/n}, its variance
by the task whose noise caused it, and its risk by the task on which it is measured. The engines work the
figures out. This module holds them, with fields that are the keys of the JSON, and lays them out: `_tables`
for people, and `_records` as further rows of the one table of a CSV.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from boundcalc.io.output.numbers import Number
from boundcalc.io.output.report import Cell, Short, Table
from boundcalc.io.output.result import Record
from boundcalc.markup import Math
from boundcalc.model.learners import GRCL, LEARNERS, OCL
from boundcalc.results.methods import Methods

REGIONS = {"both": Math("J∩K"), "j_only": Math("J∖K"), "k_only": Math("K∖J"), "rest": "the rest"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MethodTerms(Record):
    """The parts of one learner's risk."""

    bias_by_region: Mapping[str, Number]
    """The bias on each of `REGIONS`, for J = {μ ≥ 1/n} and K = {λ ≥ 1/n}; empty in the Gaussian design."""
    variance_by_region: Mapping[str, Number]
    carried_variance: Number | None
    """The variance from the noise of the earlier tasks, which the tables call "carried over"."""
    fresh_variance: Number | None
    """The variance from the noise of the last task."""
    risk_by_task: tuple[Number, ...]
    """The risk on each task against its own w*. They add up to the risk plus `RiskResult.floor`."""
    forgetting: Number | None
    """The risk on task 1 at the end, less that just after task 1."""
    mean_forgetting: Number | None = None
    """The mean of the same over every task but the last."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CostlyCoordinate(Record):
    """Coordinate i, with its μ and λ, its part of the risk, and that part as a share of the whole."""

    index: int
    label: str | None
    mu: Number
    lam: Number
    risk: Number
    share: Number | None


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown(Methods[MethodTerms | None]):
    """The parts of each learner's risk. A learner has None where the Gaussian design has no formula."""

    costliest: tuple[CostlyCoordinate, ...] = ()
    """The coordinates that add most to GRCL's risk."""

    def _records(self, sources: Mapping[str, str]) -> Iterator[dict[str, Cell]]:
        """The same figures as rows for the table of risks. `sources` says how each learner's were found."""
        for name, terms in self.items():
            if not terms:
                continue
            learner = {"method": LEARNERS[name].title, "source": sources[name]}
            for key, bias in terms.bias_by_region.items():
                yield {
                    **learner,
                    "where": REGIONS[key],
                    "bias": bias,
                    "variance": terms.variance_by_region[key],
                }
            yield {**learner, "where": "carried over", "variance": terms.carried_variance}
            yield {**learner, "where": "fresh", "variance": terms.fresh_variance}
            for task, risk in enumerate(terms.risk_by_task, 1):
                yield {**learner, "where": f"task {task}", "risk": risk}
            yield {**learner, "where": "forgetting", "risk": terms.forgetting}
            if terms.mean_forgetting not in (None, terms.forgetting):
                yield {**learner, "where": "mean forgetting", "risk": terms.mean_forgetting}
        for c in self.costliest:
            learner = {"method": GRCL.title, "source": sources[GRCL.name]}
            coordinate: dict[str, Cell] = {"i": c.index, "label": c.label, "mu": c.mu, "lambda": c.lam}
            yield {**learner, "where": "coordinate", "risk": c.risk, **coordinate, "share": c.share}

    def _tables(self, learners: Iterable[str]) -> list[Table]:
        """A table with a column for each of these learners, and in the one-hot design one of coordinates."""
        known = {LEARNERS[name].title: terms for name in learners if (terms := self[name])}
        methods: list[MethodTerms] = list(known.values())
        if not methods:
            return []
        rows: list[list[Cell]] = [
            [part, name, *(getattr(m, f"{part}_by_region")[key] for m in methods)]
            for part in ("bias", "variance")
            for key, name in REGIONS.items()
            if methods[0].bias_by_region
        ]
        rows.append(["variance", "carried over", *(m.carried_variance for m in methods)])
        rows.append(["variance", "fresh", *(m.fresh_variance for m in methods)])
        by_task = zip(*(m.risk_by_task for m in methods), strict=True)
        rows += [["risk", f"task {task}", *risks] for task, risks in enumerate(by_task, 1)]
        rows.append(["forgetting", "task 1", *(m.forgetting for m in methods)])
        if any(m.mean_forgetting not in (None, m.forgetting) for m in methods):
            rows.append(["forgetting", "mean", *(m.mean_forgetting for m in methods)])
        parts = Table(("part", "where", *known), rows, "Where the risk comes from", keys=2, grouped=1)
        if not methods[0].bias_by_region:
            return [parts]
        return [parts, self._costliest_table(GRCL.title if GRCL.title in known else OCL.title)]

    def _costliest_table(self, learner: str) -> Table:
        has_labels = any(c.label is not None for c in self.costliest)
        keys = [Math("i"), "label"] if has_labels else [Math("i")]
        rows: list[list[Cell]] = []
        for c in self.costliest:
            names: list[Cell] = [c.index, c.label] if has_labels else [c.index]
            rows.append([*names, c.mu, c.lam, c.risk, Short(c.share, 3)])
        title = f"The coordinates that cost {learner} most"
        return Table([*keys, "μ", "λ", "risk", "share"], rows, title, keys=len(keys))
