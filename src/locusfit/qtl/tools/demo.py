"""Simulates a study, writes it as a lab would have it, maps it and checks the answer."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from locusfit.errors import counted
from locusfit.io.genotypes.write import write_vcf
from locusfit.io.output.atomic import write_tsv
from locusfit.io.output.folder import ResultFolder
from locusfit.io.output.result import REPORT
from locusfit.qtl.cis.run import map_cis
from locusfit.qtl.options import PreparationOptions
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.study.study import read_study
from locusfit.qtl.tools.simulate import simulate_study
from locusfit.regression.display import Summarised, Summary

_INPUTS = ("genotypes.vcf.gz", "expression.bed.gz", "covariates.tsv")
_TRUTH = "planted_eqtls.tsv"
_PROXY_R2 = 0.8


@dataclass(frozen=True, repr=False)
class DemoResult(Summarised):
    """Of the `planted` eGenes, `recovered` were called, and `tagged` have a proxy as their lead."""

    result: ScanResult
    planted: int
    recovered: int
    tagged: int
    false_calls: int

    def summary(self) -> Summary:
        return Summary(
            f"Recovered {self.recovered} of {counted(self.planted, 'planted eQTL')}, with "
            f"{counted(self.false_calls, 'false call')}.",
            notes=[
                f"In {self.tagged} the lead is the causal variant or a proxy (r² ≥ {_PROXY_R2}).",
                "The false discovery rate is 5% on average over studies. Try another --seed.",
            ],
        )


def run_demo(out: str | os.PathLike[str], seed: int = 1, report: bool = True) -> DemoResult:
    """The result goes to `out`, and the simulated files to `out/study`."""
    ResultFolder(out, ["genes.tsv", "significant_pairs.parquet", REPORT]).check()
    simulation = simulate_study(seed=PreparationOptions(seed=seed).seed)
    with ResultFolder(Path(out) / "study", [*_INPUTS, _TRUTH]) as folder:
        genotypes, expression, covariates = map(folder.stage, _INPUTS)
        write_vcf(genotypes, simulation.sites, simulation.calls, simulation.samples)
        write_tsv(simulation.expression, expression)
        write_tsv(simulation.covariates, covariates)
        write_tsv(simulation.truth, folder.stage(_TRUTH))
        folder.finish("demo", {"seed": seed})
    result = map_cis(read_study(*(folder.path / name for name in _INPUTS)), out, report=report)
    called = result.genes.filter("significant")
    found = called.join(simulation.truth, "phenotype_id", suffix="_causal")
    row = {name: k for k, name in enumerate(simulation.sites["variant_id"])}
    linkage = [
        np.corrcoef(simulation.calls[[row[lead], row[causal]]]).min() ** 2
        for lead, causal in found.select("variant_id", "variant_id_causal").rows()
    ]
    tagged = sum(bool(r2 >= _PROXY_R2) for r2 in linkage)
    return DemoResult(result, len(simulation.truth), len(found), tagged, len(called) - len(found))
