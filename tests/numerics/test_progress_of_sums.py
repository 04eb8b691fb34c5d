"""A long sum shows its progress and has a limit."""

from contextlib import contextmanager

import numpy as np
import pytest

from boundcalc import AccuracyError, Problem, limits, risk
from boundcalc.numerics.progress import DISPLAY


def test_a_certified_sum_counts_up_to_its_points():
    seen = []

    @contextmanager
    def display(title):
        yield lambda done, total: seen.append((done, total))

    token = DISPLAY.set(display)
    try:
        risk(Problem(np.arange(1.0, 1001), "same", n=10, digits=20))
    finally:
        DISPLAY.reset(token)
    assert len(seen) > 1 and seen == sorted(seen) and seen[-1] == (1000, 1000)


def test_a_certified_sum_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(limits, "CERTIFIED_SECONDS", 0)
    with pytest.raises(AccuracyError, match="within 0 seconds"):
        risk(Problem("powerlaw", digits=20))
