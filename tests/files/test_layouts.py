"""One table, saved in many ways, must always read the same."""

import bz2
import gzip
import io
import json
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import gapless
from gapless import GaplessError
from gapless.files import delimited, limits, sources

ROWS = [
    ("2024-03-14 10:00:00", "-1.5", "1013.25"),
    ("2024-03-14 10:10:00", "", "1013.5"),
    ("2024-03-14 10:20:00", "2.25", "998"),
    ("2024-03-14 10:30:00", "3", "1001.75"),
]
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CLEAN = "time,temp,pressure\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "time": pd.date_range("2024-03-14 10:00", periods=4, freq="10min", unit="us"),
        "temp": [-1.5, np.nan, 2.25, 3],
        "pressure": [1013.25, 1013.5, 998, 1001.75],
    }
)
LINES = CLEAN.splitlines(keepends=True)

FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal comma": EUROPEAN,
    "decimal comma and tabs": EUROPEAN.replace(";", "\t"),
    "decimal comma in quotes": "".join('"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()),
    "a decimal mark for each column": EUROPEAN.replace("-1,5", "-1.5").replace("2,25", "2.25"),
    "both marks in one column": EUROPEAN.replace("2,25", "2.25"),
    "thousands points": EUROPEAN.replace(";10", ";1.0"),
    "thousands spaces": EUROPEAN.replace(";10", ";1\u202f0"),
    "thousands apostrophes": CLEAN.replace(",10", ",1'0"),
    "separator line": "sep=;\n" + EUROPEAN,
    "space after separator": CLEAN.replace(",", ", "),
    "quotes after spaces": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "typographic minus": CLEAN.replace("-1.5", "−1.5"),
    "minus after": CLEAN.replace("-1.5", "1.5-"),
    "exponents": CLEAN.replace("1013.25", "1.01325E+03"),
    "title": "Boiler house, north\n\n" + CLEAN,
    "title as wide as the table": "Site,North,roof\n" + CLEAN,
    "date above the table": "2024-03-20 08:00:00,,\nExported by,plant office,\n" + CLEAN,
    "numbers above the table": "latitude,longitude,elevation,zone\n52.5,13.4,38,GMT\n\n" + CLEAN,
    "prose above the table": "Mission start:  Thu Mar 14 10:00:01 2024\nRate:  every 600 s\nRoll over?  no\n\n" + CLEAN,
    "long comment": "# a remark, with commas, and more, of them\n" * 1500 + CLEAN,
    "commented header": "# site 4\n# " + CLEAN,
    "units": LINES[0] + "UTC+1,°C,hPa\n,Avg,Smp\n" + BODY,
    "groups above the names": ",Roof,\n" + CLEAN,
    "empty rows": "".join(LINES[:2]) + "\n,,\n   \n" + "".join(LINES[2:]) + ",,\n\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "separator after the rows only": LINES[0] + BODY.replace("\n", ",\n"),
    "separator after the header only": LINES[0].replace("\n", ",\n") + BODY,
    "comment among the rows": "".join(LINES[:3]) + "# battery changed\n" + "".join(LINES[3:]),
    "header again": "".join(LINES[:3]) + LINES[0] + "".join(LINES[3:]),
    "totals": CLEAN + "\nTotal,3.75,4026.5\nMean,1.25,1006.6\n",
    "totals without a label": CLEAN + ",3.75,4026.5\n",
    "footer": CLEAN + "\nExported 4 rows on 20 March\nSource: roof mast, 10 m, heated, calibrated 2023\n",
    "last line cut short": CLEAN + "2024-03-14 10:40:00,3",
    "end-of-file mark": CLEAN + "\x1a",
    "zero bytes after a power cut": "".join(LINES[:3]) + "\0" * 40 + "".join(LINES[3:]) + "\0" * 300,
    "units in the cells": LINES[0] + "".join(f"{t},{a and a + ' °C'},{b} hPa\n" for t, a, b in ROWS),
    "units with prefixes": LINES[0] + "".join(f"{t},{a},{b} W\n" for t, a, b in ROWS).replace("1013.5 W", "1.0135 kW"),
    "shuffled": LINES[0] + LINES[3] + LINES[1] + LINES[4] + LINES[2],
    "newest first": LINES[0] + "".join(LINES[:0:-1]),
    "overlapping downloads": CLEAN + "".join(LINES[2:]),
    "aligned": "time                  temp  pressure\n" + "".join(f"{t}  {a or 'NA':>5}  {b:>8}\n" for t, a, b in ROWS),
    "aligned with blanks": "time                  temp  pressure\n"
    + "".join(f"{t}  {a:>5}  {b:>8}\n" for t, a, b in ROWS),
    "single spaces": "date time temp pressure\n" + "".join(f"{t} {a or '---'} {b}\n" for t, a, b in ROWS),
    "aligned under a rule": "time  temp  pressure\n----  ----  --------\n"
    + "".join(f"{t} {a or '?'} {b}\n" for t, a, b in ROWS),
    "json lines": "".join(
        json.dumps({"time": t, "temp": float(a) if a else None, "pressure": b}) + "\n" for t, a, b in ROWS
    ),
    "json list": json.dumps([{"time": t, "temp": a or "n/a", "pressure": float(b)} for t, a, b in ROWS], indent=1),
    "json columns": json.dumps({"site": 4, "hourly": dict(zip(EXPECTED, zip(*ROWS, strict=True), strict=True))}),
}


