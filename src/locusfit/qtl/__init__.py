"""QTL mapping: the aligned study, its scans, and what follows from their results."""
