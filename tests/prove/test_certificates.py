"""A saved proof can be checked alone, and one that was altered or cut does not pass."""

import hashlib
import json
import os
import random
import subprocess
import sys
from functools import cache

import pytest

from boundcalc import InputError, limits, prove
from boundcalc.cli.main import run

OWN = {"bound": "ocl.variance ~ joint.variance + spare", "let": "spare = 0", "assume": "mu = lambda"}


@cache
def _saved():
    return prove("lemma16", bound="inv1 <~ n*mu/(1 + n*mu)^2").certificate()


def saved():
    return json.loads(_saved())


def signed(document):
    """With the checksum made to fit, so that only the mathematics can object."""
    digest = hashlib.sha256(json.dumps(document["statements"], sort_keys=True).encode()).hexdigest()
    return json.dumps(document | {"sha256": digest}).encode()


@pytest.fixture
def recheck(tmp_path):
    def rechecked(content):
        (tmp_path / "proof.json").write_bytes(content)
        return prove(recheck=tmp_path / "proof.json")

    return rechecked


@pytest.mark.slow
def test_a_certificate_is_checked_in_a_new_process_with_nothing_else(tmp_path):
    path = tmp_path / "proof.json"
    found = prove(**OWN, certificate=path).statements["bound"]
    command = [sys.executable, "-m", "boundcalc", "prove", "--recheck", path, "--format", "json"]
    done = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    again = json.loads(done.stdout)["statements"]["bound"]
    assert (again["verdict"], again["lower"], again["upper"]) == ("proved", found.lower, found.upper)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_lay_it_out_anew(encoding, recheck):
    assert recheck(json.dumps(saved(), indent=2, sort_keys=True).replace("\n", "\r\n").encode(encoding))


def _set(*path):
    def change(statements):
        *steps, key, new = path
        for step in steps:
            statements = statements[step]
        statements[key] = new(statements[key]) if callable(new) else new

    return change


def _rename(new):
    return lambda statements: statements.update({new: statements.pop("bound")})


FORGERIES = {
    "a tighter upper constant": _set("lemma16", 0, "upper", "constant", "129/100"),
    "a tighter lower constant": _set("lemma16", 0, "lower", "constant", "49/100"),
    "a constant that the lemma does not allow": _set("lemma16", 0, "upper", "constant", "145"),
    "a constant of 0": _set("lemma16", 0, "lower", "constant", "0"),
    "a huge constant": _set("bound", 0, "upper", "constant", "1e999999999"),
    "a side left out": lambda statements: statements["lemma16"][0].pop("lower"),
    "a tree left out": _set("bound", 0, "upper", "trees", lambda trees: trees[1:]),
    "a branch left out": _set("bound", 0, "upper", "trees", lambda trees: [tree[:-1] for tree in trees]),
    "every box called empty": _set("bound", 0, "upper", "trees", lambda trees: [[[]] for _ in trees]),
    "a false statement": _set("bound", 0, "bound", "inv1 <~ n*mu/(1 + n*mu)^3"),
    "a lemma's constants by orders": _set("lemma16", 0, "upper", {"method": "orders"}),
    "a third task": _set("bound", 0, "tasks", 3),
    "no number of tasks": _set("bound", 0, "tasks", "2"),
    "the constant 1": _set("bound", 0, "bound", "inv1 <= n*mu/(1 + n*mu)^2"),
    "a statement outside the method": _set("bound", 0, "bound", "sqrt(ocl) <~ joint"),
    "a lemma under a further assumption": _set("lemma16", 0, "assume", ["K", "gamma > 0", "n >= 2"]),
    "a lemma for one Σ": _set("lemma16", 0, "reg", "l2"),
    **{
        f"the id {name}": _rename(name)
        for name in ("corollary6", "Theorem2", "example8", "theorem19.bias", " ")
    },
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forgery_is_rejected_even_with_a_fitting_checksum(forgery, recheck):
    document = saved()
    assert recheck(signed(document))
    FORGERIES[forgery](document["statements"])
    result = recheck(signed(document))
    assert (result.exit_code(), result.statements) == (1, {})
    assert "does not hold up" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"bound": "grcl <~ joint/n"},
        {"bound": "grcl <= joint"},
        {"bound": "grcl >~ joint*n", "lower": {"method": "orders"}},
        {"assume": []},
        {"reg": None},
        {"upper": {"method": "trust"}},
    ],
    ids=str,
)
def test_a_proof_by_orders_cannot_be_bent_to_a_false_statement(change, recheck):
    result = prove(bound="grcl <~ joint", assume="w^2 <= sigma2", reg="head", up_to_constant=True)
    document = json.loads(result.certificate())
    assert recheck(signed(document))
    document["statements"]["bound"][0] |= change
    assert recheck(signed(document)).rejected


