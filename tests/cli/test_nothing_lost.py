"""No run writes over a file that it reads, or writes one file twice; no option is dropped in silence."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

CLAIMS = """spectrum = "a.csv"
n = 10
[[claim]]
value = "methods.ocl.memory"
equals = 0
[[claim]]
name = "<wrong>"
w = "w.csv"
value = "methods.ocl.memory"
equals = 7
"""
SMALL = "--spectrum .5,.3,.1 --spectrum2 .1,.3,.5"

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses links and signals")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "w.csv", "a.svg"):
        Path(name).write_text("3\n2\n1\n")
    Path("table.csv").write_text("word,old,new\nx,3,1\ny,2,5\n")
    Path("p.toml").write_text(CLAIMS)
    Path("own.txt").write_text('[[statement]]\nid = "mine"\nbound = "joint <~ ocl"\n')
    Path("sub").mkdir()
    np.save("g.npy", np.eye(2) / 2)
    np.save("h.npy", np.eye(2) / 3)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def process(line, **settings):
    command = [sys.executable, "-m", "boundcalc", *line.split()]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=120, **settings)


@on_linux
@pytest.mark.parametrize(
    "line",
    [
        "risk --spectrum a.csv --output a.csv",
        "risk --spectrum a.csv --output sub/../a.csv",
        "risk --spectrum a.csv --output {folder}/a.csv",
        "risk --spectrum a.csv --output soft",
        "risk --spectrum soft --output a.csv",
        "risk --spectrum hard --output a.csv",
        "risk --spectrum table.csv:old --output table.csv",
        "risk --spectrum .5,.3,.2 --w w.csv --output w.csv",
        "risk --spectrum .5,.3,.2 --task a.csv --output a.csv",
        "risk --spectrum .5,.3,.2 --reg diag:a.csv --output a.csv",
        "risk --covariances g.npy h.npy --output h.npy",
        "risk --problem p.toml --output p.toml",
        "risk --problem p.toml --output a.csv",
        "check --spectrum .5,.5 --statements own.txt --output own.txt",
        "verify p.toml --junit p.toml",
        "verify p*.toml --junit w.csv",
        "plan --spectrum a.csv --save-reg a.csv",
        "sweep --spectrum a.svg --over k=0:2 --plot a.svg",
        "plan --spectrum a.csv --save-reg new.csv --output ./new.csv",
        "plan --spectrum a.csv --plot new.svg --output sub/../new.svg",
        "plan --spectrum a.csv --save-reg new.csv --output dangling",
        "plan --spectrum .5,.5 --save-reg hard --output a.csv",
        "verify p.toml --junit new.xml --output new.xml",
    ],
)
def test_a_clash_is_refused_and_nothing_changes(cli, folder, line):
    os.link("a.csv", "hard")
    os.symlink("a.csv", "soft")
    os.symlink("new.csv", "dangling")
    before = contents(folder)
    code, out, err = cli(line.format(folder=folder))
    assert (code, out) == (2, "")
    assert "would overwrite" in err or "are the same file" in err
    assert contents(folder) == before


OTHER_KINDS = {
    "notes.toml": "# nothing yet\n",
    "problem": CLAIMS,
    "statements.txt": "# mine\n\n[[statement]]\n",
    "numbers.csv": "0.5,0.25\n",
    "model.py": "import numpy\n",
    "proofs.json": '{"kind":"boundcalc proof","format":1}',
    "sigma.csv": "# boundcalc regulariser, format 1\n1\n",
    "result.json": '{\n  "schema_version": 1}',
    "report": '<?xml version="1.0" encoding="utf-8"?>\n<testsuites/>',
    "g.npy": None,
}
WRITERS = {
    "verify p.toml --junit": {"report"},
    "risk --spectrum 1 --output": {"result.json"},
    "plan --spectrum .5,.5 --save-reg": {"sigma.csv", "numbers.csv"},
    "prove --bound 'mu<=mu' --certificate": {"proofs.json"},
}


@pytest.mark.parametrize("line", WRITERS)
def test_an_output_replaces_only_a_file_of_its_own_kind(cli, folder, line):
    for name, text in OTHER_KINDS.items():
        if text:
            Path(name).write_text(text)
        before = Path(name).read_bytes()
        code, _, err = cli(f"{line} {name}")
        refused = code == 2 and "would overwrite" in err
        assert refused == (Path(name).read_bytes() == before) == (name not in WRITERS[line]), name


def test_junit_does_not_take_the_first_problem_file_for_its_report(cli, folder):
    Path("a.toml").write_text(CLAIMS)
    done = cli("verify --junit a.toml p.toml")
    assert (done.code, Path("a.toml").read_text()) == (2, CLAIMS)
    assert "a problem or statement file" in done.err


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"verify p.toml --format {form} --output out"
            for form in ("table", "json", "csv", "markdown", "latex")
        ),
        f"sweep {SMALL} --over k=0:1 --format csv --output out",
        f"plan {SMALL} --save-reg out",
        f"plan {SMALL} --save-reg out.npz",
        pytest.param(f"plan {SMALL} --plot out.svg", marks=pytest.mark.slow),
    ],
)
def test_a_command_can_be_run_again(cli, folder, line):
    assert cli(line).code == cli(line).code != 2


@on_linux
def test_a_log_is_appended_to_through_dev_stdout(folder):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        assert process("risk --spectrum 1 --output /dev/stdout", stdout=log).returncode == 0
    assert Path("log").read_text().startswith("earlier\nTask 1")


def test_a_saved_sigma_is_not_replaced_by_the_run_that_reads_it(cli, folder):
    assert cli(f"plan {SMALL} --save-reg s.npz").code == 0
    assert (
        "which this run reads"
        in cli(f"plan {SMALL} --design gaussian --reg matrix:s.npz --save-reg s.npz").err
    )


def test_the_refusal_comes_before_the_work(cli, folder, monkeypatch):
    monkeypatch.setattr(
        "boundcalc.commands.plan.command.plan", lambda *_, **__: pytest.fail("the work began")
    )
    assert cli("plan --spectrum a.csv --save-reg a.csv").code == 2


def test_an_old_output_is_replaced_and_a_later_run_may_read_it(cli, folder):
    for _ in range(2):
        assert cli("plan --spectrum a.csv --save-reg w.csv --output table.csv").code == 0
    assert cli("risk --spectrum a.csv --reg diag:w.csv --output new").code == 0
    assert cli(f"plan --spectrum a.csv --save-reg {os.devnull} --output {os.devnull}").code == 0


@on_linux
def test_files_that_the_shell_opened_count_too(folder):
    with open("a.csv") as source:
        assert process("risk --spectrum - --output a.csv", stdin=source).returncode == 2
    with open("new.csv", "w") as target:
        assert "same file" in process("plan --spectrum a.csv --save-reg new.csv", stdout=target).stderr
    assert Path("a.csv").read_text() == "3\n2\n1\n"


@on_linux
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_during_the_write_leaves_only_the_old_file(folder, name):
    script = f"""
