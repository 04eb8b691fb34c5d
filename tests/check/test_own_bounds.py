"""A user's statements: the language, and `check` and `verify` on them."""

import math
import random

import numpy as np
import pytest
from oracles import MP, close

from boundcalc import BoundcalcError, InputError, Problem, check, verify
from boundcalc.language.tree import written
from boundcalc.statements.reader import read_side, read_statements

HEADLINE = {"spectrum": "powerlaw", "alpha": 2, "k": 10}
SMALL = {"spectrum": "1/2,1/4,1/4,0", "spectrum2": "1/4,1/4,0,0", "w": "1,-2,3,0", "n": 4, "k": 1}


def outcome(bound, problem=SMALL, **options):
    return check(Problem(**problem), bound=bound, **options).statements["bound"]


def test_theorem_2_typed_as_text_gives_the_built_in_numbers(cli):
    run = cli(
        "check --spectrum powerlaw --alpha 2 --k 10 --digits 20 --format json theorem2.variance "
        "--bound 'grcl.variance ~ sigma2*sum((mu+lambda)*(shrink*first + second))' "
        "--let 'shrink = gamma^2/(gamma+lambda)^2 + q(lambda)' --let 'first = if(J, 1/(n*mu), n*mu)' "
        "--let 'second = if(K, lambda/(n*(lambda+gamma)^2), n*lambda/(1+n*gamma)^2)'"
    ).json()
    assert run["accuracy"] == "certified"
    assert run["statements"]["bound"] == run["statements"]["theorem2.variance"]
    assert close(run["statements"]["bound"]["bound"], "0.0637041", 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [HEADLINE, {"spectrum": "0.6,0.4,0", "spectrum2": "0,0.5,0.5", "w": "1,1", "reg": "best:3"}]
)
def test_the_text_of_each_statement_reads_back_with_its_numbers(options):
    paper = read_statements(["proposition1", "theorem2", "corollary3", "lemma16"])
    for name, expected in check(Problem(**options), only=list(paper)).statements.items():
        (text,) = paper[name].texts
        found = outcome(text.bound, options, let=paper[name].let, assume=text.assume)
        assert found.verdict == "holds" and (name == "lemma16" or close(found.ratio, expected.ratio))


def test_a_sum_inside_a_sum_keeps_its_own_spectrum_where_the_tasks_share_an_entry():
    problem = {"spectrum": "1/2, 1/100 x 50", "spectrum2": "1/2, 1/4, 1/200 x 50"}
    found = outcome("sum(mu*(1 - sum(lambda^2))) <= 1", problem)
    assert close(found.exact, 1 - (1 / 4 + 1 / 16 + 50 / 200**2))


INFINITE_GAMMA = {"spectrum": "1/2,1/2,0", "spectrum2": "1/4,1/4,1/2", "w": "1,1,0", "n": 5, "reg": "best:3"}


@pytest.mark.parametrize(
    ("term", "limit"),
    [("if(-gamma < -1e9, 1, 0)", 1), ("min(gamma + 2*gamma, 5)", 5), ("1/(1 + gamma/(gamma + lambda))", 0.5)],
)
def test_a_term_has_its_limit_where_the_best_gamma_is_infinite(term, limit):
    assert close(outcome(f"sum(if(mu = 0, {term}, 0)) <= 1", INFINITE_GAMMA).exact, limit)


@pytest.mark.parametrize("term", ["1/(1 + gamma*w^2)", "gamma*w^2", "gamma*(1 - gamma/(gamma + lambda))"])
def test_a_limit_in_gamma_is_refused_if_its_leading_factor_may_be_zero(term):
    with pytest.raises(InputError, match="no clear value"):
        outcome(f"sum({term}) <= 1", INFINITE_GAMMA)


def test_an_assumption_on_a_lemma_may_use_the_whole_language_in_a_sum():
    problem = Problem(**SMALL)
    narrowed = check(problem, only="lemma13", assume="mu <= 1 + sum(exp(-i))").statements["lemma13"]
    assert narrowed.verdict == check(problem, only="lemma13").statements["lemma13"].verdict


def zeta_tail(power, start):
    return MP.zeta(power) - MP.fsum(MP.mpf(i) ** -power for i in range(1, start))


