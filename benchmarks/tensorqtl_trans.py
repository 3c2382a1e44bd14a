"""Runs in tensorQTL's own environment: the nominal trans scan, from files to a Parquet file."""

import sys

import pandas as pd
import tensorqtl
from tensorqtl import genotypeio, trans

prefix, phenotype_file, covariate_file, out = sys.argv[1:]
phenotypes, _ = tensorqtl.read_phenotype_bed(phenotype_file)
covariates = pd.read_csv(covariate_file, sep=r"\s+", index_col=0).T
genotypes = genotypeio.PlinkReader(prefix, verbose=False).load_genotypes()
pairs = trans.map_trans(
    genotypes,
    phenotypes,
    covariates,
    pval_threshold=1e-5,
    maf_threshold=0,
    verbose=False,
)
pairs.to_parquet(out)
