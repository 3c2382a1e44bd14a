"""Z-scores, effects and p-values from whichever statistics a file gives, and checks on them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from locusfit.arrays import Floats, Ints
from locusfit.caching import cached_property
from locusfit.errors import InputError
from locusfit.stats.tails import log_p_of_z

_Z_95 = float(special.ndtri(0.975))
_LEAST_CHECKED = 50


@dataclass(frozen=True)
class Statistics:
    """Some rows of a file: the `numbers` of each role, and the `text` that they were read from."""

    numbers: Mapping[str, Floats]
    text: Mapping[str, pl.Series]

    @cached_property
    def beta(self) -> Floats | None:
        beta = self.numbers.get("beta")
        if "odds_ratio" not in self.numbers:
            return beta
        with np.errstate(divide="ignore"):
            logged = np.log(self.numbers["odds_ratio"])
        return logged if beta is None else np.where(np.isnan(beta), logged, beta)

    def log_p(self, rows: Ints | None = None) -> Floats | None:
        """The natural logarithm, read from the digits where p is too small for a float."""
        numbers, chosen = self.numbers, slice(None) if rows is None else rows
        log_p = -np.abs(numbers["mlog10p"][chosen]) * np.log(10) if "mlog10p" in numbers else None
        if "pval" not in numbers:
            return log_p
        p = numbers["pval"][chosen]
        with np.errstate(divide="ignore"):
            own = np.log(p)
            if len(tiny := np.flatnonzero(p < 1e-300)):
                cells = self.text["pval"].gather(tiny if rows is None else rows[tiny])
                parts = cells.str.replace(",", ".").str.extract_groups(r"^([\d.]+)[eE](-\d+)$")
                digits, power = parts.struct.unnest().cast(pl.Float64).to_numpy().T
                own[tiny] = np.where(
                    np.isnan(power), own[tiny], np.log(digits) + power * np.log(10)
                )
        return own if log_p is None else np.where(np.isfinite(log_p), log_p, own)

    def effects(self, is_signed: bool, with_log_p: bool) -> dict[str, Floats]:
        """Each row's z is from the first that it has of: effect and SE, z, p, an interval."""
        numbers, beta = self.numbers, self.beta
        nothing = np.full(len(next(iter(self.text.values()))), np.nan)
        # An infinite effect, as from an odds ratio of 0, is a fit that failed.
        effect = nothing if beta is None else np.where(np.isfinite(beta), beta, np.nan)
        se = numbers.get("se", nothing)
        with np.errstate(all="ignore"):
            z = np.where(np.isfinite(se) & (se > 0), effect / se, np.nan)
            if "z" in numbers:  # some programs write |z| beside a signed effect
                stated = numbers["z"]
                stated = np.where(np.abs(effect) > 0, np.copysign(stated, effect), stated)
                z = np.where(np.isfinite(z), z, stated)
            # An SE of 0 marks an effect that was rounded away, or a fit that failed.
            lacking = np.flatnonzero(np.isnan(z) & ~(se <= 0))
            if len(lacking) and (log_p := self.log_p(lacking)) is not None:
                size = _z_of_log_p(log_p)
                if beta is not None and is_signed:
                    size *= np.where(
                        (beta[lacking] == 0) & (size > 1), np.nan, np.sign(beta[lacking])
                    )
                z[lacking] = np.nan if beta is None and "z" in numbers else size
            if {"odds_ratio", "ci_lower", "ci_upper"} <= numbers.keys():
                width = np.log(numbers["ci_upper"] / numbers["ci_lower"]) / (2 * _Z_95)
                z = np.where(~np.isfinite(z) & (width > 0) & ~(se <= 0), effect / width, z)
            values = {"z": z}
            if beta is not None:
                se = np.where(se > 0, se, np.abs(effect / z))
                values |= {"beta": effect, "se": np.where(np.isfinite(se) & (se > 0), se, np.nan)}
        if with_log_p:
            own = nothing if (own_log_p := self.log_p()) is None else own_log_p
            values["log_p"] = np.where(np.isfinite(own), own, log_p_of_z(z))
        return values

    def has_chi_square(self) -> bool:
        """Whether the column taken for z, such as STAT, holds the square of its p-value's z."""
        statistic, log_p = self.numbers.get("z"), self.log_p()
        if statistic is None or log_p is None or (statistic < 0).any():
            return False
        with np.errstate(all="ignore"):
            given, z = np.log(statistic), np.log(_z_of_log_p(log_p))
        usable = np.isfinite(given) & np.isfinite(z)
        given, z = given[usable], z[usable]
        return bool(len(z) and np.median(np.abs(given - 2 * z)) < np.median(np.abs(given - z)) / 4)

    def never_negative(self) -> bool:
        """Whether the column that gives the signs has too many positive values for chance."""
        for values in (self.beta, self.numbers.get("z")):
            if values is not None and np.isfinite(values).any():
                return bool((values > 0).sum() >= _LEAST_CHECKED and not (values < 0).any())
        return False

    def check_scale(self, name: str, columns: Mapping[str, str]) -> None:
        """Effects must agree with their p-values, as they do not if a column is misnamed."""
        numbers, beta = self.numbers, self.beta
        if beta is None or np.isfinite(beta).sum() < _LEAST_CHECKED:
            return
        used = columns.get("beta") or columns["odds_ratio"]
        if "beta" in numbers and np.nanmin(beta) > 0 and abs(np.nanmedian(beta) - 1) < 0.1:
            raise InputError(
                f"{name}: every {used} is positive and they centre on 1, as odds ratios do. "
                f"If they are, give --column odds_ratio={used}."
            )
        if (log_p := self.log_p()) is None or "se" not in numbers:
            return
        with np.errstate(all="ignore"):
            ratio = np.abs(beta / numbers["se"]) / _z_of_log_p(log_p)
        ratio = ratio[np.isfinite(ratio) & (log_p < np.log(0.5))]
        if len(ratio) >= _LEAST_CHECKED and not 0.5 < np.median(ratio) < 2:
            raise InputError(
                f"{name}: {used} / {columns['se']} is typically {np.median(ratio):.2g} "
                "times the z of the p-value, so one of those columns is not what its name says. "
                "Name the right ones with --column, as in --column se=NAME."
            )


def _z_of_log_p(log_p: Floats) -> Floats:
    return np.abs(special.ndtri_exp(log_p - np.log(2)))
