"""A sweep over memory shares its work between the rows, and still gives what `risk` gives at each."""

import pytest

from boundcalc import InputError, Problem, risk, sweep
from boundcalc.engines.onehot import OneHotEngine

SHORT = {"spectrum": "0.2,0.5,0,0.2", "spectrum2": "0.1,0.2,0.3,0.4", "w": "1,2,3,4", "n": 60}
SIZES = [7, 0, 2, 60]


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"spectrum": "powerlaw", "n": 100}, "topk"),
        ({"spectrum": "powerlaw", "n": 100, "n2": 30, "w2": "1/i^2", "noise2": 3}, "topk"),
        (SHORT, "best"),
        (SHORT | {"sigma2": "1e-200"}, "topk"),
        (SHORT | {"spectrum2": "0,1", "w2": "4,3,2,1"}, "topk"),
        (SHORT | {"tasks": ["0.5,0.5"]}, "topk"),
    ],
)
def test_each_row_is_the_risk_at_that_memory(options, kind):
    rows = sweep(Problem(**options, reg=f"{kind}:1"), "memory", SIZES).rows
    assert {row.value for row in rows} == set(SIZES)
    for row in rows:
        expected = risk(Problem(**options, reg=f"{kind}:{row.value}", project=row.value, replay=row.value))
        assert list(row.methods) == list(expected.methods)
        for name, method in expected.methods.items():
            found = row.methods[name]
            assert found.memory == method.memory
            for part in ("bias", "variance"):
                assert getattr(found.exact, part) == pytest.approx(getattr(method.exact, part), 1e-12, 0)


def test_only_the_first_row_is_a_problem_of_its_own(monkeypatch):
    calls, done, one_by_one = [], [], OneHotEngine.risk
    monkeypatch.setattr(
        OneHotEngine, "risk", lambda *given, **named: calls.append(1) or one_by_one(*given, **named)
    )
    sweep(Problem(**SHORT), "memory=0:60", progress=lambda *counts: done.append(counts))
    assert (len(calls), done) == (1, [(rows, 61) for rows in range(1, 62)])
    with pytest.raises(InputError, match="at memory = 61"):
        sweep(Problem(**SHORT), "memory=0:61")


def test_the_table_says_what_replay_stores_of_several_tasks():
    result = sweep(Problem("powerlaw", tasks=["powerlaw:3"]), "memory=0:2")
    assert [row.methods.replay.memory for row in result.rows] == [0, 2, 4]
    assert "that many samples of each earlier task" in " ".join(result.render().split())
