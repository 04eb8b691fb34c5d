"""How the risk changes with k, n, γ, α or σ²."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from flint import arb

from boundcalc import limits
from boundcalc.commands.risk import RiskResult, instance_risk
from boundcalc.errors import InputError, blaming
from boundcalc.numerics.digits import SPARE_DIGITS, digits_reached
from boundcalc.numerics.reals import ball, precision, to_float
from boundcalc.numerics.sums import Accuracy, working_bits
from boundcalc.output.numbers import Number, number
from boundcalc.planning.frontier import frontier
from boundcalc.problem.instance import Instance, Regulariser, resolve
from boundcalc.problem.parsed import count_option
from boundcalc.problem.parsed import number as parse_number
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.problem.ranges import range_values, split_over
from boundcalc.problem.values import value
from boundcalc.results.accuracy import weakest
from boundcalc.results.methods import NAMES, Method, Methods, Risk, applicable_parts, methods_from
from boundcalc.results.sweep import SweepResult, SweepRow
from boundcalc.results.verdicts import Progress
from boundcalc.theory.model import Model

if TYPE_CHECKING:
    from boundcalc.results.estimates import Simulated

__all__ = ["SweepResult", "sweep"]

_RANKED = ("topk", "best", "sketch")
_COORDINATES_PER_POINT = {False: 5000, True: 300}  # what one more evaluation costs, without and with digits


def sweep(
    problem: Problem,
    over: str,
    values: Sequence[NumberLike] | None = None,
    *,
    also_k: Sequence[NumberLike] = (),
    runs: NumberLike | None = None,
    seed: NumberLike = 0,
    jobs: NumberLike = 1,
    resample: bool = False,
    progress: Progress | None = None,
) -> SweepResult:
    """`over` is as --over takes it ("k=1:30"), or a name beside `values`.

    `also_k` adds GRCL under further k. With `runs`, the methods are simulated too, as by `simulate`.
    """
    sampling = None
    if runs is not None:
        from boundcalc.commands.simulate import Sampling, as_sampled

        sampling, problem = Sampling.of(runs, seed, jobs, resample), as_sampled(problem)
    elif resample:
        raise InputError("--resample is for a simulation; add --runs R, or drop it")
    name, points, instances = _instances(problem, over, values)
    further = _further_ranks(also_k, name, instances)
    instances += [_of_rank(instance, k) for k in further for instance in instances]
    first = instance_risk(instances[0], corollaries=False)
    found = None
    if name == "k":
        ranks = [int(k) for k in points]
        found = _all_ranks(instances[0], ranks, first)
        if found is None or sampling:
            instances = [_of_rank(instances[0], k) for k in ranks]
    if found is None:
        results = [first]
        for instance in instances[1:]:
            results.append(instance_risk(instance, corollaries=False))
            if progress:
                progress(len(results), len(instances))
        found = [result.methods for result in results], weakest([result.accuracy for result in results])
        notes = [warning for result in results for warning in result.warnings]
    else:
        notes = list(first.warnings)
    methods = found[0]
    simulated: Sequence[Mapping[str, Simulated] | None] = [None] * len(methods)
    if sampling:
        from boundcalc.commands.simulate import simulate_beside

        simulated, methods, notes = simulate_beside(instances, methods, notes, sampling, progress)
    rows = tuple(map(SweepRow, points * (1 + len(further)), methods, simulated))
    own, *others = (rows[start : start + len(points)] for start in range(0, len(rows), len(points)))
    return SweepResult(
        problem=first.problem,
        over=name,
        accuracy=found[1],
        digits=first.digits,
        rows=own,
        runs=sampling.runs if sampling else None,
        seed=sampling.seed if sampling else None,
        resample=resample,
        also_k=dict(zip(further, others, strict=True)),
        _grcl_title=NAMES["grcl"] + f" k={parsed(problem).reg.text.partition(':')[2]}" * bool(further),
        warnings=tuple(dict.fromkeys(notes)),
    )


def _of_rank(instance: Instance, k: int) -> Instance:
    return replace(instance, reg=Regulariser(instance.reg.kind, k))


def _further_ranks(also_k: Sequence[NumberLike], name: str, instances: Sequence[Instance]) -> list[int]:
    if not len(also_k):
        return []
    if name == "k" or instances[0].reg.kind not in _RANKED:
        raise InputError("--also-k adds curves beside that of one k; give --k K, and sweep something else")
    if isinstance(also_k, str) or len(also_k) > limits.FURTHER_CURVES:
        raise InputError(f"--also-k: give a list of at most {limits.FURTHER_CURVES} values")
    ranks = {count_option("--also-k", k, 0, limits.DIMENSION) for k in also_k}
    return sorted(k for k in ranks if any(k != instance.reg.size for instance in instances))


def _instances(
    problem: Problem, over: str, values: Sequence[NumberLike] | None
) -> tuple[str, list[int | Number], list[Instance]]:
    """Every point is checked before any is evaluated. Over k, the first instance stands for all."""
    options = parsed(problem)
    with blaming("--over"):
        listed = "" if values is None else "=" + ",".join(parse_number("--over", x).text for x in values)
        name, text = split_over(over + listed)
        with blaming("--n"):
            known = {} if name == "n" else {"n": value(options.n.value, {})}
        points: Sequence[Any] = range_values(name, text, known)
        kind = options.reg.value.kind
        if (
            name in ("k", "gamma")
            and not options.reg.default
            and kind not in (_RANKED if name == "k" else ("l2",))
        ):
            raise InputError(
                f"{options.reg.option} chooses a Σ that has no {name}; drop it, or sweep something else"
            )
        swept = [
            x if isinstance(x, int) else number(value(parse_number("--over", x).value, known)) for x in points
        ]
    if name == "k":
        base = resolve(parsed(problem.replace(reg=f"{kind if kind in _RANKED else 'topk'}:0")))
        return name, swept, [_of_rank(base, points[0])]
    instances = []
    for point in points:
        try:
            instances.append(resolve(parsed(problem.replace(**{name: point}))))
        except InputError as error:
            raise InputError(f"--over: at {name} = {point}, {error}") from None
    if name == "gamma":  # one problem under many Σ, so that a simulation shares its samples
        instances = [replace(instances[0], reg=instance.reg) for instance in instances]
    return name, swept, instances


def _all_ranks(base: Instance, ranks: list[int], first: RiskResult) -> tuple[list[Methods], Accuracy] | None:
    """Every k from one pass, where that can be done and is the cheaper way."""
    digits = first.digits
    if base.parsed.design != "onehot":
        return None
    model = Model(base)
    most = min(model.listable, _COORDINATES_PER_POINT[digits is not None] * (len(ranks) - 1))
    curve = frontier(model, base.reg.kind, max(ranks)) if min(max(ranks), base.d) <= most else None
    if curve is None:
        return None
    parts = {key: part for key, part in applicable_parts(model).items() if key[0] == "grcl"}
    sums, accuracy = curve.sums([term for part in parts.values() for term in part], digits)
    ranks = [min(k, len(curve.order)) for k in ranks]
    sums, joint, ocl = sums[:, ranks], first.methods.joint, first.methods.ocl
    if sums.dtype != object and 1e-100 < (sigma2 := to_float(base.sigma2)) < 1e100:
        sums[1::2] *= sigma2
        return [
            Methods(joint, ocl, _in_doubles(k, *row)) for k, row in zip(ranks, sums.T.tolist(), strict=True)
        ], accuracy
    with precision(working_bits(digits)):
        rows = [[arb(x) * (ball(base.sigma2) if j % 2 else 1) for j, x in enumerate(row)] for row in sums.T]
    if digits and min(map(digits_reached, rows)) < digits + SPARE_DIGITS:
        return None
    pairs = [dict(zip(parts, zip(row[::2], row[1::2], strict=True), strict=True)) for row in rows]
    grcl = [methods_from(pair, k, accuracy, digits).grcl for pair, k in zip(pairs, ranks, strict=True)]
    return [Methods(joint, ocl, method) for method in grcl], weakest([accuracy, first.accuracy])


def _in_doubles(k: int, bias: float, variance: float, *formula: float) -> Method:
    exact = Risk(bias, variance, bias + variance)
    bound = Risk(formula[0], formula[1], sum(formula)) if formula else None
    return Method(memory=k, exact=exact, bound=bound, ratio=bound and exact.risk / bound.risk)
