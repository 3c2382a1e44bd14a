"""Regression for genomics: eQTL mapping and the models beneath it."""

import importlib
from typing import Any

from locusfit.version import __version__

# Public names load on first use, so that each command pays only for what it needs.
_PUBLIC = {
    "errors": ("InputError", "ConvergenceError"),
    "qtl.study.study": ("read_study",),
    "io.genotypes.memory": ("ArrayGenotypes",),
    "qtl.tools.prepare": ("prepare",),
    "qtl.tools.simulate": ("simulate_study",),
    "qtl.cis.run": ("map_cis",),
    "qtl.results.scan_result": ("load_result",),
    "qtl.trans.run": ("map_trans",),
    "qtl.tools.extract": ("extract",),
    "qtl.models.train": ("train",),
    "qtl.models.result": ("load_models",),
    "qtl.models.impute": ("impute",),
    "regression.penalised.group_lasso": (
        "group_lasso",
        "group_lasso_cv",
        "population_lasso",
        "population_lasso_cv",
    ),
    "regression.penalised.tree_fused": ("tree_fused_lasso", "tree_lambda_max"),
    "regression.penalised.tree": ("Tree",),
    "regression.glm.links": ("Link",),
    "qtl.ld.run": ("ld",),
    "regulation.lineage.run": ("explain_by_lineage",),
    "regulation.motifs.run": ("explain_by_motifs",),
    "regression.fit": ("fit",),
    "regression.saved": ("load_model",),
    "regression.correlation": ("correlate",),
    "regression.smooth.loess": ("loess",),
    "regression.smooth.kernel": ("kernel_regression",),
    "regression.susie": ("susie",),
    "regression.penalised.elastic_net": ("elastic_net", "elastic_net_cv"),
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = ["__version__", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'locusfit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"locusfit.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