def check(frame):
    pd.testing.assert_frame_equal(frame, EXPECTED)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("as_large", [False, True], ids=["small", "large"])
def test_every_form_gives_the_clean_table(read, form, as_large, monkeypatch):
    if as_large:
        monkeypatch.setattr(delimited, "TYPED_BYTES", 0)
    check(read(FORMS[form]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_common_encodings_need_no_option(save, encoding):
    frame = gapless.read(save(CLEAN.replace("temp", "Größe °C"), encoding=encoding))
    check(frame.rename(columns={"Größe °C": "temp"}))


def test_other_encodings_are_read_when_named(save):
    assert "温度" in gapless.read(save(CLEAN.replace("temp", "温度"), encoding="shift_jis"), encoding="shift_jis")


def test_a_wrong_encoding_is_named(save):
    with pytest.raises(GaplessError, match="--encoding"):
        gapless.read(save(CLEAN.replace("temp", "°C"), encoding="cp1252"), encoding="utf-8")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lambda data: bz2.compress(data, 1)])
def test_compressed_files_are_known_by_content(compress):
    check(gapless.read(io.BytesIO(compress(CLEAN.encode()))))


def test_a_mapped_file(read, monkeypatch):
    monkeypatch.setattr(sources, "_MAPPED_BYTES", 0)
    check(read(CLEAN))


def test_zip_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("export/data.csv", EUROPEAN)
        archive.writestr("export/readme.txt", "About the data")
    check(gapless.read(tmp_path / "export.zip"))


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(EUROPEAN.encode())))
    check(gapless.read("-"))


def test_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("About").write_row(0, 0, ["Site", "North"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Roof mast")
        sheet.write_row(2, 1, list(EXPECTED))
        for row, (time, temp, pressure) in enumerate(ROWS, 3):
            sheet.write_row(row, 1, [datetime.fromisoformat(time), float(temp) if temp else None, float(pressure)])
    check(gapless.read(tmp_path / "book.xlsx"))
    check(gapless.read(tmp_path / "book.xlsx", sheet=2))
    with pytest.raises(GaplessError, match="did you mean 'Data'"):
        gapless.read(tmp_path / "book.xlsx", sheet="Dat")


def test_parquet_with_the_time_as_its_index(tmp_path):
    EXPECTED.set_index("time").rename_axis(None).to_parquet(tmp_path / "data.parquet")
    check(gapless.read(tmp_path / "data.parquet")[list(EXPECTED)])


def test_names_written_on_two_rows_are_joined(read):
    frame = read(
        "\t\tHi\tLow\tWind\nDate\tTime\tTemp\tTemp\tSpeed\n3/14/24\t1:00 a\t4.5\t3.1\t2\n3/14/24\t1:30 p\t9\t8\t3\n"
    )
    assert list(frame) == ["time", "Hi Temp", "Low Temp", "Wind Speed"]
    assert frame["time"].dt.hour.tolist() == [1, 13]


def test_a_wider_table_of_details_above_is_not_the_header(read):
    details = "Source,Site,City,State,Latitude,Longitude\nModel,149190,-,-,39.73,-105.18\n"
    frame = read(details + "Year,Month,Day,GHI,,\n2019,1,1,0,,\n2019,1,2,5,,\n2019,1,3,15,,\n")
    assert frame.set_index("time")["GHI"].to_dict() == dict(
        zip(pd.date_range("2019", periods=3), [0, 5, 15], strict=True)
    )


def test_names_may_be_numbers(read):
    assert list(read("time,0.5,1,2\n2024-03-14,7,8,9\n2024-03-15,6,7,8\n")) == ["time", "0.5", "1", "2"]
    assert read("0,1,2\n7.5,8,9\n6.5,7,8\n").shape == (2, 3)


def test_no_header(read):
    check(read(BODY).set_axis(list(EXPECTED), axis=1))
    assert read("1.5,2\n2.5,3\n").shape == (2, 2)


def test_header_that_leaves_out_the_row_numbers(read):
    assert read('"a","b"\n"1",4.5,7\n"2",5.5,8\n')["a"].tolist() == [4.5, 5.5]


def test_short_rows_lack_their_last_cells(read):
    frame = read("time,temp,serial\n2024-03-14 10:00,1.5,0042\n2024-03-14 10:10,2.5\n2024-03-14 10:20,3.5")
    assert frame["temp"].tolist() == [1.5, 2.5, 3.5]


def test_without_times_an_empty_row_is_a_step(read):
    assert read("a,b\n1.5,2\n,\n3.5,4\n,\n")["a"].isna().tolist() == [False, True, False]
    assert read("a\n1.5\n\n3.5\n")["a"].isna().tolist() == [False, True, False]


def test_files_in_a_folder_follow_each_other(save):
    save(LINES[0] + "".join(LINES[3:]), "logs/a.csv")
    save("Notes on the site", "logs/README.txt")
    folder = save("".join(LINES[:4]).replace("temp", "TEMP").replace(",", ";"), "logs/b.csv").parent
    check(gapless.read(folder))
    check(gapless.read(folder / "*.csv"))


def test_files_with_other_sensors_are_joined(save):
    temp = save("time,temp\n" + "".join(f"{t},{a}\n" for t, a, _ in ROWS), "temp.csv")
    pressure = save("Timestamp,pressure\n" + "".join(f"{t},{b}\n" for t, _, b in ROWS), "pressure.csv")
    check(gapless.read([temp, pressure]))


def test_files_with_the_same_sensors_and_span_are_series(save):
    other = LINES[0] + "".join(f"{t[:-1]}5,7.5,{b}1\n" for t, _, b in ROWS)
    frame = gapless.read([save(CLEAN, "north.csv"), save(other, "south.csv")])
    assert frame.attrs["gapless"]["series"] == "file"
    assert frame["file"].tolist() == ["north.csv"] * 4 + ["south.csv"] * 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (LINES[0], "no rows"),
        ("<html><body>Please log in</body></html>", "no rows"),
        (CLEAN.replace("2.25", "2,25"), "line 4 .* 4 cells"),
        (EUROPEAN.replace(";", ","), "cells"),
        (CLEAN.replace("2.25", "about 2"), "'temp' has the text 'about 2' .* row 3"),
        (CLEAN.replace("2.25", "inf"), "'temp' is infinite, in data row 3"),
        (CLEAN.replace("10:20", "10:75"), "row 3 .* unreadable time"),
        (CLEAN.replace("2024-03-14 10:00", "2024-03-1? 10:00"), "row 1 .* unreadable time"),
        (CLEAN.replace("2024-03-14 10:10:00", ""), "row 2 .* no time"),
        (CLEAN + "time,pressure,temp\n" + BODY, "second header"),
        ('time,power\n2024-03-14,"1,234"\n2024-03-15,"2,468"\n', "--decimal"),
        ('{"time": 1, "a": 2}\n{"time": 2, "a":\n', "line 2"),
        ("PAR1 and nothing more", "Parquet"),
        ("PK\x03\x04 and nothing more", "workbook"),
    ],
)
@pytest.mark.parametrize("as_large", [False, True], ids=["small", "large"])
def test_bad_input_names_its_cause(read, text, cause, as_large, monkeypatch):
    if as_large:
        monkeypatch.setattr(delimited, "TYPED_BYTES", 0)
    with pytest.raises(GaplessError, match=cause) as refusal:
        read(text)
    assert "\n" not in str(refusal.value)


