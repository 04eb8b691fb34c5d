from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from boundcalc import InputError, verify

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))
# GRCL's risk is 1/24, and joint learning's is 0.
PROBLEM = 'spectrum = "1/2,1/2"\nspectrum2 = "1,0"\nw = "1"\nsigma2 = 0\nn = 2\n'
RISK = 'value = "methods.grcl.exact.risk"'


def write(folder, *claims, name="claims.toml", problem=PROBLEM):
    path = folder / name
    path.write_text(problem + "".join(f"[[claim]]\n{c.replace('; ', chr(10))}\n" for c in claims), "utf-8")
    return path


def example(path):
    marks = [pytest.mark.slow] if path.name == "memory-law.toml" else []  # its claims have three symbols
    return pytest.param(path, id=path.name, marks=marks)


@pytest.mark.slow
@pytest.mark.parametrize("path", [example(path) for path in EXAMPLES])
def test_example(path):
    result = verify(path)
    assert result.verdict == "holds", str(result)


@pytest.mark.parametrize(
    ("claim", "code"),
    [
        (f'{RISK}; equals = "1/24"', 0),
        (f"{RISK}; equals = 0.0416", 1),
        (f"{RISK}; equals = 0.0416; tolerance = 0.002", 0),
        (f'{RISK}; at_least = 0.04; at_most = "1/(10*n)"', 0),
        (f"{RISK}; at_most = 0.04", 1),
        (f"{RISK}; at_least = 0.05", 1),
        (f'{RISK}; equals = "1/24"; tolerance = 1e-20', 3),
        (f'{RISK}; equals = "1/24"; tolerance = 1e-20; digits = 30', 0),
        (f'{RISK}; equals = "1/24 + 1e-19"; tolerance = 1e-20; digits = 30', 1),
        ('value = "problem.sigma2"; sigma2 = "1/3"; equals = "1/3"; tolerance = 1e-20; digits = 30', 3),
        (f'{RISK}; equals = 0; reg = "none"', 0),
        (f"{RISK}; equals = 0; n = 5000", 1),  # about 1e-1506, which is not 0
        ('value = "methods.grcl.memory"; equals = 2; tolerance = 0', 0),
        ('value = "terms.grcl.risk_by_task[1]"; equals = "1/36"', 0),
        ('value = "corollaries.corollary6.corrected.bound"; equals = 0.5', 0),
        ('statement = "corollary6"', 1),
        ('statement = "corollary6"; verdict = "erratum"', 0),
        ('statement = "corollary11"', 1),  # not applicable, so it does not hold
        ('expect = "Theta(1/n)"; sigma2 = 1', 0),
        ('expect = "o(1/n)"; sigma2 = 1; of = "ocl"; part = "variance"', 1),
    ],
)
def test_claim(cli, tmp_path, claim, code):
    assert cli(f"verify {write(tmp_path, claim)}").code == code


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        ((), "no claim"),
        (('expct = "O(1)"',), "did you mean expect"),
        (('of = "ocl"',), "exactly one"),
        ((f'{RISK}; equals = 1; expect = "O(1)"',), "exactly one"),
        ((f'{RISK}; equals = 1; of = "ocl"',), "of belongs"),
        ((RISK,), "needs either"),
        ((f"{RISK}; equals = 1; tolerance = 5",), "relative"),
        ((f"{RISK}; equals = nan",), "finite"),
        (('value = "methods.grcl.exact"; equals = 1',), "not a number"),
        (('value = "methods.gcrl.exact.risk"; equals = 1',), "did you mean grcl"),
        (('value = "methods.ocl.approximation.risk"; equals = 1',), "does not apply"),
        (('statement = "theorem2"',), "did you mean theorem2."),
        (('statement = "corollary6"; verdict = "true"',), "unknown verdict"),
        (('statement = "corollary6"', 'expect = "O(1"'), "claim 2: --expect"),
        (('statement = "corollary6"; n = -1',), "claim 1: --n"),
    ],
)
def test_bad_claim(cli, tmp_path, claims, message):
    report = tmp_path / "report.xml"
    result = cli(f"verify {write(tmp_path, *claims)} --junit {report}")
    assert (result.code, result.out, report.exists()) == (2, "", False)
    assert message in result.err
    assert "claims.toml" in result.err


