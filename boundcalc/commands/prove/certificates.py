"""Certificates: the JSON files in which `prove` saves its proofs, and from which it checks them again.

A statement has one or more *cases*, as a lemma with a line for each task does, and each case claims an upper
side, a lower side or both. The file holds each case's *wording*, which is its text and its hypotheses, and a
proof of each side. For example:

    {"kind": "boundcalc proof", "format": 2, "sha256": "…", "statements": {"mine": [
        {"bound": "inv1 <= 2/(n*mu)", "let": {}, "assume": [], "reg": null, "tasks": 2,
         "upper": {"constant": "1", "trees": […]}}]}}

A proof by boxes has a constant, and trees that cut the space of problems into boxes. A proof by orders, which
holds up to some constant, is only {"method": "orders"}, because it is derived again from the text.

Reading checks the form, and the verifier then checks the proofs. A file may come from anyone, so it must not
seem to prove more than it does: it may use an id of the paper only for the paper's own wording.
docs/proofs.md describes the formats.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from boundcalc import limits
from boundcalc.commands.formula.theorem import editable
from boundcalc.commands.prove.checker.inequalities import Side, claimed_sides
from boundcalc.commands.prove.checker.verifier import Cut, Proof, Rejected, Weights, required_factor
from boundcalc.errors import InputError, quoted
from boundcalc.model.parsed import KNOBS
from boundcalc.statements.reader import OTHER_NAMES, STATEMENTS, own_statement, read_knobs
from boundcalc.statements.statement import MANY_TASKS, Statement

FORMAT = 2
_KEYS = {1: ("bound", "let", "assume", "reg"), 2: ("bound", "let", "assume", "reg", "tasks")}
"""By format, the keys that word a case. Format 1 is always about two tasks, and has only proofs by boxes.

In format 2 a case also has a key for each knob that it was given, such as the learners' ridge.
"""
_BY_ORDERS = {"method": "orders"}
_ID = r"\w[\w.+-]{0,99}"
_POSITIVE_FRACTION = r"[1-9][0-9]{0,199}(/[1-9][0-9]{0,199})?"
_KIND = "boundcalc proof"
_OPENING = f'{{"kind":"{_KIND}"'.encode()


class ProvedCase(NamedTuple):
    """A statement of one case, with a proof of each side that it claims."""

    statement: Statement
    proofs: Mapping[Side, Proof | None]
    """None stands for a proof by orders, which names no constant."""


Proofs: TypeAlias = Mapping[str, Sequence[ProvedCase]]
"""By the statement's id."""


def single_cases(statement: Statement) -> list[Statement]:
    """A statement for each case."""
    return [replace(statement, texts=(text,)) for text in statement.texts]


def _wording(case: Statement) -> dict[str, Any]:
    """The case as a user would type it, by the keys of the present format."""
    (wording,) = map(asdict, editable(case))
    return {key: wording[key] for key in _KEYS[FORMAT]} | {"assume": list(wording["assume"]), **case.knobs}


def _keys_of(case: Mapping[str, Any], format: int) -> list[str]:
    """The keys that word a saved case."""
    return [*_KEYS[format], *(name for name in KNOBS if name in case and format > 1)]


def _papers_cases(name: str, wordings: Sequence[Mapping[str, Any]]) -> list[Statement] | None:
    """The cases of the paper's statement of this id, if it is worded just so."""
    if (known := STATEMENTS.get(name)) is None:
        return None
    if MANY_TASKS in known.hypotheses and wordings[0]["tasks"] > 2:
        known = known.settled(tasks=wordings[0]["tasks"])
    cases = single_cases(known)
    return cases if wordings == list(map(_wording, cases)) else None


def _is_papers_id(name: str) -> bool:
    """Whether the name is an id of the paper, or the start of one, as theorem2 is of theorem2.bias."""
    return any(f"{known}.".startswith(f"{name.lower()}.") for known in (*STATEMENTS, *OTHER_NAMES))


def _digest(statements: Any) -> str:
    """The SHA-256 of the statements, which shows that a file was edited. The proof does not rest on it."""
    return hashlib.sha256(json.dumps(statements, sort_keys=True).encode()).hexdigest()


def saved_cases(cases: Sequence[ProvedCase]) -> list[dict[str, Any]]:
    """The cases as the plain data that a certificate holds."""

    def saved(proof: Proof | None) -> dict[str, Any]:
        return _BY_ORDERS if proof is None else {"constant": str(proof.constant), "trees": proof.trees}

    return [_wording(case) | {side: saved(proof) for side, proof in proofs.items()} for case, proofs in cases]


