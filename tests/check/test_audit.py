"""`audit`, on the paper's statements and on conjectures whose truth is known."""

import itertools
import math
import random
import re
import shlex
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from attacks import largest_ratios
from oracles import MP, close, literal
from test_docs import observed_in_the_docs

from boundcalc import InputError, Problem, audit, check, verify
from boundcalc.commands.audit.batch import Batch
from boundcalc.commands.audit.search import Objective, measure
from boundcalc.commands.audit.space import Space, options_of
from boundcalc.language.tree import Node, walk, written
from boundcalc.statements.reader import STATEMENTS, own_statement

LETS = {
    "shrink": "gamma^2/(gamma+lambda)^2 + q(lambda)",
    "first": "if(J, 1/(n*mu), n*mu)",
    "second": "if(K, lambda/(n*(lambda+gamma)^2), n*lambda/(1+n*gamma)^2)",
}
VARIANCE = "grcl.variance ~ sigma2*sum((mu+lambda)*(shrink*first + second))"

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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_theorem_2_typed_as_text_has_its_constants():
    found = audited(VARIANCE)
    assert (found.verdict, f"{found.min_ratio:.4g}", f"{found.max_ratio:.4g}") == ("holds", "0.2424", "1.306")


@pytest.mark.slow
def test_any_constant_will_do_unless_constants_are_given():
    found = audited(f"{VARIANCE}/5")
    assert (found.verdict, f"{found.max_ratio:.3g}") == ("holds", "6.53")
    assert audited(f"{VARIANCE}/5", constants="1,6").verdict == "fails"
    assert audited(f"{VARIANCE}/5", constants="1/4,20").verdict == "holds"


