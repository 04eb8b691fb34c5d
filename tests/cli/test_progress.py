"""On a terminal, any wait shows a bar, and Ctrl-C ends it quietly."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

pty = pytest.importorskip("pty")


@pytest.mark.parametrize(
    ("command", "title"),
    [("risk --spectrum -", b"Working"), ("simulate --spectrum 0.5,0.5 --runs 1e8 --d 1000", b"Simulating")],
)
def test_a_wait_shows_a_bar_and_can_be_interrupted(command, title):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "boundcalc", *command.split()],
        stdin=subprocess.PIPE,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(theirs)
        shown = b""
        while title not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # how a terminal tells that its last writer has gone
            while more := os.read(ours, 4096):
                shown += more
        assert process.wait(60) == 130
    os.close(ours)
    assert b"Traceback" not in shown and b"\x1b[?25h" in shown  # the cursor is back
