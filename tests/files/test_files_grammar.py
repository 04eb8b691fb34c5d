"""Row numbers, titles, stacked spectra and wrapped numbers; and files that are damaged at random."""

import csv
import io
import json
import random
import re

import numpy as np
import pytest

from boundcalc.errors import InputError
from boundcalc.io.files import Layout, decode, read_column

SPECTRUM = [9.5, 4.25, 0.75]
COUNTS = {"oak": 70, "elm": 25, "ash": 8}


@pytest.fixture
def read(tmp_path):
    def read(content, column="", labels=None, header=None):
        (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_column(
            "f" + column, base=tmp_path, layout=Layout(labels=labels, header=header), signed=False
        )

    return read


def values(column):
    numbers = column.doubles.tolist()
    return numbers if column.labels is None else dict(zip(column.labels, numbers, strict=True))


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("axis,variance\n1,9.5\n2,4.25\n3,0.75\n", ""),
        ('"variance","component"\n"9.5","1"\n"4.25","2"\n"0.75","3"\n', ""),
        ("net,k,eig\na,1,9.5\na,2,4.25\na,3,0.75\n", ""),
        ("0.0e+00 9.5\n1.0e+00 4.25\n2.0e+00 0.75\n", ""),
        ('# tool\n@ title "Modes"\n@TYPE xy\n@version 5\n 1 9.5\n 2 4.25\n 3 0.75\n&\n', ""),
        ("9.5 + 0.0im\n4.25 - 0.0im\n0.75 + 0.0im\n", ""),
        ("tensor([9.5000, 4.2500, 0.7500], dtype=torch.float64)", ""),
        ("Run 3\n1 9.5\n2 4.25\n3 0.75\n", ""),
        ("axis,eig\n1,9.5\n2,4.25\n3,0.75\nTotal,14.5\n", ":eig"),
        ("Eigenvalues: [9.5, 4.25, 0.75]", ""),
        ('{"step": 1, "v": 9.5}\n{"step": 2, "v": 4.25}\n{"step": 3, "v": 0.75}\n', ""),
        ('{"epochs": 9, "options": {"lr": 1}, "eig": [9.5, 4.25, 0.75]}', ":eig"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_spectra(read, content, column):
    assert values(read(content, column)) == SPECTRUM


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("tree,3rd,4th\noak,70,1\nelm,25,9\nash,8,4\n", ":3rd"),
        ("tree,3rd\noak,70\nelm,25\nash,8\n", ""),
        ("tree,*/*\noak,70\nelm,25\nash,8\n", ""),
        ("Trees by kind, north wood\ntree,seen\noak,70\nelm,25\nash,8\n", ""),
        ("Trees, 2021\ntree,count\noak,70\nelm,25\nash,8\n", ""),
        ("Tree,Values\nkind,seen\noak,70\nelm,25\nash,8\n", ""),
        ("id,tree,seen\n1,oak,70\n2,elm,25\n3,ash,8\n", ""),
        ("seen,tree,id\n70,oak,1\n25,elm,2\n8,ash,3\n", ""),
        ("\n".join(json.dumps({"tree": tree, "seen": seen}) for tree, seen in COUNTS.items()), ""),
    ],
)
def test_counts(read, content, column):
    assert values(read(content, column)) == COUNTS


