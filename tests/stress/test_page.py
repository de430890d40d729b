import base64
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import gapless
from gapless.cli import main
from gapless.report import plots

ODD = ['<script>document.title="x"</script>', '"><img src=x> & $\\frac{$', "Überlänge_" * 12]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


@pytest.fixture(scope="module")
def odd_page(rows, quick, tmp_path_factory):
    """A report in which a sensor, a target, a class and a model all have awkward names."""
    table = rows[1].rename(columns={"a": ODD[0], "y": ODD[1], "b": ODD[2]})
    table["kind"] = np.where(table[ODD[0]] > 10, "<b>", "</svg>")

    def model(given):
        level = given[ODD[0]].ffill()
        return pd.DataFrame({ODD[1]: 2 * level, "kind": np.where(level > 10, "<b>", "</svg>")})

    report = gapless.stress({"<u>mine</u>": model}, table, task=gapless.Estimator([ODD[1], "kind"]), **quick)
    report.save(path := tmp_path_factory.mktemp("page") / "report.html")
    return report, path


def test_the_page_stands_alone_and_names_stay_text(odd_page):
    report, path = odd_page
    page = Page(path.read_text(encoding="utf-8"))
    assert not {"script", "img", "u", "b", "link", "iframe"} & {tag for tag, _ in page.tags}
    assert {*ODD, "<u>mine</u>", "kind = </svg>"} <= set(page.texts)
    assert page.texts.index(report.verdict[0]) < page.texts.index("How fast it degrades")
    assert {"Which sensors it needs", "Prediction against truth", "Error densities"} <= set(page.texts)
    assert not page.values("src") and all(link.startswith("data:") for link in page.values("href"))
    assert not any("nan" in path or "inf" in path for path in page.values("d") + page.values("style"))
    assert json.loads(base64.b64decode(page.values("href")[1].partition(",")[2]))["verdict"] == report.verdict


_FRAMES = """<body><script>
function measure(frame) {
  const page = frame.contentDocument, charts = [...page.querySelectorAll("svg")];
  frame.title = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    heading: page.querySelector("h1").innerText,
    widths: charts.map(chart => chart.getBoundingClientRect().width),
    drawn: charts.map(chart => chart.querySelector(".line").getTotalLength()),
  });
}
</script>
<iframe src="report.html" width="360" height="800" onload="measure(this)"></iframe>
<iframe src="report.html" width="1280" height="800" onload="measure(this)"></iframe>
"""


def test_chromium_lays_the_page_out_narrow_and_wide(odd_page, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    report, path = odd_page
    (frames := path.with_name("frames.html")).write_text(_FRAMES)
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", "--allow-file-access-from-files", *(f"--disable-{name}" for name in quiet)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags, f"--user-data-dir={tmp_path}", "--dump-dom", frames.as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    narrow, wide = map(json.loads, Page(shown).values("title"))
    for layout in (narrow, wide):
        assert (layout["overflow"], layout["heading"]) == (0, report.verdict[0])
        assert len(layout["widths"]) == 7 and min(layout["widths"]) > 260 and min(layout["drawn"]) > 100
    assert min(wide["widths"]) > max(narrow["widths"])


def test_a_forecasters_page_shows_attention(rows, quick, forecaster, tmp_path):
    gapless.stress(forecaster, rows[1], size=4, **quick).save(tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert {f"{name} attention" for name in ("local", "global", "proximity", "context")} <= {*page.values("aria-label")}
    assert "Interval coverage" in page.texts and "gap" in page.values("class")


@pytest.fixture
def folder(tmp_path, monkeypatch, rows, estimator, forecaster, imputer):
    monkeypatch.chdir(tmp_path)
    rows[0].to_csv("old.csv", index=False)
    rows[1].assign(a=rows[1]["a"].mask(rows[1].index % 7 == 0)).to_csv("new.csv", index=False)
    for model in (estimator, forecaster, imputer):
        model.save(f"{model.kind}.gapless")
    return tmp_path


def test_the_command_writes_a_page_and_figures(folder, capsys):
    models = ["--model", "estimate.gapless"] * 2
    arguments = ["stress", "new.csv", *models, "--trials", "2", "--train", "old.csv", "--skip", "high"]
    assert main([*arguments, "-o", "r.html", "-o", "r.json", "-o", "-"]) == 0
    out, err = capsys.readouterr()
    content = json.loads((folder / "r.json").read_text(encoding="utf-8"))
    assert content["models"] == ["estimate", "estimate 2"] and len(out.splitlines()) == len(content["figures"]) + 1
    assert content["verdict"][0] in err and content["verdict"][0] in (folder / "r.html").read_text(encoding="utf-8")
    assert "corruption" in out and "high" not in out
    assert "It is not clearly better or worse than estimate 2" in err and "600 labelled rows" in content["notes"][0]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("stress old.csv --model estimate.gapless", "--allow-trained"),
        ("stress new.csv --model estimate.gapless -o new.csv", "would overwrite"),
        ("stress new.csv --model estimate.gapless -o r.png", "end the name in"),
        ("stress new.csv --model none.gapless", "no model file"),
        ("fill new.csv -o out.csv --plot p.bmp", "end the name in"),
        ("forecast new.csv --horizon 3 -o out.csv --plot none/p.png", "no folder"),
    ],
)
def test_the_commands_refuse_before_any_work(folder, capsys, command, message):
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (folder / "out.csv").exists()


@pytest.mark.parametrize("task", ["fill", "estimate", "forecast"])
def test_plot_draws_a_picture(folder, task):
    from matplotlib.image import imread

    assert main([task, "new.csv", "--model", f"{task}.gapless", "-o", "out.csv", "--plot", "p.png"]) == 0
    red, _, blue = imread(folder / "p.png")[:-40, :, :3].T  # without the legend
    assert (blue - red > 0.5).sum() > 100


def test_a_plot_of_a_fill_marks_blank_cells_and_absent_rows(rows, tmp_path):
    table = rows[1][:50].drop(columns="y").rename(columns={"b": ODD[1]}).reset_index(drop=True)
    table.loc[[5, 6], "a"] = np.nan
    table = table.drop(index=20)
    model = gapless.Imputer(method="linear").fit(table)
    filled = gapless.fill(table, model=model)
    first, second, _ = plots.plot_fill(table, filled, model, tmp_path / "p.svg")
    assert (np.flatnonzero(first.shaded).tolist(), np.flatnonzero(second.shaded).tolist()) == ([5, 6, 20], [20])
    assert first.answer[4:8].tolist() == filled["a"][4:8].tolist()
