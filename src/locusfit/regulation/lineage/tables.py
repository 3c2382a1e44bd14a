"""Fitted programmes as the tables of a result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.regulation.lineage.data import Atlas
from locusfit.regulation.lineage.programmes import BASELINE, Learner, Programme
from locusfit.regulation.lineage.result import COLUMNS, CONTROLS, ERRORS, LineageResult


def tabulate(
    atlas: Atlas,
    learner: Learner,
    module_of: dict[str, str],
    programmes: dict[str, Programme],
    tuning: pl.DataFrame,
    record: dict[str, Any],
) -> LineageResult:
    nodes, candidates = atlas.tree.nodes, record["candidates"]
    sizes, is_candidate = Counter(module_of.values()), set(candidates)
    activity = np.where(atlas.measured[:, None], learner.activity[:, :-1], np.nan)
    scales = np.nanstd(activity, axis=0)
    rows: dict[str, list[tuple[Any, ...]]] = {name: [] for name in COLUMNS if name != "tuning"}
    rows["modules"] = [(gene, module, gene in is_candidate) for gene, module in module_of.items()]
    rows["tree"] = [(nodes[a], nodes[b]) for a, b in atlas.tree.edges]
    for module, each in programmes.items():
        for name, row in _regulator_rows(each, candidates, activity / scales, scales):
            rows[name].append((module, *row))
        fitted = np.where(atlas.measured, each.fit.fitted, np.nan)
        baseline = each.fit.coef[:, -1] * BASELINE
        by_node = zip(nodes, each.profile, fitted, each.held_out, baseline, strict=True)
        rows["profiles"] += [(module, *row) for row in by_node]
        used = int(each.fit.coef[:, :-1].any(0).sum())
        errors, controls = ([each.losses[k].mean() for k in names] for names in (ERRORS, CONTROLS))
        facts = sizes[module], used, each.lam, each.fusion, *errors, each.has_switches, *controls
        rows["fit"].append((module, *facts))
    tables = {
        name: pl.DataFrame(found, COLUMNS[name], orient="row").fill_nan(None)
        for name, found in rows.items()
    }
    return LineageResult.of(record, **tables, tuning=tuning)


def _regulator_rows(
    programme: Programme, candidates: Sequence[str], activity: Floats, scales: Floats
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """The table and the row, for the regulators in use, strongest first.

    The fit saw `activity` times `scales`. The weights here are per standard deviation.
    """
    fit = programme.fit
    weights, tree, changes = fit.coef[:, :-1] * scales, fit.tree, fit.switches
    totals = np.abs(weights).sum(0)
    for rank, j in enumerate(np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)], 1):
        name, own = candidates[j], weights[:, j]
        edges = tree.edges[(changes[:, j] != 0) & programme.has_switches]
        yield "regulators", (name, rank, totals[j], own.mean(), len(edges))
        for row in zip(tree.nodes, own, activity[:, j], own * activity[:, j] + 0.0, strict=True):
            yield "weights", (name, *row)
        for a, b in edges:
            yield "switches", (name, tree.nodes[a], tree.nodes[b], own[a], own[b])
