"""Model files open in every later release, without torch, and are never left half written."""

import json
import re
import shutil
import sys
import time
import tomllib
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import gapless
from gapless.runtime.modelfile import FORMAT

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
TRAINING_ONLY = {"onnx", "rich", "torch"}


def test_every_format_has_fixtures_for_every_task():
    for number in range(1, FORMAT + 1):
        kinds = {gapless.load(path).kind for path in (FIXTURES / f"format{number}").glob("*.gapless")}
        assert kinds == {"classify", "estimate", "fill", "forecast"}


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.gapless")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_kept_file_gives_the_answers_it_always_gave(recipes, path):
    model, table = gapless.load(path), pd.read_parquet(path.parent / "table.parquet")
    expected = pd.read_parquet(path.with_suffix(".parquet"))
    pd.testing.assert_frame_equal(recipes.answer(model, table), expected, check_dtype=False, rtol=2e-3)
    if path.with_suffix(".state").exists():
        answer = model.stream().restore(path.with_suffix(".state")).update(recipes.readings(table)[recipes.SAVED_AFTER])
        for name, value in json.loads(path.with_suffix(".json").read_text()).items():
            assert answer[name] == (value if name == "status" else pytest.approx(value, rel=2e-3))


def test_a_newer_or_damaged_model_file_is_refused_by_name(model_file, tmp_path):
    path, whole = tmp_path / "pumps.gapless", Path(model_file("estimate")).read_bytes()
    middle = len(whole) // 2
    for content in (b"", whole[:middle], whole[:-9], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        path.write_bytes(content)
        with pytest.raises(gapless.GaplessError, match="pumps.gapless is damaged"):
            gapless.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": FORMAT + 1}))
    with pytest.raises(gapless.GaplessError, match=f"pumps.gapless has model format {FORMAT + 1}.*upgrade"):
        gapless.load(path)


SAVING = """
import gapless, sys
model = gapless.load(sys.argv[1])
fleet = model.stream(many=True)
fleet.update({key: {"flow": 9} for key in range(20)})
for turn in range(20_000):
    model.save(sys.argv[1])
    fleet.save(sys.argv[2])
    if not turn:
        print(flush=True)
"""


@pytest.mark.parametrize("delay", [0.003, 0.011, 0.029])
def test_a_kill_while_saving_leaves_whole_files(start, model_file, tmp_path, delay):
    path = shutil.copy(model_file("estimate"), tmp_path)
    process = start("-c", SAVING, path, tmp_path / "state", program=[sys.executable])
    assert process.stdout.readline()
    time.sleep(delay)
    process.kill()
    process.wait()
    assert len(gapless.load(path).stream(many=True).restore(tmp_path / "state")) == 20


def test_the_run_only_requirements_are_the_packages_own_without_training():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = [line for line in project["dependencies"] if re.split(r"[>=<]", line)[0] not in TRAINING_ONLY]
    listed = [line for line in (ROOT / "requirements-run.txt").read_text().splitlines() if line and line[0] != "#"]
    assert sorted(listed) == sorted(needed + project["optional-dependencies"]["serve"])


RUN_ONLY = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[3].split()))  # importing any of them now fails
import gapless.serve.app
from gapless.cli import main
for model in sys.argv[4:]:
    kind = gapless.load(model).kind
    assert main([kind, sys.argv[1], "--model", model, "-o", sys.argv[2]]) == 0
sys.exit(main(["fit", "estimate", sys.argv[1], "--target", "power", "-o", sys.argv[2]]))
"""


def test_every_task_runs_without_the_training_packages(start, recipes, model_file, tmp_path):
    recipes.pumps(2, 40).to_csv(tmp_path / "in.csv", index=False)
    absent = " ".join([*TRAINING_ONLY, "ray", "polars", "matplotlib", "sklearn"])
    arguments = [tmp_path / "in.csv", tmp_path / "out.csv", absent, *map(model_file, recipes.unfitted())]
    errors = start("-c", RUN_ONLY, *arguments, program=[sys.executable]).communicate()[1]
    assert "needs PyTorch" in errors.splitlines()[-1]
    assert len(pd.read_csv(tmp_path / "out.csv")) == 8
