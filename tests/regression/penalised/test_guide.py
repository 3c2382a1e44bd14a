from tests.guides import Guide


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    guide = Guide("guides/penalised.md")
    guide.run_python()
    assert capsys.readouterr().out == "".join(guide.blocks("text"))
    assert {file.name for file in tmp_path.iterdir()} == {"cv.png", "path.png"}
