"""Scanning yeast promoters for the YeTFaSCo motifs on one thread; Biopython only counts.

Biopython scans every eighth motif, in order of width, and its time is scaled up. `--full` gives it
them all, which takes two minutes.
"""

import sys
import time

import numpy as np

from benchmarks.harness import SHARED, best_seconds, print_table
from locusfit.io.formats.fasta import iter_fasta
from locusfit.io.formats.motifs import read_motifs
from locusfit.regulation.motifs.scan import find_sites
from tests.regulation.motifs.biopython_scan import biopython_counts

UPSTREAM, EVERY = 600, 8


def main():
    folder = SHARED / "data" / "yeast_motifs"
    sequences = [text[-UPSTREAM:] for _, text in iter_fasta(folder / "promoters_1000bp.fa.gz")]
    motifs = read_motifs(folder / "yetfasco.meme")
    if "--quick" in sys.argv:
        sequences, motifs = sequences[:50], motifs[:20]
    sites = find_sites(sequences, motifs)
    counts, ours = sites.counts, best_seconds(lambda: find_sites(sequences, motifs))
    by_width = np.argsort([len(motif.frequencies) for motif in motifs], kind="stable")
    sample = by_width if "--full" in sys.argv else by_width[EVERY // 2 :: EVERY]
    start = time.perf_counter()
    expected = biopython_counts(sequences, [motifs[j] for j in sample], sites.thresholds[sample])
    theirs = (time.perf_counter() - start) * len(motifs) / len(sample)
    differing = np.count_nonzero(counts[:, sample] != expected)
    peer = f"Biopython, from {len(sample)} motifs (s)"
    job = f"{len(motifs)} motifs, {len(sequences):,} promoters of {UPSTREAM} bp, both strands"
    times = f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}"
    print_table(
        ["Job", "locusfit (s)", peer, "Ratio", "Matches", "Counts that differ"],
        [[job, *times, f"{counts.sum():,}", differing]],
    )
    sys.exit(int(differing > 0))


if __name__ == "__main__":
    main()
