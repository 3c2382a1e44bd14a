"""The manual names everything public, and its links lead somewhere."""

import re

import pytest

import locusfit as lf
from locusfit.cli.main import COMMANDS
from tests.guides import DOCS

README = DOCS.parent / "README.md"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (DOCS / "python.md").read_text("utf-8")
    for name in set(lf.__all__) - {"__version__"}:
        assert callable(getattr(lf, name)) and re.search(rf"`{name}\b", reference), name


@pytest.mark.parametrize("command", [name for names in COMMANDS.values() for name in names])
def test_every_command_has_help(cli, command):
    outcome = cli(command, "--help")
    assert outcome.status == 0 and f"locusfit {command}" in outcome.out


def test_links_resolve_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
                slugs = [
                    re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings
                ]
                assert anchor in slugs, (page, anchor)
    listed = README.read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.relative_to(DOCS)}" not in listed] == []
