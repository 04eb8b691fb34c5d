"""The docs run, and their tables and sample output are the code's."""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest

import boundcalc
from boundcalc import limits

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GENERATE = runpy.run_path(str(ROOT / "docs/generate.py"))


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def exit_code_of(command):
    return int((re.findall(r"# exits (\d)", command) or [0])[0])


def commands(block):
    """Its lines, with a here-document as one."""
    pattern = r"^[^\n]*<<'END'\n.*?\nEND$|^[^#\n][^\n]*"
    return re.findall(pattern, block.replace("\\\n", " "), re.DOTALL | re.MULTILINE)


def is_shown(printed, shown):
    """Whether a page shows what was printed. A … stands for lines left out, or after a digit for digits."""
    parts = re.split(r"^…\n", shown, flags=re.MULTILINE)
    patterns = [re.sub(r"(?<=\d)…", r"\\d+", re.escape(part)) for part in parts]
    return re.fullmatch(r"(?:.*\n)+".join(patterns), printed) is not None


def test_only_marked_lines_may_be_left_out():
    assert is_shown("a\nb\nc\n", "a\n…\n")
    assert not is_shown("a\nb\nc\n", "a\nc\n")
    assert not is_shown("a\nb\nc\n", "b\n…\n")
    assert is_shown("0.125\n", "0.12…\n") and not is_shown("0.135\n", "0.12…\n")


def test_the_first_table_of_the_readme_is_current(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    block = next(block for language, block in blocks(PAGES[0]) if language == "console")
    command, _, shown = block.removeprefix("$ boundcalc ").partition("\n")
    assert cli(command).out == shown


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_every_command_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "docs/img").mkdir(parents=True)
    env = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "COLUMNS": "160",
    }

    def run(command, code=0):
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8", timeout=600
        )
        assert done.returncode == code, (command, done.stderr)
        return done.stdout

    for language, block in blocks(page):
        if language == "python":
            (tmp_path / "test_block.py").write_text(block, "utf-8")
            run([sys.executable, *["-m", "pytest"] * ("def test_" in block), "test_block.py"])
        elif language == "console":
            command, _, shown = block.removeprefix("$ ").partition("\n")
            printed = run(["sh", "-c", command], exit_code_of(command))
            assert is_shown(printed, shown), f"{command} prints:\n{printed}"
        elif language == "sh":
            for command in commands(block):
                if command.startswith("sh scripts/"):  # these set up the environment that this test runs in
                    assert command.partition("#")[0].strip() in (ROOT / ".ci/run").read_text()
                else:
                    run(["sh", "-c", command], exit_code_of(command))


@pytest.mark.slow
@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for path in sorted(ROOT.glob("boundcalc/**/*.py"))
        if ">>> " in path.read_text("utf-8")
    ],
)
def test_the_examples_in_docstrings_are_right(module, monkeypatch):
    if re.search("networks|train", module):
        pytest.importorskip("torch")
    monkeypatch.chdir(ROOT)
    results = doctest.testmod(import_module(module), extraglobs={"boundcalc": boundcalc})
    assert results.attempted and not results.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    assert page == PAGES[0] or page.relative_to(ROOT).as_posix() in PAGES[0].read_text("utf-8")


def generated(name):
    return GENERATE["TABLE"].search((ROOT / "docs" / name).read_text("utf-8"))[0]


def observed_in_the_docs():
    rows = [line.strip("| ").split(" | ") for line in generated("statements.md").splitlines()[2:]]
    return {row[0]: row[-2] for row in rows}


def test_the_generated_tables_are_current():
    """The ratios are left out here; tests/check and tests/prove hold them against their own."""
    assert generated("limits.md") == GENERATE["limits_tables"](), "run docs/generate.py"
    tables = generated("statements.md"), GENERATE["statements_table"](*[defaultdict(lambda: "-")] * 2)
    shown, current = ([line.rsplit(" | ", 2)[0] for line in table.splitlines()] for table in tables)
    assert shown == current, "run docs/generate.py"


def test_every_limit_has_a_row():
    """A limit without a docstring, or above the first heading, would be left out of the tables."""
    rows = re.findall(r"\| \d[\d,·^]* \|$", generated("limits.md"), re.MULTILINE)
    assert len(rows) == sum(name.isupper() for name in vars(limits))
