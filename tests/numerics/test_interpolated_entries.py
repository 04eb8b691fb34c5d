"""Long smooth stretches are interpolated, at no cost in accuracy."""

import numpy as np
import pytest

from boundcalc import Problem
from boundcalc.model.instance import resolve
from boundcalc.model.learners import GRCL, JOINT, OCL
from boundcalc.model.problem import parsed
from boundcalc.numerics import entries as module
from boundcalc.numerics.entries import analytic_entries, ball_entries
from boundcalc.numerics.vectors import Selection
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import exact_risk

TERMS = [*(exact_risk(learner).cost for learner in (GRCL, OCL, JOINT)), exact_risk(JOINT).bias_term]
INDICES = np.arange(1, 70_001)


def layout_of(spectrum, **options):
    return Model(resolve(parsed(Problem(spectrum, **options)))).layout()


@pytest.mark.parametrize(
    ("spectrum", "options"),
    [
        ("powerlaw:2", {"n": "1e9"}),
        ("powerlaw:1.1", {"n": "1e5", "spectrum2": "powerlaw:3", "gamma": "1e-6"}),
        ("geometric:0.999", {"n": "1e7", "k": 5000}),
        ("logpower:2", {"n": "1e4", "w2": "1/i^2", "k": 40_000}),
    ],
)
def test_interpolated_terms_agree_with_balls(spectrum, options):
    layout, rows = (
        layout_of(spectrum, **options),
        np.sort(np.random.default_rng(0).choice(70_000, 150, False)),
    )
    expected = ball_entries(layout, TERMS, INDICES[rows], 20).astype(float)
    found = analytic_entries(layout, TERMS, INDICES)[:, rows]
    np.testing.assert_allclose(found[:3], expected[:3], rtol=5e-14)
    np.testing.assert_allclose(found[3], expected[3], rtol=1e-12, atol=1e-290)  # exp(−x) is off by x ulps


def test_few_of_the_points_are_evaluated(monkeypatch):
    sizes, evaluated = [], module._evaluated

    def counted(evaluate, points):
        sizes.append(len(points.offsets))
        return evaluated(evaluate, points)

    monkeypatch.setattr(module, "_evaluated", counted)
    analytic_entries(layout_of("powerlaw:2", n="1e9"), TERMS[:3], INDICES)
    assert 0 < sum(sizes) < len(INDICES) / 20


def test_a_long_set_of_few_runs_has_the_same_members_without_a_mask():
    members = np.r_[1:8, 20:22, 5000:90_000, 90_001]
    selection = Selection.at(members[::-1])
    assert all(span.mask is None for span in selection.spans)
    assert selection.first(10**6).tolist() == members.tolist()
