import pytest

from locusfit.io.chromosomes import match_chromosomes


@pytest.mark.parametrize(
    ("names", "known", "expected"),
    [
        (["X"], ["I", "X"], [["X"]]),
        (["I", "X"], ["chrX"], [[], ["chrX"]]),
        (["I", "X"], ["1", "10"], [["1"], ["10"]]),
        (["X", "M"], ["22", "23", "25", "26"], [["23", "25"], ["26"]]),
        (["X"], ["23", "29"], [[]]),
        (["23", "X"], ["23", "X"], [["23"], ["X"]]),
    ],
)
def test_matching(names, known, expected):
    assert list(match_chromosomes(names, known).values()) == expected
