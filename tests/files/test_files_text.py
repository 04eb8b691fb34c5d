"""Text files as people save them give the clean file's values, or a refusal that says why."""

import csv
import io
import sys
from fractions import Fraction as F

import pytest

from boundcalc.errors import InputError
from boundcalc.io.files import Layout, align, read_column

WORDS = {"the": 12000, "nan": 3400, "zoo": 75}
SHARES = [F(1, 2), F(3, 10), F(1, 8)]


@pytest.fixture
def read(tmp_path):
    def read(content, column="", *, labels=None, signed=False):
        (tmp_path / "data.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_column("data.txt" + column, base=tmp_path, layout=Layout(labels=labels), signed=signed)

    return read


def values(column):
    exact = list(map(F, column.doubles)) if column.exact is None else list(column.exact)
    assert column.doubles.tolist() == list(map(float, exact))
    return exact if column.labels is None else dict(zip(column.labels, exact, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        "the,12000\nnan,3400\nzoo,75",
        "word,count\r\nthe,12000\r\nnan,3400\r\nzoo,75\r\n",
        "word,count\rthe,12000\rnan,3400\rzoo,75\r",
        "word\tcount\nthe\t12,000\nnan\t3,400\nzoo\t75\n",
        "the 12000\nnan 3400\nzoo 75\n",
        "the 12,000\nnan 3,400\nzoo 75\n",
        "  12000 the\n   3400 nan\n     75 zoo\n",
        "the: 12000\nnan: 3400\nzoo: 75\n",
        "Word counts\nword count\nthe 12000\nnan 3400\nzoo 75\n",
        "Word counts, 2018\nword,count\nthe,12000\nnan,3400\nzoo,75\n",
        "Word counts,\n,\nthe,12000\nnan,3400\nzoo,75\n,\n",
        "Exported,2024\nRows,3\n\nword,count\nthe,12000\nnan,3400\nzoo,75\n",
        '# it says, "hello\nthe,12000\n\n# more\nnan,3400  # odd\n   \nzoo,75\n',
        'word,count\n"the","12,000"\n"nan","3,400"\n"zoo","75"\n',
        "word;count\nthe;12.000,0\nnan;3.400\nzoo;75\n",
        "sep=;\nword;count\nthe;12\u00a0000\nnan;3'400\nzoo;75\n",
        ",word,count\n0,the,12000\n1,nan,3400\n2,zoo,75\n",
        ",word,count\n7,the,12000\n2,nan,3400\n4,zoo,75\n",
        ",0\nthe,12000\nnan,3400\nzoo,75\n",
        "0,1\nthe,12000\nnan,3400\nzoo,75\n",
        '"word" "count"\n"1" "the" 12000\n"2" "nan" 3400\n"3" "zoo" 75\n',
        "word , count,\nthe , 1.2e4,\nnan , 3400.0,\nzoo , 75,\n",
        "word,count\nthe,12000\nnan,3400\nzoo,75\nTotal,15475\n",
        "| word | count |\n|---|--:|\n| the | 12000 |\n| nan | 3400 |\n| zoo | 75 |\n",
        "the,nan,zoo\n12000,3400,75\n",
        '{"the": 12000, "nan": "3,400", "zoo": 75}',
        "Counter({'the': 12_000, 'nan': 3400, 'zoo': 75})",
        "[('the', 12000), ('nan', 3400), ('zoo', 75)]",
        '[{"w": "the", "c": 12000}, {"c": 3400, "w": "nan"}, {"w": "zoo", "c": 75}]',
        '{"word": ["the", "nan", "zoo"], "count": [12000, 3400, 75]}',
    ],
)
def test_labelled_layouts(read, content):
    assert values(read(content)) == WORDS


@pytest.mark.parametrize(
    "content",
    [
        "0.5 \n0.3 \n0.125 \n",
        "Eigenvalues of run 7\nvalue\n0.5\n0.3\n0.125\n",
        "% made by hand\n5d-1\n.3\n1/8\n",
        "0.5,0.3,0.125",
        "0.5, 0.3, 0.125,\n",
        "0.5 0.3 0.125",
        "0,5;0,3;0,125",
        "0,5 0,3 0,125",
        "0,5\n0,3\n0,125\n",
        'p\n"0,5"\n"0,3"\n"0,125"\n',
        "50%\n30 %\n12.5%\n",
        "50 %\n30 %\n12.5 %\n",
        ",0\n0,0.5\n1,0.3\n2,0.125\n",
        '"","x"\n"1",0.5\n"2",0.3\n"3",0.125\n',
        "0    0.5\n1    0.3\n2    0.125\ndtype: float64\n",
        "```\n[0.5, 0.3, 0.125]\n```\n",
        "[0.5   0.3\n 0.125]",
        "mu = np.array([0.5, 0.3,\n  0.125], dtype=float32)",
        "[np.float64(0.5), Fraction(3, 10), 1/8,]",
        "[[0.5], [0.3], [0.125]]",
        "[0.5  +0.j 0.3  +1.e-17j 0.125-0.j]",
        " (5.0e-01+0.0e+00j)\n (3.0e-01-2.0e-18j)\n (1.25e-01+0.0e+00j)\n",
        '{"name": "run", "values": [0.5, 0.3, 0.125]}',
    ],
)
def test_unlabelled_layouts(read, content):
    assert values(read(content)) == SHARES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings(read, encoding):
    assert values(read("café;0,5\r\n€;0,25\r\n".encode(encoding))) == {"café": F(1, 2), "€": F(1, 4)}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("nan 5\nnull 4\nNA 3\n's 2\nNaN 1\n", {"nan": 5, "null": 4, "NA": 3, "'s": 2, "NaN": 1}),
        ('" 9\nthe 5\n, 4\n1 3\n" 2\n', {'"': 11, "the": 5, ",": 4, "1": 3}),
        ('"\t9\nthe\t5\n"a\t2\n', {'"': 9, "the": 5, '"a': 2}),
        ("New York 9\nRome 5\nSan José del Cabo 2\n", {"New York": 9, "Rome": 5, "San José del Cabo": 2}),
        ("route 66,400\nroute 5,300\n", {"route 66": 400, "route 5": 300}),
        ("12:30,9\n13:45,5\n", {"12:30": 9, "13:45": 5}),
        ("#love,9\n#1,5\n# note\n%,2\n", {"#love": 9, "#1": 5, "%": 2}),
        ('"a,\nb",9\n[c],5\n', {"a,\nb": 9, "[c]": 5}),
        ('"a 1\nx"\t9\nb\t5\n', {"a 1\nx": 9, "b": 5}),
        ("[bold]x,9\n(y),5\n", {"[bold]x": 9, "(y)": 5}),
        ("cafe\u0301,9\ncafé,5\n", {"café": 14}),
        ("a,9\nb,5\ntotal,2\n", {"a": 9, "b": 5, "total": 2}),
        ('a,"5,000"\n', {"a": 5000}),
    ],
)
def test_labels_are_text(read, content, expected):
    assert values(read(content)) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no finite numbers"),
        ("word,a,b\nx,1,4\ny,2,5\nz,3,6\n", "line 2: several.*2 'a', 3 'b'.*data.txt:3"),
        ("1,4\n2,5\n4,6\n", "several columns"),
        (",count\n7,100\n3,50\n", "`labels"),
        ("word,count\na,1\nb,\n", "line 3.*empty"),
        ("a,\nb,1\nc,2\n", "line 1.*empty"),
        ('0.5\n""\n0.2\n', "line 2.*empty"),
        ("0.5,,0.2", "entry 2.*empty"),
        ("word,count\na,many\nb,1\n", "line 2.*many"),
        ("a,about 12\nb,1\n", "line 1.*about 12"),
        ("a\tabout 12\nb\t1\n", "line 1.*about 12"),
        ("0.5x\n0.3\n", "line 1"),
        ("0.5 x\n0.3\n0.2\n", "line 1"),
        ("nan\n0.3\n", "line 1.*nan"),
        ("0.5\n#DIV/0!\n0.3\n", "line 2"),
        ("0.5\n\n-inf\n", "line 3.*inf"),
        ("0.5\n1/0\n", "line 2"),
        ("0.5\n10²\n", "line 2"),
        ("0.5\n\n-0.1\n", "line 3.*negative"),
        ("1000000000000\n-1\n", "line 2.*negative"),
        ("1e-400\n-1e-400\n", "line 2.*negative"),
        ("0.5\n0.3+0.1j\n", "line 2.*imaginary"),
        ("a;1.250\nb;2.500\n", "ambiguous"),
        ("a;1,250\nb;2,500\n", "ambiguous"),
        ("a\t1,250\nb\t2,500\n", "ambiguous"),
        ("a;0.5\nb;0,25\n", "one way"),
        ("50%\n30\n", "no % sign"),
        ("a,1\nb,12,000\nc,3\n", "line 2 has 3 columns"),
        ("a 1\nb\nc 3\n", "line 2 has 1 column"),
        ('a,1\n"b,2\nc,3\n', "line 2.*quotation"),
        ("word,2018\nthe,5\nof,3\n", "line 1.*ambiguous"),
        ("0.5 GHz\n0.3 GHz\n", "same text"),
        ("[0.5, 0.3", "brackets are closed"),
        ("[0.5 0.3 ... 0.1]", "left out in printing"),
        ("[1,000, 2]", "comma"),
        ("[0,5 0,3]", "separated"),
        ("[0.5, null]", "entry 2"),
        ("[0.5, true]", "entry 2"),
        ("[[1, 2], [3, 4]]", "several columns"),
        ("[__import__('os').getpid()]", "not a finite number"),
        ("[" * 100_000 + "]" * 100_000, "nest"),
        ("1\n1e999999999\n", "line 2.*exponent"),
        ("1\n1e-" + "9" * 100, "line 2.*exponent"),
        ("1\n" + "9" * 100_000, "line 2.*longer"),
        (b"\x1f\x8b\x08\x00", "compressed"),
        (b"\x80\x04\x95", "pickle"),
        (bytes(1000), "binary data"),
        (b"a\x81\x8d,1", "neither text"),
        ("a,1\nb,2\n".encode("utf-16-le"), "byte-order mark"),
        ("oak,9\n#elm,5\nash,2\n", "line 2.*row or a comment"),
        ("the 9\n# 5\nof 2\n", "line 2.*row or a comment"),
        ('a,1\n",9\nthe,5\n",2\n', "line 2.*quotation mark"),
        ("a,9\nb,5\nTotal,20\n", "line 3.*may be a total"),
        ("Ann,F,7\nBo,M,3\nAnn,M,2\nCy,F,1\n", "could be the labels"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refusals(read, content, words):
    with pytest.raises(InputError, match=words) as refusal:
        read(content)
    assert "data.txt" in str(refusal.value)


def test_columns_by_name_and_number(read):
    table = "id,Old,2018\n7,1,4\n9,2,5\n"
    assert values(read(table, ":old")) == values(read(table, ":2")) == [1, 2]
    assert values(read(table, ":2018", labels="id")) == {"7": 4, "9": 5}
    assert values(read("id,count\n007,4\n7,5\n", labels="1")) == {"007": 4, "7": 5}
    assert values(read("# mu lam\n1 4\n2 5\n", ":lam")) == [4, 5]
    assert values(read("w\n3\n2\n", labels="id")) == [3, 2]
    with pytest.raises(InputError, match="did you mean Old"):
        read(table, ":olds")


def test_repeated_labels_are_summed_exactly(read):
    column = read("Ann,F,0.1\nBo,M,1/3\nAnn,M,0.2\nCy,F,1\n", labels="1")
    assert values(column) == {"Ann": F(3, 10), "Bo": F(1, 3), "Cy": 1}
    assert column.total() == F(49, 30)
    assert "1 repeated label" in column.notes[0]


@pytest.mark.parametrize(
    ("content", "label"),
    [("a,9\n#b,5\nc,2\n", "#b"), ("a 9\n# 5\nc 2\n", "#"), ("a,1\nb,1\nTotal,5\n", "Total")],
)
def test_naming_the_labels_settles_that_a_row_is_data(read, content, label):
    assert values(read(content, labels="1"))[label] == 5


def test_a_number_that_is_another_columns_name_is_refused(read):
    table = ",0,1\na,0.5,7\nb,0.25,9\n"
    with pytest.raises(InputError, match="name=1 or number=1"):
        read(table, ":1")
    assert values(read(table, ":name=1")) == values(read(table, ":number=3")) == {"a": 7, "b": 9}


def test_ids_in_another_order_are_not_paired_by_position(read):
    first, second = read("id,n\n7,5\n9,3\n4,1\n", ":n"), read("id,n\n9,6\n7,2\n4,1\n", ":n")
    assert align([first, first], []).labels is None
    with pytest.raises(InputError, match="labels=1"):
        align([first, second], [])


def test_exact_values_are_kept_only_where_doubles_lose_them(read):
    assert read("3\n2.0\n0e999999999\n").exact is None
    assert list(read("9007199254740993\n1.00000000000000000001\n").exact) == [2**53 + 1, 1 + F(1, 10**20)]
    wide = read("1e400\n1e-400\n")
    assert wide.doubles.tolist() == [float("inf"), 0]
    assert wide.total() == 10**400 + F(1, 10**400)


def test_signs_and_order(read):
    cleaned = read("-1e-17\n0.25\n0.5\n")
    assert values(cleaned) == [0, F(1, 4), F(1, 2)]
    assert "round-off" in cleaned.notes[0]
    assert "ascending" in cleaned.notes[1]
    weights = read("−2\n-1e-17\n1\n", signed=True)
    assert (values(weights), weights.notes) == ([-2, F(-1, 10**17), 1], ())


def test_paths(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n3,4\n")
    (tmp_path / "a.csv:y").write_text("9\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x,y\n5,6\n7,8\n")))
    for spec, expected in {"a.csv:x": [1, 3], "a.csv:y": [9], "-:x": [5, 7], "-:y": [6, 8]}.items():
        assert values(read_column(spec, base=tmp_path, signed=True)) == expected
    for spec, words in {"b.csv:x": "did you mean a.csv", ".": "folder", "a\0": "no file"}.items():
        with pytest.raises(InputError, match=words):
            read_column(spec, base=tmp_path, signed=True)


def test_saved_regulariser(read):
    start = "# boundcalc regulariser, format 1\n# k = 3\n"
    labels = ["#1", "7", "=a", "'s", ' x\r\n",', "", "\x1b[0m", "\t", "Total"]
    stream = io.StringIO(newline="")
    rows = [("'" * label.startswith(tuple("=+-@\t\r'")) + label, "1/3") for label in labels]
    csv.writer(stream).writerows([("label", "gamma"), *rows])
    assert values(read(start + stream.getvalue(), labels="word")) == dict.fromkeys(labels, F(1, 3))
    assert values(read(start + "label,gamma\n7,0.5\n")) == {"7": F(1, 2)}
    assert values(read(start.replace(",", ";") + "label;gamma\n'-7;0,5\n")) == {"-7": F(1, 2)}
    assert values(read(start + "Gamma,Label,Remark\n0.5,a,seen\n")) == {"a": F(1, 2)}
    with pytest.raises(InputError, match="header"):
        read(start + "gamma\n0,5\n")
    rising = read(start + "gamma\n0\n2\n")
    assert (values(rising), rising.notes) == ([0, 2], ())
    with pytest.raises(InputError, match='format "2"'):
        read(start.replace("format 1", "format 2") + "gamma\n1\n")
