"""Replay, projection and tasks that differ, against a separate implementation and against enumeration."""

import itertools
import math
import random
from fractions import Fraction as F

import numpy as np
import pytest
from oracles import MP, agrees, big, close, reference_of, top

from boundcalc import InputError, Problem, check, risk, simulate
from boundcalc.model.learners import LEARNERS, Fit, Learner

# Options, the floor, and each learner's bias and variance.
SEPARATE = [
    (
        "--spectrum powerlaw --k 10 --project 10 --replay 10",
        "0",
        {
            "joint": ("1.24772112165455182212905401032e-5", "0.0414098527191352659335046891038"),
            "ocl": ("1.24772112165455182212905401032e-5", "0.430063289774800929529734929307"),
            "grcl": ("1.25441620733003241702454812799e-5", "0.0507771318917243565478277896054"),
            "projection": ("1.31477239198237462435165746842e-5", "0.0590469858400865277130676966336"),
            "replay": ("1.24772112165455182212905401032e-5", "0.211645771028100709651654935678"),
        },
    ),
    (
        "--spectrum powerlaw --k 10 --project 3 --replay 300 --w2 1.2/i --noise2 1/4",
        "0.000190609154594011962400176132420",
        {
            "joint": ("1.74414612272443202821473677955e-5", "0.0258811579494595412084404306899"),
            "ocl": ("0.0244495120269047386444933221825", "0.114680143116983838200770299087"),
            "grcl": ("1.79794528861015564161819078787e-5", "0.0255529016477906804682720169319"),
            "projection": ("0.000159818499277364935641692242013", "0.0286533187516518926568851701253"),
            "replay": ("4.45091099936459465670186657865e-5", "0.0359228743430032000030509816027"),
        },
    ),
    (
        "--spectrum 2/3,1/3 --spectrum2 1/5,4/5 --task 1/2,1/2 "
        "--n 3 --k 1 --project 1 --replay 1 --w 1,-2 --w2 3,1/2 --noise2 1/4",
        "3.02401692384270781483325037332",
        {
            "joint": ("0.484858703664570816784005582560", "0.390407743136040424400212760001"),
            "ocl": ("1.74851856998445267899391012051", "0.543540329218106995884773662551"),
            "grcl": ("1.68879252188300523874467881254", "0.400397909741241529700645030902"),
            "projection": ("1.79494480455235391356181135508", "0.493931430041152263374485596708"),
            "replay": ("1.03358494729926749380872493532", "0.589883275462962962962962962963"),
        },
    ),
    (
        "--spectrum 0.7,0.2,0.1 --spectrum2 0.1,0.3,0.6 "
        "--n 20000 --n2 5000 --k 2 --project 1 --replay 5000 --w 1,1,1 --w2 1,1.01,-1 --sigma2 0",
        "0.342869142857142857142857142857",
        {
            "joint": ("0.185207754371166340017488850818", "0"),
            "ocl": ("0.0571508571428571428571428571429", "0"),
            "grcl": ("0.0571428584884604236902294549349", "0"),
            "projection": ("0.0571508571428571428571428571429", "0"),
            "replay": ("8.11738623091710557232498905956e-5", "0"),
        },
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(("options", "floor", "expected"), SEPARATE, ids=range(len(SEPARATE)))
@pytest.mark.parametrize(("digits", "tolerance"), [("", 1e-11), ("--digits 25", 1e-24)])
def test_values_of_a_separate_implementation(cli, options, floor, expected, digits, tolerance):
    found = cli(f"risk {options} {digits} --format json").json()
    assert found["accuracy"] == ("certified" if digits else "double")
    assert close(found["floor"], floor, tolerance)
    for name, parts in expected.items():
        for part, value in zip(("bias", "variance"), parts, strict=True):
            assert close(found["methods"][name]["exact"][part], value, tolerance), (name, part)


def enumerated(spectra, samples, signals, noises, k, stored):
    """Each learner's bias and variance over every data set, fitted with matrices. Noise is linear."""
    spectra, signals = np.array(spectra, dtype=float), np.array(signals, dtype=float)
    d, weights, starts = spectra.shape[1], spectra.sum(axis=0), np.cumsum([0, *samples])
    best = (spectra * signals).sum(axis=0) / np.where(weights > 0, weights, 1)
    chances = [[*row, 1 - row.sum()] for row in spectra]
    task_of = np.repeat(range(len(samples)), samples)
    gammas = [np.zeros(d), *(np.array(top(list(spectra[:t].sum(axis=0)), k)) for t in range(1, len(samples)))]
    totals = dict.fromkeys(LEARNERS, 0)
    for hits in itertools.product(*([i for i, p in enumerate(chances[t]) if p > 1e-12] for t in task_of)):
        x = np.eye(d + 1)[list(hits), :d]
        y = np.c_[
            (x * signals[task_of]).sum(axis=1), np.diag(np.sqrt(np.array(noises, dtype=float))[task_of])
        ]

        def fitted(w, rows, pull=0, free=1, x=x, y=y):
            a = x[rows] * free
            return w + np.linalg.pinv(a.T @ a + np.diag(pull * np.ones(d))) @ a.T @ (y[rows] - x[rows] @ w)

        ws = dict.fromkeys(LEARNERS, np.zeros((d, y.shape[1])))
        ws["joint"] = fitted(ws["joint"], slice(None))
        for t, n in enumerate(samples):
            own = list(range(starts[t], starts[t + 1]))
            ws["ocl"] = fitted(ws["ocl"], own)
            ws["grcl"] = fitted(ws["grcl"], own, n * gammas[t])
            ws["projection"] = fitted(ws["projection"], own, free=gammas[t] == 0)
            ws["replay"] = fitted(ws["replay"], [*(s + j for s in starts[:t] for j in range(stored)), *own])
        chance = math.prod(chances[t][i] for t, i in zip(task_of, hits, strict=True))
        for name, w in ws.items():
            totals[name] += chance * np.array(
                [weights @ (w[:, 0] - best) ** 2, weights @ (w[:, 1:] ** 2).sum(axis=1)]
            )
    return totals, (spectra * (signals - best) ** 2).sum()


@pytest.mark.parametrize("seed", range(14))
def test_against_every_data_set(seed):
    rng = random.Random(seed)
    choices = [(F(1, 2), F(1, 2)), (F(1, 8), F(7, 8)), (F(1, 2), F(1, 4)), (1, 0), (0, F(3, 4))]
    spectra = [list(rng.choice(choices)) for _ in range(rng.choice([2, 3]))]
    n, n2 = (rng.choice([2, 3]), rng.choice([2, 3])) if len(spectra) == 2 else (2, rng.choice([1, 2]))
    w, w2 = ([rng.choice([0, 1, -2, 3]) for _ in range(2)] for _ in range(2))
    sigma2, noise2 = rng.choice([(1, 1), (1, F(1, 4)), (0, 2)])
    later, stored = len(spectra) - 1, rng.randint(0, min(n, n2))
    expected, floor = enumerated(
        spectra, [n, *[n2] * later], [w, *[w2] * later], [sigma2, *[noise2] * later], 1, stored
    )
    problem = Problem(
        *spectra[:2],
        tasks=spectra[2:],
        n=n,
        n2=n2,
        w=w,
        w2=w2,
        sigma2=sigma2,
        noise2=noise2,
        k=1,
        project=1,
        replay=stored,
    )
    result = risk(problem)
    assert result.floor == pytest.approx(floor, abs=1e-13)
    for name, method in result.methods.items():
        assert [method.exact.bias, method.exact.variance] == pytest.approx(expected[name], abs=1e-12), name
    assert check(problem).reference.verdict == "holds"


@pytest.mark.parametrize("differing", [{}, {"w2": "-1/i^2", "noise2": 3}])
@pytest.mark.parametrize("tasks", [(), ("geometric:0.9",)])
def test_no_stored_sample_is_ocl_and_all_are_joint_learning(differing, tasks):
    problem = Problem("powerlaw", "powerlaw:3", tasks=tasks, n=200, project=0, **differing)
    for stored, same in ((0, "ocl"), (200, "joint")):
        methods = risk(problem.replace(replay=stored)).methods
        assert agrees(methods.replay.exact, (methods[same].exact.bias, methods[same].exact.variance))
        assert agrees(methods.projection.exact, (methods.ocl.exact.bias, methods.ocl.exact.variance))


@pytest.mark.parametrize("n", [10**6, 10**18, 10**30])
def test_a_bias_that_cancels_keeps_its_digits(n):
    """With μ = λ = 1/2 the weight on w₁ has variance 1/(8n), so each coordinate adds Δ²/(8n) + O(1/n²)."""
    methods = risk(Problem("1/2,1/2", "same", w="1,1", w2="3,1", sigma2=0, n=n, replay=n)).methods
    for name in ("joint", "grcl", "replay"):
        expected = F(4, 8 * n) / (2 if name == "grcl" else 1)  # only N₂ is random under Σ = μ
        assert close(methods[name].exact.bias, expected, max(1e-11, 10 / n))


def test_where_nothing_is_random_the_bias_can_be_exactly_zero():
    result = risk(Problem("1", "1", tasks=["1"], w=1, w2=2, n=10, digits=20))
    assert result.methods.joint.exact.bias == result.methods.grcl.exact.bias == 0
    assert close(result.floor, F(2, 3), 1e-19) and close(result.methods.ocl.exact.bias, F(1, 3), 1e-19)


def test_a_long_list_that_differs_in_places_against_the_reference():
    mu, lam = ([F(1 + (i * step) % 7, 2000) for i in range(40)] for step in (1, 3))
    w, w2 = [F(i % 3) for i in range(40)], [F(i % 3) + F(i % 2, 10**9) for i in range(40)]
    lists = ([list(map(big, mu)), list(map(big, lam))], list(map(big, w)))
    literal = reference_of(*lists, [30000, 30000], MP.mpf(0), big("1e-30"), list(map(big, w2)))
    result = risk(Problem(mu, lam, w=w, w2=w2, n=30000, sigma2=0, gamma="1/100"))
    assert close(result.floor, literal.floor())
    assert agrees(result.methods.grcl.exact, literal.grcl([[big("0.01")] * 40]))


def test_the_same_w_in_other_words_is_the_papers_setting():
    result = risk(Problem("powerlaw", w2="i^-1", noise2="2/2"))
    assert result.floor == 0 and result.methods.grcl.bound is not None


def test_simulation_agrees():
    problem = Problem("0.5,0.3,0.1", "0.05,0.15,0.8", tasks=["same"], n=8, w2="2,0,-1", noise2="1/4", k=1)
    result = simulate(problem.replace(project=1, replay=3), runs=40000)
    assert list(result.methods) == [name for name in LEARNERS if name != "average"]
    assert all(abs(m.z) < 4 and m.simulated.stderr < 0.01 * m.exact.risk for m in result.methods.values())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"replay": 1001}, "task 1 .* at most its n = 1000"),
        ({"replay": 20, "n2": 10, "tasks": ["same"]}, "task 2 .* at most its n = 10"),
        ({"w2": "i"}, "w2: .* diverges"),
        ({"noise2": -1}, "noise2: it is negative"),
        ({"w2": "2/i", "reg": "empirical:2"}, "only empirical:1"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        risk(Problem("powerlaw", **options))


def test_the_papers_statements_do_not_apply_where_tasks_differ():
    for differing in ({"w2": "2/i"}, {"noise2": 2}):
        problem = Problem("powerlaw", k=10, **differing)
        assert {outcome.verdict for outcome in check(problem).statements.values()} == {"not-applicable"}
        assert not risk(problem).corollaries and risk(problem).methods.grcl.bound is None


def test_a_learner_defined_in_one_place_appears_everywhere(cli, monkeypatch):
    """It combines two traits that no built-in learner has together: a Σ, and a move only part of the way."""
    halfway = Learner("halfway", "GRCL, halfway", Fit(penalty="sigma", averaged=True))
    monkeypatch.setitem(LEARNERS, "halfway", halfway)
    # Each task shows the one coordinate twice. Task 2 moves it by s = (1/2)·2/(2 + 2) = 1/4 of the way,
    # so the variance is ((1 − s)² + s²)·σ²/2 = 5/16, and the two spectra weigh it by 2.
    options = "--spectrum 1 --spectrum2 same --n 2 --gamma 1 --average 1/2"
    assert close(cli(f"risk {options} --format json").json()["methods"]["halfway"]["exact"]["risk"], F(5, 8))
    rows = cli(f"sweep {options} --over sigma2=0,2 --format json").json()["rows"]
    assert [float(row["methods"]["halfway"]["exact"]["risk"]) for row in rows] == pytest.approx([0, 5 / 4])
    assert "GRCL, halfway" in cli(f"risk {options} --terms").out


def test_the_best_sigma_is_simulated_in_infinite_dimension():
    assert abs(simulate(Problem("powerlaw", reg="best:2", n=50), runs=400).methods.grcl.z) < 4