@pytest.mark.parametrize(
    ("content", "column", "cause"),
    [
        ("axis,variance\n1,tensor(9.5)\n2,tensor(4.25)\n", "", "not a bare number"),
        ("10,[9.5]\n20,[4.25]\n", "", "not a bare number"),
        ("tensor(9.5),1\ntensor(4.25),2\n", "", "not a bare number"),
        ("tensor(9.5)\n4.25\n0.75\n", "", "line 1"),
        ("id,tree\n1,oak\n2,elm\n", "", "row numbers"),
        ("id\n1\n2\n", "", "row numbers"),
        ("[1] 9.50 4.25\n[3] 0.75 0.50\n", "", "printout"),
        ("ans =\n\n   1.0e+03 *\n\n   9.5000\n   4.2500\n", "", "printout"),
        ("{9.5, 4.25, 0.75}", "", "one a line"),
        ("0.95E+01\n0.75-103\n", "", "line 2"),
        ('""\n9.5\n4.25\n', "", "line 1.*empty"),
        (",9.5,4.25\n", "", "entry 1.*empty"),
        ("net,k,eig\na,1,9.5\na,2,4.25\nb,1,3\nb,2,1\n", "", "line 4.*stacked"),
        ("net,k,eig\na,1,9.5\na,2,4.25\nb,1,3\nb,2,1\n", ":eig", "line 4.*stacked"),
        ("net,eig\na,9.5\na,4.25\nb,3\nb,1\n", ":eig", "stacked"),
        ("depth,eig\n4,9.5\n4,4.25\n8,7\n8,1\n", ":eig", "line 4.*stacked"),
        (
            "year,tree,n\n2016,oak,9\n2016,elm,5\n2016,ash,4\n2018,oak,8\n2018,elm,3\n2018,yew,3\n",
            ":n",
            "stacked",
        ),
        ("counts 2021\n1 tensor(9)\n2 tensor(4)\n", "", "not a bare number"),
        ("oak 70 17 x\nelm 25\nash 8\n", "", "line 1"),
        ("9.5 17 x\n4.25\n0.75\n", "", "line 1"),
        ("red fir tensor(70)\nelm 25\nash 8\n", "", "line 1"),
        ("oak;7,5\nelm;~2,5\nash;0,8\n", "", "line 2"),
        ("oak: 7,5\nelm: 2,5\n", "", "ambiguous"),
        ("mass,tree\n9.5 kg,oak\n4.25 kg,elm\n", "", "not a finite number"),
        ("oak,70\nelm,x\nash,8\n", "", "line 2"),
        ("Trees, 2021\nnan,oak\n0.5,elm\n0.25,ash\n", "", "line 2"),
        ("1,5\n2,25\n3,75\n", "", "decimal marks"),
        ("tree,seen\noak,lots\nelm,25\nash,8\n", "", "line 2"),
        ("old,new\n50,1\n30,2\n20,3\n10,4\n", "", "f:1 or f:2"),
        ("tree,old,new\noak,1,0.5\nelm,2,0.3\n", "", "f:2 or f:3"),
    ],
)
def test_what_would_be_misread_is_refused(read, content, column, cause):
    with pytest.raises(InputError, match=cause):
        read(content, column)


@pytest.mark.parametrize(
    ("first", "rest", "as_data"),
    [
        ("0", SPECTRUM, [0]),
        ("2021", SPECTRUM, [2021]),
        ("census 2021", COUNTS, {"census": 2021}),
        ("Trees counted in 2021", COUNTS, {"Trees counted in": 2021}),
        ("Table 1", COUNTS, {"Table": 1}),
        ("run 3\n", COUNTS, {"run": 3}),
        ("kind 0", COUNTS, {"kind": 0}),
    ],
)
def test_a_first_line_that_may_be_a_header_needs_the_option(read, first, rest, as_data):
    lines = map(str, rest) if rest is SPECTRUM else (f"{tree} {seen}" for tree, seen in rest.items())
    content = "\n".join([first, *lines])
    with pytest.raises(InputError, match=r"line 1.*header=True.*header=False"):
        read(content)
    assert values(read(content, header=True)) == rest
    assert values(read(content, header=False)) == (as_data + rest if rest is SPECTRUM else as_data | rest)


@pytest.mark.parametrize(
    "rows",
    ["Oak 70\nelm 25\nash 8\n", "Oak 0.7\nelm 2.5\nash 0.8\n", "Oak\t7\nelm\t25\n", "Oak 7\nElm 25\n"],
    ids=["out of order", "above fractions", "above tabs", "above rows of its own shape"],
)
def test_a_title_is_not_read_as_a_row_because_a_label_has_a_capital(read, rows):
    with pytest.raises(InputError, match=r"line 1.*ambiguous"):
        read("Table 1\n" + rows)
    assert values(read("Table 1\n" + rows, header=True)) == values(read(rows, header=False))


@pytest.mark.parametrize(
    ("first", "separator"),
    [("fir;9", ","), ("red fir 9", ","), ("fir,9", " "), ("fir9", " "), ("fir 9 kg", " "), ("fir,9", "\t")],
)
def test_a_first_row_with_a_slip_is_not_dropped_as_a_title(read, first, separator):
    rows = "".join(f"{tree}{separator}{seen}\n" for tree, seen in COUNTS.items())
    with pytest.raises(InputError, match=r"line 1.*title or a mistyped row.*header=True"):
        read(f"{first}\n{rows}")
    assert values(read(f"{first}\n{rows}", header=True)) == COUNTS


