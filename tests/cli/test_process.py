"""boundcalc as a real process: signals, pipes, terminals and limits."""

import os
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest

from boundcalc import __version__
from boundcalc.cli.main import COMMANDS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux signals, limits and devices")

BOUNDCALC = [sys.executable, "-m", "boundcalc"]
HEADLINE = ["risk", "--spectrum", "powerlaw", "--alpha", "2", "--k", "10"]


def run(*arguments, env=None, **settings):
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **settings}
    return subprocess.run(
        [*BOUNDCALC, *arguments], env={**os.environ, **(env or {})}, text=True, timeout=120, **settings
    )


def test_version():
    assert run("--version").stdout == f"boundcalc {__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_groups_and_an_example(cli, command):
    code, out, _ = cli(f"{command} --help")
    assert code == 0
    assert f"Example: boundcalc {command}" in out
    assert "Output" in out


def test_shell_completion():
    env = {"_BOUNDCALC_COMPLETE": "complete_bash", "COMP_WORDS": "boundcalc plan --wit", "COMP_CWORD": "2"}
    assert run(env=env).stdout.split() == ["--within", "--within-accuracy"]


def test_heavy_libraries_are_imported_only_when_needed():
    heavy = {"sympy", "scipy", "matplotlib", "mpmath"}
    for arguments, unwanted in ((HEADLINE, heavy), (["--help"], heavy | {"numpy", "flint"})):
        imports = run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "typer" in loaded
        assert not loaded & unwanted


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [[*HEADLINE, "--terms"], ["formula", "theorem2"], ["rate", "--help"], ["risk", "--spectrum", "λ"]],
)
def test_a_terminal_that_is_not_utf8(arguments):
    done = run(*arguments, env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == (2 if "λ" in arguments else 0)
    assert (done.stdout + done.stderr).isascii()
    assert "Traceback" not in done.stderr


def test_a_closed_pipe_is_quiet_and_is_not_a_failed_claim():
    reader, writer = os.pipe()
    os.close(reader)
    done = run(*HEADLINE, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, "")


def test_a_full_disk_is_reported():
    with open("/dev/full", "w") as full:
        done = run(*HEADLINE, stdout=full)
    assert (done.returncode, done.stderr) == (2, "error: cannot write the output: No space left on device\n")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    import resource

    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    target = tmp_path / "result.json"
    target.write_text("old")
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    done = run(*HEADLINE, "--format", "json", "--output", str(target), env=env, preexec_fn=small_files)
    assert done.returncode == 2
    assert "--output" in done.stderr
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")


def test_ctrl_c(tmp_path):
    arguments = ["sweep", "--spectrum", "-", "--over", "n=1:90000", "--output", str(tmp_path / "out")]
    with subprocess.Popen(
        [*BOUNDCALC, *arguments],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdin.write(
            b"1\n" * 100_000
        )  # more than a pipe holds, so the command is under way after this
        process.stdin.close()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["risk", "--spectrum", "1 x 1e61"],
        ["risk", "--spectrum", ",".join(["1 x 1000"] * 3000)],
        ["risk", "--spectrum", "floor(i)", "--d", "1e12"],
        ["risk", "--spectrum", "powerlaw", "--reg", "best:1e12"],
        ["risk", "--spectrum", "1", "--n", "10^10^10^10"],
        ["risk", "--spectrum", "/dev/zero"],
        ["sweep", "--spectrum", "1", "--over", "k=1:1e12"],
        ["simulate", "--spectrum", "powerlaw", "--d", "1e12", "--design", "gaussian"],
    ],
    ids=lambda arguments: " ".join(arguments)[:40],
)
def test_input_past_the_limits_is_refused_under_a_cap(arguments):
    import resource

    def capped():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    done = run(*arguments, env={"OPENBLAS_NUM_THREADS": "1"}, preexec_fn=capped)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "out of memory" not in done.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_is_cut_short_is_an_error(tmp_path, unbuffered):
    import resource

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    arguments = ["sweep", "--spectrum", "powerlaw", "--over", "k=0:30", "--format", "csv"]
    env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": unbuffered}
    with open(tmp_path / "out.csv", "w") as out:
        done = run(*arguments, env=env, stdout=out, preexec_fn=small_files)
    assert (done.returncode, done.stderr) == (2, "error: cannot write the output: File too large\n")


@pytest.mark.parametrize("arguments", [HEADLINE, ["--version"], ["risk", "--help"]])
def test_a_closed_standard_output_is_an_error_and_not_a_failed_claim(arguments):
    done = run(*arguments, preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (2, "error: cannot write the output: Bad file descriptor\n")


def test_a_closed_standard_output_does_not_stop_a_file(tmp_path):
    assert run(*HEADLINE, "--output", str(tmp_path / "r"), preexec_fn=lambda: os.close(1)).returncode == 0
    assert "0.0507897" in (tmp_path / "r").read_text()


def test_an_error_that_cannot_be_written_keeps_its_code():
    with open("/dev/full", "w") as full:
        assert run("risk", "--spectrum", "-1", stderr=full).returncode == 2


def with_fault(body):
    """Run `risk` with the body of `run` replaced."""
    script = f"""
import hashlib, os, signal, threading
import boundcalc.cli.main as main
signal.signal(signal.SIGINT, signal.default_int_handler)
def run(arguments):
    {body}
main.run = run
main.main()
"""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=30)


def test_a_crash_is_not_a_failed_claim():
    done = with_fault("1/0")
    assert done.returncode == 70
    assert "ZeroDivisionError" in done.stderr


def test_ctrl_c_ends_a_long_call_into_c():
    interrupt = "threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()"
    assert with_fault(f"{interrupt}; hashlib.pbkdf2_hmac('sha256', b'', b'', 10**9)").returncode == 130


@pytest.mark.slow
def test_ctrl_c_ends_a_large_gaussian_simulation():
    arguments = ["simulate", "--spectrum", "powerlaw", "--d", "2500", "--n", "2500", "--design", "gaussian"]
    with subprocess.Popen(
        [*BOUNDCALC, *arguments], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    ) as process:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(4)
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == 130
        finally:
            process.kill()


NOT_FOR_THE_FIRST_COMMAND = [
    *("charset_normalizer", "matplotlib", "mpmath", "rich", "scipy", "sympy", "threadpoolctl", "z3"),
    *("csv", "json", "tomllib", "xml", "numpy.random"),
    *(f"boundcalc.{name}" for name in ("gaussian", "heads", "simulation", "io.files", "cli.statements")),
    *(f"boundcalc.io.output.{name}" for name in ("chart", "documents", "latex", "precise")),
    *(f"boundcalc.commands.{name}" for name in COMMANDS if name != "risk"),
]


def test_the_first_command_loads_only_what_it_needs():
    script = (
        "import sys; from boundcalc.cli.main import run; "
        "run('risk --spectrum powerlaw --alpha 2 --k 10'.split()); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "0.0507897" in done.stdout
    assert all(map(find_spec, NOT_FOR_THE_FIRST_COMMAND))  # A name that is out of date would pass unseen.
    assert [name for name in NOT_FOR_THE_FIRST_COMMAND if name in done.stderr.split()] == []


def test_a_misspelt_flag_is_compared_with_flags_that_were_not_typed(cli):
    done = cli("risk --spectrum powerlaw --replai 3")
    assert done.code == 2
    assert "--replay" in done.err
