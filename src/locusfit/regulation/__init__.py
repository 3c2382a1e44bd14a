"""Explaining expression by motifs and by cell lineage."""
