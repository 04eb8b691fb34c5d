"""Does each statement of the paper hold on this problem, and by what ratio?"""

from collections import defaultdict
from collections.abc import Sequence

from boundcalc import limits
from boundcalc.checking.comparison import compare_with_reference
from boundcalc.checking.judging import CONSTANTS, Allowed, allowed_for, judged, read_constants
from boundcalc.checking.worst_case import lemma_outcome
from boundcalc.errors import InputError, blaming
from boundcalc.numerics.reals import Real, compare, to_float
from boundcalc.numerics.sums import Accuracy
from boundcalc.output.numbers import brief
from boundcalc.problem.instance import Instance, Regulariser, resolve
from boundcalc.problem.parsed import count_option, number
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.problem.values import value
from boundcalc.results.accuracy import weakest
from boundcalc.results.check import CheckResult, Outcome
from boundcalc.results.summary import summarize_model
from boundcalc.results.verdicts import Progress
from boundcalc.theory.best import build_model
from boundcalc.theory.model import Model
from boundcalc.theory.statements.registry import STATEMENTS, pick
from boundcalc.theory.statements.statement import Coded, Lemma, Theorem

__all__ = ["CheckResult", "check", "check_statements"]


def check(
    problem: Problem,
    *,
    only: str | Sequence[str] = (),
    constants: str | tuple[NumberLike, NumberLike] | None = None,
    runs: NumberLike | None = None,
    seed: NumberLike | None = None,
    b1: NumberLike | None = None,
    b2: NumberLike | None = None,
    progress: Progress | None = None,
) -> CheckResult:
    """Evaluate the statements in `only`, or all. The last five arguments are for the Gaussian design."""
    allowed = None if constants is None else read_constants(constants)
    ids = [only] if isinstance(only, str) else list(only)
    instance = resolve(parsed(problem))
    if instance.parsed.design == "gaussian":
        from boundcalc.checking.gaussian import gaussian_check
        from boundcalc.theory.gaussian.heads import B1, B2

        return gaussian_check(
            instance,
            only=ids,
            constants=None if allowed is None else (to_float(allowed.lowest or 0), to_float(allowed.highest)),
            runs=None if runs is None else count_option("--runs", runs, 2, limits.RUNS),
            seed=count_option("--seed", seed or 0, 0, limits.SEED),
            b1=_head_constant("--b1", b1, B1),
            b2=_head_constant("--b2", b2, B2),
            progress=progress,
        )
    for option, given in {"--runs": runs, "--seed": seed, "--b1": b1, "--b2": b2}.items():
        if given is not None:
            raise InputError(f"{option} is for --design gaussian; the one-hot check is exact, so drop it")
    if any(name.startswith(("theorem18", "theorem19")) for name in ids):
        raise InputError("--only: Theorems 18 and 19 are about the Gaussian design; add --design gaussian")
    with blaming("--only"):
        statements = list(pick(STATEMENTS, ids).values())
    model = build_model(instance)
    outcomes, accuracy = check_statements(model, statements, allowed or CONSTANTS)
    return CheckResult(
        problem=summarize_model(model),
        accuracy=accuracy,
        digits=instance.parsed.digits,
        statements=outcomes,
        reference=compare_with_reference(model),
        warnings=instance.warnings,
    )


def _head_constant(option: str, given: NumberLike | None, default: Real) -> Real:
    with blaming(option):
        constant = default if given is None else value(number(option, given).value, {})
        if compare(constant, 0) <= 0:
            raise InputError("it must be positive")
    return constant


def _own_model(sigma: str, model: Model) -> Model:
    """The model under the Σ that a statement is about."""
    if sigma in ("asked", "topk", model.instance.reg.kind):
        return model
    if sigma == "l2":
        return model.under(Regulariser("l2", gamma=model.balanced_gamma))
    return model.under(Regulariser("head" if sigma == "head" else "none"))


def _sigma_note(reg: Regulariser) -> str:
    own = {"none": "0", "head": "the head"}.get(reg.kind, f"γI with γ = {brief(reg.gamma)}")
    return f"with its own Σ = {own}"


def _assumption_notes(instance: Instance) -> list[str]:
    unscaled = any(compare(task.total, 1) > 0 for task in instance.tasks)
    return ["evaluated although Assumption 3 fails, as a spectrum sums to more than 1"] * unscaled


def check_statements(
    model: Model, statements: Sequence[Coded], constants: Allowed
) -> tuple[dict[str, Outcome], Accuracy]:
    digits, notes = model.instance.parsed.digits, _assumption_notes(model.instance)
    models = {sigma: _own_model(sigma, model) for sigma in {statement.sigma for statement in statements}}
    outcomes: dict[str, Outcome] = {}
    passes: dict[Model, list[Theorem]] = defaultdict(list)
    for statement in statements:
        own = models[statement.sigma]
        if unmet := statement.unmet(own):
            outcomes[statement.id] = Outcome(
                verdict="not-applicable", note=f"does not apply unless {unmet.text}"
            )
        elif isinstance(statement, Lemma):
            outcomes[statement.id] = lemma_outcome(statement, own, notes)
        else:
            passes[own].append(statement)
    accuracies: list[Accuracy] = [
        "double" if digits is None else "certified" if model.provable else "estimated"
    ]
    for own, theorems in passes.items():
        balls, accuracy = own.evaluate([side for t in theorems for side in (t.exact, t.bound)], digits)
        accuracies.append(accuracy)
        for theorem, exact, bound in zip(theorems, balls[::2], balls[1::2], strict=True):
            sigma = [] if own is model else [_sigma_note(own.instance.reg)]
            allowed = allowed_for(theorem, constants)
            outcomes[theorem.id] = judged(theorem, exact, bound, allowed, digits, [*sigma, *notes])
    return {statement.id: outcomes[statement.id] for statement in statements}, weakest(accuracies)
