"""Genotype and copy-number readers, all behind `GenotypeSource`."""
