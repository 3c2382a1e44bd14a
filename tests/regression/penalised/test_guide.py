import re
from pathlib import Path

GUIDE = Path(__file__).resolve().parents[3] / "docs/guides/penalised.md"


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(
        r"```python\n(.*?)```\s*```text\n(.*?)```", GUIDE.read_text("utf-8"), re.S
    )
    assert len(examples) == 3
    names = {}
    for code, shown in examples:
        exec(code, names)
        assert capsys.readouterr().out == shown
    assert {file.name for file in tmp_path.iterdir()} == {"cv.png", "path.png"}
