"""Tables as users bring them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapless
from gapless.errors import GaplessError, GaplessWarning


def linear(horizon=12, **keywords):
    return gapless.Forecaster(horizon, method="linear", **keywords)


def numbers(forecast):
    return forecast.select_dtypes("float").to_numpy()


def test_a_sensor_dead_at_the_end_or_first_seen_late(plant):
    table = plant(1500)
    table.loc[1050:, "echo"], table.loc[:500, "noise"] = np.nan, np.nan
    assert np.isfinite(numbers(linear().fit(table).predict(table))).all()


def test_absent_rows_are_a_gap_in_time(model, plant):
    table = plant(300)
    emptied = table.copy()
    emptied.loc[270:290, ["load", "echo", "noise"]] = np.nan
    pd.testing.assert_frame_equal(model.predict(table.drop(index=range(270, 291))), model.predict(emptied))


def test_a_target_with_no_label_in_the_held_out_stretches(plant, quick):
    table = plant(1200)
    table.loc[table.index % 200 >= 150, "echo"] = np.nan
    model = gapless.Forecaster(12, lookback=48, method=quick["auto"]).fit(table)
    assert np.isfinite([*model.validation_.values(), *numbers(model.predict(table)).flat]).all()


def test_a_look_back_with_no_reading_gives_a_wide_interval(model, plant):
    table = plant(200)
    blind = model.predict(table.assign(load=np.nan, echo=np.nan, noise=np.nan))
    assert blind.load.between(40, 60).all()
    assert (blind.echo_upper - blind.echo_lower).min() > 2.5 * table.echo.std()


@given(st.floats(0, 1), st.integers(1, 200), st.sampled_from(["linear", "auto", "tcf"]))
def test_any_holes_and_any_length_give_finite_ordered_answers(models, plant, rate, rows, method):
    table = plant(rows).set_index("time")
    forecast = models(method).predict(table.mask(np.random.default_rng(rows).random(table.shape) < rate))
    assert np.isfinite(numbers(forecast)).all()
    assert ((forecast.echo_lower <= forecast.echo) & (forecast.echo <= forecast.echo_upper)).all()


def test_constant_empty_and_never_negative_columns(plant):
    table = plant(800)
    table = table.assign(five=np.where(table.index % 3, 5, np.nan), void=np.nan, rain=table.echo.clip(0.5) - 0.5)
    with pytest.warns(GaplessWarning, match="'void'"):
        forecast = linear().fit(table).predict(table)
    assert (forecast.five == 5).all()
    assert "void" not in forecast
    assert forecast.rain_lower.min() == 0


def test_summer_training_allows_a_winter_below_zero(plant):
    table = plant(800)
    model = linear().fit(table.assign(load=table.load - 35))
    assert model.predict(table.assign(load=table.load - 60)).load.max() < 0


def test_stated_bounds_hide_impossible_readings_and_limit_the_forecast(plant):
    table = plant(800)
    model = linear(24, bounds={"load": (0, 54)}).fit(table)
    forecast = model.predict(table.assign(load=table.load.mask(table.index > 795, -9999)))
    assert forecast.load_upper.max() == 54
    assert forecast.load.min() > 40


def test_a_large_meter_loses_no_digits():
    table = pd.DataFrame({"meter": 50_000_000 + np.arange(1000.0)})
    forecast = linear().fit(table).predict(table)
    assert forecast.step.tolist() == list(range(1, 13))
    np.testing.assert_allclose(forecast.meter, 50_001_000 + np.arange(12), atol=0.1, rtol=0)


def test_a_wind_direction_about_north_stays_there(plant):
    table = plant(800)
    table["wind_direction"] = 20 * table.echo % 360
    forecast = linear().fit(table).predict(table)
    assert (np.abs((forecast.wind_direction + 180) % 360 - 180) < 45).all()
    assert ((forecast.wind_direction_upper - forecast.wind_direction_lower) % 360 < 120).all()


def test_series_of_all_sizes_finish_and_know_nothing_of_each_other(plant):
    parts = [
        plant(rows, seed).assign(site=name) for seed, (name, rows) in enumerate({"a": 500, "b": 5, "c": 50}.items())
    ]
    parts[0]["load"] += 950
    parts[1]["echo"], parts[2]["load"] = np.nan, 7.0
    table = pd.concat(parts)
    model = linear(series="site").fit(table)
    forecast = model.predict(table)
    assert forecast.site.tolist() == ["a"] * 12 + ["b"] * 12 + ["c"] * 12
    assert np.isfinite(numbers(forecast)).all()
    np.testing.assert_allclose(forecast.load[24:], 7, atol=0.25)
    np.testing.assert_allclose(numbers(model.predict(parts[1])), numbers(forecast[12:24]), atol=1e-2)


@pytest.mark.parametrize(
    ("rows", "keywords", "message"),
    [
        (10, {"horizon": 3}, "needs 36 steps of 1 h, and the table has 10; add history$"),
        (200, {"horizon": "4d"}, "horizon of 96 needs 408 .* has 200.* at most 44"),
        (200, {"horizon": 0}, "from 1 to 10,000"),
        (200, {"horizon": 2.5}, "whole number"),
        (200, {"horizon": 10**9}, "from 1 to 10,000"),
        (200, {"horizon": "soon"}, "not a positive duration"),
        (200, {"lookback": 512}, "at most 199"),
        (200, {"target": "lod"}, "'lod'.*choose from"),
        (200, {"target": "load", "known": "load"}, "both"),
    ],
)
def test_what_cannot_work_gets_the_numbers_that_would(plant, rows, keywords, message):
    with pytest.raises(GaplessError, match=message):
        linear(**keywords).fit(plant(rows))


def test_the_numbers_in_those_messages_do_work(plant):
    assert len(linear(44).fit(plant(200)).predict(plant(200))) == 44
    assert len(linear(3).fit(plant(36)).predict(plant(36))) == 3


@pytest.fixture(scope="module")
def priced(plant):
    table, rng = plant(1500), np.random.default_rng(5)
    table["price"], table["shift"] = rng.normal(size=1500), rng.choice(["on", "off"], 1500)
    table["mode"] = np.where(table.index // 100 % 2, "eco", "full")
    table["load"] += 3 * table.price + 4 * (table["shift"] == "on")
    return table


@pytest.mark.parametrize("method", ["auto", "tcf"])
def test_known_future_covariates_and_categories(priced, quick, method):
    model = gapless.Forecaster(12, target="load", known=["price", "shift"], lookback=48, method=quick[method])
    history, future = priced[:1400], priced[1400:1412]
    forecast = model.fit(history).predict(history, future[["time", "price", "shift"]])
    assert list(forecast) == ["time", "load", "load_lower", "load_upper"]
    assert np.abs(forecast.load - future.load.to_numpy()).mean() < (1 if method == "auto" else 3)
    appended = pd.concat([history, future[["time", "price", "shift"]]])
    pd.testing.assert_frame_equal(model.predict(appended), forecast)
    pd.testing.assert_frame_equal(model.predict(history, future.assign(load=future.load * 1000)), forecast)
    with pytest.raises(GaplessError, match="next 12 steps of 1 h and has 5"):
        model.predict(history, future[:5])

    stream = model.stream()
    for reading in history[-48:-1].to_dict("records"):
        assert stream.update(reading)["status"] == "degraded"
    with pytest.raises(GaplessError, match="lists of one length"):
        stream.update({**history.iloc[-1], "future": {"price": [1.0]}})
    answer = stream.update({**history.iloc[-1], "future": future[["price", "shift"]].to_dict("list")})
    assert answer["status"] == "ok"
    np.testing.assert_allclose(answer["load"], forecast.load, atol=1e-3)


def test_irregular_times_need_no_resampling():
    rng = np.random.default_rng(0)
    hours = np.cumsum(rng.uniform(0.2, 2.5, 1500))
    start = pd.Timestamp("2024-01-01")
    table = pd.DataFrame(
        {"time": start + pd.to_timedelta(hours, unit="h"), "pulse": 70 + 10 * np.sin(hours * np.pi / 12)}
    )
    forecast = linear("12h").fit(table).predict(table)
    ahead = (forecast.time - start) / pd.Timedelta(hours=1)
    assert ahead.iloc[-1] - hours[-1] > 11.9
    assert np.abs(forecast.pulse - 70 - 10 * np.sin(ahead * np.pi / 12)).mean() < 1.5


def test_a_yearly_holiday_and_season_are_learned():
    days = pd.date_range("2018-01-01", "2023-12-31")
    usual = 100 + 20 * np.cos(2 * np.pi * days.day_of_year / 365.25) + np.random.default_rng(0).normal(0, 1, len(days))
    table = pd.DataFrame({"time": days, "use": usual - 30 * ((days.month == 12) & (days.day == 25))})
    forecast = linear(14, lookback=64).fit(table[:-14]).predict(table[:-14])
    assert np.abs(forecast.use - table.use[-14:].to_numpy()).max() < 6


def test_a_coarser_step_forecasts_means(plant):
    table = plant(2400)
    forecast = linear("1d", step="6h").fit(table[:2376]).predict(table[:2376])
    assert forecast.time.tolist() == table.time[2381::6].tolist()
    np.testing.assert_allclose(forecast.load, table.load[2376:].to_numpy().reshape(4, 6).mean(1), atol=1.5)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range(end="2024-10-27 04:00", periods=104, freq="h", tz="Europe/Berlin"),
        pd.date_range(end="2024-10-29", periods=104, freq="D", tz="Europe/Berlin"),
        pd.date_range("2000-01-01", periods=104, freq="MS"),
        pd.date_range("2000-01-01", periods=104, freq="ME"),
        pd.to_timedelta(np.arange(104), unit="s"),
        pd.Index(np.arange(104) * 10),
        pd.Index(np.arange(104) * 0.25),
    ],
)
def test_times_go_on_as_the_table_has_them(times):
    table = pd.DataFrame({"t": times, "x": np.sin(np.arange(104))})[:100]
    assert linear(4, time="t").fit(table).predict(table).t.tolist() == times[100:].tolist()


def test_patients_are_forecast_better_than_by_their_last_value_or_mean(shared):
    vitals = ["HR", "SysABP", "DiasABP", "MAP", "RespRate", "Temp"]
    table = pd.read_parquet(shared / "data" / "icu.parquet", columns=["series", "time", *vitals])
    train, test = table[: 600 * 48], table[-300 * 48 :]
    forecast = linear(series="series").fit(train).predict(test.groupby("series").head(36))
    truth = test[vitals].to_numpy().reshape(300, 48, 6)[:, 36:]
    past = test.groupby("series").head(36).groupby("series")[vitals]

    def error(guess):
        guess = guess.fillna(train[vitals].mean()).to_numpy().reshape(300, -1, 6)
        return np.nanmean(np.square((guess - truth) / train[vitals].std().to_numpy()))

    assert error(forecast[vitals]) < 0.95 * min(error(past.last()), error(past.mean()))
