"""The guide's code runs, and gives the numbers that its text quotes."""

import re
import shlex
from pathlib import Path

import pytest

GUIDE = (Path(__file__).parents[2] / "docs/guides/regression.md").read_text()


def blocks(language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL))


def test_python(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["tutorial.py", str(shared / "data")])
    got = {}
    exec(blocks("python"), got)
    heights, tall, line, curves = (got[name] for name in ("heights", "tall", "line", "curves"))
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
        f"give {got['accuracy']:.0%}",
    ):
        assert phrase in GUIDE
    assert curves.row(2)[1:] == pytest.approx((5.2, 5.2), abs=0.05)


def test_shell(shared, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for command in filter(None, blocks("sh").splitlines()):
        words = [word.replace("DATA", str(shared / "data")) for word in shlex.split(command)]
        outcome = cli(*words[1:])
        assert outcome.status == 0
    assert len(outcome.out.splitlines()) == 929
