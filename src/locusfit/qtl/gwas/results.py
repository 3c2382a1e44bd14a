"""The results of `coloc`, `twas` and `replicate`: their tables, summaries and figures."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from locusfit import report
from locusfit.errors import counted
from locusfit.io.output.result import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    FolderResult,
    OptionalTable,
    Record,
    RequiredTable,
    record_notes,
)
from locusfit.parameters import FilePath, checked
from locusfit.qtl.engine.analysis import OK
from locusfit.qtl.gwas.posteriors import HYPOTHESES
from locusfit.qtl.results.summary import findings_of
from locusfit.qtl.study.study import POOLED
from locusfit.regression.display import Summarised, Summary, Table, facts, number

FEW_VARIANTS = "few_shared_variants"
NO_SHARED_VARIANTS = "no_shared_variants"
ZERO_PVAL = "gwas_pval_is_zero"
LOW_COVERAGE = "low_coverage"
SHARED_H4 = 0.8
ENOUGH_VARIANTS = 50
TWAS_FDR = 0.05

_LABELS = dict.fromkeys(("phenotype_id", "gene_name", "group_id", "population", "context"), TEXT)
COLOC_COLUMNS: dict[str, Any] = {
    "method": TEXT,
    "num_var": WHOLE,
    **dict.fromkeys(HYPOTHESES, REAL),
    "variant_id": TEXT,
    "variant_pp": REAL,
    "direction": WHOLE,
    "gwas_signal": WHOLE,
    "eqtl_signal": WHOLE,
    "gwas_variant_id": TEXT,
    "eqtl_variant_id": TEXT,
    "ld_mismatch": FLAG,
    "status": TEXT,
}
TWAS_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("zscore", "pval", "qval"), REAL),
    **dict.fromkeys(("num_used", "num_weights"), WHOLE),
    "coverage": REAL,
    "status": TEXT,
    "num_imputed": WHOLE,
    **dict.fromkeys(("mlog10p", "cv_r2", "cv_pval"), REAL),
    "chrom": TEXT,
    "pos": WHOLE,
}
_REPLICATION_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("variant_id", "chrom", "effect_allele", "other_allele", "status"), TEXT),
    "pos": WHOLE,
    **dict.fromkeys(("slope*", "pval_nominal", "replication_*"), REAL),
    "same_sign": FLAG,
}
_SHOWN = 10

Saved = TypeVar("Saved", bound=FolderResult)


@contextmanager
def written_to(
    kind: type[Saved], out: FilePath | None, page: bool, replace: bool, inputs: Iterable[Path]
) -> Iterator[Callable[[Saved], Saved]]:
    """Claims any folder before the work starts, and yields what then saves the result there."""
    if out is None:
        yield lambda result: result
        return
    with kind.destination(out, page, replace, inputs) as folder:
        yield lambda result: result.write(folder, page)


def main_analysis(table: pl.DataFrame) -> pl.DataFrame:
    """The rows of all populations pooled against SNPs, where a table has other analyses too."""
    main = {"population": POOLED, "variant_type": "snp"}
    return table.filter(True, **{name: value for name, value in main.items() if name in table})


def gene_label(row: Record) -> str:
    """A gene's name, or else its ID, with the population or context of its row."""
    where = ", ".join(filter(None, (row.get("population"), row.get("context"))))
    return (row.get("gene_name") or row["phenotype_id"]) + (f" ({where})" if where else "")


class _LinkedResult(FolderResult, Summarised):
    optional_text = frozenset({*_LABELS, *COLOC_COLUMNS, *TWAS_COLUMNS, *_REPLICATION_COLUMNS}) - {
        "phenotype_id",
        "population",
        "context",
    }

    def _counts(self, title: str, counts: Record) -> Table:
        rows = [(f"{count:,}", words.replace("_", " ")) for words, count in counts.items()]
        return Table((), rows, title, labels=2)

    def _statuses(self, table: pl.DataFrame, title: str) -> list[Table]:
        counts = table.filter(pl.col("status") != OK)["status"].value_counts().sort("status")
        return [self._counts(title, dict(counts.rows()))] if len(counts) else []

    def _matching(self) -> list[Table]:
        gwas = self.run["gwas"]
        title = f"The {counted(gwas['rows'], 'row')} of {gwas['name']}, by {gwas['matched_by']}"
        return [self._counts(title, gwas["variants"])]

    def _notes(self, *own: str) -> list[str]:
        read = self.run.get("gwas") or self.run["other_study"]
        column = read["columns"].get("effect_allele")
        counts = [f"Effects in {read['name']} were taken to count {column}."]
        known = bool(column) and not read["direction_unknown"]
        return [*findings_of(self.run), *counts * known, *own, *record_notes(self.run)]


