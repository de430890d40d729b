"""Fleets, the rules for time, and state files."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapless import GaplessError
from gapless.runtime.stream import Fleet


def at(hour, flow=10.0):
    return {"time": pd.Timestamp("2024-05-01") + pd.Timedelta(hours=hour), "flow": flow, "heat": 40 + 2 * flow}


def close(first, second):
    assert first.keys() == second.keys()
    assert first["status"] == second["status"]
    for name in first.keys() - {"status"}:
        np.testing.assert_allclose(first[name], second[name], rtol=1e-4)


@pytest.mark.parametrize("name", ["estimate", "forecast"])
@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.floats(7, 15) | st.just("leave")), max_size=8))
def test_streams_of_a_fleet_join_and_leave_as_if_each_were_alone(model, name, waves):
    fleet, alone = model(name).stream(many=True), {}
    for hour, wave in enumerate(waves):
        for key in [key for key, flow in wave.items() if flow == "leave"]:
            fleet.drop(key)
            alone.pop(key, None)
        readings = {key: at(hour, flow) for key, flow in wave.items() if flow != "leave"}
        for key, answer in fleet.update(readings).items():
            close(answer, alone.setdefault(key, model(name).stream()).update(readings[key]))
        assert len(fleet) == len(alone)


@pytest.mark.parametrize("bad", [{"flow": "broken"}, {"nothing": 1}, at(-5), {"flow": 1, "time": "soon"}, 7])
def test_a_refused_reading_changes_neither_its_stream_nor_another(model, bad):
    fleet, alone = model("estimate").stream(many=True), model("estimate").stream()
    fleet.update({"a": at(0), "b": at(0)})
    alone.update(at(0))
    answers, expected = fleet.update({"a": bad, "b": at(1, 12)}), alone.update(at(1, 12))
    assert list(answers["a"]) == ["error"]
    close(answers["b"], expected)
    close(fleet.update({"a": at(1, 12)})["a"], expected)


def test_a_move_that_the_engine_cannot_answer_is_refused_alone(model):
    class Picky(type(model("estimate").engine_)):
        def advance(self, moves):
            if any(move.row[0] == 13 for move in moves):
                raise GaplessError("unlucky")
            return super().advance(moves)

    fleet = Fleet(Picky(model("estimate").model_))
    answers = fleet.update({flow: at(0, flow) for flow in range(10, 15)})
    assert [flow for flow, answer in answers.items() if "error" in answer] == [13]
    assert 13 not in fleet
    close(answers[14], model("estimate").stream().update(at(0, 14)))


def test_a_duplicate_changes_nothing_and_a_skipped_step_is_an_empty_one(model):
    stream, other = model("estimate").stream(), model("estimate").stream()
    assert stream.update(at(0)) == stream.update(at(0))
    for reading in (at(0), {"time": at(1)["time"]}, {"time": at(2)["time"]}):
        other.update(reading)
    close(stream.update(at(3, 12)), other.update(at(3, 12)))


@pytest.mark.parametrize("name", ["estimate", "forecast"])
def test_one_time_from_the_far_future_is_taken_back(model, name, tmp_path):
    stream, other = model(name).stream(), model(name).stream()
    for reading in (at(0), at(1, 11)):
        stream.update(reading)
        other.update(reading)
    stream.update(at(500_000))
    stream.save(tmp_path / "state")
    for each in (stream, model(name).stream().restore(tmp_path / "state")):
        with pytest.raises(GaplessError, match="older"):
            each.update(at(0))
    assert stream.update(at(2, 12)) == each.update(at(2, 12)) == other.update(at(2, 12))
    assert stream.update(at(3)) == other.update(at(3))


def test_silence_is_stale_and_leaves_no_trace(model):
    stream, other = model("estimate").stream(), model("estimate").stream()
    stream.update(at(0))
    other.update(at(0))
    assert stream.silence(3)["status"] == "stale"
    assert stream.update(at(1)) == other.update(at(1))


@pytest.mark.parametrize("name", ["estimate", "forecast", "tcf"])
def test_a_restart_at_every_step_changes_no_output(model, name, tmp_path):
    unbroken, restarted = model(name).stream(many=True), model(name).stream(many=True)
    for hour in (0, 1, 1, 2, 5, 6, 400, 401):
        readings = {key: at(hour, 9 + hour % 5 + at_) for at_, key in enumerate(["a", 7, ("site", 2)][: 1 + hour])}
        assert restarted.update(readings) == unbroken.update(readings)
        restarted.save(tmp_path / "state")
        restarted = model(name).stream(many=True).restore(tmp_path / "state")


def test_state_is_tied_to_its_model_and_format(model, tmp_path):
    stream, path = model("estimate").stream(), tmp_path / "pumps.state"
    stream.update(at(0))
    stream.save(path)
    file = model("estimate").model_
    retrained = replace(file, arrays={name: array + 1 for name, array in file.arrays.items()})
    with pytest.raises(GaplessError, match="pumps.state is the state of another model"):
        Fleet(type(model("estimate").engine_)(retrained)).restore(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("state.json", json.dumps({"format": 99}))
    with pytest.raises(GaplessError, match="pumps.state has state format 99"):
        stream.restore(path)


def test_a_damaged_state_file_is_refused_or_loads_unchanged(model, tmp_path):
    stream, path = model("estimate").stream(), tmp_path / "pumps.state"
    stream.update(at(0))
    stream.save(path)
    whole, expected, refused = path.read_bytes(), stream.update(at(1)), 0
    for place in range(0, len(whole), 3):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 5]) + whole[place + 1 :]):
            path.write_bytes(content)
            try:
                assert model("estimate").stream().restore(path).update(at(1)) == expected
            except GaplessError as error:
                assert "pumps.state" in str(error)
                refused += 1
    assert refused > len(whole) // 2
