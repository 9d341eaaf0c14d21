"""The manual's Python examples run, on small stand-ins for the files that they name."""

import re

import pytest
from helpers import ROOT, pictures
from PIL import Image
from test_published import write_cifar

from whitelight.datamodules.transforms import registry

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    write_cifar(tmp_path / "data")
    for number, image in enumerate(pictures(40)):
        (tmp_path / f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(
            tmp_path / f"photos/{number % 2}/{number}.png"
        )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "KERNELS", dict(registry.KERNELS))  # an example registers one
    names = {"__name__": "example"}
    for block in EXAMPLES[page]:
        exec(block, names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
