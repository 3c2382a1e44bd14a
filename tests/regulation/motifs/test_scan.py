from itertools import product

import numpy as np
import pytest

from locusfit import InputError
from locusfit.io.formats.fasta import iter_fasta
from locusfit.io.formats.motifs import Motif, read_motifs
from locusfit.regulation.motifs.promoters import genome_promoters, given_promoters
from locusfit.regulation.motifs.scan import find_sites, log_odds, rare_score
from locusfit.regulation.motifs.similarity import group_motifs
from tests.regulation.motifs.biopython_scan import biopython_counts


@pytest.mark.parametrize("threshold", [0.3, 0.8, 1.0])
def test_equal_to_biopython_on_awkward_sequences(threshold):
    rng = np.random.default_rng(0)
    letters = list("AAACCGGTTTacgt" * 4 + "NnRY")
    sequences = ["".join(rng.choice(letters, size)) for size in (0, 3, 7, *range(8, 160))]
    motifs = [Motif(str(w), "", rng.dirichlet([0.3] * 4, w)) for w in (1, 3, 5, 7, 8, 9, 12, 20)]
    want = biopython_counts(sequences, motifs, threshold)
    assert want.sum() > 100
    np.testing.assert_array_equal(find_sites(sequences, motifs, threshold).counts, want)


def test_equal_to_biopython_on_yeast(shared):
    folder = shared / "data/yeast_motifs"
    sequences = [letters for _, letters in iter_fasta(folder / "promoters_1000bp.fa.gz")][::400]
    motifs = read_motifs(folder / "yetfasco.meme")
    sites = find_sites(sequences, motifs)
    want = biopython_counts(sequences, motifs, sites.thresholds)
    np.testing.assert_array_equal(sites.counts, want)


def test_long_yeast_motifs_have_sites_and_crz1_stands_alone(shared):
    folder = shared / "data/yeast_motifs"
    sequences = [text[-600:] for _, text in iter_fasta(folder / "promoters_1000bp.fa.gz")][::3]
    motifs = read_motifs(folder / "yetfasco.meme")
    sites = find_sites(sequences, motifs, features="affinity")
    matched = dict(zip((m.name for m in motifs), (sites.counts > 0).mean(axis=0), strict=True))
    assert matched["SPT15"] > 0.1 and sum(share < 0.01 for share in matched.values()) <= 1
    groups = group_motifs(motifs, sites.counts, sites.affinity)
    group = dict(zip((m.name for m in motifs), groups, strict=True))
    assert group["CRZ1"] != group["MET32"] and group["MSN2"] == group["MSN4"]


def test_a_rare_score_is_that_of_listing_every_word():
    rng, background = np.random.default_rng(0), np.array([0.3, 0.2, 0.2, 0.3])
    matrix = log_odds(Motif("m", "", rng.dirichlet([0.4] * 4, 9)), background)
    words = np.indices([4] * 9).reshape(9, -1).T
    scores, chances = matrix[np.arange(9), words].sum(axis=1), background[words].prod(axis=1)
    for p in (1e-3, 1e-4):
        score = rare_score(matrix, background, p)
        assert chances[scores >= score].sum() >= p > chances[scores > score + 0.1].sum()


def test_every_feature_equals_a_plain_loop_over_windows():
    rng = np.random.default_rng(1)
    sequences = ["".join(rng.choice(list("ACGT" * 9 + "N"), n)) for n in (0, 2, 40, 60, 61, 90, 99)]
    motifs = [Motif(str(w), "", rng.dirichlet([0.7] * 4, w)) for w in (13, 1, 4, 6)]
    sites = find_sites(sequences, motifs, 0.4)
    assert {reach for _, reach in sites.features} == {None, 60, 30}
    want = np.zeros(sites.values.shape)
    for j, motif in enumerate(motifs):
        forward, width = log_odds(motif, sites.background), len(motif.frequencies)
        full = rare_score(forward, sites.background, 1e-5)
        for (s, text), matrix in product(enumerate(sequences), (forward, forward[::-1, ::-1])):
            for start in range(len(text) - width + 1):
                if "N" in (window := text[start : start + width]):
                    continue
                score = sum(matrix[i, "ACGT".index(base)] for i, base in enumerate(window))
                value = {
                    "matches": score >= 0.4 * matrix.max(axis=1).sum(),
                    "affinity": min(2 ** (score - full), 1),
                }
                for k, (name, reach) in enumerate(sites.features):
                    nearness = max(1 - (len(text) - start) / reach, 0) if reach else 1
                    want[k, j, s] += value[name] * nearness
    np.testing.assert_allclose(sites.values, want, rtol=1e-5)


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


@pytest.mark.parametrize("threshold", [0.8, 1.0])
def test_the_widest_matrix_matches_its_own_word_and_saturates(threshold):
    rng = np.random.default_rng(0)
    word = rng.integers(4, size=200)
    sequences = ["".join(np.array([*"ACGT"])[c]) for c in (word, rng.integers(4, size=5000))]
    sites = find_sites(sequences, [Motif("wide", "", np.eye(4)[word])], threshold)
    assert sites.counts[:, 0].tolist() == [1, 0]
    np.testing.assert_allclose(sites.affinity[:, 0], [1, 0], atol=1e-20)
