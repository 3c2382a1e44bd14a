"""`covariates.tsv`: the covariates as they were fitted, for a paper or another run."""

import numpy as np
import polars as pl

from locusfit.io.output.atomic import write_tsv
from locusfit.io.output.ownership import COVARIATES
from locusfit.qtl.engine.analysis import Analysis
from locusfit.qtl.runner.run import Run


def write_covariates(run: Run, analysis: Analysis) -> None:
    """Samples by covariates, less those that add nothing. With none, there is no file."""
    null_model = analysis.null_model
    assert null_model is not None
    samples, file = np.array(run.study.samples)[analysis.samples], COVARIATES
    if analysis.context is not None:
        samples = np.array(run.study.contexts[analysis.context].samples)
        file = f"fitted_covariates/{analysis.context}.tsv"
    columns = {"sample": samples}
    for j, name in enumerate(analysis.covariate_names):
        if j not in null_model.redundant:
            while name in columns:
                name += "_"
            columns[name] = null_model.covariates[:, j]
    if len(columns) > 1:
        write_tsv(pl.DataFrame(columns).sort("sample"), run.folder.stage(file))
