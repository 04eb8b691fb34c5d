"""What users of the package get: its types, and its source distribution."""

import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# Each line that ends in "wrong" must be rejected, and no other.
SCRIPT = """
import boundcalc
from boundcalc import Problem, risk

p = Problem("powerlaw", alpha=2, k=10, design="onehot")
exact: float = risk(p).methods.grcl.exact.risk
print(risk(p).methods.ocl.bound.bias, boundcalc.sweep(p, "k=1:3").rows[0].methods.joint.exact.variance)
boundcalc.plan(p).plot().set_title(risk(p).to_dict()["accuracy"])
boundcalc.rate(p, of="ocl/joint", part="bias").render("latex")
risk(p).methods.grcl.exact.rsik  # wrong
risk(p).methods.gcrl  # wrong
risk(p).render("jsno")  # wrong
Problem("powerlaw", design="gausian")  # wrong
boundcalc.formula("exact", design="one-hot")  # wrong
boundcalc.plan(p).sigma_csv("top")  # wrong
boundcalc.rate(p, part="bais")  # wrong
boundcalc.train("rotate")  # wrong
"""


@pytest.mark.slow
def test_mypy_accepts_a_users_script_and_finds_its_misspellings(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    Path("user.py").write_text(SCRIPT)
    # mypy is silent about the inside of an installed package.
    report, *_ = api.run(["--strict", "--follow-imports=silent", "--config-file=", "user.py"])
    rejected = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert rejected == {place for place, line in enumerate(SCRIPT.split("\n"), 1) if "wrong" in line}, report


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs the checkout")
def test_the_source_distribution_has_all_that_its_tests_need(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info"))
    build = [sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    listing = ["git", "ls-files", "tests", "docs", "examples", "benchmarks"]
    needed = set(subprocess.run(listing, cwd=ROOT, capture_output=True, text=True).stdout.split())
    assert "tests/conftest.py" in needed
    assert needed <= packed


def test_the_oldest_typer_that_we_allow_is_one_that_works():
    """Older releases can be installed beside a Click that they do not work with."""
    from packaging.requirements import Requirement

    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (typer,) = (need for need in map(Requirement, declared) if need.name == "typer")
    assert "0.17.4" not in typer.specifier
    assert "0.18.0" in typer.specifier
