"""The arguments that name a study's inputs, described once for Python and the command line."""

STUDY_PARAMETERS = {
    "genotypes": "VCF, BCF, PLINK .bed or .pgen, BGEN or a matrix. For one file per chromosome, "
    "write {chrom} in the name.",
    "phenotypes": "A phenotype BED table or a plain matrix. For one file per tissue or cell type, "
    "write {context} in the name; so too for the covariates.",
    "covariates": "Numeric or categorical covariates, with samples in rows or in columns.",
    "variant_positions": "Positions for a plain genotype matrix.",
    "phenotype_positions": "Positions for a plain phenotype matrix: a table, GTF or GFF3.",
    "samples": "Keep only the samples in this list.",
    "sample_map": "A table of phenotype sample IDs and their genotype IDs, which may repeat.",
    "region": "Keep the phenotypes in CHROM or CHROM:START-END.",
    "populations": "A table of each sample's population. Maps each population, and all pooled.",
    "population_column": "The column of the populations' table that holds the labels.",
    "cnv": "Copy numbers or log ratios (VCF or BED matrix).",
    "interaction": "A table of one variable, numeric or with two levels, to test genotypes with.",
    "groups": "A table of each phenotype's group, which is tested as one. By default a "
    "QTLtools file's gid gives them; `none` turns that off.",
    "kinship": "A kinship matrix for the mixed model, in place of one from the genotypes.",
    "library_sizes": "A table of samples and their library sizes, for a count model. "
    "By default, the sums of all phenotypes.",
    "scratch": "The folder for genotypes that must be converted; by default a temporary one.",
}
EXTRACT_PARAMETERS = STUDY_PARAMETERS | {
    "variants": "IDs or CHROM:POS, parted by commas or spaces, or a file of them.",
    "genes": "IDs or other names, parted by commas or spaces, or a file of them.",
    "covariates": "Add these as columns. Samples may be in rows or in columns.",
    "variant_positions": "Positions for a plain genotype matrix, to find variants by CHROM:POS.",
    "phenotype_positions": "A table, GTF or GFF3 that has other names for the genes.",
    "populations": "A table of each sample's population, which is added as a column.",
    "cnv": "Also look for the variants among these copy numbers.",
    "out": "The table to write: tab-separated, or .csv or .parquet.",
}
LD_PARAMETERS = STUDY_PARAMETERS | {
    "out": "The table to write: tab-separated (.gz compresses it), or .csv or .parquet.",
    "frequencies": "Give each variant's allele frequency, in place of pairs.",
    "proxies": "Give the partners of these variants alone: IDs or CHROM:POS, or a file of them.",
    "cnv": "Give the best tag SNP of each of these copy-number variants (VCF or BED matrix).",
    "window": "The most base pairs between two variants, inclusive. A CNV counts by its span.",
    "min_r2": "Leave out pairs and proxies with a lower r².",
    "maf": "Leave out variants with a lower minor allele frequency in these samples.",
    "min_carriers": "Leave out variants that fewer samples carry. Lower than in cis, as nothing "
    "is tested here.",
    "region": "Keep the variants in CHROM or CHROM:START-END; with copy numbers, the CNVs there.",
    "max_rows": "Stop, and write nothing, if the table would be longer.",
    "threads": "How many to run at once. The default is every usable core.",
}
IMPUTE_PARAMETERS = STUDY_PARAMETERS | {
    "populations": "A table of each sample's population, for models that were trained in "
    "populations.",
}
PREPARE_PARAMETERS = {
    "counts": "Read counts of genes by samples: a table, GCT, .h5ad or featureCounts output.",
    "genes": "Gene positions: GTF, GFF3, BED, or a table with chrom, start, end and strand. "
    "Counts in a BED file have their own.",
    "min_count": "Keep genes that have this many reads in enough samples. The default is 6, or for "
    "raw counts 0.",
    "min_fraction": "The share of samples that is enough.",
    "scale": "log2(CPM + 1), counts per million, or the raw counts.",
    "donor": "The column of obs that names each cell's donor. Cells are summed by it.",
    "context": "The column of obs that names each cell's type, tissue or condition.",
    "layer": "X, raw or the layer that holds the counts. By default it is looked for.",
    "min_cells": "Leave a donor out of a context where it has fewer cells.",
}
