"""Allele frequencies, linkage disequilibrium, and the SNPs that tag copy-number variants."""
