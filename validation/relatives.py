"""Gene-level p-values among relatives, ancestries, repeated donors and inbred lines.

The cohorts are built from real haplotypes by tools/make_cohort.py, beside the public data.

    python -m validation.relatives [PART ...] [--seed N]

The parts are designs, power, harder, spread, small, households and trans.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import locusfit as lf
from benchmarks.harness import SHARED
from tests.qtl.cohorts import Cohort
from validation import nulls

DESIGNS = ("unrelated", "families", "ancestries", "admixed", "repeats", "lines")
SCRATCH = tempfile.TemporaryDirectory()


@cache
def cohort(design, seed, *options):
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    command = [sys.executable, SHARED / "tools/make_cohort.py", folder, design, "--seed", seed]
    subprocess.run([str(word) for word in (*command, *options)], check=True)
    return folder


def read(folder, **arguments):
    files = (folder / name for name in ("genotypes.bed", "expression.bed", "covariates.tsv"))
    return lf.read_study(*files, **arguments)


def table(folder, name):
    return pl.read_csv(folder / name, separator="\t", null_values="NA", infer_schema_length=None)


def pvalues(study, **options):
    return lf.map_cis(study, **options).genes["pval_beta"].drop_nulls().to_numpy()


def designs(rates, seed):
    for design in DESIGNS:
        result = lf.map_cis(read(cohort(design, seed)))
        p, false = result.genes["pval_beta"].to_numpy(), result.genes["significant"].sum()
        kinds = [each["kind"] for each in result.run["findings"]]
        told = ("relatedness" in kinds) == (design != "unrelated")
        passed = 0.04 <= np.mean(p <= 0.05) <= 0.06 and false <= 5 and told
        rates.check(f"{design}, {false} eGenes", p, passed, "as required")


def power(rates, seed):
    folder = cohort("families", seed, "--effects", 0.3)
    truth = table(folder, "truth.tsv").select(
        "phenotype_id", real=pl.col("variant_id").is_not_null()
    )
    genes = lf.map_cis(read(folder)).genes.join(truth, "phenotype_id")
    found = (genes.filter("real")["pval_beta"] <= 0.01).mean()
    false = 1 - genes.filter("significant")["real"].mean()
    name = f"Families with effects: power {found:.2f} at 0.01, {false:.1%} false discoveries"
    p = genes.filter(~pl.col("real"))["pval_beta"].to_numpy()
    rates.check(name, p, found >= 0.7 and false <= 0.08, "as required")


def alone(study, chromosomes):
    """The study as if its genotype file held only these chromosomes."""
    everyone = np.arange(len(study.samples))
    blocks = [study.genotypes.read(name, 0, 10**9, everyone) for name in chromosomes]
    sites, calls = pl.concat(b.sites for b in blocks), np.vstack([b.values for b in blocks])
    kept = study.phenotypes["chrom"].is_in(chromosomes).to_numpy()
    return lf.read_study(
        lf.ArrayGenotypes(sites, calls, study.samples),
        study.values[kept],
        study.covariates,
        phenotype_positions=study.phenotypes.filter(kept).drop("selected"),
    )


def with_repeats(folder, rng):
    """One to three samples of each relative, which share more than their genes."""
    study = read(folder)
    donors = np.repeat(np.arange(len(study.samples)), rng.integers(1, 4, len(study.samples)))
    names = [f"rna{k:04}" for k in range(len(donors))]
    noise = rng.uniform(0.2, 1.5, (len(study.values), 1))
    values = study.values[:, donors] + noise * rng.normal(size=(len(noise), len(donors)))
    bed = table(folder, "expression.bed")[:, :4]
    bed = study.phenotypes.select("phenotype_id").join(bed, "phenotype_id", maintain_order="left")
    bed = bed.select("#chr", "start", "end", "phenotype_id").hstack(
        pl.DataFrame(values, names, orient="row")
    )
    sample_map = dict(zip(names, np.array(study.samples)[donors].tolist(), strict=True))
    return lf.read_study(
        folder / "genotypes.bed", bed, folder / "covariates.tsv", sample_map=sample_map
    )


def with_main_effects(study, rng):
    values, everyone = study.values.copy(), np.arange(len(study.samples))
    for row, (chrom, start) in enumerate(study.phenotypes.select("chrom", "start").rows()):
        calls = study.genotypes.read(chrom, start - 200_000, start + 200_000, everyone).values
        values[row] += rng.uniform(0, 1.5) * calls[calls.std(1).argmax()]
    return replace(study, values=values)


def harder(rates, seed):
    rng, fast = np.random.default_rng(seed), {"permutations": 2000}
    for design in ("families", "ancestries", "repeats", "lines"):
        study = read(cohort(design, seed))
        for size in (1, 3):
            parts = np.arange(1, 19).astype(str).reshape(-1, size).tolist()
            p = np.concatenate([pvalues(alone(study, part), **fast) for part in parts])
            rates.show(f"{design}, files of {size} chromosome(s)", p)
    families = cohort("families", seed)
    rates.uniform("Repeats among relatives", pvalues(with_repeats(families, rng), **fast))
    study = read(families)
    gaps = np.where(rng.random(study.values.shape) < 0.1, np.nan, study.values)
    rates.uniform("Families, a tenth missing", pvalues(replace(study, values=gaps), **fast))
    zeros = np.maximum(study.values - np.median(study.values, axis=1, keepdims=True), 0)
    rates.uniform("Families, half zero", pvalues(replace(study, values=zeros), **fast))
    for design in ("families", "repeats"):
        folder = cohort(design, seed)
        treated = table(folder, "samples.tsv").select("sample", treated=pl.int_range(pl.len()) % 2)
        study = with_main_effects(read(folder, interaction=treated), rng)
        rates.uniform(
            f"{design}, interaction beside a main effect", pvalues(study, permutations=1000)
        )


def spread(rates, seed):
    """One ancestry has three times the other's standard deviation."""
    rng, fast = np.random.default_rng(seed), {"permutations": 2000}
    for design in ("ancestries", "admixed"):
        study = read(cohort(design, seed))
        share = table(cohort(design, seed), "samples.tsv")["second_ancestry"].to_numpy()
        wide = study.values * 3.0 ** (rng.choice([-1, 1], (len(study.values), 1)) * share)
        study = replace(study, values=wide)
        rates.uniform(f"{design}, threefold spread", pvalues(study, **fast))
        rates.uniform("The same with genotype PCs", pvalues(study, genotype_pcs=3, **fast))