def endless(term, *tail):
    """Over μ = i⁻²/ζ(2), λ = i⁻³/ζ(3) and w* = 1/i: 4000 terms, and for the rest Σ c·i^−power."""
    head = MP.fsum(term(MP.mpf(i), _A / i**2, _B / i**3) for i in range(1, 4001))
    return head + sum(factor * zeta_tail(power, 4001) for factor, power in tail)


_A, _B = 1 / MP.zeta(2), 1 / MP.zeta(3)
_MISSED = [(100 * _A, 2), (-4950 * _A**2, 4), (161700 * _A**3, 6)]
ENDLESS = {
    "sum(min(mu, 1/n))": (lambda i, mu, lam: min(mu, MP.mpf(1) / 100), (_A, 2)),
    "sum(min(mu, 2000*lambda))": (lambda i, mu, lam: min(mu, 2000 * lam), (2000 * _B, 3)),
    "sum(abs(mu - lambda))": (lambda i, mu, lam: abs(mu - lam), (_A, 2), (-_B, 3)),
    "sum(mu - 1000*lambda/i) + 1000": (
        lambda i, mu, lam: mu - 1000 * lam / i + 1000 * (i == 1),
        (_A, 2),
        (-1000 * _B, 4),
    ),
    "sum(1 - q(mu))": (lambda i, mu, lam: 1 - (1 - mu) ** 100, *_MISSED),
    "sum(1 - (1 - mu)^n)": (lambda i, mu, lam: 1 - (1 - mu) ** 100, *_MISSED),
    "sum(if(abs(i - 3210) < 5, i, 0))": (lambda i, mu, lam: i * (abs(i - 3210) < 5),),
    "sum(sqrt(mu*lambda))": (lambda i, mu, lam: MP.sqrt(mu * lam), (MP.sqrt(_A * _B), MP.mpf(5) / 2)),
    "sum(w*mu/sum(mu^2))": (lambda i, mu, lam: mu / i * MP.mpf(5) / 2, (_A * 5 / 2, 3)),
    "sum(exp(-i/50)*log(1 + n*mu))": (lambda i, mu, lam: MP.exp(-i / 50) * MP.log(1 + 100 * mu),),
}


@pytest.mark.parametrize("digits", [None, pytest.param(14, marks=pytest.mark.slow)])
@pytest.mark.parametrize("side", ENDLESS)
def test_infinite_sums_with_kinks_and_cancellation(side, digits):
    problem = {"spectrum": "powerlaw:2", "spectrum2": "powerlaw:3", "n": 100, "digits": digits}
    assert close(outcome(f"{side} <~ 1", problem).exact, endless(*ENDLESS[side]), 1e-13 if digits else 1e-11)


def test_a_kink_far_out_in_the_sum():
    """Σ min(n·μ², μ/1000) switches at i = ⌊√(1000·n/ζ(2))⌋."""
    n = 10**24
    last = int(MP.sqrt(1000 * n * _A))
    expected = _A / 1000 * (MP.zeta(2) - MP.psi(1, last + 1)) + n * _A**2 * MP.psi(3, last + 1) / 6
    found = outcome("sum(min(n*mu^2, mu/1000)) <~ 1", {"spectrum": "powerlaw", "n": n, "digits": 20})
    assert close(found.exact, expected, 1e-19)


@pytest.mark.slow
def test_a_spike_far_out_is_not_missed():
    spike, problem = "exp(-(i - 123456)^2)", {"spectrum": "powerlaw"}
    assert close(outcome(f"sum(mu + {spike}) <~ 1", problem).exact, 1 + MP.jtheta(3, 0, 1 / MP.e))
    assert outcome("sum(if((i - 123456)^2 < 9, 1, 0)) <~ 1", problem).exact == 5
    assert outcome(f"{spike} <= 1/2", problem).coordinate == 123456
    assert outcome("i <= 1e50", problem).verdict == "fails"


def test_a_tie_between_fractions_is_decided():
    problem = {"spectrum": "1,2,4", "w": "0.6,-0.8,0"}
    assert outcome("sum(mu*w^2) <= 41/175", problem, assume="sum(w^2) = 1").verdict == "holds"
    assert outcome("sum(mu*w^3) + 1 >= 774/875", problem).note == "the two sides are exactly equal"
    assert outcome("sum(mu) <= 1", {"spectrum": "powerlaw"}, assume="sum(lambda) = 1").verdict == "holds"


