"""The browsers that the pages are tested in."""

import pytest

from tests.report import drivers


@pytest.fixture(scope="module")
def chromium():
    with drivers.chromium() as tab:
        yield tab


@pytest.fixture(scope="module")
def firefox():
    with drivers.firefox() as tab:
        yield tab


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    """Any script error, complaint or network request fails the test."""
    tab = request.getfixturevalue(request.param)
    yield tab
    assert tab.problems() == []
