"""The guide's code runs, and gives the numbers that its text quotes."""

import pytest

from tests.guides import Guide

GUIDE = Guide("guides/regression.md")


def test_python(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    got = GUIDE.run_python(DATA=shared / "data")
    heights, tall, line, curves = (got[name] for name in ("heights", "tall", "line", "curves"))
    sleep = got["sleep"]
    for phrase in (
        "slope is {:.2f} (95% interval {:.2f} to {:.2f})".format(
            heights.coef[1], *heights.conf_int()[1]
        ),
        f"{tall['fit'][0]:.1f} inches on average",
        f"from {tall['lower'][0]:.1f} to {tall['upper'][0]:.1f}",
        f"backwards slope, {got['backwards'].coef[1]:.2f}",
        f"slope is {line.coef[1]:.2f}",
        f"r² is {line.r2:.2f}",
        f"line predicts {curves['line'][2]:.2f}",
        f"by {sleep.coef[1]:.1f} ms a day (se {sleep.se[1]:.1f})",
        f"an SD of {sleep.variances['variance'][1] ** 0.5:.1f}",
        f"has {sleep.df[1]:.0f} degrees",
        f"give {got['accuracy']:.0%}",
    ):
        assert phrase in GUIDE.text
    assert curves.row(2)[1:] == pytest.approx((5.2, 5.2), abs=0.05)


def test_shell(shared, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    assert len(GUIDE.run_commands(cli, shared / "data")[-1].out.splitlines()) == 929
