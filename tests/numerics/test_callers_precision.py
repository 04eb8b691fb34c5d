"""Arb's precision is global, and a caller may have set it. No result may depend on that."""

import pytest
from flint import ctx

COMMANDS = [
    "risk --spectrum 0.2,0.2001,0.2002,0.2003 --w 1,1,1,1 --n 5 --terms --digits 15",
    "risk --spectrum logpower --reg best:3 --terms",
    "risk --spectrum powerlaw --w2 2/i --replay 5 --n 50 --digits 12",
    "risk --design gaussian --spectrum powerlaw --n 100 --terms --digits 8",
    "check --spectrum geometric:1/3 --k 2 --n 30",
    "check --spectrum 0.5,0.3,0.2 --gamma 0.1 --n 30 --digits 10",
    "sweep --spectrum powerlaw --over k=0:12",
    "sweep --spectrum powerlaw --k 3 --over n=10:1e4:log",
    "sweep --spectrum 0.5,0.3 --over gamma=0.1:sqrt(2):log:3",
    "plan --spectrum powerlaw --n 100",
    "rate --spectrum powerlaw:2 --of ocl",
    "simulate --spectrum 0.5,0.3 --n 5 --runs 20",
]


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_results_do_not_depend_on_the_callers_precision(cli, monkeypatch, command):
    outputs = []
    for bits in (2, 500):
        monkeypatch.setattr(ctx, "prec", bits)
        outputs.append(cli(f"{command} --format json"))
        assert ctx.prec == bits
    assert outputs[0].code == 0 and outputs[0] == outputs[1]