@pytest.mark.parametrize("title", ["Counts of trees in 3 woods", "Trees 2021", "Plot 3\n", "Top 3 trees"])
@pytest.mark.parametrize("header", [None, True])
def test_a_title_that_cannot_be_a_row_needs_no_option_and_costs_no_row(read, title, header):
    assert values(read(f"{title}\noak,70\nelm,25\nash,8\n", header=header)) == COUNTS


@pytest.mark.parametrize("header", [None, False])
def test_rows_above_a_header_are_not_dropped_as_a_title(read, header):
    content = "fir,90\nyew,80\n\nword,count\noak,70\nelm,25\nash,8\n"
    with pytest.raises(InputError, match=r"line 1: 2 lines.*header=True"):
        read(content, header=header)
    assert values(read(content, header=True)) == COUNTS
    assert values(read(content.replace("90", "2021").replace("80", "20240131"), header=header)) == COUNTS


@pytest.mark.parametrize(
    "cells",
    [
        "300 200 500",
        "33 33 33 100",
        "33% 33% 33% 100%",
        "0.33 0.33 0.33 1.00",
        "0.1 0.2 0.30000000000000004",
        "9.12345695 0.300000012 9.42345715",
        "0.500 0.498 0.000 0.000 1.000",
        "1/3 1/7 10/21",
    ],
)
def test_a_total_may_differ_from_the_sum_by_rounding(read, cells):
    *rows, total = cells.split()
    content = "".join(f"{label},{cell}\n" for label, cell in zip("abcd", rows, strict=False))
    assert values(read(f"{content}all,{total}\n")) == values(read(content))


@pytest.mark.parametrize(
    "cells", ["300 200 502", "3000000 2000000 5000001", "1000 1 999", "30.0 20.0 50.2", "0.3 0.2 0.6"]
)
def test_a_total_that_misses_the_sum_is_refused_or_a_label(read, cells):
    content = "word,count\npartial,{}\nnone,{}\nall,{}\n".format(*cells.split())
    with pytest.raises(InputError, match=r"line 4.*not the sum.*labels"):
        read(content)
    assert list(values(read(content, labels="word")).values()) == list(map(float, cells.split()))


def test_labels_are_not_chosen_against_their_headings(read):
    rows = "mon,oak,5\ntue,elm,4\nwed,oak,3\nthu,elm,7\n"
    with pytest.raises(InputError, match="could be the labels"):
        read("date,word,count\n" + rows)
    assert values(read("date,word,count\n" + rows, labels="word")) == {"oak": 8, "elm": 11}
    assert list(values(read("name,class,count\n" + rows))) == ["mon", "tue", "wed", "thu"]


def test_a_title_that_ends_like_a_mistyped_value_above_three_columns(read):
    assert values(read("Counts (n = 500)\n1 oak 70\n2 elm 25\n3 ash 8\n")) == COUNTS


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("top", ["", "variance\n"])
def test_the_option_leaves_a_clear_first_line_alone(read, top, header):
    assert values(read(top + "9.5\n4.25\n0.75\n", header=header)) == SPECTRUM


@pytest.mark.parametrize("name", ["18-24", "nan"])
def test_a_header_like_a_bad_value_needs_the_option(read, name):
    with pytest.raises(InputError, match="header=True"):
        read(f"{name}\n9.5\n4.25\n0.75\n")
    assert values(read(f"{name}\n9.5\n4.25\n0.75\n", header=True)) == SPECTRUM


@pytest.mark.parametrize("content", ["k,a,b\n1,9.5,2\n2,4.25,7\n3,0.75,4\n", "9.5 3\n4.25 7\n0.75 5\n"])
def test_the_column_that_a_refusal_suggests_first_holds_the_values(read, content):
    with pytest.raises(InputError) as refusal:
        read(content)
    assert values(read(content, re.search(r" f(:[\w-]+)", str(refusal.value))[1])) == SPECTRUM


def test_labels_that_look_like_wrapped_numbers_are_read_once_the_values_are_named(read):
    rows = '"(0, 5]",1\n"(5, 9]",2\n'
    with pytest.raises(InputError, match="the header count"):
        read(rows)
    assert values(read("age,count\n" + rows)) == {"(0, 5]": 1, "(5, 9]": 2}


def test_groups_are_summed_as_the_refusal_suggests(read):
    rows = "year,tree,n\n2016,oak,9\n2016,elm,5\n2018,oak,8\n2018,elm,3\n"
    with pytest.raises(InputError, match="To sum the rows"):
        read(rows, ":n")
    assert values(read(rows, ":n", labels="tree")) == {"oak": 17, "elm": 8}