class ColocResult(_LinkedResult):
    """`table` has a row for each gene tried and for each pair of signals.

    `variants` has both studies' statistics in the windows of the genes with the highest H4.
    """

    commands = ("coloc",)
    table = RequiredTable("coloc.tsv", _LABELS | COLOC_COLUMNS)
    variants = OptionalTable("variants.parquet")

    @property
    def best(self) -> pl.DataFrame:
        """Each gene's row with the highest H4, from the highest."""
        keys = [name for name in _LABELS if name in self.table.columns]
        order = (pl.col("status") == OK, "pp_h4")
        ranked = self.table.sort(order, descending=True, nulls_last=True, maintain_order=True)
        return ranked.unique(keys, keep="first", maintain_order=True)

    @property
    def shared(self) -> pl.DataFrame:
        """The rows of `best` with H4 of at least 0.8."""
        return self.best.filter(pl.col("pp_h4") >= SHARED_H4, status=OK)

    def summary(self) -> Summary:
        genes, shared = self.run["genes"], self.shared["phenotype_id"].n_unique()
        rows = [
            (gene_label(r), r["method"], r["variant_id"], *(f"{r[h]:.3f}" for h in HYPOTHESES[3:]))
            for r in self.best.filter(pl.col("pp_h4") >= 0.5, status=OK).head(_SHOWN).to_dicts()
        ]
        top = [Table(("Gene", "Method", "Variant", "H3", "H4"), rows, "Highest H4", labels=3)]
        title = (
            f"{shared:,} of {counted(genes['tried'], 'gene')} tried share a causal variant with "
            f"the GWAS (H4 ≥ {SHARED_H4})."
        )
        if not genes["tried"]:
            title = (
                f"No gene was tried: the GWAS reaches p ≤ {self.run['options']['pval']:g} in no "
                "gene's window. Raise --pval."
            )
        elif OK not in self.table["status"]:
            title = f"There is no answer for the {counted(genes['tried'], 'gene')} tried."
        left = self._statuses(self.table.filter(method="abf"), "Genes without an answer")
        sparse = (
            f"An answer needs {ENOUGH_VARIANTS} variants in both studies, as with fewer the causal "
            "one is likely to be absent. Impute the genotypes, or map with a wider --window."
        )
        notes = [sparse] * (FEW_VARIANTS in self.table["status"])
        notes += self._notes(f"The trait is {self.run['trait']['basis']}.")
        return Summary(title, [*top * bool(rows), *self._matching(), *left], notes)

    def _write_page(self, path: Path) -> None:
        report.write_coloc_page(self, path)

    def plot(
        self,
        gene: str | None = None,
        path: FilePath | None = None,
        *,
        population: str | None = None,
        context: str | None = None,
    ) -> "report.Figure":
        """Draw the GWAS above the eQTL, one against the other, and H4 as its prior varies.

        Parameters
        ----------
        gene
            An ID or a name. By default, the gene with the highest H4.
        path
            Also save the figure here, as PNG, SVG or PDF.
        population, context
            Draw this result of the gene, instead of the one with the highest H4.
        """
        return report.plot_coloc(self, gene, path, population=population, context=context)


