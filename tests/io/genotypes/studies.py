"""Small studies written as files, and helpers for comparing what is read."""

import shutil
import subprocess

import numpy as np
import pytest
from polars.testing import assert_frame_equal

HEADER = """##fileformat=VCFv4.2
##contig=<ID=1>
##contig=<ID=2>
##contig=<ID=X>
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">
"""
FAR = 10**10


def write_vcf(path, records, samples="a b c"):
    """A record is `CHROM POS ID REF ALT INFO FORMAT calls...`, separated by spaces."""
    lines = [f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {samples}".split()]
    lines += [[*f[:5], ".", ".", *f[5:]] for f in map(str.split, records)]
    path.write_text(HEADER + "".join("\t".join(line) + "\n" for line in lines))
    return path


def random_study(variants=300, samples=11, seed=0):
    """Records on two chromosomes, the sample names, and the true ALT counts."""
    rng = np.random.default_rng(seed)
    calls = rng.choice([-1, 0, 1, 2], (variants, samples), p=[0.05, 0.45, 0.3, 0.2])
    positions = np.sort(rng.choice(30_000_000, variants, replace=False)) + 1
    text = np.array(["0/0", "0/1", "1/1", "./."])[calls]
    records = [
        f"{1 + 2 * row // variants} {positions[row]} rs{row} A G . GT {' '.join(text[row])}"
        for row in range(variants)
    ]
    return records, " ".join(f"s{number}" for number in range(samples)), calls


def whole(source, chrom="1"):
    return source.read(chrom, 1, FAR, np.arange(len(source.samples)))


def by_id(source, chrom="1"):
    block = whole(source, chrom)
    return dict(zip(block.sites["variant_id"], block.values.tolist(), strict=True))


def assert_same(ours, theirs, *, atol=0.0, ignore=()):
    assert (ours.samples, ours.ploidy) == (theirs.samples, theirs.ploidy)
    assert list(ours.variant_counts) == list(theirs.variant_counts)
    for chrom, counts in ours.variant_counts.items():
        np.testing.assert_array_equal(counts, theirs.variant_counts[chrom])
        left, right = whole(ours, chrom), whole(theirs, chrom)
        assert_frame_equal(left.sites.drop(ignore), right.sites.drop(ignore))
        assert left.values.dtype == right.values.dtype
        assert left.values.flags.c_contiguous
        np.testing.assert_allclose(left.values, right.values, rtol=0, atol=atol)
        np.testing.assert_array_equal(left.haploid, right.haploid)


def run_tool(name, *arguments):
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not installed")
    small = ["--threads", "1", "--memory", "640"] if name == "plink2" else []
    subprocess.run([name, *map(str, arguments), *small], check=True, capture_output=True)
