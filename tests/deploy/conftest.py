import json
import os
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

import gapless

FIXTURES = Path(__file__).parents[1] / "fixtures"
GAPLESS = [sys.executable, "-m", "gapless"]


@pytest.fixture(scope="session")
def recipes():
    """The tables and tiny models that the format fixtures are made of."""
    return SimpleNamespace(**runpy.run_path(str(FIXTURES / "make_models.py")), folder=FIXTURES)


@pytest.fixture(scope="session")
def model_file(recipes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    @cache
    def fitted(name):
        recipes.unfitted()[name].fit(recipes.pumps()).save(folder / f"{name}.gapless")
        return str(folder / f"{name}.gapless")

    return fitted


@pytest.fixture(scope="session")
def model(model_file):
    return cache(lambda name: gapless.load(model_file(name)))


@pytest.fixture
def live(recipes):
    """Three pumps' inputs in time order, as a feed would bring them."""
    table = recipes.pumps(3, 30, seed=2).sort_values("time", kind="stable", ignore_index=True)
    return table[["time", "pump", "flow", "heat", "mode"]]


@pytest.fixture
def messages(live):
    return json.loads(live.to_json(orient="records", date_format="iso", date_unit="s"))


@pytest.fixture
def start():
    """Start a program, by default `gapless`, with pipes. Whatever still runs at the end of the test is killed."""
    started = []

    def begin(*arguments, program=GAPLESS, env=None, **pipes):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes
        # Output must be flushed by the program, not by a setting of whoever runs the tests.
        env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"} | (env or {})
        started.append(subprocess.Popen([*program, *map(str, arguments)], text=True, env=env, **pipes))
        return started[-1]

    yield begin
    for process in started:
        process.kill()
        process.wait()
