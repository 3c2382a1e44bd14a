"""`locusfit fit`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

Expression = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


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
    firth: bool = False,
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
    """Fit a linear, generalised linear, stepwise or penalised model from a formula.

    Parameters
    ----------
    table
        A row for each observation: TSV, CSV, Excel or Parquet.
    formula
        In R's notation, in quotes: 'log(protein) ~ log(mrna) + tissue'.
    family
        For counts, negbin (or quasipoisson; poisson only if they are not over-dispersed). Also
        gaussian, binomial, quasibinomial, multinomial and gamma. By default numbers are gaussian,
        and categories binomial or multinomial.
    link
        identity, log, logit, probit, cloglog, inverse, sqrt, or power=Q for mean^Q = b0 + b1 x.
    weights
        A column or expression of precisions (1 / variance), binomial trials or class frequencies.
    offset
        Added to the linear predictor, such as 'log(library_size)'.
    covariance
        A file of the errors' covariance matrix, or of one variance for each row, up to a factor.
    variance
        Estimate unequal variances from this formula for their logarithm, such as '~ dose'.
    known_scale
        Take the covariance or 1 / weights as exact, and estimate no further factor.
    robust
        HC3 standard errors, which hold under unequal variances.
    firth
        Use Firth's fit even without separation. With separation it is automatic.
    select
        Choose terms stepwise by this criterion.
    direction
        Of selection: backward (the default) from all terms, forward or both from the intercept.
    start
        Begin selection from these terms instead, such as 'age + sex'.
    keep
        Terms that selection may not drop.
    penalty
        Shrink the coefficients. This allows more columns than rows.
    l1_ratio
        The lasso's share of an elastic net, 0.5 by default.
    lambda_
        The penalty's strength, or min (the default) or 1se to choose it by cross-validation.
    folds
        For cross-validation: a count (10 by default), or a column of fold labels.
    seed
        For drawing the folds.
    threads
        For fitting the folds. The default is every usable core.
    save
        Store the model as JSON, for locusfit predict.
    plot
        Draw the fit and its diagnostics to this PNG, SVG or PDF file.
    json
        Print one JSON object at full precision.
    """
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
    )  # fmt: skip
    for path, write in ((save, model.save), (plot, model.plot)):
        if path is not None:
            write(path)
            print(f"Wrote {path}", file=sys.stderr)
    print(to_json(model.to_dict()) if json else model.summary())
