"""`audit`, on the paper's statements and on conjectures whose truth is known."""

import math
import random
import re
import shlex
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from oracles import MP, close, literal
from test_docs import observed_in_the_docs

from boundcalc import InputError, audit
from boundcalc.checking.logarithms import LogArithmetic, LogNumber, Trials
from boundcalc.numerics.arithmetic import Count
from boundcalc.problem.syntax import Node, walk, written
from boundcalc.theory.statements.registry import STATEMENTS

LETS = {
    "shrink": "gamma^2/(gamma+lambda)^2 + q(lambda)",
    "first": "if(J, 1/(n*mu), n*mu)",
    "second": "if(K, lambda/(n*(lambda+gamma)^2), n*lambda/(1+n*gamma)^2)",
}
VARIANCE = "grcl.variance ~ sigma2*sum((mu+lambda)*(shrink*first + second))"
FIVE_KINDS = ["J and K", "J and not K", "K and not J", "not (J or K) and w > 0", "not (J or K) and w < 0"]

OBSERVED = {  # by a separate implementation's search, one coordinate at a time
    "proposition1.bias": (1, 1),
    "proposition1.variance": (0.249, 1.295),
    "theorem2.bias": (0.5, 1.564),
    "theorem2.variance": (0.242, 1.306),
    "corollary3": (0.485, 1.456),
    "corollary4": (None, 1.648),
    "corollary6.corrected": (None, 1.53),
    "corollary11.corrected": (None, 1.53),
    "lemma12.corrected": (0.4848, 1.295),
    "lemma13": (0.4848, 1),
    "lemma14": (1, 1),
    "lemma15": (0.703, 1.564),
    "lemma16": (0.4848, 1.295),
    "lemma17": (0.4848, 1),
}


def audited(bound, **options):
    let = {name: text for name, text in LETS.items() if name in bound}
    return audit(bound=bound, let=let, **options).statements["bound"]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("name", OBSERVED)
def test_audit_and_the_docs_have_the_ranges_of_an_independent_search(cli, name):
    found, (low, high) = audit(name).statements[name], OBSERVED[name]
    assert (found.verdict, found.bounded) == ("holds", True)
    *_, documented_low, _, documented_high = observed_in_the_docs()[name].split()
    assert close(found.max_ratio, high, 0.01) and close(documented_high, high, 0.01)
    assert low is None or (close(found.min_ratio, low, 0.01) and close(documented_low, low, 0.01))
    for ratio, witness in ((found.min_ratio, found.min_witness), (found.max_ratio, found.max_witness)):
        checked = cli(f"check {witness} --only {name} --format json").json()
        assert close(checked["statements"][name]["ratio"], ratio)


def test_audit_finds_corollary_6_unbounded_without_being_told(monkeypatch):
    anonymous = replace(STATEMENTS["corollary6"], id="anonymous", erratum=None)
    monkeypatch.setitem(STATEMENTS, "anonymous", anonymous)
    found = audit("anonymous", seed=5).statements["anonymous"]
    assert (found.verdict, found.bounded) == ("fails", False)
    assert audit("anonymous", seed=5).statements["anonymous"] == found


@pytest.mark.slow
def test_the_worst_coordinate_of_the_corrected_corollary_8():
    """A separate search found 0.69. The ratio at our witness is worked out again from literal sums."""
    found = audit("corollary8.corrected").statements["corollary8.corrected"]
    one, words = found.worst_coordinate, shlex.split(found.worst_coordinate.witness)
    options = dict(zip(words[::2], words[1::2], strict=True))
    n, d, k = (int(Fraction(options[key])) for key in ("--n", "--d", "--k"))
    alpha, sigma2 = MP.mpf(options["--spectrum"].split(":")[1]), Fraction(options.get("--sigma2", 1))

    def entry(option):
        text = options[option].split(", ")[1].split(" x ")[0]
        return Fraction(text[:-2]) / n if text.endswith("/n") else Fraction(text)

    mu, w = one.index**-alpha / MP.fsum(i**-alpha for i in range(1, d + 1)), entry("--w")
    reference, kept = literal([[mu], [entry("--spectrum2")]], [w], n, sigma2), one.index <= k
    right = sum(reference.joint()) * (1 + n / k**alpha) + kept * float(w) ** 2 / n
    assert close(one.ratio, sum(reference.grcl([[mu * kept]])) / right, 1e-9)
    assert found.verdict == "holds" and found.max_ratio < one.ratio == pytest.approx(0.69, rel=0.01)


def test_theorem_2_typed_as_text_has_its_constants():
    found = audited(VARIANCE)
    assert (found.verdict, f"{found.min_ratio:.4g}", f"{found.max_ratio:.4g}") == ("holds", "0.2424", "1.306")


