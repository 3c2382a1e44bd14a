"""The lineage analysis from files to a result."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError, counted, listing
from locusfit.io.formats.samples import id_column, read_labels
from locusfit.io.output.folder import fingerprint
from locusfit.io.output.invocation import command_line
from locusfit.io.table.sheets import is_path, paths_of
from locusfit.io.table.tables import read_text
from locusfit.parallel import Workers
from locusfit.progress import progress_bar
from locusfit.regulation.lineage.data import Atlas, read_atlas, standardised
from locusfit.regulation.lineage.modules import cluster
from locusfit.regulation.lineage.programmes import LAMBDAS, Learner, Programme, draw_folds
from locusfit.regulation.lineage.result import COLUMNS, LineageResult
from locusfit.regulation.lineage.tables import tabulate
from locusfit.regulation.spelling import plain, respelling

MOST_MODULES = 1_000
_TUNING_MODULES = 8


def explain_by_lineage(
    expression: Any,
    tree: Any,
    regulators: Any,
    *,
    genes: int = 4000,
    modules: Any = 60,
    lam: float | None = None,
    fusion: float | None = None,
    log: bool | None = None,
    seed: int = 1,
    threads: int | None = None,
) -> LineageResult:
    """Group genes into modules, and regress each module on regulators along a tree of cell types.

    `expression` is genes by cell types, `tree` has parents and children, and `regulators` lists
    the candidates. `modules` is a count, or a table or mapping of genes and their modules. `lam`
    is a share of the smallest penalty that selects nothing, and `fusion` a multiple of the
    penalty; both are chosen on held-out cell types unless given, `fusion` for each module. `log`
    takes log2, after adding 1 if any value is below 1; by default where no value is negative and
    some are above 50.
    """
    _check(genes, modules, lam, fusion, seed)
    atlas = read_atlas(expression, tree, log)
    listed = _read_regulators(regulators, atlas)
    variable = atlas.most_variable(genes)
    with Workers(threads) as workers:
        with progress_bar("Finding modules", None):
            module_of = _modules(atlas, variable, modules, seed, workers)
        candidates = sorted(listed & {*variable, *module_of})
        if not candidates:
            raise InputError(
                f"No regulator is among the {genes:,} most variable genes. Of the {len(listed):,} "
                f"listed, the table has {listing(sorted(listed & atlas.row.keys()), 3)}. Raise "
                "--genes, or use the same kind of ID in both files."
            )
        activity = np.ascontiguousarray(atlas.on_nodes(atlas.profiles(candidates), 0.0).T)
        learner = Learner(activity, atlas.tree, draw_folds(atlas.measured, seed))
        profiles = _module_means(atlas, module_of, listed)
        search = _Search(learner, profiles, fusion, workers)
        tuning, share = search.tune(lam, seed)
        fitted = search.fit_all(share)
    inputs = {"expression": expression, "tree": tree, "regulators": regulators, "modules": modules}
    count = int(modules) if isinstance(modules, Integral) else "given"
    # JSON has no infinity.
    asked = {"lambda": lam, "fusion": "inf" if fusion == np.inf else fusion, "log": log}
    record = {
        "command_line": command_line(),
        "options": {"genes": genes, "modules": count, **asked, "seed": seed},
        "inputs": {
            k: fingerprint(f) for k, v in inputs.items() for f in paths_of(v) if f.is_file()
        },
        "chosen": {"lambda": share, "log": atlas.logged},
        "candidates": candidates,
        "excluded": atlas.excluded
        | {
            "regulators_without_usable_expression": sorted(listed - atlas.row.keys()),
            "regulators_that_vary_too_little": sorted((listed & atlas.row.keys()) - {*candidates}),
            "modules_without_a_target_profile": sorted({*module_of.values()} - profiles.keys()),
        },
    }
    return tabulate(atlas, learner, module_of, fitted, tuning, record)


def _check(genes: int, modules: Any, lam: float | None, fusion: float | None, seed: int) -> None:
    if genes < 2 or seed < 0:
        raise InputError("--genes must be at least 2, and --seed at least 0.")
    if isinstance(modules, Integral) and not 1 <= int(modules) <= MOST_MODULES:
        raise InputError(f"--modules must be from 1 to {MOST_MODULES:,}, or a file.")
    if lam is not None and not 0.001 <= lam < 1:
        raise InputError(
            f"--lambda is a share of the penalty that selects nothing: from 0.001 to below 1, "
            f"not {lam}."
        )
    if fusion is not None and not fusion >= 0:
        raise InputError(f"--fusion is a multiple of lambda: from 0 to inf, not {fusion}.")


def _read_regulators(source: Any, atlas: Atlas) -> set[str]:
    if is_path(source) or hasattr(source, "columns"):
        table = read_text(source)
        known = {*map(plain, atlas.genes)}
        column = id_column(table, {*atlas.genes, *known, *map(str.capitalize, known)})
        names = table.column(column).to_list()
        if plain(table.sheet.header[column]) in known or not names:
            names += [table.sheet.header[column]] if names else table.sheet.header
    else:
        names = list(map(str, source))
    spelling = respelling(names, atlas.genes)
    names = [spelling.get(name, name) for name in names]
    if atlas.row.keys().isdisjoint(names):
        raise InputError(
            f"None of the regulators ({listing(names, 3)}) is among the genes that have "
            f"expression ({listing(atlas.genes, 3)}). Use the same kind of ID in both files. A "
            "gene that is constant or has a missing value does not count."
        )
    return set(names) - {""}


def _modules(
    atlas: Atlas, variable: list[str], modules: Any, seed: int, workers: Workers
) -> dict[str, str]:
    if isinstance(modules, Integral):
        if int(modules) > len(variable):
            raise InputError(
                f"{counted(len(variable), 'gene')} cannot form {modules} modules. Lower --modules."
            )
        labels = cluster(atlas.profiles(variable), int(modules), seed, workers)
        return {variable[k]: str(labels[k]) for k in np.argsort(labels, kind="stable")}
    given = read_labels(modules, "module", atlas.genes)
    module_of = {gene: label for gene, label in given.items() if label is not None}
    atlas.excluded["module_genes_without_usable_expression"] = _unknown_genes(modules, atlas)
    if len({*module_of.values()}) > MOST_MODULES:
        raise InputError(f"There are more than {MOST_MODULES:,} modules. Merge some.")
    return dict(sorted(module_of.items(), key=lambda pair: (len(pair[1]), pair[1])))


def _unknown_genes(modules: Any, atlas: Atlas) -> list[str]:
    if is_path(modules) or hasattr(modules, "columns"):
        table = read_text(modules)
        modules = table.column(id_column(table, atlas.genes))
    return sorted({*map(str, modules)} - atlas.row.keys() - {""})


def _module_means(
    atlas: Atlas, module_of: dict[str, str], regulators: set[str]
) -> dict[str, Floats]:
    """Regulators stay out of the means, or each would in part explain itself."""
    targets: dict[str, list[str]] = {}
    for gene, module in module_of.items():
        if gene not in regulators:
            targets.setdefault(module, []).append(gene)
    means = {name: standardised(atlas.profiles(genes).mean(0)) for name, genes in targets.items()}
    profiles = {k: atlas.on_nodes(mean[None], np.nan)[0] for k, mean in means.items() if mean.any()}
    if not profiles:
        raise InputError("No module has genes that are not regulators, so nothing is to explain.")
    return profiles


@dataclass(frozen=True)
class _Search:
    learner: Learner
    profiles: dict[str, Floats]
    fusion: float | None
    workers: Workers

    def tune(self, lam: float | None, seed: int) -> tuple[pl.DataFrame, float]:
        """One lambda for all modules, from the held-out errors of a few."""
        if lam is not None:
            return pl.DataFrame(schema=COLUMNS["tuning"]), float(lam)
        sample = np.random.default_rng(seed).permutation(list(self.profiles))[:_TUNING_MODULES]
        with progress_bar("Choosing lambda", len(sample)) as advance:

            def errors_of(module: str) -> list[float]:
                profile = self.profiles[module]
                errors = [self.learner.choose(profile, x, self.fusion)[1].error for x in LAMBDAS]
                advance(1)
                return errors

            means = np.mean(self.workers.map(errors_of, sample), axis=0)
        best = LAMBDAS[int(means.argmin())]
        rows = [(x, error, x == best) for x, error in zip(LAMBDAS, means, strict=True)]
        return pl.DataFrame(rows, COLUMNS["tuning"], orient="row"), best

    def fit_all(self, lam: float) -> dict[str, Programme]:
        with progress_bar("Fitting modules", len(self.profiles)) as advance:

            def fit(profile: Floats) -> Programme:
                programme = self.learner.programme(profile, lam, self.fusion)
                advance(1)
                return programme

            fitted = self.workers.map(fit, self.profiles.values())
        return dict(zip(self.profiles, fitted, strict=True))
