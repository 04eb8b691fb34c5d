import numpy as np
import pytest

from boundcalc import InputError, Problem, risk

REFUSALS = [
    ("--spectrum powerlaw --alpha 1", "--spectrum", "diverges"),
    ("--spectrum 1/i", "--spectrum", "--d"),
    ("--spectrum '1/(i log(i+1))'", "--spectrum", "diverges"),
    ("--spectrum '1/(i*log(i+1)*log(log(i+3)))'", "--spectrum", "diverges"),
    ("--spectrum '1/i^2 + 1e-3000/i'", "--spectrum", "diverges"),
    ("--spectrum 1 --spectrum2 geometric:1", "--spectrum2", "diverges"),
    ("--spectrum powerlaw --w 'sqrt(i)'", "--w", "infinite"),
    ("--spectrum geometric:1/2 --w 1.5^i", "--w", "infinite"),
    ("--spectrum '1/(i-3)^2'", "i = 3", "division by zero"),
    ("--spectrum '1/(i-5000)^2'", "i = 5000", "division by zero"),
    ("--spectrum '1/(i-1e7-1/2)^2'", "--spectrum", "not smooth"),
    ("--spectrum '(2+sin(i))/i^2'", "--spectrum", "not smooth"),
    ("--spectrum '(1+(-1)^i)/i^2'", "--spectrum", "not smooth"),
    ("--spectrum '1/i^2 - 1e-7'", "entry 3163", "negative"),
    ("--spectrum nan", "--spectrum", "not a finite number"),
    ("--spectrum '0.5,log(0)'", "--spectrum", "logarithm"),
    ("--spectrum 0.5,-1e-400", "entry 2", "negative"),
    ("--spectrum 0,0", "--spectrum", "every entry is 0"),
    ("--spectrum 0.5,,0.5", "--spectrum", "empty"),
    ("--spectrum 1,000", "--spectrum", "thousands"),
    ("--spectrum 1/2n", "--spectrum", "write *"),
    ("--spectrum 1 --k n^1/5", "--k", "n^(1/5)"),
    ("--spectrum 1 --gamma '2*n^-2/3'", "--gamma", "ambiguous"),
    ("--spectrum same", "--spectrum", "later tasks"),
    ("--spectrum 2,1 --no-normalize", "--spectrum", "above 1"),
    ("--spectrum 1 --n 0", "--n", "at least 1"),
    ("--spectrum 1 --n 2.5", "--n", "whole"),
    ("--spectrum 1 --n 1e31", "--n", "limit"),
    ("--spectrum 1 --n 9^9^9", "--n", "outside"),
    ("--spectrum 1 --n n", "--n", "depend on n"),
    ("--spectrum 1 --sigma2 1e-999999999", "--sigma2", "exponents"),
    ("--spectrum 1 --sigma2 -1", "--sigma2", "negative"),
    ("--spectrum 1 --gamma -1", "--gamma", "negative"),
    ("--spectrum 1 --k 1.5", "--k", "whole"),
    ("--spectrum 1 --digits 1001", "--digits", "limit"),
    ("--spectrum 1 --d 1e61", "--d", "limit"),
    (f"--spectrum '{'(' * 500}1{')' * 500}'", "--spectrum", "nested"),
    ("--spectrum powerlw", "--spectrum", "did you mean powerlaw?"),
    ("--spectrum 'epx(-i)'", "--spectrum", "did you mean exp?"),
    ("--spectrum 1/j^2", "--spectrum", "the index is i"),
    ("--spectrum '__import__(1)'", "--spectrum", "unknown function"),
    ("--spectrum 1 --reg topkk:3", "--reg", "did you mean topk?"),
    ("--spectrum 1 --reg sketch:3", "--reg", "simulate"),
    ("--spectrum 1 --design gausian", "--design", "did you mean gaussian?"),
    ("--spectrum missing.csv", "--spectrum", "missing.csv"),
    ("--spectrum data/missing", "--spectrum", "no family or file"),
    ("--problem missing.toml", "missing.toml", "cannot read"),
    ("--spectrum 1 --k 1 --gamma 2", "--k and --gamma", "only one"),
    ("--spectrum powerlaw:2 --alpha 3", "--alpha", "drop it"),
    ("--n 5", "--spectrum", "required"),
    ("--spectrum exponential", "--spectrum", "exp(-i)"),
    ("--spectrum '0.5 0.3 0.2'", "--spectrum", "commas"),
    ("--spectrum '[0.5 0.3 2e-1]'", "--spectrum", "commas"),
    ("a.csv b.csv", "'a.csv'", "--spectrum A --spectrum2 B"),
    ("--features a.csv b.csv --targets a.csv:y b.csv:y", "'b.csv:y'", "--targets A --targets B"),
    ("--features a.csv b.csv --labels y", "--labels", "--targets"),
    ("--spectrum 1 --output no/such/folder.json", "--output", "does not exist"),
]


@pytest.mark.parametrize(("arguments", "names", "says"), REFUSALS, ids=[case[0][:50] for case in REFUSALS])
def test_one_clear_message(cli, arguments, names, says):
    code, out, err = cli(f"risk {arguments}")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert names in err
    assert says in err


@pytest.mark.parametrize(
    "options",
    [
        {"spectrum": []},
        {"spectrum": [0.5, None]},
        {"spectrum": [0.5, float("nan")]},
        {"spectrum": np.array([0.5, np.inf])},
        {"spectrum": np.ones((2, 2))},
        {"spectrum": 1, "n": True},
        {"spectrum": 1, "n": 10**5000},
        {"spectrum": 1, "tasks": "0.5,0.5"},
        {"spectrum": object()},
    ],
    ids=lambda options: ",".join(options),
)
def test_the_api_refuses_in_the_same_way(options):
    with pytest.raises(InputError):
        risk(Problem(**options))
