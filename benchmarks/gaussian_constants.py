"""The error of the Gaussian approximation, and the constants of Theorems 18 and 19.

Run it with `search` or `simulate` for one part alone.
"""

import itertools
import math
import random
import sys
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from boundcalc import Problem
from boundcalc.commands.check.gaussian import in_measured_range
from boundcalc.gaussian.geometry import NoFormula
from boundcalc.gaussian.model import GaussianModel
from boundcalc.gaussian.risks import tolerance_on_task_1
from boundcalc.model.instance import resolve
from boundcalc.model.problem import parsed
from boundcalc.paper.gaussian import STATEMENTS
from boundcalc.simulation.runs import simulate_each

RUNS = {10: 1000, 20: 600, 50: 200, 100: 100}
"""By n."""
BLOCK_PROBLEMS = 40
SEARCH_SAMPLES, SEARCH_STARTS, CLIMBS, CLIMB_STEPS = 10**4, 800, 4, 500
SIGNIFICANT = 2
"""Standard errors taken off each miss, so that noise is not counted as the approximation's error."""

PAIRS = (
    ("powerlaw:1.1", "reverse:15"),
    ("powerlaw:1.3", "same"),
    ("powerlaw:2", "reverse:15"),
    ("powerlaw:1.2", "powerlaw:3"),
    ("powerlaw:4", "powerlaw:1.2"),
    ("powerlaw:0.5", "reverse:1000"),
    ("logpower:2", "logpower:3"),
    ("geometric:0.85", "reverse:15"),
    ("geometric:0.95", "same"),
    ("i^0", "same"),
    ("1, 1e-6 x 999", "0.01, 1 x 999"),
)


class Case(NamedTuple):
    options: dict[str, object]
    model: GaussianModel


def _case(b2: int = 1, **options: object) -> Case:
    problem = Problem(design="gaussian", reg="none", **options)
    return Case(options, GaussianModel(resolve(parsed(problem)), b2=Fraction(b2)))


def _families() -> Iterator[Case]:
    for (first, second), n, width in itertools.product(PAIRS, RUNS, (1.06, 1.2, 2, 10)):
        yield _case(spectrum=first, spectrum2=second, n=n, d=int(width * n))


