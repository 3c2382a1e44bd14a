"""`locusfit fit`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from locusfit.parameters import documented
from locusfit.regression.parameters import FIT_PARAMETERS, TABLE_PARAMETERS

Expression = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@documented(
    TABLE_PARAMETERS,
    FIT_PARAMETERS,
    formula="In R's notation, in quotes: 'log(protein) ~ log(mrna) + tissue'. Add (1|donor) "
    "for a random intercept, or (day|donor) for a slope too.",
    save="Store the model as JSON, for locusfit predict.",
)
def fit(
    table: Path,
    formula: str,
    /,
    *,
    family: str | None = None,
    link: str | None = None,
    weights: str | None = None,
    offset: Expression = None,
    covariance: Path | None = None,
    variance: str | None = None,
    known_scale: bool = False,
    robust: bool = False,
    cluster: str | None = None,
    firth: bool = False,
    anova: bool = False,
    pairwise: str | None = None,
    select: Literal["aic", "bic"] | None = None,
    direction: Literal["forward", "backward", "both"] | None = None,
    start: str | None = None,
    keep: str | None = None,
    penalty: Literal["lasso", "ridge", "elastic-net"] | None = None,
    l1_ratio: float | None = None,
    lambda_: Annotated[str | None, Parameter(name="--lambda")] = None,
    folds: str | None = None,
    seed: int = 1,
    threads: int | None = None,
    save: Path | None = None,
    plot: Path | None = None,
    json: bool = False,
) -> None:
    """Fit a linear, generalised linear, mixed, stepwise or penalised model from a formula."""
    from locusfit.io.output.atomic import refuse_overwriting
    from locusfit.regression.display import to_json
    from locusfit.regression.fit import fit as fit_model

    refuse_overwriting([table, covariance], save, plot)
    if plot is not None:
        from locusfit.report.style import figure_format

        figure_format(plot)
    model = fit_model(
        formula, table, family=family, link=link, weights=weights, offset=offset,
        covariance=covariance, variance=variance, known_scale=known_scale, robust=robust,
        firth=firth, select=select, direction=direction, start=start, keep=keep, penalty=penalty,
        l1_ratio=l1_ratio, lambda_=lambda_, folds=folds, seed=seed, threads=threads,
        cluster=cluster, anova=anova, pairwise=pairwise,
    )  # fmt: skip
    for path, write in ((save, model.save), (plot, model.plot)):
        if path is not None:
            write(path)
            print(f"Wrote {path}", file=sys.stderr)
    print(to_json(model.to_dict()) if json else model.summary())
