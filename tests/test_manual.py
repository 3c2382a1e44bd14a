"""The manual names everything public, and its links lead somewhere."""

import re

import pytest

import locusfit as lf
from locusfit.cli.main import COMMANDS
from tests.guides import PAGES, ROOT


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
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
    listed = (ROOT / "README.md").read_text("utf-8")
    unlisted = [page.name for page in PAGES if f"({page.relative_to(ROOT)})" not in listed]
    assert unlisted == ["README.md"]


def test_every_option_that_the_manual_names_exists(cli):
    commands = [name for names in COMMANDS.values() for name in names]
    option = re.compile(r"--[a-z][\w-]*")
    known = set(option.findall(" ".join(cli(command, "--help").out for command in commands)))
    of_other_programs = {"--array", "--help", "--model_db_snp_key", "--r2"}
    for page in PAGES:
        if page.name not in ("from-tensorqtl.md", "performance.md"):
            assert set(option.findall(page.read_text("utf-8"))) <= known | of_other_programs, page


def test_the_changelog_has_this_version():
    assert f"\n## {lf.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
