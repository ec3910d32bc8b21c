"""Reading users' files: totals, units, labels, formats, counts and benchmarks."""

import gzip
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from cases import ROOT

import jaxbai as jb
from jaxbai.tables import read_table
from jaxbai.tables.tasks import read_scores

FILES = ROOT / "tests/files"


@pytest.fixture
def file(tmp_path):
    def write(text):
        """Rows may be given on one line, with " / " between them."""
        path = tmp_path / "log.csv"
        path.write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")
        return path

    return write


def means(path, reward="sales", **options):
    bandit = jb.Empirical.from_csv(path, arm="page", reward=reward, **options)
    return dict(zip(bandit.labels, bandit.means.round(9), strict=True))


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        ("totals-last", 8, (1 / 3, 2 / 3)),
        ("totals-first", 2, (1 / 3, 2 / 3)),
        ("subtotals", 5, (2 / 3, 1)),
    ],
)
def test_totals_are_refused_until_the_user_says_what_to_do(name, line, expected):
    path = FILES / f"{name}.csv"
    with pytest.raises(ValueError, match=f"line {line}: .*row of totals.*totals='skip' or 'keep'"):
        means(path)
    with pytest.raises(ValueError, match=f"row {line - 2}: .*row of totals"):
        jb.Empirical.from_frame(pd.read_csv(path), arm="page", reward="sales")
    assert list(means(path, totals="skip").values()) == pytest.approx(expected)
    assert max(means(path, totals="keep").values()) == 3


@pytest.mark.parametrize(
    "rows",
    [
        "a,1 / a,0 / a,0 / b,1 / b,1 / b,0 / Yhteensä,3",
        "Σ,803.36 / a,124.45 / b,678.91",
        "a,1 / Total,3 / b,2",
        "a,1 / a,0 / b,1 / b,1 / Average,0.75",
        "a,-4 / a,1 / b,2 / b,-1 / GRAND_TOTAL,-2",
        "a,1 / a,2 / Subtotal,3 / b,1 / b,0 / Subtotal,1 / Total,4",
        "a,1 / a,2 / a,2 / a Σ,5 / b,1 / b,0 / b,3 / b Σ,4",
        "a,1 / a,2 / a,2 / Välisumma,5 / b,1 / b,0 / b,3 / Välisumma,4",
        "a,1 / b,1 / a,2 / b,0 / a,2 / b,3 / a,5 / b,4",
        "a,1 / b,1 / Total,2 / a,0 / b,1 / Total,1",
        "a,0.5 / b,0.7 / Total,90",
    ],
)
def test_other_kinds_of_total(file, rows):
    path = file(f"page,sales / {rows}")
    with pytest.raises(ValueError, match="row of totals"):
        means(path)
    assert list(means(path, totals="skip")) == ["a", "b"]


@pytest.mark.parametrize(
    "rows",
    [
        "a,1 / a,0 / b,0 / b,0 / c,1",
        "a,1 / b,2 / c,3",
        "a,10 / b,20 / c,30 / d,60",
        "a,1 / a,1 / b,2",
        "a,0 / b,0 / c,0",
        "a,1 / a,2 / a,3 / b,2 / b,4 / b,6 / c,3 / c,6 / c,9",
        "a,1 / b,1 / c,2 / d,4 / e,8 / f,16",
        "a,5.2371 / a,5.2371 / b,1.1793 / b,1.1793",
        "none,0 / some,1 / all,1",
        "mean,1 / mean,0 / max,1 / max,1 / sum,0 / sum,1",
        "gpt,1 / gpt,0 / gpt turbo,1 / other,0",
        "Total,7 / Shell,2 / BP,3",
    ],
)
def test_honest_rows_that_happen_to_add_up(file, rows):
    path = file(f"page,sales / {rows}")
    assert means(path) == means(path, totals="keep")


def test_no_table_of_zeros_and_ones_has_totals():
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 14, 150):
        arms = np.sort([0, 1, *rng.integers(5, size=size)])
        frame = pd.DataFrame({"a": arms, "r": rng.random(size + 2) < rng.random()})
        assert len(read_table(frame, labels={"arm": "a"}, numbers={"reward": "r"})) == size + 2


def test_lines_are_right_after_skipped_totals(file):
    path = file("page,sales / a,1 / a,2 / a Total,3 /  / b,9 / b,0 / b Total,9")
    with pytest.raises(ValueError, match="line 6: sales is '9', outside"):
        means(path, totals="skip", rewards=jb.Bounded(0, 5))