@pytest.mark.parametrize(
    ("bound", "reg"),
    [
        ("grcl <~ joint", "head"),
        ("joint.variance <~ sigma2/n", None),
        (VARIANCE.replace("shrink", "shrink^3"), None),
        slow("sum(mu*lambda) <~ sum(mu^2)*sum(lambda)", None),
        slow("sum(mu*w^2) <~ sum(mu*w)^2", None),
        slow("grcl.variance <~ joint.variance + sigma2*k/n", None),
        slow("replay <~ joint*sqrt(n/M)", None),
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
    run = cli(
        f"check {found.witness} --bound '{bound}' {lets} --constants 0.01,100 --digits 15 --format json"
    )
    assert (run.code, run.json()["accuracy"]) == (1, "certified")
    ratio = run.json()["statements"]["bound"]["ratio"]
    assert ratio is None or ratio > 100


@pytest.mark.parametrize(
    ("bound", "options", "largest"),
    [
        ("grcl <~ joint", {"reg": "head", "assume": "w^2 <= sigma2"}, 1.53),
        ("inv1 <= 2/(n*mu)", {}, 1.295 / 2),
        slow("sum(mu*lambda)^2 <= sum(mu^2)*sum(lambda^2)", {}, 1),
        slow("joint.bias <~ 1/n", {"assume": "sum(w^2) <= 1"}, 1 / math.e),
        slow("joint.bias <~ 1/n", {"assume": "w = 1/i"}, math.pi**2 / 6 / math.e),
        slow("joint.variance <~ sigma2*d/n", {}, 1.295),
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
def test_the_constant_of_a_true_bound_is_found(bound, options, largest):
    found = audited(bound, **options)
    if "<=" in bound and "inv1" not in bound:  # no method here proves these constants
        assert found.verdict != "fails"
    else:
        assert (found.verdict, found.bounded) == ("holds", True)
    assert found.max_ratio == pytest.approx(largest, rel=0.01)


TRICKY = [  # bounds that no witness within the limits of `check` settles, or only a rare one; and their truth
    ("mu*log(log(n+9)) <~ mu", None, False),
    ("joint*(1 + n/10^40) <~ joint", None, False),
    ("joint.variance <~ sigma2/log(n)", None, False),
    ("sum(1/i) <~ 1", None, False),
    ("n - 2 ~ n", None, False),
    ("inv1*if(n = 12345, 1/mu, 1) <~ inv1", None, False),
    ("sum(mu*if(i = 1234, n, 1)) <~ sum(mu)", None, False),
    ("sum(mu*if(i > 1e20, n, 1)) <~ sum(mu)", None, False),
    ("mu*(1e12 + log(n)) <~ mu", None, False),
    ("joint*n^(1e-7) <~ joint", None, False),
    ("joint*(1 + min(n/1e40, 1)) <= 1.5*joint", None, False),
    ("joint*(1 + exp(-(n - 5000)^2)) <= 1.5*joint", None, False),
    ("joint/log(d) <~ joint", None, False),
    ("exp(-n*mu) <~ q(mu)", "mu <= 1e-12", False),
    ("q(mu)*if(n*mu > 1e15, n, 1) <~ q(mu)", None, False),
    ("sum(mu*i^0.001) <~ 1", None, False),
    ("mu*log(n)^3/n^0.001 <~ mu", None, True),  # it peaks at n = e^3000
    ("joint*min(n, 10^5000) <~ joint", None, True),
    ("sum(log(i)^2/i^1.1) <~ 1", None, True),
    ("log(n)^4 <~ n^0.01", None, True),
]


@pytest.mark.slow
def test_tricky_bounds_get_no_wrong_verdict_and_most_get_the_right_one():
    right = 0
    for bound, assume, is_true in TRICKY:
        found = audited(bound, assume=assume)
        assert found.verdict != ("fails" if is_true else "holds"), bound
        assert "<=" in bound or found.bounded in (None, is_true), bound
        right += found.verdict != "undecided"
    assert right >= 14


def test_what_is_not_proved_is_undecided_and_keeps_its_ratios():
    result = audit(bound="sum(mu*lambda)^2 <= sum(mu^2)*sum(lambda^2)")
    found = result.statements["bound"]
    assert (result.exit_code(), found.verdict, found.bounded) == (3, "undecided", True)
    assert found.max_ratio == pytest.approx(1)


@pytest.mark.slow
def test_assumptions_that_nothing_meets_do_not_make_a_bound_hold():
    found = audited("ocl <~ joint", assume="mu > 1")
    assert (found.verdict, found.max_ratio) == ("undecided", None)
    assert "no problem" in found.note


@pytest.mark.slow
def test_a_refutation_names_its_family_and_prints_whole_commands(cli):
    result = audit(bound="grcl <~ joint + 0*rest", let={"rest": "sum(p3*w^2)"}, reg="head", tasks=3)
    found = result.statements["bound"]
    assert found.missing == ("grcl.bias",) and found.family and found.growth
    lines = [line.strip() for line in result.render(width=40).splitlines()]
    commands = [line.removeprefix("boundcalc ") for line in lines if line.startswith("boundcalc check")]
    ratios = [cli(f"{line} --format json").json()["statements"]["bound"]["ratio"] for line in commands]
    assert ratios[0] > 1e5 and close(ratios[1], found.min_ratio) and close(ratios[2], found.max_ratio)


@pytest.mark.slow
def test_the_command_for_a_narrowed_lemma_reproduces_its_ratio(cli):
    result = audit("lemma12", assume="n <= top", let={"top": "3"})
    line = [line for line in result.render().splitlines() if "boundcalc check" in line][-1]
    checked = cli(f"{line.strip().removeprefix('boundcalc ')} --format json").json()
    assert close(checked["statements"]["lemma12"]["ratio"], result.statements["lemma12"].max_ratio)


@pytest.mark.parametrize(
    ("bound", "options", "verdict"),
    [
        ("3*joint <~ joint", {}, "holds"),
        ("3*joint <~ joint", {"n2": 50}, "undecided"),
        ("3*joint <~ joint", {"spectrum": "1,1", "normalize": False}, "undecided"),
        ("n*joint <~ joint", {}, "fails"),
        ("9*grcl <~ ocl", {"reg": "none"}, "holds"),
        ("9*grcl <~ ocl", {"reg": "head"}, "fails"),
        ("9*grcl <~ ocl", {"reg": "best:2"}, "undecided"),
        ("9*k <~ d", {"k": 2}, "holds"),
        ("k <~ d", {"k": 200}, "undecided"),
        ("9*sum(mu) <~ 1", {"tasks": ["1/2,1/2"]}, "holds"),
    ],
)
def test_check_asks_the_decision_outside_its_default_range(bound, options, verdict):
    problem = Problem(**{"spectrum": "1/2,1/2", "spectrum2": "1/4,3/4", "n": 20, **options})
    assert check(problem, bound=bound).statements["bound"].verdict == verdict
    assert check(problem, bound=bound, constants="1/5,2").statements["bound"].verdict == "fails"


@pytest.mark.slow
def test_a_claim_may_ask_only_that_a_bound_is_not_refuted(tmp_path):
    bounds = ["sum(mu*lambda)^2 <= sum(mu^2)*sum(lambda^2)", "sum(p3) <~ 1", "sum(p3) <~ sum(p1)"]
    claim = "[[claim]]\nbound = '{}'\nby = 'audit'\ntasks = 3\nverdict = 'not-refuted'\n"
    (tmp_path / "c.toml").write_text("".join(map(claim.format, bounds)))
    assert [claim.verdict for claim in verify(tmp_path / "c.toml").claims] == ["holds", "holds", "fails"]


@pytest.mark.slow
def test_an_attack_tells_a_true_bound_from_a_false_one():
    def attacked(bound):
        return largest_ratios(own_statement("mine", bound, None, None, None))

    assert attacked("1 - q(mu) ~ min(1, n*mu)") == pytest.approx([1 / (1 - 1 / math.e)] * 2, rel=1e-3)
    assert attacked("mu*log(n) <~ mu") == pytest.approx([math.log(1e6), math.log(1e30)], rel=1e-3)
    assert attacked("mu <~ mu*(1 - mu)") == [math.inf, math.inf]


@pytest.mark.slow
def test_a_constant_of_1_is_held_to_strictly():
    assert audited("inv1 <= 1/(n*mu)").verdict == "fails"
    assert audited("inv1 <= inv1*(1 - 1e-14)").verdict == "fails"


def test_refusals(cli, tmp_path):
    (tmp_path / "s.toml").write_text("[[statement]]\nid = 'a'\nbound = 'gamma*sum(w^2) <~ joint'")
    with pytest.raises(InputError, match=r"is about .*l2"):
        audit(statements=tmp_path / "s.toml", reg="head")
    run = cli("audit theorem18")
    assert run.code == 2 and "Gaussian design" in run.err and "unknown" not in run.err
    with pytest.raises(InputError, match="only"):
        audited("grcl <~ joint*k", reg="head")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bound", "reg", "tasks"),
    [
        ("grcl + sum(keep*fresh*inv1) <~ ocl + joint", None, 2),
        ("grcl <~ joint + gamma*sum(abs(w - 1))", None, 2),
        ("grcl + cut*k <~ projection + sum(if(kept2 or frozen, mu, lambda))", None, 3),
        ("grcl + replay <~ joint + sum(if(J and not K, (1-p2)^M, (n-M)*gamma))/d", "head", 4),
    ],
)
def test_the_search_has_the_ratio_that_check_has(bound, reg, tasks):
    space, compared = Space(own_statement("mine", bound, None, None, reg, tasks), 3, 3), 0
    with np.errstate(all="ignore"):
        points = space.repaired(np.random.default_rng(0).normal(0.5, 1, (12, len(space.axes))))
        scores = measure(space, points)[Objective.LARGEST]
    for point, score in zip(points, scores, strict=True):
        if abs(score) < 100:
            outcome = check(Problem(**options_of(space, point)), bound=bound, constants="0,1e99")
            assert outcome.statements["bound"].ratio == pytest.approx(math.exp(score), rel=1e-6)
            compared += 1
    assert compared >= 10


@pytest.mark.parametrize("n", [2, 3, 40])
def test_the_quadrature_of_the_search_has_the_literal_sums(n):
    for p, gamma in itertools.product([1e-30, 0.01, 0.5, 1], [0, 1e-9, 0.3, 1e9]):
        values = {"n": n, "mu": p, "lambda": p, "gamma": gamma, "w": 1}
        values = {name: np.full((1, 1, 1), float(x)) for name, x in values.items()}
        batch, a = Batch(values, np.ones((1, 1, 1)), ("mu", "lambda"), [values["gamma"]]), n * gamma
        chances = {s: math.comb(n, s) * p**s * (1 - p) ** (n - s) for s in range(1, n + 1)}
        expected = {
            "inv1": sum(chance / s for s, chance in chances.items()),
            "fresh": sum(chance * s / (s + a) ** 2 for s, chance in chances.items()),
            "keep": (1 - p) ** n + sum(chance * (a / (s + a)) ** 2 for s, chance in chances.items()),
        }
        with np.errstate(all="ignore"):
            assert {name: batch(name).item() for name in expected} == pytest.approx(expected, rel=1e-7, abs=0)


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


@pytest.mark.parametrize(("constants", "nearest"), [("0.9,100", "min_witness"), ("0.01,2", "max_witness")])
def test_the_witness_is_the_ratio_nearest_to_the_given_constants(constants, nearest):
    # The spectrum sums to between 0 and 1, so the ratio runs from 1/1.1 = 0.91 to 2/1.1 = 1.82.
    found = audit(bound="1 + sum(mu) ~ 1.1", constants=constants).statements["bound"]
    assert found.min_witness != found.max_witness
    assert found.witness == getattr(found, nearest)
