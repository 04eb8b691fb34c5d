"""Run the learners on sampled data, and set the mean risk beside the exact one."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from boundcalc.engines.partial_risk import partial_risk, with_exact_risk
from boundcalc.errors import InputError, mention
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.learners import JOINT
from boundcalc.model.problem import NumberLike, Problem, labelled, parsed
from boundcalc.model.sigma import BestScalar, NoSigma
from boundcalc.onehot.model import Model
from boundcalc.results.methods import Method, Methods, Simulated
from boundcalc.results.simulation import SimulatedMethod, SimulationResult
from boundcalc.results.summary import summarize
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.cautions import z_score
from boundcalc.simulation.doubles import finite_dimension
from boundcalc.simulation.onehot import tuned_model
from boundcalc.simulation.runs import Sampling, as_sampled, simulate_beside
from boundcalc.simulation.tail import split_tail

if TYPE_CHECKING:
    from boundcalc.commands.sweep.heads import HeadSimulation

__all__ = ["SimulationResult", "simulate"]

_FEW_RUNS, _MANY_RUNS, _DEFAULT_DRAWS = 20, 2000, 2 * 10**7


def simulate(
    problem: Problem,
    *,
    runs: NumberLike | None = None,
    seed: NumberLike = 0,
    jobs: NumberLike = 1,
    resample: bool = False,
    progress: Progress | None = None,
) -> "SimulationResult | HeadSimulation":
    """The mean risk over `runs` data sets: by default up to 2000 one-hot or 20 Gaussian ones.

    With `targets` it scores a ridge head on held-out rows, and returns a `HeadSimulation`.

    Args:
        problem: Unless it has a design, features give their own rows, and covariances Gaussian inputs.
        runs: The number of data sets.
        seed: It fixes the result.
        jobs: The number of threads, which does not change the result.
        resample: Draw the real rows of the features, with replacement, even in the Gaussian design.
        progress: Called with the work done and the work in all.

    >>> abs(simulate(Problem("0.5,0.3,0.2", n=10), runs=200).methods.grcl.z) < 4
    True
    """
    if rows := labelled(problem):
        from boundcalc.commands.sweep.heads import head_simulations

        return head_simulations([rows], runs, seed, jobs, resample, progress)[0]
    if parsed(problem).digits is not None:
        raise InputError(
            f"a simulation is as accurate as its standard error; raise {mention('--runs')} instead",
            option="--digits",
        )
    instance = resolve(parsed(as_sampled(problem, resample)))
    if (instance.searched or isinstance(instance.reg, BestScalar)) and instance.parsed.design == "onehot":
        found_once = tuned_model(instance).instance
        reg = found_once.reg if isinstance(instance.reg, BestScalar) else instance.reg
        instance = replace(instance, reg=reg, tuned=found_once.tuned)
    sampled = _sampled_coordinates(instance)
    sampling = Sampling.of(_default_runs(instance, sampled) if runs is None else runs, seed, jobs)
    theory = partial_risk(instance)
    (found,), cautions = simulate_beside([instance], [theory.methods], sampling, progress)
    return SimulationResult(
        problem=summarize(instance),
        floor=theory.floor,
        runs=sampling.runs,
        seed=sampling.seed,
        inputs=instance.parsed.inputs,
        sampled_coordinates=sampled,
        methods=Methods.of({name: _compared(found[name], theory.methods[name]) for name in found}),
        warnings=(*instance.warnings, *cautions),
    )


def _compared(simulated: Simulated, known: Method) -> SimulatedMethod:
    z = z_score(simulated, known.exact)
    return SimulatedMethod(
        simulated=simulated, exact=known.exact, approximation=known.approximation, z=z, best=known.best
    )


def _sampled_coordinates(instance: Instance) -> int:
    if instance.parsed.design != "onehot":
        return finite_dimension(instance)
    if instance.d < math.inf:
        return int(instance.d)
    return split_tail([(JOINT, Model(with_exact_risk(instance)).under(NoSigma()))]).start


def _default_runs(instance: Instance, coordinates: int) -> int:
    if instance.parsed.design != "onehot":
        return _FEW_RUNS
    return max(_FEW_RUNS, min(_MANY_RUNS, _DEFAULT_DRAWS // coordinates))