def test_invisible_marks_make_no_arms(file):
    assert means(FILES / "invisible-marks.csv") == {"home": 0.5, "shop": 1}
    path = file("pa\u00adge,sales / \u200ea,\u200e1 / a\u200d,0 / 👩\u200d💻,1 / 👩💻,0")
    assert means(path) == {"a": 0.5, "👩\u200d💻": 1, "👩💻": 0}


def test_percentages_and_currencies(file):
    path = FILES / "percent-and-currency.csv"
    bandit = jb.Empirical.from_csv(path, arm="page", reward="share", cost="price")
    np.testing.assert_allclose(bandit.averages, [[0.15, 0.4], [0.15, 0.25]])
    path = file("page;sales / a;1.234,50 € / b;-€2,5 / c;(3,25 €) / d;0")
    assert means(path) == {"a": 1234.5, "b": -2.5, "c": -3.25, "d": 0}


@pytest.mark.parametrize("cells", ["$1 €2", "10% 20", "0.1 20%", "$1 1$2", "1 $", "1 5%%"])
def test_units_that_leave_doubt(file, cells):
    with pytest.raises(ValueError, match="line 3: sales is"):
        means(file("page,sales / a,{} / b,{}".format(*cells.split())))


def test_quotation_marks_in_notes(file):
    assert means(FILES / "quotes.tsv") == {"home": 0.5, "shop": 1}
    with pytest.raises(ValueError, match=r"line 3: .*stray quotation mark"):
        means(file('page,sales,note / a,1, / a,0,"hi / b,0, / b,0,5" screen / b,1,'))


@pytest.mark.parametrize("cell", ["x" * 200_000, '"' + "x,\n" * 70_000 + '"'], ids=["one", "many"])
def test_a_long_unused_cell(file, cell):
    text = f"page,note,sales / a,{cell},1 / b,,0"
    assert means(file(text)) == {"a": 1, "b": 0}
    with pytest.raises(ValueError, match=f"line {4 + cell.count(chr(10))}: sales is 'x'"):
        means(file(f"{text} / b,,x"))


def test_rates_with_weights_name_both_readings(file):
    path = FILES / "daily-rates.csv"
    rounded = file("page,rate,visitors / a,0.031,2137 / b,0.034,1999")
    for each in (path, rounded):
        with pytest.raises(ValueError, match=r"line 2: .*count='visitors'.*repeated=True"):
            means(each, "rate", weight="visitors")
    expected = pytest.approx({"home": 163 / 5500, "shop": 185 / 5500}, abs=1e-9)
    assert means(path, "rate", weight="visitors", repeated=True) == expected
    assert means(path, "rate", count="visitors") == expected
    bandit = jb.Empirical.from_csv(path, arm="page", reward="rate", count="visitors")
    assert bandit.rows.reward.tolist() == [0, 1, 0, 1]
    levels = file("page,sales,n / a,0,10 / a,0.5,20 / b,0,30 / b,0.5,10")
    assert means(levels, weight="n") == pytest.approx({"a": 1 / 3, "b": 1 / 8})


def test_counts_are_pulls_of_zero_or_one():
    frame = pd.DataFrame({"a": list("xyxz"), "r": [3, 0, 4, 5], "n": [10, 7, 30, 5]})
    bandit = jb.Empirical.from_frame(frame, arm="a", reward="r", count="n")
    assert bandit.means.tolist() == [7 / 40, 0, 1]
    assert bandit.rows.reward.tolist() == [0, 1, 0, 1]
    assert not bandit.rewards.from_data
    for change, message in (
        ({"r": [3, 8, 4, 5]}, "row 1: .*from 0 to that count"),
        ({"r": [3, 0, 4.5, 5]}, "row 2: .*whole number"),
        ({"n": [10, 7.5, 30, 5]}, "row 1: .*whole number"),
        ({"n": [10, 0, 30, 5]}, "row 1: .*every count of its arm"),
    ):
        with pytest.raises(ValueError, match=message):
            jb.Empirical.from_frame(frame.assign(**change), arm="a", reward="r", count="n")
    with pytest.raises(ValueError, match="neither weight nor cost"):
        jb.Empirical.from_frame(frame, arm="a", reward="r", count="n", weight="n")


WRITERS = {
    "parquet": lambda frame, path: frame.set_index("page").to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "ndjson.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2),
    "csv.gz": lambda frame, path: frame.to_csv(path, sep=";", decimal=","),
    "tsv.xz": lambda frame, path: frame.to_csv(path, sep="\t"),
    "zip": lambda frame, path: frame.to_csv(path),
}


