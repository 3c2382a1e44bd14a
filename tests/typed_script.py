"""A user's script, which `.ci/run` gives to `mypy --strict` with the installed package.

It is never run. Strict mode fails on an `ignore` that is not needed, so each one marks a mistake
that mypy must find.
"""

from typing import assert_type

import polars as pl
from matplotlib.figure import Figure

import locusfit as lf

study = lf.read_study("genotypes.vcf.gz", "expression.bed.gz")
result: lf.ScanResult = lf.map_cis(study, permutations=1000)

assert_type(lf.map_cis(study).genes, pl.DataFrame)
assert_type(result.signals, pl.DataFrame | None)
assert_type(result.plot("gene", population="CEU"), Figure)
assert_type(lf.load_models("models").weights, pl.DataFrame)
assert_type(lf.load_motifs("motifs").fit, pl.DataFrame)
assert_type(lf.load_lineage("lineage").plot("Cd19"), Figure)

lf.map_cis(study, permutation=1000)  # type: ignore[call-arg]
lf.map_cis(study, transform="normal")  # type: ignore[arg-type]
result.plot("gene", populations="CEU")  # type: ignore[call-arg]
lf.map_sis(study)  # type: ignore[attr-defined]
