"""The trans scan: every phenotype against every variant, a region of variants at a time."""