import pathlib, signal
from boundcalc.io.output.destinations import replacing
signal.signal(signal.{name}, signal.SIG_DFL)
with replacing("--output", pathlib.Path("a.csv")) as partial:
    partial.write_text("half")
    signal.raise_signal(signal.{name})
"""
    before = contents(folder)
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == -getattr(signal, name)
    assert contents(folder) == before


@on_linux
@pytest.mark.parametrize("module", ["typer", "numpy", "flint"])
@pytest.mark.parametrize("disguised", [False, True])
def test_ctrl_c_during_start_up_is_quiet(module, disguised):
    script = f"""
import signal, sys
class Interrupting:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if {disguised}:
                    raise ImportError("as a C extension reports it")
                raise
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupting())
sys.argv[1:] = ["risk", "--spectrum", "powerlaw"]
from boundcalc.cli.main import main
main()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr.strip()) == (130, "", "")


def test_nothing_is_loaded_before_ctrl_c_has_a_handler():
    script = "import sys; old = set(sys.modules); import boundcalc.cli.main; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert set(loaded.split()) - {"gc"} == {"boundcalc", "boundcalc.cli", "boundcalc.cli.main"}


def test_an_option_given_twice_keeps_the_last_and_is_named(cli):
    done = cli(f"risk {SMALL} --n 3 --task same --task same --n=4 --format json")
    assert done.json()["problem"]["n"] == 4
    assert "--n is given 2 times" in done.err
    assert "--task" not in done.err
    assert "--n is given 2 times" in done.json()["warnings"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "idle"),
    [
        ("risk", "--no-normalize"),
        ("risk --design gaussian", "--no-normalize"),
        ("rate", "--n 7"),
        ("rate --of ocl/joint", "--k 1"),
        ("sweep --over n=5,6", "--n 7"),
        ("sweep --over k=0,1", "--k 2"),
        ("sweep --over sigma2=1,2", "--sigma2 3"),
        ("rate", "--replay 3"),
        ("formula joint", "--project 1"),
        ("plan", "--save-rule topk"),
        ("check --only lemma12", "--constants 1/3,3"),
        ("check --only corollary3", "--gamma 2"),
        ("check --design gaussian", "--k 1"),
        ("check --design gaussian", "--seed 1"),
        ("formula joint", "--reg none"),
    ],
)
def test_an_option_with_no_effect_is_named(cli, line, idle):
    plain, given = (cli(f"{line} {SMALL} {more} --format csv") for more in ("", idle))
    assert given.out == plain.out != ""
    assert f"note: {idle.split()[0]} has no effect" in given.err
    assert "has no effect" not in plain.err


