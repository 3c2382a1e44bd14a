"""`locusfit smooth`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from locusfit.errors import InputError
from locusfit.parameters import documented
from locusfit.regression.parameters import SMOOTH_PARAMETERS, TABLE_PARAMETERS


@documented(
    TABLE_PARAMETERS,
    SMOOTH_PARAMETERS,
    formula="Such as 'log(protein) ~ log(mrna)'. LOESS also takes two predictors: 'y ~ x + z'.",
    method="By default loess, or kernel if a bandwidth is given.",
    at="Report the fit at these values, such as 1,2.5,4, on the scale of the formula's predictor "
    "(log(mrna), not mrna). With two predictors, give pairs such as 5:90,10:78.",
    json="Print one JSON object at full precision, with the fit at every row or at --at.",
)
def smooth(
    table: Path,
    formula: str,
    /,
    *,
    method: Literal["loess", "kernel"] | None = None,
    span: float | None = None,
    degree: int | None = None,
    robust: bool = False,
    exact: bool = False,
    bandwidth: float | None = None,
    at: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    plot: Path | None = None,
    json: bool = False,
) -> None:
    """Fit a smooth curve by LOESS or kernel regression."""
    from locusfit.io.output.atomic import refuse_overwriting
    from locusfit.regression.display import to_json
    from locusfit.regression.smooth.formula import formula_columns
    from locusfit.regression.smooth.kernel import kernel_regression
    from locusfit.regression.smooth.loess import loess

    method = method or ("loess" if bandwidth is None else "kernel")
    given = {"span": span, "degree": degree, "robust": robust or None, "exact": exact or None}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if method == "kernel" and options:
        raise InputError(f"--{next(iter(options))} is for LOESS. A kernel has a --bandwidth.")
    if method == "loess" and bandwidth is not None:
        raise InputError("--bandwidth is for --method kernel. LOESS has a --span.")
    refuse_overwriting([table], plot)
    if plot is not None:
        from locusfit.report.style import figure_format

        figure_format(plot)
    x, y = formula_columns(formula, table)
    points = None if at is None else _points(at, x.width)
    fit = loess(x, y, **options) if method == "loess" else kernel_regression(x, y, bandwidth)
    curve = None if points is None else fit.predict(points)
    if plot is not None:
        fit.plot(plot)
        print(f"Wrote {plot}", file=sys.stderr)
    print(to_json(fit.to_dict(curve)) if json else fit.summary(curve))


def _points(text: str, width: int) -> list[list[float]]:
    try:
        points = [[float(value) for value in point.split(":")] for point in text.split(",")]
    except ValueError:
        points = []
    if {len(point) for point in points} != {width}:
        example = "numbers such as 1,2.5,4" if width == 1 else "pairs such as 5:90,10:78"
        raise InputError(f"--at takes {example}, not {text!r}.")
    return points
