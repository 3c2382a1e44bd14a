"""Gene-level p-values from the shared null and early stopping, against each gene's own full null.

It uses GEUVADIS genes, covariates and LD, with the values or genotypes spoilt in turn.

    python -m validation.shared_null [WORD]     only the scenarios whose name has this word
"""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np
from scipy import special

import locusfit as lf
from benchmarks.harness import SHARED
from benchmarks.inputs import imputed
from locusfit.qtl.cis import permutation
from locusfit.qtl.engine import design
from locusfit.stats import tails

GEUVADIS = SHARED / "data/geuvadis"
FILES = [
    GEUVADIS / name
    for name in ("genotypes.vcf.gz", "expression.qtltools.bed.gz", "covariates.txt.gz")
]
REGION, RESOLVED = "chr22:22000000-29000000", 1e-4
MOST_MEAN_GAP, MOST_GAP = 0.03, 0.25


def own_nulls(study, **options):
    with (
        mock.patch.object(permutation, "_may_share", lambda *_: False),
        mock.patch.object(permutation, "_ENOUGH_BEATEN", np.inf),
        mock.patch.object(design.VariantDesign, "as_called", lambda self, _: self),
    ):
        return lf.map_cis(study, **options).genes.filter(status="ok")


def true_rate(used, own, level):
    """How often a test at this level would really reject, over the level."""
    df, a, b = (used[name].to_numpy() for name in ("true_df", "beta_shape1", "beta_shape2"))
    threshold = tails.r2_of_p(special.betaincinv(a, b, level), df)
    df, a, b = (own[name].to_numpy() for name in ("true_df", "beta_shape1", "beta_shape2"))
    return np.mean(special.betainc(a, b, np.exp(tails.log_p_of_r2(threshold, df)))) / level


def compare(name, study, **options):
    used, own = lf.map_cis(study, **options).genes.filter(status="ok"), own_nulls(study, **options)
    gap = np.abs(used["mlog10p_beta"] - own["mlog10p_beta"]).to_numpy()
    resolved = gap[own["pval_beta"].to_numpy() > RESOLVED]
    rates = " | ".join(f"{true_rate(used, own, level):.2f}" for level in (0.05, 0.005))
    relative = np.max(gap / np.maximum(own["mlog10p_beta"].to_numpy(), -np.log10(RESOLVED)))
    print(
        f"| {name} | {resolved.mean():.3f} | {resolved.max():.2f} | {relative:.1%} | {rates} |",
        flush=True,
    )
    return resolved.mean() < MOST_MEAN_GAP and resolved.max() < MOST_GAP


def scenarios():
    rng, study = np.random.default_rng(1), lf.read_study(*FILES, region=REGION)
    untied = study.values + rng.normal(0, 1e-6, study.values.shape)
    for share in (0.05, 0.2, 0.45):
        gaps = np.where(rng.random(untied.shape) < share, np.nan, study.values)
        yield f"{share:.0%} missing", replace(study, values=gaps), {}
    ranked = {"transform": "rank-normal"}
    yield "Real ties, `rank-normal`", study, ranked
    for share in (0.2, 0.3, 0.4, 0.55):
        tied = np.maximum(untied, np.quantile(untied, share, axis=1, keepdims=True))
        yield f"{share:.0%} tied, `rank-normal`", replace(study, values=tied), ranked
    logged = replace(study, values=np.log(np.maximum(study.values, 0) + 0.1))
    yield "Logarithms, `--transform none`", logged, {"transform": "none"}
    block = study.genotypes.read("22", 20_000_000, 31_000_000, np.arange(len(study.samples)))
    noisy = np.clip(block.values + rng.normal(0, 0.1, block.values.shape), 0, 2)
    for name, values in (("Imputed", imputed(block.values, rng)), ("Noisy", noisy)):
        genotypes = lf.ArrayGenotypes(block.sites, values.astype(np.float32), study.samples)
        yield f"{name} dosages", lf.read_study(genotypes, *FILES[1:], region=REGION), {}


if __name__ == "__main__":
    if not GEUVADIS.exists():
        print("GEUVADIS is absent, so this is skipped.", file=sys.stderr)
        sys.exit()
    print(
        "| Input | Mean gap | Largest | Relative | True rate at 0.05 | At 0.005 |\n"
        + "| --- " * 6
        + "|"
    )
    chosen = (each for each in scenarios() if all(word in each[0] for word in sys.argv[1:]))
    if failed := [name for name, study, options in chosen if not compare(name, study, **options)]:
        sys.exit(f"Failed: {'; '.join(failed)}")