@pytest.mark.slow
def test_any_constant_will_do_unless_constants_are_given():
    found = audited(f"{VARIANCE}/5")
    assert (found.verdict, f"{found.max_ratio:.3g}") == ("holds", "6.53")
    assert audited(f"{VARIANCE}/5", constants="1,6").verdict == "fails"
    assert audited(f"{VARIANCE}/5", constants="1,7").verdict == "holds"


@pytest.mark.parametrize(
    ("bound", "reg"),
    [
        ("grcl <~ joint", "head"),
        ("joint.variance <~ sigma2/n", None),
        (VARIANCE.replace("shrink", "shrink^3"), None),
        slow("sum(mu*lambda) <~ sum(mu^2)*sum(lambda)", None),
        slow("sum(mu*w^2) <~ sum(mu*w)^2", None),
        slow("grcl.variance <~ joint.variance + sigma2*k/n", None),
        slow("replay <~ joint*sqrt(n/k)", None),
        slow("projection <~ joint", None),
        slow("grcl <~ joint + gamma*sum(w^2)", None),
        slow("joint*(1 + n/10^12) <~ joint", None),
        slow("joint*log(n)^2 <~ joint", None),
        slow("sum(i*mu) <~ sqrt(d)", None),
    ],
)
def test_a_false_bound_fails_with_a_witness_for_check(cli, bound, reg):
    found = audited(bound, reg=reg)
    assert (found.verdict, found.bounded) == ("fails", False)
    lets = " ".join(f"--let '{name} = {text}'" for name, text in LETS.items())
    run = cli(f"check {found.witness} --bound '{bound}' {lets} --digits 15 --format json")
    assert (run.code, run.json()["accuracy"]) == (1, "certified")
    assert run.json()["statements"]["bound"]["ratio"] > 100


@pytest.mark.parametrize(
    ("bound", "options", "largest"),
    [
        ("grcl <~ joint", {"reg": "head", "assume": "w^2 <= sigma2"}, 1.53),
        ("inv1 <= 2/(n*mu)", {}, 1.295 / 2),
        slow("sum(mu*lambda)^2 <= sum(mu^2)*sum(lambda^2)", {}, 1),
        slow("joint.bias <~ 1/n", {"assume": "sum(w^2) <= 1"}, 1 / math.e),
        slow("joint.bias <~ 1/n", {"assume": "w = 1/i"}, math.pi**2 / 6 / math.e),
        slow("joint.variance <~ sigma2*d/n", {}, 1.295),
        slow("sum(1/i) ~ log(d+1)", {}, 1 / math.log(2)),
        slow("sum(mu*log(1/mu)) <= log(d+1)", {}, 1),
        slow("sum(gamma) ~ sum(mu)", {"assume": "gamma = 3*mu"}, 3),
        slow("sum(mu) ~ sum(lambda)", {"assume": ["mu <= 2*lambda", "lambda <= 2*mu"]}, 2),
        slow("sum(if(gamma > 0, 1, 0)) <= k", {}, 1),
        slow("sum((sqrt(mu) - sqrt(lambda))^2) <= 2", {"assume": ["sum(mu) = 1", "sum(lambda) = 1"]}, 1),
        slow("1e9*joint <~ joint", {}, 1e9),
        slow("grcl.bias <~ sum(mu*q(mu)*w^2)", {"assume": "lambda <= 2*mu"}, 3),
        slow("joint.bias <~ sum((mu+lambda)*exp(-n*max(mu, lambda))*w^2)", {}, 1),
    ],
)
def test_a_true_bound_holds_with_its_constant(bound, options, largest):
    found = audited(bound, **options)
    assert (found.verdict, found.bounded) == ("holds", True)
    assert found.max_ratio == pytest.approx(largest, rel=0.01)


@pytest.mark.parametrize(
    ("bound", "assume", "reason"),
    [
        ("mu*log(log(n+9)) <~ mu", None, "still grows"),
        slow("joint.bias + joint.variance*log(n)/1000 <~ joint", None, "still grows"),
        slow("joint*(1 + n/10^40) <~ joint", None, "still grows"),
        slow("joint.variance <~ sigma2/log(n)", None, "still grows"),
        slow("sum(1/i) <~ 1", None, "still grows"),
        slow("ocl <~ joint", "mu > 1", "no problem"),
        slow("ocl <~ joint", "mu + lambda^2 = 1/n", "cannot follow"),
    ],
)
def test_what_the_search_cannot_settle_is_undecided(bound, assume, reason):
    result = audit(bound=bound, assume=assume)
    assert (result.exit_code(), result.statements["bound"].bounded) == (3, None)
    assert reason in result.statements["bound"].note