@pytest.mark.parametrize("extension", WRITERS)
def test_formats_by_extension(tmp_path, extension):
    path = tmp_path / f"log.{extension}"
    frame = pd.DataFrame({"page": ["007", "NA", "007 "], "Sales": [0.1, 1.125, 0.3]})
    WRITERS[extension](frame, path)
    assert means(path) == {"007": 0.2, "NA": 1.125}
    with pytest.raises(ValueError, match=r"(line 3|row 2|record 2|row 5): Sales is '1.125', out"):
        means(path, rewards=jb.Bounded(0, 1))
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match=f"log.{extension} cannot be"):
        means(path)


def test_an_absent_reader_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    (path := tmp_path / "log.xlsx").touch()
    with pytest.raises(ImportError, match=r"jaxbai\[excel\]"):
        means(path)


def test_the_limit_on_size_counts_unpacked_text(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxbai.tables.delimited.MAX_FILE_BYTES", 10_000)
    (path := tmp_path / "log.csv.gz").write_bytes(gzip.compress(b"page,sales\n" + b"a,1\n" * 9999))
    with pytest.raises(ValueError, match="over 10,000 bytes"):
        means(path)


def test_every_chunk_of_a_long_file_is_read_alike(file, monkeypatch):
    monkeypatch.setattr("jaxbai.tables.delimited._CHUNK_CHARACTERS", 32)
    rows = ["b;1,250"] * 9 + [""] * 9 + ["a;300"] * 3
    assert means(file("\n".join(["page;sales", *rows, "a;0,5"]))) == {"a": 225.125, "b": 1.25}
    with pytest.raises(ValueError, match=r"line 2: .*decimal or a thousands mark"):
        means(file("\n".join(["page;sales", *rows])))
    for row in range(3, 12):
        with pytest.raises(ValueError, match=f"line {row + 2}: 3 fields"):
            means(file("\n".join(["page;sales", *rows[:row], "a;1;5", *rows[row:]])))


def test_the_shortest_rows_take_little_memory(file):
    path = file("page,sales\n" + "a,0\nb,1\na,1\nb,1\n" * 500_000)
    tracemalloc.start()
    try:
        jb.Empirical.from_csv(path, arm="page", reward="sales")
        assert tracemalloc.get_traced_memory()[1] < 5 * path.stat().st_size
    finally:
        tracemalloc.stop()


LONG = "model,task,ok / b,t2,1 / a,t1,0.5 / a,t2,0 / b,t1,0.25 / a,T1,1 / b,T1,0"
WIDE = "task,b,a / t2,1,0 / t1,0.25,0.5 / T1,0,1"
ROLES = {"arm": "model", "reward": "ok"}


@pytest.mark.parametrize(("text", "roles"), [(LONG, ROLES), (WIDE, {})], ids=["long", "wide"])
def test_a_benchmark_is_a_matrix(file, text, roles):
    for data in (file(text), pd.read_csv(file(text))):
        scores = read_scores(data, task="task", **roles)
        assert (scores.tasks, scores.arms) == (("T1", "t1", "t2"), ("a", "b"))
        assert scores.rewards.tolist() == [[1, 0], [0.5, 0.25], [0, 1]]


@pytest.mark.parametrize(
    ("text", "roles", "message"),
    [
        (LONG.replace(" / b,t1,0.25", ""), ROLES, "no row for the arm 'b' on the task 't1'"),
        (LONG + " / a,t2,1", ROLES, "line 8: task is 't2', which 'a' also has at .*line 4"),
        (LONG + " / a,Mean,0.5 / b,Mean,0.42", ROLES, "line 8: task is 'Mean'.*row of totals"),
        (LONG, {"arm": "model"}, "name both arm and reward"),
        (WIDE + " / t2,0,0", {}, "line 5: task is 't2', as at .*line 2"),
        (WIDE + " / t3,0,", {}, "line 5: a is '', not a finite number"),
        (WIDE + " / Average,0.417,0.5", {}, "line 5: .*row of totals"),
        (WIDE.replace("b,a", "a,a"), {}, "names the arm 'a' twice"),
        ("task,a / t,1", {}, "it names 1"),
        ("task,a,b,Sum,c / t,1,2,4,1 / u,3,1,4,0", {}, "'Sum' looks like a column of totals"),
    ],
)
def test_a_flaw_in_a_benchmark_is_named(file, text, roles, message):
    with pytest.raises(ValueError, match=message):
        read_scores(file(text), task="task", **roles)


def test_totals_of_a_wide_table_can_be_skipped(file):
    path = file("task,a,b,Total / t,1,2,3 / u,3,1,4 / Total,4,3,7")
    assert read_scores(path, task="task", totals="skip").rewards.tolist() == [[1, 2], [3, 1]]
