import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastsearch.io import delimited, tables
from fastsearch.io.dataset import Layout, Request
from fastsearch.io.predictions import write_predictions
from fastsearch.io.reading import read

X, Y = [[1.5, 2], [4, -5.25], [7, 8]], [3, 6, 9]
PLAIN = "a,b,y\n1.5,2,3\n4,-5.25,6\n7,8,9\n"


@pytest.fixture
def table(tmp_path):
    def table(content, name="data.csv", **flags):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(Request(tmp_path / name, **{"fitting": True, "target": ["y"]} | flags))

    return table


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (PLAIN, {}),
        (PLAIN.replace(",", "\t"), {"name": "data.TSV"}),
        (PLAIN.replace(",", "\t"), {"sep": "\t"}),
        (PLAIN.replace(",", ";"), {}),
        (PLAIN.replace(",", ", "), {}),
        (PLAIN.replace(",", " "), {"sep": " ", "name": "data.txt", "format": "csv"}),
        (PLAIN.replace("\n", "\r\n").strip(), {}),
        ("\ufeff" + PLAIN, {}),
        (PLAIN.encode("utf-16"), {"encoding": "utf-16"}),
        ("My export\n\nof today\n" + PLAIN + "\n\n", {}),
        ("Export;;\n" + PLAIN.replace(",", ";"), {"skip": 1}),
        ("Export;;\n;;\n\nBy:;me;\n" + PLAIN.replace(",", ";"), {}),
        ("Export, of today\n\n" + PLAIN, {"sep": ","}),
        ('"Export\nof today",,\n' + PLAIN, {}),
        ("sep=;\n" + PLAIN.replace(",", ";"), {}),
        ("\n\n" + PLAIN, {}),
        ("Title\n\n" + PLAIN, {"skip": 1}),
        ("  \n" + PLAIN.replace("\n4", "\n \t \n4") + " ", {}),
        ((PLAIN + "  \n").replace(",", "\t").replace("\n", "\r\n"), {}),
        (PLAIN.replace("\n", ",\n").replace("y,", "y"), {}),
        (PLAIN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (gzip.compress(PLAIN.encode()), {"name": "data.csv.GZ"}),
        (PLAIN.replace("3\n", "3\r\n").replace("6\n", "6\r"), {}),
        (PLAIN.replace(",", ";").replace(".", ","), {}),
        (PLAIN.replace(",", "\t").replace(".", ","), {}),
        (PLAIN.replace(",", ";").replace("1.5", "1.500"), {}),
        (PLAIN.replace(",", "§"), {"sep": "§"}),
        (PLAIN.replace("1.5", '"1,5"').replace("-5.25", '"-5,25"'), {"decimal": ","}),
        (PLAIN.replace("-", "\N{MINUS SIGN}"), {}),
        (PLAIN.replace("6", "6,,"), {}),
        ('"a", "b" , y\n1.5, "2",3\n4,-5.25,6\n7,8,9\n', {}),
        ("Title\n  a       b   y\n1.5       2   3\n  4   -5.25\t6 \n  7       8   9\n", {}),
        (("\ufeff" + PLAIN).encode("utf-16-be"), {"encoding": "utf-16"}),
        (("Prix en €\n" + PLAIN).encode("cp1252"), {"encoding": "cp1252"}),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, dict) else "",
)
def test_dialects_give_the_same_numbers(table, content, flags):
    data = table(content, **flags)
    assert data.layout == Layout(2, ["a", "b"])
    assert_array_equal(data.X, X)
    assert_array_equal(data.y, Y)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (PLAIN.replace("-5.25", ""), {}, "'b', row 2 .* missing"),
        (PLAIN.replace("-5.25", "NaN"), {}, "'b', row 2 .*'NaN' is not a finite"),
        (PLAIN.replace("-5.25", "1e999"), {}, "'b', row 2 .*'1e999' is not a finite"),
        (PLAIN.replace("7", "red"), {}, "'a', row 3 .*'red'.*--ignore"),
        (PLAIN.replace("4,", "#4,"), {}, "'a', row 2 .*'#4'"),
        (PLAIN.replace("9", "cat"), {}, "'y', row 3 .*classifier"),
        (PLAIN.replace("9", ""), {"labels": True}, "'y', row 3 .* missing"),
        ("Export;of;today\n" + PLAIN.replace(",", ";"), {}, "found: 'Export'.*--skip"),
        (PLAIN.replace("1.5", '"1,5"'), {}, "'1,5'.*found: 'a', 'b', 'y'.*--decimal"),
        (PLAIN.replace("7", "2020_01"), {}, "'a', row 3 .*'2020_01'"),
        (PLAIN.replace("7", "TRUE"), {}, "'a', row 3 .*'TRUE'"),
        ("a;y\n950;1\n1.200;2\n", {}, "'a', row 2 .*'1.200' a fraction.*thousands"),
        ("a\ty\n1,200\t1\n950\t2\n", {}, "'1,200' a fraction.*--decimal ,"),
        ("a;y\n1,5;1.200\n2,5;950\n", {}, "'y', row 1 .*'1.200'"),
        ('a,y,note\n1,2,"x\n3,4,y\n', {"ignore": ["note"]}, "Line: 2. A quote"),
        ('a,y,note\n1,2,"x\n3,4,"y"\n', {"ignore": ["note"]}, "Line: 2. A quote"),
        ('y\n1\n""\n2\n', {"fitting": False, "target": ()}, "row 2 .*missing"),
        (gzip.compress(PLAIN.encode(), 0).replace(b"1.5", b"1.6"), {"name": "a.csv.gz"}, "CRC"),
        (gzip.compress(PLAIN.encode())[:-4], {"name": "a.csv.gz"}, "ended before"),
        (PLAIN.replace(",", ";"), {"decimal": ","}, "'1.5' is not"),
        ("g,a,y\nu,1,4\nv,2,5\nu,2,3\nv,3,6\nTotal,8,18\n", {}, "last row holds the totals"),
        (PLAIN + "Total 3\n", {}, "Line: 5.*footer"),
        (PLAIN + "  \nTotal 3\n", {}, "Line: 6.*footer"),
        (PLAIN + "  \n1,2,3,4\n", {}, "Line: 6"),
        (PLAIN + "1,2,3,4\n", {}, "Line: 5"),
        (PLAIN.replace(",6", ""), {}, "Line: 3"),
        (PLAIN.replace("a,b,y", "ab,Ab,y"), {"target": ["AB"]}, "More than one .* 'AB'"),
        (PLAIN, {"weight": "y"}, "'y' would be used twice"),
        (PLAIN.replace("a,b,y\n", ""), {"target": ["3"]}, "only numbers.*--no-header"),
        (PLAIN.replace("b", "a"), {}, "More than one column is named 'a'"),
        (PLAIN.replace("a", "é").encode("latin-1"), {}, "--encoding"),
        (PLAIN, {"target": []}, "--target.*'a', 'b', 'y'"),
        (PLAIN, {"ignore": ["c"]}, "No column is named 'c'"),
        (PLAIN, {"ignore": ["a", "b"]}, "No column is left"),
        (PLAIN, {"name": "data.txt"}, "read as svmlight.*--format"),
        (PLAIN, {"name": "data.parquet"}, "data.parquet"),
        (PLAIN, {"name": "data.npy"}, "not a whole .npy"),
        (PLAIN, {"layout": Layout(3)}, "2 features, but the model has 3"),
        ("a,b,y\n", {}, "no rows"),
        ("\n\n", {}, "No header"),
        ("", {}, "is empty"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_tables_name_the_cause(table, content, flags, message):
    with pytest.raises(ValueError, match=message):
        table(content, **flags)


def test_names_match_in_another_letter_case_with_a_note(table):
    content = PLAIN.replace("a,b,y", "A,B\u00a0 c,Y")
    with pytest.warns(UserWarning, match="is taken for"):
        data = table(content, layout=Layout(2, ["b c", "a"]))
    assert (data.X[:, ::-1].tolist(), data.y.tolist()) == (X, Y)
    with pytest.warns(UserWarning, match="is taken for"):
        assert table(content, ignore=["a"]).X.shape == (3, 1)
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="'a' would be used twice"):
        table(PLAIN, layout=Layout(2, ["a", "A"]))