@pytest.mark.parametrize(
    "bound",
    [
        "inv1*if(n = 12345, 1/mu, 1) <~ inv1",
        "n - 2 ~ n",
        slow("joint <~ joint*if(n > 70000, if(n < 70003, 0, 1), 1)"),
        slow("joint*(1 + exp(-(n - 5000)^2)) <= 1.5*joint"),
        slow("sum(mu*if(i = 1234, n, 1)) <~ sum(mu)"),
        slow("sum(mu*if(abs(lambda/mu - 7) < 1e-4, n, 1)) <~ sum(mu)"),
        slow("sum(mu)*alpha <~ 1"),
        slow("sum(mu)/(alpha - 1) <~ 1"),
        slow(f"min({', '.join(f'sum(if({kind}, 1, 0))' for kind in FIVE_KINDS)}) <~ 1"),
        slow("sum(mu/abs(n*mu - 37.3)) <~ sum(mu)"),
        slow("grcl.variance*if(k = 37 and d = 100, n, 1) <~ grcl.variance"),
    ],
)
def test_a_bound_that_is_false_in_rare_cases_fails_there(cli, bound):
    found = audited(bound)
    assert found.verdict == "fails"
    assert cli(f"check {found.witness} --bound '{bound}' --constants 0.01,100").code == 1


@pytest.mark.parametrize(
    ("bound", "wrong"),
    [
        ("mu*(1e12 + log(n)) <~ mu", "holds"),
        slow("mu*log(n)^3/n^0.001 <~ mu", "fails"),  # it peaks at n = e^3000
        slow("joint*n^(1e-7) <~ joint", "holds"),
        slow("100*joint.bias + log(log(n+9))*joint.variance <~ joint", "holds"),
        slow("100 + sum(1/i)/100 <~ 1", "holds"),
        slow("joint*(1 + min(n/1e40, 1)) <= 1.5*joint", "holds"),
        slow("sum(mu*if(i > 1e20, n, 1)) <~ sum(mu)", "holds"),
        slow("joint/(n - 777)^2 <~ joint", "holds"),
        slow("joint/log(d) <~ joint", "holds"),
        slow("joint*min(n, 10^5000) <~ joint", "fails"),
        slow("sum(log(i)^2/i^1.1) <~ 1", "fails"),
    ],
)
def test_what_no_witness_can_show_gets_no_wrong_verdict(bound, wrong):
    assert audited(bound).verdict != wrong


@pytest.mark.parametrize(
    ("bound", "assume", "beyond"),
    [
        ("exp(-n*mu) <~ q(mu)", "mu <= 1e-12", "--spectrum 1e-12 --n 1e26"),
        slow("q(mu)*(1 + n*mu^2) <~ q(mu)", "mu <= 1e-12", "--spectrum 1e-12 --n 1e30"),
        slow("q(mu)*if(n*mu > 1e15, n, 1) <~ q(mu)", None, "--spectrum 1/2 --n 1e16"),
        slow("exp(-n*mu) <~ q(mu)", "mu <= n^(-0.45)", "--spectrum 1e-14 --n 1e30"),
        slow(
            "joint.bias <~ sum((mu+lambda)*q(mu+lambda)*w^2)",
            ["lambda <= log(n)/n", "mu <= 1/4"],
            "--spectrum 1/4 --spectrum2 log(n)/n --n 1e24",
        ),
    ],
)
def test_a_bound_that_breaks_only_where_q_is_tiny_does_not_hold(cli, bound, assume, beyond):
    assert cli(f"check {beyond} --bound '{bound}' --constants 0,1e5 --digits 10").code == 1
    assert audited(bound, assume=assume).verdict != "holds"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_bound_that_breaks_only_with_many_coordinates_of_four_kinds_fails(seed):
    """With n/4 coordinates of each of the first three kinds, the left side is n³/128."""
    counts = [f"sum(if({kind}, 1, 0))" for kind in FIVE_KINDS[:3]]
    assert audited(f"{'*'.join(counts)}*sum(if(J or K, 0, lambda)) <~ n^2.5", seed=seed).verdict == "fails"


def test_a_constant_of_1_is_held_to_strictly():
    assert audited("inv1 <= 1/(n*mu)").verdict == "fails"
    assert audited("inv1 <= inv1*(1 - 1e-14)").verdict == "fails"


def test_refusals(cli, tmp_path):
    (tmp_path / "s.toml").write_text("[[statement]]\nid = 'a'\nbound = 'gamma*sum(w^2) <~ joint'")
    with pytest.raises(InputError, match="outside a sum"):
        audit(statements=tmp_path / "s.toml", reg="head")
    run = cli("audit theorem18")
    assert run.code == 2 and "Gaussian design" in run.err and "unknown" not in run.err
    with pytest.raises(InputError, match="left side is negative"):
        audited("inv1 - 2 <~ inv1")
    with pytest.raises(InputError, match="only"):
        audited("grcl <~ joint*k", reg="head")


