"""The reference in `check` builds its own Σ, so it catches a fault in the engine's, and says what it did."""

import random

import pytest

from boundcalc import Problem, check
from boundcalc.onehot import best, model
from boundcalc.onehot.coordinate import Coordinate

TASKS = {"spectrum": "0.2,0.5,0.1,0.2", "spectrum2": "0.1,0.2,0.3,0.4", "w": "1,2,3,4", "n": 10}


def compared(**options):
    return check(Problem(**TASKS | options), only="lemma14").reference


def _too_strong(monkeypatch):
    gamma = Coordinate.gamma_after
    monkeypatch.setattr(Coordinate, "gamma_after", lambda *arguments: 1.001 * gamma(*arguments))


def _one_too_many(monkeypatch):
    largest = model.largest
    monkeypatch.setattr(model, "largest", lambda vector, count: largest(vector, count + 1))


def _ties_left_out(monkeypatch):
    reaching = model.reaching
    monkeypatch.setattr(model, "reaching", lambda *arguments: [reaching(*arguments)[1]] * 2)


def _best_left_out(monkeypatch):
    ranking = best.Ranking.first

    def without_the_first(self, wanted):
        reg, order = ranking(self, wanted + 1)
        return reg.sized(wanted), order[1:]

    monkeypatch.setattr(best.Ranking, "first", without_the_first)


@pytest.mark.parametrize(
    ("options", "plant"),
    [
        *(({"reg": reg}, _too_strong) for reg in ("topk:2", "head", "l2:0.1", "diag:1,0,2", "best:2")),
        ({"reg": "topk:2"}, _one_too_many),
        ({"reg": "none", "project": 2}, _one_too_many),
        ({"reg": "head"}, _ties_left_out),
        ({"reg": "best:2"}, _best_left_out),
    ],
)
def test_a_fault_in_the_engines_sigma_is_caught(options, plant, monkeypatch):
    assert compared(**options).verdict == "holds"
    plant(monkeypatch)
    assert compared(**options).verdict == "fails"


def test_it_names_what_it_compared_and_what_it_could_not():
    everything = compared(project=1, replay=3)
    assert (everything.compared, everything.skipped) == (("joint", "ocl", "grcl", "projection", "replay"), ())
    result = check(Problem(**TASKS, w2="4,3,2,1", reg="best:2"), only="lemma14")
    assert result.to_dict()["reference"]["skipped"] == ["grcl"]
    text = " ".join(str(result).split())
    assert "the literal reference on joint, ocl (" in text and "cannot compute grcl" in text


@pytest.mark.slow
def test_it_agrees_on_problems_with_ties_and_zeros():
    source = random.Random(0)

    def listed(*values):
        return ",".join([values[0], *source.choices(values, k=3)])

    for _ in range(60):
        spectra = [listed("1/6", "0", "1/6", "1/12", "1/pi", "1") for _ in range(source.randint(2, 3))]
        options = {"spectrum": spectra[0], "spectrum2": spectra[1], "tasks": spectra[2:], "n": 6}
        options |= {"w": listed("1", "0", "-2"), "sigma2": source.choice([0, 1]), "n2": source.choice([6, 4])}
        options |= {"noise2": source.choice([None, 0, 2]), "project": source.randint(0, 5)}
        size = source.randint(0, 5)
        reg = source.choice(["head", f"topk:{size}", f"best:{size}", "diag:0,1/3", "l2:1/e"])
        found = compared(**options, reg=reg)
        assert (found.verdict, found.skipped) == ("holds", ()), (options, reg)
