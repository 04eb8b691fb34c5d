"""A statement in the users' language, as the options that give it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from boundcalc.theory.statements.statement import SMALL_MEMORY, Statement


@dataclass(frozen=True)
class Editable:
    id: str
    bound: str
    let: Mapping[str, str]
    assume: tuple[str, ...]
    reg: str | None
    tasks: int = 2

    def options(self) -> str:
        """The statement as command-line options, quoted for a shell."""
        pairs = [
            ("--bound", self.bound),
            *(("--let", f"{name} = {text}") for name, text in self.let.items()),
            *(("--assume", text) for text in self.assume),
        ]
        if self.reg:
            pairs.append(("--reg", self.reg))
        if self.tasks != 2:
            pairs.append(("--tasks", str(self.tasks)))
        return " ".join(f"{flag} {shlex.quote(' '.join(text.split()))}" for flag, text in pairs)


def editable(statement: Statement) -> list[Editable]:
    """The statement as options, once for each of its cases."""
    memory = ("k^alpha <= n",) if SMALL_MEMORY in statement.hypotheses else ()
    reg = None if statement.sigma == "asked" else statement.sigma
    return [
        Editable(statement.id, text.bound, dict(statement.let), (*text.assume, *memory), reg, statement.tasks)
        for text in statement.texts
    ]
