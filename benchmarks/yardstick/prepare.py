"""Build the data folder from the publishers' files, which docs/benchmarks.md lists: python prepare.py RAW DATA."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd

EPOCH = pd.Timestamp("2020-01-01")


def room(raw):
    d = pd.read_csv(raw / "room_occupancy/Occupancy_Estimation.csv")
    d.insert(0, "time", pd.to_datetime(d.pop("Date") + " " + d.pop("Time")))
    return d.drop(columns="S5_CO2_Slope").rename(columns={"Room_Occupancy_Count": "people"})


def italy(raw):
    d = pd.read_csv(raw / "italy_air/AirQualityUCI.csv", sep=";", decimal=",").dropna(how="all")
    time = pd.to_datetime(d.pop("Date") + d.pop("Time"), format="%d/%m/%Y%H.%M.%S")
    d = d.dropna(axis=1, how="all").drop(columns="NMHC(GT)").replace(-200, np.nan)
    return pd.concat([time.rename("time"), d], axis=1)


def beijing(raw):
    names = ["PM2.5", "PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM"]
    stations = []
    for path in sorted((raw / "beijing_air").glob("PRSA*.csv")):
        d = pd.read_csv(path)
        d.index = pd.to_datetime(d[["year", "month", "day", "hour"]]).rename("time")
        stations.append(d.loc["2015-03-01":, names].add_prefix(d.station.iloc[0] + "_"))
    return pd.concat(stations, axis=1).reset_index()


def electricity(raw):
    d = pd.concat(map(pd.read_parquet, (raw / "electricity").glob("*.parquet")))
    d["time"] = pd.to_datetime(d.datetime)
    return d.pivot(index="time", columns="customer_id", values="usage").rename_axis(columns=None).reset_index()


def weather(raw):
    d = pd.read_csv(raw / "noaa_lcd_jfk/jfk_weather.csv", dtype=str).query("REPORTTPYE == 'FM-15'")
    names = {
        "HOURLYDRYBULBTEMPC": "temperature",
        "HOURLYDewPointTempC": "dew_point",
        "HOURLYRelativeHumidity": "humidity",
        "HOURLYStationPressure": "pressure",
        "HOURLYWindSpeed": "wind",
        "HOURLYPrecip": "rain",
    }
    v = d[list(names)].rename(columns=names).replace("T", "0").apply(pd.to_numeric, errors="coerce")
    v.index = pd.to_datetime(d.DATE).dt.ceil("h").rename("time")
    return v.groupby("time").last().asfreq("h")["2014-07-01":"2018-06-30"].reset_index()


def icu(raw):
    stays = []
    for part in "ab":
        died = pd.read_csv(raw / f"physionet2012/Outcomes-{part}.txt", index_col=0)["In-hospital_death"]
        d = pd.concat({int(p.stem): pd.read_csv(p) for p in (raw / f"physionet2012/set-{part}").glob("*.txt")})
        d["series"], d["hour"] = d.index.get_level_values(0), d.Time.str[:2].astype(int).clip(upper=47)
        d = d[(d.Value >= 0) & ~d.Parameter.isin(["RecordID", "Gender", "Height", "ICUType", "MechVent"])]
        w = d.pivot_table(index=["series", "hour"], columns="Parameter", values="Value", aggfunc="last")
        w = w.reindex(pd.MultiIndex.from_product([died.index, range(48)], names=["series", "hour"])).reset_index()
        w["Age"] = w.groupby("series").Age.transform("first")
        w.insert(1, "time", EPOCH + pd.to_timedelta(w.pop("hour"), unit="h"))
        stays.append(w.assign(died=w.series.map(died), part=part).rename_axis(columns=None))
    return pd.concat(stays, ignore_index=True)


def activity(raw):
    folder = raw / "hapt/RawData"
    spans = pd.read_csv(folder / "labels.txt", sep=" ", names=["run", "user", "kind", "start", "end"])
    kinds = ["walk", "upstairs", "downstairs", "sit", "stand", "lie"] + ["transition"] * 6
    runs = []
    for user, run in spans.groupby("user").run.min().items():
        x = np.hstack([np.loadtxt(folder / f"{s}_exp{run:02}_user{user:02}.txt") for s in ("acc", "gyro")])
        d = pd.DataFrame(x.round(3), columns=[f"{s}_{a}" for s in ("acc", "gyro") for a in "xyz"])
        d["activity"] = pd.Series(index=d.index, dtype="str")
        for s in spans[spans.run == run].itertuples():
            d.loc[s.start - 1 : s.end - 1, "activity"] = kinds[s.kind - 1]
        d.insert(0, "time", EPOCH + pd.to_timedelta(d.index * 20, unit="ms"))
        runs.append(d.assign(series=user))
    return pd.concat(runs, ignore_index=True)


def cognition(raw):
    """One series per minute of a recording: pulse at 64 Hz, skin conductance and temperature at 4 Hz."""
    minutes = []
    for path in sorted((raw / "e4_cogwear").rglob("empatica_bvp.csv")):
        if path.parent.name == "survey":
            continue
        parts = [pd.read_csv(path.with_name(f"empatica_{s}.csv")) for s in ("bvp", "eda", "temp")]
        start = np.ceil(max(p.time.min() for p in parts))
        d = pd.concat([p.groupby(((p.pop("time") - start) * 64).round().astype(int)).last() for p in parts], axis=1)
        person = int(path.relative_to(raw / "e4_cogwear").parts[1])
        for m in range((d.index.max() + 1) // 3840):
            w = d.reindex(range(m * 3840, (m + 1) * 3840)).reset_index(drop=True)
            if w.bvp.notna().mean() > 0.9:
                w.insert(0, "time", EPOCH + pd.to_timedelta(w.index * 15625, unit="us"))
                minutes.append(w.assign(series=len(minutes), person=person, load=int(path.parent.name != "baseline")))
    return pd.concat(minutes, ignore_index=True)


def grid(raw):
    """45 days of power flow on the IEEE 123-bus feeder, switched between three radial layouts."""
    import opendssdirect as dss

    rng = np.random.default_rng(0)
    dss.Text.Command(f"compile {raw.resolve() / 'grid_ieee123_oedisi/qsts/master.dss'}")
    for line in ("edit Line.Sw7 Bus2=300", "set mode=yearly stepsize=15m number=1 hour=3600 maxcontroliter=100"):
        dss.Text.Command(line)
    rows = []
    for step in range(4320):
        if step % 96 == 0:
            opened = rng.choice(["Sw7", "Sw5", "Sw3"])
            for switch in ("Sw7", "Sw5", "Sw3"):
                dss.Text.Command(f"{'open' if switch == opened else 'close'} Line.{switch} 1")
        dss.Solution.Solve()
        assert dss.Solution.Converged()
        row = {}
        for kind, names in (("Load", dss.Loads.AllNames()), ("PVSystem", dss.PVsystems.AllNames())):
            for name in names:
                dss.Circuit.SetActiveElement(f"{kind}.{name}")
                row[f"power_{name}_p"], row[f"power_{name}_q"] = np.reshape(dss.CktElement.Powers(), (-1, 2)).sum(0)
        volts = np.reshape(dss.Circuit.AllBusVolts(), (-1, 2)) @ [1, 1j]
        for node, v, size in zip(dss.Circuit.AllNodeNames(), volts, dss.Circuit.AllBusMagPu(), strict=True):
            if "open" not in node:
                row[f"v_{node}_re"], row[f"v_{node}_im"] = size * np.cos(np.angle(v)), size * np.sin(np.angle(v))
        rows.append(row)
    d = pd.DataFrame(rows)
    nodes = [c[2:-3] for c in d if c.endswith("_re")]
    meters = {}
    for i, node in enumerate(rng.choice(nodes, 42, replace=False)):
        v = d[f"v_{node}_re"] + 1j * d[f"v_{node}_im"]
        kind, true = ("magnitude", np.abs(v)) if i < 38 else ("angle", np.angle(v))
        meters[f"{kind}_{node}"] = np.round(true + rng.normal(0, 0.003, len(d)), 3)
    time = pd.Series(pd.date_range("2020-05-30", periods=len(d), freq="15min"), name="time")
    return pd.concat(
        [time, d.filter(regex="^power").round(2), pd.DataFrame(meters), d.filter(regex="^v_").round(5)], axis=1
    )


if __name__ == "__main__":
    raw, out = (Path(name).resolve() for name in sys.argv[1:])
    out.mkdir(exist_ok=True)
    (out / "ETTh1.csv.gz").write_bytes(gzip.compress((raw / "ett/ETTh1.csv").read_bytes(), mtime=0))
    for build in (room, italy, beijing, electricity, weather, icu, activity, cognition, grid):
        d = build(raw)
        d = d.astype(dict.fromkeys(d.select_dtypes("float64"), "float32"))
        d.to_parquet(out / f"{build.__name__}.parquet", index=False, compression="zstd", compression_level=15)
        print(build.__name__, d.shape, f"{d.select_dtypes('float32').isna().mean().mean():.1%} missing", flush=True)
