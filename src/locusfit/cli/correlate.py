"""`locusfit correlate`."""

from pathlib import Path
from typing import Literal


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
    """Test the correlation of two columns.

    Parameters
    ----------
    table
        A table with a header: text, Excel or Parquet.
    x
        A column, or an expression such as 'log(mrna)'.
    y
        Another. Rows where either is missing are left out.
    method
        Spearman's test is Pearson's on average ranks.
    alternative
        Whether to look for either sign of r, a positive one or a negative one.
    json
        Print one JSON object at full precision.
    """
    from locusfit.regression.correlation import correlate as test_correlation
    from locusfit.regression.display import to_json
    from locusfit.regression.smooth.formula import expression_columns

    first, second = expression_columns([x, y], table)
    test = test_correlation(first, second, method, alternative)
    print(to_json(test.to_dict()) if json else test.summary())
