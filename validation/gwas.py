"""Colocalisation and TWAS on simulated traits, with the real LD of GEUVADIS chromosome 22.

For TWAS, half of the people train the models and the others are the GWAS, so that the
LD reference is a sample of its own, as it is in use.

    python -m validation.gwas
"""

import numpy as np
import polars as pl
from scipy import special

import locusfit as lf
from benchmarks.harness import SHARED
from locusfit.io.genotypes.open import open_genotypes
from locusfit.qtl.gwas.signals import Linkage, Scores

DATA = SHARED / "data/geuvadis"
PEOPLE, WINDOW, LOCI, NULL_TRAITS = 358, 2_000, 200, 60


def unit_rows(calls):
    centred = calls - calls.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def signals(calls, rng):
    """The population is all 358 people, and the reference a sample of them with replacement."""
    print("| GWAS | Flagged | Too many signals | The right number |\n|---|---|---|---|")
    cases = {
        "One causal variant, z = 8": (8,),
        "One, z = 30": (30,),
        "Two, z = 10 and 8": (10, 8),
        "One, z = 12, with 2% of signs wrong": (12,),
    }
    for name, sizes in cases.items():
        counts = []
        for first in rng.integers(len(calls) - WINDOW, size=LOCI):
            window = calls[first : first + WINDOW].astype(float)
            reference = window[:, rng.integers(PEOPLE, size=PEOPLE)]
            varies = reference.std(axis=1) > 0
            unit, reference = unit_rows(window[varies]), reference[varies]
            causal = rng.choice(len(unit), len(sizes), replace=False)
            z = unit @ (rng.normal(size=PEOPLE) + np.array(sizes) @ unit[causal])
            z *= np.where(rng.random(len(z)) < 0.02 * ("wrong" in name), -1, 1)
            scores = Scores(z, Linkage.raw(unit_rows(reference)), PEOPLE, in_sample=False)
            count = scores.count_signals()
            counts.append(np.nan if count is None else len(scores.signals(count)))
        found = np.array(counts)
        shares = np.isnan(found), found > len(sizes), found == len(sizes)
        print(f"| {name} | " + " | ".join(f"{share.mean():.1%}" for share in shares) + " |")
        assert shares[1].mean() < 0.05


def twas(sites, calls, samples, rng):
    half = PEOPLE // 2
    study = lf.read_study(
        lf.ArrayGenotypes(sites, calls[:, :half], samples[:half]),
        DATA / "expression.int.bed.gz",
        region="chr22:23,900,000-24,500,000",
    )
    models = lf.train(study, threads=1)
    near = (sites["pos"].is_between(22_500_000, 26_000_000)).to_numpy() & (
        calls[:, half:].std(1) > 0
    )
    sites, calls = sites.filter(near), calls[near, half:]
    predicted = lf.impute(models, lf.ArrayGenotypes(sites, calls, samples[half:])).expression
    genes, prediction = predicted["phenotype_id"], unit_rows(predicted[:, 1:].to_numpy())
    height = pl.read_csv(SHARED / "data/gwas_chr22/height_ukb.fastGWA.gz", separator="\t")
    typed, unit = sites["pos"].is_in(height["POS"].implode()), unit_rows(calls)
    runs = {"Every variant": [], "HapMap 3 variants": [], "Those, with --impute": []}
    for trait in rng.normal(size=(NULL_TRAITS, calls.shape[1])):
        gwas = sites.with_columns(z=unit @ trait)
        truth = pl.DataFrame({"phenotype_id": genes, "individuals": prediction @ trait})
        for name, parts in runs.items():
            table = gwas if name == "Every variant" else gwas.filter(typed)
            found = lf.twas(models, table, impute="impute" in name, threads=1).table
            parts.append(found.drop_nulls("zscore").join(truth, "phenotype_id"))
    print(f"\n| Null GWAS, {len(genes)} models | With a z | SD of z | p < 0.05 | p < 0.01 ", end="")
    print("| r with the individuals' z | Largest difference |\n" + "|---" * 7 + "|")
    for name, parts in runs.items():
        z, own = pl.concat(parts)["zscore", "individuals"].to_numpy().T
        p = 2 * special.ndtr(-np.abs(z))
        cells = f"{len(z) / NULL_TRAITS:.0f}", f"{z.std():.3f}"
        cells += f"{(p < 0.05).mean():.1%}", f"{(p < 0.01).mean():.1%}"
        cells += f"{np.corrcoef(z, own)[0, 1]:.3f}", f"{np.abs(z - own).max():.2f}"
        print(f"| {name} | {' | '.join(cells)} |")
        assert 0.9 < z.std() < 1.1


if __name__ == "__main__":
    source, random = open_genotypes(DATA / "genotypes.vcf.gz"), np.random.default_rng
    block = source.read("chr22", 0, 10**9, np.arange(PEOPLE))
    signals(block.values, random(0))
    twas(block.sites.drop("end"), block.values, source.samples, random(1))
