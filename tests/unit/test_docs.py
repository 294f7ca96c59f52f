"""The manual's links, and the files that its map of the code names."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", x.lower()).replace(" ", "-") for x in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda x: str(x.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), name


def test_the_architecture_page_names_files_that_exist():
    text = prose_of(ROOT / "docs" / "architecture.md")
    paths = re.findall(r"`((?:heal_label|integrations|tests|loop)/[\w/.]*)`", text)
    assert len(paths) > 20
    assert [x for x in paths if not (ROOT / re.sub("^loop", "heal_label/loop", x)).exists()] == []