def test_an_edit_is_rejected_even_if_what_is_left_is_true(recheck):
    for change in (_set("lemma16", 0, "upper", "constant", "2"), lambda statements: statements.pop("bound")):
        document = saved()
        change(document["statements"])
        assert "altered" in recheck(json.dumps(document).encode()).rejected
    assert "formats 1 to 2" in recheck(signed(saved() | {"format": 3})).rejected


def test_a_narrowed_statement_of_the_paper_is_saved_under_another_id(recheck):
    result = prove("lemma12", assume="n <= 3")
    assert result.statements["lemma12"].verdict == "proved"
    assert list(recheck(result.certificate().encode()).statements) == ["my-lemma12"]


def test_cut_and_garbled_files_are_rejected(recheck):
    content, source = _saved().strip().encode(), random.Random(0)
    garbled = [b'{"kind": "boundcalc proof", "format": 1}', content * 2, b"[" * 10**5 + content]
    garbled.append(content.replace(b'"bound":"inv1', b'"bound":"joint <~ 0","bound":"inv1'))
    garbled += [content[:end] for end in (*range(40), *source.sample(range(len(content)), 50))]
    garbled += [content[start:] for start in (1, 30, 200)]
    for place in source.sample(range(len(content)), 150):
        garbled.append(
            content[:place] + bytes([content[place] ^ source.choice([1, 2, 128])]) + content[place + 1 :]
        )
    assert all(recheck(each).exit_code() == 1 for each in garbled)


@pytest.mark.parametrize("content", [b"null", b"[" * 10**5, b"\xff\xfe\x00", b"1,2\n", b'{"statements": {}}'])
def test_a_file_that_never_was_a_certificate_is_an_error(content, recheck):
    with pytest.raises(InputError, match="not a certificate"):
        recheck(content)


def test_a_huge_file_is_refused_unread(recheck, monkeypatch):
    monkeypatch.setattr(limits, "CERTIFICATE_BYTES", len(_saved()) - 1)
    with pytest.raises(InputError, match="at most"):
        recheck(_saved().encode())


JUNK = [
    None,
    True,
    0,
    -1,
    1,
    7,
    10**400,
    0.5,
    1e308,
    -0.0,
    float("nan"),
    float("inf"),
    "",
    "1",
    "mu",
    [],
    [[]],
    {},
]
JUNK += [[0, 1e308], [0, 5e-324], [1, 1e-17], [99, 1.0], [[10**400]], [[-1]], {"a": "1/"}, "\ud800"]


@pytest.mark.parametrize("count", [200, pytest.param(3000, marks=pytest.mark.slow)])
def test_no_value_in_any_place_crashes_the_reader_or_passes_a_false_constant(count, recheck):
    source = random.Random(count)
    for _ in range(count):
        document = saved()
        document["statements"]["bound"][0]["upper"]["constant"] = "27/10"  # the ratio reaches 2.739
        document["statements"] = dict(reversed(document["statements"].items()))
        for _ in range(source.randint(1, 3)):
            holder, key = document["statements"], "bound"
            while isinstance(holder[key], list | dict) and holder[key] and source.random() < 0.9:
                holder = holder[key]
                keys = [*holder] if isinstance(holder, dict) else range(len(holder))
                key = "upper" if "upper" in keys and source.random() < 0.6 else source.choice(keys)
            holder[key] = json.loads(json.dumps(source.choice(JUNK)))
        result = recheck(signed(document))
        assert result.exit_code() == 1 and result.render().encode("utf-8", "backslashreplace")


@pytest.mark.slow
def test_the_command_saves_what_is_proved_and_spares_its_own_input(tmp_path, capsys):
    path, source = tmp_path / "proof.json", tmp_path / "own.toml"
    assert run(["prove", "lemma12", "--certificate", str(path)]) == 1 and not path.exists()
    assert run(["prove", "lemma12", "lemma13", "--certificate", str(path)]) == 1
    assert "leaves out lemma12" in capsys.readouterr().err
    assert run(["prove", "--recheck", str(path)]) == 0
    source.write_text('[[statement]]\nid = "mine"\nbound = "joint <~ joint"\n')
    assert run(["prove", "--statements", str(source), "--certificate", str(source)]) == 2
    assert run(["prove", "--recheck", str(path), "--output", str(path)]) == 2
    assert run(["prove", "--recheck", str(source)]) == 2
    assert "mine" in source.read_text() and prove(recheck=path)
    with pytest.raises(InputError, match="cannot write"):
        prove("lemma13", certificate=tmp_path)


def test_the_library_replaces_only_a_certificate(tmp_path):
    path = tmp_path / "problem.toml"
    path.write_text('spectrum = "powerlaw"\n')
    with pytest.raises(InputError, match=r"`certificate` would overwrite .* a problem or statement file"):
        prove(**OWN, certificate=path)
    assert path.read_text() == 'spectrum = "powerlaw"\n'