HALVES = {"spectrum": ".5,.5", "n": 2}
POWER_LAW = {"spectrum": "powerlaw"}


@pytest.mark.parametrize(
    ("bound", "problem", "verdict"),
    [
        ("sum(mu) >= 1 + exp(-9000*n)", HALVES, "fails"),
        ("sum(mu) <= 1 + exp(-9000*n)", HALVES, "holds"),
        ("mu >= mu + exp(-9000*n)", HALVES, "fails"),
        ("sum(if(mu < mu + exp(-9000*n), 1, 0)) = 2", HALVES, "holds"),
        # The count is Bin(4, 1/2): the variance is 2·(4 + 6/2 + 4/3 + 1/4)/16, and w* = 1/i adds 5/64.
        ("joint = 103/96 + 5/64", HALVES, "holds"),
        ("joint <= 103/96 + 5/64 - 1e-2000", HALVES, "fails"),
        ("sum(q(mu)) = 8/27 + 1/27", {"spectrum": "1,2", "n": 3}, "holds"),
        ("sum(mu^2) = sum(mu^2*(1 + 2^(-n)))", POWER_LAW, "undecided"),
        ("joint.bias = sum((mu + lambda)*q(mu)*q(lambda)*w^2)", POWER_LAW, "holds"),
        ("ocl.bias <= joint.bias", POWER_LAW, "holds"),
        ("mu >= mu*(1 + if(i = 50, 1e-30, 0))", POWER_LAW, "fails"),
        ("mu*(1 + q(mu)*(i - 1)*(i - 2)*(i - 3)) = mu", {**POWER_LAW, "d": 10, "n": 1e4}, "fails"),
        # Only the last coordinate has μ > λ. The others are nearer to a tie than the ranking can tell.
        (
            "1 - q(mu) <= 1 - q(lambda)",
            {"spectrum": ".16 x 3, .4", "spectrum2": ".2 x 3, .3", "n": 100},
            "fails",
        ),
        ("mu <= 1/sqrt(n + 8)", HALVES, "fails"),
        ("mu*q(mu) <= 1/(e*n)", POWER_LAW, "holds"),
        ("sum(if(inv1 = inv2, 1, 0)) = 2", {"spectrum": "3/5,1/5", "spectrum2": "same", "n": 150}, "holds"),
        ("sum(mu*max(inv1, inv2)) <= 1", POWER_LAW, "holds"),
        ("if(10 <= log2(n), 1, 0) = 1", {**HALVES, "n": 1024}, "holds"),
        ("mu*lambda <= (mu^2 + lambda^2)/2", POWER_LAW, "holds"),
        ("sum(if(mu <= 6/(pi*i)^2, mu, 0)) >= 0.99", POWER_LAW, "holds"),
    ],
)
def test_a_tie_holds_only_if_it_is_shown_to(bound, problem, verdict):
    assert outcome(bound, problem).verdict == verdict


@pytest.mark.slow
def test_a_tie_in_a_condition_is_not_guessed():
    """The condition is true everywhere, by too little for any precision that is tried."""
    assert outcome("sum(if(inv1 < inv1*(1 + exp(-9000*n)), 1, 0)) = 0", HALVES).verdict == "undecided"


def test_only_what_is_proved_is_called_certified():
    problem = Problem("powerlaw:2", "powerlaw:3", digits=15)
    assert check(problem, bound="sum(min(n*mu^2, 1/n)) <~ 1").accuracy == "certified"
    assert check(problem, bound="sum(if(mu < 1e6*lambda, mu, 0)) <~ 1").accuracy == "estimated"


