"""`gapless serve` on loopback, with the load generator on the same machine.

python benchmarks/serve_http.py updates|forecasts|memory

`updates` needs wrk (Debian's package). `memory` needs Linux.
"""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from deployed import model_file, parser, readings, seconds
from recording import record

import gapless

# Requests are built once, so that the generator costs as little for updates as for the empty endpoint.
SCRIPT = """
local requests, turn = {}, 0
function init()
  for key = 1, 1000 do requests[key] = wrk.format("POST", "/streams/device-" .. key, nil, [[%s]]) end
end
function request() turn = turn %% 1000 + 1; return requests[turn] end
"""


@contextmanager
def serving(path):
    command = [sys.executable, "-m", "gapless", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(server.stderr.readline().rpartition(":")[2])
        finally:
            server.terminate()


def ask(connection, path, body=None):
    connection.request("POST" if body else "GET", path, body)
    response = connection.getresponse()
    content = response.read()
    assert response.status == 200, content
    return content


def rate(url, connections, *options):
    command = ["wrk", "-t1", f"-c{connections}", "-d1s", *options, url]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in printed, printed
    return float(re.search(r"Requests/sec:\s*(\S+)", printed)[1])


def updates(folder):
    """Single readings for 1,000 streams, against the liveness probe, which does nothing."""
    path, figures = model_file(folder, "estimate"), {}
    with serving(path) as port, tempfile.TemporaryDirectory() as scratch:
        url, script = f"http://127.0.0.1:{port}", Path(scratch, "updates.lua")
        script.write_text(SCRIPT % json.dumps(readings(gapless.load(path), 1)[0]))
        rate(url, 8, "-s", script)
        for connections in (1, 8, 64):
            rounds = [[rate(f"{url}/health/live", connections), rate(url, connections, "-s", script)] for _ in range(3)]
            empty, update = np.median(rounds, axis=0)
            figures[f"{connections}_connections"] = {"empty": empty, "update": update, "share": update / empty}
    return {"requests_per_second": figures}


def forecasts(folder):
    """96 steps of 15 sensors from 512: a look-back a request, and 64 in one call on arrays."""
    history, figures = gapless.demo.weather().tail(512), {}
    rows = json.loads(history.to_json(orient="records", date_format="iso", date_unit="s"))
    bodies = {"rows": rows, "columns": {name: [row[name] for row in rows] for name in rows[0]}}
    for name in ("forecast", "tcf"):
        path = model_file(folder, name)
        model = gapless.load(path)
        windows = np.tile(history[model.schema_.columns].to_numpy(float), (64, 1, 1))
        with serving(path) as port:
            connection = HTTPConnection("127.0.0.1", port)
            calls = {"in_process": lambda model=model: model.predict(history)}
            for form, table in bodies.items():
                body = json.dumps({form: table}).encode()
                calls[f"http_{form}"] = lambda body=body, connection=connection: ask(connection, "/forecast", body)
            rounds = [[np.median(seconds(call, 20)) for call in calls.values()] for _ in range(5)]
        taken = dict(zip(calls, 1000 * np.median(rounds, axis=0), strict=True))
        batch = seconds(lambda model=model, windows=windows: model.engine_.forecast(windows, np.zeros(64, int)), 5)
        figures[name] = {
            "milliseconds": taken,
            "http_per_second": 1000 / taken["http_columns"],
            "batched_per_second_in_process": 64 / np.median(batch),
        }
    return {"forecasts": figures}


def memory(folder):
    """Resident megabytes along 1,000 requests that each update 1,000 streams."""
    path, resident = model_file(folder, "estimate"), {}
    body = json.dumps({f"device-{key}": row for key, row in enumerate(readings(gapless.load(path), 1000))}).encode()
    with serving(path) as port:
        connection = HTTPConnection("127.0.0.1", port)
        for request in range(1, 1001):
            assert b'"error"' not in ask(connection, "/streams", body)
            if request in (10, 100, 250, 500, 1000):
                found = re.search(rb"\nprocess_resident_memory_bytes (\S+)", ask(connection, "/metrics"))
                resident[1000 * request] = float(found[1]) / 1e6
    return {"megabytes_after_updates": resident}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (updates, forecasts, memory)}
    options = parser(__doc__)
    options.add_argument("part", choices=parts)
    arguments = options.parse_args()
    record("serve_http", parts[arguments.part](arguments.models))