class TwasResult(_LinkedResult):
    """`table` has a row for each model, with a z where enough of it is in the GWAS."""

    commands = ("twas",)
    table = RequiredTable("twas.tsv", _LABELS | TWAS_COLUMNS)

    @property
    def significant(self) -> pl.DataFrame:
        """The rows with `qval` of at most 0.05, the strongest first."""
        found = self.table.filter(pl.col("qval") <= TWAS_FDR)
        return found.sort("mlog10p", descending=True, maintain_order=True)

    def summary(self) -> Summary:
        table, significant = self.table, self.significant
        rows = [
            (gene_label(row), *(number(row[name], 3) for name in ("zscore", "qval", "coverage")))
            for row in significant.head(_SHOWN).to_dicts()
        ]
        top = [Table(("Gene", "z", "q", "Coverage"), rows, "Strongest")] * bool(rows)
        used, weights = table.select(pl.sum("num_used", "num_weights")).row(0)
        note = f"The GWAS has {used / weights:.0%} of the models' variants."
        if (median := table.drop_nulls("zscore").select(pl.median("coverage")).item()) is not None:
            note += f" In the median gene tested, coverage of the prediction is {median:.0%}."
        if LOW_COVERAGE in table["status"] and not self.run["options"]["impute"]:
            note += " --impute fills in more."
        return Summary(
            f"{len(significant):,} of {counted(table['zscore'].count(), 'gene')} tested are "
            f"associated at {TWAS_FDR:.0%} FDR.",
            [*top, *self._matching(), *self._statuses(table, "Genes without a z")],
            self._notes(
                note, "Neighbours share variants, so an associated gene may not be causal."
            ),
        )

    def _write_page(self, path: Path) -> None:
        report.write_twas_page(self, path)

    def plot(self, path: FilePath | None = None) -> "report.Figure":
        """Draw the Manhattan plot, and save it to any `path` as PNG, SVG or PDF."""
        return report.plot_twas(self, path)


class ReplicationResult(_LinkedResult):
    """`table` has a row for each eGene's lead, with what the other study found for that pair."""

    commands = ("replicate",)
    table = RequiredTable("replication.tsv", _LABELS | _REPLICATION_COLUMNS)

    @property
    def main(self) -> pl.DataFrame:
        """The rows behind `pi1` and `sign_agreement`: SNPs, in all populations pooled."""
        return main_analysis(self.table)

    @property
    def pi1(self) -> float | None:
        """The estimated share of the pairs that have an effect in the other study."""
        return self.run["pi1"]

    @property
    def sign_agreement(self) -> float | None:
        """The share of the pairs whose effects have the same sign in both studies."""
        return self.run["sign_agreement"]

    def summary(self) -> Summary:
        run = self.run
        measures = {
            "π₁": number(self.pi1, 2),
            "Same sign": _percent(self.sign_agreement),
            "Same sign, of those with p < 0.05 there": _percent(run["sign_agreement_nominal"]),
            "Pairs with p < 0.05 there": f"{run['num_nominal']:,}",
        }
        rows = [
            (
                name,
                f"{each['num_pairs']:,}",
                number(each["pi1"], 2),
                _percent(each["sign_agreement"]),
            )
            for name, each in run["analyses"].items()
        ]
        parts = [Table(("", "Pairs", "π₁", "Same sign"), rows, "By analysis")] * bool(rows)
        return Summary(
            f"{run['other_study']['name']} has {run['num_pairs']:,} of the "
            f"{counted(run['num_leads'], 'lead pair')}.",
            [facts(measures, "Replication"), *parts, *self._statuses(self.table, "Not compared")],
            self._notes(),
        )

    def _write_page(self, path: Path) -> None:
        report.write_replication_page(self, path)

    def plot(self, path: FilePath | None = None) -> "report.Figure":
        """Draw the other study's p-values and effects, and save them to any `path`."""
        return report.plot_replication(self, path)


def _percent(share: float | None) -> str:
    return "NA" if share is None else f"{share:.1%}"


@checked
def load_coloc(folder: FilePath) -> ColocResult:
    """Open a folder that `coloc` wrote."""
    return ColocResult.load(folder)


@checked
def load_twas(folder: FilePath) -> TwasResult:
    """Open a folder that `twas` wrote."""
    return TwasResult.load(folder)


@checked
def load_replication(folder: FilePath) -> ReplicationResult:
    """Open a folder that `replicate` wrote."""
    return ReplicationResult.load(folder)
