"""Files joined by sample and chromosome: who and what is analysed."""