def test_truth_values_are_numbers(table):
    assert table("a,y\nTRUE,1\nfalse,2\nTrue,3\n").X.tolist() == [[1], [0], [1]]


@pytest.mark.parametrize("first", ["", "so"])
def test_a_mostly_filled_last_column_with_no_name_is_left_out(table, first):
    with pytest.warns(UserWarning, match="no name"):
        assert table(f"a,b,y,\n1.5,2,3,{first}\n4,-5.25,6,ok\n7,8,9,ok\n").X.tolist() == X


def test_blank_lines_in_one_column_are_skipped(table):
    assert table("a\n1\n\n  \n2\n", fitting=False, target=()).X.tolist() == [[1], [2]]


@pytest.mark.parametrize("block", [20, 1 << 20])
def test_long_cells_and_quoted_line_ends_cross_blocks(table, monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    notes = ["so", "x" * 140_000, '"' + 'one, ""two""\n' * 20 + '"', "5'6\" tall"]
    rows = "".join(f"{i},{note},{-i}\n" for i, note in enumerate(notes))
    assert table("a,note,y\n" + rows, ignore=["note"]).y.tolist() == [0, -1, -2, -3]


def test_a_row_past_the_limit_is_refused(table, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 20)
    monkeypatch.setattr(delimited, "LONGEST_ROW", 100)
    with pytest.raises(ValueError, match="limit of 100"):
        table(PLAIN + "1" * 200)


def test_a_wide_table(table):
    wide = pd.DataFrame(np.arange(6000.0).reshape(2, -1)).add_prefix("x")
    assert_array_equal(table(wide.to_csv(index=False), target=["x0"]).X, wide.iloc[:, 1:])


def test_parquet_names_keep_their_case_and_an_index_is_no_feature(table):
    frame = pd.DataFrame({"Y": [1, 2], "b": [3, 4], "y": [5, 6], "id": [9, 7]}).set_index("id")
    for index in "id", None, "__null_dask_index__":
        data = table(frame.rename_axis(index).to_parquet(), name="data.parquet")
        assert (data.layout.names, data.y.tolist()) == (["Y", "b"], [5, 6])


def test_a_late_line_of_spaces_is_skipped(table):
    assert len(table("a,y\n" + "1,2\n" * 50_000 + "  \n3,4\n").X) == 50_001


def test_a_late_fraction_is_not_rounded(table):
    assert table("a,y\n" + "1,2\n" * 50_000 + "0.4,2\n").X[-1, 0] == 0.4


def test_a_late_fault_is_found_at_its_row(table, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 5000)
    with pytest.raises(ValueError, match=r"'a', row 50001 .*'x'"):
        table("a,y\n" + "1,2\n" * 50_000 + "x,2\n")
    with pytest.raises(ValueError, match="Line: 50002"):
        table("a,y\n" + "1,2\n" * 50_000 + "1,2,3\n")


def test_a_large_table_becomes_a_memory_map_in_order(table, monkeypatch):
    monkeypatch.setattr(tables, "IN_MEMORY", 1000)
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    data = table("a,y,b\n" + "".join(f"{i},{2 * i},{-i}\n" for i in range(5000)))
    assert isinstance(data.X, np.memmap)
    assert_array_equal(np.column_stack([data.X, data.y]), np.arange(5000)[:, None] * [1, -1, 2])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["yes", "no"], ["yes", "no"]), (["007", "1"], ["007", "1"]), (["-1", "1"], [-1, 1])],
)
def test_labels_keep_their_spelling(table, labels, expected):
    assert table("a,y\n1,{}\n2,{}\n".format(*labels), labels=True).y.tolist() == expected


