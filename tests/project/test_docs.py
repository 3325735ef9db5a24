import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL_PAGES = sorted((ROOT / "docs").glob("*.md"))


def read_prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def find_internal_links(page):
    return re.findall(r"\]\((?!\w+:)([^)]+)\)", re.sub("`[^`\n]*`", "", read_prose(page)))


def find_anchors(page):
    headings = re.findall("(?m)^#+ (.+)", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def is_link_valid(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in find_anchors(target))


@pytest.mark.parametrize("page", [ROOT / "README.md", *MANUAL_PAGES], ids=lambda page: page.name)
def test_links_resolve(page):
    assert [link for link in find_internal_links(page) if not is_link_valid(link, page)] == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in MANUAL_PAGES} <= set(find_internal_links(ROOT / "README.md"))


def test_every_source_file_that_the_docs_name_exists():
    directories = ["chat", "tooladmin", "tests", "static", "examples"]
    paths = [
        f"/{path.relative_to(ROOT)}" for directory in directories for path in (ROOT / directory).rglob("*.[pj][ys]")
    ]
    names = {
        name for page in (ROOT / "docs").glob("*.md") for name in re.findall(r"`([\w/]+\.(?:py|js))`", page.read_text())
    }
    assert [name for name in names - {"manage.py"} if not any(path.endswith(f"/{name}") for path in paths)] == []
