import io
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import pytest
from fastapi.openapi.models import OpenAPI
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from gapless.cli import main
from gapless.serve.app import ServerSettings, create_app

TOKEN = "a-token-for-the-tests"


@pytest.fixture
def client(model):
    return lambda name="estimate", **settings: TestClient(
        create_app(model(name), ServerSettings(**settings)), base_url="http://127.0.0.1"
    )


@pytest.mark.parametrize("form", ["rows", "columns", "csv"])
@pytest.mark.parametrize("name", ["estimate", "classify", "fill", "forecast"])
def test_tables_give_what_python_gives(client, model, recipes, live, messages, name, form):
    with client(name) as http:
        if form == "csv":
            response = http.post(f"/{name}", content=live.to_csv(index=False), headers={"content-type": "text/csv"})
            answer = pd.read_csv(io.StringIO(response.text))
        else:
            table = messages if form == "rows" else {key: [row[key] for row in messages] for key in messages[0]}
            answer = pd.DataFrame(http.post(f"/{name}", json={form: table}).json()[form])
    if "time" in answer:
        answer["time"] = pd.to_datetime(answer["time"])
    expected = recipes.answer(model(name), live)
    keys = [key for key in ("pump", "time") if key in expected]
    answer, expected = (table.sort_values(keys, ignore_index=True) for table in (answer, expected))
    pd.testing.assert_frame_equal(answer, expected, check_dtype=False, check_categorical=False)


@pytest.mark.parametrize(
    ("body", "code", "said"),
    [
        (b"{", 400, "not JSON"),
        (b"7", 422, "rows"),
        (b'{"rows": []}', 422, "no rows"),
        (b'{"rows": [1]}', 422, "rows"),
        (b'{"rows": [], "levle": 0.5}', 422, "levle"),
        (b'{"rows": [{"flow": 1}], "level": "x"}', 422, "level"),
        (b'{"rows": [{"flow": [1]}]}', 422, "lists"),
        (b'{"rows": [{"pump": "a", "flow": 1}]}', 422, "time"),
        (b'{"rows": [{"pump": "a", "time": true, "flow": 1}]}', 422, "time"),
        (b'{"columns": {"flow": [1, "x"]}}', 422, "flow"),
        (b'{"columns": {"flow": [1], "heat": []}}', 422, "length"),
        (b" " * 1001, 413, "1,000 bytes"),
        (iter([b" " * 600] * 2), 413, "1,000 bytes"),
    ],
)
def test_bad_tables_are_told_why(client, body, code, said):
    with client("forecast", max_body=1000) as http:
        response = http.post("/forecast", content=body)
    assert (response.status_code, said in response.json()["error"]) == (code, True)