@pytest.mark.parametrize(
    ("labels", "note"), [("1 1.0", "spelling"), ("dog Dog.", "spelling"), ("cat NA", "'NA' counts")]
)
def test_doubtful_labels_are_noted(table, labels, note):
    with pytest.warns(UserWarning, match=note):
        table("a,y\n1,{}\n2,{}\n".format(*labels.split()), labels=True)


def test_an_accent_is_one_label_however_it_is_stored(table):
    assert set(table("a,y\n1,\u00e9\n2,e\u0301\n", labels=True).y) == {"\u00e9"}


def test_a_real_target_is_refused_as_classes(table):
    with pytest.raises(ValueError, match="50 classes in 50 rows"):
        table("a,y\n" + "".join(f"1,{i}.5\n" for i in range(50)), labels=True)


def test_empty_rows_and_nameless_columns_are_left_out_with_a_note(table):
    with pytest.warns(UserWarning, match="no name"), pytest.warns(UserWarning, match="empty"):
        data = table(",a,b,y\n0,1.5,2,3\n, ,,\n1,4,-5.25,6\n2,7,8,9\n")
    assert_array_equal(data.X, X)


def test_names_are_only_text(table):
    names = ['x"); DROP TABLE t; --', "it's", "A", "a", "$path", "#1"]
    header = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    data = table(f"{header},y\n1,2,3,4,5,6,7\n", layout=Layout(6, names[::-1]))
    assert data.X.tolist() == [[6, 5, 4, 3, 2, 1]]