@pytest.mark.parametrize(
    ("side", "value"),
    [
        ("sum(lambda/mu)", 1.5),  # 0/0 is 0
        ("sum(mu*log(1/mu))", 1.5 * math.log(2)),
        ("sum(w) + sum(abs(w))", 8),
        ("sum(if(mu = lambda, 1, 0))", 2),
        ("sum(if(J and not K, i, 0))", 3),
        ("sum(if(0 < lambda <= mu/2, w^2, 0))", 1),
        ("sum(q(mu + lambda))", 1 / 256 + 1 / 16 + 81 / 256 + 1),
        ("sum(gamma) + k + d + min(n, 3, 9)", 8.5),
        ("log2(8)*sum(μ²)", 3 * 3 / 8),
        ("sum(inv2)", 2 * sum(math.comb(4, j) * 3 ** (4 - j) / 256 / j for j in range(1, 5))),
    ],
)
def test_values_on_a_small_problem(side, value):
    assert outcome(f"{side} <~ 1").exact == pytest.approx(value, rel=1e-12)


def test_equal_counts_in_tasks_of_different_totals_are_different_chances():
    problem = {"spectrum": np.tile([3.0, 2, 1], 10), "spectrum2": np.tile([3.0, 2, 5], 10)}
    distance = abs(3 / 6 - 3 / 10) + abs(2 / 6 - 2 / 10) + abs(1 / 6 - 5 / 10)
    found = outcome("sum(abs(mu - lambda)) <= 1/2", problem)
    assert found.exact == pytest.approx(distance, rel=1e-12)
    assert found.verdict == "fails"


def test_listed_entries_with_zeros_and_ties():
    rng = np.random.default_rng(0)
    mu, lam = rng.integers(0, 4, (2, 700)) / 4096
    found = outcome("sum(max(mu - lambda, 0)^2/(mu + lambda)) <~ 1", {"spectrum": mu, "spectrum2": lam})
    larger = mu > lam
    assert found.exact == pytest.approx(((mu - lam)[larger] ** 2 / (mu + lam)[larger]).sum(), rel=1e-12)


@pytest.mark.parametrize(
    ("bound", "verdict"),
    [
        ("grcl <= grcl.variance", "fails"),  # by a bias of 2^-2000
        ("joint.variance <= joint", "holds"),
        ("joint*(1 + 1e-200) <= joint", "fails"),
        ("joint*(1 + 1e-200) = joint", "fails"),
        ("joint*(1 + 1e-200) >= joint", "holds"),
        ("ocl <= ocl", "holds"),
        ("joint.bias = sum((mu+lambda)*q(mu)*q(lambda)*w^2)", "holds"),
        ("sqrt(2)^2*joint <= 2*joint", "holds"),
    ],
)
def test_sides_that_agree_to_double_precision(bound, verdict):
    assert outcome(bound, {"spectrum": "1/2,1/2", "spectrum2": "1/3,2/3", "n": 2000}).verdict == verdict


def test_relations_and_assumptions():
    found = [outcome(f"3*joint {sign} joint", constants="1/5,2") for sign in ("<~", ">~", "~", "≥")]
    assert [each.verdict for each in found] == ["fails", "holds"] * 2
    assert outcome("3*joint <~ joint", constants="1,4").verdict == "holds"
    unmet = outcome("grcl <~ joint", assume="w^2 <= 4*sigma2")
    assert unmet.verdict == "not-applicable" and "i = 3" in unmet.note
    assert outcome("joint <~ ocl", assume=["w^2 <= 9*sigma2", "sum(mu) <= 2"]).verdict == "holds"
    assert outcome("mu <= lambda").coordinate == 3
    assert outcome("mu <= 2*lambda", assume="K").verdict == "holds"


