"""Infers populations by clustering the principal components of the genotypes."""

import numpy as np
from scipy.cluster.vq import kmeans, vq

from locusfit.arrays import Array
from locusfit.qtl.study.components import ancestry_markers, principal_components
from locusfit.qtl.study.study import Study

_RESTARTS = 20


def infer_populations(study: Study, count: int, seed: int) -> Array:
    """k-means on `count - 1` components. The labels are `pop1`, `pop2`, ..., by size."""
    markers = ancestry_markers(study.genotypes, np.arange(len(study.samples)))
    scores, _ = principal_components(markers, count - 1, "--infer-populations", "common variants")
    scores /= scores.std(0)
    cluster = vq(scores, kmeans(scores, count, _RESTARTS, seed=np.random.default_rng(seed))[0])[0]
    place = np.argsort(np.argsort(-np.bincount(cluster), kind="stable"))
    return np.array([f"pop{k + 1}" for k in place[cluster]], object)
