"""The lessons run, with short chains, and what is stored with them is fit to read."""

import json
import re
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from bayes_transfer.inference import advi, gibbs, nuts

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SHORT = {
    nuts: {"draws": 30, "tune": 40, "chains": 2, "max_depth": 5},
    advi: {"steps": 250, "draws": 100},
    gibbs: {"sweeps": 20},
}
every_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def code_cells(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


@every_lesson
@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning", "ignore:.*non-interactive")
def test_it_runs(path, monkeypatch):
    for engine, changes in SHORT.items():

        def short_run(model, settings, *rest, run=engine.run, changes=changes, **named):
            return run(model, replace(settings, **changes), *rest, **named)

        monkeypatch.setattr(engine, "run", short_run)
    names = {"display": print}
    with plt.rc_context():
        for cell in code_cells(path):
            exec("".join(cell["source"]), names)
            plt.close("all")


@every_lesson
def test_it_is_stored_whole_small_and_clean(path):
    cells = [each for each in code_cells(path) if "skip-execution" not in str(each["metadata"])]
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert not [each for each in outputs if each.get("name") == "stderr" or "ename" in each]
    assert any("image/png" in each.get("data", {}) for each in outputs)
    texts = [each.get("text", each.get("data", {}).get("text/plain", "")) for each in outputs]
    assert not re.search(r"/(home|root|tmp|Users|work)/|site-packages", json.dumps(texts))
    assert path.stat().st_size < 700_000
