"""Whatever is typed, `prove` ends in a result that can be shown, or in a clear error."""

import random

import pytest

from boundcalc import InputError, limits, prove

ATOMS = ["mu", "lambda", "gamma", "n", "w", "sigma2", "i", "d", "k", "alpha", "keep", "inv1", "joint"]
ATOMS += ["n*mu", "(1-mu)", "pi", "e"]
ATOMS += ["0", "1", "2", "-1", "0.5", "97/89", "100", "1e-9", "1e12", "1e300", "1e-400", "1e9999"]
FORMS = ["({})^({})", "({})+({})", "({})-({})", "({})*({})", "({})/({})", "min({},{})", "if({}<{},1,mu)"]
FORMS += ["exp({})", "exp(-({}))", "log({})", "q({})", "sqrt({})", "abs({})"]
NUMBERS = ["1.5", "2", "e", "0", "-1", "1e400", "nan", "", "n", float("inf"), None]


def expression(source, depth):
    if not depth:
        return source.choice(ATOMS)
    return source.choice(FORMS).format(*(expression(source, source.randrange(depth)) for _ in "ab"))


def arguments(source):
    sides = [source.choice(["{}", "sum({})"])] * 2
    bound = f" {source.choice(['<~', '>~', '~', '<=', '='])} ".join(sides)
    bound = bound.format(*(expression(source, source.randrange(4)) for _ in sides))
    given = {"bound": bound, "reg": source.choice([None, None, None, "none", "l2", "head", "topk"])}
    place = source.randrange(len(bound))
    return given | source.choice(
        [
            {},
            {},
            {"assume": f"{expression(source, 1)} <= {expression(source, 0)}"},
            {"within": source.choice(NUMBERS)},
            {"constants": (source.choice(["0", "1e-80", "1/3"]), source.choice(NUMBERS))},
            {"bound": bound[:place] + source.choice("()^,\\\0é ") + bound[place + 1 :]},
        ]
    )


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 130), marks=pytest.mark.slow)])
def test_every_statement_ends_in_a_result_or_a_clear_error(seeds):
    verdicts = set()
    for source in map(random.Random, seeds):
        try:
            result = prove(**arguments(source), seconds=0.5)
        except InputError:
            continue
        found = result.statements["bound"]
        assert found.verdict == "proved" or found.note
        assert found.verdict != "refuted" or found.witness or found.family
        assert all(result.render(form) for form in ("table", "json", "csv", "markdown", "latex"))
        verdicts.add(found.verdict)
    assert verdicts == {"proved", "refuted", "undecided"}


def test_a_huge_statement_is_refused():
    doubling = {f"a{k + 1}": f"a{k} + a{k}" for k in range(40)} | {"a0": "mu"}
    for given in (
        {"bound": "mu+" * limits.EXPRESSION_LENGTH + "1 <~ 1"},
        {"bound": "a40 <~ 1", "let": doubling},
    ):
        with pytest.raises(InputError, match=str(limits.EXPRESSION_LENGTH)):
            prove(**given)
    found = prove(bound="(inv1 + inv2 + keep + fresh)^100 <~ 1").statements["bound"]
    assert found.upper is None and f"more than {limits.PROOF_TERMS} terms" in found.note
