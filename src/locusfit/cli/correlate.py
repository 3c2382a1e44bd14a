"""`locusfit correlate`."""

from pathlib import Path
from typing import Literal

from locusfit.parameters import documented
from locusfit.regression.parameters import CORRELATE_PARAMETERS, TABLE_PARAMETERS


@documented(
    TABLE_PARAMETERS, CORRELATE_PARAMETERS, x="A column, or an expression such as 'log(mrna)'."
)
def correlate(
    table: Path,
    x: str,
    y: str,
    /,
    *,
    method: Literal["pearson", "spearman"] = "pearson",
    alternative: Literal["two-sided", "greater", "less"] = "two-sided",
    json: bool = False,
) -> None:
    """Test the correlation of two columns."""
    from locusfit.regression.correlation import correlate as test_correlation
    from locusfit.regression.display import to_json
    from locusfit.regression.smooth.formula import expression_columns

    first, second = expression_columns([x, y], table)
    test = test_correlation(first, second, method, alternative)
    print(to_json(test.to_dict()) if json else test.summary())
