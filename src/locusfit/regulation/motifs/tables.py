"""The result's tables, from the sites and each condition's fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Bools, Floats
from locusfit.io.formats.motifs import Motif
from locusfit.regulation.motifs.models import ConditionFit
from locusfit.regulation.motifs.result import COLUMNS, MotifResult
from locusfit.regulation.motifs.scan import Feature, Sites
from locusfit.regulation.motifs.similarity import group_motifs


@dataclass(frozen=True)
class Condition:
    """`y` holds the expression of the `observed` genes. There is a fit if `status` is ok."""

    name: str
    observed: Bools
    y: Floats
    status: str
    fit: ConditionFit | None = None


def tabulate(
    genes: Sequence[str],
    motifs: Sequence[Motif],
    sites: Sites,
    features: Sequence[Feature],
    conditions: Sequence[Condition],
    record: dict[str, Any],
) -> MotifResult:
    """`features` are those that the fits chose among."""
    measures: dict[str, Any] = {"counts": sites.counts}
    if Feature("affinity", None) in sites.features:
        measures["affinity"] = sites.affinity
    groups = group_motifs(motifs, *measures.values())
    rows: dict[str, list[tuple[Any, ...]]] = {name: [] for name in COLUMNS}
    similar = []
    for j, (motif, column) in enumerate(zip(motifs, measures["counts"].T, strict=True)):
        totals = int(column.sum()), int(np.count_nonzero(column)), sites.thresholds[j]
        rows["library"].append(
            (motif.id, motif.name, motif.consensus, motifs[groups[j]].id, *totals)
        )
        rows["frequencies"] += [
            (motif.id, *row) for row in _numbered(*motif.frequencies.T, first=1)
        ]
        others = (motifs[k].id for k in np.flatnonzero(groups == groups[j]).tolist() if k != j)
        similar.append(",".join(others) or None)
    gene_ids, predictions = pl.Series("gene_id", genes, pl.String), []
    for condition in conditions:
        name, fit, y = condition.name, condition.fit, condition.y
        if fit is None:
            rows["fit"].append((name, len(y), *[None] * 5, condition.status))
            continue
        coef = fit.models.chosen
        scores = fit.cv_r2, fit.cv_r2_se, fit.train_r2, int(np.count_nonzero(coef)), fit.intercept
        rows["fit"].append((name, len(y), *scores, condition.status))
        for rank, j in enumerate(fit.models.order, 1):
            about = motifs[j].name, fit.standardised[j], motifs[groups[j]].id, similar[j]
            feature = features[fit.models.features[j]]
            rows["motifs"].append((name, motifs[j].id, coef[j], rank, *about, *feature))
        sizes = np.count_nonzero(fit.models.steps, axis=1)
        rows["path"] += [
            (name, *row) for row in _numbered(sizes, fit.train_curve, fit.held_out_curve)
        ]
        values = {"gene_id": gene_ids.filter(condition.observed), "observed": y}
        predictions.append(pl.DataFrame({"condition": name, **values, "held_out": fit.held_out}))
    tables = {name: pl.DataFrame(rows[name], COLUMNS[name], orient="row") for name in COLUMNS}
    for name, measure in measures.items():
        by_gene = pl.DataFrame(measure, [motif.id for motif in motifs], orient="row")
        tables[name] = by_gene.insert_column(0, gene_ids)
    return MotifResult.of(record, **tables, predictions=pl.concat(predictions))


def _numbered(*columns: Any, first: int = 0) -> list[tuple[Any, ...]]:
    numbers = range(first, first + len(columns[0]))
    return list(zip(numbers, *(column.tolist() for column in columns), strict=True))