def test_a_path_is_not_a_pattern(table, tmp_path):
    (tmp_path / "year=2020").mkdir()
    table("a,b,y\n0,0,0\n", name="year=2020/it's1.csv")
    assert_array_equal(table(PLAIN, name="year=2020/it's[1].csv").X, X)


def test_no_header(table):
    data = table(PLAIN.replace("a,b,y\n", ""), no_header=True, target=["3"])
    assert_array_equal(data.X, X)


def test_parquet(table):
    frame = pd.DataFrame({"a": [1, 2], "b": [True, False], "w": [0.5, 2], "y": ["u", "v"]})
    data = table(frame.to_parquet(), name="data.parquet", labels=True, weight="w")
    assert (data.X.tolist(), list(data.y), list(data.extras["sample_weight"])) == (
        [[1, 1], [2, 0]],
        ["u", "v"],
        [0.5, 2],
    )
    for column in [1, None], pd.to_datetime(["2020-01-01"] * 2), [[1], [2]]:
        with pytest.raises(ValueError, match="Column 'b', row"):
            table(frame.assign(b=column).to_parquet(), name="data.parquet", labels=True)


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ("1 0:1 1:2 2:3", "1 1:5", [0, 5, 0]),
        ("1 1:1 2:2 3:3", "1 2:5", [0, 5, 0]),
        ("1 1:1 3:3", "1 1:4 3:6", [4, 0, 6]),
    ],
)
def test_svmlight_columns_do_not_shift(table, train, test, expected):
    layout = table(train, name="train", target=()).layout
    assert table(test, name="test", target=(), layout=layout).X.toarray().tolist() == [expected]


def test_svmlight_features_that_training_never_saw_are_noted(table):
    layout = table("1 1:1 2:2", name="train", target=()).layout
    with pytest.warns(UserWarning, match="features, 1 to 2: 2"):
        data = table("1 0:9 1:4 2:5 3:9", name="test", target=(), layout=layout)
    assert data.X.toarray().tolist() == [[4, 5]]


def test_svmlight_first_index_is_not_guessed_for_another_model(table):
    with pytest.raises(ValueError, match="--first-index"):
        table("1 1:4", name="test", target=(), layout=Layout(2))
    data = table("1 1:4", name="test", target=(), layout=Layout(2), first_index=0)
    assert data.X.toarray().tolist() == [[0, 4]]


def test_labels_are_written_as_text():
    file, labels = io.StringIO(), np.array(["=1+1", "+1", "-", 'a,"b"', "007"], object)
    with pytest.warns(UserWarning, match="apostrophe"):
        write_predictions(file, {"prediction": labels})
    assert file.getvalue().splitlines() == ["prediction", "'=1+1", "+1", "-", '"a,""b"""', "007"]


@pytest.mark.parametrize("label", ["a\r=1", "a;=1", "a\t=1"])
def test_a_label_cannot_open_a_cell_of_its_own(label):
    file = io.StringIO()
    write_predictions(file, {"prediction": np.array([label]), "p": np.array([0.5])})
    assert file.getvalue() == f'"prediction","p"\n"{label}",0.5\n'


@pytest.mark.parametrize("seed", range(12))
def test_what_the_csv_module_writes_is_read_back(table, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(delimited, "BLOCK", int(rng.choice([400, 1 << 20])))
    pieces = ["a", "b c", '"', ",", ";", "\t", "\n", ' "', '", "', "1.5", "|", "é"]
    notes = ["x" + "".join(rng.choice(pieces, rng.integers(4))) + "x" for _ in range(60)]
    numbers = rng.normal(size=(60, 2)).round(4)
    file = io.StringIO()
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC][seed % 3]
    writer = csv.writer(file, delimiter=",;\t|"[seed % 4], quoting=quoting)
    order = rng.permutation(3)
    rows = [["a, b", "y", "note"], *zip(*numbers.T.tolist(), notes, strict=True)]
    writer.writerows([row[j] for j in order] for row in rows)
    data = table(file.getvalue(), strata="note")
    assert_array_equal(np.column_stack([data.X, data.y]), numbers)
    assert data.extras["strata"].tolist() == notes
