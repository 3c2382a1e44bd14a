"""Principal components of expression and of genotypes, for use as covariates."""

from typing import Literal, TypedDict

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.errors import InputError
from locusfit.qtl.study.regions import variant_regions
from locusfit.qtl.study.variants import AlignedVariants
from locusfit.stats.ranks import rank_normal

_MARKERS = 50_000  # evenly spaced candidates, before pruning
_MARKER_MAF = 0.05
_PRUNING_R2, _PRUNING_BLOCK = 0.2, 500
_ROWS_PER_WEAK_FACTOR = 40  # more components of few genes take eQTLs with them
_LEAST_NOISE = 1e-8  # of a row's variance, well above rounding
_SHOWN_BEYOND = 20  # components past the last one kept, enough to show the floor of noise


class FactorChoice(TypedDict):
    """How `auto` chose its count. `shares` and the `noise` edge are parts of all the variance."""

    count: int
    above_noise: int
    noise: float
    shares: list[float]


def expression_components(
    values: Floats, count: int | Literal["auto"], ranked: bool
) -> tuple[Floats, FactorChoice | None]:
    """Samples by components, from phenotypes by samples, and any choice of their count."""
    values = values[~np.isnan(values).all(1)]
    scores = rank_normal(values) if ranked else values
    return principal_components(scores, count, "--expression-pcs", "phenotypes")


def ancestry_markers(variants: AlignedVariants, samples: Ints) -> Floats:
    """Common variants in low LD from all over the genome, by samples, with NaN for missing."""
    spacing = max(1, variants.total // _MARKERS)
    kept = [np.empty((0, len(samples)), np.float32)]
    for chrom, start, end in variant_regions(variants.source, len(samples)):
        block = variants.source.read(chrom, start, end, variants.columns[samples])
        values = block.values[::spacing].astype(np.float32)
        values[values < 0] = np.nan
        called = np.maximum(np.count_nonzero(~np.isnan(values), axis=1), 1)
        frequency = np.nansum(values, axis=1) / called / variants.source.ploidy
        common = values[np.minimum(frequency, 1 - frequency) >= _MARKER_MAF]
        kept += [
            _pruned(common[i : i + _PRUNING_BLOCK]) for i in range(0, len(common), _PRUNING_BLOCK)
        ]
    return np.concatenate(kept)


def _pruned(values: Floats) -> Floats:
    unit = _unit_rows(values)
    linked = (unit @ unit.T) ** 2 > _PRUNING_R2
    keep = np.ones(len(values), bool)
    for row in range(len(values)):
        if keep[row]:
            keep[row + 1 :] &= ~linked[row, row + 1 :]
    return values[keep]


def principal_components(
    rows: Floats, count: int | Literal["auto"], option: str, what: str
) -> tuple[Floats, FactorChoice | None]:
    """Samples by components of standardised rows, and any choice of their count.

    `auto` keeps those above the Marchenko-Pastur edge, the largest that the noise under them
    would give, up to a quarter of the samples.
    """
    unit = _unit_rows(rows)
    unit = unit[unit.any(1)]
    p, n = unit.shape
    if count != "auto" and count >= min(p, n - 2):
        raise InputError(
            f"{option} {count} is too many for {n:,} samples and {p:,} {what} that vary."
        )
    strengths, vectors = np.linalg.eigh(unit.T @ unit if n <= p else unit @ unit.T)
    choice: FactorChoice | None = None
    strengths, vectors = strengths[::-1], vectors[:, ::-1]
    if count == "auto":
        # Each row's share of variance along each of the components that could be kept.
        top = vectors[:, : min(n // 4, p // _ROWS_PER_WEAK_FACTOR)]
        along = (unit @ top) ** 2 if n <= p else top**2 * strengths[: top.shape[1]]
        above, edge = _above_noise(strengths, along, n - 1)
        count = min(above, n // 4)
        shares = (strengths[: min(count + _SHOWN_BEYOND, n - 1)] / p).round(8).tolist()
        noise = round(float(edge) / max(p, 1), 8)
        choice = {"count": count, "above_noise": above, "noise": noise, "shares": shares}
    top = vectors[:, :count]
    return np.ascontiguousarray(top if n <= p else unit.T @ top), choice


def _above_noise(strengths: Floats, along: Floats, dof: int) -> tuple[int, float]:
    """How many components stand above the edge of the noise that they leave, and that edge.

    Strong factors take much of each row's variance, so an edge for all of it would hide weak ones.
    """
    rows, most = along.shape
    edge, taken = (1 + np.sqrt(rows / max(dof, 1))) ** 2, 0
    floor = (
        strengths[most - 1 : most + 1].mean() if most == rows // _ROWS_PER_WEAK_FACTOR > 0 else 0
    )
    while min(above := int(np.count_nonzero(strengths > edge)), most) > taken:
        taken = min(above, most)
        left = np.maximum(1 - along[:, :taken].sum(axis=1), _LEAST_NOISE)
        edge = min(edge, max(_noise_edge(left, rows - taken, dof - taken), floor))
    return above, edge


def _noise_edge(variances: Floats, rank: int, dof: int) -> float:
    """The largest eigenvalue that rows of noise with these sums of squares tend to.

    It is the least value of the inverse of their spectrum's Stieltjes transform, which for
    rows of length 1 is (1 + √(rank / dof))². `rank` is how many of the rows are independent.
    """
    from scipy.optimize import minimize_scalar

    largest = variances.max() * len(variances) / rank
    shares = variances / variances.max()
    found = minimize_scalar(
        lambda t: 1 / t + rank / dof * np.mean(shares / (1 - t * shares)), bounds=(0, 1)
    )
    return float(largest * found.fun)


def _unit_rows(rows: Floats) -> Floats:
    """Centred and of length 1, with 0 for missing. A constant row is all 0."""
    seen = ~np.isnan(rows)
    unit = np.where(seen, rows, 0).astype(float, copy=False)
    size = np.abs(unit).max(1, keepdims=True, initial=0)
    unit -= unit.sum(1, keepdims=True) / np.maximum(seen.sum(1, keepdims=True), 1)
    unit *= seen
    length = np.linalg.norm(unit, axis=1, keepdims=True)
    unit /= np.where(length > 1e-12 * size, length, np.inf)
    return unit