@pytest.mark.parametrize(
    ("bound", "options", "message"),
    [
        ("grcl <~ sum(lamda)", {}, "character 13.*did you mean lambda"),
        ("grcl.bais <~ joint", {}, "did you mean grcl.bias"),
        ("grcl <~ smu(mu)", {}, "unknown function.*sum"),
        ("grcl < joint", {}, "character 6.*relation is needed"),
        ("grcl <~ joint <~ ocl", {}, "one relation"),
        ("grcl <~ sum(mu", {}, "at its end.*bracket"),
        ("grcl <~ joint*mu", {}, "inside sum"),
        ("grcl <~ sum(J*mu)", {}, "'J' is a condition"),
        ("grcl <~ sum(if(mu, 1, 0))", {}, "'mu' is a number"),
        ("grcl <~ __import__('os')", {}, "unknown function"),
        ("grcl <~ a", {"let": {"a": "b", "b": "a + 1"}}, "through itself"),
        ("grcl <~ joint", {"let": "mu = 1"}, "already has a meaning"),
        ("grcl <~ a30", {"let": {"a0": "n"} | {f"a{j + 1}": f"a{j}*a{j}" for j in range(30)}}, "simplify"),
        ("grcl <~ sum(1/i)", {}, "diverges"),
        ("grcl <~ sum(mu/gamma)", {}, "divides by 0"),
        ("joint - ocl <~ joint", {}, "left side is negative"),
        ("joint <~ d", {}, "right side is infinite"),
        ("joint <~ sum(sqrt(mu - lambda))", {}, "negative value"),
        ("replay <~ joint", {}, "needs a size"),
        ("grcl <~ gamma", {}, "Σ = γI"),
    ],
)
def test_a_mistake_is_named(bound, options, message):
    with pytest.raises(InputError, match=message):
        outcome(bound, HEADLINE, **options)


