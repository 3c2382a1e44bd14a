"""The variances of a mixed model, by restricted or plain maximum likelihood.

The fixed effects and σ² are profiled out. A position holds asinh of the entries of each term's
factor Λ: large variances are then on a log scale, and a variance of zero is an ordinary minimum.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from locusfit.arrays import Floats
from locusfit.caching import cached_property
from locusfit.errors import ConvergenceError, InputError
from locusfit.regression.glm.irls import bfgs_update
from locusfit.regression.least_squares import Solution
from locusfit.regression.mixed.equations import EffectLayout, MixedEquations
from locusfit.regression.mixed.start import rough_factors

_LARGEST_FACTOR = 1e5  # a variance 1e10 times the residual's: the equations lose their digits
_ZERO_FACTOR = 1e-6
_DIFFERENCE = 1e-4
_FLAT = 1e-6  # a curvature, as a share of what a well-determined variance has
_MANY_EFFECTS = 5000  # from here it pays to spare evaluations of the criterion
_WELL_DETERMINED = 1e-2  # a curvature far above the error of one-sided differences


@dataclass(frozen=True)
class MixedPoint:
    """The fit at one position. `shift` and `covariance` are for orthonormal fixed columns."""

    position: Floats
    factors: list[Floats]
    criterion: float  # minus twice the log-likelihood
    gradient: Floats
    variance: float  # σ²
    shift: Floats  # from the least-squares coefficients
    covariance: Floats
    modes: Floats
    residuals: Floats  # times the root of the weight
    inverse: Floats  # of Λ'Z'ZΛ + I, on its pattern


@dataclass(frozen=True)
class MixedLikelihood:
    """`Z` and `fixed`, the least-squares fit, both have the `weights`."""

    layout: EffectLayout
    Z: sparse.csr_array
    fixed: Solution
    weights: Floats
    restricted: bool = True

    @cached_property
    def gram(self) -> sparse.csr_array:
        return self._weighted @ self.Z

    @cached_property
    def equations(self) -> MixedEquations:
        return MixedEquations(self.layout, self.gram)

    @cached_property
    def products(self) -> Floats:
        """Z'W times the orthonormal fixed columns, and then the least-squares residuals."""
        columns = self.fixed.matrix.combined(self._weighted) @ self.fixed.factorisation.root
        return np.column_stack([columns, self._weighted @ self.fixed.residuals])

    @cached_property
    def _weighted(self) -> sparse.csr_array:
        return (self.Z.T * self.weights).tocsr()

    @cached_property
    def _constant(self) -> float:
        scale = np.log(np.abs(np.diag(self.fixed.factorisation.r))).sum()
        return float(2 * scale * self.restricted - np.log(self.weights).sum())

    @property
    def dof(self) -> int:
        return len(self.weights) - len(self.fixed.coef) * self.restricted

    def at(self, position: Floats) -> MixedPoint:
        layout, factors, rank = self.layout, self._factors(position), len(self.fixed.coef)
        cholesky = self.equations.factorise(factors)
        scaled = layout.times([factor.T for factor in factors], self.products)
        solved = cholesky.solve(scaled)
        absorbed = scaled[:, :-1].T @ solved
        information = linalg.cho_factor(np.eye(rank) - absorbed[:, :-1], check_finite=False)
        unscaled = linalg.cho_solve(information, np.eye(rank), check_finite=False)
        shift = -unscaled @ absorbed[:, -1]
        spherical = solved[:, -1] - solved[:, :-1] @ shift
        modes = layout.times(factors, spherical)
        residuals = self.fixed.residuals - self.Z @ modes
        residuals -= self.fixed.matrix @ (self.fixed.factorisation.root @ shift)
        variance = float(self.weights @ residuals**2 + spherical @ spherical) / self.dof
        criterion = cholesky.log_determinant + self.dof * (1 + np.log(2 * np.pi * variance))

        # Each part of the gradient is a sum over groups of a pull times a solution.
        pulls, solutions = (self._weighted @ residuals / variance)[:, None], spherical[:, None]
        if self.restricted:
            criterion += 2 * np.log(np.diag(information[0])).sum()
            left = self.products[:, :-1] - self.gram @ layout.times(factors, solved[:, :-1])
            pulls = np.hstack([pulls, left @ unscaled])
            solutions = np.hstack([solutions, solved[:, :-1]])
        inverse = cholesky.inverse()
        slopes = self.equations.determinant_slopes(factors, inverse)
        for slope, *parts in zip(slopes, layout.split(pulls), layout.split(solutions), strict=True):
            slope -= 2 * np.einsum("gac,gbc->ab", *parts)
        gradient = np.concatenate([slope[np.tril_indices(len(slope))] for slope in slopes])
        return MixedPoint(
            position=position,
            factors=factors,
            criterion=float(criterion) + self._constant,
            gradient=gradient * np.cosh(position),
            variance=variance,
            shift=shift,
            covariance=variance * unscaled,
            modes=modes,
            residuals=residuals * np.sqrt(self.weights),
            inverse=inverse,
        )

    def rough_factors(self) -> tuple[Floats, Floats]:
        squares = float(self.weights @ self.fixed.residuals**2)
        return rough_factors(self.layout, self.gram, self.products[:, -1], squares, self.dof)

    def _factors(self, position: Floats) -> list[Floats]:
        factors: list[Floats] = []
        entries = np.sinh(position)
        for _, width in self.layout.shapes:
            factors.append(np.zeros((width, width)))
            own, entries = np.split(entries, [width * (width + 1) // 2])
            factors[-1][np.tril_indices(width)] = own
        return factors


@dataclass(frozen=True)
class MixedOptimum:
    point: MixedPoint
    # How the fixed effects' covariance changes over one standard error of each of a set of
    # independent combinations of the variances. Satterthwaite's degrees of freedom follow.
    sensitivities: Floats
    flat: bool  # some combination of the variances does not change the likelihood


def minimise_criterion(likelihood: MixedLikelihood) -> MixedOptimum:
    """Quasi-Newton steps, then a check of the curvature, since Λ = 0 is always stationary."""
    shapes = likelihood.layout.shapes
    is_diagonal = np.concatenate([np.equal(*np.tril_indices(k)) for _, k in shapes])
    # The criterion bends by about 4 for each group in the log of a well-determined SD.
    units = np.concatenate([np.full(k * (k + 1) // 2, (4 * count) ** -0.5) for count, k in shapes])
    start, spreads = 1.0 * is_diagonal, units**2
    if sparing := likelihood.layout.edges[-1] >= _MANY_EFFECTS:
        factors, bends = likelihood.rough_factors()
        start[is_diagonal] = factors
        spreads[is_diagonal] = factors**2 / (1 + factors**2) / bends
    try:
        point, inverse = likelihood.at(np.arcsinh(start)), np.diag(spreads)
        for _ in range(20):
            point = _descend(likelihood, point, inverse, 1e-6 if sparing else 1e-9)
            hessian, changes = _differences(likelihood, point, one_sided=sparing)
            bends, directions = np.linalg.eigh(hessian * np.outer(units, units))
            directions *= units[:, None]
            root = directions[:, bends > _FLAT] / np.sqrt(bends[bends > _FLAT])
            inverse = directions / np.maximum(np.abs(bends), _FLAT) @ directions.T
            if sparing and bends[0] < _WELL_DETERMINED:
                sparing = False
            elif bends[0] < -_FLAT and (lower := _escape(likelihood, point, directions[:, 0])):
                point = lower
            elif np.sum((point.gradient @ root) ** 2) < 1e-5:
                position = point.position - root @ (point.gradient @ root)
                final = likelihood.at(position * (np.abs(position) > _ZERO_FACTOR))
                point = final if final.criterion < point.criterion + 1e-6 else point
                sensitivities = np.tensordot(np.sqrt(2) * root.T, changes, 1)
                return MixedOptimum(point, sensitivities, bool(bends[0] <= _FLAT))
    except np.linalg.LinAlgError as error:
        raise _no_noise() from error
    raise ConvergenceError("The variances did not settle. Use fewer random slopes.")


def _descend(
    likelihood: MixedLikelihood, point: MixedPoint, inverse: Floats, tolerance: float
) -> MixedPoint:
    for _ in range(100 + 20 * len(inverse)):
        step = -inverse @ point.gradient
        if -step @ point.gradient < tolerance:
            break
        step /= max(1.0, np.abs(step).max())
        for _ in range(12):
            trial = likelihood.at(point.position + step)
            if trial.criterion <= point.criterion + 1e-4 * step @ point.gradient:
                break
            step /= 3
        else:
            break  # at the criterion's rounding
        if np.abs(np.sinh(trial.position)).max() > _LARGEST_FACTOR:
            raise _no_noise()
        fall = trial.gradient - point.gradient
        # Where the criterion is concave, nothing is learnt except that longer steps are safe.
        inverse, point = bfgs_update(inverse, step, fall) if step @ fall > 0 else 2 * inverse, trial
    return point


def _differences(
    likelihood: MixedLikelihood, point: MixedPoint, one_sided: bool
) -> tuple[Floats, Floats]:
    """The Hessian, and the derivatives of the fixed effects' covariance."""
    length, width = (_DIFFERENCE / 10,) * 2 if one_sided else (_DIFFERENCE, 2 * _DIFFERENCE)
    hessian, changes = [], []
    for step in length * np.eye(len(point.position)):
        above = likelihood.at(point.position + step)
        below = point if one_sided else likelihood.at(point.position - step)
        hessian.append((above.gradient - below.gradient) / width)
        changes.append((above.covariance - below.covariance) / width)
    return (np.array(hessian) + np.array(hessian).T) / 2, np.array(changes)


def _escape(likelihood: MixedLikelihood, point: MixedPoint, direction: Floats) -> MixedPoint | None:
    """A lower point along a direction in which the criterion bends down."""
    for length in (0.3, -0.3, 0.03, -0.03, 0.003, -0.003):
        trial = likelihood.at(point.position + length * direction / np.abs(direction).max())
        if trial.criterion < point.criterion - 1e-8:
            return trial
    return None


def _no_noise() -> InputError:
    return InputError(
        "The response hardly varies within the groups, so there is no residual variance to "
        "estimate. If each group has one measurement, repeated, keep one row of each."
    )