def test_one_long_row_below_comments(read):
    assert values(read("# remark\n" * 9 + "9.5," * 20_000 + "\n")) == [9.5] * 20_000


def test_ranks_beside_falling_counts_are_not_decimals(read):
    assert values(read("1,70\n2,25\n3,8\n")) == [70, 25, 8]


@pytest.mark.parametrize("form", ["%.8g", "%.9e", "%.18e", "%r"])
def test_single_precision_round_off_in_text(read, form):
    single = np.array([9.1234567, 0.3, -5.3e-8], np.float32).tolist()
    assert values(read("\n".join(form % value for value in single))) == pytest.approx([9.1234567, 0.3, 0])


@pytest.mark.parametrize("content", ["9.123456789012345\n-5.3e-08\n", "9.5\n-0.001\n"])
def test_a_negative_value_beyond_the_printed_precision_is_refused(read, content):
    with pytest.raises(InputError, match="negative"):
        read(content)


def test_short_texts_are_decoded_whatever_they_start_with():
    rng = random.Random(4)
    western = 'aZ9,;\n\t #"é€ßÑµ’°×'
    for _ in range(400):
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
        letters = western + ("" if encoding == "cp1252" else "λя語😀−\x1b")
        text = ",".join(rng.choices(letters, k=rng.randint(1, 6))) + ",1\n"
        assert decode(text.encode(encoding), "f") == text


def random_table(rng):
    """Rows of cells, the column of values, the first row of data, and what reading should give."""
    size = rng.randint(3, 8)
    whole = rng.random() < 0.4
    numbers = [rng.randrange(20, 1800) if whole else round(rng.uniform(0, 9), 5) for _ in range(size)]
    labels = rng.sample(["oak", "elm", "ash", "nan", "red fir", "yew", "it's", "pé", "count", "x1"], size)
    columns = {"value": (rng.choice(["count", "eigenvalue", "seen", "1st"]), list(map(str, numbers)))}
    if rng.random() < 0.6:
        columns = {"label": (rng.choice(["word", "tree"]), labels), **columns}
    if rng.random() < 0.5:
        start = rng.randint(0, 1)
        columns = {"index": (rng.choice(["", "id", "axis"]), list(range(start, start + size))), **columns}
    if rng.random() < 0.3:
        columns = dict(rng.sample(list(columns.items()), len(columns)))
    rows = [list(row) for row in zip(*(cells for _, cells in columns.values()), strict=True)]
    header = [[name for name, _ in columns.values()]] * rng.randint(0, 1)
    expected = dict(zip(labels, numbers, strict=True)) if "label" in columns else numbers
    return header + rows, list(columns).index("value"), len(header), expected


def damaged(rows, column, first, rng):
    """Damage that leaves the values as they were meant, so that any other result is a misread."""
    row, kind = rng.choice([rows[first], rng.choice(rows[first:])]), rng.randrange(5)
    wrapper = rng.choice(["tensor({})", "[{}]", "np.float64({})", "{} kg", "~{}", "{}?"])
    if kind == 0:
        row[column] = rng.choice(["", "nan", "n/a", "#DIV/0!", "..."])
    elif kind == 1:
        row[column] = wrapper.format(row[column])
    elif kind == 2:
        for each in rows[first:]:
            each[column] = wrapper.format(each[column])
    elif kind == 3 and any(cell in (0, 1) for cell in rows[first]):
        rows += rows[first:]
    else:
        row.extend(["17", "x"])


@pytest.mark.slow
def test_random_layouts_with_random_damage_give_the_values_or_a_refusal(read):
    rng = random.Random(5)
    refused = 0
    for _ in range(1500):
        rows, column, first, expected = random_table(rng)
        is_damaged = rng.random() < 0.6
        if is_damaged:
            damaged(rows, column, first, rng)
        stream = io.StringIO(newline="")
        stream.write(rng.choice(["", "", "# remark\n", "Trees of the wood\n\n", "Trees, by kind\n"]))
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(stream, delimiter=rng.choice(",;\t"), quoting=quoting).writerows(rows)
        text = stream.getvalue()
        try:
            found = values(read(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))))
        except InputError as refusal:
            assert is_damaged or "ambiguous" in str(refusal), text
            refused += 1
        else:
            assert found == expected, text
    assert 700 < refused < 1000
