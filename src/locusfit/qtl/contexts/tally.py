"""Which eGenes act in every context, and which differ between contexts."""

from dataclasses import dataclass

import polars as pl

from locusfit.arrays import Bools, Floats
from locusfit.errors import counted
from locusfit.qtl.results.findings import Finding, finding
from locusfit.stats.fdr import storey

LFSR, _FDR = 0.05, 0.05


@dataclass(frozen=True)
class SharingTally:
    """`table` has the eGenes' rows of `sharing.tsv`, and `found` is those genes by contexts.

    `pvals` and `differs` are each gene's test of a difference between contexts, and its call.
    """

    table: pl.DataFrame
    found: Bools
    pvals: Floats
    differs: Bools

    @classmethod
    def of(cls, sharing: pl.DataFrame, genes: pl.DataFrame, contexts: int) -> "SharingTally | None":
        """None where there is nothing to compare."""
        if contexts < 2 or "significant_overall" not in genes:
            return None
        egenes = genes.filter("significant_overall", status="ok")["phenotype_id"]
        table = sharing.filter(pl.col("phenotype_id").is_in(egenes.implode()))
        if table.is_empty():
            return None
        pvals = table["pval_difference"].gather_every(contexts).fill_null(1).to_numpy()
        found = table["lfsr"].to_numpy().reshape(-1, contexts) < LFSR
        return cls(table, found, pvals, storey(pvals, _FDR, 0).qvalues <= _FDR)

    def finding(self) -> Finding:
        return finding(
            "sharing",
            f"Of {counted(len(self.found), 'eGene')}, an effect is seen in every context for "
            f"{self.found.all(1).sum():,} (lfsr < {LFSR}), and the effects differ for "
            f"{self.differs.sum():,} ({_FDR:.0%} FDR). See sharing.tsv.",
        )
