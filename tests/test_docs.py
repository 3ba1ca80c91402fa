"""The tutorial's commands work as they are written, and the pages' links lead somewhere."""

import re
from pathlib import Path

import pytest

from processes import call

ROOT = Path(__file__).resolve().parents[1]
DOCS = sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def test_the_tutorial(tmp_path):
    """An `sh` block is run, a `text` block is what it printed, and other code is saved."""
    page = (ROOT / "docs/tutorial.md").read_text()
    printed, checked = "", []
    for block in BLOCK.finditer(page):
        language, body = block.groups()
        if language == "sh":
            printed = call("bash", "-euc", body, cwd=tmp_path, VKC=str(ROOT))
        elif language == "text":
            assert printed.endswith(body)
            checked.append(body)
        elif language != "console":
            name = re.findall(r"Save \w+ as `(.+?)`", page[: block.start()])[-1]
            (tmp_path / name).write_text(body)
    assert checked[-1] == "the stripes are vertical\n"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    prose = re.sub(r"`[^`\n]*`|^    .*", "", BLOCK.sub("", page.read_text()), flags=re.MULTILINE)
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *DOCS], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_index_lists_every_page():
    listed = {link.partition("#")[0] for link in links_of(ROOT / "docs/README.md")}
    assert {page.name for page in DOCS} - listed == {"README.md"}
