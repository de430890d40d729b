import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapless
from gapless import GaplessError
from gapless.table import Scaling, learn_schema, like, to_pandas, to_readings
from gapless.table.clock import to_clock
from gapless.table.downsampling import minimum_phase_taps
from gapless.table.frames import clock_of
from gapless.table.schema import HOUR, SECOND

START = pd.Timestamp("2024-01-01")


def at_seconds(seconds, **columns):
    times = START + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame({"time": times, **(columns or {"x": np.arange(len(times), dtype=float)})})


def gridded(frame, **options):
    return to_readings(frame, learn_schema(frame, **options))


def test_absent_rows_become_empty_slots():
    readings = gridded(at_seconds([0, 60, 120, 300, 360]))
    np.testing.assert_array_equal(readings.values[:, 0], [0, 1, 2, np.nan, np.nan, 3, 4])
    np.testing.assert_array_equal(np.diff(readings.clock), 60 * SECOND)


@given(st.integers(0, 1000))
def test_jitter_neither_merges_rows_nor_invents_gaps(seed):
    seconds = np.random.default_rng(seed).choice([30, 31], 500).cumsum()
    np.testing.assert_array_equal(gridded(at_seconds(seconds)).slot_of_row, np.arange(500))


@given(st.integers(0, 1000), st.sampled_from([0.1, 0.5, 0.8]))
def test_the_tick_is_found_however_many_rows_are_absent(seed, absent):
    kept = np.flatnonzero(np.random.default_rng(seed).random(3000) > absent)
    np.testing.assert_array_equal(gridded(at_seconds(kept * 10)).slot_of_row, kept - kept[0])


@given(st.lists(st.integers(0, 10_000), min_size=2, max_size=60), st.randoms())
def test_no_reading_is_lost_whatever_the_times(seconds, random):
    random.shuffle(seconds)
    frame = at_seconds(seconds)
    readings = gridded(frame)
    np.testing.assert_array_equal(readings.values[readings.slot_of_row, 0], frame.x)
    assert (np.diff(readings.clock) >= 0).all()


def test_readings_off_the_step_are_kept():
    readings = gridded(at_seconds([35, 50, 65, 180, 240]), step="15s")
    assert readings.slot_of_row.tolist() == [0, 1, 2, 10, 14]


@pytest.mark.parametrize("step", ["1h", "15min"])
@pytest.mark.parametrize("zoned", [True, False])
def test_the_repeated_autumn_hour_is_kept_in_order(step, zoned):
    times = pd.date_range("2023-10-28 20:00", periods=60, freq=step, tz="Europe/Berlin")
    frame = pd.DataFrame({"time": times if zoned else times.tz_localize(None), "x": np.arange(60.0)})
    np.testing.assert_array_equal(gridded(frame).values[:, 0], np.arange(60))


def test_a_long_break_and_each_series_start_a_segment():
    frame = at_seconds([0, 0, 1, 1, 2, 10**9], x=[1.0, 10, 2, 20, 3, 4], site=list("ababaa"))
    readings = gridded(frame, series="site")
    assert [readings.values[part, 0].tolist() for part in readings.segments()] == [[1, 2, 3], [4], [10, 20]]
    assert readings.series_of_segment.tolist() == [0, 0, 1]


def test_held_columns_never_reach_the_next_series():
    frame = pd.DataFrame({"site": list("aaabbb"), "valve": [1, np.nan, np.nan, np.nan, 0, np.nan]})
    np.testing.assert_array_equal(gridded(frame, series="site", hold=["valve"]).values[:, 0], [1, 1, 1, np.nan, 0, 0])


def test_a_coarser_step_patches_the_rows():
    schema = learn_schema(at_seconds(np.arange(200) / 50), step="500ms")
    assert (schema.tick, schema.patch) == (20_000_000, 25)


def test_text_inputs_become_codes_and_notes_are_left_out():
    frame = pd.DataFrame({"x": np.arange(6.0), "mode": ["on", "off", None, "on", "off", "on"], "note": list("abcdef")})
    schema = learn_schema(frame)
    assert (schema.sensors, schema.categories) == (["x"], {"mode": ["off", "on"]})
    codes = to_readings(frame.replace("off", "boost"), schema).values[:, 1]
    np.testing.assert_array_equal(codes, [1, np.nan, np.nan, 1, np.nan, 1])


