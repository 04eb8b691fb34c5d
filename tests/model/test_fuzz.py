"""Random text ends in an answer or a refusal. FUZZ_CASES=100000 makes a long run of it."""

import os
import random
from fractions import Fraction

import numpy as np
import pytest
from oracles import agrees

from boundcalc import BoundcalcError, Problem, risk, sweep
from boundcalc.language.parser import parse
from boundcalc.language.values import value
from boundcalc.numerics.reals import to_float

CASES = int(os.environ.get("FUZZ_CASES", "400"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))

NUMBERS = ["0", "1", "2", "3", "0.5", "1.5", "1/3", "7", "1e-3", "1e3", "1e-30", "1e30", "1e400", "pi", "n"]
FUNCTIONS = ["exp", "log", "sqrt", "abs", "floor", "sin", "zeta", "log2", "-"]
FRAGMENTS = [
    *NUMBERS,
    *FUNCTIONS,
    *"()^*/+-,:.[]x ie_",
    " x ",
    "**",
    "powerlaw",
    "uniform",
    "geometric",
    "reverse",
    "log",
    "lin",
    "\0",
    "²",
    "٣",
    "λ",
]


def expression(rng, leaves, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(leaves)
    if rng.random() < 0.25:
        return f"{rng.choice(FUNCTIONS)}({expression(rng, leaves, depth - 1)})"
    return f"({expression(rng, leaves, depth - 1)}{rng.choice('+-*//^')}{expression(rng, leaves, depth - 1)})"


def spec(rng):
    def scalar():
        return expression(rng, NUMBERS, rng.randint(0, 2))

    return rng.choice(
        [
            lambda: "".join(rng.choices(FRAGMENTS, k=rng.randint(0, 7))),
            lambda: f"{rng.choice(['powerlaw', 'logpower', 'geometric', 'uniform', 'reverse'])}:{scalar()}",
            lambda: ", ".join(
                scalar() + rng.choice(["", "", f" x {scalar()}"]) for _ in range(rng.randint(1, 3))
            ),
            lambda: expression(rng, [*NUMBERS, *"i" * 10], 3) + rng.choice(["", "/i^3", "*exp(-i)"]),
        ]
    )()


@pytest.mark.slow
def test_any_options_give_a_sound_answer_or_a_refusal():
    answered = 0
    for case in range(CASES):
        rng = random.Random(f"{SEED} {case}")
        options = {"spectrum": rng.choice(["powerlaw", "0.5,0.5"]), "n": rng.choice([1, 5, 1000, 10**12])}
        for name in rng.sample(["spectrum", "spectrum2", "w", "reg", "sigma2", "d"], rng.randint(1, 2)):
            options[name] = rng.choice(["diag:", "l2:", "topk:", "empirical:"]) * (name == "reg") + spec(rng)
        try:
            methods = risk(Problem(**options)).methods
        except BoundcalcError:
            continue
        except BaseException as error:
            error.add_note(repr(options))
            raise
        answered += 1
        for method in (methods.joint, methods.ocl, methods.grcl):
            assert method.exact.bias >= 0 and method.exact.variance >= 0, options
            # Theorem 2 and Proposition 1 hold, so a wild ratio is a wrong sum.
            assert options["n"] == 1 or method.ratio is None or 0.2 < method.ratio < 2, options
    assert answered > CASES / 10


def test_expressions_agree_with_python():
    rng = random.Random(SEED)
    for _ in range(CASES):
        terms = [str(rng.randint(1, 9)) for _ in range(rng.randint(1, 6))]
        text = (
            "".join(
                rng.choice(["", "", "-"]) + term + rng.choice(["+", "-", "*", "/", "**2*"]) for term in terms
            )
            + "3"
        )
        exact = eval("".join(f"Fraction({c})" if c.isdigit() else c for c in text), {"Fraction": Fraction})
        assert value(parse(text), {}) == exact, text


@pytest.mark.parametrize("cases", [range(8, 14), pytest.param(range(CASES // 8), marks=pytest.mark.slow)])
def test_a_formula_is_summed_as_its_entries_or_refused(cases):
    answered, size = 0, 6000
    for case in cases:
        rng = random.Random(f"{SEED} {case}")
        formula = expression(rng, ["2", "3", "0.5", "300", "2500", *"i" * 5], 3)
        options = {"n": rng.choice([100, 10**5]), "k": rng.choice([3, 800]), "d": size}
        try:
            if not 1e-100 < abs(to_float(value(parse(formula), {"i": Fraction(size)}))) < 1e100:
                continue  # an array of doubles could not stand in for it
            found = risk(Problem(f"abs({formula}) + 0*i", **options)).methods.grcl.exact
            entries = [to_float(value(parse(formula), {"i": Fraction(i)})) for i in range(1, size + 1)]
        except BoundcalcError:
            continue
        # Rounded entries would rank differently where the exact ones nearly tie.
        sizes = np.sort(np.abs(entries))
        if sizes[0] > 1e-100 and sizes[-1] < 1e100 and np.all(np.diff(sizes) > 1e-13 * sizes[1:]):
            expected = risk(Problem(np.abs(entries), **options)).methods.grcl.exact
            assert agrees(found, (expected.bias, expected.variance), 1e-10), formula
            answered += 1
    assert answered > len(cases) / 10


@pytest.mark.slow
def test_any_range_gives_rows_or_a_refusal():
    rng, problem, answered = random.Random(SEED), Problem("0.5,0.5", n=9), 0
    for _ in range(CASES):
        parts = rng.choices([*NUMBERS[:9], "log", "lin", "-1", "", "1e30", "2,3"], k=rng.randint(1, 4))
        try:
            rows = sweep(problem, f"{rng.choice(['k', 'n', 'gamma', 'sigma2'])}={':'.join(parts)}").rows
        except BoundcalcError:
            continue
        answered += 1
        assert len(parts) == 1 or [row.value for row in rows] == sorted({row.value for row in rows}), parts
    assert answered > CASES / 20