def test_missing_and_truncated_files(tmp_path):
    with pytest.raises(GaplessError, match="cannot open"):
        gapless.read(tmp_path / "absent.csv")
    with pytest.raises(GaplessError, match="cut short"):
        gapless.read(io.BytesIO(gzip.compress(CLEAN.encode())[:-20]))


@pytest.mark.parametrize(("decimal", "expected"), [(",", [1.234, 2.468]), (".", [1234, 2468])])
def test_the_decimal_option_settles_a_comma(read, decimal, expected):
    assert read("time;power\n2024-03-14;1,234\n2024-03-15;2,468\n", decimal=decimal)["power"].tolist() == expected


def test_other_columns_settle_a_comma(read):
    assert read("time;a;b\n2024-03-14;1,234;0,5\n")["a"].tolist() == [1.234]
    assert read("time;a;b\n2024-03-14;1,234;0.5\n")["a"].tolist() == [1234]
    assert read("time;a;b\n2024-03-14;1.234;0,5\n")["a"].tolist() == [1234]


@pytest.mark.parametrize("as_large", [False, True], ids=["small", "large"])
def test_bare_hundreds_show_that_a_point_stands_between_thousands(read, as_large, monkeypatch):
    monkeypatch.setattr(delimited, "TYPED_BYTES", 0 if as_large else 2**20)
    text = "power;other\n" + "".join(f"{cell};1\n" for cell in ["987", "1.013", "850", "1.200", "1.105", "990"])
    assert read(text)["power"].tolist() == [987, 1013, 850, 1200, 1105, 990]
    assert read(text, decimal=".")["power"][1] == 1.013
    assert read(text + "1.25;1\n")["power"][1] == 1.013


def test_skip_bad_passes_over_damage_and_says_so(read):
    frame = read(CLEAN.replace("10:20", "10:75").replace("-1.5", "x1.5"), skip_bad=True)
    assert frame["temp"].isna().tolist() == [True, True, False]
    assert len([note for note in frame.attrs["gapless"]["notes"] if note.startswith("1 ")]) == 2


@pytest.mark.parametrize(("limit", "size"), [("MAX_ROWS", 3), ("MAX_COLUMNS", 2), ("MAX_CELLS", 11), ("MAX_BYTES", 99)])
def test_input_past_a_limit_is_refused(read, monkeypatch, limit, size):
    monkeypatch.setattr(limits, limit, size)
    with pytest.raises(GaplessError, match="limit"):
        read(CLEAN)