@pytest.mark.parametrize(
    "line",
    [
        "risk --spectrum .9,.8 --no-normalize",
        f"rate {SMALL} --of grcl/joint --k 1",
        f"sweep {SMALL} --over n2=5,6 --n 7",
        f"check {SMALL} --k 1 --constants 1/9,9",
        "rate --problem p.toml",
    ],
)
def test_an_option_that_counts_gets_no_note(cli, folder, line):
    done = cli(line)
    assert done.code == 0
    assert "has no effect" not in done.err


@pytest.mark.parametrize(
    ("name", "form"),
    [("r.json", "json"), ("r.CSV", "csv"), ("r.md", "markdown"), ("r.tex", "latex"), ("r.txt", "table")],
)
def test_the_output_file_tells_its_format(cli, folder, name, form):
    cli(f"risk {SMALL} --output {name}")
    assert Path(name).read_text("utf-8") == cli(f"risk {SMALL} --format {form}").out
    cli(f"risk {SMALL} --output {name} --format json")
    assert json.loads(Path(name).read_text())["schema_version"] == 1


@pytest.mark.parametrize(
    "line",
    [
        f"risk {SMALL}",
        f"risk {SMALL} --terms",
        f"risk {SMALL} --design gaussian --terms",
        f"plan {SMALL}",
        f"check {SMALL}",
        f"simulate {SMALL} --runs 5",
        f"sweep {SMALL} --over k=0:2",
        "formula theorem2",
        "verify p.toml",
    ],
)
def test_csv_is_one_table(cli, folder, line):
    done = cli(f"{line} --format csv")
    heading, *rows = csv.reader(io.StringIO(done.out))
    assert {len(row) for row in rows} == {len(set(heading))}
    assert heading not in rows
    assert "CSV" not in done.err


def test_verify_expands_patterns(cli, folder):
    Path("sub/[1].toml").write_text(CLAIMS.replace('"a.csv"', '"1,2,3"').replace('"w.csv"', '"1/i"'))
    files = [claim["file"] for claim in cli("verify **/*.toml --format json").json()["claims"]]
    assert files == ["p.toml"] * 2 + [str(Path("sub/[1].toml"))] * 2
    assert cli("verify sub/[1].toml").code == 1
    missing = cli("verify p.toml none/*.toml")
    assert missing.code == 2
    assert "no file matches 'none/*.toml'" in missing.err


def test_a_junit_failure_has_a_body_and_a_time(cli, folder, monkeypatch):
    monkeypatch.setattr("boundcalc.commands.verify.time.perf_counter", iter([0, 2, 10, 13]).__next__)
    cli("verify p.toml --junit r.xml")
    monkeypatch.undo()
    root = ElementTree.parse(folder / "r.xml").getroot()
    assert [float(element.get("time")) for element in root.iter() if element.tag != "failure"] == [5, 5, 2, 3]
    assert root.find(".//failure").text == "p.toml, claim 2: fails\nclaimed methods.ocl.memory = 7\nfound 0"


def test_the_table_of_verify_is_whole_at_80_columns(cli, monkeypatch):
    line = f"verify {Path(__file__).parents[2] / 'examples' / 'corollary6-counterexample.toml'}"
    monkeypatch.setenv("COLUMNS", "400")
    wide = cli(line).out.partition("\n\n")[2]
    monkeypatch.setenv("COLUMNS", "80")
    heading, file, *lines = cli(line).out.partition("\n\n")[2].splitlines()
    assert heading.split() == ["#", "verdict", "claim", "found", "name"]
    assert max(map(len, [heading, *lines])) <= 80
    assert sorted(" ".join(["file", heading, file, *lines]).split()) == sorted(wide.split())
