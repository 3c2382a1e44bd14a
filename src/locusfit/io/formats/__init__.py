"""What a table or file means: phenotypes, positions, covariates, motifs."""
