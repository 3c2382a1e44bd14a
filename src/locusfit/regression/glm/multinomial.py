"""Multinomial logistic regression by Newton's method, against the first class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from locusfit.arrays import Floats, Ints
from locusfit.regression.glm.firth import Evaluation, inverse_root


def log_probabilities(eta: Floats) -> Floats:
    """Rows by classes, from each class's linear predictor."""
    eta = eta - eta.max(axis=1, keepdims=True)
    return eta - np.log(np.exp(eta).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Multinomial:
    """A position holds the coefficients of the second class, then of the third, and so on."""

    Z: Any  # orthonormal under the weights; or sparse, and only of unit length
    classes: Ints
    weights: Floats
    others: int  # the number of classes after the first

    def log_means(self, position: Floats) -> Floats:
        eta = self.Z @ position.reshape(self.others, -1).T
        return log_probabilities(np.column_stack([np.zeros(len(eta)), eta]))

    def loglik(self, log_means: Floats) -> float:
        return float(self.weights @ log_means[np.arange(len(log_means)), self.classes])

    def maximise(self) -> tuple[Floats, Floats | None]:
        """The estimate and the root of its covariance, which is None under separation."""
        position, last = np.zeros(self.others * self.Z.shape[1]), np.inf
        log_means = self.log_means(position)
        for _ in range(200):
            means = np.exp(log_means)
            if (root := inverse_root(self._information(means))) is None:
                break
            scaled = self._gradient(self._residuals(means)) @ root
            step, size = root @ scaled, float(np.linalg.norm(scaled))
            if size < 1e-5:
                if np.abs(self.Z @ step.reshape(self.others, -1).T).max() > 0.25:
                    break  # the likelihood has levelled off, yet the estimate runs on
                if size < 1e-10 or size >= last:
                    return position + step, root
            floor = self.loglik(log_means) * (1 + 1e-12) - 1e-12
            while self.loglik(log_means := self.log_means(position + step)) < floor:
                step /= 2
            position, last = position + step, size
        return position, None

    def firth_objective(self, position: Floats) -> Evaluation | None:
        log_means = self.log_means(position)
        means = np.exp(log_means)
        if (root := inverse_root(self._information(means))) is None:
            return None
        # spread[a, i] @ spread[b, i] is the covariance of row i's predictors a and b.
        adjustment = np.empty((len(means), self.others))
        step = max(1, 200_000 // (self.others * len(position)))
        for start in range(0, len(means), step):
            rows = slice(start, start + step)
            spread = self.Z[rows] @ root.reshape(self.others, -1, len(position))
            centre = np.einsum("ia,aik->ik", means[rows, 1:], spread)
            spread -= centre
            distance = np.einsum("aik,aik->ia", spread, spread)
            distance = np.column_stack([np.einsum("ik,ik->i", centre, centre), distance])
            distance -= np.sum(means[rows] * distance, axis=1, keepdims=True)
            adjustment[rows] = (means[rows] * distance)[:, 1:] / 2
        value = self.loglik(log_means) - float(np.log(np.diag(root)).sum())
        return value, self._gradient(self._residuals(means) + adjustment), root

    def _residuals(self, means: Floats) -> Floats:
        return (self.classes[:, None] == np.arange(1, self.others + 1)) - means[:, 1:]

    def _gradient(self, residuals: Floats) -> Floats:
        return ((residuals * self.weights[:, None]).T @ self.Z).ravel()

    def _information(self, means: Floats) -> Floats:
        width = self.Z.shape[1]
        blocks = np.empty((self.others, width, self.others, width))
        for a in range(self.others):
            for b in range(a, self.others):
                shares = self.weights * means[:, a + 1] * ((a == b) - means[:, b + 1])
                block = self.Z.T @ (self.Z * shares[:, None])
                dense = block if isinstance(block, np.ndarray) else block.toarray()
                blocks[a, :, b] = blocks[b, :, a] = dense
        return blocks.reshape(self.others * width, -1)
