"""Simulates a study, writes it as a lab would have it, maps it and checks the answer."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from locusfit.errors import counted
from locusfit.io.genotypes.write import write_vcf
from locusfit.io.output.atomic import write_tsv
from locusfit.io.output.folder import ResultFolder, in_the_way
from locusfit.io.output.ownership import own_record
from locusfit.io.output.result import REPORT, Record, recorded_inputs
from locusfit.qtl.cis.run import map_cis
from locusfit.qtl.options import PreparationOptions
from locusfit.qtl.results.scan_result import ScanResult
from locusfit.qtl.study.reading import read_study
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


def run_demo(
    out: str | os.PathLike[str], seed: int = 1, report: bool = True, replace: bool = False
) -> DemoResult:
    """The result goes to `out`, and the simulated files to `out/study`."""
    target = ResultFolder(
        out, "cis", ["genes.tsv", "significant_pairs.parquet", REPORT], replace=replace
    )
    target.check()
    earlier = own_record(target.path)
    if earlier and not replace and not _is_demo(target.path, earlier):
        raise in_the_way(target.path, "a result of `cis`")
    simulation = simulate_study(seed=PreparationOptions(seed=seed).seed)
    with ResultFolder(Path(out) / "study", "demo", [*_INPUTS, _TRUTH], replace=replace) as folder:
        genotypes, expression, covariates = map(folder.stage, _INPUTS)
        write_vcf(genotypes, simulation.sites, simulation.calls, simulation.samples)
        write_tsv(simulation.expression, expression)
        write_tsv(simulation.covariates, covariates)
        write_tsv(simulation.truth, folder.stage(_TRUTH))
        folder.finish({"seed": seed})
    result = map_cis(
        read_study(*(folder.path / name for name in _INPUTS)), out, report=report, replace=replace
    )
    called = result.genes.filter("significant")
    found = called.join(simulation.truth, "phenotype_id", suffix="_causal")
    row = {name: k for k, name in enumerate(simulation.sites["variant_id"])}
    linkage = [
        np.corrcoef(simulation.calls[[row[lead], row[causal]]]).min() ** 2
        for lead, causal in found.select("variant_id", "variant_id_causal").rows()
    ]
    tagged = sum(bool(r2 >= _PROXY_R2) for r2 in linkage)
    return DemoResult(result, len(simulation.truth), len(found), tagged, len(called) - len(found))


def _is_demo(folder: Path, record: Record) -> bool:
    """Whether the result in a folder is of the simulated study beside it."""
    read = {Path(*path.parts[-2:]) for path in recorded_inputs(record)}
    return bool(own_record(folder / "study")) and read == {Path("study", name) for name in _INPUTS}
