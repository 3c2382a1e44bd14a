"""Writes diploid hard calls as VCF."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from xopen import xopen

from locusfit.arrays import Ints

_CALLS = np.array([b"\t0/0", b"\t0/1", b"\t1/1", b"\t./."])


def write_vcf(path: Path, sites: pl.DataFrame, calls: Ints, samples: Sequence[str]) -> None:
    """`calls` counts the effect allele, with -1 for missing."""
    header = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={name}>" for name in sites["chrom"].unique(maintain_order=True)),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]),
    ]
    fields = sites.select("chrom", "pos", "variant_id", "other_allele", "effect_allele")
    with xopen(path, "wb", threads=0) as file:
        file.write("\n".join([*header, ""]).encode())
        for site, row in zip(fields.iter_rows(), calls, strict=True):
            lead = "\t".join([*map(str, site), ".\tPASS\t.\tGT"])
            file.write(lead.encode() + _CALLS[row].tobytes() + b"\n")