def test_a_small_table_that_spans_a_huge_grid_is_refused(client):
    rows = 20_000
    columns = {"time": [1_000_000_000 + 900 * 3600 * (row % 2000) for row in range(rows)], "flow": [1] * rows}
    with client("fill") as http:
        response = http.post("/fill", json={"columns": columns | {"pump": [row // 2000 for row in range(rows)]}})
    assert response.status_code == 413


def test_streams_singly_and_together_equal_predict_and_bad_requests_harm_none(client, model, live, messages):
    powers = []
    with client() as http:
        for first in range(0, len(messages), 3):
            one, *others = messages[first : first + 3]
            assert http.post("/streams/p0", json={"flow": "x"}).status_code == 422
            assert http.post("/streams/p1", content=b"{").status_code == 400
            answer = http.post("/streams/p0", json=one).json()
            together = http.post("/streams", json={"bad": [1]} | {each["pump"]: each for each in others}).json()
            assert together.pop("bad")["code"] == 422
            assert [("new_stream" in each) for each in (answer, *together.values())] == [first == 0] * 3
            powers += [each["power"] for each in (answer, *together.values())]
        assert http.get("/streams/p0").json() == answer
        assert http.delete("/streams/p0").status_code == 200
        assert http.get("/streams/p0").status_code == http.get("/streams/bad").status_code == 404
        families = text_string_to_metric_families(http.get("/metrics").text)
    np.testing.assert_allclose(powers, model("estimate").predict(live)["power"], rtol=1e-4)
    samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert samples["gapless_streams",] == 2
    assert samples["gapless_answers_total", "refused"] == 60
    assert samples["gapless_request_seconds_count", "200", "/streams"] == 30


def test_a_live_stream_is_never_evicted(client):
    with client(max_streams=2) as http:
        codes = [http.post(f"/streams/{key}", json={"flow": 9}).status_code for key in "abca"]
    assert codes == [200, 200, 429, 200]


def test_an_evicted_stream_is_told_even_after_a_restart(client, tmp_path):
    settings = {"max_streams": 2, "evict_after": 0, "state": str(tmp_path / "state")}
    with client(**settings) as http:
        for key in "abac":
            http.post(f"/streams/{key}", json={"flow": 9})
        assert http.post("/streams/d", json={"flow": "x"}).status_code == 422  # and evicts nobody
    with client(**settings) as http:
        assert [http.get(f"/streams/{key}").status_code for key in "abc"] == [200, 410, 200]
        assert http.post("/streams/b", json={"flow": 9}).status_code == 410
        assert http.post("/streams/b", json={"flow": 9}).json()["new_stream"]


def test_a_token_guards_all_but_the_probes(client):
    with client(token=TOKEN) as http:
        assert [http.get(path).status_code for path in ("/health/live", "/health/ready")] == [200, 200]
        for path in ("/model", "/metrics", "/openapi.json"):
            given = [{}, {"authorization": "Bearer wrong"}, {"authorization": f"Bearer {TOKEN}"}]
            assert [http.get(path, headers=headers).status_code for headers in given] == [401, 401, 200]
        assert http.post("/streams/a", json={"flow": 9}).status_code == 401


def test_without_a_token_other_sites_pages_are_refused(client):
    with client() as http:
        for headers in ({"host": "example.test"}, {"origin": "https://example.test"}, {"origin": "null"}):
            assert http.get("/model", headers=headers).status_code == 403
        assert http.get("/model", headers={"host": "[::1]:8000"}).json()["task"] == "estimate"


def test_another_address_needs_a_token(model_file, capsys, monkeypatch):
    monkeypatch.delenv("GAPLESS_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    assert main(["serve", model_file("estimate"), "--host", "0.0.0.0"]) == 1
    assert "needs a token" in capsys.readouterr().err
    monkeypatch.setenv("GAPLESS_TOKEN", "")
    assert main(["serve", model_file("estimate")]) == 1


def test_openapi_names_the_models_own_columns(client):
    with client() as http:
        described = http.get("/openapi.json").json()
    OpenAPI.model_validate(described)
    body = described["paths"]["/streams/{id}"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert list(body["properties"]) == ["time", "flow", "heat", "mode"]
    assert {"/estimate", "/streams", "/health/ready", "/metrics"} <= described["paths"].keys()


def test_state_survives_a_graceful_restart_and_a_kill(start, model_file, model, live, messages, tmp_path):
    def serving(*options):
        process = start("serve", model_file("estimate"), "--port", 0, "--state", tmp_path / "state", *options)
        url = process.stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        return process, httpx.Client(base_url=url, trust_env=False, timeout=60)

    def send(http, some):
        def feed(pump):
            return [http.post(f"/streams/{pump}", json=each).json()["power"] for each in some if each["pump"] == pump]

        with ThreadPoolExecutor(3) as pool:
            return np.transpose(list(pool.map(feed, ["p0", "p1", "p2"]))).ravel().tolist()

    expected = model("estimate").predict(live)["power"]
    process, http = serving()
    powers = send(http, messages[:30])
    process.send_signal(signal.SIGTERM)
    process.wait(30)
    process, http = serving("--save-every", "1ms")
    np.testing.assert_allclose(powers + send(http, messages[30:]), expected, rtol=1e-4)
    process.kill()
    process.wait()
    # Whichever save was the last, it is a state that the streams really passed through.
    fleet = model("estimate").stream(many=True).restore(tmp_path / "state")
    taken = [(row, fleet.update({each["pump"]: each})[each["pump"]]) for row, each in enumerate(messages)]
    taken = {row: answer["power"] for row, answer in taken if "error" not in answer}
    assert len(taken) >= 3
    np.testing.assert_allclose(list(taken.values()), expected[list(taken)], rtol=1e-4)