def small(rates, seed):
    """Unlinked variants, and many cohorts of each kind."""
    for donors, family, repeats in ((12, 4, 1), (24, 4, 1), (8, 1, 4), (14, 1, 3), (20, 1, 2)):
        parts = []
        for k in range(10 * seed, 10 * seed + 10):
            calls = Cohort.families(donors, size=family, seed=k).calls.repeat(repeats, axis=2)
            study = Cohort.around(calls, np.random.default_rng(k), 400).study()
            parts.append(lf.map_cis(study, permutations=2000, seed=k).genes)
        for column in ("pval_perm", "pval_beta"):
            name = f"{donors} donors in sibships of {family}, {repeats} sample(s) each: {column}"
            p = pl.concat(parts)[column].drop_nulls().to_numpy()
            rates.at_most(name, p, (0.07, 0.018, 0.004))


def households(rates, seed):
    """Relatives share an environment too. The first genomes are simulated, and small."""
    rng, fast = np.random.default_rng(seed), {"permutations": 2000}
    for kind in ("siblings", "trios", "twins", "large sibships"):
        for heritability, shared in ((0.5, 0.1), (0.3, 0.3), (0.4, 0.5), (0, 0.5)):
            made = (
                Cohort.households(kind, 1000, heritability, shared, seed=k)
                for k in rng.integers(10**6, size=4)
            )
            p = np.concatenate([pvalues(each.study(), **fast) for each in made])
            name = f"{kind}, 1,000 markers, heritability {heritability}, shared {shared}"
            rates.show(name, p) if kind == "large sibships" else rates.uniform(name, p)
    study = read(cohort("families", seed))
    home = table(cohort("families", seed), "samples.tsv")["group"].to_numpy()
    for shared in (0.1, 0.3, 0.5):
        draws = rng.normal(size=(3, *study.values.shape))[..., home]
        values = (1 - shared) ** 0.5 * study.values + shared**0.5 * draws
        p = np.concatenate([pvalues(replace(study, values=each), **fast) for each in values])
        rates.uniform(f"Siblings with real haplotypes, shared {shared}", p)


def trans(rates, seed):
    """The background comes from chromosomes that are not in the file, so no variant is causal."""
    for design in ("families", "ancestries", "lines"):
        study = read(cohort(design, seed))
        other = read(cohort(design, seed + 1))
        genes = lf.map_trans(
            replace(study, values=other.values), permutations=1000, hotspot_permutations=0
        ).genes
        rates.show(f"{design}, trans", genes["pval_beta"].drop_nulls().to_numpy())


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (designs, power, harder, spread, small, households, trans)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=7)
    arguments = parser.parse_args()
    if not (SHARED / "tools/make_cohort.py").exists():
        print("The public data are absent, so this is skipped.", file=sys.stderr)
        sys.exit()
    rates = nulls.Rates()
    for name in arguments.parts:
        parts[name](rates, arguments.seed)
    rates.finish()
