"""A closer look at a finished scan: single genes, and the samples."""
