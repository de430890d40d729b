"""Writing tables, plainly and in the form of their source."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapless
from gapless import GaplessError
from gapless.files import read_source, write, writer

LABELS = ["on", "off", "a,b", "a;b", 'say "hi"', "two\nlines", "=SUM(A1)", "Größe", "温度"]


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = draw(st.integers(3, 60))
    step = draw(st.sampled_from(["250ms", "1s", "10min", "1h", "1D"]))
    zone = draw(st.sampled_from([None, "UTC", "Europe/Berlin"]))
    frame = pd.DataFrame({"time": pd.date_range("2023-10-28 20:00", periods=rows, freq=step, tz=zone, unit="us")})
    for at in range(draw(st.integers(1, 5))):
        values = (rng.normal(size=rows) * 10.0 ** rng.integers(-2, 7)).round(rng.choice([1, 2, 5]))
        frame[f"sensor {at}"] = np.where(rng.random(rows) < draw(st.sampled_from([0, 0.3])), np.nan, values + 0.25)
    frame["count"] = rng.integers(-50, 50, rows)
    frame["label"] = rng.choice(LABELS, rows)
    return frame


def same(found, expected):
    pd.testing.assert_frame_equal(
        found.drop(columns="time"), expected.drop(columns="time"), check_dtype=False, rtol=1e-14, atol=0
    )
    assert found["time"].tolist() == expected["time"].tolist()


@given(tables(), st.sampled_from([".csv", ".tsv", ".csv.gz", ".jsonl", ".jsonl.gz", ".parquet", ".xlsx"]))
def test_write_then_read_returns_the_table(tmp_path_factory, table, ending):
    path = tmp_path_factory.getbasetemp() / f"table{ending}"
    write(table, path)
    same(gapless.read(path), table)


@given(
    tables(),
    st.sampled_from([",", ";", "\t", "|"]),
    st.sampled_from([".", ","]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "NA", "NAN", "---"]),
    st.sampled_from(["", "Plant 4\n", "# exported\n# by hand\n"]),
)
def test_any_dialect_reads_and_is_written_back(
    tmp_path_factory, table, separator, decimal, newline, encoding, marker, title
):
    path, out = (tmp_path_factory.getbasetemp() / name for name in ("in.csv", "out.csv"))
    text = title.replace("\n", newline) + table.to_csv(
        index=False, sep=separator, decimal=decimal, na_rep=marker, lineterminator=newline
    )
    path.write_bytes(text.encode(encoding))
    source = read_source(path)
    same(source.frame, table)
    source.write(source.frame, out)
    assert out.read_bytes() == path.read_bytes()
    changed = source.frame.fillna(0.5)
    source.write(changed, out)
    same(gapless.read(out), changed)


def rewritten(save, text, change, name="data.csv", out="out.csv", encoding="utf-8"):
    path = save(text, name, encoding)
    source = read_source(path)
    source.write(change(source.frame), path.with_name(out))
    return path.with_name(out).read_bytes().decode(encoding)


def with_absent_rows(frame):
    time = frame.attrs["gapless"]["time"]
    return frame.set_index(time).asfreq("1h").reset_index()


def test_untouched_cells_keep_their_text(save):
    text = 'Mast 4\r\n"Datum";"T °C";"Ort";"p";\r\n'
    text += '14.03.2024 10:00;01,50;"Dach";-999;\r\n14.03.2024 12:00;-999;"Dach";1,0E3;\r\n'
    filled = rewritten(save, text, lambda frame: with_absent_rows(frame).fillna({"T °C": 1.6666667}), encoding="cp1252")
    assert filled.split("\r\n") == [
        "Mast 4",
        '"Datum";"T °C";"Ort";"p";',
        '14.03.2024 10:00;01,50;"Dach";-999;',
        '14.03.2024 11:00;1,667;"Dach";-999;',
        '14.03.2024 12:00;1,667;"Dach";1,0E3;',
        "",
    ]


def test_added_columns_come_last(save):
    text = "time;t\n2024-03-14 10:00;1,5\n2024-03-14 11:00;\n"
    filled = rewritten(save, text, lambda frame: frame.fillna(2.25).assign(t_lower=[1.5, 2.0], t_filled=[False, True]))
    assert filled == "time;t;t_lower;t_filled\n2024-03-14 10:00;1,5;1,5;false\n2024-03-14 11:00;2,25;2,0;true\n"


def test_aligned_text_stays_aligned_and_newest_first(save):
    text = "#YY  MM DD hh  WSPD   PRES\n2024 03 14 12   2.0     MM\n2024 03 14 10  12.0 1007.5\n"
    filled = rewritten(save, text, lambda frame: with_absent_rows(frame).fillna({"WSPD": 7.5}), "buoy.txt", "out.txt")
    assert filled.splitlines() == [*text.splitlines()[:2], "2024 03 14 11   7.5     MM", text.splitlines()[2]]
    assert rewritten(save, text, lambda frame: frame, "buoy.txt").startswith("time,WSPD,PRES\n")


def test_interleaved_series_stay_interleaved(save):
    text = "time,site,t\n2024-03-14,a,1.5\n2024-03-14,b,\n2024-03-15,a,2.5\n2024-03-15,b,7.5\n"
    assert rewritten(save, text, lambda frame: frame.fillna(7.0)) == text.replace("b,\n", "b,7.0\n")


def test_a_file_can_be_written_over_itself(save):
    text = "time,t\n2024-03-14,1.5\n2024-03-15,\n"
    assert rewritten(save, text, lambda frame: frame.fillna(2.5), out="data.csv") == text[:-1] + "2.5\n"


def test_without_a_path_csv_goes_to_standard_output(capsys):
    write(pd.DataFrame({"a,b": np.array([0.1, np.nan], "float32")}, pd.date_range("2024-03-14", periods=2)))
    assert capsys.readouterr().out == 'time,"a,b"\n2024-03-14 00:00:00,0.1\n2024-03-15 00:00:00,\n'


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "@SUM(A1)", "-2+3|x!A0", "-", "007"], "level": [-1.5] * 5})
    write(table, tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "<f>" not in sheet
    assert "<t>=1+1</t>" in sheet
    assert "<t>007</t>" in sheet
    write(table, tmp_path / "out.csv.gz")
    cells = [line.split(",")[0] for line in gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode().split()]
    assert cells == ["'=name", "'=1+1", "'@SUM(A1)", "'-2+3|x!A0", "-", "007"]


def test_a_failed_write_leaves_the_earlier_file(save, monkeypatch):
    path = save("earlier")
    monkeypatch.setattr(writer, "joined", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write(pd.DataFrame({"a": [1]}), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("name", "rows", "cause"), [("out.pdf", 1, "which format"), ("out.xlsx", 2**20, "a sheet holds")]
)
def test_impossible_outputs_are_refused(tmp_path, name, rows, cause):
    with pytest.raises(GaplessError, match=cause):
        write(pd.DataFrame({"a": np.zeros(rows)}), tmp_path / name)
