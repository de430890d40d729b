import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapless
from gapless.cli import main
from gapless.serve.answers import AnswerWriter
from gapless.serve.feed import Feed
from gapless.serve.messages import Decoder, Form
from gapless.serve.pipe import Lines
from gapless.serve.roster import Roster

HOUR = 3600


@pytest.fixture
def stream(model_file, tmp_path, monkeypatch, capsys):
    def run(text, *options, model="estimate", status=0):
        (tmp_path / "input").write_bytes(text if isinstance(text, bytes) else text.encode())
        path = model if os.sep in model else model_file(model)
        with (tmp_path / "input").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            capsys.readouterr()
            assert main(["stream", "--model", path, *map(str, options)]) == status
        return capsys.readouterr()

    return run


def lines(messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def from_json(text):
    return pd.DataFrame(map(json.loads, text.splitlines()))


def assert_same(answers, expected):
    assert list(answers.columns) == list(expected.columns)
    assert pd.to_datetime(answers["time"]).tolist() == expected["time"].tolist()
    for name in expected.columns.drop("time"):
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(answers[name], expected[name], rtol=1e-4, atol=1e-4)
        else:
            assert answers[name].tolist() == expected[name].tolist()


def tags(messages):
    return [
        {"time": message["time"], "pump": message["pump"], "tag": tag, "value": message[tag]}
        for message in messages
        for tag in ("flow", "heat", "mode")
        if message[tag] is not None
    ]


def in_order(table):
    return table.sort_values(["time", "pump"], ignore_index=True)


def test_json_lines_of_many_series_equal_predict(stream, model, live, messages):
    assert_same(from_json(stream(lines(messages)).out), model("estimate").predict(live))


@pytest.mark.parametrize("form", ["plain", "european", "parts", "epoch"])
def test_csv_as_loggers_write_it_equals_predict(stream, model, live, form):
    time, rest = live["time"], live.drop(columns="time")
    text = {
        "plain": live.to_csv(index=False),
        "european": "\ufeffLogger 7\r\n"
        + rest.assign(Date=time.dt.strftime("%d.%m.%Y"), Time=time.dt.strftime("%H:%M:%S")).to_csv(
            index=False, sep=";", decimal=",", na_rep="-200", lineterminator="\r\n"
        ),
        "parts": rest.assign(year=2024, month=3, day=time.dt.day, hour=time.dt.hour).to_csv(sep="\t", na_rep="#N/A"),
        "epoch": rest.assign(timestamp=time.dt.as_unit("ms").astype("int64")).to_csv(index=False).rstrip(),
    }[form]
    answers = pd.read_csv(io.StringIO(stream(text, "--missing", "-200").out))
    answers["time"] = pd.to_datetime(answers["time"]).dt.tz_localize(None)
    assert_same(answers, model("estimate").predict(live))


@pytest.mark.parametrize(
    ("name", "target"), [("Occupancy_Estimation.csv", "Room_Occupancy_Count"), ("AirQualityUCI.csv", "NO2(GT)")]
)
def test_real_exports_give_what_estimate_gives(stream, shared, tmp_path, name, target):
    table = gapless.read(shared / "files" / name)
    model = gapless.Estimator(target, method=gapless.EstimatorConfig(steps=8, width=8)).fit(table)
    model.save(tmp_path / "m.gapless")
    printed = stream((shared / "files" / name).read_bytes(), model=str(tmp_path / "m.gapless"))
    assert printed.err == ""
    assert_same(pd.read_csv(io.StringIO(printed.out)), model.predict(table))


def test_malformed_lines_are_reported_and_change_nothing(stream, messages):
    good = lines(messages[:12]).encode().splitlines()
    bad = [
        b'{"flow": ',
        b"[1]",
        b"\xff\xfe",
        b'{"flow": 1}',
        b'{"pump": "p0", "flow": "x1"}',
        b'{"pump": "p0", "a": 1}',
    ]
    bad += [b'{"pump": "p0", "flow": Infinity}', b'{"pump": "p0", "flow": [1]}', b'{"a":' * 5000, good[0]]
    printed = stream(b"\n".join([*good[:6], *bad, *good[6:]]))
    np.testing.assert_allclose(
        from_json(printed.out)["power"], from_json(stream(lines(messages[:12])).out)["power"], 1e-5
    )
    assert [line.split(":")[1] for line in printed.err.splitlines()] == [f" line {n}" for n in range(7, 17)]


def test_bad_csv_rows_are_reported(stream):
    rows = ["pump,day,clock,flow", "a,2024/05/01,10:00:00,9", "a,2024/05", "a,2024/05/41,11:00:00,9"]
    printed = stream("\n".join([*rows, "a,2024/05/01,11:00:00,n1ne", rows[0], "a,2024/05/01,11:00:00,9"]))
    assert [row[:19] for row in printed.out.splitlines()[1:]] == ["2024-05-01 10:00:00", "2024-05-01 11:00:00"]
    for said in ("no column 'heat', 'mode'", "line 3: 2 cells", "line 4: cannot read the time", "line 5: 'flow' reads"):
        assert said in printed.err


def test_a_new_header_takes_effect(stream):
    first = "pump,flow,heat,mode\na,9,58,low\n"
    assert stream(first + "pump,heat,flow,mode\na,60,10,low\n").out == stream(first + "a,10,60,low\n").out


def test_input_with_no_answer_or_the_wrong_model_fails(stream):
    assert "no line could be answered" in stream("a,b\n1,2\n", status=1).err
    assert "gapless fit estimate or forecast" in stream("", model="fill", status=1).err


def test_forecasts_are_lists_in_json_and_rows_in_csv(stream, model, live, messages):
    expected = model("forecast").predict(live)["flow"]
    last = from_json(stream(lines(messages), model="forecast").out).tail(3)
    np.testing.assert_allclose(np.concatenate(last["flow"].tolist()), expected, rtol=1e-4)
    rows = pd.read_csv(io.StringIO(stream(lines(messages), "--to", "csv", model="forecast").out)).tail(12)
    assert rows["lead"].tolist() == [1, 2, 3, 4] * 3
    np.testing.assert_allclose(rows["flow"], expected, rtol=1e-4)


@pytest.mark.parametrize("form", ["json", "csv", "topics", "partial"])
def test_one_tag_per_message_equals_predict(stream, model, live, messages, form):
    each = tags(messages)
    text = {
        "json": lines(each),
        "csv": pd.DataFrame(each).to_csv(index=False),
        "topics": "".join(f"{m['pump']}/{m['tag']} " + lines([{"time": m["time"], "value": m["value"]}]) for m in each),
        "partial": lines({"time": m["time"], "pump": m["pump"], m["tag"]: m["value"]} for m in each),
    }[form]
    answers = from_json(stream(text, "--to", "json", *["--assemble"] * (form == "partial")).out)
    assert_same(in_order(answers), in_order(model("estimate").predict(live)))


def make_feed(model, form=None, **keywords):
    output, decoder = io.StringIO(), Decoder(model.schema_, form or Form())
    feed = Feed(Roster(model.engine_, **keywords), decoder, AnswerWriter(output, decoder), 0)
    return feed, lambda: [json.loads(line) for line in output.getvalue().splitlines()]


def test_a_step_waits_for_its_tags_and_a_silent_feed_turns_stale(model, capsys):
    feed, answers = make_feed(model("estimate"))
    whole = {"pump": "b", "flow": 9, "heat": 58, "mode": "low"}
    feed.take([json.dumps({"time": "2024-05-01T10:00", "pump": "a", "tag": "flow", "value": 9})], 0)
    feed.take([json.dumps({"time": "2024-05-01T08:00", "pump": "a", "tag": "heat", "value": 9})], 0)
    feed.idle(HOUR - 1)
    assert not answers()
    assert "2 h older" in capsys.readouterr().err
    for hour in range(1, 6):
        feed.take([json.dumps(whole)], hour * HOUR)
        feed.idle(hour * HOUR)
    first, *silent = [answer for answer in answers() if answer["pump"] == "a"]
    assert first["power"] == pytest.approx(model("estimate").stream().update({"flow": 9})["power"])
    assert [(each["time"][11:16], each["status"]) for each in silent] == [("12:00", "stale"), ("14:00", "stale")]
    assert [answer["status"] for answer in answers() if answer["pump"] == "b"] == ["ok"] * 5


def test_a_fast_tag_does_not_speed_up_the_steps(model):
    feed, answers = make_feed(model("estimate"))
    for minute in range(0, 240, 15):
        stamp = {"time": f"2024-05-01T{minute // 60:02}:{minute % 60:02}", "pump": "a"}
        sent = {"flow": 9 + minute / 100} | ({} if minute % 60 else {"heat": 58, "mode": "low"})
        feed.take([json.dumps(stamp | {"tag": tag, "value": value}) for tag, value in sent.items()], 0)
    feed.finish(0)
    assert [answer["time"][11:] for answer in answers()] == ["00:00", "01:00", "02:00", "03:00"]


def test_two_devices_never_share_a_stream(model, capsys):
    feed, answers = make_feed(model("estimate"))
    feed._decoder.series = None  # as for a model that was fitted on one series
    feed.take(['site/a {"flow": 9}', 'site/b {"flow": 14}'], 0)
    assert len(answers()) == 1
    assert "--series topic" in capsys.readouterr().err


def test_eviction_is_announced(model, capsys):
    feed, answers = make_feed(model("estimate"), most=1, idle=0)
    for key in "aba":
        feed.take([json.dumps({"pump": key, "flow": 9})], 0)
    said = capsys.readouterr().err
    assert "evicted the silent stream 'a'" in said
    assert "line 3: stream 'a' starts afresh" in said
    assert answers()[2] == answers()[0]


@given(st.text("aé€\n", max_size=30), st.sampled_from(["\n", "\r\n"]), st.integers(1, 5))
def test_lines_survive_any_cut_of_the_bytes(text, newline, size):
    content, splitter = text.replace("\n", newline).encode(), Lines("utf-8")
    blocks = [content[first : first + size] for first in range(0, len(content), size)]
    assert [line for block in [*blocks, b""] for line in splitter.add(block)] == text.split("\n")


def test_a_restart_in_the_middle_of_a_step_changes_no_output(stream, start, model_file, messages, tmp_path):
    each = tags([message for message in messages if message["pump"] == "p0"])
    cut = next(place for place in range(20, len(each)) if each[place]["tag"] == "heat")
    process = start("stream", "--model", model_file("estimate"), "--state", tmp_path / "state")
    process.stdin.write(lines(each[:cut]) + "end\n")
    process.stdin.flush()
    assert "cannot read 'end'" in process.stderr.readline()
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 0
    assert (
        process.stdout.read() + stream(lines(each[cut:]), "--state", tmp_path / "state").out == stream(lines(each)).out
    )


def test_each_answer_is_flushed_and_silence_is_spoken_without_torch_or_pandas(start, model_file):
    command = [sys.executable, "-X", "importtime", "-m", "gapless", "stream", "--stale-after", "50ms"]
    process = start("--model", model_file("estimate"), program=command)
    process.stdin.write("time,pump,flow,heat,mode\n2024-05-01 10:00:00,a,9,58,low\n")
    process.stdin.flush()
    statuses = [process.stdout.readline().strip().rpartition(",")[2] for _ in range(3)]
    assert statuses == ["status", "ok", "stale"]
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"torch", "pandas", "scipy"}