class Blocks(NamedTuple):
    """Two spikes, a band and a tail in two parts, with w* on one of them: where the extremes lie."""

    n: int
    sizes: list[int]
    levels: list[list[float]]
    """Of each task, in units of the last block's sum over n."""
    loaded: int
    b2: int = 1

    @classmethod
    def drawn(cls, rng: random.Random, n: int, widest: int) -> "Blocks":
        sizes = [1, 1, rng.randint(1, n // 2), rng.randint(1, 2 * n), int(n * widest ** rng.random())]
        levels = [[10 ** (rng.uniform(-1, 1) * rng.choice((0.5, 1, 4))) for _ in sizes[1:]] for _ in range(2)]
        return cls(n, sizes, levels, rng.randrange(len(sizes)), rng.choice((1, 2)))

    def nudged(self, rng: random.Random) -> "Blocks":
        reach = rng.choice((0.03, 0.3, 2))

        def factor() -> float:
            return 10 ** rng.gauss(0, reach) if rng.random() < 0.25 else 1

        return self._replace(
            sizes=[min(math.ceil(size * factor()), self.n**3) for size in self.sizes],
            levels=[[min(max(level * factor(), 1e-9), 1e9) for level in task] for task in self.levels],
        )

    def case(self) -> Case:
        def listed(values: list[float]) -> str:
            return ", ".join(f"{value:.4g} x {size}" for value, size in zip(values, self.sizes, strict=True))

        first, second = (listed([*task, self.n / self.sizes[-1]]) for task in self.levels)
        w = listed([block == self.loaded for block in range(len(self.sizes))])
        return _case(self.b2, spectrum=first, spectrum2=second, w=w, n=self.n)


def _approximation(model: GaussianModel) -> tuple[float, dict[str, float]] | None:
    learning = model.in_turn()
    if isinstance(learning, NoFormula) or learning.slack is None:
        return None
    bias, variance = map(float, model.compute(lambda s: learning.risks(s, [0]), None).values)
    return learning.slack, {"bias": bias, "variance": variance}


def _ratios(model: GaussianModel, parts: dict[str, float]) -> dict[str, float]:
    if model.unmet() or not in_measured_range(model):
        return {}
    bounds = model.evaluate([theorem.bound for theorem in STATEMENTS.values()], None, heads=True).values
    return {
        t.id: parts[t.gaussian.part] / float(bound)
        for t, bound in zip(STATEMENTS.values(), bounds, strict=True)
    }


def _approximated_ratios(blocks: Blocks) -> dict[str, float]:
    model = blocks.case().model
    found = _approximation(model)
    return _ratios(model, found[1]) if found else {}


def search() -> None:
    """Climb towards each statement's worst ratio, by the approximation at a large n."""
    rng = random.Random(0)
    drawn = (Blocks.drawn(rng, SEARCH_SAMPLES, SEARCH_SAMPLES) for _ in range(SEARCH_STARTS))
    starts = [(ratios, blocks) for blocks in drawn if (ratios := _approximated_ratios(blocks))]
    print(f"Worst ratio that a search finds, by the approximation at n = {SEARCH_SAMPLES}")
    for name, theorem in STATEMENTS.items():
        sign, peaks = 1 if theorem.relation == "≲" else -1, []
        for ratios, blocks in sorted(starts, key=lambda start: -sign * start[0][name])[:CLIMBS]:
            for _ in range(CLIMB_STEPS * (not theorem.erratum)):
                nearby = blocks.nudged(rng)
                if (found := _approximated_ratios(nearby)) and sign * found[name] > sign * ratios[name]:
                    ratios, blocks = found, nearby
            peaks.append((sign * ratios[name], blocks))
        peak, blocks = max(peaks)
        print(f"  {name:26}{abs(peak):10.3g}  b2 = {blocks.b2}  {blocks.case().options}", flush=True)


def simulate() -> None:
    rng = random.Random(0)
    cases = [*_families(), *(Blocks.drawn(rng, n, 30).case() for n in RUNS for _ in range(BLOCK_PROBLEMS))]
    misses: list[tuple[float, dict[str, float], Case]] = []
    ratios = []
    for seed, case in enumerate(cases):
        print(f"\r{seed + 1}/{len(cases)}", end="", file=sys.stderr)
        if approximation := _approximation(case.model):
            slack, parts = approximation
            instance = case.model.instance
            ocl = simulate_each([instance], runs=RUNS[instance.n], seed=seed, progress=None)[0]["ocl"]
            means = {part: getattr(ocl, f"task1_{part}") for part in parts}
            noise = {part: SIGNIFICANT * getattr(ocl, f"task1_{part}_stderr") for part in parts}
            miss = {part: (abs(parts[part] - means[part]) - noise[part]) / means[part] for part in parts}
            misses.append((slack, miss, case))
            ratios.append(_ratios(case.model, means))
    print("\nWorst relative error of the approximation on task 1")
    for least in (40, 10, 5):
        within = [(miss, case) for slack, miss, case in misses if slack >= least]
        for part in ("bias", "variance"):
            miss, case = max(within, key=lambda pair: pair[0][part])
            print(f"  D ≥ {least:<3} {len(within):4} problems  {part:9}{miss[part]:6.1%}  {case.options}")
    share = max(max(miss.values()) / tolerance_on_task_1(slack) for slack, miss, _ in misses)
    print(f"The worst miss is {share:.0%} of the error that `check` allows for")
    ratios = [found for found in ratios if found]
    print(f"Ratio to the formula on {len(ratios)} simulated problems")
    for name in STATEMENTS:
        print(f"  {name:26}{min(r[name] for r in ratios):10.3g} to {max(r[name] for r in ratios):.3g}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("search", "simulate"):
        {"search": search, "simulate": simulate}[part]()
