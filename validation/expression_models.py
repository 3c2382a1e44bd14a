"""Is `cv_r2` honest on GEUVADIS, and how do joint, separate and pooled models do on HapMap?"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl

import locusfit as lf
from benchmarks.harness import SHARED
from locusfit.stats.basis import orthonormal_basis, residuals
from locusfit.stats.ranks import rank_normal

GEUVADIS, HAPMAP = SHARED / "data/geuvadis", SHARED / "data/hapmap"
EVERY = 5


def held_out_r2(models, study, people, **labels):
    """For each gene. Those people's expression is adjusted without the training samples."""
    predicted = lf.impute(models, study.genotypes.source, **labels).expression
    rows = {name: k for k, name in enumerate(study.phenotypes["phenotype_id"])}
    basis = orthonormal_basis(study.covariates[people])[0]
    r2 = dict.fromkeys(models.genes.filter(status="ok")["phenotype_id"], 0.0)
    for gene, *values in predicted.select("phenotype_id", *np.array(study.samples)[people]).rows():
        if np.ptp(values) > 0:
            y = residuals(rank_normal(study.values[rows[gene], people]), basis)
            r2[gene] = max(np.corrcoef(values, y)[0, 1], 0) ** 2
    return np.array(list(r2.values()))


def geuvadis(rng):
    bed = pl.read_csv(GEUVADIS / "expression.int.bed.gz", separator="\t", infer_schema_length=None)[
        ::EVERY
    ]
    study = lf.read_study(GEUVADIS / "genotypes.vcf.gz", bed, GEUVADIS / "covariates.txt.gz")
    # The held-out people are too few to fit 53 covariates, so everyone is adjusted together.
    adjusted = residuals(study.values, orthonormal_basis(study.covariates)[0])
    study = replace(study, values=adjusted, covariates=study.covariates[:, :0], covariate_names=())
    order = rng.permutation(len(study.samples))
    table = study.phenotypes.select(
        chr="chrom", start=pl.col("start") - 1, end="end", id="phenotype_id"
    )
    table = table.rename({"chr": "#chr"}).hstack(
        pl.DataFrame(adjusted, study.samples, orient="row")
    )
    models = lf.train(
        lf.read_study(
            study.genotypes.source, table, samples=np.array(study.samples)[order[:240]].tolist()
        )
    )
    claimed, real = models.genes["cv_r2"].to_numpy(), held_out_r2(models, study, order[240:])
    print(f"GEUVADIS, {len(real)} genes, 240 people for training and 118 held out:")
    print(
        f"mean cv_r2 {claimed.mean():.3f}, held-out r² {real.mean():.3f}, "
        f"correlation {np.corrcoef(claimed, real)[0, 1]:.2f}"
    )
    unrelated = replace(study.genotypes, columns=rng.permutation(study.genotypes.columns))
    original = lf.read_study(study.genotypes.source, bed, GEUVADIS / "covariates.txt.gz")
    null = lf.train(replace(original, genotypes=unrelated)).genes
    print(
        f"shuffled: mean cv_r2 {null['cv_r2'].mean():.4f}, "
        f"cv_pval < 0.05 in {(null['cv_pval'] < 0.05).mean():.3f}\n"
    )
    return abs(claimed.mean() - real.mean()) < 0.25 * real.mean() and null["cv_r2"].mean() < 0.005


def hapmap(rng, folds=4):
    files = {
        "phenotype_positions": HAPMAP / "probes.tsv",
        "variant_positions": HAPMAP / "snps.tsv.gz",
    }
    labels = {"populations": HAPMAP / "samples.tsv"}
    study = lf.read_study(
        HAPMAP / "genotypes.tsv.gz", HAPMAP / "expression.tsv.gz", **files, **labels
    )
    fold, names = np.empty(len(study.samples), int), np.array(study.samples)
    members = {name: study.populations == name for name in ("CEU", "YRI")}
    for mask in members.values():
        fold[mask] = rng.permutation(mask.sum()) % folds

    def trained(mask, **arguments):
        inputs = study.genotypes.source, HAPMAP / "expression.tsv.gz"
        return lf.train(
            lf.read_study(
                *inputs,
                phenotype_positions=files["phenotype_positions"],
                samples=names[mask].tolist(),
                **arguments,
            ),
            window=200_000,
        )

    scores = {way: [] for way in ("joint", "separate", "pooled")}
    indicator = pl.DataFrame({"sample": names, "yri": members["YRI"] * 1})
    for k in range(folds):
        joint, pooled = trained(fold != k, **labels), trained(fold != k, covariates=indicator)
        for mask in members.values():
            people = np.flatnonzero(mask & (fold == k))
            scores["joint"].append(held_out_r2(joint, study, people, **labels).mean())
            scores["pooled"].append(held_out_r2(pooled, study, people).mean())
            scores["separate"].append(
                held_out_r2(trained(mask & (fold != k)), study, people).mean()
            )
    print("| HapMap models | Held-out r², CEU | YRI |\n| --- | --- | --- |")
    for way, values in scores.items():
        print(f"| {way} | " + " | ".join(f"{np.mean(values[k::2]):.3f}" for k in range(2)) + " |")


if __name__ == "__main__":
    if not GEUVADIS.exists():
        print("The public data is absent, so this is skipped.")
        sys.exit()
    honest = geuvadis(np.random.default_rng(0))
    hapmap(np.random.default_rng(1))
    sys.exit(0 if honest else "cv_r2 does not match what new people give.")
