"""Seeded properties: what is written is read back, damage never crashes, and the join follows its rule."""

import csv
import io
import random
from contextlib import suppress
from fractions import Fraction as F

import numpy as np
import pytest

from boundcalc.errors import InputError
from boundcalc.io.files import Layout, align, from_array, from_mapping, read_column, read_matrix

PIECES = [
    *",;\t\n\r \"'#%[]{}():.-+/\\e0159j\0\x1b\x85é",
    "nan",
    "1e999",
    "count",
    "Total",
    "\n\n",
    "0,",
    "٣",
]
TEXTS = [
    'Title\n\nword,count\n"a b","1,200"\nc,0.5\n# note\nd,1/3\n',
    ",x,p\n0,a,50%\n1,b,25%\n2,c,25%\n",
    "a;0,5\nb;1.200,5\n",
    "the 12\nof 3\n",
    "0.5\n0.25\n1e-400\n",
    "a,b,c\n3,2,1\n",
    "array([1.+0.j, 2.-1e-20j], dtype=complex128)",
    '{"a": [1, 2], "b": {"x": 1}}',
    '[{"a": "x", "b": 1}, {"a": "y", "b": 2}]',
    "# boundcalc regulariser, format 1\nlabel,gamma\n'=a,0.5\n",
]


def samples():
    plain, packed = io.BytesIO(), io.BytesIO()
    np.save(plain, np.arange(4.0))
    np.savez_compressed(packed, count=np.arange(2), word=["a", "b"])
    return [
        *(text.encode() for text in TEXTS),
        TEXTS[0].encode("utf-16"),
        plain.getvalue(),
        packed.getvalue(),
    ]


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 5)):
        at = rng.randint(0, len(data))
        piece = rng.choice([rng.choice(PIECES).encode(), rng.choice(PIECES).encode(), rng.randbytes(1), b""])
        data[at : at + rng.choice([0, len(piece), len(piece), 1, 6])] = piece
    return bytes(data)


def check_damaged_file(folder, data, rng):
    """Whether the file was read. Either way, all that is said about it is safe to print."""
    (folder / "f").write_bytes(data)
    spec = rng.choice(["f", "f", "f", "f:1", "f:2", "f:count"])
    with suppress(InputError):
        assert np.isfinite(read_matrix(spec, base=folder).values).all()
    try:
        column = read_column(
            spec, base=folder, layout=Layout(labels=rng.choice([None, None, "1", "word"])), signed=False
        )
    except InputError as refusal:
        assert str(refusal).isprintable()
        return False
    joined = align([column, column], [column])
    assert all(note.isprintable() for note in column.notes + joined.notes)
    assert (column.doubles >= 0).all()
    assert column.labels is None or len(set(column.labels)) == len(column.doubles)
    if column.exact is not None:
        assert column.total() == sum(column.exact)
        assert all(d == np.inf or d == float(x) for d, x in zip(column.doubles, column.exact, strict=True))
    return True


@pytest.mark.slow
def test_damaged_files_are_read_or_refused(tmp_path):
    rng, originals = random.Random(1), samples()
    outcomes = {check_damaged_file(tmp_path, damage(rng.choice(originals), rng), rng) for _ in range(2000)}
    assert outcomes == {True, False}


def check_round_trip(folder, rng):
    letters = "abcXYé'\",; -.1#%[:|\n"
    labels = {rng.choice("abZ'") + "".join(rng.choices(letters, k=rng.randint(0, 5))) + "x" for _ in range(6)}
    numerals = {
        label: rng.choice([str(rng.randrange(10**6)), repr(rng.random())]) for label in sorted(labels)
    }
    separator = rng.choice(",;\t")
    stream = io.StringIO(newline="")
    stream.write(rng.choice(["", "# comment\n", "A title\n\n"]))
    writer = csv.writer(stream, delimiter=separator, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer.writerows([("word", "count")] * rng.randint(0, 1))
    for label, numeral in numerals.items():
        writer.writerow((label, numeral.replace(".", ",") if separator == ";" else numeral))
        stream.write(rng.choice(["", "", "", "", "\n"]))
    (folder / "f").write_bytes(
        stream.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    )
    column = read_column("f", base=folder, layout=Layout(header=False), signed=False)
    assert dict(zip(column.labels, exact(column), strict=True)) == {k: F(v) for k, v in numerals.items()}


def test_what_csv_writes_is_read_back(tmp_path):
    rng = random.Random(2)
    for _ in range(500):
        check_round_trip(tmp_path, rng)


def exact(column):
    return list(map(F, column.doubles)) if column.exact is None else list(column.exact)


def labelled(values, origin="task"):
    return from_mapping(values, origin=origin, signed=False)


def test_join_orders_by_exact_values_then_text():
    rng = random.Random(3)
    pool = [
        "0",
        "1",
        "2",
        "0.1",
        "0.10",
        "0.10000000000000000001",
        "1/10",
        "1e-400",
        "2e-400",
        "1e400",
        "2e400",
    ]
    for _ in range(300):
        choices = pool[: rng.choice([3, len(pool)])]
        tasks = [
            {k: rng.choice(choices) for k in rng.sample("abcdefgAB", 6)} for _ in range(rng.randint(1, 3))
        ]
        order = sorted(set().union(*tasks), key=lambda k: ([-F(task.get(k, 0)) for task in tasks], k))
        joined = align([labelled(task) for task in tasks], [])
        assert list(joined.labels) == order
        assert list(map(exact, joined.tasks)) == [[F(task.get(k, 0)) for k in order] for task in tasks]


def test_join_reports_overlap_and_unseen_mass():
    tasks = [labelled({"a": 6, "b": 3, "c": 1}, "old"), labelled({"d": 1, "b": 2, "a": 1}, "new")]
    joined = align(tasks, [labelled({"d": 7, "z": 9, "a": 5}, "w")])
    assert exact(joined.others[0]) == [5, 0, 0, 7]
    assert all(words in joined.notes[0] for words in ("2 in both", "10% of old", "25% of new"))
    assert "'z'" in joined.notes[1]
    assert "lacks 2" in joined.notes[2]


def test_unlabelled_columns_pair_by_position():
    short, long = (from_array(np.ones(size), origin=f"ones{size}", signed=False) for size in (2, 3))
    assert align([short, short], []).notes == ()
    assert "ones3 has 3 values" in align([short, long], []).notes[0]
    words = labelled({"a": 1, "b": 2})
    assert align([words], [long]).others == (long,)
    for tasks, others in ([words, short], []), ([short, words], []), ([short], [words]):
        with pytest.raises(InputError, match="task has labels but ones2 has none"):
            align(tasks, others)
