import numpy as np
import pytest

from locusfit import InputError
from locusfit.io.formats.fasta import iter_fasta
from locusfit.io.formats.motifs import Motif, read_motifs
from locusfit.regulation.motifs.promoters import genome_promoters, given_promoters
from locusfit.regulation.motifs.scan import count_matches
from tests.regulation.motifs.biopython_scan import biopython_counts


@pytest.mark.parametrize("threshold", [0.3, 0.8, 1.0])
def test_equal_to_biopython_on_awkward_sequences(threshold):
    rng = np.random.default_rng(0)
    letters = list("AAACCGGTTTacgt" * 4 + "NnRY")
    sequences = ["".join(rng.choice(letters, size)) for size in (0, 3, 7, *range(8, 160))]
    motifs = [Motif(str(w), "", rng.dirichlet([0.3] * 4, w)) for w in (1, 3, 5, 7, 8, 9, 12, 20)]
    want = biopython_counts(sequences, motifs, threshold)
    assert want.sum() > 100
    np.testing.assert_array_equal(count_matches(sequences, motifs, threshold), want)


def test_equal_to_biopython_on_yeast(shared):
    folder = shared / "data/yeast_motifs"
    sequences = [letters for _, letters in iter_fasta(folder / "promoters_1000bp.fa.gz")][::400]
    motifs = read_motifs(folder / "yetfasco.meme")
    want = biopython_counts(sequences, motifs)
    np.testing.assert_array_equal(count_matches(sequences, motifs), want)


def test_promoters_cut_from_the_genome_equal_the_published_ones(shared):
    folder = shared / "data/yeast_motifs"
    want = dict(iter_fasta(folder / "promoters_1000bp.fa.gz"))
    got = genome_promoters(folder / "genome.fa.gz", folder / "annotation.gff3.gz", list(want), 1000)
    assert got == want


def test_strands_and_chromosome_ends(tmp_path):
    genome, genes = {"chr1": "AACCGGTTAC"}, tmp_path / "genes.bed"
    genes.write_text("1\t2\t5\ta\t0\t+\n1\t2\t6\tb\t0\t-\n1\t7\t9\tc\t0\t+\n2\t1\t5\td\t0\t+\n")
    assert genome_promoters(genome, genes, "abcd", 3) == {"a": "AA", "b": "TAA", "c": "GGT"}
    with pytest.raises(InputError, match="genome build"):
        genome_promoters({"chr1": "AACC"}, genes, "abcd", 3)
    with pytest.raises(InputError, match=r"sequences contig, but .* chromosomes 1, 2"):
        genome_promoters({"contig": "AACC"}, genes, "abcd", 3)


def test_ids_meet_despite_case_and_decoration():
    sequences = {"pho5::II:1-5(-)": "AACG", "ENSG00000000003.14": "TT", "x": "C"}
    found = given_promoters(sequences, ["PHO5", "ENSG00000000003"], 2)
    assert found == {"PHO5": "CG", "ENSG00000000003": "TT", "x": "C"}
