"""The trans scan: every phenotype against every variant, a stretch of variants at a time."""