def test_a_proof_is_not_taken_for_one_about_the_files_gaussian_problem(cli, tmp_path):
    """With n = d, OCL's Gaussian variance is infinite."""
    path = tmp_path / "claims.toml"
    text = 'spectrum = "uniform:10"\nn = 10\ndesign = "gaussian"\n'
    text += '[[claim]]\nbound = "ocl.variance <~ sigma2"\nby = "prove"\nseconds = 1\n'
    path.write_text(text)
    refused = cli(f"verify {path}")
    assert refused.code == 2 and 'design = "onehot"' in refused.err
    path.write_text(text + 'design = "onehot"\n')
    assert cli(f"verify {path}").code == 0


def test_no_claim_runs_before_every_file_is_read(tmp_path):
    ran = []
    paths = write(tmp_path, 'statement = "corollary6"'), write(tmp_path, "typo = 1", name="bad.toml")
    with pytest.raises(InputError, match="typo"):
        verify(*paths, progress=lambda done, _: ran.append(done))
    assert not ran


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "a.csv").write_text("1\n1\n")
    (tmp_path / "b.csv").write_text("1\n1\n1\n")
    claims = [f'value = "problem.d"; equals = {rest}' for rest in ("2", '3; spectrum = "b.csv"', "2")]
    assert verify(write(tmp_path, *claims, problem='spectrum = "a.csv"\n')).verdict == "holds"


def test_junit_and_json(cli, tmp_path):
    first = write(tmp_path, f'{RISK}; at_least = 0; name = "<a> & \\u0001"', f"{RISK}; equals = 1")
    second = write(tmp_path, f'{RISK}; at_most = "1/24"', name="second.toml")
    result = cli(f"verify {first} {second} --junit {tmp_path}/report.xml --format json")
    assert result.code == 1
    assert [claim["verdict"] for claim in result.json()["claims"]] == ["holds", "fails", "undecided"]
    root = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [[[part.tag for part in case] for case in suite] for suite in root] == [
        [[], ["failure"]],
        [["error"]],
    ]


def test_unwritable_report(cli, tmp_path):
    result = cli(f"verify {write(tmp_path, f'{RISK}; at_least = 0')} --junit {tmp_path}/missing/report.xml")
    assert (result.code, result.out) == (2, "")


KEYS = [
    "name",
    "expect",
    "of",
    "value",
    "equals",
    "at_most",
    "tolerance",
    "statement",
    "verdict",
    "n",
    "k",
    "task",
]
VALUES = [
    '"O(1)"',
    '"ocl"',
    '"problem.n"',
    '"lemma14"',
    '"holds"',
    '""',
    "2",
    "-1",
    "0.5",
    "inf",
    "true",
    "[]",
]
VALUES += ["[1, 2]", "{a = 1}", "1979-05-27"]


@given(
    st.sampled_from([{}, {"value": '"problem.n"', "equals": "2"}, {"statement": '"lemma14"'}]),
    st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES), max_size=2),
)
def test_any_claim_table_is_run_or_refused(tmp_path_factory, sound, changes):
    claim = "; ".join(f"{key} = {value}" for key, value in (sound | changes).items())
    with suppress(InputError):
        assert len(verify(write(tmp_path_factory.getbasetemp(), claim)).claims) == 1


def test_notes_that_do_not_bear_on_a_claim_are_left_out(tmp_path):
    claims = (
        f"{RISK}; at_least = 0; n2 = 3; k = 5",
        'statement = "theorem2.bias"; verdict = "not-applicable"; n2 = 3',
    )
    result = verify(write(tmp_path, *claims))
    assert result.verdict == "holds"
    assert len(result.warnings) == 1 and "Σ has rank 2, not 5" in result.warnings[0]
