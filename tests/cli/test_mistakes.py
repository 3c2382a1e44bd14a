"""Slips on the command line get a message that fits the command."""

import pytest


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cis g p", "--out is required. See locusfit cis --help."),
        ("cis g -o out", "PHENOTYPES is required."),
        ("cis g p -o out --maf", "--maf requires an argument"),
        ("cis chr1.vcf chr2.vcf p -o out", "too many arguments: p. To give one file per"),
        ("cis g B.bed T.bed -o out", "cis takes 'expression/{context}.bed.gz'"),
        ("cis g p -o out --interaction sex", "--interaction takes a table of samples"),
        ("plot genes.tsv gene1", "is a file, not a finished locusfit result. Name its folder."),
        ("prepare c.h5ad --donor donor -o e.bed", "give the genes' positions with --genes"),
        ("fit t y ~ x", "too many arguments: ~, x. Put the formula in quotes"),
        ("correlate t x y z", "too many arguments: z. See locusfit correlate --help."),
        ("fit - y~x", "write /dev/stdin"),
        ("cis g p -o out --window 0.5", "--window must be a whole number, not 0.5."),
        ("cis g p -o out --expression-pcs=2.5", "--expression-pcs must be a whole number"),
        ("trans g p -o out --exclude-cis 2e-1", "--exclude-cis must be a whole number"),
        ("smooth t y~x --degree 1.5", "--degree must be a whole number"),
        ("cis g p -o out --window 1.5e6 --maf 0.05", "p: no such file"),
    ],
)
def test_message(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "genes.tsv").touch()
    outcome = cli(*words.split())
    assert outcome.status == 2 and message in outcome.err
