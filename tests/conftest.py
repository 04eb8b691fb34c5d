import json
import shlex
from decimal import Decimal
from typing import NamedTuple

import pytest
from hypothesis import settings

from boundcalc.cli.main import run

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Run(NamedTuple):
    code: int
    out: str
    err: str

    def json(self, parse_float=Decimal):
        return json.loads(self.out, parse_float=parse_float)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command line, without the program's name, in this process."""
    monkeypatch.delenv("COLUMNS", raising=False)

    def call(line):
        code = run(shlex.split(line))
        return Run(code, *capsys.readouterr())

    return call
