"""Every ``python`` block of the manual runs, page by page, in an empty folder."""

import importlib.util
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import roadgraph as rg

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        for block in BLOCK.findall(page.read_text("utf-8")):
            exec(compile(block, str(page), "exec"), namespace)
    except (rg.MissingExtraError, ModuleNotFoundError):
        if importlib.util.find_spec("torch"):
            raise
        pytest.skip("the page needs the nn extra")
    finally:
        plt.close("all")