def test_an_abbreviation_that_nothing_uses_gets_a_note(cli):
    assert "'b' has no effect" in cli("check --spectrum 1 --bound 'a <= ocl' --let a=joint --let b=2").err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[statement]\nid = 'a'", "double brackets"),
        ("[[statement]]\nid = 'a'\nbond = 'ocl <~ joint'", "did you mean bound"),
        ("[[statement]]\nid = 'theorem2'\nbound = 'ocl <~ joint'", "taken"),
        ("[[statement]]\nid = 'a'\nbound = 'ocl <~ joint'\nreg = 'topk:3'", "without a size"),
        ("[[statement]]\nid = 'a'\nbound = 3", "statement 1.*text"),
        ("format = 2", "format 1"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, content, message):
    (tmp_path / "s.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        read_statements(statements=tmp_path / "s.toml")


_LEAVES = [*"ndkiw012", "mu", "lambda", "gamma", "sigma2", "1e9", "0.5", "inv1", "keep", "joint", "grcl.bias"]
_FORMS = ["({}+{})", "({}-{})", "{}*{}", "{}/({})", "({})^({})", "min({},{})", "if({} < {}, {}, {})"]
_FORMS += ["if(J or {} = {}, {}, 0)", *(name + "({})" for name in ("sum", "q", "sqrt", "log", "exp", "abs"))]


def random_expression(rng, depth):
    form = rng.choice(_FORMS if depth and rng.random() < 0.8 else _LEAVES)
    return form.format(*(random_expression(rng, depth - 1) for _ in range(form.count("{}"))))


@pytest.fixture
def short_decisions(monkeypatch):
    """A bound that cannot be decided would otherwise use all the time that a decision may take."""
    for name in ("_RATIO_SECONDS", "_TIE_SECONDS"):
        monkeypatch.setattr(f"boundcalc.commands.check.command.{name}", 0.2)


@pytest.mark.usefixtures("short_decisions")
@pytest.mark.parametrize("count", [50, pytest.param(300, marks=pytest.mark.slow)])
def test_any_text_ends_in_a_result_or_a_clear_error(count):
    rng, results = random.Random(count), 0
    for _ in range(count):
        text = (
            f"sum({random_expression(rng, 3)}) {rng.choice(['<~', '<=', '≍'])} {rng.choice(['joint', 'n'])}"
        )
        if rng.random() < 0.4:
            place = rng.randrange(len(text))
            text = text[:place] + rng.choice([*"(),.^<=~ ²é\0٣{", "not ", "1e99999", ""]) + text[place + 1 :]
        try:
            results += outcome(text).verdict in ("holds", "fails")
        except BoundcalcError as error:
            assert len(str(error)) > 20
    assert results > count / 6


def test_a_written_tree_reads_back():
    rng = random.Random(1)
    for _ in range(200):
        tree = read_side(f"sum({random_expression(rng, 3)})").tree
        assert written(read_side(written(tree)).tree) == written(tree)


@pytest.mark.usefixtures("short_decisions")
@pytest.mark.parametrize(
    "text",
    [
        "(" * 900 + "n" + ")" * 900,
        "sum(" * 300 + "mu" + ")" * 300,
        "-" * 1900 + "n",
        "n^" * 900 + "n",
        "if(not " * 100 + "J" + ", 1, 0) < 1" * 100,
        "min(" + "n," * 900 + "n)",
        "n+" * 10**6 + "n",
        "9^9^9^9",
        "n^n^n^n",
        "exp(exp(exp(exp(n))))",
    ],
    ids=lambda text: text[:12],
)
def test_huge_or_deeply_nested_text_is_refused(text):
    try:
        assert outcome(f"{text} <~ 1").verdict in ("fails", "undecided")
    except BoundcalcError as error:
        assert len(str(error)) < 400


_TOML_VALUES = ["1", "true", "nan", "[]", "[1]", "[['a']]", "{}", "{a = 1}", "{a = []}", "''", "2020-01-01"]
_TOML_VALUES += ["'a'", "'J'", "['J', 'a > 0']", "'head'", "'a <= 2'", "{a = 'n'}", "'a = 1'", "[" * 5000]


def test_any_file_of_statements_is_read_or_refused_clearly(tmp_path):
    rng, path, read = random.Random(0), tmp_path / "s.toml", 0
    for _ in range(400):
        table = {"id": "'mine'", "bound": "'a*ocl <~ joint'", "let": "{a = '2'}"}
        for _ in range(rng.randrange(3)):
            table[rng.choice([*table, "assume", "reg", "format", "x.y"])] = rng.choice(_TOML_VALUES)
        head = rng.choice(["[[statement]]"] * 6 + ["[statement]", "", "[[statement]]\n[[statement.let]]"])
        content = bytearray("\n".join([head, *(f"{key} = {value}" for key, value in table.items())]), "ascii")
        if rng.random() < 0.3:
            content[rng.randrange(len(content))] = rng.randrange(256)
        path.write_bytes(content)
        try:
            read += all(statement.cases for statement in read_statements(statements=path).values())
        except InputError as error:
            assert "s.toml" in str(error) and len(str(error)) < 600
    assert read > 50


CLAIMS = """
spectrum = "powerlaw:2"
k = 10

[[statement]]
id = "repaired"
bound = "grcl <~ joint + extra"
let.extra = "sum(if(J, w^2, 0))/n"
reg = "head"

[[claim]]
bound = "joint <= grcl"

[[claim]]
statement = "repaired"

[[claim]]
bound = "inv1 <~ 1/n"
by = "audit"
verdict = "fails"

[[claim]]
bound = "inv1 <= n*mu"
assume = ["not J"]
by = "audit"

[[claim]]
statement = "lemma13"
by = "prove"

[[claim]]
bound = "ocl <= joint"
"""


@pytest.mark.slow
def test_claims_about_bounds(tmp_path):
    (tmp_path / "c.toml").write_text(CLAIMS)
    claims = verify(tmp_path / "c.toml").claims
    assert [claim.verdict for claim in claims] == [*["holds"] * 5, "fails"]
    assert "proved" in claims[4].found


@pytest.mark.parametrize("by", ["audit", "prove"])
def test_a_claim_over_all_problems_takes_reg_from_itself_or_its_file(tmp_path, by):
    claim = f"[[claim]]\nbound = 'gamma <= 2*mu'\nby = '{by}'\n"
    (tmp_path / "c.toml").write_text(f"reg = 'head'\n{claim}{claim}reg = 'l2'")
    assert [claim.verdict for claim in verify(tmp_path / "c.toml").claims] == ["holds", "fails"]


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ("bound = 'ocl <~ jiont'", "did you mean joint"),
        ("bound = 'ocl <~ joint'\nby = 'audti'", "did you mean audit"),
        ("bound = 'ocl <~ joint'\nby = 'audit'\nn = 5", "every problem"),
        ("bound = 'ocl <~ joint'\nwithin = 2", "no effect"),
        ("bound = 'ocl <~ joint'\nstatement = 'lemma13'", "exactly one"),
    ],
)
def test_a_wrong_claim_is_refused_before_any_runs(tmp_path, claim, message):
    (tmp_path / "c.toml").write_text(f"spectrum = 'powerlaw'\n[[claim]]\n{claim}")
    with pytest.raises(InputError, match=message):
        verify(tmp_path / "c.toml")
