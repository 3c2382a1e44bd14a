"""Is `cv_r2` honest on GEUVADIS, and how do joint, separate and pooled models do on HapMap?"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl

import locusfit as lf
from benchmarks.harness import SHARED, print_table
from locusfit.stats.basis import orthonormal_basis, residuals
from locusfit.stats.ranks import rank_normal

GEUVADIS, HAPMAP = SHARED / "data/geuvadis", SHARED / "data/hapmap"
EVERY, TRAINING = 5, 240
POPULATIONS, WAYS = ("CEU", "YRI"), ("joint", "separate", "pooled")


def trained_genes(models):
    return models.genes.filter(status="ok")["phenotype_id"].to_list()


def predictions(models, study, genes, people, **labels):
    """Genes by people, less each gene's mean. A gene without a model predicts 0."""
    imputed = lf.impute(models, study.genotypes.source, **labels).expression
    table = pl.DataFrame({"phenotype_id": genes}).join(
        imputed, "phenotype_id", "left", maintain_order="left"
    )
    values = table.select(*np.array(study.samples)[people]).fill_null(0).to_numpy()
    return values - values.mean(1, keepdims=True)


def held_out_r2(predicted, study, genes, people):
    """For each gene, and 0 for a negative correlation, as in `cv_r2`."""
    rows = {name: k for k, name in enumerate(study.phenotypes["phenotype_id"])}
    r2 = np.zeros(len(genes))
    for k, (gene, values) in enumerate(zip(genes, predicted, strict=True)):
        if np.ptp(values) > 1e-12:
            r2[k] = max(np.corrcoef(values, rank_normal(study.values[rows[gene], people]))[0, 1], 0)
    return r2**2


def mean_and_error(values):
    return f"{values.mean():+.3f} ± {values.std(ddof=1) / np.sqrt(len(values)):.3f}"


def geuvadis(rng):
    bed = pl.read_csv(GEUVADIS / "expression.int.bed.gz", separator="\t", infer_schema_length=None)
    bed = bed[::EVERY]
    original = lf.read_study(GEUVADIS / "genotypes.vcf.gz", bed, GEUVADIS / "covariates.txt.gz")
    # The held-out people are too few to fit 53 covariates, so everyone is adjusted together.
    adjusted = residuals(original.values, orthonormal_basis(original.covariates)[0])
    table = original.phenotypes.select(
        pl.col("chrom").alias("#chr"), start=pl.col("start") - 1, end="end", id="phenotype_id"
    ).hstack(pl.DataFrame(adjusted, original.samples, orient="row"))
    seen, unseen = np.split(rng.permutation(len(original.samples)), [TRAINING])
    names = np.array(original.samples)[seen].tolist()
    models = lf.train(lf.read_study(original.genotypes.source, table, samples=names))
    genes, study = trained_genes(models), replace(original, values=adjusted)
    claimed = models.genes.filter(status="ok")["cv_r2"].to_numpy()
    real = held_out_r2(predictions(models, study, genes, unseen), study, genes, unseen)
    print(
        f"GEUVADIS, {len(real)} genes, {len(seen)} people for training and {len(unseen)} held out:"
        f"\nmean cv_r2 {claimed.mean():.3f}, held-out r² {real.mean():.3f}, difference "
        f"{mean_and_error(real - claimed)}, correlation {np.corrcoef(claimed, real)[0, 1]:.2f}"
    )
    unrelated = replace(original.genotypes, columns=rng.permutation(original.genotypes.columns))
    null = lf.train(replace(original, genotypes=unrelated)).genes
    print(
        f"shuffled: mean cv_r2 {null['cv_r2'].mean():.4f}, "
        f"cv_pval < 0.05 in {(null['cv_pval'] < 0.05).mean():.3f}\n"
    )
    return abs(claimed.mean() - real.mean()) < 0.25 * real.mean() and null["cv_r2"].mean() < 0.005


def hapmap(rng, folds=4):
    """The folds are scored together: in 15 people, chance alone gives an r² of 0.04."""
    expression, probes = (
        HAPMAP / "expression.tsv.gz",
        {"phenotype_positions": HAPMAP / "probes.tsv"},
    )
    labels = {"populations": HAPMAP / "samples.tsv"}
    snps = {"variant_positions": HAPMAP / "snps.tsv.gz"}
    study = lf.read_study(HAPMAP / "genotypes.tsv.gz", expression, **probes, **snps, **labels)
    fold, names = np.empty(len(study.samples), int), np.array(study.samples)
    members = [study.populations == name for name in POPULATIONS]
    for mask in members:
        fold[mask] = rng.permutation(mask.sum()) % folds

    def trained(mask, **more):
        people = names[mask].tolist()
        part = lf.read_study(study.genotypes.source, expression, **probes, samples=people, **more)
        return lf.train(part, window=200_000)

    indicator = pl.DataFrame({"sample": names, "second": members[1] * 1})
    genes, predicted = [], {}
    for k in range(folds):
        joint, pooled = trained(fold != k, **labels), trained(fold != k, covariates=indicator)
        genes = genes or trained_genes(joint)
        for mask in members:
            people, separate = mask & (fold == k), trained(mask & (fold != k))
            for way, models in zip(WAYS, (joint, separate, pooled), strict=True):
                whole = predicted.setdefault(way, np.zeros((len(genes), len(names))))
                own = labels if models is joint else {}
                whole[:, people] = predictions(models, study, genes, people, **own)
    r2 = {
        way: np.array([held_out_r2(predicted[way][:, m], study, genes, m) for m in members])
        for way in WAYS
    }
    rows = [
        [way, *(f"{x:.3f}" for x in own.mean(1)), mean_and_error((own - r2["joint"]).mean(0))]
        for way, own in r2.items()
    ]
    print(f"HapMap, {len(genes)} probes, mean held-out r²:")
    print_table(["Models", *POPULATIONS, "Less joint, ± SE"], rows)


if __name__ == "__main__":
    if not GEUVADIS.exists():
        print("The public data is absent, so this is skipped.")
        sys.exit()
    honest = geuvadis(np.random.default_rng(0))
    hapmap(np.random.default_rng(1))
    sys.exit(0 if honest else "cv_r2 does not match what new people give.")
