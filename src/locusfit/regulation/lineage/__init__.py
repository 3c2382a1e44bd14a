"""Which regulators drive which genes along a lineage of cell types."""