@pytest.fixture
def broker(start):
    """The port of the loopback broker that .ci/run starts, or of one started here."""
    if not all(map(shutil.which, ("mosquitto_sub", "mosquitto_pub"))):
        pytest.skip("needs mosquitto-clients")
    if port := os.environ.get("GAPLESS_TEST_MQTT_PORT"):
        return int(port)
    if not (program := shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")):
        pytest.skip("needs mosquitto")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = start("-p", port, program=[program])  # with no configuration file it listens on loopback alone
    assert any("running" in line for line in process.stderr)
    return port


def test_between_mosquitto_sub_and_mosquitto_pub(broker, start, model_file, model):
    address, root = ["-h", "127.0.0.1", "-p", str(broker), "-q", "1"], f"test{os.getpid()}-{time.time_ns()}"
    sent = {"flow": 9.5, "heat": 59, "mode": "low"}
    for tag, value in sent.items():  # retained, so that no subscriber can be too late
        subprocess.run(["mosquitto_pub", *address, "-r", "-t", f"{root}/in/p1/{tag}", "-m", str(value)], check=True)
    source = start("-v", "-t", f"{root}/in/#", program=["mosquitto_sub", *address])
    middle = start("stream", "--model", model_file("estimate"), stdin=source.stdout)
    start("-r", "-l", "-t", f"{root}/out", program=["mosquitto_pub", *address], stdin=middle.stdout)
    answer = json.loads(
        start("-C", 1, "-W", 60, "-t", f"{root}/out", program=["mosquitto_sub", *address]).stdout.read()
    )
    expected = model("estimate").stream().update(sent, time=answer["time"])
    assert answer == {"time": answer["time"], "pump": f"{root}/in/p1", **expected}