@pytest.mark.parametrize("n", [2, 7, 10**4, 10**29])
def test_the_search_arithmetic_against_literal_sums(n):
    with np.errstate(all="ignore"):
        for mean, shift, power in [
            (1e-20, 0, 1),
            (1e-5, 3, 2),
            (1, 0, 1),
            (2, 1e7, 2),
            (2, 0.1, 2),
            (40, 1, 2),
        ]:
            p = MP.mpf(min(mean, n)) / n
            chances = (MP.binomial(n, j) * p**j * (1 - p) ** (n - j) for j in range(1, min(n, 200) + 1))
            expected = MP.fsum(chance / (j + shift) ** power for j, chance in enumerate(chances, 1))
            count = Count(Trials(np.log([float(n)])), LogNumber(np.log([float(p)])), None)
            found = LogArithmetic().mean_inverse([count], LogNumber(np.log([float(shift)])), power)
            assert close(found.doubles()[0], expected, float(found.error[0]))


# Mutants of the paper's statements. Whether one is false is read from closed forms that are right up to a
# constant, on two grids of one-coordinate problems, of which the second reaches twice as far.

MUTATED = ["proposition1.variance", "theorem2.bias", "theorem2.variance", "corollary3", "corollary4"]
LOG_N = Node("log", ("n",))


def mutant(statement, rng):
    right = statement.expanded(statement.right)
    conditions = {id(x) for p in walk(right) if getattr(p, "op", "") == "if" for x in walk(p.args[0])}
    nodes = [part for part in walk(right) if isinstance(part, Node) and id(part) not in conditions]
    kind = rng.choice(["+", "^", "factor"])
    target = rng.choice([node for node in nodes if kind in (node.op, "factor")])
    if kind == "+":
        changed = Node("+", tuple(rng.sample(target.args, len(target.args) - 1)))
    elif kind == "^":
        changed = Node("^", (target.args[0], target.args[1] + rng.choice([-1, 1])))
    else:
        factor = rng.choice(["n", LOG_N])
        changed = Node("*", (target, rng.choice([factor, Node("inv", (factor,))])))

    def rebuilt(tree):
        if tree is target or not isinstance(tree, Node):
            return changed if tree is target else tree
        return Node(tree.op, tuple(map(rebuilt, tree.args)))

    return f"{written(statement.left)} {statement.relation} {written(rebuilt(right))}"


def rough_extremes(bound, sigma, reach):
    scales = np.longdouble(10) ** (reach * np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1]))
    means = np.concatenate([scales, [0.5, 3, 10 * reach]])
    n, x, y, a, w = np.meshgrid([8, scales[-2], scales[-1], scales[-1] ** 2], means, means, scales, scales)
    legal, a = (x <= n / 2) & (y <= n / 2), a * (sigma != "none")
    mu, lam, q = x / n, y / n, lambda p: np.exp(n * np.log1p(-p))

    def risks(a):
        keep = q(lam) + y / (1 + y) * (a / (1 + y + a)) ** 2
        return (mu + lam) * keep * q(mu) * w**2, (mu + lam) * (keep * x / (1 + x) ** 2 + y / (1 + y + a) ** 2)

    names = {"n": n, "mu": mu, "lam": lam, "gamma": a / n, "w": w, "sigma2": 1, "J": x >= 1, "K": y >= 1}
    names |= {"q": q, "log": np.log, "where": np.where, "sum": lambda term: term}
    with np.errstate(all="ignore"):
        joint = (mu + lam) * q(mu) * q(lam) * w**2, ((x + y) / (1 + x + y)) ** 2 / n
        for learner, (bias, variance) in {"joint": joint, "ocl": risks(0), "grcl": risks(a)}.items():
            names |= {learner: bias + variance, f"{learner}_bias": bias, f"{learner}_variance": variance}
        code = re.sub(r"if\(([^,]*) or ([^,]*),", r"if((\1) | (\2),", bound).replace("if(", "where(")
        code = re.sub(r"(?<=[a-z])\.", "_", code).replace("lambda", "lam").replace("^", "**")
        left, right = (eval(side, names) for side in re.split("[≍≲]", code))
        logs = np.log(left / right)[legal & (left > 0) & (right > 0)]
    return np.array([logs.max(), -logs.min() if "≍" in bound else 0], dtype=float)


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 20))])
def test_no_false_mutant_is_said_to_hold(seed):
    rng = random.Random(seed)
    while True:
        statement = STATEMENTS[rng.choice(MUTATED)]
        bound = mutant(statement, rng)
        near, far = (rough_extremes(bound, statement.sigma, reach) for reach in (7, 14))
        if np.any(far > near + 0.5):
            break
    found = audited(bound, reg=None if statement.sigma == "asked" else statement.sigma, seed=seed)
    assert found.verdict == "fails" or (found.verdict == "undecided" and "log" in bound), (bound, found)
