"""Pearson's and Spearman's correlation tests."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import special

from locusfit.arrays import Floats
from locusfit.errors import counted
from locusfit.parameters import Values, checked, documented
from locusfit.regression.display import Summarised, Summary, facts, number, pvalue
from locusfit.regression.paired import complete_pairs
from locusfit.regression.parameters import CORRELATE_PARAMETERS
from locusfit.stats import tails
from locusfit.stats.ranks import average_ranks

Method = Literal["pearson", "spearman"]
Alternative = Literal["two-sided", "greater", "less"]
# Ranks are more variable than Fisher's 1 / (n - 3) allows (Fieller, Hartley and Pearson 1957).
_VARIANCE_OF_Z = {"pearson": 1.0, "spearman": 1.06}


@dataclass(frozen=True, repr=False)
class Correlation(Summarised):
    """`statistic` is t on `df` degrees of freedom. `mlog10p` is exact where `pval` underflows."""

    x_name: str
    y_name: str
    method: Method
    alternative: Alternative
    n: int
    n_missing: int
    r: float
    statistic: float
    pval: float
    mlog10p: float

    @property
    def df(self) -> int:
        return self.n - 2

    def conf_int(self, level: float = 0.95) -> tuple[float, float]:
        """From Fisher's z; one-sided if the test is."""
        two_sided = tails.critical_value(level, None)
        if self.n == 3:
            return -1.0, 1.0
        quantile = two_sided if self.alternative == "two-sided" else special.ndtri(level)
        margin = math.tanh(quantile * math.sqrt(_VARIANCE_OF_Z[self.method] / (self.n - 3)))
        low, high = ((self.r + shift) / (1 + self.r * shift) for shift in (-margin, margin))
        return (
            -1.0 if self.alternative == "less" else low,
            1.0 if self.alternative == "greater" else high,
        )

    def to_dict(self) -> dict[str, Any]:
        names = ("method", "alternative", "n", "r", "statistic", "df", "pval", "mlog10p")
        return {name: getattr(self, name) for name in names} | {"conf_int": self.conf_int()}

    def summary(self) -> Summary:
        values = {
            "n": f"{self.n:,}",
            "r": number(self.r),
            "95% interval": " to ".join(map(number, self.conf_int())),
            "t": f"{number(self.statistic)} on {self.df:,} degrees of freedom",
            f"p ({self.alternative})": pvalue(-self.mlog10p * math.log(10)),
        }
        notes = []
        if self.n_missing:
            notes.append(f"Left out {counted(self.n_missing, 'row')} with a missing value.")
        if self.method == "spearman" and self.n < 10:
            notes.append("With fewer than 10 rows, the t approximation for ranks is rough.")
        title = f"{self.method.title()} correlation of {self.x_name} and {self.y_name}"
        return Summary(title, [facts(values)], notes)


@checked
@documented(CORRELATE_PARAMETERS)
def correlate(
    x: Values, y: Values, method: Method = "pearson", alternative: Alternative = "two-sided"
) -> Correlation:
    """Test r by t = r √((n − 2) / (1 − r²)), on average ranks for Spearman."""
    columns, second, rows, n_missing, x_names, y_name = complete_pairs(
        x, y, 1, "x must be one column, not {}."
    )
    first = columns[:, 0]
    if method == "spearman":
        first, second = _ranks(first), _ranks(second)
    r, unexplained = _correlation(first, second)
    dof = len(rows) - 2
    t = r * math.sqrt(dof / unexplained) if unexplained else math.copysign(math.inf, r)
    log_p = float(tails.log_p_of_t(t, dof))
    if alternative != "two-sided":
        as_predicted = (t > 0) == (alternative == "greater")
        log_p = log_p - math.log(2) if as_predicted else math.log1p(-math.exp(log_p) / 2)
    return Correlation(
        x_name=x_names[0],
        y_name=y_name,
        method=method,
        alternative=alternative,
        n=len(rows),
        n_missing=n_missing,
        r=r,
        statistic=t,
        pval=math.exp(log_p),
        mlog10p=float(tails.mlog10(log_p)),
    )


def _ranks(values: Floats) -> Floats:
    """Only equal values tie, however large their common offset."""
    return average_ranks(np.unique(values, return_inverse=True)[1].astype(float))


def _correlation(x: Floats, y: Floats) -> tuple[float, float]:
    """r, and 1 − r² without cancellation."""
    u, v = _unit(x), _unit(y)
    apart, together = float(np.sum((u - v) ** 2)), float(np.sum((u + v) ** 2))
    return (together - apart) / (together + apart), apart * together / 4


def _unit(values: Floats) -> Floats:
    centred = values - values[0]
    centred /= np.abs(centred).max()
    centred -= centred.mean()
    return centred / np.linalg.norm(centred)
