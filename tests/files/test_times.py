"""Times as loggers spell them: read, and spelled alike in inserted rows."""

import pandas as pd
import pytest

from gapless import GaplessError
from gapless.files import delimited, read_source

STEPS = pd.date_range("2024-01-30 22:30", periods=120, freq="30min", unit="us")


def bare(pattern):
    """As strftime, where %-d and the like have no leading zero on any system."""

    def spell(time):
        parts = {"%-d": time.day, "%-m": time.month, "%-H": time.hour, "%-I": (time.hour + 11) % 12 + 1}
        text = pattern
        for code, value in parts.items():
            text = text.replace(code, str(value))
        return time.strftime(text)

    return spell


def late(pattern):
    """Midnight as hour 24 of the day before."""
    return lambda time: (
        (time - pd.Timedelta("1D")).strftime(pattern.replace("%H", "24"))
        if time == time.normalize()
        else time.strftime(pattern)
    )


def serial(time):
    return (time - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")


SPELLINGS = [
    ("time", bare("%Y-%m-%dT%H:%M:%S")),
    ("time", bare("%Y-%m-%d %H:%M:%S.000")),
    ("time", bare("%Y/%m/%d %H:%M")),
    ("time", bare("%Y.%m.%d %H:%M:%S")),
    ("time", bare("%Y-%m-%d_%H:%M")),
    ("time", bare("%d/%m/%Y %H:%M")),
    ("time", bare("%d.%m.%y %H:%M:%S,000")),
    ("time", bare("%d-%m-%Y %H.%M.%S")),
    ("time", bare("%-m/%-d/%Y %-H:%M")),
    ("time", bare("%m/%d/%y %I:%M:%S %p")),
    ("time", bare("%-m/%-d/%Y, %-I:%M %p")),
    ("time", bare("%y-%m-%d %H:%M")),
    ("time", bare("%d-%b-%y %H:%M:%S")),
    ("time", bare("%-d %B %Y %H:%M")),
    ("time", bare("%b %-d, %Y %-I:%M %p")),
    ("time", bare("%a, %d %b %Y %H:%M:%S")),
    ("time", bare("%a %b %d %H:%M:%S %Y")),
    ("time", bare("%Y年%-m月%-d日 %H:%M")),
    ("time", bare("%Y%m%dT%H%M%S")),
    ("time", bare("%Y%m%d:%H%M")),
    ("time", late("%Y-%m-%d %H:%M")),
    ("TIMESTAMP_START", bare("%Y%m%d%H%M")),
    ("time", lambda time: f"{serial(time):.5f}"),
    ("Date;Time", bare("%d/%m/%Y;%H.%M.%S")),
    ("Time;Date", bare("%H:%M;%Y-%m-%d")),
    ("Date;Time", bare("%Y-%m-%d 00:00:00;%H:%M:%S")),
    ("Date;Time", bare("%d %b %Y;%H:%M")),
    ("Date;Time", late("%m/%d/%Y;%H:%M")),
    ("Date;Time", bare("%Y%m%d;%H%M")),
    ("Date;Time", bare("%y%m%d;%H%M%S")),
    ("Date;Time", bare("%Y-%m-%d;%H.%M")),
    ("Date;Time", lambda time: f"{int(serial(time))};{serial(time) % 1:.6f}"),
    ("Date;Time;ms", bare("%Y/%m/%d;%H:%M:%S;0")),
    ("Date;Hour;Minute", bare("%Y-%m-%d;%-H;%M")),
    ("YY;MM;DD;hh;mm", bare("%y;%m;%d;%H;%M")),
    ("YEAR;MO;DY;HR;MIN", bare("%Y;%-m;%-d;%-H;%M")),
    ("Jahr;Monat;Tag;Stunde;Minute", late("%Y;%m;%d;%H;%M")),
    ("day;month;year;time", bare("%d;%b;%Y;%H:%M")),
    ("Year;DOY;Hour", lambda time: f"{time.year};{time.day_of_year};{time.hour + time.minute / 60:.1f}"),
    ("Year;Julian Day;HHMM", late("%Y;%j;%H%M")),
    ("timestamp", lambda time: str(time.value // 10**9)),
    ("ts", lambda time: str(time.value // 10**6)),
    ("time", lambda time: str(time.value)),
    ("unix time", lambda time: f"{time.value / 1e9:.3f}"),
    ("created_at", bare("%Y-%m-%d %H:%M:%S UTC")),
    ("time", bare("%Y-%m-%dT%H:%M:%SZ")),
    ("time", bare("%Y-%m-%dT%H:%M:%S+05:30")),
    ("time", bare("%d/%m/%Y %H:%M:%S -0300")),
    ("time", bare("%Y-%m-%d %H:%M AEST")),
    ("time", bare("%Y-%m-%d %H:%M IST")),
    ("time;tz_cd", bare("%Y-%m-%d %H:%M;EST")),
    ("Date Time, GMT-04:00", bare("%m/%d/%y %I:%M:%S %p")),
]
IDS = [f"{names}={spell(STEPS[0])}" for names, spell in SPELLINGS]


def lines_of(names, spell):
    return [f"{names};level\n", *(f"{spell(time)};{at % 7}\n" for at, time in enumerate(STEPS))]


def walls(frame):
    return frame[frame.attrs["gapless"]["time"]].dt.tz_localize(None).tolist()


@pytest.mark.parametrize(("names", "spell"), SPELLINGS, ids=IDS)
@pytest.mark.parametrize("as_large", [False, True], ids=["small", "large"])
def test_every_spelling_gives_the_same_times(read, names, spell, as_large, monkeypatch):
    if as_large:
        monkeypatch.setattr(delimited, "TYPED_BYTES", 0)
    frame = read("".join(lines_of(names, spell)))
    assert walls(frame) == STEPS.tolist()
    assert frame.shape[1] == 2


@pytest.mark.parametrize(("names", "spell"), SPELLINGS, ids=IDS)
def test_inserted_rows_are_spelled_alike(save, tmp_path, names, spell):
    lines = lines_of(names, spell)
    whole = read_source(save("".join(lines), "whole.csv")).frame
    source = read_source(save("".join(lines[:40] + lines[80:])))
    source.write(whole, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == "".join(lines)


def table(*times, name="time"):
    return f"{name},level\n" + "".join(f"{time},{at}.5\n" for at, time in enumerate(times))


def test_one_ambiguous_day_is_refused_until_the_order_is_given(read):
    text = table("03/04/2024 10:00", "03/04/2024 11:00")
    with pytest.raises(GaplessError, match="'03/04/2024.*--date-order"):
        read(text)
    assert walls(read(text, date_order="dmy"))[0] == pd.Timestamp("2024-04-03 10:00")
    assert walls(read(text, date_order="mdy"))[0] == pd.Timestamp("2024-03-04 10:00")
    assert walls(read(text.replace("time", "time (mm/dd/yyyy)")))[0] == pd.Timestamp("2024-03-04 10:00")


def test_twelve_days_could_be_twelve_months(read):
    with pytest.raises(GaplessError, match="--date-order"):
        read(table(*(f"{day:02}/01/2024" for day in range(1, 13))))


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
@pytest.mark.parametrize(("step", "count"), [("1h", 60), ("MS", 30)])
def test_the_order_that_makes_the_dates_follow_each_other_wins(read, pattern, step, count):
    times = pd.date_range("2024-03-01", periods=count, freq=step)
    assert walls(read(table(*times.strftime(pattern)))) == times.tolist()


def test_day_and_month_first_in_one_file_is_refused(read):
    with pytest.raises(GaplessError, match="unreadable time"):
        read(table("13/04/2024", "14/04/2024", "04/15/2024"))


def test_a_date_alone_at_midnight_and_mixed_spellings(read):
    frame = read(table("14/03/2024 23:30", "15/03/2024", "2024-03-15 00:30:00"))
    assert walls(frame) == pd.date_range("2024-03-14 23:30", periods=3, freq="30min").tolist()


@pytest.mark.parametrize(
    "pattern", ["%d.%m.%Y %H:%M - {:%d.%m.%Y %H:%M}", "%d.%m.%Y,%H:%M-{:%H:%M}", "%d.%m.%Y,%H - {:%H}"]
)
def test_an_interval_counts_from_its_start(read, pattern):
    times = pd.date_range("2024-03-14", periods=30, freq="1h")
    cells = [time.strftime(pattern.format(time + pd.Timedelta("1h"))) for time in times]
    assert walls(read(table(*cells, name="Day,Hours" if "," in pattern else "Period"))) == times.tolist()


def test_month_names_in_other_languages(read):
    assert [time.month for time in walls(read(table("31. Mrz 2024", "1. Mai 2024", "2 août 2024")))] == [3, 5, 8]


def test_hours_counted_from_one_to_twenty_four(read):
    frame = read("# STN,YYYYMMDD,   HH,    T\n  260,20240314,   23,   51\n  260,20240314,   24,   48\n")
    assert walls(frame) == [pd.Timestamp("2024-03-14 23:00"), pd.Timestamp("2024-03-15")]


def test_a_column_called_min_is_a_reading(read):
    assert list(read("date,min,max\n2024-03-14,3,9\n2024-03-15,4,11\n")) == ["date", "min", "max"]


@pytest.mark.parametrize("first_hour", [0, 1])
def test_a_column_for_each_time_of_day_is_unfolded(read, first_hour):
    header = "Date," + ",".join(f"{(first_hour + at) % 24}:00" for at in range(24))
    rows = [f"{14 + day}/03/2024," + ",".join(f"{24 * day + at}.5" for at in range(24)) for day in range(2)]
    frame = read("\n".join([header, *rows]))
    assert walls(frame) == pd.date_range(f"2024-03-14 {first_hour}:00", periods=48, freq="1h").tolist()
    assert frame["value"].tolist() == [at + 0.5 for at in range(48)]


def test_times_of_day_alone_pass_midnight(read):
    assert read(table("23:59:30", "00:00:00", "00:00:30"))["time"].diff().dropna().dt.seconds.tolist() == [30, 30]


def test_elapsed_seconds_stay_numbers(read):
    frame = read(table("0", "0.5", "1.0", name="Time (s)"))
    assert frame[frame.attrs["gapless"]["time"]].tolist() == [0, 0.5, 1]


@pytest.mark.parametrize("name", ["T", "Run time", "counter"])
def test_readings_are_not_taken_for_times(read, name):
    assert read(table(20.5, 20.7, 21.4, 21.5, name=name)).attrs["gapless"]["time"] is None


def test_nanoseconds_survive(read):
    assert read(table("2024-03-14 10:00:00.123456789", "2024-03-14 10:00:01"))["time"][0].nanosecond == 789


def test_a_format_of_the_users_own(read):
    text = table("2024|074 10h", "2024|074 11h")
    with pytest.raises(GaplessError, match="--time-format"):
        read(text, separator=",")
    assert walls(read(text, separator=",", time_format="%Y|%j %Hh"))[1] == pd.Timestamp("2024-03-14 11:00")


def test_a_second_time_column_is_no_sensor_and_can_be_chosen(read):
    text = "sent,received,level\n2024-03-14 10:00,2024-03-14 10:02,1.5\n2024-03-14 11:00,2024-03-14 11:07,2.5\n"
    assert read(text).attrs["gapless"]["ignore"] == ["received"]
    assert walls(read(text, time="Received"))[1].minute == 7


def test_each_sensor_with_a_time_column_of_its_own(read):
    frame = read(
        "Flow Time,Flow Value,Level Time,Level Value\n"
        "2024-03-14 10:00,1.5,2024-03-14 10:00,7.5\n"
        "2024-03-14 10:01,2.5,2024-03-14 10:02,8.5\n"
        "2024-03-14 10:02,3.5,,\n"
    )
    assert [time.minute for time in walls(frame)] == [0, 1, 2]
    assert frame["Level Value"].fillna(0).tolist() == [7.5, 0, 8.5]


@pytest.mark.parametrize("step", ["1h", "15min"])
@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S%z", "%d.%m.%Y %H:%M %Z"])
@pytest.mark.parametrize("newest_first", [False, True])
def test_the_hour_that_the_clocks_repeat_is_kept_in_order(read, step, pattern, newest_first):
    times = pd.date_range("2024-10-27 00:00", "2024-10-27 05:00", freq=step, tz="Europe/Berlin")
    header, *rows = table(*times.strftime(pattern)).splitlines(keepends=True)
    text = header + "".join(rows[::-1] if newest_first else rows)
    frame = read(text)
    assert walls(frame) == times.tz_localize(None).tolist()
    assert frame["level"].is_monotonic_increasing
    assert read(text, timezone="Europe/Berlin")["time"].tolist() == times.tolist()


def test_equal_readings_in_the_repeated_hour_are_no_copies(read):
    assert len(read("time,level\n" + "".join(f"2024-10-27 0{hour}:00,5\n" for hour in (1, 2, 2, 3)))) == 4


def test_rows_inserted_across_a_clock_change_take_its_offset(save, tmp_path):
    times = pd.date_range("2024-03-30 22:00", periods=10, freq="1h", tz="Europe/Berlin")
    lines = table(*(time.isoformat() for time in times)).splitlines(keepends=True)
    whole = read_source(save("".join(lines), "whole.csv")).frame
    read_source(save("".join(lines[:3] + lines[8:]))).write(whole, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "".join(lines)


def test_a_time_that_the_zone_skips_is_refused(read):
    with pytest.raises(GaplessError, match="skipped 2024-03-31 02:00"):
        read(table("2024-03-31 01:00", "2024-03-31 02:00"), timezone="Europe/Berlin")


def test_rows_with_and_without_a_zone_are_refused(read):
    with pytest.raises(GaplessError, match="row 2 has no zone"):
        read(table("2024-03-14T10:00:00Z", "2024-03-14T11:00:00"))


def test_rows_faster_than_their_stamps_are_all_kept(read):
    rows = "".join(f"2024-03-14 10:00:0{at // 5},{at % 3}.5\n" for at in range(40))
    assert read("time,level\n" + rows)["level"].tolist() == [at % 3 + 0.5 for at in range(40)]