def test_groups_and_subchannels_come_from_the_names():
    names = ["acc_x", "acc_y", "acc_z", "S1_Temp", "S2_Temp", "S1_Light", "S2_Light"]
    schema = learn_schema(pd.DataFrame(np.random.default_rng(0).random((9, 7)), columns=names))
    assert schema.groups == {
        "acc": [["acc_x", "acc_y", "acc_z"]],
        "temp": [["S1_Temp"], ["S2_Temp"]],
        "light": [["S1_Light"], ["S2_Light"]],
    }
    assert schema.channel_of() == [0, 0, 0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": [1, np.inf, 3]}, {}, "'x' is infinite in row 2"),
        ({"x": [1, 2, "broken"]}, {}, "'broken' among its numbers, in row 3"),
        ({"time": [START, None, START]}, {}, "row 2 has no time"),
        ({"time": ["3/4/2024"] * 3}, {"time": "time"}, "ISO 8601"),
        ({}, {"time": "when"}, "no time column 'when'"),
        ({}, {"series": "site"}, "no series column 'site'"),
        ({}, {"step": "soon"}, "not a positive duration"),
        ({}, {"groups": {"a": ["y"]}}, "no input"),
        ({}, {"bounds": {"x": (2, 1)}}, "low one first"),
        ({}, {"ignore": ["x"]}, "no sensor column"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(change, options, message):
    with pytest.raises(GaplessError, match=message):
        learn_schema(at_seconds([0, 1, 2]).assign(**change), **options)


def test_several_recordings_are_not_mistaken_for_one():
    frame = at_seconds(np.repeat(np.arange(20), 2), x=np.arange(40.0), site=["a", "b"] * 20)
    with pytest.raises(GaplessError, match="series='site'"):
        learn_schema(frame)


def test_polars_in_gives_polars_out():
    table = pl.from_pandas(at_seconds([0, 1, 2]))
    assert like(to_pandas(table), table).equals(table)


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
def test_one_time_and_a_column_of_times_share_a_clock(zone):
    frame = pd.DataFrame({"time": pd.date_range("2024-03-01", periods=40, freq="13h", tz=zone), "x": 1.0})
    schema = learn_schema(frame)
    clock = clock_of(frame.time, schema.utc_offset)
    np.testing.assert_array_equal(np.diff(clock), 13 * HOUR)
    for spelling in (lambda time: time, pd.Timestamp.isoformat, pd.Timestamp.timestamp):
        assert [to_clock(spelling(time), schema) for time in frame.time] == clock.tolist()


@pytest.mark.parametrize("share", [0.001, 0.05])
def test_scaling_is_not_thrown_by_outliers(share):
    values = np.random.default_rng(0).normal(20, 2, (5000, 1))
    values[: int(5000 * share)] = -9999
    scaling = Scaling.fit(values)
    assert scaling.center == pytest.approx(20, abs=0.2)
    assert scaling.scale == pytest.approx(2, abs=0.1)


def test_the_downsampling_filter_is_the_papers():
    taps = minimum_phase_taps()
    gain = np.abs(np.fft.rfft(taps, 20_000))
    assert len(taps) == 501
    assert gain[:300] == pytest.approx(1, abs=0.02)
    assert 20 * np.log10(gain[430:].max()) < -30
    assert taps.argmax() < 125  # a linear-phase filter of this length peaks at 250


def test_downsampling_keeps_the_slow_drops_the_fast_and_never_reads_ahead():
    seconds = np.arange(6000)
    frame = at_seconds(seconds, x=20 + np.cos(2 * np.pi * seconds / 10), y=seconds * 1.0)
    slow = gapless.downsample(frame, "30s")
    assert len(slow) == 200
    assert slow.x[30:].to_numpy() == pytest.approx(20, abs=0.03)
    assert slow.y.diff()[30:].to_numpy() == pytest.approx(30)
    frame.loc[3001:, ["x", "y"]] *= 1000
    pd.testing.assert_frame_equal(gapless.downsample(frame, "30s")[:101], slow[:101])


def test_downsampling_invents_nothing_across_a_break():
    slow = gapless.downsample(at_seconds([*range(300), *range(3000, 3300)]), "30s")
    assert slow.x[13:100].isna().all()
    assert slow.x[:10].notna().all()
