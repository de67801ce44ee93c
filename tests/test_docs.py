import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import bayes_transfer as bt

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for pattern in ("*.md", "notebooks/*.md", "docs/**/*.md")
    for path in sorted(ROOT.glob(pattern))
    if path.parent.name != "reference"
}
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("error:This fit failed")
@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if SAMPLE.search(text)])
def test_the_samples_run_and_their_fits_pass(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for sample in SAMPLE.findall(PAGES[page]):
        exec(sample, names)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", SAMPLE.sub("", PAGES[page])):
        assert ((ROOT / page).parent / link).exists(), link


def test_every_model_has_a_result_and_a_page():
    pages = "".join(text for page, text in PAGES.items() if page.startswith("docs/models/"))
    for name in bt.catalogue().index:
        assert f"| `{name}`" in PAGES["docs/zoo.md"], name
        assert re.search(rf"\b{name}\b", pages), name
