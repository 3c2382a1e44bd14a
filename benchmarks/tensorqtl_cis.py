"""Runs in tensorQTL's own environment: maps every k-th gene and prints how long that took."""

import json
import sys
import time

import pandas as pd
import tensorqtl
from tensorqtl import cis, genotypeio, susie

mode, prefix, phenotype_file, covariate_file, every, permutations, leads = sys.argv[1:]
phenotypes, positions = tensorqtl.read_phenotype_bed(phenotype_file)
covariates = pd.read_csv(covariate_file, sep=r"\s+", index_col=0).T
reader = genotypeio.PlinkReader(prefix, verbose=False)
genotypes, variants = reader.load_genotypes(), reader.bim.set_index("snp")[["chrom", "pos"]]

genes = phenotypes.index
if leads:
    called = pd.read_csv(leads, sep="\t", index_col=0).query("significant")
    genes = genes[genes.isin(called.index)]
sample = genes[:: int(every)]
data = phenotypes.loc[sample], positions.loc[sample], covariates
shuffles = {"nperm": int(permutations), "seed": 1, "verbose": False}
if mode == "independent":
    top = cis.map_cis(genotypes, variants, *data, **shuffles).assign(qval=0.0)
    # tensorQTL takes its cut-off from the weakest called gene, which the sample may lack.
    top.loc[top["pval_beta"].idxmax(), "pval_beta"] = called["pval_beta"].max()

start = time.perf_counter()
if mode == "cis":
    cis.map_cis(genotypes, variants, *data, **shuffles)
elif mode == "independent":
    cis.map_independent(genotypes, variants, top, *data, **shuffles)
else:
    susie.map(genotypes, variants, *data, max_iter=500, verbose=False)
mapping = time.perf_counter() - start
print("\n" + json.dumps({"mapping": mapping, "genes": len(sample), "of_genes": len(genes)}))
