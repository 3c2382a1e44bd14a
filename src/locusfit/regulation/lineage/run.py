"""The lineage analysis from files to a result."""

from typing import Any

import numpy as np
import polars as pl

from locusfit.arrays import Floats
from locusfit.errors import InputError, counted, listing
from locusfit.io.formats.samples import id_column, read_labels
from locusfit.io.output.folder import fingerprint
from locusfit.io.output.invocation import command_line
from locusfit.io.stamps import steady_inputs
from locusfit.io.table.sheets import is_path, paths_of
from locusfit.io.table.tables import read_text
from locusfit.io.table.text import rereadable
from locusfit.parallel import Workers, keeps_to_threads
from locusfit.parameters import TableSource, Values, checked, documented
from locusfit.progress import progress_bar
from locusfit.regulation.lineage.data import Atlas, read_atlas, standardised
from locusfit.regulation.lineage.modules import cluster
from locusfit.regulation.lineage.programmes import (
    BASELINE,
    LAMBDAS,
    Learner,
    Programme,
    beats,
    draw_folds,
    fit_programmes,
)
from locusfit.regulation.lineage.result import COLUMNS, COMPARED, LineageResult
from locusfit.regulation.lineage.tables import tabulate
from locusfit.regulation.options import MOST_MODULES, LineageOptions
from locusfit.regulation.spelling import plain, respelling

_TUNING_MODULES = 16


@checked
@documented(LineageOptions)
@steady_inputs
@keeps_to_threads
def explain_by_lineage(
    expression: TableSource,
    tree: TableSource | Values,
    regulators: TableSource | Values,
    *,
    genes: int = LineageOptions.genes,
    modules: int | TableSource = LineageOptions.modules,
    lam: float | None = None,
    fusion: float | None = None,
    log: bool | None = None,
    seed: int = LineageOptions.seed,
    threads: int | None = None,
) -> LineageResult:
    """Group genes into modules, and regress each module on regulators along a tree of cell types.

    Parameters
    ----------
    expression
        A file or data frame of genes by cell types.
    tree
        A file or data frame of cell types, with the columns parent and child.
    regulators
        The candidate regulators, such as transcription factors: a file, a data frame or a list.
    threads
        By default, all usable cores.
    """
    count = modules if isinstance(modules, int) else "given"
    options = LineageOptions(genes, count, lam, fusion, log, seed)
    atlas = read_atlas(expression, tree, log)
    listed = _read_regulators(regulators, atlas)
    variable = atlas.most_variable(genes)
    with Workers(threads) as workers:
        with progress_bar("Finding modules", None):
            module_of = _modules(atlas, variable, modules, seed, workers)
        candidates = sorted(listed & atlas.row.keys())
        activity = atlas.activity(candidates, variable)
        activity = np.c_[activity, np.full(len(activity), BASELINE)]
        learner = Learner(activity, atlas.tree, draw_folds(atlas.measured, seed))
        profiles = _module_means(atlas, module_of, listed)
        tuning, share = _tune(learner, profiles, options, workers)
        rows = np.array(list(profiles.values()))
        programmes = fit_programmes(learner, rows, share, fusion, seed, workers)
    fitted = dict(zip(profiles, programmes, strict=True))
    inputs = {"expression": expression, "tree": tree, "regulators": regulators, "modules": modules}
    record = {
        "command_line": command_line(),
        "options": options.recorded(),
        "inputs": {
            k: fingerprint(f) for k, v in inputs.items() for f in paths_of(v) if f.is_file()
        },
        "chosen": {"lambda": share, "log": atlas.logged},
        "tree_beats": _controls_beaten(programmes),
        "candidates": candidates,
        "excluded": atlas.excluded
        | {
            "regulators_without_usable_expression": sorted(listed - atlas.row.keys()),
            "modules_without_a_target_profile": sorted({*module_of.values()} - profiles.keys()),
        },
    }
    return tabulate(atlas, learner, module_of, fitted, tuning, record)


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
    if isinstance(modules, int):
        if modules > len(variable):
            raise InputError(
                f"{counted(len(variable), 'gene')} cannot form {modules} modules. Lower --modules."
            )
        labels = cluster(atlas.profiles(variable), modules, seed, workers)
        return {variable[k]: str(labels[k]) for k in np.argsort(labels, kind="stable")}
    modules = rereadable(modules)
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


def _tune(
    learner: Learner, profiles: dict[str, Floats], options: LineageOptions, workers: Workers
) -> tuple[pl.DataFrame, float]:
    """One lambda for all modules, from a few. Without the tree, so that the controls are fair."""
    if options.lam is not None:
        return pl.DataFrame(schema=COLUMNS["tuning"]), float(options.lam)

    treeless = learner.without_tree()

    def errors_of(module: str) -> Floats:
        predicted = np.vstack([treeless.predict(profiles[module], x, [np.inf]) for x in LAMBDAS])
        return learner.losses(profiles[module], predicted).mean(axis=1)

    sample = np.random.default_rng(options.seed).permutation(list(profiles))[:_TUNING_MODULES]
    means = np.mean(workers.track("Choosing lambda", errors_of, sample), axis=0)
    best = LAMBDAS[int(means.argmin())]
    rows = [(x, error, x == best) for x, error in zip(LAMBDAS, means, strict=True)]
    return pl.DataFrame(rows, COLUMNS["tuning"], orient="row"), best


def _controls_beaten(programmes: list[Programme]) -> dict[str, bool]:
    """Modules share their cell types' oddities, so each cell type counts once."""
    own, *controls = (
        np.mean([programme.losses[name] for programme in programmes], axis=0) for name in COMPARED
    )
    return dict(zip(("shuffled_tree", "no_tree"), (beats(own, c) for c in controls), strict=True))
