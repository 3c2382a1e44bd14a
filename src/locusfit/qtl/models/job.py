"""Trains the genes of one chunk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.errors import ConvergenceError
from locusfit.parallel import Workers
from locusfit.progress import Advance
from locusfit.qtl.cis.locus import Locus, PhenotypeGroup
from locusfit.qtl.cis.plan import CisChunk
from locusfit.qtl.cis.region import CisRegion
from locusfit.qtl.engine.analysis import NOT_ESTIMABLE, OK, TOO_FEW_SAMPLES, Analysis
from locusfit.qtl.models import nested
from locusfit.qtl.models.options import TrainOptions
from locusfit.qtl.results.columns import typed
from locusfit.qtl.runner.job import ChunkTables, combined
from locusfit.qtl.study.study import POOLED, Study

WEIGHT_SCHEMA = typed("phenotype_id variant_id effect_allele other_allele weight chrom pos af n")


@dataclass(frozen=True, eq=False)
class Training:
    """A `Job`. Its tables are `genes`, `variants`, `models`, `weights` and `covariances`.

    The last three have a `population`: each of the analysis's strata, and `POOLED` for the
    mean of their weights, which is all there is without populations.
    """

    study: Study
    options: TrainOptions
    analysis: Analysis
    chunks: Sequence[CisChunk]

    @cached_property
    def sizes(self) -> list[float]:
        return [len(chunk.rows) for chunk in self.chunks]

    def run(self, index: int, workers: Workers, advance: Advance) -> ChunkTables:
        chunk = self.chunks[index]
        region = CisRegion(self.study, self.options.as_scan, self.analysis, chunk.rows, workers)

        def train(group: PhenotypeGroup) -> ChunkTables:
            tables = self._train(region, group.loci[0])
            advance(1)
            return tables

        parts = region.map_groups(lambda groups: combined(workers.map(train, groups)))
        parts.append({"genes": region.untested(), "variants": region.count_variants(chunk)})
        tables = combined(parts, _analysis=0)
        return {
            name: table if name == "variants" else table.sort("_row", maintain_order=True)
            for name, table in tables.items()
        }

    def _train(self, region: CisRegion, locus: Locus) -> ChunkTables:
        phenotype = locus.phenotype
        population = np.unique(phenotype.null_model.strata, return_inverse=True)[1]
        if (
            len(population) < nested.FEWEST_SAMPLES
            or np.bincount(population).min() < nested.FEWEST_PER_POPULATION
        ):
            region.reasons[phenotype.row] = TOO_FEW_SAMPLES
            return {}
        null_model, kinship = phenotype.null_model, self.analysis.kinship
        X = predictors = np.ascontiguousarray(locus.columns()[0].T)
        y, families = null_model.by_sample(null_model.residuals(phenotype.scores)), None
        if kinship is not None:  # else a variant would seem to predict what relatives share anyway
            predictors = np.ascontiguousarray(null_model.by_sample(null_model.residuals(X.T)).T)
            families = kinship.families[null_model.columns]
        try:
            options = self.options
            model = nested.nested_fit(
                predictors, y, population, options.l1_ratio, options.seed, families
            )
        except ConvergenceError:
            region.reasons[phenotype.row] = NOT_ESTIMABLE
            return {}
        everyone, shares = np.arange(len(y)), np.bincount(population) / len(y)
        parts = [
            self._describe(
                region,
                locus,
                POOLED,
                X,
                y,
                everyone,
                shares @ model.weights,
                shares @ model.held_out,
            )
        ]
        if self.study.populations is not None:
            labels = self.study.populations[self.analysis.samples[phenotype.null_model.columns]]
            for k, members in enumerate(phenotype.null_model.stratum_members):
                parts.append(
                    self._describe(
                        region,
                        locus,
                        labels[members[0]],
                        X,
                        y,
                        members,
                        model.weights[k],
                        model.held_out[k],
                    )
                )
        r2, pval = nested.accuracy(model.held_out[population, everyone], y)
        gene = {
            "_row": phenotype.row,
            "status": OK,
            "num_weights": int(np.count_nonzero(model.weights.any(0))),
            "cv_r2": r2,
            "cv_pval": pval,
            "n": len(y),
            "num_var": len(locus.rows),
        }
        return combined([*parts, {"genes": pl.DataFrame([gene])}])

    def _describe(
        self,
        region: CisRegion,
        locus: Locus,
        population: str,
        X: Floats,
        y: Floats,
        members: Ints,
        weights: Floats,
        held_out: Floats,
    ) -> ChunkTables:
        """One population's weights, their variants' covariance, and its own accuracy."""
        design, row, used = locus.design, locus.phenotype.row, np.flatnonzero(weights)
        gene = self.study.phenotypes["phenotype_id"][row]
        sites = region.block.sites[design.sites[locus.rows[used]]]
        calls = X[np.ix_(members, used)]
        mean = calls.mean(0) + design.coded.main.mean[locus.rows[used]]
        calls -= calls.mean(0)
        first, second = np.triu_indices(len(used))
        ids, covariance = sites["variant_id"], (calls.T @ calls)[first, second] / (len(members) - 1)
        r2, pval = nested.accuracy(held_out[members], y[members])
        tables = {
            "weights": sites.drop("end").with_columns(
                weight=weights[used], af=mean / self.analysis.variants.source.ploidy, n=len(members)
            ),
            "covariances": pl.DataFrame(
                {"RSID1": ids[first], "RSID2": ids[second], "VALUE": covariance}
            ),
            "models": pl.DataFrame({"num_weights": [len(used)], "cv_r2": [r2], "cv_pval": [pval]}),
        }
        labels = {
            "_row": pl.lit(row, pl.Int64),
            "phenotype_id": pl.lit(gene),
            "population": pl.lit(str(population)),
        }
        return {name: table.with_columns(**labels) for name, table in tables.items()}
