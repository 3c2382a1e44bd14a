"""The separate signals in a window's z-scores: how many, whether they fit the LD, and SuSiE."""

from dataclasses import dataclass

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.qtl.engine.null_model import NullModel
from locusfit.stats.basis import row_dots

_MOST_SIGNALS = 10
_GWAS_CHI2 = 19.5  # p = 1e-5
_EQTL_CHI2 = 12.0  # lenient, since a signal must then also have a credible set
_PROXY_R2 = 0.8
_UNEVEN_SAMPLES = 0.05  # the share by which z varies where variants have different sample sizes
_COVERAGE, _LEAST_PURITY, _PURITY_SAMPLE = 0.95, 0.5, 100
_SURE_LOG_BF = np.log(10)
_TOLERANCE, _MOST_SWEEPS, _NEGLIGIBLE = 1e-3, 100, 1e-7


@dataclass(frozen=True)
class Linkage:
    """The correlation R of centred variants (rows), which is never formed.

    With a `null_model` it is that of their residuals. `weights` scale the rows to unit length.
    """

    columns: Floats
    weights: Floats
    null_model: NullModel | None = None

    @classmethod
    def raw(cls, columns: Floats) -> "Linkage":
        return cls(columns, row_dots(columns, columns) ** -0.5)

    def times(self, effects: Floats) -> Floats:
        """R times a vector. Its zeros cost nothing."""
        rows: Ints | slice = (sparse := np.flatnonzero(np.abs(effects) > _NEGLIGIBLE))
        if 4 * len(sparse) > len(effects):  # copying that many rows would cost more than it saves
            rows = slice(None)
        summed: Floats = ((effects * self.weights)[rows] @ self.columns[rows])[None]
        if self.null_model is not None:
            summed = self.null_model.whiten_transposed(self.null_model.residuals(summed))
        return self.weights * (self.columns @ summed[0])

    def with_variant(self, row: int) -> Floats:
        return self.times((np.arange(len(self.weights)) == row).astype(float))

    def purity(self, rows: Ints) -> float:
        """The smallest absolute correlation within an even sample of these rows."""
        rows = rows[:: -(-len(rows) // _PURITY_SAMPLE)]
        unit: Floats = self.columns[rows] * self.weights[rows, None]
        unit = unit if self.null_model is None else self.null_model.residuals(unit)
        return float(np.abs(unit @ unit.T).min())


@dataclass(frozen=True)
class Signal:
    """An effect with a pure set or strong evidence. `log_bf` is each variant's, for being it."""

    lead: int
    log_bf: Floats


@dataclass(frozen=True)
class Scores:
    """Statistics that are N(R b, R) for effects b.

    `samples` are the residual degrees of freedom where R is the study's own (`in_sample`), and
    otherwise the size of the LD reference. R is then off by about 1 / √samples, so that taking out
    effects which explain a χ² of q leaves noise of variance 1 + q / samples.
    """

    z: Floats
    linkage: Linkage
    samples: int
    in_sample: bool

    def noise(self, explained: float) -> float:
        share = explained / self.samples
        return max(1 - share, 1e-6) if self.in_sample else 1 + share

    def count_signals(self) -> int | None:
        """By forward selection. None if the statistics contradict an outside LD reference."""
        rest, tagged = self.z.copy(), np.zeros(len(self.z))
        factors: list[Floats] = []
        explained, threshold = 0.0, _EQTL_CHI2 if self.in_sample else _GWAS_CHI2
        while True:
            free = np.maximum(1 - tagged, 1e-6)
            if self.in_sample:
                variance = np.where(free > 0.01, free * self.noise(explained), np.inf)
            else:  # variants that are identical in the reference may differ in a larger study
                variance = (free + 2 / self.samples) * self.noise(explained)
                variance += (_UNEVEN_SAMPLES * (self.z - rest)) ** 2
            chi2 = rest**2 / variance
            j = int(chi2.argmax())
            if factors and chi2[j] < threshold:
                return len(factors)
            if factors and not self.in_sample:
                expected = self.z[j] - rest[j]
                turned = (self.z[j] + expected) ** 2 < 4 * variance[j] < expected**2
                if tagged[j] > _PROXY_R2 or turned:
                    return None
            if len(factors) == _MOST_SIGNALS:
                return len(factors)
            factor = self.linkage.with_variant(j) - sum(each * each[j] for each in factors)
            factors.append(factor / np.sqrt(free[j]))
            size = rest[j] / np.sqrt(free[j])
            rest -= size * factors[-1]
            tagged += factors[-1] ** 2
            explained += size**2

    def signals(self, effects: int) -> list[Signal]:
        """SuSiE on summary statistics (Zou et al. 2022), the best supported signal first."""
        alpha, means, fitted, log_bf = np.zeros((4, effects, len(self.z)))
        for _ in range(_MOST_SWEEPS):
            before = alpha.copy()
            for k in range(effects):
                means[k] = fitted[k] = 0
                others = fitted.sum(axis=0)
                noise = self.noise(float(means.sum(axis=0) @ others))
                alpha[k], means[k], log_bf[k] = _single_effect(self.z - others, noise)
                if effects > 1:
                    fitted[k] = self.linkage.times(means[k])
            if effects == 1 or np.abs(alpha - before).max() < _TOLERANCE:
                break
        found: dict[int, Signal] = {}
        for k in np.argsort(-log_bf.max(axis=1)):
            order = np.argsort(-alpha[k], kind="stable")
            members = order[: int(np.cumsum(alpha[k, order]).searchsorted(_COVERAGE)) + 1]
            # An effect that is surely there counts even if unlinked variants vie to be it.
            evidence = np.logaddexp.reduce(log_bf[k]) - np.log(len(self.z))
            is_pure = log_bf[k].max() > 0 and self.linkage.purity(members) >= _LEAST_PURITY
            if is_pure or evidence >= _SURE_LOG_BF:
                found.setdefault(int(order[0]), Signal(int(order[0]), log_bf[k]))
        return list(found.values())


def _single_effect(z: Floats, noise: float) -> tuple[Floats, Floats, Floats]:
    """Each variant's probability, posterior mean and log Bayes factor, at the likeliest prior."""
    chi2 = z * z / noise
    ratio = max(chi2.max() - 1, 0.0)
    for _ in range(20):
        shrinkage = ratio / (1 + ratio)
        log_bf = (shrinkage * chi2 - np.log1p(ratio)) / 2
        alpha = np.exp(log_bf - log_bf.max())
        alpha /= alpha.sum()
        ratio, last = max(float(alpha @ chi2) - 1, 0.0), ratio
        if abs(ratio - last) <= 1e-4 * last:
            break
    return alpha, alpha * shrinkage * z, log_bf