def written_certificate(proofs: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    """The file for `saved_cases` by id. A narrowed statement of the paper is saved as my-ID."""
    statements = {}
    for name, cases in proofs.items():
        wordings = [{key: case[key] for key in _keys_of(case, FORMAT)} for case in cases]
        while name in statements or (_is_papers_id(name) and not _papers_cases(name, wordings)):
            name = f"my-{name}"
        statements[name] = cases
    content = {"kind": _KIND, "format": FORMAT, "sha256": _digest(statements), "statements": statements}
    return json.dumps(content, separators=(",", ":")) + "\n"


def read_certificate(content: bytes) -> Proofs:
    """What the file claims, with nothing checked but its form.

    Raises Rejected if it is a damaged certificate, and InputError if nothing shows that it ever was one.
    """
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        if _OPENING.startswith(content) or _KIND.encode() in content or b'"trees"' in content:
            raise Rejected("it was cut short or altered")
        raise InputError("it is not a certificate; `boundcalc prove --certificate FILE` writes one")
    if type(document.get("format")) is not int or document["format"] not in _KEYS:
        raise Rejected(f"this release reads formats 1 to {FORMAT} only")
    match document:
        case {"sha256": digest, "statements": dict(statements)} if statements and len(document) == 4:
            proofs = {name: _cases(name, cases, document["format"]) for name, cases in statements.items()}
            if digest != _digest(statements):
                raise Rejected("it was altered, as its checksum shows")
            return proofs
    raise Rejected("it holds no statement, or not the keys of a certificate")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object as a dict. A repeated key is refused, as a person might read the unchecked value."""
    if len(dict(pairs)) < len(pairs):
        raise ValueError
    return dict(pairs)


def _cases(name: str, cases: Any, format: int) -> list[ProvedCase]:
    """What the file holds under one id."""
    if not (cases and isinstance(cases, list) and all(isinstance(case, dict) for case in cases)):
        raise Rejected(f"{quoted(name)} has no list of cases")
    wordings = [{"tasks": 2} | {key: case.get(key) for key in _keys_of(case, format)} for case in cases]
    found = []
    for statement, case in zip(_statements(name, wordings), cases, strict=True):
        keys, sides = _keys_of(case, format), claimed_sides(statement)
        if case.keys() != {*keys, *sides}:
            raise Rejected(f"{quoted(name)} needs the keys {', '.join((*keys, *sides))}")
        proofs: dict[Side, Proof | None] = {}
        for side in sides:
            # The orders prove no constant, so they cannot prove a side that names one.
            may_be_by_orders = format > 1 and required_factor(statement, side) is None
            proofs[side] = None if may_be_by_orders and case[side] == _BY_ORDERS else _proof(case[side])
        found.append(ProvedCase(statement, proofs))
    return found


def _statements(name: str, wordings: Sequence[Mapping[str, Any]]) -> list[Statement]:
    """The statement of each case: the paper's, or else one of the user's under an id that is free."""
    if any(type(x["tasks"]) is not int or not 2 <= x["tasks"] <= limits.STATEMENT_TASKS for x in wordings):
        raise Rejected(f"{quoted(name)} is not about 2 to {limits.STATEMENT_TASKS} tasks")
    if papers := _papers_cases(name, wordings):
        return papers
    if _is_papers_id(name) or not re.fullmatch(_ID, name):
        raise Rejected(f"the statement that it holds is not {quoted(name)}")
    statements = [_own(name, wording) for wording in wordings]
    if len(statements) > 1 and not _are_cases_of_a_lemma(statements):
        raise Rejected(f"{quoted(name)} holds several statements under one id")
    return statements


def _are_cases_of_a_lemma(cases: Sequence[Statement]) -> bool:
    """Whether the cases have the sides of one of the paper's statements, whatever their assumptions.

    Several cases are reported with their worst constants. Those hold for all only if no side is negative,
    which is known of the paper's.
    """

    def sides(statements: Sequence[Statement]) -> list[object]:
        return [(x.expanded(x.left), x.relation, x.expanded(x.right), x.knobs) for x in statements]

    return any(sides(cases) == sides(single_cases(known)) for known in STATEMENTS.values())


def _own(name: str, wording: Mapping[str, Any]) -> Statement:
    """A user's statement, read as if it had just been typed."""
    match wording:
        case {"let": dict(let), "assume": list(assume), "reg": str() | None as reg} if all(
            isinstance(text, str) for text in let.values()
        ):
            try:
                statement = own_statement(name, wording["bound"], let, assume, reg, wording["tasks"])
                return statement.with_knobs(read_knobs(wording))
            except InputError as error:
                raise Rejected(f"{quoted(name)}: {error}") from None
    raise Rejected(f"{quoted(name)} is not a statement")


def _proof(saved: Any) -> Proof:
    match saved:
        case {"constant": str(constant), "trees": list(trees)} if all(isinstance(t, list) for t in trees):
            if re.fullmatch(_POSITIVE_FRACTION, constant):
                return Proof(Fraction(constant), [list(map(_node, tree)) for tree in trees])
    raise Rejected("a side lacks its trees, or a positive fraction as its constant")


def _node(saved: Any) -> Cut | Weights:
    """An inner node of a tree cuts a box in two. A leaf has the weights that prove the side on its box."""
    match saved:
        case [int(axis), float(at)]:
            return Cut(axis, at)
        case list() if all(isinstance(row, list) and all(type(w) is int for w in row) for row in saved):
            return saved
    raise Rejected("a node of a tree is neither a cut nor a table of weights")
